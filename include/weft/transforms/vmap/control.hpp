// Lifts the branches, the loops and the hand-written kernels of a row function to all rows.
#pragma once

#include "weft/transforms/optional_branch.hpp"
#include "weft/transforms/vmap/collectives.hpp"

namespace weft::inline WEFT_ABI::detail {

class ControlLifting {
 public:
  ControlLifting(Lifting& lifting, Id id, Id scope)
      : all_(lifting), graph_(lifting.graph), node_(graph_[id]), id_(id), scope_(scope) {}

  void run() {
    all_.define(id_, scope_, node_.op == Op::branch ? branch() : node_.op == Op::repeat ? repeat() : call());
  }

 private:
  [[nodiscard]] Id scope_of(std::size_t position) const {
    return all_.function.placement().scope_of_operand(id_, position, scope_);
  }

  /// The arrays of a multi-result operation or a state, which have the types and the ranks of `like`.
  [[nodiscard]] NodeList arrays_of(const NodeRef& producer, const NodeList& like, const NodeRef& rows) const {
    NodeList arrays;
    for (const NodeRef& array : like) {
      const auto which = static_cast<std::uint32_t>(arrays.size());
      NodeList shape{rows};
      while (shape.size() != shape_of(array).size())
        shape.push_back(make_node({Op::extent, ScalarType::i64, which, shape.size()}, {producer}));
      arrays.push_back(
          make_node({Op::result, {}, which, 0, array->fields}, {make_list(std::move(shape)), make_list({}), producer}));
    }
    return arrays;
  }

  NodeList lift_block(Id scope, NodeRef mask, Id list) {
    all_.mask(scope) = std::move(mask);
    all_.lift_scope(scope);
    return all_.batched_list(list, scope);
  }

  [[nodiscard]] NodeRef unequal(const NodeRef& a, const NodeRef& b) const {
    return make_fail(FaultKind::unequal_rows, all_.where, {shape_of(a).begin() + 1, shape_of(a).end()},
                     {shape_of(b).begin() + 1, shape_of(b).end()});
  }

  /// The rows of a scope's mask that are not among `rows`.
  NodeRef others(Id scope, const NodeRef& rows) {
    return make_generate(shape_node(rows), {}, [&](const Frame& frame) {
      return NodeList{all_.is_active(scope, frame.index(0)) & ~frame.element(rows).front()};
    });
  }

  NodeList branch() {
    const ChoiceView view(node_);
    const Id true_scope = scope_of(ChoiceView::if_true_position);
    const Id false_scope = scope_of(ChoiceView::if_false_position);
    if (!all_.function.varies(view.test)) {
      const NodeList if_true = lift_block(true_scope, all_.mask(scope_), view.if_true);
      const NodeList if_false = lift_block(false_scope, all_.mask(scope_), view.if_false);
      const NodeRef test = all_.invariant(view.test, scope_);
      return arrays_of(make_branch(test, make_list(if_true), make_list(if_false), node_.bits), if_true, all_.count);
    }
    const NodeRef holds = all_.by_row(view.test, scope_);
    const Side if_true = lift_side(true_scope, holds, view.if_true, shared_by_sides());
    if (node_.bits == branch_is_optional) return only_side(if_true);
    const Side if_false = lift_side(false_scope, others(scope_, holds), view.if_false, {});
    NodeList chosen;
    for (std::size_t k = 0; k != if_true.arrays.size(); ++k) {
      const NodeRef& a = if_true.arrays[k];
      const NodeRef& b = if_false.arrays[k];
      NodeList shape = make_cond(if_true.is_taken, shape_of(a), shape_of(b));
      // An extent that both sides share holds even if there are no rows.
      for (std::size_t axis = 0; axis != shape.size(); ++axis) {
        const NodeRef& extent = shape_of(if_true.if_taken[k])[axis];
        if (extent == shape_of(if_false.if_taken[k])[axis]) shape[axis] = extent;
      }
      shape.front() = all_.count;
      const NodeRef agree =
          requirement(~(if_true.is_taken & if_false.is_taken) | all_equal(shape_of(a), shape_of(b)), unequal(a, b));
      chosen.push_back(make_generate(make_list(std::move(shape)), {agree}, [&](const Frame& frame) {
        const NodeRef row = frame.index(0);
        const NodeList from_a = make_read(a, frame.indices(), read_guarded);
        const NodeList from_b =
            all_.masked(scope_, row, make_read(b, frame.indices(), read_guarded), zeros_of(b->fields));
        return make_cond(make_read(holds, {row}).front(), from_a, from_b);
      }));
    }
    return chosen;
  }

  struct Side {
    NodeRef is_taken;  // by any row
    NodeList arrays;   // They have no rows unless it is.
    NodeList if_taken;
  };

  /// The arrays of a branch whose other side has only stand-ins, for which any rows will do.
  [[nodiscard]] NodeList only_side(const Side& side) const {
    NodeList arrays;
    for (const NodeRef& array : side.arrays) {
      NodeList shape = shape_of(array);
      shape.front() = all_.count;
      arrays.push_back(make_generate(make_list(std::move(shape)), {}, [&](const Frame& frame) {
        return make_cond(side.is_taken, make_read(array, frame.indices(), read_guarded), zeros_of(array->fields));
      }));
    }
    return arrays;
  }

  /// A result of each earlier branch or loop that both sides need, and the test does not. The sides become two
  /// branches, each of which would run it again, so along a chain the work would double with every link.
  ///
  /// One walk, from the latest node back, marks each node with the operands of this branch that need it. It ends once
  /// the test needs all that is left, as the search for the common ancestors of two commits does.
  [[nodiscard]] NodeList shared_by_sides() const {
    enum Need : unsigned { by_test = 1, by_true_side = 2, by_false_side = 4 };
    const auto is_open = [](unsigned needs) { return needs != 0 && (needs & by_test) == 0 ? 1 : 0; };
    KeyMap<unsigned> needs;
    int open = 0;  // how many of the nodes that are marked, and not yet visited, only the sides need
    const auto mark = [&](Id id, unsigned more) {
      if (!all_.function.follows_control(id)) return;
      unsigned& known = needs[id];
      open += is_open(known | more) - is_open(known);
      known |= more;
    };
    const ChoiceView view(node_);
    mark(view.test, by_test), mark(view.if_true, by_true_side), mark(view.if_false, by_false_side);

    KeyMap<Id> results;  // by multi-result operation, one that varies
    NodeList shared;
    static_cast<void>(graph_.reachable({view.test, view.if_true, view.if_false}, [&](Id id) {
      const GraphNode& node = graph_[id];
      const unsigned own = needs[id];
      if (own == 0 || open == 0) return true;
      open -= is_open(own);
      if ((node.op == Op::branch || node.op == Op::repeat) && is_outside(id)) {
        if (own == (by_true_side | by_false_side) && results.contains(id))
          shared.push_back(all_.batched(results.at(id), scope_));
        return true;
      }
      if (node.op == Op::result && all_.function.varies(id) && is_outside(id)) results[ResultView(node).producer] = id;
      // An array's extents and checks lead around the multi-result operations and down a whole chain, so only its
      // elements count.
      for (std::size_t k = is_array(node.op) ? ArrayView::checks_position + 1 : 0; k != node.operands.size(); ++k)
        mark(node.operands[k], own);
      return false;
    }));
    return shared;
  }

  /// Whether a node is computed before this branch, whichever way that goes.
  [[nodiscard]] bool is_outside(Id id) const {
    const Placement& placement = all_.function.placement();
    return placement.homes(id).any([&](Id home) { return placement.covers(home, scope_); });
  }

  /// The new branch gives `shared` whichever way it goes, so those arrays are computed before it.
  Side lift_side(Id scope, const NodeRef& rows, Id list, const NodeList& shared) {
    const NodeList arrays = lift_block(scope, rows, list);
    const NodeRef is_taken = all_.any(rows);
    const NodeRef branch = make_optional_branch(is_taken, arrays, shared);
    // An outer `vmap` takes an extent to be the same for all its rows, as it would not a choice by the test.
    return {is_taken, arrays_of(branch, arrays, make_node({Op::extent, ScalarType::i64}, {branch})), arrays};
  }

  /// A loop goes on while any row does. A row that has finished keeps its state, and so fails the test again.
  NodeList repeat() {
    const LoopView view(node_);
    const Id head = scope_of(LoopView::test_position);
    const Id body = scope_of(LoopView::next_position);
    const Id above_body = all_.function.placement().scopes()[body].parent;
    const NodeList initial = all_.batched_list(view.initial, scope_);
    const NodeRef state = make_node({Op::state}, {});
    const NodeList now = arrays_of(state, initial, all_.count);
    all_.define(view.state, head, now);
    all_.define_state(view.state, head, state);
    all_.mask(head) = all_.mask(scope_);
    all_.lift_scope(head);

    const bool diverges = all_.function.varies(view.test);
    const NodeRef going = diverges ? all_.by_row(view.test, head) : all_.mask(head);
    if (above_body != head) {
      all_.mask(above_body) = going;
      all_.lift_scope(above_body);
    }
    NodeList next = lift_block(body, going, view.next);
    for (std::size_t k = 0; diverges && k != next.size(); ++k) next[k] = keep_finished(head, going, now[k], next[k]);
    const NodeRef test = diverges ? all_.any(going) : after_assertions(all_.invariant(view.test, head));
    Operation operation = node_;
    if (diverges) operation.bits = 0;
    return arrays_of(
        make_node(std::move(operation), {state, make_list(initial), after_assertions(test), make_list(next)}), initial,
        all_.count);
  }

  NodeRef keep_finished(Id head, const NodeRef& going, const NodeRef& now, const NodeRef& next) {
    NodeList checks;
    if (shape_of(now) != shape_of(next))
      checks.push_back(
          requirement(all_equal(shape_of(now), shape_of(next)) | ~all_.any(others(head, going)), unequal(now, next)));
    return make_generate(shape_node(next), checks, [&](const Frame& frame) {
      const NodeList kept =
          checks.empty()
              ? frame.element(now)
              : all_.masked(head, frame.index(0), make_read(now, frame.indices(), read_guarded), frame.element(next));
      return make_cond(make_read(going, {frame.index(0)}).front(), frame.element(next), kept);
    });
  }

  /// The rows that are masked out go along, so the callee must bear any numbers.
  NodeList batched_call(const CallView& view) {
    NodeList scalars;
    for (const Id scalar : graph_.items(view.scalars))
      scalars.push_back(after_assertions(all_.invariant(scalar, scope_)));
    scalars.front() = after_assertions(all_.count) * scalars.front();
    const NodeList arrays = all_.batched_list(view.arrays, scope_);
    NodeList written;
    for (const Id array : graph_.items(view.written))
      written.push_back(arrays[graph_.items(view.arrays).index_of(array)]);
    return results_of_call(make_node(node_, {make_list(scalars), make_list(arrays), make_list(written)}, 0,
                                     all_.function.original(id_)->source));
  }

  /// Any other callee runs once for each active row.
  NodeList call() {
    const CallView view(node_);
    const auto is_shared = [&](Id array) {
      return !all_.function.varies(array) && !graph_.items(view.written).contains(array);
    };
    if (node_.attribute == call_takes_batches && !all_.function.varies(view.scalars) &&
        !graph_.items(view.arrays).any(is_shared))
      return batched_call(view);
    const NodeRef state = make_node({Op::state}, {});
    const NodeRef row = make_node({Op::counter, ScalarType::i64}, {state});
    NodeList scalars;
    for (const Id scalar : graph_.items(view.scalars))
      scalars.push_back(after_assertions(all_.function.varies(scalar)
                                             ? make_read(all_.by_row(scalar, scope_), {row}).front()
                                             : all_.invariant(scalar, scope_)));
    NodeList arrays;
    for (const Id array : graph_.items(view.arrays)) {
      const NodeRef lifted = all_.array_of(array, scope_);
      SliceEntries entries(shape_of(lifted).size());
      if (all_.function.varies(array)) entries.front() = {row};
      arrays.push_back(all_.function.varies(array) ? make_slice(lifted, entries, all_.where) : lifted);
    }
    NodeList written;
    for (const Id array : graph_.items(view.written))
      written.push_back(arrays[graph_.items(view.arrays).index_of(array)]);
    NodeList outputs = results_of_call(make_node(node_, {make_list(scalars), make_list(arrays), make_list(written)}, 0,
                                                 all_.function.original(id_)->source));
    if (all_.mask(scope_)) {
      const NodeRef chosen = make_branch(all_.is_active(scope_, row), make_list(outputs), make_list(written));
      for (std::size_t k = 0; k != outputs.size(); ++k)
        outputs[k] = make_node({Op::result, {}, static_cast<std::uint32_t>(k), 0, written[k]->fields},
                               {shape_node(written[k]), make_list({}), chosen});
    }
    return arrays_of(make_unfold(state, {}, all_.count, {}, outputs, all_.where),
                     all_.batched_list(view.written, scope_), all_.count);
  }

  Lifting& all_;
  const Graph& graph_;
  const GraphNode& node_;
  Id id_, scope_;
};

}  // namespace weft::inline WEFT_ABI::detail
