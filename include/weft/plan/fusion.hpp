// Makes the Work of one group of arrays, and the step that launches it.
#pragma once

#include <fmt/format.h>

#include <utility>

#include "weft/plan/compaction.hpp"
#include "weft/plan/inlining.hpp"

namespace weft::inline WEFT_ABI::detail {

class Fusion {
 public:
  Fusion(Plan& plan, const Costs& costs, const Grouping& grouping, Id group)
      : plan_(plan),
        program_(plan.program.graph),
        grouping_(grouping),
        group_(grouping.groups()[group]),
        inliner_(plan, costs, grouping, group, work_.graph) {
    work_.rows = add_index_constant(kernel(), 1);
    work_.segments = work_.position = add_index_constant(kernel(), 0);
  }

  std::pair<Work, Step> run() && {
    Id flat_position = no_id;
    if (group_.cores.empty()) {
      flat_position = fuse_map();
    } else if (program_[group_.leader].op == Op::filter) {
      fuse_filter();
    } else if (program_[group_.leader].op == Op::distribute) {
      fuse_distribute();
    } else {
      fuse_combining();
    }
    compact(work_, step_, flat_position);
    if (work_.pattern == Pattern::map) find_views();
    if (work_.pattern == Pattern::fold && (program_[group_.leader].bits & combine_product) != 0) find_factors();
    return {std::move(work_), std::move(step_)};
  }

 private:
  Graph& kernel() { return work_.graph; }
  Id coordinate(Coordinate which) { return kernel().add({Op::index, ScalarType::i64, which}); }
  Id size_of_array(Id array) { return inliner_.host(add_product(program_, Ids(program_.shape(array)))); }

  /// Sets the cells to those of `array`. `column` stands for its innermost index.
  Inliner::Context enter_cells(Id array, Id column) {
    const Ids shape = program_.shape(array);
    const Ids outer(shape.begin(), shape.end() - (shape.empty() ? 0 : 1));
    work_.rows = inliner_.host(add_product(program_, outer));
    work_.columns = shape.empty() ? work_.rows : inliner_.host(shape.back());
    return inliner_.at_cell(coordinate(at_row), column, shape);
  }

  Ids all_fields(Id array, Inliner::Context context) {
    Ids values;
    while (values.size() != program_[array].fields.size())
      values.push_back(inliner_.field(array, static_cast<Id>(values.size()), context));
    return values;
  }

  void add_output(Id slot) {
    step_.outputs.push_back(slot);
    work_.outputs.push_back(plan_.slot_types[slot]);
  }

  /// The stored fields of the group's arrays. Those with the leader's shape use `context`.
  Ids output_values(Inliner::Context context) {
    Ids values;
    for (const Id array : group_.outputs) {
      step_.is_barrier = step_.is_barrier || program_[array].op == Op::store;
      const Ids shape = program_.shape(array);
      const bool alike =
          grouping_.shapes().key(shape, array) == grouping_.shapes().key(program_.shape(group_.leader), array);
      const Inliner::Context own = alike ? context : inliner_.at_position(inliner_.position(context), shape);
      for (Id field = 0; field != program_[array].fields.size(); ++field) {
        if (!grouping_[array].stored[field]) continue;
        values.push_back(inliner_.field(array, field, own));
        add_output(plan_.first_slots.at(array) + field);
      }
    }
    return values;
  }

  /// Returns the position, if the cells need nothing else and so can be one long row.
  Id fuse_map() {
    const Inliner::Context context = enter_cells(group_.leader, coordinate(at_column));
    work_.position = inliner_.position(context);
    work_.results = size_of_array(group_.leader);
    if (group_.fills_defaults) {
      work_.element = all_fields(program_[group_.leader].operands[slot::defaults], context);
      for (const Id slot : plan_.slots_of(group_.leader)) add_output(slot);
      step_.will_mutate = true;
    } else {
      work_.element = output_values(context);
    }
    for (const Id id : kernel().reachable(work_.element, [&](Id node) { return node == work_.position; })) {
      if (id != work_.position && kernel()[id].op == Op::index) return no_id;
    }
    work_.rows = add_index_constant(kernel(), 1);
    work_.columns = work_.results;
    return work_.position;
  }

  void fuse_filter() {
    const Id input = program_[group_.leader].operands[0];
    work_.pattern = Pattern::filter;
    work_.element = all_fields(input, enter_cells(input, coordinate(at_column)));
    work_.results = work_.columns;
    for (Id field = 0; field + 1 != work_.element.size(); ++field)
      add_output(plan_.first_slots.at(group_.leader) + field);
    work_.outputs.push_back(ScalarType::i64);
    step_.node = group_.leader;
  }

  void fuse_distribute() {
    const GraphNode node = program_[group_.leader];
    const Id input = node.operands[slot::input];
    const Id starts = node.operands[slot::starts];
    work_.pattern = Pattern::distribute;
    const Inliner::Context cell = enter_cells(input, coordinate(at_column));
    for (Id field = 0; field != node.fields.size(); ++field) {
      if (!grouping_[group_.leader].stored[field]) continue;
      work_.element.push_back(inliner_.field(input, field, cell));
      add_output(plan_.first_slots.at(group_.leader) + field);
    }
    work_.element.push_back(inliner_.field(input, static_cast<Id>(node.fields.size()), cell));
    work_.results = work_.columns;
    work_.segments = add_index_constant(kernel(), digit_count);
    work_.bounds = all_fields(starts, inliner_.at_position(coordinate(at_segment), Ids(program_.shape(starts))));
  }

  Ids operands(const Fields& fields, std::size_t first) {
    Ids values;
    for (const ScalarType type : fields)
      values.push_back(kernel().add({Op::operand, type, static_cast<Id>(first + values.size())}));
    return values;
  }

  Ids inline_list(Id core, std::size_t position, Ids left = {}, const Ids& right = {}) {
    left.insert(left.end(), right.begin(), right.end());
    const Inliner::Context context = inliner_.with_operands(std::move(left));
    Ids values = program_.list(core, position);
    for (Id& value : values) value = inliner_.scalar(value, context);
    return values;
  }

  /// A scan from the right is a scan from the left of the mirrored vector, with the operands swapped.
  Ids apply_operator(Id core, const Ids& earlier, const Ids& later) {
    return from_right() ? inline_list(core, slot::combine, later, earlier)
                        : inline_list(core, slot::combine, earlier, later);
  }
  [[nodiscard]] bool from_right() const { return (program_[group_.cores[0]].bits & combine_from_right) != 0; }

  Id oriented(Coordinate which, Id array) {
    if (!from_right()) return coordinate(which);
    const Id last =
        add_primitive(program_, Primitive::add, {program_.shape(array).back(), add_index_constant(program_, -1)});
    return add_primitive(kernel(), Primitive::subtract, {inliner_.host(last), coordinate(which)});
  }

  /// Tells the inliner the value of `core`, given its total in `total`, if `any`: the seed enters here, once.
  void provide_result(Id core, Ids total, Id any) {
    if (!program_.list(core, slot::seed).empty()) {
      const Ids seed = inline_list(core, slot::seed);
      total = apply_operator(core, seed, total);
      for (std::size_t k = 0; k != total.size(); ++k)
        total[k] = kernel().add({Op::cond, kernel()[seed[k]].type}, {any, total[k], seed[k]});
    }
    inliner_.provide(core, std::move(total));
  }

  void fuse_combining() {
    const Id first = group_.cores[0];
    const GraphNode node = program_[first];
    const Id input = node.operands[slot::input];
    work_.pattern = node.op == Op::fold            ? Pattern::fold
                    : node.op == Op::scan          ? Pattern::scan
                    : node.op == Op::permute       ? Pattern::permute
                    : node.op == Op::fold_segments ? Pattern::fold_segments
                                                   : Pattern::scan_segments;
    work_.exclusive = node.op == Op::scan && !program_.list(first, slot::seed).empty();
    work_.results = size_of_array(first);
    const Inliner::Context cell = enter_cells(input, oriented(at_column, input));
    std::size_t width = 0;
    for (const Id core : group_.cores) width += program_[core].fields.size();
    if (width > max_combined_fields) {
      throw LimitError(fmt::format("an element of {} scalars is past the limit of {} for a fold, a scan or a permute",
                                   width, max_combined_fields));
    }
    const Id any = operands({ScalarType::boolean}, width)[0];
    Ids unproven;  // the operator's fields that are not promised to commute
    for (const Id core : group_.cores) {
      const Ids left = operands(program_[core].fields, work_.combine.size());
      const Ids combined = apply_operator(core, left, operands(program_[core].fields, width + work_.combine.size()));
      const Ids element = all_fields(program_[core].operands[slot::input], cell);
      work_.combine.insert(work_.combine.end(), combined.begin(), combined.end());
      work_.element.insert(work_.element.end(), element.begin(), element.end());
      if ((program_[core].bits & combine_commutes) == 0)
        unproven.insert(unproven.end(), combined.begin(), combined.end());
      if (node.op != Op::permute) provide_result(core, left, any);
    }
    work_.commutes = is_symmetric(kernel(), unproven, static_cast<Id>(width));
    if (node.op == Op::permute) {
      for (const Id slot : plan_.slots_of(first)) add_output(slot);
      return;
    }
    if (node.op == Op::fold_segments || node.op == Op::scan_segments) {
      const Id bounds = node.operands[slot::bounds];
      work_.segments = size_of_array(bounds);
      work_.bounds = all_fields(bounds, inliner_.at_position(coordinate(at_segment), Ids(program_.shape(bounds))));
    }
    work_.position = oriented(at_result, first);
    work_.finish = output_values(inliner_.at_position(work_.position, Ids(program_.shape(group_.leader))));
  }

  /// The host scalar for `position` minus the cell's own, if that is the same for all cells.
  Id view_offset(Id position) {
    if (position == work_.position) return add_index_constant(program_, 0);
    const auto on_host = [&](Id id) {
      const GraphNode& node = kernel()[id];
      return node.op == Op::argument   ? step_.arguments[node.attribute]
             : node.op == Op::constant ? add_constant(program_, node.type, node.bits)
                                       : no_id;
    };
    if (kernel().is_constant(work_.results, 1)) return on_host(position);
    const GraphNode& sum = kernel()[position];
    if (!sum.is(Primitive::add)) return no_id;
    return sum.operands[0] == work_.position   ? on_host(sum.operands[1])
           : sum.operands[1] == work_.position ? on_host(sum.operands[0])
                                               : no_id;
  }

  void find_factors() {
    const Ids& operands = program_[group_.leader].operands;
    const auto is_input = [&](Id matrix) {
      return plan_.first_slots.contains(matrix) &&
             std::count(step_.inputs.begin(), step_.inputs.end(), plan_.first_slots.at(matrix)) != 0;
    };
    if (std::all_of(operands.end() - 2, operands.end(), is_input))
      step_.factors.assign(operands.end() - 2, operands.end());
  }

  void find_views() {
    std::vector<View> views;
    for (const Id value : work_.element) {
      const GraphNode& load = kernel()[value];
      if (load.op != Op::load || !kernel().is_constant(load.operands[1], 1) || load.attribute >= step_.inputs.size())
        return;
      views.push_back({load.attribute, view_offset(load.operands[0])});
      if (views.back().offset == no_id) return;
    }
    step_.views = std::move(views);
  }

  Plan& plan_;
  Graph& program_;
  const Grouping& grouping_;
  const Group& group_;
  Work work_;
  Step step_{Step::Kind::kernel};
  Inliner inliner_;
};

}  // namespace weft::inline WEFT_ABI::detail
