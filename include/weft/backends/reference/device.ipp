// The `reference` device.
#pragma once

#include <memory>
#include <utility>

#include "weft/backends/backends.hpp"
#include "weft/backends/reference/interpreter.hpp"
#include "weft/core/float_mode.hpp"
#include "weft/exec/device_state.hpp"
#include "weft/exec/interpreted_kernel.hpp"
#include "weft/ir/verify.hpp"

namespace weft::inline WEFT_ABI::detail::reference {

class InterpretedProgram final : public Executable {
 public:
  explicit InterpretedProgram(const Trace& trace) : program_(trace.program()) {
    verify(program_.graph, program_.results);
    program_.graph.seal();
  }

  void run(Bindings& bindings, StreamState& stream, std::span<DeviceArray> results) const override {
    Interpreter interpreter(program_, bindings, stream);
    for (std::size_t k = 0; k != results.size(); ++k) {
      const DeviceArray& array = interpreter.compute(program_.results[k]);
      results[k].extents = array.extents;
      results[k].fields = array.fields;
    }
  }

 private:
  ArrayProgram program_;
};

/// It serves hand-written kernels.
class KernelInterpreter final : public KernelDriver {
 public:
  [[nodiscard]] std::shared_ptr<const Module> compile(const Kernel& kernel, const Options& /*options*/) const override {
    return share<const Module>(new InterpretedKernel(kernel));
  }
};

class ReferenceBackend final : public Backend {
 public:
  ReferenceBackend() : Backend(share<const KernelDriver>(new KernelInterpreter)) {}

  std::shared_ptr<const Executable> prepare(const Trace& trace, const Options& /*options*/) override {
    return share<const Executable>(new InterpretedProgram(trace));
  }
};

WEFT_API std::shared_ptr<DeviceState> open() {
  require_exact_floats("reference");
  return make_device(share<Platform>(new HostPlatform({DeviceKind::reference, "reference", "sequential interpreter"})),
                     share<Backend>(new ReferenceBackend));
}

}  // namespace weft::inline WEFT_ABI::detail::reference
