// The engine's sequence container.
//
// It differs from std::vector in two ways. It can hold a few elements inside itself, so that a launch need not
// allocate. And each use instantiates about a fifth as many functions, which is what the build time of a header-only
// program mostly consists of.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

#include "weft/core/error.hpp"

namespace weft::inline WEFT_ABI::detail {

template <class T, std::size_t Count>
struct InlineStorage {
  alignas(T) unsigned char bytes[Count * sizeof(T)];  // NOLINT(bugprone-sizeof-expression)
};

template <class T>
struct InlineStorage<T, 0> {};

[[gnu::noinline]] inline void* allocate_elements(std::size_t count, std::size_t bytes_each) {
  if (count > (~std::size_t{0} >> 1) / bytes_each) throw std::bad_alloc();
  return ::operator new(count* bytes_each);
}

/// Elements must not throw when they are moved. With no inline elements, `T` may be incomplete where the vector is
/// declared. Whatever adds an element invalidates pointers to the others.
template <class T, std::size_t Inline = 0>
class SmallVector {
 public:
  using value_type = T;

  [[gnu::always_inline]] SmallVector() noexcept {
    if constexpr (Inline != 0) data_ = reinterpret_cast<T*>(storage_.bytes);
  }
  explicit SmallVector(std::size_t count) : SmallVector() { resize(count); }
  SmallVector(std::size_t count, const T& value) : SmallVector() { assign(count, value); }
  SmallVector(std::initializer_list<T> items) : SmallVector() { append(items.begin(), items.size()); }
  SmallVector(const SmallVector& other) : SmallVector() { append(other.data_, other.size_); }
  SmallVector(SmallVector&& other) noexcept : SmallVector() { take(other); }

  template <class Iterator>
    requires(!std::is_integral_v<Iterator>)
  SmallVector(Iterator first, Iterator last) : SmallVector() {
    for (; first != last; ++first) push_back(*first);
  }

  SmallVector& operator=(SmallVector other) noexcept {
    destroy();
    data_ = nullptr;
    if constexpr (Inline != 0) data_ = reinterpret_cast<T*>(storage_.bytes);
    capacity_ = Inline;
    take(other);
    return *this;
  }

  [[gnu::always_inline]] ~SmallVector() {
    if constexpr (!std::is_trivially_destructible_v<T>) {
      destroy();
    } else if (Inline == 0 || capacity_ != Inline) {
      ::operator delete(data_);
    }
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

  T* data() { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  T& front() { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  T& operator[](std::size_t position) { return data_[position]; }

  [[nodiscard]] const T* data() const { return data_; }
  [[nodiscard]] const T* begin() const { return data_; }
  [[nodiscard]] const T* end() const { return data_ + size_; }
  [[nodiscard]] const T& front() const { return data_[0]; }
  [[nodiscard]] const T& back() const { return data_[size_ - 1]; }
  const T& operator[](std::size_t position) const { return data_[position]; }

  [[nodiscard]] const T& at(std::size_t position) const {
    ensure(position < size_, "a position is past the end of a list");
    return data_[position];
  }

  T& push_back(T value) {
    if (size_ == capacity_) reserve(2 * size_ + 4);
    return *::new (static_cast<void*>(data_ + size_++)) T(static_cast<T&&>(value));
  }

  void pop_back() { data_[--size_].~T(); }
  void clear() { truncate(0); }

  /// `items` must not be part of this vector.
  WEFT_LIGHTLY_OPTIMISED [[gnu::noinline]] void append(const T* items, std::size_t count) {
    if (size_ + count > capacity_) reserve(2 * size_ + count);
    for (std::size_t k = 0; k != count; ++k, ++size_) ::new (static_cast<void*>(data_ + size_)) T(items[k]);
  }

  template <class Items>
  void append(const Items& items) {
    append(items.data(), items.size());
  }

  WEFT_LIGHTLY_OPTIMISED [[gnu::noinline]] void assign(std::size_t count, const T& value) {
    truncate(0);
    reserve(count);
    for (; size_ != count; ++size_) ::new (static_cast<void*>(data_ + size_)) T(value);
  }

  WEFT_LIGHTLY_OPTIMISED [[gnu::noinline]] void resize(std::size_t count) {
    truncate(count);
    reserve(count);
    for (; size_ != count; ++size_) ::new (static_cast<void*>(data_ + size_)) T();
  }

  WEFT_LIGHTLY_OPTIMISED [[gnu::noinline]] void reserve(std::size_t count) {
    if (count <= capacity_) return;
    T* const fresh = static_cast<T*>(allocate_elements(count, sizeof(T)));  // NOLINT(bugprone-sizeof-expression)
    if constexpr (!std::is_trivially_copyable_v<T>) {
      relocate(data_, size_, fresh);
    } else if (size_ != 0) {
      std::memcpy(static_cast<void*>(fresh), data_, size_ * sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    }
    if (capacity_ != Inline) ::operator delete(data_);
    data_ = fresh;
    capacity_ = count;
  }

  /// Drops all but the first `count` elements.
  [[gnu::always_inline]] void truncate(std::size_t count) {
    while (size_ > count) data_[--size_].~T();
  }

  void insert(std::size_t position, T value) {
    push_back(static_cast<T&&>(value));
    for (std::size_t k = size_ - 1; k != position; --k) std::swap(data_[k], data_[k - 1]);
  }

  void erase(std::size_t position) {
    for (; position + 1 != size_; ++position) data_[position] = static_cast<T&&>(data_[position + 1]);
    pop_back();
  }

  /// Calls `is_dropped` once on each element, in order.
  template <class Predicate>
  [[gnu::always_inline]] void erase_if(Predicate is_dropped) {
    std::size_t kept = 0;
    for (std::size_t k = 0; k != size_; ++k) {
      if (is_dropped(data_[k])) continue;
      if (kept != k) data_[kept] = static_cast<T&&>(data_[k]);
      ++kept;
    }
    truncate(kept);
  }

  /// The first element for which `matches` holds, or null.
  template <class Predicate>
  [[nodiscard, gnu::always_inline]] const T* find_if(Predicate matches) const {
    for (std::size_t k = 0; k != size_; ++k) {
      if (matches(data_[k])) return data_ + k;
    }
    return nullptr;
  }

  template <class Predicate>
  [[nodiscard, gnu::always_inline]] bool any(Predicate holds) const {
    for (std::size_t k = 0; k != size_; ++k) {
      if (holds(data_[k])) return true;
    }
    return false;
  }

  template <class Predicate>
  [[nodiscard, gnu::always_inline]] bool all(Predicate holds) const {
    for (std::size_t k = 0; k != size_; ++k) {
      if (!holds(data_[k])) return false;
    }
    return true;
  }

  /// The position of the first element that equals `value`, or else the size.
  [[nodiscard]] std::size_t index_of(const T& value) const {
    std::size_t position = 0;
    while (position != size_ && !(data_[position] == value)) ++position;
    return position;
  }

  [[nodiscard]] bool contains(const T& value) const { return index_of(value) != size_; }

  bool operator==(const SmallVector& other) const {
    if (size_ != other.size_) return false;
    for (std::size_t k = 0; k != size_; ++k) {
      if (!(data_[k] == other.data_[k])) return false;
    }
    return true;
  }

 private:
  [[gnu::always_inline]] static void relocate(T* from, std::size_t count, T* to) noexcept {
    for (std::size_t k = 0; k != count; ++k) {
      ::new (static_cast<void*>(to + k)) T(static_cast<T&&>(from[k]));
      from[k].~T();
    }
  }

  /// This vector must hold nothing, and have no memory on the heap.
  void take(SmallVector& other) noexcept {
    size_ = other.size_;
    other.size_ = 0;
    if constexpr (Inline != 0) {
      if (other.capacity_ == Inline) return take_inline(other);
    }
    T* const empty = Inline == 0 ? nullptr : reinterpret_cast<T*>(&other.storage_);
    data_ = other.data_;
    capacity_ = other.capacity_;
    other.data_ = empty;
    other.capacity_ = Inline;
  }

  WEFT_LIGHTLY_OPTIMISED [[gnu::noinline]] void take_inline(SmallVector& other) noexcept {
    relocate(other.data_, size_, data_);
  }

  WEFT_LIGHTLY_OPTIMISED [[gnu::noinline]] void destroy() noexcept {
    truncate(0);
    if (capacity_ != Inline) ::operator delete(data_);
  }

  T* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = Inline;
  [[no_unique_address]] InlineStorage<T, Inline> storage_;
};

/// A vector whose positions are of an enumeration of their own, so that a number of another kind cannot index it.
template <class Index, class T, std::size_t Inline = 0>
  requires std::is_enum_v<Index>
class IndexedVector {
 public:
  IndexedVector() = default;
  explicit IndexedVector(std::size_t count) : items_(count) {}

  [[nodiscard]] std::size_t size() const { return items_.size(); }
  T& operator[](Index index) { return items_[static_cast<std::size_t>(index)]; }
  const T& operator[](Index index) const { return items_[static_cast<std::size_t>(index)]; }

  Index add(T item) {
    items_.push_back(static_cast<T&&>(item));
    return static_cast<Index>(items_.size() - 1);
  }

 private:
  SmallVector<T, Inline> items_;
};

}  // namespace weft::inline WEFT_ABI::detail
