// Runs the tests on the device that WEFT_DEVICE names. If that does not work here, the run is reported as skipped.
#define CATCH_CONFIG_RUNNER
#include <cstdio>
#include <exception>

#include "support/catch.hpp"
#include "support/groups.hpp"

int main(int argc, char** argv) {
  constexpr int skipped = 77;
  try {
    use_group_if_asked();
    std::printf("device: %s\n", weft::default_device().info().model.c_str());
  } catch (const std::exception& error) {
    std::printf("skipped: %s\n", error.what());
    return skipped;
  }
  return Catch::Session().run(argc, argv) == 0 ? 0 : 1;
}
