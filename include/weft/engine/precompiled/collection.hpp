// Finds the kernels that recorded programs need on one architecture: all that the general plan and the general variants
// may launch, and those that the recorded runs would choose for their sizes.
#pragma once

#include <memory>
#include <utility>

#include "weft/engine/precompiled/recorder.hpp"
#include "weft/engine/precompiled/table.hpp"
#include "weft/schedules/fault_merge.hpp"

namespace weft::inline WEFT_ABI::detail::precompiled {

/// Tells of each launch that a run is likely to make.
class LaunchSurvey final : DryWalker {
 public:
  using Visitor = FunctionRef<void(const KernelCall&)>;

  static void run(const Plan& plan, std::span<const Bits> host_values, const Target& target, Visitor visit) {
    // The customer may have the libraries, or not.
    for (const Target* const with_libraries : {&target, static_cast<const Target*>(nullptr)}) {
      try {
        LaunchSurvey(plan, host_values, with_libraries, visit).walk(plan.steps);
      } catch (const Error&) {
        continue;  // The values were guessed, or the run was one that fails.
      }
    }
  }

 private:
  static constexpr std::int64_t most_iterations = 3;

  LaunchSurvey(const Plan& plan, std::span<const Bits> host_values, const Target* with_libraries, Visitor visit)
      : DryWalker(plan, host_values), with_libraries_(with_libraries), visit_(visit) {
    limit_iterations(1 << 16);
    for (const Id source : plan.sources) {
      for (const Slot slot : plan.slots_of(source)) slots_[slot] = pretend(Mutability::read_only);
    }
  }

  void guess() override {}

  bool takes_library(const LibraryRoutine& routine, const KernelArguments& parameters) override {
    return with_libraries_ != nullptr && routine.library_for(*with_libraries_, nullptr, parameters) != nullptr;
  }

  void call_library(const LibraryCallStep& /*step*/, const KernelArguments& /*parameters*/,
                    const LaunchMemory& /*memory*/) override {}

  void loop(const LoopStep& step) override {
    const bool is_one_kernel = plan_.is_for_gpu && step.is_parallel && step.whole;
    for (std::int64_t iteration = 0; begin_iteration(step, iteration) && iteration < most_iterations && !is_one_kernel;)
      iteration = finish_iteration(step);
  }

  std::int64_t launch(const KernelCall& call) override { return visit_(call), 1; }

  const Target* with_libraries_;
  Visitor visit_;
};

class Collection {
 public:
  struct Needed {
    Kernel kernel;
    Options options;
  };

  struct Entry {
    std::uint64_t key;
    SmallVector<Bits> words = {};
  };

  /// `device` is the target of a typical machine of the architecture.
  Collection(std::string_view architecture, const Target& device) : keys(architecture), device_(device) {
    entries.push_back({keys.architecture(), {device.shared_bytes}});
    kernels.push_back({build_fault_merge(), {}});
  }

  void add(const Recording& recording) {
    const Target target = common_target(device_, device_.shared_bytes, recording.options);
    const auto plan_for = [&](std::span<const Bits> host_values) {
      return share<Plan>(new Plan(make_plan([&] { return recording.traced; }, host_values, recording.options, target)));
    };
    const std::shared_ptr<Plan> general = plan_for({});
    add_plan(*general, target, recording.options);
    Entry entry{keys.program(recording.traced, recording.options)};
    SmallVector<std::shared_ptr<Plan>> special;
    bool has_special = true;
    const std::size_t most_plans = recording.runs.empty() ? 2 : 8;
    for (const HostValueList& run : recording.runs.empty() ? recording.guesses : recording.runs) {
      const auto serves = [&](const std::shared_ptr<Plan>& plan) { return plan->assumptions->hold_for(run); };
      if (has_special && !run.empty() && special.size() != most_plans && !special.any(serves)) {
        std::shared_ptr<Plan> plan = plan_for(run);
        has_special = plan->assumptions != nullptr;
        if (has_special)
          add_plan(*special.push_back(std::move(plan)), target, recording.options), entry.words.append(run);
      }
      if (const std::shared_ptr<Plan>* const own = special.find_if(serves))
        add_launches(**own, run, target, recording.options);
      add_launches(*general, run, target, recording.options);
    }
    if (known_.insert(entry.key).is_new) entries.push_back(std::move(entry));
  }

  const Keys keys;
  SmallVector<Entry> entries;  // all but those of the kernels
  SmallVector<Needed> kernels;

 private:
  struct Family {
    std::uint64_t key;
    std::shared_ptr<const ScheduleSelector> selector;
  };

  const Family& family_of(const std::shared_ptr<const FlatNest>& nest, const Target& target, const Options& options) {
    if (const Family* const known = families_.find(nest.get())) return *known;
    // The selector keeps the nest, so no other comes to have its address.
    return families_[nest.get()] = {keys.family(*nest, options),
                                    share<const ScheduleSelector>(new ScheduleSelector(nest, target))};
  }

  void add_variant(const Family& family, const Variant& variant, const Options& options) {
    const std::uint64_t key = Keys::variant(family.key, variant);
    if (!known_.insert(key).is_new) return;
    entries.push_back({key});
    kernels.push_back({family.selector->build(variant), options});
  }

  void add_plan(Plan& plan, const Target& target, const Options& options) {
    for (const Id number : launched_nests(plan)) {
      const Family& family = family_of(plan.flat_nests[number], target, options);
      for (const Variant& variant : family.selector->general_variants()) add_variant(family, variant, options);
    }
    for_each_block(plan.steps, [&](const Block& block) {
      for (const Step& step : block) {
        if (const LoopStep* const loop = step.as<LoopStep>(); loop != nullptr && loop->whole)
          kernels.push_back({loop->whole->lower(plan, *loop, target), options});
        if (step.as<CallStep>() == nullptr) continue;
        const Callee& callee = Callee::of(plan.program, plan.program.graph[step.as<CallStep>()->call]);
        if (std::optional<Kernel> kernel = callee.lower(target))
          kernels.push_back({std::move(*kernel), callee.options()});
      }
    });
  }

  void add_launches(const Plan& plan, std::span<const Bits> host_values, const Target& target, const Options& options) {
    LaunchSurvey::run(plan, host_values, target, [&](const KernelCall& launch) {
      const Family& family = family_of(plan.flat_nests[launch.step.flat], target, options);
      Call call = launch.values();
      for (const bool is_staged : {false, true}) {
        call.is_staged = is_staged;
        const Selection chosen = family.selector->select(call);
        if (chosen.launch.blocks != 0) add_variant(family, chosen.variant, options);
      }
    });
  }

  Target device_;
  KeyMap<Family> families_;  // by nest
  KeySet known_;             // the keys of `entries`
};

}  // namespace weft::inline WEFT_ABI::detail::precompiled
