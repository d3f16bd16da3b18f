// The cuda back end against the driver double, with each call failing in turn.
#include <dlfcn.h>

#include "support/test.hpp"
#include "weft/runtime/system.hpp"

namespace {

struct Double {
  Double() {
    void* library = ::dlopen(detail::environment("WEFT_CUDA_DRIVER").value_or("").c_str(), RTLD_NOW);
    detail::load_symbol(library, "double_fail", fail);
    detail::load_symbol(library, "double_live_objects", live_objects);
    detail::load_symbol(library, "double_graph_launches", graph_launches);
    detail::load_symbol(library, "double_products", products);
    detail::load_symbol(library, "cuCtxPushCurrent_v2", push);
    detail::load_symbol(library, "cuCtxPopCurrent_v2", pop);
    detail::load_symbol(library, "cuDevicePrimaryCtxRetain", retain);
    detail::load_symbol(library, "cuDevicePrimaryCtxRelease_v2", release);
    detail::load_symbol(library, "cuStreamCreate", create_stream);
    detail::load_symbol(library, "cuStreamDestroy_v2", destroy_stream);
    detail::load_symbol(library, "cuMemsetD8Async", set_bytes);
    const Runtime forget_open_devices;
  }

  long (*fail)(long later, int status) = nullptr;
  std::size_t (*live_objects)() = nullptr;
  long (*graph_launches)() = nullptr;
  long (*products)() = nullptr;
  int (*push)(void*) = nullptr;
  int (*pop)(void**) = nullptr;
  int (*retain)(void**, int) = nullptr;
  int (*release)(int) = nullptr;
  int (*create_stream)(void**, unsigned) = nullptr;
  int (*destroy_stream)(void*) = nullptr;
  int (*set_bytes)(const void*, unsigned char, std::size_t, void*) = nullptr;
};

Program<Acc<int>(Acc<int>)> five_kernels(const Device& gpu) {
  return compile(gpu, [](Acc<int> xs) { return iterate(5, xs, [](auto now) { return reverse(now) + 1; }); });
}

Task<> add_product(StreamPool pool, i64& total) {
  const Stream stream = co_await pool.acquire();
  const auto ones = fill(extents(2, 2), 1.F);
  total += static_cast<i64>(download(co_await launch(stream, matmul(ones, ones)))(1, 1));
}

/// Touches every kind of driver call, from opening the device to closing it.
i64 whole_life() {
  const Runtime runtime;
  const Device gpu = device("cuda");
  const Stream other(gpu);
  Buffer<int> xs = upload(gpu, std::vector<int>(3000, 2));
  const Buffer<u8> large = upload(other, std::vector<u8>(17 << 20));
  auto picked = launch(other, gather(use(xs), use({1, 2, 3})));
  auto sums = launch(gpu, scanl1(use(std::move(xs)), std::plus{}));
  const auto program = five_kernels(gpu);
  const Buffer<int> small = upload(gpu, {1, 2});
  for (int call = 0; call != 6; ++call) discard(program(small));
  i64 total = -6;
  const StreamPool pool(gpu, 1);
  Scheduler scheduler;
  for (int task = 0; task != 3; ++task) scheduler.spawn(add_product(pool, total));
  scheduler.run();
  return total +
         run(gpu, sum(filter(use(picked), [](auto x) { return x > 0; })) + cast<i64>(slice(use(sums), 2999))).value();
}

}  // namespace

TEST_CASE("a failure at any driver call is a typed error and leaks nothing") {
  const Double driver;
  const long before = driver.fail(-1, 0);
  REQUIRE(whole_life() == 6006);
  const long calls = driver.fail(-1, 0) - before;
  REQUIRE(driver.live_objects() == 0);
  long errors = 0;
  for (long call = 0; call != calls; ++call) {
    CAPTURE(call);
    driver.fail(call, 999);
    try {
      const i64 result = whole_life();
      CHECK(result == 6006);  // the call was one that frees something
    } catch (const DeviceError& error) {
      CHECK(error.code() == 999);
      CHECK(error.call().starts_with("cu"));
      CHECK(error.device() == "cuda:0");
      ++errors;
    }
    REQUIRE(driver.live_objects() == 0);
  }
  driver.fail(-1, 0);
  CHECK(errors > calls / 2);
}

TEST_CASE("the device stays usable after an error, unless the error is sticky") {
  const Double driver;
  const Runtime runtime;
  const auto total = sum(iota(4));
  REQUIRE(text(total) == "6");
  driver.fail(0, 999);
  CHECK_ERROR(DeviceError, "failed on cuda:0", run(total));
  CHECK(text(total) == "6");
  driver.fail(0, 700);
  CHECK_ERROR(DeviceError, "(700)", run(total));
  CHECK_ERROR(DeviceError, "unusable until the process restarts", run(total));
  driver.fail(-1, 0);
}

TEST_CASE("the driver running out of memory makes the pool give up its own") {
  const Double driver;
  const Runtime runtime;
  static_cast<void>(run(iota(5000)));
  REQUIRE(default_device().statistics().bytes_cached > 0);
  driver.fail(0, 2);
  CHECK(run(iota(90'000))(89'999) == 89'999);
  driver.fail(-1, 0);
}

TEST_CASE("a device lives as long as any handle to it") {
  const Double driver;
  std::optional<Buffer<int>> survivor;
  {
    const Runtime runtime;
    survivor = upload(Stream(device("cuda")), {1, 2});
  }
  CHECK(download(*survivor)(1) == 2);
  survivor.reset();
  CHECK(driver.live_objects() == 0);
}

TEST_CASE("a program that repeats itself replays as a graph") {
  const Double driver;
  const Runtime runtime;
  const auto program = five_kernels(default_device());
  const long before = driver.graph_launches();
  for (int call = 0; call != 40; ++call)
    CHECK(download(synchronize(program(std::vector{call, 0}))).to_vector() == std::vector{5, call + 5});
  CHECK(driver.graph_launches() - before > 20);
}

TEST_CASE("matmul goes through cuBLAS, unless the caller holds every handle") {
  const Double driver;
  const Runtime runtime;
  const auto product = matmul(use({1.0, 2.0}, extents(1, 2)), use({3.0, 4.0, 5.0, 6.0}, extents(2, 2)));
  const long before = driver.products();
  CHECK(text(product) == "[[13, 16]]");
  CHECK(driver.products() == before + 1);
  const Stream stream(default_device());
  const std::array held{BlasHandle(stream), BlasHandle(stream), BlasHandle(stream), BlasHandle(stream)};
  CHECK(held[0].native() != held[1].native());
  CHECK(text(product) == "[[13, 16]]");
  CHECK(driver.products() == before + 1);

  Scheduler scheduler;
  scheduler.spawn([](Stream on) -> Task<> { co_await BlasHandle::acquire(on); }(stream));
  CHECK_ERROR(LifetimeError, "1 tasks wait for leases", scheduler.run());
}

TEST_CASE("foreign work on a wrapped stream is ordered with weft's, in the caller's own context") {
  const Double driver;
  void* context = nullptr;
  void* native = nullptr;
  driver.retain(&context, 0);
  driver.push(context);
  driver.create_stream(&native, 1);
  {
    const Runtime runtime;
    const Device gpu = default_device();
    Buffer<u8> bytes = upload(gpu, std::vector<u8>(100, 1));
    auto before = launch(gpu, sum(use(bytes)));
    std::optional<Stream> theirs = wrap_stream(gpu, native);
    CHECK(theirs->native() == native);
    driver.set_bytes(WriteAccess(*theirs, bytes).data(), 2, 100, native);
    {
      const WriteAccess access(*theirs, bytes);
      driver.set_bytes(access.data(), 3, 50, native);
      CHECK(run(gpu, sum(use(wrap_memory(*theirs, access.data() + 49, extents(2))))).value() == 5);
    }
    auto after = launch(*theirs, sum(use(bytes)));
    theirs.reset();
    driver.destroy_stream(native);
    const auto late = download(synchronize(std::move(after))).value();
    const auto early = download(synchronize(std::move(before))).value();
    CHECK(late == 250);
    CHECK(early == 100);
  }
  driver.pop(&context);
  driver.release(0);
  CHECK(driver.live_objects() == 0);
}
