// A loop nest: what one kernel computes, after fusion, over the real axes of its arrays.
//
// Its scalars are a graph like the program's. There an `index` names an axis by its number, an `argument` a scalar of
// the program that the host evaluates, and a `load` a slot. A position in an array is a `subscript`, which keeps the
// index on each axis, so a transformation sees how memory is walked and need not recover that from divisions.
#pragma once

#include "weft/ir/rewrite.hpp"
#include "weft/ir/simplify.hpp"
#include "weft/nest/patterns.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Where the plan keeps one field of one array.
enum class Slot : std::uint32_t {};
using Slots = SmallVector<Slot, 4>;

/// The loops that schedules run. Each axis is assigned to one, and the axes of a loop are walked in row-major order.
/// Every pattern has rows and columns, and says what it means by the others.
enum Coordinate : std::uint32_t { at_row, at_column, at_result, at_segment, at_batch };

/// The loops from the outermost to the innermost.
inline constexpr Coordinate all_coordinates[]{at_batch, at_row, at_segment, at_column, at_result};

struct Schedules;

/// What a nest keeps when it is flattened. It evaluates `element` at each cell, and treats that as its pattern says.
struct NestBody {
  Pattern pattern;
  const Schedules* schedules = nullptr;  // the candidates that can run this pattern
  Graph graph;
  Fields outputs;
  Id results = no_id;  // the length of each output that is not stored cell by cell
  Ids element;

  /// The pattern's own payload, or null if it is another pattern.
  template <class P>
  [[nodiscard]] const P* as() const {
    return pattern.get_if<P>();
  }

  /// Whether it has batches, rows and columns of results, and terms that the coordinate `at_segment` numbers.
  [[nodiscard]] bool is_product() const {
    return as<ContractionPattern>() != nullptr || as<PairedFoldPattern>() != nullptr;
  }

  /// Nothing may be changed through the parts of a nest that is const.
  [[nodiscard, gnu::noinline]] PatternParts parts() const {
    return const_cast<Pattern&>(pattern).visit([](auto& payload) { return payload.parts(); });
  }

  /// Where every root of the graph is kept, in a fixed order.
  [[nodiscard, gnu::noinline]] SmallVector<Id*> root_places() {
    const PatternParts of = parts();
    SmallVector<Id*> places{&results};
    const auto add = [&places](Ids& list) {
      for (Id& root : list) places.push_back(&root);
    };
    add(element);
    if (of.op != nullptr) add(of.op->combine);
    if (of.epilogue != nullptr) places.push_back(&of.epilogue->position), add(of.epilogue->values);
    if (of.cells != nullptr && of.cells->position != no_id) places.push_back(&of.cells->position);
    if (of.ranges != nullptr) places.push_back(&of.ranges->count), add(of.ranges->bounds);
    for (std::size_t k = 0; of.phases != nullptr && k != of.phases->size(); ++k)
      add((*of.phases)[k].values), add((*of.phases)[k].op.combine);
    places.append(of.other_roots);
    return places;
  }

  [[nodiscard]] Ids roots() const {
    Ids all;
    for (const Id* place : const_cast<NestBody*>(this)->root_places()) all.push_back(*place);
    return all;
  }

  /// Replaces each root with the node at the same position in `replacements`, as `roots` lists them.
  void set_roots(const Ids& replacements) {
    std::size_t next = 0;
    for (Id* place : root_places()) *place = replacements[next++];
  }

  [[nodiscard]] bool is_unguarded(const LoadView& load) const { return graph.is_constant(load.guard, 1); }
};

struct NestAxis {
  Id number;  // the attribute of its `index` node, which it keeps wherever it is moved
  Id extent;  // a scalar of the program
  Coordinate loop;
};

/// Says that a reshape views the cells of some neighbouring axes under other extents, whose product is the same.
struct Regrouping {
  Ids axes;  // their numbers
  Ids extents;
};

struct Nest : NestBody {
  SmallVector<NestAxis> axes;  // Within a loop, the outermost comes first.
  SmallVector<Regrouping> regroupings;

  /// Adds axes inside those that `loop` has, and gives their indices.
  [[gnu::noinline]] Ids add_axes(Coordinate loop, const Ids& extents) {
    Ids indices;
    for (const Id extent : extents) indices.push_back(index_of(axes.push_back({next_number++, extent, loop})));
    return indices;
  }

  Id index_of(const NestAxis& axis) { return graph.add({Op::index, ScalarType::i64, axis.number}); }

  /// The place in `axes` of the one with this number, or the size of `axes`.
  [[nodiscard]] std::size_t place_of(Id number) const {
    std::size_t place = 0;
    while (place != axes.size() && axes[place].number != number) ++place;
    return place;
  }

  [[nodiscard, gnu::noinline]] Ids extents_of(Coordinate loop) const {
    Ids extents;
    for (const NestAxis& axis : axes) {
      if (axis.loop == loop) extents.push_back(axis.extent);
    }
    return extents;
  }

  /// How many times a loop runs, as a scalar of the program.
  Id count_of(Graph& program, Coordinate loop) const { return add_product(program, extents_of(loop)); }

  [[nodiscard]] bool one_row() const { return extents_of(at_row).empty(); }

  /// Drops the nodes that no root reaches, since analyses look at every node.
  [[gnu::noinline]] void prune() {
    const Graph old = std::exchange(graph, {});
    set_roots(rewrite(old, roots(), [this](Rewritten& node) { return node.add_to(graph); }));
  }

  Id next_number = 0;
};

inline Id add_load(Graph& graph, ScalarType type, Slot slot, Id position, Id guard) {
  return graph.add({Op::load, type, static_cast<std::uint32_t>(slot)}, {position, guard});
}

}  // namespace weft::inline WEFT_ABI::detail
