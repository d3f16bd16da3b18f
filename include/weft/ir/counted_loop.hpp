// Tells a loop whose number of iterations is known when it starts, as those of `iterate` and `for_loop` are.
#pragma once

#include <optional>

#include "weft/ir/graph.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The `counter` rises by one in each iteration, for as long as it is below `end`, which the loop does not change.
struct CountedLoop {
  Id counter;  // an i64: the `counter` of a loop over arrays, which starts at 0, or a `variable` of a scalar loop
  Id end;

  /// For a loop over arrays, whose state and test these are.
  static std::optional<CountedLoop> over_arrays(const Graph& graph, Id state, Id test) {
    return bounded(graph, Op::counter, state, test);
  }

  static std::optional<CountedLoop> over_scalars(const Graph& graph, const LoopView& loop) {
    const std::optional<CountedLoop> found = bounded(graph, Op::variable, loop.state, loop.test);
    if (!found) return found;
    const GraphNode& next = graph[graph.items(loop.next)[graph[found->counter].attribute]];
    const Id step = next.is(Primitive::add) ? BinaryView(next).other_than(found->counter) : no_id;
    return step != no_id && graph.is_constant(step, 1) ? found : std::nullopt;
  }

 private:
  static std::optional<CountedLoop> bounded(const Graph& graph, Op kind, Id state, Id test) {
    if (!graph[test].is(Primitive::less)) return std::nullopt;
    const BinaryView comparison(graph[test]);
    const GraphNode& counter = graph[comparison.left];
    if (counter.op != kind || counter.type != ScalarType::i64 || only_operand(counter) != state ||
        graph[comparison.right].depends_on(state))
      return std::nullopt;
    return CountedLoop{comparison.left, comparison.right};
  }
};

}  // namespace weft::inline WEFT_ABI::detail
