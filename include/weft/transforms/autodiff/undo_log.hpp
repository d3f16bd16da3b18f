// Keeps the earlier states of a loop that changes only slices, as what each of its changes has overwritten. On the way
// back, each iteration puts that back in place. The state's other arrays are stacked whole.
//
// The adjoint of an inner loop runs that loop again, in place, while the iteration around it still reads the array. So
// that it need not copy the array each time, it is lent a *spare*, which the same log keeps equal to it.
#pragma once

#include <deque>

#include "weft/transforms/autodiff/changes.hpp"
#include "weft/transforms/autodiff/scalar_loops.hpp"
#include "weft/transforms/autodiff/spares.hpp"
#include "weft/transforms/autodiff/stacks.hpp"

namespace weft::inline WEFT_ABI::detail {

class UndoLog {
 public:
  /// Takes cotangents back through an iteration. `body` is bound to it, and `state` is that before it.
  using Adjoint = FunctionRef<NodeList(Replica& body, const NodeRef& iteration, const NodeList& state,
                                       const NodeList& cotangents, Spares& spares)>;

  /// `which` are the arrays of the state to keep. They have steady extents.
  UndoLog(Replica& replica, Id repeat, const Ids& which)
      : replica_(replica),
        graph_(replica.graph),
        repeat_(repeat),
        loop_(graph_[repeat]),
        which_(which),
        initial_(replica.items(loop_.initial)) {
    for (const Id one : which) {
      first_logs_.push_back(static_cast<Id>(layers_.size()));
      const SmallVector<Change>& changes = changes_.emplace_back(replica, loop_, one).all();
      if (changes.empty()) layers_.push_back({shape_of(initial_[one]), initial_[one]->fields});
      for (const Change& change : changes) {
        for (const Footprint& footprint : change.footprints)
          layers_.push_back({footprint.shape(), initial_[one]->fields});
      }
    }
  }

  [[nodiscard]] bool has_updates() const {
    return !layers_.empty() &&
           std::ranges::any_of(changes_, [](const Changes& changes) { return !changes.all().empty(); });
  }

  /// Whether the log takes no more room than checkpoints would.
  [[nodiscard]] NodeRef is_smaller(const NodeRef& iterations) const {
    const NodeRef one = make_index_constant(1);
    NodeRef whole = make_index_constant(0);
    for (const Id array : which_) whole = whole + product_of(shape_of(initial_[array]));
    // It divides, since the product of the counts of loops that are never reached may overflow.
    NodeRef left = whole * iterations_per_checkpoint(iterations) * make_index_constant(2) / maximum_of(iterations, one);
    NodeRef fits = make_bool(true);
    for (const Layer& layer : layers_) {
      NodeRef share = left;
      for (const NodeRef& extent : layer.shape) share = share / maximum_of(extent, one);
      fits = fits & (one <= share);
      left = left - product_of(layer.shape);
    }
    return fits;
  }

  /// Runs the arrays `running` of the loop, and gives its whole last state, followed by the logs. `flags` are the
  /// RepeatFlags. It starts from spares where it has been lent any.
  NodeList record(const NodeRef& iterations, const Ids& running, Bits flags, Spares& spares) {
    NodeList first;
    for (const Id one : running) {
      const SmallVector<Spare*> lent = lent_for(spares, one);
      first.push_back(lent.empty() ? initial_[one] : lent.front()->array);
    }
    for (Id log = 0; log != layers_.size(); ++log)
      first.push_back(empty_stack(iterations, layers_[log].shape, layers_[log].fields, log));
    const auto step = [&](const NodeRef& iteration, const NodeList& arrays) {
      const NodeList state = state_from(running, arrays.data());
      Replica body = Replica::within(replica_);
      body.bind_iteration(loop_.state, state, iteration);
      NodeList logs(arrays.begin() + running.size(), arrays.end());
      for (std::size_t k = 0; k != which_.size(); ++k) {
        NodeRef* const own = logs.begin() + first_logs_[k];
        if (changes_[k].all().empty()) *own = with_layer(*own, iteration, state[which_[k]]);
        for (const Change& change : changes_[k].all())
          save(body, iteration, change, own + change.earlier_footprints, !lent_for(spares, which_[k]).empty());
      }
      NodeList next;
      for (const Id one : running) next.push_back(body(graph_.items(loop_.next)[one]));
      return joined(next, logs);
    };
    const NodeList last = iterate_arrays(iterations, first, StateExtents::steady, step, flags);
    const NodeList state = state_from(running, last.data());
    give_back(spares, running, state);
    return joined(state, {last.begin() + running.size(), last.end()});
  }

  /// Takes `cotangents` back through all the iterations. `recorded` is what `record` gave.
  NodeList unwind(const NodeRef& iterations, const NodeList& recorded, const NodeList& cotangents, Spares& spares,
                  Adjoint adjoint) {
    logs_ = {recorded.begin() + initial_.size(), recorded.end()};
    NodeList last = cotangents;
    for (const Id one : which_) last.push_back(recorded[one]);
    const SmallVector<Loan> loans = plan_loans(spares);
    for (const Loan& loan : loans)
      last.push_back(loan.source != nullptr ? loan.source->array : recorded[which_[loan.k]]);
    const auto step = [&](const NodeRef& undone, const NodeList& after) {
      const NodeRef iteration = iterations - undone + -1;
      const NodeRef* const arrays = after.begin() + cotangents.size();
      Replica body = Replica::within(replica_);
      NodeList before = undo(body, iteration, arrays);
      Spares lent;
      for (const Loan& loan : loans) {
        const NodeRef& spare = arrays[which_.size() + lent.size()];
        lent.push_back({loan.loop.holder, loan.loop.which, restored(loan.k, iteration, spare, loan.made, no_id)});
      }
      const NodeList earlier =
          adjoint(body, iteration, state_from(which_, before.data()), {after.begin(), arrays}, lent);
      for (std::size_t k = 0; k != loans.size(); ++k)
        before.push_back(restored(loans[k].k, iteration, lent[k].array, 0, loans[k].change + 1));
      return joined(earlier, before);
    };
    const NodeList first = iterate_arrays(iterations, last, StateExtents::steady, step);
    const NodeRef* const arrays = first.begin() + cotangents.size();
    give_back(spares, which_, state_from(which_, arrays));
    for (std::size_t k = 0; k != loans.size(); ++k) {
      if (loans[k].source != nullptr) loans[k].source->array = arrays[which_.size() + k];
    }
    return {first.begin(), arrays};
  }

 private:
  /// Each is a copy of an array, and has its own steps to restore it. Any further inner loops copy the array.
  static constexpr std::size_t most_spares = 4;

  /// What one log keeps of an iteration.
  struct Layer {
    NodeList shape;
    Fields fields;
  };

  /// A spare that is lent to an inner loop in each iteration.
  struct Loan {
    FieldSlot loop;
    std::size_t k;  // of the array, in `which_`
    Id change;      // that the loop is in
    Id made;        // how many changes it has had when it is lent
    Spare* source;  // that this loop has itself been lent, or null
  };

  [[nodiscard]] NodeList state_from(const Ids& which, const NodeRef* arrays) const {
    NodeList state = initial_;
    for (const Id one : which) state[one] = *arrays++;
    return state;
  }

  [[nodiscard]] SmallVector<Spare*> lent_for(Spares& spares, Id which) const {
    SmallVector<Spare*> found;
    for (Spare& spare : spares) {
      if (spare.repeat == repeat_ && spare.which == which) found.push_back(&spare);
    }
    return found;
  }

  void give_back(Spares& spares, const Ids& which, const NodeList& state) const {
    for (const Id one : which) {
      if (const SmallVector<Spare*> lent = lent_for(spares, one); !lent.empty()) lent.front()->array = state[one];
    }
  }

  [[nodiscard]] SmallVector<Loan> plan_loans(Spares& spares) const {
    SmallVector<Loan> loans;
    for (std::size_t k = 0; k != which_.size(); ++k) {
      const SmallVector<Spare*> lent = lent_for(spares, which_[k]);
      std::size_t used = 0;
      for (Id change = 0; change != changes_[k].all().size(); ++change) {
        KeySet seen;
        for (const FieldSlot& loop : changes_[k].all()[change].loops) {
          if (++used > most_spares) break;
          const Id made = seen.insert(loop.key()).is_new ? change : change + 1;
          loans.push_back({loop, k, change, made, used < lent.size() ? lent[used] : nullptr});
        }
      }
    }
    return loans;
  }

  /// Adds what a change overwrites to its logs.
  void save(Replica& body, const NodeRef& iteration, const Change& change, NodeRef* logs, bool is_spare) const {
    // The planner puts the other readers of an array before an update of it, but not before a loop or a branch, nor
    // once it has made the iterations an axis. The change would then copy the array, and a spare in each iteration of
    // the outer loop. So it gets the array from a branch that waits for the logs, and no part of it may be made before
    // that.
    const bool waits = graph_[change.after].op != Op::update || is_spare;
    NodeList arrays{body(change.before)};
    for (const Footprint& footprint : change.footprints) {
      const NodeRef lost = footprint.save(waits ? nullptr : &body, iteration, arrays.front());
      arrays.push_back(with_layer(logs[arrays.size() - 1], iteration, lost));
    }
    if (waits) {
      arrays = held_like(make_branch(make_bool(true), make_list(arrays), make_list(arrays)), arrays);
      body.define(change.before, arrays.front());
    }
    std::copy(arrays.begin() + 1, arrays.end(), logs);
  }

  /// A version of the array `k`, with its changes from `begin` up to `end` undone.
  [[nodiscard]] NodeRef restored(std::size_t k, const NodeRef& iteration, NodeRef array, Id begin, Id end) const {
    const SmallVector<Change>& changes = changes_[k].all();
    for (std::size_t change = std::min<std::size_t>(end, changes.size()); change-- > begin;) {
      std::size_t log = first_logs_[k] + changes[change].earlier_footprints;
      for (const Footprint& footprint : changes[change].footprints)
        array = footprint.restore(iteration, logs_[log++], array);
    }
    return array;
  }

  /// From the arrays `which` after an iteration, gives them as they were before it. It binds `body` to that iteration,
  /// which then finds what each change made, and its extents, without making it again.
  NodeList undo(Replica& body, const NodeRef& iteration, const NodeRef* after) const {
    NodeList arrays(after, after + which_.size());
    for (std::size_t k = 0; k != which_.size(); ++k) {
      const SmallVector<Change>& changes = changes_[k].all();
      if (changes.empty()) arrays[k] = layer_of(logs_[first_logs_[k]], iteration, shape_node(arrays[k]));
      for (Id change = static_cast<Id>(changes.size()); change-- > 0;) {
        body.define(changes[change].after, arrays[k]);
        arrays[k] = restored(k, iteration, arrays[k], change, change + 1);
      }
    }
    for (const Id id : graph_.reachable({loop_.next}, [&](Id node) { return !graph_[node].depends_on(loop_.state); })) {
      const GraphNode& node = graph_[id];
      for (std::size_t k = 0; node.op == Op::extent && node.depends_on(loop_.state) && k != which_.size(); ++k) {
        if (changes_[k].passes_through(only_operand(node), node.attribute))
          body.define(id, make_alias(shape_of(arrays[k])[node.bits], {}));
      }
    }
    body.bind_iteration(loop_.state, state_from(which_, arrays.data()), iteration);
    return arrays;
  }

  Replica& replica_;
  const Graph& graph_;
  Id repeat_;
  LoopView loop_;
  Ids which_;
  NodeList initial_;
  std::deque<Changes> changes_;  // for each of `which_`
  Ids first_logs_;               // likewise
  SmallVector<Layer> layers_;    // by log
  NodeList logs_;
};

}  // namespace weft::inline WEFT_ABI::detail
