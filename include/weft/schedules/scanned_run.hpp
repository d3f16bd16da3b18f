// How a scan joins the prefixes within a run of elements to all that comes before the run.
//
// Running sums of floats must not fall at a positive term, nor move at a zero, or they could not be sampled from. A
// fixed tree of additions has that property, with zeros for the terms yet to come, and so has `before + own` within one
// run. But the runs' ends come from another tree than `before + total`, and may differ from it by a rounding. So the
// prefixes that reach a run's total, or would pass its end, take that end exactly. Runs nest.
#pragma once

#include "weft/schedules/monoid.hpp"

namespace weft::inline WEFT_ABI::detail {

class ScannedRun {
 public:
  /// `before` and `through` are the scan's results just before the run and at its end, and `total` is of the run alone.
  /// Only a monoid that is `monotone` uses the last two. `rises`, if it is given, holds for each field only if no term
  /// after the first is negative, which spares each prefix a comparison.
  ScannedRun(const Monoid& monoid, Partial before, const Partial& total, const Partial& through,
             const Values& rises = {})
      : monoid_(monoid), before_(std::move(before)), may_pass_total_(rises.empty()) {
    if (!monoid.monotone) return;
    Builder& b = monoid.b;
    before_ = monoid.filled(before_);
    total_ = monoid.filled(total).values;
    through_ = monoid.filled(through).values;
    for (std::size_t k = 0; k != total_.size(); ++k) {
      const ScalarType type = monoid.fields[k];
      if (!is_floating(type)) {
        thresholds_.push_back({});
        continue;
      }
      // A prefix of zero stays, with its sign, and all do beside NaN. A GPU has no instruction for a double's minimum.
      const Value rise = through_[k] - before_.values[k];
      const Value tiniest = b.constant(type, 1);
      const Value never = b.constant(type, nan_of(type));
      const Value applies = rises.empty() ? b.truth(true) : rises[k];
      Value threshold;
      if (type == ScalarType::f32) {
        threshold = max(min(total_[k], rise), b.select(applies, tiniest, never));
      } else {
        const Value reach = b.select(total_[k] < rise, total_[k], rise);
        threshold = b.select(applies, b.select(reach < tiniest, tiniest, reach), never);
      }
      // Where the total starts again within the run, its end is exact already.
      const bool may_restart = monoid.fields.back() == ScalarType::boolean;
      thresholds_.push_back(may_restart ? b.select(total_.back(), never, threshold) : threshold);
    }
  }

  [[nodiscard]] const Partial& before() const { return before_; }

  /// The scan's result where the run's own prefix is `own`.
  [[nodiscard, gnu::noinline]] Partial at(const Partial& own) const {
    Partial joined = monoid_.append(before_, own);
    if (!monoid_.monotone || monoid_.b.is_constant(own.any, 0)) return joined;
    const Values prefix = monoid_.filled(own).values;
    for (std::size_t k = 0; k != prefix.size(); ++k) {
      if (!is_floating(monoid_.fields[k])) continue;
      const Value reaches = thresholds_[k] <= prefix[k];
      joined.values[k] = monoid_.b.select(may_pass_total_ ? reaches & (prefix[k] <= total_[k]) : reaches, through_[k],
                                          joined.values[k]);
    }
    return joined;
  }

  /// The same for the prefix that is the run's total.
  [[nodiscard]] Partial at_end(const Partial& total) const {
    return monoid_.monotone ? monoid_.one(through_) : monoid_.append(before_, total);
  }

  /// The part of this run between two of its own prefixes, whose total is `total`.
  [[nodiscard]] ScannedRun part(const Partial& from, const Partial& total, const Partial& to) const {
    return {monoid_, at(from), total, monoid_.monotone ? at(to) : to};
  }

 private:
  const Monoid& monoid_;
  Partial before_;
  bool may_pass_total_;
  Values total_, through_, thresholds_;
};

}  // namespace weft::inline WEFT_ABI::detail
