// What the control flow and the scalars of a compiled loop need from the function that they are in, on any target.
#pragma once

#include "weft/kernel/builder.hpp"
#include "weft/plan/steps.hpp"

namespace weft::inline WEFT_ABI::detail {

class LoopEnvironment {
 public:
  Value next_argument(ScalarType type) { return b.scalar_parameter(Role::argument, arguments_++, type); }
  void return_if(Value test) { b.perform({Code::exit}, {test}); }

  virtual Value element(Slot slot, ScalarType type, Value position) = 0;
  /// Ends the function unless an array can have these extents.
  virtual void check_size(const Values& shape) = 0;
  /// A math function, or a divisor's magic number or shift. `id` is its node.
  virtual Value apply(Id id, const GraphNode& node, const Values& operands) = 0;
  virtual void release(Slot slot) = 0;
  /// Ends the function if the kernels' record has a fault by now, which another thread may have put there.
  virtual void poll() = 0;

  Builder& b;

 protected:
  explicit LoopEnvironment(Builder& builder) : b(builder) {}
  ~LoopEnvironment() = default;

 private:
  std::size_t arguments_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
