// The schedules for maps that only a program with indices or with scalar loops needs, and so compiles.
#pragma once

#include "weft/ir/node.hpp"
#include "weft/schedules/cpu/chunked_loop.hpp"
#include "weft/schedules/cpu/lockstep.hpp"
#include "weft/schedules/cpu/map.hpp"
#include "weft/schedules/cpu/pieces.hpp"
#include "weft/schedules/gpu/map.hpp"

namespace weft::inline WEFT_ABI::detail {

class Indexing : public Extension {
 public:
  [[nodiscard]] const Schedules* map_schedules() const override {
    static constexpr Candidate on_gpu[]{candidate<gpu::TransposingMap>, candidate<gpu::Map>};
    static constexpr Candidate on_cpu[]{candidate<cpu::TransposingMap>, candidate<cpu::ShortRowsMap>,
                                        candidate<cpu::PiecewiseMap>, candidate<cpu::LockstepMap>, candidate<cpu::Map>};
    static constexpr Schedules schedules{on_gpu, on_cpu, find_slopes};
    return &schedules;
  }
};

class ScalarLoops : public LoopExtension {
 public:
  [[nodiscard]] const Schedules* map_schedules() const override { return index_extension()->map_schedules(); }

  bool try_to_emit(ScalarLowering& lowering, const Placement::Instance& instance,
                   const SmallVector<Variable>& state) const override {
    ChunkedLoop loop(lowering, instance);
    return loop.applies() && (loop.emit(state), true);
  }
};

WEFT_API const Extension* index_extension() {
  static constexpr Indexing definition;
  return &definition;
}

WEFT_API const Extension* loop_extension() {
  static constexpr ScalarLoops definition;
  return &definition;
}

}  // namespace weft::inline WEFT_ABI::detail
