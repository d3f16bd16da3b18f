// The `cuda` devices: kernels compiled by NVRTC and launched through the Driver API.
#pragma once

#include <fmt/format.h>

#include <array>
#include <limits>
#include <memory>
#include <utility>

#include "weft/backends/cuda/cublas.hpp"
#include "weft/backends/cuda/graphs.hpp"
#include "weft/backends/cuda/nvrtc.hpp"
#include "weft/backends/cuda/stream.hpp"
#include "weft/exec/planned.hpp"
#include "weft/kernel/print.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

class GpuPlatform final : public Platform {
 public:
  explicit GpuPlatform(std::shared_ptr<const Context> context)
      : context_(std::move(context)), driver_(context_->driver) {
    const auto attribute = [&](int which) {
      int value = 0;
      context_->query(driver_.cuDeviceGetAttribute, &value, which, context_->device());
      return value;
    };
    std::array<char, 256> model{};
    context_->query(driver_.cuDeviceGetName, model.data(), static_cast<int>(model.size() - 1), context_->device());
    info = {DeviceKind::cuda,
            context_->name,
            model.data(),
            attribute(attribute_multiprocessors),
            0,
            10 * attribute(attribute_major) + attribute(attribute_minor),
            static_cast<std::size_t>(attribute(attribute_shared_bytes))};
    context_->query(driver_.cuDeviceTotalMem_v2, &info.memory_bytes, context_->device());
    // Locks and chained scans need the lanes of a warp to make progress independently.
    if (info.compute_capability < 70)
      throw DeviceError(
          fmt::format("{} is an sm_{}, but weft needs sm_70 or later", info.name, info.compute_capability));
  }

  Address allocate(std::size_t bytes) override {
    unsigned long long address = 0;
    const int status = context_->attempt(driver_.cuMemAlloc_v2, &address, bytes);
    if (status == error_out_of_memory) return 0;
    context_->check(driver_.cuMemAlloc_v2.name, status);
    return address;
  }

  void free(Address address) noexcept override { context_->destroy(driver_.cuMemFree_v2, address); }

  std::shared_ptr<Queue> adopt_queue(void* native) override {
    return std::make_shared<StreamQueue>(context_, Handle(Handle(), native));
  }

  std::shared_ptr<Queue> make_queue() override {
    return std::make_shared<StreamQueue>(
        context_, create(context_, driver_.cuStreamCreate, driver_.cuStreamDestroy_v2, stream_non_blocking));
  }

 private:
  std::shared_ptr<const Context> context_;
  const Driver& driver_;
};

class GpuModule final : public Module {
 public:
  GpuModule(std::shared_ptr<const Context> context, const std::string& binary, const Kernel& kernel)
      : context_(std::move(context)),
        module_(create(context_, context_->driver.cuModuleLoadData, context_->driver.cuModuleUnload, binary.c_str())),
        threads_(static_cast<unsigned>(kernel.threads)),
        shared_bytes_(static_cast<int>(kernel.launch_shared_bytes())) {
    context_->invoke(context_->driver.cuModuleGetFunction, &function_, module_.get(), kernel.name.c_str());
    if (shared_bytes_ != 0)
      context_->invoke(context_->driver.cuFuncSetAttribute, function_, function_shared_bytes, shared_bytes_);
  }

  void launch(Queue& queue, std::int64_t blocks, std::span<Bits> values) const override {
    if (blocks > std::numeric_limits<int>::max())
      throw LimitError(fmt::format("a launch of {} blocks is past the GPU's limit of 2^31 - 1", blocks));
    // The driver reads as many bytes of each value as its parameter has, and the low ones come first.
    std::array<void*, max_parameters> pointers;
    for (std::size_t k = 0; k != values.size(); ++k) pointers[k] = &values[k];
    context_->invoke(context_->driver.cuLaunchKernel, function_, static_cast<unsigned>(blocks), 1, 1, threads_, 1, 1,
                     static_cast<unsigned>(shared_bytes_), queue.native(), pointers.data(), nullptr);
  }

 private:
  std::shared_ptr<const Context> context_;
  Handle module_;
  void* function_ = nullptr;
  unsigned threads_;
  int shared_bytes_;
};

class GpuDriver final : public KernelDriver {
 public:
  GpuDriver(std::shared_ptr<const Context> context, int capability)
      : context_(std::move(context)),
        nvrtc_(context_->driver.version),
        architecture_(nvrtc_.architecture_for(capability)),
        graphs_(context_) {}

  [[nodiscard]] bool replays() const override { return true; }
  void replay(Queue& queue, std::span<ReadyLaunch> launches) const override {
    if (!graphs_.try_replay(queue, launches)) KernelDriver::replay(queue, launches);
  }

  [[nodiscard]] std::shared_ptr<LeasePool> blas_handles() const override {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(sought_blas_, true)) blas_ = Blas::load(context_);
    return blas_ ? blas_->handles() : nullptr;
  }
  void bind_blas(void* handle, Queue& queue) const override { blas_->bind(handle, queue); }
  void multiply(void* handle, const MatrixProduct& product) const override { blas_->multiply(handle, product); }

  [[nodiscard]] std::unique_ptr<const Module> compile(const Kernel& kernel, const Options& options) const override {
    const std::string binary = nvrtc_.compile_cached(print_cuda(kernel), architecture_, options);
    try {
      return std::make_unique<GpuModule>(context_, binary, kernel);
    } catch (const DeviceError& error) {
      if (error.code() != error_unsupported_ptx && error.code() != error_invalid_image &&
          error.code() != error_no_binary)
        throw;
      throw DeviceError(fmt::format("{}; the driver, for CUDA {}, cannot load what NVRTC {} made: update the driver, "
                                    "or set WEFT_NVRTC to an older library",
                                    error.what(), format_driver_version(context_->driver.version), nvrtc_.version()),
                        error.call(), error.code(), error.device());
    }
  }

 private:
  std::shared_ptr<const Context> context_;
  Nvrtc nvrtc_;
  Architecture architecture_;
  mutable Graphs graphs_;
  mutable std::mutex mutex_;
  mutable bool sought_blas_ = false;
  mutable std::unique_ptr<Blas> blas_;
};

inline std::shared_ptr<DeviceState> open(int ordinal) {
  const auto context = std::make_shared<const Context>(ordinal);
  auto platform = std::make_shared<GpuPlatform>(context);
  auto backend =
      std::make_unique<PlannedBackend>(Target{Target::Kind::gpu, platform->info.processors},
                                       std::make_unique<GpuDriver>(context, platform->info.compute_capability));
  return std::make_shared<DeviceState>(std::move(platform), std::move(backend));
}

}  // namespace weft::inline WEFT_ABI::detail::cuda
