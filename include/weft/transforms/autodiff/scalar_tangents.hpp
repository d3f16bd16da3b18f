// Forward mode within scalar functions. A scalar loop takes the tangents as further variables.
#pragma once

#include "weft/transforms/autodiff/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The tangents of the scalars that a replica makes. A null tangent is absent.
class ScalarTangents {
 public:
  /// `outer` has the tangents of what the replica does not make. Without it, those are absent.
  ScalarTangents(Replica& replica, Gaps& gaps, ScalarTangents* outer)
      : replica_(replica), graph_(replica.graph), gaps_(gaps), outer_(outer) {}

  /// The tangents of the scalars `roots`, given those of the operands that the replica has bound.
  NodeList of_operator(const Ids& roots, NodeList of_operands) {
    operands_ = std::move(of_operands);
    for (const Id id : replica_.prepare(roots)) visit_scalar(id);
    NodeList found;
    for (const Id root : roots) found.push_back(tangent(root));
    return found;
  }

  [[nodiscard]] NodeRef tangent(Id id) const {
    if (const NodeRef* const known = tangents_.find(id)) return *known;
    return outer_ != nullptr && !replica_.owns(id) ? outer_->tangent(id) : NodeRef();
  }

  /// Throws if any of `roots` needs a derivative that does not exist.
  void require_defined(const NodeList& roots) const {
    KeySet seen;
    SmallVector<const Node*> pending;
    for (const NodeRef& root : roots) {
      if (root && undefined_.size() != 0) pending.push_back(root.get());
    }
    while (!pending.empty()) {
      const Node* const node = pending.back();
      pending.pop_back();
      if (const Undefined* const found = undefined_.find(node)) throw_error<Error>("{}", found->cause);
      if (!seen.insert(node).is_new) continue;
      for (const NodeRef& operand : node->operands) pending.push_back(operand.get());
    }
  }

 protected:
  void visit_scalar(Id id) {
    if (graph_[id].op == Op::loop) return visit_loop(id);
    replica_.make(id);
    if (!is_scalar(graph_[id].op) || !is_floating(graph_[id].type)) return;
    NodeRef found = tangent_of_scalar(id);
    tangents_[id] = std::move(found);
  }

  /// A stand-in for a derivative that does not exist, which is an error only if a result turns out to need it.
  NodeRef undefined(ScalarType type, std::string cause) {
    if (outer_ != nullptr) return outer_->undefined(type, std::move(cause));
    NodeRef marker = absent(type);
    undefined_[marker.get()] = {marker, std::move(cause)};
    return marker;
  }

  Replica& replica_;
  const Graph& graph_;
  Gaps& gaps_;
  KeyMap<NodeRef> tangents_;

 private:
  struct Undefined {
    NodeRef marker;
    std::string cause;
  };

  /// The variables of a loop that have tangents, which follow all the values. The analysis of activity does not know
  /// which operands of an operator have them.
  [[nodiscard]] Ids variables_with_tangents(Id loop) const {
    const LoopView view(graph_[loop]);
    Ids found = float_fields(graph_.types(graph_.items(view.initial)));
    found.erase_if(
        [&](Id which) { return operands_.empty() && !replica_.function.variable_varies(view.state, which); });
    return found;
  }

  void visit_loop(Id id) {
    const LoopView view(graph_[id]);
    const auto with_tangents = [&](Id list) {
      NodeList values = replica_.items(list);
      for (const Id which : variables_with_tangents(id))
        values.push_back(or_absent(tangent(graph_.items(list)[which]), values[which]->type));
      return make_list(std::move(values));
    };
    const NodeRef state = replica_(view.state);
    replica_.define(
        id, make_node(graph_[id], {state, with_tangents(view.initial), replica_(view.test), with_tangents(view.next)},
                      state->loop));
  }

  NodeRef tangent_of_variable(const GraphNode& node) {
    const Id loop = node.op == Op::variable ? replica_.function.loop_of(only_operand(node)) : only_operand(node);
    const Ids variables = variables_with_tangents(loop);
    if (!variables.contains(node.attribute)) return {};
    Operation shifted = node;
    shifted.type = seed_type(node.type);
    shifted.attribute = static_cast<std::uint32_t>(graph_.items(LoopView(graph_[loop]).initial).size() +
                                                   variables.index_of(node.attribute));
    return make_node(shifted, {replica_(only_operand(node))});
  }

  NodeRef tangent_of_scalar(Id id) {
    const GraphNode& node = graph_[id];
    switch (node.op) {
      case Op::operand: return operands_.empty() ? NodeRef() : operands_[node.attribute];
      case Op::alias:
        return AliasView(node).differentiated != no_id ? tangent(AliasView(node).differentiated) : NodeRef();
      case Op::convert: return converted(tangent(only_operand(node)), node.type);
      case Op::reinterpret: {
        const bool has_bits = replica_.function.varies(id) || graph_.scalars_under({id}).any([&](Id part) {
          return graph_[part].op == Op::reinterpret && tangent(only_operand(graph_[part]));
        });
        return has_bits ? undefined(node.type, no_derivative_of_bits) : NodeRef();
      }
      case Op::primitive: {
        NodeRef total;
        for (std::size_t k = 0; k != node.operands.size(); ++k)
          total = sum_of_terms(total, times_partial(gaps_.seed(tangent(node.operands[k])), node.primitive(),
                                                    replica_(node.operands), replica_(id), k)
                                          .node);
        return total;
      }
      case Op::cond: {
        const ChoiceView choice(node);
        if (!tangent(choice.if_true) && !tangent(choice.if_false)) return {};
        return make_cond(replica_(choice.test), or_absent(tangent(choice.if_true), node.type),
                         or_absent(tangent(choice.if_false), node.type));
      }
      case Op::element:
      case Op::flat_element:
      case Op::read: {
        const NodeRef array = replica_.function.varies(id) ? tangent(AccessView(node).array) : NodeRef();
        if (!array) return {};
        const NodeRef value = replica_(id);
        NodeList operands = value->operands;
        operands.front() = array;
        Operation access = *value.get();
        access.type = seed_type(access.type);
        return make_node(std::move(access), std::move(operands), value->op == Op::read ? 0 : replica_.binder);
      }
      case Op::variable:
      case Op::loop_result: return tangent_of_variable(node);
      default: return {};
    }
  }

  ScalarTangents* outer_;
  NodeList operands_;
  KeyMap<Undefined> undefined_;
};

}  // namespace weft::inline WEFT_ABI::detail
