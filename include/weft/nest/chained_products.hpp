// The pattern of two products with a function of rows between them.
#pragma once

#include "weft/nest/pattern_parts.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Attention is the example that names its parts. For each batch and row, a first product has a score for each key,
/// which the coordinate `at_segment` numbers. Some folds run over the keys, and then a second product sums over them.
///
/// The element is the two factors of the first product, whose `depth` terms `at_result` numbers; the two of the second,
/// of which the left is a function of the score; and any more values that must be evaluated because they may fault.
/// The operands are the score, the totals of the folds in order, and for the epilogue the second product's sum.
struct ChainedProductsPattern {
  Epilogue epilogue;
  Ranges keys;
  Id depth = no_id;
  SmallVector<Phase> folds = {};

  [[gnu::noinline]] PatternParts parts() {
    return {"chained_products", Vectors::never, nullptr, &epilogue, nullptr, &keys, &folds, {&depth}};
  }
};

}  // namespace weft::inline WEFT_ABI::detail
