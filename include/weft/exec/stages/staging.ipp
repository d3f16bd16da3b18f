// The stagers of a run and of a tally.
#pragma once

#include "weft/exec/stages/group_run.hpp"
#include "weft/exec/stages/waiting_launches.hpp"

namespace weft::inline WEFT_ABI::detail {

class RunStager final : public WaitingLaunches {
 public:
  explicit RunStager(const StageHost& host) : WaitingLaunches(*host.backend.target()), host_(host) {}

 private:
  Slice reserve(std::size_t bytes) override { return host_.stream->reserve(bytes); }
  void place(Allocation& memory) override { memory.place(host_.stream->queue()); }
  [[nodiscard]] bool is_reusable(const Allocation& memory) const override { return memory.is_ours(); }

  [[nodiscard]] bool has_parts() const override {
    return host_.is_precompiled || host_.backend.driver->compiles_together();
  }

  void run(const StageGroup& group) override { GroupRun(group, host_).run(); }

  void run_alone(const StageGroup& group, const WaitingLaunch& waiting) override {
    ReadyLaunch ready(group, waiting, host_.backend, false);
    if (ready.launch.blocks == 0) return;
    if (waiting.planes != 1) {
      const Cut cut = ready.launch.cut_of_plane(waiting.plane, waiting.planes);
      const Launch::Part part = ready.launch.part(cut, 0, cut.units, std::max(host_.backend.target()->processors, 2));
      ready.launch.blocks = part.blocks;
      ready.launch.share = part.share;
    }
    host_.launcher.launch_counted(*ready.kernel, ready.launch, waiting.arguments, ready.memory, host_.status.get(),
                                  [&] { return waiting.bytes; });
  }

  StageHost host_;
};

class TallyStager final : public WaitingLaunches {
 public:
  TallyStager(const Target& target, StageReport& report)
      : WaitingLaunches(target), report_(report), threads_(target.processors) {}

 private:
  Slice reserve(std::size_t bytes) override {
    Slice slice = foreign_slice(0, nullptr, Mutability::writable);
    slice.memory->resize(bytes);
    return slice;
  }
  void place(Allocation& /*memory*/) override {}
  [[nodiscard]] bool is_reusable(const Allocation& memory) const override { return !memory.is_read_only(); }
  [[nodiscard]] bool has_parts() const override { return true; }

  void run_alone(const StageGroup& /*group*/, const WaitingLaunch& /*launch*/) override {}

  void run(const StageGroup& group) override {
    SmallVector<std::int64_t> bands(group.launches.size());
    for (const SmallVector<StageScript::Task>& round : group.script->rounds) {
      for (const StageScript::Task& task : round) {
        for (const StageAction& action : task.actions) {
          if (action.kind == StageAction::Kind::call) ++bands[action.number];
        }
      }
    }
    report_.saved_bytes += group.saved_bytes;
    const std::int64_t at_once = std::min<std::int64_t>(threads_, std::ssize(group.script->rounds.front()));
    for (std::size_t number = 0; number != group.launches.size(); ++number) {
      const WaitingLaunch& launch = group.launches[number];
      StageReport::OfStep& own = report_.steps[launch.step];
      if (own.stages > group.launches.size()) continue;
      own = {group.launches.size(), bands[number], group.saved_bytes, {}};
      for (std::size_t k = launch.input_count(); k != launch.arrays.size(); ++k)
        own.windows.push_back(at_once * group.script->window_bytes[launch.arrays[k].block]);
    }
  }

  StageReport& report_;
  int threads_;
};

WEFT_API const Staging& cpu_staging() {
  static constexpr Staging staging{[](const StageHost& host) { return std::unique_ptr<Stager>(new RunStager(host)); },
                                   [](const Target& target, StageReport& report) {
                                     return std::unique_ptr<Stager>(new TallyStager(target, report));
                                   }};
  return staging;
}

}  // namespace weft::inline WEFT_ABI::detail
