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
  F(cublasSetMathMode, void*, int) \
  F(cublasSetWorkspace_v2, void*, void*, std::size_t)
// clang-format on

namespace weft::inline WEFT_ABI::detail::cuda {

inline constexpr int blas_not_initialized = 1, blas_allocation_failed = 3;
inline constexpr int blas_compute_f32 = 68, blas_compute_f64 = 70, blas_default_algorithm = -1;
/// The math mode in which partial sums are never rounded to a 16-bit result's type.
inline constexpr int blas_full_precision_sums = 16;

/// cublasGemmStridedBatchedEx, which C++ overloads.
using GemmEntry = Entry<void*, int, int, int, int, int, const void*, const void*, int, int, long long, const void*, int,
                        int, long long, const void*, void*, int, int, long long, int, int, int>;

class Blas {
 public:
  /// The first of the libraries at `paths` that can multiply on this GPU, or null. One that has dropped the GPU still
  /// loads, and fails only when it is called.
  static std::shared_ptr<const Blas> load(const std::shared_ptr<const Context>& context, int capability,
                                          const SmallVector<std::string>& paths) {
    for (const std::string& path : paths) {
      void* const library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (library == nullptr) continue;
      try {
        auto blas = share<const Blas>(new Blas(context, capability, library));
        blas->try_product();
        return blas;
      } catch (const DeviceError& error) {
        if (!error.call().empty() && !error.call().starts_with("cublas")) throw;
      }
    }
    return nullptr;
  }

  Blas(const std::shared_ptr<const Context>& context, int capability, void* loaded)
      // These are the sizes that cuBLAS would take by itself.
      : library(loaded), context_(context), workspace_bytes_(std::size_t{capability >= 90 ? 32U : 4U} << 20) {
    WEFT_CUBLAS_FUNCTIONS(WEFT_LOAD)
    load_symbol(library, gemm.name, gemm.call);
    handles_ = make_pool();
  }
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;
  /// Queued products may still use the workspaces.
  ~Blas() { context_->finish_queues(); }

  [[nodiscard]] const std::shared_ptr<LeasePool>& handles() const { return handles_; }

  /// Handles apart from those, which the application's own code may hold for as long as it likes.
  [[nodiscard]] std::shared_ptr<LeasePool> make_pool() const {
    const auto make_handle = [context = context_, make = cublasCreate_v2, destroy = cublasDestroy_v2] {
      void* handle = nullptr;
      invoke(*context, make, &handle);
      return Handle(handle, DestroyHandle{context, destroy});
    };
    return share<LeasePool>(new LeasePool(max_handles, make_handle));
  }

  /// Also puts back the default modes and workspace, which the last holder may have changed.
  void bind(void* handle, void* stream, int math_mode = 0) const {
    invoke(*context_, cublasSetStream_v2, handle, stream);
    invoke(*context_, cublasSetPointerMode_v2, handle, 0);
    invoke(*context_, cublasSetMathMode, handle, math_mode);
  }

  /// For weft's own products. With no workspace of ours, a captured call would allocate one in its graph, which then
  /// could not be the child of another.
  void bind_for_product(void* handle, void* stream) const {
    bind(handle, stream, blas_full_precision_sums);
    invoke(*context_, cublasSetWorkspace_v2, handle, std::bit_cast<void*>(workspace_of(handle)), workspace_bytes_);
  }

  /// The handle's own. It is made when it is first asked for.
  Address workspace_of(void* handle) const {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const OwnMemory>& workspace = workspaces_[handle];
    if (!workspace) workspace = share<const OwnMemory>(new OwnMemory(context_, workspace_bytes_));
    return workspace->address();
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
  GemmEntry gemm{"cublasGemmStridedBatchedEx"};

 private:
  static constexpr int max_handles = 4;

  /// Multiplies two matrices of one float, and throws if that fails.
  void try_product() const {
    const Handle stream = make_stream(context_);
    const OwnMemory memory(context_, 2 * allocation_granule);
    const Handle handle = LeaseTicket(handles_).take(nullptr, [](void* /*handle*/) { return Event(); });
    const float one = 1;
    const float zero = 0;
    const auto* const factor = std::bit_cast<const void*>(memory.address());
    bind(handle.get(), stream.get());
    invoke(*context_, gemm, handle.get(), 0, 0, 1, 1, 1, &one, factor, 0, 1, 0, factor, 0, 1, 0, &zero,
           std::bit_cast<void*>(memory.address() + allocation_granule), 0, 1, 0, 1, blas_compute_f32,
           blas_default_algorithm);
    context_->invoke(context_->driver.cuStreamSynchronize, stream.get());
  }

  WEFT_CUBLAS_FUNCTIONS(WEFT_ENTRY)
  std::shared_ptr<const Context> context_;
  std::size_t workspace_bytes_;
  mutable Mutex mutex_;
  mutable KeyMap<std::shared_ptr<const OwnMemory>> workspaces_;  // by handle
  std::shared_ptr<LeasePool> handles_;
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
