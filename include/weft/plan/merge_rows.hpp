// The pass that merges kernels which pass each other nothing but values of the same row, as those of a softmax do. The
// row then stays on chip from the first of them to the last. A row may lie along any axis.
//
// It needs steps with no releases yet. It guarantees that the separate kernels remain as the alternative, for rows that
// are too long or extents that differ.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "weft/nest/held_rows.hpp"
#include "weft/plan/own_indices.hpp"
#include "weft/plan/splice.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Past this, a thread's running total would take more terms than the bound on the error of a sum allows.
inline constexpr std::int64_t longest_walked_row = 1 << 20;

struct RowSchedules {
  const Schedules& along;   // for rows whose cells are neighbours in memory
  const Schedules& across;  // for rows that are neighbours
};

class RowMerger {
 public:
  RowMerger(Plan& plan, const RowSchedules& schedules)
      : plan_(plan),
        schedules_(schedules),
        readers_(count_readers(plan)),
        host_read_(plan.slots_of_all(plan.host_reads)) {}

  void run(Block& block) {
    SmallVector<bool> absorbed(block.size());
    for (std::size_t last = block.size(); last-- > 0;) {
      if (absorbed[last] || plain_kernel(block[last]) == nullptr || plain_kernel(block[last])->nest->one_row())
        continue;
      const std::size_t rank = plain_kernel(block[last])->nest->axes.size();
      for (inner_ = 0; inner_ != rank; ++inner_) {
        const Members members = gather(block, last, absorbed);
        const auto is_earlier_fold = [&](const Member& member) {
          return member.number != last && member.nest->as<FoldPattern>() != nullptr;
        };
        if (!members.any(is_earlier_fold)) continue;
        for (const Member& member : members) absorbed[member.number] = member.number != last;
        block[last] = merge(members);
        break;
      }
    }
    drop_absorbed(block, absorbed);
  }

 private:
  /// Whether an array has an element for each cell or for each row, and is read only there.
  enum class Grain : std::uint8_t { cell, row, other };

  struct Member {
    std::size_t number;  // in the block
    const KernelStep* step;
    std::shared_ptr<Nest> nest;    // as `oriented` gives it
    SmallVector<Relation> bounds;  // on which that relies
    Grain grain;                   // of its outputs
  };
  using Members = SmallVector<Member>;  // in the block's order

  /// The axes of a nest, which has its column last, in the order of memory.
  [[nodiscard]] SmallVector<NestAxis> in_memory(const Nest& nest) const {
    SmallVector<NestAxis> axes = nest.axes;
    if (!nest.one_row()) std::rotate(axes.end() - 1 - inner_, axes.end() - 1, axes.end());
    return axes;
  }

  [[nodiscard]] Id cell_position(Nest& nest) const {
    Ids index;
    Ids shape;
    for (const NestAxis& axis : in_memory(nest)) index.push_back(nest.index_of(axis)), shape.push_back(axis.extent);
    return Indexer(plan_.program.graph, nest.graph).position(index, shape);
  }

  /// The step's nest with the axis of a row's cells as its columns, or null if it cannot be merged. A function that
  /// reads against the order of memory, or on a CPU in pieces, has a better schedule of its own.
  [[nodiscard]] std::shared_ptr<Nest> oriented(const Step& step, SmallVector<Relation>& bounds) const {
    std::shared_ptr<Nest> nest = plain_kernel(step) != nullptr ? plain_kernel(step)->nest : nullptr;
    if (!nest || nest->axes.empty() || nest->graph.has(Op::neighbour)) return nullptr;
    const bool is_map = nest->as<MapPattern>() != nullptr;
    if (nest->one_row() ? !is_map : inner_ >= nest->axes.size() || (!is_map && nest->as<FoldPattern>() == nullptr))
      return nullptr;
    nest = share<Nest>(new Nest(*nest));
    bounds = trust_own_indices(plan_.program.graph, *nest);
    if (inner_ != 0 && is_map && !nest->one_row()) {
      std::rotate(nest->axes.end() - 1 - inner_, nest->axes.end() - inner_, nest->axes.end());
      for (NestAxis& axis : nest->axes) axis.loop = &axis == &nest->axes.back() ? at_column : at_row;
    }
    const Id contiguous = nest->index_of(in_memory(*nest).back());
    for (Id id = 0; id != nest->graph.size(); ++id) {
      if (nest->graph[id].op != Op::load) continue;
      const LinearForm position(nest->graph, LoadView(nest->graph[id]).position);
      const std::optional<std::int64_t> stride = position.stride(contiguous).constant();
      const auto bends = [&](Id atom) {
        return atom != contiguous && nest->graph.reachable({atom}).contains(contiguous);
      };
      if (!stride || std::abs(*stride) > 1 || (!plan_.is_for_gpu && position.atoms().any(bends))) return nullptr;
    }
    return inner_ == 0 || !nest->graph.has(Op::loop) ? nest : nullptr;
  }

  /// The grain at which a load reads, in a nest whose outputs have the grain `own`.
  [[nodiscard]] Grain grain_of(Nest& nest, const LoadView& load, Grain own) const {
    if (loads_at(nest, load, cell_position(nest))) return nest.one_row() ? own : Grain::cell;
    const bool by_row = !nest.one_row() && loads_at(plan_, nest, load, {at_row});
    return by_row ? Grain::row : Grain::other;
  }

  /// The steps whose outputs step `last` needs, and which can wait for it.
  [[nodiscard]] Members gather(const Block& block, std::size_t last, const SmallVector<bool>& absorbed) const {
    Members members;
    KeyMap<Grain> wanted;  // by slot
    std::size_t nodes = 0;
    for (std::size_t number = last + 1; number-- > 0 && last - number < Splice::max_distance;) {
      if (absorbed[number] || block[number].as<CheckStep>() != nullptr) continue;
      const KernelStep* const step = parts_of(block[number]).kernel;
      if (step == nullptr || (number != last && members.empty())) break;
      const Grain natural = step->nest->as<FoldPattern>() != nullptr ? Grain::row : Grain::cell;
      const Grain grain = number == last ? natural : wanted_grain(*step, wanted);
      const bool may_join = grain != Grain::other && (grain == natural || step->nest->one_row()) &&
                            nodes + step->nest->graph.size() <= Splice::max_nodes;
      SmallVector<Relation> bounds;
      const std::shared_ptr<Nest> joined = may_join ? oriented(block[number], bounds) : nullptr;
      Nest& nest = joined ? *joined : *step->nest;
      if (joined) {
        members.insert(0, {number, step, joined, bounds, grain});
        nodes += nest.graph.size();
      }
      for (Id id = 0; id != nest.graph.size(); ++id) {
        if (nest.graph[id].op != Op::load) continue;
        const LoadView load(nest.graph[id]);
        const Grain read = joined ? grain_of(nest, load, grain) : Grain::other;
        if (Grain& known = wanted.find_or_add(load.input, read); known != read) known = Grain::other;
      }
    }
    return members;
  }

  /// How many rows lie side by side in a nest.
  Id inner_rows(const Nest& nest) {
    const Ids extents = nest.extents_of(at_row);
    return add_product(plan_.program.graph, {extents.end() - inner_, extents.end()});
  }

  /// The one grain at which the later members read a step's outputs.
  [[nodiscard]] Grain wanted_grain(const KernelStep& step, const KeyMap<Grain>& wanted) const {
    const Grain* grain = nullptr;
    for (const Output& output : step.outputs) {
      const Grain* const found = wanted.find(output.slot);
      if (host_read_.contains(output.slot) || (found != nullptr && grain != nullptr && *grain != *found))
        return Grain::other;
      if (found != nullptr) grain = found;
    }
    return grain != nullptr ? *grain : Grain::other;
  }

  Step merge(const Members& members) {
    Graph& program = plan_.program.graph;
    const Nest& model = *members.back().nest;
    const Id rows = model.count_of(program, at_row);
    const Id columns = model.count_of(program, at_column);
    Splice splice(plan_, model, inner_ == 0 ? &schedules_.along : &schedules_.across);
    splice.cell_position = cell_position(splice.nest);
    Block separate;
    KeyMap<Id> reads;  // by slot, how many of the members read it
    for (const Member& member : members) {
      separate.push_back({*member.step});
      const bool flat = member.nest->one_row();
      if (!flat) splice.require(Primitive::equal, member.nest->count_of(program, at_row), rows);
      if (!flat) splice.require(Primitive::equal, inner_rows(*member.nest), inner_rows(model));
      splice.require(Primitive::equal, member.nest->count_of(program, at_column),
                     !flat                        ? columns
                     : member.grain == Grain::row ? rows
                                                  : add_product(program, {rows, columns}));
      for (const Relation& bound : member.bounds) splice.require(bound.primitive, bound.left, bound.right);
      for (const Slot slot : member.step->inputs) ++reads[slot];
    }

    RowsPattern pattern{{}, {splice.own.row, {}}, {0, splice.cell_position}};
    Slots by_row;
    Slots by_cell;
    for (const Member& member : members) {
      const bool is_last = &member == &members.back();
      const Ids values = add_phases(splice, pattern.phases, member, is_last);
      for (std::size_t k = 0; k != values.size(); ++k) {
        const Slot slot = member.step->outputs[k].slot;
        splice.computed[slot] = values[k];
        if (!is_last && readers_[slot] == reads[slot]) continue;
        (member.grain == Grain::row ? by_row : by_cell).push_back(slot);
        (member.grain == Grain::row ? pattern.epilogue.values : splice.nest.element).push_back(values[k]);
      }
    }
    for (const Slot slot : by_row) splice.add_output(slot);
    for (const Slot slot : by_cell) splice.add_output(slot);
    pattern.cells.count = by_cell.size();
    splice.require(Primitive::less, add_index_constant(program, 0), columns);
    if (inner_ == 0) {
      splice.require(Primitive::less_equal, columns, longest_row(splice.nest.graph, pattern, rows));
    } else {
      lay_across(splice, pattern, model);
    }
    splice.nest.pattern = std::move(pattern);
    return splice.finish_in_place_of(std::move(separate));
  }

  /// Makes the axes before the cells' own into steps, so that positions are linear from row to row.
  void lay_across(Splice& splice, RowsPattern& pattern, const Nest& model) {
    Graph& program = plan_.program.graph;
    Nest& nest = splice.nest;
    for (std::size_t place = 0; place + inner_ + 1 < nest.axes.size(); ++place) nest.axes[place].loop = at_segment;
    pattern.steps.count = splice.host(nest.count_of(program, at_segment));
    const Tunings& tunings = plan_.tunings;
    const std::int64_t longest =
        (plan_.is_for_gpu ? longest_shared_row : longest_held_row)(nest.graph, pattern, tunings.crossed_row_bytes);
    splice.require(Primitive::less_equal, model.count_of(program, at_column), add_index_constant(program, longest));
    splice.require(Primitive::less_equal, add_index_constant(program, tunings.fewest_crossed_rows), inner_rows(model));
  }

  /// Adds the phases that compute a member, and returns the values of its outputs.
  static Ids add_phases(Splice& splice, SmallVector<Phase>& phases, const Member& member, bool is_last) {
    const Nest& nest = *member.nest;
    Graph& graph = splice.nest.graph;
    const auto leave = [&](Phase phase) {
      Id number = 0;
      for (const Phase& earlier : phases) number += static_cast<Id>(earlier.values.size());
      Ids operands;
      for (const ScalarType type : graph.types(phase.values))
        operands.push_back(graph.add({Op::operand, type, number++}));
      phases.push_back(std::move(phase));
      return operands;
    };
    const Splice::Place place =
        !nest.one_row() ? splice.own
                        : Splice::Place{no_id, member.grain == Grain::row ? splice.own.row : splice.cell_position};
    Ids values = splice.copy(nest, nest.element, place);
    if (const FoldPattern* const fold = nest.as<FoldPattern>()) {
      Ids total = leave({Phase::Kind::fold, values, {splice.copy(nest, fold->op.combine, place), fold->op.commutes}});
      total.push_back(add_constant(graph, ScalarType::boolean, 1));
      values = splice.copy(nest, fold->epilogue.values, place, total);
    }
    return is_last ? values : leave({member.grain == Grain::row ? Phase::Kind::row : Phase::Kind::cells, values});
  }

  /// A host scalar. A GPU walks a longer row once for each fold, with a block, if there are enough rows to keep it
  /// busy. It then computes each cell's values again, and combines the cells out of order.
  Id longest_row(const Graph& graph, const RowsPattern& pattern, Id rows) {
    Graph& program = plan_.program.graph;
    const Id held = add_index_constant(program, longest_held_row(graph, pattern, plan_.held_row_bytes));
    const auto is_ordered = [](const Phase& phase) { return phase.kind == Phase::Kind::fold && !phase.op.commutes; };
    if (plan_.fewest_walked_rows == 0 || graph.has(Op::loop) || pattern.phases.any(is_ordered)) return held;
    const Id are_few =
        add_primitive(program, Primitive::less, {rows, add_index_constant(program, plan_.fewest_walked_rows)});
    return add_simplified(program, {Op::cond, ScalarType::i64},
                          {are_few, held, add_index_constant(program, longest_walked_row)});
  }

  Plan& plan_;
  RowSchedules schedules_;
  IndexedVector<Slot, Id> readers_;
  KeySet host_read_;
  std::size_t inner_ = 0;  // how many axes follow that of a row's cells in memory, in the merge that is being tried
};

inline void merge_rows(Plan& plan, const RowSchedules& schedules) {
  RowMerger merger(plan, schedules);
  for_each_block(plan.steps, [&](Block& block) { merger.run(block); });
}

}  // namespace weft::inline WEFT_ABI::detail
