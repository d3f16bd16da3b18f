// The meaning of scalar nodes: a lazy evaluator. The reference device runs every scalar function with it, and the other
// devices use it for extents, checks and kernel arguments.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "weft/core/arithmetic.hpp"
#include "weft/core/fault.hpp"
#include "weft/ir/graph.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Where `index + offset` lands on an axis of `extent` cells.
inline std::int64_t resolve_edge(Edge edge, std::int64_t moved, std::int64_t extent) {
  const auto wrapped = [moved](std::int64_t period) { return (moved % period + period) % period; };
  switch (edge) {
    case Edge::clamp: return std::clamp<std::int64_t>(moved, 0, extent - 1);
    case Edge::wrap: return wrapped(extent);
    case Edge::mirror: {
      const std::int64_t period = std::max<std::int64_t>(2 * extent - 2, 1);
      return std::min(wrapped(period), period - wrapped(period));
    }
    default: return moved;
  }
}

class Evaluator {
 public:
  Evaluator(const Graph& graph, std::span<const Bits> literals)
      : graph_(graph), literals_(literals), cells_(graph.size()) {}
  virtual ~Evaluator() = default;

  /// Evaluates each node that `root` needs, once for each binding of the variables that it mentions.
  Bits value(Id root) {
    const GraphNode& node = graph_[root];
    if (node.op == Op::literal) return literals_[node.bits];
    const std::size_t floor = stack_.size();
    if (!known(root)) stack_.push_back(root);
    while (stack_.size() > floor) {
      const Id id = stack_.back();
      if (const Id needed = first_unknown_operand(graph_[id]); needed != no_id) {
        stack_.push_back(needed);
      } else {
        const Bits bits = compute(id, graph_[id]);
        cells_[id] = {bits, ++clock_};
        stack_.pop_back();
      }
    }
    return cells_[root].bits;
  }

  std::int64_t integer(Id id) { return static_cast<std::int64_t>(value(id)); }

  /// Sets the index and row-major position at which a generate is evaluated.
  void bind_index(std::span<const std::int64_t> index, std::int64_t position) {
    index_ = index;
    position_ = position;
    bound_at_ = ++clock_;
  }

  /// Sets the fields of an operator's left operand followed by those of its right one.
  void bind_operands(std::span<const Bits> operands) {
    operands_ = operands;
    bound_at_ = ++clock_;
  }

  /// Starts a round of the repeat whose state is `state`.
  void bind_round(Id state, std::int64_t round) { cells_[state] = {static_cast<Bits>(round), ++clock_}; }

 protected:
  /// Field `field` of the element at a row-major position of an array that has been computed.
  virtual Bits fetch(Id array, std::size_t field, std::int64_t position) = 0;
  /// An extent of one array of a bundle or a state.
  virtual std::int64_t extent(Id bundle, std::size_t array, std::size_t axis) = 0;

  /// Whether `id` was marked since the variables that it mentions last changed.
  [[nodiscard]] bool known(Id id) const {
    const GraphNode& node = graph_[id];
    const std::uint64_t time = cells_[id].time;
    return time > (node.open ? bound_at_ : 0) &&
           std::all_of(node.loops.begin(), node.loops.end(), [&](Id state) { return time > cells_[state].time; });
  }
  void mark(Id id) { cells_[id].time = ++clock_; }

 private:
  struct Cell {
    Bits bits = 0;
    std::uint64_t time = 0;
  };

  [[nodiscard]] Bits operand(const GraphNode& node, std::size_t k) const {
    return k < node.operands.size() ? cells_[node.operands[k]].bits : 0;
  }

  [[nodiscard]] Id first_unknown_operand(const GraphNode& node) const {
    if (node.op == Op::cond) {
      const Id needed = known(node.operands[0]) ? node.operands[operand(node, 0) != 0 ? 1 : 2] : node.operands[0];
      return known(needed) ? no_id : needed;
    }
    if (node.op == Op::loop) return no_id;
    for (const Id id : node.operands) {
      if ((is_scalar(graph_[id].op) || graph_[id].op == Op::loop) && !known(id)) return id;
    }
    return no_id;
  }

  Bits compute(Id id, const GraphNode& node) {
    const auto signed_operand = [&](std::size_t k) { return static_cast<std::int64_t>(operand(node, k)); };
    switch (node.op) {
      case Op::constant: return node.bits;
      case Op::literal: return literals_[node.bits];
      case Op::index: return static_cast<Bits>(index_[node.attribute]);
      case Op::operand: return operands_[node.attribute];
      case Op::primitive:
        return apply_primitive(node.primitive(), graph_[node.operands[0]].type, operand(node, 0), operand(node, 1),
                               operand(node, 2));
      case Op::convert: return convert_scalar(node.type, graph_[node.operands[0]].type, operand(node, 0));
      case Op::reinterpret: return normalize(node.type, operand(node, 0));
      case Op::cond: return operand(node, operand(node, 0) != 0 ? 1 : 2);
      case Op::neighbour:
        return static_cast<Bits>(resolve_edge(static_cast<Edge>(node.attribute),
                                              static_cast<std::int64_t>(operand(node, 0) + node.bits),
                                              signed_operand(1)));
      case Op::quotient: return quotient(signed_operand(0), signed_operand(1));
      case Op::residue: return operand(node, 0) - operand(node, 2) * operand(node, 1);
      case Op::element:
      case Op::flat_element: return fetch(node.operands[0], node.attribute, position_);
      case Op::read: {
        std::int64_t position = 0;
        const Ids& shape = graph_.shape(node.operands[0]);
        for (std::size_t axis = 0; axis != shape.size(); ++axis)
          position = position * integer(shape[axis]) + signed_operand(axis + 1);
        return fetch(node.operands[0], node.attribute, position);
      }
      case Op::variable: return variables_[node.operands[0]][node.attribute];
      case Op::loop: run_loop(id); return 0;
      case Op::loop_result: return variables_[node.operands[0]][node.attribute];
      case Op::counter: return operand(node, 0);
      case Op::extent: return static_cast<Bits>(extent(node.operands[0], node.attribute, node.bits));
      case Op::fail: {
        FaultRecord record{node.attribute};
        for (std::size_t k = 0; k != node.operands.size(); ++k) record[k + 1] = signed_operand(k);
        throw_fault(record);
      }
      default: throw InternalError("the evaluator met a node that is not a scalar");
    }
  }

  void run_loop(Id loop) {
    const Id state = graph_[loop].operands[slot::state];
    std::vector<Bits> next;
    for (std::size_t from = slot::initial;; from = slot::next) {
      next.clear();
      for (const Id id : graph_.list(loop, from)) next.push_back(value(id));
      variables_[state] = next;
      mark(state);
      if (value(graph_[loop].operands[slot::test]) == 0) break;
    }
    variables_[loop] = next;
  }

  const Graph& graph_;
  std::span<const Bits> literals_;
  std::vector<Cell> cells_;
  std::unordered_map<Id, std::vector<Bits>> variables_;  // of states, and of finished loops
  Ids stack_;
  std::span<const std::int64_t> index_;
  std::int64_t position_ = 0;
  std::span<const Bits> operands_;
  std::uint64_t clock_ = 0;
  std::uint64_t bound_at_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
