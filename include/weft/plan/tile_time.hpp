// The pass that fuses the iterations of an `iterate` whose step is one stencil, so that a tile goes through several
// iterations before it is stored.
//
// It needs each loop's body as fusion made it. It guarantees that the plain body remains, for a last single iteration
// and for extents that differ.
#pragma once

#include <algorithm>
#include <utility>

#include "weft/ir/counted_loop.hpp"
#include "weft/nest/taps.hpp"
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
    const FlatNest& nest = plan_.nest_of(*kernel);
    // Cells at a tile's border are computed from the wrong neighbours and thrown away, which must be harmless.
    const bool has_effects = nest.graph.has(Op::fail) || nest.graph.has(Op::loop);
    if (nest.as<MapPattern>() != nullptr && nest.graph.has(Op::neighbour) && !has_effects)
      tile(*kernel, std::move(checks));
  }

 private:
  /// Whether the host's part of an iteration is the same each time, given that the extents are.
  [[nodiscard]] bool is_steady(const KernelStep& kernel, const Ids& checked_arrays) const {
    Ids scalars = kernel.arguments;
    for (const Id array : checked_arrays) {
      scalars.push_back(ArrayView(graph_[array]).shape);
      scalars.push_back(ArrayView(graph_[array]).checks);
    }
    return !graph_.scalars_under(scalars).any([&](Id id) {
      return (graph_[id].op == Op::counter || is_array_level(graph_[id].op)) && graph_[id].depends_on(loop_.state);
    });
  }

  /// The extents, as host scalars, that every array of the state must have for the kernel's cells to be its elements.
  [[nodiscard]] Ids shape_of(const KernelStep& kernel, Id rows, Id columns) const {
    const FlatNest& nest = plan_.nest_of(kernel);
    if (nest.one_row()) return {columns};
    const Id plane = plane_of(nest);
    if (plane == no_id || graph_.rank(assign_.arrays.front()) != 3) return {rows, columns};
    return {graph_.shape(assign_.arrays.front()).front(),
            host_scalar(plan_, kernel, QuotientView(nest.graph[plane]).extent), columns};
  }

  void tile(const KernelStep& kernel, Block body) {
    const Id rows = host_size(plan_, kernel, &FlatNest::rows);
    const Id columns = host_size(plan_, kernel, &FlatNest::columns);
    const Ids shape = shape_of(kernel, rows, columns);
    if (!assign_.arrays.all([&](Id array) { return graph_.rank(array) == shape.size(); })) return;
    // In a GPU's shared memory a tile of rank 3 is so small that two iterations issue more instructions than two passes
    // have time for.
    if (shape.size() == 3 && plan_.is_for_gpu) return;
    Splice splice(plan_, &schedules_, rows, columns);
    for (Id which = 0; which != assign_.arrays.size(); ++which) {
      for (std::size_t axis = 0; axis != shape.size(); ++axis) {
        const Id held = graph_.add({Op::extent, ScalarType::i64, which, axis}, {loop_.state});
        splice.require(Primitive::equal, held, shape[axis]);
        splice.require(Primitive::equal, graph_.shape(assign_.arrays[which])[axis], shape[axis]);
      }
    }
    if (shape.size() == 3) splice.require(Primitive::equal, add_product(graph_, {shape[0], shape[1]}), rows);

    // The kernel stores the whole of the next state, even the fields that an iteration only passes on.
    FlatNest& nest = splice.nest;
    nest.results = splice.host(add_product(graph_, {rows, columns}));
    const Ids values = splice.copy(kernel, plan_.nest_of(kernel).element, {splice.row, splice.column, no_id});
    for (const Slot slot : assign_.from) {
      const std::size_t computed = kernel.output_slots().index_of(slot);
      const ScalarType type = plan_.slots[slot].type;
      nest.element.push_back(computed != values.size() ? values[computed]
                                                       : add_load(nest.graph, type, slot, splice.cell_position,
                                                                  add_constant(nest.graph, ScalarType::boolean, 1)));
      splice.add_output(plan_.slots.add({type}));
    }
    nest.pattern = TimeTiledPattern{
        {nest.outputs.size(), splice.cell_position}, {}, {shape.size() == 3 ? splice.host(shape[0]) : no_id, {}}};
    const KernelStep& step = splice.seal();
    for (const Slot slot : assign_.to) {
      nest.pattern.get_if<TimeTiledPattern>()->feedback.push_back(
          step.inputs.contains(slot) ? static_cast<Id>(step.inputs.index_of(slot)) : no_id);
    }
    if (!step.table.empty() || !fits_tiles(nest)) return;

    const Id iterations_left = add_primitive(graph_, Primitive::subtract, {counted_->end, counted_->counter});
    splice.require(Primitive::less, add_index_constant(graph_, 1), iterations_left);
    AssignStep assign{assign_.holder, assign_.arrays, step.output_slots(), assign_.to};
    body.push_back({TimeTiledStep{splice.commit(), loop_.state, iterations_left}});
    body.push_back({std::move(assign)});
    loop_.time_tiled_test = splice.test();
    loop_.time_tiled_body = std::move(body);
  }

  /// With a wider halo or wider elements, too little of a tile would be left.
  static bool fits_tiles(const FlatNest& nest) {
    const Taps taps = taps_of(nest);
    const std::int64_t radius = taps.widest_radius();
    const int bytes = bytes_of(nest.outputs);
    if (nest.as<TimeTiledPattern>()->has_planes()) return radius == 1 && bytes <= 8;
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
