// On a CPU, large launches wait for the ones that follow, and then run together as stages, a band of each at a time.
// Only a program with indices or with folds of rows links the rest, which is under stages/.
#pragma once

#include <memory>

#include "weft/exec/kernel_family.hpp"
#include "weft/exec/launcher.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Holds the launches that are waiting, and the memory that they use.
class Stager {
 public:
  virtual ~Stager() = default;

  /// Comes before anything else in each run.
  virtual void begin() = 0;

  /// Memory for a large array. It may have no address until a launch that uses it runs, and may never get one.
  virtual Slice allocate(std::size_t bytes) = 0;

  /// Takes over the launch, unless it is small and has nothing to do with those that wait. It moves
  /// `bytes`, which only a profiler needs to know.
  virtual bool defer(const KernelCall& call, KernelFamily& family, std::uint64_t bytes) = 0;

  /// Runs all that waits, and gives every array its address.
  virtual void settle() = 0;

  [[nodiscard]] virtual bool holds(const Slice& slice) const = 0;
};

/// What a dry walk learns of stages.
struct StageReport {
  struct OfStep {
    std::size_t stages = 0;             // of the largest group that it is in
    std::int64_t bands = 0;             // how many calls it has there
    double saved_bytes = 0;             // by that group
    SmallVector<std::int64_t> windows;  // by output: the bytes that are held of it at once, or 0 if that is all
  };

  KeyMap<OfStep> steps;  // by KernelStep
  double saved_bytes = 0;
};

/// The parts of a run that its stages use. The stream and the status are those of whichever run is going on.
struct StageHost {
  Backend& backend;
  Launcher& launcher;
  StreamState* const& stream;
  const std::shared_ptr<FaultStatus>& status;
  bool is_precompiled;
};

struct Staging {
  std::unique_ptr<Stager> (*for_run)(const StageHost& host);
  std::unique_ptr<Stager> (*for_tally)(const Target& target, StageReport& report);
};

WEFT_API const Staging& cpu_staging();

}  // namespace weft::inline WEFT_ABI::detail
