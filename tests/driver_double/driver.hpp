// The double's entry points, declared from weft's own list so that the compiler holds the two together.
#pragma once

#include "driver_double/state.hpp"
#include "weft/backends/cuda/driver.hpp"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
using weft::detail::cuda::KernelNode;
#define WEFT_DECLARE(name, ...) int name(__VA_ARGS__);
WEFT_DRIVER_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
}
// NOLINTEND(readability-identifier-naming)
