// The IR as text, one node a line.
#pragma once

#include <fmt/format.h>

#include <string>

#include "weft/core/arithmetic.hpp"
#include "weft/ir/graph.hpp"

namespace weft::inline WEFT_ABI::detail {

inline std::string format_scalar(ScalarType type, Bits bits) {
  if (is_floating(type)) return fmt::format("{}", to_double(type, bits));
  return is_signed(type) ? fmt::format("{}", static_cast<std::int64_t>(bits)) : fmt::format("{}", bits);
}

inline std::string format_fields(const Fields& fields) {
  std::string text;
  for (const ScalarType field : fields) text += fmt::format("{}{}", text.empty() ? "" : ", ", name_of(field));
  return fields.size() == 1 ? text : "(" + text + ")";
}

inline std::string format_node(const Graph& graph, Id id) {
  const GraphNode& node = graph[id];
  std::string text = fmt::format("%{}", id);
  if (is_array(node.op)) text += ": array of " + format_fields(node.fields);
  if (is_scalar(node.op)) text += fmt::format(": {}", name_of(node.type));
  text += fmt::format(" = {}", node.op == Op::primitive ? row_of(node.primitive()).name : name_of(node.op));
  if (node.op == Op::constant) return text + " " + format_scalar(node.type, node.bits);
  if (node.op != Op::primitive && node.attribute != 0) text += fmt::format(".{}", node.attribute);
  if (node.bits != 0) text += fmt::format("#{}", static_cast<std::int64_t>(node.bits));
  for (const Id operand : node.operands) text += fmt::format(" %{}", operand);
  return text;
}

inline std::string format_program(const ArrayProgram& program) {
  std::string text;
  for (const Id id : program.graph.reachable(program.results)) text += format_node(program.graph, id) + "\n";
  text += "return";
  for (const Id result : program.results) text += fmt::format(" %{}", result);
  return text + "\n";
}

}  // namespace weft::inline WEFT_ABI::detail
