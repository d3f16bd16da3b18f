// A reference to anything that can be called, for parameters that are used only during the call.
#pragma once

#include <cstddef>
#include <type_traits>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail {

template <class Signature>
class FunctionRef;

/// Like a std::string_view, it owns nothing: one that is made from a temporary lambda is valid to the end of that
/// statement only. It instantiates two functions for each lambda, where std::function takes more than a dozen.
template <class Result, class... Parameters>
class FunctionRef<Result(Parameters...)> {
 public:
  FunctionRef() = default;
  FunctionRef(std::nullptr_t) {}

  template <class F>
    requires(!std::is_same_v<std::remove_cvref_t<F>, FunctionRef> &&
             requires(F & function, Parameters... arguments) { function(static_cast<Parameters&&>(arguments)...); })
  FunctionRef(F&& function)  // NOLINT(bugprone-forwarding-reference-overload): the constraint rules out a copy
      : target_((void*)&function), call_(call<std::remove_reference_t<F>>) {}

  explicit operator bool() const { return call_ != nullptr; }

  Result operator()(Parameters... arguments) const { return call_(target_, static_cast<Parameters&&>(arguments)...); }

 private:
  template <class F>
  WEFT_LIGHTLY_OPTIMISED static Result call(void* target, Parameters&&... arguments) {
    return static_cast<Result>((*(F*)target)(static_cast<Parameters&&>(arguments)...));
  }

  void* target_ = nullptr;
  Result (*call_)(void*, Parameters&&...) = nullptr;
};

}  // namespace weft::inline WEFT_ABI::detail
