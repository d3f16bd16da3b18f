// Gives the real NVRTC every kernel in a folder, for sm_75; the suite as machine code does so for sm_90. With no
// folder, reads what it makes of the workloads. With --schedules, gives it a kernel of each schedule.
#include <fmt/format.h>

#include <atomic>
#include <filesystem>
#include <future>
#include <vector>
#include <weft/weft.hpp>

#include "../benchmarks/programs.hpp"
#include "weft/backends/cuda/nvrtc.hpp"
#include "weft/kernel/print/tensor_prelude.hpp"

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
  const auto x = [&](std::size_t count = size) { return weft::borrow(std::span(floats.get(), count)); };
  const auto keys = [&](std::size_t count) { return weft::borrow(std::span(integers.get(), count)); };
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

/// Programs that between them take every schedule of a GPU, at sizes that no memory is needed for.
std::vector<weft::Report> explain_schedules(const float* floats) {
  using namespace weft;
  const auto x = [&](std::size_t count = size) { return borrow(std::span(floats, count)); };
  const auto matrix = [&](std::size_t columns) { return reshape(x(), extents(size / columns, columns)); };
  const auto keys = cast<int>(x());
  const auto pairs = zip(x(), cast<double>(x()));
  const auto lesser = [](auto a, auto b) { return cond(get<0>(b) < get<0>(a), b, a); };
  const auto in_16_bits = [](const auto& xs) { return max(xs * xs - xs, 1) / xs; };
  const auto rare_helpers = [](auto a, auto n) {
    return std::tuple(hypot(cast<double>(a), 2), fast_div(a, fast_rsqrt(a)), min(a, 2), popc(n) + clz(n) + brev(n),
                      n / (n + 1) + 7 % n);
  };
  const auto small = reshape(x(256), extents(16, 16));
  const auto halves = compute(cast<weft::half>(small));
  const auto by_hand = kernel("by_hand", [](In<float> in, Out<float> out) {
    prefetch_l2(in(0));
    out(0) = in(0);
  });
  return {explain(in_16_bits(cast<weft::half>(x(9))), in_16_bits(cast<weft::bfloat16>(x(9)))),
          explain(zip_with(x(9), cast<int>(x(9)), rare_helpers)),
          explain(transpose(matrix(side))),
          explain(programs::heat(matrix(side))),
          explain(programs::heat_steps(matrix(side))),
          explain(argmax(x())),
          explain(sum(reshape(x(17 << 16), extents(1 << 16, 17)), axis<1>)),
          explain(programs::softmax(matrix(256))),
          explain(programs::softmax(matrix(4 * side))),
          explain(programs::scan(x())),
          explain(cumsum(matrix(side), axis<0>)),
          explain(programs::filter(x())),
          explain(programs::segment_sums(x(), cast<int>(x(size / 64)))),
          explain(histogram(keys, 256)),
          explain(histogram(keys, 20'000)),
          explain(scatter(x(), keys, x(1 << 24), ops::max)),
          explain(scatter(pairs, keys, fill(9, std::tuple(0.F, 0.0)), lesser)),
          explain(sort(x())),
          explain(get<0>(top_k(x(), 100))),
          explain(sweepl(matrix(side), 0.F, std::minus{})),
          explain(sweepl(matrix(side), 0.F, std::minus{}, axis<0>)),
          explain(matmul(cast<int>(matrix(side)), cast<int>(matrix(side)))),
          explain(argmax(matmul(matrix(32), reshape(x(2048), extents(32, 64))), axis<1>)),
          explain(matmul(cast<std::int8_t>(small), cast<std::int8_t>(small))),
          explain(matmul(max(matmul(halves, halves), 0), halves)),
          explain(Launch1D<1, 1>{}, by_hand)};
}

/// Each helper that has inline PTX must be in some kernel. Some of that differs from sm_80 on.
void check_schedules(const Nvrtc& nvrtc) {
  const auto floats = std::make_unique_for_overwrite<float[]>(size);
  std::string all;
  for (const weft::Report& report : explain_schedules(floats.get())) {
    all += report.cuda_source;
    const bool differs = report.cuda_source.find("__CUDA_ARCH__ >=") != std::string::npos;
    for (const int architecture : {75, 90}) {
      if (architecture == 75 || differs)
        expect(nvrtc.compile(report.cuda_source, {architecture, false}, {}).starts_with("\177ELF"), "not a CUBIN");
    }
  }
  const auto check_is_called = [&](const weft::detail::Helper& helper) {
    expect(helper.cuda.find("asm") == std::string::npos || all.find(helper.cuda) != std::string::npos,
           fmt::format("no kernel here calls {}", helper.name));
  };
  for (const weft::detail::Helper& helper : weft::detail::helpers) check_is_called(helper);
  for (const weft::detail::Helper& helper : weft::detail::tensor_helpers) check_is_called(helper);
  fmt::print("NVRTC {} compiled a kernel of each schedule\n", nvrtc.version());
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
    if (argc == 1) {
      check_workloads(*nvrtc);
    } else if (argv[1] == std::string_view("--schedules")) {
      check_schedules(*nvrtc);
    } else {
      fmt::print("NVRTC {} compiled {} kernels for sm_75\n", nvrtc->version(), compile_all(*nvrtc, argv[1]));
    }
    return 0;
  } catch (const std::exception& error) {
    std::puts(error.what());
    constexpr int skipped = 77;
    return nvrtc || weft::detail::environment("WEFT_REQUIRE_TOOLKIT") ? 1 : skipped;
  }
}
