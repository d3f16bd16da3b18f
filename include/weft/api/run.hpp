// `run`, `launch`, `explain` and `upload`: where the language meets a device.
#pragma once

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
