// Defines the builders of combiner.hpp.
#pragma once

#include "weft/builders/combiner.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeList trace_combiner(Combiner combiner, const Fields& fields, Binder binder) {
  NodeList left;
  NodeList right;
  for (NodeList* side : {&left, &right}) {
    for (const ScalarType type : fields)
      side->push_back(
          make_node({Op::operand, type, static_cast<std::uint32_t>(left.size() + right.size())}, {}, binder));
  }
  return combiner(left, right);
}

WEFT_API NodeRef make_combining(Operation operation, NodeList shape, NodeList checks, const NodeRef& input,
                                Combiner combiner, const NodeList& rest) {
  const Binder binder = fresh_binder();
  const NodeRef combine = make_list(combiner ? trace_combiner(combiner, operation.fields, binder) : NodeList{});
  return make_node(std::move(operation),
                   joined({make_list(std::move(shape)), make_list(std::move(checks)), input, combine}, rest), binder);
}

}  // namespace weft::inline WEFT_ABI::detail
