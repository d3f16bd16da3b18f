// Orders the units of some launches so that what one writes is still in cache when the next reads it.
//
// The order is that of split tiling (Krishnamoorthy and others, 2007). In a round, each task takes a share of every
// launch, in sweeps: it moves its front a little, and then runs of each launch in turn whatever no earlier unit that is
// still to come conflicts with. That leaves gaps between the tasks, which the next round fills. No unit runs twice, and
// any two that conflict keep their order, so the results are those of the launches one after another.
#pragma once

#include <cmath>

#include "weft/exec/stages/footprints.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A launch, as far as its order matters.
struct Stage {
  Cut cut;
  Footprints footprints;  // by block
  double place = 0;       // If it has one unit: how far along the others that belongs, from 0 to 1.

  [[nodiscard]] std::int64_t units() const { return cut.way == Cut::Way::none ? 1 : cut.units; }

  /// The units that lie between two places.
  [[nodiscard]] Span between(double from, double to) const {
    if (cut.way == Cut::Way::none) return {0, from <= place && place < to ? 1 : 0};
    const auto unit = [this](double at) { return static_cast<std::int64_t>(at * static_cast<double>(units()) + 1e-3); };
    return {unit(from), unit(to)};
  }
};

/// Some units of one stage, which are one call of its kernel.
struct StagePart {
  Id stage;
  Span units;
};
using StageTask = SmallVector<StagePart>;
using StageRound = SmallVector<StageTask>;

class Wavefront {
 public:
  /// There are `tasks` in a round, whose fronts move by about `step` of the whole.
  static SmallVector<StageRound> order(const SmallVector<Stage>& stages, std::size_t blocks, int tasks, double step) {
    Wavefront front(stages, blocks, step);
    SmallVector<StageRound> rounds;
    for (bool is_shifted = false; !front.left_.all([](const SpanSet& left) { return left.empty(); });
         is_shifted = !is_shifted) {
      const StageRound round = front.next_round(tasks, is_shifted);
      if (!round.empty()) rounds.push_back(round);
      ensure(!round.empty() || !std::exchange(front.was_idle_, true), "no unit of some stages can run");
      front.was_idle_ = round.empty();
    }
    return rounds;
  }

 private:
  Wavefront(const SmallVector<Stage>& stages, std::size_t blocks, double step)
      : stages_(stages), blocks_(blocks), step_(step) {
    for (const Stage& stage : stages) {
      left_.push_back(SpanSet::of({0, stage.units()}));
      const double grain = static_cast<double>(stage.cut.grain) / static_cast<double>(stage.units());
      if (stage.cut.period != 0 && (leader_ == nullptr || stage.cut.way == Cut::Way::terms)) leader_ = &stage;
      if (stage.cut.way != Cut::Way::none) step_ = std::max(step_, grain);
    }
  }

  /// The next place of a front. It stops at each batch of a contraction, and cuts those evenly, or at whole panels.
  [[nodiscard]] double after(double place) const {
    if (leader_ == nullptr) return place + step_;
    const Cut& cut = leader_->cut;
    const std::int64_t wanted = std::llround(step_ * static_cast<double>(cut.units));
    const std::int64_t each = cut.way == Cut::Way::terms
                                  ? ceil_div(wanted, cut.grain) * cut.grain
                                  : ceil_div(cut.period, std::max<std::int64_t>(cut.period / wanted, 1));
    const std::int64_t unit = leader_->between(0, place).end;
    const std::int64_t within = unit % cut.period;
    const std::int64_t next = unit - within + std::min((within / each + 1) * each, cut.period);
    return static_cast<double>(next) / static_cast<double>(cut.units);
  }

  /// A shifted round has a task for each border between those of the others, and one for the two ends.
  StageRound next_round(int tasks, bool is_shifted) {
    StageRound round;
    for (int number = 0; number != tasks; ++number) {
      SmallVector<SpanSet> left = left_;
      StageTask task;
      const double begin = (number - (is_shifted ? 0.5 : 0)) / tasks;
      const double end = (number + (is_shifted ? 0.5 : 1)) / tasks;
      if (is_shifted) sweep(left, begin, end, task);
      for (double front = begin; !is_shifted && front < end;)
        sweep(left, begin, front = std::min(after(front), end), task);
      if (!task.empty()) round.push_back(std::move(task));
    }
    for (const StageTask& task : round) {
      for (const StagePart& part : task) left_[part.stage].remove(part.units);
    }
    return round;
  }

  /// The bytes of a block that earlier stages have yet to write, and to touch in any way.
  struct Waiting {
    SpanSet written, touched;
  };

  /// Runs what it can between two places, of which a negative one counts from the end.
  void sweep(SmallVector<SpanSet>& left, double from, double to, StageTask& task) const {
    SmallVector<Waiting> waiting(blocks_);
    for (Id number = 0; number != stages_.size(); ++number) {
      const Stage& stage = stages_[number];
      SpanSet ready = SpanSet::of(stage.between(std::max(from, 0.0), to));
      if (from < 0) ready.add(stage.between(1 + from, 1));
      ready = ready.within(left[number]);
      for (std::size_t k = 0; k != stage.footprints.size() && !ready.empty(); ++k) {
        const StageFootprint& own = stage.footprints[k];
        for (const Span& bytes : own.is_write != 0 ? waiting[own.array].touched : waiting[own.array].written)
          ready.remove(own.units_at(bytes));
      }
      for (const Span& units : ready) take(number, units, left[number], task);
      for (const StageFootprint& own : stage.footprints) {
        for (const Span& units : left[number]) {
          const Span bytes = own.bytes_of(units);
          waiting[own.array].touched.add(bytes);
          if (own.is_write != 0) waiting[own.array].written.add(bytes);
        }
      }
    }
  }

  /// A call of a contraction keeps to one batch. Its terms go in order, and in whole panels.
  void take(Id number, Span ready, SpanSet& left, StageTask& task) const {
    const Cut& cut = stages_[number].cut;
    while (!ready.empty()) {
      Span units = ready;
      const std::int64_t batch = cut.period == 0 ? 0 : ready.begin - ready.begin % cut.period;
      if (cut.period != 0) units.end = std::min(ready.end, batch + cut.period);
      if (cut.way == Cut::Way::terms) {
        if (units.end != batch + cut.period) units.end -= (units.end - batch) % cut.grain;
        if (units.empty() || units.begin != left.hull().begin) return;
      }
      task.push_back({number, units});
      left.remove(units);
      ready.begin = units.end;
    }
  }

  const SmallVector<Stage>& stages_;
  std::size_t blocks_;
  double step_;
  const Stage* leader_ = nullptr;
  SmallVector<SpanSet> left_;  // by stage, the units that no finished round has run
  bool was_idle_ = false;
};

}  // namespace weft::inline WEFT_ABI::detail
