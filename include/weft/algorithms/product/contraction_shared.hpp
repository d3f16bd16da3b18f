// What the GPU's and the CPU's schedules for a contraction share.
#pragma once

#include "weft/schedules/candidate.hpp"
#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail {

enum class Factor : std::uint8_t { left, right };

/// Whether an operand is best read term by term: none of its loads runs along its rows or its columns.
inline bool is_along_terms(const Problem& problem, Factor side) {
  const FlatNest& nest = problem.traits.nest;
  return !nest.graph.reachable({nest.element[side == Factor::left ? 0 : 1]}).any([&](Id id) {
    return problem.findings.has(id, Findings::along_lines);
  });
}

inline std::int64_t batches_of(const Sizes& sizes) {
  return sizes.results == 0 ? 0 : sizes.results / (sizes.rows * sizes.columns);
}

/// Emits the operands and the epilogue of a contraction.
class ContractionFunctions {
 public:
  using Held = FunctionRef<Value(Id)>;

  explicit ContractionFunctions(Emitter& k)
      : type(k.nest.graph[k.nest.element.front()].type),
        k_(k),
        left_(k.function({k.nest.element.front()})),
        right_(k.function({k.nest.element.back()})),
        epilogue_(k.function(k.traits.epilogue.values)) {}

  /// `line` is a row of the left operand, or a column of the right.
  Value operand(Factor side, Value batch, Value line, Value term, Held held = nullptr) {
    return (side == Factor::left ? left_ : right_)({{line, line, Value{}, term, batch}, {}, false, held}).front();
  }

  void finish(Value batch, Cell cell, Value total, Held held = nullptr) {
    const Point at{{cell.row, cell.column, Value{}, Value{}, batch}, {total}, false, held};
    k_.outputs.store(k_.evaluate(k_.traits.epilogue.position, at), epilogue_(at));
  }

  const ScalarType type;

 private:
  Emitter& k_;
  ScalarLowering left_, right_, epilogue_;
};

}  // namespace weft::inline WEFT_ABI::detail
