// Runs the tests on the device that WEFT_DEVICE names. A device that does not open is a failure, except for `cuda` on a
// machine with no GPU, which is a skip.
#define CATCH_CONFIG_RUNNER
#include <cstdio>
#include <exception>

#include "support/catch.hpp"
#include "support/groups.hpp"
#include "weft/backends/backends.hpp"

/// A driver that is named stands in for a GPU, and so must work.
static bool asks_for_absent_gpu() try {
  using weft::detail::environment;
  return environment("WEFT_DEVICE").value_or("").starts_with("cuda") && !environment("WEFT_CUDA_DRIVER") &&
         weft::detail::cuda::device_count() == 0;
} catch (const weft::DeviceError& error) {
  return !weft::detail::cuda::hides_a_gpu(error);
}

int main(int argc, char** argv) {
  constexpr int skipped = 77;
  try {
    use_group_if_asked();
    std::printf("device: %s\n", weft::default_device().info().model.c_str());
  } catch (const std::exception& error) {
    const bool skips = asks_for_absent_gpu();
    std::printf("%s: %s\n", skips ? "skipped" : "failed", error.what());
    return skips ? skipped : 1;
  }
  return Catch::Session().run(argc, argv) == 0 ? 0 : 1;
}
