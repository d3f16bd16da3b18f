// Checks that a graph is well formed and well typed. It runs on every program and on every fused kernel.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "weft/core/error.hpp"
#include "weft/core/fault.hpp"
#include "weft/ir/print.hpp"

namespace weft::inline WEFT_ABI::detail {

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : graph_(graph) {}

  [[nodiscard]] bool accepts(Id id) const {
    const GraphNode& node = graph_[id];
    if (std::any_of(node.operands.begin(), node.operands.end(), [id](Id operand) { return operand >= id; }))
      return false;
    return is_array(node.op) ? accepts_array(node) : accepts_other(node);
  }

 private:
  static constexpr ScalarType boolean = ScalarType::boolean, i64 = ScalarType::i64;

  [[nodiscard]] bool typed(std::span<const Id> ids, const Fields& types) const {
    return std::equal(ids.begin(), ids.end(), types.begin(), types.end(),
                      [&](Id id, ScalarType type) { return is_scalar(graph_[id].op) && graph_[id].type == type; });
  }
  [[nodiscard]] bool all_typed(std::span<const Id> ids, ScalarType type) const {
    return typed(ids, Fields(ids.size(), type));
  }
  [[nodiscard]] bool closed_list(Id list) const { return graph_[list].op == Op::list && !graph_[list].open; }

  /// Whether two lists hold scalars, or arrays, of the same types and ranks.
  [[nodiscard]] bool alike(Id first, Id second) const {
    const Ids& a = graph_[first].operands;
    const Ids& b = graph_[second].operands;
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), [&](Id x, Id y) {
      if (!is_array(graph_[x].op)) return typed({&y, 1}, {graph_[x].type});
      return graph_[x].fields == graph_[y].fields && graph_.shape(x).size() == graph_.shape(y).size();
    });
  }

  [[nodiscard]] bool accepts_array(const GraphNode& node) const {
    const Ids& in = node.operands;
    if (in.size() < 2 || !closed_list(in[slot::shape]) || !closed_list(in[slot::checks])) return false;
    const Ids& shape = graph_[in[slot::shape]].operands;
    if (shape.size() > max_rank || !all_typed(shape, i64)) return false;
    if (node.op == Op::source) return true;
    if (node.op == Op::generate) return typed(std::span(in).subspan(slot::first_field), node.fields);
    const GraphNode& input = graph_[in.at(slot::input)];
    if (node.op == Op::result) return is_bundle(input.op) || input.op == Op::state;
    if (!is_array(input.op)) return false;
    if (node.op == Op::store) return input.fields == node.fields;
    if (node.op == Op::distribute) {
      return std::equal(node.fields.begin(), node.fields.end(), input.fields.begin(), input.fields.end() - 1) &&
             input.fields.back() == ScalarType::u8 && graph_[in.at(slot::starts)].fields == Fields{i64};
    }
    const Ids& combine = graph_[in.at(slot::combine)].operands;
    if (node.op == Op::permute) {
      Fields sent = node.fields;
      sent.push_back(i64);
      return input.fields == sent && graph_[in.at(slot::defaults)].fields == node.fields &&
             (combine.empty() ? node.fields.size() == 1 : typed(combine, node.fields));
    }
    const Ids& seed = graph_[in.at(slot::seed)].operands;
    const std::size_t input_rank = graph_.shape(in[slot::input]).size();
    const bool segmented = node.op == Op::fold_segments || node.op == Op::scan_segments;
    return input.fields == node.fields && typed(combine, node.fields) && closed_list(in[slot::seed]) &&
           (seed.empty() || typed(seed, node.fields)) &&
           (node.op == Op::fold ? input_rank == shape.size() + 1 : input_rank == 1 && shape.size() == 1) &&
           (!segmented || graph_[in.at(slot::bounds)].fields == Fields{i64, i64});
  }

  [[nodiscard]] bool accepts_access(const GraphNode& node) const {
    const Id array = node.operands.at(0);
    const Fields& fields = graph_[array].fields;
    const auto indices = std::span(node.operands).subspan(1);
    return is_array(graph_[array].op) && node.attribute < fields.size() && fields[node.attribute] == node.type &&
           all_typed(indices, i64) && indices.size() == (node.op == Op::read ? graph_.shape(array).size() : 0);
  }

  [[nodiscard]] bool accepts_primitive(const GraphNode& node) const {
    const PrimitiveRow& row = row_of(node.primitive());
    const ScalarType type = graph_[node.operands.at(0)].type;
    Fields expected(row.arity, type);
    if (row.traits == PrimitiveRow::Traits::scales) expected[1] = ScalarType::i32;
    return row.accepts(type) && !is_short_float(type) && typed(node.operands, expected) &&
           node.type == row.result_for(type);
  }

  [[nodiscard]] bool accepts_other(const GraphNode& node) const {
    const Ids& in = node.operands;
    if (is_array_access(node.op)) return accepts_access(node);
    switch (node.op) {
      case Op::list: return true;
      case Op::primitive: return accepts_primitive(node);
      case Op::convert: return in.size() == 1 && is_scalar(graph_[in[0]].op);
      case Op::reinterpret: return in.size() == 1 && width_of(graph_[in[0]].type) == width_of(node.type);
      case Op::cond: return typed(in, {boolean, node.type, node.type});
      case Op::fail: {
        const FaultCode code = FaultCode::unpack(node.attribute);
        return in.size() == 1U + code.first + code.second && in.size() < FaultRecord{}.size() && all_typed(in, i64);
      }
      case Op::load: return typed(in, {i64, boolean});
      case Op::neighbour:
      case Op::quotient:
      case Op::residue: return node.type == i64 && all_typed(in, i64);
      case Op::variable:
      case Op::counter: return in.size() == 1 && graph_[in[0]].op == Op::state;
      case Op::loop_result:
        return graph_[in.at(0)].op == Op::loop &&
               graph_[graph_.list(in[0], slot::initial).at(node.attribute)].type == node.type;
      case Op::extent: return is_bundle(graph_[in.at(0)].op) || graph_[in[0]].op == Op::state;
      case Op::filter: return graph_[in.at(0)].fields.back() == boolean && graph_.shape(in[0]).size() == 1;
      case Op::branch: return in.size() == 3 && typed({in.data(), 1}, {boolean}) && alike(in[1], in[2]);
      case Op::loop:
      case Op::repeat:
        return in.size() == 4 && graph_[in[slot::state]].op == Op::state && typed({&in[slot::test], 1}, {boolean}) &&
               alike(in[slot::initial], in[slot::next]);
      default: return in.empty();
    }
  }

  const Graph& graph_;
};

inline void verify(const Graph& graph, std::span<const Id> roots) {
  for (const Id id : graph.reachable(roots)) {
    if (!Verifier(graph).accepts(id)) throw InternalError("ill-formed IR: " + format_node(graph, id));
  }
  for (const Id root : roots) {
    // The one defect that a user can cause: keeping a lambda's parameter in an outer variable.
    if (!graph[root].loops.empty()) throw Error("weft: a loop's state is used outside the loop that it belongs to.");
  }
}

}  // namespace weft::inline WEFT_ABI::detail
