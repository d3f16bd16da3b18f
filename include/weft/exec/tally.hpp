// Counts what a whole run of a plan would launch and move, without running it.
#pragma once

#include <algorithm>
#include <utility>

#include "weft/exec/kernel_family.hpp"
#include "weft/exec/library.hpp"
#include "weft/exec/staging.hpp"
#include "weft/ir/counted_loop.hpp"

namespace weft::inline WEFT_ABI::detail {

/// It follows each test that the host can decide by itself. Where a test depends on data, it counts one iteration of a
/// loop, and the side of a branch that launches more.
class Tally final : DryWalker {
 public:
  struct Totals {
    double launches = 0, bytes = 0, waits = 0;
  };

  struct OfStep {
    double launches = 0;
    int times_met = 0, times_launched = 0;  // in the iterations that were walked, whatever their weight
  };

  Tally(const Plan& plan, std::span<const Bits> host_values, const Target& target, const KernelDriver* driver,
        const SmallVector<bool>& is_consumed)
      : DryWalker(plan, host_values), target_(target), driver_(driver), families_(plan.flat_nests.size()) {
    if (plan.staging != nullptr) stager_ = plan.staging->for_tally(target, stages);
    pretend_sources(is_consumed);
    try {
      walk(plan_.steps);
      settle();
    } catch (const Error&) {
      is_exact = false;  // The error may come of a guess. If not, the listing reports it.
    }
  }

  /// The step is a KernelStep, a LibraryCallStep or a CallStep; or a LoopStep, whose launches are those of its compiled
  /// form.
  [[nodiscard]] OfStep of(const void* step) const { return steps_.contains(step) ? steps_.at(step) : OfStep(); }

  Totals totals;
  StageReport stages;
  bool is_exact = true;

 private:
  /// Past this many launches and iterations, each loop's remaining iterations count as much as the next one does.
  static constexpr std::size_t max_effort = std::size_t{1} << 18;

  /// What stages save is counted at the weight that they have when they are settled, so that precedes each change.
  void settle() {
    if (stager_) stager_->settle();
    totals.bytes = std::max(0.0, totals.bytes - weight_ * std::exchange(stages.saved_bytes, 0));
  }

  [[nodiscard]] bool has_stages() const { return stager_ && !is_compiled_ && weight_ != 0; }

  Slice allocate(std::size_t bytes) override {
    const bool is_large = std::cmp_greater_equal(bytes, plan_.tunings.cpu_staged_bytes);
    return has_stages() && is_large ? stager_->allocate(bytes) : DryWalker::allocate(bytes);
  }

  [[nodiscard]] bool is_unshared(const Slice& slice) const override {
    return slice.memory.use_count() == (stager_ && stager_->holds(slice) ? 2 : 1) && !slice.memory->is_read_only();
  }

  void guess() override {
    settle();
    totals.waits += is_compiled_ ? 0 : weight_;
    ++guesses_;
    is_exact = false;
  }

  void count(const void* step, std::uint64_t bytes) {
    OfStep& own = steps_[step];
    own.launches += weight_;
    ++own.times_met;
    ++own.times_launched;
    totals.launches += is_compiled_ ? 0 : weight_;
    totals.bytes += weight_ * static_cast<double>(bytes);
    ++effort_;
  }

  void viewed(const KernelStep& step) override { ++steps_[&step].times_met; }

  std::int64_t launch(const KernelCall& call) override {
    std::shared_ptr<KernelFamily>& family = families_[call.step.flat];
    if (!family) family = share<KernelFamily>(new KernelFamily(plan_.flat_nests[call.step.flat], target_, {}));
    const Launch chosen = family->choose(call.values()).launch;
    const std::uint64_t bytes = chosen.blocks != 0 ? bytes_moved(call, std::nullopt) : 0;
    if (chosen.blocks != 0) count(&call.step, bytes);
    if (has_stages()) stager_->defer(call, *family, bytes);
    return chosen.iterations;
  }

  bool takes_library(const LibraryRoutine& routine, const KernelArguments& parameters) override {
    return driver_ != nullptr && routine.library_for(target_, driver_, parameters) != nullptr;
  }

  void call_library(const LibraryCallStep& step, const KernelArguments& /*parameters*/,
                    const LaunchMemory& /*memory*/) override {
    settle();
    if (integer(step.length) != 0) count(&step, bytes_moved(step));
  }

  void call(const CallStep& step, const Slots& dying) override {
    settle();
    std::int64_t bytes = 0;
    for (const Id array : graph_.items(CallView(graph_[step.call]).arrays))
      bytes += checked_size(extents(array)) * bytes_of(graph_[array].fields);
    count(&step, static_cast<std::uint64_t>(bytes));
    DryWalker::call(step, dying);
  }

  /// An extent depends on data only through a guess, which has been made by now if it is needed.
  bool depends_on_data(Id test) {
    if (!reads_.contains(test)) {
      reads_[test] =
          graph_.scalars_under({test}).any([this](Id id) { return is_array_access(graph_[id].op); }) ? Reads::elements
          : graph_.scalars_under({test}).any([this](Id id) { return graph_[id].op == Op::extent; })  ? Reads::extents
                                                                                                     : Reads::nothing;
    }
    return reads_.at(test) == Reads::elements || (reads_.at(test) == Reads::extents && guesses_ != 0);
  }

  void branch(const BranchStep& step, const Slots& dying) override {
    const bool holds = value(step.test) != 0;
    if (step.is_alternative || !depends_on_data(step.test) || effort_ > max_effort)
      return walk(holds ? step.if_true : step.if_false);
    settle();
    const Totals before = totals;
    Totals if_true;
    Slices results;
    const auto first = [&] {
      walk(step.if_true), settle();
      if_true = std::exchange(totals, before);
      for (const Slot slot : step.outputs) results.push_back(slots_[slot]);
    };
    walk_both_sides(dying, first, [&] { walk(step.if_false), settle(); });
    if (std::pair(if_true.launches, if_true.bytes) <= std::pair(totals.launches, totals.bytes)) return;
    // The side that is counted also gives the results, or a copy that it makes once would be counted in every round.
    totals = if_true;
    for (std::size_t k = 0; k != results.size(); ++k) slots_[step.outputs[k]] = std::move(results[k]);
  }

  /// The iterations that an `iterate` makes, or -1 for any other loop.
  std::int64_t count_of(const LoopStep& step) {
    const std::optional<CountedLoop> counted = CountedLoop::over_arrays(graph_, step.state, step.test);
    return counted ? integer(counted->end) : -1;
  }

  void loop(const LoopStep& step) override {
    const double outer_weight = weight_;
    std::int64_t stride =
        step.time_tiled_test == no_id ? 1 : 0;  // the iterations that one walk of the body does, once known
    const bool was_compiled = is_compiled_;
    const Work before = work_;
    Work last = work_;
    Work walked;  // until the compiled form took over
    for (std::int64_t iteration = 0;; ++effort_) {
      if (!is_compiled_ && compiles_rest(step, iteration, iteration - stride, before, std::exchange(last, work_))) {
        settle();
        is_compiled_ = true;
        totals.launches += weight_;
        steps_[&step].launches += 1;
        walked = work_;
      }
      if (!begin_iteration(step, iteration)) break;
      const std::int64_t count = count_of(step);
      const bool is_unknown = count < 0 && depends_on_data(step.test);
      const bool is_last = is_unknown ? iteration != 0 || effort_ > max_effort : effort_ > max_effort && stride != 0;
      if (is_last) settle();
      if (is_last && count > 0) weight_ *= static_cast<double>(ceil_div(count - iteration, stride));
      const std::int64_t next = finish_iteration(step);
      stride = next - std::exchange(iteration, next);
      // The second iteration of a loop of unknown length counts for nothing, and only shows what the first alone does.
      if (is_unknown || is_last) settle();
      if (is_unknown) weight_ = 0;
      is_exact = is_exact && !is_last;
      if (is_last) break;
    }
    weight_ = outer_weight;
    if (std::exchange(is_compiled_, was_compiled) != was_compiled)
      work_ = {walked.steps + plan_.tunings.cpu_loop_steps, walked.cells};
  }

  enum class Reads : std::uint8_t { nothing, extents, elements };

  const Target& target_;
  const KernelDriver* driver_;
  KernelFamilies families_;
  std::unique_ptr<Stager> stager_;  // or null
  KeyMap<OfStep> steps_;
  KeyMap<Reads> reads_;       // by test
  bool is_compiled_ = false;  // whether the present step is within a compiled loop
  double weight_ = 1;         // how many times the present step counts
  std::size_t effort_ = 0, guesses_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
