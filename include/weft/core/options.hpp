// What a caller can choose about how a program is compiled.
#pragma once

#include <cstdint>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

/// What the engine adds to a program for the sake of someone who watches it.
enum Instruments : std::uint8_t {
  polls_for_stop = 1,  // Each loop looks at the fault record, where a stop request may arrive.
  logs_prints = 2,     // Kernels print.
  has_nan_trap = 4,    // The trap has been added to the program, or to one that it is a part of.
};

}  // namespace detail

struct Options {
  /// Allows contraction into fused multiply-adds, and approximate division and math functions.
  bool fast_math = false;
  /// Without fusion every array is stored and has a kernel of its own. The results of elementwise work are the same.
  bool fuse = true;
  /// Threads in a block of a GPU's elementwise kernels, from 1 to 1024; or 0, for weft's choice.
  int block_size = 0;
  /// Allows contraction into fused multiply-adds, and nothing else of `fast_math`.
  bool contract = false;

  std::uint8_t weft_instruments = 0;
};

namespace detail {

/// Whether a run must show its fault record to the RunObserver.
constexpr bool is_observed(const Options& options) {
  return (options.weft_instruments & (polls_for_stop | logs_prints)) != 0;
}

}  // namespace detail

}  // namespace weft::inline WEFT_ABI
