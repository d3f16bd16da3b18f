// Finds the neutral element of an operator that applies one primitive to each field.
#pragma once

#include <optional>

#include "weft/ir/graph.hpp"
#include "weft/plan/patterns.hpp"

namespace weft::inline WEFT_ABI::detail {

inline std::optional<Bits> neutral_of(Primitive primitive, ScalarType type) {
  const bool floating = is_floating(type);
  switch (primitive) {
    case Primitive::add: return floating ? to_floating(type, -0.0) : 0;
    case Primitive::multiply: return floating ? to_floating(type, 1.0) : 1;
    case Primitive::min: return floating ? nan_of(type) : highest_of(type);
    case Primitive::max: return floating ? nan_of(type) : lowest_of(type);
    case Primitive::and_bits: return normalize(type, ~Bits{0});
    case Primitive::or_bits:
    case Primitive::xor_bits: return 0;
    default: return std::nullopt;
  }
}

/// It is empty unless it is known for every field.
inline SmallVector<Bits> neutral_element(const Graph& graph, const Operator& op) {
  SmallVector<Bits> neutral;
  for (const Id id : op.combine) {
    const GraphNode& root = graph[id];
    const auto is_own_field = [&](Id operand) {
      return graph[operand].op == Op::operand && graph[operand].attribute % op.combine.size() == neutral.size();
    };
    if (root.op != Op::primitive || root.operands.size() != 2 || root.operands.front() == root.operands.back() ||
        !root.operands.all(is_own_field))
      return {};
    const std::optional<Bits> value = neutral_of(root.primitive(), root.type);
    if (!value) return {};
    neutral.push_back(*value);
  }
  return neutral;
}

}  // namespace weft::inline WEFT_ABI::detail
