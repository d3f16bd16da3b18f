// The kernel that passes the fault of one of a run's inputs on to its results.
#pragma once

#include "weft/core/fault.hpp"
#include "weft/kernel/builder.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Copies the fault record in input 0 to the one being written, unless that has a fault already.
inline Kernel build_fault_merge() {
  Builder b("weft_inherit_fault", 1);
  const Pointer from = b.pointer_parameter({Role::input, 0, ScalarType::i64, true});
  const Pointer to = b.pointer_parameter({Role::faults, 0, ScalarType::i64});
  b.when(same(b.load(to, 0), 0), [&] {
    b.for_range(0, static_cast<std::int64_t>(FaultRecord{}.size()), 1,
                [&](Value word) { b.store(to, word, b.load(from, word)); });
  });
  return b.finish();
}

}  // namespace weft::inline WEFT_ABI::detail
