// A kernel that the driver has loaded.
#pragma once

#include <array>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "weft/backends/cuda/context.hpp"
#include "weft/exec/kernel_driver.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

/// The driver may load a kernel lazily, and sizes its local memory at a launch, so each call here may need memory.
class GpuModule final : public Module {
 public:
  GpuModule(std::shared_ptr<const Context> context, const std::string& binary, const Kernel& kernel)
      : context_(std::move(context)),
        driver_(context_->driver),
        module_(create(context_, driver_.cuModuleLoadData, driver_.cuModuleUnload, binary.c_str())),
        threads_(static_cast<unsigned>(kernel.threads)),
        shared_bytes_(static_cast<unsigned>(kernel.launch_shared_bytes())) {
    context_->invoke_reclaiming(driver_.cuModuleGetFunction, &function_, module_.get(), kernel.name.c_str());
    if (shared_bytes_ != 0)
      context_->invoke(driver_.cuFuncSetAttribute, function_, function_shared_bytes, static_cast<int>(shared_bytes_));
  }

  GpuModule(const GpuModule&) = delete;
  GpuModule& operator=(const GpuModule&) = delete;
  /// A launch may still be queued, and the driver does not promise that an unload waits for it.
  ~GpuModule() override { context_->finish_queues(); }

  void launch(Queue& queue, std::int64_t blocks, std::span<Bits> values) const override {
    ArgumentPointers pointers;
    context_->invoke_reclaiming(driver_.cuLaunchKernel, function_, checked_grid(blocks), 1, 1, threads_, 1, 1,
                                shared_bytes_, queue.native(), point_to(values, pointers), nullptr);
  }

  using ArgumentPointers = std::array<void*, max_parameters>;

  /// The same launch as a graph's node. It refers to `values` through `pointers`.
  KernelNode as_node(std::int64_t blocks, std::span<Bits> values, ArgumentPointers& pointers) const {
    return {function_, {checked_grid(blocks), 1, 1}, {threads_, 1, 1}, shared_bytes_, point_to(values, pointers)};
  }

 private:
  /// The driver reads as many bytes of each value as its parameter has, and the low ones come first.
  static void** point_to(std::span<Bits> values, ArgumentPointers& pointers) {
    for (std::size_t k = 0; k != values.size(); ++k) pointers[k] = &values[k];
    return pointers.data();
  }

  static unsigned checked_grid(std::int64_t blocks) {
    if (blocks > std::numeric_limits<int>::max())
      throw_error<LimitError>("a launch of {} blocks is past the GPU's limit of 2^31 - 1", blocks);
    return static_cast<unsigned>(blocks);
  }

  std::shared_ptr<const Context> context_;
  const Driver& driver_;
  Handle module_;
  void* function_ = nullptr;
  unsigned threads_, shared_bytes_;
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
