// Branches, calls and barriers.
#include "machine_code/step.hpp"

namespace machine_code {
namespace {

using std::uint32_t;

/// The instruction at the label that is the last operand.
uint32_t label(const Step& step) {
  return static_cast<uint32_t>(step.instruction.operands.back().value) / instruction_bytes;
}

uint32_t barrier_number(const Step& step) { return static_cast<uint32_t>(step.operand(0).value); }

/// Some instructions take a second predicate beside their guard.
LaneMask taking_lanes(const Step& step) {
  return step.instruction.predicates.empty() ? step.lanes : step.lanes & step.predicate(0);
}

/// Calls `f` once for each value that some of the lanes hold, with those lanes.
template <std::invocable<LaneMask, uint32_t> F>
void for_each_value(LaneMask lanes, const PerLane<uint32_t>& values, F f) {
  while (lanes != 0) {
    const uint32_t value = values[first_lane(lanes)];
    const LaneMask holding = lanes & lanes_holding(values, value);
    f(holding, value);
    lanes &= ~holding;
  }
}

/// BRA.U and BRA.DIV never split a group. The first is taken if all its lanes agree to. The second is taken unless they
/// are just the lanes of a mask, and leads to a slower form of a warp's collective.
void branch(Step& step) {
  Warp& warp = step.warp;
  LaneMask lanes = taking_lanes(step);
  if (step.has("U") && lanes != warp.running.lanes) return;
  if (step.has("DIV")) {
    const LaneMask mask = step.read<uint32_t>(0)[first_lane(step.lanes)] & warp.alive;
    lanes = lanes == mask && lanes == warp.running.lanes ? 0 : warp.running.lanes;
  }
  warp.jump(lanes, label(step));
}

/// Each lane goes to its own offset from `base`, in bytes.
void jump_by_register(Step& step, std::int64_t base) {
  for_each_value(taking_lanes(step), step.read<uint32_t>(0), [&](LaneMask lanes, uint32_t offset) {
    step.warp.jump(lanes, (static_cast<uint32_t>(base) + offset) / instruction_bytes);
  });
}

/// Lanes with different masks go on as different groups, which is what .EXCLUSIVE and .COLLECTIVE rely on.
void synchronize_warp(Step& step) {
  if (step.has("ALL")) return step.warp.wait(step.lanes, Warp::Wait::lanes, all_lanes);
  for_each_value(step.lanes, step.read<uint32_t>(0), [&](LaneMask lanes, LaneMask mask) {
    if ((lanes & ~mask) != 0) throw Fault("a lane is not in its own mask");
    step.warp.wait(lanes, Warp::Wait::lanes, mask);
  });
}

void synchronize_block(Step& step) {
  if (step.instruction.operands.size() != 1 || barrier_number(step) != 0) throw Fault("named barriers are not known");
  if (step.has("RED")) {
    step.block.open_tally.counted += static_cast<unsigned>(std::popcount(taking_lanes(step)));
    step.block.open_tally.gives_any = step.has("OR");
  }
  step.warp.wait(step.lanes, Warp::Wait::block, 0);
}

void read_barrier_result(Step& step) {
  const auto [counted, gives_any] = step.block.closed_tally;
  const uint32_t result = gives_any ? uint32_t{counted != 0} : counted;
  step.write(tabulate([&](unsigned) { return result; }));
  if (!step.instruction.predicates.empty()) step.write_predicate(0, result != 0 ? all_lanes : 0);
}

// A call keeps no stack: the caller puts the place to return to in a register.
constexpr std::array opcodes{
    Opcode{"BRA", Pipe::other, "U DIV", branch},
    Opcode{"CALL", Pipe::other, "REL NOINC", branch},
    Opcode{"RET", Pipe::other, "REL NODEC", [](Step& step) { jump_by_register(step, step.operand(1).value); }},
    Opcode{"BRX", Pipe::other, "",
           [](Step& step) {
             jump_by_register(step, std::int64_t{step.warp.running.next} * instruction_bytes + step.operand(1).value);
           }},
    Opcode{"EXIT", Pipe::other, "", [](Step& step) { step.warp.exit(taking_lanes(step)); }},
    Opcode{"BSSY", Pipe::other, "", [](Step& step) { step.warp.join_barrier(step.lanes, barrier_number(step)); }},
    Opcode{"BREAK", Pipe::other, "",
           [](Step& step) { step.warp.leave_barrier(taking_lanes(step), barrier_number(step)); }},
    Opcode{"BSYNC", Pipe::other, "",
           [](Step& step) { step.warp.wait(step.lanes, Warp::Wait::convergence, barrier_number(step)); }},
    Opcode{"WARPSYNC", Pipe::other, "ALL COLLECTIVE EXCLUSIVE", synchronize_warp},
    Opcode{"BAR", Pipe::other, "SYNC RED POPC OR DEFER_BLOCKING", synchronize_block},
    Opcode{"B2R", Pipe::other, "RESULT", read_barrier_result},
    Opcode{"YIELD", Pipe::other, "", [](Step& step) { step.yield(); }},
    Opcode{"NANOSLEEP", Pipe::other, "", [](Step& step) { step.yield(); }},
    Opcode{"ENDCOLLECTIVE", Pipe::other, "", [](Step& /*step*/) {}},
    Opcode{"NOP", Pipe::other, "", [](Step& /*step*/) {}},
};

}  // namespace

std::span<const Opcode> control_opcodes() { return opcodes; }

}  // namespace machine_code
