// The toolkit's libraries on one GPU. Each is loaded when a program first needs it.
#pragma once

#include "weft/backends/cuda/cublas.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

class Libraries {
 public:
  Libraries(std::shared_ptr<const Context> gpu, int capability, int toolkit)
      : context(std::move(gpu)), compute_capability(capability), toolkit_version(toolkit) {}

  /// Null if no cuBLAS is installed that can serve this GPU.
  [[nodiscard]] const Blas* blas() const {
    if (sought_blas_) return blas_.get();
    const std::scoped_lock lock(mutex_);
    if (!sought_blas_) blas_ = Blas::load(context, compute_capability, paths_of("libcublas", "WEFT_CUBLAS", 0));
    sought_blas_ = true;
    return blas_.get();
  }

  enum class Optional : std::uint8_t { fft, solver };

  /// What `load` gave the first time that it returned. A library's type is left to the programs that use it.
  [[nodiscard]] void* optional(Optional which, FunctionRef<std::shared_ptr<void>()> load) const {
    const std::scoped_lock lock(mutex_);
    Sought& sought = optional_[static_cast<std::size_t>(which)];
    if (!sought.is_done) sought = {load(), true};
    return sought.library.get();
  }

  /// Where a library may be, whose own version is `lag` behind its toolkit's. The toolkit of the NVRTC in use comes
  /// first, since that is known to support the GPU. A newer one may have dropped it.
  [[nodiscard]] SmallVector<std::string> paths_of(const char* stem, const char* variable, int lag) const {
    SmallVector<std::string> paths = toolkit_library_paths(stem, variable, toolkit_version, lag);
    for (const std::string& path : toolkit_library_paths(stem, variable, context->driver.version, lag)) {
      if (!paths.contains(path)) paths.push_back(path);
    }
    return paths;
  }

  const std::shared_ptr<const Context> context;
  const int compute_capability, toolkit_version;

 private:
  struct Sought {
    std::shared_ptr<void> library;
    bool is_done = false;
  };

  mutable Mutex mutex_;
  mutable std::atomic<bool> sought_blas_{false};
  mutable std::shared_ptr<const Blas> blas_;
  mutable Sought optional_[2];
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
