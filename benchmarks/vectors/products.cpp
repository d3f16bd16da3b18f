// Products of matrices and vectors.
#include "vectors/rows.hpp"

void products() {
  static constexpr Index n = 2048;
  const Input<Byte> packed(n * n / 2, 0, 256, 6);
  const Input<float> xs(n, 0, 1, 7);
  const auto weights = reshape(packed.array, extents(n, n / 2));
  row<float>(
      "A matrix of 4-bit weights by a vector", n, 1,
      [&] {
        return sum(generate(extents(n, n),
                            [&](auto i, auto j) {
                              return cast<float>((cast<int>(weights(i, j / 2)) >> (cast<int>(j % 2) * 4) & 15) - 7) *
                                     xs.array(j);
                            }),
                   axis<1>);
      },
      [w = packed.at, x = xs.at](Index r, float* out) {
        float total = 0;
#pragma omp simd reduction(+ : total)
        for (Index j = 0; j < n / 2; ++j) {
          const int pair = w[r * n / 2 + j];
          total += static_cast<float>((pair & 15) - 7) * x[2 * j] + static_cast<float>((pair >> 4) - 7) * x[2 * j + 1];
        }
        *out = total;
      });

  constexpr Index rows = 1 << 14, width = 32;
  const Input<int> lengths(rows, 1, 32, 8);
  std::vector<int> ends(rows + 1);
  std::partial_sum(lengths.values.begin(), lengths.values.end(), ends.begin() + 1);
  const Input<int> columns(ends.back(), 0, rows, 9);
  const Input<float> entries(ends.back(), 0, 1, 10), dense(rows * width, 0, 1, 11);
  const auto offsets = stored(use(ends));
  const auto by_rows = [e = ends.data(), c = columns.at, a = entries.at, b = dense.at](Index r, float* __restrict out) {
    std::fill_n(out, width, 0.F);
    for (int k = e[r]; k != e[r + 1]; ++k)
      for (Index j = 0; j != width; ++j) out[j] += a[k] * b[c[k] * width + j];
  };
  row<float>(
      "A sparse matrix by 32 columns, by `for_loop`", rows, width,
      [&, starts = use(offsets), right = reshape(dense.array, extents(rows, width))] {
        return generate(extents(rows, width), [&](auto i, auto j) {
          return for_loop(starts(i), starts(i + 1), 0.F,
                          [&](auto k, auto total) { return total + entries.array(k) * right(columns.array(k), j); });
        });
      },
      by_rows);
  row<float>(
      "The same by `fold_seg`", rows, width,
      [&, right = reshape(dense.array, extents(rows, width))] {
        const auto terms = generate(extents(width, entries.array.size()),
                                    [&](auto j, auto k) { return entries.array(k) * right(columns.array(k), j); });
        return transpose(fold_seg(terms, lengths.array, 0.F, std::plus{}));
      },
      by_rows);
}

/// These two have other programs of weft's as their peers.
void narrow_products() {
  constexpr Index n = 4096;
  const Input<std::int8_t> bytes(n * n, -128, 128, 19);
  const Input<Byte> packed(n * n / 2, 0, 256, 20);
  const Input<float> floats(side * side, 0, 1, 21), xs(n, 0, 1, 22);
  const auto a = reshape(slice(bytes.array, range(0, side * side)), extents(side, side));
  const auto b = reshape(floats.array, extents(side, side));
  pair(
      "An `int8` matrix product, over one in `float`", [&] { release(stored(matmul(a, a))); },
      [&] { release(stored(matmul(b, b))); });
  const auto weights = reshape(packed.array, extents(n, n / 2));
  const auto unpacked = generate(extents(n, n), [&](auto i, auto j) {
    return cast<float>((cast<int>(weights(i, j / 2)) >> (cast<int>(j % 2) * 4) & 15) - 7);
  });
  pair(
      "4-bit weights by a vector, over 8-bit ones", [&] { release(stored(matmul(unpacked, xs.array))); },
      [&] { release(stored(matmul(cast<float>(reshape(bytes.array, extents(n, n))), xs.array))); });
}
