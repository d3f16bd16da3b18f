// Defines the functions of waist.hpp: inline, or in the one source file of the compiled library.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "weft/api/binding.hpp"
#include "weft/api/engine_kernels.hpp"
#include "weft/api/engine_streams.hpp"
#include "weft/api/registry.hpp"
#include "weft/api/waist.hpp"
#include "weft/exec/explain.hpp"

// NOLINTBEGIN(misc-definitions-in-headers)
namespace weft::inline WEFT_ABI::detail {

WEFT_API DeviceRef open_device(std::string_view name) { return Registry::instance().open(name); }
WEFT_API DeviceRef open_default_device() { return Registry::instance().open_default(); }
WEFT_API void close_devices() noexcept { Registry::instance().close(); }

WEFT_API std::vector<DeviceRef> open_all_devices() {
  std::string causes;
  return Registry::instance().open_all(causes);
}

WEFT_API std::string describe_devices() {
  std::string text = fmt::format(
      "weft {}.{}.{}, default device {} ({})\n", WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR, WEFT_VERSION_PATCH,
      info_of(*open_default_device()).name,
      environment("WEFT_DEVICE") ? "set by WEFT_DEVICE" : "the first of cuda, cpu and reference that works");
  std::string causes;
  for (const DeviceRef& device : Registry::instance().open_all(causes)) {
    const DeviceInfo& info = info_of(*device);
    const std::string units =
        info.compute_capability != 0 ? fmt::format("sm_{}, multiprocessors", info.compute_capability) : "threads";
    text += fmt::format("  {}: {}, {}: {}, memory: {} MiB\n", info.name, info.model, units, info.processors,
                        info.memory_bytes >> 20);
  }
  return text + causes;
}

WEFT_API const DeviceInfo& info_of(const DeviceState& device) { return device.platform->info; }
WEFT_API void limit_memory(DeviceState& device, std::size_t bytes) { device.pool->set_limit(bytes); }
WEFT_API void trim_memory(DeviceState& device) { device.pool->trim(); }

WEFT_API DeviceStatistics statistics_of(const DeviceState& device) {
  DeviceStatistics statistics{device.backend->kernels_compiled, device.backend->kernels_launched};
  device.pool->report(statistics);
  statistics.traffic = device.platform->traffic();
  return statistics;
}

WEFT_API std::function<std::vector<KernelTime>()> watch_kernels(const DeviceRef& device) {
  TimeLogs& logs = device->backend->time_logs;
  const std::shared_ptr<const TimeLogs::Log> log(&logs.open(),
                                                 [device, &logs](const TimeLogs::Log* own) { logs.close(*own); });
  return [log, &logs] { return logs.read(*log); };
}

WEFT_API Place default_place(const DeviceRef& device) { return {device, device->stream}; }
WEFT_API Place new_place(const DeviceRef& device) { return {device, device->make_stream()}; }
WEFT_API void finish_stream(const Place& place) { place.stream->queue().finish(place.stream->queue().stamp()); }

inline std::vector<Bits> literal_values(const Trace& trace) {
  std::vector<Bits> values;
  values.reserve(trace.literals().size());
  for (const Node* literal : trace.literals()) values.push_back(literal->bits);
  return values;
}

WEFT_API std::vector<ArrayRef> launch_arrays(const Place& place, const Options& options, NodeList roots, bool detach) {
  const Trace trace(roots);
  const std::shared_ptr<const Executable> executable = place.device->executable_for(trace, options);
  Invocation invocation(place.device, *place.stream);
  invocation.bindings.literals = literal_values(trace);
  const auto& sources = trace.sources();
  const bool consumes =
      std::any_of(sources.begin(), sources.end(), [](const Node* node) { return input_of(*node).owned != nullptr; });
  const std::vector<bool> is_private = consumes ? trace.private_sources() : std::vector<bool>();
  for (std::size_t k = 0; k != sources.size(); ++k)
    invocation.add_source(input_of(*sources[k]), sources[k]->fields, consumes && is_private[k]);
  invocation.add_results(roots);
  return invocation.run(*executable, detach);
}

WEFT_API Report explain_arrays(const DeviceState* device, const Options& options, const NodeList& roots) {
  constexpr Target sm_90{Target::Kind::gpu, 132};
  options_key(options);  // throws if they are out of range
  const Trace trace(roots);
  const std::optional<Target> target = device != nullptr ? device->backend->target() : sm_90;
  // The reference device stores every array, as an unfused plan does.
  const Plan plan = make_plan(trace.program(), {options.fast_math, options.fuse && target});
  const std::vector<Bits> literals = literal_values(trace);
  Target chosen = target.value_or(Target{Target::Kind::cpu, 1});
  chosen.block_size = options.block_size;
  return Explainer(plan, literals, chosen).run();
}

struct CompiledProgram {
  DeviceRef device;
  NodeList roots;
  std::shared_ptr<const Executable> executable;
  std::vector<Bits> literals;
  std::vector<const Node*> sources;
  std::vector<std::size_t> literal_arguments, source_arguments;  // for each, the argument that replaces it, if any
};

WEFT_API std::shared_ptr<const CompiledProgram> compile_arrays(const DeviceRef& device, const Options& options,
                                                               NodeList roots, const NodeList& parameters) {
  const Trace trace(roots);
  const auto positions = [&](std::span<const Node* const> nodes, Op kind) {
    std::unordered_map<const Node*, std::size_t> numbers;
    for (const NodeRef& parameter : parameters) {
      if (parameter->op == kind) numbers.emplace(parameter.get(), numbers.size());
    }
    std::vector<std::size_t> found;
    for (const Node* node : nodes) found.push_back(numbers.contains(node) ? numbers[node] : numbers.size());
    return found;
  };
  return std::make_shared<CompiledProgram>(CompiledProgram{device,
                                                           std::move(roots),
                                                           device->executable_for(trace, options),
                                                           literal_values(trace),
                                                           {trace.sources().begin(), trace.sources().end()},
                                                           positions(trace.literals(), Op::literal),
                                                           positions(trace.sources(), Op::source)});
}

WEFT_API std::vector<ArrayRef> call_program(const Place& place, const CompiledProgram& program,
                                            const Arguments& arguments) {
  if (place.device != program.device)
    throw DeviceError(fmt::format("a program compiled for {} cannot run on a stream of {}",
                                  info_of(*program.device).name, info_of(*place.device).name));
  Invocation invocation(place.device, *place.stream);
  invocation.bindings.recurring = true;
  std::vector<Bits>& literals = invocation.bindings.literals = program.literals;
  for (std::size_t k = 0; k != literals.size(); ++k) {
    if (program.literal_arguments[k] < arguments.scalars.size())
      literals[k] = arguments.scalars[program.literal_arguments[k]];
  }
  for (std::size_t k = 0; k != program.sources.size(); ++k) {
    const bool replaced = program.source_arguments[k] < arguments.arrays.size();
    invocation.add_source(replaced ? arguments.arrays[program.source_arguments[k]].data : input_of(*program.sources[k]),
                          program.sources[k]->fields, replaced);
  }
  invocation.add_results(program.roots);
  return invocation.run(*program.executable, true);
}

/// The stream that computed an array, unless that has been given back to its owner.
inline Channel channel_of(const DeviceArray& array) {
  return {array.device->pool, array.ready.queue->retired ? array.device->stream->now().queue : array.ready.queue};
}

WEFT_API void note_dropped(const DeviceArray& array) noexcept {
  static const bool strict = environment("WEFT_STRICT").value_or("0") != "0";
  if (!strict || std::uncaught_exceptions() != 0) return;
  const std::string text =
      fmt::format("weft: a handle to {} of {} on {} was dropped without being consumed\n", format_shape(array.extents),
                  format_fields(array.types), info_of(*array.device).name);
  static_cast<void>(std::fputs(text.c_str(), stderr));
}

WEFT_API void await_array(const DeviceArray& array) {
  array.ready.queue->finish(array.ready.command);
  if (!array.verdict) return;
  check_verdict(*array.verdict, channel_of(array));
  array.verdict->clean = true;
}

WEFT_API std::vector<std::shared_ptr<std::byte>> download_fields(const DeviceArray& array, bool sole_owner) {
  const Channel channel = channel_of(array);
  std::vector<std::shared_ptr<std::byte>> fields;
  for (const Slice& slice : array.fields) {
    slice.memory->require_readable();
    const std::size_t bytes = array.bytes(fields.size());
    if (sole_owner && array.device->platform->is_host && is_exclusive(slice) && bytes > slice.memory->capacity() / 2) {
      fields.emplace_back(slice.memory, host_pointer(address_of(slice)));
    } else {
      channel.download(fields.emplace_back(new std::byte[bytes], std::default_delete<std::byte[]>()).get(), slice,
                       bytes);
    }
  }
  return fields;
}

}  // namespace weft::inline WEFT_ABI::detail
// NOLINTEND(misc-definitions-in-headers)
