// Gives the real NVRTC every kernel in a folder, for sm_75 and sm_90, and reads the PTX of saxpy and dot.
#include <fmt/format.h>

#include <atomic>
#include <filesystem>
#include <future>
#include <vector>
#include <weft/weft.hpp>

#include "weft/backends/cuda/nvrtc.hpp"

namespace {

using weft::detail::cuda::Nvrtc;

void expect(bool ok, const std::string& what) {
  if (!ok) throw std::runtime_error(what);
}

void check_ptx(const Nvrtc& nvrtc, const char* name, const weft::Report& report) {
  const std::string ptx = nvrtc.compile(report.cuda_source, {90, true}, {});
  const auto has = [&](const char* text) { return ptx.find(text) != std::string::npos; };
  expect(has("ld.global.v4.") || has("ld.global.nc.v4."), fmt::format("{} has no 128-bit load:\n{}", name, ptx));
  expect(!has(".local"), fmt::format("{} uses local memory:\n{}", name, ptx));
  expect(!has("fma.rn"), fmt::format("{} contracts its arithmetic:\n{}", name, ptx));
}

std::size_t compile_all(const Nvrtc& nvrtc, const std::filesystem::path& folder) {
  const std::vector<std::filesystem::path> paths{std::filesystem::directory_iterator(folder), {}};
  expect(!paths.empty(), "the suite left no kernels to compile");
  std::atomic<std::size_t> next{0};
  const auto work = [&] {
    for (std::size_t k = next++; k < paths.size(); k = next++) {
      for (const int architecture : {75, 90}) {
        try {
          expect(nvrtc.compile(*weft::detail::read_file(paths[k]), {architecture, false}, {}).starts_with("\177ELF"),
                 "not a CUBIN");
        } catch (const std::exception& error) {
          expect(false, fmt::format("{}: {}", paths[k].native(), error.what()));
        }
      }
    }
  };
  std::vector<std::future<void>> workers(std::thread::hardware_concurrency());
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
  return paths.size();
}

}  // namespace

int main(int argc, char** argv) {
  std::optional<Nvrtc> nvrtc;
  try {
    nvrtc.emplace(13000);
    const auto xs = weft::use(std::vector<float>(1 << 20));
    const auto ys = weft::use(std::vector<float>(1 << 20));
    check_ptx(*nvrtc, "saxpy", weft::explain(2.F * xs + ys));
    check_ptx(*nvrtc, "dot", weft::explain(weft::sum(xs * ys)));
    if (argc > 1)
      fmt::print("NVRTC {} compiled {} kernels for sm_75 and sm_90\n", nvrtc->version(), compile_all(*nvrtc, argv[1]));
    return 0;
  } catch (const std::exception& error) {
    std::puts(error.what());
    constexpr int skipped = 77;
    return nvrtc || weft::detail::environment("WEFT_REQUIRE_TOOLKIT") ? 1 : skipped;
  }
}
