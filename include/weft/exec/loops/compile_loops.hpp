// The pass that offers each loop of a CPU's plan as one function, which is compiled when a run first takes it.
//
// It needs the final steps, with their releases.
#pragma once

#include <memory>
#include <mutex>

#include "weft/exec/loops/loop_run.hpp"

namespace weft::inline WEFT_ABI::detail {

class CompiledLoop final : public WholeLoop {
 public:
  Outcome run(const LoopStep& step, std::int64_t iteration, const LoopHost& host) const override {
    const Compiled& own = compiled(step, host);
    return LoopRun(own.survey, own.function, host).run(step, iteration, *own.module);
  }

  [[nodiscard]] Kernel lower(const Plan& plan, const LoopStep& step, const Target& target) const override {
    return LoopLowering(plan, LoopSurvey(plan, step), target).run(step).kernel;
  }

 private:
  struct Compiled {
    Compiled(const LoopStep& step, const LoopHost& host)
        : survey(host.plan, step),
          function(LoopLowering(host.plan, survey, *host.backend.target()).run(step)),
          module(host.backend.driver->compile(function.kernel, host.options)) {}

    LoopSurvey survey;
    LoopFunction function;
    std::shared_ptr<const Module> module;
  };

  const Compiled& compiled(const LoopStep& step, const LoopHost& host) const {
    if (const Compiled* const known = published_.load(std::memory_order_acquire)) return *known;
    const std::scoped_lock alone(compiling_);
    if (published_ != nullptr) return *published_;
    std::shared_ptr<const Compiled> made = share<const Compiled>(new Compiled(step, host));
    ++host.backend.kernels_compiled;
    const std::scoped_lock lock(publishing_);
    compiled_ = std::move(made);
    return *(published_ = compiled_.get());
  }

  mutable WorkLock compiling_;
  mutable Mutex publishing_;
  mutable std::shared_ptr<const Compiled> compiled_;
  mutable std::atomic<const Compiled*> published_{nullptr};
};

inline void compile_loops(Plan& plan) {
  plan.has_whole_loops = true;
  for_each_block(plan.steps, [&](Block& block) {
    for (Step& step : block) {
      LoopStep* const loop = step.action.get_if<LoopStep>();
      if (loop != nullptr && LoopSurvey(plan, *loop).is_compilable)
        loop->whole = share<const WholeLoop>(new CompiledLoop);
    }
  });
}

}  // namespace weft::inline WEFT_ABI::detail
