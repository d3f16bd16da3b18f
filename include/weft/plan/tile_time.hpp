// The pass that fuses the iterations of an `iterate` whose step is one stencil, so that a tile goes through several
// iterations before it is stored.
//
// It needs each loop's body as fusion made it. It guarantees that the plain body remains, for a last single iteration
// and for extents that differ.
#pragma once

#include <algorithm>
#include <utility>

#include "weft/ir/counted_loop.hpp"

#include "weft/plan/splice.hpp"

namespace weft::inline WEFT_ABI::detail {

class TimeTiler {
 public:
  TimeTiler(Plan& plan, LoopStep& loop, const Schedules& schedules)
      : plan_(plan),
        graph_(plan.program.graph),
        loop_(loop),
        assign_(*loop.body.back().as<AssignStep>()),
        schedules_(schedules),
        counted_(CountedLoop::over_arrays(graph_, loop.state, loop.test)) {}

  /// Gives the loop a time-tiled body, if it can have one.
  void run() {
    Block checks;
    Ids checked = assign_.arrays;
    const KernelStep* kernel = nullptr;
    for (const Step& step : loop_.body) {
      if (const CheckStep* const check = step.as<CheckStep>()) {
        checks.push_back({*check});
        checked.push_back(check->array);
      } else if (&step != &loop_.body.back() &&
                 (std::exchange(kernel, plain_kernel(step)) != nullptr || kernel == nullptr)) {
        return;
      }
    }
    if (kernel == nullptr || !counted_ || !loop_.head.empty() || !is_steady(*kernel, checked)) return;
    const Nest& nest = *kernel->nest;
    // Cells at a tile's border are computed from the wrong neighbours and thrown away, which must be harmless.
    const bool has_effects = nest.graph.has(Op::fail) || nest.graph.has(Op::loop);
    if (nest.as<MapPattern>() != nullptr && nest.graph.has(Op::neighbour) && !has_effects)
      tile(*kernel, std::move(checks));
  }

 private:
  static Ids arguments_of(const Nest& nest) {
    Ids scalars;
    for (const NestAxis& axis : nest.axes) scalars.push_back(axis.extent);
    for (Id id = 0; id != nest.graph.size(); ++id) {
      if (nest.graph[id].op == Op::argument) scalars.push_back(nest.graph[id].attribute);
    }
    return scalars;
  }

  /// Whether the host's part of an iteration is the same each time, given that the extents are.
  [[nodiscard]] bool is_steady(const KernelStep& kernel, const Ids& checked_arrays) const {
    Ids scalars = arguments_of(*kernel.nest);
    for (const Id array : checked_arrays) {
      scalars.push_back(ArrayView(graph_[array]).shape);
      scalars.push_back(ArrayView(graph_[array]).checks);
    }
    return !graph_.scalars_under(scalars).any([&](Id id) {
      return (graph_[id].op == Op::counter || is_array_level(graph_[id].op)) && graph_[id].depends_on(loop_.state);
    });
  }

  void tile(const KernelStep& kernel, Block body) {
    Ids shape;
    for (const NestAxis& axis : kernel.nest->axes) shape.push_back(axis.extent);
    if (shape.size() > 3 || !assign_.arrays.all([&](Id array) { return graph_.rank(array) == shape.size(); })) return;
    // In a GPU's shared memory a tile of rank 3 is so small that two iterations issue more instructions than two passes
    // have time for.
    if (shape.size() == 3 && plan_.is_for_gpu) return;
    Splice splice(plan_, *kernel.nest, &schedules_);
    for (Id which = 0; which != assign_.arrays.size(); ++which) {
      for (std::size_t axis = 0; axis != shape.size(); ++axis) {
        const Id held = graph_.add({Op::extent, ScalarType::i64, which, axis}, {loop_.state});
        splice.require(Primitive::equal, held, shape[axis]);
        splice.require(Primitive::equal, graph_.shape(assign_.arrays[which])[axis], shape[axis]);
      }
    }

    // The kernel stores the whole of the next state, even the fields that an iteration only passes on.
    Nest& nest = splice.nest;
    nest.results = splice.host(add_product(graph_, shape));
    const Ids values = splice.copy(*kernel.nest, kernel.nest->element, splice.own);
    for (const Slot slot : assign_.from) {
      const std::size_t computed = kernel.output_slots().index_of(slot);
      const ScalarType type = plan_.slots[slot].type;
      nest.element.push_back(computed != values.size() ? values[computed]
                                                       : add_load(nest.graph, type, slot, splice.cell_position,
                                                                  add_constant(nest.graph, ScalarType::boolean, 1)));
      splice.add_output(plan_.slots.add({type}));
    }
    TimeTiledPattern pattern{{nest.outputs.size(), splice.cell_position}, find_taps(nest)};
    if (shape.size() == 3) pattern.planes = {splice.host(shape[0]), {splice.host(shape[1])}};
    if (!fits_tiles(nest, pattern)) return;
    nest.pattern = std::move(pattern);
    KernelStep step = splice.finish();
    const Id iterations_left = add_primitive(graph_, Primitive::subtract, {counted_->end, counted_->counter});
    splice.require(Primitive::less, add_index_constant(graph_, 1), iterations_left);
    if (!plan_.is_for_gpu) splice.require(Primitive::less_equal, add_index_constant(graph_, 1), repays_tiles());
    AssignStep assign{assign_.holder, assign_.arrays, step.output_slots(), assign_.to};
    body.push_back({TimeTiledStep{std::move(step), loop_.state, iterations_left}});
    body.push_back({std::move(assign)});
    loop_.time_tiled_test = splice.test();
    loop_.time_tiled_body = std::move(body);
  }

  /// On a CPU, tiles only repeat work on a state that stays in cache, if the loop is long enough to be compiled and so
  /// has no launches to save. It is an integer, which is 0 there.
  Id repays_tiles() {
    const auto apply = [this](Primitive primitive, Id a, std::int64_t b) {
      return add_primitive(graph_, primitive, {a, add_index_constant(graph_, b)});
    };
    const Id cells = add_product(graph_, graph_.shape(assign_.arrays.front()));
    std::int64_t bytes = 0;
    for (const Slot slot : assign_.to) bytes += size_of(plan_.slots[slot].type);
    const Id is_small = apply(Primitive::less, cells, plan_.tunings.cpu_time_tiled_bytes / bytes);
    const Id is_short = apply(Primitive::less_equal, counted_->end, plan_.tunings.cpu_loop_steps);
    return graph_.add({Op::convert, ScalarType::i64},
                      {add_primitive(graph_, Primitive::or_bits,
                                     {add_primitive(graph_, Primitive::not_bits, {is_small}), is_short})});
  }

  /// There are none unless every load from the state, and every stencil, is at a fixed offset from the cell.
  Taps find_taps(Nest& nest) const {
    const Graph& graph = nest.graph;
    Ids own;
    Ids extents;
    for (const NestAxis& axis : nest.axes) {
      own.push_back(nest.index_of(axis));
      extents.push_back(Indexer(graph_, nest.graph).host(axis.extent));
    }
    Taps taps;
    for (const Id id : graph.reachable(nest.element)) {
      if (graph[id].op == Op::neighbour) {
        const std::size_t axis = own.index_of(NeighbourView(graph[id]).index);
        if (axis == own.size() || NeighbourView(graph[id]).extent != extents[axis]) return {};
      }
      if (graph[id].op != Op::load || !assign_.to.contains(static_cast<Slot>(graph[id].attribute))) continue;
      const LoadView load(graph[id]);
      Ids index{load.position};
      if (graph[load.position].op == Op::subscript) {
        const SubscriptView subscript(graph[load.position]);
        if (subscript.inner_extents != Ids(extents.begin() + 1, extents.end())) return {};
        index = subscript.indices;
      }
      if (!nest.is_unguarded(load) || index.size() != own.size()) return {};
      Tap tap{id, assign_.to.index_of(static_cast<Slot>(load.input)), {no_id, no_id, no_id}, {}};
      for (std::size_t k = 0, axis = 3 - own.size(); k != own.size(); ++k, ++axis) {
        if (index[k] == own[k]) continue;
        if (graph[index[k]].op != Op::neighbour || NeighbourView(graph[index[k]]).index != own[k]) return {};
        const NeighbourView neighbour(graph[index[k]]);
        tap.neighbour[axis] = index[k];
        tap.offset[axis] = neighbour.offset;
        taps.radius[axis] = std::max(taps.radius[axis], std::abs(neighbour.offset));
        taps.wraps[axis] = taps.wraps[axis] || neighbour.edge == Edge::wrap;
      }
      taps.all.push_back(tap);
    }
    return taps;
  }

  /// With a wider halo or wider elements, too little of a tile would be left.
  static bool fits_tiles(const Nest& nest, const TimeTiledPattern& pattern) {
    const std::int64_t radius = pattern.taps.widest_radius();
    const int bytes = bytes_of(nest.outputs);
    if (pattern.has_planes()) return radius == 1 && bytes <= 8;
    return radius > 0 && bytes <= 16 && radius <= (nest.one_row() ? 16 : bytes <= 8 ? 2 : 1);
  }

  Plan& plan_;
  Graph& graph_;
  LoopStep& loop_;
  const AssignStep& assign_;
  const Schedules& schedules_;
  std::optional<CountedLoop> counted_;
};

inline void tile_time(Plan& plan, const Schedules& schedules) {
  for_each_block(plan.steps, [&](Block& block) {
    for (Step& step : block) {
      if (LoopStep* const loop = step.action.get_if<LoopStep>()) TimeTiler(plan, *loop, schedules).run();
    }
  });
}

}  // namespace weft::inline WEFT_ABI::detail
