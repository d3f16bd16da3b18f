// A whole map, update or fold as one task that serves any launch, for the small steps of a compiled loop.
#pragma once

#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

inline bool has_serial_form(const FlatNest& nest) {
  const FoldPattern* const fold = nest.as<FoldPattern>();
  return nest.as<MapPattern>() != nullptr || nest.as<UpdatePattern>() != nullptr ||
         (fold != nullptr && !fold->has_steps());
}

enum class SerialForm : std::uint8_t { scalar, in_vectors };

/// A fold's rows must be short enough for one chain of floats in each of `cpu_narrow_lanes`.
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
    k.finish(row, spreads ? fold_range(monoid, k.b.index(0), k.columns, 2 * k.tunings.cpu_narrow_lanes, 1, element)
                          : fold_in_order(k, monoid, k.b.index(0), k.columns, 1, element));
  });
  return k.b.finish();
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
