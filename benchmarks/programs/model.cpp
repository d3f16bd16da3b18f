// Runs whole programs on the model of an H100, which docs/internals/model.md describes.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <optional>

#include "programs/table.hpp"

namespace whole {
namespace {

constexpr const char* usage = R"(usage: ./dev model [OPTION] [PROGRAM]...

With no option, it prints each program's counts and modelled cost, and fails if a count is above the recorded one.

  --kernels  add a line for each kernel
  --record   write the figures to the recorded table
  --check    run the small sizes as machine code, and compare them with `reference`
  --host     measure weft's own time on the host
  --explain  print the plans
  --source   print the kernels' source
  --list     print the programs' names
)";

struct Request {
  std::string option, table;
  std::vector<std::string> names;
};

std::optional<Request> parse(std::span<char* const> words) {
  constexpr std::array options{"--kernels", "--record", "--check", "--host",
                               "--explain", "--source", "--list",  "--help"};
  Request request;
  for (std::size_t k = 0; k != words.size(); ++k) {
    const std::string word = words[k];
    if (word == "--table" && k + 1 != words.size()) {
      request.table = words[++k];
    } else if (!word.starts_with('-')) {
      request.names.push_back(word);
    } else if (request.option.empty() && std::ranges::count(options, word) != 0) {
      request.option = word;
    } else {
      return std::nullopt;
    }
  }
  return request;
}

/// Each program has a process of its own, and so a fresh device. Gives nothing if that fails.
template <class Result>
std::optional<Result> in_own_process(const Program& program, const std::function<Result()>& work) {
  static_assert(std::is_trivially_copyable_v<Result>);
  static void* const shared =
      ::mmap(nullptr, sizeof(Result), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  static_cast<void>(std::fflush(nullptr));
  if (::fork() == 0) {
    int status = 0;
    try {
      gpu_model::set_scenario(program.scenario);
      new (shared) Result(work());
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}\n", error.what());
      status = 1;
    }
    static_cast<void>(std::fflush(nullptr));
    std::_Exit(status);
  }
  if (int status = 1; ::wait(&status) >= 0 && status == 0) return *static_cast<const Result*>(shared);
  fmt::print("{} FAILED\n", program.name);
  return std::nullopt;
}

Job full_job(const Program& program) { return make_job(program, weft::default_device(), Size::full); }

std::vector<gpu_model::Event> trace_call(const Job& job) {
  gpu_model::start_trace();
  job.call();
  return gpu_model::finish_trace();
}

Figures print_figures(const Program& program, bool with_kernels) {
  const Job job = full_job(program);
  for (int k = 0; k != warm_up_calls; ++k) job.call();
  const std::vector<gpu_model::Event> events = trace_call(job);
  const Figures figures = figures_of(events, job.expert);
  fmt::print("{}{}", format_row(program.name, figures), with_kernels ? describe_kernels(events) : "");
  return figures;
}

bool print_table(const std::vector<Program>& programs, const Request& request) {
  std::optional<Table> table;
  if (!request.table.empty()) table.emplace(request.table);
  const bool records = request.option == "--record";
  if (records && !table) throw std::runtime_error("--record needs --table PAGE");
  fmt::print("The counts are observed. Expert and weft are modelled costs on an H100, and no timings.\n\n{}",
             format_header());
  std::vector<std::string> problems;
  for (const Program& program : programs) {
    const auto figures =
        in_own_process<Figures>(program, [&] { return print_figures(program, request.option == "--kernels"); });
    if (!figures) {
      problems.push_back(program.name + " failed");
    } else if (figures->failed_samples != 0) {
      problems.push_back(fmt::format("{} has {} launches that could not be sampled; --kernels says why", program.name,
                                     figures->failed_samples));
    } else if (figures->bytes_over_floor < 0.5) {
      problems.push_back(program.name + " moves too little; its control may depend on a launch that does not run");
    } else if (records) {
      table->set(program.name, *figures);
    } else if (table) {
      std::ranges::copy(table->regressions(program.name, *figures), std::back_inserter(problems));
    }
  }
  if (records) table->save(select_programs({}));
  for (const std::string& problem : problems) fmt::print("{}\n", problem);
  return problems.empty();
}

/// This is a measurement, of a call's time less what it spends in the driver.
bool print_host_time(const Program& program) {
  using Clock = std::chrono::steady_clock;
  using Microseconds = std::chrono::duration<double, std::micro>;
  // Otherwise malloc puts off merging the stand-in driver's many small blocks until weft next asks for a large one.
  ::mallopt(M_MXFAST, 0);
  const Job job = full_job(program);
  long driver_calls = 0;
  const auto time_call = [&] {
    const gpu_model::DriverUse before = gpu_model::driver_use();
    const Clock::time_point start = Clock::now();
    job.call();
    const Clock::duration all = Clock::now() - start;
    const gpu_model::DriverUse after = gpu_model::driver_use();
    driver_calls = after.calls - before.calls;
    return Microseconds(all - (after.time - before.time)).count();
  };
  const double first = time_call();
  std::vector<double> warm;
  for (int k = 1; k != warm_up_calls; ++k) time_call();
  for (const auto end = Clock::now() + std::chrono::seconds(1);
       warm.size() < 3 || (warm.size() != 101 && Clock::now() < end);)
    warm.push_back(time_call());
  std::ranges::sort(warm);
  fmt::print("{:<22} first call {:7.1f} ms; warm call {:8.1f} us (at least {:.1f}), with {} calls to the driver\n",
             program.name, first / 1e3, warm[warm.size() / 2], warm.front(), driver_calls);
  return true;
}

bool print_check(const Program& program) {
  if (!program.has_small_size) return fmt::print("{:<22} skipped, since it has no small size\n", program.name), true;
  gpu_model::set_scenario({gpu_model::Running::all});
  const auto [expected, error, is_right] = check(program, weft::default_device());
  fmt::print("{:<22} {}: the worst of {} values is off by {:.1e} of the largest\n", program.name,
             is_right ? "right" : "WRONG", expected.size(), error);
  return is_right;
}

bool print_plan(const Program& program, std::string weft::Report::*part) {
  const Job job = full_job(program);
  fmt::print("// {}\n{}\n", program.name,
             job.explain ? job.explain().*part : "// It is not one expression, so it has no one plan. Try --kernels.");
  return true;
}

bool serve(const Request& request) {
  const std::vector<Program> programs = select_programs(request.names);
  const std::map<std::string, std::function<bool(const Program&)>> printers{
      {"--check", print_check},
      {"--host", print_host_time},
      {"--explain", [](const Program& program) { return print_plan(program, &weft::Report::text); }},
      {"--source", [](const Program& program) { return print_plan(program, &weft::Report::cuda_source); }},
      {"--list", [](const Program& program) { return fmt::print("{}\n", program.name), true; }}};
  if (!printers.contains(request.option)) return print_table(programs, request);
  bool all_passed = true;
  for (const Program& program : programs)
    all_passed &= in_own_process<bool>(program, [&] { return printers.at(request.option)(program); }).value_or(false);
  return all_passed;
}

}  // namespace
}  // namespace whole

int main(int argc, char** argv) try {
  const auto request = whole::parse({argv + 1, argv + argc});
  if (!request || request->option == "--help") {
    fmt::print(request ? stdout : stderr, "{}", whole::usage);
    return request ? 0 : 2;
  }
  for (const char* library : {"WEFT_CUDA_DRIVER", "WEFT_CUBLAS", "WEFT_CUFFT"}) ::setenv(library, WEFT_GPU_MODEL, 1);
  ::setenv("WEFT_DEVICE", "cuda", 1);
  return whole::serve(*request) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
