// Buffer and Pending: linear handles to arrays on a device.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <tuple>
#include <utility>

#include "weft/api/array.hpp"
#include "weft/api/device.hpp"

#define WEFT_NEEDS_RVALUE "weft: this call consumes its handle; pass it with std::move."
#define WEFT_PENDING_UNREADABLE "weft: a Pending cannot be read; get its Buffer with synchronize(std::move(pending))."

namespace weft::inline WEFT_ABI {
namespace detail {

/// Owns an array, until it is moved from or consumed.
class Handle {
 public:
  explicit Handle(ArrayRef array) : array_(std::move(array)) {}
  Handle(Handle&&) noexcept = default;
  Handle& operator=(Handle&&) noexcept = default;
  ~Handle() = default;

  [[nodiscard]] const ArrayRef& weft_array() const {
    if (!array_) throw LifetimeError("a Buffer or a Pending was used after it was moved from or consumed");
    return array_;
  }
  ArrayRef weft_take() { return static_cast<void>(weft_array()), std::move(array_); }

 private:
  ArrayRef array_;
};

template <ExtentsType E>
E extents_from_values(const std::vector<std::int64_t>& values) {
  typename E::Values fixed{};
  std::copy(values.begin(), values.end(), fixed.begin());
  return E(fixed);
}

template <class T, class E>
Array<T, E> to_host(const DeviceArray& array, bool sole_owner) {
  await_array(array);
  const E shape = extents_from_values<E>(array.extents);
  const std::vector<std::shared_ptr<std::byte>> fields = download_fields(array, sole_owner);
  if constexpr (Scalar<T>) {
    return {Adopt{}, shape, {fields[0], reinterpret_cast<T*>(fields[0].get())}};
  } else {
    Array<T, E> result(shape);
    std::size_t position = 0;
    for (T& element : result) {
      const std::shared_ptr<std::byte>* field = fields.data();
      for_each_field(element, [&](auto& scalar) {
        std::memcpy(&scalar, (field++)->get() + position * sizeof scalar, sizeof scalar);
      });
      ++position;
    }
    return result;
  }
}

}  // namespace detail

/// An array on a device, whose contents are settled. It cannot be copied, and frees its memory when it ends.
template <class T, ExtentsType E = Dims<1>>
class [[nodiscard]] Buffer : public detail::Handle {
  static_assert(Element<T>, WEFT_UNSUPPORTED_ELEMENT);

 public:
  using value_type = T;
  using extents_type = E;

  Buffer(detail::Adopt, detail::ArrayRef array) : Handle(std::move(array)) {}

  /// Implicit where it only forgets static extents; explicit, and checked, where it claims new ones.
  template <class Other>
    requires(std::constructible_from<E, Other> && !std::same_as<E, Other>)
  explicit(!std::convertible_to<Other, E>) Buffer(Buffer<T, Other>&& other)
      : Handle((static_cast<void>(E(other.extents())), other.weft_take())) {}

  static constexpr std::size_t rank() { return E::rank(); }
  [[nodiscard]] E extents() const { return detail::extents_from_values<E>(weft_array()->extents); }
  [[nodiscard]] std::int64_t extent(std::size_t axis) const { return extents().extent(axis); }
  [[nodiscard]] std::int64_t size() const { return weft_array()->size(); }
  [[nodiscard]] Device device() const { return Device(weft_array()->device); }
};

/// A Buffer that is still being computed. It can be passed to `use`, `synchronize` or `discard`, but not read.
template <class B>
class [[nodiscard]] Pending : public detail::Handle {
 public:
  using value_type = typename B::value_type;
  using extents_type = typename B::extents_type;

  Pending(detail::Adopt, detail::ArrayRef array) : Handle(std::move(array)) {}

  /// Forgets static extents.
  template <std::convertible_to<B> Other>
    requires(!std::same_as<B, Other>)
  Pending(Pending<Other>&& other) : Handle(other.weft_take()) {}

  [[nodiscard]] Device device() const { return Device(weft_array()->device); }
};

namespace detail {

template <class H>
inline constexpr bool is_pending = false;
template <class B>
inline constexpr bool is_pending<Pending<B>> = true;
template <class... H>
inline constexpr bool is_pending<std::tuple<H...>> = (is_pending<H> && ...);

template <class H>
concept AnyHandle = std::derived_from<std::remove_cvref_t<H>, Handle>;

template <class H>
concept AnyPending = is_pending<std::remove_cvref_t<H>>;

template <class H>
constexpr bool consumable() {
  constexpr bool is_rvalue = std::same_as<H, std::remove_cvref_t<H>>;
  static_assert(is_rvalue, WEFT_NEEDS_RVALUE);
  return is_rvalue;
}

template <class B>
B settle(Pending<B> pending) {
  await_array(*pending.weft_array());
  return {Adopt{}, pending.weft_take()};
}

template <class... H>
auto settle(std::tuple<H...> all) {
  return std::apply(
      [](H&... each) { return std::tuple<decltype(settle(std::move(each)))...>{settle(std::move(each))...}; }, all);
}

}  // namespace detail

/// Waits for a Pending, or a tuple of them, and gives the buffers. A fault of the launch, or of one that it used, is
/// thrown here.
template <detail::AnyPending P>
[[nodiscard]] auto synchronize(P&& pending) {
  if constexpr (detail::consumable<P>()) return detail::settle(std::forward<P>(pending));
}

/// Abandons a Pending, or a tuple of them, without waiting. Its memory is reused once the work has run.
template <detail::AnyPending P>
void discard(P&& pending) {
  if constexpr (!detail::consumable<P>()) {
    return;
  } else if constexpr (detail::AnyHandle<P>) {
    pending.weft_take();
  } else {
    std::apply([](auto&... each) { (weft::discard(std::move(each)), ...); }, pending);
  }
}

/// Frees a buffer, behind any queued work that reads it.
template <detail::AnyHandle B>
void release(B&& buffer) {
  static_assert(!detail::AnyPending<B>, "weft: a Pending is given up with discard, and only a Buffer with release.");
  if constexpr (detail::consumable<B>()) buffer.weft_take();
}

/// A copy on the host. The buffer stays as it is.
template <detail::AnyHandle B>
[[nodiscard]] Array<typename B::value_type, typename B::extents_type> download(const B& buffer) {
  static_assert(!detail::AnyPending<B>, WEFT_PENDING_UNREADABLE);
  return detail::to_host<typename B::value_type, typename B::extents_type>(*buffer.weft_array(), false);
}

}  // namespace weft::inline WEFT_ABI
