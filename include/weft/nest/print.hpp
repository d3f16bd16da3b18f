// A nest as text, for WEFT_DUMP and for the messages of the verifier.
#pragma once

#include <string>

#include "weft/ir/print.hpp"
#include "weft/nest/nest.hpp"

namespace weft::inline WEFT_ABI::detail {

[[gnu::cold]] inline std::string format_nodes(const Ids& nodes) {
  std::string text;
  for (const Id id : nodes) text += format_text(" %{}", id);
  return text;
}

/// Each scalar stands at the outermost level at which it is constant. `index.k` is the index of the axis `ik`, and an
/// extent `@n`, like an `argument.n`, is the program's scalar `%n`. What the pattern computes from elements comes last.
[[gnu::cold]] inline std::string format_nest(const Nest& nest, std::size_t indent) {
  constexpr const char* loop_names[]{"row", "column", "result", "step", "batch"};
  SmallVector<NestAxis> axes;
  for (const Coordinate loop : all_coordinates) {
    for (const NestAxis& axis : nest.axes) {
      if (axis.loop == loop) axes.push_back(axis);
    }
  }
  const std::size_t last = axes.size() + 1;
  SmallVector<std::string> levels(last + 1);
  SmallVector<std::size_t> depths;
  for (Id id = 0; id != nest.graph.size(); ++id) {
    const GraphNode& node = nest.graph[id];
    std::size_t depth = node.op == Op::operand ? last : 0;
    for (std::size_t k = 0; node.op == Op::index && k != axes.size(); ++k)
      depth = axes[k].number == node.attribute ? k + 1 : depth;
    for (const Id operand : node.operands) depth = std::max(depth, depths[operand]);
    depths.push_back(depth);
    levels[depth] += format_text("{:{}}{}\n", "", indent + 2 * (depth % last), format_node(nest.graph, id));
  }

  const PatternParts parts = nest.parts();
  std::string text = levels.front();
  for (std::size_t k = 0; k != axes.size(); ++k) {
    text += format_text("{:{}}for i{} < @{}  // {}\n{}", "", indent + 2 * k, axes[k].number, axes[k].extent,
                        loop_names[axes[k].loop], levels[k + 1]);
  }
  text += format_text("{:{}}{}{}", "", indent + 2 * axes.size(), parts.name, format_nodes(nest.element));
  if (parts.cells != nullptr && parts.cells->count != 0) text += format_text(" to [%{}]", parts.cells->position);
  text += "\n" + levels.back();
  const auto add_line = [&](const char* heading, const Ids& nodes) {
    if (!nodes.empty()) text += format_text("{:{}}{}{}\n", "", indent, heading, format_nodes(nodes));
  };
  for (std::size_t k = 0; parts.phases != nullptr && k != parts.phases->size(); ++k)
    add_line("phase", (*parts.phases)[k].values), add_line("by operator", (*parts.phases)[k].op.combine);
  if (parts.op != nullptr) add_line(parts.op->commutes ? "by commuting operator" : "by operator", parts.op->combine);
  if (parts.epilogue != nullptr)
    add_line(format_text("store to [%{}]", parts.epilogue->position).c_str(), parts.epilogue->values);
  return text;
}

}  // namespace weft::inline WEFT_ABI::detail
