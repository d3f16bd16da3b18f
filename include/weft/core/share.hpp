// Shared ownership for objects that are made seldom.
#pragma once

#include <memory>
#include <type_traits>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Takes over an object that `new` has just made. std::make_shared would save an allocation, but it instantiates about
/// fifty functions for each class. Here all classes have one type of control block, except those that must know theirs.
template <class T>
WEFT_LIGHTLY_OPTIMISED [[gnu::noinline]] std::shared_ptr<T> share(std::type_identity_t<T>* fresh) {
  if constexpr (requires { fresh->weak_from_this(); }) {
    return std::shared_ptr<T>(fresh);
  } else {
    void (*const destroy)(const void*) = [](const void* object) { delete static_cast<const T*>(object); };
    return std::shared_ptr<T>(std::shared_ptr<const void>(static_cast<const void*>(fresh), destroy), fresh);
  }
}

}  // namespace weft::inline WEFT_ABI::detail
