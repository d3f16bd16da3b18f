// Matrix products by OpenBLAS, which is loaded when the first is run.
//
// Its own threads would spin beside weft's, on the same cores. So it is told to use none while weft calls it, and
// weft's threads each give it a part of the result.
#pragma once

#include <numeric>

#include "weft/backends/cpu/process.hpp"
#include "weft/libraries/matrix_product.hpp"
#include "weft/runtime/host_platform.hpp"
#include "weft/runtime/thread_pool.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

class OpenBlas {
 public:
  /// Null if it is not installed.
  WEFT_PROCESS_WIDE static OpenBlas* instance() {
    static OpenBlas* const loaded = load();
    return loaded;
  }

  void multiply(const MatrixProduct& product, Address left, Address right, Address result) {
    const SingleThreaded single(*this);
    if (static_cast<ScalarType>(product.result_type) == ScalarType::f32) {
      multiply_as(sgemm_, product, left, right, result);
    } else {
      multiply_as(dgemm_, product, left, right, result);
    }
  }

 private:
  template <class T>
  using Gemm = void(int order, int transposes_a, int transposes_b, int m, int n, int k, T alpha, const T* a, int lda,
                    const T* b, int ldb, T beta, T* c, int ldc);
  static constexpr int row_major = 101, not_transposed = 111, transposed = 112;

  /// The program's own setting comes back when the last of weft's calls has ended.
  class SingleThreaded {
   public:
    explicit SingleThreaded(OpenBlas& blas) : blas_(blas) {
      const std::scoped_lock lock(blas_.mutex_);
      if (blas_.calls_++ == 0) blas_.own_threads_ = blas_.get_threads_();
    }
    SingleThreaded(const SingleThreaded&) = delete;
    SingleThreaded& operator=(const SingleThreaded&) = delete;
    ~SingleThreaded() {
      const std::scoped_lock lock(blas_.mutex_);
      if (--blas_.calls_ == 0) blas_.set_threads_(blas_.own_threads_);
    }

   private:
    OpenBlas& blas_;
  };

  static OpenBlas* load() {
    const DeferredInterrupts inherited;  // by the threads that it starts
    void* const library =
        ::dlopen(environment("WEFT_BLAS").value_or("libopenblas.so.0").c_str(), RTLD_NOW | RTLD_LOCAL);
    return library != nullptr ? new OpenBlas(library) : nullptr;
  }

  explicit OpenBlas(void* library) {
    load_symbol(library, "cblas_sgemm", sgemm_);
    load_symbol(library, "cblas_dgemm", dgemm_);
    load_symbol(library, "openblas_get_num_threads", get_threads_);
    load_symbol(library, "openblas_set_num_threads", set_threads_);
  }

  template <class T>
  void multiply_as(Gemm<T>* gemm, const MatrixProduct& product, Address left, Address right, Address result) {
    const BlasLayout a(product.left, product.rows, product.terms);
    const BlasLayout b(product.right, product.columns, product.terms);
    // Each part packs its own copy of what it reads, so the parts are as few, and as square, as they can be.
    const std::int64_t threads = ThreadPool::instance().threads();
    std::int64_t bands = 1;
    std::int64_t strips = 1;
    for (std::int64_t left_over = product.batches >= 4 * threads ? 1 : threads / std::gcd(threads, product.batches),
                      factor = 2;
         left_over != 1; left_over /= factor) {
      while (left_over % factor != 0) ++factor;
      (product.rows / bands >= product.columns / strips ? bands : strips) *= factor;
    }
    const auto cut = [](std::int64_t extent, std::int64_t part, std::int64_t parts) {
      return std::min(extent, ceil_div(extent * part, parts * 16) * 16);
    };
    ThreadPool::instance().run(product.batches * bands * strips, [&](std::int64_t task) {
      const std::int64_t batch = task / (bands * strips);
      const std::int64_t row = cut(product.rows, task / strips % bands, bands);
      const std::int64_t column = cut(product.columns, task % strips, strips);
      const auto start = [batch](Address memory, const MatrixProduct::Operand& operand, std::int64_t line) {
        return std::bit_cast<const T*>(memory) +
               (operand.offset + batch * operand.batch_stride + line * operand.line_stride);
      };
      const std::int64_t rows = cut(product.rows, task / strips % bands + 1, bands) - row;
      const std::int64_t columns = cut(product.columns, task % strips + 1, strips) - column;
      if (rows == 0 || columns == 0) return;
      {
        // Where OpenBLAS is built on OpenMP, the setting belongs to the thread.
        const std::scoped_lock lock(mutex_);
        set_threads_(1);
      }
      gemm(row_major, a.is_along_terms ? not_transposed : transposed, b.is_along_terms ? transposed : not_transposed,
           static_cast<int>(rows), static_cast<int>(columns), static_cast<int>(product.terms), 1,
           start(left, product.left, row), static_cast<int>(a.leading_dimension), start(right, product.right, column),
           static_cast<int>(b.leading_dimension), 0,
           std::bit_cast<T*>(result) + ((batch * product.rows + row) * product.columns + column),
           static_cast<int>(product.columns));
    });
  }

  Gemm<float>* sgemm_ = nullptr;
  Gemm<double>* dgemm_ = nullptr;
  int (*get_threads_)() = nullptr;
  void (*set_threads_)(int) = nullptr;
  Mutex mutex_;
  int calls_ = 0, own_threads_ = 1;
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
