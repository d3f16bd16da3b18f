// Holds random pipelines, as stages on the default kind of device, against `reference`.
// Usage: weft_fuzz_pipelines COUNT [FIRST_SEED].
#include "pipelines.hpp"

#include <cstdio>

namespace {

using namespace pipelines;

/// What is wrong, or an empty string.
std::string judge(const Device& on, std::uint64_t seed) try {
  const Grid program = (seed % 5 == 4                  ? over_pairs
                        : on.kind() == DeviceKind::cpu ? for_bands
                        : seed % 2 == 0                ? for_tiles
                                                       : with_own_indices)(seed);
  const bool agrees = run(on, program).to_vector() == run(device("reference"), program).to_vector();
  return agrees ? "" : "the results differ\n" + explain(on, program).text;
} catch (const Error& error) {
  return error.what();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: weft_fuzz_pipelines COUNT [FIRST_SEED]");
  const std::uint64_t count = std::stoull(argv[1]);
  const std::uint64_t first = argc > 2 ? std::stoull(argv[2]) : 0;
  const Device on = default_device().kind() == DeviceKind::cpu ? eager_cpu(3) : eager_simulator();
  for (std::uint64_t seed = first; seed != first + count; ++seed) {
    if (const std::string finding = judge(on, seed); !finding.empty())
      return fmt::print("seed {}: {}\n", seed, finding), 1;
  }
  fmt::print("{} pipelines agree on {}\n", count, on.name());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
