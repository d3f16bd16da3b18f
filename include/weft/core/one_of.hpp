// The engine's tagged union.
//
// std::variant instantiates about sixty functions for each alternative, which for the steps and the patterns of a plan
// came to a sixth of all the functions that a header-only program compiles. This one instantiates two or three.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Holds a value of exactly one of these types, by default of the first. They must not throw when they are moved.
template <class First, class... Others>
class OneOf {
  template <class T>
  static constexpr bool is_alternative = (std::is_same_v<T, First> || ... || std::is_same_v<T, Others>);

 public:
  OneOf() { ::new (static_cast<void*>(bytes_)) First(); }

  template <class T>
    requires is_alternative<T> OneOf(T value)
  noexcept : index_(index_of<T>) { ::new (static_cast<void*>(bytes_)) T(static_cast<T&&>(value)); }

  [[gnu::noinline]] OneOf(const OneOf& other) : index_(other.index_) {
    other.visit([this]<class T>(const T& value) { ::new (static_cast<void*>(bytes_)) T(value); });
  }

  OneOf(OneOf&& other) noexcept { take(other); }

  OneOf& operator=(OneOf other) noexcept {
    destroy();
    take(other);
    return *this;
  }

  ~OneOf() { destroy(); }

  /// The position of the value's type among the alternatives.
  [[nodiscard]] std::size_t index() const { return index_; }

  /// The value, or null if it has another type.
  template <class T>
    requires is_alternative<T>
  [[nodiscard]] T* get_if() { return index_ == index_of<T> ? reinterpret_cast<T*>(bytes_) : nullptr; }

  template <class T>
    requires is_alternative<T>
  [[nodiscard]] const T* get_if() const { return index_ == index_of<T> ? reinterpret_cast<const T*>(bytes_) : nullptr; }

  /// Calls `visitor` on the value. It must give one type for all alternatives.
  template <class Visitor>
  auto visit(const Visitor& visitor) {
    return visit_among<Visitor, First, Others...>(visitor, index_, bytes_);
  }

  template <class Visitor>
  auto visit(const Visitor& visitor) const {
    return visit_among<Visitor, const First, const Others...>(visitor, index_, const_cast<unsigned char*>(bytes_));
  }

 private:
  template <class T>
  static constexpr std::uint8_t index_of = [] {
    std::uint8_t index = 0;
    static_cast<void>((std::is_same_v<T, First> || ... || (++index, std::is_same_v<T, Others>)));
    return index;
  }();

  static constexpr std::size_t largest_size = [] {
    std::size_t size = sizeof(First);
    ((size = sizeof(Others) > size ? sizeof(Others) : size), ...);
    return size;
  }();

  template <class Visitor, class T, class... Rest>
  [[gnu::always_inline]] static auto visit_among(const Visitor& visitor, std::size_t index, void* value) {
    if constexpr (sizeof...(Rest) != 0) {
      if (index != 0) return visit_among<Visitor, Rest...>(visitor, index - 1, value);
    }
    return visitor(*static_cast<T*>(value));
  }

  /// This must hold no value.
  [[gnu::noinline]] void take(OneOf& other) noexcept {
    index_ = other.index_;
    other.visit([this]<class T>(T& value) { ::new (static_cast<void*>(bytes_)) T(static_cast<T&&>(value)); });
  }

  [[gnu::noinline]] void destroy() noexcept {
    visit([]<class T>(T& value) { value.~T(); });
  }

  alignas(First) alignas(Others...) unsigned char bytes_[largest_size];
  std::uint8_t index_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
