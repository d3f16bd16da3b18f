// Branch: a choice between arrays. The engine's core plans and runs it, so all that it brings is if-conversion.
#pragma once

#include "weft/builders/control.hpp"
#include "weft/plan/if_conversion.hpp"
#include "weft/plan/passes.hpp"

namespace weft::inline WEFT_ABI::detail {

class Branch : public Extension {
 public:
  void add_to(OptionalParts& parts) const override {
    parts.convert_ifs = [](Plan& plan) { IfConversion(plan.program).run(); };
  }
};

WEFT_API NodeRef make_branch(const NodeRef& test, const NodeRef& if_true, const NodeRef& if_false, Bits flags) {
  static constexpr Branch definition;
  return make_node({.op = Op::branch, .bits = flags, .extension = &definition},
                   {after_assertions(test), if_true, if_false});
}

}  // namespace weft::inline WEFT_ABI::detail
