// Stencils: each cell from the cells around it.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "weft/lang/elementwise.hpp"

namespace weft::inline WEFT_ABI {
namespace detail {

template <class X>
struct ConstantBoundary {
  X value;
};

template <class... B>
struct BoundaryByAxis {
  std::tuple<B...> each;
};

template <class B>
inline constexpr bool is_axis_boundary = std::same_as<B, Edge>;
template <class X>
inline constexpr bool is_axis_boundary<ConstantBoundary<X>> = true;

template <class B>
inline constexpr bool is_boundary = is_axis_boundary<B>;
template <class... B>
inline constexpr bool is_boundary<BoundaryByAxis<B...>> = true;

template <class B>
concept Boundary = is_boundary<B>;

template <class T, std::size_t Rank, Boundary B>
Boundaries lower_boundary(const B& boundary) {
  if constexpr (std::same_as<B, Edge>) {
    return Boundaries(Rank, {boundary});
  } else if constexpr (is_axis_boundary<B>) {
    return Boundaries(Rank, {Edge::none, lower_as<T>(boundary.value)});
  } else {
    static_assert(std::tuple_size_v<decltype(boundary.each)> == Rank,
                  "weft: boundary::by_axis needs one boundary for each axis of the array.");
    return std::apply([](const auto&... one) { return Boundaries{lower_boundary<T, 1>(one).front()...}; },
                      boundary.each);
  }
}

/// What a stencil's function is given: the cells around the current one.
template <class T, std::size_t Rank, class Tag>
class Neighbourhood {
 public:
  using value_type = T;

  template <Boundary B>
  Neighbourhood(const Frame& frame, NodeRef array, NodeList shape, const B& boundary)
      : frame_(frame),
        array_(std::move(array)),
        shape_(std::move(shape)),
        boundaries_(lower_boundary<T, Rank>(boundary)) {}

  /// The cell at these offsets from the current one.
  template <class... I>
  Exp<T, Free<Tag>> operator()(I... offsets) const {
    constexpr bool valid = sizeof...(I) == Rank && (std::integral<I> && ...);
    static_assert(valid, "weft: a stencil is read at one host integer offset for each axis.");
    if constexpr (valid) {
      return wrap<T, Free<Tag>>(make_stencil_read(
          frame_, array_, shape_, std::array<std::int64_t, Rank>{static_cast<std::int64_t>(offsets)...}, boundaries_));
    } else {
      return {};
    }
  }

  /// The current cell's position on axis `k`.
  [[nodiscard]] Exp<std::int64_t, Free<Tag>> index(std::size_t k) const {
    static_cast<void>(Dims<Rank>().extent(k));  // throws if there is no such axis
    return wrap<std::int64_t, Free<Tag>>({frame_.index(k)});
  }

 private:
  Frame frame_;
  NodeRef array_;
  NodeList shape_;
  Boundaries boundaries_;
};

template <class E, class F, class... T, class... B>
auto make_stencil(F& f, Location where, const std::pair<Acc<T, E>, B>&... inputs) {
  constexpr bool callable = std::invocable<F&, Neighbourhood<T, E::rank(), F>...>;
  static_assert(callable, "weft: a stencil's function must take one auto argument for each array.");
  if constexpr (callable) {
    using Returned = std::invoke_result_t<F&, Neighbourhood<T, E::rank(), F>...>;
    static_assert(std::same_as<Without<VariablesOf<Returned>, F>, Free<>>, WEFT_NESTED_PARALLELISM);
    ScalarFunctionCall open;
    const NodeList arrays{inputs.first.weft_node()...};
    NodeRef cells = make_map(arrays, where, [&](const Frame& frame) {
      return lower(
          f(Neighbourhood<T, E::rank(), F>(frame, inputs.first.weft_node(), shape_of(arrays[0]), inputs.second)...));
    });
    open.finish();
    return Acc<Natural<Returned>, E>(Adopt{}, std::move(cells));
  }
}

}  // namespace detail

/// What a stencil sees past the edge of a b c d.
namespace boundary {
inline constexpr detail::Edge clamp = detail::Edge::clamp;    ///< a a | a b c d | d d
inline constexpr detail::Edge mirror = detail::Edge::mirror;  ///< c b | a b c d | c b
inline constexpr detail::Edge wrap = detail::Edge::wrap;      ///< c d | a b c d | a b

/// v v | a b c d | v v
template <detail::Operand X>
detail::ConstantBoundary<X> constant(const X& v) {
  detail::require_closed<X>();
  return {v};
}
/// One boundary for each axis. A cell that is past several constant edges has the constant of the last such axis.
template <class... B>
  requires(detail::is_axis_boundary<B>&&...)
detail::BoundaryByAxis<B...> by_axis(const B&... each) { return {{each...}}; }

}  // namespace boundary

/// `f(s)` at each cell, where `s(di, dj, ...)` is a neighbour and `s.index(k)` the cell's position.
template <class T, class E, detail::Boundary B, class F>
auto stencil(Acc<T, E> xs, const B& edge, F f, const detail::CallSite& /*where*/ = {}) {
  return detail::make_stencil<E>(f, detail::unknown_location, std::pair(std::move(xs), edge));
}

/// A stencil over two arrays of one shape.
template <class T, class EX, detail::Boundary BX, class U, class EY, detail::Boundary BY, class F>
auto stencil2(Acc<T, EX> xs, const BX& x_edge, Acc<U, EY> ys, const BY& y_edge, F f,
              const detail::CallSite& where = {}) {
  using E = detail::Merged<EX, EY>;
  return detail::make_stencil<E>(f, where, std::pair(Acc<T, E>(detail::Adopt{}, xs.weft_node()), x_edge),
                                 std::pair(Acc<U, E>(detail::Adopt{}, ys.weft_node()), y_edge));
}

}  // namespace weft::inline WEFT_ABI
