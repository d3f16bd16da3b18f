// What a device that runs kernels provides.
#pragma once

#include <memory>
#include <span>

#include "weft/core/options.hpp"
#include "weft/kernel/kernel.hpp"
#include "weft/runtime/lease_pool.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A compiled kernel.
class Module {
 public:
  virtual ~Module() = default;
  /// One value for each parameter. They are copied before this returns.
  virtual void launch(Queue& queue, std::int64_t blocks, std::span<Bits> values) const = 0;

  /// No other module of the process has this number, though one may come to have this address. It is never 0.
  const std::uint64_t serial = ++modules_made;

 private:
  WEFT_PROCESS_WIDE static inline std::atomic<std::uint64_t> modules_made{0};
};

struct LoadedKernel {
  SmallVector<Parameter> parameters;
  std::shared_ptr<const Module> module;
  std::string name;
};

struct ReadyLaunch {
  const Module* module;
  std::int64_t blocks;
  SmallVector<Bits, 16> values;
};

namespace cuda {
class Libraries;
}  // namespace cuda

class KernelDriver {
 public:
  virtual ~KernelDriver() = default;
  [[nodiscard]] virtual std::shared_ptr<const Module> compile(const Kernel& kernel, const Options& options) const = 0;

  /// Whether `compile_together` is much quicker than to compile each kernel. If not, it is never called.
  [[nodiscard]] virtual bool compiles_together() const { return false; }

  /// One module for each kernel; or a null one for each that `compile` should be asked for, and may refuse.
  [[nodiscard]] virtual SmallVector<std::shared_ptr<const Module>> compile_together(
      const SmallVector<Kernel>& /*kernels*/, const Options& /*options*/) const {
    return {};
  }

  /// Whether `replay` can be quicker than launching each.
  [[nodiscard]] virtual bool replays() const { return false; }
  virtual void replay(Queue& queue, std::span<ReadyLaunch> launches) const {
    for (ReadyLaunch& launch : launches) launch.module->launch(queue, launch.blocks, launch.values);
  }

  /// Null if there is no cuBLAS; and then `bind_blas` is not called.
  [[nodiscard]] virtual std::shared_ptr<LeasePool> blas_handles() const { return nullptr; }
  virtual void bind_blas(void* /*handle*/, Queue& /*queue*/) const {}

  /// Null unless the device is a GPU.
  [[nodiscard]] virtual const cuda::Libraries* cuda_libraries() const { return nullptr; }
};

/// The values that fit a launch's 4096 bytes of parameters.
inline constexpr std::size_t max_parameters = 512;

}  // namespace weft::inline WEFT_ABI::detail
