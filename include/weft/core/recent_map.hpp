// A cache of bounded size, which forgets what was used longest ago.
#pragma once

#include <memory>
#include <utility>

#include "weft/core/key_map.hpp"

namespace weft::inline WEFT_ABI::detail {

/// It holds two generations of entries, each of about `capacity` in weight. A use moves an entry to the young one. When
/// that is full it becomes the old one, and what was left of the old one is forgotten. Callers do the locking.
class RecentValues {
 public:
  explicit RecentValues(std::size_t capacity) : capacity_(capacity) {}

  /// Null if the key is not known.
  [[gnu::noinline]] std::shared_ptr<const void> find(KeyRef key) {
    if (const Entry* const young = young_.find(key)) return young->value;
    const Entry* const old = old_.find(key);
    return old != nullptr ? add(key, old->value, old->weight) : nullptr;
  }

  /// Gives the value that the key then has, which is an earlier one if the young generation has that.
  [[gnu::noinline]] std::shared_ptr<const void> add(KeyRef key, std::shared_ptr<const void> value, std::size_t weight) {
    if ((young_weight_ += weight) > capacity_) {
      old_ = std::exchange(young_, {});
      young_weight_ = weight;
    }
    return young_.find_or_add(key, {std::move(value), weight}).value;
  }

 private:
  struct Entry {
    std::shared_ptr<const void> value;
    std::size_t weight;
  };

  std::size_t capacity_, young_weight_ = 0;
  KeyMap<Entry> young_, old_;
};

template <class T>
class RecentMap {
 public:
  explicit RecentMap(std::size_t capacity) : values_(capacity) {}

  std::shared_ptr<T> find(KeyRef key) { return typed(values_.find(key)); }
  std::shared_ptr<T> add(KeyRef key, std::shared_ptr<T> value, std::size_t weight = 1) {
    return typed(values_.add(key, std::move(value), weight));
  }

 private:
  static std::shared_ptr<T> typed(std::shared_ptr<const void> value) {
    T* const pointer = static_cast<T*>(const_cast<void*>(value.get()));
    return {std::move(value), pointer};
  }

  RecentValues values_;
};

}  // namespace weft::inline WEFT_ABI::detail
