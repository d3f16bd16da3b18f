#include "support/test.hpp"

namespace {

std::size_t occurrences(const std::string& source, std::string_view word) {
  std::size_t count = 0;
  for (std::size_t at = source.find(word); at != std::string::npos; at = source.find(word, at + 1)) ++count;
  return count;
}

Acc<float> floats(i64 n) { return use(random_values<float>(n, 1, 9)); }

}  // namespace

TEST_CASE("producers fuse into every consumer, and maps onto results") {
  const auto xs = floats(1000);
  const auto ys = exp(reverse(xs) * 2);
  CHECK(cost(ys + 1) == one_pass);
  CHECK(cost(sqrt(sum(ys))) == one_pass);
  CHECK(cost(scanl1(ys, std::plus{}) / 2) == one_pass);
  CHECK(cost(scanl_total(ys, 0, std::plus{})) == one_pass);
  CHECK(cost(scanl1(reshape(ys, extents(10, 100)), std::plus{})) == one_pass);
  CHECK(cost(filter(ys, [](auto y) { return y > 3; })) == one_pass);
  CHECK(cost(sum(stencil(xs * 2, boundary::wrap, [](auto s) { return s(-1) + s(1); }))) == one_pass);
  CHECK(cost(fold_seg(ys, offsets(use({0, 1000})), 0, std::plus{}) + 1) == one_pass);
  CHECK(cost(histogram(cast<int>(ys), 16)) == std::pair<std::size_t, std::size_t>(2, 0));
}

TEST_CASE("siblings share a kernel") {
  const auto xs = floats(1000);
  CHECK(cost(minimum(xs), maximum(xs), mean(xs), sum(xs * xs)) == one_pass);
  CHECK(cost(exp(xs) + 1, exp(xs) - 1) == one_pass);
}

TEST_CASE("all pairs are never stored") {
  const auto xs = floats(500);
  const auto pull = rsqrt(abs(replicate(xs, 500, all) - replicate(xs, all, 500)) + 1);
  CHECK(cost(sum(pull, axis<1>), maximum(pull, axis<1>)) == one_pass);
}

TEST_CASE("compute is a barrier, and fusion can be turned off") {
  const auto xs = floats(1000);
  CHECK(cost(sum(compute(xs * 2))) == std::pair<std::size_t, std::size_t>(2, 4000));
  CHECK(explain(Options{.fuse = false}, xs * 2 + 1).kernels == 2);
  CHECK(explain(iota(the(sum(cast<int>(xs))))).host_syncs == 1);
}

TEST_CASE("costly work is not repeated") {
  const auto squares =
      map(use({2, 3}), [](auto x) { return for_loop(x, 0, [&](auto, auto total) { return total + x; }); });
  const auto sums = sum(replicate(squares, all, 1000), axis<1>);
  CHECK(text(sums) == "[4000, 9000]");
  CHECK(cost(sums) == std::pair<std::size_t, std::size_t>(2, 8));

  const auto ys = exp(floats(1000));
  CHECK(occurrences(explain(ys * ys + ys).cuda_source, "expf") == occurrences(explain(ys).cuda_source, "expf"));
  // One exponential takes a GPU less time than a store and a load do, and six take more.
  CHECK(cost(ys / sum(ys)) == std::pair<std::size_t, std::size_t>(2, 4));
  const auto tower = exp(exp(exp(exp(exp(ys)))));
  const std::string two_kernels = explain(tower / sum(tower)).cuda_source;
  CHECK(occurrences(two_kernels, "__global__") == 2);
  CHECK(two_kernels.rfind("expf") < two_kernels.rfind("__global__"));
}

TEST_CASE("a value that is used twice in each of many rounds stays small") {
  const auto grown = map(use<u32>({1}), [](auto start) {
    const auto round = [](auto x) { return x * x + x + 1; };
    return round(round(round(round(round(round(round(round(start))))))));
  });
  u32 wanted = 1;
  for (int round = 0; round != 8; ++round) wanted = wanted * wanted + wanted + 1;
  CHECK(run(grown)(0) == wanted);
  CHECK(explain(grown).cuda_source.size() < 30'000);
}

TEST_CASE("checks that the launch's values prove are removed") {
  const auto xs = floats(1000);
  const auto checks = [](const auto& program) { return occurrences(explain(program).cuda_source, "weft_fault("); };
  CHECK(checks(generate(999, [&](auto i) { return xs(i + 1) - xs(i / 2); })) == 0);
  CHECK(checks(gather(xs, use<u8>({1, 2}))) == 0);
  CHECK(checks(unit(for_loop(xs.size(), 0.F, [&](auto i, auto total) { return total + xs(i); }))) == 0);
  CHECK(checks(generate(1000, [&](auto i) { return xs(i + 1) - xs(i / 2); })) > 0);
  CHECK(run(generate(999, [&](auto i) { return xs(i + 1); }))(998) == run(xs)(999));
  CHECK_ERROR(IndexError, "[1000]", run(generate(1000, [&](auto i) { return xs(i + 1); })));
}

TEST_CASE("values and sizes are arguments, so a sweep compiles once") {
  const auto square = [](int k) { return run(sum(k * use(std::vector<int>(static_cast<std::size_t>(k), 1)))).value(); };
  square(1);
  const u64 compiled = default_device().statistics().kernels_compiled;
  for (int k = 1; k <= 100; ++k) CHECK(square(k) == k * k);
  if (is_one_device()) CHECK(default_device().statistics().kernels_compiled == compiled);
  CHECK(occurrences(explain(iota(4) * 12345).cuda_source, "12345") == 0);
  CHECK(occurrences(explain(iota(4) * lit<12345>).cuda_source, "12345") > 0);
}

TEST_CASE("a deep expression is planned, printed, run and destroyed") {
  const int depth = default_device().kind() == DeviceKind::cpu ? 200'000 : 5'000;
  Acc<int> xs = use({0});
  for (int k = 0; k != depth; ++k) xs = xs + 1;
  const u64 compiled = default_device().statistics().kernels_compiled;
  CHECK(run(xs)(0) == depth);
  if (is_one_device()) CHECK(default_device().statistics().kernels_compiled - compiled <= 3);
  CHECK(fmt::format("{}", explain(xs)).starts_with("kernels: "));
}

TEST_CASE("a function may hold more host values than a launch can pass") {
  const auto total = map(use({0.F}), [](auto x) {
    for (int k = 1; k <= 600; ++k) x += static_cast<float>(k);
    return x;
  });
  CHECK(run(total)(0) == 180'300);
}
