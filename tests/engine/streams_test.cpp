#include "support/test.hpp"

namespace {

Task<i64> total_on(Stream stream, int count) { co_return download(co_await launch(stream, sum(iota(count)))).value(); }

Task<> report_total(StreamPool pool, int count, std::vector<i64>& totals) {
  const Stream stream = co_await pool.acquire();
  const i64 total = co_await total_on(stream, count);
  co_await stream.completion();
  totals.push_back(total);
}

}  // namespace

TEST_CASE("a checked launch computes its items, and refuses others before it launches") {
  const Stream stream(default_device());
  using Tile = Launch1D<3000, 100>;
  STATIC_REQUIRE(Tile{}.grid() == 30);
  const Buffer<int, Extents<3000>> a = upload(stream, std::vector<int>(3000, 2));
  Buffer<int, Extents<3000>, Budget<12'000>> sums = synchronize(launch(stream, Tile{}, use(a) + use(a)));
  CHECK(download(sums).to_vector() == std::vector<int>(3000, 4));
  CHECK(download(synchronize(launch(stream, Launch1D(3, 1), iota(3)))).to_vector() == std::vector<i64>{0, 1, 2});
  CHECK(explain(Options{.block_size = 100}, use(a) + 1).cuda_source.find("__launch_bounds__(100)") !=
        std::string::npos);

  const u64 launched = default_device().statistics().kernels_launched;
  CHECK_ERROR(ShapeError, "3000 items cannot compute extents [2999]", launch(stream, Tile{}, compute(iota(2999)) + 1));
  CHECK(default_device().statistics().kernels_launched == launched);
  CHECK_ERROR(LimitError, "has no items", Launch1D(0, 1));
  CHECK_ERROR(LimitError, "has no threads", Launch1D(4, 0));
  CHECK_ERROR(LimitError, "4 items in blocks of 256", Launch1D<dyn, 256>(4));
  CHECK_ERROR(LimitError, "1024 threads", Launch1D(5000, 2000));
  CHECK_ERROR(LimitError, "2^31 - 1 blocks", Launch1D(i64{1} << 40, 2));
  CHECK_ERROR(LimitError, "-1 threads", run(Options{.block_size = -1}, iota(1)));
  CHECK_ERROR(LimitError, "12 bytes exceeds its budget of 8",
              Buffer<int, Dims<1>, Budget<8>>(upload(stream, {1, 2, 3})));
  STATIC_REQUIRE(!std::is_copy_constructible_v<Buffer<int>> && !std::is_copy_assignable_v<Pending<Buffer<int>>>);
}

TEST_CASE("a completion orders one stream after another") {
  const Stream first(default_device());
  const Stream second(default_device());
  discard(launch(first, iota(5000)));
  const Completion done = first.completion();
  second.wait(done);
  second.synchronize();
  CHECK(done.ready());
  Stream(device("reference")).wait(done);
}

TEST_CASE("a pool lends a stream again only when its last copy has gone and its work is done") {
  const StreamPool pool(default_device(), 1);
  std::optional<Stream> lease = pool.try_lease();
  REQUIRE(lease);
  std::optional<Stream> copy = lease;
  discard(launch(*lease, iota(5000)));
  const Completion done = lease->completion();
  lease.reset();
  CHECK(!pool.try_lease());
  copy.reset();
  if (default_device().kind() == DeviceKind::simulator && is_one_device()) CHECK(!pool.try_lease());
  const Stream again = pool.lease();
  CHECK(done.ready());
  CHECK_ERROR(LimitError, "at least 1 stream", StreamPool(default_device(), 0));
}

TEST_CASE("tasks get their streams first come first served, and an error spares the others") {
  const StreamPool pool(default_device(), 2);
  std::vector<i64> totals;
  Scheduler scheduler;
  for (const int count : {5, 4, -1, 3, 2}) scheduler.spawn(report_total(pool, count, totals));
  CHECK_ERROR(ShapeError, "[-1]", scheduler.run());
  CHECK(totals == std::vector<i64>{10, 6, 3, 1});
}

TEST_CASE("a buffer has many readers or one writer", "[one_device]") {
  const Stream stream(default_device());
  Buffer<int> xs = upload(stream, {1, 2});
  {
    const ReadAccess first(stream, xs);
    const ReadAccess second(stream, xs);
    CHECK(first.data() == second.data());
    CHECK(text(use(xs)) == "[1, 2]");
    CHECK_ERROR(LifetimeError, "cannot be written while a ReadAccess", WriteAccess(stream, xs));
  }
  {
    const WriteAccess writer(stream, xs);
    CHECK_ERROR(LifetimeError, "while a WriteAccess", ReadAccess(stream, xs));
    CHECK_ERROR(LifetimeError, "while a WriteAccess", run(use(xs) + 1));
    CHECK_ERROR(LifetimeError, "while a WriteAccess", download(xs));
  }
  CHECK(text(use(xs)) == "[1, 2]");
}

TEST_CASE("constant memory is wrapped, and never written") {
  const Device host = device("reference");
  static const std::array<int, 3> data{1, 2, 3};
  Buffer<int> xs = wrap_memory(host, data.data(), extents(3));
  CHECK(ReadAccess(default_stream(host), xs).data() == data.data());
  CHECK_ERROR(Error, "read-only", WriteAccess(default_stream(host), xs));
  // NOLINTNEXTLINE(bugprone-use-after-move): the macro names its argument twice, and evaluates it once.
  CHECK(run(host, update(use(std::move(xs)), 0, 7)).to_vector() == std::vector{7, 2, 3});
}

TEST_CASE("the host's memory is wrapped and written without a copy") {
  const Device host = device("reference");
  auto data = std::make_shared<std::vector<int>>(std::vector{1, 2, 3});
  const std::weak_ptr<std::vector<int>> watched = data;
  Buffer<int> xs = wrap_memory(host, data->data(), extents(3), data);
  WriteAccess(default_stream(host), xs).data()[0] = 7;
  CHECK(std::exchange(data, nullptr)->front() == 7);
  const Array<int> result = run(host, use(std::move(xs)) + 1);
  CHECK(result.to_vector() == std::vector{8, 3, 4});
  CHECK(watched.expired());
  CHECK_ERROR(DeviceError, "null or misaligned", wrap_memory(host, static_cast<int*>(nullptr), extents(3)));
  CHECK_ERROR(DeviceError, "no native streams", wrap_stream(host, nullptr));
  CHECK_ERROR(DeviceError, "no cuBLAS", BlasHandle(default_stream(host)));
}

TEMPLATE_TEST_CASE("matmul agrees with a host loop", "", float, double, i64) {
  for (const auto& [m, k, n] : {std::tuple(0, 3, 2), {2, 0, 3}, {1, 1, 1}, {17, 40, 33}}) {
    CAPTURE(m, k, n);
    const Array<TestType, Dims<2>> a(extents(m, k), random_values<TestType>(m * k, -9, 9));
    const Array<TestType, Dims<2>> b(extents(k, n), random_values<TestType>(k * n, -9, 9));
    Array<TestType, Dims<2>> wanted(extents(m, n));
    for (int term = 0; term != m * n * k; ++term)
      wanted(term / k / n, term / k % n) += 2 * a(term / k / n, term % k) * b(term % k, term / k % n);
    CHECK(run(matmul(use(a) * 2, use(b))) == wanted);
  }
  CHECK_ERROR(ShapeError, "matrices [2, 3] and [2, 3]",
              run(matmul(fill(extents(2, 3), TestType(1)), fill(extents(2, 3), TestType(1)))));
}

namespace {

Task<> hold(Stream lease, int& finished) {
  co_await lease.completion();
  ++finished;
}

Task<> spawn_holders(Scheduler& scheduler, StreamPool pool, int& finished) {
  for (int k = 0; k != 5; ++k) scheduler.spawn(hold(co_await pool.acquire(), finished));
  Task<> first = hold(co_await pool.acquire(), finished);
  Task<> second = hold(co_await pool.acquire(), finished);
  co_await first;
  co_await second;
  co_await hold(co_await pool.acquire(), finished);
}

Task<int> depth_of(int depth) {
  if (depth == 0) co_return 0;
  co_return 1 + co_await depth_of(depth - 1);
}

Task<> await_many(int& total) {
  for (int k = 0; k != 100'000; ++k) total += co_await depth_of(1);
  total += co_await depth_of(200'000);
}

}  // namespace

TEST_CASE("a task gives up its parameters when it ends") {
  Scheduler scheduler;
  int finished = 0;
  scheduler.spawn(spawn_holders(scheduler, StreamPool(default_device(), 2), finished));
  scheduler.run();
  CHECK(finished == 8);
}

TEST_CASE("awaiting does not use the stack, in a loop or in depth") {
  Scheduler scheduler;
  int total = 0;
  scheduler.spawn(await_many(total));
  scheduler.run();
  CHECK(total == 300'000);
}

TEST_CASE("streams that come and go strand no memory") {
  const Device on = default_device();
  const Buffer<i64> xs = upload(on, {i64{1}, i64{2}});
  const auto held_after = [&](int streams) {
    for (int k = 0; k != streams; ++k) {
      static_cast<void>(run(Stream(on), use(xs) + k));
      discard(launch(Stream(on), use(xs) + k));
    }
    return on.statistics().bytes_in_use + on.statistics().bytes_cached;
  };
  on.trim();
  const std::size_t held = held_after(100);
  CHECK(held_after(100) == held);
}
