// The function through which `device_group` reaches the engine. Only a program that calls it compiles the sharding.
#pragma once

#include <cstdint>

#include "weft/engine/engine_api.hpp"

namespace weft::inline WEFT_ABI::detail {

/// An array of fewer than `least_split` elements is held by all, unless it is made from one that is split.
WEFT_API DeviceRef make_device_group(const SmallVector<DeviceRef>& devices,
                                     std::int64_t least_split = least_split_elements);

}  // namespace weft::inline WEFT_ABI::detail
