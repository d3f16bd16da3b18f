// Shapes whose extents are known at compile time, at run time, or some of each.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "weft/core/error.hpp"
#include "weft/core/limits.hpp"

namespace weft::inline WEFT_ABI {

/// Marks an extent that is known only at run time.
inline constexpr std::int64_t dyn = -1;

namespace detail {

template <std::integral T>
std::string format_list(std::span<const T> values) {
  std::string text = "[";
  for (const T& value : values) text += format_text("{}{}", &value == values.data() ? "" : ", ", value);
  return text + "]";
}

WEFT_API std::string format_shape(std::span<const std::int64_t> extents);

/// The number of elements of an array of these extents, which must be non-negative and within the limit.
WEFT_API std::int64_t checked_size(std::span<const std::int64_t> extents);

}  // namespace detail

/// The extents of a row-major array. Each of `Static` is a size or `dyn`.
template <std::int64_t... Static>
class Extents {
  static_assert(sizeof...(Static) <= detail::max_rank, "weft: an array has at most 8 axes.");
  static_assert(((Static >= dyn) && ...), "weft: a static extent cannot be negative.");

 public:
  using Values = std::array<std::int64_t, sizeof...(Static)>;

  static constexpr std::size_t rank() { return sizeof...(Static); }
  static constexpr std::int64_t static_extent(std::size_t axis) { return Values{Static...}[axis]; }
  /// The number of elements, or `dyn`.
  static constexpr std::int64_t static_size() {
    return ((Static == dyn) || ...) ? dyn : (1 * ... * (Static == dyn ? 1 : Static));
  }

  /// Run-time extents are 0.
  constexpr Extents() = default;

  /// One value an axis; those of static axes must match.
  explicit Extents(const Values& values) : values_(values) {
    detail::checked_size(values_);
    for (std::size_t axis = 0; axis != rank(); ++axis) {
      if (static_extent(axis) != dyn && static_extent(axis) != values_[axis]) {
        detail::throw_error<ShapeError>("extents {} do not match the static extent {} of axis {}",
                                        detail::format_shape(values_), static_extent(axis), axis);
      }
    }
  }

  template <std::integral... I>
    requires(sizeof...(I) == rank() && rank() > 0)
  explicit Extents(I... values) : Extents(Values{static_cast<std::int64_t>(values)...}) {}

  /// Implicit where it only forgets static extents; explicit, and checked, where it claims new ones.
  template <std::int64_t... Other>
    requires(sizeof...(Other) == rank() && ((Static == dyn || Other == dyn || Static == Other) && ...))
  explicit(((Static != dyn && Other == dyn) || ...)) Extents(const Extents<Other...>& other)
      : Extents(other.values()) {}

  [[nodiscard]] std::int64_t extent(std::size_t axis) const {
    if (axis >= rank()) detail::throw_error<IndexError>("an array of rank {} has no axis {}", rank(), axis);
    return values_[axis];
  }

  [[nodiscard]] constexpr std::int64_t size() const {
    std::int64_t product = 1;
    for (const std::int64_t extent : values_) product *= extent;
    return product;
  }

  [[nodiscard]] constexpr const Values& values() const { return values_; }

  template <std::int64_t... Other>
    requires(sizeof...(Other) == rank())
  constexpr bool operator==(const Extents<Other...>& other) const { return values_ == other.values(); }

 private:
  Values values_{(Static == dyn ? 0 : Static)...};
};

namespace detail {

template <class>
inline constexpr bool is_extents = false;
template <std::int64_t... Static>
inline constexpr bool is_extents<Extents<Static...>> = true;

/// A class, since nvcc would print a decltype back into users' declarations, where its operands have no names.
template <auto Values, class Axes>
struct Spread;
template <auto Values, std::size_t... Axis>
struct Spread<Values, std::index_sequence<Axis...>> {
  using Type = Extents<Values[Axis]...>;
};

/// The Extents type for an array of static extents: how operations compute the types of their results.
template <auto Values>
using ExtentsFrom = typename Spread<Values, std::make_index_sequence<Values.size()>>::Type;

template <std::size_t Rank, class F>
constexpr std::array<std::int64_t, Rank> tabulate(F extent_of_axis) {
  std::array<std::int64_t, Rank> values{};
  for (std::size_t axis = 0; axis != Rank; ++axis) values[axis] = extent_of_axis(axis);
  return values;
}

template <std::size_t Rank>
inline constexpr auto all_dynamic = tabulate<Rank>([](std::size_t) { return dyn; });

}  // namespace detail

/// Any `Extents<...>`.
template <class E>
concept ExtentsType = detail::is_extents<E>;

/// `Rank` run-time extents.
template <std::size_t Rank>
using Dims = detail::ExtentsFrom<detail::all_dynamic<Rank>>;

}  // namespace weft::inline WEFT_ABI

#ifndef WEFT_COMPILED
#include "weft/core/extents.ipp"
#endif
