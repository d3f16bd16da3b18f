// What a device that runs kernels provides, and the compiled variants of one Work.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "weft/exec/backend.hpp"
#include "weft/schedules/schedule.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A compiled kernel.
class Module {
 public:
  virtual ~Module() = default;
  /// One value for each parameter. They are copied before this returns.
  virtual void launch(Queue& queue, std::int64_t blocks, std::span<Bits> values) const = 0;
};

struct LoadedKernel {
  std::vector<Parameter> parameters;
  std::unique_ptr<const Module> module;
};

struct ReadyLaunch {
  const Module* module;
  std::int64_t blocks;
  std::vector<Bits> values;
};

/// C = A B, of m x k and k x n matrices, none empty.
struct MatrixProduct {
  ScalarType type;
  std::int64_t m, n, k;
  Address a, b, c;
};

class KernelDriver {
 public:
  virtual ~KernelDriver() = default;
  virtual std::unique_ptr<const Module> compile(const Kernel& kernel, const Options& options) const = 0;

  /// Whether `replay` can be quicker than launching each.
  [[nodiscard]] virtual bool replays() const { return false; }
  virtual void replay(Queue& queue, std::span<ReadyLaunch> launches) const {
    for (ReadyLaunch& launch : launches) launch.module->launch(queue, launch.blocks, launch.values);
  }

  /// Null if there is no cuBLAS; and then the other two are not called.
  [[nodiscard]] virtual std::shared_ptr<LeasePool> blas_handles() const { return nullptr; }
  virtual void bind_blas(void* /*handle*/, Queue& /*queue*/) const {}
  virtual void multiply(void* /*handle*/, const MatrixProduct& /*product*/) const {}
};

/// The values that fit a launch's 4096 bytes of parameters.
inline constexpr std::size_t max_parameters = 512;

class KernelFamily {
 public:
  KernelFamily(std::shared_ptr<const Work> work, Target target, const Options& options)
      : schedule(std::move(work), target), options_(options) {}

  /// Compiles each variant once, however many threads ask for it.
  const LoadedKernel& variant(const Variant& wanted, const KernelDriver& driver, Backend& backend) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [known, kernel] : variants_) {
      if (known == wanted) return kernel;
    }
    const Kernel kernel = schedule.build(wanted);
    if (kernel.parameters.size() > max_parameters) {
      throw LimitError(fmt::format("a kernel needs {} arrays and values, which is past the limit of {}",
                                   kernel.parameters.size(), max_parameters));
    }
    variants_.emplace_back(wanted, LoadedKernel{kernel.parameters, driver.compile(kernel, options_)});
    ++backend.kernels_compiled;
    return variants_.back().second;
  }

  const Schedule schedule;

 private:
  Options options_;
  std::mutex mutex_;
  std::list<std::pair<Variant, LoadedKernel>> variants_;
};

}  // namespace weft::inline WEFT_ABI::detail
