// A batch of Fourier transforms, as the routines for it take it.
#pragma once

#include "weft/ir/operation.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The arrays are `outer` x length x `inner`, and are transformed along their middle axis. The planner fills in one
/// instance with host scalars, and the routine gets another with their values.
template <class Number>
struct TransformOf {
  Number kind, type;  // a FourierKind, and the ScalarType of the parts
  Number outer, inner;
  Number input_length, output_length;
};

struct Transform : TransformOf<std::int64_t> {
  [[nodiscard]] FourierKind direction() const { return static_cast<FourierKind>(kind); }
  [[nodiscard]] ScalarType part_type() const { return static_cast<ScalarType>(type); }
  [[nodiscard]] std::int64_t points() const {
    return direction() == FourierKind::to_real ? output_length : input_length;
  }

  /// The elements that the transform itself takes. An inverse real one drops those beyond, and takes zeros for those
  /// that are missing.
  [[nodiscard]] std::int64_t taken_length() const {
    return direction() == FourierKind::to_real ? points() / 2 + 1 : points();
  }

  /// The scalars of an element.
  [[nodiscard]] int input_parts() const { return direction() == FourierKind::from_real ? 1 : 2; }
  [[nodiscard]] int output_parts() const { return direction() == FourierKind::to_real ? 1 : 2; }

  [[nodiscard]] double scale() const {
    return direction() == FourierKind::inverse || direction() == FourierKind::to_real
               ? 1 / static_cast<double>(points())
               : 1;
  }
};

struct alignas(64) CacheLine {
  std::byte bytes[64];
};

/// Transforms one contiguous line, whose complex numbers have their parts side by side. It does not scale, and may
/// overwrite its input. It may be called from several threads at once.
class LineTransform {
 public:
  virtual ~LineTransform() = default;
  /// All three start at cache lines, and `work` has `work_bytes`. The other two have one to spare at their ends.
  virtual void run(void* input, void* output, void* work) const = 0;

  std::size_t work_bytes = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
