// Picks the schedule for each launch of one nest on one target.
#pragma once

#include <memory>
#include <utility>

#include "weft/schedules/candidate.hpp"
#include "weft/schedules/index_analysis.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Selection {
  Variant variant;
  Launch launch;
  Sizes sizes;
};

class ScheduleSelector {
 public:
  ScheduleSelector(std::shared_ptr<const FlatNest> nest, const Target& target)
      : target_(target),
        candidates_(target.kind == Target::Kind::gpu ? nest->schedules->on_gpu : nest->schedules->on_cpu),
        nest_(std::move(nest)),
        traits_(*nest_, target_),
        analysis_(traits_) {}

  ScheduleSelector(const ScheduleSelector&) = delete;
  ScheduleSelector& operator=(const ScheduleSelector&) = delete;
  ~ScheduleSelector() = default;

  [[nodiscard]] const NestTraits& traits() const { return traits_; }

  /// The numbers of the arguments whose values a selection may follow.
  [[nodiscard]] Ids heeded_arguments() const {
    Ids numbers;
    for (Id k = 0; k != nest_->arguments.size(); ++k) {
      if (analysis_.heeds_argument(k)) numbers.push_back(k);
    }
    return numbers;
  }

  [[nodiscard, gnu::noinline]] Selection select(const Call& call) const {
    Selection selection{};
    Variant& variant = selection.variant;
    const Sizes& sizes = selection.sizes = analysis_.analyse(call, variant.findings);
    const Problem problem{traits_, target_.tunings, call, sizes, variant.findings};
    for (; variant.candidate != candidates_.size(); ++variant.candidate) {
      const Candidate& candidate = candidates_[variant.candidate];
      if (candidate.applies != nullptr && !candidate.applies(problem)) continue;
      variant.config = candidate.plan(problem, selection.launch);
      return selection;
    }
    throw_internal("no schedule applies to a launch");
  }

  [[nodiscard]] Kernel build(const Variant& variant) const {
    return candidates_[variant.candidate].build(traits_, variant.findings, variant.config);
  }

 private:
  Target target_;
  std::span<const Candidate> candidates_;
  std::shared_ptr<const FlatNest> nest_;
  NestTraits traits_;
  IndexAnalysis analysis_;
};

}  // namespace weft::inline WEFT_ABI::detail
