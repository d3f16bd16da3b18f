// The adjoint of a loop over arrays, with checkpoints at two levels.
//
// On the way forward, the state is stacked once in about every square root of the iterations. On the way back, each
// stretch is run again from its checkpoint, now stacking every state, and its iterations are then reversed one by one.
// Only the arrays that the adjoint reads are stacked, so a loop whose adjoint reads none runs once and keeps nothing.
//
// The rows of a `vmap` may make different numbers of iterations, but their arrays must have the same extents. So where
// the count is read from an array, all rows go through an upper bound of it together, and each skips the iterations
// past its own.
#pragma once

#include "weft/ir/counted_loop.hpp"
#include "weft/transforms/autodiff/reverse_pass.hpp"
#include "weft/transforms/autodiff/scalar_loops.hpp"
#include "weft/transforms/autodiff/steady_extents.hpp"

namespace weft::inline WEFT_ABI::detail {

class RepeatReversal {
 public:
  RepeatReversal(ReversePass& pass, Id id, Id scope)
      : pass_(pass),
        replica_(pass.replica),
        graph_(pass.graph),
        id_(id),
        loop_(graph_[id]),
        initial_(replica_.items(loop_.initial)),
        head_(pass.reversal.placement.scope_of_operand(id, LoopView::test_position, scope)),
        body_(pass.reversal.placement.scope_of_operand(id, LoopView::next_position, scope)),
        steady_(replica_, id) {
    for (std::uint32_t which = 0; which != initial_.size(); ++which) {
      for (const Id field : float_fields(initial_[which]->fields)) {
        if (pass.function.varies({id, which, field})) slots_.push_back({loop_.state, which, field});
      }
    }
    if (!pass.reversal.summaries.contains(pair_key(id, scope))) {
      IterationSummary summary = summarize();
      pass.reversal.summaries[pair_key(id, scope)] = std::move(summary);
    }
    summary_ = pass.reversal.summaries.at(pair_key(id, scope));
    find_replayed();
  }

  /// Has the loop's results come from the run that leaves the checkpoints, if the extents are sure to allow that.
  void record() {
    if (replayed_.empty() || !steady_.may_hold() || steady_.test()) return;
    const NodeRef own = count_iterations();
    const NodeList arrays = run_with_checkpoints(iterations_for_all(own));
    replica_.define_arrays(id_, {arrays.begin(), arrays.begin() + initial_.size()});
    pass_.checkpoints[id_] = joined({own}, {arrays.begin() + initial_.size(), arrays.end()});
  }

  void run() {
    const NodeList results = replica_.arrays(id_, initial_);
    NodeList last;
    for (const FieldSlot& slot : slots_)
      last.push_back(or_absent(pass_.cotangents.take({id_, slot.which, slot.field}, results[slot.which]),
                               results[slot.which], slot.field));
    const NodeList* const recorded = pass_.checkpoints.find(id_);
    const NodeRef iterations = iterations_for_all(recorded != nullptr ? recorded->front() : count_iterations());
    gaps_ = std::max(summary_.gaps, gaps_in(last));
    const auto reverse_iterations = [&](ReversePass& pass) {
      NodeList state = last;
      for (const Cotangents::Entry& entry : summary_.captured)
        state.push_back(or_absent({}, replica_(entry.array), entry.field));
      const NodeList first = recorded != nullptr
                                 ? from_checkpoints(iterations, {recorded->begin() + 1, recorded->end()}, state)
                                 : without_record(iterations, state);
      assume_gaps(first);
      add_to_initial(pass, first);
      for (std::size_t k = 0; k != summary_.captured.size(); ++k)
        pass.cotangents.add(summary_.captured[k].array, summary_.captured[k].field, first[slots_.size() + k]);
      if (entry() != head_) pass.run({entry()});
    };
    if (entry() == head_) return reverse_iterations(pass_);
    // What only the iterations need may fail, and so may its adjoint. The test mentions the checkpoints, if there are
    // any: were only its true side to need the run forward, each loop of a chain would repeat all those before it
    // there.
    const NodeRef count = recorded != nullptr ? height_of(recorded->back()) : iterations;
    const NodeRef test = make_index_constant(0) < (own_iterations_ ? minimum_of(count, own_iterations_) : count);
    pass_.through_choice(id_, test, last, [&](ReversePass& side, bool has_iterations) {
      has_iterations ? reverse_iterations(side) : add_to_initial(side, last);
    });
  }

 private:
  [[nodiscard]] Id entry() const { return pass_.reversal.placement.scopes()[body_].parent; }

  void add_to_initial(ReversePass& pass, const NodeList& cotangents) const {
    for (std::size_t k = 0; k != slots_.size(); ++k)
      pass.cotangents.add(graph_.items(loop_.initial)[slots_[k].which], slots_[k].field, cotangents[k]);
  }

  /// The cotangents of the state come first in `arrays`.
  [[nodiscard]] Gaps::Kind gaps_in(const NodeList& arrays) const {
    Gaps::Kind kind = Gaps::Kind::none;
    for (std::size_t k = 0; k != slots_.size(); ++k) kind = std::max(kind, pass_.reversal.gaps.in(arrays[k]));
    return kind;
  }

  /// Says of those cotangents what holds in every iteration.
  void assume_gaps(const NodeList& arrays) const {
    for (std::size_t k = 0; k != slots_.size(); ++k) pass_.reversal.gaps.assume(arrays[k], gaps_);
  }

  /// How many iterations to go through, for a loop that makes `own`.
  NodeRef iterations_for_all(const NodeRef& own) {
    if (!own->leads_to_array) return own;
    own_iterations_ = own;
    return make_read(make_upper_bound(unit_of(own)), {}).front();
  }

  /// `arrays` if the loop makes this iteration, and otherwise `kept`.
  [[nodiscard]] NodeList if_made(const NodeRef& iteration, const NodeList& arrays, const NodeList& kept) const {
    if (!own_iterations_) return arrays;
    const NodeRef branch =
        make_branch(iteration < own_iterations_, make_list(arrays), make_list(kept), branch_is_for_rows);
    return is_steady_ ? held_like(branch, kept) : held_with_any_extents(branch, kept);
  }

  using Step = FunctionRef<NodeList(const NodeRef& iteration, const NodeList& state)>;

  /// Runs `step` for `count` iterations, from arrays that keep their extents. There must be an iteration, unless
  /// `flags` say less.
  static NodeList iterate(const NodeRef& count, const NodeList& first, Step step, Bits flags = repeat_is_entered) {
    const NodeRef state = make_node({Op::state}, {});
    const NodeList next = step(make_node({Op::counter, ScalarType::i64}, {state}), held_like(state, first));
    const NodeRef loop = make_iterate(state, make_list(first), count, make_list(next));
    Operation operation = *loop.get();
    operation.bits = flags;
    return held_like(make_node(std::move(operation), loop->operands), first);
  }

  /// The same from arrays that may not.
  static NodeList iterate_freely(const NodeRef& count, const NodeList& first, Step step) {
    const NodeRef state = make_node({Op::state}, {});
    const NodeList next = step(make_node({Op::counter, ScalarType::i64}, {state}), held_with_any_extents(state, first));
    return held_with_any_extents(make_iterate(state, make_list(first), count, make_list(next)), first);
  }

  /// The next value of the arrays `which` of the state.
  NodeList advance(const NodeRef& iteration, const NodeList& state, const Ids& which) {
    Replica body = Replica::within(replica_);
    body.bind_iteration(loop_.state, state, iteration);
    NodeList next;
    NodeList kept;
    for (const Id one : which) {
      next.push_back(body(graph_.items(loop_.next)[one]));
      kept.push_back(state[one]);
    }
    return if_made(iteration, next, kept);
  }

  [[nodiscard]] Ids all_arrays() const {
    Ids all;
    while (all.size() != initial_.size()) all.push_back(static_cast<Id>(all.size()));
    return all;
  }

  /// Undoes `after_assertions`. Kernels will mention the count, and only the host can evaluate its checks.
  static NodeRef with_assertions_apart(const NodeRef& count) {
    const NodeRef inner = without_aliases(count);
    const bool has_checks = inner->op == Op::cond && inner->operands[ChoiceView::if_true_position] ==
                                                         inner->operands[ChoiceView::if_false_position];
    return has_checks ? make_alias(inner->operands.back(), inner->operands.front()) : count;
  }

  /// An `awhile` is run once more to count its iterations.
  NodeRef count_iterations() {
    const NodeRef zero = make_index_constant(0);
    if (const std::optional<CountedLoop> counted = CountedLoop::over_arrays(graph_, loop_.state, loop_.test))
      return maximum_of(with_assertions_apart(replica_(counted->end)), zero);
    const NodeRef state = make_node({Op::state}, {});
    const NodeRef iteration = make_node({Op::counter, ScalarType::i64}, {state});
    Replica body = Replica::within(replica_);
    body.bind_iteration(loop_.state, held_with_any_extents(state, initial_), iteration);
    const NodeRef counted = make_repeat(state, make_list(joined(initial_, {unit_of(zero)})), body(loop_.test),
                                        make_list(joined(body.items(loop_.next), {unit_of(iteration + 1)})));
    return make_read(held_like(counted, initial_.size(), unit_of(zero)), {}).front();
  }

  /// Takes `cotangents`, of the state after an iteration, back through it. The totals of what it captures follow them.
  NodeList reverse_iteration(const NodeRef& iteration, const NodeList& state, const NodeList& cotangents,
                             IterationSummary* found = nullptr) {
    Replica body = Replica::within(replica_);
    body.bind_iteration(loop_.state, state, iteration);
    ReversePass pass(pass_.reversal, body, ReversePass::Place::in_loop);
    pass.record_loops({head_, body_});
    assume_gaps(cotangents);
    for (std::size_t k = 0; k != summary_.captured.size(); ++k)
      pass.cotangents.add(summary_.captured[k].array, summary_.captured[k].field, cotangents[slots_.size() + k]);
    for (std::size_t k = 0; k != slots_.size(); ++k)
      pass.cotangents.add(graph_.items(loop_.next)[slots_[k].which], slots_[k].field, cotangents[k]);
    pass.run({head_, body_});
    NodeList before;
    for (const FieldSlot& slot : slots_)
      before.push_back(or_absent(pass.cotangents.take(slot, state[slot.which]), state[slot.which], slot.field));
    if (found != nullptr) found->captured = pass.cotangents.remaining();
    for (const Cotangents::Entry& entry : found != nullptr ? found->captured : summary_.captured)
      before.push_back(pass.cotangents.take(pass_.function.slot(entry.array, entry.field), replica_(entry.array)));
    return if_made(iteration, before, cotangents);
  }

  /// Builds the adjoint of an iteration on stand-ins, to see which of them it mentions.
  IterationSummary summarize() {
    const NodeRef holder = make_node({Op::state}, {});
    const NodeList state = held_like(holder, initial_);
    NodeList cotangents;
    for (const FieldSlot& slot : slots_) cotangents.push_back(or_absent({}, initial_[slot.which], slot.field));
    IterationSummary summary{SmallVector<bool>(state.size()), {}};
    KeySet seen;
    const NodeList adjoint =
        reverse_iteration(make_node({Op::counter, ScalarType::i64}, {holder}), state, cotangents, &summary);
    for (NodeList pending = adjoint; !pending.empty();) {
      const NodeRef node = pending.back();
      pending.pop_back();
      if (node->epoch < holder->epoch || !seen.insert(node.get()).is_new) continue;
      if (node->op == Op::result && node->operands.back() == holder) summary.is_needed[node->attribute] = true;
      pending.append(node->operands);
    }
    summary.gaps = gaps_in(adjoint);
    for (Cotangents::Entry& entry : summary.captured) entry.terms.clear();
    return summary;
  }

  /// The arrays that the adjoint reads, and those from which they are computed.
  void find_replayed() {
    for (Id which = 0; which != initial_.size(); ++which) {
      if (summary_.is_needed[which]) replayed_.push_back(which);
    }
    for (std::size_t k = 0; k != replayed_.size(); ++k) {
      const auto is_invariant = [&](Id id) { return graph_[id].loops.empty(); };
      for (const Id id : graph_.reachable({graph_.items(loop_.next)[replayed_[k]]}, is_invariant)) {
        if (graph_[id].op == Op::result && ResultView(graph_[id]).producer == loop_.state &&
            !replayed_.contains(graph_[id].attribute))
          replayed_.push_back(graph_[id].attribute);
      }
    }
  }

  /// Stacks that look alike would be one array, and so be copied.
  [[nodiscard]] NodeRef empty_stack(const NodeRef& height, Id which) const {
    const NodeRef& like = initial_[which];
    if (shape_of(like).size() == max_rank)
      throw_error<LimitError>("the gradient of a loop needs an array of rank {}, which is past the limit of {}",
                              max_rank + 1, max_rank);
    const NodeRef stack = make_undefined(make_list(joined({height}, shape_of(like))), like->fields);
    return make_node({Op::generate, {}, which, stack->bits, stack->fields}, stack->operands);
  }

  /// The height of a stack that a loop gives, as something that is known only after that loop.
  static NodeRef height_of(const NodeRef& stack) {
    return make_node({Op::extent, ScalarType::i64, stack->attribute, 0}, {stack->operands.back()});
  }

  static NodeRef with_layer(const NodeRef& stack, const NodeRef& level, const NodeRef& array) {
    return make_indexed_update(stack, make_generate(shape_node(array), {}, [&](const Frame& frame) {
                                 return joined(joined(frame.element(array), {level}), frame.indices());
                               }));
  }

  static NodeRef layer(const NodeRef& stack, const NodeRef& level, const NodeRef& like) {
    return make_generate(shape_node(like), {},
                         [&](const Frame& frame) { return make_read(stack, joined({level}, frame.indices())); });
  }

  /// The whole state, from its arrays `which`. The elements of the others are not read.
  [[nodiscard]] NodeList state_from(const Ids& which, const NodeRef* arrays) const {
    NodeList state = initial_;
    for (const Id one : which) state[one] = *arrays++;
    return state;
  }

  /// The last state, followed by a stack of checkpoints for each replayed array.
  NodeList run_with_checkpoints(const NodeRef& iterations) {
    const NodeRef stretch = iterations_per_checkpoint(iterations);
    const NodeRef stretches = quotient_rounded_up(iterations, stretch);
    NodeList first = initial_;
    for (const Id which : replayed_) first.push_back(empty_stack(stretches, which));
    return iterate(
        stretches, first,
        [&](const NodeRef& number, const NodeList& arrays) {
          const NodeRef done = number * stretch;
          NodeList next = iterate(
              minimum_of(stretch, iterations - done), {arrays.begin(), arrays.begin() + initial_.size()},
              [&](const NodeRef& step, const NodeList& state) { return advance(done + step, state, all_arrays()); });
          for (const Id which : replayed_) next.push_back(with_layer(arrays[next.size()], number, arrays[which]));
          return next;
        },
        graph_[id_].bits);
  }

  NodeList from_checkpoints(const NodeRef& iterations, const NodeList& checkpoints, const NodeList& last) {
    const NodeRef stretch = iterations_per_checkpoint(iterations);
    const NodeRef stretches = quotient_rounded_up(iterations, stretch);
    Ids needed = replayed_;
    needed.erase_if([&](Id which) { return !summary_.is_needed[which]; });
    // The stacks go from stretch to stretch, so that each is changed in place.
    NodeList with_stacks = last;
    for (const Id which : needed) with_stacks.push_back(empty_stack(stretch, which));
    const NodeList done_all = iterate(stretches, with_stacks, [&](const NodeRef& reversed, const NodeList& carried) {
      const NodeList cotangents(carried.begin(), carried.begin() + last.size());
      const NodeRef number = stretches - reversed + -1;
      const NodeRef done = number * stretch;
      const NodeRef steps = minimum_of(stretch, iterations - done);
      NodeList first;
      for (const Id which : replayed_) first.push_back(layer(checkpoints[first.size()], number, initial_[which]));
      first.append(carried.begin() + last.size(), needed.size());
      const NodeList replay = iterate(steps, first, [&](const NodeRef& step, const NodeList& arrays) {
        const NodeList state = state_from(replayed_, arrays.data());
        NodeList next = advance(done + step, state, replayed_);
        for (const Id which : needed) next.push_back(with_layer(arrays[next.size()], step, state[which]));
        return next;
      });
      const NodeList before = iterate(steps, cotangents, [&](const NodeRef& undone, const NodeList& after) {
        const NodeRef step = steps - undone + -1;
        NodeList layers;
        for (const Id which : needed)
          layers.push_back(layer(replay[replayed_.size() + layers.size()], step, initial_[which]));
        return reverse_iteration(done + step, state_from(needed, layers.data()), after);
      });
      return joined(before, {replay.begin() + replayed_.size(), replay.end()});
    });
    return {done_all.begin(), done_all.begin() + last.size()};
  }

  NodeList with_steady_extents(const NodeRef& iterations, const NodeList& last) {
    if (replayed_.empty())
      return iterate(iterations, last, [&](const NodeRef& undone, const NodeList& after) {
        return reverse_iteration(iterations - undone + -1, initial_, after);
      });
    const NodeList arrays = run_with_checkpoints(iterations);
    return from_checkpoints(iterations, {arrays.begin() + initial_.size(), arrays.end()}, last);
  }

  /// States of different extents cannot be stacked, so each is computed from the first.
  NodeList with_changing_extents(const NodeRef& iterations, const NodeList& last) {
    is_steady_ = false;
    return iterate_freely(iterations, last, [&](const NodeRef& undone, const NodeList& after) {
      const NodeRef iteration = iterations - undone + -1;
      const auto step = [&](const NodeRef& number, const NodeList& state) {
        return advance(number, state, all_arrays());
      };
      return reverse_iteration(iteration, iterate_freely(iteration, initial_, step), after);
    });
  }

  NodeList without_record(const NodeRef& iterations, const NodeList& last) {
    if (!steady_.may_hold()) return with_changing_extents(iterations, last);
    NodeList stacked = with_steady_extents(iterations, last);
    if (!steady_.test()) return stacked;
    return held_with_any_extents(
        make_branch(steady_.test(), make_list(stacked), make_list(with_changing_extents(iterations, last))), stacked);
  }

  ReversePass& pass_;
  Replica& replica_;
  const Graph& graph_;
  Id id_;
  LoopView loop_;
  NodeList initial_;
  Id head_, body_;
  SteadyExtents steady_;
  SmallVector<FieldSlot> slots_;  // the fields of the state that have derivatives
  IterationSummary summary_;
  Ids replayed_;
  NodeRef own_iterations_;              // null unless the loops go through an upper bound
  bool is_steady_ = true;               // whether the iterations that are being built keep the extents of the state
  Gaps::Kind gaps_ = Gaps::Kind::none;  // The summary assumes none, to see which an iteration opens.
};

}  // namespace weft::inline WEFT_ABI::detail
