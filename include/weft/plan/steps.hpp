// The steps of a plan. They work on slots, each of which holds one field of one array.
//
// Every Id here is a node of the program's graph, and every scalar among them is one that the host evaluates.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "weft/core/key_map.hpp"
#include "weft/core/one_of.hpp"
#include "weft/nest/nest.hpp"
#include "weft/plan/balance.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The fields of an array are in consecutive slots.
constexpr Slot operator+(Slot first, std::size_t field) {
  return static_cast<Slot>(static_cast<std::size_t>(first) + field);
}

/// Where a kernel's output lives.
struct Output {
  enum class Kind : std::uint8_t {
    fresh,   // It gets memory of its own, which may be that of an input that dies here.
    view,    // It is a run of one input. If a kernel's outputs are views, it need not be launched.
    update,  // The slot holds an array already, and the kernel changes that in place.
  };

  Slot slot;
  Kind kind = Kind::fresh;
  std::size_t viewed_input = 0;  // of a view: which of the step's inputs
  Id view_offset = no_id;        // of a view: the position of its first element there
};

struct Step;
using Block = SmallVector<Step>;

/// Evaluates the extents and the checks of an array.
struct CheckStep {
  Id array;
};

/// Launches a nest.
struct KernelStep {
  /// Why the outputs must be computed just as they are planned, if they must.
  enum class Purpose : std::uint8_t {
    ordinary,
    barrier,     // The user's `compute` asks for one of them.
    defaults,    // A later step updates them, so they must share memory with nothing.
    allocation,  // Later steps set whatever is read of them, so the kernel is not launched.
  };

  std::shared_ptr<Nest> nest = {};  // until it is flattened
  std::size_t flat = 0;             // from then on, the number of its flat nest in the plan
  Slots inputs = {};
  SmallVector<Output> outputs = {};
  Ids arguments = {};  // of the flat nest
  Ids table = {};      // more arguments, which the kernel loads from one more input
  Purpose purpose = Purpose::ordinary;
  Id counted =
      no_id;  // a multi-result operation whose length the kernel stores in one more output, and the host waits for
  std::optional<Balance> balance = {};  // if the nest has stages

  [[nodiscard]] bool is_view() const { return outputs.front().kind == Output::Kind::view; }

  [[nodiscard]] Slots output_slots() const {
    Slots slots;
    for (const Output& output : outputs) slots.push_back(output.slot);
    return slots;
  }
};

class LibraryRoutine;

/// A routine outside weft's kernels, and the integers that it takes.
struct LibraryUse {
  const LibraryRoutine* routine = nullptr;
  Ids parameters = {};
};

/// Has a routine fill `outputs`, each of which gets `length` elements of fresh memory.
struct LibraryCallStep {
  LibraryUse use;
  Slots inputs, outputs;
  Id length;
};

/// Launches a nest that does some of the iterations that a loop has left, and advances the loop's counter past them.
struct TimeTiledStep {
  KernelStep kernel;
  Id state, iterations_left;
};

/// Launches a hand-written kernel. The slots are those of the call's arrays, and of its multi-result operation.
struct CallStep {
  Id call;
  Slots inputs = {}, outputs = {};
};

/// Makes `arrays`, whose fields are in `from`, the contents of a multi-result operation or of a loop's state, whose
/// fields are in `to`.
struct AssignStep {
  Id holder;
  Ids arrays;
  Slots from = {}, to = {};
};

/// Runs one of two blocks. Each ends by assigning `outputs`.
struct BranchStep {
  Id test;
  Block if_true, if_false;
  Slots outputs;
  bool is_alternative = false;  // as `branch_is_alternative`
};

class WholeLoop;

/// Runs `head`, and while the test holds, `body` and then `head` again. The body ends by assigning the state.
struct LoopStep {
  Id state, test;
  Block head, body;
  Slots state_slots;

  /// This block runs once, between the first head and the first body. `invariants` are those of its slots, and of the
  /// head's, that the iterations read, and are released when the loop ends.
  Block entry = {};
  Slots invariants = {};

  /// If there is a test, this block takes the place of the body in each iteration that passes it.
  Id time_tiled_test = no_id;
  Block time_tiled_body = {};
  std::shared_ptr<const WholeLoop> whole = {};  // Unless it is null, it can take the place of the later iterations.
  // These are as the flags of the `repeat`. A parallel loop's whole form takes the place of all its bodies.
  bool is_parallel = false, is_tiles = false;
};

/// Runs `merged` if the sizes pass the test, and otherwise `separate`. Both give the same outputs.
struct AlternativesStep {
  Id test;
  Block merged, separate;
  Slots outputs;
  LibraryUse library = {};  // If `merged` calls a library, the device must also have that, and it must take the call.
};

struct Step {
  OneOf<CheckStep, KernelStep, LibraryCallStep, TimeTiledStep, CallStep, AssignStep, BranchStep, LoopStep,
        AlternativesStep>
      action;
  Slots releases = {};  // the slots that nothing reads after this step

  template <class Action>
  [[nodiscard]] const Action* as() const {
    return action.get_if<Action>();
  }
};

/// What code that serves every kind of step must know of one. The slots leave out those of its inner blocks.
struct StepParts {
  KernelStep* kernel = nullptr;
  Slots inputs = {}, outputs = {};
  SmallVector<Block*> blocks = {};
};

struct StepPartsVisitor {
  StepParts operator()(CheckStep& /*step*/) const { return {}; }
  StepParts operator()(KernelStep& step) const { return {&step, step.inputs, step.output_slots()}; }
  StepParts operator()(LibraryCallStep& step) const { return {nullptr, step.inputs, step.outputs}; }
  StepParts operator()(TimeTiledStep& step) const { return (*this)(step.kernel); }
  StepParts operator()(CallStep& step) const { return {nullptr, step.inputs, step.outputs}; }
  StepParts operator()(AssignStep& step) const { return {nullptr, step.from, step.to}; }
  StepParts operator()(BranchStep& step) const { return {nullptr, {}, step.outputs, {&step.if_true, &step.if_false}}; }
  StepParts operator()(LoopStep& step) const {
    return {nullptr, {}, step.state_slots, {&step.head, &step.entry, &step.body, &step.time_tiled_body}};
  }
  StepParts operator()(AlternativesStep& step) const {
    return {nullptr, {}, step.outputs, {&step.merged, &step.separate}};
  }
};

/// Nothing may be changed through the parts of a step that is const.
[[gnu::noinline]] inline StepParts parts_of(const Step& step) {
  return const_cast<Step&>(step).action.visit(StepPartsVisitor{});
}

}  // namespace weft::inline WEFT_ABI::detail
