// Defines the functions of sources.hpp that are not templates.
#pragma once

#include "weft/core/share.hpp"
#include "weft/engine/sources.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeRef make_parameter(ScalarType type) {
  return make_node({Op::host_value, type}, {}, 0, share<const Source>(new ValueOrigin));
}

WEFT_API const DeviceArray& unsettled_array_of(const Node& host_value) {
  const std::optional<DeviceArray>& array = origin_of(host_value).unsettled;
  if (!array) throw_unbound_parameter();
  return *array;
}

[[noreturn]] WEFT_API void throw_unbound_parameter() {
  throw_error<Error>(
      "weft: a parameter of a compiled function, or its size, has a value only in a call of that Program, so it cannot "
      "be given to run, launch, a kernel or another Program; share code as a plain function of Exps and Accs.");
}

}  // namespace weft::inline WEFT_ABI::detail
