// The `cpu` device: kernels as C++ loops, compiled by the host's compiler and run on all cores.
#pragma once

#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "weft/backends/cpu/block.hpp"
#include "weft/backends/cpu/host_compiler.hpp"
#include "weft/backends/cpu/source.hpp"
#include "weft/backends/cpu/thread_pool.hpp"
#include "weft/exec/planned.hpp"
#include "weft/runtime/host_platform.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

class HostModule final : public Module {
 public:
  HostModule(Library library, const std::string& name) : library_(std::move(library)) {
    load_symbol(library_.get(), name.c_str(), entry_);
  }

  void launch(Queue& queue, std::int64_t blocks, std::span<Bits> values) const override {
    const std::scoped_lock lock(static_cast<HostQueue&>(queue).running);
    ThreadPool::instance().run(blocks, [&](std::int64_t block) { entry_(values.data(), block, blocks); });
  }

 private:
  Library library_;
  void (*entry_)(const Bits*, std::int64_t, std::int64_t) = nullptr;
};

class CooperativeModule final : public Module {
 public:
  CooperativeModule(Library library, const Kernel& kernel)
      : library_(std::move(library)), kernel_(library_.get(), kernel) {}

  void launch(Queue& /*queue*/, std::int64_t blocks, std::span<Bits> values) const override {
    std::atomic<bool> failed{false};
    std::exception_ptr first;
    ThreadPool::instance().run(blocks, [&](std::int64_t block) {
      try {
        if (!failed) kernel_.run_block(values.data(), block, blocks);
      } catch (...) {
        if (!failed.exchange(true)) first = std::current_exception();
      }
    });
    if (first) std::rethrow_exception(first);
  }

 private:
  Library library_;
  CooperativeKernel kernel_;
};

class KernelCompiler final : public KernelDriver {
 public:
  [[nodiscard]] std::unique_ptr<const Module> compile(const Kernel& kernel, const Options& options) const override {
    // Aliasing is not strict, because an output may reuse an input of another type.
    std::vector<std::string> flags{"-std=c++20",
                                   "-O3",
                                   "-march=native",
                                   options.fast_math ? "-ffp-contract=fast" : "-ffp-contract=off",
                                   "-fno-math-errno",
                                   "-fno-trapping-math",
                                   "-fno-strict-aliasing",
                                   "-fno-exceptions",
                                   "-w",
                                   "-Wl,-Bsymbolic",
                                   "-nodefaultlibs",
                                   "-lm",
                                   "-lc",
                                   "-lgcc"};
    if (has_512_bit_vectors()) flags.emplace_back("-mprefer-vector-width=512");
    if (minds_jump_alignment() && compiler_.is_gnu()) flags.emplace_back("-Wa,-mbranches-within-32B-boundaries");
    Library library = compiler_.load(print_host(kernel), flags);
    if (kernel.title && kernel.cooperates()) return std::make_unique<CooperativeModule>(std::move(library), kernel);
    return std::make_unique<HostModule>(std::move(library), kernel.name);
  }

 private:
  HostCompiler compiler_;
};

inline std::shared_ptr<DeviceState> open() {
  auto compiler = std::make_unique<KernelCompiler>();
  const int threads = ThreadPool::instance().threads();
  return std::make_shared<DeviceState>(
      std::make_shared<HostPlatform>(
          DeviceInfo{DeviceKind::cpu, "cpu", HostCompiler::processor_line("model name"), threads}),
      std::make_unique<PlannedBackend>(Target{Target::Kind::cpu, threads}, std::move(compiler)));
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
