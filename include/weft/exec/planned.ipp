// Keeps the plans of a device together with the kernels that they share.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "weft/core/mutex.hpp"
#include "weft/exec/device_state.hpp"
#include "weft/exec/look_ahead.hpp"
#include "weft/exec/plan_run.hpp"
#include "weft/exec/planned.hpp"
#include "weft/exec/planner.hpp"

namespace weft::inline WEFT_ABI::detail {

class PlannedProgram final : public Executable {
 public:
  PlannedProgram(Backend& backend, const Trace& trace, const Options& options)
      : plan(make_plan(trace, options, *backend.target())),
        backend_(backend),
        options_(options),
        looks_ahead_(backend.driver->compiles_together()) {}

  ~PlannedProgram() override { delete spare_.load(); }

  void run(Bindings& bindings, StreamState& stream, std::span<DeviceArray> results) const override {
    if (looks_ahead_.load(std::memory_order_relaxed) && looks_ahead_.exchange(false) && families.size() > 1)
      LookAhead(plan, families, bindings, backend_).compile(options_);
    std::unique_ptr<PlanRun> runner(spare_.exchange(nullptr));
    if (!runner) runner = std::make_unique<PlanRun>(plan, families, options_, backend_, bindings.host_values);
    runner->run(bindings, stream, results);
    runner.reset(spare_.exchange(runner.release()));
  }

  [[nodiscard]] std::size_t kernel_count() const override { return families.size(); }

  const Plan plan;
  KernelFamilies families;  // by nest

 private:
  Backend& backend_;
  Options options_;
  mutable std::atomic<bool> looks_ahead_;
  mutable std::atomic<PlanRun*> spare_{nullptr};  // It knows most of the host's scalars from its last run.
};

class PlannedBackend final : public Backend {
 public:
  PlannedBackend(const Target& target, std::shared_ptr<const KernelDriver> kernels)
      : Backend(std::move(kernels)), target_(target) {}

  [[nodiscard]] Target* target() override { return &target_; }

  std::shared_ptr<const Executable> prepare(const Trace& trace, const Options& options) override {
    auto* const prepared = new PlannedProgram(*this, trace, options);
    auto owner = share<const Executable>(prepared);
    Target chosen = target_;
    chosen.block_size = options.block_size;
    const std::scoped_lock lock(mutex_);
    for (const std::shared_ptr<const FlatNest>& nest : prepared->plan.flat_nests) {
      Key key = nest->key();
      key.push_back(kernel_key(options));
      std::shared_ptr<KernelFamily> family = families_.find(key);
      if (!family) family = families_.add(key, share<KernelFamily>(new KernelFamily(nest, chosen, options)));
      prepared->families.push_back(std::move(family));
    }
    return owner;
  }

 private:
  Target target_;
  Mutex mutex_;
  RecentMap<KernelFamily> families_{cached_kernels};
};

WEFT_API std::shared_ptr<Backend> make_planned_backend(const Target& target,
                                                       std::shared_ptr<const KernelDriver> driver) {
  return share<Backend>(new PlannedBackend(target, std::move(driver)));
}

}  // namespace weft::inline WEFT_ABI::detail
