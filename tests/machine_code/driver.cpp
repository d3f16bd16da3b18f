// Puts the interpreter behind the driver double's entry points, as an sm_90 with one multiprocessor. Programs run
// unchanged with WEFT_CUDA_DRIVER naming this library: the real NVRTC compiles their kernels, and this runs the result.
#include <optional>

#include "driver_double/state.hpp"
#include "machine_code/execute.hpp"

namespace machine_code {
namespace {

using driver_double::state;

/// Guarded by the double's lock. It is never destroyed, since streams may still run while the process exits.
std::optional<std::vector<LaunchCounts>>& recorded_launches() {
  static auto* const launches = new std::optional<std::vector<LaunchCounts>>;
  return *launches;
}

[[noreturn]] void stop(const std::exception& error) {
  fmt::print(stderr, "machine code: {}\n", error.what());
  static_cast<void>(std::fflush(nullptr));
  std::_Exit(EXIT_FAILURE);
}

std::span<std::byte> find_allocation(std::uint64_t address) {
  auto after = state().blocks.upper_bound(address);
  if (after == state().blocks.begin()) return {};
  --after;
  return {static_cast<std::byte*>(driver_double::host(after->first)), after->second->bytes};
}

class InterpretedFunction final : public driver_double::Function {
 public:
  explicit InterpretedFunction(Kernel kernel) : kernel_(std::move(kernel)) {
    for (const Kernel::Parameter& parameter : kernel_.parameters) parameters.push_back({parameter.bytes});
    max_threads = kernel_.max_threads;
  }

  void run(const driver_double::LaunchShape& shape, std::span<Bytes> arguments) const override try {
    LaunchCounts counts = execute(kernel_, {shape.grid, shape.block, shape.shared_bytes, arguments, find_allocation});
    if (recorded_launches()) recorded_launches()->push_back(std::move(counts));
  } catch (const Fault& fault) {
    stop(fault);
  }

 private:
  Kernel kernel_;
};

class CubinModule final : public driver_double::Module {
 public:
  explicit CubinModule(const void* image) {
    for (auto& [name, kernel] : load_cubin(image))
      functions_[name] = std::make_shared<InterpretedFunction>(std::move(kernel));
  }

  [[nodiscard]] std::shared_ptr<driver_double::Function> function(const std::string& name) const override {
    return functions_.contains(name) ? functions_.at(name) : nullptr;
  }

 private:
  std::map<std::string, std::shared_ptr<InterpretedFunction>> functions_;
};

std::shared_ptr<driver_double::Module> load(const void* image, int capability, int& /*status*/) try {
  if (capability != 90) throw Fault("only the machine code of sm_90 is known");
  return std::make_shared<CubinModule>(image);
} catch (const std::exception& error) {
  stop(error);
}

}  // namespace

std::vector<LaunchCounts> take_launches() {
  const std::scoped_lock lock(state().mutex);
  return std::exchange(recorded_launches(), std::vector<LaunchCounts>()).value_or(std::vector<LaunchCounts>());
}

}  // namespace machine_code

const driver_double::Hardware driver_double::hardware{"Driver double, as sm_90 machine code", 1, 227 << 10,
                                                      std::size_t{4} << 30, machine_code::load};
