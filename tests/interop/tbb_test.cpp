#include "weft/interop/tbb.hpp"

#include <atomic>

#include "support/test.hpp"

TEST_CASE("tasks share a stream pool on oneTBB's threads") {
  const StreamPool pool(default_device(), 3);
  std::atomic<i64> total{0};
  const auto add = [&](int count) -> Task<> {
    const Stream stream = co_await pool.acquire();
    total += download(co_await launch(stream, sum(fill(count, 1)))).value();
  };
  TbbScheduler scheduler;
  for (int count = -1; count <= 100; ++count) scheduler.spawn(add(count));
  CHECK_ERROR(ShapeError, "[-1]", scheduler.run());
  CHECK(total == 5050);
}
