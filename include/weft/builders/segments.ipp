// Defines the builders of segments.hpp.
#pragma once

#include "weft/builders/segments.hpp"
#include "weft/builders/wide_sums.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeRef offsets_from_counts(const NodeRef& counts, const NodeRef& most, FaultKind fault, Location where) {
  const NodeRef valid = make_generate(shape_node(counts), {}, [&](const Frame& frame) {
    const NodeRef count = make_convert(ScalarType::i64, frame.element(counts)[0]);
    return NodeList{checked(is_inside(count, most + 1), count, make_fail(fault, where, {frame.index(0), count}))};
  });
  const auto saturating_add = [](const NodeList& a, const NodeList& b) {
    return NodeList{minimum_of(a[0] + b[0], make_index_constant(2 * max_elements))};
  };
  return make_scan(valid, {make_index_constant(0)}, saturating_add, false);
}

/// Runs a segmented primitive over all rows of `array` as one vector. `length` is the innermost extent of the result.
inline NodeRef make_segmented(Op op, const NodeRef& array, const NodeRef& bounds, const NodeRef& length,
                              const NodeList& seed, Combiner combiner) {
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
  const auto build = [&](const Collecting& given) {
    const auto& [input, starts, wide] = given;
    return op == Op::fold_segments
               ? make_vector_fold_segments(input, all_bounds, product_of(result_shape), starts, wide)
               : make_vector_scan_segments(input, all_bounds, product_of(result_shape), wide);
  };
  return make_reshape(with_wide_sums(ScalarType::f32, array->fields, {make_flatten(array), seed, combiner}, build),
                      result_shape);
}

WEFT_API NodeRef make_fold_segments(const NodeRef& array, const Segments& segments, const NodeList& seed,
                                    Combiner combiner) {
  return make_segmented(Op::fold_segments, array, segments.bounds(!seed.empty()), segments.count(), seed, combiner);
}

WEFT_API NodeRef make_scan_segments(NodeRef array, const Segments& segments, const NodeList& seed, Combiner combiner,
                                    bool from_right) {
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
  const auto flip = [&](const NodeList& a, const NodeList& b) { return combiner(b, a); };
  Combiner flipped(flip);
  flipped.enforcer = combiner.enforcer;
  return make_reverse(make_segmented(Op::scan_segments, make_reverse(array, axis), mirrored, length, {}, flipped),
                      axis);
}

WEFT_API NodeRef make_expand(const NodeRef& array, const NodeRef& counts, ScalarFunction function, Location where) {
  const NodeRef offsets = offsets_from_counts(counts, make_index_constant(max_elements), FaultKind::bad_count, where);
  const auto start = [&](const NodeRef& segment) { return make_read(offsets, {segment}, read_repeated)[0]; };
  const NodeRef shape = make_list({start(shape_of(array)[0])});
  // Each element marks its first result with its own position, and a running maximum carries that to the others.
  const NodeRef marks = make_generate(shape_node(array), {}, [&](const Frame& frame) {
    const NodeRef first = start(frame.index(0));
    return NodeList{frame.index(0), make_cond(first < start(frame.index(0) + 1), first, make_index_constant(-1))};
  });
  const NodeRef unmarked = make_generate(shape, {}, [](const Frame&) { return NodeList{make_index_constant(0)}; });
  const NodeRef owners = make_scan(make_permute(marks, unmarked, nullptr), {}, Fieldwise{Primitive::max}, false);
  return make_generate(shape, {}, [&](const Frame& frame) {
    const NodeRef owner = frame.element(owners)[0];
    return function(joined(make_read(array, {owner}, read_repeated), {frame.index(0) - start(owner)}));
  });
}

WEFT_API std::pair<NodeRef, NodeRef> make_reduce_by_key(const NodeRef& keys, const NodeRef& values, Combiner combiner,
                                                        Location where) {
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
