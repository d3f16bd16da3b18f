// Builds one nest for a GPU from maps and updates over one grid, each of which is a stage. What a stage loads of an
// earlier one becomes a tap, which must be at a fixed offset from the cell.
#pragma once

#include <algorithm>

#include "weft/plan/splice.hpp"
#include "weft/plan/stages/find_stencils.hpp"
#include "weft/schedules/gpu/stage_tile.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Whether a kernel can be computed at the cells of a tile's border, from the wrong neighbours, and do no harm.
inline bool is_harmless(const Nest& nest) {
  for (Id id = 0; id != nest.graph.size(); ++id) {
    const GraphNode& node = nest.graph[id];
    if (node.op == Op::loop || (node.op == Op::fail && is_print(node.attribute))) return false;
  }
  return true;
}

/// The tap that a map's load would be, with the neighbours of the map's own graph. Nothing uses what is loaded from
/// outside an array, so a tap needs no guard against that.
inline std::optional<Tap> as_tap(Nest& nest, const LoadView& load) {
  const Graph& graph = nest.graph;
  const GraphNode& guard = graph[load.guard];
  const bool has_axes = graph[load.position].op == Op::subscript;
  const Ids index = has_axes ? SubscriptView(graph[load.position]).indices : Ids{load.position};
  if (index.size() != nest.axes.size() ||
      !(nest.is_unguarded(load) || (guard.is(Primitive::inside) && BinaryView(guard).left == load.position)))
    return std::nullopt;
  Tap tap;
  for (std::size_t k = 0; k != index.size(); ++k) {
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
  StagedNest(LazySteadyValues& values, const Ids& extents, const Schedules& schedules)
      : splice(values.plan, with_rows(extents), &schedules),
        shape(extents),
        values_(values),
        program_(values.plan.program.graph),
        graph_(splice.nest.graph),
        tunings_(values.plan.tunings) {
    for (const NestAxis& axis : splice.nest.axes) cell.push_back(splice.nest.index_of(axis));
    if (shape.size() <= 2) return;
    splice.cell_position = Indexer(program_, graph_).position_in(splice.nest, {at_segment, at_row, at_column});
    pattern.planes.count = splice.host(splice.nest.count_of(program_, at_segment));
  }

  /// Most of a tile would lie outside a narrow plane.
  void require_wide_planes() {
    for (std::size_t k = shape.size() - 2; k != shape.size(); ++k)
      splice.require(Primitive::less_equal, add_index_constant(program_, tunings_.narrowest_staged_grid), shape[k]);
  }

  /// The operand that counts the iterations which the launch has finished.
  Id iterations_done() { return graph_.add({Op::operand, ScalarType::i64, 0}); }

  /// Adds a stage, whose values are then what its `slots` hold. If it changes only some cells by one end of an axis,
  /// `rim` says how many.
  void add_stage(const Ids& values, const Slots& slots, ByTileAxis<int> shortfall = {}, const Halo& rim = {}) {
    StageRegion region{shortfall, {}, rim != Halo{}};
    Halo inward{};
    for (const Id id : graph_.reachable(values)) {
      if (const Tap* const tap = pattern.tap_of(graph_[id])) widen(region.wrong, inward, *tap, rim);
    }
    for_each_side([&](TileAxis axis, std::size_t side) { rim_reach_[axis][side] += inward[axis][side]; });
    for (std::size_t k = 0; k != values.size(); ++k) {
      fields_[slots[k]] = static_cast<Id>(types_.size());
      stage_of_field_.push_back(static_cast<Id>(pattern.stages.size()));
      types_.push_back(graph_[values[k]].type);
    }
    pattern.stages.push_back({Phase::Kind::cells, values});
    pattern.regions.push_back(region);
  }

  [[nodiscard]] bool holds(Slot slot) const { return fields_.contains(slot); }

  /// Whether a slot that it holds has the grid's extents.
  [[nodiscard]] bool is_whole(Slot slot) const { return region_of(fields_.at(slot)).shortfall == ByTileAxis<int>{}; }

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

  /// Adds a map, whose extents may be a little less than the grid's. Returns whether it can be a stage.
  bool add_map(Nest& nest, const Slots& slots, FunctionRef<Id(Id)> scalar_of = nullptr) {
    if (nest.axes.size() != shape.size() || !has_own_stencils(program_, nest)) return false;
    KeyMap<Id> indices;
    ByTileAxis<int> shortfall{};
    for (std::size_t k = 0; k != shape.size(); ++k) {
      const std::optional<std::int64_t> less = k + 2 < shape.size() ? 0 : shortfall_of(nest.axes[k].extent, shape[k]);
      if (!less) return false;
      if (less == 0) splice.require(Primitive::equal, nest.axes[k].extent, shape[k]);
      if (less != 0) shortfall[k + 2 - shape.size()] = static_cast<int>(*less);
      indices[nest.axes[k].number] = cell[k];
    }
    const auto tap_of = [&](const LoadView& load) {
      const std::optional<Tap> tap = as_tap(nest, load);
      if (!tap || shape.size() == 1) return tap;
      // A reshape would see the array under other extents.
      const Ids held = extents_of(region_of(fields_.at(static_cast<Slot>(load.input))));
      const Ids seen = SubscriptView(nest.graph[load.position]).inner_extents;
      for (std::size_t k = 0; k != seen.size(); ++k)
        splice.require(Primitive::equal, Indexer(program_, nest.graph).scalar_of(seen[k]), held[k + 1]);
      return tap;
    };
    const Ids values = copy(nest, indices, tap_of, scalar_of);
    if (!values.empty()) add_stage(values, slots, shortfall);
    return !values.empty();
  }

  /// Has the kernel store what these slots hold in others, and finds how much of a tile's border is then wrong. Returns
  /// whether one kernel can store them all.
  bool store(const Slots& held, const Slots& outputs) {
    pattern.stored.shortfall = region_of(fields_.at(held.front())).shortfall;
    for (std::size_t k = 0; k != held.size(); ++k) {
      if (region_of(fields_.at(held[k])).shortfall != pattern.stored.shortfall) return false;
      splice.nest.element.push_back(read(held[k]));
      splice.add_output(outputs[k]);
    }
    const Ids extents = extents_of(pattern.stored);
    splice.nest.results = splice.host(add_product(program_, extents));
    pattern.store.position = Indexer(program_, graph_).position(cell, extents);
    bool has_one_period = true;
    for_each_side([&](TileAxis axis, std::size_t side) {
      int& widest = pattern.stored.wrong[axis][side];
      for (StageRegion& region : pattern.regions) {
        widest = std::max(widest, region.wrong[axis][side] += rim_reach_[axis][side]);
        has_one_period = has_one_period && !(pattern.wraps[axis] && region.shortfall[axis] != 0);
      }
      pattern.growth[axis][side] = widest - (pattern.wraps[axis] ? 0 : rim_reach_[axis][side]);
    });
    return has_one_period && graph_.size() <= Tunings::merged_nodes;
  }

  /// The work of a tile's halo, for each cell that it stores and each iteration. There is none if there is no tile, as
  /// for a grid with one row by its type, which the schedule would take for a vector.
  [[nodiscard]] std::optional<double> repeated_additions() const {
    if (shape.size() > 1 && program_.is_constant(shape[shape.size() - 2], 1)) return std::nullopt;
    const std::optional<StageTile> tile = StageTile::of(graph_, pattern, shape.size() == 1, tunings_);
    return tile ? std::optional(tile->repeated_part() * additions()) : std::nullopt;
  }

  KernelStep finish() {
    splice.nest.pattern = pattern;
    return splice.finish();
  }

  Splice splice;
  StagesPattern pattern;
  Ids shape, cell;  // the grid's extents in the program, and its indices in the nest

 private:
  static Nest with_rows(const Ids& extents) {
    Nest bare;
    std::size_t left = extents.size();
    for (const Id extent : extents) bare.add_axes(--left == 0 ? at_column : left == 1 ? at_row : at_segment, {extent});
    return bare;
  }

  static void for_each_side(FunctionRef<void(TileAxis, std::size_t)> visit) {
    for (const TileAxis axis : {row_axis, column_axis}) visit(axis, 0), visit(axis, 1);
  }

  [[nodiscard]] const StageRegion& region_of(Id field) const { return pattern.regions[stage_of_field_[field]]; }

  Ids extents_of(const StageRegion& region) {
    Ids extents = shape;
    for (std::size_t back = 1; back <= std::min<std::size_t>(shape.size(), 2); ++back) {
      Id& extent = extents[shape.size() - back];
      extent = add_primitive(program_, Primitive::subtract,
                             {extent, add_index_constant(program_, region.shortfall[2 - back])});
    }
    return extents;
  }

  /// Extents that the plan cannot know are taken to be equal, and each run tests that.
  std::optional<std::int64_t> shortfall_of(Id extent, Id of_grid) {
    if (extent == of_grid) return 0;
    const Id difference = values_->minus(values_->steady(of_grid), values_->steady(extent));
    return values_->is_fixed(difference) ? values_->small(difference, tunings_.stencil_tile_columns / 2) : 0;
  }

  /// What a rim by the last end reads before itself goes no further than the rim, and the other way round. So it does
  /// not add up over the iterations, and is kept apart in `inward`.
  void widen(Halo& wrong, Halo& inward, const Tap& tap, const Halo& rim) {
    for_each_side([&](TileAxis axis, std::size_t side) {
      const Edge edge = tap.neighbour[axis] == no_id ? Edge::none : NeighbourView(graph_[tap.neighbour[axis]]).edge;
      pattern.wraps[axis] = pattern.wraps[axis] || edge == Edge::wrap;
      const bool reaches = edge == Edge::mirror || (tap.offset[axis] > 0) == (side == 1);
      // Anything beyond a tile's width rules the tile out.
      const auto reach = static_cast<int>(reaches ? std::min<std::int64_t>(std::abs(tap.offset[axis]), 1 << 16) : 0);
      const int thickness = reach != 0 ? rim[axis][1 - side] : 0;
      if (thickness != 0) inward[axis][side] = std::max(inward[axis][side], reach + thickness - 1);
      wrong[axis][side] =
          std::max(wrong[axis][side], region_of(tap.field).wrong[axis][side] + (thickness != 0 ? 0 : reach));
    });
  }

  /// The work on data at one cell of a tile that is clear of the edges.
  [[nodiscard]] int additions() const {
    int total = 0;
    SmallVector<bool> follows_data(graph_.size());
    for (std::size_t number = 0; number != pattern.stages.size(); ++number) {
      if (pattern.regions[number].is_at_edge) continue;
      total += Tunings::load_cost * static_cast<int>(pattern.stages[number].values.size());
      for (const Id id : graph_.reachable(pattern.stages[number].values)) {
        const GraphNode& node = graph_[id];
        const Tap* const tap = pattern.tap_of(node);
        follows_data[id] = tap != nullptr || node.op == Op::load ||
                           node.operands.any([&](Id operand) { return follows_data[operand]; });
        total += node.op == Op::load && node.open               ? Tunings::load_cost
                 : tap != nullptr && tap->is_beside()           ? 1
                 : node.op == Op::primitive && follows_data[id] ? row_of(node.primitive()).cost
                                                                : 0;
      }
    }
    return total;
  }

  LazySteadyValues& values_;
  Graph& program_;
  Graph& graph_;
  const Tunings& tunings_;
  KeyMap<Id> fields_;  // by slot, the number of the field among those of all stages
  Ids stage_of_field_;
  Fields types_;
  Halo rim_reach_{};
};

}  // namespace weft::inline WEFT_ABI::detail
