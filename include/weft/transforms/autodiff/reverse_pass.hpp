// Reverse mode: a walk over the arrays of one scope, from the results to the operands.
//
// Scalars are computed again where they are needed, and only loops keep states. A cotangent is computed in the scope
// of its array, so what the program guards, its adjoint guards too. reverse.hpp has the walk, and each rule has a file.
#pragma once

#include "weft/ir/placement.hpp"
#include "weft/transforms/autodiff/cotangents.hpp"
#include "weft/transforms/autodiff/forward.hpp"

namespace weft::inline WEFT_ABI::detail {

/// What the adjoint of one iteration of a repeat needs and gives.
struct IterationSummary {
  SmallVector<bool> is_needed;              // by array of the state: whether the adjoint reads it
  SmallVector<Cotangents::Entry> captured;  // the fields of arrays outside the loop that get terms
  Gaps::Kind gaps = Gaps::Kind::any;        // that an iteration opens in the cotangents of the state
};

/// What all the passes over one function share.
struct Reversal {
  Reversal(const Differentiand& function, Gaps& known)
      : placement(function.graph(), function.results(), Level::array), anchors(function), gaps(known) {
    for (Id id = 0; id != function.graph().size(); ++id) {
      for (std::size_t k = 0; is_array_level(function.graph()[id].op) && k != placement.homes(id).size(); ++k)
        arrays[placement.homes(id)[k]].push_back(id);
    }
  }

  Placement placement;
  Anchors anchors;
  Gaps& gaps;
  KeyMap<Ids> arrays;                  // by scope
  KeyMap<IterationSummary> summaries;  // by repeat and scope
};

class ReversePass {
 public:
  /// Whether the pass is within an iteration of a loop, where the cotangents of what it captures are running totals.
  enum class Place : std::uint8_t { outside_loops, in_loop };

  ReversePass(Reversal& shared, Replica& values, Place where)
      : reversal(shared),
        replica(values),
        function(values.function),
        graph(values.graph),
        place(where),
        cotangents(function) {}

  /// Makes the loops of some scopes so that they leave checkpoints. If anything has made a loop before, its adjoint
  /// runs it once more.
  inline void record_loops(const Ids& scopes);

  /// Takes the cotangents of the arrays of some scopes back to arrays outside those.
  inline void run(const Ids& scopes);

  /// Takes the cotangents of a generate's fields back through its function. `like` has its extents and its checks.
  inline void through_function(const NodeRef& like, const Ids& values, const NodeList& by_field);

  /// Differentiates what `build` makes, in place of a node with the same value. The replica that it is given reads each
  /// array that `uses` lead to, and those alone count as variables.
  inline void through_equivalent(const Ids& uses, const NodeList& by_field, FunctionRef<NodeRef(Replica&)> build);

  /// Runs one of two passes through `producer`, as `test` chooses, and takes over the terms that they leave. `given`
  /// are the cotangents that they start from, some of which may be null.
  inline void through_choice(Id producer, const NodeRef& test, const NodeList& given,
                             FunctionRef<void(ReversePass&, bool holds)> side);

  Reversal& reversal;
  Replica& replica;
  const Differentiand& function;
  const Graph& graph;
  const Place place;
  Cotangents cotangents;
  KeyMap<NodeList> checkpoints;  // by repeat

 private:
  /// Pairs of an array and its scope, operands first.
  [[nodiscard]] inline SmallVector<std::uint64_t> arrays_in(const Ids& scopes) const;
  inline void visit(Id id, Id scope);
  inline void visit_multi_result(Id id, Id scope);
  inline void visit_rule(Id id, const SmallVector<NodeList>& given);
};

}  // namespace weft::inline WEFT_ABI::detail
