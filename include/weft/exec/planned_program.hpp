// One plan with the families of its kernels, ready to run.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "weft/exec/look_ahead.hpp"
#include "weft/exec/plan_run.hpp"
#include "weft/exec/planner.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The target of a device, as one program's options change it.
inline Target with_options(Target target, const Options& options) {
  target.block_size = options.block_size;
  target.instruments = options.weft_instruments;
  return target;
}

class PlannedProgram final : public Executable {
 public:
  PlannedProgram(Backend& backend, Plan made, const Options& options)
      : plan(std::move(made)), backend_(backend), options_(options), looks_ahead_(!plan.is_precompiled) {}

  ~PlannedProgram() override { delete spare_.load(); }

  void run(Bindings& bindings, StreamState& stream, std::span<DeviceArray> results) const override {
    if (backend_.time_logs.are_open()) backend_.time_logs.meet(*this);
    if (looks_ahead_.load(std::memory_order_relaxed) && looks_ahead_.exchange(false) && families.size() > 1 &&
        backend_.driver->compiles_together())
      LookAhead(plan, families, bindings, backend_).compile(options_);
    std::unique_ptr<PlanRun> runner(spare_.exchange(nullptr));
    if (!runner) runner = std::make_unique<PlanRun>(plan, families, options_, backend_, bindings.host_values);
    runner->run(bindings, stream, results);
    // A scalar that is known from the last run would not be printed again.
    if ((options_.weft_instruments & logs_prints) == 0) runner.reset(spare_.exchange(runner.release()));
  }

  [[nodiscard]] std::size_t kernel_count() const override { return families.size(); }

  const Plan plan;
  KernelFamilies families;  // by nest
  const std::uint64_t serial = fresh_serial();

 private:
  Backend& backend_;
  Options options_;
  mutable std::atomic<bool> looks_ahead_;
  mutable std::atomic<PlanRun*> spare_{nullptr};  // It knows most of the host's scalars from its last run.
};

}  // namespace weft::inline WEFT_ABI::detail
