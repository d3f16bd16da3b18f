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
    // A finding may let a kernel evaluate a print once for many cells.
    if ((target_.instruments & logs_prints) != 0) return select_general(call);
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

  /// It relies on no finding, and takes the last schedule, which applies to every launch.
  [[nodiscard]] Selection select_general(const Call& call) const {
    Findings unused;
    return plan_general(call, analysis_.analyse(call, unused));
  }

  /// All that `select_general` can give. Some may be equal.
  [[nodiscard]] SmallVector<Variant> general_variants() const {
    static constexpr Sizes any[]{{1, 1, 1, 1, 1, false, false, 1}};
    const SmallVector<Bits> ones(nest_->arguments.size(), 1);
    SmallVector<Variant> variants;
    for (const Sizes& sizes : candidates_.back().general_sizes.empty() ? any : candidates_.back().general_sizes)
      variants.push_back(plan_general({ones, {}, {}}, sizes).variant);
    return variants;
  }

  [[nodiscard]] Kernel build(const Variant& variant) const {
    return candidates_[variant.candidate].build(traits_, variant.findings, variant.config);
  }

 private:
  [[nodiscard]] Selection plan_general(const Call& call, Sizes sizes) const {
    sizes.column_major = sizes.all_pairs = false;
    Selection selection{{candidates_.size() - 1}, {}, sizes};
    Findings& findings = selection.variant.findings;
    findings.flags.resize(nest_->graph.size());
    findings.is_general = true;
    selection.variant.config =
        candidates_.back().plan({traits_, target_.tunings, call, sizes, findings}, selection.launch);
    return selection;
  }

  Target target_;
  std::span<const Candidate> candidates_;
  std::shared_ptr<const FlatNest> nest_;
  NestTraits traits_;
  IndexAnalysis analysis_;
};

}  // namespace weft::inline WEFT_ABI::detail
