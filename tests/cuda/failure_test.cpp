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
    const Runtime forget_open_devices;
  }

  long (*fail)(long later, int status) = nullptr;
  std::size_t (*live_objects)() = nullptr;
};

/// Touches every kind of driver call, from opening the device to closing it.
i64 whole_life() {
  const Runtime runtime;
  const Device gpu = device("cuda");
  const Stream other(gpu);
  Buffer<int> xs = upload(gpu, std::vector<int>(3000, 2));
  const Buffer<u8> large = upload(other, std::vector<u8>(17 << 20));
  auto picked = launch(other, gather(use(xs), use({1, 2, 3})));
  auto sums = launch(gpu, scanl1(use(std::move(xs)), std::plus{}));
  return run(gpu, sum(filter(use(picked), [](auto x) { return x > 0; })) + cast<i64>(slice(use(sums), 2999))).value();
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
