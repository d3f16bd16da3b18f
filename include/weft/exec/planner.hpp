// From a traced program to its plan.
#pragma once

#include "weft/core/options.hpp"
#include "weft/ir/trace.hpp"
#include "weft/plan/plan.hpp"
#include "weft/schedules/launch.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API Plan make_plan(const Trace& trace, const Options& options, const Target& target = {});

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/exec/indexing.ipp"
#include "weft/exec/planner.ipp"
#endif
