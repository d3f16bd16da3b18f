// Lowers a function that has no loop, with its indices in 32 bits where a launch proves that they fit. Beside tensor
// cores, it is the arithmetic on indices that takes the time.
#pragma once

#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

/// Notes the tests that hold, the indices that fit 32 bits, and as `narrow` the arithmetic that may be done in those.
inline void find_narrow_indices(const Graph& graph, FunctionRef<Interval(Id)> range, Findings& findings) {
  findings.fits.resize(graph.size());
  for (Id id = 0; id != graph.size(); ++id) {
    const GraphNode& node = graph[id];
    if (node.effects) continue;
    if (node.type == ScalarType::i64 && Interval::fitted(ScalarType::i32, range(id).low, range(id).high))
      findings.fits[id] = fits_i32;
    const bool wraps = node.is(Primitive::add) || node.is(Primitive::subtract) || node.is(Primitive::multiply);
    if (node.type == ScalarType::boolean && range(id).low == 1)
      findings.flags[id] |= Findings::holds;
    else if (wraps && findings.fits[id] != 0)
      findings.flags[id] |= Findings::narrow;
  }
}

class NarrowLowering : ScalarLowering {
 public:
  /// Gives the value of a node from those of its operands, or no value to leave it to the function.
  using Known = FunctionRef<Value(Id, const Values&)>;

  NarrowLowering(Emitter& k, const Ids& roots) : ScalarLowering(k.context(), roots) {}

  /// The point must lie within the nest, since only there do the findings hold.
  Values operator()(Point point, Known known = nullptr) {
    point_ = std::move(point);
    values_.assign(placement_.instances().size(), {});
    predicates_.assign(regions_.size(), {});
    for (const Id id : regions_.front()) {
      const Instance& instance = placement_.instances()[id];
      Values operands;
      for (const Id operand : instance.operands) operands.push_back(values_[operand]);
      const Value given = known ? known(instance.node, operands) : Value();
      values_[id] = given.builder != nullptr ? given : emit_unless_known(id);
    }
    Values results;
    for (const Id result : placement_.results()) results.push_back(values_[result]);
    return results;
  }
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
