// Defines the functions of device.hpp that are not templates.
#pragma once

#include "weft/api/device.hpp"

namespace weft::inline WEFT_ABI {

WEFT_API std::vector<Device> devices() {
  const auto states = detail::open_all_devices();
  return std::vector<Device>(states.begin(), states.end());
}

}  // namespace weft::inline WEFT_ABI
