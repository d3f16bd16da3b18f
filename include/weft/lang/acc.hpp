// Acc<T, E>, the array expression, and the shapes that describe one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "weft/builders/arrays.hpp"
#include "weft/core/extents.hpp"
#include "weft/lang/lambda.hpp"

#define WEFT_STATIC_MISMATCH "weft: the static extents of these arrays differ."
#define WEFT_RANK_MISMATCH "weft: these arrays must have the same rank."

namespace weft::inline WEFT_ABI {
namespace detail {

/// Extents of which some are scalar expressions.
template <ExtentsType E>
struct Shape {
  NodeList extents;
};

template <class X>
inline constexpr std::int64_t static_value = dyn;
template <std::int64_t N>
inline constexpr std::int64_t static_value<Literal<N>> = N < 0 ? dyn - 1 : N;

template <ExtentsType E>
Shape<E> to_shape(Shape<E> shape) {
  return shape;
}

template <ExtentsType E>
Shape<E> to_shape(const E& extents) {
  Shape<E> shape;
  for (const std::int64_t extent : extents.values()) {
    const bool is_static = E::static_extent(shape.extents.size()) != dyn;
    shape.extents.push_back(is_static ? make_index_constant(extent)
                                      : make_host_value(ScalarType::i64, to_bits(extent)));
  }
  return shape;
}

template <Operand X>
Shape<Extents<static_value<X>>> to_shape(const X& extent) {
  return {{lower_extent(extent)}};
}

template <ExtentsType E>
E extents_type(const Shape<E>&);

/// Anything that gives a shape: Extents, `extents(...)` of expressions, or one integer.
template <class S>
concept ShapeLike = requires(const S& shape) {
  to_shape(shape);
};

template <ShapeLike S>
using ExtentsOf = decltype(extents_type(to_shape(std::declval<const S&>())));

template <ExtentsType E>
inline constexpr auto static_extents = tabulate<E::rank()>(E::static_extent);

/// The extents of arrays that must be equal, with each one that either knows.
template <ExtentsType A, ExtentsType B>
consteval auto merged_extents() {
  static_assert(A::rank() == B::rank(), WEFT_RANK_MISMATCH);
  static_assert(A::rank() != B::rank() || std::constructible_from<A, B>, WEFT_STATIC_MISMATCH);
  if constexpr (std::constructible_from<A, B>) {
    return tabulate<A::rank()>(
        [](std::size_t axis) { return std::max(A::static_extent(axis), B::static_extent(axis)); });
  } else {
    return static_extents<A>;
  }
}

template <ExtentsType A, ExtentsType B>
using Merged = ExtentsFrom<merged_extents<A, B>()>;

/// A negative number counts from the end.
template <std::int64_t K>
struct Axis {};

template <std::int64_t K, ExtentsType E>
consteval std::size_t number_of_axis() {
  constexpr auto rank = static_cast<std::int64_t>(E::rank());
  static_assert(K >= -rank && K < rank, "weft: the array has no such axis.");
  return K < -rank || K >= rank ? 0 : static_cast<std::size_t>(K < 0 ? K + rank : K);
}

/// The number of the innermost axis; 0 at rank 0, where `number_of_axis` then objects.
template <ExtentsType E>
inline constexpr std::size_t innermost = E::rank() == 0 ? 0 : E::rank() - 1;

// These are functions, since nvcc cannot substitute into a variable template in a signature.
template <ExtentsType E>
consteval auto extents_without(std::size_t k) {
  return tabulate<innermost<E>>([k](std::size_t axis) { return E::static_extent(axis < k ? axis : axis + 1); });
}

template <ExtentsType E>
consteval auto extents_with(std::size_t k, std::int64_t value) {
  return tabulate<E::rank()>([=](std::size_t axis) { return axis == k ? value : E::static_extent(axis); });
}

/// `E` without the axes of a set.
template <ExtentsType E, AxisSet Dropped>
consteval auto extents_except() {
  std::array<std::int64_t, E::rank() - std::size_t{std::popcount(Dropped)}> kept{};
  for (std::size_t from = 0, to = 0; from != E::rank(); ++from) {
    if (!has_axis(Dropped, from)) kept[to++] = E::static_extent(from);
  }
  return kept;
}

/// `E` with the axes of `Inner` in the place of `count` of its own, from `first` on.
template <ExtentsType E, ExtentsType Inner, std::size_t Count>
consteval auto extents_spliced(std::size_t first) {
  return tabulate<std::max(E::rank(), Count) - Count + Inner::rank()>([first](std::size_t axis) {
    return axis < first                   ? E::static_extent(axis)
           : axis < first + Inner::rank() ? Inner::static_extent(axis - first)
                                          : E::static_extent(axis - Inner::rank() + Count);
  });
}

constexpr std::int64_t static_sum(std::int64_t a, std::int64_t b) { return a == dyn || b == dyn ? dyn : a + b; }

template <class T>
consteval std::size_t count_integers() {
  if constexpr (is_tuple<T> || is_std_array<T>) {
    return
        []<class... Part>(TypeList<Part...>) { return (std::size_t{0} + ... + count_integers<Part>()); }(PartsOf<T>{});
  } else {
    return Integer<T> ? 1 : 0;
  }
}

/// Whether an element of type `T` is an index into `Rank` axes.
template <class T, std::size_t Rank>
concept IndexOfRank = count_fields<T>()
== Rank&& count_integers<T>() == Rank;

#define WEFT_INDEX_MISMATCH "weft: an index needs one integer for each axis of the array."

struct Adopt {};

// These are defined with the rules of the scalar operators.
template <class F, class... X>
auto lift_at(Location where, F f, X&&... x);
template <Primitive P>
struct ApplyPrimitive;
template <Primitive P, bool Swapped>
struct Compare;
template <Primitive P, bool Negated>
struct Shift;
template <bool Decisive>
struct ShortCircuit;

/// Applies `Rule`, which is complete by the time that this is instantiated, to each pair of elements.
template <class Rule, class A, class B>
auto operate_at(Location where, A a, B&& b) {
  return lift_at(where, Rule{}, std::move(a), std::forward<B>(b));
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_BETWEEN(symbol, ...)                                                    \
  template <ArrayExpression B>                                                       \
  friend auto operator symbol(Located<Self> a, B&& b) {                              \
    return operate_at<__VA_ARGS__>(a.where, std::move(a.value), std::forward<B>(b)); \
  }
#define WEFT_UPDATING(symbol, assignment, ...)                                      \
  WEFT_BETWEEN(symbol, __VA_ARGS__)                                                 \
  template <ArrayExpression B>                                                      \
  friend Self& operator assignment(Located<Self&> a, B&& b) {                       \
    return a.value = operate_at<__VA_ARGS__>(a.where, a.value, std::forward<B>(b)); \
  }
#define WEFT_WITH_NUMBER(symbol, ...)                               \
  template <PlainNumber B>                                          \
  friend auto operator symbol(Located<Self> a, B b) {               \
    return operate_at<__VA_ARGS__>(a.where, std::move(a.value), b); \
  }                                                                 \
  template <PlainNumber A>                                          \
  friend auto operator symbol(A a, Located<Self> b) {               \
    return operate_at<__VA_ARGS__>(b.where, a, std::move(b.value)); \
  }
// NOLINTEND(bugprone-macro-parentheses)

/// The operators between two arrays, whose shapes may differ. They are friends so that they can learn the caller's
/// line. `==` and `!=` cannot be among them: their reversed forms would be ambiguous.
template <class Self>
struct ArrayComparisons {
  WEFT_BETWEEN(<, Compare<Primitive::less, false>)
  WEFT_BETWEEN(<=, Compare<Primitive::less_equal, false>)
  WEFT_BETWEEN(>, Compare<Primitive::less, true>)
  WEFT_BETWEEN(>=, Compare<Primitive::less_equal, true>)
};

template <class Self>
struct RecordArrayOperators : ArrayComparisons<Self>, NoArithmetic {};

template <class Self>
struct ArrayOperators : ArrayComparisons<Self>, Divisible<Self> {
  WEFT_UPDATING(+, +=, ApplyPrimitive<Primitive::add>)
  WEFT_UPDATING(-, -=, ApplyPrimitive<Primitive::subtract>)
  WEFT_UPDATING(*, *=, ApplyPrimitive<Primitive::multiply>)
  WEFT_UPDATING(&, &=, ApplyPrimitive<Primitive::and_bits>)
  WEFT_UPDATING(|, |=, ApplyPrimitive<Primitive::or_bits>)
  WEFT_UPDATING(^, ^=, ApplyPrimitive<Primitive::xor_bits>)
  WEFT_UPDATING(<<, <<=, Shift<Primitive::shift_left, false>)
  WEFT_UPDATING(>>, >>=, Shift<Primitive::shift_right, false>)
  WEFT_WITH_NUMBER(+, ApplyPrimitive<Primitive::add>)
  WEFT_WITH_NUMBER(-, ApplyPrimitive<Primitive::subtract>)
  WEFT_WITH_NUMBER(*, ApplyPrimitive<Primitive::multiply>)
  WEFT_BETWEEN(&&, ShortCircuit<false>)
  WEFT_BETWEEN(||, ShortCircuit<true>)
};

#undef WEFT_WITH_NUMBER
#undef WEFT_UPDATING
#undef WEFT_BETWEEN

}  // namespace detail

/// Names an axis: `sum(xs, axis<0>)`. `axis<-1>` is the innermost.
template <std::int64_t K>
inline constexpr detail::Axis<K> axis{};

/// A shape. It is an `Extents` if all its extents are host integers or `lit`s; any may be a scalar expression instead.
template <detail::Operand... X>
auto extents(const X&... each) {
  static_assert((detail::IntegerOperand<X> && ...), WEFT_NOT_AN_INTEGER);
  using E = Extents<detail::static_value<X>...>;
  if constexpr ((Expression<X> || ...)) {
    return detail::Shape<E>{{detail::lower_extent(each)...}};
  } else {
    [[maybe_unused]] const auto value = []<class Y>(const Y& extent) {
      if constexpr (std::integral<Y>) {
        return static_cast<std::int64_t>(detail::host_bits<std::int64_t>(extent));
      } else {
        return detail::static_value<Y>;
      }
    };
    return E(typename E::Values{value(each)...});
  }
}

/// An array expression: immutable, cheap to copy, and evaluated only when it is run.
template <class T, ExtentsType E = Dims<1>>
class [[nodiscard]] Acc
    : std::conditional_t<detail::Record<T> || detail::is_std_array<T>, detail::RecordArrayOperators<Acc<T, E>>,
                         detail::ArrayOperators<Acc<T, E>>> {
  static_assert(Element<T>, WEFT_UNSUPPORTED_ELEMENT);

 public:
  using value_type = T;
  using extents_type = E;
  using Mark = detail::ArrayMark;

  Acc(detail::Adopt, detail::NodeRef node) : node_(std::move(node)) {}

  Acc(const Acc&) = default;
  Acc(Acc&&) noexcept = default;
  Acc& operator=(const Acc&) & = default;
  Acc& operator=(Acc&&) & noexcept = default;
  ~Acc() = default;

  template <class X>
    requires((detail::Operand<X> || ArrayExpression<X>)&&!std::convertible_to<X, Acc>)
  Acc& operator=(const X& /*x*/) & {
    static_assert(
        std::convertible_to<X, Acc>,
        "weft: an array variable keeps its element type, its rank and its static extents; declare another, or "
        "declare it as an Acc<T, Dims<N>> that can hold both.");
    return *this;
  }

  /// `slice(m, 0, all) = row` must not pass for a write.
  template <class X>
  void operator=(const X& /*x*/) && {
    static_assert(std::is_void_v<X>, WEFT_NOT_A_PLACE);
  }

  /// Forgets static extents.
  template <std::convertible_to<E> Other>
  Acc(Acc<T, Other> other) : node_(std::move(other).weft_node()) {}

  /// Claims static extents, which are checked when the program runs.
  template <class Other>
    requires(std::constructible_from<E, Other> && !std::convertible_to<Other, E>)
  explicit Acc(const Acc<T, Other>& other, const detail::CallSite& where = {}) {
    const detail::NodeList& actual = detail::shape_of(other.weft_node());
    detail::NodeList claimed = actual;
    for (std::size_t k = 0; k != rank(); ++k) {
      if (E::static_extent(k) != dyn) claimed[k] = detail::make_index_constant(E::static_extent(k));
    }
    node_ = detail::make_reshape(other.weft_node(), claimed, {detail::same_shapes(actual, claimed, where)});
  }

  static constexpr std::size_t rank() { return E::rank(); }

  [[nodiscard]] Exp<std::int64_t> extent(std::size_t k) const {
    static_cast<void>(E().extent(k));  // throws if there is no such axis
    return detail::wrap<std::int64_t>({detail::checked_shape_of(node_)[k]});
  }
  [[nodiscard]] Exp<std::int64_t> size() const { return detail::wrap<std::int64_t>({detail::checked_size_of(node_)}); }
  [[nodiscard]] detail::Shape<E> extents() const { return {detail::checked_shape_of(node_)}; }

  // A checked read: `xs(i, j)` or `xs(index(i, j))`. A default argument cannot follow a deduced pack, so each count of
  // indices has an overload.
  auto operator()() const { return read({}); }
  auto operator()(const detail::Operand auto& a, const detail::CallSite& where = {}) const { return read(where, a); }
  auto operator()(const detail::Operand auto& a, const detail::Operand auto& b,
                  const detail::CallSite& where = {}) const {
    return read(where, a, b);
  }
  auto operator()(const detail::Operand auto& a, const detail::Operand auto& b, const detail::Operand auto& c,
                  const detail::CallSite& where = {}) const {
    return read(where, a, b, c);
  }
  auto operator()(const detail::Operand auto& a, const detail::Operand auto& b, const detail::Operand auto& c,
                  const detail::Operand auto& d, const detail::CallSite& where = {}) const {
    return read(where, a, b, c, d);
  }
  auto operator()(const detail::Operand auto& a, const detail::Operand auto& b, const detail::Operand auto& c,
                  const detail::Operand auto& d, const detail::Operand auto& e,
                  const detail::CallSite& where = {}) const {
    return read(where, a, b, c, d, e);
  }
  auto operator()(const detail::Operand auto& a, const detail::Operand auto& b, const detail::Operand auto& c,
                  const detail::Operand auto& d, const detail::Operand auto& e, const detail::Operand auto& f,
                  const detail::CallSite& where = {}) const {
    return read(where, a, b, c, d, e, f);
  }
  auto operator()(const detail::Operand auto& a, const detail::Operand auto& b, const detail::Operand auto& c,
                  const detail::Operand auto& d, const detail::Operand auto& e, const detail::Operand auto& f,
                  const detail::Operand auto& g, const detail::CallSite& where = {}) const {
    return read(where, a, b, c, d, e, f, g);
  }
  auto operator()(const detail::Operand auto& a, const detail::Operand auto& b, const detail::Operand auto& c,
                  const detail::Operand auto& d, const detail::Operand auto& e, const detail::Operand auto& f,
                  const detail::Operand auto& g, const detail::Operand auto& h,
                  const detail::CallSite& where = {}) const {
    return read(where, a, b, c, d, e, f, g, h);
  }

  [[nodiscard]] const detail::NodeRef& weft_node() const& { return node_; }
  [[nodiscard]] detail::NodeRef weft_node() && { return std::move(node_); }

 private:
  template <class... I>
  Exp<T, detail::VariablesOf<I...>> read(detail::Location where, const I&... index) const {
    static_assert(detail::IndexOfRank<std::tuple<detail::Natural<I>...>, rank()>, WEFT_INDEX_MISMATCH);
    detail::NodeList given;
    (detail::lower_into<detail::Natural<I>>(given, index), ...);
    return detail::wrap<T, detail::VariablesOf<I...>>(detail::make_checked_read(node_, given, where));
  }

  detail::NodeRef node_;
  detail::ArrayVariable variable_;
};

/// The one element of an array of rank 0.
template <class T, class E>
Exp<T> the(const Acc<T, E>& xs) {
  static_assert(E::rank() == 0, "weft: the() needs an array of rank 0.");
  return detail::wrap<T>(detail::make_read(xs.weft_node(), {}));
}

}  // namespace weft::inline WEFT_ABI
