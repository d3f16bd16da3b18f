// Tells the cells at which a contraction's epilogue uses the sum, from those where a `cond` leaves it out.
#pragma once

#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail {

class Demand {
 public:
  explicit Demand(Emitter& k) : k_(k), graph_(k.nest.graph), uses_(graph_.size()) {
    const Ids& roots = k.traits.epilogue.values;
    for (const Id id : graph_.reachable(roots)) {
      const GraphNode& node = graph_[id];
      Use& use = uses_[id] = node.op == Op::operand ? Use::always : Use::never;
      for (const Id operand : node.operands) use = std::max(use, uses_[operand]);
      if (node.op == Op::cond && use != Use::never && is_mask(ChoiceView(node).test)) {
        const ChoiceView choice(node);
        if (std::min(uses_[choice.if_true], uses_[choice.if_false]) != Use::always) use = Use::sometimes;
      }
      if (use != Use::never) followers_.push_back(id);
    }
    is_total_ = graph_.has(Op::loop) || roots.any([this](Id id) { return uses_[id] == Use::always; });
  }

  /// Whether every cell may use its sum.
  [[nodiscard]] bool is_total() const { return is_total_; }

  /// Emits the test for one cell, which needs no operands.
  Value operator()(const Point& at) const {
    Builder& b = k_.b;
    KeyMap<Value> is_used;
    const auto of = [&](Id id) {
      return uses_[id] == Use::sometimes ? is_used.at(id) : b.truth(uses_[id] == Use::always);
    };
    const auto any_of = [&](const Ids& ids) {
      Value any = b.truth(false);
      for (const Id id : ids) any = any | of(id);
      return any;
    };
    for (const Id id : followers_) {
      const GraphNode& node = graph_[id];
      if (uses_[id] != Use::sometimes) continue;
      const bool chooses = node.op == Op::cond && is_mask(ChoiceView(node).test);
      const Value own = chooses ? b.select(k_.evaluate(ChoiceView(node).test, at), of(ChoiceView(node).if_true),
                                           of(ChoiceView(node).if_false))
                                : any_of(node.operands);
      is_used[id] = own;
    }
    return any_of(k_.traits.epilogue.values);
  }

 private:
  enum class Use : std::uint8_t { never, sometimes, always };

  /// Whether a test can be evaluated ahead of the epilogue and outside its guards. It needs no sum, and the launch has
  /// proved each check in it.
  [[nodiscard]] bool is_mask(Id test) const {
    const auto is_proved = [this](Id id) {
      return graph_[id].op == Op::cond && k_.findings.has(ChoiceView(graph_[id]).test, Findings::holds);
    };
    if (uses_[test] != Use::never) return false;
    for (Ids pending{test}, seen; !pending.empty();) {
      const Id id = pending.back();
      pending.pop_back();
      if (!graph_[id].effects || seen.contains(id)) continue;
      if (graph_[seen.push_back(id)].op == Op::fail) return false;
      pending.append(is_proved(id) ? Ids{ChoiceView(graph_[id]).if_true} : graph_[id].operands);
    }
    return true;
  }

  Emitter& k_;
  const Graph& graph_;
  SmallVector<Use> uses_;  // by node
  Ids followers_;          // the nodes that may use the sum, operands first
  bool is_total_;
};

}  // namespace weft::inline WEFT_ABI::detail
