// A process that runs for long. Each test is run under caps on memory and time, which stand for "time per call stays
// flat": a cost that grew with the calls so far would pass the cap many times over.
#include <fstream>
#include <iterator>

#include "support/test.hpp"

namespace {

struct Footprint {
  i64 resident_pages = 0;
  i64 mappings = 0;

  Footprint() {
    i64 size = 0;
    std::ifstream("/proc/self/statm") >> size >> resident_pages;
    std::ifstream maps("/proc/self/maps");
    mappings = std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  }
};

/// Calls `serve` with each number below `count`. The caches fill and empty in turn, so it is the greatest footprint of
/// the first `warm_up` calls that the rest must keep to.
void check_flat(int warm_up, int count, const std::function<void(int)>& serve) {
  Footprint most;
  for (int k = 0; k != count; ++k) {
    serve(k);
    if (k % (warm_up / 16) != 0) continue;
    const Footprint now;
    CAPTURE(k);
    if (k >= warm_up) {
      REQUIRE(now.resident_pages <= most.resident_pages + most.resident_pages / 4);
      REQUIRE(now.mappings <= most.mappings + most.mappings / 4);
    } else {
      most.resident_pages = std::max(most.resident_pages, now.resident_pages);
      most.mappings = std::max(most.mappings, now.mappings);
    }
  }
}

/// `number` is part of the kernel's text, so each gives another program and another kernel.
Exp<i64> constant(i64 number) { return detail::wrap<i64>({detail::make_index_constant(number)}); }

}  // namespace

TEST_CASE("100,000 streams", "[.][streams]") {
  const Device on = default_device();
  const Buffer<i64> xs = upload(on, {i64{1}, i64{2}});
  check_flat(2000, 100'000, [&](int k) {
    if (k % 2 == 0) return discard(launch(Stream(on), use(xs) + k));
    if (run(Stream(on), use(xs) + k)(1) != k + 2) FAIL("a wrong result");
  });
  CHECK(on.statistics().bytes_cached < 1 << 20);
}

TEST_CASE("100,000 different programs and hand-written kernels", "[.][programs]") {
  const auto add = kernel("add", [](Out<i64> out) { out(0) += named_size("term", 0); });
  const auto kept = compile([](Acc<i64> xs) { return xs * 3; });
  check_flat(4000, 100'000, [&](int k) {
    auto sum = launch(default_device(), Launch1D<1, 1>{}, add.with("term", k), iota(1) + constant(k));
    if (download(synchronize(kept(std::move(sum))))(0) != 6 * k) FAIL("a wrong result");
  });
}

// The launch proves the check that the constant is in, so all these kernels have one text. Each is loaded, but only the
// first is compiled.
TEST_CASE("the kernels of forgotten programs are unloaded", "[.][modules]") {
  const u64 compiled = default_device().statistics().kernels_compiled;
  check_flat(2400, 6000, [](int k) {
    if (run(gather(iota(constant(k + 1)), iota(1)))(0) != 0) FAIL("a wrong result");
  });
  CHECK(default_device().statistics().kernels_compiled - compiled == 6000);
}
