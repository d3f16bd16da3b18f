// The caller's arrays as the engine sees them: contiguous ranges, strided mdspans and pitched images.
#pragma once

#include <array>
#include <cstddef>
#include <ranges>
#include <span>
#include <type_traits>

#include "weft/api/array.hpp"
#include "weft/engine/host_view.hpp"

namespace weft::inline WEFT_ABI {

/// An image in the caller's memory whose rows are `pitch` bytes apart, which need not be a whole number of elements.
template <class T>
class Pitched {
  static_assert(Element<std::remove_const_t<T>>, WEFT_UNSUPPORTED_ELEMENT);

 public:
  Pitched(T* first, std::int64_t rows, std::int64_t columns, std::int64_t pitch)
      : data_(first), extents_(rows, columns), pitch_(pitch) {
    constexpr auto bytes = std::int64_t{sizeof(T)}, alignment = std::int64_t{alignof(T)};
    if (pitch < 0 || pitch / bytes < columns || pitch % alignment != 0) {
      detail::throw_error<ShapeError>(
          "rows of {} elements of {} bytes cannot be {} bytes apart: the pitch must hold a row, and be a multiple of "
          "{}",
          columns, bytes, pitch, alignment);
    }
    detail::checked_size(std::array{rows, pitch});
  }

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] const Dims<2>& extents() const { return extents_; }
  [[nodiscard]] std::int64_t pitch() const { return pitch_; }

 private:
  T* data_;
  Dims<2> extents_;
  std::int64_t pitch_;
};

namespace detail {

template <Element T>
const ElementLayout& layout_of() {
  // It is never destroyed, since programs may run from other destructors.
  static const ElementLayout* const layout = [] {
    auto* const made = new ElementLayout{sizeof(T), fields_of<T>()};
    const Unconstructed<T> room;
    for_each_field(room.value, [&](const auto& scalar) {
      made->offsets.push_back(reinterpret_cast<std::uintptr_t>(&scalar) - reinterpret_cast<std::uintptr_t>(&room));
    });
    if (std::is_trivially_copy_constructible_v<T> && std::is_trivially_destructible_v<T>)
      made->word = word_for(*made, alignof(T));
    return made;
  }();
  return *layout;
}

/// The engine writes only through the views that it is given as destinations.
template <Element T>
HostView dense_view(const T* data, std::span<const std::int64_t> extents) {
  return {&layout_of<T>(), reinterpret_cast<std::byte*>(const_cast<T*>(data)), {extents.begin(), extents.end()}};
}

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

template <class M>
concept Mdspan = requires(const M& view) {
  view.accessor().access(view.data_handle(), 0);
  view.mapping();
  M::static_extent(0);
};

/// Each element is a plain object, at an address that follows from the strides.
template <class M>
concept StridedMdspan = Mdspan<M> && M::is_always_strided() && std::is_pointer_v<typename M::data_handle_type> &&
    std::same_as<typename M::reference, typename M::element_type&>;

template <class X>
inline constexpr bool is_pitched = false;
template <class T>
inline constexpr bool is_pitched<Pitched<T>> = true;

template <class X>
concept Strided = is_pitched<std::remove_cvref_t<X>> || StridedMdspan<std::remove_cvref_t<X>>;

template <class X>
concept HostMemory = Strided<X> ||(std::ranges::contiguous_range<X>&& std::ranges::sized_range<X>);

template <Mdspan M>
inline constexpr auto mdspan_extents = tabulate<M::rank()>([](std::size_t axis) {
  return M::static_extent(axis) == std::dynamic_extent ? dyn : static_cast<std::int64_t>(M::static_extent(axis));
});

template <Mdspan M>
auto shape_of_view(const M& view) {
  return ExtentsFrom<mdspan_extents<M>>(
      tabulate<M::rank()>([&](std::size_t axis) { return static_cast<std::int64_t>(view.extent(axis)); }));
}

template <class T>
Dims<2> shape_of_view(const Pitched<T>& view) {
  return view.extents();
}

template <std::ranges::contiguous_range R>
auto shape_of_view(R& range) {
  using E = typename ContainerExtents<std::remove_cv_t<R>>::Type;
  E shape;
  if constexpr (requires { shape = range.extents(); }) {
    shape = range.extents();
  } else {
    shape = E(std::ranges::ssize(range));
  }
  if (shape.size() != std::ranges::ssize(range))
    detail::throw_error<LifetimeError>("an Array was used after it was moved from");
  return shape;
}

template <HostMemory X>
auto* first_element(X& memory) {
  if constexpr (Mdspan<std::remove_const_t<X>>) {
    return memory.data_handle();
  } else if constexpr (Strided<X>) {
    return memory.data();
  } else {
    return std::ranges::data(memory);
  }
}

/// It is const if the elements are.
template <HostMemory X>
using ViewedElement = std::remove_pointer_t<decltype(first_element(std::declval<X&>()))>;

template <HostMemory X>
using ViewedExtents = decltype(shape_of_view(std::declval<X&>()));

template <HostMemory X>
HostView view_of(X& memory) {
  using Plain = std::remove_const_t<X>;
  constexpr auto bytes = std::int64_t{sizeof(ViewedElement<X>)};
  const auto shape = shape_of_view(memory);
  HostView view = dense_view(first_element(memory), shape.values());
  if constexpr (is_pitched<Plain>) {
    view.spacing = Spacing::pitched;
    view.strides = {memory.pitch(), bytes};
  } else if constexpr (!Strided<X>) {
    view.takes_any_shape = !requires { memory.extents(); };
  } else if constexpr (Plain::rank() != 0) {
    if (shape.size() == 0) return view;
    const typename Plain::index_type origin[Plain::rank()]{};
    view.data += bytes * static_cast<std::int64_t>(std::apply(memory.mapping(), std::to_array(origin)));
    ArrayExtents strides(Plain::rank());
    bool is_dense = true;
    std::int64_t packed = bytes;
    for (std::size_t axis = Plain::rank(); axis-- > 0; packed *= shape.extent(axis)) {
      strides[axis] = bytes * static_cast<std::int64_t>(memory.stride(axis));
      is_dense = is_dense && strides[axis] == packed;
      if (strides[axis] < 0) detail::throw_error<ShapeError>("an mdspan has a negative stride on axis {}", axis);
    }
    if (is_dense) return view;
    view.spacing = strides.back() == bytes ? Spacing::pitched : Spacing::scattered;
    view.strides = std::move(strides);
  }
  return view;
}

template <Compound T>
void split_elements(const void* elements, std::int64_t count, std::span<std::byte* const> fields) {
  split_fields(dense_view(static_cast<const T*>(elements), {&count, 1}), fields);
}

template <Element T>
HostData host_data(const T* elements, std::int64_t count, std::shared_ptr<const void> owner = {}) {
  HostData data{elements, count, nullptr, std::move(owner)};
  if constexpr (Compound<T>) data.split = split_elements<T>;
  return data;
}

/// Adds the view that takes an array of `T` and `E`.
template <class T, class E, class D>
void add_destination(HostViews& views, D&& destination) {
  static_assert(HostMemory<D>, "weft: a destination must be a contiguous range, a strided mdspan or a Pitched.");
  using Memory = std::remove_reference_t<D>;
  static_assert(!std::is_const_v<ViewedElement<Memory>>, "weft: a destination's elements must not be const.");
  static_assert(Strided<D> || std::ranges::borrowed_range<D>, "weft: a temporary container cannot be a destination.");
  require_same_element<T, ViewedElement<Memory>>();
  if constexpr (requires { destination.extents(); }) static_assert(ExtentsType<Merged<E, ViewedExtents<Memory>>>);
  if constexpr (requires { destination.is_unique(); }) {
    if (!destination.is_unique()) detail::throw_error<ShapeError>("a destination has several indices for one element");
  }
  views.push_back(view_of(destination));
}

}  // namespace detail
}  // namespace weft::inline WEFT_ABI
