// A whole map, update or fold as one task that serves any launch, for the small steps of a compiled loop.
#pragma once

#include "weft/schedules/cpu/fold.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

inline bool has_serial_form(const FlatNest& nest) {
  return nest.as<MapPattern>() != nullptr || nest.as<UpdatePattern>() != nullptr || nest.as<FoldPattern>() != nullptr;
}

enum class SerialForm : std::uint8_t { scalar, in_vectors };

/// By node: whether it is a sum that has the coordinate itself as a term, and so steps by one along it.
inline SmallVector<bool> steps_by_one(const FlatNest& nest, Coordinate along) {
  SmallVector<bool> steps;
  for (Id id = 0; id != nest.graph.size(); ++id) {
    const GraphNode& node = nest.graph[id];
    steps.push_back(node.is(Primitive::add) ? node.operands.any([&](Id term) { return steps[term]; })
                                            : nest.is_coordinate(id, along));
  }
  return steps;
}

/// Whether most loads of a fold are contiguous from row to row, as far as that is known without a launch's values.
inline bool reads_across_rows(const NestTraits& traits) {
  const FlatNest& nest = traits.nest;
  const SmallVector<bool> by_column = steps_by_one(nest, at_column);
  const SmallVector<bool> by_row = steps_by_one(nest, at_row);
  int across = 0;
  int along = 0;
  for (const Id id : nest.graph.reachable(nest.element)) {
    if (nest.graph[id].op != Op::load) continue;
    const Id position = LoadView(nest.graph[id]).position;
    if (by_column[position])
      ++along;
    else if (traits.dependence[position] != NestTraits::Dependence::none && by_row[position])
      ++across;
  }
  return across > 0 && across >= along && traits.cells.count == 0 && traits.outer_row == no_id;
}

/// Takes a band of rows at a time, with the inner loop across it.
inline void fold_in_bands(Emitter& k) {
  const int band = 2 * k.tunings.cpu_lanes;
  const Monoid monoid = k.monoid();
  const Table totals(k.b, Space::local, monoid.fields, band);
  const Value terms = terms_per_row(k);
  k.b.for_range(0, k.rows, band, [&](Value first) {
    const Value count = min(k.rows - first, band);
    FoldAcrossRows::fold_across(k, monoid, totals, {first, k.b.index(0)}, count, terms, {});
    k.b.for_range(
        0, count, 1,
        [&](Value n) {
          k.finish(first + n, {totals.load(n), terms > 0});
        },
        LoopHint::independent);
  });
}

/// A fold's rows must be short enough for one chain of floats.
inline Kernel build_serial(const NestTraits& traits, SerialForm form) {
  const Findings none{SmallVector<std::uint16_t>(traits.nest.graph.size())};
  Emitter k(traits, none, 1);
  if (form == SerialForm::in_vectors && traits.nest.as<FoldPattern>() != nullptr && reads_across_rows(traits))
    return fold_in_bands(k), k.b.finish();
  const auto each = [&](Value count, LoopHint hint, FunctionRef<void(Value)> body) {
    k.b.is_constant(count, 1) ? body(k.b.index(0)) : k.b.for_range(0, count, 1, body, hint);
  };
  each(k.rows, LoopHint::none, [&](Value row) {
    if (traits.nest.as<FoldPattern>() == nullptr) {
      return each(k.columns, form == SerialForm::scalar ? LoopHint::none : LoopHint::independent, [&](Value column) {
        k.write({row, column}, k.element({row, column}));
      });
    }
    const Monoid monoid = k.monoid();
    const auto element = [&](Value column) { return folded_element(k, {row, column}); };
    const bool spreads = form == SerialForm::in_vectors && traits.op.commutes && !traits.has_loops;
    const int lanes = spreads ? 2 * k.tunings.cpu_narrow_lanes : 0;
    const auto columns = [&] { return fold_range(monoid, k.b.index(0), k.columns, lanes, 1, element); };
    if (!traits.nest.as<FoldPattern>()->has_steps()) return k.finish(row, columns());
    const Accumulator total(monoid);
    k.b.for_range(0, k.segments, 1, [&](Value step) { k.in_step(step, [&] { total.append(columns()); }); });
    k.finish(row, total.get());
  });
  return k.b.finish();
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
