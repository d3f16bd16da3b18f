// A CUBIN and its kernels as the driver double's module and functions.
#pragma once

#include "driver_double/state.hpp"
#include "machine_code/execute.hpp"

namespace machine_code {

[[noreturn]] inline void stop(const std::exception& error) {
  fmt::print(stderr, "machine code: {}\n", error.what());
  static_cast<void>(std::fflush(nullptr));
  std::_Exit(EXIT_FAILURE);
}

class InterpretedFunction : public driver_double::Function {
 public:
  explicit InterpretedFunction(Kernel kernel) : kernel_(std::move(kernel)) {
    for (const Kernel::Parameter& parameter : kernel_.parameters) parameters.push_back({parameter.bytes});
    max_threads = kernel_.max_threads;
  }

  void run(const driver_double::LaunchShape& shape, std::span<Bytes> arguments) const final try {
    interpret({shape.grid, shape.block, shape.shared_bytes, arguments, find_allocation});
  } catch (const Fault& fault) {
    stop(fault);
  }

 protected:
  [[nodiscard]] const Kernel& kernel() const { return kernel_; }

 private:
  /// A Fault from it ends the process.
  virtual void interpret(const Launch& launch) const = 0;

  static std::span<std::byte> find_allocation(std::uint64_t address) {
    const auto& blocks = driver_double::state().blocks;
    auto after = blocks.upper_bound(address);
    if (after == blocks.begin()) return {};
    --after;
    return {static_cast<std::byte*>(driver_double::host(after->first)), after->second->bytes};
  }

  Kernel kernel_;
};

template <std::derived_from<InterpretedFunction> Function>
class CubinModule final : public driver_double::Module {
 public:
  explicit CubinModule(const void* image) {
    for (auto& [name, kernel] : load_cubin(image)) functions_[name] = std::make_shared<Function>(std::move(kernel));
  }

  [[nodiscard]] std::shared_ptr<driver_double::Function> function(const std::string& name) const override {
    return functions_.contains(name) ? functions_.at(name) : nullptr;
  }

 private:
  std::map<std::string, std::shared_ptr<Function>> functions_;
};

/// This is a Hardware's `load`.
template <std::derived_from<InterpretedFunction> Function>
std::shared_ptr<driver_double::Module> load_module(const void* image, int capability, int& /*status*/) try {
  if (capability != 90) throw Fault("only the machine code of sm_90 is known");
  return std::make_shared<CubinModule<Function>>(image);
} catch (const std::exception& error) {
  stop(error);
}

}  // namespace machine_code
