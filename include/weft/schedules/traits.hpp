// What can be read off a Work alone, before any launch.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "weft/plan/taps.hpp"
#include "weft/plan/work.hpp"
#include "weft/schedules/tunings.hpp"

namespace weft::inline WEFT_ABI::detail {

struct WorkTraits {
  /// How a node depends on the column. `opaque` nodes involve data or loops.
  enum class Dependence : std::uint8_t { none, affine, irregular, opaque };

  explicit WorkTraits(std::shared_ptr<const Work> owned) : owner(std::move(owned)), work(*owner) {
    const Graph& graph = work.graph;
    int widest = 1;
    for (Id id = 0; id != graph.size(); ++id) {
      const GraphNode& node = graph[id];
      dependence.push_back(dependence_of(node));
      has_loops = has_loops || node.op == Op::loop;
      may_fault = may_fault || node.op == Op::fail;
      if (node.op == Op::quotient && work.is_coordinate(node.operands[0], at_row)) outer_row = id;
      if (node.op == Op::load && node.open) widest = std::max(widest, size_of(node.type));
    }
    if (work.pattern == Pattern::map || work.pattern == Pattern::scan || work.pattern == Pattern::scan_segments) {
      for (const ScalarType output : work.outputs) widest = std::max(widest, size_of(output));
    }
    for (const ScalarType output : std::span(work.outputs).last(work.cell_outputs))
      widest = std::max(widest, size_of(output));
    const bool by_lanes =
        work.pattern == Pattern::filter || work.pattern == Pattern::distribute || work.pattern == Pattern::rounds;
    const bool wide = element_bytes() > tuning::vectored_element_bytes && !work.combine.empty();
    width = has_loops || by_lanes || wide ? 1 : tuning::vector_bytes / widest;
    if (work.pattern == Pattern::rounds) taps = taps_of(work).value();
    for (const Id id : graph.reachable(work.element)) {
      const GraphNode& node = graph[id];
      if (node.op != Op::neighbour || !node.open || dependence[id] == Dependence::opaque) continue;
      neighbours.push_back(id);
      if (dependence[node.operands[0]] != Dependence::none)
        margin = std::max(margin, std::abs(static_cast<std::int64_t>(node.bits)));
    }
  }

  /// How many elements a thread takes: up to `most`, but fewer of a long function, and never part of a vector.
  [[nodiscard]] int items(int most, int vector) const {
    const int affordable = has_loops ? 1 : tuning::unrolled_nodes / static_cast<int>(work.graph.size());
    return vector *
           static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(1, std::min(most, affordable) / vector))));
  }

  [[nodiscard]] bool one_row() const { return work.one_row(); }
  [[nodiscard]] bool is_stencil_neighbour(Id id) const {
    return std::binary_search(neighbours.begin(), neighbours.end(), id);
  }
  [[nodiscard]] int element_bytes() const { return bytes_of(work.types(work.element)); }

  std::shared_ptr<const Work> owner;
  const Work& work;
  std::vector<Dependence> dependence;
  Taps taps;
  Ids neighbours;           // those that become plain sums where a thread has tested that it is clear of the edges
  std::int64_t margin = 0;  // their furthest reach along a row
  int width = 1;            // of the widest vector access that could serve
  Id outer_row = no_id;     // where rows are several axes, the quotient that takes off the innermost
  bool has_loops = false;
  bool may_fault = false;

 private:
  [[nodiscard]] Dependence dependence_of(const GraphNode& node) const {
    if (node.op == Op::index) return node.attribute == at_column ? Dependence::affine : Dependence::none;
    if (node.op == Op::load || node.op == Op::operand || node.effects || !node.loops.empty()) return Dependence::opaque;
    Dependence worst = Dependence::none;
    int varying = 0;
    for (const Id operand : node.operands) {
      worst = std::max(worst, dependence[operand]);
      varying += dependence[operand] == Dependence::none ? 0 : 1;
    }
    const bool linear =
        node.type == ScalarType::i64 && (node.is(Primitive::add) || node.is(Primitive::subtract) ||
                                         node.op == Op::neighbour || (node.is(Primitive::multiply) && varying == 1));
    return worst == Dependence::affine && !linear ? Dependence::irregular : worst;
  }
};

}  // namespace weft::inline WEFT_ABI::detail
