// A stand-in for cuBLAS: column-major products, queued on the handle's stream.
#include "driver_double/state.hpp"
#include "weft/core/arithmetic.hpp"

using namespace driver_double;

namespace {

/// Column-major, with its rows or its columns `leading` elements apart.
struct Matrix {
  const void* memory;
  weft::detail::ScalarType type;
  bool is_transposed;
  int rows, columns, leading;
  long long stride;

  [[nodiscard]] std::int64_t position(int batch, int row, int column) const {
    return batch * stride +
           (is_transposed ? column + std::int64_t{row} * leading : row + std::int64_t{column} * leading);
  }

  [[nodiscard]] bool has_interleaved_batches() const {
    return stride != 0 && stride <= position(0, rows - 1, columns - 1);
  }

  [[nodiscard]] auto hold(int batches) const {
    if (leading < (is_transposed ? columns : rows)) violation("a product has a leading dimension that is too small");
    return device_block(reinterpret_cast<Pointer>(memory),
                        static_cast<std::size_t>((position(batches - 1, rows - 1, columns - 1) + 1) * size_of(type)));
  }

  [[nodiscard]] std::size_t bytes(int batches) const {
    return static_cast<std::size_t>(std::int64_t{stride == 0 ? 1 : batches} * rows * columns * size_of(type));
  }

  [[nodiscard]] double at(int batch, int row, int column) const {
    return to_double(type, load_scalar(type, static_cast<const std::byte*>(memory), position(batch, row, column)));
  }
};

void multiply(int batches, double alpha, const Matrix& a, const Matrix& b, const Matrix& c) {
  for (int batch = 0; batch != batches; ++batch) {
    for (int cell = 0; cell != c.rows * c.columns; ++cell) {
      double total = 0;
      for (int k = 0; k != a.columns; ++k) total += a.at(batch, cell % c.rows, k) * b.at(batch, k, cell / c.rows);
      // A 16-bit result is rounded from the sum in float.
      const double sum = size_of(c.type) == 2 ? static_cast<float>(alpha * total) : alpha * total;
      store_scalar(c.type, static_cast<std::byte*>(const_cast<void*>(c.memory)),
                   c.position(batch, cell % c.rows, cell / c.rows),
                   convert_scalar(c.type, weft::detail::ScalarType::f64, weft::detail::to_bits(sum)));
    }
  }
}

int gemm(void* handle, int batches, double alpha, const Matrix& a, const Matrix& b, double beta, const Matrix& c) {
  return api(in_context, [&] {
    const BlasHandle& settings = *find(state().blas_handles, handle);
    if (!libraries_serve_device()) return 8;
    if (beta != 0 || a.type != b.type || std::min({batches, a.rows, a.columns, b.columns}) < 1)
      violation("a product has bad arguments");
    if (batches > 1 && (a.has_interleaved_batches() || b.has_interleaved_batches()))
      violation("the batches of an operand overlap, and cuBLAS may then read out of bounds");
    if (size_of(c.type) == 2 && (settings.math_mode & 16) == 0)
      violation("a product may round its partial sums to 16 bits");
    const Command product{Command::Kind::product, a.bytes(batches) + b.bytes(batches) + c.bytes(batches),
                          2.0 * batches * c.rows * c.columns * a.columns, static_cast<std::size_t>(size_of(a.type)),
                          fmt::format("{}x{}x{}x{}", batches, c.columns, a.columns, c.rows)};
    const Enqueue launch = [=, workspace = settings.workspace](void* stream) {
      ++state().products;
      const std::array held{a.hold(batches), b.hold(batches), c.hold(batches),
                            workspace != 0 ? device_block(workspace, 1) : nullptr};
      enqueue(stream, product, [=, kept = held] { multiply(batches, alpha, a, b, c); });
    };
    if (const std::shared_ptr<Graph> graph = find_stream(settings.stream)->capture) {
      // With no workspace of the caller's, it allocates one in the graph.
      graph->nodes.push_back({settings.workspace != 0 ? GraphNode::Kind::kernel : GraphNode::Kind::allocation, launch});
    } else {
      launch(settings.stream);
    }
    return 0;
  });
}

weft::detail::ScalarType type_of(int data_type) {
  using enum weft::detail::ScalarType;
  return data_type == 0 ? f32 : data_type == 1 ? f64 : data_type == 2 ? f16 : bf16;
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
/// It also puts back the default workspace.
int cublasSetStream_v2(void* handle, void* stream) {
  return api(in_context, [&] {
    BlasHandle& settings = *find(state().blas_handles, handle);
    settings = {stream, 0, settings.math_mode};
  });
}
int cublasSetWorkspace_v2(void* handle, void* workspace, std::size_t bytes) {
  return api(in_context, [&] {
    device_block(find(state().blas_handles, handle)->workspace = reinterpret_cast<Pointer>(workspace), bytes);
  });
}
int cublasSetPointerMode_v2(void* handle, int /*mode*/) {
  return api(in_context, [&] { find(state().blas_handles, handle); });
}
int cublasSetMathMode(void* handle, int mode) {
  return api(in_context, [&] { find(state().blas_handles, handle)->math_mode = mode; });
}

int cublasGemmStridedBatchedEx(void* handle, int op_a, int op_b, int m, int n, int k, const void* alpha, const void* a,
                               int a_type, int lda, long long a_stride, const void* b, int b_type, int ldb,
                               long long b_stride, const void* beta, void* c, int c_type, int ldc, long long c_stride,
                               int batches, int compute_type, int /*algorithm*/) {
  const bool is_double = compute_type == 70;
  if (is_double != (a_type == 1) || (c_type != a_type && c_type != (is_double ? 1 : 0))) return 15;  // not supported
  const auto scalar = [&](const void* value) {
    return is_double ? *static_cast<const double*>(value) : *static_cast<const float*>(value);
  };
  return gemm(handle, batches, scalar(alpha), {a, type_of(a_type), op_a != 0, m, k, lda, a_stride},
              {b, type_of(b_type), op_b != 0, k, n, ldb, b_stride}, scalar(beta),
              {c, type_of(c_type), false, m, n, ldc, c_stride});
}

int cublasSgemm_v2(void* handle, int op_a, int op_b, int m, int n, int k, const float* alpha, const float* a, int lda,
                   const float* b, int ldb, const float* beta, float* c, int ldc) {
  return cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, 0, lda, 0, b, 0, ldb, 0, beta, c, 0, ldc, 0,
                                    1, 68, -1);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
