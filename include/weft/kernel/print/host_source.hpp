// The whole source file for kernels on the host.
#pragma once

#include <dlfcn.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <string>

#include "weft/kernel/print/print.hpp"
#include "weft/kernel/print/vector_prelude.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

// Softmaxes, sigmoids and Gaussians spend most of their time here, and a call would spill every vector register. The
// argument is reduced by a multiple of log 2, and the power of two is applied in halves, so that each is a normal
// number. Masked scores come in long runs, which take the early exit.
inline constexpr std::string_view inline_exp = R"(#if WEFT_X86 >= 32 && __FMA__
WEFT_INLINE vf32 weft_each_expf(vf32 a) {
  constexpr vf32 zero{};
  if (!weft_v_any(~(a < -105.f))) return zero;
  const vf32 x = a < -105.f ? zero : a > 89.f ? 89.f - zero : a;
  const vf32 shifted = weft_v_fma(x, 0x1.715476p0f - zero, 0x1.8p23f - zero), n = shifted - 0x1.8p23f;
  const vf32 r = weft_v_fma(n, -0x1.7f7d1cp-20f - zero, weft_v_fma(n, -0x1.62e4p-1f - zero, x));
  vf32 p = weft_v_fma(r, 1.f / 5040 - zero, 1.f / 720 - zero);
  p = weft_v_fma(p, r, 1.f / 120 - zero), p = weft_v_fma(p, r, 1.f / 24 - zero), p = weft_v_fma(p, r, 1.f / 6 - zero);
  p = weft_v_fma(weft_v_fma(weft_v_fma(p, r, 0.5f - zero), r, 1.f - zero), r, 1.f - zero);
  const vu32 twice_biased = (vu32)shifted - 0x4b400000u + 254, first = twice_biased >> 1;
  const vf32 power = p * (vf32)(first << 23) * (vf32)((twice_biased - first) << 23);
  return a < -105.f ? zero : power;
}
WEFT_INLINE f32 weft_expf(f32 a) { return weft_each_expf(a - vf32{})[0]; }
#else
)";

inline int host_vector_bytes() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512dq") ? 64 : __builtin_cpu_supports("avx2") ? 32 : 16;
#else
  return 16;
#endif
}

inline bool has_byte_products() {
#ifdef __x86_64__
  unsigned words[4]{};
  constexpr unsigned avx_vnni = 1U << 4;
  __get_cpuid_count(7, 1, &words[0], &words[1], &words[2], &words[3]);
  return __builtin_cpu_supports("avx512vnni") || (words[0] & avx_vnni) != 0;
#else
  return false;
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

/// Defines weft_NAME as the C library's function, and weft_each_NAME as that of each lane. glibc's vector and scalar
/// functions differ in their last bits. So that an element's value depends neither on its loop nor on fusion, both go
/// through the vector function if there is one.
inline std::string math_function(const MathFunction& function, int vector_bytes) {
  const std::string& name = function.name;
  const std::size_t arity = function.arity;
  const ScalarType type = function.type;
  const std::string_view scalar = name_of(type);
  const std::string vector = format_text("v{}", scalar);
  const auto both = [&](FormatString<2> each, std::string_view of) {
    return format_text(each, "a", of) + (arity == 1 ? "" : ", " + format_text(each, "b", of));
  };
  const auto define = [&](const char* prefix, std::string_view of, const std::string& result) {
    return format_text("WEFT_INLINE {} weft_{}{}({}) {{ return {}; }}\n", of, prefix, name, both("{1} {0}", of),
                       result);
  };
  // Under another name, so that the compiler does not evaluate it for constants with a library of its own.
  const auto declare = [&](std::string_view of, const char* prefix, const std::string& symbol) {
    return format_text("extern \"C\" {} weft_{}{}({}) noexcept __asm__(\"{}\") __attribute__((const));\n", of, prefix,
                       name, both("{1} {0}", of), symbol);
  };
  std::string plain = name.starts_with("lgamma")
                          ? format_text("extern \"C\" {0} {1}_r({0}, int*) noexcept;\n", scalar, name) +
                                define("", scalar, format_text("({{ int sign; {}_r(a, &sign); }})", name))
                          : declare(scalar, "", name);
  plain += define("each_", vector, format_text("WEFT_EACH({}, weft_{}({}))", vector, name, both("{0}{1}", "[k]")));

  const std::string library = format_text("_ZGV{}N{}{}_{}",
                                          vector_bytes == 64   ? 'e'
                                          : vector_bytes == 32 ? 'd'
                                                               : 'b',
                                          vector_bytes / size_of(type), std::string(arity, 'v'), name);
  static void* const libmvec = ::dlopen("libmvec.so.1", RTLD_NOW | RTLD_GLOBAL);
  if (libmvec == nullptr || ::dlsym(libmvec, library.c_str()) == nullptr) return plain;
  // glibc takes each lane that underflows through its scalar function, and a masked softmax has many that give 0.
  const std::string call = name == "exp" ? "a < -746 ? vf64{} : weft_glibc_exp(a < -746 ? vf64{} : a)"
                                         : format_text("weft_glibc_{}({})", name, both("{0}{1}", ""));
  return format_text(
      "#if WEFT_X86\n{}{}{}#else\n{}#endif\n", declare(vector, "glibc_", library), define("each_", vector, call),
      define("", scalar, format_text("weft_each_{}({})[0]", name, both("{0} - {1}{{}}", vector))), plain);
}

/// The namespace for registers of `bytes`. It has the helpers that `bodies` and `math` call, and then `math`.
inline std::string vector_namespace(int bytes, const std::string& bodies, const std::string& math) {
  std::string all;
  std::string evens;
  for (int lane = 0; lane != bytes / 4; ++lane) {
    all += format_text("{}{}", lane == 0 ? "" : ", ", lane);
    evens += format_text("{}{}", lane == 0 ? "" : ", ", 2 * lane);
  }
  std::string text =
      format_text("#define WEFT_BYTES {0}\n#define WEFT_ALL {1}\n#define WEFT_EVENS {2}\n{3}namespace weft_{0} {{\n",
                  bytes, all, evens, vector_target);
  for (const char* const type : {"i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64"})
    text += format_text(
        "typedef {0} v{0} __attribute__((vector_size({1}))), uv{0} __attribute__((vector_size({1}), aligned(1)));\n",
        type, bytes);
  return text + helpers_for(bodies + math, vector_helpers, Dialect::host) + math +
         "}\n#undef WEFT_BYTES\n#undef WEFT_ALL\n#undef WEFT_EVENS\n";
}

/// One source file for the kernels of `text`, which were printed for `vector_bytes`.
inline std::string print_host(const KernelText& text, int vector_bytes) {
  std::string math;
  std::string scalar_math;
  for (const MathFunction& function : text.math) {
    const std::string definition = math_function(function, vector_bytes);
    math += function.name == "expf" ? std::string(inline_exp) + definition + "#endif\n" : definition;
    scalar_math += format_text("using weft_{}::weft_{};\n", vector_bytes, function.name);
  }
  std::string vectors;
  for (int bytes = 16; bytes <= vector_bytes; bytes *= 2) {
    const bool has_math = bytes == vector_bytes && !math.empty();
    if (has_math || text.body.find(format_text("namespace weft_{};", bytes)) != std::string::npos)
      vectors += vector_namespace(bytes, text.body, has_math ? math : "");
  }
  if (!vectors.empty()) vectors.insert(0, vector_macros);
  return print_prelude(vectors + text.body, Dialect::host) + "extern \"C\" long clock() noexcept;\n" + vectors +
         scalar_math + text.body;
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
