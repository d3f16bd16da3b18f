// Sets of arrays: one array, or a std::tuple or a std::vector of sets. The IR sees a flat list.
#pragma once

#include <tuple>
#include <vector>

#include "weft/lang/acc.hpp"

namespace weft::inline WEFT_ABI::detail {

template <class S>
inline constexpr bool is_arrays = ArrayExpression<S>;
template <class... S>
inline constexpr bool is_arrays<std::tuple<S...>> = (is_arrays<S> && ...);
template <class S>
inline constexpr bool is_arrays<std::vector<S>> = is_arrays<S>;

/// An array, or a `std::tuple` or a `std::vector` of them.
template <class S>
concept Arrays = is_arrays<std::remove_cvref_t<S>>;

/// The length of each vector in a set, in the order of a walk. That is all of its structure that its type leaves out.
using Lengths = SmallVector<std::size_t>;

/// A set of arrays, taken apart.
struct FlatArrays {
  NodeList nodes;
  Lengths lengths;

  template <Arrays S>
  void append(S&& arrays) {
    if constexpr (ArrayExpression<S>) {
      nodes.push_back(std::forward<S>(arrays).weft_node());
    } else if constexpr (is_tuple<std::remove_cvref_t<S>>) {
      std::apply([&]<class... X>(X&&... each) { (append(std::forward<X>(each)), ...); }, std::forward<S>(arrays));
    } else {
      lengths.push_back(arrays.size());
      for (auto& each : arrays) {
        if constexpr (std::is_lvalue_reference_v<S>) {
          append(each);
        } else {
          append(std::move(each));
        }
      }
    }
  }

  /// The arrays as one node, after checking that `other`, which `what` describes, has vectors of the same lengths.
  [[nodiscard]] NodeRef list_like(const FlatArrays& other, const char* what) const {
    for (std::size_t k = 0; k != lengths.size(); ++k) {
      if (lengths[k] != other.lengths[k])
        throw_error<ShapeError>("{} must have vectors of equal lengths, but they have {} and {} arrays", what,
                                other.lengths[k], lengths[k]);
    }
    return make_list(nodes);
  }
};

template <Arrays... S>
FlatArrays flat_arrays(S&&... sets) {
  FlatArrays flat;
  (flat.append(std::forward<S>(sets)), ...);
  return flat;
}

/// Puts together what `make.next<T, E>()` gives for each array of `S`, in the structure of `S`.
template <class S>
struct Assemble {
  template <class Make>
  static auto from(Make& make, const std::size_t*& /*length*/) {
    return make.template next<ElementOf<S>, typename S::extents_type>();
  }
};

template <class... S>
struct Assemble<std::tuple<S...>> {
  template <class Make>
  static auto from(Make& make, const std::size_t*& length) {
    return std::tuple<decltype(Assemble<S>::from(make, length))...>{Assemble<S>::from(make, length)...};
  }
};

template <class S>
struct Assemble<std::vector<S>> {
  template <class Make>
  static auto from(Make& make, const std::size_t*& length) {
    std::vector<decltype(Assemble<S>::from(make, length))> all;
    const std::size_t count = *length++;
    all.reserve(count);
    while (all.size() != count) all.push_back(Assemble<S>::from(make, length));
    return all;
  }
};

template <Arrays S, class Make>
auto assemble(Make&& make, const Lengths& lengths) {
  const std::size_t* length = lengths.data();
  return Assemble<S>::from(make, length);
}

/// Hands out arrays from a list of nodes, in order.
struct FromNodes {
  const NodeRef* node;

  template <class T, class E>
  Acc<T, E> next() {
    return {Adopt{}, *node++};
  }
};

template <std::int64_t First, ExtentsType E>
consteval auto extents_after() {
  return tabulate<E::rank() + 1>([](std::size_t axis) { return axis == 0 ? First : E::static_extent(axis - 1); });
}

}  // namespace weft::inline WEFT_ABI::detail
