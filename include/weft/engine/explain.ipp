// Defines the function of engine_api.hpp that explains a program.
#pragma once

#include "weft/engine/engine_api.hpp"
#include "weft/exec/device_state.hpp"
#include "weft/exec/explain.hpp"
#include "weft/exec/planner.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API Report explain_arrays(const DeviceState* device, const Options& options, const NodeList& roots) {
  static constexpr Target sm_90{Target::Kind::gpu, 132, std::size_t{227} << 10};
  const Trace trace(roots, options_key(options));
  if (device != nullptr && device->backend->distributor() != nullptr)
    return device->backend->distributor()->explain(trace, options);
  const Target* const own = device != nullptr ? device->backend->target() : &sm_90;
  Target target = own != nullptr ? *own : Target{Target::Kind::cpu};
  target.block_size = options.block_size;
  // The reference device stores every array, as an unfused plan does.
  const Plan plan = make_plan(trace, {.fuse = options.fuse && own != nullptr}, target);
  const SmallVector<Bits, 16> host_values = trace.current_host_values();
  SmallVector<bool> is_consumed = trace.private_sources();
  for (std::size_t k = 0; k != is_consumed.size(); ++k) {
    const Input& input = input_of(*trace.sources()[k]);
    // A run copies the host's data, unless the device can read that where it lies.
    is_consumed[k] = input.on_device ? is_consumed[k] && input.owned != nullptr
                                     : target.kind == Target::Kind::gpu || input.host.split != nullptr;
  }
  Report report =
      Explainer(plan, host_values, target, device != nullptr ? device->backend->driver.get() : nullptr, is_consumed)
          .run();
  if (own == nullptr) report.source.clear();  // It compiles nothing.
  return report;
}

}  // namespace weft::inline WEFT_ABI::detail
