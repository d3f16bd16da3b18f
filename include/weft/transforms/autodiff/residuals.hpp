// Keeps what the sides of deeply nested branches compute, so that the adjoint of each level need not run those within
// it again.
//
// To hand such a *residual* out through every branch around it would take the square of the depth. So each is computed
// before the outermost branch, in an optional branch of its own, whose *guard* says whether the function reaches its
// side. The adjoint stays nested, and so still skips all that the function does.
#pragma once

#include "weft/ir/placement.hpp"
#include "weft/transforms/autodiff/arrays.hpp"
#include "weft/transforms/optional_branch.hpp"

namespace weft::inline WEFT_ABI::detail {

class Residuals {
 public:
  /// `arrays` has those of each scope, operands first.
  Residuals(const Graph& graph, Placement& placement, const KeyMap<Ids>& arrays)
      : graph_(graph), placement_(placement), arrays_(arrays), levels_(placement.scopes().size()) {
    for (Id scope = static_cast<Id>(levels_.size()); scope-- > 0;) {
      Id& around = levels_[placement.scopes()[scope].parent];
      if (placement.is_side(scope)) around = std::max(around, levels_[scope] + 1);
    }
    if (levels_.any([](Id levels) { return levels > fewest_levels; })) find_kept();
  }

  /// Whether `record` has a replica read an array from its residual.
  [[nodiscard]] bool keeps(Id id) const { return kept_.contains(id); }

  /// Whether a node is a branch with residuals in its sides.
  [[nodiscard]] bool is_nest(Id id, Id scope) const {
    return graph_[id].op == Op::branch && placement_.homes(id).size() == 1 &&
           (is_deep(side(id, scope, true)) || is_deep(side(id, scope, false)));
  }

  /// Has a replica make a nest from its residuals. Whatever else reads those must give the result as anchors.
  NodeList record(Replica& replica, Id branch, Id scope) const {
    Recording recording{replica};
    recording.anchors = {recording.by_value[0], recording.by_value[1], recording.by_extent[0], recording.by_extent[1]};
    const NodeRef test = record_sides(recording, branch, scope, {});
    define_branch(replica, branch, test, recording.anchors);
    return recording.anchors;
  }

 private:
  /// A side with fewer levels of branches within it runs them again, which takes no memory and no guards.
  static constexpr Id fewest_levels = 5;

  struct Recording {
    Replica& replica;
    NodeList anchors = {};
    // A branch hands out a test as one of two arrays, for false and true. An extent spares the host a read from the
    // device, but only an element can differ between the rows of a `vmap`.
    NodeList by_value = {unit_of(make_bool(false)), unit_of(make_bool(true))};
    NodeList by_extent = {make_zeros({make_index_constant(0)}, {ScalarType::boolean}),
                          make_zeros({make_index_constant(1)}, {ScalarType::boolean})};
  };

  [[nodiscard]] bool is_deep(Id scope) const { return placement_.is_side(scope) && levels_[scope] >= fewest_levels; }

  [[nodiscard]] Id side(Id branch, Id scope, bool holds) const {
    return placement_.scope_of_operand(branch, holds ? ChoiceView::if_true_position : ChoiceView::if_false_position,
                                       scope);
  }

  /// Whether a node is only a form of its operands, which its readers may rely on.
  static bool is_transparent(const GraphNode& node) {
    return !is_array_level(node.op) || node.op == Op::result || node.op == Op::store || is_gradient_rule(node) ||
           (node.op == Op::generate && (node.bits & (generate_is_undefined | generate_is_prologue)) != 0);
  }

  /// The residuals of a deep side are its branches, and whatever is read from a scope within it.
  void find_kept() {
    SmallVector<bool> is_read_within(graph_.size());
    for (Id id = graph_.size(); id-- > 0;) {
      const GraphNode& node = graph_[id];
      const Ids& homes = placement_.homes(id);
      if (node.op == Op::result) results_[ResultView(node).producer].push_back(id);
      if ((is_read_within[id] || node.op == Op::branch) && !is_transparent(node) && homes.size() == 1 &&
          is_deep(homes.front()))
        kept_.insert(id);
      for (std::size_t k = 0; k != node.operands.size(); ++k) {
        const Ids& own = placement_.homes(node.operands[k]);
        const auto is_within = [&](Id scope) { return own.front() != placement_.scope_of_operand(id, k, scope); };
        if ((is_read_within[id] && is_transparent(node)) || (own.size() == 1 && homes.any(is_within)))
          is_read_within[node.operands[k]] = true;
      }
    }
  }

  /// Gives the test of a branch. It is evaluated just once, since a copy that rounded otherwise could lead the adjoint
  /// to stand-ins. `guard` is that of `scope`, or null for the outermost branch.
  NodeRef record_sides(Recording& recording, Id branch, Id scope, const NodeRef& guard) const {
    const NodeRef test = recording.replica(ChoiceView(graph_[branch]).test);
    const bool is_on_host = !test->leads_to_array && !(guard && guard->leads_to_array);
    const NodeList& flags = is_on_host ? recording.by_extent : recording.by_value;
    NodeRef choice = make_branch(test, make_list({flags[1], flags[0]}), make_list(flags));
    if (guard)
      choice = make_branch(guard, make_list(held_with_any_extents(choice, flags)), make_list({flags[0], flags[0]}));
    NodeList guards;
    for (const NodeRef& flag : held_with_any_extents(choice, flags)) {
      recording.anchors.push_back(flag);
      guards.push_back(is_on_host ? make_index_constant(0) < shape_of(flag).front() : make_read(flag, {}).front());
    }
    for (const bool holds : {true, false}) {
      if (is_deep(side(branch, scope, holds)))
        record_side(recording, side(branch, scope, holds), guards[holds ? 0 : 1]);
    }
    return guards.front();
  }

  void record_side(Recording& recording, Id scope, const NodeRef& guard) const {
    Replica& replica = recording.replica;
    for (const Id id : arrays_.contains(scope) ? arrays_.at(scope) : Ids()) {
      if (!keeps(id) || !replica.owns(id)) continue;
      if (is_nest(id, scope)) define_branch(replica, id, record_sides(recording, id, scope, guard), {});
      const NodeList computed = arrays_of(replica(id));
      const NodeList residuals = held_with_any_extents(make_optional_branch(guard, computed), computed);
      recording.anchors.append(residuals);
      if (is_array(graph_[id].op)) {
        define_array(replica, id, residuals.front());
        continue;
      }
      replica.define_arrays(id, residuals);
      for (const Id result : results_.contains(id) ? results_.at(id) : Ids())
        define_array(replica, result, residuals[ResultView(graph_[result]).which]);
    }
  }

  static NodeList arrays_of(const NodeRef& node) {
    if (is_array(node->op)) return {node};
    if (node->op == Op::filter) return {make_result(node, 0, node->fields, SmallVector<std::int64_t>{dyn})};
    return held_with_any_extents(node, node->operands.back()->operands);
  }

  void define_branch(Replica& replica, Id branch, const NodeRef& test, const NodeList& anchors) const {
    const ChoiceView choice(graph_[branch]);
    replica.define(branch,
                   make_branch(test, make_list(joined(replica.items(choice.if_true), anchors)),
                               make_list(joined(replica.items(choice.if_false), anchors)), graph_[branch].bits));
  }

  /// Readers trust the extents of the original. The check keeps a pass that computes both sides of a branch from
  /// reading a stand-in.
  void define_array(Replica& replica, Id array, const NodeRef& residual) const {
    const NodeRef shape = replica(ArrayView(graph_[array]).shape);
    replica.define(array, make_generate(shape, {same_shapes(shape->operands, shape_of(residual), unknown_location)},
                                        [&](const Frame& frame) { return frame.element(residual); }));
  }

  const Graph& graph_;
  Placement& placement_;
  const KeyMap<Ids>& arrays_;
  Ids levels_;  // by scope: how deeply branches are nested within it, short of loops
  KeySet kept_;
  KeyMap<Ids> results_;  // by multi-result operation
};

}  // namespace weft::inline WEFT_ABI::detail
