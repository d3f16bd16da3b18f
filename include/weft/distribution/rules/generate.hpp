// Shards a generate. It is split as the largest array that it reads in step is, so that this one need not move.
#pragma once

#include <bit>
#include <utility>

#include "weft/distribution/run.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// The span of `extent` cells that a linear index, whose slope is not 0, takes into `target`.
inline Span preimage(const IndexRange::Linear& index, Span target, std::int64_t extent) {
  const Span wanted = target.shifted(-index.offset);
  const Span cells =
      index.slope > 0
          ? Span{ceiling_quotient(wanted.begin, index.slope), ceiling_quotient(wanted.end, index.slope)}
          : Span{ceiling_quotient(1 - wanted.end, -index.slope), ceiling_quotient(1 - wanted.begin, -index.slope)};
  return {std::clamp<std::int64_t>(cells.begin, 0, extent), std::clamp<std::int64_t>(cells.end, 0, extent)};
}

/// The layout in which an array of `extents` reads `source` on the rank that holds it, or near enough, if there is one.
inline std::optional<Layout> layout_in_step(const Placer& placer, const ArrayExtents& extents, const Layout& source,
                                            const IndexRange& index) {
  if (index.reads_data || index.needs_function || !std::has_single_bit(index.axes)) return std::nullopt;
  const auto axis = static_cast<std::size_t>(std::countr_zero(index.axes));
  if (extents[axis] == source.extents[source.axis]) return source.carried_to(extents, axis);
  if (!placer.is_large(size_of_extents(extents))) return std::nullopt;
  if (index.linear && index.linear->slope > 0) {
    Counts cuts{0};
    for (const Span span : *source.boxes.spans()) cuts.push_back(preimage(*index.linear, span, extents[axis]).end);
    // Cells that read nothing of the source would all fall to the ranks at the ends.
    const std::int64_t outside =
        extents[axis] - preimage(*index.linear, {0, source.extents[source.axis]}, extents[axis]).size();
    cuts.back() = extents[axis];
    if (outside <= extents[axis] / static_cast<std::int64_t>(4 * placer.ranks))
      return Layout::split(extents, axis, cuts);
  }
  return Layout::even(extents, axis, placer.ranks);
}

inline Layout layout_for(const Placer& placer, const Function& function, const ValueRefs& sources,
                         const ArrayExtents& extents) {
  Ids indices;
  for (std::size_t site = 0; site != sources.size(); ++site) {
    if (!sources[site]->layout.is_whole()) indices.append(function.sites[site].indices);
  }
  const IndexRanges ranges(function, indices, Box::all_of(extents));
  std::optional<Layout> best;
  std::int64_t best_weight = 0;
  for (std::size_t site = 0; site != sources.size(); ++site) {
    const Layout& source = sources[site]->layout;
    const std::int64_t weight = sources[site]->cost_of_copy();
    if (source.is_whole() || (best && weight < best_weight)) continue;
    std::optional<Layout> layout =
        layout_in_step(placer, extents, source, ranges.at(function.sites[site], source.axis));
    if (!layout || (best && weight == best_weight && layout->axis >= best->axis)) continue;
    best = std::move(layout);
    best_weight = weight;
  }
  return best ? *best : placer.natural(extents);
}

/// Decides whether a generate is made again, and not moved or stored, where it is needed more than once.
inline void weigh(Value& value, const Function& function, bool has_inspected) {
  constexpr int deepest_rebuild = 24;
  constexpr int cheap = 32;
  KeySet seen;
  for (const ValueRef& source : value.sources) {
    if (seen.insert(source.get()).is_new) value.weight = std::min(value.weight + source->cost_of_copy(), max_elements);
    if (source->is_flexible) value.flexible_depth = std::max(value.flexible_depth, source->flexible_depth + 1);
  }
  value.is_flexible = !has_inspected && 4 * value.weight <= value.size() && value.flexible_depth <= deepest_rebuild;
  const bool is_view = function.sites.size() == 1 && function.only_moves_elements && function.cost <= cheap;
  value.is_recomputed = !has_inspected && (is_view || (value.is_flexible && function.cost <= cheap));
}

inline ValueRef shard_generate(Run& run, Id id, const ArrayExtents& extents) {
  const Fields& fields = run.graph[id].fields;
  if (extents.contains(0)) return run.placer.empty(fields, extents);
  const Ids values = GenerateView(run.graph[id]).values;
  const FunctionPointer function = run.capture(values, run.graph.shape(id));
  ValueRefs sources;
  for (const Function::Site& site : function->sites) {
    ValueRef source = run.array(site.array);
    sources.push_back(site.op == Op::flat_element ? run.placer.reshaped(std::move(source), extents)
                                                  : std::move(source));
  }
  const auto build = [&run, function, values, fields](const ValueRefs& from, const Layout& layout,
                                                      bool& has_inspected) {
    ReadBinder binder(run.placer, run.known_reads, function, from, layout);
    has_inspected = binder.has_inspected;
    ValueRef made = run.placer.pending(fields, layout, std::move(binder.inputs),
                                       [reads = std::move(binder.reads), values](const Part& part) {
                                         const LocalFunction local(reads, part.program, part.box, part.inputs.data());
                                         return part.generate([&](const Frame& frame) { return local(values, frame); });
                                       });
    made->is_exact = !function->computes_floats;
    return made;
  };
  bool has_inspected = false;
  ValueRef value = build(sources, layout_for(run.placer, *function, sources, extents), has_inspected);
  // Another rank that made an element again might give it another value.
  if (!value->is_exact && !run.placer.cluster.transport.rounds_alike) return value;
  value->sources = std::move(sources);
  weigh(*value, *function, has_inspected);
  value->rebuild = [build, is_recomputed = value->is_recomputed](const ValueRefs& from, const Layout& layout) {
    bool inspects = false;
    ValueRef version = build(from, layout, inspects);
    version->is_recomputed = is_recomputed && !inspects;
    return version;
  };
  return value;
}

}  // namespace weft::inline WEFT_ABI::detail::distribution
