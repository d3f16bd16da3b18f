// The whole source file for kernels on the host.
#pragma once

#include <dlfcn.h>

#include <string>

#include "weft/kernel/print/print.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

// glibc's vector and scalar functions differ in their last bits. So that an element's value does not depend on where
// in a loop it falls, or on fusion, every form that the vectoriser may call goes through the one widest function.
inline constexpr std::string_view vector_math = R"(
#if defined(__x86_64__) && defined(__AVX2__) && !defined(__clang__)
#define WEFT_VECTOR_MATH
template <class T, int N> struct weft_lanes { typedef T type __attribute__((vector_size(sizeof(T) * N))); };
template <class V, class W, class... P, class... A> static inline V weft_through(W (*f)(P...), A... a) {
  V result;
  for (unsigned at = 0; at < sizeof(V); at += sizeof(W)) {
    const auto widen = [at](const V& v) {
      W w;
      for (unsigned k = 0; k < sizeof(W); k += sizeof(V)) __builtin_memcpy((char*)&w + k, (const char*)&v + at, sizeof(V) < sizeof(W) ? sizeof(V) : sizeof(W));
      return w;
    };
    const W w = f(widen(a)...);
    __builtin_memcpy((char*)&result + at, &w, sizeof(V) < sizeof(W) ? sizeof(V) : sizeof(W));
  }
  return result;
}
#endif
)";

// Softmaxes, sigmoids and Gaussians spend most of their time here, and a call would spill every vector register. The
// argument is reduced by a multiple of log 2, and the power of two is applied in halves, so that each is a normal
// number.
inline constexpr std::string_view inline_exp = R"(#ifdef __FMA__
static inline __attribute__((always_inline)) f32 weft_expf(f32 a) {
  const f32 x = a < -105.f ? 0.f : a > 89.f ? 89.f : a;
  const f32 shifted = __builtin_fmaf(x, 0x1.715476p0f, 0x1.8p23f), n = shifted - 0x1.8p23f;
  const f32 r = __builtin_fmaf(n, -0x1.7f7d1cp-20f, __builtin_fmaf(n, -0x1.62e4p-1f, x));
  f32 p = __builtin_fmaf(r, 1.f / 5040, 1.f / 720);
  p = __builtin_fmaf(p, r, 1.f / 120), p = __builtin_fmaf(p, r, 1.f / 24), p = __builtin_fmaf(p, r, 1.f / 6);
  p = __builtin_fmaf(__builtin_fmaf(__builtin_fmaf(p, r, 0.5f), r, 1.f), r, 1.f);
  const u32 twice_biased = __builtin_bit_cast(u32, shifted) - 0x4b400000u + 254, first = twice_biased >> 1;
  const f32 power = p * __builtin_bit_cast(f32, first << 23) * __builtin_bit_cast(f32, (twice_biased - first) << 23);
  return a < -105.f ? 0.f : power;
}
#else
)";

inline bool has_512_bit_vectors() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512dq");
#else
  return false;
#endif
}

inline int host_vector_bytes() {
#ifdef __x86_64__
  return has_512_bit_vectors() ? 64 : __builtin_cpu_supports("avx") ? 32 : 16;
#else
  return 16;
#endif
}

/// Intel's Skylake cores decode a loop afresh each round if one of its jumps crosses a 32-byte boundary.
inline bool minds_jump_alignment() {
#ifdef __x86_64__
  return __builtin_cpu_is("skylake") || __builtin_cpu_is("skylake-avx512") || __builtin_cpu_is("cascadelake");
#else
  return false;
#endif
}

/// Whether non-temporal stores are known to pay, however few cores make them. They have been timed only on AMD's Zen.
inline bool has_fast_non_temporal_stores() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2");
#else
  return false;
#endif
}

/// Defines weft_NAME as the C library's function, in vector form if glibc has one.
inline std::string math_function(const std::string& name, std::size_t arity, ScalarType type) {
  const std::string_view scalar = name_of(type);
  const auto parameters = [&](std::string_view of) {
    return arity == 1 ? format_text("{} a", of) : format_text("{0} a, {0} b", of);
  };
  const std::string_view arguments = arity == 1 ? "a" : "a, b";
  if (name.starts_with("lgamma")) {
    return format_text(
        "extern \"C\" {0} {1}_r({0}, int*) noexcept;\nstatic inline {0} weft_{1}({0} a) {{ int sign; return {1}_r(a, "
        "&sign); }}\n",
        scalar, name);
  }
  // Under another name, so that the compiler does not evaluate it for constants with a library of its own.
  std::string plain = format_text("extern \"C\" {0} weft_{1}({2}) noexcept __asm__(\"{1}\") __attribute__((const));\n",
                                  scalar, name, parameters(scalar));
  const int lanes = 32 / size_of(type);
  const int widest = has_512_bit_vectors() ? 2 * lanes : lanes;
  const std::string operands(arity, 'v');
  const std::string library = format_text("_ZGV{}N{}{}_{}", widest == lanes ? 'd' : 'e', widest, operands, name);
  static void* const libmvec = ::dlopen("libmvec.so.1", RTLD_NOW | RTLD_GLOBAL);
  if (libmvec == nullptr || ::dlsym(libmvec, library.c_str()) == nullptr) return plain;

  const auto vector = [&](int count) { return format_text("weft_lanes<{}, {}>::type", scalar, count); };
  std::string text =
      format_text("#if defined(WEFT_VECTOR_MATH) && defined({})\nextern \"C\" {} {}({});\n",
                  widest == lanes ? "__AVX2__" : "__AVX512F__", vector(widest), library, parameters(vector(widest)));
  text += format_text("extern \"C\" {0} weft_{1}({2}) noexcept __attribute__((const, simd(\"notinbranch\")));\n",
                      scalar, name, parameters(scalar));
  std::string called = library;
  // glibc takes each lane that underflows through its scalar function, and a masked softmax has many that give 0.
  if (name == "exp") {
    called = "weft_quick_" + name;
    text += format_text(
        "static inline {0} {1}({0} a) {{ const auto is_zero = a < -746; const {0} power = {2}(is_zero ? 0 : a); return "
        "is_zero ? 0 : power; }}\n",
        vector(widest), called, library);
  }
  const auto form = [&](const std::string& symbol, std::string_view of) {
    return format_text(
        "{0} form_{1}({2}) __asm__(\"{1}\");\n{0} form_{1}({2}) {{ return weft_through<{0}>({3}, {4}); }}\n", of,
        symbol, parameters(of), called, arguments);
  };
  text += form("weft_" + name, scalar);
  for (const auto& [isa, count] :
       {std::pair('b', lanes / 2), std::pair('c', lanes), std::pair('d', lanes), std::pair('e', lanes * 2)}) {
    const std::string definition = form(format_text("_ZGV{}N{}{}_weft_{}", isa, count, operands, name), vector(count));
    text += isa == 'e' ? "#ifdef __AVX512F__\n" + definition + "#endif\n" : definition;
  }
  return text + "#else\n" + plain + "#endif\n";
}

/// One source file for the kernels of `text`.
inline std::string print_host(const KernelText& text) {
  std::string source = print_prelude(text.body, Dialect::host) + R"text(extern "C" long clock() noexcept;
#ifdef __clang__
#define WEFT_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define WEFT_INDEPENDENT _Pragma("GCC ivdep")
#endif
)text";
  if (!text.math.empty()) source += vector_math;
  for (const auto& [name, arity, type] : text.math) {
    source += name == "expf" ? std::string(inline_exp) + math_function(name, arity, type) + "#endif\n"
                             : math_function(name, arity, type);
  }
  return source + text.body;
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
