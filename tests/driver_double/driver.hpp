// The double's entry points, declared from weft's own list so that the compiler holds the two together.
#pragma once

#include "driver_double/state.hpp"
#include "weft/backends/cuda/driver.hpp"

namespace driver_double {

inline constexpr int invalid_value = 1, out_of_memory = 2;

Enqueue prepare_launch(void* handle, const LaunchShape& shape, void** given);
Enqueue prepare_fill(Pointer to, unsigned char value, std::size_t bytes);
Enqueue prepare_copy(Pointer to, Pointer from, std::size_t bytes);

}  // namespace driver_double

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
using weft::detail::cuda::KernelNode, weft::detail::cuda::MemsetNode, weft::detail::cuda::MemcpyNode;
#define WEFT_DECLARE(name, ...) int name(__VA_ARGS__);
WEFT_DRIVER_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
}
// NOLINTEND(readability-identifier-naming)
