// The plan: the steps that compute a program, in order, and the nests that they launch.
#pragma once

#include <memory>
#include <utility>

#include "weft/core/share.hpp"
#include "weft/core/tunings.hpp"
#include "weft/nest/flat_nest.hpp"
#include "weft/nest/verify.hpp"
#include "weft/plan/steps.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Why an array is stored, or is not.
struct Decision {
  Id array;
  const char* reason;
};

struct SlotInfo {
  ScalarType type;
  Id array = no_id;  // an array that has a field here, if any has
};

/// What a plan relies on in the host values of a run.
class Assumptions {
 public:
  virtual ~Assumptions() = default;
  [[nodiscard]] virtual bool hold_for(std::span<const Bits> host_values) const = 0;
};

struct Staging;

struct Plan {
  ArrayProgram program;  // with the host scalars that planning added
  SmallVector<std::shared_ptr<const FlatNest>> flat_nests;
  Block steps;
  IndexedVector<Slot, SlotInfo> slots;
  KeyMap<Slot> first_slots;   // of each stored array
  KeyMap<Slot> result_slots;  // of the arrays of states and multi-result operations, by holder and number
  Ids sources;
  Ids host_reads;  // the arrays that extents, checks or tests read on the host
  SmallVector<Decision> decisions;
  bool may_fault = false;  // whether any kernel may
  int thin_side = 0;       // A contraction with fewer rows or columns is a fold.
  bool is_for_gpu = false;
  bool has_whole_loops = false;
  bool is_precompiled = false;
  const Staging* staging = nullptr;  // It is null unless launches may run as stages.
  /// From this many on, rows that are too long to stay on chip share a kernel too. It is 0 if they never do.
  int fewest_walked_rows = 0;
  int held_row_bytes = 0;  // how much of a row the device can keep on chip through several folds
  int private_bytes = 0;   // how much of a permute's targets the device can keep in fast memory
  Tunings tunings;
  std::span<const Bits> planned_values;      // those of the host, while the plan is being made
  std::shared_ptr<Assumptions> assumptions;  // It is null if the plan serves any run.
  KeySet flat_keys;                          // in the order of `flat_nests`, while those are being made

  /// Has `step` launch `nest`, and lists the slots that it loads.
  [[gnu::noinline]] void attach(Nest nest, KernelStep& step) const {
    nest.prune();
    verify(nest, program.graph);
    for (Id id = 0; id != nest.graph.size(); ++id) {
      const auto slot = static_cast<Slot>(nest.graph[id].attribute);
      if (nest.graph[id].op == Op::load && !step.inputs.contains(slot)) step.inputs.push_back(slot);
    }
    step.nest = share<Nest>(new Nest(std::move(nest)));
  }

  /// The number of `nest`, which equal ones share.
  [[gnu::noinline]] std::size_t add(FlatNest nest) {
    may_fault = may_fault || nest.graph.has(Op::fail);
    const KeySet::Insertion entry = flat_keys.insert(nest.key());
    if (entry.is_new) flat_nests.push_back(share<const FlatNest>(new FlatNest(std::move(nest))));
    return entry.number;
  }

  [[nodiscard, gnu::noinline]] Slots slots_of(Id array) const {
    Slots all;
    const Slot first = first_slots.at(array);
    while (all.size() != program.graph[array].fields.size()) all.push_back(first + all.size());
    return all;
  }

  [[nodiscard]] KeySet slots_of_all(const Ids& arrays) const {
    KeySet all;
    for (const Id array : arrays) {
      for (const Slot slot : slots_of(array)) all.insert(slot);
    }
    return all;
  }

  [[nodiscard]] const FlatNest& flat_of(const KernelStep& step) const { return *flat_nests[step.flat]; }
};

/// Calls `visit` on `block` and on every block within it, inner ones first.
inline void for_each_block(Block& block, FunctionRef<void(Block&)> visit) {
  for (const Step& step : block) {
    for (Block* inner : parts_of(step).blocks) for_each_block(*inner, visit);
  }
  visit(block);
}

inline void for_each_kernel(Plan& plan, FunctionRef<void(KernelStep&)> visit) {
  for_each_block(plan.steps, [&](Block& block) {
    for (const Step& step : block) {
      if (KernelStep* const kernel = parts_of(step).kernel) visit(*kernel);
    }
  });
}

}  // namespace weft::inline WEFT_ABI::detail
