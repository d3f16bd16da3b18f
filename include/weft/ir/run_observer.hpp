// Whatever watches the programs that a thread runs while it lives: a stop token, or the prints of a program.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "weft/core/fault.hpp"

namespace weft::inline WEFT_ABI::detail {

class Platform;
class StreamState;
struct FaultStatus;

/// Observers nest. Each hook passes its event on to the one around it, which an override must do too.
class RunObserver {
 public:
  RunObserver(const RunObserver&) = delete;
  RunObserver& operator=(const RunObserver&) = delete;

  WEFT_PROCESS_WIDE static inline thread_local RunObserver* innermost = nullptr;

  /// Comes before each program, after each of its kernels, and before each iteration on the host. It may throw.
  static void pass_checkpoint() {
    if (innermost != nullptr) innermost->checkpoint();
  }

  /// The kernels that follow on `stream` are to write the record of `status`, which no other run has. It may put
  /// another in its place.
  virtual void watch(std::shared_ptr<FaultStatus>& status, Platform& platform, StreamState& stream) {
    if (outer_ != nullptr) outer_->watch(status, platform, stream);
  }

  virtual void checkpoint() {
    if (outer_ != nullptr) outer_->checkpoint();
  }

  /// The host has evaluated a print.
  virtual void print(const FaultRecord& record) {
    if (outer_ != nullptr) outer_->print(record);
  }

  /// Those that every program needs for the sake of this observer and of those around it.
  const std::uint8_t instruments;

 protected:
  explicit RunObserver(std::uint8_t own)
      : instruments(innermost != nullptr ? own | innermost->instruments : own),
        outer_(std::exchange(innermost, this)) {}
  ~RunObserver() { innermost = outer_; }

 private:
  RunObserver* outer_;
};

}  // namespace weft::inline WEFT_ABI::detail
