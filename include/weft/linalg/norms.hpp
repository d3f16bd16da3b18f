// The Euclidean norm in one pass, with no overflow or underflow on the way.
#pragma once

#include "weft/linalg/matrices.hpp"

namespace weft::inline WEFT_ABI::detail::matrices {

/// The slope of the root at 0 is left out, so that the derivative of the norm of zeros is 0.
template <class E>
Acc<double, E> root(const Acc<double, E>& squares) {
  return cond(squares == 0, 0, weft::sqrt(squares));
}

/// Squares of floats fit doubles. Those of doubles are summed in three ranges, each with its own scale, as in Blue's "A
/// portable Fortran program to find the Euclidean norm of a vector" (1978).
template <Field T, class E, class... Axes>
auto euclidean_norm(const Acc<T, E>& xs, Axes... axes) {
  if constexpr (std::same_as<Real<T>, float>) {
    using Wide = std::conditional_t<Complex<T>, std::complex<double>, double>;
    return weft::cast<float>(root(weft::sum(squared(weft::cast<Wide>(xs)), axes...)));
  } else {
    constexpr double bound = 0x1p480, scale = 0x1p600;
    const auto is_large = size_of_parts(xs) > bound;
    const auto is_small = size_of_parts(xs) < 1 / bound;
    const auto large = weft::sum(squared(cond(is_large, xs, 0) * (1 / scale)), axes...);
    const auto small = weft::sum(squared(cond(is_small, xs, 0) * scale), axes...);
    const auto middle = weft::sum(squared(cond(is_large || is_small, 0, xs)), axes...);
    const auto squares =
        cond(large > 0, large + middle / scale / scale, cond(middle == 0, small, middle + small / scale / scale));
    return root(squares) * cond(large > 0, scale, cond(middle == 0, 1 / scale, 1.0));
  }
}

}  // namespace weft::inline WEFT_ABI::detail::matrices
