// It runs where any search for a compiler or for NVRTC would fail, so each answer comes from the executable's kernels.
#include <atomic>
#include <cstdlib>
#include <new>

#include "programs.hpp"
#include "support/test.hpp"

namespace {

std::atomic<std::size_t> allocations{0};

std::vector<float> eighths(i64 count, unsigned seed = 1) {
  std::vector<float> values = random_values<float>(count, -4, 4, seed);
  for (float& value : values) value /= 8;
  return values;
}

Array<float, Dims<2>> matrix(i64 rows, i64 columns) { return {Dims<2>(rows, columns), eighths(rows * columns)}; }

/// Compares a compiled function with `reference`, within the rounding of totals and of math functions.
template <class F, class... X>
void check_close(F f, const X&... arguments) {
  const auto got = download(synchronize(compile(f)(arguments...)));
  const auto wanted = download(synchronize(compile(device("reference"), f)(arguments...)));
  REQUIRE(got.extents() == wanted.extents());
  CHECK(std::ranges::equal(got, wanted, [](float a, float b) { return std::abs(a - b) <= 1e-4F * (1 + std::abs(b)); }));
}

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* const memory = std::malloc(bytes != 0 ? bytes : 1)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

TEST_CASE("a precompiled map serves any length and alignment, with the same bits") {
  const auto program = compile(shipped::saxpy);
  const std::vector<float> x = eighths(50'000);
  std::vector<float> out(x.size());
  for (const i64 count : awkward_sizes) {
    const auto part = [&](auto& all, std::size_t first) {
      return std::span(all).subspan(first, static_cast<std::size_t>(count));
    };
    program.run_into(part(out, 3), 0.1F, part(x, 1), part(x, 2));
    const auto wanted = run(device("reference"), shipped::saxpy(0.1F, use(part(x, 1)), use(part(x, 2))));
    CHECK(first_difference(part(out, 3), wanted) == -1);
  }
}

TEST_CASE("structs are converted by the host where their kernels were not rehearsed") {
  std::vector<shipped::Pixel> pixels{{1, 2, 3}, {4, 5, 6}};
  compile(shipped::swap_ends).run_into(pixels, pixels);
  CHECK(pixels == std::vector<shipped::Pixel>{{3, 2, 1}, {6, 5, 4}});
}

TEST_CASE("precompiled products, folds, loops and gradients serve any shape") {
  for (const auto& [rows, terms, columns] :
       {std::array<i64, 3>{1, 1, 1}, {3, 0, 2}, {37, 70, 5}, {2, 5, 1100}, {4100, 3, 3}, {128, 128, 128}}) {
    CAPTURE(rows, terms, columns);
    check_close(shipped::attend, matrix(rows, terms), matrix(terms, columns));
    check_close(shipped::slope, matrix(rows, terms), eighths(terms));
    check_close(shipped::diffuse, rows < 100 ? 70 : 3, matrix(rows, columns));
  }
}

TEST_CASE("precompiled filters, sorts and scans serve any length, and keep their faults") {
  const auto program = compile(shipped::sift);
  for (const i64 count : {0, 5, 700, 20'001}) {
    const std::vector<int> x = random_values<int>(count, -999, 999);
    auto [sorted, totals] = synchronize(program(x));
    CHECK(std::tuple(download(sorted), download(totals)) == run(device("reference"), shipped::sift(use(x))));
  }
  const auto saxpy = compile(shipped::saxpy);
  CHECK_ERROR(ShapeError, "[2] and [3]", synchronize(saxpy(1, eighths(2), eighths(3))));
}

TEST_CASE("a rehearsal precompiles expressions, options and hand-written kernels") {
  CHECK(run(Options{.contract = true}, shipped::contracted(use(std::vector{2.0F, 3.0F}))).to_vector() ==
        std::vector{5.0F, 10.0F});
  CHECK(text(shipped::by_hand(use(std::vector{1, 2}))) == "[7, 2]");
}

TEST_CASE("a program that is not precompiled says what it lacks") {
  const char* const missing = default_device().kind() == DeviceKind::cpu ? "WEFT_CXX" : "NVRTC";
  CHECK_ERROR(DeviceError, missing, run(use({1.0, 2.0}) * 3));
  CHECK_ERROR(DeviceError, missing, run(Options{.fast_math = true}, shipped::contracted(use(eighths(2)))));
}

TEST_CASE("on cpu, a warm run_into allocates nothing") {
  if (default_device().kind() != DeviceKind::cpu) return;
  const auto saxpy = compile(shipped::saxpy);
  const auto attend = compile(shipped::attend);
  const std::vector<float> x = eighths(1000);
  const Array<float, Dims<2>> square = matrix(20, 20);
  std::vector<float> out(x.size());
  std::size_t before = 0;
  for (int call = 0; call != 4; ++call) {
    before = allocations;
    saxpy.run_into(out, 2, x, x);
    attend.run_into(std::span(out).first(20), square, square);
  }
  const std::size_t made = allocations - before;
  CHECK(made == 0);
}
