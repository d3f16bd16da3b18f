// `run`, `run_into`, `launch`, `explain` and `upload`: where the language meets a device.
#pragma once

#include <memory>
#include <stop_token>
#include <tuple>
#include <utility>

#include "weft/api/use.hpp"
#include "weft/lang/array_control.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

/// These two hand out the results of a launch in order.
struct AsPending {
  explicit AsPending(ArrayRefs& results) : result(results.data()) {}

  template <class T, class E>
  Pending<Buffer<T, E>> next() {
    return {Adopt{}, std::move(*result++)};
  }

  ArrayRef* result;
};

struct AsArray {
  explicit AsArray(ArrayRefs& all) : results(all), fields(download_arrays(all, Ownership::sole)) {}

  template <class T, class E>
  Array<T, E> next() {
    const ArrayRef array = std::move(results[taken]);
    return to_host<T, E>(*array, HostFields(std::move(fields[taken++])));
  }

  ArrayRefs& results;
  SmallVector<HostFields, 1> fields;
  std::size_t taken = 0;
};

/// One program gives one result, and several give a tuple.
template <class... S>
using Together = std::conditional_t<sizeof...(S) == 1, std::tuple_element_t<0, std::tuple<std::remove_cvref_t<S>...>>,
                                    std::tuple<std::remove_cvref_t<S>...>>;

template <class Make, class S>
auto deliver(ArrayRefs results, const Lengths& lengths = {}) {
  return assemble<S>(Make(results), lengths);
}

template <Arrays... S>
NodeList roots_of(S&&... programs) {
  return flat_arrays(std::forward<S>(programs)...).nodes;
}

template <class... S>
concept Programs = sizeof...(S) > 0 && (Arrays<S> && ...);

/// Adds a view for each array of a program of type `S`, from a destination of the same structure.
template <class S, class D>
void add_destinations(HostViews& views, D&& destination) {
  if constexpr (ArrayExpression<S>) {
    add_destination<ElementOf<S>, typename S::extents_type>(views, std::forward<D>(destination));
  } else if constexpr (is_tuple<S>) {
    static_assert(std::tuple_size_v<S> == std::tuple_size_v<std::remove_cvref_t<D>>,
                  "weft: a tuple of results needs a tuple of as many destinations.");
    [&]<std::size_t... K>(std::index_sequence<K...>) {
      (add_destinations<std::tuple_element_t<K, S>>(views, std::get<K>(std::forward<D>(destination))), ...);
    }
    (std::make_index_sequence<std::tuple_size_v<S>>{});
  } else {
    for (auto& each : destination) add_destinations<typename S::value_type>(views, each);
  }
}

/// Until the result ends, a request to stop ends the programs that this thread runs.
WEFT_API std::shared_ptr<void> heed_stop(std::stop_token token);

template <class D, class... S>
auto upload_data(const Place& place, D&& data, const S&... shape) {
  auto source = use_range<true>(std::forward<D>(data));
  if constexpr (sizeof...(S) == 0) {
    using A = decltype(source);
    return Buffer<ElementOf<A>, typename A::extents_type>(
        Adopt{}, launch_arrays(place, {}, roots_of(std::move(source)), true)[0]);
  } else {
    auto shaped = weft::reshape(std::move(source), shape..., unknown_location);
    return Buffer<ElementOf<decltype(shaped)>, typename decltype(shaped)::extents_type>(
        Adopt{}, launch_arrays(place, {}, roots_of(std::move(shaped)), true)[0]);
  }
}

}  // namespace detail

// A program is an array expression, or a std::tuple or std::vector of them. Several programs are planned together, and
// give a tuple.

/// Computes programs and gives their results as host Arrays.
template <detail::Destination W, class... S>
  requires detail::Programs<S...>
auto run(const W& on, const Options& options, S&&... programs) {
  detail::FlatArrays flat = detail::flat_arrays(std::forward<S>(programs)...);
  return detail::deliver<detail::AsArray, detail::Together<S...>>(
      detail::launch_arrays(detail::place_of(on), options, std::move(flat.nodes), false), flat.lengths);
}
template <detail::Destination W, class... S>
  requires detail::Programs<S...>
auto run(const W& on, S&&... programs) { return weft::run(on, Options{}, std::forward<S>(programs)...); }
template <class... S>
  requires detail::Programs<S...>
auto run(const Options& options, S&&... programs) {
  return weft::run(default_device(), options, std::forward<S>(programs)...);
}
template <class... S>
  requires detail::Programs<S...>
auto run(S&&... programs) { return weft::run(default_device(), Options{}, std::forward<S>(programs)...); }

/// The same, but a request to stop ends its loops, and it then throws Cancelled.
template <class... X>
auto run(std::stop_token token, X&&... arguments) {
  const std::shared_ptr<void> heeding = detail::heed_stop(std::move(token));
  return weft::run(std::forward<X>(arguments)...);
}

/// Computes a program into the caller's memory: a contiguous range of the result's size, or an Array, a strided mdspan
/// or a Pitched of its extents. A tuple or a vector of results takes a tuple or a range of those. If a size is wrong,
/// nothing is written. After a fault, the elements may have any values.
template <detail::Destination W, class D, detail::Arrays S>
void run_into(const W& on, const Options& options, D&& destination, S&& program) {
  detail::HostViews views;
  detail::add_destinations<std::remove_cvref_t<S>>(views, std::forward<D>(destination));
  detail::launch_into(detail::place_of(on), options, detail::roots_of(std::forward<S>(program)), views);
}
template <detail::Destination W, class D, detail::Arrays S>
void run_into(const W& on, D&& destination, S&& program) {
  weft::run_into(on, Options{}, std::forward<D>(destination), std::forward<S>(program));
}
template <class D, detail::Arrays S>
void run_into(const Options& options, D&& destination, S&& program) {
  weft::run_into(default_device(), options, std::forward<D>(destination), std::forward<S>(program));
}
template <class D, detail::Arrays S>
void run_into(D&& destination, S&& program) {
  weft::run_into(default_device(), Options{}, std::forward<D>(destination), std::forward<S>(program));
}

/// Queues programs and gives their results as Pendings. It waits only to read an extent or a test that depends on data.
template <detail::Destination W, class... S>
  requires detail::Programs<S...>
[[nodiscard]] auto launch(const W& on, const Options& options, S&&... programs) {
  detail::FlatArrays flat = detail::flat_arrays(std::forward<S>(programs)...);
  return detail::deliver<detail::AsPending, detail::Together<S...>>(
      detail::launch_arrays(detail::place_of(on), options, std::move(flat.nodes), true), flat.lengths);
}
template <detail::Destination W, class... S>
  requires detail::Programs<S...>
[[nodiscard]] auto launch(const W& on, S&&... programs) {
  return weft::launch(on, Options{}, std::forward<S>(programs)...);
}
template <class... S>
  requires detail::Programs<S...>
[[nodiscard]] auto launch(S&&... programs) {
  return weft::launch(default_device(), Options{}, std::forward<S>(programs)...);
}

/// Plans programs without running them: for a device, or else for an sm_90, which need not be there. As for `run`, a
/// buffer that was moved into a program may be overwritten only if the program is an rvalue.
template <class... S>
  requires detail::Programs<S...>
[[nodiscard]] Report explain(const Device& on, const Options& options, S&&... programs) {
  return detail::explain_arrays(on.weft_state().get(), options, detail::roots_of(std::forward<S>(programs)...));
}
template <class... S>
  requires detail::Programs<S...>
[[nodiscard]] Report explain(const Device& on, S&&... programs) {
  return weft::explain(on, Options{}, std::forward<S>(programs)...);
}
template <class... S>
  requires detail::Programs<S...>
[[nodiscard]] Report explain(const Options& options, S&&... programs) {
  return detail::explain_arrays(nullptr, options, detail::roots_of(std::forward<S>(programs)...));
}
template <class... S>
  requires detail::Programs<S...>
[[nodiscard]] Report explain(S&&... programs) { return weft::explain(Options{}, std::forward<S>(programs)...); }

/// Copies host data to a device, optionally under a shape. The data may be changed as soon as this returns.
template <detail::Destination W, std::ranges::input_range R, detail::ShapeLike... S>
  requires(sizeof...(S) <= 1)
[[nodiscard]] auto upload(const W& to, R&& data, const S&... shape) {
  return detail::upload_data(detail::place_of(to), std::forward<R>(data), shape...);
}

template <detail::Destination W, class T, detail::ShapeLike... S>
  requires(sizeof...(S) <= 1)
[[nodiscard]] auto upload(const W& to, std::initializer_list<T> data, const S&... shape) {
  return detail::upload_data(detail::place_of(to), data, shape...);
}

/// A copy of a buffer on another device, or on the same one. Between devices it passes through the host.
template <detail::Destination W, class T, class E, class Limit>
[[nodiscard]] Buffer<T, E, Limit> copy_to(const W& to, const Buffer<T, E, Limit>& buffer) {
  if (detail::place_of(to).device == buffer.weft_array()->device)
    return {detail::Adopt{}, weft::launch(to, weft::use(buffer)).weft_take()};
  return weft::upload(to, weft::download(buffer));
}

}  // namespace weft::inline WEFT_ABI

#ifndef WEFT_COMPILED
#include "weft/api/cancellation.ipp"
#endif
