// Finds the matrix product in a sum of the products of two broadcast arrays.
#pragma once

#include "weft/builders/contractions.hpp"
#include "weft/builders/factoring.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeRef as_contraction(const NodeRef& array, AxisSet axes) {
  if (array->op != Op::generate) return {};
  NodeRef product = array->operands.back();
  while (product->op == Op::element && product->operands.front()->op == Op::generate &&
         product->operands.front()->fields.size() == 1)
    product = product->operands.front()->operands.back();
  if (!product->is(Primitive::multiply)) return {};
  Factoring factoring;
  const NodeList& shape = shape_of(array);
  const AxisSet all = first_axes(shape.size());
  const AxisSet left = factoring.axes_of(product->operands.front()) & all;
  const AxisSet right = factoring.axes_of(product->operands.back()) & all;
  if ((left & ~right & ~axes) == 0 || (right & ~left & ~axes) == 0) return {};
  const AxisSet shared = axes | (all & ~left & ~right);
  const auto labels = [&](AxisSet set) {
    std::string letters;
    for (std::size_t axis = 0; axis != shape.size(); ++axis) {
      if (has_axis(set, axis)) letters += static_cast<char>('a' + axis);
    }
    return letters;
  };
  const auto factor = [&](const NodeRef& scalar, AxisSet own) {
    return Labelled{factoring.as_array(scalar, shape, own | shared, validity_of(array)), labels(own | shared)};
  };
  return contract_pair(factor(product->operands.front(), left), factor(product->operands.back(), right), labels(~axes),
                       contraction_is_sum);
}

}  // namespace weft::inline WEFT_ABI::detail
