// The helper functions that widened loops call. They are printed once for each size of register that a file uses, in a
// namespace of that size, where `vf32` and its like are whole registers.
//
// Each has a form in the vector extensions of GCC and clang alone, which serves any processor. WEFT_X86 is the size if
// this x86 has such registers, and 0 otherwise; it selects the instructions that those extensions cannot name.
#pragma once

#include <array>
#include <string_view>

#include "weft/kernel/print/prelude.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Comes once, before the namespaces.
inline constexpr std::string_view vector_macros = R"(#define WEFT_LANES(V) int(sizeof(V) / sizeof(V{}[0]))
#define WEFT_EACH(V, ...) ({ V each; for (int k = 0; k != WEFT_LANES(V); ++k) each[k] = __VA_ARGS__; each; })
#ifdef __clang__
#define WEFT_SHUFFLE(M, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define WEFT_SHUFFLE(M, a, b, ...) __builtin_shuffle(a, b, M{__VA_ARGS__})
#endif
#ifdef __AVX__
#define WEFT_VEX "v"
#else
#define WEFT_VEX ""
#endif
template <class T, int N> struct weft_lanes_of { typedef T type __attribute__((vector_size(sizeof(T) * N))); };
template <class T, int N> using weft_lanes = typename weft_lanes_of<T, N>::type;
)";

/// Follows the definition of WEFT_BYTES. GCC 12 converts between sizes in halves, so it is told the instruction.
inline constexpr std::string_view vector_target = R"(#undef WEFT_X86
#undef WEFT_CONVERT
#if (WEFT_BYTES == 16 && __SSE2__) || (WEFT_BYTES == 32 && __AVX2__) || (WEFT_BYTES == 64 && __AVX512BW__ && __AVX512DQ__)
#define WEFT_X86 WEFT_BYTES
#else
#define WEFT_X86 0
#endif
#if WEFT_X86 == 32 && !defined(__clang__)
#define WEFT_CONVERT(name, V, a, ...) __builtin_ia32_##name##256(a)
#elif WEFT_X86 == 64 && !defined(__clang__)
#define WEFT_CONVERT(name, V, a, ...) __builtin_ia32_##name##512_mask(a, V{}, -1 __VA_ARGS__)
#endif
#undef WEFT_GATHER
#if WEFT_X86 == 64 && __AVX512FP16__
#define WEFT_GATHER(by_instruction, ...) by_instruction
#else
#define WEFT_GATHER(by_instruction, ...) __VA_ARGS__
#endif
)";

// A helper may call only those above it, and the scalar ones. A mask has signed lanes, each of which is 0 or -1.
inline constexpr std::array vector_helpers{
    Helper{"weft_v_any", R"(template <class M> WEFT_INLINE bool weft_v_any(M mask) {
  [[maybe_unused]] const auto bytes = (weft_lanes<char, WEFT_BYTES>)mask;
#if WEFT_X86 == 64
  return __builtin_ia32_cvtb2mask512(bytes) != 0;
#elif WEFT_X86 == 32
  return __builtin_ia32_pmovmskb256(bytes) != 0;
#elif WEFT_X86 == 16
  return __builtin_ia32_pmovmskb128(bytes) != 0;
#else
  u64 joined = 0;
  for (int k = 0; k != WEFT_BYTES / 8; ++k) joined |= ((vu64)mask)[k];
  return joined != 0;
#endif
}
)"},
    Helper{"weft_v_first",
           R"(template <class T, class M, class V> WEFT_COLD T weft_v_first(M mask, V values, T otherwise) {
  for (int k = 0; k != WEFT_LANES(M); ++k) if (mask[k]) return (T)values[k];
  return otherwise;
}
)"},
    // Half H of a register, in lanes of 8 bytes.
    Helper{"weft_v_half", R"(template <int H, class T, class V> WEFT_INLINE auto weft_v_half_of(V a) {
  weft_lanes<T, WEFT_BYTES / 8> half;
  __builtin_memcpy(&half, (char*)&a + H * sizeof half, sizeof half);
  return half;
}
#ifdef WEFT_CONVERT
template <int H> WEFT_INLINE vi64 weft_v_half(vi32 a) { return WEFT_CONVERT(pmovsxdq, vi64, (weft_v_half_of<H, i32>(a))); }
template <int H> WEFT_INLINE vi64 weft_v_half(vu32 a) { return WEFT_CONVERT(pmovzxdq, vi64, (weft_v_half_of<H, i32>(a))); }
template <int H> WEFT_INLINE vf64 weft_v_half(vf32 a) { return WEFT_CONVERT(cvtps2pd, vf64, (weft_v_half_of<H, f32>(a)), , 4); }
template <int H> WEFT_INLINE vf64 weft_v_half_f64(vi32 a) { return WEFT_CONVERT(cvtdq2pd, vf64, (weft_v_half_of<H, i32>(a))); }
#else
template <int H> WEFT_INLINE vi64 weft_v_half(vi32 a) { return __builtin_convertvector((weft_v_half_of<H, i32>(a)), vi64); }
template <int H> WEFT_INLINE vi64 weft_v_half(vu32 a) { return __builtin_convertvector((weft_v_half_of<H, u32>(a)), vi64); }
template <int H> WEFT_INLINE vf64 weft_v_half(vf32 a) { return __builtin_convertvector((weft_v_half_of<H, f32>(a)), vf64); }
template <int H> WEFT_INLINE vf64 weft_v_half_f64(vi32 a) { return __builtin_convertvector((weft_v_half_of<H, i32>(a)), vf64); }
#endif
)"},
    // Two registers of 8-byte lanes as one: the low halves of integers, or doubles converted to T.
    Helper{"weft_v_join",
           R"(WEFT_INLINE vi32 weft_v_join(vi64 a, vi64 b) { return WEFT_SHUFFLE(vi32, (vi32)a, (vi32)b, WEFT_EVENS); }
template <class T> WEFT_INLINE weft_lanes<T, WEFT_BYTES / 4> weft_v_join(vf64 a, vf64 b) {
  using Half = weft_lanes<T, WEFT_BYTES / 8>;
  const Half both[]{__builtin_convertvector(a, Half), __builtin_convertvector(b, Half)};
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(both[0], both[1], WEFT_ALL);
#else
  return __builtin_bit_cast(weft_lanes<T, WEFT_BYTES / 4>, both);
#endif
}
)"},
    // These two are for elements that are narrower than their lanes.
    Helper{"weft_v_extend",
           R"(char weft_v_element(const void*); i16 weft_v_element(const i16*); i16 weft_v_element(const u16*);
template <class V, class T> WEFT_INLINE V weft_v_extend(const T* from) {
  constexpr int lanes = WEFT_LANES(V);
  [[maybe_unused]] constexpr bool is_signed = T(-1) < 0;
#ifdef WEFT_CONVERT
  using Words = weft_lanes<i64, sizeof(T) * lanes < 16 ? 2 : sizeof(T) * lanes / 8>;
  Words words;
  if constexpr (sizeof(T) * lanes == 8) { i64 word; __builtin_memcpy(&word, from, 8); words = Words{word}; }
  else __builtin_memcpy(&words, from, sizeof words);
  const auto own = (weft_lanes<decltype(weft_v_element(from)), sizeof words / sizeof(T)>)words;
  if constexpr (sizeof(T) == 2) return is_signed ? (V)WEFT_CONVERT(pmovsxwd, V, own) : (V)WEFT_CONVERT(pmovzxwd, V, own);
  else if constexpr (sizeof(V{}[0]) == 2) return is_signed ? (V)WEFT_CONVERT(pmovsxbw, V, own) : (V)WEFT_CONVERT(pmovzxbw, V, own);
  else return is_signed ? (V)WEFT_CONVERT(pmovsxbd, V, own) : (V)WEFT_CONVERT(pmovzxbd, V, own);
#else
  weft_lanes<T, lanes> own;
  __builtin_memcpy(&own, from, sizeof own);
  if constexpr (sizeof(T) == 1) return __builtin_convertvector(__builtin_convertvector(own, weft_lanes<i16, lanes>), V);
  else return __builtin_convertvector(own, V);
#endif
}
)"},
    Helper{"weft_v_truncate", R"(template <class T, class V> WEFT_INLINE void weft_v_truncate(T* to, V values) {
  const auto own = __builtin_convertvector(__builtin_convertvector(values, weft_lanes<u16, WEFT_LANES(V)>), weft_lanes<T, WEFT_LANES(V)>);
  __builtin_memcpy(to, &own, sizeof own);
}
)"},
    // Each 16 bytes of a register, from a place of their own.
    Helper{"weft_v_chunks",
           R"(template <class T, class... O> WEFT_INLINE vu8 weft_v_chunks(const T* from, O... offsets) {
  typedef i64 Chunk __attribute__((vector_size(16), aligned(1)));
  const weft_lanes<i64, 2> chunks[]{*(const Chunk*)((const char*)from + offsets)...};
#if !__has_builtin(__builtin_shufflevector)
  return __builtin_bit_cast(vu8, chunks);
#elif WEFT_BYTES == 32
  return (vu8)__builtin_shufflevector(chunks[0], chunks[1], 0, 1, 2, 3);
#elif WEFT_BYTES == 64
  return (vu8)__builtin_shufflevector(__builtin_shufflevector(chunks[0], chunks[1], 0, 1, 2, 3), __builtin_shufflevector(chunks[2], chunks[3], 0, 1, 2, 3), 0, 1, 2, 3, 4, 5, 6, 7);
#endif
}
)"},
    // Each byte comes from a place within its own 16, or is 0 if that is negative.
    Helper{"weft_v_pick_bytes", R"(WEFT_INLINE vu8 weft_v_pick_bytes(vu8 bytes, vi8 places) {
#if WEFT_X86 >= 32
  __asm__("vpshufb %2, %1, %0" : "=x"(bytes) : "x"(bytes), "xm"(places));
  return bytes;
#else
  return WEFT_EACH(vu8, places[k] < 0 ? 0 : bytes[k / 16 * 16 + places[k]]);
#endif
}
)"},
    // These touch nothing but the elements of the mask's lanes.
    Helper{"weft_v_load_some",
           R"(template <class V, class T, class M> WEFT_INLINE V weft_v_load_some(const T* from, i64 stride, M mask) {
  V values{};
#pragma GCC unroll 1
  for (int k = 0; k != WEFT_LANES(V); ++k) if (mask[k]) values[k] = from[k * stride];
  return values;
}
)"},
    Helper{
        "weft_v_store_some",
        R"(template <class T, class M, class V> WEFT_INLINE void weft_v_store_some(T* to, i64 stride, M mask, V values) {
#pragma GCC unroll 1
  for (int k = 0; k != WEFT_LANES(V); ++k) if (mask[k]) to[k * stride] = (T)values[k];
}
)"},
    Helper{
        "weft_v_scatter",
        R"(template <class T, class M, class V, class... P> WEFT_INLINE void weft_v_scatter(T* to, M mask, V values, P... parts) {
  const vi64 positions[]{parts...};
#pragma GCC unroll 1
  for (int k = 0; k != WEFT_LANES(V); ++k) if (mask[k]) to[((const i64*)positions)[k]] = (T)values[k];
}
)"},
    // The same, for consecutive elements that fill their lanes.
    Helper{"weft_v_load_masked",
           R"(template <class V, class T, class M> WEFT_INLINE V weft_v_load_masked(const T* from, M mask) {
#if WEFT_X86 == 64
  using Bytes = weft_lanes<char, 64>;
#ifdef __clang__
  const auto bytes = (const Bytes*)from;
#else
  const auto bytes = (const char*)from;
#endif
  return (V)__builtin_ia32_loaddquqi512_mask(bytes, Bytes{}, __builtin_ia32_cvtb2mask512((Bytes)mask));
#elif WEFT_X86 == 32
  if constexpr (sizeof(T) >= 4) return (V)__builtin_ia32_maskloadps256((const vf32*)from, (vi32)mask);
#endif
  if (weft_v_any(~mask)) return weft_v_load_some<V>(from, 1, mask);
  V values;
  __builtin_memcpy(&values, from, sizeof values);
  return values;
}
)"},
    // Elements that fill their lanes, at the positions in half H of `at` if it has twice as many.
    Helper{"weft_v_gather", R"(#if WEFT_X86 == 64
template <class V, int H, class P> WEFT_INLINE V weft_v_gather(const void* from, P at) {
  if constexpr (sizeof(V{}[0]) == 4) return (V)__builtin_ia32_gathersiv16sf(vf32{}, from, at, -1, 4);
  else if constexpr (sizeof at[0] == 8) return (V)__builtin_ia32_gatherdiv8df(vf64{}, from, (weft_lanes<long long, 8>)at, -1, 8);
  else return (V)__builtin_ia32_gathersiv8df(vf64{}, from, weft_v_half_of<H, i32>(at), -1, 8);
}
#endif
)"},
    // A masked store takes AMD's processors many times as long as a plain one.
    Helper{"weft_v_store_masked",
           R"(template <class T, class M, class V> WEFT_INLINE void weft_v_store_masked(T* to, M mask, V values) {
#if WEFT_X86 == 64
  using Bytes = weft_lanes<char, 64>;
#ifdef __clang__
  const auto bytes = (Bytes*)to;
#else
  const auto bytes = (char*)to;
#endif
  __builtin_ia32_storedquqi512_mask(bytes, (Bytes)values, __builtin_ia32_cvtb2mask512((Bytes)mask));
#else
  if (!weft_v_any(~mask)) return (void)__builtin_memcpy(to, &values, sizeof values);
#if WEFT_X86 == 32
  if constexpr (sizeof(T) >= 4) return __builtin_ia32_maskstoreps256((vf32*)to, (vi32)mask, (vf32)values);
#endif
  weft_v_store_some(to, 1, mask, values);
#endif
}
)"},

    // The forms of primitives for floats, each of which has the bits of its scalar form.
    Helper{"weft_v_copysign", R"(template <class V> WEFT_INLINE V weft_v_copysign(V a, V b) {
  const vi32 sign = (vi32)-V{};
  return (V)(((vi32)a & ~sign) | ((vi32)b & sign));
}
)"},
    Helper{"weft_v_abs", R"(template <class V> WEFT_INLINE V weft_v_abs(V a) { return (V)((vi32)a & ~(vi32)-V{}); }
)"},
    Helper{
        "weft_v_min",
        R"(template <class V> WEFT_INLINE V weft_v_min(V a, V b) { return (V)((vi32)(a < b ? a : b) | (vi32)(b < a ? b : a)); }
)"},
    Helper{"weft_v_max", R"(template <class V> WEFT_INLINE V weft_v_max(V a, V b) {
  const vi32 x = (vi32)(a > b ? a : b), y = (vi32)(b > a ? b : a);
  return (V)((x & y) | ((x | y) & ~(vi32)-V{}));
}
)"},
    Helper{
        "weft_v_fmin",
        R"(template <class V> WEFT_INLINE V weft_v_fmin(V a, V b) { return b != b ? a : a != a ? b : weft_v_min(a, b); }
)"},
    Helper{
        "weft_v_fmax",
        R"(template <class V> WEFT_INLINE V weft_v_fmax(V a, V b) { return b != b ? a : a != a ? b : weft_v_max(a, b); }
)"},
    Helper{"weft_v_fdim", R"(template <class V> WEFT_INLINE V weft_v_fdim(V a, V b) { return a <= b ? V{} : a - b; }
)"},
    Helper{"weft_v_absorbing_multiply", R"(template <class V> WEFT_INLINE V weft_v_absorbing_multiply(V a, V b) {
  using M = decltype(a < b);
  return (M)a == (M)-V{} ? a : a * b + V{};
}
)"},
    Helper{"weft_v_sqrt", R"(#if WEFT_X86
WEFT_INLINE vf32 weft_v_sqrt(vf32 a) { __asm__(WEFT_VEX "sqrtps %0, %0" : "+v"(a)); return a; }
WEFT_INLINE vf64 weft_v_sqrt(vf64 a) { __asm__(WEFT_VEX "sqrtpd %0, %0" : "+v"(a)); return a; }
#else
WEFT_INLINE vf32 weft_v_sqrt(vf32 a) { return WEFT_EACH(vf32, __builtin_sqrtf(a[k])); }
WEFT_INLINE vf64 weft_v_sqrt(vf64 a) { return WEFT_EACH(vf64, __builtin_sqrt(a[k])); }
#endif
)"},
    Helper{"weft_v_fast_rsqrt",
           R"(template <class V> WEFT_INLINE V weft_v_fast_rsqrt(V a) { return 1 / weft_v_sqrt(a); }
)"},
    Helper{
        "weft_v_fast_div",
        R"(WEFT_INLINE vf32 weft_v_fast_div(vf32 a, vf32 b) { return weft_v_abs(b) > 0x1p126f ? a * weft_v_copysign(vf32{}, b) : a / b; }
WEFT_INLINE vf64 weft_v_fast_div(vf64 a, vf64 b) { return a / b; }
)"},
    Helper{"weft_v_fma", R"(#if __has_builtin(__builtin_elementwise_fma)
template <class V> WEFT_INLINE V weft_v_fma(V a, V b, V c) { return __builtin_elementwise_fma(a, b, c); }
#elif WEFT_X86 == 64 && !defined(__clang__)
WEFT_INLINE vf32 weft_v_fma(vf32 a, vf32 b, vf32 c) { return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4); }
WEFT_INLINE vf64 weft_v_fma(vf64 a, vf64 b, vf64 c) { return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4); }
#elif WEFT_X86 == 32 && __FMA__
WEFT_INLINE vf32 weft_v_fma(vf32 a, vf32 b, vf32 c) { return __builtin_ia32_vfmaddps256(a, b, c); }
WEFT_INLINE vf64 weft_v_fma(vf64 a, vf64 b, vf64 c) { return __builtin_ia32_vfmaddpd256(a, b, c); }
#else
WEFT_INLINE vf32 weft_v_fma(vf32 a, vf32 b, vf32 c) { return WEFT_EACH(vf32, __builtin_fmaf(a[k], b[k], c[k])); }
WEFT_INLINE vf64 weft_v_fma(vf64 a, vf64 b, vf64 c) { return WEFT_EACH(vf64, __builtin_fma(a[k], b[k], c[k])); }
#endif
)"},
    // Mode is x86's: 0 to the nearest, 1 down, 2 up and 3 towards zero. Past `whole`, every value is an integer.
    Helper{"weft_v_to_integer", R"(template <int Mode, class V> WEFT_INLINE V weft_v_to_integer(V a) {
#if WEFT_X86 == 64
  if constexpr (sizeof a[0] == 4) __asm__("vrndscaleps %1, %0, %0" : "+v"(a) : "i"(Mode + 8));
  else __asm__("vrndscalepd %1, %0, %0" : "+v"(a) : "i"(Mode + 8));
  return a;
#elif WEFT_X86 == 32
  if constexpr (sizeof a[0] == 4) return __builtin_ia32_roundps256(a, Mode + 8);
  else return __builtin_ia32_roundpd256(a, Mode + 8);
#else
  const V whole = V{} + (sizeof a[0] == 4 ? 0x1p23f : 0x1p52f), size = weft_v_abs(a);
  const V nearest = size < whole ? (size + whole) - whole : size, own = weft_v_copysign(nearest, a);
  return weft_v_copysign(Mode == 0 ? own : Mode == 1 ? (own > a ? own - 1 : own) : Mode == 2 ? (own < a ? own + 1 : own) : (nearest > size ? nearest - 1 : nearest), a);
#endif
}
)"},
    Helper{"weft_v_rint", R"(template <class V> WEFT_INLINE V weft_v_rint(V a) { return weft_v_to_integer<0>(a); }
)"},
    Helper{"weft_v_floor", R"(template <class V> WEFT_INLINE V weft_v_floor(V a) { return weft_v_to_integer<1>(a); }
)"},
    Helper{"weft_v_ceil", R"(template <class V> WEFT_INLINE V weft_v_ceil(V a) { return weft_v_to_integer<2>(a); }
)"},
    Helper{"weft_v_trunc", R"(template <class V> WEFT_INLINE V weft_v_trunc(V a) { return weft_v_to_integer<3>(a); }
)"},
    Helper{
        "weft_v_round",
        R"(WEFT_INLINE vf32 weft_v_round(vf32 a) { return weft_v_trunc(a + weft_v_copysign(0x1.fffffep-2f - vf32{}, a)); }
WEFT_INLINE vf64 weft_v_round(vf64 a) { return weft_v_trunc(a + weft_v_copysign(0x1.fffffffffffffp-2 - vf64{}, a)); }
)"},

    // Conversions. Before AVX-512, x86 has none for 64-bit integers; but each half of one fits in a double's digits.
    Helper{"weft_v_to_f64", R"(template <class V> WEFT_INLINE vf64 weft_v_to_f64(V a) {
#if WEFT_X86 == 16 || WEFT_X86 == 32
  constexpr bool is_signed = (decltype(+a[0]))-1 < 0;
  const vf64 high = (vf64)((vu64)a >> 32 ^ (is_signed ? 0x4530000080000000ull : 0x4530000000000000ull));
  return (high - (0x1p84 + 0x1p52 + (is_signed ? 0x1p63 : 0))) + (vf64)(((vu64)a & 0xffffffffull) | 0x4330000000000000ull);
#else
  return __builtin_convertvector(a, vf64);
#endif
}
)"},
    Helper{"weft_v_to_f32", R"(template <class V> WEFT_INLINE vf32 weft_v_to_f32(V a, V b) {
  constexpr u64 bias = (decltype(+a[0]))-1 < 0 ? 1ull << 31 : 0;
  if (__builtin_expect(!weft_v_any((((vu64)a + bias) | ((vu64)b + bias)) >> (bias != 0 ? 32 : 31) != 0), 1))
    return __builtin_convertvector(weft_v_join((vi64)a, (vi64)b), vf32);
  const V both[]{a, b};
  return WEFT_EACH(vf32, (f32)both[k / WEFT_LANES(V)][k % WEFT_LANES(V)]);
}
)"},
    // As weft_saturate, into lanes of the float's own size. The bounds are those of T.
    Helper{"weft_v_saturate", R"(template <class T> WEFT_INLINE auto weft_v_saturate(vf32 a, T low, T high) {
  if (low != 0) a = a == a ? a : vf32{};
  const vf32 least = (f32)low - vf32{}, most = (f32)high - vf32{}, raised = a > least ? a : least;
  if constexpr (sizeof(T) < 4) return __builtin_convertvector(raised < most ? raised : most, vi32);
  else return raised < most ? __builtin_convertvector(raised < most ? raised : least, weft_lanes<T, WEFT_BYTES / 4>) : high - weft_lanes<T, WEFT_BYTES / 4>{};
}
template <class T> WEFT_INLINE vi64 weft_v_saturate(vf64 a, T low, T high) {
  a = a == a ? a : vf64{};
  const vf64 least = (f64)low - vf64{}, most = (f64)high - vf64{}, raised = a > least ? a : least, clamped = raised < most ? raised : most;
  if (sizeof(T) == 8 && __builtin_expect(weft_v_any(weft_v_abs(a) >= 0x1p51), 0)) return WEFT_EACH(vi64, (i64)weft_saturate(a[k], low, high));
  return (vi64)(weft_v_trunc(clamped) + 0x1.8p52) - 0x4338000000000000ll;
}
)"},
    Helper{"weft_v_half_i64", R"(template <int H> WEFT_INLINE vi64 weft_v_half_i64(vf32 a) {
  if (__builtin_expect(!weft_v_any(((vi32)a & 0x7fffffff) > 0x4effffff), 1)) return weft_v_half<H>(__builtin_convertvector(a, vi32));
  return weft_v_saturate<i64>(weft_v_half<H>(a), -0x7fffffffffffffffll - 1, 0x7fffffffffffffffll);
}
)"},
    // The processor converts halves that lie side by side, as they do in memory.
    Helper{"weft_v_load_f16", R"(WEFT_INLINE vf32 weft_v_load_f16(const f16* from) {
#if WEFT_X86 >= 32 && __F16C__
  weft_lanes<f16, WEFT_BYTES / 4> narrow;
  __builtin_memcpy(&narrow, from, sizeof narrow);
  vf32 wide;
  __asm__("vcvtph2ps %1, %0" : "=x"(wide) : "x"(narrow));
  return wide;
#else
  const vi32 a = weft_v_extend<vi32>(from), shifted = (a & 0x7fff) << 13, scaled = (vi32)((vf32)shifted * 0x1p112f);
  return (vf32)((vi32)((vu32)(a & 0x8000) << 16) | (shifted >= 0x0f800000 ? shifted | 0x7f800000 : scaled));
#endif
}
)"},
    Helper{"weft_v_store_f16", R"(WEFT_INLINE void weft_v_store_f16(f16* to, vf32 a) {
#if WEFT_X86 >= 32 && __F16C__
  weft_lanes<f16, WEFT_BYTES / 4> narrow;
  __asm__("vcvtps2ph $0, %1, %0" : "=x"(narrow) : "x"(a != a ? (vf32)(0x7fffffff - vi32{}) : a));
  __builtin_memcpy(to, &narrow, sizeof narrow);
#else
  const vi32 size = (vi32)a & 0x7fffffff, finite = size < 0x47800000 ? size : 0x47800000 - vi32{};
  const vi32 own = finite & 0x7f800000, exponent = own < 0x38800000 ? 0x38800000 - vi32{} : own;
  const vi32 rounded = ((vi32)((vf32)finite + (vf32)(exponent + 0x06800000)) & 0xfff) + ((exponent - 0x38800000) >> 13);
  weft_v_truncate(to, size > 0x7f800000 ? 0x7fff - vi32{} : rounded | ((vi32)a >> 16 & 0x8000));
#endif
}
)"},
    Helper{"weft_v_from_f16", R"(WEFT_INLINE vf32 weft_v_from_f16(vi32 a) {
  weft_lanes<f16, WEFT_BYTES / 4> narrow;
  return weft_v_truncate((f16*)&narrow, a), weft_v_load_f16((f16*)&narrow);
}
)"},
    Helper{"weft_v_to_f16", R"(WEFT_INLINE vi32 weft_v_to_f16(vf32 a) {
  weft_lanes<f16, WEFT_BYTES / 4> narrow;
  return weft_v_store_f16((f16*)&narrow, a), weft_v_extend<vi32>((f16*)&narrow);
}
)"},
    Helper{"weft_v_through_f16", R"(WEFT_INLINE vf32 weft_v_through_f16(vf32 a) {
#if WEFT_X86 >= 32 && __F16C__
  weft_lanes<f16, WEFT_BYTES / 4> narrow;
  __asm__("vcvtps2ph $0, %0, %1\n\tvcvtph2ps %1, %0" : "+x"(a), "=x"(narrow));
  return a;
#else
  weft_lanes<f16, WEFT_BYTES / 4> narrow;
  return weft_v_store_f16((f16*)&narrow, a), weft_v_load_f16((f16*)&narrow);
#endif
}
)"},
    Helper{"weft_v_from_bf16", R"(WEFT_INLINE vf32 weft_v_from_bf16(vi32 a) { return (vf32)((vu32)a << 16); }
)"},
    Helper{"weft_v_to_bf16", R"(WEFT_INLINE vi32 weft_v_to_bf16(vf32 a) {
  return a != a ? 0x7fff - vi32{} : (vi32)(((vu32)a + 0x7fffu + ((vu32)a >> 16 & 1)) >> 16);
}
)"},

    // The product of the low halves of each pair of lanes.
    Helper{"weft_v_multiply_halves", R"(WEFT_INLINE vu64 weft_v_multiply_halves(vu64 a, vu64 b) {
#if WEFT_X86 >= 32 && !defined(__clang__)
  __asm__("vpmuludq %2, %1, %0" : "=x"(a) : "x"(a), "x"(b));
  return a;
#else
  return (a & 0xffffffffull) * (b & 0xffffffffull);
#endif
}
)"},
    // No vector unit divides integers, but a float with more digits gives the same quotient. The divisor is not 0, nor
    // -1. T is the type of the operands, which may be narrower than a lane.
    Helper{"weft_v_quotient", R"(template <class T, class V> WEFT_INLINE V weft_v_quotient(V a, V b) {
  if constexpr (sizeof(T) < 4) {
    return __builtin_convertvector(__builtin_convertvector(a, vf32) / __builtin_convertvector(b, vf32), V);
  } else if constexpr (sizeof(T) == 8) {
    if (__builtin_expect(weft_v_any((vu64)(a | b) >> 52 != 0), 0)) return WEFT_EACH(V, a[k] / b[k]);
    const vf64 x = (vf64)(a | 0x4330000000000000ll) - 0x1p52, y = (vf64)(b | 0x4330000000000000ll) - 0x1p52;
    return (V)(weft_v_trunc(x / y) + 0x1p52) & 0x000fffffffffffffll;
  } else if constexpr (T(-1) < 0) {
    return weft_v_join<i32>(weft_v_half_f64<0>(a) / weft_v_half_f64<0>(b), weft_v_half_f64<1>(a) / weft_v_half_f64<1>(b));
  } else {
    return (V)weft_v_join(weft_v_quotient<i64>(weft_v_half<0>(a), weft_v_half<0>(b)), weft_v_quotient<i64>(weft_v_half<1>(a), weft_v_half<1>(b)));
  }
}
)"},
    // The same for a divisor that all lanes share, by products whose factors the compiler finds once, before the loop.
    // Lanes of 2 bytes follow Granlund and Montgomery, "Division by invariant integers using multiplication" (1994).
    Helper{"weft_v_share", R"(template <class T, class V> WEFT_INLINE V weft_v_share(V a, T b) {
  const V size = T(-1) < 0 ? (V)(a < 0) : V{}, sign = b < 0 ? ~size : size, kept = b != 0 ? ~V{} : V{};
  const u32 divisor = b < 0 ? 0u - b : b + (b == 0);
  if constexpr (sizeof a[0] == 2) {
    const int bits = 31 - __builtin_clz(2 * divisor - 1);
    const vu16 n = ((vu16)a ^ (vu16)size) - (vu16)size, magic = (u16)((i32)(65536.0 * ((1 << bits) - divisor) / divisor) + 1) - vu16{};
#if WEFT_X86 >= 32
    vu16 high;
    __asm__("vpmulhuw %2, %1, %0" : "=x"(high) : "x"(n), "x"(magic));
#else
    const vu16 high = (vu16)(((vu32)n & 0xffff) * magic[0] >> 16 | (((vu32)n >> 16) * magic[0] & 0xffff0000));
#endif
    const vu16 whole = (((n - high) >> (bits != 0)) + high) >> (bits - (bits != 0));
    return (V)((whole ^ (vu16)sign) - (vu16)sign) & kept;
  } else {
    const vu32 n = ((vu32)a ^ (vu32)size) - (vu32)size;
    const f64 inverse = 1.0 / divisor;
    const auto half = [&](vu64 low) { return (vu64)(((vf64)(low | 0x4330000000000000ull) - (0x1p52 - 0.5)) * inverse - 0.5 + 0x1.8p52); };
    const vu32 whole = (vu32)((half((vu64)n & 0xffffffffull) & 0xffffffffull) | half((vu64)n >> 32) << 32);
    return (V)((whole ^ (vu32)sign) - (vu32)sign) & kept;
  }
}
)"},
    Helper{"weft_v_divide", R"(template <class T, class U, class V> WEFT_INLINE V weft_v_divide(V a, V b) {
  if constexpr (T(-1) < 0) return b == 0 ? V{} : b == -1 ? (V)(0 - (U)a) : weft_v_quotient<T>(a, (b == 0) | (b == -1) ? 1 - V{} : b);
  else return b == 0 ? V{} : weft_v_quotient<T>(a, b == 0 ? 1 - V{} : b);
}
)"},
    Helper{"weft_v_modulo", R"(template <class T, class U, class V> WEFT_INLINE V weft_v_modulo(V a, V b) {
  V safe = b == 0 ? 1 - V{} : b;
  if constexpr (T(-1) < 0) safe = b == -1 ? 1 - V{} : safe;
  return (V)((U)a - (U)weft_v_quotient<T>(a, safe) * (U)safe);
}
)"},
};

}  // namespace weft::inline WEFT_ABI::detail
