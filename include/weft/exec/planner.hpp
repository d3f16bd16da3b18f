// From a traced program to its plan.
#pragma once

#include "weft/core/options.hpp"
#include "weft/ir/trace.hpp"
#include "weft/plan/plan.hpp"
#include "weft/schedules/launch.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The plan serves a run with these host values, and any other for which its assumptions hold. With no host values
/// it is general: it serves any run.
WEFT_API Plan make_plan(FunctionRef<ArrayProgram()> traced, std::span<const Bits> host_values, const Options& options,
                        const Target& target);

inline Plan make_plan(const Trace& trace, const Options& options, const Target& target = {}) {
  return make_plan([&] { return trace.program(); }, trace.current_host_values(), options, target);
}

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/exec/indexing.ipp"
#include "weft/exec/planner.ipp"
#include "weft/exec/stages/staging.ipp"
#endif
