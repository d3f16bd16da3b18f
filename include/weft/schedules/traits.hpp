// What can be read off a nest and its target alone, before any launch.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "weft/nest/flat_nest.hpp"
#include "weft/schedules/launch.hpp"

namespace weft::inline WEFT_ABI::detail {

inline bool is_integer_division(const GraphNode& node) {
  return (node.is(Primitive::divide) || node.is(Primitive::modulo) || node.is(Primitive::floor_modulo)) &&
         !is_floating(node.type);
}

/// It borrows the nest and the target.
struct NestTraits {
  /// How a node depends on the column. `opaque` nodes involve data or loops.
  enum class Dependence : std::uint8_t { none, affine, irregular, opaque };

  [[gnu::noinline]] NestTraits(const FlatNest& described, const Target& chosen)
      : nest(described), target(chosen), tunings(chosen.tunings) {
    const Graph& graph = nest.graph;
    const PatternParts parts = nest.parts();
    vectors = parts.vectors;
    if (parts.op != nullptr) op = *parts.op;
    if (parts.epilogue != nullptr) epilogue = *parts.epilogue;
    if (parts.cells != nullptr) cells = *parts.cells;
    if (parts.ranges != nullptr) ranges = *parts.ranges;

    nodes_per_cell = graph.size();
    if (nest.as<SegmentedFoldPattern>() != nullptr)
      nodes_per_cell = graph.reachable(nest.element).size() + graph.reachable(op.combine).size();

    int widest = 1;
    for (Id id = 0; id != graph.size(); ++id) {
      const GraphNode& node = graph[id];
      dependence.push_back(dependence_of(node));
      has_loops = has_loops || node.op == Op::loop;
      may_fault = may_fault || node.op == Op::fail || (node.op == Op::loop && target.polls());

      if (node.op == Op::load && node.open) widest = std::max(widest, size_of(node.type));
    }
    for (std::size_t k = vectors == Vectors::results ? 0 : nest.first_cell_output; k != nest.outputs.size(); ++k)
      widest = std::max(widest, size_of(nest.outputs[k]));
    const bool is_wide = element_bytes() > tunings.vectored_element_bytes && !op.combine.empty();
    width = has_loops || vectors == Vectors::never || is_wide ? 1 : tunings.vector_bytes / widest;
    // Narrow loads may make wide elements, and a tile of their runs must still fit in shared memory.
    while (width > 1 && !op.combine.empty() && width * element_bytes() > tunings.combined_run_bytes) width /= 2;

    Ids per_cell = nest.element;
    if (cells.count != 0) per_cell.push_back(cells.position);
    for (const Id id : graph.reachable(per_cell)) {
      if (graph[id].op == Op::quotient && nest.is_coordinate(QuotientView(graph[id]).position, at_row)) outer_row = id;
    }
    for (const Id id : graph.reachable(nest.as<StagesPattern>() != nullptr ? nest.roots() : nest.element)) {
      if (graph[id].op != Op::neighbour || !graph[id].open || dependence[id] == Dependence::opaque) continue;
      neighbours.push_back(id);
      if (const NeighbourView neighbour(graph[id]); dependence[neighbour.index] != Dependence::none)
        margin = std::max(margin, std::abs(neighbour.offset));
    }
  }

  /// How many elements a thread takes: up to `most`, but fewer of a long function, and never part of a vector.
  [[nodiscard]] int items(int most, int vector) const {
    const int affordable = has_loops ? 1 : tunings.unrolled_nodes / static_cast<int>(nodes_per_cell);
    return vector *
           static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(1, std::min(most, affordable) / vector))));
  }

  [[nodiscard]] bool one_row() const { return nest.one_row(); }
  [[nodiscard]] bool is_stencil_neighbour(Id id) const { return neighbours.contains(id); }

  /// Whether a node is a stencil's neighbour of the column itself, which is within the row if that is `margin` from its
  /// ends.
  [[nodiscard]] bool moves_along_row(Id id) const {
    if (!is_stencil_neighbour(id)) return false;
    const NeighbourView neighbour(nest.graph[id]);
    return nest.is_coordinate(neighbour.index, at_column) && neighbour.extent == nest.columns;
  }

  /// Whether a node is a stencil's neighbour on the innermost of the axes that the rows stand for.
  [[nodiscard]] bool moves_along_column(Id id) const {
    if (!is_stencil_neighbour(id)) return false;
    const NeighbourView neighbour(nest.graph[id]);
    const GraphNode& index = nest.graph[neighbour.index];
    if (index.op != Op::residue) return nest.is_coordinate(neighbour.index, at_row) && neighbour.extent == nest.rows;
    return ResidueView(index).quotient == outer_row && ResidueView(index).extent == neighbour.extent;
  }

  [[nodiscard]] Fields element_fields() const { return nest.graph.types(nest.element); }
  [[nodiscard]] Fields combined_fields() const { return nest.graph.types(op.combine); }
  [[nodiscard]] int element_bytes() const { return bytes_of(element_fields()); }

  /// The last outputs, which `store_position` serves.
  [[nodiscard]] Fields stored_fields() const {
    return cells.count != 0 ? Fields(nest.outputs.end() - cells.count, nest.outputs.end()) : nest.outputs;
  }

  /// The position at which runs are stored: that of the cells, or else of the results. It is no_id if there is neither.
  [[nodiscard]] Id store_position() const { return cells.count != 0 ? cells.position : epilogue.position; }

  const FlatNest& nest;
  const Target& target;
  const Tunings& tunings;

  // The parts of the pattern. Those that it lacks are empty.
  Vectors vectors;
  Operator op;
  Epilogue epilogue;
  CellStores cells;
  Ranges ranges;

  SmallVector<Dependence> dependence;  // by node
  Ids neighbours;                      // those that become plain sums where a thread is clear of the edges
  std::int64_t margin = 0;             // their furthest reach along a row
  int width = 1;                       // of the widest vector access that could serve
  Id outer_row = no_id;                // where rows are several axes, the quotient that takes off the innermost
  std::size_t nodes_per_cell;          // those that are emitted again for each cell that a thread takes
  bool has_loops = false;
  bool may_fault = false;

 private:
  [[nodiscard]] Dependence dependence_of(const GraphNode& node) const {
    if (node.op == Op::index) return node.attribute == at_column ? Dependence::affine : Dependence::none;
    if (node.op == Op::load || node.op == Op::operand || node.effects || !node.loops.empty()) return Dependence::opaque;
    Dependence worst = Dependence::none;
    int varying = 0;
    for (const Id operand : node.operands) {
      worst = dependence[operand] > worst ? dependence[operand] : worst;
      varying += dependence[operand] == Dependence::none ? 0 : 1;
    }
    const bool linear =
        node.type == ScalarType::i64 && (node.is(Primitive::add) || node.is(Primitive::subtract) ||
                                         node.op == Op::neighbour || (node.is(Primitive::multiply) && varying == 1));
    return worst == Dependence::affine && !linear ? Dependence::irregular : worst;
  }
};

}  // namespace weft::inline WEFT_ABI::detail
