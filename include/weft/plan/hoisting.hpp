// The pass that computes a costly scalar of a generate only once for each value of the indices that it depends on.
//
// This is loop-invariant code motion for any axis. The scalar becomes an array over just those axes, which the generate
// broadcasts, so the program is then the one that spells it with `unit` or with an array of lower rank.
//
// It needs a verified program with no steps yet.
#pragma once

#include "weft/core/tunings.hpp"
#include "weft/ir/rewrite.hpp"
#include "weft/ir/simplify.hpp"
#include "weft/plan/costs.hpp"
#include "weft/plan/plan.hpp"

namespace weft::inline WEFT_ABI::detail {

class Hoisting {
 public:
  /// A scalar is worth a kernel of its own from `min_cost` additions on.
  Hoisting(ArrayProgram& program, int min_cost) : program_(program), graph_(program.graph), min_cost_(min_cost) {}

  void run() {
    learn_new_nodes();
    bool has_candidates = false;
    for (Id id = 0; id != graph_.size(); ++id) has_candidates = has_candidates || is_costly(id);
    if (!has_candidates) return;
    const Id size_before = graph_.size();
    program_.results = rewrite(graph_, program_.results, [&](Rewritten& node) {
      const Id copy = node.operands == graph_[node.original].operands ? node.original : node.add_to(graph_);
      learn_new_nodes();
      facts_[copy].is_pinned = facts_[copy].is_pinned || facts_[node.original].is_pinned;
      return graph_[copy].op == Op::generate && graph_.rank(copy) != 0 ? hoist_from(copy) : copy;
    });
    if (graph_.size() != size_before) drop_dead_nodes(program_);
  }

 private:
  using Axes = std::uint32_t;
  static constexpr Axes all_axes = ~Axes{0};

  struct Facts {
    Axes axes = 0;  // whose indices it depends on
    int cost = 0;   // with that of its operands, each time that they are used
    // The host checks it, or a read trusts it. Another kernel might not give the very same value (CheckedScalars).
    bool is_pinned = false;
  };

  void learn_new_nodes() {
    for (Id id = static_cast<Id>(facts_.size()); id != graph_.size(); ++id) {
      const GraphNode& node = graph_[id];
      Facts& facts = facts_.push_back({});
      if (node.op == Op::loop) scalar_states_.insert(LoopView(node).state);
      if (is_array(node.op)) pin({ArrayView(node).shape, ArrayView(node).checks});
      if (node.op == Op::read && (node.bits & read_guarded) == 0) pin(AccessView(node).indices);
      if (is_array_level(node.op) || node.op == Op::fail) continue;
      facts.axes = node.op == Op::index ? Axes{1} << node.attribute : is_bound_variable(node.op) ? all_axes : 0;
      facts.cost = node.op == Op::loop ? Tunings::loop_cost : 0;
      // The host computes integers of its own, and other integer arithmetic is mostly that of indices.
      if (node.op == Op::primitive && is_floating(node.type)) facts.cost = row_of(node.primitive()).cost;
      for (const Id operand : node.operands) {
        facts.axes |= facts_[operand].axes;
        facts.cost = std::min(facts.cost + facts_[operand].cost, Tunings::loop_cost);
      }
    }
  }

  void pin(Ids pending) {
    while (!pending.empty()) {
      const Id id = pending.back();
      pending.pop_back();
      if (is_array_level(graph_[id].op) || is_floating(graph_[id].type)) continue;
      if (!std::exchange(facts_[id].is_pinned, true) && graph_[id].op != Op::loop) pending.append(graph_[id].operands);
    }
  }

  [[nodiscard]] bool is_in_scalar_loop(Id id) const {
    return graph_[id].loops.any([this](Id state) { return scalar_states_.contains(state); });
  }

  [[nodiscard]] bool is_costly(Id id) const {
    return is_scalar(graph_[id].op) && facts_[id].cost >= min_cost_ && facts_[id].axes != all_axes;
  }

  /// The outermost scalars of the function that are worth hoisting. One that may fault or loop stays under its guard.
  [[nodiscard]] Ids candidates(const Ids& values, std::size_t rank) const {
    Ids found;
    KeySet seen;
    SmallVector<std::uint64_t> pending;  // each a node, and whether it is evaluated for every cell
    for (const Id value : values) pending.push_back(pair_key(value, 1));
    while (!pending.empty()) {
      const std::uint64_t visit = pending.back();
      pending.pop_back();
      const auto id = static_cast<Id>(visit >> 32);
      const bool is_certain = (visit & 1) != 0;
      if (facts_[id].cost < min_cost_ || facts_[id].is_pinned || !seen.insert(visit).is_new) continue;
      const GraphNode& node = graph_[id];
      if (is_costly(id) && facts_[id].axes != (Axes{1} << rank) - 1 && !is_in_scalar_loop(id) &&
          (is_certain || !node.effects) && can_read_anywhere(id, is_certain)) {
        if (!found.contains(id)) found.push_back(id);
        continue;
      }
      for (std::size_t k = 0; k != node.operands.size(); ++k) {
        const bool is_guarded = (node.op == Op::cond && k != ChoiceView::test_position) ||
                                (node.op == Op::loop && k == LoopView::next_position);
        pending.push_back(pair_key(node.operands[k], is_certain && !is_guarded ? 1 : 0));
      }
    }
    return found;
  }

  /// A read may be in range only thanks to a guard around the scalar, or, if it is unguarded and has indices that the
  /// user did not give, only because the generate has cells.
  [[nodiscard]] bool can_read_anywhere(Id scalar, bool is_certain) const {
    return graph_.scalars_under({scalar}).all([&](Id id) {
      const GraphNode& node = graph_[id];
      if (node.op != Op::read) return true;
      if ((node.bits & read_guarded) != 0) return is_certain;
      return AccessView(node).indices.all([this](Id index) { return graph_[index].op == Op::index; });
    });
  }

  Id hoist_from(Id array) {
    const GenerateView generate(graph_[array]);
    Ids left = candidates(generate.values, graph_.rank(array));
    if (left.empty()) return array;
    KeyMap<Id> reads;
    while (!left.empty()) {
      const Axes axes = facts_[left.front()].axes;
      Ids alike;
      for (const Id id : left) {
        if (facts_[id].axes == axes) alike.push_back(id);
      }
      left.erase_if([&](Id id) { return facts_[id].axes == axes; });
      Ids operands{over_axes(generate, axes, alike)};
      for (std::uint32_t axis = 0; axes >> axis != 0; ++axis) {
        if ((axes >> axis & 1) != 0) operands.push_back(graph_.add({Op::index, ScalarType::i64, axis}));
      }
      for (std::uint32_t field = 0; field != alike.size(); ++field)
        reads[alike[field]] = graph_.add({Op::read, graph_[alike[field]].type, field, read_repeated}, operands);
    }
    // A loop is copied whole, since two loops cannot share their variables.
    const auto is_leaf = [&](Id id) {
      return reads.contains(id) || (!is_in_scalar_loop(id) && (facts_[id].cost < min_cost_ || facts_[id].is_pinned));
    };
    Ids operands{generate.shape, generate.checks};
    operands.append(rewrite(
        graph_, generate.values,
        [&](Rewritten& node) {
          if (!is_leaf(node.original)) return node.add_to(graph_);
          return reads.contains(node.original) ? reads.at(node.original) : node.original;
        },
        is_leaf));
    return graph_.add(Operation(graph_[array]), std::move(operands));
  }

  /// The array of `scalars` over some axes of `generate`. It computes nothing unless the generate would.
  Id over_axes(const GenerateView& generate, Axes axes, const Ids& scalars) {
    const Ids whole = graph_.items(generate.shape);
    Ids shape;
    Id has_cells = add_constant(graph_, ScalarType::boolean, 1);
    for (std::size_t axis = 0; axis != whole.size(); ++axis) {
      if ((axes >> axis & 1) != 0) {
        shape.push_back(whole[axis]);
      } else {
        const Id is_filled = add_primitive(graph_, Primitive::less, {add_index_constant(graph_, 0), whole[axis]});
        has_cells = add_primitive(graph_, Primitive::and_bits, {has_cells, is_filled});
      }
    }
    const auto is_leaf = [this](Id id) { return !graph_[id].open && !is_in_scalar_loop(id); };
    const auto renumber = [&](Rewritten& node) {
      if (is_leaf(node.original)) return node.original;
      if (node.operation.op == Op::index)
        node.operation.attribute =
            static_cast<std::uint32_t>(std::popcount(axes & ((Axes{1} << node.operation.attribute) - 1)));
      return node.add_to(graph_);
    };
    Ids checks = graph_.items(generate.checks);
    checks.push_back(graph_.add({Op::valid_shape}, whole));
    Ids operands{graph_.add({Op::list}, shape), graph_.add({Op::list}, checks)};
    for (const Id value : rewrite(graph_, scalars, renumber, is_leaf)) {
      const ScalarType type = graph_[value].type;
      operands.push_back(add_simplified(graph_, {Op::cond, type}, {has_cells, value, add_constant(graph_, type, 0)}));
    }
    return graph_.add({.op = Op::generate, .fields = graph_.types(scalars)}, std::move(operands));
  }

  ArrayProgram& program_;
  Graph& graph_;
  int min_cost_;
  SmallVector<Facts> facts_;  // by node
  KeySet scalar_states_;
};

inline void hoist_invariants(Plan& plan) {
  Hoisting(plan.program, plan.is_for_gpu ? Tunings::hoisted_cost : Tunings::cpu_hoisted_cost).run();
}

}  // namespace weft::inline WEFT_ABI::detail
