// The types that an array can hold, and how each breaks into scalars.
#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "weft/core/scalar_type.hpp"

/// Puts the global namespace among those searched for a record's declaration.
struct WeftRecordTag {};

/// Lets arrays hold a struct: `WEFT_RECORD(Body, x, y, mass)`, in the struct's namespace or the global one, naming
/// every member in order. Inside a scalar function, a `Body` has the same members as expressions.
#define WEFT_RECORD(Type, ...)                                                                                    \
  [[maybe_unused]] constexpr auto weft_record_members(::WeftRecordTag, const Type*) {                             \
    return std::tuple{WEFT_DETAIL_EACH(WEFT_DETAIL_POINTER, Type, __VA_ARGS__)};                                  \
  }                                                                                                               \
  [[maybe_unused]] constexpr const char* weft_record_names(::WeftRecordTag, const Type*) { return #__VA_ARGS__; } \
  template <class WeftRecord>                                                                                     \
  void weft_record_must_name_every_member(::WeftRecordTag, const Type*, const WeftRecord& weft_record) {          \
    [[maybe_unused]] const auto& [__VA_ARGS__] = weft_record;                                                     \
  }                                                                                                               \
  template <class WeftMember>                                                                                     \
  auto weft_record_view(::WeftRecordTag, const Type*, WeftMember) {                                               \
    struct WeftView {                                                                                             \
      WEFT_DETAIL_EACH(WEFT_DETAIL_MEMBER, Type, __VA_ARGS__)                                                     \
      auto weft_parts() { return std::tie(__VA_ARGS__); }                                                         \
      auto weft_parts() const { return std::tie(__VA_ARGS__); }                                                   \
    };                                                                                                            \
    return WeftView{};                                                                                            \
  }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_DETAIL_POINTER(Type, member) &Type::member,
#define WEFT_DETAIL_MEMBER(Type, member) typename WeftMember::template Of<decltype(Type::member)> member;
// NOLINTEND(bugprone-macro-parentheses)
#define WEFT_DETAIL_EACH(macro, Type, ...) WEFT_DETAIL_SCAN_64(WEFT_DETAIL_STEP(macro, Type, __VA_ARGS__))
#define WEFT_DETAIL_STEP(macro, Type, first, ...) \
  macro(Type, first) __VA_OPT__(WEFT_DETAIL_AGAIN WEFT_DETAIL_PARENS(macro, Type, __VA_ARGS__))
#define WEFT_DETAIL_AGAIN() WEFT_DETAIL_STEP
#define WEFT_DETAIL_PARENS ()
#define WEFT_DETAIL_SCAN_64(...) \
  WEFT_DETAIL_SCAN_16(WEFT_DETAIL_SCAN_16(WEFT_DETAIL_SCAN_16(WEFT_DETAIL_SCAN_16(__VA_ARGS__))))
#define WEFT_DETAIL_SCAN_16(...) \
  WEFT_DETAIL_SCAN_4(WEFT_DETAIL_SCAN_4(WEFT_DETAIL_SCAN_4(WEFT_DETAIL_SCAN_4(__VA_ARGS__))))
#define WEFT_DETAIL_SCAN_4(...) WEFT_DETAIL_SCAN(WEFT_DETAIL_SCAN(WEFT_DETAIL_SCAN(WEFT_DETAIL_SCAN(__VA_ARGS__))))
#define WEFT_DETAIL_SCAN(...) __VA_ARGS__

#define WEFT_RECORD_ORDER "weft: WEFT_RECORD must name the members in the order in which the struct declares them."

namespace weft::inline WEFT_ABI {
namespace detail {

template <class... T>
struct TypeList {
  static constexpr std::size_t size = sizeof...(T);
};

template <class>
inline constexpr bool is_tuple = false;
template <class... T>
inline constexpr bool is_tuple<std::tuple<T...>> = true;
template <class A, class B>
inline constexpr bool is_tuple<std::pair<A, B>> = true;

template <class>
inline constexpr bool is_std_array = false;
template <class T, std::size_t N>
inline constexpr bool is_std_array<std::array<T, N>> = true;

template <class T>
concept Complex = std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;

template <class T>
concept Record = std::is_class_v<T> && requires(const T* record) {
  weft_record_members(::WeftRecordTag{}, record);
};

template <class T>
concept Compound = is_tuple<T> || is_std_array<T> || Complex<T> || Record<T>;

/// Calls `f` with the direct parts of a compound value, by reference.
template <class T, class F>
  requires Compound<std::remove_const_t<T>>
constexpr auto apply_parts(T& value, F f) {
  using Plain = std::remove_const_t<T>;
  if constexpr (is_tuple<Plain> || is_std_array<Plain>) {
    return std::apply(f, value);
  } else if constexpr (Complex<Plain>) {
    using Part = std::conditional_t<std::is_const_v<T>, const typename Plain::value_type, typename Plain::value_type>;
    Part* parts = reinterpret_cast<Part*>(&value);  // the standard fixes this layout
    return f(parts[0], parts[1]);
  } else {
    return std::apply([&](auto... member) { return f(value.*member...); },
                      weft_record_members(::WeftRecordTag{}, &value));
  }
}

struct ListTypes {
  template <class... T>
  TypeList<std::remove_cvref_t<T>...> operator()(T&&...) const {
    return {};
  }
};

template <Compound T>
using PartsOf = decltype(apply_parts(std::declval<T&>(), ListTypes{}));

/// How many scalars `T` breaks into, or 0 if it is not an element type.
template <class T>
consteval std::size_t count_fields() {
  if constexpr (Compound<T>) {
    return []<class... Part>(TypeList<Part...>) {
      return ((count_fields<Part>() > 0) && ...) ? (std::size_t{0} + ... + count_fields<Part>()) : 0;
    }(PartsOf<T>{});
  } else {
    return Scalar<T> ? 1 : 0;
  }
}

/// The bytes that one element takes on a device, where fields have no padding between them.
template <class T>
consteval std::size_t stored_bytes() {
  if constexpr (Compound<T>) {
    return []<class... Part>(TypeList<Part...>) { return (std::size_t{0} + ... + stored_bytes<Part>()); }(PartsOf<T>{});
  } else {
    return sizeof(T);
  }
}

template <class T, class F>
constexpr void for_each_field(T& value, F&& f) {
  if constexpr (Scalar<std::remove_const_t<T>>) {
    f(value);
  } else {
    apply_parts(value, [&](auto&... part) { (for_each_field(part, f), ...); });
  }
}

struct AnyPart {
  template <class T>
  operator T() const;
};

/// A member that WEFT_RECORD left out would be lost on the way to the device.
template <class T, class... Part>
consteval bool names_every_member(TypeList<Part...>) {
  if constexpr (std::is_aggregate_v<T>) {
    return !requires { T{std::conditional_t<true, AnyPart, Part>{}..., AnyPart{}}; };
  } else {
    // No order of the members leaves more padding than this.
    return std::is_polymorphic_v<T> ||
           sizeof(T) <= (std::size_t{0} + ... + ((sizeof(Part) + alignof(T) - 1) / alignof(T) * alignof(T)));
  }
}

/// Room for a `T`, whose members have addresses although it is never constructed.
template <class T>
union Unconstructed {
  constexpr Unconstructed() : nothing() {}
  constexpr ~Unconstructed() {}  // NOLINT(modernize-use-equals-default): the default is deleted if T has a destructor

  char nothing;
  T value;
};

template <class T>
constexpr bool has_rising_members() {
  const Unconstructed<T> room;
  return std::apply(
      [&](auto... member) {
        const void* const places[]{&(room.value.*member)...};
        for (std::size_t k = 1; k < sizeof...(member); ++k) {
          if (places[k] < places[k - 1]) return false;
        }
        return true;
      },
      weft_record_members(::WeftRecordTag{}, static_cast<const T*>(nullptr)));
}

/// Constructors and structured bindings of an Exp follow WEFT_RECORD, and must agree with those of the struct. Members
/// of different base classes have no order that a constant expression could tell.
template <class T>
consteval bool names_members_in_order() {
  return !requires { requires !std::bool_constant<has_rising_members<T>()>::value; };
}

/// Where a class with constructors has padding, a member may hide in it. Only a structured binding can count the
/// members of such a class, and the error is then the compiler's own.
template <class T, class... Part>
constexpr void count_members(TypeList<Part...>) {
  if constexpr (!std::is_aggregate_v<T> && std::is_standard_layout_v<T> && !requires { std::tuple_size<T>::value; } &&
                sizeof(T) != (std::size_t{0} + ... + sizeof(Part))) {
    [[maybe_unused]] const auto instantiate = [](const T& record) {
      weft_record_must_name_every_member(::WeftRecordTag{}, &record, record);
    };
  }
}

}  // namespace detail

/// `bool`, `char`, an integer of 8 to 64 bits, `float`, `double`, `half`, `bfloat16`, a `std::complex`, or a
/// `std::tuple`, `std::pair`, `std::array` or WEFT_RECORD of elements.
template <class T>
concept Element = detail::count_fields<T>()
> 0;

namespace detail {

template <Element T>
void append_fields(Fields& fields) {
  if constexpr (Scalar<T>) {
    fields.push_back(scalar_type_of<T>);
  } else {
    if constexpr (Record<T>) {
      static_assert(names_every_member<T>(PartsOf<T>{}), "weft: WEFT_RECORD must name every member of the struct.");
      static_assert(names_members_in_order<T>(), WEFT_RECORD_ORDER);
      count_members<T>(PartsOf<T>{});
    }
    [&]<class... Part>(TypeList<Part...>) { (append_fields<Part>(fields), ...); }(PartsOf<T>{});
  }
}

template <Element T>
Fields fields_of() {
  Fields fields;
  append_fields<T>(fields);
  return fields;
}

}  // namespace detail
}  // namespace weft::inline WEFT_ABI
