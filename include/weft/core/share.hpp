// Shared ownership for objects that are made seldom.
#pragma once

#include <memory>
#include <type_traits>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Takes over an object that `new` has just made. std::make_shared would save an allocation, but it instantiates about
/// fifty functions for each class, where this takes a third as many, once for each base class `T`.
template <class T>
[[gnu::noinline]] std::shared_ptr<T> share(std::type_identity_t<T>* fresh) {
  return std::shared_ptr<T>(fresh);
}

}  // namespace weft::inline WEFT_ABI::detail
