// Builds one nest for a GPU from maps and updates over one grid, each of which is a stage. What a stage loads of an
// earlier one becomes a tap, which must be at a fixed offset from the cell.
#pragma once

#include <algorithm>

#include "weft/plan/splice.hpp"
#include "weft/schedules/gpu/stage_tile.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Whether a kernel can be computed at the cells of a tile's border, from the wrong neighbours, and do no harm.
inline bool is_harmless(const Nest& nest) { return !nest.graph.has(Op::fail) && !nest.graph.has(Op::loop); }

/// The tap that a map's load would be, with the neighbours of the map's own graph.
inline std::optional<Tap> as_tap(Graph& program, Nest& nest, const LoadView& load) {
  const Graph& graph = nest.graph;
  const bool has_axes = graph[load.position].op == Op::subscript;
  const Ids index = has_axes ? SubscriptView(graph[load.position]).indices : Ids{load.position};
  if (!nest.is_unguarded(load) || index.size() != nest.axes.size()) return std::nullopt;
  const Ids extents = has_axes ? SubscriptView(graph[load.position]).inner_extents : Ids{};
  Tap tap;
  for (std::size_t k = 0; k != index.size(); ++k) {
    if (k != 0 && Indexer(program, nest.graph).scalar_of(extents[k - 1]) != nest.axes[k].extent) return std::nullopt;
    const Id own = nest.index_of(nest.axes[k]);
    if (index[k] == own) continue;
    if (k + 2 < index.size() || graph[index[k]].op != Op::neighbour || NeighbourView(graph[index[k]]).index != own)
      return std::nullopt;
    const std::size_t axis = k + 2 - index.size();
    tap.neighbour[axis] = index[k];
    tap.offset[axis] = NeighbourView(graph[index[k]]).offset;
  }
  return tap;
}

/// Whether every stencil in a map is around its own cell.
inline bool has_own_stencils(Graph& program, Nest& nest) {
  for (Id id = 0; id != nest.graph.size(); ++id) {
    if (nest.graph[id].op != Op::neighbour) continue;
    const NeighbourView neighbour(nest.graph[id]);
    const GraphNode& index = nest.graph[neighbour.index];
    if (index.op != Op::index ||
        nest.axes[nest.place_of(index.attribute)].extent != Indexer(program, nest.graph).scalar_of(neighbour.extent))
      return false;
  }
  return true;
}

class StagedNest {
 public:
  /// The grid has the axes of `model`.
  StagedNest(Plan& plan, const Nest& model, const Schedules& schedules)
      : splice(plan, with_rows(model), &schedules), program_(plan.program.graph), graph_(splice.nest.graph) {
    for (const NestAxis& axis : splice.nest.axes)
      shape.push_back(axis.extent), cell.push_back(splice.nest.index_of(axis));
    splice.nest.results = splice.host(add_product(program_, shape));
    if (shape.size() <= 2) return;
    splice.cell_position = Indexer(program_, graph_).position_in(splice.nest, {at_segment, at_row, at_column});
    pattern.planes.count = splice.host(splice.nest.count_of(program_, at_segment));
  }

  /// Most of a tile would lie outside a narrow plane.
  void require_wide_planes(const Tunings& tunings) {
    for (std::size_t k = shape.size() - 2; k != shape.size(); ++k)
      splice.require(Primitive::less_equal, add_index_constant(program_, tunings.narrowest_staged_grid), shape[k]);
  }

  /// The operand that counts the iterations which the launch has finished.
  Id iterations_done() { return graph_.add({Op::operand, ScalarType::i64, 0}); }

  /// Adds a stage, whose values are then what its `slots` hold.
  void add_stage(const Ids& values, const Slots& slots) {
    Halo widest{};
    for (const Id id : graph_.reachable(values)) {
      if (graph_[id].op == Op::operand && graph_[id].attribute != 0)
        widen(widest, pattern.taps[graph_[id].attribute - 1]);
    }
    pattern.stages.push_back({Phase::Kind::cells, values});
    for (std::size_t k = 0; k != values.size(); ++k) {
      fields_[slots[k]] = static_cast<Id>(halos_.size());
      halos_.push_back(widest);
      types_.push_back(graph_[values[k]].type);
    }
  }

  [[nodiscard]] bool holds(Slot slot) const { return fields_.contains(slot); }

  /// What a slot holds at the tap's offset, or by default at the cell.
  Id read(Slot slot, Tap tap = {}) {
    tap.field = fields_.at(slot);
    if (!pattern.taps.contains(tap)) pattern.taps.push_back(tap);
    return graph_.add({Op::operand, types_[tap.field], static_cast<Id>(1 + pattern.taps.index_of(tap))});
  }

  /// The element of another nest, at these values of its axes. `tap_of` gives the tap for a load of what a stage holds,
  /// and `scalar_of` may give the value of a scalar of the program. `load_of` may likewise give that of any other load.
  /// The result is empty if a load has no tap.
  Ids copy(const Nest& from, const KeyMap<Id>& indices, FunctionRef<std::optional<Tap>(const LoadView&)> tap_of,
           FunctionRef<Id(Id)> scalar_of, FunctionRef<Id(const GraphNode&)> load_of = nullptr) {
    Indexer indexer(program_, graph_);
    KeyMap<Id> copies;
    bool has_all = true;
    const Ids values = rewrite(from.graph, from.element, [&](Rewritten& node) {
      const Operation& operation = node.operation;
      if (operation.op == Op::argument)
        return scalar_of ? scalar_of(operation.attribute) : splice.host(operation.attribute);
      if (operation.op != Op::load || !holds(static_cast<Slot>(operation.attribute))) {
        const Id given = operation.op == Op::load && load_of ? load_of(from.graph[node.original]) : no_id;
        return copies[node.original] = given != no_id ? given : indexer.add(node, indices);
      }
      Tap tap = tap_of(LoadView(from.graph[node.original])).value_or(Tap{.field = no_id});
      has_all = has_all && tap.field != no_id;
      for (Id& neighbour : tap.neighbour) neighbour = neighbour == no_id ? no_id : copies.at(neighbour);
      return read(static_cast<Slot>(operation.attribute), tap);
    });
    return has_all ? values : Ids();
  }

  /// Adds a map over the whole grid. Returns whether it can be a stage.
  bool add_map(const KernelStep& step, FunctionRef<Id(Id)> scalar_of = nullptr) {
    Nest& nest = *step.nest;
    if (nest.axes.size() != shape.size() || !has_own_stencils(program_, nest)) return false;
    KeyMap<Id> indices;
    for (std::size_t k = 0; k != shape.size(); ++k) {
      splice.require(Primitive::equal, nest.axes[k].extent, shape[k]);
      indices[nest.axes[k].number] = cell[k];
    }
    const Ids values = copy(
        nest, indices, [&](const LoadView& load) { return as_tap(program_, nest, load); }, scalar_of);
    if (!values.empty()) add_stage(values, step.output_slots());
    return !values.empty();
  }

  /// Has the kernel store what these slots hold in others. It finds how much of a tile's border is then wrong.
  void store(const Slots& held, const Slots& outputs) {
    for (std::size_t k = 0; k != held.size(); ++k) {
      splice.nest.element.push_back(read(held[k]));
      splice.add_output(outputs[k]);
      for (const std::size_t axis : {row_axis, column_axis}) {
        const std::array<std::int64_t, 2>& sides = halos_[fields_.at(held[k])][axis];
        pattern.radius[axis] = std::max({pattern.radius[axis], sides.front(), sides.back()});
      }
    }
    pattern.cells = {held.size(), splice.cell_position};
  }

  /// There is none for a grid with one row by its type, which the schedule would take for a vector.
  [[nodiscard]] std::optional<StageTile> tile(const Tunings& tunings) const {
    if (shape.size() > 1 && program_.is_constant(shape[shape.size() - 2], 1)) return std::nullopt;
    return StageTile::of(graph_, pattern, shape.size() == 1, tunings);
  }

  KernelStep finish() {
    splice.nest.pattern = pattern;
    return splice.finish();
  }

  Splice splice;
  StagesPattern pattern;
  Ids shape, cell;  // the grid's extents in the program, and its indices in the nest

 private:
  /// By axis, how many cells are wrong before a tile's middle and after it.
  using Halo = ByTileAxis<std::array<std::int64_t, 2>>;

  static Nest with_rows(const Nest& model) {
    Nest bare;
    std::size_t left = model.axes.size();
    for (const NestAxis& axis : model.axes)
      bare.add_axes(--left == 0 ? at_column : left == 1 ? at_row : at_segment, {axis.extent});
    return bare;
  }

  void widen(Halo& halo, const Tap& tap) {
    for (const std::size_t axis : {row_axis, column_axis}) {
      const Edge edge = tap.neighbour[axis] == no_id ? Edge::none : NeighbourView(graph_[tap.neighbour[axis]]).edge;
      pattern.wraps[axis] = pattern.wraps[axis] || edge == Edge::wrap;
      for (const std::size_t side : {0U, 1U}) {
        const bool reaches = edge == Edge::mirror || (tap.offset[axis] > 0) == (side == 1);
        halo[axis][side] =
            std::max(halo[axis][side], halos_[tap.field][axis][side] + (reaches ? std::abs(tap.offset[axis]) : 0));
      }
    }
  }

  Graph& program_;
  Graph& graph_;
  KeyMap<Id> fields_;  // by slot, the number of the field among those of all stages
  SmallVector<Halo> halos_;
  Fields types_;
};

}  // namespace weft::inline WEFT_ABI::detail
