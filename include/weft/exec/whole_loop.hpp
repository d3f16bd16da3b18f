// A loop over arrays that runs as one compiled function, or as one kernel. Only a program with such a loop links the
// rest, which is under loops/.
#pragma once

#include <cstdint>

#include "weft/exec/backend.hpp"
#include "weft/exec/host_values.hpp"
#include "weft/exec/kernel_family.hpp"
#include "weft/exec/launcher.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The parts of a run that a compiled loop takes over.
struct LoopHost {
  const Plan& plan;
  const KernelFamilies& families;
  const Options& options;
  Backend& backend;
  StreamState& stream;
  Launcher& launcher;
  HostValues& values;
  IndexedVector<Slot, Slice, 8>& slots;
  const FaultStatus* status;  // It is null if nothing can fault.
};

class WholeLoop {
 public:
  enum class Outcome : std::uint8_t {
    finished,
    stopped,  // It needed to read an array after a kernel's fault, which the status has.
  };

  virtual ~WholeLoop() = default;
  /// Runs the loop from the head of `iteration` to its end, and leaves the last state in the host's slots and extents.
  /// On the host, a check that fails throws, as it would in a walk. A parallel loop has been through its head and its
  /// entry, and nothing else holds its state.
  virtual Outcome run(const LoopStep& step, std::int64_t iteration, const LoopHost& host) const = 0;
  /// The function, for `explain`.
  [[nodiscard]] virtual Kernel lower(const Plan& plan, const LoopStep& step, const Target& target) const = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
