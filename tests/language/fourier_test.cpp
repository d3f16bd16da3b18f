// Fourier transforms, against their definition.
#include <numbers>
#include <weft/fft.hpp>

#include "support/test.hpp"

namespace {

using Wave = std::complex<double>;

/// Along the middle axis.
Array<Wave, Dims<3>> transform_by_loops(const Array<Wave, Dims<3>>& xs) {
  Array<Wave, Dims<3>> result(xs.extents());
  const i64 n = xs.extent(1);
  const i64 inner = xs.extent(2);
  for (i64 cell = 0; cell != xs.size(); ++cell) {
    const i64 k = cell / inner % n;
    for (i64 j = 0; j != n; ++j)
      result.data()[cell] +=
          xs.data()[cell + (j - k) * inner] *
          std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(j * k % n) / static_cast<double>(n));
  }
  return result;
}

template <class T, class U>
double largest_gap(const Array<T, Dims<3>>& got, const Array<U, Dims<3>>& wanted) {
  REQUIRE(got.extents() == wanted.extents());
  double gap = 0;
  for (i64 k = 0; k != got.size(); ++k) {
    const double own = std::abs(Wave(got.data()[k]) - Wave(wanted.data()[k]));
    gap = own <= gap ? gap : std::isnan(own) ? Limits<double>::infinity() : own;
  }
  return gap;
}

}  // namespace

TEST_CASE("transforms of any length agree with their definition, and their inverses undo them", "[libraries]") {
  for (const auto& [outer, n, inner] : std::vector<std::array<i64, 3>>{
           {0, 4, 2}, {2, 1, 1}, {3, 2, 1}, {1, 15, 19}, {2, 64, 3}, {2, 101, 1}, {3, 6, 35}}) {
    CAPTURE(outer, n, inner);
    const auto real_part = use(random_values<double>(outer * n * inner, -9, 9), extents(outer, n, inner));
    const auto xs = complex(real_part, reverse(real_part, axis<1>) + 1);
    CHECK(largest_gap(run(fft(xs, axis<1>)), transform_by_loops(run(xs))) < 1e-11);
    CHECK(largest_gap(run(ifft(fft(xs, axis<1>), axis<-2>)), run(xs)) < 1e-12);
    const auto half_spectrum = rfft(cast<float>(real_part), axis<1>);
    CHECK(largest_gap(run(half_spectrum), run(slice(fft(real_part, axis<1>), all, range(0, n / 2 + 1), all))) < 1e-4);
    CHECK(largest_gap(run(irfft(half_spectrum, n, axis<1>)), run(real_part)) < 1e-5);
  }
}

TEST_CASE("irfft cuts or fills its input, and ignores the parts that must be zero") {
  const auto spectrum = use({Wave(4, 9), Wave(0, 2), Wave(4, 9), Wave(5, 5)});
  CHECK(text(irfft(spectrum, 4)) == "[2, -1, 2, 1]");
  CHECK(text(irfft(slice(spectrum, range(0, 1)), 4)) == "[1, 1, 1, 1]");
  CHECK_ERROR(ShapeError, "at least one point, but it has 0", run(irfft(spectrum, 0)));
  CHECK_ERROR(ShapeError, "at least one point", run(fft(iota(0))));
}

TEST_CASE("a transform works in vmap and in a loop") {
  const auto m = use(random_values<double>(12, -9, 9), extents(3, 4));
  CHECK(run(vmap(m, [](auto row) { return fft(row); })) == run(fft(m)));
  CHECK(run(maximum(abs(iterate(2, m, [](auto xs) { return irfft(rfft(xs) * 2, 4); }) - 4 * m))).value() < 1e-12);
}

TEST_CASE("every radix, and every shape of a line's matrix, gives the definition", "[libraries]") {
  for (const i64 n : {7, 12, 33, 61, 67, 96, 134, 250, 512}) {
    CAPTURE(n);
    const auto xs = use(random_values<double>(2 * n, -9, 9), extents(2, n, 1));
    const auto wanted = transform_by_loops(run(complex(xs, xs * 0)));
    CHECK(largest_gap(run(fft(xs, axis<1>)), wanted) < 1e-10);
    CHECK(largest_gap(run(fft(cast<float>(xs), axis<1>)), wanted) < 1e-3);
    CHECK(largest_gap(run(irfft(rfft(xs, axis<1>), n, axis<1>)), run(xs)) < 1e-12);
  }
}
