#include <bit>
#include <cfenv>

#include "support/test.hpp"

namespace {

template <class T>
std::vector<T> edge_values() {
  std::vector<T> edges{T(0), T(1), T(2), T(7), T(31), T(32), T(64), T(100), Limits<T>::max(), Limits<T>::lowest()};
  if constexpr (std::is_integral_v<T>) {
    edges.insert(edges.end(), {T(-1), T(-2), T(-7), T(Limits<T>::max() / 2 + 1), T(sizeof(T) * 8 - 1)});
  } else {
    edges.insert(edges.end(), {T(-0.0), T(0.5), T(-0.5), T(2.5), T(-1.5), T(-7.25), T(1e-3), T(inf_f), T(-inf_f),
                               T(nan_f), Limits<T>::min(), Limits<T>::denorm_min()});
  }
  return edges;
}

/// `f` of every pair of edge values.
template <class T, class F>
auto on_edge_pairs(F f) {
  std::vector<T> left;
  std::vector<T> right;
  for (const T a : edge_values<T>()) {
    for (const T b : edge_values<T>()) left.push_back(a), right.push_back(b);
  }
  return zip_with(use(left), use(right), f);
}

template <class T>
void check_close(T got, T wanted, int ulps) {
  CAPTURE(got, wanted);
  if (!std::isfinite(wanted) || got == wanted) {
    CHECK((got == wanted || (std::isnan(got) && std::isnan(wanted))));
  } else {
    CHECK(std::abs(got - wanted) <=
          static_cast<T>(ulps) * std::max(std::abs(wanted) * Limits<T>::epsilon(), Limits<T>::denorm_min()));
  }
}

}  // namespace

TEMPLATE_TEST_CASE("integer primitives agree with the reference at their edges", "", i8, u8, i16, u16, i32, u32, i64,
                   u64) {
  check_against_reference(on_edge_pairs<TestType>([](Exp<TestType> a, Exp<TestType> b) {
    const Exp<TestType> divisor = cond(b == 0, 3, b);
    return std::tuple(a + b, a - b, a * b, -a, a / divisor, a % divisor, floor_div(a, divisor), floor_mod(a, divisor),
                      abs(a), signum(a), min(a, b), max(a, b), a & b, a | b, a ^ b, ~a, a << b, a >> b, rotl(a, b),
                      rotr(a, b), popcount(a), countl_zero(a), countr_zero(a), a < b, a <= b, a == b, a != b,
                      cast<float>(a), cast<double>(a), cast<half>(a), cast<i8>(a), cast<u64>(a), cast<bool>(a));
  }));
}

TEMPLATE_TEST_CASE("quotients are exact beside a multiple of the divisor", "", i16, u16, i32, u32) {
  std::vector<TestType> left;
  std::vector<TestType> right;
  for (const i64 drawn : random_values<i64>(600, 1, Limits<TestType>::max())) {
    const i64 divisor = std::max<i64>(1, drawn >> (right.size() / 2 % (8 * sizeof(TestType))));
    for (const i64 less : {0, 1}) {
      left.push_back(static_cast<TestType>(Limits<TestType>::max() / divisor * divisor - less));
      right.push_back(static_cast<TestType>(divisor));
    }
  }
  check_against_reference(zip_with(use(left), use(right), [](auto a, auto b) { return tuple(a / b, a % b, -a / b); }));
}

TEMPLATE_TEST_CASE("exact float primitives give the reference's bits", "", float, double, half, bfloat16) {
  check_against_reference(on_edge_pairs<TestType>([](Exp<TestType> a, Exp<TestType> b) {
    return std::tuple(a + b, a - b, a * b, a / b, -a, sqrt(a), fma(a, b, a), a % b, remainder(a, b), floor_div(a, b),
                      floor_mod(a, b), abs(a), signum(a), min(a, b), max(a, b), fdim(a, b), floor(a), ceil(a), trunc(a),
                      round(a), rint(a), copysign(a, cond(isnan(b), 1, b)), nextafter(a, b), ldexp(a, cast<i8>(b)),
                      logb(a), ilogb(a), a < b, a <= b, a == b, a != b, isnan(a), isinf(a), isfinite(a), isnormal(a),
                      cast<i8>(a), cast<u16>(a), cast<i32>(a), cast<u32>(a), cast<i64>(a), cast<u64>(a), cast<bool>(a),
                      cast<float>(a), cast<half>(a), cast<bfloat16>(a));
  }));
}

TEMPLATE_TEST_CASE("math functions are close to the host's", "", float, double) {
  using T = TestType;
  std::vector<T> inputs = edge_values<T>();
  for (const int k : random_values<int>(200, -3000, 3000)) inputs.push_back(static_cast<T>(k) / 997);
  // One list of calls serves both sides: found by argument-dependent lookup in weft, and in std for the host.
  const auto functions = [](auto x) {
    using std::exp, std::exp2, std::expm1, std::log, std::log2, std::log10, std::log1p, std::cbrt, std::sin, std::cos,
        std::tan, std::asin, std::acos, std::atan, std::sinh, std::cosh, std::tanh, std::asinh, std::acosh, std::atanh,
        std::erf, std::erfc, std::tgamma, std::lgamma, std::pow, std::atan2, std::hypot;
    const decltype(x) y = T(1.25);
    return std::tuple(exp(x), exp2(x), expm1(x), log(x), log2(x), log10(x), log1p(x), cbrt(x), sin(x), cos(x), tan(x),
                      asin(x), acos(x), atan(x), sinh(x), cosh(x), tanh(x), asinh(x), acosh(x), atanh(x), erf(x),
                      erfc(x), tgamma(x), lgamma(x * x + 3), pow(x, y), atan2(x, y), hypot(x, y));
  };
  const auto results = run(map(use(inputs), functions));
  for (std::size_t k = 0; k != inputs.size(); ++k) {
    CAPTURE(inputs[k]);
    std::apply(
        [&](auto... got) {
          std::apply([&](auto... wanted) { (check_close<T>(got, wanted, 12), ...); }, functions(inputs[k]));
        },
        results(k));
  }
}

TEST_CASE("a math function gives the same bits wherever its element falls") {
  const auto xs = use(std::vector<float>(1003, 0.7312F));
  const auto results = values(sin(xs) * exp(xs));
  CHECK(std::count(results.begin(), results.end(), results[0]) == 1003);
  CHECK(run(Options{.fuse = false}, sin(xs) * exp(xs)).to_vector() == results);
  CHECK(run(maximum(sin(xs) * exp(xs))).value() == results[0]);
}

TEST_CASE("integers follow the arithmetic rules") {
  const Exp<u8> small = 200;
  const Exp<i32> large = 2'000'000'000;
  const Exp<i32> lowest = Limits<i32>::min();
  const Exp<i32> seven = -7;
  CHECK(text(unit(tuple((small + 100) / 2, cast<i64>(large + large), lowest / -1, lowest % -1, abs(lowest)))) ==
        "(22, -294967296, -2147483648, 0, -2147483648)");
  CHECK(text(unit(tuple(seven / 2, seven % 2, floor_div(seven, 2), floor_mod(seven, 2), floor_mod(-seven, -2),
                        signum(seven)))) == "(-3, -1, -4, 1, -1, -1)");
  CHECK(text(unit(tuple(small << 8, small >> 300, small << -1, seven >> 32, seven >> -1, seven << 1, rotl(small, 1),
                        rotr(small, 11)))) == "(0, 0, 0, -1, -1, -14, 145, 25)");
  CHECK(text(unit(tuple(popcount(seven), countl_zero(small), countr_zero(small), countr_zero(small - small),
                        countl_zero(large - large), clamp(seven, -3, 3)))) == "(30, 0, 3, 8, 32, -3)");
  CHECK(text(unit(tuple(min_bound<i16>(), max_bound<u64>(), cast<int>(Exp<char>('a')), cast<char>(Exp<int>(98)),
                        !(seven > 0) ^ true))) == "(-32768, 18446744073709551615, 97, b, false)");
}

TEST_CASE("floats follow the arithmetic rules") {
  const auto xs = use({2.5F, -2.5F, 3e9F, -3e9F, nan_f});
  CHECK(text(zip(cast<i32>(xs), cast<u8>(xs))) == "[(2, 2), (-2, 0), (2147483647, 255), (-2147483648, 0), (0, 0)]");
  const Exp<float> tie = 2.5F;
  const Exp<float> zero = 0.F;
  CHECK(text(unit(tuple(round(tie), rint(tie), round(-tie), min(zero, -zero), max(-zero, zero), fmin(tie, nan_f),
                        fmax(nan_f, tie)))) == "(3, 2, -3, -0, 0, 2.5, 2.5)");
  CHECK(text(unit(tuple(bit_cast<u32>(tie), signbit(-zero), recip(tie), rsqrt(tie * 0.1), lerp(zero, tie, 0.5),
                        floor_div(-tie, 2), floor_mod(-tie, 2), pi<double>()))) ==
        "(1075838976, true, 0.4, 2, 1.25, -2, 1.5, 3.141592653589793)");
  check_close(run(unit(log_base(Exp<double>(2), 8))).value(), 3.0, 4);
}

TEST_CASE("fusion changes neither rounding nor NaN") {
  const auto x = use({1 + 0x1p-12F});
  CHECK(text(x * x - maximum(compute(x * x))) == "[0]");
  const auto product = values(cast<float>(use({1.F, -1.F}) < 0) * inf_f);
  CHECK(std::isnan(product[0]));
  CHECK(product[1] == inf_f);
}

/// Whether the device's compiler and processor have a fused multiply-add. The driver double, when it stands in for
/// NVRTC too, compiles for a plain host.
static bool can_contract() {
  const DeviceKind kind = default_device().kind();
  const char* const nvrtc = std::getenv("WEFT_NVRTC");
  if (kind == DeviceKind::cuda) return nvrtc == nullptr || !std::string_view(nvrtc).ends_with("libdriver_double.so");
#ifdef __x86_64__
  return kind == DeviceKind::cpu && __builtin_cpu_supports("fma");
#else
  return kind == DeviceKind::cpu;
#endif
}

TEST_CASE("fast_math and contract fuse a product and a sum wherever kernels are compiled for a processor that can") {
  const auto x = use({1 + 0x1p-12F});
  const auto difference = x * x - (1 + 0x1p-11F);
  CHECK(run(difference)(0) == 0);
  CHECK(run(Options{.fast_math = true}, difference)(0) == (can_contract() ? 0x1p-24F : 0));
  CHECK(run(Options{.contract = true}, difference)(0) == (can_contract() ? 0x1p-24F : 0));
  const auto quotients = cast<float>(iota(100) + 1) / 7;
  CHECK(first_difference(run(Options{.contract = true}, quotients), run(quotients)) == -1);
}

TEST_CASE("constants keep every digit") {
  const std::tuple numbers(std::bit_cast<double>(0x3fd3333333333334), std::bit_cast<float>(0x3eaaaaab), 1e-300,
                           Limits<float>::denorm_min(), inf_f, Limits<i64>::min());
  CHECK(identical(run(fill(3, numbers))(2), numbers));
  CHECK(run(unit(tuple(lit<Limits<i64>::min()>, max_bound<double>(), min_bound<float>()))).value() ==
        std::tuple(Limits<i64>::min(), Limits<double>::max(), Limits<float>::lowest()));
}

TEST_CASE("16-bit floats convert exactly and round once") {
  const auto bits = cast<u16>(iota(1 << 16));
  check_against_reference(zip(cast<float>(bit_cast<half>(bits)), cast<float>(bit_cast<bfloat16>(bits))));
  const auto scattered = bit_cast<float>(cast<u32>(iota(1 << 16)) * 0x10000 + (cast<u32>(iota(1 << 16)) & 3) * 0x1000 +
                                         (cast<u32>(iota(1 << 16)) >> 2 & 1));
  check_against_reference(zip(cast<half>(scattered), cast<bfloat16>(scattered)));
  // Through float, the first would be a tie and go down.
  CHECK(text(cast<half>(use({1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-11, 65519.0, 65520.0, 0x1p-25, 0x1.8p-25}))) ==
        "[1.0009766, 1, 65504, inf, 0, 5.9604645e-08]");
  CHECK(half(1 + 0x1p-11 + 0x1p-40).bits() == 0x3c01);
  CHECK(bfloat16(-1.5).bits() == 0xbfc0);
  CHECK(text(use({half(2048)}) + 1 + 1) == "[2048]");
}

TEST_CASE("a host number takes the type of the expression beside it") {
  STATIC_REQUIRE(std::is_same_v<ElementOf<decltype(Exp<float>() * 0.1)>, float>);
  STATIC_REQUIRE(std::is_same_v<ElementOf<decltype(2 * Exp<u8>())>, u8>);
  STATIC_REQUIRE(std::is_same_v<ElementOf<decltype(unit(0.1))>, double>);
  CHECK_ERROR(ArithmeticError, "300 is out of range for the expression's type, u8", use({u8{1}}) + 300);
  CHECK_ERROR(ArithmeticError, "-1 is out of range", use({1U}) * -1);
  CHECK_ERROR(ArithmeticError, "4294967296 is out of range", use({1}) + (i64{1} << 32));
}

TEST_CASE("the standard library's min, max and clamp do not capture expressions") {
  using std::clamp, std::max, std::min;
  CHECK(text(zip_with(use({1, 5}), use({4, 2}), [](auto a, auto b) {
          return tuple(min(a, b), max(a, b), clamp(a, b, b));
        })) == "[(1, 4, 4), (2, 5, 2)]");
}

TEST_CASE("the caller's rounding mode and traps do not reach a kernel, and stay as they were") {
  const auto xs = fill(is_fast() ? 1'000'000 : 100, 1.F);
  const auto thirds = map(compute(xs), [](auto x) { return cond(x > 0, x / 3, x / 0); });
  const std::vector<float> wanted = values(thirds);
  std::fesetround(FE_DOWNWARD);
  ::feenableexcept(FE_DIVBYZERO);
  const Array<float> got = run(thirds);
  ::fedisableexcept(FE_DIVBYZERO);
  const int rounding = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(first_difference(got, wanted) == -1);
  CHECK(rounding == FE_DOWNWARD);
}
