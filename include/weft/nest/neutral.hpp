// What can be read off an operator: its neutral element, and the fields that it only chooses between.
#pragma once

#include <algorithm>
#include <optional>

#include "weft/core/arithmetic.hpp"
#include "weft/ir/graph.hpp"
#include "weft/nest/patterns.hpp"

namespace weft::inline WEFT_ABI::detail {

inline std::optional<Bits> neutral_of(Primitive primitive, ScalarType type) {
  const bool floating = is_floating(type);
  switch (primitive) {
    case Primitive::add: return floating ? to_floating(type, -0.0) : 0;
    case Primitive::multiply: return floating ? to_floating(type, 1.0) : 1;
    case Primitive::min: return floating ? infinity_of(type) : highest_of(type);
    case Primitive::max: return floating ? infinity_of(type) | (nan_of(type) + 1) : lowest_of(type);
    case Primitive::fmin:
    case Primitive::fmax: return nan_of(type);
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

/// Whether the operator only compares the two values of an integer field and chooses one, as `argmax` does with a
/// position. Adding one number to both then adds it to the result, and changes nothing else.
inline bool only_chooses(const Graph& graph, const Operator& op, std::size_t field) {
  KeySet choices;
  const auto is_choice = [&](Id id) { return choices.contains(id); };
  for (const Id id : graph.reachable(op.combine)) {
    const GraphNode& node = graph[id];
    if (node.op == Op::operand && node.attribute % op.combine.size() == field) choices.insert(id);
    if (!node.operands.any(is_choice)) continue;
    const bool compares = node.is(Primitive::less) || node.is(Primitive::less_equal) || node.is(Primitive::equal) ||
                          node.is(Primitive::not_equal);
    const bool chooses = node.op == Op::cond || node.is(Primitive::min) || node.is(Primitive::max);
    if ((!compares && !chooses) || !std::all_of(node.operands.end() - 2, node.operands.end(), is_choice)) return false;
    if (chooses) choices.insert(id);
  }
  for (std::size_t other = 0; other != op.combine.size(); ++other) {
    if (is_choice(op.combine[other]) != (other == field)) return false;
  }
  return true;
}

}  // namespace weft::inline WEFT_ABI::detail
