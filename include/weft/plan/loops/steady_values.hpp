// Says what an integer is if nothing faults, without the extents of those states and branches that keep their shapes.
// Most extents within a loop then turn out to follow from host values alone.
#pragma once

#include "weft/ir/counted_loop.hpp"
#include "weft/ir/index_algebra.hpp"
#include "weft/ir/rewrite.hpp"
#include "weft/plan/loops/speculation.hpp"

namespace weft::inline WEFT_ABI::detail {

class SteadyValues : public Speculation {
 public:
  /// Each extent of each state is taken to keep its first value, until a sweep shows that it does not.
  explicit SteadyValues(Plan& planned) : Speculation(planned), size_(graph.size()) {
    for (Id id = 0; id != size_; ++id) {
      if (graph[id].op == Op::repeat) repeats_[LoopView(graph[id]).state] = id;
    }
    constexpr int most_sweeps = 6;
    for (int sweep = 1; sweep_graph(); ++sweep) has_given_up_ = sweep >= most_sweeps;
  }

  Id steady(Id scalar) const { return scalar < size_ ? forms_[scalar] : scalar; }

  Ids steady_shape(Id array) const {
    Ids shape = graph.shape(array);
    for (Id& extent : shape) extent = steady(extent);
    return shape;
  }

  /// The same, but an optional branch is taken to give its true side, and not its stand-ins.
  [[nodiscard]] Id if_taken(Id extent) const {
    const Id side = taken_side(extent);
    return steady(side != no_id ? graph.shape(side)[graph[extent].bits] : extent);
  }

  /// The `repeat` of a state; or no_id for that of a scalar loop.
  [[nodiscard]] Id repeat_of(Id state) const { return repeats_.contains(state) ? repeats_.at(state) : no_id; }

  /// How many iterations a `repeat` makes, unless that is negative; or no_id if it has another kind of test.
  [[nodiscard]] Id count_of(Id repeat) const {
    const LoopView loop(graph[repeat]);
    const std::optional<CountedLoop> counted = CountedLoop::over_arrays(graph, loop.state, loop.test);
    return counted ? counted->end : no_id;
  }

  /// `scalar`, with `replace` of each counter and each extent in it.
  Id with_leaves(Id scalar, FunctionRef<Id(Id)> replace) {
    const auto is_leaf = [this](Id id) { return !is_arithmetic(graph[id]) || is_fixed(id); };
    const auto rule = [&](Rewritten& node) {
      if (node.operation.op == Op::counter || node.operation.op == Op::extent) return replace(node.original);
      return is_leaf(node.original) ? node.original : add_simplified(graph, node.operation, node.operands);
    };
    return rewrite(graph, {scalar}, rule, is_leaf).front();
  }

  /// A round number that a scalar exceeds in no iteration of any loop.
  std::optional<std::int64_t> greatest(Id scalar) { return bound(in_any_iteration(scalar, 4)); }

 private:
  static bool is_arithmetic(const GraphNode& node) {
    return !is_floating(node.type) && (node.op == Op::primitive || node.op == Op::convert || node.op == Op::cond);
  }

  /// For an extent of an optional branch, the array of its true side; or else no_id.
  [[nodiscard]] Id taken_side(Id extent) const {
    if (graph[extent].op != Op::extent) return no_id;
    const GraphNode& producer = graph[only_operand(graph[extent])];
    const bool is_optional = producer.op == Op::branch && (producer.bits & branch_is_optional) != 0;
    return is_optional ? graph.items(ChoiceView(producer).if_true)[graph[extent].attribute] : no_id;
  }

  static Key key_of(Id state, std::size_t array, std::size_t axis) { return {state, array, axis}; }

  /// Each counter, and each extent that changes, becomes a choice between its extremes.
  Id in_any_iteration(Id scalar, int depth) {
    return with_leaves(steady(scalar), [&](Id leaf) {
      const GraphNode node = graph[leaf];
      const Id producer = only_operand(node);
      const auto either = [&](Id a, Id b) {
        const Id first = in_any_iteration(a, depth - 1);
        return choose(graph.add({Op::argument}), first, in_any_iteration(b, depth - 1));
      };
      const auto extent_in = [&](Id arrays) { return graph.shape(graph.items(arrays)[node.attribute])[node.bits]; };
      if (depth != 0 && graph[producer].op == Op::branch)
        return either(extent_in(ChoiceView(graph[producer]).if_true), extent_in(ChoiceView(graph[producer]).if_false));
      const Id repeat = repeat_of(holder_of(graph, producer));
      if (depth == 0 || repeat == no_id) return leaf;
      const LoopView loop(graph[repeat]);
      if (node.op == Op::extent) return either(extent_in(loop.initial), extent_in(loop.next));
      return count_of(repeat) == no_id ? leaf : either(number(0), plus(steady(count_of(repeat)), number(-1)));
    });
  }

  /// Returns whether another extent is now known to change.
  bool sweep_graph() {
    forms_.clear();
    const Id known = changing_.size();
    for (Id id = 0; id != size_; ++id) {
      forms_.push_back(id);
      const GraphNode& node = graph[id];
      if (node.op == Op::extent)
        forms_[id] = form_of_extent(id);
      else if (node.op == Op::repeat)
        compare_extents(LoopView(node));
      else if (is_arithmetic(node) && !always_fails(graph, id))
        forms_[id] = form_of(id, GraphNode(node));
    }
    return changing_.size() != known && !has_given_up_;
  }

  void compare_extents(const LoopView& loop) {
    for (std::size_t k = 0; k != graph.items(loop.initial).size(); ++k) {
      const Ids first = steady_shape(graph.items(loop.initial)[k]);
      const Ids next = steady_shape(graph.items(loop.next)[k]);
      for (std::size_t axis = 0; axis != first.size(); ++axis) {
        if (!agree(first[axis], next[axis])) changing_.insert(key_of(loop.state, k, axis));
      }
    }
  }

  Id form_of_extent(Id id) {
    const GraphNode node = graph[id];
    const Id producer = only_operand(node);
    const auto extent_in = [&](Id arrays) {
      const Id extent = graph.shape(graph.items(arrays)[node.attribute])[node.bits];
      return extent < id ? forms_[extent] : id;
    };
    if (graph[producer].op == Op::branch) {
      const ChoiceView branch(graph[producer]);
      const bool is_alike = (graph[producer].bits & branch_is_optional) == 0 &&
                            ((graph[producer].bits & branch_is_alternative) != 0 ||
                             agree(extent_in(branch.if_true), extent_in(branch.if_false)));
      // The sides of an alternative agree, but the true one may rely on its test.
      const Id side = (graph[producer].bits & branch_is_alternative) != 0 ? branch.if_false : branch.if_true;
      return is_alike && !graph[extent_in(side)].reaches_arrays ? extent_in(side) : id;
    }
    const Id state = holder_of(graph, producer);
    if (has_given_up_ || repeat_of(state) == no_id || changing_.contains(key_of(state, node.attribute, node.bits)))
      return id;
    return extent_in(LoopView(graph[repeat_of(state)]).initial);
  }

  Id form_of(Id id, const GraphNode& node) {
    Ids operands = node.operands;
    for (Id& operand : operands) operand = forms_[operand];
    if (node.op == Op::cond) {
      const ChoiceView cond({node, operands});
      if (cond.if_true == cond.if_false || always_fails(graph, cond.if_false)) return cond.if_true;
      // It chooses between the sides of a `vmap`'s branch, one of which is taken if there is a row.
      const Id side = taken_side(cond.if_true);
      if (side != no_id && taken_side(cond.if_false) != no_id &&
          agree(if_taken(cond.if_true), if_taken(cond.if_false)) && at_least(steady(graph.shape(side).front()), 1))
        return if_taken(cond.if_true);
    }
    // Two loops cannot share their variables, so nothing within a scalar loop is copied.
    if (node.loops.any([this](Id state) { return repeat_of(state) == no_id; })) return id;
    const Id form = operands == node.operands ? id : add_simplified(graph, node, std::move(operands));
    if (!graph[form].is(Primitive::subtract) || node.type != ScalarType::i64 || graph[form].loops.empty()) return form;
    // The length of a window that moves with a counter does not follow that.
    const Id cancelled = LinearForm(graph, form).add_to(graph, [](Id factor) { return factor; });
    return cancelled != no_id ? cancelled : form;
  }

  Id size_;
  KeyMap<Id> repeats_;  // by state
  KeySet changing_;
  bool has_given_up_ = false;
  Ids forms_;  // by node
};

/// It spares the sweeps, and their assumptions, to a pass that turns out to have no questions.
class LazySteadyValues {
 public:
  explicit LazySteadyValues(Plan& planned) : plan(planned) {}

  SteadyValues& operator*() { return values_ ? *values_ : values_.emplace(plan); }
  SteadyValues* operator->() { return &**this; }

  Plan& plan;

 private:
  std::optional<SteadyValues> values_;
};

}  // namespace weft::inline WEFT_ABI::detail
