// Puts the interpreter behind the driver double's entry points, as an sm_90 with one multiprocessor, or
// DOUBLE_MULTIPROCESSORS of them. Programs run
// unchanged with WEFT_CUDA_DRIVER naming this library: the real NVRTC compiles their kernels, and this runs the result.
#include <optional>

#include "machine_code/module.hpp"

namespace machine_code {
namespace {

using driver_double::state;

/// Guarded by the double's lock. It is never destroyed, since streams may still run while the process exits.
std::optional<std::vector<LaunchCounts>>& recorded_launches() {
  static auto* const launches = new std::optional<std::vector<LaunchCounts>>;
  return *launches;
}

class CountedFunction final : public InterpretedFunction {
 public:
  using InterpretedFunction::InterpretedFunction;

 private:
  void interpret(const Launch& launch) const override {
    LaunchCounts counts = execute(kernel(), launch);
    if (recorded_launches()) recorded_launches()->push_back(std::move(counts));
  }
};

}  // namespace

std::vector<LaunchCounts> take_launches() {
  const std::scoped_lock lock(state().mutex);
  return std::exchange(recorded_launches(), std::vector<LaunchCounts>()).value_or(std::vector<LaunchCounts>());
}

}  // namespace machine_code

const driver_double::Hardware driver_double::hardware{
    "Driver double, as sm_90 machine code", setting("DOUBLE_MULTIPROCESSORS", 1), 227 << 10, std::size_t{4} << 30,
    machine_code::load_module<machine_code::CountedFunction>};
