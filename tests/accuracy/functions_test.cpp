// Every scalar function in every type, against the host's own arithmetic in a wider one.
#include <bit>
#include <complex>
#include <numbers>

#include "support/test.hpp"

namespace {

using Real = long double;

template <class T>
Real widened(T value) {
  return static_cast<Real>(+value);
}

/// The distance in units of the last place of a `T`, in which an infinity is the first number past the greatest.
template <class T>
Real ulps_between(Real got, Real wanted, Real scale = 0) {
  if (std::isnan(got) || std::isnan(wanted)) return std::isnan(got) && std::isnan(wanted) ? 0 : INFINITY;
  if (got == 0 && wanted == 0) return std::signbit(got) == std::signbit(wanted) || scale != 0 ? 0 : INFINITY;
  const Real beyond = std::ldexp(Real{2}, std::ilogb(widened(Limits<T>::max())));
  got = std::clamp(got, -beyond, beyond);
  wanted = std::clamp(wanted, -beyond, beyond);
  const Real size = std::clamp(std::max(std::abs(wanted), scale), widened(Limits<T>::min()), widened(Limits<T>::max()));
  return std::abs(got - wanted) / std::ldexp(Real{1}, std::ilogb(size) - Limits<T>::digits + 1);
}

/// Zeros, infinities, NaN, subnormals, small whole numbers, and where exponentials overflow and underflow.
template <class T>
std::vector<T> edges() {
  const Real greatest = widened(Limits<T>::max());
  const Real least = widened(Limits<T>::denorm_min());
  const Real epsilon = widened(Limits<T>::epsilon());
  std::vector<T> all{Limits<T>::quiet_NaN()};
  for (const Real size : std::initializer_list<Real>{0,
                                                     least,
                                                     5 * least,
                                                     widened(Limits<T>::min()),
                                                     epsilon,
                                                     0.1L,
                                                     0.5,
                                                     0.6L,
                                                     0.8L,
                                                     1 - epsilon,
                                                     1,
                                                     1 + epsilon,
                                                     1.5,
                                                     2,
                                                     2.5,
                                                     3,
                                                     7,
                                                     35.5,
                                                     2080,
                                                     std::log(greatest) - 0.01L,
                                                     std::log(greatest) + 0.3L,
                                                     2 * std::log(greatest),
                                                     -std::log(least),
                                                     1 / epsilon - 1,
                                                     std::sqrt(greatest) * 1.1L,
                                                     greatest / 3,
                                                     greatest,
                                                     INFINITY})
    all.insert(all.end(), {T(size), T(-size)});
  return all;
}

/// Every value of a 16-bit type. Of a wider one, the edges and values of every exponent.
template <class T>
std::vector<T> samples() {
  std::vector<T> all = edges<T>();
  if constexpr (sizeof(T) == 2) {
    for (int bits = 0; bits != 1 << 16; ++bits) all.push_back(T::from_bits(static_cast<u16>(bits)));
  } else {
    std::mt19937_64 random(1);
    for (int k = 0; k != 4000; ++k) {
      all.push_back(std::bit_cast<T>(static_cast<std::conditional_t<sizeof(T) == 4, u32, u64>>(random())));
      all.push_back(std::ldexp(static_cast<T>(static_cast<i64>(random())), -64 + k % 8));
    }
  }
  return all;
}

template <class T>
struct Operands {
  std::vector<T> a, b, c;
};

/// Each pair of edges, with a third that goes round.
template <class T>
Operands<T> edge_pairs() {
  Operands<T> in;
  const std::vector<T> all = edges<T>();
  for (const T a : all) {
    for (const T b : all) {
      in.c.push_back(all[(in.a.size() + in.a.size() / all.size()) % all.size()]);
      in.a.push_back(a);
      in.b.push_back(b);
    }
  }
  return in;
}

template <class T>
struct FunctionCase {
  const char* name;
  Real ulps;
  Exp<T> (*function)(const Exp<T>&, const Exp<T>&, const Exp<T>&);
  Real (*wanted)(Real, Real, Real);
  Real (*scale)(Real, Real, Real) = nullptr;  // where the error is not relative to the result alone
};

template <class T>
void check_rows(const Operands<T>& in, const std::vector<FunctionCase<T>>& rows) {
  const auto as = upload(default_device(), in.a);
  const auto bs = upload(default_device(), in.b);
  const auto cs = upload(default_device(), in.c);
  for (const FunctionCase<T>& row : rows) {
    const std::vector<T> got =
        values(zip_with(use(as), use(bs), use(cs), [&](auto a, auto b, auto c) { return row.function(a, b, c); }));
    // A 16-bit result is a float's, rounded once.
    const Real allowed = sizeof(T) == 2 && row.ulps > 1 ? 0.52L : row.ulps;
    for (std::size_t k = 0; k != got.size(); ++k) {
      const Real a = widened(in.a[k]);
      const Real b = widened(in.b[k]);
      const Real c = widened(in.c[k]);
      const Real wanted = row.wanted(a, b, c);
      if (ulps_between<T>(widened(got[k]), wanted, row.scale != nullptr ? row.scale(a, b, c) : 0) <= allowed) continue;
      FAIL_CHECK(fmt::format("{} of {:a}, {:a}, {:a} is {:a}, not {:a}", row.name, double(a), double(b), double(c),
                             double(got[k]), double(wanted)));
      break;
    }
  }
  SUCCEED();
}

constexpr Real exact = 0.5005L;
constexpr Real approximate = 12;

Real half_turns(Real x, bool is_cosine) {
  const Real rest = std::remainder(x, Real{2});
  const Real size = std::abs(rest);
  if (is_cosine) return size == 0.5L ? 0 : std::sin(std::numbers::pi_v<Real> * (0.5L - size));
  if (size == 0 || size == 1) return std::copysign(Real{0}, x);
  return std::copysign(std::sin(std::numbers::pi_v<Real> * std::min(size, 1 - size)), rest);
}

Real lesser_number(Real a, Real b) { return a == b ? (std::signbit(a) ? a : b) : std::fmin(a, b); }
Real lesser(Real a, Real b) { return std::isunordered(a, b) ? a + b : lesser_number(a, b); }
Real greater(Real a, Real b) { return -lesser(-a, -b); }

Real floor_remainder(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  return rest == 0 ? std::copysign(rest, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

Real floor_quotient(Real a, Real b) {
  if (b == 0 || a == 0) return a / b;
  const Real rest = std::fmod(a, b);
  return std::abs(std::round((a - rest) / b)) * std::copysign(Real{1}, a / b) -
         (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define OPERANDS(Type) [[maybe_unused]] Type a, [[maybe_unused]] Type b, [[maybe_unused]] Type c
#define ON_HOST(...) [](OPERANDS(Real)) -> Real { return static_cast<Real>(__VA_ARGS__); }
#define ROW(ulps, ours, wanted, ...)                                                                              \
  FunctionCase<T> {                                                                                               \
#ours, ulps, [](OPERANDS(const Exp <T>&)) -> Exp < T> { return cast<T>(ours); }, ON_HOST(wanted), __VA_ARGS__ \
  }
#define AS_IN_C(ulps, call) ROW(ulps, call, std::call)
// NOLINTEND(bugprone-macro-parentheses)

TEMPLATE_TEST_CASE("functions of one float", "[functions]", float, double, half, bfloat16) {
  using T = TestType;
  const std::vector<T> all = samples<T>();
  check_rows<T>(
      {all, all, all},
      {ROW(exact, -a, -a),
       AS_IN_C(exact, abs(a)),
       AS_IN_C(exact, sqrt(a)),
       AS_IN_C(exact, floor(a)),
       AS_IN_C(exact, ceil(a)),
       AS_IN_C(exact, trunc(a)),
       AS_IN_C(exact, round(a)),
       AS_IN_C(exact, rint(a)),
       AS_IN_C(exact, logb(a)),
       ROW(exact, clamp(ilogb(a), -2000, 2000), std::isnan(a) ? -2000 : std::clamp(std::ilogb(a), -2000, 2000)),
       ROW(exact, recip(a), 1 / a),
       ROW(1.5, rsqrt(a), 1 / std::sqrt(a)),
       ROW(2, fast_rsqrt(a), 1 / std::sqrt(a)),
       ROW(exact, signum(a),
           a > 0   ? 1
           : a < 0 ? -1
                   : a),
       ROW(exact, saturate(a), a > 0 ? std::min(a, Real{1}) : 0),
       AS_IN_C(exact, isnan(a)),
       AS_IN_C(exact, isinf(a)),
       AS_IN_C(exact, isfinite(a)),
       ROW(exact, signbit(a) && !isnan(a), std::signbit(a) && !std::isnan(a)),
       ROW(exact, isnormal(a), std::isfinite(a) && std::abs(a) >= widened(Limits<T>::min())),
       ROW(exact, cast<i8>(a), std::isnan(a) ? 0 : static_cast<i8>(std::clamp<Real>(a, -128, 127))),
       ROW(exact, cast<u64>(a), a > 0 ? static_cast<u64>(std::min(a, 0x1p64L - 1)) : 0),
       ROW(exact, cast<bfloat16>(a), widened(bfloat16(a))),
       ROW(exact, cast<half>(a), widened(half(a))),
       AS_IN_C(approximate, exp(a)),
       AS_IN_C(approximate, exp2(a)),
       ROW(approximate, weft::exp10(a), std::pow(10, a)),
       AS_IN_C(approximate, expm1(a)),
       AS_IN_C(approximate, log(a)),
       AS_IN_C(approximate, log2(a)),
       AS_IN_C(approximate, log10(a)),
       AS_IN_C(approximate, log1p(a)),
       AS_IN_C(approximate, cbrt(a)),
       AS_IN_C(approximate, sin(a)),
       AS_IN_C(approximate, cos(a)),
       AS_IN_C(approximate, tan(a)),
       AS_IN_C(approximate, asin(a)),
       AS_IN_C(approximate, acos(a)),
       AS_IN_C(approximate, atan(a)),
       AS_IN_C(approximate, sinh(a)),
       AS_IN_C(approximate, cosh(a)),
       AS_IN_C(approximate, tanh(a)),
       AS_IN_C(approximate, asinh(a)),
       AS_IN_C(approximate, acosh(a)),
       AS_IN_C(approximate, atanh(a)),
       AS_IN_C(approximate, erf(a)),
       AS_IN_C(approximate, erfc(a)),
       AS_IN_C(approximate, tgamma(a)),
       ROW(approximate, lgamma(a), std::lgamma(a), ON_HOST(a < 0 ? 16 : 1)),
       ROW(approximate, get<1>(weft::sincos(a)), std::cos(a)),
       ROW(approximate, weft::sinpi(a), half_turns(a, false)),
       ROW(approximate, weft::cospi(a), half_turns(a, true))});
}

TEMPLATE_TEST_CASE("functions of several floats", "[functions]", float, double, half, bfloat16) {
  using T = TestType;
  Operands<T> in = edge_pairs<T>();
  std::vector<T> all = samples<T>();
  // The C library gives NaN for a signalling one even where it passes over a quiet one, as in hypot.
  for (T& value : all) value = std::isnan(+value) ? Limits<T>::quiet_NaN() : value;
  std::mt19937_64 random(2);
  for (const T a : all) {
    in.a.push_back(a);
    in.b.push_back(random() % 2 == 0 ? all[random() % all.size()] : T(static_cast<double>(random() % 2000) / 100 - 10));
    in.c.push_back(random() % 2 == 0 ? all[random() % all.size()] : T(static_cast<double>(random() % 100) / 100));
  }
  check_rows<T>(
      in, {ROW(exact, a + b, a + b), ROW(exact, a - b, a - b), ROW(exact, (a * b), (a * b)), ROW(exact, a / b, a / b),
           ROW(exact, a % b, std::fmod(a, b)), AS_IN_C(exact, remainder(a, b)), AS_IN_C(exact, fdim(a, b)),
           AS_IN_C(exact, fma(a, b, c)), ROW(exact, min(a, b), lesser(a, b)), ROW(exact, max(a, b), greater(a, b)),
           ROW(exact, fmin(a, b), lesser_number(a, b)), ROW(exact, fmax(a, b), -lesser_number(-a, -b)),
           ROW(exact, clamp(a, b, c), lesser(greater(a, b), c)), ROW(exact, a < b, a < b), ROW(exact, a >= b, a >= b),
           ROW(exact, a == b, a == b), ROW(exact, a != b, a != b),
           ROW(exact, copysign(a, cond(isnan(b), 1, b)), std::copysign(a, std::isnan(b) ? 1 : b)),
           ROW(exact, ldexp(a, cast<i16>(b) / 8),
               std::ldexp(a, std::isnan(b) ? 0 : static_cast<int>(std::clamp<Real>(b, -32768, 32767)) / 8)),
           ROW(exact, floor_mod(a, b), floor_remainder(a, b)),
           // A quotient past the type's whole numbers is rounded before its floor is taken.
           ROW(exact, floor_div(a, b), floor_quotient(a, b),
               ON_HOST(std::abs(a / b) * widened(Limits<T>::epsilon()) >= 2 ? 2 * std::abs(a / b) : 0)),
           ROW(4, cond(isfinite(a) && isfinite(b) && isfinite(c), lerp(a, b, c), 0),
               std::isfinite(a + b + c) ? (c == 1 ? b : a + c * (b - a)) : 0,
               ON_HOST(std::abs(a) + std::abs(c) * (std::abs(a) + std::abs(b)) + widened(Limits<T>::min()))),
           ROW(2, cond(abs(b) > T(0x1p126), a / b, fast_div(a, b)), a / b), AS_IN_C(approximate, pow(a, b)),
           AS_IN_C(approximate, atan2(a, b)), AS_IN_C(approximate, hypot(a, b)),
           ROW(approximate, log_base(a, b), std::log(b) / std::log(a))});
}

TEMPLATE_TEST_CASE("nextafter leaves no value between", "[functions]", float, double, half, bfloat16) {
  using T = TestType;
  const std::vector<T> all = samples<T>();
  const std::vector<T> above = values(nextafter(use(all), Limits<T>::infinity()));
  for (std::size_t k = 0; k != all.size(); ++k) {
    const Real from = widened(all[k]);
    const Real to = widened(above[k]);
    if (!std::isfinite(from) || !std::isfinite(to)) continue;
    const Real middle = widened(T((from + to) / 2));
    if (to <= from || (middle != from && middle != to)) FAIL(fmt::format("nextafter of {:a} is {:a}", from, to));
  }
  SUCCEED();
}

TEMPLATE_TEST_CASE("complex functions follow the C library", "[functions]", float, double) {
  using T = TestType;
  using Z = std::complex<T>;
  using Wide = std::complex<Real>;
  const Operands<T> parts = edge_pairs<T>();
  std::vector<Z> in;
  for (std::size_t k = 0; k != parts.a.size(); ++k) in.emplace_back(parts.a[k], parts.b[k]);
  for (int k = 0; k != 200; ++k) in.push_back(std::polar(T(1), static_cast<T>(k) / 31));

  // Where a part of the argument is not finite, C leaves open the signs of some zeros and infinities.
  const auto check = [&](const char* name, const std::vector<Z>& got, Wide (*function)(const Wide&)) {
    for (std::size_t k = 0; k != in.size(); ++k) {
      const Wide wanted = function(Wide(in[k]));
      const bool has_signs =
          std::isfinite(std::abs(Wide(in[k]))) || (!std::isnan(in[k].real()) && !std::isnan(in[k].imag()) &&
                                                   !std::isnan(wanted.real()) && !std::isnan(wanted.imag()));
      const auto agree = [&](Real a, Real b) {
        return ulps_between<T>(has_signs ? a : std::abs(a), has_signs ? b : std::abs(b)) <= approximate;
      };
      if (agree(got[k].real(), wanted.real()) && agree(got[k].imag(), wanted.imag())) continue;
      FAIL_CHECK(fmt::format("{} of ({}, {}) is ({}, {}), not ({}, {})", name, in[k].real(), in[k].imag(),
                             got[k].real(), got[k].imag(), wanted.real(), wanted.imag()));
      break;
    }
  };
  const auto zs = use(in);
  check("sqrt", values(sqrt(zs)), [](const Wide& z) { return std::sqrt(z); });
  check("exp", values(exp(zs)), [](const Wide& z) { return std::exp(z); });
  check("log", values(log(zs)), [](const Wide& z) { return std::log(z); });
  check("sin", values(sin(zs)), [](const Wide& z) { return std::sin(z); });
  check("cos", values(cos(zs)), [](const Wide& z) { return std::cos(z); });
  check("sinh", values(sinh(zs)), [](const Wide& z) { return std::sinh(z); });
  check("cosh", values(cosh(zs)), [](const Wide& z) { return std::cosh(z); });
  check("abs and arg", values(weft::complex(abs(zs), arg(zs))),
        [](const Wide& z) { return Wide(std::abs(z), std::arg(z)); });

  // A quotient and a power are accurate as a whole, and not part by part.
  std::vector<Z> others = in;
  std::shuffle(others.begin(), others.end(), std::mt19937_64(3));
  const std::vector<Z> quotients = values(zs / use(others));
  const std::vector<Z> powers = values(pow(zs, Z(0.5, -0.25)));
  for (std::size_t k = 0; k != in.size(); ++k) {
    const auto agree = [](Z got, Wide wanted, Real ulps) {
      const Real size = std::abs(wanted);
      if (std::isnan(size) || size > 2 * widened(Limits<T>::max())) return !std::isfinite(std::abs(got));
      const Real scale = std::max(size, widened(Limits<T>::min()));
      return ulps_between<T>(got.real(), wanted.real(), scale) <= ulps &&
             ulps_between<T>(got.imag(), wanted.imag(), scale) <= ulps;
    };
    const Wide z(in[k]);
    const bool has_logarithm = std::isfinite(std::abs(z)) && z != Wide();
    if (agree(quotients[k], z / Wide(others[k]), 4) &&
        (!has_logarithm || agree(powers[k], std::pow(z, Wide(0.5, -0.25)), approximate + 2 * std::abs(std::log(z)))))
      continue;
    FAIL(in[k] << " over " << others[k] << " is " << quotients[k] << ", and its power " << powers[k]);
  }
  SUCCEED();
}

TEMPLATE_TEST_CASE("functions of integers", "[functions]", i8, u8, i16, u16, i32, u32, i64, u64) {
  using T = TestType;
  using U = std::make_unsigned_t<T>;
  using Wide = __int128;
  constexpr int width = 8 * sizeof(T);
  const std::vector<T> corners{0,
                               1,
                               2,
                               3,
                               7,
                               width - 1,
                               width,
                               T(-1),
                               T(-2),
                               T(-7),
                               Limits<T>::max(),
                               Limits<T>::min(),
                               Limits<T>::max() / 2 + 1};
  std::vector<T> as;
  std::vector<T> bs;
  std::mt19937_64 random(4);
  for (int k = 0; k != (width == 8 || width == 16 ? 1 << 16 : 4096); ++k) {
    as.push_back(width <= 16 ? T(k) : k % 2 == 0 ? corners[random() % corners.size()] : T(random() >> random() % 64));
    bs.push_back(width == 8   ? T(k >> 8)
                 : k % 3 != 0 ? corners[random() % corners.size()]
                              : T(random() >> random() % 64));
  }
  const auto got = run(zip_with(use(as), use(bs), [](Exp<T> a, Exp<T> b) {
    const Exp<T> d = cond(b == 0, 3, b);
    return std::tuple(a + b, a - b, a * b, -a, a / d, a % d, floor_div(a, d), floor_mod(a, d), abs(a), signum(a),
                      min(a, b), max(a, b), a & b, a | b, a ^ b, ~a, a << b, a >> b, rotl(a, b), rotr(a, b), brev(a),
                      funnel_shift_left(a, b, 3), cast<T>(popcount(a)), cast<T>(countl_zero(a)),
                      cast<T>(countr_zero(a)), cast<T>(weft::ffs(a)), cast<T>(a < b));
  }));
  for (std::size_t k = 0; k != as.size(); ++k) {
    const Wide a = as[k];  // NOLINT(bugprone-signed-char-misuse)
    const Wide b = bs[k];  // NOLINT(bugprone-signed-char-misuse)
    const Wide d = b == 0 ? 3 : b;
    const Wide modulus = (a % d + d) % d;
    const U bits = U(a);
    const int count = b >= 0 && b < width ? static_cast<int>(b) : width;
    const int turn = static_cast<int>(U(b) % width);
    Wide reversed = 0;
    for (int bit = 0; bit != width; ++bit) reversed = reversed << 1 | (a >> bit & 1);
    const auto wrapped = [](auto... value) { return std::tuple(T(value)...); };
    const auto wanted = wrapped(a + b, a - b, __uint128_t(a) * __uint128_t(b), -a, a / d, a % d, (a - modulus) / d,
                                modulus, a < 0 ? -a : a, (a > 0) - (a < 0), std::min(a, b), std::max(a, b), a & b,
                                a | b, a ^ b, ~a, a << count, a >> count, std::rotl(bits, turn), std::rotr(bits, turn),
                                reversed, b << 3 | bits >> (width - 3), std::popcount(bits), std::countl_zero(bits),
                                std::countr_zero(bits), a == 0 ? 0 : std::countr_zero(bits) + 1, a < b);
    if (got(k) != wanted) FAIL(fmt::format("{} and {} give {}, not {}", as[k], bs[k], got(k), wanted));
  }
  SUCCEED();
}
