// One call of a LAPACK routine, as OpenBLAS and cuSOLVER both take it.
#pragma once

#include "weft/builders/factorisations.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Factorisation : RoutineForm {
  int rows, columns;  // Neither is 0.
  bool wants_vectors;
  std::array<void*, 5> arrays = {};

  [[nodiscard]] std::size_t part_bytes() const { return is_double ? 8 : 4; }
  [[nodiscard]] std::size_t element_bytes() const { return part_bytes() * (is_complex ? 2 : 1); }

  /// LAPACK's letter for the type of the elements.
  [[nodiscard]] char letter() const { return "sdcz"[2 * is_complex + is_double]; }

  /// The routine's name without that letter.
  [[nodiscard]] const char* stem() const {
    constexpr const char* real[]{"potrf", "getrf", "geqrf", "orgqr", "syevd", "gesvd", "trsm"};
    if (is_complex && routine == Routine::orgqr) return "ungqr";
    return is_complex && routine == Routine::syevd ? "heevd" : real[static_cast<std::size_t>(routine)];
  }

  /// The element 1, in the host's memory.
  [[nodiscard]] const void* one() const {
    alignas(16) static constexpr float narrow[]{1, 0};
    alignas(16) static constexpr double wide[]{1, 0};
    return is_double ? static_cast<const void*>(wide) : narrow;
  }

  [[nodiscard]] bool has(TriangleFlags flag) const { return (triangle & flag) != 0; }
};

}  // namespace weft::inline WEFT_ABI::detail
