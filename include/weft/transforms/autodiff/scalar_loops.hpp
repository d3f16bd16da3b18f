// Takes a scalar loop out of a generate's function, and runs it as arrays, which reverse mode has rules for.
//
// A loop that only sums becomes a fold over its iterations, and keeps no state. Any other becomes a loop over arrays,
// each iteration of which is a sweep over about the square root of the iterations.
//
// Where the cells make different numbers of iterations, each of their Spans is for the cells that reach it.
#pragma once

#include "weft/builders/permutes.hpp"
#include "weft/builders/sweeps.hpp"
#include "weft/ir/counted_loop.hpp"
#include "weft/transforms/autodiff/arrays.hpp"
#include "weft/transforms/autodiff/cell_function.hpp"
#include "weft/transforms/spans.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A power of two near the square root of `iterations`.
inline NodeRef iterations_per_checkpoint(const NodeRef& iterations) {
  return make_index_constant(1) << (digits_of(iterations) >> make_index_constant(1));
}

inline NodeRef quotient_rounded_up(const NodeRef& a, const NodeRef& b) { return (a + b + -1) / b; }

class HoistedLoop {
 public:
  /// The first loops that have derivatives and are in no other, as many as can be taken out together.
  static Ids first_in(const Differentiand& function, const CellFunction& cells) {
    const Graph& graph = cells.graph;
    const SmallVector<bool> is_differentiated =
        find_differentiated(graph, cells.roots, [&](Id id) { return function.varies(cells.in_function[id]); });
    Ids loops;
    SmallVector<bool> mentions_one(graph.size());
    const auto mentions = [&](Id id) { return mentions_one[id]; };
    for (Id id = 0; id != graph.size(); ++id) {
      mentions_one[id] = graph[id].operands.any(mentions);
      if (!is_differentiated[id] || graph[id].op != Op::loop ||
          !cells.placement.homes(id).all([&](Id home) { return cells.placement.region(home) == 0; }))
        continue;
      // An iteration and its counter are evaluated at other cells, where the results of the earlier loops are not at
      // hand.
      const LoopView loop(graph[id]);
      const auto may_be_counter = [&](Id first) { return graph[first].type == ScalarType::i64 && mentions(first); };
      if (mentions(loop.test) || mentions(loop.next) || graph.items(loop.initial).any(may_be_counter)) break;
      loops.push_back(id);
      mentions_one[id] = true;
    }
    return loops;
  }

  /// `like` has the extents and the checks of the generate.
  HoistedLoop(Replica& replica, const CellFunction& cells, Id loop, NodeRef like)
      : replica_(replica),
        cells_(cells),
        graph_(cells.graph),
        id_(loop),
        loop_(graph_[loop]),
        like_(std::move(like)),
        shape_(shape_of(like_)) {
    if (shape_.size() == max_rank)
      throw_error<LimitError>(
          "the derivative of a scalar loop needs an array of rank {}, which is past the limit of {}", max_rank + 1,
          max_rank);
    for (const Id home : cells.placement.homes(loop)) {
      if (home == 0) break;
      const NodeRef is_here = cells.guarded(replica, home, 0, make_bool(true), make_bool(false));
      is_reached_ = is_reached_ ? make_cond(is_reached_, is_reached_, is_here) : is_here;
    }
    find_counter();
    count_iterations();
  }

  /// Has the replica read the loop's results from an array.
  void replace() {
    const NodeList results = replica_.element(last_states());
    for (Id id = 0; id != graph_.size(); ++id) {
      if (graph_[id].op == Op::loop_result && only_operand(graph_[id]) == id_)
        replica_.define(cells_.in_function[id], results[graph_[id].attribute]);
    }
  }

 private:
  static constexpr std::int64_t shortest_sweep = 64;

  [[nodiscard]] Id whole(Id id) const { return cells_.in_function[id]; }

  [[nodiscard]] NodeList if_reached(NodeList values) const {
    const NodeList zeros = zeros_of(types_of(values));
    return is_reached_ ? make_cond(is_reached_, std::move(values), zeros) : values;
  }

  void find_counter() {
    const std::optional<CountedLoop> counted = CountedLoop::over_scalars(graph_, loop_);
    if (!counted) return;
    counter_ = graph_[counted->counter].attribute;
    begin_ = graph_.items(loop_.initial)[counter_];
    end_ = counted->end;
  }

  /// Runs the loop with one more variable.
  NodeRef iterations_by_running() {
    const auto evaluate = [&](const NodeList& variables, const Ids& roots) {
      Replica iteration = Replica::within(replica_);
      iteration.bind_variables(whole(loop_.state), variables);
      return iteration(roots);
    };
    return make_loop(
               joined(replica_.items(whole(loop_.initial)), {make_index_constant(0)}),
               [&](const NodeList& now) { return evaluate(now, {whole(loop_.test)}); },
               [&](const NodeList& now) {
                 return joined(evaluate(now, replica_.graph.items(whole(loop_.next))), {now.back() + 1});
               })
        .back();
  }

  void count_iterations() {
    const NodeRef zero = make_index_constant(0);
    const auto is_uniform = [&](Id id) { return !graph_[id].open && !graph_[id].effects; };
    const bool is_counted = counter_ != no_id;
    const NodeRef own =
        is_counted ? maximum_of(replica_(whole(end_)) - replica_(whole(begin_)), zero) : iterations_by_running();
    const bool are_alike = is_counted && is_uniform(begin_) && is_uniform(end_);
    // A count that is read from an array may differ between the rows of a `vmap`, and the extents must not.
    const bool is_common = are_alike && !own->leads_to_array;
    if (!is_common || is_reached_) counts_ = replica_.generate_like(like_, if_reached({own}));
    are_alike_ = are_alike;
    most_ = is_common ? own : make_read(make_upper_bound(are_alike ? unit_of(own) : counts_), {}).front();
  }

  /// Whether a scalar is the variable `which` plus terms that mention no variable but the counter.
  [[nodiscard]] bool is_sum(Id id, Id which, int depth = 12) const {
    const GraphNode& node = graph_[id];
    const auto is_variable = [&](Id one) {
      return graph_[one].op == Op::variable && only_operand(graph_[one]) == loop_.state;
    };
    const auto is_term = [&](Id one) {
      return !graph_.reachable({one}).any(
          [&](Id part) { return is_variable(part) && graph_[part].attribute != counter_; });
    };
    const auto adds = [&](Id total, Id term) { return is_term(term) && is_sum(total, which, depth - 1); };
    if (is_variable(id) || depth == 0) return is_variable(id) && node.attribute == which;
    if (node.op == Op::cond)
      return adds(ChoiceView(node).if_true, ChoiceView(node).test) &&
             is_sum(ChoiceView(node).if_false, which, depth - 1);
    if (node.is(Primitive::fma)) return is_term(node.operands[0]) && adds(node.operands[2], node.operands[1]);
    if (!node.is(Primitive::add) && !node.is(Primitive::subtract)) return false;
    const BinaryView operands(node);
    return adds(operands.left, operands.right) || (node.is(Primitive::add) && adds(operands.right, operands.left));
  }

  [[nodiscard]] bool only_sums() const {
    const Ids& next = graph_.items(loop_.next);
    for (Id which = 0; which != next.size(); ++which) {
      if (counter_ == no_id || !is_sum(next[which], which)) return false;
    }
    return true;
  }

  [[nodiscard]] bool has_inner_loop() const {
    return graph_.reachable({loop_.next}).any([this](Id id) {
      return graph_[id].op == Op::loop && graph_[id].depends_on(loop_.state);
    });
  }

  /// The variables after the iteration `iteration` of `cell`; or `idle`, if that cell makes no such iteration.
  NodeList advance(const NodeList& cell, const NodeRef& iteration, NodeList variables, const NodeList& idle) {
    Replica before = Replica::within(replica_);
    before.bind_cell(cell, shape_);
    if (counter_ != no_id) variables[counter_] = before(whole(begin_)) + iteration;
    Replica body = Replica::within(replica_);
    body.bind_cell(cell, shape_);
    body.bind_variables(whole(loop_.state), variables);
    NodeList next = body.items(whole(loop_.next));
    return counts_ ? make_cond(iteration < make_read(counts_, cell, read_repeated).front(), std::move(next), idle)
                   : next;
  }

  /// The cell that an index into an array of states stands for.
  using CellAt = FunctionRef<NodeList(const NodeList& index)>;

  NodeRef last_states() {
    const NodeRef zero = make_index_constant(0);
    const NodeRef first = replica_.generate_like(like_, if_reached(replica_.items(whole(loop_.initial))));
    const auto itself = [](const NodeList& index) { return index; };
    if (are_alike_ || shape_.empty()) return run(first, itself, zero, most_);
    const Spans spans(counts_, most_);
    // The first span is faster by itself, where it need not pick its cells. But that makes a second copy of the body,
    // and the copies would multiply with each level of loops.
    const int apart = has_inner_loop() ? 0 : 1;
    const NodeRef state = make_node({Op::state}, {});
    const NodeRef span = make_node({Op::counter, ScalarType::i64}, {state}) + apart;
    const NodeRef from = spans.begin(span);
    const NodeRef now = held_like(state, 0, first);
    const NodeRef members = spans.members([&](const NodeRef& count) { return from < count; }).positions;
    const auto member = [&](const NodeList& index) {
      return row_major_index(maximum_of(make_read(members, index, read_repeated).front(), zero), shape_);
    };
    const NodeRef own = make_generate(shape_node(members), {}, [&](const Frame& frame) {
      return make_read(now, member(frame.indices()), read_repeated);
    });
    const NodeRef advanced = run(own, member, from, spans.end(span));
    const NodeRef next = make_vector_permute(zipped(members, {advanced, members}), now, nullptr);
    const NodeRef start = apart != 0 ? run(first, itself, zero, spans.end(zero)) : first;
    return held_like(make_iterate(state, make_list({start}), spans.further() + (1 - apart), make_list({next})), 0,
                     first);
  }

  /// Takes states through the iterations from `from` up to `to`.
  NodeRef run(const NodeRef& first, CellAt cell, const NodeRef& from, const NodeRef& to) {
    return only_sums() ? by_fold(first, cell, from, to - from) : by_sweeps(first, cell, from, to - from);
  }

  NodeRef by_fold(const NodeRef& first, CellAt cell_of, const NodeRef& from, const NodeRef& iterations) {
    const NodeList zeros = zeros_of(first->fields);
    const NodeRef terms = make_generate(make_list(joined(shape_of(first), {iterations})), {}, [&](const Frame& frame) {
      const NodeList cell = cell_of(without_last(frame.indices()));
      const NodeRef iteration = from + frame.indices().back();
      NodeList values = advance(cell, iteration, zeros, zeros);
      values[counter_] =
          counts_ ? make_convert(ScalarType::i64, iteration < make_read(counts_, cell, read_repeated).front())
                  : make_index_constant(1);
      return values;
    });
    const NodeRef totals = sum_over(terms, AxisSet{1} << shape_of(first).size());
    return replica_.generate_like(first, Fieldwise{Primitive::add}(replica_.element(first), replica_.element(totals)));
  }

  NodeRef by_sweeps(const NodeRef& first, CellAt cell_of, const NodeRef& from, const NodeRef& iterations) {
    const std::size_t count = first->fields.size();
    const NodeRef length = maximum_of(iterations_per_checkpoint(iterations), make_index_constant(shortest_sweep));
    const NodeRef state = make_node({Op::state}, {});
    const NodeRef done = make_node({Op::counter, ScalarType::i64}, {state}) * length;
    const NodeRef steps = minimum_of(length, iterations - done);
    const NodeRef places = make_generate(make_list(joined({steps}, shape_of(first))), {}, [&](const Frame& frame) {
      NodeList index = frame.indices();
      index.front() = from + done + index.front();
      return index;
    });
    const auto step = [&](const NodeList& operands) {
      const NodeList variables(operands.begin(), operands.begin() + count);
      return advance(cell_of({operands.begin() + count + 1, operands.end()}), operands[count], variables, variables);
    };
    const NodeRef states = make_sweep(places, 0, false, held_like(state, 0, first), step, {});
    const NodeRef last = make_generate(shape_node(first), {}, [&](const Frame& frame) {
      return make_read(states, joined({steps + -1}, frame.indices()));
    });
    return held_like(
        make_iterate(state, make_list({first}), quotient_rounded_up(iterations, length), make_list({last})), 0, first);
  }

  Replica& replica_;
  const CellFunction& cells_;
  const Graph& graph_;
  Id id_;
  LoopView loop_;
  NodeRef like_;
  NodeList shape_;
  NodeRef is_reached_;                                // null if every cell reaches the loop
  Id counter_ = no_id, begin_ = no_id, end_ = no_id;  // of a counted loop: the counter's number, and its bounds
  NodeRef counts_;                                    // each cell's iterations; null if all make `most_`
  NodeRef most_;
  bool are_alike_ = false;  // whether all the cells that reach the loop make `most_`
};

}  // namespace weft::inline WEFT_ABI::detail
