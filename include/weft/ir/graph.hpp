// The IR as the engine sees it: nodes in a vector, operands before their users, equal nodes merged.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weft/core/hash.hpp"
#include "weft/ir/operation.hpp"

namespace weft::inline WEFT_ABI::detail {

using Id = std::uint32_t;
using Ids = std::vector<Id>;

inline constexpr Id no_id = ~Id{0};

struct GraphNode : Operation {
  Ids operands;
  Ids loops;                    // the states whose variables this mentions, sorted
  bool open = false;            // mentions an index or an operand of its collective
  bool effects = false;         // evaluating this scalar may fault or loop
  bool reaches_arrays = false;  // is, or leads to, an array that must be computed

  [[nodiscard]] bool depends_on(Id state) const { return std::binary_search(loops.begin(), loops.end(), state); }
};

template <class Allocator>
void append_key(std::vector<std::uint64_t, Allocator>& key, const Operation& operation, std::span<const Id> operands) {
  key.push_back(operation.header());
  key.push_back(operation.bits);
  key.push_back(
      pair_key(static_cast<std::uint32_t>(operation.fields.size()), static_cast<std::uint32_t>(operands.size())));
  for (const ScalarType field : operation.fields) key.push_back(static_cast<std::uint64_t>(field));
  key.insert(key.end(), operands.begin(), operands.end());
}

class Graph {
 public:
  /// The node with this operation and these operands. References to nodes do not survive the call.
  Id add(Operation operation, Ids operands = {}) {
    if (operation.op == Op::primitive && row_of(operation.primitive()).traits == PrimitiveRow::Traits::commutes &&
        operands[0] > operands[1]) {
      std::swap(operands[0], operands[1]);
    }
    const Id id = size();
    if (!has_identity(operation.op)) {
      Key key;
      append_key(key, operation, operands);
      const auto [entry, added] = known_.try_emplace(std::move(key), id);
      if (!added) return entry->second;
    }
    GraphNode node{std::move(operation), std::move(operands), {}};
    summarize(node, id);
    nodes_.push_back(std::move(node));
    return id;
  }

  const GraphNode& operator[](Id id) const { return nodes_[id]; }
  [[nodiscard]] Id size() const { return static_cast<Id>(nodes_.size()); }

  /// The items of the list that is operand `position` of `id`.
  [[nodiscard]] const Ids& list(Id id, std::size_t position) const {
    return nodes_[nodes_[id].operands[position]].operands;
  }
  [[nodiscard]] const Ids& shape(Id array) const { return list(array, slot::shape); }

  [[nodiscard]] bool is_constant(Id id, Bits bits) const {
    return nodes_[id].op == Op::constant && nodes_[id].bits == bits;
  }

  /// The nodes that `roots` reach, operands first. The search does not look inside a node for which `stop` holds.
  template <std::predicate<Id> Stop>
  [[nodiscard]] Ids reachable(std::span<const Id> roots, Stop stop) const {
    Ids heap(roots.begin(), roots.end());
    std::make_heap(heap.begin(), heap.end());
    Ids found;
    while (!heap.empty()) {
      std::pop_heap(heap.begin(), heap.end());
      const Id id = heap.back();
      heap.pop_back();
      if (!found.empty() && found.back() == id) continue;
      found.push_back(id);
      if (stop(id)) continue;
      for (const Id operand : nodes_[id].operands) {
        heap.push_back(operand);
        std::push_heap(heap.begin(), heap.end());
      }
    }
    std::reverse(found.begin(), found.end());
    return found;
  }

  [[nodiscard]] Ids reachable(std::span<const Id> roots) const {
    return reachable(roots, [](Id) { return false; });
  }

  /// Like `reachable`, but stops at the arrays and bundles that the scalars mention.
  [[nodiscard]] Ids scalars_under(std::span<const Id> roots) const {
    return reachable(roots, [this](Id id) { return is_collective(nodes_[id].op); });
  }

  /// Frees the table that merges nodes, once no more will be added.
  void seal() { known_ = {}; }

 private:
  void summarize(GraphNode& node, Id id) const {
    node.open = node.op == Op::index || node.op == Op::operand || node.op == Op::element || node.op == Op::flat_element;
    node.effects = node.op == Op::fail || node.op == Op::loop;
    node.reaches_arrays = is_collective(node.op) && node.op != Op::source;
    if (node.op == Op::state) node.loops = {id};
    for (const Id operand : node.operands) {
      const GraphNode& other = nodes_[operand];
      node.open = node.open || other.open;
      node.effects = node.effects || other.effects;
      node.reaches_arrays = node.reaches_arrays || other.reaches_arrays;
      for (const Id state : other.loops) {
        if (!node.depends_on(state))
          node.loops.insert(std::lower_bound(node.loops.begin(), node.loops.end(), state), state);
      }
    }
    if (node.op == Op::loop || node.op == Op::repeat) std::erase(node.loops, node.operands[slot::state]);
    if (is_collective(node.op)) node.open = node.effects = false;
  }

  std::vector<GraphNode> nodes_;
  std::unordered_map<Key, Id, KeyHash> known_;
};

/// A graph and the arrays that it is to compute. In it, the `bits` of a literal or a source are its binding's number.
struct ArrayProgram {
  Graph graph;
  Ids results;
};

}  // namespace weft::inline WEFT_ABI::detail
