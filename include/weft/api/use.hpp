// `use`: data enters the language.
#pragma once

#include <array>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <span>
#include <utility>

#include "weft/api/buffer.hpp"
#include "weft/lang/layout.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

/// The extents that a container has by its type alone.
template <class R>
struct ContainerExtents {
  using Type = Dims<1>;
};
template <class T, std::size_t N>
struct ContainerExtents<std::array<T, N>> {
  using Type = Extents<static_cast<std::int64_t>(N)>;
};
template <class T, std::size_t N>
struct ContainerExtents<T[N]> : ContainerExtents<std::array<T, N>> {};
template <class T, std::size_t N>
  requires(N != std::dynamic_extent)
struct ContainerExtents<std::span<T, N>> : ContainerExtents<std::array<T, N>> {};
template <class T, class E>
struct ContainerExtents<Array<T, E>> {
  using Type = E;
};

/// Whether a copy of a range is known to have elements of its own. Many libraries' spans do not declare themselves
/// views.
template <class R>
inline constexpr bool owns_elements = is_std_array<R> || requires {
  typename R::allocator_type;
};
template <class T, class E>
inline constexpr bool owns_elements<Array<T, E>> = true;

template <Compound T>
void split_elements(const void* elements, std::int64_t count, std::span<std::byte* const> fields) {
  for (std::size_t position = 0; position != static_cast<std::size_t>(count); ++position) {
    std::byte* const* field = fields.data();
    for_each_field(static_cast<const T*>(elements)[position], [&](const auto& scalar) {
      std::memcpy(*field++ + position * sizeof scalar, &scalar, sizeof scalar);
    });
  }
}

template <std::ranges::contiguous_range R>
auto use_contiguous(R& range, std::shared_ptr<const void> owner) {
  using T = std::ranges::range_value_t<R>;
  using E = typename ContainerExtents<std::remove_cv_t<R>>::Type;
  auto input = std::make_shared<Input>();
  input->host = {std::ranges::data(range), std::ranges::ssize(range), nullptr, std::move(owner)};
  if constexpr (Compound<T>) input->host.split = split_elements<T>;
  E shape;
  if constexpr (requires { shape = range.extents(); }) {
    shape = range.extents();
  } else {
    shape = E(input->host.count);
  }
  if (shape.size() != input->host.count)
    detail::throw_error<LifetimeError>("an Array was used after it was moved from");
  return Acc<T, E>(Adopt{}, make_source(fields_of<T>(), to_shape(shape).extents, std::move(input)));
}

/// With `Borrow`, a contiguous container is not copied, and must outlive the launch.
template <bool Borrow, std::ranges::input_range R>
auto use_range(R&& range) {
  using Plain = std::remove_cvref_t<R>;
  using T = std::ranges::range_value_t<R>;
  static_assert(Element<T>, WEFT_UNSUPPORTED_ELEMENT);
  if constexpr (!Element<T>) {
    return Acc<int>(Adopt{}, {});
  } else if constexpr (std::ranges::contiguous_range<R> && Borrow) {
    return use_contiguous(range, nullptr);
  } else if constexpr (std::ranges::contiguous_range<R> && owns_elements<Plain>) {
    const auto kept = std::make_shared<const Plain>(std::forward<R>(range));
    return use_contiguous(*kept, kept);
  } else {
    std::vector<T> copied;
    if constexpr (std::ranges::contiguous_range<R>) {
      copied.assign(std::ranges::data(range), std::ranges::data(range) + std::ranges::size(range));
    } else {
      std::ranges::copy(range, std::back_inserter(copied));
    }
    using E = typename ContainerExtents<Plain>::Type;
    if constexpr (std::same_as<T, bool>) {
      return use_range<false>(Array<T, E>(E(copied.size()), copied));
    } else {
      const auto kept = std::make_shared<const std::vector<T>>(std::move(copied));
      std::span<const T, E::static_size() == dyn ? std::dynamic_extent : static_cast<std::size_t>(E::static_size())>
          view(*kept);
      return use_contiguous(view, kept);
    }
  }
}

WEFT_API NodeRef use_device_array(ArrayRef array, bool consume, std::span<const std::int64_t> static_extents);

}  // namespace detail

/// Host data. A container is copied or moved in, and the elements of a span or any other range are copied.
template <std::ranges::input_range R>
auto use(R&& data) {
  return detail::use_range<false>(std::forward<R>(data));
}

template <class T>
Acc<T> use(std::initializer_list<T> data) {
  return detail::use_range<false>(data);
}

/// A Buffer or a Pending: borrowed, or consumed if it is moved in.
template <detail::AnyHandle H>
auto use(H&& handle WEFT_NEEDS_LIVE WEFT_MAKES_LIVE) {
  using Plain = std::remove_cvref_t<H>;
  using Result = Acc<typename Plain::value_type, typename Plain::extents_type>;
  if constexpr (std::same_as<H, Plain>) {
    return Result(detail::Adopt{}, detail::use_device_array(handle.weft_take(), true,
                                                            detail::static_extents<typename Plain::extents_type>));
  } else {
    return Result(detail::Adopt{}, detail::use_device_array(handle.weft_array(), false,
                                                            detail::static_extents<typename Plain::extents_type>));
  }
}

/// The same data in row-major order under another shape.
template <class D, detail::ShapeLike S>
  requires std::ranges::input_range<D> || detail::AnyHandle<D>
auto use(D&& data WEFT_MAKES_LIVE, const S& shape, const detail::CallSite& where = {}) {
  return weft::reshape(weft::use(std::forward<D>(data)), shape, where);
}

template <class T, detail::ShapeLike S>
auto use(std::initializer_list<T> data, const S& shape, const detail::CallSite& where = {}) {
  return weft::reshape(weft::use(data), shape, where);
}

/// Contiguous host data that is not copied. Each launch reads it, so it must live until the last `run` or `launch` of
/// the expression returns.
template <std::ranges::input_range R>
auto borrow(R&& data) {
  static_assert(std::ranges::contiguous_range<R> && std::ranges::borrowed_range<R>,
                "weft: borrow needs a span, or a contiguous container that is not a temporary; use takes any range.");
  return detail::use_range<true>(std::forward<R>(data));
}

template <std::ranges::input_range R, detail::ShapeLike S>
auto borrow(R&& data, const S& shape, const detail::CallSite& where = {}) {
  return weft::reshape(weft::borrow(std::forward<R>(data)), shape, where);
}

}  // namespace weft::inline WEFT_ABI

#ifndef WEFT_COMPILED
#include "weft/api/use.ipp"
#endif
