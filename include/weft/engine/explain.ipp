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
  const Plan plan = make_plan(trace, {options.fast_math, options.fuse && own != nullptr}, target);
  const SmallVector<Bits, 16> host_values = trace.current_host_values();
  SmallVector<bool> is_consumed = trace.private_sources();
  for (std::size_t k = 0; k != is_consumed.size(); ++k)
    is_consumed[k] = is_consumed[k] && input_of(*trace.sources()[k]).owned != nullptr;
  return Explainer(plan, host_values, target, device != nullptr ? device->backend->driver.get() : nullptr)
      .run(is_consumed);
}

}  // namespace weft::inline WEFT_ABI::detail
