// Adds integer arithmetic to a graph, doing at once what constants allow.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "weft/core/arithmetic.hpp"
#include "weft/core/limits.hpp"
#include "weft/ir/graph.hpp"

namespace weft::inline WEFT_ABI::detail {

/// What an integer or bool operation with one constant operand comes to.
enum class Shortcut : std::uint8_t { none, other_operand, constant_operand };

inline Shortcut shortcut_for(Primitive primitive, ScalarType type, Bits constant, bool is_on_right) {
  const auto choose = [](bool is_neutral, bool absorbs) {
    return is_neutral ? Shortcut::other_operand : absorbs ? Shortcut::constant_operand : Shortcut::none;
  };
  const Bits ones = normalize(type, ~Bits{0});
  switch (primitive) {
    case Primitive::add:
    case Primitive::xor_bits: return choose(constant == 0, false);
    case Primitive::subtract:
    case Primitive::shift_left:
    case Primitive::shift_right: return choose(constant == 0 && is_on_right, false);
    case Primitive::divide: return choose(constant == 1 && is_on_right, false);
    case Primitive::multiply: return choose(constant == 1, constant == 0);
    case Primitive::and_bits: return choose(constant == ones, constant == 0);
    case Primitive::or_bits: return choose(constant == 0, constant == ones);
    default: return Shortcut::none;
  }
}

[[gnu::noinline]] inline Id add_constant(Graph& graph, ScalarType type, Bits bits) {
  return graph.add({Op::constant, type, 0, bits});
}
inline Id add_index_constant(Graph& graph, std::int64_t value) {
  return add_constant(graph, ScalarType::i64, to_bits(value));
}

/// Like Graph::add. Float arithmetic is left alone: it must round on the device that runs it.
[[gnu::noinline]] inline Id add_simplified(Graph& graph, Operation operation, Ids operands) {
  if (operands.empty()) return graph.add(std::move(operation));
  const GraphNode& first = graph[operands.front()];
  const GraphNode& last = graph[operands.back()];
  if (operation.op == Op::cond && first.op == Op::constant)
    return ChoiceView({operation, operands}).side(first.bits != 0);
  if (operation.op == Op::neighbour && first.op == Op::neighbour) {
    const NeighbourView outer({operation, operands});
    const NeighbourView inner(first);
    const bool compose =
        outer.edge == Edge::wrap || (outer.edge == Edge::clamp && (outer.offset < 0) == (inner.offset < 0));
    if (compose && outer.edge == inner.edge && outer.extent == inner.extent &&
        std::abs(outer.offset + inner.offset) <= max_elements) {
      operation.bits = to_bits(outer.offset + inner.offset);
      return graph.add(std::move(operation), {inner.index, inner.extent});
    }
  }
  if (operation.op == Op::convert && first.op == Op::constant)
    return add_constant(graph, operation.type, convert_scalar(operation.type, first.type, first.bits));
  // A float holds any 16-bit float exactly.
  if (operation.op == Op::convert && first.op == Op::convert && first.type == ScalarType::f32 &&
      is_short_float(operation.type) && graph[only_operand(first)].type == operation.type)
    return only_operand(first);
  if (operation.op == Op::primitive && !is_floating(first.type) &&
      (first.op == Op::constant || last.op == Op::constant)) {
    if (first.op == last.op)
      return add_constant(graph, operation.type,
                          apply_primitive(operation.primitive(), first.type, first.bits, last.bits));
    const bool is_on_right = last.op == Op::constant;
    const Id constant = is_on_right ? operands.back() : operands.front();
    const Id other = is_on_right ? operands.front() : operands.back();
    const Shortcut shortcut = shortcut_for(operation.primitive(), first.type, graph[constant].bits, is_on_right);
    if (shortcut == Shortcut::other_operand) return other;
    if (shortcut == Shortcut::constant_operand && !graph[other].effects) return constant;
  }
  return graph.add(std::move(operation), std::move(operands));
}

[[gnu::noinline]] inline Id add_primitive(Graph& graph, Primitive primitive, Ids operands) {
  const ScalarType type = row_of(primitive).result_for(graph[operands.front()].type);
  return add_simplified(graph, {Op::primitive, type, static_cast<std::uint32_t>(primitive)}, std::move(operands));
}

inline Id add_product(Graph& graph, Ids factors) {
  Id product = add_index_constant(graph, 1);
  for (const Id factor : factors) product = add_primitive(graph, Primitive::multiply, {product, factor});
  return product;
}

/// The array of rank 0 that holds `value`.
inline Id add_unit(Graph& graph, Id value) {
  const Id none = graph.add({Op::list});
  return graph.add({Op::generate, {}, 0, 0, {graph[value].type}}, {none, none, value});
}

}  // namespace weft::inline WEFT_ABI::detail
