// Compiles together the kernels that the first run of a plan is likely to launch. They go on all cores, and the
// host's compiler takes much less for one file of many kernels than for a file of each.
//
// A wrong guess costs only time: the run compiles whatever else it turns out to need.
#pragma once

#include <utility>

#include "weft/exec/kernel_family.hpp"
#include "weft/exec/library.hpp"
#include "weft/exec/walker.hpp"

namespace weft::inline WEFT_ABI::detail {

class LookAhead final : DryWalker {
 public:
  /// `families` are those of the plan's nests.
  LookAhead(const Plan& plan, const KernelFamilies& families, const Bindings& bindings, Backend& backend)
      : DryWalker(plan, bindings.host_values), families_(families), backend_(backend) {
    for (const Id source : plan.sources) {
      Slot slot = plan.first_slots.at(source);
      for (const Slice& field : bindings.sources[graph_[source].bits]) slots_[std::exchange(slot, slot + 1)] = field;
    }
  }

  void compile(const Options& options) && {
    try {
      walk(plan_.steps);
    } catch (const Error&) {
      // The run will report the error, unless it came of a guess. The kernels before it are needed either way.
    }
    if (kernels_.size() < 2) return;
    const TimeLogs::Span span(backend_.time_logs, Activity::Kind::compiling);
    SmallVector<std::shared_ptr<const Module>> modules = backend_.driver->compile_together(kernels_, options);
    for (std::size_t k = 0; k != modules.size(); ++k)
      owners_[k]->supply(*members_[k], kernels_[k], std::move(modules[k]));
  }

 private:
  static constexpr std::size_t max_kernels = 128;

  void guess() override {
    if (graph_.has(Op::loop)) throw_error<Error>("a scalar loop on the host might never end on guessed data");
  }

  bool takes_library(const LibraryRoutine& routine, const KernelArguments& parameters) override {
    return routine.library_for(*backend_.target(), backend_.driver.get(), parameters) != nullptr;
  }

  void call_library(const LibraryCallStep& /*step*/, const KernelArguments& /*parameters*/,
                    const LaunchMemory& /*memory*/) override {}

  /// A loop's later iterations mostly launch what its first does.
  void loop(const LoopStep& step) override {
    if (begin_iteration(step, 0) && !(step.is_parallel && step.whole)) finish_iteration(step);
  }

  std::int64_t launch(const KernelCall& call) override {
    KernelFamily* const family = families_[call.step.flat].get();
    const KernelFamily::Choice choice = family->choose(call.values());
    if (choice.launch.blocks == 0 || choice.member->is_in_use || members_.size() == max_kernels ||
        members_.contains(choice.member))
      return 1;
    Kernel kernel = family->selector.build(choice.member->variant);
    if (kernel.parameters.size() > max_parameters) return 1;
    kernels_.push_back(std::move(kernel));
    members_.push_back(choice.member);
    owners_.push_back(family);
    return 1;
  }

  const KernelFamilies& families_;
  Backend& backend_;

  // These three go together.
  SmallVector<Kernel> kernels_;
  SmallVector<KernelFamily::Member*> members_;
  SmallVector<KernelFamily*> owners_;
};

}  // namespace weft::inline WEFT_ABI::detail
