// Builds the collectives over segments of unequal length.
#pragma once

#include <utility>

#include "weft/builders/permutes.hpp"
#include "weft/builders/scans.hpp"
#include "weft/builders/selection.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The primitives, over a vector. `bounds` has the begin and the end of each segment. An empty `seed` is none.
WEFT_API NodeRef make_vector_fold_segments(const NodeRef& vector, const NodeRef& bounds, const NodeRef& length,
                                           const NodeList& seed, Combiner combiner);
WEFT_API NodeRef make_vector_scan_segments(const NodeRef& vector, const NodeRef& bounds, const NodeRef& length,
                                           Combiner combiner);

/// The running sum from 0 of `counts`, each of which must lie between 0 and `most`.
WEFT_API NodeRef offsets_from_counts(const NodeRef& counts, const NodeRef& most, FaultKind fault, Location where);

/// How the innermost axis of an array is cut up. Kernels check the cuts as they read them.
class Segments {
 public:
  Segments(const NodeRef& given, bool are_offsets, NodeRef extent, Location where)
      : extent_(std::move(extent)), are_offsets_(are_offsets), where_(where) {
    const NodeRef& size = shape_of(given)[0];
    offsets_ = are_offsets ? given : offsets_from_counts(given, extent_, FaultKind::bad_length, where);
    count_ = are_offsets ? checked(~equals(size, 0), size + -1, make_fail(FaultKind::no_offsets, where)) : size;
  }

  [[nodiscard]] const NodeRef& count() const { return count_; }

  /// Where `segment`, from 0 to count(), starts. Unchecked.
  [[nodiscard]] NodeRef offset(const NodeRef& segment) const {
    return make_convert(ScalarType::i64, make_read(offsets_, {segment}, read_repeated)[0]);
  }

  /// The requirement that elements have a segment to be in, which no kernel can check when there is none.
  [[nodiscard]] NodeRef covered() const {
    return requirement(~equals(count_, 0) | equals(extent_, 0),
                       make_fail(FaultKind::segment_total, where_, {make_index_constant(0), extent_}));
  }

  /// Each segment's begin and end, of shape (count).
  [[nodiscard]] NodeRef bounds(bool may_be_empty) const {
    const NodeRef zero = make_index_constant(0);
    return make_generate(make_list({count_}), {covered()}, [&](const Frame& frame) {
      const NodeRef segment = frame.index(0);
      const NodeRef begin = offset(segment);
      const NodeRef end = offset(segment + 1);
      NodeList range{begin, end};
      const auto insist = [&](const NodeRef& ok, const NodeRef& fail) {
        for (NodeRef& value : range) value = checked(ok, value, fail);
      };
      if (!may_be_empty) insist(begin < end, make_fail(FaultKind::empty_segment, where_, {segment}));
      if (are_offsets_) {
        const NodeRef starts = is_inside(begin, end + 1) & ((zero < segment) | equals(begin, 0));
        const NodeRef ends = is_inside(end, extent_ + 1) & ((segment < count_ + -1) | equals(end, extent_));
        insist(starts & ends, make_fail(FaultKind::bad_offsets, where_, {segment, begin, end}, {extent_}));
      } else {
        insist(equals(offset(count_), extent_), make_fail(FaultKind::segment_total, where_, {offset(count_), extent_}));
      }
      return range;
    });
  }

 private:
  NodeRef offsets_, count_, extent_;
  bool are_offsets_;
  Location where_;
};

WEFT_API NodeRef make_fold_segments(const NodeRef& array, const Segments& segments, const NodeList& seed,
                                    Combiner combiner);

WEFT_API NodeRef make_scan_segments(NodeRef array, const Segments& segments, const NodeList& seed, Combiner combiner,
                                    bool from_right);

/// `counts(i)` results for element i. `function` gets the element's fields followed by the number of the result.
WEFT_API NodeRef make_expand(const NodeRef& array, const NodeRef& counts, ScalarFunction function, Location where);

/// The first key of each run of equal ones, and the fold of the run's values.
WEFT_API std::pair<NodeRef, NodeRef> make_reduce_by_key(const NodeRef& keys, const NodeRef& values, Combiner combiner,
                                                        Location where);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/segments.ipp"
#endif
