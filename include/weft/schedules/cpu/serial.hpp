// A whole map, update or fold as one task that serves any launch, for the small steps of a compiled loop.
#pragma once

#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

inline bool has_serial_form(const FlatNest& nest) {
  return nest.as<MapPattern>() != nullptr || nest.as<UpdatePattern>() != nullptr || nest.as<FoldPattern>() != nullptr;
}

enum class SerialForm : std::uint8_t { scalar, in_vectors };

/// A fold's rows must be short enough for one chain of floats.
inline Kernel build_serial(const NestTraits& traits, SerialForm form) {
  const Findings none{SmallVector<std::uint16_t>(traits.nest.graph.size())};
  Emitter k(traits, none, 1);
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
