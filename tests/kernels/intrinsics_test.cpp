// Each intrinsic's value in each thread, against plain host code. The rows of a table share one kernel.
#include <bit>

#include "support/test.hpp"

namespace {

constexpr int threads = 64;

struct Row {
  std::string name;
  std::function<Exp<double>(Exp<int> thread)> device;
  std::function<double(int thread)> host;
};

#define ROW(device, host)                                                                        \
  Row {                                                                                          \
#device, [=]([[maybe_unused]] Exp <int> t) { return Exp<double>(cast<double>(device)); }, [= \
    ]([[maybe_unused]] int t) { return static_cast<double>(host); }                              \
  }

void check_rows(const std::vector<Row>& rows, double tolerance = 0) {
  const auto table = kernel("table", [&](Out<double, Dims<2>> results) {
    for (std::size_t k = 0; k != rows.size(); ++k)
      results.unchecked()(k, thread_idx_x()) = rows[k].device(thread_idx_x());
  });
  const auto got = download(synchronize(launch(default_device(), Launch1D<threads, threads>{}, table,
                                               allocate<double>(default_device(), extents(rows.size(), threads)))));
  for (std::size_t k = 0; k != rows.size(); ++k) {
    for (int t = 0; t != threads; ++t) {
      const double wanted = rows[k].host(t);
      if (identical(got(k, t), wanted) || std::abs(got(k, t) - wanted) < tolerance * std::max(1.0, std::abs(wanted)))
        continue;
      FAIL_CHECK(fmt::format("{} in thread {} is {}, not {}", rows[k].name, t, got(k, t), wanted));
      break;
    }
  }
  SUCCEED();
}

constexpr auto scrambled = [](auto t) { return (t + 1) * t * 40503 * 13; };

u32 reversed(u32 bits) {
  u32 result = 0;
  for (int k = 0; k != 32; ++k) result |= (bits >> k & 1) << (31 - k);
  return result;
}

template <class F>
u32 lanes_where(int t, F test) {
  u32 mask = 0;
  for (int lane = 0; lane != 32; ++lane) mask |= test(t / 32 * 32 + lane) ? 1U << lane : 0;
  return mask;
}

}  // namespace

TEST_CASE("the floating intrinsics have their values") {
  const auto x = [](const Exp<int>& t) { return Exp<float>((cast<float>(t) + 1) / 80); };
  const auto h = [](int t) { return static_cast<double>(static_cast<float>(t + 1) / 80); };
  const double pi = std::numbers::pi;
#define SAME_1(name) ROW(weft::name(x(t)), std::name(h(t)))
#define SAME_2(name) ROW(weft::name(x(t), 0.25F), std::name(h(t), 0.25))
  check_rows({SAME_1(acos),
              SAME_1(asin),
              SAME_1(asinh),
              SAME_1(atan),
              SAME_1(atanh),
              SAME_1(cbrt),
              SAME_1(ceil),
              SAME_1(cos),
              SAME_1(cosh),
              SAME_1(erf),
              SAME_1(erfc),
              SAME_1(exp),
              SAME_1(exp2),
              SAME_1(expm1),
              SAME_1(fabs),
              SAME_1(floor),
              SAME_1(ilogb),
              SAME_1(log),
              SAME_1(log2),
              SAME_1(log1p),
              SAME_1(log10),
              SAME_1(round),
              SAME_1(signbit),
              SAME_1(sin),
              SAME_1(sinh),
              SAME_1(sqrt),
              SAME_1(tan),
              SAME_1(tanh),
              SAME_1(trunc),
              SAME_2(atan2),
              SAME_2(copysign),
              SAME_2(fdim),
              SAME_2(fmax),
              SAME_2(fmin),
              SAME_2(fmod),
              SAME_2(hypot),
              SAME_2(nextafter),
              SAME_2(pow),
              SAME_2(remainder),
              ROW(acosh(x(t) + 2), std::acosh(h(t) + 2)),
              ROW(fma(x(t), 2, 1), h(t) * 2 + 1),
              ROW(ldexp(x(t), t), std::ldexp(h(t), t)),
              ROW(scalbn(x(t), -t), std::ldexp(h(t), -t)),
              ROW(weft::exp10(x(t)), std::pow(10, h(t))),
              ROW(rsqrt(x(t)), 1 / std::sqrt(h(t))),
              ROW(sinpi(x(t) * 8 - 4), std::sin(pi * (h(t) * 8 - 4))),
              ROW(cospi(x(t) * 8), std::cos(pi * h(t) * 8)),
              ROW(get<0>(weft::sincos(x(t))), std::sin(h(t))),
              ROW(get<1>(weft::sincos(x(t))), std::cos(h(t))),
              ROW(rcp(x(t)), 1 / h(t)),
              ROW(fast_div(3, x(t)), 3 / h(t)),
              ROW(fast_div(cast<double>(t), 4), t / 4.0)},
             2e-6);
  const auto special = [](const Exp<int>& t) {
    return Exp<float>(cond(t == 0, nan_f, cond(t == 1, inf_f, cond(t == 2, 1e-40F, cast<float>(t - 5) / 4))));
  };
  check_rows({ROW(is_nan(special(t)), t == 0), ROW(is_infinite(special(t)), t == 1), ROW(is_finite(special(t)), t > 1),
              ROW(is_normal(special(t)), t > 2 && t != 5),
              ROW(saturate(special(t)), t == 0   ? 0
                                        : t == 1 ? 1
                                        : t == 2 ? 1e-40F
                                                 : std::clamp((t - 5) / 4.0, 0.0, 1.0)),
              ROW(clamp_01(cast<half>(t - 1)), t < 2 ? 0 : 1), ROW(sinpi(cast<float>(t - 9)), t < 9 ? -0.0 : 0.0),
              ROW(cospi(cast<double>(t) + 0.5), 0), ROW(cospi(cast<float>(t) * 1e30F), 1),
              ROW(fast_div(cast<float>(t), 0x1p127F), 0)});
}

TEST_CASE("the bit intrinsics have their values, in every width") {
  const auto x = [](const Exp<int>& t) { return Exp<u32>(scrambled(cast<u32>(t))); };
  const auto h = [](int t) { return scrambled(static_cast<u32>(t)); };
  const auto pair = [=](int t) { return u64{0x89abcdef} << 32 | h(t); };
  check_rows(
      {ROW(popc(x(t)), std::popcount(h(t))), ROW(popcount(cast<i64>(-t)), std::popcount(static_cast<u64>(i64{-t}))),
       ROW(clz(x(t)), std::countl_zero(h(t))), ROW(leading_zeros(cast<u8>(t)), std::countl_zero(static_cast<u8>(t))),
       ROW(ctz(x(t)), std::countr_zero(h(t))),
       ROW(trailing_zeros(cast<i64>(t) << 40), std::countr_zero(static_cast<u64>(t) << 40)),
       ROW(weft::ffs(t), t == 0 ? 0 : std::countr_zero(static_cast<u32>(t)) + 1), ROW(brev(x(t)), reversed(h(t))),
       ROW(reverse_bits(cast<i8>(t)), static_cast<i8>(reversed(static_cast<u32>(t)) >> 24)),
       ROW(brev(cast<u64>(x(t))) >> 32, reversed(h(t))),
       ROW(funnel_shift_left(x(t), 0x89abcdefU, t), pair(t) << t % 32 >> 32),
       ROW(funnel_shift_right(x(t), 0x89abcdefU, t), static_cast<u32>(pair(t) >> t % 32)),
       ROW(byte_perm(x(t), 0x89abcdefU, 0x7400 + t % 8),
           0x89ef0000 | (h(t) & 0xff) << 8 | (pair(t) >> t % 8 * 8 & 0xff))});
}

TEST_CASE("the lanes of a warp shuffle, vote, match and reduce") {
  // Odd and even lanes meet apart, under masks of their own.
  const auto mask = [](const Exp<int>& t) { return Exp<u32>(cond(t % 2 == 0, 0x55555555U, 0xaaaaaaaaU)); };
  const auto over = [](int t, int step, auto f) {
    int total = scrambled(t / 32 * 32 + t % step) % 1001;
    for (int other = t / 32 * 32 + t % step + step; other < t / 32 * 32 + 32; other += step)
      total = f(total, scrambled(other % 64) % 1001);
    return total;
  };
  const auto least = [](int a, int b) { return std::min(a, b); };
  const auto most = [](int a, int b) { return std::max(a, b); };
  const auto x = [](const Exp<int>& t) { return Exp<int>(scrambled(t) % 1001); };
  check_rows(
      {ROW(warp_size(), 32),
       ROW(lockstep_width(), 1),
       ROW(lane_idx(), t % 32),
       ROW(warp_active_mask() >> lane_idx() & 1, 1),
       ROW(warp_shfl(full_mask, t * 3, 37), (t - t % 32 + 5) * 3),
       ROW(warp_shfl_up(full_mask, cast<i8>(-t), 3), t % 32 < 3 ? -t : 3 - t),
       ROW(warp_shfl_down(full_mask, cast<double>(t), 30), t % 32 < 2 ? t + 30 : t),
       ROW(warp_shfl_xor(mask(t), cast<half>(t), 6), t ^ 6),
       ROW(get<1>(warp_shfl(full_mask, tuple(t, t > 40), 9)), t >= 32),
       ROW(warp_ballot(full_mask, t % 3 == 0), lanes_where(t, [](int u) { return u % 3 == 0; })),
       ROW(warp_ballot(mask(t), t < 40), lanes_where(t, [&](int u) { return u < 40 && u % 2 == t % 2; })),
       ROW(warp_all(full_mask, t < 50), t < 32),
       ROW(warp_any(mask(t), t == 33), t >= 32 && t % 2 == 1),
       ROW(warp_match_any(full_mask, cast<i64>(t % 5) << 33), lanes_where(t, [&](int u) { return u % 5 == t % 5; })),
       ROW(warp_match_any(mask(t), cast<float>(t / 4)), 5U << (t % 32 / 4 * 4 + t % 2)),
       ROW(warp_match_all(full_mask, t / 40), t < 32 ? full_mask : 0),
       ROW(warp_reduce_add(full_mask, x(t)), over(t, 1, std::plus{})),
       ROW(warp_reduce_add(mask(t), cast<float>(x(t))), over(t, 2, std::plus{})),
       ROW(warp_reduce_add(full_mask, cast<u8>(x(t))), over(t, 1, std::plus{}) % 256),
       ROW(warp_reduce_min(mask(t), x(t)), over(t, 2, least)),
       ROW(warp_reduce_min(full_mask, cast<i16>(-x(t))), -over(t, 1, most)),
       ROW(warp_reduce_max(full_mask, cast<double>(x(t))), over(t, 1, most)),
       ROW(warp_reduce_and(mask(t), x(t)), over(t, 2, std::bit_and{})),
       ROW(warp_reduce_or(full_mask, cast<u64>(x(t))), over(t, 1, std::bit_or{})),
       ROW(warp_reduce_xor(mask(t), x(t)), over(t, 2, std::bit_xor{})),
       ROW(sync_threads_count(t % 3 == 0), 22),
       ROW(sync_threads_and(t < 63), 0),
       ROW(sync_threads_and(t < 64), 1),
       ROW(sync_threads_or(t == 63), 1)});
}

TEST_CASE("warps and blocks fold and scan in order") {
  const auto digits = [](int first, int last) {
    u32 total = 0;
    for (int t = first; t != last; ++t) total = total * 3 + static_cast<u32>(t);
    return total;
  };
  const auto x = [](const Exp<int>& t) { return Exp<Affine>(3, cast<u32>(t)); };
  check_rows({ROW(get<1>(warp_fold(x(t), compose)), digits(t / 32 * 32, t / 32 * 32 + 32)),
              ROW(get<1>(warp_scan(x(t), compose)), digits(t / 32 * 32, t + 1)),
              ROW(get<1>(block_fold(x(t), compose)), digits(0, threads)),
              ROW(get<1>(block_scan(x(t), compose)), digits(0, t + 1)), ROW(block_fold(t, ops::max), threads - 1)});
  const auto capped = [](const Exp<int>& t) {
    return block_scan(t % 2, [block = block_idx_x()](auto a, auto b) { return min(a + b, block + 9); });
  };
  check_rows({ROW(capped(t), std::min((t + 1) / 2, 9))});
  CHECK_ERROR(ArithmeticError, "not associative", check_rows({ROW(warp_fold(t, std::minus{}), 0)}));
}

TEST_CASE("hints, fences and clocks change no value") {
  const auto copy = kernel("hints", [](In<int> xs, Out<int> ys) {
    const auto i = thread_idx_x();
    const auto start = weft::clock();
    prefetch_l1(xs(i + 100));
    prefetch_l2(xs(i));
    weft::nanosleep(10);
    thread_fence_block();
    thread_fence();
    thread_fence_system();
    sync_threads_global();
    sync_warp();
    ys(i) = ldg(xs(i)) + load_global(xs(2 - i)) * cast<int>(clock64() >= start);
  });
  CHECK(
      download(synchronize(launch(default_device(), Launch1D<3, 3>{}, copy, use({1, 2, 4}), fill(3, 0)))).to_vector() ==
      std::vector{5, 4, 5});
}

TEMPLATE_TEST_CASE("atomics give each thread a different old value, in global and shared memory", "", i8, u16, i32, u32,
                   i64, half, float, double) {
  using T = TestType;
  const auto update = kernel("atomics", [](Out<T> cells, Out<int> seen) {
    const auto t = cast<T>(global_idx_x());
    const auto tally = shared_array<T>(1);
    if_then(thread_idx_x() == 0, [&] { tally(0) = 0; });
    sync_threads();
    atomic_add(tally(0), 1);
    sync_threads();
    atomic_add(seen(cast<int>(atomic_add(cells(0), 1)) - 10), cast<int>(tally(0)));
    atomic_min(cells(1), t + 3);
    atomic_max(cells(2), t);
    atomic_add(seen(80), cast<int>(atomic_exchange(cells(3), 7) == 10));
    atomic_add(seen(81), cast<int>(atomic_cas(cells(4), 10, 5) == 10));
    if_then(t < 9, [&] { atomic_sub(cells(5), 1); });
    if_then(t < 3, [&] { atomic_update(cells(6), 2, std::multiplies{}); });
    if_then(t == 0, [&] { atomic_write(cells(7), atomic_read(cells(7)) + 1); });
    if constexpr (std::same_as<T, float>) atomic_add_f32(cells(8), 0);
    if constexpr (std::integral<T>) {
      atomic_and(cells(8), t | 2);
      atomic_or(cells(9), t & 5);
      atomic_xor(cells(10), t / 79);
      atomic_inc(cells(11), 12);
      atomic_dec(cells(12), 12);
    }
  });
  auto [cells, seen] = synchronize(launch(default_device(), Launch1D<80, 40>{}, update, fill(13, T(10)), fill(82, 0)));
  const std::vector<int> wanted = std::integral<T> ? std::vector{90, 3, 79, 7, 5, 1, 80, 11, 2, 15, 11, 12, 8}
                                                   : std::vector{90, 3, 79, 7, 5, 1, 80, 11, 10, 10, 10, 10, 10};
  CHECK(values(cast<int>(use(cells))) == wanted);
  std::vector<int> once(82, 40);
  once[80] = once[81] = 1;
  CHECK(download(seen).to_vector() == once);
}
