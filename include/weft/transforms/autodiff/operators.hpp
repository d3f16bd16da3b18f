// What the rules read off the operator of a fold, a scan or a permute.
#pragma once

#include "weft/ir/collective_views.hpp"
#include "weft/transforms/autodiff/partials.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The numbers of the fields that are floats.
inline Ids float_fields(const Fields& fields) {
  Ids found;
  for (Id field = 0; field != fields.size(); ++field) {
    if (is_floating(fields[field])) found.push_back(field);
  }
  return found;
}

/// A view of a node whose members are positions among its operands.
template <std::constructible_from<Operands&> View>
View positions_in(const Node& node) {
  Ids positions;
  while (positions.size() != node.operands.size()) positions.push_back(static_cast<Id>(positions.size()));
  Operands operands(node, positions);
  return View(operands);
}

/// Whether a node is one of the conversions by which 16-bit floats compute as float.
inline bool converts_short_float(const Node& node) {
  if (node.op != Op::convert) return false;
  const ScalarType from = node.operands.front()->type;
  return from != node.type && seed_type(from) == seed_type(node.type);
}

inline const Node& without_short_conversions(const Node& node) {
  const Node* value = &node;
  while (converts_short_float(*value)) value = value->operands.front().get();
  return *value;
}

/// The operator's value for each field. There are none if a permute overwrites.
inline const NodeList& operator_of(const Node& collective) {
  return collective.operands[positions_in<CombiningView>(collective).combine]->operands;
}

/// The primitive that an operator applies to a field of its two operands alone, if that is all it does there.
inline std::optional<Primitive> fieldwise_primitive(const Node& collective, std::uint32_t field) {
  const NodeList& values = operator_of(collective);
  if (values.empty()) return std::nullopt;
  const Node& node = without_short_conversions(*values[field].get());
  const auto has_operand = [&](std::size_t which) {
    return node.operands.any([&](const NodeRef& operand) {
      const Node& plain = without_short_conversions(*operand.get());
      return plain.op == Op::operand && plain.attribute == which;
    });
  };
  const bool is_plain =
      node.op == Op::primitive && node.operands.size() == 2 && has_operand(field) && has_operand(values.size() + field);
  return is_plain ? std::optional(node.primitive()) : std::nullopt;
}

inline bool only_adds(const Node& collective, const Ids& fields) {
  return fields.all([&](Id field) { return fieldwise_primitive(collective, field) == Primitive::add; });
}

/// Whether a collective is a fold or a permute that takes the sum or an extreme of each of `fields`.
inline bool adds_or_takes_extremes(const Node& collective, const Ids& fields) {
  return (collective.op == Op::fold || collective.op == Op::permute) && fields.all([&](Id field) {
    const std::optional<Primitive> primitive = fieldwise_primitive(collective, field);
    return primitive && (primitive == Primitive::add || Extreme::of(*primitive));
  });
}

}  // namespace weft::inline WEFT_ABI::detail
