// Names for the operands of the core's operations. With the table of operations and the builders, this is the only
// place that knows their positions.
//
// A view copies the numbers, so it stays valid while its graph grows. Where a member is a list, it is the number of the
// `list` node, and Graph::items gives the items.
#pragma once

#include <cstdint>
#include <span>

#include "weft/core/ids.hpp"
#include "weft/ir/operation.hpp"

namespace weft::inline WEFT_ABI::detail {

struct GraphNode : Operation {
  Ids operands;
  Ids loops;                    // the states whose variables this mentions, sorted
  bool open = false;            // whether it mentions a variable of the enclosing scalar function
  bool effects = false;         // whether evaluating this scalar may fault or loop
  bool reaches_arrays = false;  // whether it is, or leads to, an array that must be computed

  [[nodiscard]] bool depends_on(Id state) const { return loops.contains(state); }
};

/// Hands out the operands of a node in order. A view's members take them in the order of their declarations. It may be
/// given anything that stands for each operand, such as their copies in another graph.
class Operands {
 public:
  Operands(const Operation& operation, const Ids& operands) : operation(operation), operands_(operands) {}
  Operands(const GraphNode& node) : Operands(node, node.operands) {}

  Id next() { return operands_.at(taken_++); }
  [[nodiscard]] Ids rest() const { return {operands_.begin() + taken_, operands_.end()}; }

  /// Returns these operands, after checking that they belong to the operation that the view is for.
  Operands& of(bool is_right_operation) {
    ensure(is_right_operation, "a node is viewed as another operation than it is");
    return *this;
  }

  Operands& of(Op op) { return of(operation.op == op); }

  const Operation& operation;

 private:
  const Ids& operands_;
  std::size_t taken_ = 0;
};

/// The one operand of a conversion, or of a node that picks part of a state, a loop or a multi-result operation.
inline Id only_operand(const GraphNode& node) {
  ensure(node.operands.size() == 1, "a node does not have exactly one operand");
  return node.operands.front();
}

/// A primitive of two operands.
struct BinaryView {
  explicit BinaryView(Operands in) : left(in.of(Op::primitive).next()), right(in.next()) {}
  Id left, right;

  /// The operand beside `one`, or no_id if `one` is neither.
  [[nodiscard]] Id other_than(Id one) const { return left == one ? right : right == one ? left : no_id; }
};

/// A `cond` chooses between two scalars, and a `branch` between two lists of arrays.
struct ChoiceView {
  enum Position : std::uint8_t { test_position, if_true_position, if_false_position };

  explicit ChoiceView(Operands in)
      : test(in.of(in.operation.op == Op::cond || in.operation.op == Op::branch).next()),
        if_true(in.next()),
        if_false(in.next()) {}
  Id test, if_true, if_false;

  [[nodiscard]] Id side(bool holds) const { return holds ? if_true : if_false; }
};

/// A `loop` over scalars, or a `repeat` over arrays. `initial` and `next` are lists.
struct LoopView {
  enum Position : std::uint8_t { state_position, initial_position, test_position, next_position };

  explicit LoopView(Operands in)
      : state(in.of(in.operation.op == Op::loop || in.operation.op == Op::repeat).next()),
        initial(in.next()),
        test(in.next()),
        next(in.next()) {}
  Id state, initial, test, next;
};

struct NeighbourView {
  explicit NeighbourView(Operands in)
      : index(in.of(Op::neighbour).next()),
        extent(in.next()),
        offset(static_cast<std::int64_t>(in.operation.bits)),
        edge(static_cast<Edge>(in.operation.attribute)) {}
  Id index, extent;
  std::int64_t offset;
  Edge edge;
};

/// An `element`, a `flat_element` or a `read`. Only a read has indices.
struct AccessView {
  explicit AccessView(Operands in)
      : array(in.of(is_array_access(in.operation.op)).next()), indices(in.rest()), field(in.operation.attribute) {}
  Id array;
  Ids indices;
  std::uint32_t field;
};

struct LoadView {
  explicit LoadView(Operands in) : position(in.of(Op::load).next()), guard(in.next()), input(in.operation.attribute) {}
  Id position, guard;
  std::uint32_t input;
};

struct SubscriptView {
  explicit SubscriptView(Operands in) : indices{in.of(Op::subscript).next()} {
    const Ids rest = in.rest();
    for (std::size_t k = 0; k != rest.size(); ++k) (k % 2 == 0 ? inner_extents : indices).push_back(rest[k]);
  }
  Ids indices, inner_extents;
};

struct QuotientView {
  explicit QuotientView(Operands in)
      : position(in.of(Op::quotient).next()), extent(in.next()), magic(in.next()), shift(in.next()) {}
  Id position, extent, magic, shift;
};

struct ResidueView {
  explicit ResidueView(Operands in) : position(in.of(Op::residue).next()), extent(in.next()), quotient(in.next()) {}
  Id position, extent, quotient;
};

/// The two lists that every array starts with. The views of particular arrays derive from it.
struct ArrayView {
  enum Position : std::uint8_t { shape_position, checks_position };

  explicit ArrayView(const GraphNode& node) : ArrayView(Operands(node).of(is_array(node.op))) {}
  explicit ArrayView(Operands& in) : shape(in.next()), checks(in.next()) {}
  Id shape, checks;
};

struct GenerateView : ArrayView {
  explicit GenerateView(Operands in) : ArrayView(in.of(Op::generate)), values(in.rest()) {}
  Ids values;  // by field
};

struct StoreView : ArrayView {
  explicit StoreView(Operands in) : ArrayView(in.of(Op::store)), input(in.next()) {}
  Id input;
};

struct ResultView : ArrayView {
  explicit ResultView(Operands in) : ArrayView(in.of(Op::result)), producer(in.next()), which(in.operation.attribute) {}
  Id producer;
  std::uint32_t which;
};

/// Its members are lists. The multi-result operation's arrays start as those of `written`, which are among `arrays`.
struct CallView {
  explicit CallView(Operands in) : scalars(in.of(Op::call).next()), arrays(in.next()), written(in.next()) {}

  Id scalars, arrays, written;
};

}  // namespace weft::inline WEFT_ABI::detail
