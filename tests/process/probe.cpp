// Scenarios that need a process of their own. Each prints its result, or the error that it met.
#include <dlfcn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <weft/fft.hpp>
#include <weft/weft.hpp>

#include "weft/runtime/system.hpp"

namespace {

std::optional<weft::Buffer<int>> global_buffer;
thread_local std::optional<weft::Buffer<int>> thread_buffer;

void print_sum() { fmt::print("{}", weft::run(weft::sum(weft::iota(100) + 1))); }

/// The device is chosen twice, which must not repeat a warning.
void print_default_device() {
  {
    const weft::Runtime runtime;
    static_cast<void>(weft::default_device());
  }
  fmt::print("{}", weft::default_device().name());
}

void print_gpus() {
  for (const weft::Device& device : weft::devices()) {
    if (device.kind() == weft::DeviceKind::cuda) fmt::print("{} ", device.name());
  }
}

void keep_buffers_until_exit() {
  global_buffer = weft::upload(weft::default_device(), {1, 2});
  thread_buffer = weft::synchronize(weft::launch(weft::use(*global_buffer) + 1));
  fmt::print("{}", weft::download(*thread_buffer));
}

void draw_plans() {
  const auto step = [](auto xs) { return weft::acond(xs.size() > 1, weft::sort(xs), xs); };
  const auto named = weft::kernel("a\"b\\N\n*/ <&", [](weft::Out<int> out) { out(0) = 1; });
  fmt::print("{}{}", weft::explain(weft::iterate(3, weft::use({1, 2}), step)).graphviz,
             weft::explain(weft::Launch1D<1, 1>{}, named).graphviz);
}

/// Four kernels, no two of which are alike.
void print_pipeline() {
  const auto totals = weft::scanl1(weft::iota(100), std::plus{});
  const auto odd = weft::filter(totals, [](auto x) { return x % 2 == 1; });
  fmt::print("{}", weft::run(weft::sum(weft::compute(odd - weft::minimum(totals + 1)))));
}

int guarded(const std::function<void()>& scenario) {
  try {
    scenario();
    return 0;
  } catch (const weft::DeviceError& error) {
    fmt::print("DeviceError: {}", error.what());
    return 1;
  } catch (const weft::LimitError& error) {
    fmt::print("LimitError: {}", error.what());
    return 1;
  }
}

void sum_in_a_fork() {
  const auto total = weft::sum(weft::iota(1'000'000));
  static_cast<void>(weft::run(total));
  if (const pid_t child = ::fork(); child != 0) {
    ::waitpid(child, nullptr, 0);
    return;
  }
  guarded([&] { fmt::print("{}", weft::run(total)); });
}

/// Each child runs what another thread is then compiling, or running.
void fork_beside_a_thread() {
  const auto total = weft::sum(weft::iota(300'000));
  const weft::Device on = weft::default_device();
  std::atomic<bool> is_done = false;
  std::thread other([&] {
    while (!is_done) static_cast<void>(weft::run(on, total));
  });
  int right = 0;
  for (int round = 0; round != 50; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(round == 0 ? 20 : 1));
    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(20);
      ::_exit(weft::run(on, total).value() == 44'999'850'000 ? 0 : 1);
    }
    int status = 1;
    ::waitpid(child, &status, 0);
    if (status != 0) break;
    ++right;
  }
  is_done = true;
  other.join();
  fmt::print("{}", right);
}

void use_a_buffer_after_its_runtime() {
  const weft::Buffer<int> kept = weft::upload(weft::default_device(), {1});
  { const weft::Runtime ended; }
  static_cast<void>(weft::run(weft::use(kept)));
}

/// Prints the libraries of numerical code that a product and a transform have mapped.
void print_libraries() {
  const auto square = weft::use(std::vector<float>(std::size_t{256} * 256), weft::extents(256, 256));
  static_cast<void>(weft::run(weft::matmul(square, square), weft::fft(weft::use({1., 2.}))));
  const std::string maps = weft::detail::read_file("/proc/self/maps").value_or("");
  for (const char* name : {"blas", "fftw"}) fmt::print("{}", maps.find(name) != std::string::npos ? name : "");
}

/// The application's fftw_cleanup ends every plan of its FFTW.
void transform_around_cleanup() {
  void* const own = ::dlopen("libfftw3.so.3", RTLD_NOW | RTLD_GLOBAL);
  char* (*wisdom)() = nullptr;
  void (*cleanup)() = nullptr;
  weft::detail::load_symbol(own, "fftw_export_wisdom_to_string", wisdom);
  weft::detail::load_symbol(own, "fftw_cleanup", cleanup);
  const auto known = [&] { return std::string(std::unique_ptr<char, void (*)(void*)>(wisdom(), std::free).get()); };
  const auto spectrum = weft::fft(weft::cast<double>(weft::iota(1000)));
  const std::string at_first = known();
  const auto before = weft::run(spectrum);
  const bool is_untouched = known() == at_first;
  cleanup();
  fmt::print("{}", is_untouched && weft::run(spectrum) == before);
}

void print_workers() {
  int workers = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task"))
    workers += weft::detail::read_file(task.path() / "comm") == "weft-worker\n" ? 1 : 0;
  fmt::print("{} workers", workers);
}

void count_workers_in_a_fork() {
  const auto total = weft::sum(weft::iota(1'000'000));
  static_cast<void>(weft::run(total));
  if (const pid_t child = ::fork(); child != 0) {
    ::waitpid(child, nullptr, 0);
    return;
  }
  static_cast<void>(weft::run(total));
  print_workers();
}

/// The fork comes while another thread traces the function for the same length.
void fork_during_a_trace() {
  static std::atomic<int> stage = 0;
  const auto first = weft::compile([](const std::vector<weft::Acc<int>>& arrays) {
    if (int fresh = 0; stage.compare_exchange_strong(fresh, 1)) {
      while (stage != 2) std::this_thread::yield();
    }
    return arrays[0] + 1;
  });
  const std::vector<std::vector<int>> given{{1, 2}};
  std::thread other([&] { weft::discard(first(given)); });
  while (stage != 1) std::this_thread::yield();
  if (const pid_t child = ::fork(); child != 0) {
    ::waitpid(child, nullptr, 0);
    stage = 2;
    other.join();
    return;
  }
  ::alarm(120);
  fmt::print("{}", weft::download(weft::synchronize(first(given))));
  static_cast<void>(std::fflush(stdout));
  ::_exit(0);
}

void* run_tiled_programs(void* /*unused*/) {
  const auto spread = [](auto grid) {
    return weft::stencil(grid, weft::boundary::clamp, [](auto at) { return max(at(0, -1), at(-1, 0)); });
  };
  const auto grid = weft::cast<float>(weft::reshape(weft::iota(1 << 20), weft::extents(1024, 1024)));
  const auto [totals, smooth] = weft::run(weft::cumsum(weft::iota(1 << 20)), weft::iterate(20, grid, spread));
  fmt::print("{} {}", totals((1 << 20) - 1), smooth(0, 100));
  return nullptr;
}

void run_on_a_small_stack() {
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, std::size_t{256} << 10);
  pthread_t thread{};
  if (::pthread_create(&thread, &attributes, run_tiled_programs, nullptr) == 0) ::pthread_join(thread, nullptr);
  ::pthread_attr_destroy(&attributes);
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const std::map<std::string, std::function<void()>> scenarios{
      {"sum", print_sum},
      {"fast_sum",
       [] { fmt::print("{}", weft::run(weft::Options{.fast_math = true}, weft::sum(weft::iota(100) + 1))); }},
      {"pipeline", print_pipeline},
      {"default", print_default_device},
      {"gpus", print_gpus},
      {"drop",
       [] {
         const auto kept = weft::upload(weft::default_device(), {1, 2});
         weft::discard(weft::launch(weft::use(kept)));
       }},
      {"matmul",
       [] {
         fmt::print(
             "{}", weft::run(weft::matmul(weft::fill(weft::extents(1, 2), 2.F), weft::fill(weft::extents(2, 1), 3.F))));
       }},
      {"profile",
       [] {
         weft::discard(
             weft::launch(weft::default_device(), weft::Launch1D<4, 2, weft::profile::sm_90>{}, weft::iota(4)));
       }},
      {"libraries", print_libraries},
      {"fftw_cleanup", transform_around_cleanup},
      {"ignoring_children",
       [] {
         static_cast<void>(std::signal(SIGCHLD, SIG_IGN));
         print_sum();
       }},
      {"handling_interrupts",
       [] {
         ::setpgid(0, 0);
         static_cast<void>(std::signal(SIGINT, [](int) {}));
         print_sum();
       }},
      {"open_umask",
       [] {
         ::umask(0);
         print_sum();
       }},
      {"workers",
       [] {
         static_cast<void>(weft::default_device());
         print_workers();
       }},
      {"workers_in_a_fork", count_workers_in_a_fork},
      {"fork_during_a_trace", fork_during_a_trace},
      {"small_stack", run_on_a_small_stack},
      {"draw", draw_plans},
      {"exit", keep_buffers_until_exit},
      {"fork_beside_a_thread", fork_beside_a_thread},
      {"after_runtime", use_a_buffer_after_its_runtime},
      {"fork", sum_in_a_fork},
  };
  return guarded(scenarios.at(argc > 1 ? argv[1] : "sum"));
}
