// Makes each program run as a precompiled one does at sizes that its build has never seen.
#pragma once

#include "weft/core/environment.hpp"
#include "weft/engine/precompiled/table.hpp"

namespace weft::inline WEFT_ABI::detail {

class OnlyGeneralVariants final : public Preparer, Repertoire {
  /// Programs take turns with the general plan and with the plan for their own values.
  std::shared_ptr<const Executable> prepare(Backend& backend, const Trace& trace, const Options& options) override {
    if (backend.target() == nullptr) return nullptr;
    return share<const Executable>(new Replanned(backend, trace.program(), options, *this));
  }

  [[nodiscard]] Selection select(const ScheduleSelector& selector, const Call& call) const override {
    Selection chosen = selector.select_general(call);
    ensure(chosen.launch.blocks == 0 || selector.general_variants().contains(chosen.variant),
           "a launch needs a general variant that no build would have");
    return chosen;
  }

  /// A plan for one run's values may not serve the next.
  class Replanned final : public Executable {
   public:
    Replanned(Backend& backend, ArrayProgram traced, const Options& options, const Repertoire& repertoire)
        : backend_(backend),
          traced_(std::move(traced)),
          options_(options),
          repertoire_(std::shared_ptr<void>(), &repertoire) {}

    void run(Bindings& bindings, StreamState& stream, std::span<DeviceArray> results) const override {
      const Target target = precompiled::common_target(*backend_.target(), backend_.target()->shared_bytes, options_);
      const auto values =
          traced_.graph.size() % 2 == 0 ? std::span<const Bits>(bindings.host_values) : std::span<const Bits>();
      PlannedProgram program(backend_, make_plan([&] { return traced_; }, values, options_, target), options_);
      for (const std::shared_ptr<const FlatNest>& nest : program.plan.flat_nests)
        program.families.push_back(share<KernelFamily>(new KernelFamily(nest, target, options_, repertoire_)));
      program.run(bindings, stream, results);
    }

   private:
    Backend& backend_;
    ArrayProgram traced_;
    Options options_;
    std::shared_ptr<const Repertoire> repertoire_;
  };
};

/// It does so if TEST_GENERAL is set. Such programs must not print.
inline void use_general_variants_if_asked() {
  static OnlyGeneralVariants preparer;
  if (is_switched_on("TEST_GENERAL")) Preparers::of_prints = &preparer;
}

}  // namespace weft::inline WEFT_ABI::detail
