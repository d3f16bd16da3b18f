// The compiled variants of one Work, and how a launch's values reach a kernel's parameters.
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

class Compiler {
 public:
  virtual ~Compiler() = default;
  virtual std::unique_ptr<const Module> compile(const Kernel& kernel, const Options& options) const = 0;
};

/// The values that fit a launch's 4096 bytes of parameters.
inline constexpr std::size_t max_parameters = 512;

class KernelFamily {
 public:
  KernelFamily(std::shared_ptr<const Work> work, Target target, const Options& options)
      : schedule(std::move(work), target), options_(options) {}

  /// Compiles each variant once, however many threads ask for it.
  const LoadedKernel& variant(const Variant& wanted, const Compiler& compiler, Backend& backend) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [known, kernel] : variants_) {
      if (known == wanted) return kernel;
    }
    const Kernel kernel = schedule.build(wanted);
    if (kernel.parameters.size() > max_parameters) {
      throw LimitError(fmt::format("a kernel needs {} arrays and values, which is past the limit of {}",
                                   kernel.parameters.size(), max_parameters));
    }
    variants_.emplace_back(wanted, LoadedKernel{kernel.parameters, compiler.compile(kernel, options_)});
    ++backend.kernels_compiled;
    return variants_.back().second;
  }

  const Schedule schedule;

 private:
  Options options_;
  std::mutex mutex_;
  std::list<std::pair<Variant, LoadedKernel>> variants_;
};

/// The memory of one launch.
struct LaunchMemory {
  std::vector<Slice> inputs, outputs;
  Slice faults;  // none if nothing can fault
};

inline void launch_kernel(const LoadedKernel& kernel, const Launch& launch, std::span<const Bits> arguments,
                          const LaunchMemory& memory, StreamState& stream) {
  std::vector<Bits> values;
  std::vector<Allocation*> reads;
  std::vector<Allocation*> writes;
  std::vector<Slice> temporaries;
  values.reserve(kernel.parameters.size());
  const auto pass = [&](const Parameter& parameter, const Slice& slice) {
    (parameter.read_only ? reads : writes).push_back(slice.memory.get());
    return address_of(slice);
  };
  const auto value_of = [&](const Parameter& parameter) -> Bits {
    const auto bytes = [&](std::int64_t count) { return static_cast<std::size_t>(count * size_of(parameter.type)); };
    switch (parameter.role) {
      case Role::argument: return arguments[parameter.index];
      case Role::geometry: return to_bits(launch.geometry[parameter.index]);
      case Role::input: return pass(parameter, memory.inputs[parameter.index]);
      case Role::output: return pass(parameter, memory.outputs[parameter.index]);
      case Role::scratch: return pass(parameter, temporaries.emplace_back(stream.allocate(bytes(launch.scratch))));
      case Role::zeroed: return pass(parameter, temporaries.emplace_back(stream.allocate_zeros(bytes(launch.zeroed))));
      case Role::counters: return pass(parameter, stream.zeros());
      default:
        return memory.faults.memory ? pass(parameter, memory.faults)
                                    : pass(parameter, stream.zeros()) + StreamState::counter_bytes;
    }
  };
  for (const Parameter& parameter : kernel.parameters) values.push_back(value_of(parameter));
  stream.submit(reads, writes, [&] { kernel.module->launch(stream.queue(), launch.blocks, values); });
}

}  // namespace weft::inline WEFT_ABI::detail
