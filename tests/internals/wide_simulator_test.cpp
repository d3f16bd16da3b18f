// The schedules on a simulated GPU with as many multiprocessors as a real one: folds in hundreds of parts, and chains
// of tiles that are hundreds deep. Small tiles reach those depths with few elements.
#include <cstdlib>

#include "internals/graphs.hpp"
#include "weft/core/tunings.hpp"

namespace {

Device wide_simulator(int seed) {
  ::setenv("WEFT_SIMULATOR_MULTIPROCESSORS", "132", 1);
  const Device wide = device(fmt::format("simulator:{}", seed));
  ::unsetenv("WEFT_SIMULATOR_MULTIPROCESSORS");
  Tunings& tunings = tunings_of(*wide.weft_state());
  tunings.threads = 64;
  tunings.fold_items = tunings.scan_items = tunings.filter_items = tunings.segment_items = tunings.sort_items = 1;
  return wide;
}

/// The most blocks that any kernel of the program has.
template <class P>
std::int64_t most_blocks(const Device& on, const P& program) {
  const std::string steps = explain(on, program).text;
  std::int64_t most = 0;
  for (std::size_t at = 0; (at = steps.find(", in ", at)) != std::string::npos; ++at)
    most = std::max<std::int64_t>(most, std::stoll(steps.substr(at + 5)));
  return most;
}

}  // namespace

TEST_CASE("deep look-backs and folds in many parts are right, and have no race") {
  const Runtime fresh;
  const Device wide = wide_simulator(GENERATE(101, 102));
  REQUIRE(wide.info().processors == 132);
  const auto check = [&](const auto& program) {
    CHECK(most_blocks(wide, program) > 128);
    CHECK(first_difference(run(wide, program), run(device("reference"), program)) == -1);
  };
  const auto maps = use(random_affines(40'003));
  const auto numbers = use(random_values<i32>(40'003, 0, 255));
  check(fold1(maps, compose));
  check(sum(numbers));
  check(scanl1(maps, compose));
  check(scanl1(reshape(slice(maps, range(0, 40'002)), extents(13'334, 3)), compose, axis<0>));
  check(filter(numbers, [](auto x) { return x % 3 == 0; }));
  check(fold_seg(maps, use({1, 0, 30'000, 10'002}), Affine{1, 0}, compose));
  check(sort(cast<u8>(numbers)));
}

TEST_CASE("a bad number of multiprocessors is named") {
  ::setenv("WEFT_SIMULATOR_MULTIPROCESSORS", "0", 1);
  CHECK_ERROR(DeviceError, "WEFT_SIMULATOR_MULTIPROCESSORS is \"0\"", device("simulator:103"));
  ::unsetenv("WEFT_SIMULATOR_MULTIPROCESSORS");
}
