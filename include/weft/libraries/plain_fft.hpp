// A Fourier transform of any length in n log n steps, for where no library is installed.
//
// A real line of even length is a complex one of half that. A length with a large prime factor is a convolution of one
// without, as in Bluestein's "A linear filtering approach to the computation of discrete Fourier transform" (1970).
#pragma once

#include <algorithm>
#include <bit>
#include <memory>
#include <vector>

#include "weft/libraries/four_step.hpp"
#include "weft/libraries/transform.hpp"

namespace weft::inline WEFT_ABI::detail {

template <class T>
class PlainTransform final : public LineTransform {
 public:
  PlainTransform(FourierKind kind, std::int64_t points)
      : kind_(kind),
        is_halved_((kind == FourierKind::from_real || kind == FourierKind::to_real) && points % 2 == 0),
        length_(static_cast<std::size_t>(is_halved_ ? points / 2 : points)),
        smooth_(smooth_length(length_)) {
    const std::size_t size = smooth_.points();
    work_bytes = smooth_.work_bytes() + (size + spill) * sizeof(Number);
    for (std::size_t k = 0; is_halved_ && k <= length_ / 2; ++k) halves_.push_back(fft::clockwise<T>(k, 2 * length_));
    if (size == length_) return;
    filter_.resize(size + spill);
    // The square of k is kept modulo a whole turn, so that the angles stay exact.
    for (std::size_t k = 0, square = 0; k != length_; square = (square + 2 * k++ + 1) % (2 * length_)) {
      chirp_.push_back(fft::clockwise<T>(square, 2 * length_));
      filter_[k] = filter_[(size - k) % size] = chirp_[k].conjugate().scaled(1 / static_cast<T>(size));
    }
    const std::unique_ptr<CacheLine[]> work(new CacheLine[smooth_.work_bytes() / sizeof(CacheLine)]);
    smooth_.run(filter_.data(), filter_.data(), fft::Sign::forward, work.get());
  }

  void run(void* input, void* output, void* work) const override {
    auto* const from = static_cast<Number*>(input);
    auto* const to = static_cast<Number*>(output);
    const bool is_inverse = kind_ == FourierKind::inverse || kind_ == FourierKind::to_real;
    const fft::Sign sign = is_inverse ? fft::Sign::inverse : fft::Sign::forward;
    if (is_halved_ && is_inverse) join_halves(from);
    if (is_halved_ || kind_ == FourierKind::forward || kind_ == FourierKind::inverse) {
      run_complex(from, to, sign, work);
      if (is_halved_ && !is_inverse) part_halves(to);
      return;
    }
    Number* const line = line_in(work);
    for (std::size_t k = 0; k != length_; ++k) {
      line[k] = !is_inverse        ? Number{static_cast<T*>(input)[k], 0}
                : k <= length_ / 2 ? from[k]
                                   : from[length_ - k].conjugate();
    }
    run_complex(line, line, sign, work);
    for (std::size_t k = 0; is_inverse && k != length_; ++k) static_cast<T*>(output)[k] = line[k].real;
    if (!is_inverse) std::copy_n(line, length_ / 2 + 1, to), to[0].imaginary = 0;
  }

 private:
  using Number = fft::Complex<T>;
  static constexpr std::size_t spill = sizeof(CacheLine) / sizeof(Number);

  /// The length itself if it has radices, and otherwise one that has and is long enough for the convolution.
  static std::size_t smooth_length(std::size_t length) {
    if (length == 1 || !fft::radices_of(length).empty()) return length;
    std::size_t best = std::bit_ceil(2 * length);
    for (const std::size_t odd : {3U, 5U, 9U, 15U}) best = std::min(best, odd * std::bit_ceil(2 * length / odd + 1));
    return best;
  }

  Number* line_in(void* work) const {
    return reinterpret_cast<Number*>(static_cast<std::byte*>(work) + smooth_.work_bytes());
  }

  void run_complex(const Number* from, Number* to, fft::Sign sign, void* work) const {
    if (chirp_.empty()) return smooth_.run(from, to, sign, work);
    // An inverse transform is the forward one between two conjugations.
    const T flip = sign == fft::Sign::inverse ? -1 : 1;
    Number* const line = line_in(work);
    for (std::size_t k = 0; k != length_; ++k) line[k] = Number{from[k].real, flip * from[k].imaginary} * chirp_[k];
    std::fill(line + length_, line + smooth_.points(), Number{});
    smooth_.run(line, line, fft::Sign::forward, work);
    for (std::size_t k = 0; k != smooth_.points(); ++k) line[k] = line[k] * filter_[k];
    smooth_.run(line, line, fft::Sign::inverse, work);
    for (std::size_t k = 0; k != length_; ++k) {
      const Number term = line[k] * chirp_[k];
      to[k] = {term.real, flip * term.imaginary};
    }
  }

  /// From the transform of the even points plus i times that of the odd ones, to that of the real line.
  void part_halves(Number* terms) const {
    terms[length_] = {terms[0].real - terms[0].imaginary, 0};
    terms[0] = {terms[0].real + terms[0].imaginary, 0};
    for (std::size_t k = 1; k <= length_ / 2; ++k) {
      const Number a = terms[k].scaled(T{0.5}), b = terms[length_ - k].conjugate().scaled(T{0.5});
      const Number even = a + b, odd = (a - b).turned() * halves_[k];
      terms[k] = even + odd, terms[length_ - k] = (even - odd).conjugate();
    }
  }

  /// The reverse, times two.
  void join_halves(Number* terms) const {
    terms[0] = {terms[0].real + terms[length_].real, terms[0].real - terms[length_].real};
    for (std::size_t k = 1; k <= length_ / 2; ++k) {
      const Number a = terms[k], b = terms[length_ - k].conjugate();
      const Number even = a + b, odd = ((b - a) * halves_[k].conjugate()).turned();
      terms[k] = even + odd, terms[length_ - k] = (even - odd).conjugate();
    }
  }

  FourierKind kind_;
  bool is_halved_;
  std::size_t length_;  // of the complex line
  fft::FourStep<T> smooth_;
  std::vector<Number> halves_, chirp_, filter_;
};

}  // namespace weft::inline WEFT_ABI::detail
