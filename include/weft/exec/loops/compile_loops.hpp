// The pass that offers loops as single functions, each of which is compiled when a run first takes it. On a CPU that is
// any loop, and on a GPU a parallel one.
//
// It needs the final steps, with their releases.
#pragma once

#include <memory>
#include <mutex>

#include "weft/core/made_once.hpp"
#include "weft/exec/loops/block_lowering.hpp"
#include "weft/exec/loops/loop_run.hpp"
#include "weft/runtime/thread_pool.hpp"

namespace weft::inline WEFT_ABI::detail {

inline std::int64_t iterations_of(const LoopStep& step, const LoopHost& host) {
  const std::optional<CountedLoop> counted = CountedLoop::over_arrays(host.plan.program.graph, step.state, step.test);
  return counted ? host.values.integer(counted->end) : 0;
}

class HostLoop final : public WholeLoop {
 public:
  explicit HostLoop(const Target& target) : target_(target) {}

  Outcome run(const LoopStep& step, std::int64_t iteration, const LoopHost& host) const override {
    const Compiled& own = compiled_.get([&] { return new Compiled(step, host, target_); });
    const KernelArguments scalars = own.survey.scalar_arguments(host.values);
    const auto start = std::chrono::steady_clock::now();
    Outcome outcome = Outcome::finished;
    double seconds_in_calls = 0;
    if (step.is_parallel) {
      host.stream.submit({}, {}, [&] { outcome = in_parallel(step, own, scalars, host); });
    } else {
      LoopRun run(own.survey, own.function, host, LoopRun::Share::whole_loop);
      host.stream.submit({}, {}, [&] { run.call(*own.kernel.module, scalars, iteration, 0); });
      if ((outcome = run.outcome()) == Outcome::finished) run.hand_back(step);
      seconds_in_calls = run.seconds_in_calls;
    }
    host.backend.kernels_launched.fetch_add(1, std::memory_order_relaxed);
    if (host.backend.time_logs.are_open())
      host.backend.time_logs.add(own.kernel.module->serial, own.kernel.name,
                                 LoopRun::seconds_since(start) - seconds_in_calls, 0, TimeLogs::origin_of(this));
    return outcome;
  }

  [[nodiscard]] Kernel lower(const Plan& plan, const LoopStep& step, const Target& target) const override {
    return LoopLowering::run(plan, LoopSurvey(plan, step), step, target).kernel;
  }

 private:
  struct Compiled {
    Compiled(const LoopStep& step, const LoopHost& host, const Target& target)
        : survey(host.plan, step), function(LoopLowering::run(host.plan, survey, step, target)) {
      const TimeLogs::Span span(host.backend.time_logs, Activity::Kind::compiling);
      // Its arguments are in memory, so it may have any number.
      kernel = {{}, host.backend.driver->compile(function.kernel, host.options), function.kernel.name};
      ++host.backend.kernels_compiled;
    }

    LoopSurvey survey;
    LoopFunction function;
    LoadedKernel kernel;
  };

  /// Each task takes consecutive iterations. Of several failed checks, the first iteration's is thrown.
  static Outcome in_parallel(const LoopStep& step, const Compiled& own, const KernelArguments& scalars,
                             const LoopHost& host) {
    const std::int64_t count = iterations_of(step, host);
    const std::int64_t each =
        ceil_div(count, std::int64_t{host.plan.tunings.cpu_loop_tasks} * ThreadPool::instance().threads());
    const std::int64_t tasks = ceil_div(count, each);
    SmallVector<std::exception_ptr> errors(static_cast<std::size_t>(tasks));
    std::atomic<std::int64_t> ended{tasks};  // A task that has failed, if one has.
    ThreadPool::instance().run(tasks, [&](std::int64_t task) {
      try {
        if (task > ended) return;
        LoopRun run(own.survey, own.function, host, LoopRun::Share::some_iterations);
        run.call(*own.kernel.module, scalars, task * each, std::min(count, (task + 1) * each));
        if (run.outcome() == Outcome::stopped) ended = task;
      } catch (...) {
        errors[static_cast<std::size_t>(task)] = std::current_exception();
        ended = task;
      }
    });
    for (const std::exception_ptr& error : errors) {
      if (error) std::rethrow_exception(error);
    }
    return ended != tasks ? Outcome::stopped : Outcome::finished;
  }

  Target target_;
  MadeOnce<Compiled> compiled_;
};

class BlockLoop final : public WholeLoop {
 public:
  BlockLoop(Kernel kernel, const LoopSurvey& survey, std::int64_t scratch)
      : kernel_(std::move(kernel)), scalars_(survey), inputs_(survey.outer), scratch_(scratch) {}

  Outcome run(const LoopStep& step, std::int64_t /*iteration*/, const LoopHost& host) const override {
    const LoadedKernel& kernel = loaded_.get([&] {
      LoadedKernel loaded = host.backend.load(kernel_, host.options);
      return new LoadedKernel(std::move(loaded));
    });
    LaunchMemory memory;
    for (const Slot slot : inputs_) memory.inputs.push_back(host.slots[slot]);
    for (const Slot slot : step.state_slots) memory.outputs.push_back(host.slots[slot]);
    const KernelArguments arguments = scalars_.scalar_arguments(host.values);
    host.launcher.launch_counted(kernel, {.blocks = iterations_of(step, host), .scratch = scratch_}, arguments, memory,
                                 host.status, [] { return std::uint64_t{0}; });
    return Outcome::finished;
  }

  [[nodiscard]] Kernel lower(const Plan& /*plan*/, const LoopStep& /*step*/, const Target& /*target*/) const override {
    return kernel_;
  }

  /// It is refused if the loop cannot be one kernel.
  static std::shared_ptr<const WholeLoop> make(SteadyValues& values, const LoopStep& step, const Target& target) {
    LoopSurvey survey(values.plan, step);
    refuse_unless(survey.is_compilable);
    // Every warp does the host's arithmetic, much of which is on truths, unit offsets and short strides.
    for (const Id id : survey.invariants) {
      const ScalarType type = values.graph[id].type;
      const std::optional<std::int64_t> known = type == ScalarType::boolean ? values.value(id)
                                                : type == ScalarType::i64   ? values.small(id, 2)
                                                                            : std::nullopt;
      if (known) survey.pinned[id] = to_bits(*known);
    }
    const BlockLayout layout(values, survey, step, target);
    Kernel kernel = BlockLowering::run(values.plan, survey, layout, step, target);
    refuse_unless(kernel.parameters.size() <= max_parameters &&
                  std::cmp_less_equal(kernel.shared_offsets().back(), target.shared_bytes));
    values.plan.may_fault = true;
    return share<const WholeLoop>(new BlockLoop(std::move(kernel), survey, layout.scratch));
  }

 private:
  Kernel kernel_;
  LoopScalarInputs scalars_;
  Slots inputs_;
  std::int64_t scratch_;
  MadeOnce<LoadedKernel> loaded_;
};

/// Returns whether each loop over tiles has such a form. With none, its many small steps would take far too long.
inline bool compile_loops(Plan& plan, const Target& target) {
  plan.has_whole_loops = !plan.is_for_gpu;
  std::optional<SteadyValues> values;
  bool has_all = true;
  for_each_block(plan.steps, [&](Block& block) {
    for (Step& step : block) {
      LoopStep* const loop = step.action.get_if<LoopStep>();
      if (loop == nullptr || (plan.is_for_gpu && !loop->is_parallel)) continue;
      if (!plan.is_for_gpu && LoopSurvey(plan, *loop).is_compilable)
        loop->whole = share<const WholeLoop>(new HostLoop(target));
      if (plan.is_for_gpu)
        LoopPass::attempt([&] {
          return loop->whole = BlockLoop::make(values ? *values : values.emplace(plan), *loop, target), Id{};
        });
      has_all = has_all && (loop->whole || !loop->is_tiles);
    }
  });
  return has_all;
}

}  // namespace weft::inline WEFT_ABI::detail
