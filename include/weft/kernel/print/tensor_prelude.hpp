// The helper functions that feed and use tensor cores. They may call those of `prelude.hpp`, whose rules they follow.
#pragma once

#include "weft/kernel/print/prelude.hpp"

namespace weft::inline WEFT_ABI::detail {

inline constexpr std::array tensor_helpers{
    Helper{"weft_start_copy", R"(template <class T> WEFT_INLINE void weft_start_copy(T* to, const T* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"((u32)__cvta_generic_to_shared(to)), "l"(__cvta_generic_to_global(from)) : "memory");
#else
  *(weft_vector<u32, 4>*)to = *(const weft_vector<u32, 4>*)from;
#endif
}
WEFT_INLINE void weft_finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" : : : "memory");
#endif
}
)"},
    Helper{"weft_load_matrices",
           R"(template <int Transposes> WEFT_INLINE weft_vector<u32, 4> weft_load_matrices(const void* p) {
  weft_vector<u32, 4> words;
#if __CUDA_ARCH__ >= 750
#define WEFT_LDMATRIX(how) asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]), "=r"(words.at[3]) : "r"((u32)__cvta_generic_to_shared(p)) : "memory")
  if (Transposes) WEFT_LDMATRIX(".trans"); else WEFT_LDMATRIX("");
#else
  for (u32 lane = threadIdx.x % 32, k = 0; k != 4; ++k) {
    const auto half = [&](u32 row, u32 column) -> u32 { return ((const weft_vector<u16, 8>*)__shfl_sync(~0u, (u64)p, 8 * k + row))->at[column]; };
    words.at[k] = 0;
    for (u32 next = 0; next != 2; ++next) words.at[k] |= (Transposes ? half(lane % 4 * 2 + next, lane / 4) : half(lane / 4, lane % 4 * 2 + next)) << 16 * next;
  }
  __syncwarp(~0u);
#endif
  return words;
}
)"},
    // It defines a product of matrices, given `dot` for the factors in the words x and y.
    Helper{"WEFT_MMA", R"(#if __CUDA_ARCH__ >= 800
#define WEFT_MMA(name, T, kind, form, dot) WEFT_INLINE weft_vector<T, 4> name(u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, T c0, T c1, T c2, T c3) { \
  asm volatile("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : kind(c0), kind(c1), kind(c2), kind(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1)); \
  return {{c0, c1, c2, c3}}; \
}
#else
#define WEFT_MMA(name, T, kind, form, dot) __device__ __noinline__ weft_vector<T, 4> name(u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, T c0, T c1, T c2, T c3) { \
  const auto of_words = [](u32 x, u32 y) -> T { return dot; }; \
  const auto of_pairs = [&](u64 x, u64 y) { return of_words((u32)x, (u32)y) + of_words(x >> 32, y >> 32); }; \
  for (u32 lane = threadIdx.x % 32, k = 0; k != 4; ++k) { \
    const u64 upper = __shfl_sync(~0u, (u64)a2 << 32 | a0, lane / 4 * 4 + k), lower = __shfl_sync(~0u, (u64)a3 << 32 | a1, lane / 4 * 4 + k); \
    const u64 even = __shfl_sync(~0u, (u64)b1 << 32 | b0, lane % 4 * 8 + k), odd = __shfl_sync(~0u, (u64)b1 << 32 | b0, lane % 4 * 8 + 4 + k); \
    c0 += of_pairs(upper, even), c1 += of_pairs(upper, odd), c2 += of_pairs(lower, even), c3 += of_pairs(lower, odd); \
  } \
  return {{c0, c1, c2, c3}}; \
}
#endif
)"},
    Helper{
        "weft_multiply_f16_f16",
        R"(WEFT_MMA(weft_multiply_f16_f16, f32, "+f", "m16n8k16.row.col.f32.f16.f16.f32", weft_from_f16(x) * weft_from_f16(y) + weft_from_f16(x >> 16) * weft_from_f16(y >> 16))
)"},
    Helper{
        "weft_multiply_bf16_bf16",
        R"(WEFT_MMA(weft_multiply_bf16_bf16, f32, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32", weft_from_bf16(x) * weft_from_bf16(y) + weft_from_bf16(x >> 16) * weft_from_bf16(y >> 16))
)"},
    Helper{
        "WEFT_BYTE_MMA",
        R"(#define WEFT_BYTE_MMA(A, B, types) WEFT_MMA(weft_multiply_##A##_##B, i32, "+r", "m16n8k32.row.col.s32." types ".s32", A(x) * B(y) + A(x >> 8) * B(y >> 8) + A(x >> 16) * B(y >> 16) + A(x >> 24) * B(y >> 24))
)"},
    Helper{"weft_multiply_i8_i8", "WEFT_BYTE_MMA(i8, i8, \"s8.s8\")\n"},
    Helper{"weft_multiply_i8_u8", "WEFT_BYTE_MMA(i8, u8, \"s8.u8\")\n"},
    Helper{"weft_multiply_u8_i8", "WEFT_BYTE_MMA(u8, i8, \"u8.s8\")\n"},
    Helper{"weft_multiply_u8_u8", "WEFT_BYTE_MMA(u8, u8, \"u8.u8\")\n"},
};

}  // namespace weft::inline WEFT_ABI::detail
