// Splits an expression into its structure, which is compiled once, and its host values and data, which change.
#pragma once

#include <array>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <unordered_map>
#include <vector>

#include "weft/ir/graph.hpp"
#include "weft/ir/node.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A walk over the distinct nodes of an expression. It borrows the nodes.
class Trace {
 public:
  explicit Trace(std::span<const NodeRef> roots) {
    nodes_.reserve(128);
    edges_.reserve(256);
    key_.reserve(512);
    for (const NodeRef& root : roots) {
      if (!root) throw LifetimeError("an array expression was used after it was moved from");
      results_.push_back(visit(root.get()));
    }
    key_.insert(key_.end(), results_.begin(), results_.end());
    key_.push_back(results_.size());
  }

  /// Equal for two expressions exactly when they differ in their literals and sources alone.
  [[nodiscard]] std::span<const std::uint64_t> key() const { return key_; }
  [[nodiscard]] std::span<const Node* const> literals() const { return literals_; }
  [[nodiscard]] std::span<const Node* const> sources() const { return sources_; }

  [[nodiscard]] ArrayProgram program() const {
    ArrayProgram program;
    Ids merged;
    Bits literals = 0;
    Bits sources = 0;
    std::size_t edge = 0;
    for (const Node* node : nodes_) {
      Operation operation = *node;
      if (node->op == Op::literal) operation.bits = literals++;
      if (node->op == Op::source) operation.bits = sources++;
      Ids operands(node->operands.size());
      for (Id& operand : operands) operand = merged[edges_[edge++]];
      merged.push_back(program.graph.add(std::move(operation), std::move(operands)));
    }
    for (const Id result : results_) program.results.push_back(merged[result]);
    return program;
  }

  /// For each source, whether only the roots lead to it: nobody who holds another expression can read it later.
  [[nodiscard]] std::vector<bool> private_sources() const {
    std::vector<std::uint32_t> inside(nodes_.size());
    for (const Id id : edges_) ++inside[id];
    for (const Id id : results_) ++inside[id];
    std::vector<bool> shared(nodes_.size());
    std::vector<bool> result(sources_.size());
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
  Id visit(const Node* root) {
    struct Frame {
      const Node* node;
      std::size_t next;
      bool shared;
    };
    std::pmr::vector<Frame> stack(&arena_);
    std::pmr::vector<Id> values(&arena_);
    stack.reserve(32);
    values.reserve(64);
    const auto enter = [&](const Node* node) {
      // A node with one owner cannot be met twice, which spares most nodes the table.
      const bool shared = node->references.load(std::memory_order_relaxed) > 1;
      if (const auto found = shared ? seen_.find(node) : seen_.end(); found != seen_.end()) {
        values.push_back(found->second);
      } else {
        stack.push_back({node, 0, shared});
      }
    };
    enter(root);
    while (!stack.empty()) {
      const Frame frame = stack.back();
      const std::size_t count = frame.node->operands.size();
      if (frame.next < count) {
        ++stack.back().next;
        enter(frame.node->operands[frame.next].get());
        continue;
      }
      const Id id = record(*frame.node, std::span(values).last(count));
      values.resize(values.size() - count);
      values.push_back(id);
      if (frame.shared) seen_.emplace(frame.node, id);
      stack.pop_back();
    }
    return values.back();
  }

  Id record(const Node& node, std::span<const Id> operands) {
    if (node.op == Op::literal) {
      append_key(key_, {node.op, node.type}, {});
      literals_.push_back(&node);
    } else {
      append_key(key_, node, operands);
    }
    if (node.op == Op::source) sources_.push_back(&node);
    edges_.insert(edges_.end(), operands.begin(), operands.end());
    nodes_.push_back(&node);
    return static_cast<Id>(nodes_.size() - 1);
  }

  // Every launch makes a Trace, so a small one needs no heap.
  std::array<std::byte, 12 << 10> room_;
  std::pmr::monotonic_buffer_resource arena_{room_.data(), room_.size()};
  std::pmr::vector<const Node*> nodes_{&arena_}, literals_{&arena_}, sources_{&arena_};
  std::pmr::vector<Id> edges_{&arena_}, results_{&arena_};
  std::pmr::vector<std::uint64_t> key_{&arena_};
  std::pmr::unordered_map<const Node*, Id> seen_{&arena_};
};

}  // namespace weft::inline WEFT_ABI::detail
