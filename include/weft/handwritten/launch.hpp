// One launch of a hand-written kernel, as a program whose results are the arrays that it may write.
#pragma once

#include <array>
#include <span>
#include <utility>

#include "weft/exec/launcher.hpp"
#include "weft/handwritten/lowering.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A kernel for one device, shape of block and choice of sizes.
struct ReadyKernel {
  std::shared_ptr<const LoadedKernel> loaded;
  NodeList free_arrays;
  std::uint32_t first_site;
  std::size_t shared_bytes;
};

class KernelRun final : public Executable {
 public:
  /// `bytes` are those of all arrays. The results come with their extents.
  KernelRun(Backend& backend, const Script& script, const ReadyKernel& ready, std::array<std::int64_t, 3> grid,
            std::uint64_t bytes)
      : backend_(backend), script_(script), ready_(ready), grid_(grid), bytes_(bytes) {}

  void run(Bindings& bindings, StreamState& stream, std::span<DeviceArray> results) const override {
    const SmallVector<Parameter>& parameters = ready_.loaded->parameters;
    const bool may_fault = parameters.any([](const Parameter& one) { return one.role == Role::faults; });
    Launcher launcher(backend_);
    launcher.begin(stream);
    const std::shared_ptr<FaultStatus> status = launcher.inherit(bindings.statuses, may_fault);
    launcher.flush();
    LaunchMemory memory;

    // A copy, which cannot change while the threads read it, so that all of a block agree.
    memory.inputs.push_back(bindings.statuses.empty() ? Slice{stream.zeros().memory, StreamState::counter_bytes}
                                                      : stream.duplicate(status->record, sizeof(FaultRecord)));

    std::size_t written = 0;
    for (std::size_t source = 0; source != bindings.sources.size(); ++source) {
      Slices& fields = bindings.sources[source];
      if (source >= script_.globals.size() || !script_.globals[source].writable) {
        memory.inputs.append(fields);
        continue;
      }
      DeviceArray& result = results[written++];
      result.status = status;
      for (Slice& field : fields) {
        result.fields.push_back(is_exclusive(field) ? std::move(field)
                                                    : stream.duplicate(field, result.bytes(result.fields.size())));
        memory.outputs.push_back(result.fields.back());
      }
    }
    const auto submit = [&] {
      Launch launch{grid_[0] * grid_[1] * grid_[2], {{grid_[0], grid_[1], grid_[2], ready_.first_site}}};
      launcher.launch(*ready_.loaded, launch, bindings.host_values, memory, status.get());
      launcher.flush();
    };
    try {
      backend_.time_logs.are_open()
          ? backend_.time_logs.add(ready_.loaded->module->serial, ready_.loaded->name, launcher.time(submit), bytes_)
          : submit();
    } catch (const KernelError&) {
      throw DeferredFault{std::current_exception()};
    }
    ++backend_.kernels_launched;
    if (status && backend_.target() == nullptr) settle(*status, stream);
  }

 private:
  /// A device with no kernels of its own passes no record on.
  static void settle(FaultStatus& status, const Channel& channel) {
    try {
      throw_if_faulted(status, channel);
      status.clean = true;
    } catch (const Error&) {
      throw DeferredFault{std::current_exception()};
    }
  }

  Backend& backend_;
  const Script& script_;
  const ReadyKernel& ready_;
  std::array<std::int64_t, 3> grid_;
  std::uint64_t bytes_;
};

}  // namespace weft::inline WEFT_ABI::detail
