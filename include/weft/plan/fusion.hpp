// Makes the nest of one group of arrays, and the step that launches it.
//
// It lowers a group of generates itself. For any other group it calls the Collective, which uses the public members
// here.
#pragma once

#include <utility>

#include "weft/plan/inlining.hpp"

namespace weft::inline WEFT_ABI::detail {

class Fusion {
 public:
  using Context = Inliner::Context;

  Fusion(Plan& planned, const Costs& costs, const CheckedScalars& checked, const Grouping& grouping, GroupId id)
      : plan(planned),
        program(plan.program.graph),
        group(grouping.groups()[id]),
        inliner(plan, costs, checked, grouping, id, nest),
        costs_(costs),
        checked_(checked),
        grouping_(grouping),
        id_(id) {}

  /// Gives the step that computes the group.
  Step run(const Schedules& map_schedules) && {
    if (group.collectives.empty()) return std::move(*this).finish_as_map(map_schedules, enter_cells(group.leader));
    const GraphNode node = program[group.collectives.front()];  // It is a copy, because the program may grow.
    collective_of(node).lower(*this, node);
    if (is_substituted()) return std::move(substitute_.front());
    return std::move(*this).finish();
  }

  /// Starts another kernel for the same group.
  [[nodiscard]] Fusion another() const { return {plan, costs_, checked_, grouping_, id_}; }

  /// Gives the step that launches the nest.
  [[gnu::noinline]] Step finish() && {
    plan.attach(std::move(nest), step);
    if (test_ == no_id) return {std::move(step)};
    const Slots outputs = step.output_slots();
    AlternativesStep alternatives{test_, {}, std::move(fallback_), outputs};
    alternatives.merged.push_back({std::move(step)});
    return {std::move(alternatives)};
  }

  /// Makes the nest a map to the group's arrays, from the leader's `cell`. The inliner must have been provided with any
  /// collective's values.
  [[gnu::noinline]] Step finish_as_map(const Schedules& map_schedules, Context cell) && {
    nest.schedules = &map_schedules;
    lower_map(cell);
    plan.attach(std::move(nest), step);
    // Cells that need nothing but their position are one long row.
    if (start_of_last_run(*step.nest, program, 0) == 0) {
      for (NestAxis& axis : step.nest->axes) axis.loop = at_column;
    }
    find_views(*step.nest);
    return {std::move(step)};
  }

  /// Says that the group is computed by a step of the collective's own making, and that this nest is not used.
  void substitute(Step own) { substitute_.push_back(std::move(own)); }

  [[nodiscard]] bool is_substituted() const { return !substitute_.empty(); }

  /// Says that the kernel is right only where the host scalar `test` holds, and that `fallback` serves elsewhere.
  void require(Id test, Block fallback) {
    test_ = test;
    fallback_ = std::move(fallback);
  }

  /// Adds axes to one of the nest's loops, and gives their indices.
  Ids add_axes(Coordinate loop, const Ids& extents) { return nest.add_axes(loop, inliner.canonical(extents)); }

  Id count_of(const Ids& shape) { return inliner.host(add_product(program, inliner.canonical(shape))); }
  Id size_of_array(Id array) { return count_of(program.shape(array)); }

  /// The cell of `array` at `index`.
  Context cell_of(Id array, const Ids& index) {
    return inliner.at_index(inliner.position_of(index, program.shape(array)), index);
  }

  /// Gives the nest the axes of `array`: the innermost as columns, and the others as rows. One of rank 0 has one
  /// column.
  [[gnu::noinline]] Context enter_cells(Id array) {
    ensure(nest.axes.empty(), "a nest is given its cells twice");
    const Ids shape = program.shape(array);
    if (shape.empty()) return inliner.at_position(add_axes(at_column, {add_index_constant(program, 1)}).front(), shape);
    Ids index = add_axes(at_row, {shape.begin(), shape.end() - 1});
    index.append(add_axes(at_column, {shape.back()}));
    return cell_of(array, index);
  }

  [[gnu::noinline]] Ids all_fields(Id array, Context context) {
    Ids values;
    while (values.size() != program[array].fields.size())
      values.push_back(inliner.field(array, static_cast<Id>(values.size()), context));
    return values;
  }

  /// The ranges that the vector `bounds` has an element for.
  Ranges ranges_from(Id bounds) {
    return {size_of_array(bounds), all_fields(bounds, cell_of(bounds, add_axes(at_segment, program.shape(bounds))))};
  }

  /// Whether anything outside this kernel reads a field of one of its arrays.
  [[nodiscard]] bool is_stored(Id array, std::size_t field) const { return grouping_[array].stored[field]; }

  void add_output(Slot slot, Output::Kind kind = Output::Kind::fresh) {
    step.outputs.push_back({slot, kind});
    nest.outputs.push_back(plan.slots[slot].type);
  }

  /// Adds an output for each stored field of the group's arrays, and gives their values at a row-major position of the
  /// results. The inliner must have been provided with the collectives' own values there.
  Epilogue epilogue_at(Id position) {
    return {position, output_values(inliner.at_position(position, Ids(program.shape(group.leader))))};
  }

  /// The same at a cell of one of the group's arrays.
  Epilogue epilogue_in(Context cell, Id array) {
    return {inliner.position(cell),
            output_values(inliner.reshaped(cell, program.shape(array), Ids(program.shape(group.leader))))};
  }

  Plan& plan;
  Graph& program;
  const Group& group;
  Nest nest;
  KernelStep step;
  Inliner inliner;

 private:
  /// The arrays that have the leader's shape are evaluated in `context`, and the others at the same position.
  Ids output_values(Context context) {
    Ids values;
    for (const Id array : group.outputs) {
      if (program[array].op == Op::store) step.purpose = KernelStep::Purpose::barrier;
      const Ids shape = program.shape(array);
      const bool alike =
          grouping_.shapes().key(shape, array) == grouping_.shapes().key(program.shape(group.leader), array);
      const Context own = alike ? context : inliner.at_position(inliner.position(context), shape);
      for (Id field = 0; field != program[array].fields.size(); ++field) {
        if (!is_stored(array, field)) continue;
        values.push_back(inliner.field(array, field, own));
        add_output(plan.first_slots.at(array) + field);
      }
    }
    return values;
  }

  void lower_map(Context context) {
    const Id position = inliner.position(context);
    nest.results = size_of_array(group.leader);
    if (group.defaults != no_id) {
      nest.element = all_fields(group.defaults, context);
      for (const Slot slot : plan.slots_of(group.leader)) add_output(slot);
      const GraphNode& defaults = program[group.defaults];
      const bool is_undefined = defaults.op == Op::generate && (defaults.bits & generate_is_undefined) != 0;
      step.purpose = is_undefined ? KernelStep::Purpose::allocation : KernelStep::Purpose::defaults;
    } else {
      nest.element = output_values(context);
    }
    nest.pattern = MapPattern{{nest.outputs.size(), position}};
  }

  /// The host scalar for `position` minus the cell's own, if that is the same for all cells; else no_id.
  Id view_offset(Nest& map, Id position) {
    const Id own = map.as<MapPattern>()->cells.position;
    if (position == own) return add_index_constant(program, 0);
    // The only cell of a single result is at 0.
    const LinearForm origin = map.graph.is_constant(map.results, 1) ? LinearForm() : LinearForm(map.graph, own);
    return Indexer(program, map.graph).scalar_of(LinearForm(map.graph, position) - origin);
  }

  /// Whether a view of this input could keep it from being updated in place, and is only a part of it.
  [[nodiscard]] bool would_pin(Slot input) const {
    const Id array = plan.slots[input].array;
    const GraphNode& leader = program[group.leader];
    const bool is_reshape = leader.op == Op::generate &&
                            program[GenerateView(leader).values.front()].op == Op::flat_element &&
                            only_operand(program[GenerateView(leader).values.front()]) == array;
    if (is_reshape && grouping_.overwrites().deadline(group.leader) == no_id) return false;
    if (group.defaults == no_id && grouping_.is_line_of_state(group.leader)) return true;
    return group.defaults == no_id && grouping_.overwrites().is_changed_in_place(array) &&
           (program.rank(group.leader) < program.rank(array) || grouping_.overwrites().deadline(group.leader) != no_id);
  }

  /// Marks a map's outputs as views, if every one is.
  void find_views(Nest& map) {
    if (step.purpose == KernelStep::Purpose::allocation) return;
    SmallVector<Output> views;
    for (const Id value : map.element) {
      if (map.graph[value].op != Op::load) return;
      const LoadView load(map.graph[value]);
      const auto input = static_cast<Slot>(load.input);
      const Id offset = map.is_unguarded(load) ? view_offset(map, load.position) : no_id;
      if (offset == no_id || would_pin(input)) return;
      views.push_back({step.outputs[views.size()].slot, Output::Kind::view, step.inputs.index_of(input), offset});
    }
    step.outputs = std::move(views);
  }

  const Costs& costs_;
  const CheckedScalars& checked_;
  const Grouping& grouping_;
  GroupId id_;
  Block substitute_;  // one step at most
  Id test_ = no_id;
  Block fallback_;
};

}  // namespace weft::inline WEFT_ABI::detail
