// The pattern of two products with a function of rows between them.
#pragma once

#include "weft/nest/pattern_parts.hpp"

namespace weft::inline WEFT_ABI::detail {

struct ChainedProductsPattern {
  static PatternParts parts() { return {"chained_products", Vectors::never}; }
};

}  // namespace weft::inline WEFT_ABI::detail
