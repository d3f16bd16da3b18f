// Splits an expression into its structure, which is compiled once, and its host values and data, which change.
#pragma once

#include <cstdint>
#include <utility>

#include "weft/ir/graph.hpp"
#include "weft/ir/node.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A walk over the distinct nodes of an expression. It borrows the nodes. Every launch makes one, so that of a small
/// expression needs no heap.
class Trace {
 public:
  using Nodes = SmallVector<const Node*, 64>;

  /// `context` becomes part of the key.
  explicit Trace(const NodeList& roots, std::uint64_t context = 0) {
    key_.push_back(context);
    for (const NodeRef& root : roots) {
      if (!root) throw_error<LifetimeError>("an array expression was used after it was moved from");
      results_.push_back(visit(root.get()));
    }
    for (const Id result : results_) key_.push_back(result);
    key_.push_back(results_.size());
  }

  /// Equal for two expressions exactly when they differ in their host values and sources alone.
  [[nodiscard]] KeyRef key() const { return {key_.data(), key_.size()}; }

  /// Operands come before their users.
  [[nodiscard]] const Nodes& nodes() const { return nodes_; }
  [[nodiscard]] const Nodes& host_values() const { return host_values_; }
  [[nodiscard]] const Nodes& sources() const { return sources_; }

  [[nodiscard]] SmallVector<Bits, 16> current_host_values() const {
    SmallVector<Bits, 16> values;
    for (const Node* node : host_values_) values.push_back(node->bits);
    return values;
  }

  /// `placed` is told what each node has become.
  [[nodiscard]] ArrayProgram program(FunctionRef<void(const Node&, Id)> placed = nullptr) const {
    ArrayProgram program;
    Ids merged;
    Bits host_values = 0;
    Bits sources = 0;
    std::size_t edge = 0;
    for (const Node* node : nodes_) {
      Operation operation = *node;
      if (node->op == Op::host_value) operation.bits = host_values++;
      if (node->op == Op::source) operation.bits = sources++;
      if (node->op == Op::call) program.kernels[node->bits] = node->source;
      Ids operands(node->operands.size());
      for (Id& operand : operands) operand = merged[edges_[edge++]];
      const Id same = node->op == Op::alias ? operands.front() : past_mark(program.graph, operation, operands);
      merged.push_back(same != no_id ? same : program.graph.add(std::move(operation), std::move(operands)));
      if (placed) placed(*node, merged.back());
    }
    for (const Id result : results_) program.results.push_back(merged[result]);
    return program;
  }

  /// For each source, whether only the roots lead to it: nobody who holds another expression can read it later.
  [[nodiscard]] SmallVector<bool> private_sources() const {
    Ids inside(nodes_.size());
    for (const Id id : edges_) ++inside[id];
    for (const Id id : results_) ++inside[id];
    SmallVector<bool> shared(nodes_.size());
    SmallVector<bool> result(sources_.size());
    std::size_t edge = edges_.size();
    std::size_t source = sources_.size();
    for (std::size_t id = nodes_.size(); id-- > 0;) {
      const Node& node = *nodes_[id];
      const bool is_shared = shared[id] || node.references.load(std::memory_order_acquire) != inside[id];
      if (node.op == Op::source) result[--source] = !is_shared;
      for (std::size_t k = 0; k != node.operands.size(); ++k) {
        const Id operand = edges_[--edge];
        shared[operand] = shared[operand] || is_shared;
      }
    }
    return result;
  }

 private:
  using Numbers = SmallVector<Id, 128>;

  /// What an array or an extent is without a multi-result operation that only the rewrites of nodes need; or else
  /// no_id.
  static Id past_mark(const Graph& graph, const Operation& operation, const Ids& operands) {
    if (operation.op != Op::result && operation.op != Op::extent) return no_id;
    const GraphNode& producer = graph[operands.back()];
    const bool is_for_rows = producer.op == Op::branch && producer.bits == branch_is_for_rows;
    if (!is_for_rows && !is_gradient_rule(producer)) return no_id;
    const Id arrays = is_for_rows ? ChoiceView(producer).if_true : LoopView(producer).initial;
    const Id array = graph.items(arrays)[operation.attribute];
    return operation.op == Op::result ? array : graph.shape(array)[operation.bits];
  }

  Id visit(const Node* root) {
    struct Visit {
      const Node* node;
      std::size_t next_operand;
      bool is_shared;
    };
    SmallVector<Visit, 32> stack;
    Numbers values;
    const auto enter = [&](const Node* node) {
      // A node with one owner cannot be met twice, which spares most nodes the search.
      const bool is_shared = node->references.load(std::memory_order_relaxed) > 1;
      if (const Id known = is_shared ? number_of(node) : no_id; known != no_id) {
        values.push_back(known);
      } else {
        stack.push_back({node, 0, is_shared});
      }
    };
    enter(root);
    while (!stack.empty()) {
      const Visit top = stack.back();
      const std::size_t count = top.node->operands.size();
      if (top.next_operand < count) {
        ++stack.back().next_operand;
        enter(top.node->operands[top.next_operand].get());
        continue;
      }
      const Id id = record(*top.node, values.end() - count);
      values.truncate(values.size() - count);
      values.push_back(id);
      if (top.is_shared && id >= searched_nodes) shared_[top.node] = id;
      stack.pop_back();
    }
    return values.back();
  }

  /// The first nodes are searched one by one, which is quicker than to make a table for them.
  static constexpr Id searched_nodes = 48;

  [[nodiscard]] Id number_of(const Node* node) const {
    for (Id id = 0; id != searched_nodes && id != nodes_.size(); ++id) {
      if (nodes_[id] == node) return id;
    }
    const Id* const known = shared_.find(node);
    return known != nullptr ? *known : no_id;
  }

  Id record(const Node& node, const Id* operands) {
    if (node.op == Op::host_value) {
      append_key(key_, {node.op, node.type}, nullptr, 0);
      host_values_.push_back(&node);
    } else {
      append_key(key_, node, operands, node.operands.size());
    }
    if (node.op == Op::source) sources_.push_back(&node);
    for (std::size_t k = 0; k != node.operands.size(); ++k) edges_.push_back(operands[k]);
    nodes_.push_back(&node);
    return static_cast<Id>(nodes_.size() - 1);
  }

  Nodes nodes_, host_values_, sources_;
  Numbers edges_, results_;
  SmallVector<std::uint64_t, 384> key_;
  KeyMap<Id> shared_;
};

}  // namespace weft::inline WEFT_ABI::detail
