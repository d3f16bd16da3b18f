// Builds calls of LAPACK's routines, which cuSOLVER has too.
#pragma once

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The comments list the arrays of each. Matrices are column-major, with the parts of complex numbers side by side.
/// A status and a pivot are 32-bit integers.
enum class Routine : std::uint8_t {
  potrf,  // the matrix, whose upper triangle becomes the factor; the status
  getrf,  // the matrix, which becomes its factors; the pivots, counted from 1; the status
  geqrf,  // the matrix, which becomes R and the reflections; their scales; the status
  orgqr,  // those scales, which it only reads; the reflections, which become Q; the status
  syevd,  // the matrix, of which it reads the lower triangle, and which becomes the vectors; the values; the status
  gesvd,  // the matrix, which it spoils; the values; U; V^H; the status
  trsm,   // a triangle T, which it only reads; B, which becomes the X of X T = B
};

constexpr bool is_iterative(Routine routine) { return routine == Routine::syevd || routine == Routine::gesvd; }

/// A matrix with fewer rows never goes to a library, since its algorithm can be unrolled into a kernel.
constexpr int fewest_rows_for(Routine routine) { return is_iterative(routine) ? 9 : 17; }

/// The options of `trsm`.
enum TriangleFlags : std::uint8_t {
  triangle_is_upper = 1,
  triangle_is_transposed = 2,  // The system is X T^T = B.
  triangle_has_unit_diagonal = 4,
};

struct RoutineForm {
  Routine routine;
  bool is_double, is_complex;
  std::uint8_t triangle = 0;  // TriangleFlags

  /// How many of its first arrays it only reads.
  [[nodiscard]] std::size_t inputs() const { return routine == Routine::orgqr || routine == Routine::trsm ? 1 : 0; }
};

/// The arrays that a routine writes, as they end. `rows` and `columns` are the extents of the first of those. They may
/// be used only in the true side of a branch that has the flag `branch_offers_library`.
WEFT_API NodeList make_routine_call(RoutineForm form, const NodeRef& rows, const NodeRef& columns,
                                    const NodeList& arrays);

}  // namespace weft::inline WEFT_ABI::detail
