// What the programs that front_end.py writes have in common: the manual's rules in plain C++, and the comparison.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>
#include <weft/weft.hpp>

using namespace weft;

using i8 = std::int8_t;
using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

/// A float saturates to an integer, and NaN gives 0.
template <class To, class From>
To to(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    const long double wide = +value;
    return std::isnan(wide)
               ? 0
               : To(std::clamp<long double>(wide, std::numeric_limits<To>::min(), std::numeric_limits<To>::max()));
  } else {
    return To(+value);
  }
}

/// A NaN in either operand is the result, and -0 is below +0.
template <class T>
T plain_min(T a, T b) {
  return std::isnan(+a) || a < b || (a == b && std::signbit(+a)) ? a : b;
}

template <class T>
T plain_max(T a, T b) {
  return std::isnan(+a) || a > b || (a == b && !std::signbit(+a)) ? a : b;
}

template <class T>
std::vector<T> operands() {
  using Limits = std::numeric_limits<T>;
  return {T(0),
          T(1),
          T(3),
          T(40),
          T(-1),
          T(-7),
          Limits::max(),
          Limits::lowest(),
          Limits::is_integer ? T(Limits::max() / 3) : T(0.3),
          Limits::quiet_NaN()};
}

/// What `a` and `b` are. In a Program, `a` is an array and `b` a scalar parameter.
enum class Form : std::uint8_t { lambda, arrays, program };

inline int checked_cases = 0;
inline int failed_cases = 0;

template <class A, class B, Form How, class Ours, class Plain>
void check(int seed, const char* text, Ours ours, Plain plain) {
  using R = decltype(plain(A(), B()));
  const std::vector<A> as = operands<A>();
  const auto results_for = [&](B b) {
    if constexpr (How == Form::program) {
      return download(synchronize(
          compile([&](Acc<A> xs, Exp<B> y) { return map(xs, [&](auto x) { return ours(x, y); }); })(as, b)));
    } else if constexpr (How == Form::arrays) {
      return run(ours(use(as), fill(as.size(), b)));
    } else {
      return run(zip_with(use(as), fill(as.size(), b), ours));
    }
  };
  ++checked_cases;
  for (const B b : operands<B>()) {
    const auto got = results_for(b);
    constexpr bool has_its_type = std::is_same_v<typename decltype(got)::value_type, R>;
    for (std::size_t k = 0; k != as.size(); ++k) {
      const long double have = +got(k);
      const long double want = +plain(as[k], b);
      if (has_its_type &&
          (std::isnan(want) ? std::isnan(have) : have == want && std::signbit(have) == std::signbit(want)))
        continue;
      fmt::print("seed {}: {} of {} and {} is {}, not {}{}\n", seed, text, +as[k], +b, have, want,
                 has_its_type ? "" : ", and of another type");
      ++failed_cases;
      return;
    }
  }
}

inline int report() {
  fmt::print("{} of {} expressions differ on {}\n", failed_cases, checked_cases, default_device().name());
  return failed_cases == 0 ? 0 : 1;
}
