// A batch of matrix products, as a BLAS takes it.
#pragma once

#include <limits>

#include "weft/core/scalar_type.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The planner fills in one instance with host scalars, and the routine gets another with their values. Positions and
/// strides count elements. The result is row-major and has no gaps.
template <class Number>
struct MatrixProductOf {
  /// `line_stride` leads from one row of the left operand to the next, or from one column of the right.
  struct Operand {
    Number offset, batch_stride, line_stride, term_stride;
  };

  Number batches, rows, columns, terms;
  Operand left, right;
  Number operand_type, result_type;  // ScalarTypes
  Number stages_left, stages_right;  // whether a kernel must first store that operand
  Number has_epilogue;               // whether a kernel must follow
  Number is_sum;                     // as `contraction_is_sum`
};

using MatrixProduct = MatrixProductOf<std::int64_t>;

/// How a BLAS is told of an operand.
struct BlasLayout {
  bool is_along_terms;  // Its terms are neighbours in memory; otherwise its lines are.
  std::int64_t leading_dimension;

  BlasLayout(const MatrixProduct::Operand& operand, std::int64_t lines, std::int64_t terms) {
    // The stride of an axis of extent 1 means nothing.
    const std::int64_t across_lines = lines == 1 ? terms : operand.line_stride;
    const std::int64_t across_terms = terms == 1 ? lines : operand.term_stride;
    is_along_terms = (operand.term_stride == 1 || terms == 1) && across_lines >= terms;
    const bool is_along_lines = (operand.line_stride == 1 || lines == 1) && across_terms >= lines;
    leading_dimension = is_along_terms ? across_lines : is_along_lines ? across_terms : 0;
  }
};

/// Whether one batch of an operand starts before the last has ended, as the heads in a row of a transformer do.
inline bool has_interleaved_batches(const MatrixProduct& product) {
  const auto interleaves = [&](const MatrixProduct::Operand& operand, std::int64_t lines) {
    return operand.batch_stride != 0 &&
           operand.batch_stride <= (lines - 1) * operand.line_stride + (product.terms - 1) * operand.term_stride;
  };
  return product.batches > 1 &&
         (interleaves(product.left, product.rows) || interleaves(product.right, product.columns));
}

/// Whether the product is not empty, and 32-bit sizes and leading dimensions can describe it.
inline bool fits_blas(const MatrixProduct& product) {
  const auto fits = [](std::int64_t size) { return size > 0 && size <= std::numeric_limits<int>::max(); };
  return fits(product.batches) && fits(product.rows) && fits(product.columns) && fits(product.terms) &&
         fits(BlasLayout(product.left, product.rows, product.terms).leading_dimension) &&
         fits(BlasLayout(product.right, product.columns, product.terms).leading_dimension) &&
         product.left.batch_stride >= 0 && product.right.batch_stride >= 0;
}

}  // namespace weft::inline WEFT_ABI::detail
