// The caller's own memory: run_into, download_into, and structs and images that are read where they lie.
#include <sys/mman.h>
#include <unistd.h>

#include "support/test.hpp"

namespace host_memory_test {

using Pixel = std::array<u8, 3>;

struct Mixed {
  bool is_set;
  double weight;
  i16 count;
  half level;
  float x;
  bool operator==(const Mixed&) const = default;
};
WEFT_RECORD(Mixed, is_set, weight, count, level, x)

inline constexpr auto is_even = [](auto v) { return v % 2 == 0; };
inline constexpr auto swap_ends = [](auto pixel) { return Exp<Pixel>(pixel[2], pixel[1], pixel[0]); };

inline std::vector<Pixel> random_pixels(i64 count) {
  std::vector<Pixel> pixels;
  for (const u32 bits : random_values<u32>(count, 0, 0xffffff))
    pixels.push_back({u8(bits), u8(bits >> 8), u8(bits >> 16)});
  return pixels;
}

/// Elements that end where a page begins which may not be touched.
template <class T>
class Guarded {
 public:
  explicit Guarded(std::size_t count) : bytes_((count * sizeof(T) / page + 2) * page) {
    first_ =
        static_cast<std::byte*>(::mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    ::mprotect(first_ + bytes_ - page, page, PROT_NONE);
    elements = {reinterpret_cast<T*>(first_ + bytes_ - page) - count, count};
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { ::munmap(first_, bytes_); }

  std::span<T> elements;

 private:
  static inline const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));

  std::size_t bytes_;
  std::byte* first_;
};

TEST_CASE("run_into fills a range, an Array or a tuple of them") {
  const std::vector<int> x{1, 2, 3, 4, 5, 6};
  std::vector<int> flat(6);
  run_into(flat, borrow(x, Dims<2>(2, 3)) * 2);
  CHECK(flat == std::vector{2, 4, 6, 8, 10, 12});

  Array<int, Dims<2>> turned(Dims<2>(3, 2));
  std::array<i64, 1> total{};
  run_into(std::tie(turned, total), std::tuple(transpose(borrow(x, Dims<2>(2, 3))), sum(borrow(x))));
  CHECK(turned.to_vector() == std::vector{1, 4, 2, 5, 3, 6});
  CHECK(total[0] == 21);

  std::vector<std::vector<int>> both(2, std::vector<int>(6));
  const auto same = borrow(x) + 1;
  run_into(default_stream(default_device()), both, std::vector{same, same});
  CHECK(both == std::vector(2, std::vector{2, 3, 4, 5, 6, 7}));

  std::vector<int> kept(3);
  run_into(kept, filter(borrow(x), is_even) + 1);
  CHECK(kept == std::vector{3, 5, 7});
  run_into(std::span<int>(), borrow(std::span(x).first(0)) + 1);
}

TEST_CASE("a destination of the wrong size is refused before anything is written") {
  const std::vector<int> x{1, 2, 3, 4, 5, 6};
  std::vector<int> right(6, -1);
  std::vector<int> wrong(5, -1);
  Array<int, Dims<2>> misshapen(Dims<2>(3, 2));
  const auto grid = borrow(x, Dims<2>(2, 3));
  CHECK_ERROR(ShapeError, "extents [6] does not fit a destination of [5]",
              run_into(std::tie(right, wrong), std::tuple(borrow(x) + 1, scanl1(borrow(x), std::plus{}))));
  CHECK_ERROR(ShapeError, "extents [2, 3] does not fit a destination of [3, 2]", run_into(misshapen, grid + 1));
  CHECK_ERROR(
      ShapeError, "extents [2, 3] does not fit a destination of [2, 2]",
      run_into(std::tuple(std::span(right), Pitched(wrong.data(), 2, 2, 12)), std::tuple(borrow(x) + 1, grid + 1)));
  CHECK_ERROR(ShapeError, "extents [3] does not fit a destination of [5]",
              run_into(wrong, filter(borrow(x), is_even) + 1));
  CHECK_ERROR(ShapeError, "2 results, but was given 1",
              run_into(std::array{std::span(right)}, std::vector{borrow(x), borrow(x)}));
  CHECK(right == std::vector(6, -1));
  CHECK(wrong == std::vector(5, -1));
  CHECK(misshapen.to_vector() == std::vector(6, 0));
  CHECK_ERROR(ShapeError, "cannot be 7 bytes apart", Pitched(right.data(), 2, 2, 7));
  CHECK_ERROR(ArithmeticError, "division by zero", run_into(right, 1 / (borrow(x) - 2)));
}

TEST_CASE("a destination may overlap the inputs") {
  const std::vector<int> first = random_values<int>(1000, 0, 99);
  std::vector<int> x = first;
  std::vector<int> y(1000, 7);
  run_into(x, reverse(borrow(x)));
  CHECK(std::equal(x.begin(), x.end(), first.rbegin()));

  x = first;
  run_into(std::span(x).subspan(1), borrow(std::span(x).first(999)));
  CHECK(std::ranges::equal(std::span(x).subspan(1), std::span(first).first(999)));

  x = first;
  run_into(std::tie(x, y), std::tuple(borrow(y), borrow(x)));
  CHECK(x == std::vector(1000, 7));
  CHECK(y == first);
}

TEST_CASE("structs are read and written as they lie, up to their last byte") {
  const auto program = compile([](const Acc<Pixel>& pixels) { return map(pixels, swap_ends); });
  for (const i64 count : {0, 1, 65, 4099}) {
    CAPTURE(count);
    std::vector<Pixel> wanted = random_pixels(count);
    const Guarded<Pixel> in(wanted.size());
    const Guarded<Pixel> out(wanted.size());
    std::ranges::copy(wanted, in.elements.begin());
    program.run_into(out.elements, in.elements);
    run_into(in.elements, map(borrow(out.elements), swap_ends));
    CHECK(std::ranges::equal(in.elements, wanted));
    for (Pixel& pixel : wanted) std::swap(pixel[0], pixel[2]);
    CHECK(std::ranges::equal(out.elements, wanted));
  }
}

TEST_CASE("an element may have padding, fields of any types, and any length") {
  const std::vector<Mixed> records{{true, 0.1, -3, half(0.5F), 2}, {false, -1e300, 32000, half(-2.0F), -0.25F}};
  std::vector<Mixed> changed(2);
  const auto change = [](auto r) { return Exp<Mixed>(!r.is_set, r.weight * 2, r.count + i16{1}, -r.level, r.x + 1); };
  run_into(changed, map(borrow(records), change));
  CHECK(changed == std::vector<Mixed>{{false, 0.2, -2, half(-0.5F), 3}, {true, -2e300, 32001, half(2.0F), 0.75F}});

  const std::vector<std::tuple<u8, i32>> pairs{{1, -2}, {255, 4}};
  std::vector<std::tuple<u8, i32>> copied(2);
  run_into(copied, reverse(borrow(pairs)));
  CHECK(copied == std::vector{pairs[1], pairs[0]});

  using Long = std::array<i16, 17>;
  std::vector<Long> longs(2);
  std::vector<Long> turned(2);
  longs[0][16] = 5;
  compile([](const Acc<Long>& x) { return reverse(x); }).run_into(turned, longs);
  CHECK(turned == std::vector{longs[1], longs[0]});
}

TEST_CASE("a pitched image is read and written in place, and its gaps are left alone") {
  const auto program = compile([](const Acc<Pixel, Dims<2>>& image) { return map(image, swap_ends); });
  for (const auto& [rows, columns] : {std::pair<i64, i64>{3, 5}, {70, 61}, {0, 4}}) {
    CAPTURE(rows, columns);
    const i64 pitch = columns * 3 + 2;
    const std::vector<u8> in = random_values<u8>(rows * pitch, 0, 255);
    std::vector<u8> wanted(in.size(), 9);
    for (i64 k = 0; k != rows * columns * 3; ++k)
      wanted.begin()[k / (columns * 3) * pitch + k % (columns * 3)] =
          in.begin()[k / (columns * 3) * pitch + k % (columns * 3) + 2 - k % 3 * 2];
    const Pitched from(reinterpret_cast<const Pixel*>(in.data()), rows, columns, pitch);
    std::vector<u8> out(in.size(), 9);
    const Pitched to(reinterpret_cast<Pixel*>(out.data()), rows, columns, pitch);
    program.run_into(to, from);
    CHECK(out == wanted);
    std::ranges::fill(out, 9);
    run_into(Options{.fuse = false}, to, map(borrow(from), swap_ends));
    CHECK(out == wanted);
  }

  std::vector<int> square{1, 2, -1, 3, 4, -1};
  const Pitched view(square.data(), 2, 2, 12);
  run_into(view, transpose(borrow(view)));
  CHECK(square == std::vector{1, 3, -1, 2, 4, -1});
}

TEST_CASE("what is costly is computed once from a pitched image, as from any other") {
  if (!runs_kernels() || !is_one_device()) return;
  const std::vector<float> cells(std::size_t{300} * 400);
  const auto stores_it = [](const Acc<float, Dims<2>>& image) {
    const auto costly = exp(sin(image)) / tanh(image);
    return explain(default_device(), std::tuple(scanl1(costly, std::plus{}), scanr1(costly, std::plus{})))
               .temporary_bytes != 0;
  };
  CHECK(stores_it(borrow(cells, Dims<2>(300, 400))));
  CHECK(stores_it(borrow(Pitched(cells.data(), 300, 390, 1600))));
}

TEST_CASE("download_into copies a buffer to the caller's memory") {
  const std::vector<Pixel> pixels = random_pixels(6);
  auto buffer = upload(default_device(), pixels, Dims<2>(2, 3));
  std::vector<Pixel> flat(6);
  download_into(flat, buffer);
  CHECK(flat == pixels);
  std::vector<Pixel> wide(8);
  download_into(Pitched(wide.data(), 2, 3, 12), buffer);
  CHECK(wide == std::vector<Pixel>{pixels[0], pixels[1], pixels[2], {}, pixels[3], pixels[4], pixels[5], {}});
  CHECK_ERROR(ShapeError, "does not fit a destination of [8]", download_into(wide, buffer));
  release(std::move(buffer));
}

TEST_CASE("on cpu, a result that goes to the caller takes none of the device's memory") {
  if (default_device().kind() != DeviceKind::cpu || !is_one_device()) return;
  const std::vector<Pixel> pixels = random_pixels(200'000);
  std::vector<Pixel> swapped(pixels.size());
  const std::vector<float> x(120'000, 1);
  std::vector<float> doubled(x.size());
  default_device().trim();
  const std::size_t before = default_device().statistics().peak_bytes_in_use;
  run_into(swapped, map(borrow(pixels), swap_ends));
  run_into(Pitched(swapped.data(), 300, 400, 1500), map(borrow(Pitched(pixels.data(), 300, 400, 1203)), swap_ends));
  run_into(doubled, reshape(compute(borrow(x) * 2), Dims<2>(300, 400)));
  CHECK(default_device().statistics().peak_bytes_in_use - before < 4096);
}

}  // namespace host_memory_test
