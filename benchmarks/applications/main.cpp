// Times each application on the default device beside its OpenMP twin, and checks that they agree.
// Usage: weft_applications [--profile] [NAME]...
//
// Each contestant runs in a process of its own, so that its peak memory is its own and its threads disturb nobody.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <optional>
#include <weft/weft.hpp>

#include "problems.hpp"
#include "timing.hpp"

namespace {

struct Application {
  std::string_view name;
  Solver (*by_weft)();
  Solver (*by_openmp)();
};

#define WEFT_ROW(name) Application{#name, in_weft::name, in_openmp::name},
constexpr std::array applications{WEFT_APPLICATIONS(WEFT_ROW)};
#undef WEFT_ROW

struct Outcome {
  double first_seconds, seconds, peak_mebibytes, answer;
};

double peak_mebibytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes / 1024;
}

Outcome solve_and_time(Solver (*prepare)(), bool profiles) {
  const Solver solve = prepare();
  Outcome outcome{};
  outcome.first_seconds = seconds_of([&] { outcome.answer = solve().front(); });
  std::vector<double> samples(5);
  for (double& sample : samples) sample = seconds_of([&] { solve(); });
  outcome.seconds = summary(samples).median;
  outcome.peak_mebibytes = peak_mebibytes();
  if (profiles) {
    const weft::Profiler profiler(weft::default_device());
    solve();
    fmt::print(stderr, "{}", profiler);
  }
  return outcome;
}

Outcome in_own_process(Solver (*prepare)(), bool profiles) {
  static auto* const shared = static_cast<Outcome*>(
      ::mmap(nullptr, sizeof(Outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  if (::fork() == 0) {
    *shared = solve_and_time(prepare, profiles);
    std::_Exit(0);
  }
  int status = 1;
  if (::wait(&status) < 0 || status != 0) throw std::runtime_error("an application's process failed");
  return *shared;
}

/// The contestants take five turns, and each keeps its best: on a shared machine, a whole turn may be disturbed.
std::pair<Outcome, Outcome> best_of_turns(const Application& application, bool profiles) {
  constexpr std::size_t turns = 5;
  const std::string what = fmt::format("timing {} in turns", application.name);
  std::optional<Progress> progress;
  if (!profiles) progress.emplace(what, 0, turns);  // A profile is printed during the first turn.
  Outcome own = in_own_process(application.by_weft, profiles);
  Outcome twin = in_own_process(application.by_openmp, false);
  for (std::size_t turn = 1; turn != turns; ++turn) {
    progress.emplace(what, turn, turns);
    own.seconds = std::min(own.seconds, in_own_process(application.by_weft, false).seconds);
    twin.seconds = std::min(twin.seconds, in_own_process(application.by_openmp, false).seconds);
  }
  return {own, twin};
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string_view> names(argv + 1, argv + argc);
  const bool profiles = std::erase(names, "--profile") != 0;
  for (const std::string_view name : names) {
    if (std::ranges::count(applications, name, &Application::name) == 0)
      throw std::runtime_error(fmt::format("there is no application '{}'", name));
  }
  fmt::print(
      "| Application | First run, s | weft, ms | OpenMP, ms | Time | weft, MiB | OpenMP, MiB | Memory | Result "
      "|\n|---|--:|--:|--:|--:|--:|--:|--:|---|\n");
  std::vector<double> logarithms;
  bool all_right = true;
  for (const Application& application : applications) {
    if (!names.empty() && std::ranges::count(names, application.name) == 0) continue;
    static_cast<void>(std::fflush(stdout));
    const auto [own, twin] = best_of_turns(application, profiles);
    const auto is_near = [](double got, double wanted, double tolerance) {
      return std::abs(got - wanted) <= tolerance * std::abs(wanted);
    };
    const bool is_right =
        is_near(own.answer, twin.answer, 1e-3) &&
        (application.by_weft != in_weft::multigrid_cycles || is_near(own.answer, multigrid::published_residual, 1e-8));
    all_right = all_right && is_right;
    logarithms.push_back(std::log(own.seconds / twin.seconds));
    fmt::print("| `{}` | {:.1f} | {:.0f} | {:.0f} | {:.2f} | {:.0f} | {:.0f} | {:.2f} | {} |\n", application.name,
               own.first_seconds, 1e3 * own.seconds, 1e3 * twin.seconds, own.seconds / twin.seconds, own.peak_mebibytes,
               twin.peak_mebibytes, own.peak_mebibytes / twin.peak_mebibytes,
               is_right ? "right" : fmt::format("WRONG: {}, not {}", own.answer, twin.answer));
  }
  fmt::print("By the geometric mean, weft takes {:.2f} times as long.\n",
             std::exp(std::reduce(logarithms.begin(), logarithms.end()) / static_cast<double>(logarithms.size())));
  return all_right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
