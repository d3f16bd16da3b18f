// Lets the host's compiler build a printed CUDA kernel. It includes nothing, so that it compiles quickly, and it offers
// only what NVRTC does, under the same types. A kernel that follows it ends with DOUBLE_ENTRY(name).
#pragma once

// NOLINTBEGIN: the names are CUDA's
struct DoubleThread {
  struct {
    unsigned x;
  } thread, block, blocks;
  int (*barrier)(int test);
  void (*yield)();
  /// Gives `value` to the warp, waits for the lanes of `mask`, and returns all 32 and then the mask of those that came.
  const unsigned long long* (*exchange)(unsigned mask, unsigned long long value);
};

struct DoubleKernel {
  void (*run)(DoubleThread*, void** arguments);
  int count;
  const int* sizes;  // negative for a pointer: minus the alignment of what it points to
};

#ifdef DOUBLE_KERNEL
static DoubleThread* now;

#define __global__
#define __device__ static
#define __forceinline__ inline
#define __noinline__
#ifdef DOUBLE_DYNAMIC_SHARED
#define __shared__
alignas(16) char shared[DOUBLE_DYNAMIC_SHARED];
#else
#define __shared__ static
#endif
#define __align__(n) __attribute__((aligned(n)))
#define __launch_bounds__(...)
#define threadIdx (now->thread)
#define blockIdx (now->block)
#define gridDim (now->blocks)
#define memcpy __builtin_memcpy

#define MATH_1(name)                        \
  extern "C" float name##f(float) noexcept; \
  extern "C" double name(double) noexcept;
#define MATH_2(name)                               \
  extern "C" float name##f(float, float) noexcept; \
  extern "C" double name(double, double) noexcept;
// clang-format off
MATH_1(fabs) MATH_1(sqrt) MATH_1(floor) MATH_1(ceil) MATH_1(trunc) MATH_1(round) MATH_1(rint) MATH_1(logb)
MATH_1(exp) MATH_1(exp2) MATH_1(expm1) MATH_1(cbrt) MATH_1(exp10) MATH_1(log) MATH_1(log2) MATH_1(log10) MATH_1(log1p)
MATH_1(sin) MATH_1(cos) MATH_1(tan) MATH_1(asin) MATH_1(acos) MATH_1(atan) MATH_1(sinh) MATH_1(cosh) MATH_1(tanh)
MATH_1(asinh) MATH_1(acosh) MATH_1(atanh) MATH_1(erf) MATH_1(erfc) MATH_1(tgamma) MATH_1(lgamma)
MATH_2(fmod) MATH_2(copysign) MATH_2(remainder) MATH_2(fdim) MATH_2(pow) MATH_2(atan2) MATH_2(hypot)
// clang-format on
#define fmaf __builtin_fmaf
#define fma __builtin_fma
#define ldexpf __builtin_ldexpf
#define ldexp __builtin_ldexp
#define ilogbf __builtin_ilogbf
#define ilogb __builtin_ilogb

    // As the GPU's min and max instructions: NaN is skipped, and -0 is below +0.
    template <class T>
    static T double_min(T a, T b) {
  return a == b ? (__builtin_signbit(a) ? a : b) : a < b || b != b ? a : b;
}
#define fminf(a, b) double_min<float>(a, b)
#define fmin(a, b) double_min<double>(a, b)
#define fmaxf(a, b) (-double_min<float>(-a, -b))
#define fmax(a, b) (-double_min<double>(-a, -b))

static inline int __popc(unsigned a) { return __builtin_popcount(a); }
static inline int __popcll(unsigned long long a) { return __builtin_popcountll(a); }
static inline int __clz(int a) { return a ? __builtin_clz(a) : 32; }
static inline int __clzll(long long a) { return a ? __builtin_clzll(a) : 64; }
static inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

static inline int __ffs(int a) { return __builtin_ffs(a); }
static inline unsigned long long __brevll(unsigned long long a) {
  unsigned long long result = 0;
  for (int k = 0; k != 64; ++k, a >>= 1) result = result << 1 | (a & 1);
  return result;
}
static inline unsigned __brev(unsigned a) { return __brevll(a) >> 32; }
static inline float rsqrtf(float a) { return 1 / sqrtf(a); }
static inline double rsqrt(double a) { return 1 / sqrt(a); }
static inline float __fdividef(float a, float b) { return fabsf(b) > 0x1p126f ? a * copysignf(0, b) : a / b; }
static inline long long clock64() {
  static long long cycles;
  return ++cycles;
}

static inline void __syncthreads() { now->barrier(0); }
static inline int __syncthreads_count(int test) { return now->barrier(test != 0); }
static inline void __syncwarp(unsigned mask) { now->exchange(mask, 0); }
static inline unsigned __activemask() { return 1u << threadIdx.x % 32; }
static inline void __threadfence() {}
static inline void __threadfence_block() {}
static inline void __threadfence_system() {}
static inline void __nanosleep(unsigned) { now->yield(); }

template <class T>
static T double_shuffle(unsigned mask, T value, unsigned source) {
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  const unsigned long long* all = now->exchange(mask, bits);
  if (source < 32) memcpy(&value, all + source, sizeof value);
  return value;
}
#define __shfl_sync(mask, value, lane) double_shuffle(mask, value, (lane) % 32)
#define __shfl_up_sync(mask, value, distance) double_shuffle(mask, value, threadIdx.x % 32 - (distance))
#define __shfl_down_sync(mask, value, distance) double_shuffle(mask, value, threadIdx.x % 32 + (distance))

#define __shfl_xor_sync(mask, value, bits) double_shuffle(mask, value, threadIdx.x % 32 ^ (bits))

static inline unsigned double_holding(const unsigned long long* all, unsigned long long value) {
  unsigned lanes = 0;
  for (int lane = 0; lane != 32; ++lane) lanes |= (unsigned)(all[lane] == value) << lane;
  return lanes & all[32];
}
static inline unsigned __ballot_sync(unsigned mask, int test) {
  return double_holding(now->exchange(mask, test != 0), 1);
}
static inline unsigned __match_any_sync(unsigned mask, unsigned long long value) {
  return double_holding(now->exchange(mask, value), value);
}

// Another thread may run between a read and the atomic that depends on it.
#define ATOMIC(name, result)            \
  template <class T>                    \
  static T name(T* p, T b, T c = T()) { \
    now->yield();                       \
    const T a = *p;                     \
    *p = result;                        \
    return a;                           \
  }
template <class T>
static T double_flushed(T a) {
  return sizeof a == 4 && T(0.5) != 0 && a < T(0x1p-126) && a > -T(0x1p-126) ? T(0) : a;
}
ATOMIC(atomicAdd, double_flushed<T>(double_flushed(a) + double_flushed(b)))
ATOMIC(atomicMin, a < b ? a : b)
ATOMIC(atomicMax, a < b ? b : a)
ATOMIC(atomicAnd, a& b)
ATOMIC(atomicOr, a | b)
ATOMIC(atomicXor, a ^ b)
ATOMIC(atomicExch, b)
ATOMIC(atomicInc, a >= b ? 0 : a + 1)
ATOMIC(atomicDec, a == 0 || a > b ? b : a - 1)
ATOMIC(atomicCAS, a == b ? c : a)

template <class T>
constexpr int double_size = sizeof(T);
template <class T>
constexpr int double_size<T*> = -(int)alignof(T);

template <class... A>
static DoubleKernel double_describe(void (*kernel)(A...)) {
  static void (*const function)(A...) = kernel;
  static const int sizes[] = {double_size<A>..., 0};
  struct Call {
    Call(A... arguments) { function(arguments...); }  // braces evaluate from left to right
  };
  return {[](DoubleThread* thread, void** arguments) {
            now = thread;
            Call{*(A*)*arguments++...};
          },
          sizeof...(A), sizes};
}
#define DOUBLE_ENTRY(name) \
  extern "C" DoubleKernel describe_##name() { return double_describe(name); }
#endif
// NOLINTEND
