// Buffer and Pending: linear handles to arrays on a device.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <ranges>
#include <tuple>
#include <utility>
#include <vector>

#include "weft/api/array.hpp"
#include "weft/api/device.hpp"
#include "weft/api/host_memory.hpp"

#define WEFT_NEEDS_RVALUE "weft: this call consumes its handle; pass it with std::move."
#define WEFT_PENDING_UNREADABLE "weft: a Pending cannot be read; get its Buffer with synchronize(std::move(pending))."

// Clang's -Wconsumed follows these, and warns of a handle that is used after it was moved from.
#ifdef __clang__
#define WEFT_TYPESTATE(...) __attribute__((__VA_ARGS__))
#else
#define WEFT_TYPESTATE(...)
#endif
#define WEFT_LINEAR WEFT_TYPESTATE(consumable(unconsumed))
#define WEFT_MAKES_LIVE WEFT_TYPESTATE(return_typestate(unconsumed))
#define WEFT_NEEDS_LIVE WEFT_TYPESTATE(param_typestate(unconsumed))
#define WEFT_WHILE_LIVE WEFT_TYPESTATE(callable_when("unconsumed", "unknown"))

namespace weft::inline WEFT_ABI {
namespace detail {

/// Owns an array, until it is moved from or consumed.
class Handle {
 public:
  explicit Handle(ArrayRef array) : array_(std::move(array)) {}
  Handle(Handle&&) noexcept = default;
  Handle& operator=(Handle&& other) noexcept {
    const Handle dropped(std::exchange(array_, std::exchange(other.array_, nullptr)));
    return *this;
  }
  ~Handle() {
    if (array_) note_dropped(*array_);
  }

  [[nodiscard]] const ArrayRef& weft_array() const {
    if (!array_)
      detail::throw_error<LifetimeError>("a Buffer or a Pending was used after it was moved from or consumed");
    return array_;
  }
  ArrayRef weft_take() { return static_cast<void>(weft_array()), std::move(array_); }

 private:
  ArrayRef array_;
};

template <ExtentsType E>
E extents_from_values(const ArrayExtents& values) {
  return E(tabulate<E::rank()>([&](std::size_t axis) { return values[axis]; }));
}

template <class T, class E>
Array<T, E> to_host(const DeviceArray& array, const HostFields& fields) {
  const E shape = extents_from_values<E>(array.extents);
  if constexpr (Scalar<T>) {
    return {Adopt{}, shape, {fields[0], reinterpret_cast<T*>(fields[0].get())}};
  } else {
    Array<T, E> result(shape);
    SmallVector<const std::byte*, 16> arrays;
    for (const std::shared_ptr<std::byte>& field : fields) arrays.push_back(field.get());
    merge_fields(view_of(result), arrays);
    return result;
  }
}

template <class T, class E>
Array<T, E> copy_to_host(const ArrayRef& array) {
  return to_host<T, E>(*array, download_arrays({&array, 1}, Ownership::shared).front());
}

}  // namespace detail

/// The most bytes that a Buffer of this type may hold.
template <std::size_t Bytes = std::numeric_limits<std::size_t>::max()>
struct Budget {
  static constexpr std::size_t bytes = Bytes;
};

/// An array on a device, whose contents are settled. It cannot be copied, and frees its memory when it ends.
template <class T, ExtentsType E = Dims<1>, class Limit = Budget<>>
class [[nodiscard]] WEFT_LINEAR Buffer : public detail::Handle {
  static_assert(Element<T>, WEFT_UNSUPPORTED_ELEMENT);
  static_assert(E::static_size() == dyn ||
                    static_cast<std::size_t>(E::static_size()) * detail::stored_bytes<T>() <= Limit::bytes,
                "weft: this buffer's bytes exceed its declared budget.");

 public:
  using value_type = T;
  using extents_type = E;

  WEFT_MAKES_LIVE Buffer(detail::Adopt, detail::ArrayRef array) : Handle(std::move(array)) {}
  Buffer(const Buffer&) = delete;             // weft: a Buffer cannot be copied; move it, or borrow it with use().
  Buffer& operator=(const Buffer&) = delete;  // weft: a Buffer cannot be copied; move it, or borrow it with use().
  Buffer(Buffer&&) noexcept = default;
  Buffer& operator=(Buffer&&) noexcept = default;
  ~Buffer() = default;

  /// Takes on other static extents or another budget. What the types do not prove is checked, and `other` is kept if
  /// that fails.
  template <class Other, class OtherLimit>
    requires std::constructible_from<E, Other> WEFT_MAKES_LIVE Buffer(Buffer<T, Other, OtherLimit>&& other)
        : Handle(admit(other)) {
      static_assert(sizeof(Buffer<T, Other, Limit>) != 0);
    }

    static constexpr std::size_t rank() { return E::rank(); }
    [[nodiscard]] WEFT_WHILE_LIVE E extents() const { return detail::extents_from_values<E>(weft_array()->extents); }
    [[nodiscard]] WEFT_WHILE_LIVE std::int64_t extent(std::size_t axis) const { return extents().extent(axis); }
    [[nodiscard]] WEFT_WHILE_LIVE std::int64_t size() const { return weft_array()->size(); }
    [[nodiscard]] WEFT_WHILE_LIVE Device device() const { return Device(weft_array()->device); }

   private:
    static detail::ArrayRef admit(Handle& other) {
      const std::size_t bytes =
          static_cast<std::size_t>(detail::extents_from_values<E>(other.weft_array()->extents).size()) *
          detail::stored_bytes<T>();
      if (bytes > Limit::bytes)
        detail::throw_error<LimitError>("a buffer of {} bytes exceeds its budget of {}", bytes, Limit::bytes);
      return other.weft_take();
    }
};

/// A Buffer that is still being computed. It can be passed to `use`, `synchronize` or `discard`, but not read.
template <class B>
class [[nodiscard]] WEFT_LINEAR Pending : public detail::Handle {
 public:
  using value_type = typename B::value_type;
  using extents_type = typename B::extents_type;

  WEFT_MAKES_LIVE Pending(detail::Adopt, detail::ArrayRef array) : Handle(std::move(array)) {}
  Pending(const Pending&) = delete;             // weft: a Pending cannot be copied; move it, or borrow it with use().
  Pending& operator=(const Pending&) = delete;  // weft: a Pending cannot be copied; move it, or borrow it with use().
  Pending(Pending&&) noexcept = default;
  Pending& operator=(Pending&&) noexcept = default;
  ~Pending() = default;

  /// Forgets static extents.
  template <std::convertible_to<extents_type> Other>
    requires std::same_as<B, Buffer<value_type, extents_type>> WEFT_MAKES_LIVE
    Pending(Pending<Buffer<value_type, Other>>&& other)
        : Handle(other.weft_take()) {}

    [[nodiscard]] WEFT_WHILE_LIVE Device device() const { return Device(weft_array()->device); }
};

namespace detail {

template <class H>
inline constexpr bool is_pending = false;
template <class B>
inline constexpr bool is_pending<Pending<B>> = true;
template <class... H>
inline constexpr bool is_pending<std::tuple<H...>> = (is_pending<H> && ...);
template <class H>
inline constexpr bool is_pending<std::vector<H>> = is_pending<H>;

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
  ArrayRef array = pending.weft_take();
  await_array(*array);
  return {Adopt{}, std::move(array)};
}

template <class H>
auto settle(std::vector<H> all);

template <class... H>
auto settle(std::tuple<H...> all) {
  return std::apply(
      [](H&... each) { return std::tuple<decltype(settle(std::move(each)))...>{settle(std::move(each))...}; }, all);
}

template <class H>
auto settle(std::vector<H> all) {
  std::vector<decltype(settle(std::declval<H>()))> settled;
  settled.reserve(all.size());
  for (H& each : all) settled.push_back(settle(std::move(each)));
  return settled;
}

}  // namespace detail

/// Waits for a Pending, or a tuple or a vector of them, and gives the buffers. A fault of the launch, or of one that it
/// used, is thrown here.
template <detail::AnyPending P>
[[nodiscard]] auto synchronize(P&& pending) {
  if constexpr (detail::consumable<P>()) return detail::settle(std::forward<P>(pending));
}

/// Abandons a Pending, or a tuple or a vector of them, without waiting. Its memory is reused once the work has run.
template <detail::AnyPending P>
void discard(P&& pending) {
  if constexpr (!detail::consumable<P>()) {
    return;
  } else if constexpr (detail::AnyHandle<P>) {
    pending.weft_take();
  } else if constexpr (std::ranges::range<P>) {
    for (auto& each : pending) weft::discard(std::move(each));
  } else {
    std::apply([](auto&... each) { (weft::discard(std::move(each)), ...); }, pending);
  }
}

/// Frees a buffer, behind any queued work that reads it.
template <detail::AnyHandle B>
void release(B&& buffer WEFT_NEEDS_LIVE) {
  static_assert(!detail::AnyPending<B>, "weft: a Pending is given up with discard, and only a Buffer with release.");
  if constexpr (detail::consumable<B>()) buffer.weft_take();
}

/// A copy on the host. The buffer stays as it is.
template <detail::AnyHandle B>
[[nodiscard]] Array<typename B::value_type, typename B::extents_type> download(const B& buffer WEFT_NEEDS_LIVE) {
  static_assert(!detail::AnyPending<B>, WEFT_PENDING_UNREADABLE);
  return detail::copy_to_host<typename B::value_type, typename B::extents_type>(buffer.weft_array());
}

/// The same into the caller's memory, which is as for `run_into`.
template <class D, detail::AnyHandle B>
void download_into(D&& destination, const B& buffer WEFT_NEEDS_LIVE) {
  static_assert(!detail::AnyPending<B>, WEFT_PENDING_UNREADABLE);
  detail::HostViews views;
  detail::add_destination<typename B::value_type, typename B::extents_type>(views, std::forward<D>(destination));
  detail::download_to(*buffer.weft_array(), views.front());
}

}  // namespace weft::inline WEFT_ABI
