// Defines the builders of order_statistics.hpp.
#pragma once

#include "weft/ops/folds.hpp"
#include "weft/ops/order_statistics.hpp"
#include "weft/ops/sorts.hpp"

namespace weft::inline WEFT_ABI::detail {

// A row of n is cut into groups of about sqrt(n / k). The k largest elements all lie in the k groups whose own largest
// come first, so after one pass over the row only about sqrt(n k) groups, and as many elements, are sorted.
WEFT_API NodeRef make_top_k(const NodeRef& rows, const NodeRef& count, Location where) {
  const NodeRef height = product_of(without_last(shape_of(rows)));
  const NodeRef& length = shape_of(rows).back();
  const NodeRef fits = is_inside(count, length + 1);
  const NodeRef check = requirement(fits, make_fail(FaultKind::bad_top_count, where, {count}, {length}));
  // Every read must see the very same elements, however those are computed.
  const NodeRef matrix = make_reshape(make_store(rows), {height, length}, {check});
  const NodeRef one = make_index_constant(1);
  const NodeRef k = make_cond(fits, count, make_index_constant(0));
  const NodeRef leading_zeros = make_primitive(Primitive::countl_zero, {length / maximum_of(k, one)});
  const NodeRef shift = (make_index_constant(64) - make_convert(ScalarType::i64, leading_zeros)) >> one;
  const NodeRef group_size = one << shift;

  // The last group may reach past the row. What stands there sorts last, and after its equals.
  const auto key_at = [&](const NodeRef& row, const NodeRef& position) {
    const NodeRef key = make_sort_key(make_read(matrix, {row, position}, read_guarded).front(), true);
    return make_cond(position < length, key, make_constant(key->type, highest_of(key->type)));
  };
  const auto first_k = [&](const NodeRef& sorted, FunctionRef<NodeList(const NodeRef&, const NodeRef&)> take) {
    return make_generate(make_list({height, k}), {}, [&](const Frame& frame) {
      return take(frame.index(0), make_read(sorted, frame.indices()).back());
    });
  };
  const NodeRef grouped =
      make_generate(make_list({height, (length + group_size + -1) >> shift, group_size}), {}, [&](const Frame& frame) {
        return NodeList{key_at(frame.index(0), frame.index(1) * group_size + frame.index(2))};
      });
  const NodeRef best = make_fold(grouped, {}, Fieldwise{Primitive::min}, where);
  const NodeRef leaders = first_k(make_row_sort(best, make_columns(best), false, where),
                                  [](const NodeRef& /*row*/, const NodeRef& group) { return NodeList{group}; });
  // In their order along the row, so that the stable sort below puts the earlier of equals first.
  const NodeRef chosen = make_row_sort(leaders, {}, false, where);
  const NodeRef candidates = make_generate(make_list({height, k << shift}), {}, [&](const Frame& frame) {
    const NodeRef group = make_read(chosen, {frame.index(0), frame.index(1) >> shift}, read_repeated).front();
    const NodeRef position = (group << shift) + (frame.index(1) & (group_size + -1));
    return NodeList{key_at(frame.index(0), position), position};
  });
  const NodeRef top =
      first_k(make_row_sort(select_fields(candidates, 0, 1), select_fields(candidates, 1, 1), false, where),
              [&](const NodeRef& row, const NodeRef& position) {
                return joined(make_read(matrix, {row, position}, read_repeated), {position});
              });
  return make_reshape(top, with_last(shape_of(rows), k));
}

WEFT_API NodeRef make_quantile(const NodeRef& rows, const NodeRef& fraction, ScalarType type, Location where) {
  const NodeList& shape = shape_of(rows);
  const NodeList outer = without_last(shape);
  const NodeRef last = shape.back() + -1;
  const NodeRef is_filled = requirement(~is_negative(last) | equals(product_of(outer), 0),
                                        make_fail(FaultKind::empty_reduction, where, shape));
  const NodeRef is_valid = (constant_like(fraction, 0) <= fraction) & (fraction <= constant_like(fraction, 1));
  const NodeRef place =
      checked(is_valid, fraction, make_fail(FaultKind::bad_quantile, where, {signed_bits(fraction)})) *
      make_convert(ScalarType::f64, last);
  const NodeRef below = minimum_of(make_convert(ScalarType::i64, place), last);
  const NodeRef weight = make_convert(type, place - make_convert(ScalarType::f64, below));
  const NodeRef sorted = make_row_sort(rows, {}, false, where);
  return make_generate(make_list(outer), {is_filled}, [&](const Frame& frame) {
    const auto at = [&](const NodeRef& position) {
      return make_convert(type, make_read(sorted, joined(frame.indices(), {position})).front());
    };
    const NodeRef low = at(below);
    const NodeRef high = at(minimum_of(below + 1, last));
    // From the nearer end, which keeps the result between the two. A difference that is not finite is of no use.
    const NodeRef rest = constant_like(weight, 1) - weight;
    const NodeRef near = make_cond(weight < rest, low + (high - low) * weight, high - (high - low) * rest);
    const NodeRef between = make_cond(is_finite(high - low), near, low * rest + high * weight);
    // NaN is sorted last, and makes every quantile NaN.
    return NodeList{make_cond(is_nan(at(last)), at(last), make_cond(equals(weight, 0), low, between))};
  });
}

}  // namespace weft::inline WEFT_ABI::detail
