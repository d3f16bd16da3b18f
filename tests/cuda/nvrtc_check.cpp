// Gives the real NVRTC every kernel in a folder, for sm_75; the suite as machine code does so for sm_90. With no
// folder, reads what it makes of the workloads.
#include <fmt/format.h>

#include <atomic>
#include <filesystem>
#include <future>
#include <vector>
#include <weft/weft.hpp>

#include "../benchmarks/programs.hpp"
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

/// Holds each kernel to `ptxas -v`: no stack, and so no spills and no local memory.
void check_registers(const Nvrtc& nvrtc, const char* name, const weft::Report& report) {
  const std::array flags{"--gpu-architecture=sm_90", "--fmad=false", "--ptxas-options=-v"};
  void* program = nullptr;
  std::size_t length = 0;
  nvrtc.nvrtcCreateProgram.call(&program, report.cuda_source.c_str(), name, 0, nullptr, nullptr);
  const int status = nvrtc.nvrtcCompileProgram.call(program, flags.size(), flags.data());
  nvrtc.nvrtcGetProgramLogSize.call(program, &length);
  std::string log(length, '\0');
  nvrtc.nvrtcGetProgramLog.call(program, log.data());
  nvrtc.nvrtcDestroyProgram.call(&program);
  expect(status == 0 && log.find(" bytes stack frame") != std::string::npos, log);
  std::string registers;
  for (std::size_t at = 0; (at = log.find(" bytes stack frame", at + 1)) != std::string::npos;)
    expect(log.compare(at - 2, 2, " 0") == 0, fmt::format("{} uses local memory:\n{}", name, log));
  for (std::size_t at = 0; (at = log.find("Used ", at + 1)) != std::string::npos;)
    registers += fmt::format(" {}", std::atoi(&log[at + 5]));
  fmt::print("{}: no local memory; registers{}\n", name, registers);
}

constexpr int side = 1 << 14;
constexpr std::size_t size = std::size_t{side} * side;

/// At the benchmarks' sizes. `explain` never reads the memory, so none of it is touched.
void check_workloads(const Nvrtc& nvrtc) {
  const auto floats = std::make_unique_for_overwrite<float[]>(size);
  const auto integers = std::make_unique_for_overwrite<int[]>(size);
  const auto x = [&](std::size_t count = size) { return weft::use(std::span(floats.get(), count)); };
  const auto keys = [&](std::size_t count) { return weft::use(std::span(integers.get(), count)); };
  const auto matrix = [&](std::size_t columns) { return reshape(x(), weft::extents(size / columns, columns)); };
  const auto check = [&](const char* name, const auto& program) {
    check_registers(nvrtc, name, weft::explain(program));
  };
  check_ptx(nvrtc, "saxpy", weft::explain(programs::saxpy(x(), x())));
  check_ptx(nvrtc, "dot", weft::explain(programs::dot(x(), x())));
  check("saxpy", programs::saxpy(x(), x()));
  check("Black-Scholes", programs::black_scholes(x(), x(), x()));
  check("dot", programs::dot(x(), x()));
  check("stats", programs::stats(x()));
  check("row sums", programs::row_sums(matrix(short_row)));
  check("column sums", programs::column_sums(matrix(side)));
  check("softmax", programs::softmax(matrix(4096)));
  check("scan", programs::scan(x()));
  check("map, scan, map", programs::map_scan_map(x()));
  check("filter", programs::filter(x()));
  check("histogram", programs::histogram(keys(size)));
  check("segments", programs::segment_sums(x(), keys(size / 64)));
  check("transpose", transpose(matrix(side)));
  check("heat", programs::heat(matrix(side)));
  check("heat, 64 steps", programs::heat_steps(matrix(side)));
  check("n-body", programs::nbody(x(1 << 15), x(1 << 15), x(1 << 15), x(1 << 15)));
  check("sort", sort(x()));
}

std::size_t compile_all(const Nvrtc& nvrtc, const std::filesystem::path& folder) {
  const std::vector<std::filesystem::path> paths{std::filesystem::directory_iterator(folder), {}};
  expect(!paths.empty(), "the suite left no kernels to compile");
  std::atomic<std::size_t> next{0};
  const auto work = [&] {
    for (std::size_t k = next++; k < paths.size(); k = next++) {
      try {
        expect(nvrtc.compile(*weft::detail::read_file(paths[k]), {75, false}, {}).starts_with("\177ELF"),
               "not a CUBIN");
      } catch (const std::exception& error) {
        expect(false, fmt::format("{}: {}", paths[k].native(), error.what()));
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
    nvrtc = Nvrtc::find(13000, 90);
    if (argc == 1) check_workloads(*nvrtc);
    if (argc > 1)
      fmt::print("NVRTC {} compiled {} kernels for sm_75\n", nvrtc->version(), compile_all(*nvrtc, argv[1]));
    return 0;
  } catch (const std::exception& error) {
    std::puts(error.what());
    constexpr int skipped = 77;
    return nvrtc || weft::detail::environment("WEFT_REQUIRE_TOOLKIT") ? 1 : skipped;
  }
}
