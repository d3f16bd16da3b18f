// Discrete Fourier transforms of any length, along one axis, with NumPy's signs and scaling.
//
// 16-bit floats are transformed as `float`, and integers as `double`.
#pragma once

#include "weft/weft.hpp"
// It comes after the header that sets how the engine is compiled.
#include "weft/builders/fourier.hpp"
#ifndef WEFT_COMPILED
#include "weft/algorithms/fourier.ipp"
#endif

namespace weft::inline WEFT_ABI {

namespace detail {

/// The type of the parts in which elements of type `T` are transformed.
template <class T>
using TransformedAs = typename RealPart<MeanOf<T>>::Type;

template <FourierKind Kind, std::int64_t K, class T, class E>
NodeRef transformed(Acc<T, E> xs, const NodeRef& points, Location where) {
  static_assert(Complex<T> || Scalar<T>, "weft: a Fourier transform needs real or complex numbers.");
  static_assert(Kind != FourierKind::from_real || !Complex<T>,
                "weft: rfft needs real numbers; use fft for complex ones.");
  using Taken = std::conditional_t<Kind == FourierKind::from_real, TransformedAs<T>, std::complex<TransformedAs<T>>>;
  constexpr std::size_t k = number_of_axis<K, E>();
  const NodeRef input = weft::cast<Taken>(std::move(xs)).weft_node();
  return make_fourier(input, Kind, points ? points : shape_of(input)[k], k, where);
}

}  // namespace detail

/// Element k is the sum over j of `xs(j) * exp(-2 pi i j k / n)`.
template <class T, class E, std::int64_t K = -1>
Acc<std::complex<detail::TransformedAs<T>>, E> fft(Acc<T, E> xs, detail::Axis<K> = {},
                                                   const detail::CallSite& where = {}) {
  return {detail::Adopt{}, detail::transformed<detail::FourierKind::forward, K>(std::move(xs), {}, where)};
}

/// The inverse of `fft`: the other sign, divided by n.
template <class T, class E, std::int64_t K = -1>
Acc<std::complex<detail::TransformedAs<T>>, E> ifft(Acc<T, E> xs, detail::Axis<K> = {},
                                                    const detail::CallSite& where = {}) {
  return {detail::Adopt{}, detail::transformed<detail::FourierKind::inverse, K>(std::move(xs), {}, where)};
}

/// The first n / 2 + 1 elements of the `fft` of real numbers. The others are their conjugates.
template <class T, class E, std::int64_t K = -1>
auto rfft(Acc<T, E> xs, detail::Axis<K> = {}, const detail::CallSite& where = {}) {
  constexpr std::size_t k = detail::number_of_axis<K, E>();
  constexpr std::int64_t points = E::rank() == 0 ? dyn : E::static_extent(k);
  return Acc<std::complex<detail::TransformedAs<T>>,
             detail::ExtentsFrom<detail::extents_with<E>(k, points == dyn ? dyn : points / 2 + 1)>>(
      detail::Adopt{}, detail::transformed<detail::FourierKind::from_real, K>(std::move(xs), {}, where));
}

/// The `points` real numbers whose `rfft` is `xs`, once that is cut, or filled with zeros, to `points / 2 + 1`
/// elements.
template <class T, class E, detail::Operand N, std::int64_t K = -1>
auto irfft(Acc<T, E> xs, const N& points, detail::Axis<K> = {}, const detail::CallSite& where = {}) {
  constexpr std::int64_t length = std::max(detail::static_value<N>, dyn);
  return Acc<detail::TransformedAs<T>,
             detail::ExtentsFrom<detail::extents_with<E>(detail::number_of_axis<K, E>(), length)>>(
      detail::Adopt{},
      detail::transformed<detail::FourierKind::to_real, K>(std::move(xs), detail::lower_extent(points), where));
}

WEFT_REFUSE_NUMBERED_AXIS(fft, 1)
WEFT_REFUSE_NUMBERED_AXIS(ifft, 1)
WEFT_REFUSE_NUMBERED_AXIS(rfft, 1)
WEFT_REFUSE_NUMBERED_AXIS(irfft, 2)

}  // namespace weft::inline WEFT_ABI
