// The IR as the engine sees it: nodes in a vector, operands before their users, equal nodes merged.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <utility>

#include "weft/core/function_ref.hpp"
#include "weft/core/key_map.hpp"
#include "weft/ir/views.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Appends words that are equal for two nodes exactly when the nodes are.
template <std::size_t Inline>
void append_key(SmallVector<std::uint64_t, Inline>& key, const Operation& operation, const Id* operands,
                std::size_t count) {
  const auto small = [](auto value, int shift) { return static_cast<std::uint32_t>(value) << shift; };
  key.push_back(pair_key(operation.attribute, small(operation.type, 8) | small(operation.op, 0)));
  key.push_back(operation.bits);
  key.push_back(pair_key(static_cast<std::uint32_t>(operation.fields.size()), static_cast<std::uint32_t>(count)));
  for (const ScalarType field : operation.fields) key.push_back(static_cast<std::uint64_t>(field));
  for (std::size_t k = 0; k < count; k += 2) key.push_back(pair_key(operands[k], k + 1 < count ? operands[k + 1] : 0));
}

class Graph {
 public:
  using Predicate = FunctionRef<bool(Id)>;

  /// The node with this operation and these operands. References to nodes stay valid until the graph is sealed.
  [[gnu::noinline]] Id add(Operation operation, Ids operands = {}) {
    if (operation.op == Op::primitive && row_of(operation.primitive()).commutes() &&
        operands.front() > operands.back()) {
      std::swap(operands.front(), operands.back());
    }
    const Id id = size();
    if (!has_identity(operation.op)) {
      Key key;
      append_key(key, operation, operands.data(), operands.size());
      if (const Id known = known_.find_or_add(key, id); known != id) return known;
    }
    GraphNode node{std::move(operation), std::move(operands), {}};
    summarize(node, id);
    if (nodes_.size() == nodes_.capacity()) grow();
    nodes_.push_back(std::move(node));
    return id;
  }

  const GraphNode& operator[](Id id) const { return nodes_[id]; }
  [[nodiscard]] Id size() const { return static_cast<Id>(nodes_.size()); }

  [[nodiscard]] const Ids& items(Id list) const { return nodes_[list].operands; }
  [[nodiscard]] const Ids& shape(Id array) const { return items(nodes_[array].operands[ArrayView::shape_position]); }
  [[nodiscard]] std::size_t rank(Id array) const { return shape(array).size(); }

  [[nodiscard]] bool is_constant(Id id, Bits bits) const {
    return nodes_[id].op == Op::constant && nodes_[id].bits == bits;
  }

  [[nodiscard]] bool has(Op op) const {
    return nodes_.any([op](const GraphNode& node) { return node.op == op; });
  }

  /// For each node, how many times it is an operand.
  [[nodiscard]] Ids count_users() const {
    Ids users(size());
    for (const GraphNode& node : nodes_) {
      for (const Id operand : node.operands) ++users[operand];
    }
    return users;
  }

  [[nodiscard]] Fields types(const Ids& scalars) const {
    Fields fields;
    for (const Id scalar : scalars) fields.push_back(nodes_[scalar].type);
    return fields;
  }

  /// Whether the host needs results from the device to evaluate the extents or the checks of `array`.
  [[nodiscard]] bool shape_depends_on_data(Id array) const {
    const ArrayView view(nodes_[array]);
    return nodes_[view.shape].reaches_arrays || nodes_[view.checks].reaches_arrays;
  }

  /// The nodes that `roots` reach, operands first. The search does not look inside a node for which `is_leaf` holds.
  [[nodiscard, gnu::noinline]] Ids reachable(Ids roots, Predicate is_leaf = nullptr) const {
    Ids heap;
    const auto push = [&heap](Id id) {
      heap.push_back(id);
      std::push_heap(heap.begin(), heap.end());
    };
    for (const Id root : roots) push(root);
    Ids& found = roots;
    found.clear();
    while (!heap.empty()) {
      std::pop_heap(heap.begin(), heap.end());
      const Id id = heap.back();
      heap.pop_back();
      if (!found.empty() && found.back() == id) continue;
      found.push_back(id);
      if (is_leaf && is_leaf(id)) continue;
      for (const Id operand : nodes_[id].operands) push(operand);
    }
    std::reverse(found.begin(), found.end());
    return roots;
  }

  /// Like `reachable`, but stops at the arrays and multi-result operations that the scalars mention.
  [[nodiscard]] Ids scalars_under(Ids roots) const {
    return reachable(std::move(roots), [this](Id id) { return is_array_level(nodes_[id].op); });
  }

  /// Frees what only `add` needs, once no more nodes will be added.
  void seal() { known_ = {}, outgrown_ = {}; }

 private:
  /// Passes add nodes while they read others, often many calls apart. Nodes never change, so the old ones serve as
  /// well.
  [[gnu::noinline]] void grow() {
    SmallVector<GraphNode> larger;
    larger.reserve(2 * nodes_.size() + 16);
    larger.append(nodes_);
    outgrown_.push_back(std::exchange(nodes_, std::move(larger)));
  }

  void summarize(GraphNode& node, Id id) const {
    node.open = is_bound_variable(node.op);
    node.effects = has_effect(node.op);
    node.reaches_arrays = is_array_level(node.op) && node.op != Op::source;
    if (node.op == Op::state) node.loops.push_back(id);
    const Id closed_state = node.op == Op::loop || node.op == Op::repeat ? LoopView(node).state : no_id;
    for (const Id operand : node.operands) {
      const GraphNode& other = nodes_.at(operand);
      node.open = node.open || other.open;
      node.effects = node.effects || other.effects;
      node.reaches_arrays = node.reaches_arrays || other.reaches_arrays;
      for (const Id state : other.loops) {
        const Id* const place = std::lower_bound(node.loops.begin(), node.loops.end(), state);
        if (state != closed_state && (place == node.loops.end() || *place != state))
          node.loops.insert(static_cast<std::size_t>(place - node.loops.begin()), state);
      }
    }
    if (is_array_level(node.op)) node.open = node.effects = false;
  }

  SmallVector<GraphNode> nodes_;
  SmallVector<SmallVector<GraphNode>> outgrown_;
  KeyMap<Id> known_;
};

/// Whether a scalar is the other side of a check.
inline bool always_fails(const Graph& graph, Id id) {
  return graph[graph[id].op == Op::convert ? only_operand(graph[id]) : id].op == Op::fail;
}

class Source;

/// A graph and the arrays that it is to compute. In it, the `bits` of a host value or a source are the number of its
/// binding.
struct ArrayProgram {
  Graph graph;
  Ids results;
  KeyMap<std::shared_ptr<const Source>> kernels = {};  // of the calls, by their `bits`
};

/// The node under which a multi-result operation's arrays are kept: a finished repeat leaves them in its state.
inline Id holder_of(const Graph& graph, Id producer) {
  return graph[producer].op == Op::repeat ? LoopView(graph[producer]).state : producer;
}

}  // namespace weft::inline WEFT_ABI::detail
