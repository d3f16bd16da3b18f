// The plan: the steps that compute a program, in order, over numbered slots that each hold one field of one array.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "weft/plan/work.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Step;
using Block = std::vector<Step>;
using SlotSet = std::unordered_set<Id>;

/// An output that is just a run of one input, and so needs no kernel.
struct View {
  Id input;   // among the step's inputs
  Id offset;  // a host scalar
};

struct Step {
  enum class Kind : std::uint8_t {
    check,   // evaluates the extents and checks of array `node`
    kernel,  // launches `work`; a filter's count becomes the extent of bundle `node`
    assign,  // makes `arrays`, in slots `inputs`, the contents of bundle or state `node`, in slots `outputs`
    branch,  // runs one of two blocks
    repeat,  // runs the first block, and while the test holds the second and the first again
             // A third block, if there is one, does several rounds at once, wherever the test in its step's `node`
             // holds.
    merged,  // runs the first block, one kernel, if the sizes pass the test `node`; else the second, which it stands
             // for
  };

  Kind kind;
  Id node = no_id;
  Ids inputs = {}, outputs = {};
  Ids releases = {};  // slots that nothing reads after this step

  Id work = no_id;
  Ids arguments = {};            // host scalars
  Ids table = {};                // more of them, which the kernel loads from one more input
  std::vector<View> views = {};  // one an output, or none
  bool will_mutate = false;      // a permute updates the outputs, so they must share memory with nothing
  bool is_barrier = false;       // compute() asks for one of the outputs

  Ids factors = {};  // the two matrices, if the kernel is their product

  Ids arrays = {};
  std::vector<Block> blocks = {};
};

/// The kernel of a repeat that does several rounds at once, or null.
inline const Step* rounds_kernel(const Step& repeat) {
  return repeat.blocks.size() == 3 ? &repeat.blocks[2].end()[-2] : nullptr;
}

/// Why an array is stored, or is not.
struct Decision {
  Id array;
  const char* reason;
};

struct Plan {
  ArrayProgram program;  // with the host scalars that planning added
  std::vector<std::shared_ptr<const Work>> works;
  Block steps;
  Fields slot_types;
  std::unordered_map<Id, Id> first_slots;  // of stored arrays; the fields follow one another
  Ids sources;
  Ids host_reads;  // arrays that extents, checks or tests read on the host
  std::vector<Decision> decisions;
  bool may_fault = false;  // in a kernel
  std::unordered_map<Key, Id, KeyHash> work_numbers;

  /// The number of `work`, which equal ones share.
  Id add(Work work) {
    may_fault = may_fault || work.has(Op::fail);
    const auto [entry, added] = work_numbers.try_emplace(work.key(), static_cast<Id>(works.size()));
    if (added) works.push_back(std::make_shared<const Work>(std::move(work)));
    return entry->second;
  }

  /// A stored array that has a field in `slot`.
  [[nodiscard]] Id array_in(Id slot) const {
    return std::find_if(first_slots.begin(), first_slots.end(),
                        [&](const auto& entry) {
                          return slot >= entry.second &&
                                 slot < entry.second + program.graph[entry.first].fields.size() &&
                                 is_array(program.graph[entry.first].op);
                        })
        ->first;
  }

  [[nodiscard]] Ids slots_of(Id array) const {
    Ids slots;
    const Id first = first_slots.at(array);
    while (slots.size() != program.graph[array].fields.size()) slots.push_back(first + static_cast<Id>(slots.size()));
    return slots;
  }

  [[nodiscard]] SlotSet slots_of_all(const Ids& arrays) const {
    SlotSet slots;
    for (const Id array : arrays) {
      for (const Id slot : slots_of(array)) slots.insert(slot);
    }
    return slots;
  }

  [[nodiscard]] const Work& work_of(const Step& step) const { return *works[step.work]; }
};

/// The node under which a bundle's arrays are kept: a finished repeat leaves them in its state.
inline Id holder_of(const Graph& graph, Id bundle) {
  return graph[bundle].op == Op::repeat ? graph[bundle].operands[slot::state] : bundle;
}

}  // namespace weft::inline WEFT_ABI::detail
