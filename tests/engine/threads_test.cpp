#include <thread>

#include "support/test.hpp"

TEST_CASE("threads share a device, buffers and a program") {
  const Device gpu = default_device();
  const Buffer<int> shared = upload(gpu, std::vector<int>(3000, 1));
  const auto scaled_sum = compile(gpu, [](Exp<int> k, Acc<int> xs) { return sum(k * xs); });
  const auto expression = sum(use(shared));
  const StreamPool pool(gpu, 2);
  std::vector<i64> totals(8);
  std::vector<Buffer<int>> to_free;
  std::vector<std::thread> threads;
  for (std::size_t t = 0; t != totals.size(); ++t) to_free.push_back(upload(gpu, {1}));
  for (std::size_t t = 0; t != totals.size(); ++t) {
    threads.emplace_back([&, t] {
      release(std::move(to_free[t]));
      const Stream own = t % 4 == 0 ? Stream(gpu) : t % 4 == 1 ? default_stream(gpu) : pool.lease();
      for (int k = 0; k != 10; ++k) totals[t] += run(own, use(scaled_sum(own, k, shared)) + expression).value();
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(totals == std::vector<i64>(8, 55 * 3000));
}
