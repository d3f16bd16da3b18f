// Reverse mode within one generate's function: from the cotangents of its values to one for each read.
#pragma once

#include "weft/transforms/autodiff/reverse_pass.hpp"
#include "weft/transforms/autodiff/scalar_loops.hpp"
#include "weft/transforms/autodiff/transposed_read.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A scalar that may fault has an instance under each of its guards, and each has a cotangent of its own. The others
/// are computed for every cell, and get an absent one where they are not used.
class FunctionReversal {
 public:
  FunctionReversal(ReversePass& pass, const CellFunction& cells, NodeRef like)
      : pass_(pass),
        replica_(pass.replica),
        cells_(cells),
        instances_(cells.placement.instances()),
        like_(std::move(like)),
        anchors_(replica_(cells.anchors())),
        cotangents_(instances_.size()) {}

  /// There is one array of cotangents for each of the function's values.
  void run(const NodeList& arrays) {
    for (std::size_t k = 0; k != arrays.size(); ++k)
      send(replica_.element(arrays[k]).front(), 0, cells_.placement.results()[k]);
    for (Id id = static_cast<Id>(instances_.size()); id-- > 0;) {
      if (cotangents_[id]) visit(id);
    }
  }

 private:
  using Instance = Placement::Instance;

  [[nodiscard]] const GraphNode& node_of(Id instance) const { return cells_.graph[instances_[instance].node]; }
  [[nodiscard]] Id whole(Id instance) const { return cells_.in_function[instances_[instance].node]; }
  [[nodiscard]] bool is_active(Id instance) const { return pass_.function.is_active(whole(instance)); }

  /// Adds a term, which may be evaluated within `scope`, to the cotangent of an instance in that scope or around it.
  void send(const NodeRef& term, Id scope, Id instance) {
    if (!term || !is_active(instance)) return;
    const NodeRef guarded = cells_.guarded(replica_, scope, instances_[instance].scope, term, absent(term->type));
    cotangents_[instance] = sum_of_terms(cotangents_[instance], guarded);
  }

  void visit(Id id) {
    const Instance& instance = instances_[id];
    const GraphNode& node = node_of(id);
    const NodeRef cotangent = cotangents_[id];
    switch (node.op) {
      case Op::alias: return send(cotangent, instance.scope, instance.operands.back());
      case Op::convert:
        return send(converted(cotangent, node_of(instance.operands.front()).type), instance.scope,
                    instance.operands.front());
      case Op::reinterpret: throw_error<Error>(no_derivative_of_bits);
      case Op::cond: return visit_cond(instance, cotangent);
      case Op::primitive: {
        NodeList operands;
        for (const Id operand : instance.operands) operands.push_back(replica_(whole(operand)));
        for (std::size_t k = 0; k != operands.size(); ++k) {
          if (is_active(instance.operands[k]))
            send(times_partial(pass_.reversal.gaps.seed(cotangent), node.primitive(), operands, replica_(whole(id)), k)
                     .node,
                 instance.scope, instance.operands[k]);
        }
        return;
      }
      default:
        ensure(is_array_access(node.op), "reverse mode has no rule for a scalar");
        return transpose(id, no_id, cells_.guarded(replica_, instance.scope, 0, cotangent, absent(node.type)));
    }
  }

  void visit_cond(const Instance& instance, const NodeRef& cotangent) {
    const Id test = instance.operands[ChoiceView::test_position];
    const NodeRef none = absent(cotangent->type);
    for (const bool holds : {true, false}) {
      const Id side = instance.operands[holds ? ChoiceView::if_true_position : ChoiceView::if_false_position];
      const Id other = instance.operands[holds ? ChoiceView::if_false_position : ChoiceView::if_true_position];
      if (!is_active(side)) continue;
      // A check is made again, so that a gradient faults where its function would.
      const bool is_check =
          node_of(other).op == Op::convert && cells_.graph[only_operand(node_of(other))].op == Op::fail;
      const NodeRef otherwise = is_check ? make_convert(none->type, replica_(whole(other))) : none;
      const NodeRef term =
          make_cond(replica_(whole(test)), holds ? cotangent : otherwise, holds ? otherwise : cotangent);
      const Placement::Scope& home = cells_.placement.scopes()[instances_[side].scope];
      const bool is_within_side = instances_[side].scope != 0 && home.parent == instance.scope;
      if (holds && node_of(side).op == Op::read) {
        transpose(side, instances_[test].node, cells_.guarded(replica_, instance.scope, 0, term, none));
      } else if (is_within_side) {
        cotangents_[side] = sum_of_terms(cotangents_[side], cotangent);
      } else {
        send(term, instance.scope, side);
      }
    }
  }

  void transpose(Id access, Id test, const NodeRef& cotangent) {
    const Instance& instance = instances_[access];
    Id scope = 0;
    for (const Id index : AccessView({node_of(access), instance.operands}).indices) {
      const SmallVector<Placement::Scope>& scopes = cells_.placement.scopes();
      if (scopes[instances_[index].scope].depth > scopes[scope].depth) scope = instances_[index].scope;
    }
    const bool is_in_loop = pass_.place == ReversePass::Place::in_loop;
    const TransposedRead read(
        replica_, cells_,
        {instance.node, scope, test, is_in_loop, replica_.generate_like(like_, {after_anchors(anchors_, cotangent)})});
    pass_.cotangents.add(whole(instance.operands.front()), node_of(access).attribute, read.run());
  }

  ReversePass& pass_;
  Replica& replica_;
  const CellFunction& cells_;
  const SmallVector<Instance>& instances_;
  NodeRef like_;
  NodeList anchors_;
  NodeList cotangents_;  // by instance
};

inline void ReversePass::through_function(const NodeRef& like, const Ids& values, const NodeList& by_field) {
  Ids roots;
  NodeList arrays;
  for (std::size_t field = 0; field != values.size(); ++field) {
    if (!by_field[field] || !function.is_active(values[field])) continue;
    roots.push_back(values[field]);
    arrays.push_back(by_field[field]);
  }
  if (roots.empty()) return;
  const CellFunction cells(function, roots);
  const Ids loops = HoistedLoop::first_in(function, cells);
  if (loops.empty()) return FunctionReversal(*this, cells, like).run(arrays);
  through_equivalent(roots, arrays, [&](Replica& equivalent) {
    for (const Id loop : loops) HoistedLoop(equivalent, cells, loop, like).replace();
    return equivalent.generate_like(like, equivalent(roots));
  });
}

}  // namespace weft::inline WEFT_ABI::detail
