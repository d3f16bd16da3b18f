// The toolkit's libraries on one GPU. Each is loaded when a program first needs it.
#pragma once

#include "weft/backends/cuda/cublas.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

class Libraries {
 public:
  Libraries(std::shared_ptr<const Context> gpu, int capability)
      : context(std::move(gpu)), compute_capability(capability) {}

  /// Null if cuBLAS is not installed.
  [[nodiscard]] const Blas* blas() const {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(sought_blas_, true)) blas_ = Blas::load(context);
    return blas_.get();
  }

  /// What `load` gave the first time. cuFFT's type is left to the programs that transform.
  [[nodiscard]] void* fft(FunctionRef<std::shared_ptr<void>()> load) const {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(sought_fft_, true)) fft_ = load();
    return fft_.get();
  }

  const std::shared_ptr<const Context> context;
  const int compute_capability;

 private:
  mutable Mutex mutex_;
  mutable bool sought_blas_ = false, sought_fft_ = false;
  mutable std::shared_ptr<const Blas> blas_;
  mutable std::shared_ptr<void> fft_;
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
