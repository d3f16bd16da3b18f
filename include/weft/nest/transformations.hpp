// The transformations of the nests of maps, updates and folds. Each keeps the cells, and changes how they are walked.
//
// They need a pruned nest whose column axes come last, and leave it so.
#pragma once

#include <algorithm>

#include "weft/nest/indexer.hpp"

namespace weft::inline WEFT_ABI::detail {

inline bool has_free_axes(const Nest& nest) {
  return nest.as<MapPattern>() != nullptr || nest.as<UpdatePattern>() != nullptr || nest.as<FoldPattern>() != nullptr;
}

/// Replaces some axes throughout, with the nodes that `indices` gives for their numbers in the nest's own graph.
inline void substitute_axes(Nest& nest, Graph& program, const KeyMap<Id>& indices) {
  Indexer indexer(program, nest.graph);
  nest.set_roots(rewrite(nest.graph, nest.roots(), [&](Rewritten& node) { return indexer.add(node, indices); }));
  nest.prune();
}

/// Walks the axes under the extents of a reshape that is read through, if nothing else needs their own indices.
inline void split_as(Nest& nest, Graph& program, const Regrouping& regrouping) {
  const std::size_t first = nest.place_of(regrouping.axes.front());
  if (first + regrouping.axes.size() > nest.axes.size()) return;
  Ids old_extents;
  for (std::size_t k = 0; k != regrouping.axes.size(); ++k) {
    const NestAxis& axis = nest.axes[first + k];
    // A fold has results even if it has no cells, and then the reshape says nothing of how many.
    const bool is_kept = nest.as<FoldPattern>() != nullptr && axis.loop == at_row;
    if (axis.number != regrouping.axes[k] || is_kept || (k != 0 && !continues_previous(nest, program, first + k)))
      return;
    old_extents.push_back(axis.extent);
  }
  bool is_divided = false;
  for (Id id = 0; id != nest.graph.size(); ++id) {
    is_divided = is_divided || (nest.graph[id].op == Op::quotient &&
                                axes_of(nest.graph, QuotientView(nest.graph[id]).position) == regrouping.axes);
  }
  if (!is_divided) return;

  Indexer indexer(program, nest.graph);
  const SmallVector<NestAxis> later(nest.axes.begin() + first + old_extents.size(), nest.axes.end());
  const Coordinate loop = nest.axes[first + old_extents.size() - 1].loop;
  nest.axes.truncate(first);
  const Id position = indexer.position(nest.add_axes(loop, regrouping.extents), regrouping.extents);
  nest.axes.append(later);
  const Ids old_index = indexer.unflatten(position, old_extents);
  KeyMap<Id> indices;
  for (std::size_t k = 0; k != old_index.size(); ++k) indices[regrouping.axes[k]] = old_index[k];
  substitute_axes(nest, program, indices);
}

/// Gives a nest the axes that its reshapes hide, and drops those of one element.
inline void split_axes(Nest& nest, Graph& program) {
  for (const Regrouping& regrouping : std::exchange(nest.regroupings, {})) split_as(nest, program, regrouping);
  KeyMap<Id> zeros;
  for (std::size_t place = nest.axes.size(); place-- > 0;) {
    const NestAxis axis = nest.axes[place];
    const bool is_needed =
        nest.as<FoldPattern>() != nullptr ? nest.extents_of(axis.loop).size() == 1 : nest.axes.size() == 1;
    if (is_needed || !program.is_constant(axis.extent, 1)) continue;
    zeros[axis.number] = add_index_constant(nest.graph, 0);
    nest.axes.erase(place);
  }
  if (zeros.size() == 0) return;
  nest.axes.back().loop = at_column;
  substitute_axes(nest, program, zeros);
}

/// The numbers of the axes that move a position, from the one with the longest stride in memory to the one with the
/// shortest. Slices, shifts and stencils keep that order. It is empty if an index follows several axes.
inline Ids memory_order(const Graph& graph, Id position) {
  Ids order;
  for (Ids pending{position}; !pending.empty();) {
    const Id id = pending.back();
    pending.pop_back();
    if (graph[id].op == Op::subscript) {
      pending.append(SubscriptView(graph[id]).indices);
      continue;
    }
    Ids axes = graph.reachable({id});
    axes.erase_if([&](Id below) { return graph[below].op != Op::index; });
    if (axes.empty()) continue;
    if (axes.size() != 1 || order.contains(graph[axes.front()].attribute)) return {};
    order.insert(0, graph[axes.front()].attribute);
  }
  return order;
}

/// The orders of the accesses that have an element for each cell. The others are of smaller arrays, which stay in
/// cache, or follow no order.
inline SmallVector<Ids> orders_of_accesses(const Nest& nest) {
  Ids positions;
  for (const Id id : nest.graph.reachable(nest.element)) {
    if (nest.graph[id].op == Op::load) positions.push_back(LoadView(nest.graph[id]).position);
  }
  if (const CellStores& cells = *nest.parts().cells; cells.count != 0) positions.push_back(cells.position);
  SmallVector<Ids> orders;
  for (const Id position : positions) {
    if (Ids order = memory_order(nest.graph, position); order.size() == nest.axes.size()) orders.push_back(order);
  }
  return orders;
}

/// Has the loops follow memory, whatever transposes the program was written with.
///
/// A fold takes the order on which its accesses agree, though an operator that does not commute keeps that of its
/// terms. A map keeps the order of its stores along the columns. If a load is contiguous along another axis, that
/// becomes the innermost of the rows, so that a tile of rows and columns can turn it.
inline void order_axes(Nest& nest, const Graph& program) {
  const SmallVector<Ids> orders = orders_of_accesses(nest);
  if (const FoldPattern* const fold = nest.as<FoldPattern>()) {
    if (orders.empty() || !orders.all([&](const Ids& order) { return order == orders.front(); })) return;
    SmallVector<NestAxis> ordered;
    for (const Coordinate loop : {at_row, at_column}) {
      for (std::size_t k = 0; k != nest.axes.size(); ++k) {
        const bool may_move = loop == at_row || fold->op.commutes;
        const NestAxis& axis = nest.axes[may_move ? nest.place_of(orders.front()[k]) : k];
        if (axis.loop == loop) ordered.push_back(axis);
      }
    }
    nest.axes = ordered;
  } else if (nest.as<MapPattern>() != nullptr && !nest.graph.has(Op::neighbour)) {
    const std::size_t columns = start_of_last_run(nest, program, 0);
    const Ids* const turned = orders.find_if([&](const Ids& order) { return nest.place_of(order.back()) < columns; });
    if (turned == nullptr) return;
    NestAxis* const moved = nest.axes.begin() + nest.place_of(turned->back());
    std::rotate(moved, moved + 1, nest.axes.begin() + columns);
  }
}

/// Makes a map of a fold whose columns have these extents, none of which is 0.
inline void unroll_columns(Nest& nest, Graph& program, const SmallVector<Bits>& window,
                           const Schedules& map_schedules) {
  const FoldPattern* const fold = nest.as<FoldPattern>();
  Bits terms = 1;
  for (const Bits extent : window) terms *= extent;
  Indexer indexer(program, nest.graph);
  KeyMap<Id> indices;
  const auto evaluate = [&](const Ids& roots, const Ids& operands) {
    return rewrite(nest.graph, roots, [&](Rewritten& node) {
      return node.operation.op == Op::operand ? operands[node.operation.attribute] : indexer.add(node, indices);
    });
  };
  Ids total;
  for (Bits term = 0; term != terms; ++term) {
    Bits rest = term;
    for (std::size_t back = 1; back <= window.size(); ++back) {
      const Bits extent = *(window.end() - back);
      indices[(nest.axes.end() - back)->number] = add_constant(nest.graph, ScalarType::i64, rest % extent);
      rest /= extent;
    }
    total.append(evaluate(nest.element, {}));
    if (term != 0) total = evaluate(fold->op.combine, total);
  }
  total.push_back(add_constant(nest.graph, ScalarType::boolean, 1));
  nest.element = evaluate(fold->epilogue.values, total);
  nest.pattern = MapPattern{{nest.element.size(), fold->epilogue.position}};
  nest.schedules = &map_schedules;
  nest.axes.truncate(nest.axes.size() - window.size());
  nest.axes.back().loop = at_column;
  nest.prune();
}

/// What a target does with the axes of a fold that its columns cannot walk without a division.
enum class OuterTerms : std::uint8_t {
  divided,  // They are columns too. A GPU has arithmetic to spare, and gives each thread a flat share of the terms.
  stepped,  // They get a loop of their own, since no vector unit divides.
};

/// Makes the columns the longest run of innermost axes that is one position, and the others rows, or a fold's steps.
inline void assign_loops(Nest& nest, Graph& program, OuterTerms outer_terms) {
  FoldPattern* const fold = nest.pattern.get_if<FoldPattern>();
  const std::size_t first = fold != nullptr ? nest.extents_of(at_row).size() : 0;
  if (first == nest.axes.size() || (fold != nullptr && outer_terms == OuterTerms::divided)) return;
  const std::size_t columns = start_of_last_run(nest, program, first);
  for (std::size_t place = first; place != nest.axes.size(); ++place)
    nest.axes[place].loop = place >= columns ? at_column : fold != nullptr ? at_segment : at_row;
  if (fold != nullptr && columns != first)
    fold->steps.count = Indexer(program, nest.graph).host(nest.count_of(program, at_segment));
}

}  // namespace weft::inline WEFT_ABI::detail
