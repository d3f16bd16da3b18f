// What a caller can choose about how a program is compiled.
#pragma once

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI {

struct Options {
  /// Allows contraction into fused multiply-adds, and approximate division and math functions.
  bool fast_math = false;
  /// Without fusion every array is stored and has a kernel of its own. The results of elementwise work are the same.
  bool fuse = true;
  /// Threads in a block of a GPU's elementwise kernels, from 1 to 1024; or 0, for weft's choice.
  int block_size = 0;
  /// Allows contraction into fused multiply-adds, and nothing else of `fast_math`.
  bool contract = false;
};

}  // namespace weft::inline WEFT_ABI
