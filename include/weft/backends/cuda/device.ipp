// The `cuda` devices: kernels compiled by NVRTC and launched through the Driver API.
#pragma once

#include <array>
#include <memory>
#include <utility>

#include "weft/backends/backends.hpp"
#include "weft/backends/cuda/graphs.hpp"
#include "weft/backends/cuda/libraries.hpp"
#include "weft/backends/cuda/nvrtc.hpp"
#include "weft/backends/cuda/pointers.hpp"
#include "weft/backends/cuda/stream.hpp"
#include "weft/core/made_once.hpp"
#include "weft/core/mutex.hpp"
#include "weft/exec/planned.hpp"
#include "weft/kernel/print/print.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

class GpuPlatform final : public Platform {
 public:
  explicit GpuPlatform(std::shared_ptr<const Context> context)
      : context_(std::move(context)), driver_(context_->driver), stages_(share<StagePool>(new StagePool(context_))) {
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
      throw_error<DeviceError>("{} is an sm_{}, but weft needs sm_70 or later", info.name, info.compute_capability);
  }

  Address allocate(std::size_t bytes) override {
    unsigned long long address = 0;
    const int status = context_->attempt(driver_.cuMemAlloc_v2, &address, bytes);
    if (status == error_out_of_memory) return 0;
    context_->check(driver_.cuMemAlloc_v2.name, status);
    return address;
  }

  void free(Address address) noexcept override { context_->destroy(driver_.cuMemFree_v2, address); }

  std::shared_ptr<void> allocate_staging(std::size_t bytes) override {
    return create(context_, driver_.cuMemAllocHost_v2, driver_.cuMemFreeHost, bytes);
  }

  void while_current(FunctionRef<void()> calls) noexcept override { context_->while_current(calls); }

  std::shared_ptr<Queue> adopt_queue(void* native) override {
    if (reinterpret_cast<std::uintptr_t>(native) == per_thread_stream)
      throw_error<DeviceError>(
          "cudaStreamPerThread cannot be wrapped: it is another stream in each thread, and any thread may use a "
          "Stream; wrap one from cudaStreamCreate");
    return share<Queue>(new StreamQueue(context_, stages_, Handle(Handle(), native)));
  }

  void follow_foreign_default(Queue& queue) override {
    const std::shared_ptr<Queue> legacy = adopt_queue(std::bit_cast<void*>(legacy_stream));
    queue.follow(*legacy, legacy->stamp());
  }

  /// The driver knows of mapped host memory, of managed memory, and of peers that the caller has enabled.
  [[nodiscard]] bool can_reach(Address address) const override {
    unsigned long long seen_at = 0;
    const int status = context_->attempt(driver_.cuPointerGetAttribute, &seen_at, pointer_device_address, address);
    if (status == error_invalid_value) return attribute(attribute_pageable_access) != 0 && !owning_gpu(address);
    context_->check(driver_.cuPointerGetAttribute.name, status);
    return seen_at == address;
  }

  std::shared_ptr<Queue> make_queue() override {
    return share<Queue>(new StreamQueue(context_, stages_, make_stream(context_)));
  }

 private:
  [[nodiscard]] int attribute(int which) const {
    int value = 0;
    context_->query(driver_.cuDeviceGetAttribute, &value, which, context_->device());
    return value;
  }

  std::shared_ptr<const Context> context_;
  const Driver& driver_;
  std::shared_ptr<StagePool> stages_;
};

class GpuDriver final : public KernelDriver {
 public:
  /// A program that has come with kernels seeks no NVRTC until it needs another.
  GpuDriver(std::shared_ptr<const Context> context, const DeviceInfo& info)
      : context_(std::move(context)),
        shared_bytes_(info.shared_bytes),
        capability_(info.compute_capability),
        architecture_(format_text("sm_{}", capability_)),
        libraries_(context_, capability_,
                   Preparers::have_kernels_for(architecture_) ? context_->driver.version : nvrtc().major_version()),
        graphs_(context_, *this) {}

  [[nodiscard]] std::string_view architecture() const override { return architecture_; }

  [[nodiscard]] bool replays() const override { return true; }
  void replay(Queue& queue, CommandBatch& batch) const override { graphs_.replay(queue, batch); }

  [[nodiscard]] std::shared_ptr<LeasePool> blas_handles() const override {
    const Blas* const blas = libraries_.blas();
    return blas != nullptr ? blas->handles() : nullptr;
  }

  void bind_blas(void* handle, Queue& queue) const override { libraries_.blas()->bind(handle, queue.native()); }
  [[nodiscard]] const Libraries* cuda_libraries() const override { return &libraries_; }

  [[nodiscard]] std::shared_ptr<const Module> compile(const Kernel& kernel, const Options& options) const override {
    const std::string_view embedded =
        Preparers::embedded != nullptr ? Preparers::binary(architecture_, options, print_cuda(kernel)) : "";
    try {
      if (!embedded.empty()) return share<const Module>(new GpuModule(context_, std::string(embedded), kernel));
    } catch (const DeviceError& error) {
      // The build's toolkit is too new for this driver, but this machine may have one of its own.
      if (!is_refused_image(error)) throw;
    }
    return load(kernel, binary_of(kernel, options));
  }

  [[nodiscard]] bool compiles_together() const override { return true; }

  [[nodiscard]] SmallVector<std::shared_ptr<const Module>> compile_together(const SmallVector<Kernel>& kernels,
                                                                            const Options& options) const override {
    SmallVector<std::string> binaries(kernels.size());
    ThreadPool::instance().run(std::ssize(kernels), [&](std::int64_t number) {
      const auto k = static_cast<std::size_t>(number);
      try {
        binaries[k] = binary_of(kernels[k], options);
      } catch (const std::exception&) {
        return;  // If the kernel is launched, it is compiled alone, and that reports what is wrong.
      }
    });
    SmallVector<std::shared_ptr<const Module>> modules;
    for (std::size_t k = 0; k != kernels.size(); ++k)
      modules.push_back(binaries[k].empty() ? nullptr : load(kernels[k], binaries[k]));
    return modules;
  }

 private:
  const Nvrtc& nvrtc() const {
    return nvrtc_.get([this] { return new Nvrtc(Nvrtc::find(context_->driver.version, capability_)); });
  }

  static bool is_refused_image(const DeviceError& error) {
    return error.code() == error_unsupported_ptx || error.code() == error_invalid_image ||
           error.code() == error_no_binary;
  }

  [[nodiscard]] std::string binary_of(const Kernel& kernel, const Options& options) const {
    kernel.require_shared_memory(shared_bytes_, context_->name);
    return nvrtc().compile_cached(print_cuda(kernel), nvrtc().architecture_for(capability_), options);
  }

  [[nodiscard]] std::shared_ptr<const Module> load(const Kernel& kernel, const std::string& binary) const {
    try {
      return share<const Module>(new GpuModule(context_, binary, kernel));
    } catch (const DeviceError& error) {
      if (!is_refused_image(error)) throw;
      throw DeviceError(format_text("{}; the driver, for CUDA {}, cannot load what NVRTC {} made: update the driver, "
                                    "or set WEFT_NVRTC to an older library",
                                    error.what(), format_driver_version(context_->driver.version), nvrtc().version()),
                        error.call(), error.code(), error.device());
    }
  }

  std::shared_ptr<const Context> context_;
  std::size_t shared_bytes_;
  int capability_;
  std::string architecture_;
  MadeOnce<Nvrtc> nvrtc_;
  Libraries libraries_;
  mutable Graphs graphs_;
};

WEFT_API int device_count() {
  const Driver& driver = Driver::instance();
  if (Driver::forked) throw_error<DeviceError>("no GPU can be used in a process that was forked after CUDA started");
  int count = 0;
  if (const int status = driver.cuDeviceGetCount.call(&count); status != 0)
    throw driver.error(driver.cuDeviceGetCount.name, status, "cuda");
  return count;
}

WEFT_API bool hides_a_gpu(const DeviceError& error) {
  return error.code() != 0 && error.code() != error_stub_library && error.code() != error_no_device;
}

WEFT_API std::shared_ptr<DeviceState> open(int ordinal) {
  auto* const opened = new Context(ordinal);
  const auto context = share<const Context>(opened);
  const auto platform = share<Platform>(new GpuPlatform(context));
  Target target{Target::Kind::gpu, platform->info.processors, platform->info.shared_bytes};
  target.tunings.has_tensor_cores = platform->info.compute_capability >= 80 ? 1 : 0;
  auto device = make_device(
      platform, make_planned_backend(target, share<const KernelDriver>(new GpuDriver(context, platform->info))));
  opened->pool = device->pool;
  return device;
}

}  // namespace weft::inline WEFT_ABI::detail::cuda
