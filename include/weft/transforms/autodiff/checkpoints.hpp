// The adjoint of a loop over arrays, with checkpoints at two levels.
//
// On the way forward, the state is stacked once in about every square root of the iterations. On the way back, each
// stretch is run again from its checkpoint, now stacking every state, and its iterations are then reversed one by one.
// Only the arrays that the adjoint reads are stacked, so a loop whose adjoint reads none runs once and keeps nothing.
// A loop that changes only small slices keeps an undo log instead. One whose extents change first makes a table of
// those.
//
// The rows of a `vmap` may make different numbers of iterations, but their arrays must have the same extents. So where
// the count is read from an array, all rows go through an upper bound of it together, and each skips the iterations
// past its own.
#pragma once

#include "weft/ir/counted_loop.hpp"
#include "weft/transforms/autodiff/reverse_pass.hpp"
#include "weft/transforms/autodiff/steady_extents.hpp"
#include "weft/transforms/autodiff/undo_log.hpp"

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

  /// Has the loop's results come from the run that leaves the checkpoints or the log, if the extents are sure to allow
  /// that, and to say which.
  void record() {
    if (replayed_.empty() || !steady_.may_hold() || steady_.test()) return;
    const NodeRef own = count_iterations();
    const std::optional<Bits> has_log = steady_.fold(prefers_log(own));
    if (!has_log) return;
    const NodeList arrays = *has_log != 0 ? log_->record(own, all_arrays(), graph_[id_].bits, pass_.spares)
                                          : run_with_checkpoints(iterations_for_all(own));
    replica_.define_arrays(id_, {arrays.begin(), arrays.begin() + initial_.size()});
    pass_.records[id_] = joined({own}, arrays);
  }

  void run() {
    // The loop need not run for the sake of extents that it keeps.
    const NodeList results = steady_.may_hold() && !steady_.test() ? initial_ : replica_.arrays(id_, initial_);
    NodeList last;
    for (const FieldSlot& slot : slots_)
      last.push_back(or_absent(pass_.cotangents.take({id_, slot.which, slot.field}, results[slot.which]),
                               results[slot.which], slot.field));
    const NodeList* const recorded = pass_.records.find(id_);
    const NodeRef iterations = iterations_for_all(recorded != nullptr ? recorded->front() : count_iterations());
    gaps_ = std::max(summary_.gaps, gaps_in(last));
    const auto reverse_iterations = [&](ReversePass& pass) {
      NodeList state = last;
      for (const Cotangents::Entry& entry : summary_.captured) state.push_back(first_total(pass, entry));
      const NodeList first = recorded != nullptr
                                 ? from_record(iterations, {recorded->begin() + 1, recorded->end()}, state, pass.spares)
                                 : without_record(iterations, state, pass.spares);
      // A sum is absent only where all its terms are.
      for (std::size_t k = slots_.size(); k != state.size(); ++k)
        pass.reversal.gaps.assume(first[k], pass.reversal.gaps.in(state[k]));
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

  /// Within another loop, the iterations add to the total so far, and so need not touch the whole array.
  NodeRef first_total(ReversePass& pass, const Cotangents::Entry& captured) {
    const NodeRef like = replica_(captured.array);
    const bool is_inner = pass.place == ReversePass::Place::in_loop;
    return or_absent(is_inner ? pass.cotangents.take_total(captured.array, captured.field, like) : NodeRef(), like,
                     captured.field);
  }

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
    return held_as(extents(), branch, kept);
  }

  [[nodiscard]] StateExtents extents() const { return table_ ? StateExtents::changing : StateExtents::steady; }

  [[nodiscard]] NodeList iterate(const NodeRef& count, const NodeList& first, IterationStep step,
                                 Bits flags = repeat_is_entered) const {
    return iterate_arrays(count, first, extents(), step, flags);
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
    // The rows of a `vmap` share this count, so the planner must not have each ask only itself whether to go on.
    for (const Id id : graph_.scalars_under({loop_.test})) {
      if (!is_any_row(graph_[id])) continue;
      Operation of_all_rows = graph_[id];
      of_all_rows.bits &= ~Bits{combine_asks_rows};
      body.define(id, make_node(std::move(of_all_rows), body(id)->operands, body.binder));
    }
    return iterations_by_running(state, initial_, body(loop_.test), body.items(loop_.next));
  }

  /// Takes `cotangents`, of the state after an iteration, back through it. The totals of what it captures follow them.
  NodeList reverse_iteration(const NodeRef& iteration, const NodeList& state, const NodeList& cotangents,
                             IterationSummary* found = nullptr) {
    Replica body = Replica::within(replica_);
    body.bind_iteration(loop_.state, state, iteration);
    Spares none;
    return reverse_body(body, iteration, state, cotangents, none, found);
  }

  NodeList reverse_body(Replica& body, const NodeRef& iteration, const NodeList& state, const NodeList& cotangents,
                        Spares& spares, IterationSummary* found = nullptr) {
    ReversePass pass(pass_.reversal, body, ReversePass::Place::in_loop);
    pass.spares = spares;
    pass.record({head_, body_});
    assume_gaps(cotangents);
    for (std::size_t k = 0; k != summary_.captured.size(); ++k)
      pass.cotangents.add(summary_.captured[k].array, summary_.captured[k].field, cotangents[slots_.size() + k]);
    for (std::size_t k = 0; k != slots_.size(); ++k)
      pass.cotangents.add(graph_.items(loop_.next)[slots_[k].which], slots_[k].field, cotangents[k]);
    pass.run({head_, body_});
    spares = pass.spares;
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

  /// The list of the extents that an array of the state has at the start of an iteration.
  [[nodiscard]] NodeRef shape_at(Id which, const NodeRef& iteration) const {
    if (!table_) return shape_node(initial_[which]);
    NodeList shape;
    while (shape.size() != shape_of(initial_[which]).size())
      shape.push_back(make_read(table_, {iteration})[first_extent_of(which) + shape.size()]);
    return make_list(shape);
  }

  [[nodiscard]] std::size_t first_extent_of(Id which) const {
    std::size_t earlier = 0;
    for (Id one = 0; one != which; ++one) earlier += shape_of(initial_[one]).size();
    return earlier;
  }

  [[nodiscard]] NodeRef stack_for(const NodeRef& height, Id which) const {
    NodeList room = shape_of(initial_[which]);
    for (std::size_t axis = 0; table_ && axis != room.size(); ++axis)
      room[axis] = make_read(make_upper_bound(field_of(table_, first_extent_of(which) + axis)), {}).front();
    return empty_stack(height, room, initial_[which]->fields, which);
  }

  /// The height of a stack that a loop gives, as something that is known only after that loop.
  static NodeRef height_of(const NodeRef& stack) {
    return make_node({Op::extent, ScalarType::i64, stack->attribute, 0}, {stack->operands.back()});
  }

  /// The whole state of an iteration, from its arrays `which`. The elements of the others are not read.
  [[nodiscard]] NodeList state_from(const NodeRef& iteration, const Ids& which, const NodeRef* arrays) const {
    NodeList state = initial_;
    for (Id one = 0; table_ && one != state.size(); ++one)
      state[one] = make_undefined(shape_at(one, iteration), state[one]->fields);
    for (const Id one : which) state[one] = *arrays++;
    return state;
  }

  /// The last state, followed by a stack of checkpoints for each replayed array.
  NodeList run_with_checkpoints(const NodeRef& iterations) {
    const NodeRef stretch = iterations_per_checkpoint(iterations);
    const NodeRef stretches = quotient_rounded_up(iterations, stretch);
    NodeList first = initial_;
    for (const Id which : replayed_) first.push_back(stack_for(stretches, which));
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
    for (const Id which : needed) with_stacks.push_back(stack_for(stretch, which));
    const NodeList done_all = iterate(stretches, with_stacks, [&](const NodeRef& reversed, const NodeList& carried) {
      const NodeList cotangents(carried.begin(), carried.begin() + last.size());
      const NodeRef number = stretches - reversed + -1;
      const NodeRef done = number * stretch;
      const NodeRef steps = minimum_of(stretch, iterations - done);
      NodeList first;
      for (const Id which : replayed_)
        first.push_back(layer_of(checkpoints[first.size()], number, shape_at(which, done)));
      first.append(carried.begin() + last.size(), needed.size());
      const NodeList replay = iterate(steps, first, [&](const NodeRef& step, const NodeList& arrays) {
        const NodeList state = state_from(done + step, replayed_, arrays.data());
        NodeList next = advance(done + step, state, replayed_);
        for (const Id which : needed) next.push_back(with_layer(arrays[next.size()], step, state[which]));
        return next;
      });
      const NodeList before = iterate(steps, cotangents, [&](const NodeRef& undone, const NodeList& after) {
        const NodeRef step = steps - undone + -1;
        NodeList layers;
        for (const Id which : needed)
          layers.push_back(layer_of(replay[replayed_.size() + layers.size()], step, shape_at(which, done + step)));
        return reverse_iteration(done + step, state_from(done + step, needed, layers.data()), after);
      });
      return joined(before, {replay.begin() + replayed_.size(), replay.end()});
    });
    return {done_all.begin(), done_all.begin() + last.size()};
  }

  NodeList with_checkpoints(const NodeRef& iterations, const NodeList& last) {
    if (replayed_.empty())
      return iterate(iterations, last, [&](const NodeRef& undone, const NodeList& after) {
        const NodeRef iteration = iterations - undone + -1;
        return reverse_iteration(iteration, state_from(iteration, {}, nullptr), after);
      });
    const NodeList arrays = run_with_checkpoints(iterations);
    return from_checkpoints(iterations, {arrays.begin() + initial_.size(), arrays.end()}, last);
  }

  /// The test for an undo log.
  NodeRef prefers_log(const NodeRef& iterations) {
    if (own_iterations_ || iterations->leads_to_array) return make_bool(false);
    if (!log_) log_.emplace(replica_, id_, replayed_);
    return log_->has_updates() ? log_->is_smaller(iterations) : make_bool(false);
  }

  NodeList from_log(const NodeRef& iterations, const NodeList& recorded, const NodeList& last, Spares& spares) {
    return log_->unwind(iterations, recorded, last, spares,
                        [&](Replica& body, const NodeRef& iteration, const NodeList& state, const NodeList& after,
                            Spares& lent) { return reverse_body(body, iteration, state, after, lent); });
  }

  /// `recorded` is the last state, followed by the logs or the checkpoints.
  NodeList from_record(const NodeRef& iterations, const NodeList& recorded, const NodeList& last, Spares& spares) {
    if (steady_.fold(prefers_log(iterations)) != Bits{0}) return from_log(iterations, recorded, last, spares);
    return from_checkpoints(iterations, {recorded.begin() + initial_.size(), recorded.end()}, last);
  }

  /// What `if_true` gives if a test holds, and otherwise `if_false`, which uses no spares.
  NodeList either(const NodeRef& test, StateExtents kind, Spares& spares, FunctionRef<NodeList()> if_true,
                  FunctionRef<NodeList()> if_false) {
    const Spares unused = spares;
    const NodeList arrays = if_true();
    const SpareChoice choice(spares, spares, unused);
    const NodeRef branch =
        make_branch(test, make_list(joined(arrays, choice.if_true)), make_list(joined(if_false(), choice.if_false)));
    choice.take_from(branch, arrays.size());
    return held_as(kind, branch, arrays);
  }

  NodeList with_steady_extents(const NodeRef& iterations, const NodeList& last, Spares& spares) {
    const auto logged = [&] {
      return from_log(iterations, log_->record(iterations, replayed_, repeat_is_entered, spares), last, spares);
    };
    const auto stacked = [&] { return with_checkpoints(iterations, last); };
    const NodeRef test = prefers_log(iterations);
    if (const std::optional<Bits> known = steady_.fold(test)) return *known != 0 ? logged() : stacked();
    return either(test, StateExtents::steady, spares, logged, stacked);
  }

  /// One more run notes the extents of each state, and a stack has room for the greatest.
  NodeList with_changing_extents(const NodeRef& iterations, const NodeList& last) {
    const auto extents_of = [](const NodeList& state) {
      NodeList all;
      for (const NodeRef& array : state) all.append(shape_of(array));
      return make_generate(make_list({}), {},
                           [&](const Frame& /*frame*/) { return joined(all, {make_index_constant(0)}); });
    };
    table_ = empty_stack(iterations, {}, extents_of(initial_)->fields, 0);
    const auto step = [&](const NodeRef& iteration, const NodeList& arrays) {
      const NodeList state = without_last(arrays);
      return joined(advance(iteration, state, all_arrays()), {with_layer(arrays.back(), iteration, extents_of(state))});
    };
    table_ = iterate(iterations, joined(initial_, {table_}), step).back();
    return with_checkpoints(iterations, last);
  }

  NodeList without_record(const NodeRef& iterations, const NodeList& last, Spares& spares) {
    const auto steady = [&] { return with_steady_extents(iterations, last, spares); };
    const auto changing = [&] { return with_changing_extents(iterations, last); };
    if (!steady_.may_hold()) return changing();
    return steady_.test() ? either(steady_.test(), StateExtents::changing, spares, steady, changing) : steady();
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
  std::optional<UndoLog> log_;
  NodeRef own_iterations_;  // null unless the loops go through an upper bound
  NodeRef table_;           // of the extents of the state in each iteration; null while they are taken to be steady
  Gaps::Kind gaps_ = Gaps::Kind::none;  // The summary assumes none, to see which an iteration opens.
};

}  // namespace weft::inline WEFT_ABI::detail
