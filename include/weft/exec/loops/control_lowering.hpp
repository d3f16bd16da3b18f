// Lowers the control flow of a loop's steps to kernel IR, which does what a PlanWalker would. What becomes of arrays is
// left to the target.
#pragma once

#include "weft/exec/loops/scalars.hpp"
#include "weft/schedules/launch.hpp"

namespace weft::inline WEFT_ABI::detail {

class ControlLowering {
 protected:
  /// It declares the invariants, and then the extents of each of the survey's holders, as the next arguments.
  ControlLowering(const Plan& plan, const LoopSurvey& survey, LoopEnvironment& environment, Pointer faults,
                  const Target& target)
      : plan_(plan),
        target_(target),
        survey_(survey),
        b_(environment.b),
        scalars_(plan, survey, environment, faults),
        environment_(environment) {}
  ~ControlLowering() = default;

  virtual void emit(const KernelStep& step, const Slots& dying) = 0;
  virtual void move_arrays(const AssignStep& step, const Slots& dying) = 0;

  void emit_block(const Block& block) {
    for (const Step& step : block) {
      step.action.visit([&](const auto& action) { emit(action, step.releases); });
      for (const Slot slot : step.releases) environment_.release(slot);
    }
  }

  void emit_loop(const LoopStep& step, Value first_iteration) {
    const Variable counter = scalars_.counters[step.state] = b_.variable(first_iteration);
    b_.loop([&] {
      scalars_.scoped([&] {
        if (target_.polls()) environment_.poll();
        emit_block(step.head);
        b_.leave_if(~scalars_(step.test));
        if (!step.entry.empty()) scalars_.when(same(b_.get(counter), 0), [&] { emit_block(step.entry); });
        emit_block(step.body);
        b_.set(counter, b_.get(counter) + 1);
      });
    });
  }

  /// One iteration of a parallel loop.
  void emit_iteration(const LoopStep& step, Value iteration) {
    scalars_.counters[step.state] = b_.variable(iteration);
    scalars_.scoped([&] { emit_block(step.body); });
  }

  Value size_of_nest(const FlatNest& nest, Id which, const Values& arguments) {
    const GraphNode& node = nest.graph[which];
    return node.op == Op::argument ? arguments[node.attribute] : b_.constant(ScalarType::i64, node.bits);
  }

  /// Whether one of several slots is mentioned for the last time.
  static bool is_last_use(const Slots& slots, std::size_t k, const Slots& dying) {
    return dying.contains(slots[k]) && std::find(&slots[k] + 1, slots.end(), slots[k]) == slots.end();
  }

  const Plan& plan_;
  const Target& target_;
  const LoopSurvey& survey_;
  Builder& b_;
  LoopScalars scalars_;

 private:
  void choose(Id test, const Block& if_true, const Block& if_false) {
    scalars_.when(
        scalars_(test), [&] { emit_block(if_true); }, [&] { emit_block(if_false); });
  }

  void emit(const CheckStep& step, const Slots& /*dying*/) { scalars_.check(step.array); }
  void emit(const BranchStep& step, const Slots& /*dying*/) {
    survey_.may_be_true(step) ? choose(step.test, step.if_true, step.if_false) : emit_block(step.if_false);
  }
  static void emit(const LibraryCallStep& /*step*/, const Slots& /*dying*/) {}  // The survey refuses these two.
  static void emit(const CallStep& /*step*/, const Slots& /*dying*/) {}
  static void emit(const TimeTiledStep& /*step*/, const Slots& /*dying*/) {}  // Only plain bodies are emitted.

  void emit(const AlternativesStep& step, const Slots& /*dying*/) {
    survey_.may_merge(step) ? choose(step.test, step.merged, step.separate) : emit_block(step.separate);
  }

  void emit(const LoopStep& step, const Slots& /*dying*/) {
    emit_loop(step, b_.index(0));
    for (const Slot slot : step.invariants) environment_.release(slot);
  }

  void emit(const AssignStep& step, const Slots& dying) {
    Values extents;
    for (const Id array : step.arrays) extents.append(scalars_(plan_.program.graph.shape(array)));
    move_arrays(step, dying);
    for (std::size_t k = 0; k != extents.size(); ++k) b_.set(scalars_.extents.at(step.holder)[k], extents[k]);
  }

  LoopEnvironment& environment_;
};

}  // namespace weft::inline WEFT_ABI::detail
