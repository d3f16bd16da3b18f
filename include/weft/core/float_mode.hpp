// Keeps the caller's floating-point mode and compiler flags from changing results.
#pragma once

#include <cfenv>
#include <string>

#include "weft/core/error.hpp"

namespace weft::inline WEFT_ABI::detail {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps on nothing. Linking any code with
/// -ffast-math makes a whole process flush subnormals, and a trap would fire on the side of a `cond` that is not taken.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    ::fegetmode(&callers_);
    ::fesetmode(FE_DFL_MODE);  // NOLINT(performance-no-int-to-ptr)
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { ::fesetmode(&callers_); }

 private:
  ::femode_t callers_;
};

/// For a device that computes with this library's own code, and not with kernels that it compiles.
inline void require_exact_floats([[maybe_unused]] const std::string& device) {
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
  throw DeviceError(device + " would give wrong results under -ffast-math; drop that flag, or link weft::compiled");
#endif
}

}  // namespace weft::inline WEFT_ABI::detail
