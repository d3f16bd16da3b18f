// Folds and scans that start again at each segment of the innermost axis.
#pragma once

#include <utility>

#include "weft/builders/segments.hpp"
#include "weft/lang/scans.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

template <class I, class E>
struct Offsets {
  Acc<I, E> starts;
};

template <class S>
struct SegmentTraits {};
template <class I, class E>
struct SegmentTraits<Acc<I, E>> {
  static_assert(Integer<I> && E::rank() == 1, "weft: segments are given by a vector of integers.");
  static constexpr std::int64_t count = innermost_extent<E>;
  static Segments cut(const Acc<I, E>& lengths, const NodeRef& extent, Location where) {
    return {lengths.weft_node(), false, extent, where};
  }
};
template <class I, class E>
struct SegmentTraits<Offsets<I, E>> {
  static constexpr std::int64_t count = SegmentTraits<Acc<I, E>>::count < 1 ? dyn : innermost_extent<E> - 1;
  static Segments cut(const Offsets<I, E>& given, const NodeRef& extent, Location where) {
    return {given.starts.weft_node(), true, extent, where};
  }
};

/// A vector of lengths, or `offsets(...)`.
template <class S>
concept Segmentation = requires {
  SegmentTraits<S>::count;
};

template <class T, class E, Segmentation G>
Segments segments_of(const Acc<T, E>& xs, const G& given, Location where) {
  static_cast<void>(number_of_axis<-1, E>());
  return SegmentTraits<G>::cut(given, shape_of(xs.weft_node()).back(), where);
}

template <class E, Segmentation G>
using PerSegment = WithInnermost<E, SegmentTraits<G>::count>;

template <class E, Segmentation G>
using WithSeeds = WithInnermost<E, static_sum(innermost_extent<E>, SegmentTraits<G>::count)>;

template <class T, class E, Segmentation G, class F>
NodeRef scan_segments(const Acc<T, E>& xs, const G& given, const NodeList& seed, F& op, bool from_right,
                      Location where) {
  return make_scan_segments(xs.weft_node(), segments_of(xs, given, where), seed, combiner_for<T>(op), from_right);
}

}  // namespace detail

/// Stands for segment lengths: where each segment starts, followed by the extent, as in a CSR matrix.
template <class I, class E>
detail::Offsets<I, E> offsets(Acc<I, E> starts) {
  return {std::move(starts)};
}

/// One fold for each segment. Lengths are non-negative and sum to the innermost extent.
template <class T, class E, detail::Segmentation G, detail::Operand S, class F>
Acc<detail::TotalOf<T, S>, detail::PerSegment<E, G>> fold_seg(Acc<T, E> xs, const G& lengths, const S& seed, F op,
                                                              const detail::CallSite& where = {}) {
  using Total = detail::TotalOf<T, S>;
  return {detail::Adopt{},
          detail::make_fold_segments(detail::widened<Total>(xs).weft_node(), detail::segments_of(xs, lengths, where),
                                     detail::lower_seed<Total>(seed), detail::combiner_for<Total>(op))};
}

/// No segment may be empty.
template <class T, class E, detail::Segmentation G, class F>
Acc<T, detail::PerSegment<E, G>> fold1_seg(Acc<T, E> xs, const G& lengths, F op, const detail::CallSite& where = {}) {
  return {detail::Adopt{}, detail::make_fold_segments(xs.weft_node(), detail::segments_of(xs, lengths, where), {},
                                                      detail::combiner_for<T>(op))};
}

template <class T, class E, detail::Segmentation G, class F>
Acc<T, E> scanl1_seg(Acc<T, E> xs, const G& lengths, F op, const detail::CallSite& where = {}) {
  return {detail::Adopt{}, detail::scan_segments(xs, lengths, {}, op, false, where)};
}

template <class T, class E, detail::Segmentation G, class F>
Acc<T, E> scanr1_seg(Acc<T, E> xs, const G& lengths, F op, const detail::CallSite& where = {}) {
  return {detail::Adopt{}, detail::scan_segments(xs, lengths, {}, op, true, where)};
}

/// Each segment grows by one, and starts with the seed.
template <class T, class E, detail::Segmentation G, detail::Operand S, class F>
Acc<detail::TotalOf<T, S>, detail::WithSeeds<E, G>> scanl_seg(Acc<T, E> xs, const G& lengths, const S& seed, F op,
                                                              const detail::CallSite& where = {}) {
  using Total = detail::TotalOf<T, S>;
  return {detail::Adopt{}, detail::scan_segments(detail::widened<Total>(xs), lengths, detail::lower_seed<Total>(seed),
                                                 op, false, where)};
}

/// Each segment grows by one, and ends with the seed.
template <class T, class E, detail::Segmentation G, detail::Operand S, class F>
Acc<detail::TotalOf<T, S>, detail::WithSeeds<E, G>> scanr_seg(Acc<T, E> xs, const G& lengths, const S& seed, F op,
                                                              const detail::CallSite& where = {}) {
  using Total = detail::TotalOf<T, S>;
  return {detail::Adopt{},
          detail::scan_segments(detail::widened<Total>(xs), lengths, detail::lower_seed<Total>(seed), op, true, where)};
}

}  // namespace weft::inline WEFT_ABI
