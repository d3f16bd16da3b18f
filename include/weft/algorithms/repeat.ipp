// Repeat: a loop over arrays. The engine's core plans and runs it, so all that it brings is time tiling, and a compiled
// form.
#pragma once

#include <optional>

#include "weft/algorithms/fold.hpp"
#include "weft/algorithms/spread.hpp"
#include "weft/builders/control.hpp"
#include "weft/builders/updates.hpp"
#include "weft/core/arithmetic.hpp"
#include "weft/exec/loops/compile_loops.hpp"
#include "weft/plan/loops/detach_tests.hpp"
#include "weft/plan/loops/scalarise_loops.hpp"
#include "weft/plan/loops/split_updates.hpp"
#include "weft/plan/loops/tile_loops.hpp"
#include "weft/plan/passes.hpp"
#include "weft/plan/stages/tile_time.hpp"

namespace weft::inline WEFT_ABI::detail {

class Repeat : public Extension {
 public:
  void add_to(OptionalParts& parts) const override {
    parts.tile_time = [](Plan& plan) { tile_time(plan, stage_schedules()); };
    static constexpr Fold fold;
    static const NewCollectives collectives{&spread_definition, &fold, &update_collective()};
    parts.scalarise_loops = [](Plan& plan) { scalarise_loops(plan, collectives); };
    parts.tile_loops = [](Plan& plan) { tile_loops(plan, collectives); };
    parts.split_updates = [](Plan& plan) { split_updates(plan, collectives); };
    parts.detach_tests = [](Plan& plan) { detach_tests(plan, collectives); };
    parts.compile_loops = compile_loops;
  }
};

inline constexpr Repeat repeat_definition;

WEFT_API NodeRef make_repeat(const NodeRef& state, const NodeRef& initial, const NodeRef& test, const NodeRef& next,
                             Bits flags) {
  return make_node({.op = Op::repeat, .bits = flags, .extension = &repeat_definition},
                   {state, initial, after_assertions(test), next});
}

WEFT_API NodeRef make_iterate(const NodeRef& state, const NodeRef& initial, const NodeRef& count, const NodeRef& next) {
  const bool is_entered = static_cast<std::int64_t>(fixed_value(*count.get()).value_or(0)) > 0;
  const NodeRef test = make_node({Op::counter, ScalarType::i64}, {state}) < after_assertions(count);
  return make_node(
      {.op = Op::repeat, .bits = is_entered ? repeat_is_entered : Bits{0}, .extension = &repeat_definition},
      {state, initial, test, next});
}

}  // namespace weft::inline WEFT_ABI::detail
