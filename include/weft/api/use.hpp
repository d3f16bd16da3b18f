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

/// Whether a copy of a range is known to have elements of its own. Many libraries' spans do not declare themselves
/// views.
template <class R>
inline constexpr bool owns_elements = is_std_array<R> || requires {
  typename R::allocator_type;
};
template <class T, class E>
inline constexpr bool owns_elements<Array<T, E>> = true;

template <std::ranges::contiguous_range R>
auto use_contiguous(R& range, std::shared_ptr<const void> owner) {
  using T = std::ranges::range_value_t<R>;
  const auto shape = shape_of_view(range);
  auto input = std::make_shared<Input>();
  input->host = host_data(std::ranges::data(range), std::ranges::ssize(range), std::move(owner));
  return Acc<T, ViewedExtents<R>>(Adopt{}, make_source(fields_of<T>(), to_shape(shape).extents, std::move(input)));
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

template <HostMemory X>
auto borrow_in_place(X& memory) {
  const NodeRef array = borrow_view(view_of(memory), to_shape(shape_of_view(memory)).extents);
  return Acc<std::remove_const_t<ViewedElement<X>>, ViewedExtents<X>>(Adopt{}, array);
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
  using T = std::ranges::range_value_t<R>;
  if constexpr (detail::HostMemory<R> && detail::Compound<T> && Element<T>) {
    if (detail::layout_of<T>().word && detail::ViewedExtents<R>::rank() < detail::max_rank)
      return detail::borrow_in_place(data);
  }
  return detail::use_range<true>(std::forward<R>(data));
}

/// The same for a strided mdspan or a pitched image.
template <detail::Strided X>
  requires(!std::ranges::input_range<X>)
auto borrow(const X& view) {
  if (!detail::layout_of<std::remove_const_t<detail::ViewedElement<const X>>>().word ||
      detail::ViewedExtents<const X>::rank() == detail::max_rank) {
    detail::throw_error<LimitError>(
        "a strided view can be borrowed only if it has fewer than {} axes, and its elements are plain structs of at "
        "most "
        "{} aligned words; copy it with use",
        detail::max_rank, detail::ElementLayout::most_words);
  }
  return detail::borrow_in_place(view);
}

template <std::ranges::input_range R, detail::ShapeLike S>
auto borrow(R&& data, const S& shape, const detail::CallSite& where = {}) {
  return weft::reshape(weft::borrow(std::forward<R>(data)), shape, where);
}

}  // namespace weft::inline WEFT_ABI

#ifndef WEFT_COMPILED
#include "weft/api/use.ipp"
#endif
