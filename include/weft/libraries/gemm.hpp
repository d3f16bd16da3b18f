// Decides which matrix products go to cuBLAS, and calls it.
#pragma once

#include "weft/backends/cuda/libraries.hpp"
#include "weft/exec/library.hpp"
#include "weft/libraries/matrix_product.hpp"

namespace weft::inline WEFT_ABI::detail {

namespace cuda {

/// The toolkit's cudaDataType.
constexpr int data_type(ScalarType type) {
  return type == ScalarType::f32 ? 0 : type == ScalarType::f64 ? 1 : type == ScalarType::f16 ? 2 : 14;
}

}  // namespace cuda

class Gemm : public LibraryRoutine {
 public:
  [[nodiscard]] const char* library_for(const Target& target, const KernelDriver* driver,
                                        std::span<const Bits> parameters) const override {
    const auto product = parameters_as<MatrixProduct>(parameters);
    if (!fits_blas(product) || !suits_gpu(product, target.tunings)) return nullptr;
    if (driver == nullptr) return "cuBLAS";
    const cuda::Libraries* const libraries = driver->cuda_libraries();
    const bool needs_sm_80 = static_cast<ScalarType>(product.operand_type) == ScalarType::bf16;
    return libraries != nullptr && (!needs_sm_80 || libraries->compute_capability >= 80) && libraries->blas() != nullptr
               ? "cuBLAS"
               : nullptr;
  }

  /// If the caller's own code holds every handle, waiting could be for ever.
  bool reserve(const KernelDriver& driver, StreamState& stream, std::shared_ptr<void>& lease) const override {
    if (driver.cuda_libraries() == nullptr) return true;
    LeaseTicket ticket(driver.blas_handles());
    if (!ticket.is_served(false)) return false;
    lease = ticket.take(&stream.queue(), [&stream](void*) { return stream.now(); });
    driver.cuda_libraries()->blas()->workspace_of(lease.get());  // It cannot be made during a capture.
    return true;
  }

  void run(const LibraryCall& call) const override {
    const BoundProduct on{parameters_as<MatrixProduct>(call.parameters), address_of(call.memory.inputs.front()),
                          address_of(call.memory.inputs.back()), address_of(call.memory.outputs.front()),
                          call.lease.get()};
    call.launcher.call_library(by_cublas, KeyRef(call.parameters.data(), call.parameters.size()).hash(),
                               std::bit_cast<std::array<Bits, sizeof on / sizeof(Bits)>>(on), call.memory, call.lease);
  }

 private:
  /// All that one call depends on.
  struct BoundProduct {
    MatrixProduct product;
    Address left, right, result;
    void* handle;
  };

  /// A pass before or after the library must be small beside the product.
  static bool suits_gpu(const MatrixProduct& product, const Tunings& tunings) {
    const std::int64_t side = std::min(product.rows, product.columns);
    const bool is_small =
        product.batches == 1 && std::max({product.rows, product.columns, product.terms}) <= tunings.thin_side;
    // cuBLAS does not say in which order it adds.
    if (product.is_sum != 0 && product.terms > std::int64_t{4} * tunings.longest_chain) return false;
    // Some of its kernels are reported to read past the last of such batches.
    if (has_interleaved_batches(product)) return false;
    // The library gets far more from tensor cores than we do, so in 16 bits it repays a pass sooner.
    const std::int64_t repaid =
        tunings.library_side / (is_short_float(static_cast<ScalarType>(product.operand_type)) ? 4 : 1);
    return is_small || ((product.stages_left == 0 || product.columns >= repaid) &&
                        (product.stages_right == 0 || product.rows >= repaid) &&
                        (product.has_epilogue == 0 || (product.terms >= repaid && side >= tunings.thin_side)) &&
                        (product.batches == 1 || side >= tunings.thin_side));
  }

  /// cuBLAS is column-major, so it sees each matrix transposed, and computes the transpose of A B as B A.
  static void by_cublas(const KernelDriver& driver, void* stream, std::span<const Bits> words) {
    const auto [product, left, right, result, handle] = parameters_as<BoundProduct>(words);
    const cuda::Libraries& gpu = *driver.cuda_libraries();
    gpu.blas()->bind_for_product(handle, stream);
    const auto type = static_cast<ScalarType>(product.operand_type);
    const auto start = [type](Address memory, const MatrixProduct::Operand& operand) {
      return std::bit_cast<const void*>(memory + static_cast<Address>(operand.offset * size_of(type)));
    };
    const BlasLayout a(product.left, product.rows, product.terms);
    const BlasLayout b(product.right, product.columns, product.terms);
    const bool is_double = type == ScalarType::f64;
    const float one = 1;
    const double wide_one = 1;
    const double zero = 0;  // Its first bytes are a float's zero too.
    cuda::Blas::invoke(
        *gpu.context, gpu.blas()->gemm, handle, b.is_along_terms ? 1 : 0, a.is_along_terms ? 0 : 1,
        static_cast<int>(product.columns), static_cast<int>(product.rows), static_cast<int>(product.terms),
        is_double ? static_cast<const void*>(&wide_one) : &one, start(right, product.right), cuda::data_type(type),
        static_cast<int>(b.leading_dimension), product.right.batch_stride, start(left, product.left),
        cuda::data_type(type), static_cast<int>(a.leading_dimension), product.left.batch_stride, &zero,
        std::bit_cast<void*>(result), cuda::data_type(static_cast<ScalarType>(product.result_type)),
        static_cast<int>(product.columns), product.rows * product.columns, static_cast<int>(product.batches),
        is_double ? cuda::blas_compute_f64 : cuda::blas_compute_f32, cuda::blas_default_algorithm);
  }
};

}  // namespace weft::inline WEFT_ABI::detail
