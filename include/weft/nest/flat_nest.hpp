// nest: what one kernel computes, after fusion and apart from the program that it came from.
#pragma once

#include <cstdint>
#include <span>

#include "weft/core/arithmetic.hpp"
#include "weft/ir/reads.hpp"
#include "weft/nest/patterns.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The `index` nodes of a nest's graph.
enum Coordinate : std::uint32_t { at_row, at_column, at_result, at_segment, at_batch };

/// Scalar arguments past this many are loaded from a table instead, to stay within the 4096 bytes of a launch.
inline constexpr std::size_t max_arguments = 256;

struct Schedules;

/// A kernel visits `rows` x `columns` cells, evaluates `element` at each, and treats it as its pattern says.
struct FlatNest {
  Pattern pattern;
  const Schedules* schedules = nullptr;  // the candidates that can run this pattern

  Graph graph;
  Fields arguments, inputs, outputs;

  // The sizes do not depend on the cell.
  Id rows = no_id, columns = no_id;
  Id results = no_id;  // the length of each output that is not stored cell by cell

  Ids element;  // a function of at_row and at_column

  // Compaction derives these two.
  /// For each input, whether an output may have its memory, since no cell reads what another writes.
  SmallVector<bool> in_place;
  std::size_t first_cell_output = 0;  // The outputs from here on are stored cell by cell.

  /// The pattern's own payload, or null if it is another pattern.
  template <class P>
  [[nodiscard]] const P* as() const {
    return pattern.get_if<P>();
  }

  /// Nothing may be changed through the parts of a nest that is const.
  [[nodiscard, gnu::noinline]] PatternParts parts() const {
    return const_cast<Pattern&>(pattern).visit([](auto& payload) { return payload.parts(); });
  }

  /// Where every root of the graph is kept, in a fixed order.
  [[nodiscard, gnu::noinline]] SmallVector<Id*> root_places() {
    const PatternParts of = parts();
    SmallVector<Id*> places{&rows, &columns, &results};
    const auto add = [&places](Ids& list) {
      for (Id& root : list) places.push_back(&root);
    };
    add(element);
    if (of.op != nullptr) add(of.op->combine);
    if (of.epilogue != nullptr) places.push_back(&of.epilogue->position), add(of.epilogue->values);
    if (of.cells != nullptr && of.cells->count != 0) places.push_back(&of.cells->position);
    if (of.ranges != nullptr) places.push_back(&of.ranges->count), add(of.ranges->bounds);
    if (of.first_state != nullptr) add(*of.first_state);
    for (std::size_t k = 0; of.phases != nullptr && k != of.phases->size(); ++k)
      add((*of.phases)[k].values), add((*of.phases)[k].op.combine);
    return places;
  }

  [[nodiscard]] Ids roots() const {
    Ids all;
    for (const Id* place : const_cast<FlatNest*>(this)->root_places()) all.push_back(*place);
    return all;
  }

  /// Replaces each root with the node at the same position in `replacements`, as `roots` lists them.
  void set_roots(const Ids& replacements) {
    std::size_t next = 0;
    for (Id* place : root_places()) *place = replacements[next++];
  }

  /// The value of a size at a launch with these arguments. A size is a constant, an argument, or a quotient of those.
  [[nodiscard]] std::int64_t size(Id which, std::span<const Bits> values) const {
    const GraphNode& node = graph[which];
    if (node.op != Op::primitive)
      return static_cast<std::int64_t>(node.op == Op::argument ? values[node.attribute] : node.bits);
    const BinaryView division(node);
    return static_cast<std::int64_t>(quotient(size(division.left, values), size(division.right, values)));
  }

  [[nodiscard]] std::int64_t output_length(std::size_t output, std::span<const Bits> values) const {
    return output < first_cell_output ? size(results, values) : size(rows, values) * size(columns, values);
  }

  [[nodiscard]] bool one_row() const { return graph.is_constant(rows, 1); }

  [[nodiscard]] bool is_coordinate(Id id, Coordinate which) const {
    return graph[id].op == Op::index && graph[id].attribute == which;
  }

  [[nodiscard]] bool is_unguarded(const LoadView& load) const { return graph.is_constant(load.guard, 1); }

  /// The two terms of a position that is `outer * extent + inner`, or else the position alone.
  [[nodiscard]] Ids split(Id position, Id extent) const {
    if (const GraphNode& sum = graph[position]; sum.is(Primitive::add)) {
      for (const Id term : sum.operands) {
        const Id outer = graph[term].is(Primitive::multiply) ? BinaryView(graph[term]).other_than(extent) : no_id;
        if (outer != no_id) return {outer, BinaryView(sum).other_than(term)};
      }
    }
    return {position};
  }

  /// How a load's position follows from the cell. It has two indices if it is `row * columns + column`, and else one.
  [[nodiscard, gnu::noinline]] ReadPattern classify(const LoadView& load) const {
    const Ids indices = one_row() ? Ids{load.position} : split(load.position, columns);
    return classify_indices(graph, indices, one_row() ? at_column : at_row, at_result);
  }

  /// Whether each cell always loads the element at its own row-major position.
  [[nodiscard]] bool loads_own_cell(const LoadView& load) const {
    return is_unguarded(load) && classify(load).kind == ReadPattern::Kind::identity;
  }

  /// Equal for two nests exactly when one kernel serves both.
  [[nodiscard, gnu::noinline]] Key key() const {
    const PatternParts of = parts();
    Key key{pattern.index(), element.size(), of.cells != nullptr ? of.cells->count : 0,
            of.epilogue != nullptr ? of.epilogue->values.size() : 0, of.settings.size()};
    if (of.op != nullptr) key.push_back(pair_key(of.op->commutes, static_cast<Id>(of.op->combine.size())));
    for (std::size_t k = 0; of.phases != nullptr && k != of.phases->size(); ++k) {
      const Phase& phase = (*of.phases)[k];
      key.push_back(
          pair_key(2 * static_cast<Id>(phase.kind) + phase.op.commutes, static_cast<Id>(phase.values.size())));
    }
    key.push_back(no_id);
    for (const bool is_aliased : in_place) key.push_back(is_aliased);
    for (const Id setting : of.settings) key.push_back(setting);
    for (const Id root : roots()) key.push_back(root);
    key.push_back(no_id);
    for (Id id = 0; id != graph.size(); ++id)
      append_key(key, graph[id], graph[id].operands.data(), graph[id].operands.size());
    return key;
  }
};

}  // namespace weft::inline WEFT_ABI::detail
