// Makes the counter of a loop whose iterations are independent into an axis. Each update in the loop, and in the
// independent loops within it, becomes one update for all iterations, and each long fold a fold along an axis.
#pragma once

#include "weft/plan/loops/independence.hpp"
#include "weft/plan/loops/scalariser.hpp"

namespace weft::inline WEFT_ABI::detail {

class ParallelAxes final : Scalariser {
 public:
  ParallelAxes(LoopPass& pass, Graph::Predicate is_inside)
      : Scalariser(pass, {}, is_inside), p_(pass), graph_(pass.graph) {}

  /// What takes the place of `repeat`.
  Id run(Id repeat) {
    const Ids arrays = lift(repeat, Ids(graph_.items(LoopView(graph_[repeat]).initial)), 0, p_.truth(true));
    const Id is_long = p_.apply(Primitive::less_equal, p_.number(p_.tunings.fewest_merged_iterations), iterations_);
    return p_.unless_by_loop(p_.both(condition, is_long), arrays, repeat);
  }

 private:
  /// Gives the arrays that `repeat` leaves in all the iterations of the loops around it.
  Ids lift(Id repeat, const Ids& initial, Frame outer, Id effect) {
    const Independence test(p_, repeat);
    const LoopView loop(graph_[repeat]);
    const Id count = size(p_.count_of(repeat), outer);
    refuse_unless(p_.is_known_to_host(count));
    effect = joined(effect, steering(p_.count_of(repeat), outer));
    condition = p_.both(condition, in_all_iterations(test.condition, outer));
    const Frame frame = enter(outer, loop.state, p_.axis(counts_.size()));
    counts_.push_back(count);
    counts_in_[frame] = counts_;
    iterations_ = p_.apply(Primitive::max, iterations_, add_product(graph_, counts_));

    const LoopPass::Scopes scopes = p_.scopes_of(repeat, p_.home_of(repeat));
    for (const Id id : graph_.reachable({loop.next}, [&](Id node) { return !graph_[node].depends_on(loop.state); })) {
      if (graph_[id].op == Op::result && ResultView(graph_[id]).producer == loop.state)
        stand_ins[id] = initial[ResultView(graph_[id]).which];
    }
    // Each update makes all the checks that come before it.
    for (const Id scope : {scopes.head, scopes.entry, scopes.body}) {
      for (const Id id : p_.arrays_in(scope)) {
        if (test.passes_through(id)) {
          lift_inner(id, frame, effect);
        } else if (!stand_ins.contains(id)) {
          effect = joined(effect, checks_at(id, scope, frame));
          if (graph_[id].op == Op::update && test.owner_of(id) != no_id) lift_update(id, frame, effect);
        }
      }
    }
    Ids arrays = graph_.items(loop.next);
    for (Id& array : arrays) refuse_unless(stand_ins.contains(array)), array = stand_ins.at(array);
    counts_.pop_back();
    return arrays;
  }

  void lift_inner(Id repeat, Frame frame, Id effect) {
    Ids initial = graph_.items(LoopView(graph_[repeat]).initial);
    for (Id& array : initial) refuse_unless(stand_ins.contains(array)), array = stand_ins.at(array);
    const Ids arrays = lift(repeat, initial, frame, effect);
    for (const Id id : p_.arrays_in(p_.home_of(repeat))) {
      if (graph_[id].op == Op::result && ResultView(graph_[id]).producer == repeat)
        stand_ins[id] = arrays[ResultView(graph_[id]).which];
    }
  }

  /// An inner loop's condition must not follow the counters around it.
  Id in_all_iterations(Id test, Frame frame) {
    const Id lifted = steering(test, frame);
    refuse_unless(p_.is_known_to_host(lifted));
    return lifted;
  }

  /// An array for all iterations has their axes first.
  Ids lifted_shape(Id array, Frame frame) {
    Ids shape = counts_in_.at(frame);
    shape.append(shape_of(array, frame));
    refuse_unless(shape.size() <= max_rank && shape.all([this](Id extent) { return p_.is_known_to_host(extent); }));
    return shape;
  }

  Ids lifted_values(Id array, Frame frame) {
    Ids values;
    while (values.size() != graph_[array].fields.size())
      values.push_back(element(array, values.size(), p_.axes(counts_in_.at(frame).size(), graph_.rank(array)), frame));
    return values;
  }

  /// The kernel goes through the array in the order of its memory, whichever loop the counters came from.
  void lift_update(Id id, Frame frame, Id effect) {
    const GraphNode node = graph_[id];
    const UpdateView update(node);
    const Ids shape = lifted_shape(update.input, frame);
    Ids values = lifted_values(update.input, frame);
    values.front() = p_.after(effect, values.front());
    // With no cells, the kernel would make no checks.
    condition = p_.both(condition, p_.apply(Primitive::less, p_.number(0), add_product(graph_, shape)));
    p_.require_room_for(values, node.fields.size());
    const Id input = p_.generate(shape, values, generate_is_prologue);

    Ids order;
    for (std::size_t k = node.fields.size(); k != values.size(); ++k) {
      for (const Id atom : LinearForm(graph_, values[k]).atoms()) {
        if (graph_[atom].op == Op::index && !order.contains(graph_[atom].attribute))
          order.push_back(graph_[atom].attribute);
      }
    }
    Ids index;
    for (Id k = 0; k != shape.size(); ++k) {
      if (!order.contains(k)) order.push_back(k);
      index.push_back(p_.axis(order.index_of(k)));
    }
    for (Id& axis : order) axis = shape[axis];
    const Id ordered = p_.generate(order, p_.read_all(input, index), generate_is_prologue);
    refuse_unless(stand_ins.contains(update.old_array));
    const Id old_array = stand_ins.at(update.old_array);
    const Id made = graph_.add(node, {ArrayView(graph_[old_array]).shape, p_.list({}), ordered, old_array});
    stand_ins[id] = made;
  }

  /// Its totals for all iterations are stored, so it must be no larger than the slice that is made from it.
  Id long_fold(Id id, std::size_t field, const Ids& index, Frame frame) override {
    refuse_unless(counts_in_.contains(frame) &&
                  index.all([this](Id one) { return graph_[one].op == Op::index || graph_[one].op == Op::constant; }));
    const GraphNode node = graph_[id];
    const SeededView fold(node);
    for (const Id function : {fold.combine, fold.seed})
      refuse_unless(graph_[function].loops.empty() && !graph_[function].reaches_arrays);
    const Ids shape = lifted_shape(fold.input, frame);
    const Ids totals(shape.begin(), shape.end() - 1);
    condition =
        p_.both(condition, p_.apply(Primitive::less_equal, add_product(graph_, totals), p_.number(most_totals)));
    Operation operation = node;
    operation.extension = p_.adds.fold;
    const Ids terms = lifted_values(fold.input, frame);
    p_.require_room_for(terms, terms.size());
    const Id input = p_.generate(shape, terms, generate_is_prologue);
    Ids place = p_.axes(0, counts_in_.at(frame).size());
    place.append(index);
    return p_.read(graph_.add(operation, {p_.list(totals), p_.list({}), input, fold.combine, fold.seed}), field, place,
                   index.empty() ? Bits{0} : read_guarded);
  }

  static constexpr std::int64_t most_totals = 1 << 24;

  LoopPass& p_;
  Graph& graph_;
  Ids counts_;             // of the loops that are open
  KeyMap<Ids> counts_in_;  // by frame
  Id iterations_ = p_.number(0);
};

}  // namespace weft::inline WEFT_ABI::detail
