// How long a row may be if it is to stay on chip through several folds. The planner and the schedules must agree on it.
#pragma once

#include <algorithm>
#include <bit>

#include "weft/nest/nest.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The loads of its own cell that the phases of a nest of rows make.
inline Ids loads_of_own_cell(const NestBody& nest) {
  const RowsPattern& pattern = *nest.as<RowsPattern>();
  Ids roots;
  for (const Phase& phase : pattern.phases) roots.append(phase.values);
  Ids loads = nest.graph.reachable(roots);
  loads.erase_if([&](Id id) {
    return nest.graph[id].op != Op::load || !nest.is_unguarded(LoadView(nest.graph[id])) ||
           LoadView(nest.graph[id]).position != pattern.cells.position;
  });
  return loads;
}

/// No row that stays in `room` bytes is longer than this, whatever its cells hold.
constexpr std::int64_t longest_row_in(int room) { return room / 4; }

/// The longest row that stays in a GPU's registers, or in a CPU's cache, where it may take `room` bytes.
inline std::int64_t longest_held_row(const Graph& graph, const RowsPattern& pattern, int room) {
  int loaded = 0;
  int kept = 0;
  for (Id id = 0; id != graph.size(); ++id) {
    if (graph[id].op == Op::load && LoadView(graph[id]).position == pattern.cells.position)
      loaded += size_of(graph[id].type);
  }
  int ordered = 0;  // Each run of such a fold has its totals in shared memory.
  for (const Phase& phase : pattern.phases) {
    const int bytes = bytes_of(graph.types(phase.values));
    kept += phase.kind == Phase::Kind::cells ? bytes : 0;
    ordered += phase.kind == Phase::Kind::fold && !phase.op.commutes ? bytes / 4 : 0;
  }
  return room / static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::max({4, loaded, kept, ordered}))));
}

/// The same for a row that several threads of a GPU share, whose totals must then fit in shared memory.
inline std::int64_t longest_shared_row(const Graph& graph, const RowsPattern& pattern, int room) {
  int totals = 1;
  for (const Phase& phase : pattern.phases)
    totals += phase.kind == Phase::Kind::fold ? bytes_of(graph.types(phase.values)) + 1 : 0;
  return totals > 32 ? 1 : longest_held_row(graph, pattern, room);
}

}  // namespace weft::inline WEFT_ABI::detail
