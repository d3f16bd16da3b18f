// Refuses a number in the place of an axis, as in `sum(m, 0)`, with one sentence instead of a list of candidates.
#pragma once

#include <initializer_list>
#include <vector>

#include "weft/lang/acc.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

/// Whether any argument from position `First` on is an integer.
template <std::size_t First, class... X>
consteval bool has_number_from() {
  [[maybe_unused]] std::size_t position = 0;
  return ((position++ >= First && (std::integral<X> || is_literal<X>)) || ...);
}

/// It gives the array back, so that no other error follows.
template <class T, class E>
Acc<T, E> refuse_numbered_axis(const Acc<T, E>& xs) {
  static_assert(std::is_void_v<T>, "weft: an axis decides the result's type, so it is written axis<0> and not 0.");
  return xs;
}

}  // namespace detail

/// `position` is that of the operation's first axis among its arguments, counted from 0.
#define WEFT_REFUSE_NUMBERED_AXIS(name, position)          \
  template <ArrayExpression A, class... X>                 \
    requires(detail::has_number_from<position, A, X...>()) \
  auto name(const A& xs, const X&... /*rest*/) { return detail::refuse_numbered_axis(xs); }

WEFT_REFUSE_NUMBERED_AXIS(sum, 1)
WEFT_REFUSE_NUMBERED_AXIS(product, 1)
WEFT_REFUSE_NUMBERED_AXIS(mean, 1)
WEFT_REFUSE_NUMBERED_AXIS(variance, 1)
WEFT_REFUSE_NUMBERED_AXIS(stddev, 1)
WEFT_REFUSE_NUMBERED_AXIS(minimum, 1)
WEFT_REFUSE_NUMBERED_AXIS(maximum, 1)
WEFT_REFUSE_NUMBERED_AXIS(argmin, 1)
WEFT_REFUSE_NUMBERED_AXIS(argmax, 1)
WEFT_REFUSE_NUMBERED_AXIS(all_of, 1)
WEFT_REFUSE_NUMBERED_AXIS(any_of, 1)
WEFT_REFUSE_NUMBERED_AXIS(median, 1)
WEFT_REFUSE_NUMBERED_AXIS(cumsum, 1)
WEFT_REFUSE_NUMBERED_AXIS(reverse, 1)
WEFT_REFUSE_NUMBERED_AXIS(transpose, 1)
WEFT_REFUSE_NUMBERED_AXIS(fold1, 2)
WEFT_REFUSE_NUMBERED_AXIS(scanl1, 2)
WEFT_REFUSE_NUMBERED_AXIS(scanr1, 2)
WEFT_REFUSE_NUMBERED_AXIS(sort, 2)
WEFT_REFUSE_NUMBERED_AXIS(argsort, 2)
WEFT_REFUSE_NUMBERED_AXIS(concat, 2)
WEFT_REFUSE_NUMBERED_AXIS(roll, 2)
WEFT_REFUSE_NUMBERED_AXIS(take, 2)
WEFT_REFUSE_NUMBERED_AXIS(top_k, 2)
WEFT_REFUSE_NUMBERED_AXIS(quantile, 2)
WEFT_REFUSE_NUMBERED_AXIS(fold, 3)
WEFT_REFUSE_NUMBERED_AXIS(scanl, 3)
WEFT_REFUSE_NUMBERED_AXIS(scanr, 3)
WEFT_REFUSE_NUMBERED_AXIS(scanl_total, 3)
WEFT_REFUSE_NUMBERED_AXIS(scanr_total, 3)
WEFT_REFUSE_NUMBERED_AXIS(sweepl, 3)
WEFT_REFUSE_NUMBERED_AXIS(sweepr, 3)
WEFT_REFUSE_NUMBERED_AXIS(pad, 4)

// A sort would take the number for its comparison.
template <class T, class E>
auto sort(Acc<T, E> xs, int /*axis*/) {
  return detail::refuse_numbered_axis(xs);
}
template <class T, class E>
auto argsort(Acc<T, E> xs, int /*axis*/) {
  return detail::refuse_numbered_axis(xs);
}

template <class T, class E>
auto concat(const std::vector<Acc<T, E>>& arrays, std::int64_t /*axis*/) {
  return detail::refuse_numbered_axis(arrays.front());
}
template <class T, class E>
auto concat(std::initializer_list<Acc<T, E>> arrays, std::int64_t /*axis*/) {
  return detail::refuse_numbered_axis(*arrays.begin());
}
template <class T, class E>
auto stack(const std::vector<Acc<T, E>>& arrays, std::int64_t /*axis*/) {
  return detail::refuse_numbered_axis(arrays.front());
}
template <class T, class E>
auto stack(std::initializer_list<Acc<T, E>> arrays, std::int64_t /*axis*/) {
  return detail::refuse_numbered_axis(*arrays.begin());
}

}  // namespace weft::inline WEFT_ABI
