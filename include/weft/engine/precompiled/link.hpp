// Makes the kernels that a program carries known to the engine.
#pragma once

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail::precompiled {

/// The table serves for as long as this lives.
class TableLink {
 public:
  explicit WEFT_API TableLink(const char* table);
  TableLink(const TableLink&) = delete;
  TableLink& operator=(const TableLink&) = delete;
  WEFT_API ~TableLink();

 private:
  const char* table_;
};

}  // namespace weft::inline WEFT_ABI::detail::precompiled

#ifndef WEFT_COMPILED
#include "weft/engine/precompiled/link.ipp"
#endif
