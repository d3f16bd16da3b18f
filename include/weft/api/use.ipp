// Defines the functions of use.hpp that are not templates.
#pragma once

#include "weft/api/use.hpp"
#include "weft/core/share.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeRef use_device_array(ArrayRef array, bool consume, std::span<const std::int64_t> static_extents) {
  std::shared_ptr<const Source> origin;
  if (array->status && !array->status->clean) {
    auto* const unsettled = new ValueOrigin;
    origin = share<const Source>(unsettled);
    unsettled->unsettled = {array->device, {}, {}, {}, array->status, array->ready};
  }
  NodeList shape;
  for (const std::int64_t known : static_extents) {
    const Operation extent{Op::host_value, ScalarType::i64, 0, to_bits(array->extents[shape.size()])};
    shape.push_back(known != dyn ? make_index_constant(known) : make_node(extent, {}, 0, origin));
  }
  auto input = std::make_shared<Input>();
  input->on_device = true;
  input->borrowed = array;
  Fields types = array->types;
  if (consume) input->owned = std::move(array);
  return make_source(std::move(types), std::move(shape), std::move(input));
}

}  // namespace weft::inline WEFT_ABI::detail
