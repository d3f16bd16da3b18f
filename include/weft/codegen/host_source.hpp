// The whole source file for kernels on the host.
#pragma once

#include <dlfcn.h>

#include <string>

#include "weft/codegen/print.hpp"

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
  if (name == "exp" || name == "expf") {
    called = "weft_quick_" + name;
    text += format_text(
        "static inline {0} {1}({0} a) {{ const auto is_zero = a < {2}; const {0} power = {3}(is_zero ? 0 : a); return "
        "is_zero ? 0 : power; }}\n",
        vector(widest), called, type == ScalarType::f32 ? -105 : -746, library);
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
  for (const auto& [name, arity, type] : text.math) source += math_function(name, arity, type);
  return source + text.body;
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
