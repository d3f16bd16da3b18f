// Exp<T>, the named scalar expression, and the expression-template node that operators return.
#pragma once

#include <cstddef>
#include <tuple>
#include <utility>

#include "weft/lang/operand.hpp"
#include "weft/lang/record_operators.hpp"

namespace weft::inline WEFT_ABI {

template <class T, class Mentioned = detail::Free<>>
class Exp;

namespace detail {

/// Carries the caller's source line into an operator, which cannot have a default argument of its own.
template <class X>
struct Located {
  // NOLINTBEGIN(bugprone-forwarding-reference-overload): the constraint rules out a Located
  template <class Y>
    requires std::same_as<std::remove_cvref_t<X>, std::remove_cvref_t<Y>> Located(Y&& operand,
                                                                                  const CallSite& caller = {})
        : value(std::forward<Y>(operand)), where(caller) {}
    // NOLINTEND(bugprone-forwarding-reference-overload)

    X value;
    Location where;
};

/// Operators take these by value, so that a lambda need not capture a local constant.
template <class X>
concept PlainNumber = std::is_arithmetic_v<std::remove_cvref_t<X>>;

template <Division Kind, class A, class B>
auto divide(A&& a, B&& b, Location where);

/// `/` and `%`, the two operators that can fault, for scalar and array expressions alike.
template <class Self>
struct Divisible {
  template <class B>
    requires(Operand<B> || ArrayExpression<B>)
  &&(!PlainNumber<B>)friend auto operator/(Located<Self> a, B&& b) {
    return divide<Division::quotient>(std::move(a.value), std::forward<B>(b), a.where);
  }

  template <class B>
    requires(Operand<B> || ArrayExpression<B>)
  &&(!PlainNumber<B>)friend auto operator%(Located<Self> a, B&& b) {
    return divide<Division::remainder>(std::move(a.value), std::forward<B>(b), a.where);
  }

  template <PlainNumber B>
  friend auto operator/(Located<Self> a, B b) {
    return divide<Division::quotient>(std::move(a.value), b, a.where);
  }

  template <PlainNumber B>
  friend auto operator%(Located<Self> a, B b) {
    return divide<Division::remainder>(std::move(a.value), b, a.where);
  }

  template <Operand A>
    requires(!Expression<A> && !ArrayExpression<A>)
  friend auto operator/(A a, Located<Self> b) { return divide<Division::quotient>(a, std::move(b.value), b.where); }

  template <Operand A>
    requires(!Expression<A> && !ArrayExpression<A>)
  friend auto operator%(A a, Located<Self> b) { return divide<Division::remainder>(a, std::move(b.value), b.where); }

  template <class B>
  friend Self& operator/=(Located<Self&> a, B&& b) {
    return a.value = divide<Division::quotient>(a.value, std::forward<B>(b), a.where);
  }

  template <class B>
  friend Self& operator%=(Located<Self&> a, B&& b) {
    return a.value = divide<Division::remainder>(a.value, std::forward<B>(b), a.where);
  }
};

/// The base from which a scalar expression `Self`, whose elements are `T`, gets the operators that are its friends.
template <class T, class Self>
using OperatorsOf = std::conditional_t<Record<T> || is_std_array<T>, RecordOperators<T>, Divisible<Self>>;

/// Hands out the scalars of a flattened element in order.
struct Cursor {
  const NodeRef* next;
};

template <class T>
struct ScalarBody {
  ScalarBody() = default;
  ScalarBody(const ScalarBody&) = default;
  ScalarBody& operator=(const ScalarBody& other) noexcept {  // NOLINT(bugprone-unhandled-self-assignment)
    weft_node.assign(other.weft_value());
    return *this;
  }
  ~ScalarBody() = default;

  [[nodiscard]] NodeRef weft_value() const { return value_or_zero(weft_node, scalar_type_of<T>); }

  AssignableNode weft_node;
};

template <class Mentioned>
struct MemberExp {
  template <class T>
  using Of = Exp<T, Mentioned>;
};

template <class Mentioned, class... Part>
struct TupleBody {
  std::tuple<Exp<Part, Mentioned>...> weft_items;
  auto& weft_parts() { return weft_items; }
  const auto& weft_parts() const { return weft_items; }
};

template <class Mentioned, class A, class B>
struct PairBody {
  Exp<A, Mentioned> first;
  Exp<B, Mentioned> second;
  auto weft_parts() { return std::tie(first, second); }
  auto weft_parts() const { return std::tie(first, second); }
};

template <class Mentioned, class Part>
struct ComplexBody : TupleBody<Mentioned, Part, Part> {
  [[nodiscard]] Exp<Part, Mentioned> real() const { return std::get<0>(this->weft_items); }
  [[nodiscard]] Exp<Part, Mentioned> imag() const { return std::get<1>(this->weft_items); }
};

/// An index that is an expression, with the caller's line, which `operator[]` cannot take as a default argument.
struct LocatedIndex {
  template <Expression X>
  LocatedIndex(const X& index, const CallSite& caller = {}) : value(lower_index(index)), where(caller) {}

  NodeRef value;
  Location where;
};

template <class T, class Mentioned = Free<>>
Exp<T, Mentioned> wrap(const NodeList& nodes);

template <class Mentioned, class Part, std::size_t N>
struct ArrayBody {
  std::array<Exp<Part, Mentioned>, N> weft_items;

  auto& weft_parts() { return weft_items; }
  const auto& weft_parts() const { return weft_items; }

  static constexpr std::size_t size() { return N; }
  auto begin() { return weft_items.begin(); }
  auto end() { return weft_items.end(); }
  auto begin() const { return weft_items.begin(); }
  auto end() const { return weft_items.end(); }

  Exp<Part, Mentioned>& operator[](std::integral auto k) & { return weft_items[weft_position(k)]; }
  Exp<Part, Mentioned> operator[](std::integral auto k) const& { return weft_items[weft_position(k)]; }

  template <std::int64_t K>
  Exp<Part, Mentioned> operator[](Literal<K> /*k*/) const& {
    return weft_items[weft_position(K)];
  }

  /// A checked read, which costs one selection for each item.
  Exp<Part, Mentioned> operator[](const LocatedIndex& k) const& {
    SmallVector<NodeList> items;
    for (const auto& item : weft_items) items.push_back(lower(item));
    return wrap<Part, Mentioned>(make_pick(items, k.value, k.where));
  }

 private:
  static std::size_t weft_position(std::integral auto k) {
    if (static_cast<std::size_t>(k) >= N) throw_error<IndexError>("index {} is outside a std::array of {}", +k, N);
    return static_cast<std::size_t>(k);
  }
};

/// What an Exp inherits its data from. A scalar one that mentions variables is an `Exp<T>` too, so that it suits a
/// parameter from which `T` is deduced.
template <class T, class Mentioned>
struct BodyOf {
  using Type = std::conditional_t<std::same_as<Mentioned, Free<>>, ScalarBody<T>, Exp<T>>;
};
template <class... Part, class Mentioned>
struct BodyOf<std::tuple<Part...>, Mentioned> {
  using Type = TupleBody<Mentioned, Part...>;
};
template <class A, class B, class Mentioned>
struct BodyOf<std::pair<A, B>, Mentioned> {
  using Type = PairBody<Mentioned, A, B>;
};
template <class Part, class Mentioned>
struct BodyOf<std::complex<Part>, Mentioned> {
  using Type = ComplexBody<Mentioned, Part>;
};
template <class Part, std::size_t N, class Mentioned>
struct BodyOf<std::array<Part, N>, Mentioned> {
  using Type = ArrayBody<Mentioned, Part, N>;
};
template <Record T, class Mentioned>
struct BodyOf<T, Mentioned> {
  static_assert(names_members_in_order<T>(), WEFT_RECORD_ORDER);
  using Type = decltype(weft_record_view(::WeftRecordTag{}, static_cast<const T*>(nullptr), MemberExp<Mentioned>{}));
};

}  // namespace detail

#define WEFT_UNSUPPORTED_ELEMENT \
  "weft: an element must be a number, a std::complex, or a tuple, pair or WEFT_RECORD of elements."

/// A scalar expression of element type `T`. Any other expression of that type converts to it, and so does a host value.
/// By default it is zero. The second parameter is weft's own record of the variables that it mentions.
template <class T, class Mentioned>
class [[nodiscard]] Exp : public detail::BodyOf<T, Mentioned>::Type, detail::OperatorsOf<T, Exp<T, Mentioned>> {
  static_assert(Element<T>, WEFT_UNSUPPORTED_ELEMENT);

 public:
  using value_type = T;
  using Variables = Mentioned;
  using Mark = detail::ScalarMark;
  static constexpr int weft_size = 1;

  Exp() = default;
  Exp(const Exp&) = default;
  Exp(Exp&&) noexcept = default;
  Exp& operator=(const Exp&) & = default;
  Exp& operator=(Exp&&) & noexcept = default;
  ~Exp() = default;

  template <detail::OperandFor<T> X>
  Exp(const X& x) {
    const detail::NodeList nodes = detail::lower_as<T>(x);
    detail::Cursor cursor{nodes.data()};
    weft_assign(cursor);
  }

  template <detail::ArrayOfRankZero X>
  Exp(const X&) = delete;  // weft: an array of rank 0 is not a scalar; read its element with the(xs).

  /// Says why `x` does not fit.
  template <detail::Operand X>
    requires(!detail::OperandFor<X, T>)
  Exp& operator=(const X& x) & { return *this = detail::wrap<T, Mentioned>(detail::lower_as<T>(x)); }

  /// `xs(i) = 1` and `bodies(i).x = 1` must not pass for writes.
  template <detail::Operand X>
  void operator=(const X& /*x*/) && {
    static_assert(!detail::Operand<X>, WEFT_NOT_A_PLACE);
  }

  /// A tuple, a record or a complex number from its parts.
  template <detail::Operand... X>
    requires(sizeof...(X) > 1 && detail::OperandFor<std::tuple<X...>, T>)
  Exp(const X&... parts) : Exp(std::tuple<X...>(parts...)) {}

  template <class U>
    requires std::same_as<U, bool>
  explicit operator U() const {
    static_assert(!std::same_as<U, bool>,
                  "weft: an expression has no value on the host; choose with cond(c, a, b) and loop with while_loop.");
    return false;
  }

  void weft_assign(detail::Cursor& cursor) {
    if constexpr (detail::Compound<T>) {
      std::apply([&](auto&... part) { (part.weft_assign(cursor), ...); }, this->weft_parts());
    } else {
      this->weft_node.initialize(*cursor.next++);
    }
  }

  void weft_lower(detail::NodeList& out) const {
    if constexpr (detail::Compound<T>) {
      std::apply([&](const auto&... part) { (part.weft_lower(out), ...); }, this->weft_parts());
    } else if constexpr (detail::Scalar<T>) {
      out.push_back(this->weft_value());
    }
  }
};

using std::get;

/// Part `K` of a tuple, a pair, a record or a complex number. Structured bindings work too.
template <std::size_t K, detail::Compound T, class Mentioned>
auto& get(Exp<T, Mentioned>& x) {
  return std::get<K>(x.weft_parts());
}
template <std::size_t K, detail::Compound T, class Mentioned>
const auto& get(const Exp<T, Mentioned>& x) {
  return std::get<K>(x.weft_parts());
}
template <std::size_t K, detail::Compound T, class Mentioned>
auto get(Exp<T, Mentioned>&& x) {
  return std::get<K>(x.weft_parts());
}

namespace detail {

template <class T, class Mentioned = Free<>>
Exp<T, Mentioned> next_exp(Cursor& cursor) {
  Exp<T, Mentioned> result;
  result.weft_assign(cursor);
  return result;
}

template <class T, class Mentioned>
Exp<T, Mentioned> wrap(const NodeList& nodes) {
  Cursor cursor{nodes.data()};
  return next_exp<T, Mentioned>(cursor);
}

struct NoOperand {
  static constexpr int weft_size = 0;
  using Variables = Free<>;
  void weft_lower(NodeList&) const {}
};

/// A primitive applied to expressions that it holds by value. A variable that is declared `auto` gets this type, so it
/// can be assigned any expression of `T`, which it then stands for.
template <Primitive P, class T, class A, class B = NoOperand, class C = NoOperand>
struct [[nodiscard]] Application : Divisible<Application<P, T, A, B, C>> {
  using value_type = T;
  using Variables = typename Union<typename A::Variables, typename B::Variables, typename C::Variables>::Type;
  using Mark = ScalarMark;
  static constexpr int weft_size = 1 + A::weft_size + B::weft_size + C::weft_size;

  Application() = default;
  explicit Application(const A& a, const B& b = {}, const C& c = {}) : first_(a), second_(b), third_(c) {}
  Application(const Application&) = default;
  ~Application() = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  Application& operator=(const Application& other) & { return *this = Exp<T>(other); }
  template <Operand X>
  Application& operator=(const X& x) & {
    assigned_.assign(lower_as<T>(x)[0]);
    return *this;
  }
  template <Operand X>
  void operator=(const X& /*x*/) && {
    static_assert(!Operand<X>, WEFT_NOT_A_PLACE);
  }

  template <class U>
    requires std::same_as<U, bool>
  explicit operator U() const { return static_cast<U>(Exp<T>()); }

  void weft_lower(NodeList& out) const {
    if (NodeRef value = assigned_.get()) return void(out.push_back(std::move(value)));
    NodeList operands;
    operands.reserve(row_of(P).arity);
    first_.weft_lower(operands);
    second_.weft_lower(operands);
    third_.weft_lower(operands);
    out.push_back(make_primitive(P, std::move(operands)));
  }

 private:
  A first_;
  [[no_unique_address]] B second_;
  [[no_unique_address]] C third_;
  AssignableNode assigned_;
};

/// A tree is lowered once for each use, so one that is used twice in each of a few iterations would grow exponentially.
/// Past this size it becomes one shared IR node.
inline constexpr int max_template_nodes = 16;

template <Primitive P, class T, Expression... X>
auto apply(const X&... operands) {
  using Tree = Application<P, T, X...>;
  if constexpr (Tree::weft_size > max_template_nodes) {
    return Exp<T, typename Tree::Variables>(Tree(operands...));
  } else {
    return Tree(operands...);
  }
}

/// `x` itself if it is an expression of type `T` whose value cannot change, or else one that stands for it.
template <class T, Operand X>
decltype(auto) as_expression(const X& x) {
  if constexpr (Expression<X> && OperandFor<X, T> && !requires { X::weft_changes; }) {
    return (x);
  } else {
    return wrap<T, VariablesOf<X>>(lower_as<T>(x));
  }
}

}  // namespace detail
}  // namespace weft::inline WEFT_ABI

template <weft::detail::Compound T, class Mentioned>
struct std::tuple_size<weft::Exp<T, Mentioned>> : std::integral_constant<std::size_t, weft::detail::PartsOf<T>::size> {
};

template <std::size_t K, weft::detail::Compound T, class Mentioned>
struct std::tuple_element<K, weft::Exp<T, Mentioned>> {
  using type = decltype(weft::get<K>(std::declval<weft::Exp<T, Mentioned>>()));
};
