// Defines the functions of repeated.hpp.
#pragma once

#include "weft/builders/repeated.hpp"
#include "weft/core/key_map.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API RepeatedCall::RepeatedCall(Kind kind, const Node* state, const NodeList* inputs)
    : kind_(kind), state_(state), inputs_(inputs), outer_(innermost), number_(fresh_binder()), where_(traced_line) {
  innermost = this;
}

WEFT_API void RepeatedCall::finish() const {
  if (!assigns_captured_) return;
  const char* const remedy = kind_ == Kind::scalar_function
                                 ? "carry the value in the state of a for_loop, a while_loop or a fold"
                             : kind_ == Kind::array_loop ? "carry the value in the loop's state"
                             : kind_ == Kind::rows       ? "return the value from the function of vmap"
                                                   : "read the elements into a Var, or choose between them with cond";
  throw_error<Error>(
      "weft: a function assigns to an Exp or an Acc that was declared outside it, which would happen just once, "
      "however often the program runs it; {}{}",
      remedy, site_suffix(site_number(where_)));
}

WEFT_API void RepeatedCall::note_assignment(Binder declared_in, bool is_array) noexcept {
  RepeatedCall* call = innermost;
  // A kernel's tracer follows the scalars in its blocks, and allows the assignments that cannot show.
  while (!is_array && call != nullptr && call->kind_ == Kind::kernel_block) call = call->outer_;
  if (call != nullptr && declared_in < call->number_) call->assigns_captured_ = true;
}

WEFT_API bool RepeatedCall::may_vary(const NodeList& scalars) const {
  SmallVector<const Node*> pending;
  KeySet seen;
  const auto follow = [&](const NodeList& nodes) {
    for (const NodeRef& node : nodes) {
      if (node->epoch >= state_->epoch && seen.insert(node.get()).is_new) pending.push_back(node.get());
    }
  };
  for (follow(scalars); !pending.empty();) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (node.op == Op::counter) {
      if (node.operands.front().get() == state_) return true;
    } else if (node.op == Op::state) {
      // The state of a call within this one brings along whatever its inputs depend on.
      const RepeatedCall* owner = innermost;
      while (owner != this && owner->state_ != &node) owner = owner->outer_;
      if (owner == this) return true;
      follow(*owner->inputs_);
    } else {
      // A loop that is complete names its inputs itself.
      if (node.op == Op::repeat) seen.insert(node.operands.front().get());
      follow(node.operands);
    }
  }
  return false;
}

WEFT_API void RepeatedCall::require_fresh_numbers(const NodeList& seed_and_stream) {
  for (const RepeatedCall* call = innermost; call != nullptr; call = call->outer_) {
    if (call->state_ == nullptr || call->may_vary(seed_and_stream)) continue;
    const bool of_rows = call->kind_ == Kind::rows;
    const char* const each = of_rows ? "row" : "round";
    const char* const whole = of_rows ? "vmap" : "loop";
    throw_error<Error>(
        "weft: a random array would have the same numbers in each {} of a {}; make its stream or its seed depend on "
        "the {}, or make the array before the {} if they should be the same{}",
        each, whole, each, whole, site_suffix(site_number(traced_line)));
  }
}

}  // namespace weft::inline WEFT_ABI::detail
