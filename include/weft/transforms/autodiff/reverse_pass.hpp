// Reverse mode: a walk over the arrays of one scope, from the results to the operands.
//
// Scalars are computed again where they are needed, and only loops keep states. A cotangent is computed in the scope
// of its array, so what the program guards, its adjoint guards too. reverse.hpp has the walk, and each rule has a file.
#pragma once

#include "weft/ir/placement.hpp"
#include "weft/transforms/autodiff/cotangents.hpp"
#include "weft/transforms/autodiff/forward.hpp"
#include "weft/transforms/autodiff/residuals.hpp"
#include "weft/transforms/autodiff/spares.hpp"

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
      : placement(function.graph(), function.results(), Level::array),
        arrays(placement.arrays_by_scope()),
        anchors(function),
        residuals(function.graph(), placement, arrays),
        gaps(known) {}

  Placement placement;
  KeyMap<Ids> arrays;  // by scope
  Anchors anchors;
  Residuals residuals;
  Gaps& gaps;
  KeyMap<IterationSummary> summaries;  // by repeat and scope
};

class ReversePass {
 public:
  /// Whether the pass is within an iteration of a loop, where the cotangents of what it captures are running totals.
  enum class Place : std::uint8_t { outside_loops, in_loop };

  ReversePass(Reversal& shared, Replica& values, Place where, Cotangents* outer = nullptr)
      : reversal(shared),
        replica(values),
        function(values.function),
        graph(values.graph),
        place(where),
        cotangents(function, outer) {}

  /// Makes the loops of some scopes so that they leave checkpoints, and their nests of branches so that they leave
  /// residuals. If anything has made one before, its adjoint runs it once more.
  inline void record(const Ids& scopes);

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
  Spares spares;
  KeyMap<NodeList> records;  // by repeat or branch: what it has left for its adjoint

 private:
  /// Pairs of an array and its scope, operands first.
  [[nodiscard]] inline SmallVector<std::uint64_t> arrays_in(const Ids& scopes) const;
  inline void visit(Id id, Id scope);
  inline void visit_multi_result(Id id, Id scope);
  inline void visit_rule(Id id, const SmallVector<NodeList>& given);
};

}  // namespace weft::inline WEFT_ABI::detail
