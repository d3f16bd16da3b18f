// A stand-in for cuBLAS: column-major products, queued on the handle's stream.
#include "driver_double/state.hpp"

using namespace driver_double;

namespace {

template <class T>
int gemm(void* handle, int transposed, int m, int n, int k, T alpha, const T* a, int lda, const T* b, int ldb, T beta,
         T* c, int ldc) {
  return api(in_context, [&] {
    if (transposed != 0 || beta != 0 || lda < m || ldb < k || ldc < m) violation("a product has bad arguments");
    const auto block = [](const T* matrix, int count) {
      return device_block(reinterpret_cast<Pointer>(matrix), sizeof(T) * static_cast<std::size_t>(count));
    };
    ++state().products;
    enqueue(find(state().blas_handles, handle)->stream,
            [=, held = std::array{block(a, lda * k), block(b, ldb * n), block(c, ldc * n)}] {
              for (int cell = 0; cell != m * n; ++cell) {
                T total = 0;
                for (int i = 0; i != k; ++i) total += a[cell % m + i * lda] * b[i + cell / m * ldb];
                c[cell % m + cell / m * ldc] = alpha * total;
              }
            });
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cublasCreate_v2(void** handle) {
  return api(in_context, [&] { return has_room_for(object_bytes) ? (*handle = add(state().blas_handles, {}), 0) : 3; });
}
int cublasDestroy_v2(void* handle) {
  return api(cleanup, [&] { remove(state().blas_handles, handle); });
}
int cublasSetStream_v2(void* handle, void* stream) {
  return api(in_context, [&] { find(state().blas_handles, handle)->stream = stream; });
}
int cublasSetPointerMode_v2(void* handle, int /*mode*/) {
  return api(in_context, [&] { find(state().blas_handles, handle); });
}
int cublasSetMathMode(void* handle, int mode) { return cublasSetPointerMode_v2(handle, mode); }

int cublasSgemm_v2(void* handle, int op_a, int op_b, int m, int n, int k, const float* alpha, const float* a, int lda,
                   const float* b, int ldb, const float* beta, float* c, int ldc) {
  return gemm(handle, op_a | op_b, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc);
}
int cublasDgemm_v2(void* handle, int op_a, int op_b, int m, int n, int k, const double* alpha, const double* a, int lda,
                   const double* b, int ldb, const double* beta, double* c, int ldc) {
  return gemm(handle, op_a | op_b, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
