// Fourier transforms of several lines at once, one in each lane of a vector, by Stockham's passes of mixed radix.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstring>
#include <numbers>
#include <utility>
#include <vector>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail::fft {

/// The product of two `std::complex` is a call, which looks for infinities. All that takes vectors is inlined, so that
/// it is compiled for the processor that its caller names.
template <class T>
struct Complex {
  T real, imaginary;

  [[gnu::always_inline]] Complex operator+(const Complex& b) const { return {real + b.real, imaginary + b.imaginary}; }
  [[gnu::always_inline]] Complex operator-(const Complex& b) const { return {real - b.real, imaginary - b.imaginary}; }
  template <class U>
  [[gnu::always_inline]] Complex operator*(const Complex<U>& b) const {
    return {real * b.real - imaginary * b.imaginary, real * b.imaginary + imaginary * b.real};
  }
  template <class U>
  [[nodiscard, gnu::always_inline]] Complex scaled(U factor) const {
    return {real * factor, imaginary * factor};
  }
  [[nodiscard, gnu::always_inline]] Complex conjugate() const { return {real, -imaginary}; }
  /// This times -i.
  [[nodiscard, gnu::always_inline]] Complex turned() const { return {imaginary, -real}; }
};

/// The point of the unit circle at `-k / n` of a turn. It is exact on the axes.
template <class T>
Complex<T> clockwise(std::size_t k, std::size_t n) {
  const double angle = std::numbers::pi / 2 * static_cast<double>(4 * k % n) / static_cast<double>(n);
  Complex<T> point{static_cast<T>(std::cos(angle)), static_cast<T>(-std::sin(angle))};
  for (std::size_t quarters = 4 * k / n; quarters != 0; --quarters) point = point.turned();
  return point;
}

template <class T>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from an alias.
  typedef T type __attribute__((vector_size(32)));
};

template <class T>
inline constexpr std::size_t lanes = 32 / sizeof(T);

/// A complex number in each lane.
template <class T>
using Pack = Complex<typename VectorOf<T>::type>;

/// A pass takes a number of steps for each point that grows with its radix.
inline constexpr std::size_t largest_radix = 61;

/// The radices of the passes for `points`, or none if it has a larger prime factor than those may be.
inline std::vector<std::size_t> radices_of(std::size_t points) {
  std::vector<std::size_t> radices;
  for (; points % 4 == 0; points /= 4) radices.push_back(4);
  for (std::size_t radix = 2; radix <= largest_radix; ++radix) {
    for (; points % radix == 0; points /= radix) radices.push_back(radix);
  }
  if (points != 1) radices.clear();
  return radices;
}

template <class T>
class Butterflies {
 public:
  explicit Butterflies(std::size_t points) : radices_(radices_of(points)), roots_(points) {
    for (std::size_t k = 0; k != points; ++k) roots_[k] = clockwise<T>(k, points);
  }

  [[nodiscard]] std::size_t points() const { return roots_.size(); }

  /// Returns whichever of the two arrays has the result.
  [[gnu::always_inline]] Pack<T>* run(Pack<T>* from, Pack<T>* to) const {
    std::size_t run = 1;
    for (const std::size_t radix : radices_) {
      switch (radix) {
        case 2: pass<2>(radix, run, from, to); break;
        case 3: pass<3>(radix, run, from, to); break;
        case 4: pass<4>(radix, run, from, to); break;
        case 5: pass<5>(radix, run, from, to); break;
        default: pass<0>(radix, run, from, to); break;
      }
      std::swap(from, to);
      run *= radix;
    }
    return from;
  }

 private:
  /// `Radix` is 0 unless the radix is known to the compiler. `run` is the product of those of the earlier passes.
  template <std::size_t Radix>
  [[gnu::always_inline]] void pass(std::size_t given, std::size_t run, const Pack<T>* __restrict from,
                                   Pack<T>* __restrict to) const {
    const std::size_t radix = Radix != 0 ? Radix : given;
    const std::size_t apart = points() / radix;
    const Complex<T>* const roots = roots_.data();
    for (std::size_t first = 0; first != apart; first += run) {
      for (std::size_t k = 0; k != run; ++k) {
        const Pack<T>* const in = from + first + k;
        Pack<T>* const out = to + first * radix + k;
        const auto put = [&](std::size_t j, const Pack<T>& term) __attribute__((always_inline)) {
          out[j * run] = first == 0 ? term : term * roots[j * first];
        };
        if constexpr (Radix == 2) {
          out[0] = in[0] + in[apart];
          put(1, in[0] - in[apart]);
        } else if constexpr (Radix == 4) {
          const Pack<T> even = in[0] + in[2 * apart], odd = in[apart] + in[3 * apart];
          const Pack<T> near = in[0] - in[2 * apart], far = (in[apart] - in[3 * apart]).turned();
          out[0] = even + odd;
          put(1, near + far), put(2, even - odd), put(3, near - far);
        } else {
          // The terms at j and at -j share their cosines and their sines.
          Pack<T> sums[(Radix != 0 ? Radix : largest_radix) / 2], differences[std::size(sums)], total = in[0];
#pragma GCC unroll 2
          for (std::size_t n = 0; n != radix / 2; ++n) {
            const Pack<T>&a = in[(n + 1) * apart], &b = in[(radix - 1 - n) * apart];
            sums[n] = a + b, differences[n] = (a - b).turned(), total = total + sums[n];
          }
          out[0] = total;
#pragma GCC unroll 2
          for (std::size_t j = 1; j <= radix / 2; ++j) {
            Pack<T> cosines = in[0], sines{};
#pragma GCC unroll 2
            for (std::size_t n = 0, turn = j; n != radix / 2; ++n, turn += turn + j < radix ? j : j - radix) {
              cosines = cosines + sums[n].scaled(roots[turn * apart].real);
              sines = sines + differences[n].scaled(roots[turn * apart].imaginary);
            }
            put(j, cosines - sines), put(radix - j, cosines + sines);
          }
        }
      }
    }
  }

  std::vector<std::size_t> radices_;
  std::vector<Complex<T>> roots_;
};

}  // namespace weft::inline WEFT_ABI::detail::fft
