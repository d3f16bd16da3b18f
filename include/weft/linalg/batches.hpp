// Applies an algorithm on one matrix to the last two axes of an array, and turns its verdict into a fault.
#pragma once

#include "weft/linalg/matrices.hpp"

namespace weft::inline WEFT_ABI::detail::matrices {

/// The leading extents of `E`, followed by others.
template <ExtentsType E, std::int64_t... Last>
consteval auto batch_and() {
  constexpr std::size_t leading = std::max<std::size_t>(E::rank(), 2) - 2;
  constexpr std::array<std::int64_t, sizeof...(Last) + 1> last{Last...};
  return tabulate<leading + sizeof...(Last)>(
      [&](std::size_t k) { return k < leading ? E::static_extent(k) : last[k - leading]; });
}

/// The extent that is so many axes from the end, or `dyn` if there is none.
template <ExtentsType E>
consteval std::int64_t extent_from_end(std::size_t count) {
  return E::rank() < count ? dyn : E::static_extent(E::rank() - count);
}

enum class Sides : std::uint8_t { any, equal };

template <class T, class E, Sides Kind>
class Batch {
  static_assert(Field<T>, "weft: linear algebra needs float, double or their complex forms; convert with cast<T>(x).");
  static_assert(E::rank() >= 2, "weft: this operation needs a matrix, or a batch of them in the last two axes.");
  static constexpr std::size_t leading = std::max<std::size_t>(E::rank(), 2) - 2;
  static constexpr std::int64_t given_rows = extent_from_end<E>(2), given_columns = extent_from_end<E>(1);
  static_assert(Kind == Sides::any || given_rows == dyn || given_columns == dyn || given_rows == given_columns,
                "weft: this operation needs square matrices.");

 public:
  static constexpr std::int64_t static_rows = Kind == Sides::equal ? std::max(given_rows, given_columns) : given_rows;
  static constexpr std::int64_t static_columns = Kind == Sides::equal ? static_rows : given_columns;
  static constexpr std::int64_t static_side = std::min(static_rows, static_columns);

  template <class U, std::int64_t... Last>
  using Of = Acc<U, ExtentsFrom<batch_and<E, Last...>()>>;

  /// `failure` is the fault for a verdict that names a column.
  Batch(const Acc<T, E>& a, FaultKind failure, Location where)
      : failure_(failure), where_(where), given_(shape_of(a.weft_node())), array_(a.weft_node()) {
    if (Kind == Sides::any) return;
    const NodeRef side = given_rows != dyn ? given_[leading] : given_.back();
    array_ =
        seen_as(array_, joined(places(), {side, side}),
                requirement(equals(given_[leading], given_.back()), make_fail(FaultKind::not_square, where, given_)));
  }

  [[nodiscard]] NodeRef rows() const { return shape_of(array_)[leading]; }
  [[nodiscard]] NodeRef columns() const { return shape_of(array_).back(); }
  [[nodiscard]] NodeRef side() const { return minimum_of(rows(), columns()); }

  /// `algorithm` takes a matrix of each operand, and gives a tuple that ends with its verdict.
  template <class F, std::same_as<NodeRef>... Others>
  void apply(F algorithm, const Others&... others) {
    if constexpr (leading == 0) {
      results_ = flat_arrays(algorithm(Matrix<T>(Adopt{}, array_), Matrix<T>(Adopt{}, others)...)).nodes;
    } else {
      const auto stack = [this](const NodeRef& array) {
        const NodeList& shape = shape_of(array);
        return Acc<T, Dims<3>>(
            Adopt{}, leading == 1 ? array : make_reshape(array, {product_of(places()), shape[leading], shape.back()}));
      };
      results_ = flat_arrays(map_rows(algorithm, where_, stack(array_), stack(others)...)).nodes;
    }
  }

  /// One of the algorithm's results, which has the extents `last` for each matrix.
  template <class U, std::int64_t... Last>
  [[nodiscard]] Of<U, Last...> result(std::size_t which, const NodeList& last) const {
    const NodeList shape = joined(places(), last);
    const NodeRef values = leading > 1 ? make_reshape(results_[which], shape) : results_[which];
    const NodeRef verdicts = leading > 1 ? make_reshape(results_.back(), places()) : results_.back();
    return {Adopt{}, make_generate(make_list(shape), {validity_of(array_)}, [&](const Frame& frame) {
              NodeList place = frame.indices();
              place.truncate(leading);
              const NodeRef verdict =
                  (last.empty() ? frame.element(verdicts) : make_read(verdicts, place, read_repeated)).front();
              // Since each mentions the verdict, a `vmap` makes it again, and adds its row to the place.
              const auto fault = [&](FaultKind kind) { return make_fail(kind, where_, place, {verdict}); };
              const NodeRef fail = make_cond(is_negative(verdict), fault(FaultKind::not_finite), fault(failure_));
              NodeList element = frame.element(values);
              for (NodeRef& part : element) part = checked(equals(verdict, make_index_constant(succeeded)), part, fail);
              return element;
            })};
  }

  /// The solutions that `algorithm` finds for a vector, which serves all matrices, or for matrices with the same
  /// leading axes.
  template <class U, class B, class F>
  auto solve(const Acc<U, B>& b, F algorithm) {
    require_same_element<T, U>();
    constexpr bool is_vector = B::rank() == 1;
    static_assert(is_vector || B::rank() == E::rank(),
                  "weft: a right-hand side is one vector, or matrices with the same leading axes; give a batch of "
                  "vectors a last newaxis.");
    static_assert(ExtentsType<Merged<Extents<static_rows>, Extents<extent_from_end<B>(is_vector ? 1 : 2)>>>);
    const NodeList& given = shape_of(b.weft_node());
    const NodeList lines = joined(is_vector ? NodeList() : places(), {rows()});
    const NodeRef fits = requirement(all_equal(lines, {given.begin(), given.begin() + lines.size()}),
                                     make_fail(FaultKind::solve_shapes, where_, given_, given));
    if constexpr (is_vector) {
      const NodeRef column = make_generate(
          make_list(joined(places(), {rows(), make_index_constant(1)})), {fits, validity_of(array_)},
          [&](const Frame& frame) { return make_read(b.weft_node(), {frame.index(leading)}, read_repeated); });
      apply(
          [&](const Matrix<T>& a, const Matrix<T>& right) {
            const auto [x, verdict] = algorithm(a, right);
            return std::tuple(Acc<T>(slice(x, all, lit<0>)), verdict);
          },
          column);
      return result<T, static_columns>(0, {columns()});
    } else {
      apply(algorithm, seen_as(b.weft_node(), joined(lines, {given.back()}), fits));
      return result<T, static_columns, extent_from_end<B>(1)>(0, {columns(), given.back()});
    }
  }

 private:
  [[nodiscard]] NodeList places() const { return {given_.begin(), given_.begin() + leading}; }

  static NodeRef seen_as(const NodeRef& array, const NodeList& shape, const NodeRef& check) {
    return make_generate(make_list(shape), {check}, [&](const Frame& frame) { return frame.element(array); });
  }

  FaultKind failure_;
  Location where_;
  NodeList given_;
  NodeRef array_;
  NodeList results_;
};

template <class T, class E>
using Squares = Batch<T, E, Sides::equal>;
template <class T, class E>
using Rectangles = Batch<T, E, Sides::any>;

}  // namespace weft::inline WEFT_ABI::detail::matrices
