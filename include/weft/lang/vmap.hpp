// `vmap`: a function of arrays, applied to each row of its arguments.
#pragma once

#include "weft/lang/array_sets.hpp"
#include "weft/transforms/vmap/vmap.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

template <class T, class E>
using RowOf = Acc<T, ExtentsFrom<extents_without<E>(0)>>;

/// Hands out lifted arrays in order.
template <std::int64_t Rows>
struct WithRows {
  const NodeRef* node;

  template <class T, class E>
  Acc<T, ExtentsFrom<extents_after<Rows, E>()>> next() {
    return {Adopt{}, *node++};
  }
};

template <class F, class... T, class... E>
auto map_rows(F& f, Location where, const Acc<T, E>&... arrays) {
  static_assert(((E::rank() > 0) && ...), "weft: vmap needs arrays that have an axis to take rows from.");
  constexpr std::int64_t rows = std::max({E::static_extent(0)...});
  static_assert(((E::static_extent(0) == dyn || E::static_extent(0) == rows) && ...), WEFT_STATIC_MISMATCH);
  constexpr bool callable = requires(RowOf<T, E>... row) {
    { f(row...) } -> Arrays;
  };
  static_assert(callable, "weft: the function of vmap must take one array for each argument, and return arrays.");
  if constexpr (callable) {
    const Batch batch = begin_batch({arrays.weft_node()...});
    RepeatedCall open(RepeatedCall::Kind::rows, batch.state.get(), &batch.arrays);
    auto given = assemble<std::tuple<RowOf<T, E>...>>(FromNodes{batch.rows.data()}, {});
    const auto results = std::apply(f, given);
    open.finish();
    const FlatArrays flat = flat_arrays(results);
    const NodeList lifted = finish_batch(batch, flat.nodes, where);
    return assemble<std::remove_const_t<decltype(results)>>(WithRows<rows>{lifted.data()}, flat.lengths);
  }
}

}  // namespace detail

/// `f` of each row of `xs`, where a row is what one position on the first axis holds. `f` gives an array, or a
/// `std::tuple` or `std::vector` of them, and each gains that axis. It is called once, and all rows run together.
template <class T, class E, class F>
auto vmap(Acc<T, E> xs, F f, const detail::CallSite& where = {}) {
  return detail::map_rows(f, where, xs);
}

/// The same with a row of each of several arrays, which must have equally many.
template <class A, class EA, class B, class EB, class F>
  requires(!ArrayExpression<F>)
auto vmap(Acc<A, EA> xs, Acc<B, EB> ys, F f, const detail::CallSite& where = {}) {
  return detail::map_rows(f, where, xs, ys);
}

template <class... Arguments>
  requires(sizeof...(Arguments) > 3)
auto vmap(Arguments... arrays_then_function) {
  std::tuple<Arguments&...> all(arrays_then_function...);
  return [&]<std::size_t... K>(std::index_sequence<K...>) {
    return detail::map_rows(std::get<sizeof...(K)>(all), detail::operands_of("vmap"), std::get<K>(all)...);
  }
  (std::make_index_sequence<sizeof...(Arguments) - 1>{});
}

}  // namespace weft::inline WEFT_ABI
