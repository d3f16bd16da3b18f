// Walks the graph of a program: it computes each array after those that it mentions, and lets go of each after its
// last user. What a node becomes is left to a subclass.
#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "weft/distribution/program.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class Walk : public Run {
 public:
  ValueRefs evaluate(const Ids& roots) {
    Block block = block_for(roots);
    block.outer = std::exchange(block_, &block);
    for (std::size_t k = 0; k != block.nodes.size(); ++k) {
      if (!has(block.nodes[k])) define(block.nodes[k], compute(block.nodes[k]));
      for (const Id used : block.mentions[k]) end_use(used);
    }
    ValueRefs results;
    for (const Id root : roots) results.push_back(array(root));
    for (const Id root : roots) end_use(root);
    block_ = block.outer;
    return results;
  }

  ValueRef array(Id id) final {
    if (!has(id)) define(id, evaluate({id}));
    const ValueRef& value = values_[id].front();
    value->is_invariant = is_invariant(id);
    return value;
  }

  ValueRef take(Id id) final {
    ValueRef value = array(id);
    if (const Id* const uses = block_->uses.find(id); uses != nullptr && *uses == 1) values_[id].clear();
    return value;
  }

 protected:
  Walk(const Program& program, std::span<const Bits> host_values, Placer& places)
      : Run(program.code.graph, host_values, places), program_(program), values_(graph.size()) {}
  ~Walk() = default;

  /// One value for an array, and several for a multi-result operation.
  virtual ValueRefs compute(Id id) = 0;

  /// While it lives, a loop is running. What does not depend on its state is computed once.
  class LoopScope {
   public:
    LoopScope(Walk& walk, Id state)
        : versions(walk.placer), walk_(walk), state_(state), outer_(std::exchange(walk.loop_, this)) {}
    LoopScope(const LoopScope&) = delete;
    LoopScope& operator=(const LoopScope&) = delete;
    ~LoopScope() {
      walk_.loop_ = outer_;
      for (const Id id : defined_) {
        const bool serves_outer = outer_ != nullptr && walk_.is_invariant(id);
        serves_outer ? void(outer_->defined_.push_back(id)) : walk_.values_[id].clear();
      }
    }

    void begin_iteration(std::int64_t iteration, ValueRefs state) {
      walk_.note_extents(state_, state);
      walk_.values_[state_] = std::move(state);
      walk_.bind_iteration(state_, iteration);
    }

    /// Gives the state, and lets go of all that was made from it.
    ValueRefs end_iteration() {
      defined_.erase_if([this](Id id) {
        if (!walk_.is_invariant(id)) walk_.values_[id].clear();
        return walk_.values_[id].empty();
      });
      return std::move(walk_.values_[state_]);
    }

    Placer::Loop versions;

   private:
    friend class Walk;

    Walk& walk_;
    Id state_;
    LoopScope* outer_;
    Ids defined_;
  };

  /// The arrays of a state, or of a multi-result operation that is an operand of the node that is being computed.
  const ValueRefs& arrays_of(Id holder) {
    if (is_multi_result(graph[holder].op) && !has(holder)) define(holder, compute(holder));
    return values_[holder];
  }

  /// These arrays are needed whichever way a branch goes, and a later branch may need them again.
  [[nodiscard]] Ids given_by_both_sides(const GraphNode& branch) const {
    const ChoiceView choice(branch);
    Ids common = graph.items(choice.if_true);
    common.erase_if([&](Id array) { return !graph.items(choice.if_false).contains(array); });
    return common;
  }

  /// Each node of that block is computed once in a run.
  [[nodiscard]] bool is_in_outermost_block() const { return block_->outer == nullptr; }

  const Program& program_;

 private:
  /// The nodes that some roots need whichever way their branches and loops go, operands first.
  struct Block {
    Ids nodes;
    SmallVector<Ids> mentions;  // of each node: the arrays and multi-result operations that it may read
    KeyMap<Id> uses;            // of each node: how many mentions are still to come
    Block* outer = nullptr;
  };

  [[nodiscard]] bool has(Id id) const { return known(id) && !values_[id].empty(); }
  [[nodiscard]] bool is_invariant(Id id) const { return loop_ != nullptr && !graph[id].depends_on(loop_->state_); }

  void note_extents(Id holder, const ValueRefs& arrays) {
    SmallVector<ArrayExtents>& all = held_extents_[holder];
    all.clear();
    for (const ValueRef& value : arrays) all.push_back(value->extents());
  }

  void define(Id id, ValueRefs arrays) {
    if (is_multi_result(graph[id].op)) note_extents(id, arrays);
    values_[id] = std::move(arrays);
    mark(id);
    if (loop_ != nullptr) loop_->defined_.push_back(id);
  }

  void end_use(Id id) {
    if (block_->uses.contains(id) && --block_->uses[id] == 0) values_[id].clear();
  }

  /// The operands that a node needs before it can start.
  [[nodiscard]] Ids first_operands(Id id) const {
    const GraphNode& node = graph[id];
    if (const Program::Sort* const sort = program_.sorts.find(id)) return {ArrayView(node).shape, sort->elements};
    if (node.op == Op::branch) {
      Ids needed = given_by_both_sides(node);
      needed.push_back(ChoiceView(node).test);
      return needed;
    }
    return node.op == Op::repeat ? Ids{LoopView(node).initial} : node.operands;
  }

  /// The arrays and multi-result operations under `roots` for which `is_leaf` holds. To take an extent of a
  /// multi-result operation needs none of its elements, so such multi-result operations go to `measured`.
  [[nodiscard]] Ids mentioned_by(const Ids& roots, Graph::Predicate is_leaf, Ids& measured) const {
    const auto is_found = [&](Id id) { return is_array_level(graph[id].op) && is_leaf(id); };
    const auto is_measure = [&](Id id) { return graph[id].op == Op::extent && is_found(only_operand(graph[id])); };
    Ids found = graph.reachable(roots, [&](Id id) { return is_found(id) || is_measure(id); });
    for (const Id id : found) {
      if (is_measure(id)) measured.push_back(only_operand(graph[id]));
    }
    found.erase_if([&](Id id) { return !is_found(id); });
    return found;
  }

  [[nodiscard]] Block block_for(const Ids& roots) const {
    Block block;
    KeyMap<Ids> mentions;
    const auto need = [&](Id id) {
      if (!mentions.contains(id)) mentions[block.nodes.push_back(id)] = {};
    };
    for (const Id root : roots) {
      if (!has(root)) need(root);
    }
    for (std::size_t k = 0; k != block.nodes.size(); ++k) {  // NOLINT(modernize-loop-convert): the list grows.
      Ids measured;
      Ids read = mentioned_by(
          first_operands(block.nodes[k]), [](Id /*id*/) { return true; }, measured);
      for (const Id id : measured) {
        if (!known(id)) need(id);
      }
      for (const Id id : read) {
        if (!has(id)) need(id);
      }
      mentions[block.nodes[k]] = std::move(read);
    }
    std::sort(block.nodes.begin(), block.nodes.end());
    for (const Id id : block.nodes) block.uses[id] = 0;
    const auto count = [&](Id used, bool is_needed_each_iteration) {
      // The second use of an invariant stands for the later iterations, and never ends.
      if (block.uses.contains(used)) block.uses[used] += is_needed_each_iteration && is_invariant(used) ? 2U : 1U;
    };
    for (const Id id : block.nodes) {
      Ids& all = block.mentions.push_back(mentions.at(id));
      const GraphNode& node = graph[id];
      if (node.op == Op::branch || node.op == Op::repeat) {
        Ids unused;
        const Ids inner = node.op == Op::branch ? Ids{ChoiceView(node).if_true, ChoiceView(node).if_false}
                                                : Ids{LoopView(node).test, LoopView(node).next};
        all.append(mentioned_by(
            inner, [&](Id other) { return block.uses.contains(other) || has(other); }, unused));
      }
      for (const Id used : all) count(used, !is_invariant(id));
    }
    for (const Id root : roots) count(root, true);
    return block;
  }

  Bits fetch(Id id, std::size_t field, std::int64_t position) final {
    return placer.element(array(id), field, position);
  }

  std::int64_t extent(Id holder, std::size_t which, std::size_t axis) final {
    if (is_multi_result(graph[holder].op) && !known(holder)) arrays_of(holder);
    return held_extents_.at(holder)[which][axis];
  }

  SmallVector<ValueRefs> values_;  // by node
  KeyMap<SmallVector<ArrayExtents>> held_extents_;
  Block* block_ = nullptr;
  LoopScope* loop_ = nullptr;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
