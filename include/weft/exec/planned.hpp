// The back end of every device that runs kernels: it plans a program, and runs the plan step by step.
#pragma once

#include <memory>

#include "weft/exec/device_state.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API std::shared_ptr<Backend> make_planned_backend(const Target& target,
                                                       std::shared_ptr<const KernelDriver> driver);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/exec/planned.ipp"
#endif
