// Times what weft adds to a launch: warm calls beside a raw cuLaunchKernel, and a process's first call with a cold and
// a warm disk cache. With no GPU it uses the driver that does nothing, which leaves the host's share.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <weft/weft.hpp>

#include "timing.hpp"
#include "weft/backends/cpu/host_compiler.hpp"
#include "weft/backends/cuda/context.hpp"
#include "weft/backends/cuda/nvrtc.hpp"

namespace {

namespace cuda = weft::detail::cuda;

void report(const char* what, double scale, const char* unit, int samples, const std::function<double()>& sample) {
  std::vector<double> all(static_cast<std::size_t>(samples));
  {
    const Progress progress(what);
    std::generate(all.begin(), all.end(), sample);
  }
  const auto [median, low, high] = summary(all);
  fmt::print("{:<44} {:8.2f} {} ({:.2f} to {:.2f})\n", what, median * scale, unit, low * scale, high * scale);
  static_cast<void>(std::fflush(stdout));
}

template <class F>
void report_warm(const char* what, const weft::Stream& stream, F call) {
  constexpr int batch = 1000;
  call();
  report(what, 1e6 / batch, "us", 101, [&] {
    stream.synchronize();
    return seconds_of([&] {
      for (int k = 0; k != batch; ++k) call();
    });
  });
}

auto compile_saxpy(const weft::Device& gpu) {
  return weft::compile(gpu, [](weft::Exp<float> a, weft::Acc<float> u, weft::Acc<float> v) { return a * u + v; });
}

double first_call_on_gpu() {
  const weft::Device gpu = weft::device("cuda");
  const weft::Buffer<float> x = weft::upload(gpu, std::vector<float>(4096));
  return seconds_of([&] { weft::release(weft::synchronize(compile_saxpy(gpu)(2.F, x, x))); });
}

/// Five rounds of a stencil, a fold, a scan and a map. Each round has a function of its own, and so do its kernels.
double first_run_on_cpu() {
  using Function = weft::Exp<float> (*)(const weft::Exp<float>&);
  const std::array<Function, 5> functions{[](const auto& x) -> weft::Exp<float> { return abs(x); },
                                          [](const auto& x) -> weft::Exp<float> { return x * x; },
                                          [](const auto& x) -> weft::Exp<float> { return sqrt(abs(x)); },
                                          [](const auto& x) -> weft::Exp<float> { return tanh(x); },
                                          [](const auto& x) -> weft::Exp<float> { return 1 / (1 + x * x); }};
  const weft::Device cpu = weft::device("cpu");
  weft::Acc<float> xs = weft::use(std::vector<float>(100'000, 1));
  for (const Function f : functions) {
    const auto through = [f](const weft::Acc<float>& array) { return weft::map(array, [f](auto x) { return f(x); }); };
    xs = weft::compute(weft::stencil(xs, weft::boundary::clamp, [f](auto at) { return f(at(-1) + at(1)) + 1; }));
    xs = weft::scanl1(through(xs / weft::maximum(through(weft::reverse(xs)))), std::plus{});
    xs = weft::compute(through(weft::reverse(xs) - xs));
  }
  const double seconds = seconds_of([&] { static_cast<void>(weft::run(cpu, xs)); });
  if (cpu.statistics().kernels_compiled != 20)
    throw std::runtime_error(fmt::format("the program has {} kernels", cpu.statistics().kernels_compiled));
  return seconds;
}

/// A machine that the bundle is carried to may have no compiler, and then it has no such device.
double count_cpu_devices() try {
  static_cast<void>(weft::device("cpu"));
  return 1;
} catch (const weft::DeviceError&) {
  return 0;
}

/// Takes a measurement in a child, so that nothing is loaded or compiled yet.
double in_a_child(double (*measure)()) {
  std::array<int, 2> ends{};
  if (::pipe(ends.data()) != 0) throw std::runtime_error("cannot make a pipe");
  double seconds = -1;
  static_cast<void>(std::fflush(stdout));
  if (::fork() == 0) {
    seconds = measure();
    ::_exit(::write(ends[1], &seconds, sizeof seconds) > 0 ? 0 : 1);
  }
  ::close(ends[1]);
  const bool answered = ::read(ends[0], &seconds, sizeof seconds) > 0;
  ::close(ends[0]);
  ::wait(nullptr);
  if (!answered) throw std::runtime_error("the first call failed");
  return seconds;
}

void report_raw_launch(const weft::Stream& stream) {
  const auto context = std::make_shared<const cuda::Context>(0);
  const cuda::Driver& driver = context->driver;
  const int capability = stream.device().info().compute_capability;
  const cuda::Nvrtc nvrtc = cuda::Nvrtc::find(driver.version, capability);
  const std::string binary =
      nvrtc.compile("extern \"C\" __global__ void nothing() {}", nvrtc.architecture_for(capability), {});
  const cuda::Handle module = create(context, driver.cuModuleLoadData, driver.cuModuleUnload, binary.c_str());
  void* function = nullptr;
  context->invoke(driver.cuModuleGetFunction, &function, module.get(), "nothing");
  void* primary = nullptr;
  context->query(driver.cuDevicePrimaryCtxRetain, &primary, context->device());
  context->query(driver.cuCtxPushCurrent_v2, primary);
  report_warm("raw cuLaunchKernel", stream, [&, native = stream.native()] {
    driver.cuLaunchKernel.call(function, 1, 1, 1, 32, 1, 1, 0, native, nullptr, nullptr);
  });
  context->query(driver.cuCtxPopCurrent_v2, &primary);
}

/// Each shape is given a number of operations, and makes a program that has about that many.
void report_planning() {
  using Vector = weft::Acc<float>;
  const auto repeated = [](auto step) {
    return [step](Vector xs, int count) {
      for (int k = 0; k != count; ++k) xs = step(xs);
      return xs;
    };
  };
  const auto summed = [](Vector xs, int count) {
    Vector total = xs;
    for (int k = 0; k != count / 3; ++k) total = total + sum(xs * k);
    return total;
  };
  const std::vector<std::pair<const char*, std::function<Vector(Vector, int)>>> shapes{
      {"a chain of maps", repeated([](Vector xs) { return xs * xs; })},
      {"a chain of scans", repeated([](Vector xs) { return scanl1(xs, std::plus{}); })},
      {"sibling folds", summed}};
  for (const auto& shape : shapes) {
    for (const int count : {1'000, 10'000, 100'000}) {
      report(fmt::format("planning {}, {}", shape.first, count).c_str(), 1e6 / count, "us each", 3, [&] {
        const weft::Runtime fresh;
        const weft::Device gpu = weft::device("simulator");
        return seconds_of(
            [&] { static_cast<void>(weft::compile(gpu, [&](Vector xs) { return shape.second(xs, count); })); });
      });
    }
  }
}

}  // namespace

int main() try {
  const bool has_gpu = std::filesystem::exists("/dev/nvidiactl");
  const auto null_driver = std::filesystem::read_symlink("/proc/self/exe").replace_filename("libnull_driver.so");
  if (!has_gpu) ::setenv("WEFT_CUDA_DRIVER", null_driver.c_str(), 1);
  fmt::print("overheads on {}; medians, with quartiles\n", has_gpu ? "the GPU" : "a driver that does nothing");

  std::optional<weft::detail::cpu::TemporaryFolder> cache;
  report("first call of a Program, cold disk cache", 1e3, "ms", 9, [&] {
    ::setenv("WEFT_CACHE_DIR", cache.emplace().path("cache").c_str(), 1);
    return in_a_child(first_call_on_gpu);
  });
  report("first call of a Program, warm disk cache", 1e3, "ms", 9, [] { return in_a_child(first_call_on_gpu); });
  if (in_a_child(count_cpu_devices) == 0) {
    fmt::print("first run of 20 kernels on cpu: skipped, since there is no C++ compiler\n");
  } else {
    report("first run of 20 kernels on cpu, cold cache", 1, "s", 5, [&] {
      ::setenv("WEFT_CACHE_DIR", cache.emplace().path("cache").c_str(), 1);
      return in_a_child(first_run_on_cpu);
    });
  }

  const weft::Device gpu = weft::device("cuda");
  const weft::Stream stream = weft::default_stream(gpu);
  const weft::Buffer<float> x = weft::upload(gpu, std::vector<float>(4096));
  const auto saxpy = compile_saxpy(gpu);
  report_raw_launch(stream);
  report_warm("warm call of a one-kernel Program", stream, [&] { weft::discard(saxpy(2.F, x, x)); });
  report_warm("warm launch of a fresh ten-node expression", stream, [&] {
    const auto ten = [](auto u, auto v) { return (u * 2 + v) * (u - v); };
    weft::discard(weft::launch(gpu, weft::zip_with(weft::use(x), weft::use(x), ten)));
  });
  report_planning();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
