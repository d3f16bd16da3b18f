// A user's function that is called once, while the program repeats it for each element, iteration or row.
//
// Whatever such a function does to a C++ variable that it has captured happens only once, so that is refused.
#pragma once

#include <utility>

#include "weft/core/location.hpp"
#include "weft/ir/node.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Lives while such a function is called. Its arguments must be made within that time, so that it may assign to them.
class RepeatedCall {
 public:
  enum class Kind : std::uint8_t { scalar_function, array_loop, rows, kernel_block };

  /// A loop over arrays or a `vmap` gives its function the arrays of `state`, which come from `inputs`.
  explicit WEFT_API RepeatedCall(Kind kind, const Node* state = nullptr, const NodeList* inputs = nullptr);
  RepeatedCall(const RepeatedCall&) = delete;
  RepeatedCall& operator=(const RepeatedCall&) = delete;
  ~RepeatedCall() { innermost = outer_; }

  /// Throws if the function has assigned to a variable that it has captured. An assignment itself cannot throw.
  WEFT_API void finish() const;

  /// The number of the innermost call that is open, or 0. Later calls have larger ones.
  static Binder current() noexcept { return innermost != nullptr ? innermost->number_ : 0; }

  /// Notes an assignment to a variable that was declared when `current()` was `declared_in`.
  static WEFT_API void note_assignment(Binder declared_in, bool is_array) noexcept;

  /// Throws unless the seed or the stream of a random array depends on each iteration and row that it is made in.
  static WEFT_API void require_fresh_numbers(const NodeList& seed_and_stream);

 private:
  [[nodiscard]] WEFT_API bool may_vary(const NodeList& scalars) const;

  WEFT_PROCESS_WIDE static inline thread_local RepeatedCall* innermost = nullptr;

  Kind kind_;
  bool assigns_captured_ = false;
  const Node* state_;
  const NodeList* inputs_;
  RepeatedCall* outer_;
  Binder number_;
  Location where_;
};

/// A member of an array expression, which notes each assignment to it.
class ArrayVariable {
 public:
  ArrayVariable() = default;
  ArrayVariable(const ArrayVariable& /*other*/) noexcept {}
  ArrayVariable& operator=(const ArrayVariable& /*other*/) noexcept {  // NOLINT(bugprone-unhandled-self-assignment)
    RepeatedCall::note_assignment(declared_in_, true);
    return *this;
  }
  ~ArrayVariable() = default;

 private:
  Binder declared_in_ = RepeatedCall::current();
};

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/repeated.ipp"
#endif
