// Keeps the plans of a device together with the kernels that they share.
#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "weft/core/mutex.hpp"
#include "weft/exec/device_state.hpp"
#include "weft/exec/planned.hpp"
#include "weft/exec/planned_program.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A program whose plans have assumptions. Each run takes the one plan whose assumptions it meets.
class SpecialisedProgram final : public Executable {
 public:
  using Planner = std::shared_ptr<const PlannedProgram> (*)(Backend&, FunctionRef<ArrayProgram()>,
                                                            std::span<const Bits>, const Options&);

  SpecialisedProgram(Backend& backend, Planner planner, ArrayProgram traced, const Options& options,
                     std::shared_ptr<const PlannedProgram> first)
      : backend_(backend), planner_(planner), traced_(std::move(traced)), options_(options), plans_{std::move(first)} {}

  void run(Bindings& bindings, StreamState& stream, std::span<DeviceArray> results) const override {
    std::shared_ptr<const PlannedProgram> chosen = find(bindings.host_values);
    if (!chosen) {
      chosen = planner_(
          backend_, [this] { return traced_; }, bindings.host_values, options_);
      const std::scoped_lock lock(mutex_);
      if (plans_.size() == most_plans) plans_.erase(0);
      plans_.push_back(chosen);
    }
    chosen->run(bindings, stream, results);
  }

  [[nodiscard]] std::size_t kernel_count() const override { return first_kernel_count_; }

 private:
  static constexpr std::size_t most_plans = 32;

  std::shared_ptr<const PlannedProgram> find(std::span<const Bits> host_values) const {
    const std::scoped_lock lock(mutex_);
    for (std::size_t k = plans_.size(); k-- > 0;) {
      if (!plans_[k]->plan.assumptions->hold_for(host_values)) continue;
      std::swap(plans_[k], plans_.back());
      return plans_.back();
    }
    return nullptr;
  }

  Backend& backend_;
  Planner planner_;
  ArrayProgram traced_;
  Options options_;
  mutable Mutex mutex_;
  mutable SmallVector<std::shared_ptr<const PlannedProgram>> plans_;  // The last has served most recently.
  std::size_t first_kernel_count_ = plans_.front()->kernel_count();
};

class PlannedBackend final : public Backend {
 public:
  PlannedBackend(const Target& target, std::shared_ptr<const KernelDriver> kernels)
      : Backend(std::move(kernels)), target_(target) {
    target_.driver = driver.get();
  }

  [[nodiscard]] Target* target() override { return &target_; }

  std::shared_ptr<const Executable> prepare(const Trace& trace, const Options& options) override {
    std::shared_ptr<const PlannedProgram> first = plan(
        *this, [&] { return trace.program(); }, trace.current_host_values(), options);
    if (!first->plan.assumptions) return first;
    return share<const Executable>(new SpecialisedProgram(*this, plan, trace.program(), options, std::move(first)));
  }

 private:
  static std::shared_ptr<const PlannedProgram> plan(Backend& backend, FunctionRef<ArrayProgram()> traced,
                                                    std::span<const Bits> host_values, const Options& options) {
    auto& self = static_cast<PlannedBackend&>(backend);
    const Target chosen = with_options(self.target_, options);
    auto* const prepared = new PlannedProgram(self, make_plan(traced, host_values, options, chosen), options);
    auto owner = share<const PlannedProgram>(prepared);
    const std::scoped_lock lock(self.mutex_);
    for (const std::shared_ptr<const FlatNest>& nest : prepared->plan.flat_nests) {
      Key key = nest->key();
      key.push_back(kernel_key(options));
      std::shared_ptr<KernelFamily> family = self.families_.find(key);
      if (!family) family = self.families_.add(key, share<KernelFamily>(new KernelFamily(nest, chosen, options)));
      prepared->families.push_back(std::move(family));
    }
    return owner;
  }

  Target target_;
  Mutex mutex_;
  RecentMap<KernelFamily> families_{cached_kernels};
};

WEFT_API std::shared_ptr<Backend> make_planned_backend(const Target& target,
                                                       std::shared_ptr<const KernelDriver> driver) {
  return share<Backend>(new PlannedBackend(target, std::move(driver)));
}

}  // namespace weft::inline WEFT_ABI::detail
