// An allocator for the few small objects that each launch makes, so that a warm launch does not use the heap.
#pragma once

#include <atomic>
#include <cstddef>
#include <new>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail {

/// It serves one object at a time, as `std::allocate_shared` asks.
template <class T>
class Recycler {
 public:
  using value_type = T;

  Recycler() = default;
  template <class Other>
  Recycler(const Recycler<Other>& /*other*/) {}

  static T* allocate(std::size_t /*count*/) {
    for (std::atomic<void*>& place : spare) {
      if (place.load(std::memory_order_relaxed) == nullptr) continue;
      if (void* const block = place.exchange(nullptr, std::memory_order_acquire)) return static_cast<T*>(block);
    }
    return static_cast<T*>(::operator new(sizeof(T)));
  }

  static void deallocate(T* block, std::size_t /*count*/) noexcept {
    for (std::atomic<void*>& place : spare) {
      void* empty = place.load(std::memory_order_relaxed);
      if (empty == nullptr && place.compare_exchange_strong(empty, block, std::memory_order_release)) return;
    }
    ::operator delete(block);
  }

  bool operator==(const Recycler&) const = default;

 private:
  static inline std::atomic<void*> spare[32]{};
};

}  // namespace weft::inline WEFT_ABI::detail
