// The `reference` device.
#pragma once

#include <memory>
#include <utility>

#include "weft/backends/reference/interpreter.hpp"
#include "weft/exec/device_state.hpp"
#include "weft/ir/verify.hpp"
#include "weft/machine/machine.hpp"

namespace weft::inline WEFT_ABI::detail::reference {

class InterpretedProgram final : public Executable {
 public:
  explicit InterpretedProgram(ArrayProgram program) : program_(std::move(program)) {}

  void run(Bindings bindings, StreamState& stream, std::span<DeviceArray> results) const override {
    Interpreter interpreter(program_.graph, bindings, stream);
    for (std::size_t k = 0; k != results.size(); ++k) {
      const DeviceArray& array = interpreter.array(program_.results[k]);
      results[k].extents = array.extents;
      results[k].fields = array.fields;
    }
  }

 private:
  ArrayProgram program_;
};

/// Hand-written kernels are interpreted, on the host's memory, with no search for races.
class InterpretedKernel final : public Module {
 public:
  explicit InterpretedKernel(const Kernel& kernel) : image_(kernel) {}

  void launch(Queue& /*queue*/, std::int64_t blocks, std::span<Bits> values) const override {
    const auto on_host = [](Address address) { return machine::View{nullptr, 0, address}; };
    machine::Machine(image_, values, blocks, {on_host, nullptr, 0}).run();
  }

 private:
  machine::Image image_;
};

class KernelInterpreter final : public KernelDriver {
 public:
  [[nodiscard]] std::unique_ptr<const Module> compile(const Kernel& kernel, const Options& /*options*/) const override {
    return std::make_unique<InterpretedKernel>(kernel);
  }
};

class ReferenceBackend final : public Backend {
 public:
  ReferenceBackend() : Backend(std::make_unique<KernelInterpreter>()) {}

  std::shared_ptr<const Executable> prepare(ArrayProgram program, const Options& /*options*/) override {
    verify(program.graph, program.results);
    program.graph.seal();
    return std::make_shared<InterpretedProgram>(std::move(program));
  }
};

inline std::shared_ptr<DeviceState> open() {
  require_exact_floats("reference");
  return std::make_shared<DeviceState>(
      std::make_shared<HostPlatform>(DeviceInfo{DeviceKind::reference, "reference", "sequential interpreter"}),
      std::make_unique<ReferenceBackend>());
}

}  // namespace weft::inline WEFT_ABI::detail::reference
