// Holds our declarations of the driver, NVRTC, cuBLAS, cuFFT and cuSOLVER against the toolkit's headers. All but the
// handles of the default streams are checked while it compiles.
#include <cublas_v2.h>
#include <cuda.h>
#include <cufftXt.h>
#include <cusolverDn.h>
#include <nvrtc.h>

#include <type_traits>

#include "weft/backends/cuda/nvrtc.hpp"
#include "weft/libraries/cufft.hpp"
#include "weft/libraries/cusolver.hpp"
#include "weft/libraries/gemm.hpp"

namespace {

template <class T>
struct Same {
  using Type = T;
};

/// A type as we declare it: an enumeration is an int, and a handle is a void pointer.
template <class T>
struct Ours {
  using Type = std::conditional_t<std::is_enum_v<T> && sizeof(T) == sizeof(int), int, T>;
};
template <class T>
struct Ours<T*> {
  using Type = std::conditional_t<std::is_class_v<T>, void,
                                  typename std::conditional_t<std::is_pointer_v<T>, Ours<T>, Same<T>>::Type>*;
};

using weft::detail::cuda::KernelNode;
template <>
struct Ours<const CUDA_KERNEL_NODE_PARAMS*> {
  using Type = const KernelNode*;
};
using weft::detail::cuda::MemcpyNode;
using weft::detail::cuda::MemsetNode;
template <>
struct Ours<const CUDA_MEMSET_NODE_PARAMS*> {
  using Type = const MemsetNode*;
};
template <>
struct Ours<const CUDA_MEMCPY3D*> {
  using Type = const MemcpyNode*;
};
template <>
struct Ours<CUstreamCaptureStatus*> {
  using Type = int*;
};
template <>
struct Ours<const CUgraphNode*> {
  using Type = void* const*;
};
template <>
struct Ours<CUpointer_attribute*> {
  using Type = int*;
};

#define WEFT_CHECK_MEMBER(ours, theirs) \
  static_assert(offsetof(KernelNode, ours) == offsetof(CUDA_KERNEL_NODE_PARAMS, theirs), #theirs)
static_assert(sizeof(KernelNode) == sizeof(CUDA_KERNEL_NODE_PARAMS) && sizeof(CUpointer_attribute) == sizeof(int));
WEFT_CHECK_MEMBER(function, func);
WEFT_CHECK_MEMBER(grid, gridDimX);
WEFT_CHECK_MEMBER(block, blockDimX);
WEFT_CHECK_MEMBER(shared_bytes, sharedMemBytes);
WEFT_CHECK_MEMBER(arguments, kernelParams);
WEFT_CHECK_MEMBER(extra, extra);
WEFT_CHECK_MEMBER(library_kernel, kern);
WEFT_CHECK_MEMBER(context, ctx);

static_assert(sizeof(MemsetNode) == sizeof(CUDA_MEMSET_NODE_PARAMS) &&
              offsetof(MemsetNode, value) == offsetof(CUDA_MEMSET_NODE_PARAMS, value) &&
              offsetof(MemsetNode, element_bytes) == offsetof(CUDA_MEMSET_NODE_PARAMS, elementSize) &&
              offsetof(MemsetNode, width) == offsetof(CUDA_MEMSET_NODE_PARAMS, width));
static_assert(sizeof(MemcpyNode) == sizeof(CUDA_MEMCPY3D) && sizeof(CUstreamCaptureStatus) == sizeof(int) &&
              offsetof(MemcpyNode, from.memory_type) == offsetof(CUDA_MEMCPY3D, srcMemoryType) &&
              offsetof(MemcpyNode, from.address) == offsetof(CUDA_MEMCPY3D, srcDevice) &&
              offsetof(MemcpyNode, to.memory_type) == offsetof(CUDA_MEMCPY3D, dstMemoryType) &&
              offsetof(MemcpyNode, to.address) == offsetof(CUDA_MEMCPY3D, dstDevice) &&
              offsetof(MemcpyNode, bytes) == offsetof(CUDA_MEMCPY3D, WidthInBytes));

template <class R, class... P>
auto as_ours(R (*)(P...)) -> typename Ours<R>::Type (*)(typename Ours<P>::Type...);

#define WEFT_SPELL(name) #name
#define WEFT_EXPANDED(name) WEFT_SPELL(name)

// A name that the header maps to another would have been loaded at an older ABI.
#define WEFT_CHECK_FUNCTION(name, ...)                                                 \
  static_assert(std::is_same_v<decltype(as_ours(name)), int (*)(__VA_ARGS__)>, #name); \
  static_assert(std::string_view(#name) == WEFT_EXPANDED(name), #name);
WEFT_DRIVER_FUNCTIONS(WEFT_CHECK_FUNCTION)
WEFT_NVRTC_FUNCTIONS(WEFT_CHECK_FUNCTION)
WEFT_CUBLAS_FUNCTIONS(WEFT_CHECK_FUNCTION)
static_assert(CUBLAS_OP_N == 0 && CUBLAS_POINTER_MODE_HOST == 0 && CUBLAS_DEFAULT_MATH == 0);
static_assert(weft::detail::cuda::blas_full_precision_sums == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
static_assert(weft::detail::cuda::blas_not_initialized == CUBLAS_STATUS_NOT_INITIALIZED &&
              weft::detail::cuda::blas_allocation_failed == CUBLAS_STATUS_ALLOC_FAILED);

WEFT_CUFFT_FUNCTIONS(WEFT_CHECK_FUNCTION)
WEFT_CUSOLVER_FUNCTIONS(WEFT_CHECK_FUNCTION)

namespace ours = weft::detail::cuda;
using weft::detail::FourierKind;
using weft::detail::ScalarType;

// C++ has a second overload, which takes the type of the sums as a cudaDataType.
constexpr cublasStatus_t (*gemm)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                                 const void*, cudaDataType, int, long long, const void*, cudaDataType, int, long long,
                                 const void*, void*, cudaDataType, int, long long, int, cublasComputeType_t,
                                 cublasGemmAlgo_t) = cublasGemmStridedBatchedEx;
static_assert(std::is_same_v<decltype(as_ours(gemm)), decltype(ours::GemmEntry::call)>);
static_assert(CUBLAS_OP_T == 1 && CUBLAS_COMPUTE_32F == ours::blas_compute_f32 &&
              CUBLAS_COMPUTE_64F == ours::blas_compute_f64 && CUBLAS_GEMM_DEFAULT == ours::blas_default_algorithm);
static_assert(CUDA_R_32F == ours::data_type(ScalarType::f32) && CUDA_R_64F == ours::data_type(ScalarType::f64) &&
              CUDA_R_16F == ours::data_type(ScalarType::f16) && CUDA_R_16BF == ours::data_type(ScalarType::bf16));
static_assert(CUFFT_ALLOC_FAILED == ours::fft_allocation_failed && CUFFT_FORWARD == ours::fft_forward &&
              CUFFT_INVERSE == ours::fft_inverse);
static_assert(CUFFT_C2C == ours::fft_type(FourierKind::inverse, ScalarType::f32) &&
              CUFFT_R2C == ours::fft_type(FourierKind::from_real, ScalarType::f32) &&
              CUFFT_Z2D == ours::fft_type(FourierKind::to_real, ScalarType::f64));

// One declaration serves all four types of a routine, so each pointer is a void pointer.
template <class R, class... P>
auto as_untyped(R (*)(P...)) -> ours::Entry<std::conditional_t<std::is_pointer_v<P>, void*, typename Ours<P>::Type>...>;

#define WEFT_CHECK_ROUTINE(name, Signature)                                   \
  static_assert(std::is_same_v<decltype(as_untyped(name)), ours::Signature>); \
  static_assert(std::is_same_v<decltype(as_untyped(name##_bufferSize)), ours::Signature##Query>);
#define WEFT_CHECK_ROUTINES(T, orgqr, syevd)      \
  WEFT_CHECK_ROUTINE(cusolverDn##T##potrf, Potrf) \
  WEFT_CHECK_ROUTINE(cusolverDn##T##getrf, Getrf) \
  WEFT_CHECK_ROUTINE(cusolverDn##T##geqrf, Geqrf) \
  WEFT_CHECK_ROUTINE(cusolverDn##T##orgqr, Orgqr) \
  WEFT_CHECK_ROUTINE(cusolverDn##T##syevd, Syevd) \
  WEFT_CHECK_ROUTINE(cusolverDn##T##gesvd, Gesvd) \
  static_assert(std::is_same_v<decltype(as_untyped(cublas##T##trsm_v2)), ours::Trsm>);
WEFT_CHECK_ROUTINES(S, orgqr, syevd)
WEFT_CHECK_ROUTINES(D, orgqr, syevd)
WEFT_CHECK_ROUTINES(C, ungqr, heevd)
WEFT_CHECK_ROUTINES(Z, ungqr, heevd)
static_assert(CUSOLVER_STATUS_ALLOC_FAILED == ours::solver_allocation_failed &&
              CUSOLVER_EIG_MODE_VECTOR == ours::solver_with_vectors && CUSOLVER_EIG_MODE_NOVECTOR == 0);
static_assert(CUBLAS_FILL_MODE_LOWER == ours::blas_lower && CUBLAS_FILL_MODE_UPPER == ours::blas_upper &&
              CUBLAS_SIDE_RIGHT == ours::blas_right && CUBLAS_DIAG_NON_UNIT == 0 && CUBLAS_DIAG_UNIT == 1);

#define WEFT_CHECK_CONSTANT(ours, theirs, value) static_assert(weft::detail::cuda::ours == (theirs), #theirs);
WEFT_DRIVER_CONSTANTS(WEFT_CHECK_CONSTANT)

using weft::detail::cuda::is_sticky;
static_assert(is_sticky(CUDA_ERROR_ILLEGAL_ADDRESS) && is_sticky(CUDA_ERROR_LAUNCH_TIMEOUT) &&
              is_sticky(CUDA_ERROR_ASSERT) && is_sticky(CUDA_ERROR_MISALIGNED_ADDRESS) &&
              is_sticky(CUDA_ERROR_LAUNCH_FAILED));
static_assert(!is_sticky(CUDA_ERROR_OUT_OF_MEMORY) && !is_sticky(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES));

}  // namespace

int main() {
  const bool same = reinterpret_cast<std::uintptr_t>(CU_STREAM_LEGACY) == weft::detail::cuda::legacy_stream &&
                    reinterpret_cast<std::uintptr_t>(CU_STREAM_PER_THREAD) == weft::detail::cuda::per_thread_stream;
  return same ? 0 : 1;
}
