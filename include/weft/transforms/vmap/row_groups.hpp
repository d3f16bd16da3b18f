// Runs the rows of a `vmap` in groups whose loops are of similar lengths, where those loops have adjoints.
//
// The planner may spare a row the iterations past its own, but not in an adjoint, whose checkpoints have the same
// extents in every row. So the function is lifted for the rows that end in the first of the Spans, and again within a
// loop over the further ones.
#pragma once

#include "weft/ir/collective_views.hpp"
#include "weft/ir/counted_loop.hpp"
#include "weft/transforms/held.hpp"
#include "weft/transforms/spans.hpp"
#include "weft/transforms/vmap/row_function.hpp"
#include "weft/transforms/vmap/vmap.hpp"

namespace weft::inline WEFT_ABI::detail {

class RowGroups {
 public:
  /// The results of a function for `count` rows of some arrays.
  using Lift = FunctionRef<NodeList(const RowFunction&, const NodeRef& count, const NodeList& arrays)>;

  RowGroups(const Batch& batch, const RowFunction& function, NodeRef count, Location where, Lift lift)
      : batch_(batch), function_(function), count_(std::move(count)), where_(where), lift_(lift) {}

  /// The function's results for all rows, in groups if that may be worth it.
  [[nodiscard]] NodeList run() const {
    const NodeRef own = fixed_value(*count_.get()).value_or(fewest_rows) >= fewest_rows ? iterations() : NodeRef();
    if (!own) return lift_(function_, count_, batch_.arrays);
    const NodeRef counts = lift_(RowFunction(batch_.state, {own}), count_, batch_.arrays).front();
    const Spans spans(counts, make_read(make_upper_bound(counts), {}).front());
    const NodeRef first_end = spans.end(make_index_constant(0));
    const NodeList first = with_group(spans.members([&](const NodeRef& count) { return count <= first_end; }), {});
    const NodeRef state = make_node({Op::state}, {});
    const NodeRef span = make_node({Op::counter, ScalarType::i64}, {state}) + 1;
    const auto ends_in_span = [&](const NodeRef& count) {
      return (spans.begin(span) < count) & (count <= spans.end(span));
    };
    const NodeList next = with_group(spans.members(ends_in_span), held_like(state, first));
    return held_like(make_iterate(state, make_list(first), spans.further(), make_list(next)), first);
  }

 private:
  /// With fewer, groups could save too little to pay for a second copy of the function.
  static constexpr Bits fewest_rows = 32;

  /// The iterations of a row, as an array of rank 0; or null if no loop that has an adjoint differs by row. It adds the
  /// counts that are found outside all branches and loops, and without running a loop that is itself counted.
  [[nodiscard]] NodeRef iterations() const {
    const Graph& graph = function_.graph();
    SmallVector<bool> follows_one(graph.size());
    const auto is_at_hand = [&](Id id) { return !follows_one[id] && function_.placement().homes(id).contains(0); };
    NodeRef total;
    for (Id id = 0; id != graph.size(); ++id) {
      follows_one[id] = graph[id].operands.any([&](Id operand) { return follows_one[operand]; });
      const NodeRef own = iterations_of(id, is_at_hand);
      if (!own) continue;
      follows_one[id] = true;
      total = total ? total + own : own;
    }
    return total ? unit_of(total) : total;
  }

  /// An adjoint that has been made already shows as an upper bound.
  [[nodiscard]] NodeRef iterations_of(Id id, Graph::Predicate is_at_hand) const {
    const Graph& graph = function_.graph();
    const NodeRef zero = make_index_constant(0);
    if (is_upper_bound(graph[id]) && is_at_hand(id) && function_.varies(SeededView(graph[id]).input)) {
      const NodeRef counts = function_.original(SeededView(graph[id]).input);
      return make_read(make_vector_fold(counts, {zero}, Fieldwise{Primitive::max}, where_), {}).front();
    }
    if (ReversedCall::open == 0 || graph[id].op != Op::repeat) return {};
    const LoopView loop(graph[id]);
    if (!function_.varies(loop.test)) return {};
    if (const std::optional<CountedLoop> counted = CountedLoop::over_arrays(graph, loop.state, loop.test))
      return is_at_hand(counted->end) ? maximum_of(function_.original(counted->end), zero) : NodeRef();
    if (!is_at_hand(id)) return {};
    return iterations_by_running(function_.original(loop.state), function_.original(loop.initial)->operands,
                                 function_.original(loop.test), function_.original(loop.next)->operands);
  }

  /// `earlier` with the results of a group in its rows. If there are none yet, the other rows have zeros.
  [[nodiscard]] NodeList with_group(const Spans::Members& group, const NodeList& earlier) const {
    const NodeRef zero = make_index_constant(0);
    const NodeRef& rows = shape_of(group.positions).front();
    NodeList arrays;
    for (const NodeRef& array : batch_.arrays) {
      arrays.push_back(make_generate(with_rows(rows, array), {}, [&](const Frame& frame) {
        NodeList index = frame.indices();
        index.front() = maximum_of(make_read(group.positions, {index.front()}).front(), zero);
        return make_read(array, index, read_repeated);
      }));
    }
    NodeList results;
    for (const NodeRef& part : lift_(function_, rows, arrays)) {
      const NodeRef before = earlier.empty() ? NodeRef() : earlier[results.size()];
      const NodeRef shape = before ? shape_node(before) : with_rows(count_, part);
      NodeList checks;
      if (before) {
        const NodeList wanted(shape->operands.begin() + 1, shape->operands.end());
        const NodeList own(shape_of(part).begin() + 1, shape_of(part).end());
        checks.push_back(requirement(equals(rows, 0) | all_equal(wanted, own),
                                     make_fail(FaultKind::unequal_rows, where_, wanted, own)));
      }
      results.push_back(make_generate(shape, checks, [&](const Frame& frame) {
        NodeList index = frame.indices();
        index.front() = make_read(group.places, {index.front()}).front();
        return make_cond(is_negative(index.front()), before ? frame.element(before) : zeros_of(part->fields),
                         make_read(part, index, read_guarded));
      }));
    }
    return results;
  }

  /// The list of an array's extents, with another first one.
  static NodeRef with_rows(const NodeRef& rows, const NodeRef& array) {
    NodeList shape = shape_of(array);
    shape.front() = rows;
    return make_list(std::move(shape));
  }

  const Batch& batch_;
  const RowFunction& function_;
  NodeRef count_;
  Location where_;
  Lift lift_;
};

}  // namespace weft::inline WEFT_ABI::detail
