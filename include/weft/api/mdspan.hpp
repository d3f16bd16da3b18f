// Any mdspan, of any layout, as data in and out: the standard one, libcu++'s or Kokkos's.
#pragma once

#include <array>
#include <ranges>
#include <tuple>

#include "weft/api/run.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

/// Calls `f` with each element, in row-major order.
template <Mdspan M, class F, class... I>
void for_each_element(const M& view, const F& f, I... outer) {
  if constexpr (sizeof...(I) == M::rank()) {
    f(view.accessor().access(view.data_handle(), static_cast<std::size_t>(view.mapping()(outer...))));
  } else {
    for (typename M::index_type k = 0; k != view.extent(sizeof...(I)); ++k) for_each_element(view, f, outer..., k);
  }
}

template <Mdspan M>
auto to_array(const M& view) {
  Array<typename M::value_type, decltype(shape_of_view(view))> copy(shape_of_view(view));
  auto* next = copy.data();
  for_each_element(view, [&](const auto& element) { *next++ = element; });
  return copy;
}

}  // namespace detail

/// The elements are copied, and static extents stay static.
template <detail::Mdspan M>
auto use(const M& view) {
  return weft::use(detail::to_array(view));
}

template <detail::Destination W, detail::Mdspan M>
[[nodiscard]] auto upload(const W& to, const M& view) {
  return weft::upload(to, detail::to_array(view));
}

/// Copies an array into an mdspan of the same shape.
template <class T, class E, detail::Mdspan M>
void copy_into(const Array<T, E>& array, const M& view) {
  detail::require_same_element<T, typename M::value_type>();
  const auto shape = detail::shape_of_view(view);
  static_assert(ExtentsType<detail::Merged<E, std::remove_const_t<decltype(shape)>>>);
  if (!std::ranges::equal(shape.values(), array.extents().values()) || shape.size() != array.size())
    detail::throw_error<ShapeError>("cannot copy {} into {}", detail::format_shape(array.extents().values()),
                                    detail::format_shape(shape.values()));
  const T* next = array.data();
  detail::for_each_element(view, [&](auto&& element) { element = *next++; });
}

}  // namespace weft::inline WEFT_ABI
