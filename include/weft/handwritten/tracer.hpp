// Records the statements of the kernel whose function this thread is calling.
#pragma once

#include <utility>

#include "weft/core/key_map.hpp"
#include "weft/handwritten/script.hpp"
#include "weft/lang/folds.hpp"

namespace weft::inline WEFT_ABI::detail {

class Tracer final : KernelObserver {
 public:
  explicit WEFT_API Tracer(Script& traced);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer() {
    kernel_observer = nullptr;
    traced_block = 0;
  }

  static WEFT_API Tracer& current();

  /// Appends a statement, and gives its results.
  WEFT_API NodeList add(Statement statement, const Fields& results = {}, Location where = unknown_location);

  WEFT_API NodeRef perform(Code code, ScalarType type, NodeList operands = {}, Bits bits = 0,
                           Location where = unknown_location);

  /// A read of one field's array, which gives 0 unless `guard` holds.
  WEFT_API NodeRef load(Id array, const NodeRef& guard, const NodeRef& position, Order order, Location where);

  /// Traces `body` into a block of the last statement. It is given that statement's counter.
  WEFT_API void nest(Statement::Block Statement::*which, FunctionRef<void(const NodeRef&)> body);

  [[nodiscard]] bool in_loop() const { return !loops_.empty(); }

  /// An operator's function of two elements.
  [[nodiscard]] WEFT_API NodeList operator_of(const Fields& fields, Combiner combiner) const;
  /// Throws if the operator records a statement.
  [[nodiscard]] WEFT_API NodeList apply_pure(Combiner combiner, const NodeList& a, const NodeList& b) const;

  /// Adds one array for each field, and gives the first.
  WEFT_API Id add_arrays(const Fields& fields, Script::Array like);

  /// A scalar argument that belongs to the current parameter.
  WEFT_API NodeRef add_argument(ScalarType type);

  Script& script;

 private:
  [[nodiscard]] WEFT_API NodeList results_of(const Statement& statement, const Fields& types) const;

  WEFT_API void note_read(const void* variable) noexcept override;
  WEFT_API void note_assignment(const void* variable, Binder made_in) noexcept override;
  WEFT_API NodeList close_scalar_loop(NodeList results) override;

  Statement::Block* block_;
  SmallVector<Binder> loops_;         // the bodies that are being traced, outermost first
  KeyMap<Binder> last_reads_;         // by the address of a C++ variable: the block in which it was last read
  bool carries_a_value_ = false;      // whether a loop has read a C++ variable and then assigned to it
  bool loop_reads_writable_ = false;  // whether the scalar loop that is being traced reads memory that may change
};

/// The variables of a kernel, which no collective may mention.
using InKernel = Free<Tracer>;

template <class T>
using KernelExp = Exp<T, InKernel>;

template <class T>
KernelExp<T> in_kernel(const NodeList& nodes) {
  return wrap<T, InKernel>(nodes);
}

/// An operator, which may mention the kernel's values.
template <class T, class F>
auto kernel_combiner(F& f) {
  return [&f](const NodeList& a, const NodeList& b) { return Lambda<F, T, T>::template call<T>(f, joined(a, b)); };
}

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/handwritten/tracer.ipp"
#endif
