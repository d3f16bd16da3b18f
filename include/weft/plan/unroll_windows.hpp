// The pass that makes a map of each fold over a small window of several axes, as those of pooling and of a depthwise
// convolution are. No loop is worth its cost there, and the map takes neighbouring results as vectors.
//
// It needs the nests as fusion made them, since the passes that merge folds would give each window a team of threads.
// The window's extents become assumptions of the plan.
#pragma once

#include "weft/nest/transformations.hpp"
#include "weft/plan/loops/speculation.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The extents of a fold's columns, if they are such a window; or else none. Axes that make up one position are no
/// window, since their elements lie side by side.
inline SmallVector<Bits> small_window(const Nest& nest, Speculation& values) {
  const Ids extents = nest.extents_of(at_column);
  const std::size_t first = nest.axes.size() - extents.size();
  if (extents.size() < 2 || start_of_last_run(nest, values.graph, first) == first) return {};
  const std::int64_t most =
      std::min<std::int64_t>(values.tunings.unrolled_terms, Tunings::unrolled_window_nodes / nest.graph.size());
  if (values.small(add_product(values.graph, extents), most).value_or(0) == 0) return {};
  SmallVector<Bits> window;
  for (const Id extent : extents) {
    const std::int64_t length = values.small(extent, most).value_or(0);
    if (length == 0) return {};
    window.push_back(static_cast<Bits>(length));
  }
  return window;
}

inline void unroll_windows(Plan& plan, const Schedules& map_schedules) {
  Graph& program = plan.program.graph;
  Speculation values(plan);
  for_each_kernel(plan, [&](KernelStep& step) {
    const FoldPattern* const fold = step.nest->as<FoldPattern>();
    if (fold == nullptr || fold->cells.count != 0 || step.nest->one_row() ||
        (step.nest->regroupings.empty() && step.nest->extents_of(at_column).size() < 2))
      return;
    Nest nest = *step.nest;
    split_axes(nest, program);
    const SmallVector<Bits> window = small_window(nest, values);
    if (window.empty()) return;
    unroll_columns(nest, program, window, map_schedules);
    plan.attach(std::move(nest), step);
  });
}

}  // namespace weft::inline WEFT_ABI::detail
