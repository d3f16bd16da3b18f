// The cuda back end against the driver double, with each call failing in turn.
#include <weft/fft.hpp>

#include "cuda/double.hpp"

namespace {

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
  const Buffer<u8> large = upload(other, std::vector<u8>(3 << 20));
  auto picked = launch(other, gather(use(xs), use({1, 2, 3})));
  auto sums = launch(gpu, scanl1(use(std::move(xs)), std::plus{}));
  const auto program = five_kernels(gpu);
  const Buffer<int> small = upload(gpu, {1, 2});
  for (int call = 0; call != 4; ++call) discard(program(small));
  i64 total = -6;
  const StreamPool pool(gpu, 1);
  {
    const ReadAccess access(other, small);
    release(wrap_memory(gpu, access.data(), extents(2)));
  }
  Scheduler scheduler;
  for (int task = 0; task != 3; ++task) scheduler.spawn(add_product(pool, total));
  scheduler.run();
  return total +
         run(gpu, sum(filter(use(picked), [](auto x) { return x > 0; })) + cast<i64>(slice(use(sums), 2999))).value();
}

}  // namespace

TEST_CASE("a failure at any driver call is a typed error and leaks nothing") {
  const Double driver;
  const Setting small_workspaces("DOUBLE_CAPABILITY", "80");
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

TEST_CASE("matmul goes through cuBLAS, unless the caller holds every handle") {
  const Double driver;
  const Runtime runtime;
  const auto product = matmul(use({1.0, 2.0}, extents(1, 2)), use({3.0, 4.0, 5.0, 6.0}, extents(2, 2)));
  REQUIRE(text(product) == "[[13, 16]]");  // The first use tries the library with a product of its own.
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

TEST_CASE("whatever else takes device memory makes the pool give up its cache too") {
  const Double driver;
  const Runtime runtime;
  const Device gpu = default_device();
  const Buffer<int> small = upload(gpu, {1, 2});
  const auto program = five_kernels(gpu);
  REQUIRE(download(synchronize(program(small)))(0) == 7);
  const auto cache_all_that_is_free = [&] {
    driver.leave_memory(1 << 30);
    release(upload(gpu, std::vector<u8>(1 << 20)));
    driver.leave_memory(0);
  };
  cache_all_that_is_free();
  SECTION("a module") { CHECK(text(use(small) * 3) == "[3, 6]"); }
  SECTION("a graph") {
    const long before = driver.graph_launches();
    for (int call = 0; call != 20; ++call) CHECK(download(synchronize(program(small)))(0) == 7);
    CHECK(driver.graph_launches() > before);
  }
  SECTION("a cuBLAS handle") { CHECK(BlasHandle(default_stream(gpu)).native() != nullptr); }
  CHECK(gpu.statistics().bytes_cached < 1 << 20);

  gpu.trim();
  driver.leave_memory(1024);
  CHECK_ERROR(OutOfMemory, "cuModuleLoadData failed on cuda:0", run(use(small) - 1));
  driver.leave_memory(1 << 30);
  CHECK(text(use(small) - 1) == "[0, 1]");
}

TEST_CASE("memory of one GPU is not wrapped on another") {
  const Double driver;
  const Runtime runtime;
  const Setting two_gpus("DOUBLE_CAPABILITY", "90 80");
  const Device second = device("cuda:1");
  Buffer<int> xs = upload(second, {1, 2});
  const WriteAccess access(default_stream(second), xs);
  CHECK_ERROR(DeviceError, "on cuda:0: they are in the memory of cuda:1",
              wrap_memory(device("cuda:0"), access.data(), extents(2)));
  CHECK(run(second, sum(use(wrap_memory(second, access.data(), extents(2))))).value() == 3);
}

TEST_CASE("a library that has dropped the GPU is passed over") {
  const Double driver;
  const Runtime runtime;
  const Setting dropped("DOUBLE_LIBRARIES_FROM", "100");
  const long before = driver.products();
  CHECK(text(matmul(use({1.0, 2.0}, extents(1, 2)), use({3.0, 4.0, 5.0, 6.0}, extents(2, 2)))) == "[[13, 16]]");
  CHECK(driver.products() == before);
  CHECK(text(real(rfft(use({1.F, 2.F})))) == "[3, -1]");
}

TEST_CASE("cuBLAS is given no batches that overlap") {
  const Double driver;
  const Runtime runtime;
  for (const i64 length : {16, 128}) {
    const auto heads = [&](unsigned seed) {
      return use(random_values<float>(length * 2 * 8, -4, 4, seed), extents(length, 2, 8));
    };
    const long before = driver.products();
    check_against_reference(einsum<"thd,shd->hts">(heads(1), heads(2)));
    CHECK((driver.products() > before + 1) == (length == 128));  // A large product repays copies of its operands.
  }
}

TEST_CASE("copies between GPUs are right, whatever becomes of peer access") {
  const Double driver;
  const Runtime runtime;
  const Setting two_gpus("DOUBLE_CAPABILITY", "90 90");
  const auto [name, value] = GENERATE(std::pair("DOUBLE_PEER_LOSES", "1"), std::pair("DOUBLE_PEER_STATUS", "217"));
  const Setting peers(name, value);
  const auto shifted = roll(use(random_values<int>(1 << 15, 0, 1000)), 1);
  CHECK(first_difference(run(device_group({device("cuda:0"), device("cuda:1")}), shifted),
                         run(device("reference"), shifted)) == -1);
}
