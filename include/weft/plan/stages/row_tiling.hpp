// The tile of a row, for kernels which pass each other nothing but values of the same row, as those of a softmax do.
// The row then stays on chip from the first of them to the last. A row may lie along any axis.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "weft/nest/held_rows.hpp"
#include "weft/plan/own_indices.hpp"
#include "weft/plan/stages/tiling.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Past this, a thread's running total would take more terms than the bound on the error of a sum allows.
inline constexpr std::int64_t longest_walked_row = 1 << 20;

struct RowSchedules {
  const Schedules& along;   // for rows whose cells are neighbours in memory
  const Schedules& across;  // for rows that are neighbours
};

/// A placement is the number of axes that follow that of a row's cells in memory.
class RowTiling final : public Tiling {
 public:
  RowTiling(Plan& plan, const RowSchedules& schedules) : plan_(plan), schedules_(schedules) {}

  [[nodiscard]] std::size_t placements(const KernelStep& consumer) const override {
    return consumer.nest->one_row() ? 0 : consumer.nest->axes.size();
  }

  std::optional<TileStage> admit(const TilePlan& tile, const KernelStep& step, Grain wanted) override {
    const Grain natural = step.nest->as<FoldPattern>() != nullptr ? Grain::row : Grain::cell;
    TileStage stage{&step, nullptr, tile.stages.empty() ? natural : wanted};
    std::size_t nodes = step.nest->graph.size();
    for (const TileStage& later : tile.stages) nodes += later.nest->graph.size();
    if (stage.grain != Grain::unread && (stage.grain == natural || step.nest->one_row()) &&
        nodes <= Tunings::merged_nodes)
      stage.nest = oriented(step.nest, tile.placement, stage.bounds);
    return stage.nest ? std::optional(stage) : std::nullopt;
  }

  Grain grain_of(const TilePlan& tile, const TileStage& stage, const LoadView& load) override {
    Nest& nest = *stage.nest;
    if (loads_at(nest, load, cell_position(nest, tile.placement))) return nest.one_row() ? stage.grain : Grain::cell;
    const bool by_row = !nest.one_row() && loads_at(plan_, nest, load, {at_row});
    return by_row ? Grain::row : Grain::far;
  }

  std::optional<Merged> merge(const TilePlan& tile) override {
    const auto is_earlier_fold = [&](const TileStage& stage) {
      return &stage != &tile.stages.back() && stage.nest->as<FoldPattern>() != nullptr;
    };
    return tile.stages.any(is_earlier_fold) ? std::optional(Merged{splice_rows(tile)}) : std::nullopt;
  }

 private:
  /// The axes of a nest, which has its column last, in the order of memory.
  static SmallVector<NestAxis> in_memory(const Nest& nest, std::size_t inner) {
    SmallVector<NestAxis> axes = nest.axes;
    if (!nest.one_row()) std::rotate(axes.end() - 1 - inner, axes.end() - 1, axes.end());
    return axes;
  }

  [[nodiscard]] Id cell_position(Nest& nest, std::size_t inner) const {
    Ids index;
    Ids shape;
    for (const NestAxis& axis : in_memory(nest, inner))
      index.push_back(nest.index_of(axis)), shape.push_back(axis.extent);
    return Indexer(plan_.program.graph, nest.graph).position(index, shape);
  }

  /// The nest with the axis of a row's cells as its columns, or null if it cannot be merged. A function that
  /// reads against the order of memory, or on a CPU in pieces, has a better schedule of its own.
  [[nodiscard]] std::shared_ptr<Nest> oriented(std::shared_ptr<Nest> nest, std::size_t inner,
                                               SmallVector<Relation>& bounds) const {
    if (nest->axes.empty() || nest->graph.has(Op::neighbour)) return nullptr;
    const bool is_map = nest->as<MapPattern>() != nullptr;
    if (nest->one_row() ? !is_map : inner >= nest->axes.size() || (!is_map && nest->as<FoldPattern>() == nullptr))
      return nullptr;
    nest = share<Nest>(new Nest(*nest));
    bounds = trust_own_indices(plan_.program.graph, *nest);
    if (inner != 0 && is_map && !nest->one_row()) {
      std::rotate(nest->axes.end() - 1 - inner, nest->axes.end() - inner, nest->axes.end());
      for (NestAxis& axis : nest->axes) axis.loop = &axis == &nest->axes.back() ? at_column : at_row;
    }
    const Id contiguous = nest->index_of(in_memory(*nest, inner).back());
    for (Id id = 0; id != nest->graph.size(); ++id) {
      if (nest->graph[id].op != Op::load) continue;
      const LinearForm position(nest->graph, LoadView(nest->graph[id]).position);
      const std::optional<std::int64_t> stride = position.stride(contiguous).constant();
      const auto bends = [&](Id atom) {
        return atom != contiguous && nest->graph.reachable({atom}).contains(contiguous);
      };
      if (!stride || std::abs(*stride) > 1 || (!plan_.is_for_gpu && position.atoms().any(bends))) return nullptr;
    }
    return inner == 0 || !nest->graph.has(Op::loop) ? nest : nullptr;
  }

  /// How many rows lie side by side in a nest.
  Id inner_rows(const Nest& nest, std::size_t inner) {
    const Ids extents = nest.extents_of(at_row);
    return add_product(plan_.program.graph, {extents.end() - inner, extents.end()});
  }

  Step splice_rows(const TilePlan& tile) {
    const std::size_t inner = tile.placement;
    Graph& program = plan_.program.graph;
    const Nest& model = *tile.stages.back().nest;
    const Id rows = model.count_of(program, at_row);
    const Id columns = model.count_of(program, at_column);
    Splice splice(plan_, model, inner == 0 ? &schedules_.along : &schedules_.across);
    splice.cell_position = cell_position(splice.nest, inner);
    for (const TileStage& stage : tile.stages) {
      const bool flat = stage.nest->one_row();
      if (!flat) splice.require(Primitive::equal, stage.nest->count_of(program, at_row), rows);
      if (!flat) splice.require(Primitive::equal, inner_rows(*stage.nest, inner), inner_rows(model, inner));
      splice.require(Primitive::equal, stage.nest->count_of(program, at_column),
                     !flat                       ? columns
                     : stage.grain == Grain::row ? rows
                                                 : add_product(program, {rows, columns}));
      for (const Relation& bound : stage.bounds) splice.require(bound.primitive, bound.left, bound.right);
    }

    RowsPattern pattern{{}, {splice.own.row, {}}, {0, splice.cell_position}};
    Slots by_row;
    Slots by_cell;
    for (const TileStage& stage : tile.stages) {
      const bool is_last = &stage == &tile.stages.back();
      const Ids values = add_phases(splice, pattern.phases, stage, is_last);
      for (std::size_t k = 0; k != values.size(); ++k) {
        const Slot slot = stage.step->outputs[k].slot;
        splice.computed[slot] = values[k];
        if (!tile.stored.contains(slot)) continue;
        (stage.grain == Grain::row ? by_row : by_cell).push_back(slot);
        (stage.grain == Grain::row ? pattern.epilogue.values : splice.nest.element).push_back(values[k]);
      }
    }
    for (const Slot slot : by_row) splice.add_output(slot);
    for (const Slot slot : by_cell) splice.add_output(slot);
    pattern.cells.count = by_cell.size();
    splice.require(Primitive::less, add_index_constant(program, 0), columns);
    if (inner == 0) {
      splice.require(Primitive::less_equal, columns, longest_row(splice.nest.graph, pattern, rows));
    } else {
      lay_across(splice, pattern, model, inner);
    }
    splice.nest.pattern = std::move(pattern);
    return splice.finish_in_place_of(tile.separate());
  }

  /// Makes the axes before the cells' own into steps, so that positions are linear from row to row.
  void lay_across(Splice& splice, RowsPattern& pattern, const Nest& model, std::size_t inner) {
    Graph& program = plan_.program.graph;
    Nest& nest = splice.nest;
    for (std::size_t place = 0; place + inner + 1 < nest.axes.size(); ++place) nest.axes[place].loop = at_segment;
    pattern.steps.count = splice.host(nest.count_of(program, at_segment));
    const Tunings& tunings = plan_.tunings;
    const std::int64_t longest =
        (plan_.is_for_gpu ? longest_shared_row : longest_held_row)(nest.graph, pattern, tunings.crossed_row_bytes);
    splice.require(Primitive::less_equal, model.count_of(program, at_column), add_index_constant(program, longest));
    splice.require(Primitive::less_equal, add_index_constant(program, tunings.fewest_crossed_rows),
                   inner_rows(model, inner));
  }

  /// Adds the phases that compute a stage, and returns the values of its outputs.
  static Ids add_phases(Splice& splice, SmallVector<Phase>& phases, const TileStage& stage, bool is_last) {
    const Nest& nest = *stage.nest;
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
                        : Splice::Place{no_id, stage.grain == Grain::row ? splice.own.row : splice.cell_position};
    Ids values = splice.copy(nest, nest.element, place);
    if (const FoldPattern* const fold = nest.as<FoldPattern>()) {
      Ids total = leave({Phase::Kind::fold, values, {splice.copy(nest, fold->op.combine, place), fold->op.commutes}});
      total.push_back(add_constant(graph, ScalarType::boolean, 1));
      values = splice.copy(nest, fold->epilogue.values, place, total);
    }
    return is_last ? values : leave({stage.grain == Grain::row ? Phase::Kind::row : Phase::Kind::cells, values});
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
};

}  // namespace weft::inline WEFT_ABI::detail
