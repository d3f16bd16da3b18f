// Picks the schedule for a Work on a target.
#pragma once

#include <array>
#include <memory>
#include <utility>

#include "weft/core/fault.hpp"
#include "weft/schedules/cpu/cut_rows.hpp"
#include "weft/schedules/cpu/distribute.hpp"
#include "weft/schedules/cpu/fold.hpp"
#include "weft/schedules/cpu/map.hpp"
#include "weft/schedules/cpu/permute.hpp"
#include "weft/schedules/cpu/rounds.hpp"
#include "weft/schedules/cpu/rows.hpp"
#include "weft/schedules/cpu/segments.hpp"
#include "weft/schedules/facts.hpp"
#include "weft/schedules/gpu/distribute.hpp"
#include "weft/schedules/gpu/filter.hpp"
#include "weft/schedules/gpu/fold.hpp"
#include "weft/schedules/gpu/map.hpp"
#include "weft/schedules/gpu/permute.hpp"
#include "weft/schedules/gpu/rounds.hpp"
#include "weft/schedules/gpu/rows.hpp"
#include "weft/schedules/gpu/segments.hpp"

namespace weft::inline WEFT_ABI::detail {

class Schedule {
 public:
  Schedule(std::shared_ptr<const Work> work, Target target)
      : traits_(std::move(work)), facts_(traits_), target_(target) {
    // In the order of Pattern.
    static constexpr std::array on_gpu{
        entry<gpu::Map>,      entry<gpu::Fold>,    entry<gpu::Scan>,       entry<gpu::Filter>, entry<gpu::Segments>,
        entry<gpu::Segments>, entry<gpu::Permute>, entry<gpu::Distribute>, entry<gpu::Rows>,   entry<gpu::Rounds>};
    static constexpr std::array on_cpu{
        entry<cpu::Map>,      entry<cpu::Fold>,    entry<cpu::Scan>,       entry<cpu::Filter>, entry<cpu::Segments>,
        entry<cpu::Segments>, entry<cpu::Permute>, entry<cpu::Distribute>, entry<cpu::Rows>,   entry<cpu::Rounds>};
    entry_ = (target.kind == Target::Kind::gpu ? on_gpu : on_cpu)[static_cast<std::size_t>(traits_.work.pattern)];
    if (auto by_rows = target.kind == Target::Kind::cpu ? cpu::cut_into_rows(traits_.work) : nullptr)
      by_rows_ = std::make_unique<Schedule>(std::move(by_rows), target);
  }
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;
  ~Schedule() = default;

  [[nodiscard]] const Work& work() const { return traits_.work; }

  [[nodiscard]] Launch plan(const Call& call) const {
    if (by_rows_ && by_rows_->has_long_rows(call)) return by_rows_->plan(call);
    Launch launch;
    launch.variant.whole = work().whole;
    const Sizes sizes = facts_.analyse(call, target_.kind == Target::Kind::gpu, launch.variant);
    entry_.plan(traits_, sizes, target_, launch);
    return launch;
  }

  [[nodiscard]] Kernel build(const Variant& variant) const {
    return entry_.build(by_rows_ && variant.whole ? by_rows_->traits_ : traits_, variant);
  }

 private:
  [[nodiscard]] bool has_long_rows(const Call& call) const {
    const std::int64_t columns = work().size(work().columns, call.arguments);
    return columns >= tuning::cpu_lanes && work().size(work().rows, call.arguments) % columns == 0;
  }

  struct Entry {
    void (*plan)(const WorkTraits&, const Sizes&, const Target&, Launch&);
    Kernel (*build)(const WorkTraits&, const Variant&);
  };
  template <class S>
  static constexpr Entry entry{S::plan, S::build};

  WorkTraits traits_;
  Facts facts_;
  Target target_;
  Entry entry_{};
  std::unique_ptr<const Schedule> by_rows_;
};

/// Copies the fault record in input 0 to the one being written, unless that has a fault already.
inline Kernel build_fault_merge() {
  Builder b("weft_inherit_fault", 1);
  const Pointer from = b.pointer_parameter({Role::input, 0, ScalarType::i64, true});
  const Pointer to = b.pointer_parameter({Role::faults, 0, ScalarType::i64});
  b.when(same(b.load(to, 0), 0), [&] {
    b.for_range(0, static_cast<std::int64_t>(FaultRecord{}.size()), 1,
                [&](Value word) { b.store(to, word, b.load(from, word)); });
  });
  return b.finish();
}

}  // namespace weft::inline WEFT_ABI::detail
