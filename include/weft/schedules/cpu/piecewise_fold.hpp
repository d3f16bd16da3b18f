// A fold whose loads are linear only in pieces of a row, or from one period of columns to the next. The terms of a
// period are combined among themselves, and vectors run across the periods of each piece.
#pragma once

#include "weft/schedules/cpu/fold.hpp"
#include "weft/schedules/cpu/pieces.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

struct PiecewiseFold : FoldAlongRows {
  static bool applies(const Problem& problem) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    if (findings.slopes.empty() || !traits.op.commutes || traits.cells.count != 0 || !traits.neighbours.empty() ||
        sizes.columns < std::int64_t{2} * tunings.cpu_lanes)
      return false;
    const Graph& graph = traits.nest.graph;
    for (const Id id : graph.reachable(traits.nest.element)) {
      const Id position = graph[id].op == Op::load ? LoadView(graph[id]).position : no_id;
      if (position != no_id && traits.dependence[position] == NestTraits::Dependence::irregular &&
          findings.slopes[position] != Findings::irregular)
        return true;
    }
    return false;
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return build_from(traits, findings, config, fold_pieces);
  }

 private:
  static Partial fold_pieces(Emitter& k, const Monoid& monoid, Value row, Value from, Value to, int lanes) {
    const Accumulator total(monoid);
    const Value rest = for_each_piece(k, k.nest.element, {row, from}, to, [&](Value length, PeriodAt cells_at) {
      const auto term = [&](Value periods) {
        const SmallVector<Values> cells = cells_at(periods);
        return fold_unrolled(monoid, 0, k.findings.period, [&](int phase) { return cells.begin()[phase]; });
      };
      total.append(fold_range(monoid, 0, length, k.findings.period == 1 ? lanes : std::max(lanes / 2, 8), 1, term));
    });
    if (k.findings.period != 1)
      total.append(fold_range(monoid, rest, to, 0, 1, [&](Value column) { return k.element({row, column}); }));
    return total.get();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
