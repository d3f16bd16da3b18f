// The transform of one line as those of the columns and then of the rows of a matrix, as in Bailey's "FFTs in external
// or hierarchical memory" (1990). Both kinds go a vector of lines at a time, and each such group stays in cache.
#pragma once

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "weft/libraries/butterflies.hpp"

namespace weft::inline WEFT_ABI::detail::fft {

enum class Sign : std::uint8_t { forward, inverse };

template <class T>
class FourStep {
 public:
  /// `points` is 1, or has radices.
  explicit FourStep(std::size_t points) : down_(rows_for(points)), across_(points / down_.points()) {
    const std::size_t rows = down_.points();
    twiddles_.resize(groups(across_.points()) * rows);
    // Each twiddle is a product of two that are known in double, since a sine for each would take longer than a run.
    std::vector<Complex<double>> coarse(across_.points()), fine(rows);
    for (std::size_t k = 0; k != coarse.size(); ++k) coarse[k] = clockwise<double>(k * rows, points);
    for (std::size_t k = 0; k != rows; ++k) fine[k] = clockwise<double>(k, points);
    for (std::size_t column = 0; column != coarse.size(); ++column) {
      for (std::size_t row = 0; row != rows; ++row) {
        const Complex<double> twiddle = coarse[row * column / rows] * fine[row * column % rows];
        Twiddles& place = twiddles_[column / width * rows + row];
        place.real[column % width] = static_cast<T>(twiddle.real);
        place.imaginary[column % width] = static_cast<T>(twiddle.imaginary);
      }
    }
  }

  [[nodiscard]] std::size_t points() const { return down_.points() * across_.points(); }
  [[nodiscard]] std::size_t work_bytes() const {
    return (groups(down_.points()) * pitch() + (batch + 1) * line_room()) * sizeof(Pack<T>);
  }

  /// `to` may be `from`. Up to 64 bytes past the one are read, and past the other overwritten. It does not scale.
  void run(const Complex<T>* from, Complex<T>* to, Sign sign, void* work) const {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) return run_with_avx2(from, to, sign, work);
#endif
    run_inlined(from, to, sign, work);
  }

 private:
  static constexpr std::size_t width = lanes<T>;
  static constexpr std::size_t batch = 4;  // groups of lines that are moved together, so as to use several cache lines
  using Vector = typename VectorOf<T>::type;
  struct Twiddles {
    T real[width], imaginary[width];
  };

  static std::size_t groups(std::size_t lines) { return (lines + width - 1) / width; }

  /// Of the shapes that leave the fewest lanes idle, the squarest.
  static std::size_t rows_for(std::size_t points) {
    const auto packs = [&](std::size_t rows) { return groups(rows) * (points / rows) + groups(points / rows) * rows; };
    std::size_t best = 1;
    for (std::size_t rows = 2; rows * rows <= points; ++rows) {
      if (points % rows == 0 && packs(rows) <= packs(best) + packs(best) / 32) best = rows;
    }
    return best;
  }

  // Odd sizes keep lines in different sets of the cache.
  [[nodiscard]] std::size_t pitch() const { return groups(across_.points()) * width + 1; }
  [[nodiscard]] std::size_t line_room() const { return std::max(pitch(), groups(down_.points()) * width + 1); }

  /// The lanes of `a` and `b` take turns in the first half of them, and then in the second.
  template <std::size_t... K>
  [[gnu::always_inline]] static Pack<T> zip(const Vector& a, const Vector& b, std::index_sequence<K...> /*lanes*/) {
    return {__builtin_shufflevector(a, b, (K % 2 * width + K / 2)...),
            __builtin_shufflevector(a, b, (K % 2 * width + (K + width) / 2)...)};
  }

  template <std::size_t... K>
  [[gnu::always_inline]] static Pack<T> unzip(const Vector& a, const Vector& b, std::index_sequence<K...> /*lanes*/) {
    return {__builtin_shufflevector(a, b, (2 * K)...), __builtin_shufflevector(a, b, (2 * K + 1)...)};
  }

  /// Exchanges the blocks of `Size` lanes that are off the diagonal, and then the smaller ones.
  template <std::size_t Size, std::size_t... K>
  [[gnu::always_inline]] static void transpose(Vector (&rows)[width], std::index_sequence<K...> all) {
#pragma GCC unroll 8
    for (std::size_t pair = 0; pair != width / 2; ++pair) {
      Vector &a = rows[pair / Size * 2 * Size + pair % Size], &b = (&a)[Size];
      const Vector upper = __builtin_shufflevector(a, b, ((K & Size) != 0 ? K - Size + width : K)...);
      b = __builtin_shufflevector(a, b, ((K & Size) != 0 ? K + width : K + Size)...);
      a = upper;
    }
    if constexpr (Size > 1) transpose<Size / 2>(rows, all);
  }

#ifdef __x86_64__
  [[gnu::target("avx2")]] void run_with_avx2(const Complex<T>* from, Complex<T>* to, Sign sign, void* work) const {
    run_inlined(from, to, sign, work);
  }
#endif

  /// An inverse transform is the forward one with the real and imaginary parts exchanged.
  [[gnu::always_inline]] void run_inlined(const Complex<T>* from, Complex<T>* to, Sign sign, void* work) const {
    constexpr std::make_index_sequence<width> all;
    const std::size_t rows = down_.points();
    const std::size_t columns = across_.points();
    const std::size_t room = line_room();
    auto* const lines = static_cast<Pack<T>*>(work);
    Pack<T>* const middle = lines + (batch + 1) * room;
    for (std::size_t first = 0; first < groups(columns); first += batch) {
      const std::size_t count = std::min(batch, groups(columns) - first);
      for (std::size_t row = 0; row != rows; ++row) {
        for (std::size_t k = 0; k != count; ++k) {
          Vector a, b;
          std::memcpy(&a, from + row * columns + (first + k) * width, sizeof a);
          std::memcpy(&b, from + row * columns + (first + k) * width + width / 2, sizeof b);
          const Pack<T> parts = unzip(a, b, all);
          lines[k * room + row] = sign == Sign::forward ? parts : Pack<T>{parts.imaginary, parts.real};
        }
      }
      for (std::size_t k = 0; k != count; ++k)
        turn(down_.run(lines + k * room, lines + batch * room), first + k, middle);
    }
    // The idle lanes of the last group spill into the next column, which the first group then overwrites.
    for (std::size_t end = groups(rows); end != 0;) {
      const std::size_t count = std::min(batch, end);
      const Pack<T>* results[batch];
      end -= count;
      for (std::size_t k = 0; k != count; ++k) results[k] = across_.run(middle + (end + k) * pitch(), lines + k * room);
      for (std::size_t column = 0; column != columns; ++column) {
        for (std::size_t k = 0; k != count; ++k) {
          const Pack<T>& own = results[k][column];
          const Pack<T> mixed =
              sign == Sign::forward ? zip(own.real, own.imaginary, all) : zip(own.imaginary, own.real, all);
          std::memcpy(static_cast<void*>(to + column * rows + (end + k) * width), &mixed.real, sizeof(Vector));
          std::memcpy(static_cast<void*>(to + column * rows + (end + k) * width + width / 2), &mixed.imaginary,
                      sizeof(Vector));
        }
      }
    }
  }

  /// Applies the twiddles to a group of columns, and stores them so that lanes are rows.
  [[gnu::always_inline]] void turn(const Pack<T>* line, std::size_t group, Pack<T>* middle) const {
    const std::size_t rows = down_.points();
    for (std::size_t first = 0; first < rows; first += width) {
      Vector reals[width], imaginaries[width];
#pragma GCC unroll 8
      for (std::size_t k = 0; k != width; ++k) {
        const std::size_t row = std::min(first + k, rows - 1);
        Pack<T> twiddle;
        std::memcpy(&twiddle.real, twiddles_[group * rows + row].real, sizeof(Vector));
        std::memcpy(&twiddle.imaginary, twiddles_[group * rows + row].imaginary, sizeof(Vector));
        const Pack<T> product = line[row] * twiddle;
        reals[k] = product.real, imaginaries[k] = product.imaginary;
      }
      transpose<width / 2>(reals, std::make_index_sequence<width>());
      transpose<width / 2>(imaginaries, std::make_index_sequence<width>());
#pragma GCC unroll 8
      for (std::size_t k = 0; k != width; ++k)
        middle[first / width * pitch() + group * width + k] = {reals[k], imaginaries[k]};
    }
  }

  Butterflies<T> down_, across_;
  std::vector<Twiddles> twiddles_;  // by group of columns, and then by row
};

}  // namespace weft::inline WEFT_ABI::detail::fft
