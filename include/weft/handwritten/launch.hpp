// One launch of a hand-written kernel, as a program whose results are the arrays that it may write.
#pragma once

#include <array>
#include <span>
#include <utility>
#include <vector>

#include "weft/exec/launcher.hpp"
#include "weft/schedules/handwritten.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A kernel for one device, shape of block and choice of sizes.
struct ReadyKernel {
  const LoadedKernel* loaded;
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

  void run(Bindings bindings, StreamState& stream, std::span<DeviceArray> results) const override {
    const std::vector<Parameter>& parameters = ready_.loaded->parameters;
    const bool may_fault = std::any_of(parameters.begin(), parameters.end(),
                                       [](const Parameter& one) { return one.role == Role::faults; });
    Launcher launcher(*backend_.driver, stream, false);
    const std::shared_ptr<Verdict> verdict = launcher.inherit(bindings.verdicts, may_fault, backend_);
    LaunchMemory memory;
    if (verdict) memory.faults = verdict->record;
    // A copy, which cannot change while the threads read it, so that all of a block agree.
    memory.inputs.push_back(bindings.verdicts.empty() ? Slice{stream.zeros().memory, StreamState::counter_bytes}
                                                      : stream.duplicate(verdict->record, sizeof(FaultRecord)));

    std::size_t written = 0;
    for (std::size_t source = 0; source != bindings.sources.size(); ++source) {
      std::vector<Slice>& fields = bindings.sources[source];
      if (source >= script_.globals.size() || !script_.globals[source].writable) {
        memory.inputs.insert(memory.inputs.end(), fields.begin(), fields.end());
        continue;
      }
      DeviceArray& result = results[written++];
      result.verdict = verdict;
      for (Slice& field : fields) {
        result.fields.push_back(is_exclusive(field) ? std::move(field)
                                                    : stream.duplicate(field, result.bytes(result.fields.size())));
        memory.outputs.push_back(result.fields.back());
      }
    }
    const auto submit = [&] {
      launcher.launch(*ready_.loaded,
                      {{}, grid_[0] * grid_[1] * grid_[2], {grid_[0], grid_[1], grid_[2], ready_.first_site}},
                      bindings.literals, memory);
    };
    try {
      backend_.time_logs.are_open()
          ? backend_.time_logs.add(ready_.loaded, ready_.loaded->name, launcher.time(submit), bytes_)
          : submit();
    } catch (const KernelError&) {
      throw DeferredFault{std::current_exception()};
    }
    ++backend_.kernels_launched;
    if (verdict && !backend_.target()) settle(*verdict, stream);
  }

 private:
  /// A device with no kernels of its own passes no record on.
  static void settle(Verdict& verdict, const Channel& channel) {
    try {
      check_verdict(verdict, channel);
      verdict.clean = true;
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
