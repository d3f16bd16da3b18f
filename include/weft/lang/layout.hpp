// Rearranging arrays. None of these moves data until a result needs it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "weft/lang/elementwise.hpp"
#include "weft/ops/updates.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

struct All {};

template <std::int64_t Length>
struct Range {
  NodeList begin_end_step;
};

template <class X>
inline constexpr std::int64_t range_length = dyn - 1;  // not a range
template <std::int64_t Length>
inline constexpr std::int64_t range_length<Range<Length>> = Length;

template <class X>
concept IsRange = range_length<X>
>= dyn;

template <class X>
concept ReplicateEntry = std::same_as<X, All> || Operand<X>;

template <class X>
concept SliceEntry = ReplicateEntry<X> || IsRange<X>;

template <class E, class... Entry>
consteval auto replicated_extents() {
  constexpr bool fits = (std::size_t{0} + ... + std::same_as<Entry, All>) == E::rank();
  static_assert(fits, "weft: replicate needs one `all` for each axis of the array.");
  std::size_t kept = 0;
  return std::array<std::int64_t, sizeof...(Entry)>{
      (std::same_as<Entry, All> && fits ? E::static_extent(kept++) : static_value<Entry>)...};
}

template <class E, class... Entry>
consteval auto sliced_extents() {
  static_assert(sizeof...(Entry) == E::rank(), "weft: slice needs one entry for each axis of the array.");
  std::array<std::int64_t, (std::size_t{0} + ... + !Operand<Entry>)> result{};
  if constexpr (sizeof...(Entry) == E::rank()) {
    constexpr std::array<bool, sizeof...(Entry)> picks{Operand<Entry>...};
    constexpr std::array<std::int64_t, sizeof...(Entry)> lengths{range_length<Entry>...};
    for (std::size_t from = 0, to = 0; from != picks.size(); ++from) {
      if (!picks[from]) result[to++] = lengths[from] >= dyn ? lengths[from] : E::static_extent(from);
    }
  }
  return result;
}

template <ReplicateEntry X>
NodeRef replicate_entry(const X& entry) {
  if constexpr (Operand<X>) return lower_extent(entry);
  return {};
}

template <SliceEntry X>
NodeList slice_entry(const X& entry) {
  if constexpr (Operand<X>) return {lower_extent(entry)};
  if constexpr (IsRange<X>) return entry.begin_end_step;
  return {};
}

template <class T, class E, SliceEntry... Entry>
Acc<T, ExtentsFrom<sliced_extents<E, Entry...>()>> slice_at(Location where, const Acc<T, E>& xs,
                                                            const Entry&... entries) {
  return {Adopt{}, make_slice(xs.weft_node(), {slice_entry(entries)...}, where)};
}

template <class E, std::size_t... K>
consteval auto permuted_extents() {
  return std::array<std::int64_t, sizeof...(K)>{(K < E::rank() ? E::static_extent(K) : dyn)...};
}

template <std::size_t K, class A, class B>
consteval auto concatenated_extents() {
  using Others = Merged<ExtentsFrom<extents_with<A>(K, dyn)>, ExtentsFrom<extents_with<B>(K, dyn)>>;
  const bool has_axis = K + 1 <= std::min(A::rank(), B::rank());
  return extents_with<Others>(K, has_axis ? static_sum(A::static_extent(K), B::static_extent(K)) : dyn);
}

}  // namespace detail

/// In `replicate` and `slice`: the whole of an axis.
inline constexpr detail::All all{};

/// In `slice`: the positions `begin`, `begin + step`, ... below `end`.
template <detail::Operand B, detail::Operand E, detail::Operand S = detail::Literal<1>>
auto range(const B& begin, const E& end, const S& step = {}) {
  constexpr std::int64_t first = detail::static_value<B>;
  constexpr std::int64_t last = detail::static_value<E>;
  constexpr std::int64_t stride = detail::static_value<S>;
  constexpr std::int64_t length =
      first >= 0 && last >= first && stride > 0 ? detail::ceil_div(last - first, stride) : dyn;
  return detail::Range<length>{{detail::lower_extent(begin), detail::lower_extent(end), detail::lower_extent(step)}};
}

/// The same elements in row-major order, under a shape of the same size.
template <class T, class E, detail::ShapeLike S>
Acc<T, detail::ExtentsOf<S>> reshape(Acc<T, E> xs, const S& shape, detail::Location where = {}) {
  constexpr std::int64_t size = detail::ExtentsOf<S>::static_size();
  static_assert(size == dyn || E::static_size() == dyn || size == E::static_size(),
                "weft: reshape needs a shape of the same size.");
  return {detail::Adopt{}, detail::make_checked_reshape(xs.weft_node(), detail::to_shape(shape).extents, where)};
}

template <class T, class E>
Acc<T, Extents<E::static_size()>> flatten(Acc<T, E> xs) {
  return {detail::Adopt{}, detail::make_flatten(xs.weft_node())};
}

/// Axis `k` of the result is the `k`th of the given axes.
template <class T, class E, std::size_t First, std::size_t... Rest>
Acc<T, detail::ExtentsFrom<detail::permuted_extents<E, First, Rest...>()>> transpose(Acc<T, E> xs, detail::Axis<First>,
                                                                                     detail::Axis<Rest>...) {
  static_assert(1 + sizeof...(Rest) == E::rank() && ((1U << First) | ... | (1U << Rest)) == (1U << E::rank()) - 1,
                "weft: transpose needs each axis of the array once.");
  return {detail::Adopt{},
          detail::make_transpose(xs.weft_node(), std::array<std::int64_t, 1 + sizeof...(Rest)>{First, Rest...})};
}

/// Reverses the order of the axes.
template <class T, class E>
auto transpose(Acc<T, E> xs) {
  if constexpr (E::rank() == 0) {
    return xs;
  } else {
    return [&]<std::size_t... K>(std::index_sequence<K...>) {
      return weft::transpose(std::move(xs), axis<E::rank() - 1 - K>...);
    }
    (std::make_index_sequence<E::rank()>{});
  }
}

template <class T, class E, std::size_t K = detail::innermost<E>>
Acc<T, E> reverse(Acc<T, E> xs, detail::Axis<K> = {}) {
  detail::require_axis<K, E>();
  return {detail::Adopt{}, detail::make_reverse(xs.weft_node(), K)};
}

/// `xs` followed by `ys` along one axis. The other extents must be equal.
template <class T, class A, class U, class B, std::size_t K = detail::innermost<A>>
Acc<T, detail::ExtentsFrom<detail::concatenated_extents<K, A, B>()>> concat(Acc<T, A> xs, Acc<U, B> ys,
                                                                            detail::Axis<K> = {},
                                                                            detail::Location where = {}) {
  detail::require_axis<K, A>();
  detail::require_same_element<T, U>();
  return {detail::Adopt{}, detail::make_concat(xs.weft_node(), ys.weft_node(), K, where)};
}

/// One entry for each axis of the result: `all` keeps the next axis of `xs`, and a number adds an axis of that extent.
template <class T, class E, detail::ReplicateEntry... Entry>
Acc<T, detail::ExtentsFrom<detail::replicated_extents<E, Entry...>()>> replicate(Acc<T, E> xs,
                                                                                 const Entry&... entries) {
  return {detail::Adopt{}, detail::make_replicate(xs.weft_node(), {detail::replicate_entry(entries)...})};
}

// `slice` takes one entry for each axis of `xs`: `all`, a `range`, or a number, which picks a position and removes the
// axis. A default argument cannot follow a deduced pack, so each count of entries has an overload.
#define WEFT_SLICE_ENTRY(unused, name) const detail::SliceEntry auto &name,
#define WEFT_SLICE(...)                                                                                     \
  template <class T, class E>                                                                               \
  auto slice(Acc<T, E> xs, WEFT_DETAIL_EACH(WEFT_SLICE_ENTRY, , __VA_ARGS__) detail::Location where = {}) { \
    return detail::slice_at(where, xs, __VA_ARGS__);                                                        \
  }
WEFT_SLICE(a)
WEFT_SLICE(a, b)
WEFT_SLICE(a, b, c)
WEFT_SLICE(a, b, c, d)
WEFT_SLICE(a, b, c, d, e)
WEFT_SLICE(a, b, c, d, e, f)
WEFT_SLICE(a, b, c, d, e, f, g)
WEFT_SLICE(a, b, c, d, e, f, g, h)
#undef WEFT_SLICE
#undef WEFT_SLICE_ENTRY

template <class T, class E>
auto slice(Acc<T, E> xs) {
  return detail::slice_at(detail::unknown_location, xs);
}

/// The array whose element at each index is `xs(f(i, j, ...))`.
template <class T, class E, detail::ShapeLike S, class F>
Acc<T, detail::ExtentsOf<S>> backpermute(Acc<T, E> xs, const S& shape, F f, detail::Location where = {}) {
  using Function = detail::IndexLambda<F, detail::ExtentsOf<S>>;
  static_assert(detail::IndexOfRank<typename Function::Result, E::rank()>, WEFT_INDEX_MISMATCH);
  return {
      detail::Adopt{},
      detail::make_generate(detail::make_list(detail::to_shape(shape).extents), {}, [&](const detail::Frame& frame) {
        return detail::make_checked_read(xs.weft_node(), Function::call(f, frame.indices()), where);
      })};
}

/// `xs` at each of `indices`: integers for a vector, tuples of them for higher ranks.
template <class T, class E, class I, class EI>
Acc<T, EI> gather(Acc<T, E> xs, Acc<I, EI> indices, detail::Location where = {}) {
  static_assert(detail::IndexOfRank<I, E::rank()>, WEFT_INDEX_MISMATCH);
  return {detail::Adopt{}, detail::make_map(indices.weft_node(), [&](const detail::NodeList& at) {
            return detail::make_checked_read(xs.weft_node(), at, where);
          })};
}

}  // namespace weft::inline WEFT_ABI
