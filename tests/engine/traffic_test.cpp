// Holds each workload of the benchmark suite to what the simulator can count.
#include "../benchmarks/programs.hpp"
#include "support/test.hpp"

namespace {

/// `floor` is the bytes that must move. Coalesced accesses use at least `1 / scatter` of each sector that they touch.
template <class S>
void hold(const char* workload, const S& program, std::size_t kernels, double floor, double scatter = 1.1) {
  CAPTURE(workload);
  CHECK(explain(program).kernels == kernels);
  const Traffic before = default_device().statistics().traffic;
  run(program);
  const Traffic after = default_device().statistics().traffic;
  const auto counted = [&](u64 Traffic::*what) { return static_cast<double>(after.*what - before.*what); };
  CHECK(counted(&Traffic::moved_bytes) <= 1.1 * floor);
  CHECK(32 * counted(&Traffic::transactions) <= scatter * std::max(floor, counted(&Traffic::requested_bytes)));
  CHECK(counted(&Traffic::bank_conflicts) <= 0.05 * counted(&Traffic::shared_accesses));
}

}  // namespace

TEST_CASE("each workload moves little more than it must", "[.counted]") {
  constexpr i64 side = 1024;
  constexpr i64 n = side * side;  // four times the simulator's cache
  constexpr double bytes = 4 * n;
  const auto uniform = [&](unsigned seed) {
    std::vector<float> numbers = random_values<float>(n, 1, 1000, seed);
    for (float& number : numbers) number /= 1000;
    return numbers;
  };
  const auto x = use(upload(default_device(), uniform(1)));
  const auto y = use(upload(default_device(), uniform(2)));
  const auto part = [&](const Acc<float>& of, i64 k, i64 size) { return slice(of, range(k * size, (k + 1) * size)); };
  const auto square = reshape(x, extents(side, side));

  hold("saxpy", programs::saxpy(x, y), 1, 3 * bytes);
  hold("Black-Scholes", programs::black_scholes(part(y, 0, n / 4), part(y, 1, n / 4), part(y, 2, n / 4)), 1,
       1.25 * bytes);
  hold("dot", programs::dot(x, y), 1, 2 * bytes);
  hold("stats", programs::stats(x), 1, bytes);
  hold("row sums", programs::row_sums(reshape(x, extents(n / 16, 16))), 1, bytes * 17 / 16);
  hold("column sums", programs::column_sums(square), 1, bytes);
  hold("softmax", programs::softmax(reshape(x, extents(n / 4096, 4096))), 1, 2 * bytes);
  hold("scan", programs::scan(x), 1, 2 * bytes);
  hold("map, scan, map", programs::map_scan_map(x), 1, 2 * bytes);
  hold("filter", programs::filter(x), 1, 1.5 * bytes, 1.2);
  hold("histogram, one key", programs::histogram(use(std::vector<int>(n))), 2, bytes);
  for (const int length : {4, 64, 4096, 1 << 19}) {
    CAPTURE(length);
    hold("segments", programs::segment_sums(x, use(run(cast<int>(iota(n / length + 1) * length)))), 1,
         bytes + 2 * bytes / length, 1.7);  // each tile searches the bounds
  }
  hold("transpose", transpose(square), 1, 2 * bytes);
  hold("heat", programs::heat(square), 1, 2 * bytes, 2);
  hold("heat, 4 steps", iterate(4, square, programs::heat), 1, 2 * bytes, 1.5);
  hold("n-body", programs::nbody(part(y, 0, 512), part(y, 1, 512), part(y, 2, 512), part(y, 3, 512)), 1, 7 * 4 * 512);
}
