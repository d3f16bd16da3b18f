// Array<T, E>: elements on the host.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <new>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "weft/core/report.hpp"
#include "weft/lang/acc.hpp"

namespace weft::inline WEFT_ABI {

/// A row-major array on the host. It is a value, and a contiguous range.
template <class T, ExtentsType E = Dims<1>>
class Array {
  static_assert(Element<T>, WEFT_UNSUPPORTED_ELEMENT);
  using Storage = std::shared_ptr<T[]>;  // a vector of bool is not contiguous

 public:
  using value_type = T;
  using extents_type = E;

  Array() : Array(E()) {}
  /// Zeros.
  explicit Array(const E& shape)
      : extents_(shape), elements_(new (std::nothrow) T[static_cast<std::size_t>(shape.size())]()) {
    if (!elements_)
      detail::throw_error<OutOfMemory>("the host has no room for an array of {} elements of {} bytes", shape.size(),
                                       sizeof(T));
  }

  template <std::ranges::sized_range R = std::initializer_list<T>>
  Array(const E& shape, const R& elements) : Array(shape) {
    if (std::ranges::ssize(elements) != size()) {
      detail::throw_error<ShapeError>("extents {} need {} elements, but {} were given",
                                      detail::format_shape(shape.values()), size(), std::ranges::size(elements));
    }
    std::copy(std::ranges::begin(elements), std::ranges::end(elements), begin());
  }

  Array(detail::Adopt, const E& shape, Storage elements) : extents_(shape), elements_(std::move(elements)) {}

  /// Forgets static extents.
  template <std::convertible_to<E> Other>
  Array(Array<T, Other> other) : extents_(other.extents()), elements_(std::move(other.elements_)) {}

  Array(const Array& other) : Array(other.extents_) { std::copy(other.begin(), other.end(), begin()); }
  Array(Array&& other) noexcept : extents_(std::exchange(other.extents_, E())), elements_(std::move(other.elements_)) {}
  Array& operator=(Array other) noexcept {
    std::swap(extents_, other.extents_);
    std::swap(elements_, other.elements_);
    return *this;
  }
  ~Array() = default;

  static constexpr std::size_t rank() { return E::rank(); }
  [[nodiscard]] const E& extents() const { return extents_; }
  [[nodiscard]] std::int64_t extent(std::size_t axis) const { return extents_.extent(axis); }
  [[nodiscard]] std::int64_t size() const { return elements_ ? extents_.size() : 0; }
  [[nodiscard]] bool empty() const { return size() == 0; }

  T* data() { return elements_.get(); }
  T* begin() { return data(); }
  T* end() { return data() + size(); }
  [[nodiscard]] const T* data() const { return elements_.get(); }
  [[nodiscard]] const T* begin() const { return data(); }
  [[nodiscard]] const T* end() const { return data() + size(); }

  /// Checked.
  template <std::integral... I>
  T& operator()(I... index) {
    return data()[position(index...)];
  }
  template <std::integral... I>
  const T& operator()(I... index) const {
    return data()[position(index...)];
  }

  [[nodiscard]] T value() const {
    static_assert(rank() == 0, "weft: value() needs an array of rank 0.");
    return (*this)();
  }

  [[nodiscard]] std::vector<T> to_vector() const { return std::vector<T>(begin(), end()); }

  template <class Other>
    requires(Other::rank() == E::rank())
  bool operator==(const Array<T, Other>& other) const {
    return extents_ == other.extents() && std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  template <class, ExtentsType>
  friend class Array;

  template <class... I>
  [[nodiscard]] std::int64_t position(I... each) const {
    static_assert(sizeof...(I) == rank(), WEFT_INDEX_MISMATCH);
    if (!elements_) detail::throw_error<LifetimeError>("an Array was used after it was moved from");
    const std::array<std::int64_t, sizeof...(I)> index{static_cast<std::int64_t>(each)...};
    std::int64_t at = 0;
    for (std::size_t k = 0; k != index.size(); ++k) {
      if (index[k] < 0 || index[k] >= extents_.values()[k])
        detail::throw_error<IndexError>("index {} is outside extents {}", detail::format_shape(index),
                                        detail::format_shape(extents_.values()));
      at = at * extents_.values()[k] + index[k];
    }
    return at;
  }

  E extents_;
  Storage elements_;
};

}  // namespace weft::inline WEFT_ABI
