// A Fourier transform of any length in n log n steps, for where no library is installed. It computes in double.
//
// A power of two takes Stockham's passes of radix 2. Any other length is a convolution of a power of two, as in
// Bluestein's "A linear filtering approach to the computation of discrete Fourier transform" (1970).
#pragma once

#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

#include "weft/libraries/transform.hpp"

namespace weft::inline WEFT_ABI::detail {

template <class T>
class PlainTransform final : public LineTransform {
 public:
  PlainTransform(FourierKind kind, std::int64_t points)
      : kind_(kind),
        points_(static_cast<std::size_t>(points)),
        size_(std::has_single_bit(points_) ? points_ : std::bit_ceil(2 * points_ - 1)),
        twiddles_(size_ / 2) {
    work_bytes = 2 * size_ * sizeof(Number);
    for (std::size_t k = 0; k != twiddles_.size(); ++k) twiddles_[k] = clockwise(k, size_);
    if (size_ == points_) return;
    chirp_.resize(points_);
    std::vector<Number> both(2 * size_);
    // The square of k is kept modulo a whole turn, so that the angles stay exact.
    for (std::size_t k = 0, square = 0; k != points_; square = (square + 2 * k++ + 1) % (2 * points_)) {
      chirp_[k] = clockwise(square, 2 * points_);
      both[k] = both[(size_ - k) % size_] = conjugate(chirp_[k]);
    }
    const Number* const spectrum = stockham(both.data(), both.data() + size_);
    for (std::size_t k = 0; k != size_; ++k) filter_.push_back(times(spectrum[k], {1 / static_cast<double>(size_), 0}));
  }

  // An inverse transform is the forward one between two conjugations.
  void run(void* input, void* output, void* work) const override {
    const T* const from = static_cast<const T*>(input);
    T* const to = static_cast<T*>(output);
    auto* const line = static_cast<Number*>(work);
    const double sign = kind_ == FourierKind::inverse || kind_ == FourierKind::to_real ? -1 : 1;
    for (std::size_t k = 0; k != points_; ++k) {
      line[k] = kind_ == FourierKind::from_real                    ? Number{from[k], 0}
                : kind_ == FourierKind::to_real && k > points_ / 2 ? conjugate(line[points_ - k])
                                                                   : Number{from[2 * k], sign * from[2 * k + 1]};
    }
    const Number* const result = size_ == points_ ? stockham(line, line + size_) : bluestein(line);
    for (std::size_t k = 0; k != (kind_ == FourierKind::from_real ? points_ / 2 + 1 : points_); ++k) {
      to[kind_ == FourierKind::to_real ? k : 2 * k] = static_cast<T>(result[k].real);
      if (kind_ != FourierKind::to_real) to[2 * k + 1] = static_cast<T>(sign * result[k].imaginary);
    }
  }

 private:
  /// The product of two `std::complex` is a call, which looks for infinities.
  struct Number {
    double real, imaginary;
  };

  static Number times(Number a, Number b) {
    return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
  }
  static Number conjugate(Number a) { return {a.real, -a.imaginary}; }

  /// The point of the unit circle at `-k / n` of a turn. It is exact on the axes.
  static Number clockwise(std::size_t k, std::size_t n) {
    const double angle = std::numbers::pi / 2 * static_cast<double>(4 * k % n) / static_cast<double>(n);
    Number point{std::cos(angle), -std::sin(angle)};
    for (std::size_t quarters = 4 * k / n; quarters != 0; --quarters) point = {point.imaginary, -point.real};
    return point;
  }

  /// Returns whichever of the two arrays has the result.
  Number* stockham(Number* from, Number* to) const {
    for (std::size_t half = size_ / 2, run = 1; half != 0; half /= 2, run *= 2, std::swap(from, to)) {
      for (std::size_t group = 0; group != half; ++group) {
        const Number twiddle = twiddles_[group * run];
        for (std::size_t k = group * run; k != (group + 1) * run; ++k) {
          const Number a = from[k];
          const Number b = from[k + size_ / 2];
          to[k + group * run] = {a.real + b.real, a.imaginary + b.imaginary};
          to[k + group * run + run] = times({a.real - b.real, a.imaginary - b.imaginary}, twiddle);
        }
      }
    }
    return from;
  }

  Number* bluestein(Number* line) const {
    for (std::size_t k = 0; k != size_; ++k) line[k] = k < points_ ? times(line[k], chirp_[k]) : Number{0, 0};
    const Number* const spectrum = stockham(line, line + size_);
    for (std::size_t k = 0; k != size_; ++k) line[k] = conjugate(times(spectrum[k], filter_[k]));
    Number* const result = stockham(line, line + size_);
    for (std::size_t k = 0; k != points_; ++k) result[k] = times(conjugate(result[k]), chirp_[k]);
    return result;
  }

  FourierKind kind_;
  std::size_t points_, size_;
  std::vector<Number> twiddles_, chirp_, filter_;
};

}  // namespace weft::inline WEFT_ABI::detail
