// Adds integer arithmetic to a graph, doing at once what constants allow.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "weft/core/arithmetic.hpp"
#include "weft/ir/graph.hpp"

namespace weft::inline WEFT_ABI::detail {

/// For an integer or bool operation with one constant operand: whether the result is the other operand (true) or the
/// constant (false), if it is either.
inline std::optional<bool> passes_other(Primitive primitive, ScalarType type, Bits constant, bool on_right) {
  const Bits ones = normalize(type, ~Bits{0});
  switch (primitive) {
    case Primitive::add:
    case Primitive::xor_bits: return constant == 0 ? std::optional(true) : std::nullopt;
    case Primitive::subtract:
    case Primitive::shift_left:
    case Primitive::shift_right: return constant == 0 && on_right ? std::optional(true) : std::nullopt;
    case Primitive::divide: return constant == 1 && on_right ? std::optional(true) : std::nullopt;
    case Primitive::multiply: return constant <= 1 ? std::optional(constant == 1) : std::nullopt;
    case Primitive::and_bits: return constant == 0 || constant == ones ? std::optional(constant != 0) : std::nullopt;
    case Primitive::or_bits: return constant == 0 || constant == ones ? std::optional(constant == 0) : std::nullopt;
    default: return std::nullopt;
  }
}

inline Id add_constant(Graph& graph, ScalarType type, Bits bits) { return graph.add({Op::constant, type, 0, bits}); }
inline Id add_index_constant(Graph& graph, std::int64_t value) {
  return add_constant(graph, ScalarType::i64, to_bits(value));
}

/// Like Graph::add. Float arithmetic is left alone: it must round on the device that runs it.
inline Id add_simplified(Graph& graph, Operation operation, Ids operands) {
  const auto constant = [&](Id id) { return graph[id].op == Op::constant; };
  if (operation.op == Op::cond && constant(operands[0])) return operands[graph[operands[0]].bits != 0 ? 1 : 2];
  if (operation.op == Op::convert && constant(operands[0])) {
    return add_constant(graph, operation.type,
                        convert_scalar(operation.type, graph[operands[0]].type, graph[operands[0]].bits));
  }
  if (operation.op == Op::primitive && !is_floating(graph[operands[0]].type)) {
    const ScalarType type = graph[operands[0]].type;
    if (constant(operands.front()) && constant(operands.back())) {
      return add_constant(
          graph, operation.type,
          apply_primitive(operation.primitive(), type, graph[operands.front()].bits, graph[operands.back()].bits));
    }
    for (std::size_t k = 0; k != operands.size(); ++k) {
      const auto passes = constant(operands[k])
                              ? passes_other(operation.primitive(), type, graph[operands[k]].bits, k == 1)
                              : std::nullopt;
      if (passes && (*passes || !graph[operands[1 - k]].effects)) return operands[*passes ? 1 - k : k];
    }
  }
  return graph.add(std::move(operation), std::move(operands));
}

inline Id add_primitive(Graph& graph, Primitive primitive, Ids operands) {
  const ScalarType type = row_of(primitive).result_for(graph[operands[0]].type);
  return add_simplified(graph, {Op::primitive, type, static_cast<std::uint32_t>(primitive)}, std::move(operands));
}

inline Id add_product(Graph& graph, const Ids& factors) {
  Id product = add_index_constant(graph, 1);
  for (const Id factor : factors) product = add_primitive(graph, Primitive::multiply, {product, factor});
  return product;
}

}  // namespace weft::inline WEFT_ABI::detail
