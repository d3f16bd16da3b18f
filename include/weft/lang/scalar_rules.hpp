// The type rules of the scalar operators and functions, as function objects over operands.
#pragma once

#include <algorithm>

#include "weft/builders/complex.hpp"
#include "weft/lang/lift.hpp"

namespace weft::inline WEFT_ABI::detail {

template <PrimitiveRow::Domain Domain, class T>
constexpr bool in_domain() {
  using enum PrimitiveRow::Domain;
  constexpr bool ok = Domain == any       ? Scalar<T>
                      : Domain == number  ? Integer<T> || Floating<T>
                      : Domain == bits    ? std::integral<T>
                      : Domain == integer ? Integer<T>
                                          : Floating<T>;
  static_assert(ok || Domain == floating || Domain == integer || Domain == bits,
                "weft: this operation needs numbers; convert a bool with cast<T>(x), and take a tuple apart.");
  static_assert(ok || (Domain != integer && Domain != bits),
                "weft: this operation needs integers; convert with cast<T>(x) or bit_cast<T>(x).");
  static_assert(ok || Domain != floating, "weft: this function needs floating numbers; convert with cast<T>(x).");
  return ok;
}

template <class... X>
concept AnyComplex = (Complex<Natural<X>> || ...);

template <class T>
struct RealPart {
  using Type = T;
};
template <Complex T>
struct RealPart<T> {
  using Type = typename T::value_type;
};

/// The type of the parts, where some of the operands are complex.
template <class... X>
using RealOf = typename RealPart<Common<X...>>::Type;

/// One scalar for a real operand, two for a complex one.
template <class Real, class X>
NodeList lower_complex(const X& x) {
  return lower_as<std::conditional_t<Complex<Natural<X>>, std::complex<Real>, Real>>(x);
}

template <Primitive P>
struct ApplyPrimitive {
  template <class... X>
  auto operator()(const X&... x) const {
    using T = Common<X...>;
    constexpr PrimitiveRow row = row_of(P);
    if constexpr (AnyComplex<X...> && has_complex_form(P)) {
      using Real = RealOf<X...>;
      using Result = std::conditional_t<P == Primitive::abs, Real, std::complex<Real>>;
      return wrap<Result, VariablesOf<X...>>(make_complex(P, lower_complex<Real>(x)...));
    } else if constexpr (in_domain<row.domain, T>()) {
      using Result = std::conditional_t<row.result == PrimitiveRow::Result::same, T,
                                        std::conditional_t<row.result == PrimitiveRow::Result::count, int, bool>>;
      return apply<P, Result>(as_expression<T>(x)...);
    } else {
      return Exp<T>();
    }
  }
};

/// Tuples and records compare as `std::tuple` does. `Swapped` turns < into >.
template <Primitive P>
auto compare_records(const NodeList& a, const NodeList& b) {
  if constexpr (P == Primitive::equal || P == Primitive::not_equal) {
    return wrap<bool>({P == Primitive::equal ? all_equal(a, b) : ~all_equal(a, b)});
  } else {
    return wrap<bool>({lexicographic(P, a, b)});
  }
}

template <Primitive P, bool Swapped = false>
struct Compare {
  template <class A, class B>
  auto operator()(const A& a, const B& b) const {
    using T = Common<A, B>;
    if constexpr (Swapped) {
      return Compare<P>{}(b, a);
    } else if constexpr (Scalar<T>) {
      return ApplyPrimitive<P>{}(a, b);
    } else if constexpr (P == Primitive::equal || P == Primitive::not_equal) {
      const NodeRef same = all_equal(lower_as<T>(a), lower_as<T>(b));
      return wrap<bool, VariablesOf<A, B>>({P == Primitive::equal ? same : ~same});
    } else {
      static_assert(!Complex<T>, "weft: complex numbers have no order.");
      return wrap<bool, VariablesOf<A, B>>({lexicographic(P, lower_as<T>(a), lower_as<T>(b))});
    }
  }
};

/// A function that the IR spells out: `Build` takes one node for each operand. A void `R` is the operands' type.
template <PrimitiveRow::Domain Domain, auto Build, class R = void>
struct ApplyDerived {
  template <class... X>
  auto operator()(const X&... x) const {
    using T = Common<X...>;
    in_domain<Domain, T>();
    return wrap<std::conditional_t<std::is_void_v<R>, T, R>, VariablesOf<X...>>({Build(lower_as<T>(x)[0]...)});
  }
};

/// The type in which `A` is shifted by `B`. A host number keeps its own, and a shift promotes a narrow one as C++ does.
/// But a plain `int` says nothing of width, so in `1 << n` it takes the type of a count that is at least as wide.
template <Primitive P, class A, class B>
consteval auto shifted_type() {
  using Own = Natural<A>;
  constexpr bool is_plain =
      std::same_as<Own, int> || (P != Primitive::rotl && std::integral<Own> && sizeof(Own) < sizeof(int));
  using Widened = std::conditional_t<(sizeof(Natural<B>) >= sizeof(int)), Natural<B>, int>;
  return std::type_identity<std::conditional_t<is_plain && !Expression<A>, Widened, Own>>{};
}

template <Primitive P, bool Negated = false>
struct Shift {
  template <class A, class B>
  auto operator()(const A& a, const B& count) const {
    using T = typename decltype(shifted_type<P, A, B>())::type;
    in_domain<PrimitiveRow::Domain::integer, T>();
    in_domain<PrimitiveRow::Domain::integer, Natural<B>>();
    const NodeRef amount = lower(count)[0];
    return wrap<T, VariablesOf<A, B>>({make_shift(P, lower_as<T>(a)[0], Negated ? -amount : amount)});
  }
};

template <class X>
NodeRef lower_test(const X& test) {
  static_assert(std::same_as<Natural<X>, bool>, WEFT_NOT_A_CONDITION);
  return lower(test)[0];
}

struct Choose {
  template <class C, class A, class B>
  auto operator()(const C& test, const A& a, const B& b) const {
    using T = Common<A, B>;
    return wrap<T, VariablesOf<C, A, B>>(make_cond(lower_test(test), lower_as<T>(a), lower_as<T>(b)));
  }
};

/// `&&` if `Decisive` is false, `||` if it is true.
template <bool Decisive>
struct ShortCircuit {
  template <class A, class B>
  auto operator()(const A& a, const B& b) const {
    const NodeRef left = lower_test(a);
    const NodeRef right = lower_test(b);
    return wrap<bool, VariablesOf<A, B>>(
        {Decisive ? make_cond(left, make_bool(true), right) : make_cond(left, right, make_bool(false))});
  }
};

struct LogicalNot {
  template <class X>
  auto operator()(const X& x) const {
    return wrap<bool, VariablesOf<X>>({~lower_test(x)});
  }
};

template <Division Kind>
struct Divide {
  Location where;

  template <class A, class B>
  auto operator()(const A& a, const B& b) const {
    using T = Common<A, B>;
    if constexpr (AnyComplex<A, B> && Kind == Division::quotient) {
      using Real = RealOf<A, B>;
      return wrap<std::complex<Real>, VariablesOf<A, B>>(
          complex_divide(lower_complex<Real>(a), lower_complex<Real>(b)));
    } else if constexpr (Floating<T> && Kind == Division::quotient) {
      return ApplyPrimitive<Primitive::divide>{}(a, b);
    } else {
      in_domain<PrimitiveRow::Domain::number, T>();
      return wrap<T, VariablesOf<A, B>>({make_division(Kind, lower_as<T>(a)[0], lower_as<T>(b)[0], where)});
    }
  }
};

template <Division Kind, class A, class B>
auto divide(A&& a, B&& b, Location where) {
  return lift_at(where, Divide<Kind>{where}, std::forward<A>(a), std::forward<B>(b));
}

/// Converts field by field. A real number becomes a complex one with no imaginary part.
template <class T>
struct Cast {
  template <class X>
  auto operator()(const X& x) const {
    constexpr bool widens = Complex<T> && Scalar<Natural<X>>;
    static_assert(widens || count_fields<T>() == count_fields<Natural<X>>(),
                  "weft: cast needs a type with as many scalars as the value has.");
    NodeList values = lower(x);
    if (widens) values.push_back(make_bool(false));
    const Fields fields = fields_of<T>();
    for (std::size_t k = 0; k != fields.size(); ++k) values[k] = make_convert(fields[k], values[k]);
    return wrap<T, VariablesOf<X>>(values);
  }
};

template <class T>
struct BitCast {
  template <class X>
  auto operator()(const X& x) const {
    using From = Natural<X>;
    static_assert((Integer<T> || Floating<T>)&&(Integer<From> || Floating<From>)&&sizeof(T) == sizeof(From),
                  "weft: bit_cast needs two number types of the same size.");
    return wrap<T, VariablesOf<X>>({make_reinterpret(scalar_type_of<T>, lower(x)[0])});
  }
};

}  // namespace weft::inline WEFT_ABI::detail
