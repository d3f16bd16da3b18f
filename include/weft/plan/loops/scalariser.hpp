// Turns a part of an array program, with its branches and its loops, into the scalar function of one generate.
//
// A branch is a `cond`. A loop over small arrays is a scalar loop, or is unrolled.
#pragma once

#include "weft/plan/loops/unrolled_collectives.hpp"

namespace weft::inline WEFT_ABI::detail {

class Scalariser : public UnrolledCollectives {
 public:
  using UnrolledCollectives::UnrolledCollectives;

  /// A scalar that faults if the host's checks of anything that is computed in `scope` would.
  Id checks_at(Id id, Id scope, Frame frame) {
    const Op op = graph_[id].op;
    if (is_array(op)) return checks_of(id, frame);
    if (!is_inside_(id)) return p_.truth(true);
    refuse_unless(op == Op::repeat || op == Op::branch);
    return op == Op::repeat ? finished(id, frame).effect : checks_of_branch(id, scope, frame);
  }

  Id checks_in(Id scope, Frame frame) {
    Id all = p_.truth(true);
    for (const Id id : p_.arrays_in(scope)) all = joined(all, checks_at(id, scope, frame));
    return all;
  }

  struct Finished {
    SmallVector<Cells> arrays;
    Id effect;
  };

  /// The results of a `repeat`.
  Finished finished(Id repeat, Frame frame) {
    frame = innermost_for(repeat, frame);
    if (!finished_.contains(pair_key(repeat, frame))) {
      const Nesting nesting(depth_);
      Finished made = unrolls(repeat, frame) ? unroll(repeat, frame) : roll(repeat, frame);
      finished_[pair_key(repeat, frame)] = std::move(made);
    }
    return finished_.at(pair_key(repeat, frame));
  }

 private:
  Id extent(Id id, const GraphNode& node, Frame frame) override {
    const Id producer = only_operand(node);
    if (p_.steady(id) != id) return size(id, frame);
    if (graph_[producer].op == Op::state) {
      const Frame owner = innermost_for(producer, frame);
      refuse_unless(owner == 0 || !frames_[owner].arrays.empty());
      return owner == 0 ? id : frames_[owner].arrays[node.attribute].shape[node.bits];
    }
    if (!is_inside_(producer)) return id;
    if (graph_[producer].op == Op::repeat) return finished(producer, frame).arrays[node.attribute].shape[node.bits];
    refuse_unless(graph_[producer].op == Op::branch);
    const ChoiceView branch(graph_[producer]);
    const auto of_side = [&](Id side) {
      return size(graph_.shape(graph_.items(side)[node.attribute])[node.bits], frame);
    };
    if (const Id side = only_side(producer, frame); side != no_id) return of_side(side);
    refuse_unless(p_.agree(of_side(branch.if_true), of_side(branch.if_false)));
    return of_side(branch.if_true);
  }

  /// The list of the side whose arrays serve in every row, or no_id.
  Id only_side(Id branch, Frame frame) {
    const ChoiceView view(graph_[branch]);
    if ((graph_[branch].bits & branch_is_optional) != 0) return view.if_true;
    const std::optional<std::int64_t> known = p_.value(steering(view.test, frame));
    return known ? view.side(*known != 0) : no_id;
  }

  Id checks_of_branch(Id branch, Id scope, Frame frame) {
    const Id test = p_.pinned(steering(ChoiceView(graph_[branch]).test, frame));
    const auto of_side = [&](bool side) {
      if (graph_.is_constant(test, side ? 0 : 1)) return p_.truth(true);
      const std::size_t position = side ? ChoiceView::if_true_position : ChoiceView::if_false_position;
      return checks_in(p_.placement.scope_of_operand(branch, position, scope), frame);
    };
    const Nesting nesting(depth_);
    const Id if_true = of_side(true);
    return p_.choose(test, if_true, of_side(false));
  }

  Id try_other_element(Task task, const GraphNode& node, const Place& place, Need need) override {
    if (node.op != Op::result) return UnrolledCollectives::try_other_element(task, node, place, need);
    const auto of = [&](Id array) { return need(element_task(array, task.field, place.index, place.frame)); };
    const ResultView result(node);
    const Op kind = graph_[result.producer].op;
    if (kind == Op::state) {
      refuse_unless(place.frame != 0 && !frames_[place.frame].arrays.empty());
      return rows.at(frames_[innermost_for(result.producer, place.frame)].arrays[result.which], task.field,
                     place.index);
    }
    if (kind == Op::repeat)
      return rows.at(finished(result.producer, place.frame).arrays[result.which], task.field, place.index);
    refuse_unless(kind == Op::branch);
    const ChoiceView branch(graph_[result.producer]);
    if (const Id side = only_side(result.producer, place.frame); side != no_id)
      return of(graph_.items(side)[result.which]);
    const Id if_true = of(graph_.items(branch.if_true)[result.which]);
    const Id if_false = of(graph_.items(branch.if_false)[result.which]);
    return if_true == no_id || if_false == no_id ? no_id
                                                 : p_.choose(steering(branch.test, place.frame), if_true, if_false);
  }

  SmallVector<Cells> cells_of_all(Id list, Frame frame) {
    SmallVector<Cells> all;
    for (const Id array : Ids(graph_.items(list))) all.push_back(cells_of(array, frame));
    return all;
  }

  /// With its counter known, each index into the state is a constant, and each slice may have a length of its own.
  bool unrolls(Id repeat, Frame frame) {
    const LoopView loop(graph_[repeat]);
    const Id count = p_.count_of(repeat);
    if (count == no_id || !p_.small(size(count, frame), p_.tunings.unrolled_extent)) return false;
    const auto is_leaf = [&](Id id) { return !graph_[id].depends_on(loop.state); };
    return graph_.reachable({loop.next}, is_leaf).any([&](Id id) {
      return graph_[id].op == Op::counter && !is_leaf(id) && only_operand(graph_[id]) == loop.state;
    });
  }

  Finished unroll(Id repeat, Frame frame) {
    const LoopView loop(graph_[repeat]);
    const LoopPass::Scopes scopes = p_.scopes_of(repeat, p_.home_of(repeat));
    const Id count = p_.count_of(repeat);
    Finished state{cells_of_all(loop.initial, frame), joined(p_.truth(true), steering(count, frame))};
    for (std::int64_t done = 0, end = p_.value(size(count, frame)).value_or(0); done != end; ++done) {
      const Frame inner = enter(frame, loop.state, p_.number(done), std::move(state.arrays));
      for (const Id scope : {scopes.head, scopes.entry, scopes.body})
        state.effect = joined(state.effect, checks_in(scope, inner));
      state.arrays = cells_of_all(loop.next, inner);
    }
    return state;
  }

  Finished roll(Id repeat, Frame frame) {
    const LoopView loop(graph_[repeat]);
    const LoopPass::Scopes scopes = p_.scopes_of(repeat, p_.home_of(repeat));
    const Id state = graph_.add({Op::state});
    SmallVector<Cells> arrays = cells_of_all(loop.initial, frame);
    Ids initial{p_.number(0)};
    for (const Cells& cells : arrays) initial.append(cells.values);
    const auto project = [&](Op op, Id from) {
      Id number = 0;
      for (Cells& cells : arrays) {
        for (Id& value : cells.values) value = graph_.add({op, graph_[value].type, ++number}, {from});
      }
      return graph_.add({op, ScalarType::i64}, {from});
    };
    const Id counter = project(Op::variable, state);
    const Frame inner = enter(frame, loop.state, counter, arrays);
    const Id head = checks_in(scopes.head, inner);
    const Id test = p_.after(head, steering(loop.test, inner));
    const Id entry = checks_in(scopes.entry, inner);
    const Id body = joined(entry, checks_in(scopes.body, inner));
    Ids next{p_.plus(counter, p_.number(1))};
    std::size_t which = 0;
    for (const Cells& cells : cells_of_all(loop.next, inner)) {
      refuse_unless(cells.lengths == arrays[which++].lengths);
      next.append(cells.values);
    }
    refuse_unless(next.size() > 1);
    next[1] = p_.after(body, next[1]);
    const Id made =
        graph_.add({.op = Op::loop, .extension = loop_extension()}, {state, p_.list(initial), test, p_.list(next)});
    const Id iterations = project(Op::loop_result, made);
    return {std::move(arrays), iterations};
  }

  KeyMap<Finished> finished_;  // by repeat and frame
};

}  // namespace weft::inline WEFT_ABI::detail
