// What the GPU's and the CPU's schedules for a contraction share.
#pragma once

#include "weft/schedules/candidate.hpp"
#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail {

enum class Factor : std::uint8_t { left, right };

/// The fields of the element that are one side's operands.
inline Ids operands_of(const FlatNest& nest, Factor side) {
  const PairedFoldPattern* const paired = nest.as<PairedFoldPattern>();
  const Id* const middle = nest.element.begin() + (paired != nullptr ? paired->left_fields : 1);
  return side == Factor::left ? Ids(nest.element.begin(), middle) : Ids(middle, nest.element.end());
}

inline ScalarType type_of_totals(const NestBody& nest) {
  const PairedFoldPattern* const paired = nest.as<PairedFoldPattern>();
  return nest.graph[paired != nullptr ? paired->term : nest.element.front()].type;
}

/// The quotient among `nodes` that takes the innermost axis off a coordinate that stands for several; or null.
inline const Id* innermost_division(const FlatNest& nest, const Ids& nodes, Coordinate coordinate) {
  return nodes.find_if([&](Id id) {
    return nest.graph[id].op == Op::quotient && nest.is_coordinate(QuotientView(nest.graph[id]).position, coordinate);
  });
}

/// Whether an operand is best read term by term: none of its loads runs along its rows or its columns, or they do so
/// only along a short axis, as that of a window's taps.
inline bool is_along_terms(const Problem& problem, Factor side) {
  const FlatNest& nest = problem.traits.nest;
  const Ids nodes = nest.graph.reachable(operands_of(nest, side));
  const auto run_along = [&](Coordinate coordinate, std::int64_t whole) {
    const Id* const quotient = innermost_division(nest, nodes, coordinate);
    const Id extent = quotient != nullptr ? QuotientView(nest.graph[*quotient]).extent : no_id;
    return extent == no_id || !nest.graph[extent].operands.empty() ? whole : nest.size(extent, problem.call.arguments);
  };
  const std::int64_t lines = run_along(side == Factor::left ? at_row : at_column, max_elements);
  return (lines < problem.tunings.cpu_narrow_lanes && lines < run_along(at_segment, problem.sizes.segments)) ||
         !nodes.any([&](Id id) { return problem.findings.has(id, Findings::along_lines); });
}

/// Emits the operands, the terms and the epilogue of a contraction or of a fold over pairs.
class ContractionFunctions {
 public:
  using Held = FunctionRef<Value(Id)>;

  explicit ContractionFunctions(Emitter& k)
      : type(type_of_totals(k.nest)),
        k_(k),
        paired_(k.nest.as<PairedFoldPattern>()),
        left_(k.function(operands_of(k.nest, Factor::left))),
        right_(k.function(operands_of(k.nest, Factor::right))),
        epilogue_(k.function(k.traits.epilogue.values)) {}

  [[nodiscard]] Fields fields(Factor side) const { return k_.nest.graph.types(operands_of(k_.nest, side)); }

  /// `line` is a row of the left operands, or a column of the right.
  Values operands(Factor side, Value batch, Value line, Value term, Held held = nullptr) {
    return (side == Factor::left ? left_ : right_)({{line, line, Value{}, term, batch}, {}, false, held});
  }

  /// A contraction has one on each side.
  Value operand(Factor side, Value batch, Value line, Value term, Held held = nullptr) {
    return operands(side, batch, line, term, held).front();
  }

  /// Whether operands of zero make a term that changes no total.
  [[nodiscard]] bool pads_with_zeros() const { return paired_ == nullptr; }

  [[nodiscard]] Value neutral() const {
    return k_.b.constant(type, paired_ != nullptr ? neutral_element(k_.nest.graph, paired_->op).front() : 0);
  }

  [[nodiscard]] Value combine(Value earlier, Value later) const { return binary(joining(), earlier, later); }

  /// A sum of floats takes a last product unrounded, where the processor can.
  [[nodiscard]] Value with_term(Value total, Values operands, const Values& right) const {
    operands.append(right);
    const GraphNode* const term = paired_ != nullptr ? &k_.nest.graph[paired_->term] : nullptr;
    if (term != nullptr && !(term->is(Primitive::multiply) && joining() == Primitive::add))
      return combine(total, k_.evaluate(paired_->term, {{}, operands}));
    if (term != nullptr) operands = k_.function(term->operands)({{}, operands});
    const bool fuses =
        is_floating(type) && (k_.traits.target.kind == Target::Kind::gpu || k_.tunings.cpu_vector_bytes > 16);
    return fuses ? k_.b.apply(Primitive::fma, {operands.front(), operands.back(), total})
                 : operands.front() * operands.back() + total;
  }

  void finish(Value batch, Cell cell, Value total, Held held = nullptr) {
    const Point at{{cell.row, cell.column, Value{}, Value{}, batch}, {total}, false, held};
    k_.outputs.store(k_.evaluate(k_.traits.epilogue.position, at), epilogue_(at));
  }

  const ScalarType type;

 private:
  [[nodiscard]] Primitive joining() const {
    return paired_ != nullptr ? k_.nest.graph[paired_->op.combine.front()].primitive() : Primitive::add;
  }

  Emitter& k_;
  const PairedFoldPattern* paired_;  // or null
  ScalarLowering left_, right_, epilogue_;
};

}  // namespace weft::inline WEFT_ABI::detail
