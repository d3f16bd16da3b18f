// The pass that merges kernels which pass each other nothing but values of the same row, as those of a softmax do. The
// row then stays on chip from the first of them to the last.
//
// It needs steps with no releases yet. It guarantees that the separate kernels remain as the alternative, for rows that
// are too long or extents that differ.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "weft/nest/held_rows.hpp"
#include "weft/plan/splice.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Past this, a thread's running total would take more terms than the bound on the error of a sum allows.
inline constexpr std::int64_t longest_walked_row = 1 << 20;

class RowMerger {
 public:
  RowMerger(Plan& plan, const Schedules& schedules)
      : plan_(plan),
        schedules_(schedules),
        readers_(plan.slots.size()),
        host_read_(plan.slots_of_all(plan.host_reads)) {
    for_each_block(plan.steps, [&](const Block& block) {
      for (const Step& step : block) {
        for (const Slot slot : parts_of(step).inputs) ++readers_[slot];
      }
    });
    for (const Id result : plan.program.results) {
      for (const Slot slot : plan.slots_of(result)) ++readers_[slot];
    }
  }

  void run(Block& block) {
    SmallVector<bool> absorbed(block.size());
    for (std::size_t last = block.size(); last-- > 0;) {
      if (absorbed[last] || !is_mergeable(block[last]) || plain_kernel(block[last])->nest->one_row()) continue;
      const Members members = gather(block, last, absorbed);
      const auto is_earlier_fold = [&](const Member& member) {
        return member.number != last && member.step->nest->as<FoldPattern>() != nullptr;
      };
      if (!members.any(is_earlier_fold)) continue;
      for (const Member& member : members) absorbed[member.number] = member.number != last;
      block[last] = merge(members);
    }
    drop_absorbed(block, absorbed);
  }

 private:
  /// Whether an array has an element for each cell or for each row, and is read only there.
  enum class Grain : std::uint8_t { cell, row, other };

  struct Member {
    std::size_t number;  // in the block
    const KernelStep* step;
    Grain grain;  // of its outputs
  };
  using Members = SmallVector<Member>;  // in the block's order

  /// A function that reads across the rows has a better schedule of its own.
  static bool is_mergeable(const Step& step) {
    if (plain_kernel(step) == nullptr) return false;
    Nest& nest = *plain_kernel(step)->nest;
    for (Id id = 0; !nest.axes.empty() && id != nest.graph.size(); ++id) {
      if (nest.graph[id].op != Op::load) continue;
      const Id column = nest.index_of(nest.axes.back());
      const std::optional<std::int64_t> stride =
          LinearForm(nest.graph, LoadView(nest.graph[id]).position).stride(column).constant();
      if (!stride || std::abs(*stride) > 1) return false;
    }
    return (nest.as<MapPattern>() != nullptr || (nest.as<FoldPattern>() != nullptr && !nest.one_row())) &&
           !nest.graph.has(Op::neighbour);
  }

  /// The grain at which a load reads, in a nest whose outputs have the grain `own`.
  [[nodiscard]] Grain grain_of(Nest& nest, const LoadView& load, Grain own) const {
    if (loads_at(plan_, nest, load, {at_row, at_column})) return nest.one_row() ? own : Grain::cell;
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
      if (step == nullptr) break;
      Nest& nest = *step->nest;
      const Grain natural = nest.as<FoldPattern>() != nullptr ? Grain::row : Grain::cell;
      const Grain grain = number == last ? natural : wanted_grain(*step, wanted);
      const bool joins = grain != Grain::other && is_mergeable(block[number]) && (grain == natural || nest.one_row()) &&
                         nodes + nest.graph.size() <= Splice::max_nodes;
      if (joins) {
        members.insert(0, {number, step, grain});
        nodes += nest.graph.size();
      }
      for (Id id = 0; id != nest.graph.size(); ++id) {
        if (nest.graph[id].op != Op::load) continue;
        const LoadView load(nest.graph[id]);

        const Grain read = joins ? grain_of(nest, load, grain) : Grain::other;
        if (Grain& known = wanted.find_or_add(load.input, read); known != read) known = Grain::other;
      }
    }
    return members;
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
    const Nest& model = *members.back().step->nest;
    const Id rows = model.count_of(program, at_row);
    const Id columns = model.count_of(program, at_column);
    Splice splice(plan_, model, &schedules_);
    Block separate;
    KeyMap<Id> reads;  // by slot, how many of the members read it
    for (const Member& member : members) {
      separate.push_back({*member.step});
      const bool flat = member.step->nest->one_row();
      if (!flat) splice.require(Primitive::equal, member.step->nest->count_of(program, at_row), rows);
      splice.require(Primitive::equal, member.step->nest->count_of(program, at_column),
                     !flat                        ? columns
                     : member.grain == Grain::row ? rows
                                                  : add_product(program, {rows, columns}));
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
    splice.require(Primitive::less_equal, columns, longest_row(splice.nest.graph, pattern, rows));
    splice.nest.pattern = std::move(pattern);
    return splice.finish_in_place_of(std::move(separate));
  }

  /// Adds the phases that compute a member, and returns the values of its outputs.
  static Ids add_phases(Splice& splice, SmallVector<Phase>& phases, const Member& member, bool is_last) {
    const Nest& nest = *member.step->nest;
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
  const Schedules& schedules_;
  IndexedVector<Slot, Id> readers_;  // how many steps read each slot, with one more for a result
  KeySet host_read_;
};

inline void merge_rows(Plan& plan, const Schedules& schedules) {
  RowMerger merger(plan, schedules);
  for_each_block(plan.steps, [&](Block& block) { merger.run(block); });
}

}  // namespace weft::inline WEFT_ABI::detail
