// How each kind of device is opened. Each throws a DeviceError that says why, if the device does not work.
#pragma once

#include <memory>
#include <string>

#include "weft/exec/device_state.hpp"

namespace weft::inline WEFT_ABI::detail {

namespace cuda {

WEFT_API std::shared_ptr<DeviceState> open(int ordinal);

/// How many GPUs the driver finds, whether or not weft can use them.
WEFT_API int device_count();

/// Whether an error of `device_count` says that the machine has a GPU, which a sound driver would find.
WEFT_API bool hides_a_gpu(const DeviceError& error);

}  // namespace cuda

namespace cpu {

WEFT_API std::shared_ptr<DeviceState> open();

/// Leaves the process with at most so many threads for its kernels.
WEFT_API void keep_to(int threads);

}  // namespace cpu

namespace simulator {
/// `name` is "simulator", or that with a colon and a seed.
WEFT_API std::shared_ptr<DeviceState> open(const std::string& name);
}

namespace reference {
WEFT_API std::shared_ptr<DeviceState> open();
}

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/backends/cpu/device.ipp"
#include "weft/backends/cuda/device.ipp"
#include "weft/backends/reference/device.ipp"
#include "weft/backends/simulator/device.ipp"
#endif
