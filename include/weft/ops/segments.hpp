// Builds the collectives over segments of unequal length.
#pragma once

#include <functional>
#include <utility>

#include "weft/ir/build_permutes.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The running sum from 0 of `counts`, each of which must lie between 0 and `most`.
inline NodeRef offsets_from_counts(const NodeRef& counts, const NodeRef& most, FaultKind fault, Location where) {
  const NodeRef valid = make_generate(shape_node(counts), {}, [&](const Frame& frame) {
    const NodeRef count = make_convert(ScalarType::i64, frame.element(counts)[0]);
    return NodeList{checked(is_inside(count, most + 1), count, make_fail(fault, where, {frame.index(0), count}))};
  });
  const auto saturating_add = [](const NodeList& a, const NodeList& b) {
    return NodeList{minimum_of(a[0] + b[0], make_index_constant(2 * max_elements))};
  };
  return make_scan(valid, {make_index_constant(0)}, saturating_add, false);
}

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
        const NodeRef starts = make_cond(equals(segment, 0), equals(begin, 0), zero <= begin);
        const NodeRef ends = make_cond(equals(segment + 1, count_), equals(end, extent_), end <= extent_);
        insist(starts & (begin <= end) & ends,
               make_fail(FaultKind::bad_offsets, where_, {segment, begin, end}, {extent_}));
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

/// Runs a segmented primitive over all rows of `array` as one vector. `length` is the innermost extent of the result.
inline NodeRef make_segmented(Op op, const NodeRef& array, const NodeRef& bounds, const NodeRef& length,
                              const NodeList& seed, const Combiner& combiner) {
  const NodeList& shape = shape_of(array);
  NodeRef all_bounds = bounds;
  if (shape.size() > 1) {
    all_bounds = make_flatten(
        make_generate(make_list({product_of(without_last(shape)), shape_of(bounds)[0]}), {}, [&](const Frame& frame) {
          const NodeRef row_start = frame.index(0) * shape.back();
          const NodeList range = make_read(bounds, {frame.index(1)}, read_repeated);
          return NodeList{row_start + range[0], row_start + range[1]};
        }));
  }
  const NodeList result_shape = with_last(shape, length);
  const NodeRef flat = make_combining({op, {}, 0, 0, array->fields}, {product_of(result_shape)}, {},
                                      make_flatten(array), combiner, {make_list(seed), all_bounds});
  return make_reshape(flat, result_shape);
}

inline NodeRef make_fold_segments(const NodeRef& array, const Segments& segments, const NodeList& seed,
                                  const Combiner& combiner) {
  return make_segmented(Op::fold_segments, array, segments.bounds(!seed.empty()), segments.count(), seed, combiner);
}

inline NodeRef make_scan_segments(NodeRef array, const Segments& segments, const NodeList& seed,
                                  const Combiner& combiner, bool from_right) {
  NodeRef bounds = segments.bounds(true);
  if (!seed.empty()) {
    // Each segment grows by one, to hold the seed.
    const NodeRef length = shape_of(array).back();
    const NodeRef grown = make_list(with_last(shape_of(array), length + segments.count()));
    array = make_generate(grown, {segments.covered()}, [&](const Frame& frame) {
      const NodeList index = frame.indices();
      const auto start = [&](const NodeRef& segment) { return segments.offset(segment) + segment; };
      const auto has_begun = [&](const NodeRef& segment) { return start(segment) <= index.back(); };
      const NodeRef segment = bisect(make_index_constant(1), segments.count(), has_begun) + -1;
      const NodeRef from = from_right ? index.back() - segment : index.back() - segment + -1;
      const NodeRef is_seed = equals(index.back(), from_right ? start(segment + 1) + -1 : start(segment));
      // Bad cuts can lead anywhere. `bounds` reports them.
      return make_cond(is_seed | ~is_inside(from, length), seed,
                       make_read(array, with_last(index, from), read_guarded));
    });
    bounds = make_generate(shape_node(bounds), {}, [&](const Frame& frame) {
      const NodeList range = frame.element(bounds);
      return NodeList{range[0] + frame.index(0), range[1] + frame.index(0) + 1};
    });
  }
  const NodeRef length = shape_of(array).back();
  if (!from_right) return make_segmented(Op::scan_segments, array, bounds, length, {}, combiner);
  const std::size_t axis = shape_of(array).size() - 1;
  const NodeRef mirrored = make_map(make_reverse(bounds, 0), [&](const NodeList& range) {
    return NodeList{length - range[1], length - range[0]};
  });
  const auto flipped = [&](const NodeList& a, const NodeList& b) { return combiner(b, a); };
  return make_reverse(make_segmented(Op::scan_segments, make_reverse(array, axis), mirrored, length, {}, flipped),
                      axis);
}

/// `counts(i)` results for element i. `function` gets the element's fields followed by the number of the result.
inline NodeRef make_expand(const NodeRef& array, const NodeRef& counts, const ScalarFunction& function,
                           Location where) {
  const NodeRef offsets = offsets_from_counts(counts, make_index_constant(max_elements), FaultKind::bad_count, where);
  const auto start = [&](const NodeRef& segment) { return make_read(offsets, {segment}, read_repeated)[0]; };
  const NodeRef shape = make_list({start(shape_of(array)[0])});
  // Each element marks its first result with its own position, and a running maximum carries that to the others.
  const NodeRef marks = make_generate(shape_node(array), {}, [&](const Frame& frame) {
    const NodeRef first = start(frame.index(0));
    return NodeList{frame.index(0), make_cond(first < start(frame.index(0) + 1), first, make_index_constant(-1))};
  });
  const NodeRef unmarked = make_generate(shape, {}, [](const Frame&) { return NodeList{make_index_constant(0)}; });
  const NodeRef owners = make_scan(make_permute(marks, unmarked, nullptr), {}, fieldwise(Primitive::max), false);
  return make_generate(shape, {}, [&](const Frame& frame) {
    const NodeRef owner = frame.element(owners)[0];
    return function(joined(make_read(array, {owner}, read_repeated), {frame.index(0) - start(owner)}));
  });
}

/// The first key of each run of equal ones, and the fold of the run's values.
inline std::pair<NodeRef, NodeRef> make_reduce_by_key(const NodeRef& keys, const NodeRef& values,
                                                      const Combiner& combiner, Location where) {
  const std::size_t width = keys->fields.size();
  const NodeRef heads = make_filter(make_map({keys, values}, where, [&](const Frame& frame) {
    return joined(frame.element(keys), {frame.index(0), starts_run(frame, keys)});
  }));
  const NodeRef& count = shape_of(heads)[0];
  const NodeRef bounds = make_generate(shape_node(heads), {}, [&](const Frame& frame) {
    const NodeRef next = frame.index(0) + 1;
    return NodeList{frame.element(heads)[width],
                    make_cond(next < count, make_read(heads, {next}, read_guarded)[width], shape_of(values)[0])};
  });
  return {select_fields(heads, 0, width), make_segmented(Op::fold_segments, values, bounds, count, {}, combiner)};
}

}  // namespace weft::inline WEFT_ABI::detail
