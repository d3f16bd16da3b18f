// Rearranging arrays. None of these moves data until a result needs it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "weft/builders/updates.hpp"
#include "weft/lang/elementwise.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

struct All {};
struct NewAxis {};

/// A position on an axis, counted from its start or back from its end.
struct AxisPlace {
  enum class Origin : std::uint8_t { start, end };

  NodeRef count;
  Origin origin = Origin::start;

  [[nodiscard]] NodeRef in(const NodeRef& extent) const { return origin == Origin::end ? extent - count : count; }
};

/// `Count` is the static value of the count, or `dyn`.
template <std::int64_t Count>
struct FromEnd {
  AxisPlace place;
};

template <class X>
inline constexpr bool is_from_end = false;
template <std::int64_t Count>
inline constexpr bool is_from_end<FromEnd<Count>> = true;

template <class X>
concept AxisPosition = Operand<X> || is_from_end<X>;

template <AxisPosition X>
AxisPlace axis_place_of(const X& position) {
  if constexpr (is_from_end<X>) {
    return position.place;
  } else {
    return {lower_extent(position)};
  }
}

/// Its static length is `Length`, or else the extent less `Margin`, if one of those is not `dyn`.
template <std::int64_t Length, std::int64_t Margin = dyn>
struct Range {
  AxisPlace begin, end;
  NodeRef step;
};

template <class X>
inline constexpr bool is_range = false;
template <std::int64_t Length, std::int64_t Margin>
inline constexpr bool is_range<Range<Length, Margin>> = true;

/// The static length of what an entry keeps of an axis, from the static extent of that.
template <class X>
consteval std::int64_t kept_length(std::type_identity<X> /*entry*/, std::int64_t extent) {
  return extent;
}
template <std::int64_t Length, std::int64_t Margin>
consteval std::int64_t kept_length(std::type_identity<Range<Length, Margin>> /*entry*/, std::int64_t extent) {
  return Margin != dyn && extent >= Margin ? extent - Margin : Length;
}

template <class X>
inline constexpr std::int64_t static_count_from_end = dyn;
template <std::int64_t Count>
inline constexpr std::int64_t static_count_from_end<FromEnd<Count>> = Count;

template <class X>
concept ReplicateEntry = std::same_as<X, All> || Operand<X>;

template <class X>
concept SliceEntry = std::same_as<X, All> || AxisPosition<X> || is_range<X> || std::same_as<X, NewAxis>;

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
  constexpr auto given = (std::size_t{0} + ... + !std::same_as<Entry, NewAxis>);
  static_assert(given <= E::rank(), "weft: a slice takes at most one entry for each axis of the array.");
  std::array<std::int64_t, (std::max(E::rank(), given) - given) + (std::size_t{0} + ... + !AxisPosition<Entry>)>
      result{};
  if constexpr (given <= E::rank()) {
    std::size_t from = 0;
    std::size_t to = 0;
    ((std::same_as<Entry, NewAxis> ? void(result[to++] = 1)
      : AxisPosition<Entry>        ? void(++from)
                            : void(result[to++] = kept_length(std::type_identity<Entry>(), E::static_extent(from++)))),
     ...);
    while (to != result.size()) result[to++] = E::static_extent(from++);
  }
  return result;
}

/// The axes of a slice that its `newaxis` entries add.
template <class... Entry>
consteval AxisSet new_axes() {
  AxisSet axes = 0;
  [[maybe_unused]] int to = 0;
  ((axes |= AxisSet{std::same_as<Entry, NewAxis>} << to, to += AxisPosition<Entry> ? 0 : 1), ...);
  return axes;
}

template <ReplicateEntry X>
NodeRef replicate_entry(const X& entry) {
  if constexpr (Operand<X>) return lower_extent(entry);
  return {};
}

/// An entry for each axis of the array. Those that are left out are `all`.
template <SliceEntry... Entry>
SliceEntries slice_entries(const NodeRef& array, const Entry&... entries) {
  const NodeList& shape = shape_of(array);
  SliceEntries lowered;
  [[maybe_unused]] const auto add = [&]<class X>([[maybe_unused]] const X& entry) {
    if constexpr (AxisPosition<X>) lowered.push_back({axis_place_of(entry).in(shape[lowered.size()])});
    if constexpr (is_range<X>)
      lowered.push_back({entry.begin.in(shape[lowered.size()]), entry.end.in(shape[lowered.size()]), entry.step});
    if constexpr (std::same_as<X, All>) lowered.push_back({});
  };
  (add(entries), ...);
  lowered.resize(shape.size());
  return lowered;
}

template <class T, class E, SliceEntry... Entry>
Acc<T, ExtentsFrom<sliced_extents<E, Entry...>()>> slice_at(Location where, const Acc<T, E>& xs,
                                                            const Entry&... entries) {
  if constexpr (new_axes<Entry...>() == 0) {
    return {Adopt{}, make_slice(xs.weft_node(), slice_entries(xs.weft_node(), entries...), where)};
  } else if constexpr (((AxisPosition<Entry> || is_range<Entry>) || ...)) {
    return {Adopt{}, add_unit_axes(make_slice(xs.weft_node(), slice_entries(xs.weft_node(), entries...), where),
                                   new_axes<Entry...>())};
  } else {
    return {Adopt{}, add_unit_axes(xs.weft_node(), new_axes<Entry...>())};
  }
}

/// Applies a builder that works along the innermost axis to axis `K`. A program that never needs to transpose compiles
/// nothing for it.
template <std::int64_t K, class T, class E, class Build>
NodeRef along(const Acc<T, E>& xs, Build build) {
  constexpr std::size_t k = number_of_axis<K, E>();
  if constexpr (k == innermost<E>) {
    return build(xs.weft_node());
  } else {
    return move_innermost_to(build(make_innermost(xs.weft_node(), k)), k);
  }
}

template <class E, std::int64_t... K>
consteval auto permuted_extents() {
  return std::array<std::int64_t, sizeof...(K)>{(E::rank() != 0 ? E::static_extent(number_of_axis<K, E>()) : dyn)...};
}

template <std::int64_t Along, class A, class B>
consteval auto concatenated_extents() {
  constexpr std::size_t k = number_of_axis<Along, A>();
  using Others = Merged<ExtentsFrom<extents_with<A>(k, dyn)>, ExtentsFrom<extents_with<B>(k, dyn)>>;
  const bool both_have_it = k + 1 <= std::min(A::rank(), B::rank());
  return extents_with<Others>(k, both_have_it ? static_sum(A::static_extent(k), B::static_extent(k)) : dyn);
}

}  // namespace detail

/// In `replicate` and `slice`: the whole of an axis.
inline constexpr detail::All all{};

/// In `slice`: adds an axis of static extent 1, which broadcasts.
inline constexpr detail::NewAxis newaxis{};

/// In `slice`, `update` and `range`: the position `extent - count`.
template <detail::Operand N>
detail::FromEnd<std::max(detail::static_value<N>, dyn)> from_end(const N& count) {
  return {{detail::lower_extent(count), detail::AxisPlace::Origin::end}};
}

/// In `slice`: the positions `begin`, `begin + step`, ... below `end`.
template <detail::AxisPosition B, detail::AxisPosition E, detail::Operand S = detail::Literal<1>>
auto range(const B& begin, const E& end, const S& step = {}) {
  constexpr std::int64_t first = detail::static_value<B>;
  constexpr std::int64_t last = detail::static_value<E>;
  constexpr std::int64_t stride = detail::static_value<S>;
  constexpr std::int64_t length =
      first >= 0 && last >= first && stride > 0 ? detail::ceil_div(last - first, stride) : dyn;
  constexpr std::int64_t left_out = detail::static_count_from_end<E>;
  constexpr std::int64_t margin = first >= 0 && left_out >= 0 && stride == 1 ? first + left_out : dyn;
  return detail::Range<length, margin>{detail::axis_place_of(begin), detail::axis_place_of(end),
                                       detail::lower_extent(step)};
}

/// The same elements in row-major order, under a shape of the same size.
template <class T, class E, detail::ShapeLike S>
Acc<T, detail::ExtentsOf<S>> reshape(Acc<T, E> xs, const S& shape, const detail::CallSite& where = {}) {
  constexpr std::int64_t size = detail::ExtentsOf<S>::static_size();
  static_assert(size == dyn || E::static_size() == dyn || size == E::static_size(),
                "weft: reshape needs a shape of the same size.");
  return {detail::Adopt{}, detail::make_checked_reshape(xs.weft_node(), detail::to_shape(shape).extents, where)};
}

template <class T, class E>
Acc<T, Extents<E::static_size()>> flatten(Acc<T, E> xs, const detail::CallSite& /*where*/ = {}) {
  return {detail::Adopt{}, detail::make_flatten(xs.weft_node())};
}

/// Axis `k` of the result is the `k`th of the given axes.
template <class T, class E, std::int64_t First, std::int64_t... Rest>
Acc<T, detail::ExtentsFrom<detail::permuted_extents<E, First, Rest...>()>> transpose(Acc<T, E> xs, detail::Axis<First>,
                                                                                     detail::Axis<Rest>...) {
  using detail::number_of_axis;
  constexpr detail::AxisSet given = ((1U << number_of_axis<First, E>()) | ... | (1U << number_of_axis<Rest, E>()));
  static_assert(1 + sizeof...(Rest) == E::rank() && given == detail::first_axes(E::rank()),
                "weft: transpose needs each axis of the array once.");
  constexpr std::array<std::int64_t, 1 + sizeof...(Rest)> order{number_of_axis<First, E>(),
                                                                number_of_axis<Rest, E>()...};
  return {detail::Adopt{}, detail::make_transpose(xs.weft_node(), order)};
}

/// Reverses the order of the axes.
template <class T, class E>
auto transpose(Acc<T, E> xs, const detail::CallSite& /*where*/ = {}) {
  if constexpr (E::rank() == 0) {
    return xs;
  } else {
    return [&]<std::size_t... K>(std::index_sequence<K...>) {
      return weft::transpose(std::move(xs), axis<E::rank() - 1 - K>...);
    }
    (std::make_index_sequence<E::rank()>{});
  }
}

template <class T, class E, std::int64_t K = -1>
Acc<T, E> reverse(Acc<T, E> xs, detail::Axis<K> = {}, const detail::CallSite& /*where*/ = {}) {
  return {detail::Adopt{}, detail::make_reverse(xs.weft_node(), detail::number_of_axis<K, E>())};
}

/// `xs` followed by `ys` along one axis. The other extents must be equal.
template <class T, class A, class U, class B, std::int64_t K = -1>
Acc<T, detail::ExtentsFrom<detail::concatenated_extents<K, A, B>()>> concat(Acc<T, A> xs, Acc<U, B> ys,
                                                                            detail::Axis<K> = {},
                                                                            const detail::CallSite& where = {}) {
  detail::require_same_element<T, U>();
  return {detail::Adopt{}, detail::make_concat(xs.weft_node(), ys.weft_node(), detail::number_of_axis<K, A>(), where)};
}

/// One entry for each axis of the result: `all` keeps the next axis of `xs`, and a number adds an axis of that extent.
template <class T, class E, detail::ReplicateEntry... Entry>
Acc<T, detail::ExtentsFrom<detail::replicated_extents<E, Entry...>()>> replicate(Acc<T, E> xs,
                                                                                 const Entry&... entries) {
  return {detail::Adopt{}, detail::make_replicate(xs.weft_node(), {detail::replicate_entry(entries)...})};
}

/// `xs` lined up with the trailing axes of `shape`. Any extent of 1 stretches, even one that is not static.
template <class T, class E, detail::ShapeLike S>
Acc<T, detail::ExtentsOf<S>> broadcast_to(Acc<T, E> xs, const S& shape, const detail::CallSite& where = {}) {
  detail::require_stretchable<E, detail::ExtentsOf<S>>();
  return {detail::Adopt{}, detail::make_broadcast(detail::stretchable(xs), detail::to_shape(shape).extents, where)};
}

// A default argument cannot follow a deduced pack, so a function of slice entries has an overload for each count.
#define WEFT_DETAIL_ENTRY(unused, name) const detail::SliceEntry auto &name,
// clang-format off
#define WEFT_DETAIL_FOR_EACH_RANK(OVERLOAD) \
  OVERLOAD(a) OVERLOAD(a, b) OVERLOAD(a, b, c) OVERLOAD(a, b, c, d) OVERLOAD(a, b, c, d, e) \
  OVERLOAD(a, b, c, d, e, f) OVERLOAD(a, b, c, d, e, f, g) OVERLOAD(a, b, c, d, e, f, g, h)
// clang-format on

// `slice` takes an entry for each leading axis of `xs`: `all`, a `range`, or a position, which removes the axis.
// `newaxis` may stand between them.
#define WEFT_SLICE(...)                                                                                             \
  template <class T, class E>                                                                                       \
  auto slice(Acc<T, E> xs, WEFT_DETAIL_EACH(WEFT_DETAIL_ENTRY, , __VA_ARGS__) const detail::CallSite& where = {}) { \
    return detail::slice_at(where, xs, __VA_ARGS__);                                                                \
  }
WEFT_DETAIL_FOR_EACH_RANK(WEFT_SLICE)
#undef WEFT_SLICE

template <class T, class E>
auto slice(Acc<T, E> xs) {
  return detail::slice_at(detail::unknown_location, xs);
}

/// The array whose element at each index is `xs(f(i, j, ...))`.
template <class T, class E, detail::ShapeLike S, class F>
Acc<T, detail::ExtentsOf<S>> backpermute(Acc<T, E> xs, const S& shape, F f, const detail::CallSite& where = {}) {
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
Acc<T, EI> gather(Acc<T, E> xs, Acc<I, EI> indices, const detail::CallSite& where = {}) {
  static_assert(detail::IndexOfRank<I, E::rank()>, WEFT_INDEX_MISMATCH);
  return {detail::Adopt{}, detail::make_map(indices.weft_node(), [&](const detail::NodeList& at) {
            return detail::make_checked_read(xs.weft_node(), at, where);
          })};
}

}  // namespace weft::inline WEFT_ABI
