// Gives an Invocation the inputs of an expression, or of one call of a Program.
#pragma once

#include <memory>
#include <new>
#include <utility>

#include "weft/builders/nan_trap.hpp"
#include "weft/core/environment.hpp"
#include "weft/engine/invocation.hpp"
#include "weft/ir/run_observer.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Planning, staging and the interpreting devices use the host's heap, which may run out.
inline constexpr const char* host_is_full = "the host has no memory left for a program";

[[noreturn, gnu::cold]] inline void throw_host_is_full() { throw OutOfMemory(host_is_full); }

/// Throws the error that has ended a launch. If the device has ranks elsewhere, they throw it too.
[[noreturn, gnu::cold]] inline void fail_launch(const Place& place) {
  std::exception_ptr error;
  try {
    throw;
  } catch (const std::bad_alloc&) {
    error = std::make_exception_ptr(OutOfMemory(host_is_full));
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  Distributor* const distributor = place.device->backend->distributor();
  std::rethrow_exception(distributor != nullptr ? distributor->share_error(error) : error);
}

/// The stream that computed an array, unless that has been given back to its owner.
inline Channel channel_of(const DeviceArray& array) {
  return {array.device->pool, array.ready.queue->retired ? array.device->stream->now().queue : array.ready.queue};
}

/// Adds the trap if it is switched on, and gives the options that say so.
inline Options add_nan_trap(Options options, NodeList& roots) {
  if (!traps_nan() || (options.weft_instruments & has_nan_trap) != 0) return options;
  roots = NanTrap::add_to(roots);
  options.weft_instruments |= has_nan_trap;
  return options;
}

/// Gives the program that is to run. `roots` may be replaced, and must outlive the run.
inline std::shared_ptr<const Executable> bind_expression(Invocation& invocation, const Options& given,
                                                         NodeList& roots) {
  Options options = add_nan_trap(given, roots);
  if (RunObserver* const observer = RunObserver::innermost) {
    observer->checkpoint();
    options.weft_instruments |= observer->instruments;
  }
  const Trace trace(roots, options_key(options));
  std::shared_ptr<const Executable> executable = invocation.device().executable_for(trace, options);
  invocation.bindings.host_values = trace.current_host_values();
  for (const Node* value : trace.host_values()) {
    if (value->source) invocation.add_dependence(unsettled_array_of(*value));
  }
  const auto& sources = trace.sources();
  const bool consumes = sources.any([](const Node* node) { return input_of(*node).owned != nullptr; });
  const SmallVector<bool> is_private = consumes ? trace.private_sources() : SmallVector<bool>();
  for (std::size_t k = 0; k != sources.size(); ++k)
    invocation.add_source(input_of(*sources[k]), sources[k]->fields, consumes && is_private[k]);
  invocation.add_results(roots);
  return executable;
}

struct CompiledProgram {
  DeviceRef device;
  Options options;
  NodeList roots, parameters;
  std::shared_ptr<const Executable> executable;
  SmallVector<Bits, 16> host_values;
  Trace::Nodes sources;
  Ids host_value_arguments, source_arguments;        // for each, the argument that replaces it, or no_id
  SmallVector<const DeviceArray*> dependences = {};  // the arrays whose extents it has captured, which `roots` hold

  /// The same program, reading and writing the caller's memory as it lies, by the forms of that memory. One is null if
  /// the host is to convert the memory instead.
  mutable KeyMap<std::shared_ptr<const CompiledProgram>> adapted = {};
  mutable Mutex adapting = {};
};

inline void bind_call(Invocation& invocation, const CompiledProgram& program, const Arguments& arguments) {
  if (const DeviceState& device = invocation.device(); &device != program.device.get())
    throw_error<DeviceError>("a program compiled for {} cannot run on a stream of {}{}", info_of(*program.device).name,
                             info_of(device).name, device.why_apart_from(*program.device));
  for (const DeviceArray* array : program.dependences) invocation.add_dependence(*array);
  // The function may use nothing of an argument but its extents.
  for (const Arguments::Array& argument : arguments.arrays) {
    const ArrayRef array = argument.data.borrowed.lock();
    if (array && array->status) invocation.add_dependence(*array);
  }
  auto& host_values = invocation.bindings.host_values;
  host_values.append(program.host_values);
  for (std::size_t k = 0; k != host_values.size(); ++k) {
    if (program.host_value_arguments[k] < arguments.scalars.size())
      host_values[k] = arguments.scalars[program.host_value_arguments[k]];
  }
  invocation.bindings.sources.reserve(program.sources.size());
  for (std::size_t k = 0; k != program.sources.size(); ++k) {
    const bool replaced = program.source_arguments[k] < arguments.arrays.size();
    invocation.add_source(replaced ? arguments.arrays[program.source_arguments[k]].data : input_of(*program.sources[k]),
                          program.sources[k]->fields, replaced);
  }
  invocation.add_results(program.roots);
}

}  // namespace weft::inline WEFT_ABI::detail
