// Numbers that name the nodes of a graph, and the instructions of a kernel.
#pragma once

#include <cstdint>

#include "weft/core/small_vector.hpp"

namespace weft::inline WEFT_ABI::detail {

using Id = std::uint32_t;
using Ids = SmallVector<Id, 4>;
inline constexpr Id no_id = ~Id{0};

}  // namespace weft::inline WEFT_ABI::detail
