// What every test file uses. Tests run on the default device, and the suite is run once for each device.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>
#include <random>
#include <string>
#include <tuple>
#include <vector>
#include <weft/weft.hpp>

#include "support/catch.hpp"

using namespace weft;  // as users write it

using i8 = std::int8_t;
using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

template <class T>
using Limits = std::numeric_limits<T>;

inline constexpr float nan_f = Limits<float>::quiet_NaN();
inline constexpr float inf_f = Limits<float>::infinity();

/// The result as it prints, which shows its shape too.
template <class T, class E>
std::string text(const Acc<T, E>& program) {
  return fmt::format("{}", run(program));
}

template <class T, class E>
std::vector<T> values(const Acc<T, E>& program) {
  return run(program).to_vector();
}

/// Equal bits, except that every NaN is like every other.
template <class T>
bool identical(const T& a, const T& b) {
  if constexpr (requires { std::tuple_size<T>::value; }) {
    return std::apply(
        [&](const auto&... x) { return std::apply([&](const auto&... y) { return (identical(x, y) && ...); }, b); }, a);
  } else if constexpr (std::is_integral_v<T>) {
    return a == b;
  } else {
    const auto x = static_cast<double>(a);
    const auto y = static_cast<double>(b);
    return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
  }
}

/// The first position at which two sequences differ, or -1. It keeps a failure's message short.
template <class A, class B>
i64 first_difference(const A& got, const B& wanted) {
  using T = typename A::value_type;
  const auto [at, other] = std::mismatch(got.begin(), got.end(), wanted.begin(), wanted.end(),
                                         [](const T& a, const T& b) { return identical(a, b); });
  return at == got.end() && other == wanted.end() ? -1 : at - got.begin();
}

template <class T, class E>
void check_against_reference(const Acc<T, E>& program) {
  const Array<T, E> got = run(program);
  const Array<T, E> wanted = run(device("reference"), program);
  REQUIRE(got.extents() == wanted.extents());
  REQUIRE(first_difference(got, wanted) == -1);
}

/// The message of the `Thrown` that `f` throws. Any other exception fails the test.
template <class Thrown>
std::string message_of(const std::function<void()>& f) {
  try {
    f();
  } catch (const Thrown& error) {
    return error.what();
  }
  return "nothing was thrown";
}

#define CHECK_ERROR(Thrown, expected, ...)                                                   \
  do {                                                                                       \
    const std::string message = message_of<Thrown>([&] { static_cast<void>(__VA_ARGS__); }); \
    CAPTURE(message);                                                                        \
    CHECK(message.find(expected) != std::string::npos);                                      \
  } while (false)

/// Whole numbers from `low` to `high`, the same in every run.
template <class T>
std::vector<T> random_values(i64 count, i64 low, i64 high, unsigned seed = 1) {
  std::mt19937_64 random(seed + static_cast<u64>(count));
  std::vector<T> result(static_cast<std::size_t>(count));
  for (auto&& value : result)
    value = static_cast<T>(low + static_cast<i64>(random() % static_cast<u64>(high - low + 1)));
  return result;
}

/// Around a warp, a block and a tile.
inline constexpr std::array<i64, 12> awkward_sizes{0, 1, 2, 31, 32, 33, 255, 1025, 4096, 8191, 8193, 40'003};

/// The map x -> a x + b. Composing such maps is associative, exact, and does not commute.
using Affine = std::tuple<u32, u32>;

inline constexpr auto compose = [](auto f, auto g) {
  return std::tuple(get<0>(f) * get<0>(g), get<1>(f) * get<0>(g) + get<1>(g));
};

inline std::vector<Affine> random_affines(i64 count) {
  std::vector<Affine> maps;
  for (const u32 bits : random_values<u32>(count, 0, Limits<u32>::max())) maps.emplace_back(bits | 1, bits >> 7);
  return maps;
}

/// The kernels and the temporary bytes of a plan for a GPU.
template <class... S>
std::pair<std::size_t, std::size_t> cost(const S&... programs) {
  const Report report = explain(programs...);
  return {report.kernels, report.temporary_bytes};
}

inline constexpr std::pair<std::size_t, std::size_t> one_pass{1, 0};

/// False on a group, whose counts of kernels and bytes are the sums of its ranks'.
inline bool is_one_device() { return !default_device().name().starts_with("group("); }

inline bool runs_kernels() { return default_device().kind() != DeviceKind::reference; }

/// Whether the device is real, and so can take arrays of many millions.
inline bool is_fast() {
  const DeviceInfo info = default_device().info();
  return info.kind == DeviceKind::cpu || (info.kind == DeviceKind::cuda && !info.model.starts_with("Driver double"));
}
