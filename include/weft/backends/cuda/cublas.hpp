// cuBLAS, loaded when a matrix product is first run, with a pool of handles for one GPU.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "weft/backends/cuda/context.hpp"
#include "weft/exec/kernel_driver.hpp"

// clang-format off
#define WEFT_CUBLAS_FUNCTIONS(F) \
  F(cublasCreate_v2, void**) \
  F(cublasDestroy_v2, void*) \
  F(cublasSetStream_v2, void*, void*) \
  F(cublasSetPointerMode_v2, void*, int) \
  F(cublasSetMathMode, void*, int)
// clang-format on

namespace weft::inline WEFT_ABI::detail::cuda {

inline constexpr int blas_not_initialized = 1, blas_allocation_failed = 3;

class Blas {
 public:
  /// Null if cuBLAS is not installed.
  static std::shared_ptr<const Blas> load(const std::shared_ptr<const Context>& context) {
    for (const std::string& path : toolkit_library_paths("libcublas", "WEFT_CUBLAS", context->driver.version)) {
      if (void* const library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL))
        return share<const Blas>(new Blas(context, library));
    }
    return nullptr;
  }

  Blas(const std::shared_ptr<const Context>& context, void* loaded) : library(loaded), context_(context) {
    WEFT_CUBLAS_FUNCTIONS(WEFT_LOAD)
    const auto make_handle = [context, make = cublasCreate_v2, destroy = cublasDestroy_v2] {
      void* handle = nullptr;
      invoke(*context, make, &handle);
      return Handle(handle, DestroyHandle{context, destroy});
    };
    handles_ = share<LeasePool>(new LeasePool(max_handles, make_handle));
  }

  [[nodiscard]] const std::shared_ptr<LeasePool>& handles() const { return handles_; }

  /// Also puts back the default modes, which the last holder may have changed.
  void bind(void* handle, Queue& queue) const {
    invoke(*context_, cublasSetStream_v2, handle, queue.native());
    invoke(*context_, cublasSetPointerMode_v2, handle, 0);
    invoke(*context_, cublasSetMathMode, handle, 0);
  }

  template <class... Parameters>
  static void invoke(const Context& context, const Entry<Parameters...>& entry,
                     std::type_identity_t<Parameters>... arguments) {
    int status = context.attempt(entry, arguments...);
    // cublasCreate reports a full device as either of these.
    if (status == blas_allocation_failed || status == blas_not_initialized) {
      context.reclaim_memory();
      status = context.attempt(entry, arguments...);
    }
    if (status == 0) return;
    const std::string message = format_text("{} failed on {} with status {}", entry.name, context.name, status);
    if (status == blas_allocation_failed) throw OutOfMemory(message + ": it could not allocate memory");
    throw DeviceError(message, entry.name, status, context.name);
  }

  void* const library;

 private:
  static constexpr int max_handles = 4;

  WEFT_CUBLAS_FUNCTIONS(WEFT_ENTRY)
  std::shared_ptr<const Context> context_;
  std::shared_ptr<LeasePool> handles_;
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
