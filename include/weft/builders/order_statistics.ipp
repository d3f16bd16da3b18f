// Defines the builders of order_statistics.hpp.
#pragma once

#include "weft/builders/folds.hpp"
#include "weft/builders/order_statistics.hpp"
#include "weft/builders/sorts.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The largest elements of the rows of a stored matrix.
///
/// A row of n is cut into groups of about sqrt(n / k), and a rest that is shorter than a group. The k largest elements
/// all lie in that rest or in the k groups whose own largest come first. So after one pass over the row, only about
/// sqrt(n k) groups, and as many elements, are looked at again.
class TopOfRows {
 public:
  TopOfRows(const NodeRef& matrix, const NodeRef& k, Location where)
      : matrix_(matrix), height_(shape_of(matrix).front()), k_(k), where_(where) {
    const NodeRef& length = shape_of(matrix).back();
    const NodeRef one = make_index_constant(1);
    const NodeRef leading_zeros = make_primitive(Primitive::countl_zero, {length / maximum_of(k, one)});
    shift_ = (make_index_constant(64) - make_convert(ScalarType::i64, leading_zeros)) >> one;
    group_size_ = one << shift_;
    groups_ = length >> shift_;
    candidate_count_ = (k << shift_) + (length & (group_size_ + -1)) * minimum_of(k, one);
    const NodeRef grouped = make_generate(make_list({height_, groups_, group_size_}), {}, [&](const Frame& frame) {
      return make_read(matrix, {frame.index(0), frame.index(1) * group_size_ + frame.index(2)});
    });
    group_keys_ = make_store(make_map(make_fold(grouped, {}, Fieldwise{Primitive::max}, where), key_of));
  }

  /// For a k that `make_least_of_rows` takes. Only the result is sorted.
  [[nodiscard]] NodeRef by_selection() const {
    const NodeRef chosen = make_store(make_least_of_rows(group_keys_, k_));
    const NodeRef least = make_least_of_rows(select_fields(candidates(chosen), 0, 1), k_);
    const NodeRef top = make_generate(shape_node(least), {}, [&](const Frame& frame) {
      return keyed_element(frame.index(0), position_of(chosen, frame.index(0), frame.element(least).front()));
    });
    return sorted(make_store(top));
  }

  [[nodiscard]] NodeRef by_sorting() const {
    const NodeRef leaders = first_k(make_row_sort(group_keys_, make_columns(group_keys_), false, where_));
    return first_k(sorted(candidates(make_row_sort(select_fields(leaders, 1, 1), {}, false, where_))));
  }

 private:
  /// NaN counts as the largest, as it does for a maximum.
  static NodeList key_of(const NodeList& element) { return {~make_sort_key(element.front(), false)}; }

  /// The groups that are `chosen` must be in their order along the row, so that the earlier of equals stays first.
  [[nodiscard]] NodeRef position_of(const NodeRef& chosen, const NodeRef& row, const NodeRef& candidate) const {
    const NodeRef place = candidate >> shift_;
    const NodeRef group = make_read(chosen, {row, minimum_of(place, k_ + -1)}, read_repeated).front();
    return (make_cond(place < k_, group, groups_) << shift_) + (candidate & (group_size_ + -1));
  }

  /// The key of an element, the element, and its position.
  [[nodiscard]] NodeList keyed_element(const NodeRef& row, const NodeRef& position) const {
    const NodeList element = make_read(matrix_, {row, position}, read_repeated);
    return {key_of(element).front(), element.front(), position};
  }

  [[nodiscard]] NodeRef candidates(const NodeRef& chosen) const {
    return make_generate(make_list({height_, candidate_count_}), {}, [&](const Frame& frame) {
      return keyed_element(frame.index(0), position_of(chosen, frame.index(0), frame.index(1)));
    });
  }

  [[nodiscard]] NodeRef sorted(const NodeRef& keyed) const {
    return select_fields(make_row_sort(select_fields(keyed, 0, 1), select_fields(keyed, 1, 2), false, where_), 1, 2);
  }

  [[nodiscard]] NodeRef first_k(const NodeRef& rows) const {
    return make_generate(make_list({height_, k_}), {},
                         [&](const Frame& frame) { return make_read(rows, frame.indices()); });
  }

  NodeRef matrix_, height_, k_, shift_, group_size_, groups_, candidate_count_, group_keys_;
  Location where_;
};

WEFT_API NodeRef make_top_k(const NodeRef& rows, const NodeRef& count, Location where) {
  const NodeList& shape = shape_of(rows);
  const NodeRef fits = is_inside(count, shape.back() + 1);
  const NodeRef check = requirement(fits, make_fail(FaultKind::bad_top_count, where, {count}, {shape.back()}));
  const NodeRef k = make_cond(fits, count, make_index_constant(0));
  // Every read must see the very same elements, however those are computed.
  const TopOfRows top(make_reshape(make_store(rows), {product_of(without_last(shape)), shape.back()}, {check}), k,
                      where);
  const NodeRef selected = top.by_selection();
  const NodeRef is_small = k <= make_index_constant(most_least_keys(bytes_of(rows->fields)));
  const NodeRef either = make_branch(is_small, make_list({selected}), make_list({top.by_sorting()}));
  return make_reshape(make_result(either, 0, selected->fields, all_dynamic<2>), with_last(shape, k));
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
  const NodeRef beyond = place - make_convert(ScalarType::f64, below);
  const NodeRef weight = make_convert(type, beyond);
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
    // An infinite end must prevail, even if its share has been rounded to 0.
    const auto part = [](const NodeRef& end, const NodeRef& share) {
      return make_cond(is_finite(end), end * share, end);
    };
    const NodeRef between = make_cond(is_finite(high - low), near, part(low, rest) + part(high, weight));
    // At an element, the slopes on its two sides count equally. Only a fraction from an array can have a derivative.
    const NodeRef before = maximum_of(below + -1, make_index_constant(0));
    const NodeRef steps = maximum_of(minimum_of(below + 1, last) - before, make_index_constant(1));
    const NodeRef exact = fraction->leads_to_array
                              ? make_surrogate(low, low + (high - at(before)) / make_convert(type, steps) * weight)
                              : low;
    // NaN is sorted last, and makes every quantile NaN.
    return NodeList{make_cond(is_nan(at(last)), at(last), make_cond(equals(beyond, 0), exact, between))};
  });
}

}  // namespace weft::inline WEFT_ABI::detail
