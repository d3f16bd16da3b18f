// The helper functions that printed kernels call. A kernel's source includes no header, and only the helpers it uses.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail {

enum class Dialect : std::uint8_t { cuda, host };

struct Helper {
  /// A string_view would count the characters one by one in the compiler, which costs a build a dozen megabytes.
  constexpr Helper(const char* called, const char* for_cuda, const char* for_host = "")
      : name(called, __builtin_strlen(called)),
        cuda(for_cuda, __builtin_strlen(for_cuda)),
        host(for_host, __builtin_strlen(for_host)) {}

  std::string_view name, cuda;
  std::string_view host;  // if it differs
};

/// The definitions that `source` needs, in order.
inline std::string helpers_for(std::string_view source, std::span<const Helper> table, Dialect dialect) {
  std::string used;
  for (std::size_t k = table.size(); k-- != 0;) {
    const Helper& helper = table[k];
    if (source.find(helper.name) == std::string_view::npos && used.find(helper.name) == std::string::npos) continue;
    used.insert(0, dialect == Dialect::host && !helper.host.empty() ? helper.host : helper.cuda);
  }
  return used;
}

// A helper may call only those above it. Inline PTX stands behind __CUDA_ARCH__, with the same meaning in C++ beside
// it.
inline constexpr std::array helpers{
    Helper{"weft_vector", R"(template <class T, int N> struct alignas(sizeof(T) * N) weft_vector { T at[N]; };
)"},
    Helper{
        "weft_bits",
        R"(template <class T, class F> WEFT_INLINE T weft_bits(F from) { T to; memcpy(&to, &from, sizeof to); return to; }
)",
        R"(template <class T, class F> WEFT_INLINE T weft_bits(F from) { return __builtin_bit_cast(T, from); }
)"},
    // ptxas splits a plain store of a vector into scalar ones in kernels of rank 2 and up, but leaves inline PTX whole.
    Helper{
        "weft_store_vector",
        R"(template <class T, int N> WEFT_INLINE void weft_store_vector(T* p, weft_vector<T, N> values) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof values == 16) {
    const auto words = weft_bits<weft_vector<u32, 4>>(values);
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" : : "l"(__cvta_generic_to_global(p)), "r"(words.at[0]), "r"(words.at[1]), "r"(words.at[2]), "r"(words.at[3]) : "memory");
  } else if constexpr (sizeof values == 8) {
    const auto words = weft_bits<weft_vector<u32, 2>>(values);
    asm volatile("st.global.v2.b32 [%0], {%1, %2};" : : "l"(__cvta_generic_to_global(p)), "r"(words.at[0]), "r"(words.at[1]) : "memory");
  } else
#endif
  *(weft_vector<T, N>*)p = values;
}
)",
        R"(template <class T, int N> WEFT_INLINE void weft_store_vector(T* p, weft_vector<T, N> values) { *(weft_vector<T, N>*)p = values; }
)"},
    // NVRTC makes more instructions of the next two if their divisions are written in place.
    Helper{"weft_quotient", R"(template <class T> WEFT_INLINE T weft_quotient(T a, T b) { return T(a / b); }
)"},
    Helper{"weft_divide", R"(template <class T, class U> WEFT_INLINE T weft_divide(T a, T b) {
  const bool negates = T(-1) < T(1) && b == T(-1);
  const T quotient = weft_quotient<T>(a, (b == 0) | negates ? T(1) : b);
  return b == 0 ? T(0) : negates ? T(0 - U(a)) : quotient;
}
)"},
    Helper{"weft_modulo", R"(template <class T> WEFT_INLINE T weft_modulo(T a, T b) {
  const T safe = (b == 0) | (T(-1) < T(1) && b == T(-1)) ? T(1) : b;
  return T(a - weft_quotient<T>(a, safe) * safe);
}
)"},
    // Only a float has a GPU instruction that keeps NaN, from sm_80 on. On the host each choice is one instruction. The
    // two orders differ for zeros of opposite signs and for NaN, and joining their bits puts -0 below +0 and keeps NaN.
    Helper{
        "weft_min", R"(WEFT_INLINE float weft_min(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
#else
  return a != a || b != b ? a + b : fminf(a, b);
#endif
}
WEFT_INLINE double weft_min(double a, double b) { return a != a || b != b ? a + b : fmin(a, b); }
)",
        R"(template <class B, class T> WEFT_INLINE T weft_min_as(T a, T b) { return weft_bits<T>(weft_bits<B>(a < b ? a : b) | weft_bits<B>(b < a ? b : a)); }
WEFT_INLINE float weft_min(float a, float b) { return weft_min_as<u32>(a, b); }
WEFT_INLINE double weft_min(double a, double b) { return weft_min_as<u64>(a, b); }
)"},
    Helper{"weft_max", R"(WEFT_INLINE float weft_max(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
#else
  return a != a || b != b ? a + b : fmaxf(a, b);
#endif
}
WEFT_INLINE double weft_max(double a, double b) { return a != a || b != b ? a + b : fmax(a, b); }
)",
           R"(template <class B, class T> WEFT_INLINE T weft_max_as(T a, T b) {
  const B x = weft_bits<B>(a > b ? a : b), y = weft_bits<B>(b > a ? b : a);
  return weft_bits<T>((x & y) | ((x | y) & ~B(0) >> 1));
}
WEFT_INLINE float weft_max(float a, float b) { return weft_max_as<u32>(a, b); }
WEFT_INLINE double weft_max(double a, double b) { return weft_max_as<u64>(a, b); }
)"},
    Helper{"weft_fmin", R"(WEFT_INLINE float weft_fmin(float a, float b) { return fminf(a, b); }
WEFT_INLINE double weft_fmin(double a, double b) { return fmin(a, b); }
)",
           R"(template <class T> WEFT_INLINE T weft_fmin(T a, T b) {
  const T lower = weft_min(a, b);
  return b != b ? a : a != a ? b : lower;
}
)"},
    Helper{"weft_fmax", R"(WEFT_INLINE float weft_fmax(float a, float b) { return fmaxf(a, b); }
WEFT_INLINE double weft_fmax(double a, double b) { return fmax(a, b); }
)",
           R"(template <class T> WEFT_INLINE T weft_fmax(T a, T b) {
  const T higher = weft_max(a, b);
  return b != b ? a : a != a ? b : higher;
}
)"},
    Helper{
        "weft_absorbing_multiply",
        R"(WEFT_INLINE f32 weft_absorbing_multiply(f32 a, f32 b) { return weft_bits<u32>(a) == 1u << 31 ? a : a * b + 0.0f; }
WEFT_INLINE f64 weft_absorbing_multiply(f64 a, f64 b) { return weft_bits<u64>(a) == 1ull << 63 ? a : a * b + 0.0; }
)"},
    Helper{"weft_popcount", R"(WEFT_INLINE int weft_popcount(u32 a) { return __popc(a); }
WEFT_INLINE int weft_popcount(u64 a) { return __popcll(a); }
)",
           R"(WEFT_INLINE int weft_popcount(u32 a) { return __builtin_popcount(a); }
WEFT_INLINE int weft_popcount(u64 a) { return __builtin_popcountll(a); }
)"},
    Helper{"weft_countl_zero", R"(WEFT_INLINE int weft_countl_zero(u32 a) { return __clz((int)a); }
WEFT_INLINE int weft_countl_zero(u64 a) { return __clzll((i64)a); }
)",
           R"(WEFT_INLINE int weft_countl_zero(u32 a) { return a ? __builtin_clz(a) : 32; }
WEFT_INLINE int weft_countl_zero(u64 a) { return a ? __builtin_clzll(a) : 64; }
)"},
    Helper{"weft_reverse", R"(WEFT_INLINE u32 weft_reverse(u32 a) { return __brev(a); }
WEFT_INLINE u64 weft_reverse(u64 a) { return __brevll(a); }
)",
           R"(template <class U> WEFT_INLINE U weft_reverse(U a) {
  for (U width = 4 * sizeof a, low = ~U(0); low ^= low << width, width != 0; width /= 2) a = (a >> width & low) | (a & low) << width;
  return a;
}
)"},
    Helper{
        "weft_fast_div", R"(WEFT_INLINE float weft_fast_div(float a, float b) { return __fdividef(a, b); }
WEFT_INLINE double weft_fast_div(double a, double b) { return a / b; }
)",
        R"(WEFT_INLINE float weft_fast_div(float a, float b) { return __builtin_fabsf(b) > 0x1p126f ? a * __builtin_copysignf(0, b) : a / b; }
WEFT_INLINE double weft_fast_div(double a, double b) { return a / b; }
)"},
    Helper{"weft_fast_rsqrt", R"(WEFT_INLINE float weft_fast_rsqrt(float a) { return rsqrtf(a); }
WEFT_INLINE double weft_fast_rsqrt(double a) { return rsqrt(a); }
)",
           R"(WEFT_INLINE float weft_fast_rsqrt(float a) { return 1 / __builtin_sqrtf(a); }
WEFT_INLINE double weft_fast_rsqrt(double a) { return 1 / __builtin_sqrt(a); }
)"},
    // CUDA's hypot may be off by two units in the last place, which rounds the largest double up to infinity.
    Helper{"weft_bounded_hypot", R"(WEFT_INLINE double weft_bounded_hypot(double a, double b) {
  const double x = fabs(a), y = fabs(b);
  return y <= x * 0x1p-27 ? x : x <= y * 0x1p-27 ? y : hypot(a, b);
}
)"},
    Helper{"weft_multiply_high", R"(WEFT_INLINE u64 weft_multiply_high(u64 a, u64 b) { return __umul64hi(a, b); }
)",
           R"(WEFT_INLINE u64 weft_multiply_high(u64 a, u64 b) { return (u64)((unsigned __int128)a * b >> 64); }
)"},
    Helper{"weft_saturate", R"(template <class T, class F> WEFT_INLINE T weft_saturate(F a, T low, T high) {
#ifdef __CUDA_ARCH__
  // The instructions saturate, but make NaN a zero only if neither type has 64 bits.
  constexpr bool is_signed = T(-1) < T(1), is_single = sizeof(F) == 4;
  T whole;
  if constexpr (sizeof(T) == 8 && is_signed) whole = is_single ? __float2ll_rz(a) : __double2ll_rz(a);
  else if constexpr (sizeof(T) == 8) whole = is_single ? __float2ull_rz(a) : __double2ull_rz(a);
  else if constexpr (sizeof(T) == 4 && !is_signed) whole = is_single ? __float2uint_rz(a) : __double2uint_rz(a);
  else whole = T(max((int)low, min((int)high, is_single ? __float2int_rz(a) : __double2int_rz(a))));
  return (sizeof(T) == 8 || !is_single) && a != a ? T(0) : whole;
#else
  const bool is_zero = !(a * a >= F(1));  // GCC turns a conversion there and back into trunc, which would keep a -0.
  return is_zero ? T(0) : a <= F(low) ? low : a >= F(high) ? high : T(a);
#endif
}
)"},
    Helper{"weft_from_f16", R"(WEFT_INLINE float weft_from_f16(f16 a) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(a));
  return wide;
#else
  const u32 shifted = (a & 0x7fffu) << 13;
  const u32 scaled = weft_bits<u32>(weft_bits<float>(shifted) * 0x1p112f);
  return weft_bits<float>((a & 0x8000u) << 16 | (shifted >= 0x0f800000u ? shifted | 0x7f800000u : scaled));
#endif
}
)"},
    // Adding a power of two whose last place is that of the half makes the processor round.
    Helper{"weft_to_f16", R"(WEFT_INLINE f16 weft_to_f16(float a) {
#ifdef __CUDA_ARCH__
  f16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(a));
  return narrow;
#else
  const u32 bits = weft_bits<u32>(a), size = bits & 0x7fffffffu, finite = size < 0x47800000u ? size : 0x47800000u;
  const u32 own = finite & 0x7f800000u, exponent = own < 0x38800000u ? 0x38800000u : own;
  const u32 sum = weft_bits<u32>(weft_bits<float>(finite) + weft_bits<float>(exponent + 0x06800000u));
  const u32 rounded = (sum & 0xfffu) + ((exponent - 0x38800000u) >> 13);
  const u32 narrow = size > 0x7f800000u ? 0x7fffu : rounded | (bits >> 16 & 0x8000u);
  return (f16)narrow;
#endif
}
)"},
    // Arithmetic on halves makes this round trip between any two operations.
    Helper{"weft_through_f16", "", R"(WEFT_INLINE float weft_through_f16(float a) {
  const u32 own = weft_bits<u32>(a) & 0x7f800000u, normal = own < 0x38800000u ? 0x38800000u : own;
  const float shift = weft_bits<float>((normal < 0x47800000u ? normal : 0x47800000u) + 0x06c00000u);
  return __builtin_copysignf(((a + shift) - shift) * 0x1p112f * 0x1p-112f, a);
}
)"},
    Helper{"weft_from_bf16", R"(WEFT_INLINE float weft_from_bf16(bf16 a) { return weft_bits<float>((u32)a << 16); }
)"},
    Helper{"weft_to_bf16", R"(WEFT_INLINE bf16 weft_to_bf16(float a) {
#if __CUDA_ARCH__ >= 800
  bf16 narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow) : "f"(a));
  return narrow;
#else
  const u32 bits = weft_bits<u32>(a);
  return (bf16)(a != a ? 0x7fffu : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16);
#endif
}
)"},
    // These give a * b + c where the product or the sum is exact, so that both forms round once. ptxas joins two such
    // instructions, or two conversions, into a packed one.
    Helper{"weft_fused_f16", R"(WEFT_INLINE f16 weft_fused_f16(f16 a, f16 b, f16 c) {
#ifdef __CUDA_ARCH__
  f16 result;
  asm("fma.rn.f16 %0, %1, %2, %3;" : "=h"(result) : "h"(a), "h"(b), "h"(c));
  return result;
#else
  return weft_to_f16(weft_from_f16(a) * weft_from_f16(b) + weft_from_f16(c));
#endif
}
)"},
    Helper{"weft_fused_bf16", R"(WEFT_INLINE bf16 weft_fused_bf16(bf16 a, bf16 b, bf16 c) {
#if __CUDA_ARCH__ >= 800
  bf16 result;
  asm("fma.rn.bf16 %0, %1, %2, %3;" : "=h"(result) : "h"(a), "h"(b), "h"(c));
  return result;
#else
  return weft_to_bf16(weft_from_bf16(a) * weft_from_bf16(b) + weft_from_bf16(c));
#endif
}
)"},
    Helper{"weft_extreme_f16", R"(template <bool Greatest> WEFT_INLINE f16 weft_extreme_f16(f16 a, f16 b) {
#if __CUDA_ARCH__ >= 800
  f16 result;
  if (Greatest) asm("max.NaN.f16 %0, %1, %2;" : "=h"(result) : "h"(a), "h"(b));
  else asm("min.NaN.f16 %0, %1, %2;" : "=h"(result) : "h"(a), "h"(b));
  return result;
#else
  const float x = weft_from_f16(a), y = weft_from_f16(b);
  return weft_to_f16(Greatest ? weft_max(x, y) : weft_min(x, y));
#endif
}
)"},
    Helper{"weft_extreme_bf16", R"(template <bool Greatest> WEFT_INLINE bf16 weft_extreme_bf16(bf16 a, bf16 b) {
#if __CUDA_ARCH__ >= 800
  bf16 result;
  if (Greatest) asm("max.NaN.bf16 %0, %1, %2;" : "=h"(result) : "h"(a), "h"(b));
  else asm("min.NaN.bf16 %0, %1, %2;" : "=h"(result) : "h"(a), "h"(b));
  return result;
#else
  const float x = weft_from_bf16(a), y = weft_from_bf16(b);
  return weft_to_bf16(Greatest ? weft_max(x, y) : weft_min(x, y));
#endif
}
)"},
    Helper{"weft_store_shared",
           R"(template <class T, int N> WEFT_INLINE void weft_store_shared(T* p, weft_vector<T, N> values) {
#ifdef __CUDA_ARCH__
  const auto words = weft_bits<weft_vector<u32, 4>>(values);
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" : : "r"((u32)__cvta_generic_to_shared(p)), "r"(words.at[0]), "r"(words.at[1]), "r"(words.at[2]), "r"(words.at[3]) : "memory");
#else
  *(weft_vector<T, N>*)p = values;
#endif
}
)"},
    Helper{
        "weft_load_relaxed",
        R"(template <class T> WEFT_INLINE T weft_load_relaxed(const T* p) { return *(const volatile T*)p; }
)",
        R"(template <class T> WEFT_INLINE T weft_load_relaxed(const T* p) { T value; __atomic_load(p, &value, __ATOMIC_RELAXED); return value; }
)"},
    Helper{
        "weft_store_relaxed",
        R"(template <class T> WEFT_INLINE void weft_store_relaxed(T* p, T value) { *(volatile T*)p = value; }
)",
        R"(template <class T> WEFT_INLINE void weft_store_relaxed(T* p, T value) { __atomic_store(p, &value, __ATOMIC_RELAXED); }
)"},
    Helper{"weft_compare_exchange",
           R"(template <class T> WEFT_INLINE T weft_compare_exchange(T* p, T expected, T desired) {
  if constexpr (sizeof(T) >= 4) {
    return atomicCAS(p, expected, desired);
  } else {  // through the 32-bit word around it
    u32* word = (u32*)((u64)p & ~3ull);
    const u32 shift = (u32)((u64)p & 3) * 8;
    for (u32 seen = weft_load_relaxed(word);;) {
      if ((T)(seen >> shift) != expected) return (T)(seen >> shift);
      const u32 now = atomicCAS(word, seen, seen ^ (u32)(expected ^ desired) << shift);
      if (now == seen) return expected;
      seen = now;
    }
  }
}
)",
           R"(template <class T> WEFT_INLINE T weft_compare_exchange(T* p, T expected, T desired) {
  __atomic_compare_exchange_n(p, &expected, desired, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
)"},
    Helper{
        "weft_prefetch", R"(template <int Level> WEFT_INLINE void weft_prefetch(const void* p) {
#ifdef __CUDA_ARCH__
  if (Level == 1) asm volatile("prefetch.L1 [%0];" : : "l"(p));
  if (Level == 2) asm volatile("prefetch.L2 [%0];" : : "l"(p));
#endif
}
)",
        R"(template <int Level> WEFT_INLINE void weft_prefetch(const void* p) { __builtin_prefetch(p, 0, 4 - Level); }
)"},
    // Only whole lines are streamed. Such stores are weakly ordered, so a task drains them before it ends.
    Helper{"weft_stream", "", R"(template <class T> WEFT_INLINE void weft_stream(T* to, const T* from, i64 count) {
  i64 done = 0;
#ifdef __AVX__
#ifdef __AVX512F__
  typedef i64 V __attribute__((vector_size(64), aligned(1)));
#else
  typedef i64 V __attribute__((vector_size(32), aligned(1)));
#endif
  constexpr i64 line = 64 / sizeof(T);
  if (const i64 head = -(u64)to % 64 / sizeof(T); head + line <= count) {
    if (head != 0) __builtin_memcpy(to, from, head * sizeof(T));
    for (done = head; done + line <= count; done += line) {
      for (unsigned k = 0; k != 64 / sizeof(V); ++k) __asm__("vmovntdq %1, %0" : "=m"(((V*)(to + done))[k]) : "v"(((const V*)(from + done))[k]));
    }
  }
#endif
  if (done < count) __builtin_memcpy(to + done, from + done, (count - done) * sizeof(T));
}
)"},
    Helper{"weft_drain", "", R"(WEFT_INLINE void weft_drain() {
#ifdef __AVX__
  __asm__ volatile("sfence" : : : "memory");
#endif
}
)"},
    // Adds to each lane the dot product of the pairs or quads in two words, as Packing numbers those.
    Helper{"weft_add_products", "", R"(#if __AVX512BW__
#define WEFT_WIDEST 64
#else
#define WEFT_WIDEST 32
#endif
template <int Packing, class V> WEFT_INLINE V weft_add_products(V sums, V a, V b) {
#if __AVX512VNNI__ || __AVXVNNI__
#if __AVX512VNNI__ && __AVX512VL__
#define WEFT_VNNI ""
#else
#define WEFT_VNNI "%{vex%} "
#endif
  if constexpr (sizeof(V) <= WEFT_WIDEST) {
    if constexpr (Packing == 1) __asm__(WEFT_VNNI "vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    else __asm__(WEFT_VNNI "vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
  }
#elif __AVX2__
  if constexpr (Packing == 1 && (sizeof(V) <= WEFT_WIDEST)) {
    V products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(a), "v"(b));
    return sums;
  }
#elif __SSE2__
  if constexpr (Packing == 1 && sizeof(V) == 16) { __asm__("pmaddwd %1, %0" : "+x"(a) : "x"(b)); return sums + a; }
#endif
  using Signed = decltype(a < b);
  constexpr int bits = Packing == 1 ? 16 : 8;
  for (int up = 0; up != 32; up += bits)
    sums += (Packing == 1 ? (V)((Signed)(a << up) >> 16) : a << up >> 24) * (V)((Signed)(b << up) >> (32 - bits));
  return sums;
}
)"},
    // The sums stay in vector registers. This is the one place where products and sums are contracted unasked.
    Helper{"weft_multiply_panels", "",
           R"(template <class T, int Rows, int Vectors, int Lanes, int RowStride, int TermStride, int Packing>
#ifndef __clang__
__attribute__((optimize("O3", "fp-contract=fast")))
#endif
__attribute__((noinline)) static void weft_multiply_panels(void* memory, i64 left, i64 right, i64 sums, i64 pitch, i64 terms, bool adds) {
#ifdef __clang__
#pragma clang fp contract(on)
#endif
  typedef T V __attribute__((vector_size(sizeof(T) * Lanes), aligned(sizeof(T))));
  const T* a = (T*)memory + left;
  const V* b = (V*)((T*)memory + right);
  T* c = (T*)memory + sums;
  V block[Rows][Vectors], biases[Vectors]{};
#pragma GCC unroll 32
  for (int k = 0; k != Rows * Vectors; ++k) block[k / Vectors][k % Vectors] = V{}, __builtin_prefetch(c + k / Vectors * pitch + k % Vectors * Lanes, 1);
#pragma GCC unroll 2
  for (; terms > 0; --terms, a += TermStride, b += Vectors) {
#pragma GCC unroll 32
    for (int k = 0; k != Rows * Vectors; ++k) {
      V& sum = block[k / Vectors][k % Vectors];
      if constexpr (Packing == 0) sum += a[k / Vectors * RowStride] * b[k % Vectors];
      else sum = weft_add_products<Packing>(sum, a[k / Vectors * RowStride] + V{}, b[k % Vectors]);
      if constexpr (Packing == 3) if (k < Vectors) biases[k] = weft_add_products<Packing>(biases[k], 0x80808080u + V{}, b[k]);
    }
  }
#pragma GCC unroll 32
  for (int k = 0; k != Rows * Vectors; ++k) {
    V* const place = (V*)(c + k / Vectors * pitch) + k % Vectors;
    if constexpr (Packing == 3) block[k / Vectors][k % Vectors] -= biases[k % Vectors];
    *place = adds ? *place + block[k / Vectors][k % Vectors] : block[k / Vectors][k % Vectors];
  }
}
)"},
    // Cold, or a float that lives across the call would be kept in memory throughout.
    Helper{"weft_yield", "", R"(extern "C" int sched_yield() noexcept;
WEFT_COLD void weft_yield() { sched_yield(); }
)"},
    Helper{"weft_poll", R"(WEFT_INLINE void weft_poll() {
#ifndef __CUDA_ARCH__
  __nanosleep(0);
#endif
}
)"},
    Helper{"weft_reduce", R"(template <int Kind, class T> WEFT_INLINE T weft_reduce_two(T a, T b) {
  if constexpr (T(0.5) != 0) return Kind == 0 ? a + b : Kind == 1 ? weft_min(a, b) : weft_max(a, b);
  else return Kind == 0 ? T((u64)a + (u64)b) : Kind == 1 ? (a < b ? a : b) : Kind == 2 ? (a < b ? b : a) : Kind == 3 ? a & b : Kind == 4 ? a | b : a ^ b;
}
template <int Kind, class T> WEFT_INLINE T weft_reduce(u32 mask, T value) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) == 4 && T(0.5) == 0) {
    return Kind == 0 ? __reduce_add_sync(mask, value) : Kind == 1 ? __reduce_min_sync(mask, value) : Kind == 2 ? __reduce_max_sync(mask, value)
        : (T)(Kind == 3 ? __reduce_and_sync(mask, (u32)value) : Kind == 4 ? __reduce_or_sync(mask, (u32)value) : __reduce_xor_sync(mask, (u32)value));
  }
#endif
  mask = __ballot_sync(mask, true);
  if (mask == ~0u) {
    for (int distance = 1; distance != 32; distance *= 2) value = weft_reduce_two<Kind>(value, __shfl_xor_sync(mask, value, distance));
    return value;
  }
  T total = __shfl_sync(mask, value, __ffs(mask) - 1);
  for (u32 rest = mask & (mask - 1); rest != 0; rest &= rest - 1) total = weft_reduce_two<Kind>(total, __shfl_sync(mask, value, __ffs(rest) - 1));
  return total;
}
)"},
    // A ballot for each of a few bits is quicker than the instruction, whose time grows with the number of distinct
    // values. From C++, each bit would cost twice the instructions.
    Helper{"weft_match", R"(template <int Bits> WEFT_INLINE u32 weft_match(u32 mask, u32 value) {
#ifdef __CUDA_ARCH__
  u32 peers = mask;
#pragma unroll
  for (int bit = 0; bit != Bits; ++bit) {
    u32 alike;
    asm volatile("{ .reg .pred set; .reg .b32 bit; and.b32 bit, %1, %2; setp.ne.u32 set, bit, 0; vote.sync.ballot.b32 %0, set, %3; @!set not.b32 %0, %0; }" : "=r"(alike) : "r"(value), "r"(1u << bit), "r"(mask));
    peers &= alike;
  }
  return peers;
#else
  return __match_any_sync(mask, value);
#endif
}
)"},
    Helper{"weft_thread", "", R"(#include <coroutine>
struct weft_request { u8 code, kind, type; u32 mask; u64 value, operand; };
struct weft_thread {
  struct promise_type {
    static void* operator new(unsigned long size) { return __builtin_malloc(size); }
    static void operator delete(void* frame) { __builtin_free(frame); }
    weft_thread get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this).address()}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  void* frame;
};
extern "C" bool weft_resume(void* frame) {
  const auto thread = std::coroutine_handle<>::from_address(frame);
  return thread.resume(), !thread.done();
}
extern "C" void weft_destroy(void* frame) { std::coroutine_handle<>::from_address(frame).destroy(); }
)"},
    Helper{"weft_fault",
           R"(template <class... T> WEFT_COLD void weft_fault(i64* record, u64 code, T... site_and_values) {
  if (weft_load_relaxed(record) != 0 || weft_compare_exchange((u64*)record, 0ull, code) != 0) return;
  ((*++record = site_and_values), ...);
}
)"},
};

}  // namespace weft::inline WEFT_ABI::detail
