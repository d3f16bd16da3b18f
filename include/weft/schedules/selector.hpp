// Picks the schedule for each launch of one nest on one target.
#pragma once

#include <memory>
#include <utility>

#include "weft/core/share.hpp"
#include "weft/schedules/candidate.hpp"
#include "weft/schedules/index_analysis.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Selection {
  Variant variant;
  Launch launch;
};

class ScheduleSelector {
 public:
  ScheduleSelector(std::shared_ptr<const FlatNest> nest, const Target& target)
      : target_(target),
        candidates_(target.kind == Target::Kind::gpu ? nest->schedules->on_gpu : nest->schedules->on_cpu),
        given_(std::move(nest), target_) {
    for (const Candidate& candidate : candidates_) {
      FlatNest restated;
      const bool has_own = candidate.restate != nullptr && candidate.restate(given_.traits.nest, restated);
      restated_.push_back(
          has_own ? share<const Form>(new Form(share<const FlatNest>(new FlatNest(std::move(restated))), target_))
                  : nullptr);
    }
  }

  ScheduleSelector(const ScheduleSelector&) = delete;
  ScheduleSelector& operator=(const ScheduleSelector&) = delete;
  ~ScheduleSelector() = default;

  [[nodiscard]] const NestTraits& traits() const { return given_.traits; }

  [[nodiscard, gnu::noinline]] Selection select(const Call& call) const {
    Selection selection;
    Variant& variant = selection.variant;
    const Form* analysed = nullptr;
    Sizes sizes{};
    for (; variant.candidate != candidates_.size(); ++variant.candidate) {
      const Candidate& candidate = candidates_[variant.candidate];
      const Form* const form = form_for(variant.candidate);
      if (form == nullptr) continue;
      if (std::exchange(analysed, form) != form) sizes = form->analysis.analyse(call, variant.findings);
      const Problem problem{form->traits, target_.tunings, call, sizes, variant.findings};
      if (candidate.applies != nullptr && !candidate.applies(problem)) continue;
      variant.config = candidate.plan(problem, selection.launch);
      return selection;
    }
    throw_internal("no schedule applies to a launch");
  }

  [[nodiscard]] Kernel build(const Variant& variant) const {
    return candidates_[variant.candidate].build(form_for(variant.candidate)->traits, variant.findings, variant.config);
  }

 private:
  /// A nest, as it was given or as a candidate has restated it.
  struct Form {
    Form(std::shared_ptr<const FlatNest> owned, const Target& target)
        : nest(std::move(owned)), traits(*nest, target), analysis(traits) {}
    std::shared_ptr<const FlatNest> nest;
    NestTraits traits;
    IndexAnalysis analysis;
  };

  /// Null if the candidate needs to restate the nest and cannot.
  [[nodiscard]] const Form* form_for(std::size_t candidate) const {
    return candidates_[candidate].restate == nullptr ? &given_ : restated_[candidate].get();
  }

  Target target_;
  std::span<const Candidate> candidates_;
  Form given_;
  SmallVector<std::shared_ptr<const Form>> restated_;  // by candidate
};

}  // namespace weft::inline WEFT_ABI::detail
