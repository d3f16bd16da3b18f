// The IR as text, one node a line.
#pragma once

#include <string>

#include "weft/core/arithmetic.hpp"
#include "weft/ir/reads.hpp"

namespace weft::inline WEFT_ABI::detail {

inline std::string format_scalar(ScalarType type, Bits bits) {
  if (is_floating(type)) return format_text("{}", to_double(type, bits));
  return is_signed(type) ? format_text("{}", static_cast<std::int64_t>(bits)) : format_text("{}", bits);
}

inline std::string format_fields(const Fields& fields) {
  std::string text;
  for (const ScalarType field : fields) text += format_text("{}{}", text.empty() ? "" : ", ", name_of(field));
  return fields.size() == 1 ? text : "(" + text + ")";
}

inline std::string format_node(const Graph& graph, Id id) {
  const GraphNode& node = graph[id];
  std::string text = format_text("%{}", id);
  if (is_array(node.op)) text += ": array of " + format_fields(node.fields);
  if (is_scalar(node.op)) text += format_text(": {}", name_of(node.type));
  text += format_text(" = {}", node.op == Op::primitive ? row_of(node.primitive()).name : name_of(node.op));
  if (node.op == Op::constant) return text + " " + format_scalar(node.type, node.bits);
  if (node.op != Op::primitive && node.attribute != 0) text += format_text(".{}", node.attribute);
  if (node.bits != 0) text += format_text("#{}", static_cast<std::int64_t>(node.bits));
  for (const Id operand : node.operands) text += format_text(" %{}", operand);
  return text;
}

/// For a generate, a comment that says how it reads each array.
inline std::string format_reads(const Graph& graph, Id id) {
  std::string text;
  if (graph[id].op != Op::generate) return text;
  for (const Id scalar : graph.scalars_under(GenerateView(graph[id]).values)) {
    if (!is_array_access(graph[scalar].op)) continue;
    text += format_text("{} %{}: {}", text.empty() ? "  // reads" : ",", AccessView(graph[scalar]).array,
                        name_of(classify_read(graph, graph[scalar], graph.rank(id)).kind));
  }
  return text;
}

inline std::string format_graph(const Graph& graph, std::size_t indent = 0) {
  std::string text;
  for (Id id = 0; id != graph.size(); ++id)
    text += format_text("{:{}}{}{}\n", "", indent, format_node(graph, id), format_reads(graph, id));
  return text;
}

}  // namespace weft::inline WEFT_ABI::detail
