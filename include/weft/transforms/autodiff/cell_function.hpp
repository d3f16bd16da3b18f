// The function of one generate, in a small graph of its own, with the guards under which each scalar is evaluated.
#pragma once

#include "weft/ir/placement.hpp"
#include "weft/transforms/autodiff/replica.hpp"

namespace weft::inline WEFT_ABI::detail {

/// `value`, which evaluates `anchors` whatever its own guards are.
inline NodeRef after_anchors(const NodeList& anchors, const NodeRef& value) {
  return anchors.empty() ? value : make_cond(all_equal(anchors, anchors), value, value);
}

/// Arrays are leaves here, and the checks of an array's extents are left out, since the host has made them. So a node
/// has effects only if a cell can fault or loop in it, or if it has a read that must stay under its guard.
class CellFunction {
 public:
  CellFunction(const Differentiand& function, const Ids& values)
      : placement(graph, copy(function, values), Level::scalar) {
    placement.order(roots);
  }

  CellFunction(const CellFunction&) = delete;
  CellFunction& operator=(const CellFunction&) = delete;
  ~CellFunction() = default;

  /// `value` where the sides between `scope` and the scope `outer` around it are taken, and `otherwise` elsewhere.
  [[nodiscard]] NodeRef guarded(Replica& replica, Id scope, Id outer, NodeRef value, const NodeRef& otherwise) const {
    for (; scope != outer; scope = placement.scopes()[scope].parent) {
      const Placement::Scope& side = placement.scopes()[scope];
      const NodeRef test = replica(in_function[side.owner]);
      value =
          side.kind == Placement::Kind::if_true ? make_cond(test, value, otherwise) : make_cond(test, otherwise, value);
    }
    return value;
  }

  /// The axes of the generate that a scalar depends on. An element depends on them all.
  [[nodiscard]] AxisSet axes_of(Id id) const {
    AxisSet axes = 0;
    for (const Id part : graph.reachable({id}))
      axes |= graph[part].op == Op::index         ? AxisSet{1} << graph[part].attribute
              : is_bound_variable(graph[part].op) ? ~AxisSet{0}
                                                  : 0;
    return axes;
  }

  /// The scalars that may fault or loop, that every cell evaluates, and that sides use; or none, if the sides are few.
  /// A derivative may need them only in its own sides, and each would then have a copy.
  [[nodiscard]] Ids anchors() const {
    Ids found;
    if (placement.scopes().size() <= max_guards / 2) return found;
    KeySet seen;
    for (const Placement::Instance& user : placement.instances()) {
      for (std::size_t k = 0; k != user.operands.size(); ++k) {
        const Placement::Instance& used = placement.instances()[user.operands[k]];
        const bool is_guarded = user.scope != 0 || (graph[user.node].op == Op::cond && k != ChoiceView::test_position);
        const bool is_value = is_scalar(graph[used.node].op) && graph[used.node].op != Op::valid_shape;
        if (is_guarded && used.scope == 0 && graph[used.node].effects && is_value && seen.insert(used.node).is_new)
          found.push_back(in_function[used.node]);
      }
    }
    return found;
  }

  Graph graph;
  Ids in_function;  // by node: the same node in the Differentiand
  Ids roots;
  Placement placement;

 private:
  static bool is_length_of_slice(const Graph& whole, const GraphNode& node) {
    if (node.op != Op::cond || node.open || whole[ChoiceView(node).if_false].op != Op::convert) return false;
    const GraphNode& fail = whole[only_operand(whole[ChoiceView(node).if_false])];
    return fail.op == Op::fail && is_about_slice_length(FaultCode::unpack(fail.attribute).kind);
  }

  /// The extent of a concatenation is a sum over all its pieces, which each of them would otherwise copy.
  static bool is_sum_of_extents(const Differentiand& function, Id id) {
    const GraphNode& node = function.graph()[id];
    return node.is(Primitive::add) && node.type == ScalarType::i64 && !node.open && !node.effects &&
           function.original(id)->loop == 0 && !function.varies(id);
  }

  const Ids& copy(const Differentiand& function, const Ids& values) {
    const Graph& whole = function.graph();
    const auto is_opaque = [&](Id id) {
      const GraphNode& node = whole[id];
      return is_array_level(node.op) || node.op == Op::extent || node.op == Op::counter ||
             is_length_of_slice(whole, node) || is_sum_of_extents(function, id);
    };
    const auto operands_of = [&](Id id) {
      const GraphNode& node = whole[id];
      return is_opaque(id)                                           ? Ids()
             : node.op == Op::alias && !AliasView(node).is_surrogate ? Ids{AliasView(node).value}
                                                                     : node.operands;
    };
    Ids ids;
    KeySet seen;
    for (Ids pending = values; !pending.empty();) {
      const Id id = pending.back();
      pending.pop_back();
      if (!seen.insert(id).is_new) continue;
      ids.push_back(id);
      pending.append(operands_of(id));
    }
    std::sort(ids.begin(), ids.end());
    KeyMap<Id> copies;
    for (const Id id : ids) {
      Operation operation = whole[id];
      if (is_opaque(id)) operation = {is_array_level(operation.op) ? Op::source : Op::host_value, operation.type};
      if (operation.op == Op::alias) operation.bits = id;
      Ids operands = operands_of(id);
      for (Id& operand : operands) operand = copies.at(operand);
      if (operation.op == Op::read && (operation.bits & read_guarded) != 0) {
        // For this read, the array stands behind a node that has an effect.
        in_function.push_back(AccessView(whole[id]).array);
        operands.front() = graph.add({Op::valid_shape, ScalarType::boolean, id, ~Bits{0}});
      }
      copies[id] = graph.add(std::move(operation), std::move(operands));
      in_function.push_back(id);
    }
    for (const Id value : values) roots.push_back(copies.at(value));
    return roots;
  }
};

}  // namespace weft::inline WEFT_ABI::detail
