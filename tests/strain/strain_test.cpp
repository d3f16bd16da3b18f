// The limits and long runs. The test is run under caps on memory and time.
#include <fstream>

#include "support/test.hpp"

namespace {

i64 resident_pages() {
  i64 size = 0;
  i64 resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident;
}

template <std::size_t... K>
auto wide_element(std::index_sequence<K...> /*fields*/) {
  return std::tuple(static_cast<int>(K)...);
}

}  // namespace

TEST_CASE("past each limit, the refusal names it and the device stays usable") {
  const auto xs = use({1, 2, 3});
  CHECK_ERROR(LimitError, "2^56", run(iota(i64{1} << 57)));
  CHECK_ERROR(OutOfMemory, "no room for 8796093022208 bytes", run(iota(i64{1} << 40)));
  CHECK_ERROR(LimitError, "65 scalars is past the limit of 64",
              run(fold1(fill(3, wide_element(std::make_index_sequence<65>())), [](auto, auto b) { return b; })));
  CHECK_ERROR(LimitError, "more than 100000 operations", run(map(xs, [](Exp<int> x) {
                for (int k = 0; k != 300'000; ++k) x = x * x + x;
                return x;
              })));
  CHECK_ERROR(LimitError, "past the limit of 512", run(map(xs, [](Exp<int> x) {
                for (int k = 0; k != 600; ++k) x += the(use({k}, extents()));
                return x;
              })));
  CHECK_ERROR(LimitError, "more than 256 separate guards", run(map(xs, [](Exp<int> x) {
                const Exp<int> risky = 100 / x;
                Exp<int> total;
                for (int k = 0; k != 2000; ++k) total += cond(x == k, risky, 0);
                return total;
              })));
  Acc<int> nested = xs;
  for (int k = 0; k != 50'000; ++k) nested = acond(xs.size() > k, nested + 1, xs);
  CHECK_ERROR(LimitError, "nested more than 1000 deep", run(nested));
  CHECK(text(sum(xs)) == "6");
}

TEST_CASE("an element may be as wide as the limit says, in a scan of rows too") {
  const auto rows = fill(extents(2, 3), wide_element(std::make_index_sequence<64>()));
  CHECK(std::get<63>(run(scanl1(rows, [](auto, auto b) { return b; }))(1, 2)) == 63);
}

TEST_CASE("the host's own lack of memory is a typed error") {
  CHECK_ERROR(OutOfMemory, " has no ", run(device("simulator:9"), sum(compute(iota(i64{3} << 26)))));
  CHECK(run(device("simulator:9"), sum(iota(3))).value() == 3);
}

TEST_CASE("loops nest as deep as the limit says") {
  const std::function<Acc<int>(const Acc<int>&, int)> nest = [&](const Acc<int>& xs, int depth) -> Acc<int> {
    return depth == 0 ? xs + 1
                      : iterate(1, xs, [&](const Acc<int>& inner) -> Acc<int> { return nest(inner, depth - 1); });
  };
  CHECK(text(nest(use({1}), 1000)) == "[2]");
  CHECK_ERROR(LimitError, "nested more than 1000 deep", run(nest(use({1}), 1001)));
}

TEST_CASE("memory stays flat over a million launches") {
  const Device on = default_device();
  const auto add = compile([](Exp<int> k, Acc<int> xs) { return xs + k; });
  Buffer<int> state = upload(on, {0});
  const auto advance = [&](int launches) {
    for (int k = 0; k != launches / 2; ++k) state = synchronize(launch(use(add(k, std::move(state))) - (k - 1)));
  };
  advance(20'000);
  const i64 pages = resident_pages();
  const DeviceStatistics before = on.statistics();
  advance(1'000'000);
  const DeviceStatistics after = on.statistics();
  CHECK(download(state)(0) == 510'000);
  CHECK(after.kernels_launched - before.kernels_launched == 1'000'000);
  CHECK(after.bytes_in_use + after.bytes_cached == before.bytes_in_use + before.bytes_cached);
  CHECK(resident_pages() - pages < 64);
}
