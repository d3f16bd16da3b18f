// Keeps the earlier states of a loop that changes only slices, as what each of its updates has overwritten. On the way
// back, each iteration puts that back in place. The state's other arrays are stacked whole.
#pragma once

#include "weft/ir/collective_views.hpp"
#include "weft/transforms/autodiff/scalar_loops.hpp"
#include "weft/transforms/autodiff/stacks.hpp"

namespace weft::inline WEFT_ABI::detail {

class UndoLog {
 public:
  /// `which` are the arrays of the state to keep. They have steady extents.
  UndoLog(Replica& replica, const LoopView& loop, const Ids& which)
      : replica_(replica), graph_(replica.graph), loop_(loop), which_(which), initial_(replica.items(loop.initial)) {
    for (const Id one : which) chains_.push_back(updates_of(one));
  }

  [[nodiscard]] bool has_updates() const {
    return chains_.any([](const Ids& chain) { return !chain.empty(); });
  }

  /// Whether the log takes no more room than checkpoints would.
  NodeRef is_smaller(const NodeRef& iterations) {
    NodeRef logged = make_index_constant(0);
    NodeRef whole = logged;
    for (const NodeRef& stack : empty_logs(iterations)) logged = logged + product_of(shape_of(stack));
    for (const Id one : which_) whole = whole + product_of(shape_of(initial_[one]));
    return logged <= whole * iterations_per_checkpoint(iterations) * make_index_constant(2);
  }

  /// Runs the loop, and gives the arrays `which` of its last state, followed by the logs.
  NodeList record(const NodeRef& iterations) {
    NodeList first;
    for (const Id one : which_) first.push_back(initial_[one]);
    const auto step = [&](const NodeRef& iteration, const NodeList& arrays) {
      Replica body = Replica::within(replica_);
      body.bind_iteration(loop_.state, state_from(arrays.data()), iteration);
      NodeList next;
      for (const Id one : which_) next.push_back(body(graph_.items(loop_.next)[one]));
      for (std::size_t k = 0; k != which_.size(); ++k) {
        if (chains_[k].empty()) next.push_back(with_layer(arrays[next.size()], iteration, arrays[k]));
        for (const Id id : chains_[k]) {
          const UpdateView update(graph_[id]);
          const NodeRef lost =
              body.generate_like(body(update.input), make_read(body(update.old_array), target_of(body, id)));
          next.push_back(with_layer(arrays[next.size()], iteration, lost));
        }
      }
      return next;
    };
    return iterate_arrays(iterations, joined(first, empty_logs(iterations)), StateExtents::steady, step);
  }

  /// From the arrays `which` after an iteration, gives them as they were before it. `body` is bound to that iteration,
  /// and finds what each update made without making it again.
  NodeList undo(Replica& body, const NodeRef& iteration, NodeList arrays, const NodeRef* log) {
    Replica places = Replica::within(replica_);
    places.bind_iteration(loop_.state, initial_, iteration);
    for (std::size_t k = 0; k != which_.size(); ++k) {
      if (chains_[k].empty()) arrays[k] = layer_of(*log++, iteration, shape_node(arrays[k]));
      for (const Id id : chains_[k]) {
        body.define(id, arrays[k]);
        const Id input = UpdateView(graph_[id]).input;
        const NodeList lost = make_read(*log++, joined({iteration}, places.indices(graph_.rank(input))));
        arrays[k] = make_indexed_update(arrays[k], places.generate(places(ArrayView(graph_[input]).shape),
                                                                   make_list({}), joined(lost, target_of(places, id))));
      }
    }
    body.bind_iteration(loop_.state, state_from(arrays.data()), iteration);
    return arrays;
  }

 private:
  [[nodiscard]] NodeList state_from(const NodeRef* arrays) const {
    NodeList state = initial_;
    for (const Id one : which_) state[one] = *arrays++;
    return state;
  }

  [[nodiscard]] Ids target_fields(Id update) const {
    const Ids values = GenerateView(graph_[UpdateView(graph_[update]).input]).values;
    return {values.begin() + graph_[update].fields.size(), values.end()};
  }

  [[nodiscard]] NodeList target_of(Replica& body, Id update) const { return body(target_fields(update)); }

  [[nodiscard]] bool mentions(const Ids& scalars, FunctionRef<bool(const GraphNode&)> matches) const {
    return graph_.scalars_under(scalars).any(
        [&](Id id) { return graph_[id].depends_on(loop_.state) && matches(graph_[id]); });
  }

  /// The updates that make an array's next value from it, the last one first. It gives none unless each replaces a
  /// slice of lower rank, at a place that can be found again without the state.
  [[nodiscard]] Ids updates_of(Id which) const {
    Ids chain;
    Id array = graph_.items(loop_.next)[which];
    for (; graph_[array].op == Op::update; array = UpdateView(graph_[array]).old_array) {
      const Id input = UpdateView(graph_[chain.push_back(array)]).input;
      if (graph_[input].op != Op::generate || graph_.rank(input) >= graph_.rank(array)) return {};
      Ids place = target_fields(array);
      place.append(graph_.shape(input));
      if (mentions(place, [](const GraphNode& node) { return is_array_access(node.op) || is_multi_result(node.op); }))
        return {};
    }
    const bool is_own = graph_[array].op == Op::result && ResultView(graph_[array]).producer == loop_.state &&
                        ResultView(graph_[array]).which == which;
    return is_own ? chain : Ids();
  }

  /// A slice whose length follows the counter gets room for the array's longest axis.
  NodeList empty_logs(const NodeRef& iterations) {
    Replica first = Replica::within(replica_);
    first.bind_iteration(loop_.state, initial_, make_index_constant(0));
    NodeList logs;
    for (std::size_t k = 0; k != which_.size(); ++k) {
      const NodeRef& array = initial_[which_[k]];
      const auto add = [&](const NodeList& shape) {
        logs.push_back(empty_stack(iterations, shape, array->fields, static_cast<Id>(logs.size())));
      };
      if (chains_[k].empty()) add(shape_of(array));
      for (const Id id : chains_[k]) {
        NodeList shape;
        for (const Id extent : graph_.shape(UpdateView(graph_[id]).input)) {
          const bool may_change = mentions({extent}, [](const GraphNode& node) { return node.op == Op::counter; }) ||
                                  graph_[extent].effects;
          NodeRef& room = shape.push_back(may_change ? make_index_constant(0) : first(extent));
          for (std::size_t axis = 0; may_change && axis != shape_of(array).size(); ++axis)
            room = maximum_of(room, shape_of(array)[axis]);
        }
        add(shape);
      }
    }
    return logs;
  }

  Replica& replica_;
  const Graph& graph_;
  LoopView loop_;
  Ids which_;
  NodeList initial_;
  SmallVector<Ids> chains_;  // for each of `which_`
};

}  // namespace weft::inline WEFT_ABI::detail
