// Divides the sums of a chained product by the total of a softmax, in place of each weight. The total is then made in
// the same pass over the keys as the product.
//
// A weight is rounded to 16 bits before the division and not after, which is as accurate only if it can neither
// overflow nor underflow sooner. So the weights must be exp(x - max x) over their own sum: those are at most 1, and it
// at least 1.
#pragma once

#include "weft/nest/nest.hpp"

namespace weft::inline WEFT_ABI::detail {

class LateDivision {
 public:
  /// `weight` is a 16-bit float. The folds' totals are the operands from 1 on.
  LateDivision(const Graph& graph, const SmallVector<Phase>& folds, Id weight) : graph_(graph), folds_(folds) {
    const GraphNode& quotient = graph[unrounded(weight)];
    if (!quotient.is(Primitive::divide) || quotient.type != ScalarType::f32) return;
    const BinaryView division(quotient);
    const Id power = unrounded(division.left);
    const Id summed = folded_by(Primitive::add, without_seed(unrounded(division.right)));
    if (summed == no_id || unrounded(summed) != power ||
        !(graph[power].is(Primitive::exp) || graph[power].is(Primitive::exp2)))
      return;
    const GraphNode& exponent = graph[unrounded(only_operand(graph[power]))];
    if (!exponent.is(Primitive::subtract)) return;
    const Id compared = folded_by(Primitive::max, unwidened(BinaryView(exponent).right));
    if (compared == no_id || unwidened(compared) != unwidened(BinaryView(exponent).left)) return;
    numerator = division.left;
    divisor = division.right;
  }

  Id numerator = no_id, divisor = no_id;  // floats, or no_id if the division must stay

 private:
  [[nodiscard]] bool converts_float(Id id) const {
    return graph_[id].op == Op::convert && is_floating(graph_[id].type) &&
           is_floating(graph_[only_operand(graph_[id])].type);
  }

  [[nodiscard]] Id unrounded(Id id) const {
    while (converts_float(id)) id = only_operand(graph_[id]);
    return id;
  }

  [[nodiscard]] Id unwidened(Id id) const {
    while (converts_float(id) && size_of(graph_[only_operand(graph_[id])].type) < size_of(graph_[id].type))
      id = only_operand(graph_[id]);
    return id;
  }

  /// A sum is added to zero.
  [[nodiscard]] Id without_seed(Id id) const {
    const Ids& terms = graph_[id].operands;
    if (!graph_[id].is(Primitive::add)) return id;
    return graph_.is_constant(terms.front(), 0)  ? terms.back()
           : graph_.is_constant(terms.back(), 0) ? terms.front()
                                                 : id;
  }

  /// The element of the fold under `primitive` whose total is `total`, or no_id.
  [[nodiscard]] Id folded_by(Primitive primitive, Id total) const {
    std::size_t number = 1;
    for (const Phase& fold : folds_) {
      if (graph_[total].op == Op::operand && graph_[total].attribute == number && fold.values.size() == 1) {
        const GraphNode& combined = graph_[unrounded(fold.op.combine.front())];
        const auto is_operand = [&](Id id) { return graph_[unwidened(id)].op == Op::operand; };
        const bool matches = combined.is(primitive) && combined.operands.all(is_operand) &&
                             combined.operands.front() != combined.operands.back();
        return matches ? fold.values.front() : no_id;
      }
      number += fold.values.size();
    }
    return no_id;
  }

  const Graph& graph_;
  const SmallVector<Phase>& folds_;
};

}  // namespace weft::inline WEFT_ABI::detail
