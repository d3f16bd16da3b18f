// Keeps the compiled forms of a hand-written kernel, and launches and explains it.
#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "weft/builders/control.hpp"
#include "weft/core/mutex.hpp"
#include "weft/engine/invocation.hpp"
#include "weft/exec/drawing.hpp"
#include "weft/handwritten/definition.hpp"
#include "weft/handwritten/launch.hpp"
#include "weft/kernel/print/print.hpp"

namespace weft::inline WEFT_ABI::detail {

struct KernelDefinition {
  /// The device owns the loaded kernel, and may forget it or end.
  struct Entry {
    std::weak_ptr<DeviceState> device;
    Specialization chosen;
    std::weak_ptr<const LoadedKernel> loaded;
    ReadyKernel ready;  // without its `loaded`
  };

  /// Calls that differ in their arguments and their grid alone have one number, so that their programs share a plan.
  struct KnownCall {
    NamedSizes sizes;
    LaunchShape shape;
    ProfileCheck check;
    Bits number;
    NodeList free_arrays;
  };

  static constexpr std::size_t max_entries = 256;

  KernelDefinition(Script traced, const Options& chosen) : script(std::move(traced)), options(chosen) {}

  ReadyKernel ready_for(const Place& place, const NamedSizes& sizes, const LaunchShape& shape) {
    ReadyKernel ready = find(place.device, sizes, shape);
    if (!ready.loaded) ready = prepare(place, sizes, shape);
    require_room(ready.shared_bytes, shape);
    return ready;
  }

  ReadyKernel find(const DeviceRef& device, const NamedSizes& sizes, const LaunchShape& shape) {
    const std::scoped_lock lock(mutex);
    for (const Entry& entry : entries) {
      if (entry.chosen.block != shape.block || entry.chosen.sizes != sizes || entry.device.lock() != device) continue;
      ReadyKernel ready = entry.ready;
      if ((ready.loaded = entry.loaded.lock())) return ready;
    }
    return {};
  }

  ReadyKernel prepare(const Place& place, const NamedSizes& sizes, const LaunchShape& shape) {
    const DeviceKind kind = place.device->platform->info.kind;
    const Specialization chosen{shape.block, sizes, kind != DeviceKind::cpu, kind == DeviceKind::simulator};
    const Handwritten lowered = ScriptLowering::lower(script, chosen);
    if (!lowered.assertions.empty()) {
      const NodeRef checked = make_generate(make_list({make_index_constant(0)}), lowered.assertions,
                                            [](const Frame& frame) { return frame.indices(); });
      await_array(*launch_arrays(place, options, {checked}, false).front());
    }
    ReadyKernel ready{nullptr, lowered.free_arrays, lowered.first_site,
                      static_cast<std::size_t>(lowered.kernel.shared_offsets().back())};
    require_room(ready.shared_bytes, shape);
    auto loaded = place.device->backend->load_named(key_of(lowered.kernel), options, [&] { return lowered.kernel; });
    const std::scoped_lock lock(mutex);
    entries.erase_if([](const Entry& entry) { return entry.loaded.expired(); });
    if (entries.size() == max_entries) entries.erase(0);
    entries.push_back({place.device, chosen, loaded, ready});
    ready.loaded = std::move(loaded);
    return ready;
  }

  void require_room(std::size_t bytes, const LaunchShape& shape) const {
    if (bytes > shape.max_shared_bytes)
      detail::throw_error<LimitError>("kernel \"{}\" needs {} bytes of shared memory, but the launch's profile has {}",
                                      script.name, bytes, shape.max_shared_bytes);
  }

  /// Its text, and what else its messages depend on.
  [[nodiscard]] std::string key_of(const Kernel& kernel) const {
    std::string key =
        format_text("{} {} {} {}\n", kernel_key(options), kernel.block_shape[0], kernel.block_shape[1], script.name) +
        print_cuda(kernel);
    for (const Instruction& instruction : kernel.code) key += format_text(" {}", instruction.site);
    for (const Memory& memory : kernel.memories) key += memory.label;
    return key;
  }

  const Script script;
  const Options options;
  Mutex mutex;
  SmallVector<Entry> entries;
  SmallVector<KnownCall> calls;
};

WEFT_API std::shared_ptr<KernelDefinition> define_kernel(Script script, const Options& options) {
  return share<KernelDefinition>(new KernelDefinition(std::move(script), options));
}

/// A distributed device runs only programs, so there a launch is a program of one call.
inline NodeList as_program(const std::shared_ptr<KernelDefinition>& kernel, const NamedSizes& sizes,
                           const LaunchShape& shape, const Arguments& arguments) {
  NodeList scalars;
  for (const Bits bits : arguments.scalars)
    scalars.push_back(make_host_value(kernel->script.argument_types[scalars.size()], bits));
  NodeList arrays;
  for (const Arguments::Array& array : arguments.arrays) {
    const Script::Global& parameter = kernel->script.globals[arrays.size()];
    NodeList extents;
    for (const std::int64_t extent : std::span(array.extents).first(parameter.rank))
      extents.push_back(make_host_value(ScalarType::i64, to_bits(extent)));
    arrays.push_back(make_source(parameter.types, extents, share<const Source>(new Input(array.data))));
  }
  const ProfileCheck checked_already = [](const DeviceInfo& /*device*/) {};
  return make_kernel_call(kernel, sizes, shape, checked_already, scalars, std::move(arrays));
}

WEFT_API ArrayRefs launch_kernel(const Place& place, const std::shared_ptr<KernelDefinition>& definition,
                                 const NamedSizes& sizes, const LaunchShape& shape, const Arguments& arguments) {
  KernelDefinition& kernel = *definition;
  if (place.device->backend->distributor() != nullptr)
    return launch_arrays(place, kernel.options, as_program(definition, sizes, shape, arguments), true);
  const ReadyKernel ready = kernel.ready_for(place, sizes, shape);
  Invocation invocation(place.device, *place.stream);
  invocation.bindings.host_values = arguments.scalars;
  std::uint64_t bytes = 0;
  for (std::size_t k = 0; k != arguments.arrays.size(); ++k) {
    const Script::Global& parameter = kernel.script.globals[k];
    const auto extents = std::span(arguments.arrays[k].extents).first(parameter.rank);
    invocation.add_source(arguments.arrays[k].data, parameter.types, true);
    bytes += static_cast<std::uint64_t>(checked_size(extents) * bytes_of(parameter.types));
    if (parameter.writable) invocation.add_result(parameter.types, {extents.begin(), extents.end()});
  }
  if (!ready.free_arrays.empty()) {
    for (const ArrayRef& array : launch_arrays(place, kernel.options, ready.free_arrays, false))
      invocation.add_array(*array);
  }
  return invocation.run(KernelRun(*place.device->backend, kernel.script, ready, shape.grid, bytes), true);
}

class KernelCallSite final : public Callee {
 public:
  KernelCallSite(std::shared_ptr<KernelDefinition> kernel, KernelDefinition::KnownCall call)
      : kernel_(std::move(kernel)), call_(std::move(call)) {}

  void run(Bindings& bindings, StreamState& stream, std::span<DeviceArray> results) const override {
    const DeviceRef& device = *bindings.device;
    call_.check(device->platform->info);
    const ReadyKernel ready = kernel_->ready_for({device, device->stream}, call_.sizes, call_.shape);
    // Each lowering makes its own array for a number that the kernel takes from an array's extents.
    const auto is_alike = [](const NodeRef& a, const NodeRef& b) {
      return a == b || (a->op == Op::generate && b->op == Op::generate && a->fields == b->fields);
    };
    ensure(std::ranges::equal(ready.free_arrays, call_.free_arrays, is_alike),
           "a kernel captures other arrays on one device than on another");
    std::array<std::int64_t, 3> grid{};
    for (std::int64_t& blocks : grid) {
      blocks = static_cast<std::int64_t>(bindings.host_values.front());
      bindings.host_values.erase(0);
    }
    std::uint64_t bytes = 0;
    for (const DeviceArray& result : results)
      bytes += static_cast<std::uint64_t>(result.size() * bytes_of(result.types));
    KernelRun(*device->backend, kernel_->script, ready, grid, bytes).run(bindings, stream, results);
  }

  [[nodiscard]] std::string_view name() const override { return kernel_->script.name; }

  [[nodiscard]] std::optional<Kernel> lower(const Target& target) const override {
    return ScriptLowering::lower(kernel_->script, {call_.shape.block, call_.sizes, target.kind == Target::Kind::gpu})
        .kernel;
  }

  [[nodiscard]] Options options() const override { return kernel_->options; }

  [[nodiscard]] std::string describe(const Target& /*target*/) const override {
    return format_text("kernel \"{}\", hand-written, in blocks of {} threads", kernel_->script.name,
                       format_list<int>(call_.shape.block));
  }

 private:
  std::shared_ptr<KernelDefinition> kernel_;
  KernelDefinition::KnownCall call_;
};

WEFT_API NodeList make_kernel_call(const std::shared_ptr<KernelDefinition>& kernel, const NamedSizes& sizes,
                                   const LaunchShape& shape, ProfileCheck check, const NodeList& scalars,
                                   NodeList arrays) {
  const auto find_or_add = [&]() -> KernelDefinition::KnownCall {
    {
      const std::scoped_lock lock(kernel->mutex);
      for (const KernelDefinition::KnownCall& known : kernel->calls) {
        if (known.sizes == sizes && known.shape.block == shape.block && known.check == check &&
            known.shape.max_shared_bytes == shape.max_shared_bytes)
          return known;
      }
    }
    const Handwritten lowered = ScriptLowering::lower(kernel->script, {shape.block, sizes});
    const std::scoped_lock lock(kernel->mutex);
    if (kernel->calls.size() == KernelDefinition::max_entries) kernel->calls.erase(0);
    return kernel->calls.push_back({sizes, shape, check, fresh_binder(), lowered.free_arrays});
  };
  KernelDefinition::KnownCall call = find_or_add();
  NodeList values;
  for (const std::int64_t blocks : shape.grid) values.push_back(make_host_value(ScalarType::i64, to_bits(blocks)));
  for (const NodeRef& scalar : scalars) values.push_back(after_assertions(scalar));
  NodeList written;
  for (std::size_t k = 0; k != arrays.size(); ++k) {
    if (kernel->script.globals[k].writable) written.push_back(arrays[k]);
  }
  arrays.append(call.free_arrays);
  const Bits number = call.number;
  const NodeRef producer =
      make_node({.op = Op::call, .bits = number}, {make_list(values), make_list(arrays), make_list(written)}, 0,
                share<const Source>(new KernelCallSite(kernel, std::move(call))));
  return results_of_call(producer);
}

inline std::vector<ParameterUse> uses_of(const Script& script, const Kernel& kernel) {
  std::array<Ids, 2> owners{Ids{no_id}, Ids{}};  // the parameter of each input and output
  for (const Script::Array& array : script.arrays) {
    if (array.space == Space::global) owners[array.role == Role::input ? 0 : 1].push_back(array.parameter);
  }
  std::vector<ParameterUse> uses(script.parameters);
  for (const Instruction& instruction : kernel.code) {
    const bool global =
        touches_memory(instruction.code) && kernel.memories[instruction.attribute].space == Space::global;
    if (!global && instruction.code != Code::parameter) continue;
    const Parameter& used =
        kernel.parameters[global ? static_cast<std::size_t>(kernel.memories[instruction.attribute].size)
                                 : instruction.attribute];
    const Ids& list = global ? owners[used.role == Role::input ? 0 : 1] : script.argument_parameters;
    if (used.role == Role::geometry || used.role == Role::faults || used.index >= list.size() ||
        list[used.index] == no_id)
      continue;
    const Id parameter = list[used.index];
    const auto is_its = [&](const Script::Array& array) {
      return array.space == Space::global && array.parameter == parameter;
    };
    if (!global && script.arrays.any(is_its)) continue;  // just an extent
    const ParameterUse use = instruction.code == Code::atomic  ? ParameterUse::read_and_written
                             : instruction.code == Code::store ? ParameterUse::written
                                                               : ParameterUse::read;
    uses[parameter] = static_cast<ParameterUse>(static_cast<int>(uses[parameter]) | static_cast<int>(use));
  }
  return uses;
}

WEFT_API KernelReport explain_kernel(const KernelDefinition& kernel, const NamedSizes& sizes,
                                     const LaunchShape& shape) {
  const Handwritten lowered = ScriptLowering::lower(kernel.script, {shape.block, sizes});
  KernelReport report{{},
                      uses_of(kernel.script, lowered.kernel),
                      lowered.free_arrays.size(),
                      static_cast<std::size_t>(lowered.kernel.shared_offsets().back()),
                      lowered.failure_tolerant};
  kernel.require_room(report.shared_bytes, shape);
  report.kernels = report.launches = 1;
  report.source = report.cuda_source = print_cuda(lowered.kernel);
  report.text =
      format_text("kernel \"{}\": {} blocks of {} threads, shared bytes: {}, free arrays: {}, failure tolerant: {}\n",
                  kernel.script.name, format_shape(shape.grid), format_list<int>(shape.block), report.shared_bytes,
                  report.free_arrays, report.failure_tolerant);
  constexpr std::array words{"unused", "read", "written", "read and written"};
  Drawing drawing;
  const std::size_t body = drawing.add_node("box", kernel.script.name);
  for (std::size_t k = 0; k != report.uses.size(); ++k) {
    const ParameterUse use = report.uses[k];
    report.text += format_text("  parameter {}: {}\n", k + 1, words[static_cast<std::size_t>(use)]);
    const std::size_t parameter = drawing.add_node("ellipse", format_text("parameter {}", k + 1));
    if (use == ParameterUse::read || use == ParameterUse::read_and_written) drawing.add_edge(parameter, body);
    if (use >= ParameterUse::written) drawing.add_edge(body, parameter);
  }
  report.graphviz = drawing.text();
  for (const auto& [name, size] : sizes) report.text += format_text("  size \"{}\": {}\n", name, size);
  return report;
}

}  // namespace weft::inline WEFT_ABI::detail
