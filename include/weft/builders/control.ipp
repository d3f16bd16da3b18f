// Defines the builders of control.hpp.
#pragma once

#include "weft/builders/control.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeRef make_result(const NodeRef& producer, std::size_t which, Fields fields,
                             std::span<const std::int64_t> known) {
  const auto attribute = static_cast<std::uint32_t>(which);
  NodeList shape;
  for (const std::int64_t extent : known) {
    shape.push_back(extent != dyn ? make_index_constant(extent)
                                  : make_node({Op::extent, ScalarType::i64, attribute, shape.size()}, {producer}));
  }
  return make_node({Op::result, {}, attribute, 0, std::move(fields)},
                   {make_list(std::move(shape)), make_list({}), producer});
}

WEFT_API NodeList results_of_call(const NodeRef& call) {
  NodeList results;
  for (const NodeRef& first : call->operands.back()->operands) {
    results.push_back(make_node({Op::result, {}, static_cast<std::uint32_t>(results.size()), 0, first->fields},
                                {shape_node(first), make_list({}), call}));
  }
  return results;
}

WEFT_API NodeRef after_assertions(const NodeRef& value) {
  return value->assertions ? make_alias(make_cond(value->assertions, value, value), {}) : value;
}

}  // namespace weft::inline WEFT_ABI::detail
