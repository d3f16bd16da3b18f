// Divides the iterations of many loops that run side by side into spans, so that the longest does not set the cost of
// all.
//
// The first span goes as far as a few times the mean count, and each further one four times as far as the last. So it
// costs a few times their own iterations to take to the end of a span just the loops that reach it.
#pragma once

#include "weft/builders/folds.hpp"
#include "weft/builders/permutes.hpp"
#include "weft/builders/scans.hpp"

namespace weft::inline WEFT_ABI::detail {

/// How many binary digits a count has.
inline NodeRef digits_of(const NodeRef& count) {
  return make_index_constant(64) - make_convert(ScalarType::i64, make_primitive(Primitive::countl_zero, {count}));
}

class Spans {
 public:
  /// Some of the loops. Under a `vmap`, some rows fill their positions up with -1.
  struct Members {
    NodeRef positions;  // of each member, among all the loops
    NodeRef places;     // of each loop, among the members; or -1
  };

  /// `counts` has the iterations of each loop, none of which is negative, and `most` is their upper bound.
  Spans(const NodeRef& counts, const NodeRef& most) : counts_(make_flatten(counts)), most_(most) {
    const NodeRef sum =
        make_vector_fold(counts_, {make_index_constant(0)}, Fieldwise{Primitive::add}, unknown_location);
    const NodeRef total = make_read(make_upper_bound(sum), {}).front();
    const NodeRef mean = total / maximum_of(shape_of(counts_).front(), make_index_constant(1));
    first_end_ = minimum_of(most, (mean + 2) * make_index_constant(4));
  }

  /// How many there are after the first.
  [[nodiscard]] NodeRef further() const {
    const NodeRef beyond = (most_ + -1) / maximum_of(first_end_, make_index_constant(1));
    return (digits_of(maximum_of(beyond, make_index_constant(0))) + 1) >> make_index_constant(1);
  }

  [[nodiscard]] NodeRef begin(const NodeRef& span) const {
    return make_cond(equals(span, 0), span, end(maximum_of(span + -1, make_index_constant(0))));
  }

  [[nodiscard]] NodeRef end(const NodeRef& span) const {
    return minimum_of(most_, first_end_ << (span * make_index_constant(2)));
  }

  /// The loops of whose count `is_member` holds.
  [[nodiscard]] Members members(FunctionRef<NodeRef(const NodeRef& count)> is_member) const {
    const NodeRef ones = make_map(counts_, [&](const NodeList& count) {
      return NodeList{make_convert(ScalarType::i64, is_member(count.front()))};
    });
    const NodeRef ranks = make_vector_scan(ones, {}, Fieldwise{Primitive::add}, false);
    const NodeRef places = make_generate(shape_node(counts_), {}, [&](const Frame& frame) {
      return NodeList{frame.element(ones).front() * frame.element(ranks).front() + -1};
    });
    const NodeRef sent = make_generate(
        shape_node(counts_), {}, [&](const Frame& frame) { return joined({frame.index(0)}, frame.element(places)); });
    const NodeRef none = make_generate(make_list(make_read(make_upper_bound(ranks), {})), {},
                                       [](const Frame& /*frame*/) { return NodeList{make_index_constant(-1)}; });
    return {make_vector_permute(sent, none, nullptr), places};
  }

 private:
  NodeRef counts_, most_, first_end_;
};

}  // namespace weft::inline WEFT_ABI::detail
