// A check that a GPU's kernels may make in place of the host, and the pass that has them do so.
#pragma once

#include "weft/builders/arrays.hpp"
#include "weft/plan/defer_checks.hpp"
#include "weft/plan/passes.hpp"

namespace weft::inline WEFT_ABI::detail {

class DeferrableCheck : public Extension {
 public:
  void add_to(OptionalParts& parts) const override {
    parts.defer_checks = [](Plan& plan) { defer_checks(plan.program); };
  }
};

WEFT_API NodeRef make_deferrable(const NodeRef& check) {
  static constexpr DeferrableCheck definition;
  return make_node({.op = Op::cond, .bits = cond_is_deferrable, .extension = &definition},
                   {check, make_bool(true), make_bool(true)});
}

}  // namespace weft::inline WEFT_ABI::detail
