// The limits and long runs. The test is run under caps on memory and time.
#include <ctime>
#include <fstream>
#include <weft/autodiff.hpp>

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

/// An array of the highest rank.
Acc<float, Dims<8>> with_eight_axes(const Acc<float>& xs) {
  return reshape(xs, extents(1, 1, 1, 1, 1, 1, 1, xs.size()));
}

double processor_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

}  // namespace

/// The refusal must name the limit, and come before much work is done.
#define CHECK_REFUSED(expected, ...)                \
  do {                                              \
    const double start = processor_seconds();       \
    CHECK_ERROR(LimitError, expected, __VA_ARGS__); \
    CHECK(processor_seconds() - start < 5);         \
  } while (false)

TEST_CASE("past each limit, the refusal names it and the device stays usable") {
  const auto xs = use({1, 2, 3});
  CHECK_REFUSED("2^56", run(iota(i64{1} << 57)));
  CHECK_ERROR(OutOfMemory, "no room for 8796093022208 bytes", run(iota(i64{1} << 40)));
  CHECK_REFUSED("65 scalars is past the limit of 64",
                run(fold1(fill(3, wide_element(std::make_index_sequence<65>())), [](auto, auto b) { return b; })));
  CHECK_REFUSED("more than 100000 operations", run(map(xs, [](Exp<int> x) {
                  for (int k = 0; k != 300'000; ++k) x = x * x + x;
                  return x;
                })));
  CHECK_REFUSED("past the limit of 512", run(map(xs, [](Exp<int> x) {
                  for (int k = 0; k != 600; ++k) x += the(use({k}, extents()));
                  return x;
                })));
  CHECK_REFUSED("more than 256 separate guards", run(map(xs, [](Exp<int> x) {
                  const Exp<int> risky = 100 / x;
                  Exp<int> total;
                  for (int k = 0; k != 2000; ++k) total += cond(x == k, risky, 0);
                  return total;
                })));
  const Acc<int> shared = compute(100 / xs);
  Acc<int> guarded = xs;
  for (int k = 0; k != 2000; ++k) guarded = guarded + acond(xs.size() == k, shared, xs);
  CHECK_REFUSED("more than 256 separate guards", run(guarded));
  // A map that cannot fail needs no guards.
  Acc<int> chosen = xs;
  for (int k = 0; k != 300; ++k) chosen = chosen + acond(xs.size() == k, xs * 3, xs * 0);
  CHECK(run(chosen) == run(xs * 4));
  CHECK_REFUSED("a sort has 4294967297 rows", run(sort(fill(extents((i64{1} << 32) + 1, 100'000), 1))));
  Acc<int> nested = xs;
  for (int k = 0; k != 50'000; ++k) nested = acond(xs.size() > k, nested + 1, xs);
  CHECK_REFUSED("nested more than 1000 deep", run(nested));
  CHECK(text(sum(xs)) == "6");
}

TEST_CASE("guards do not count if the array is needed outside them too") {
  const Acc<int> shared = compute(100 / use({1, 2}));
  Acc<int> total = shared * 2;
  for (int k = 0; k != 300; ++k) total = acond(shared.size() == k, total + shared, total);
  CHECK(text(total) == "[300, 150]");
}

TEST_CASE("whatever needs a ninth axis is refused") {
  const Acc<float> xs = use({1.F, 2.F});
  const Acc<float, Dims<2>> rows = use({1.F, 2.F}, extents(2, 1));
  CHECK_REFUSED("vmap needs an array of rank 9",
                vmap(rows, [](const Acc<float>& row) { return flatten(with_eight_axes(row) + 1); }));
  CHECK_REFUSED("the gradient of a loop needs an array of rank 9", grad(xs, [](const Acc<float>& at) {
                  return sum(flatten(iterate(3, with_eight_axes(at), [](auto now) { return sin(now); })));
                }));
  CHECK_REFUSED("the derivative of a scalar loop needs an array of rank 9", grad(xs, [](const Acc<float>& at) {
                  const auto looped = [](Exp<float> x) { return for_loop(3, x, [](auto, auto y) { return sin(y); }); };
                  return sum(flatten(map(with_eight_axes(at), looped)));
                }));
}

TEST_CASE("in a vmap, an element is two scalars narrower if its seed depends on the row") {
  const auto fold_rows = [](auto element) {
    return run(vmap(use({1, 2}, extents(2, 1)), [&](const Acc<int>& row) {
      const auto seed = std::apply([&](auto... k) { return std::tuple((row(0) + k)...); }, element);
      return map(fold(fill(3, element), seed, [](auto a, auto) { return a; }), [](auto all) { return get<61>(all); });
    }));
  };
  CHECK(fold_rows(wide_element(std::make_index_sequence<62>())).to_vector() == std::vector{62, 63});
  CHECK_REFUSED("past the limit of 64", fold_rows(wide_element(std::make_index_sequence<63>())));
}

TEST_CASE("a hand-written kernel is refused before its arrays or its threads are made") {
  const auto launched = [](const std::function<void(Out<int>)>& body) {
    return synchronize(launch(default_device(), Launch1D<1, 1>{}, kernel("large", body), fill(1, 0)));
  };
  CHECK_REFUSED("local arrays", launched([](Out<int> out) { out(0) = local_array<int>(1 << 30)(0); }));
  CHECK_REFUSED("shared memory", launched([](Out<int> out) { out(0) = shared_array<int>(1 << 30)(0); }));
  CHECK_REFUSED("from 1 to 1024", run(Options{.block_size = 1025}, iota(1)));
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
  CHECK_REFUSED("nested more than 1000 deep", run(nest(use({1}), 1001)));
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
