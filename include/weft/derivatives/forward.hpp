// Forward mode: one walk from the operands to the results, which makes each node again and its tangent beside it.
//
// An array's tangent has the array's own fields, with zeros for those that have no derivative. A loop, a branch and an
// operator take the tangents as further variables, so values and tangents are computed together.
#pragma once

#include "weft/derivatives/scalar_tangents.hpp"
#include "weft/ops/contractions.hpp"
#include "weft/ops/selection.hpp"
#include "weft/ops/sweeps.hpp"
#include "weft/ops/updates.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The values of some results, and their derivatives.
struct Differentiated {
  NodeList values, derivatives;
};

/// Reverse mode, which reverse.hpp defines. There is one cotangent for each result.
inline Differentiated pull_back(const NodeList& parameters, const NodeList& results, const NodeList& cotangents);

class Forward : ScalarTangents {
 public:
  explicit Forward(Replica& replica) : ScalarTangents(replica, nullptr), function_(replica.function) {}

  /// There is one tangent for each parameter.
  Differentiated run(const NodeList& tangents) {
    for (std::size_t k = 0; k != tangents.size(); ++k) {
      NodeList by_field(tangents[k]->fields.size());
      for (const Id field : float_fields(tangents[k]->fields)) by_field[field] = field_of(tangents[k], field);
      tangents_[function_.parameters()[k]] = from_fields(replica_(function_.parameters()[k]), by_field);
    }
    for (const Id id : replica_.prepare(function_.results()))
      is_array_level(graph_[id].op) ? visit_array(id) : visit_scalar(id);
    Differentiated found{replica_(function_.results()), {}};
    for (const Id result : function_.results()) found.derivatives.push_back(tangent_or_zeros(result));
    require_defined(found.derivatives);
    return found;
  }

 private:
  [[nodiscard]] bool has_tangent(const FieldSlot& first, const Fields& fields) const {
    return float_fields(fields).any([&](Id field) { return function_.varies({first.holder, first.which, field}); });
  }

  NodeRef tangent_or_zeros(Id array) { return tangent(array) ? tangent(array) : zeros_like(replica_(array)); }

  NodeList tangents_or_zeros(const Ids& scalars) {
    NodeList found;
    for (const Id scalar : scalars) found.push_back(or_zero(tangent(scalar), graph_[scalar].type));
    return found;
  }

  void visit_array(Id id) {
    const GraphNode& node = graph_[id];
    if (node.op == Op::branch || (node.op == Op::repeat && !is_gradient_rule(node))) return visit_control(id);
    replica_.make(id);
    if (!has_tangent(function_.slot(id, 0), node.fields) && !(is_bundle(node.op) && function_.varies(id))) return;
    if (node.op == Op::repeat) return visit_rule(id);
    NodeRef found = tangent_of_array(id);
    tangents_[id] = std::move(found);
  }

  /// The arrays of a branch or a repeat that have tangents, which follow all the values.
  [[nodiscard]] Ids arrays_with_tangents(Id bundle) const {
    const Ids& arrays = graph_.items(graph_[bundle].operands.back());
    Ids found;
    for (Id which = 0; which != arrays.size(); ++which) {
      if (has_tangent({bundle, which, 0}, graph_[arrays[which]].fields)) found.push_back(which);
    }
    return found;
  }

  void visit_control(Id id) {
    NodeList operands;
    for (const Id operand : graph_[id].operands) {
      if (graph_[operand].op != Op::list) {
        operands.push_back(replica_(operand));
        continue;
      }
      NodeList arrays = replica_.items(operand);
      for (const Id which : arrays_with_tangents(id)) arrays.push_back(tangent_or_zeros(graph_.items(operand)[which]));
      operands.push_back(make_list(std::move(arrays)));
    }
    replica_.define(id, make_node(graph_[id], std::move(operands)));
  }

  /// A rule gives the transpose of the derivative. That is linear in the cotangents, so reverse mode turns it back.
  void visit_rule(Id id) {
    const LoopView rule(graph_[id]);
    const Ids& given = graph_.items(rule.initial);
    const std::size_t outputs = graph_[id].attribute;
    NodeList zeros;
    NodeList of_inputs;
    for (std::size_t k = 0; k != given.size(); ++k)
      k < outputs ? zeros.push_back(zeros_like(replica_(given[k]))) : of_inputs.push_back(tangent_or_zeros(given[k]));
    const NodeList cotangents = make_parameters(zeros);
    Replica backward = Replica::within(replica_);
    backward.bind_round(rule.state, joined(cotangents, replica_(Ids(given.begin() + outputs, given.end()))), {});
    const Ids& next = graph_.items(rule.next);
    NodeList products;
    try {
      products = pull_back(cotangents, backward(Ids(next.begin() + outputs, next.end())), of_inputs).derivatives;
    } catch (const Error& error) {
      for (const NodeRef& like : zeros)
        products.push_back(undefined_like(
            like,
            format_text("weft: jvp must differentiate the backward function of with_gradient, and cannot; use vjp. {}",
                        error.what())));
    }
    // The function's own derivative is that with respect to what it captures.
    for (std::size_t k = 0; k != outputs; ++k) products[k] = added(products[k], tangent(given[k]));
    tangents_[id] = make_list(std::move(products));
  }

  NodeRef undefined_like(const NodeRef& like, const std::string& cause) {
    NodeList element = zeros_of(like->fields);
    for (const Id field : float_fields(like->fields)) element[field] = undefined(like->fields[field], cause);
    return filled_like(like, element);
  }

  static NodeRef added(const NodeRef& a, const NodeRef& b) {
    if (!a || !b) return a ? a : b;
    return make_generate(shape_node(a), {}, [&](const Frame& frame) {
      NodeList sums = frame.element(a);
      for (const Id field : float_fields(a->fields)) sums[field] = sums[field] + frame.element(b)[field];
      return sums;
    });
  }

  NodeRef tangent_of_result(Id id) {
    const ResultView view(graph_[id]);
    const NodeRef value = replica_(id);
    const Id bundle = graph_[view.bundle].op == Op::state ? function_.loop_of(view.bundle) : view.bundle;
    if (graph_[bundle].op == Op::call)
      return undefined_like(value, no_derivative_of_call(*function_.original(bundle).get()));
    if (graph_[bundle].op == Op::filter) return zipped(value, {tangent(bundle)});
    if (is_gradient_rule(graph_[bundle])) return tangent(bundle)->operands[view.which];
    const std::size_t values = graph_.items(graph_[bundle].operands.back()).size();
    return held_like(replica_(view.bundle), values + arrays_with_tangents(bundle).index_of(view.which), value);
  }

  /// The tangents of an array's first `count` fields, followed by the values of the others.
  NodeRef tangents_with_tags(Id array, std::size_t count) {
    const NodeRef value = replica_(array);
    NodeList element = replica_.element(value);
    const NodeList tangents = replica_.element(tangent_or_zeros(array));
    for (std::size_t field = 0; field != count; ++field) element[field] = tangents[field];
    return replica_.generate_like(value, element);
  }

  /// The collective `id` on other operands.
  NodeRef applied_to(Id id, const Fields& fields, FunctionRef<NodeRef(Id)> operand) {
    const NodeRef value = replica_(id);
    NodeList operands = value->operands;
    for (std::size_t k = ArrayView::checks_position + 1; k != operands.size(); ++k) {
      if (NodeRef other = operand(graph_[id].operands[k])) operands[k] = std::move(other);
    }
    Operation operation = *value.get();
    operation.fields = fields;
    // A tangent follows the first of equal elements.
    if (fields.size() != value->fields.size()) operation.bits &= ~Bits{combine_commutes};
    return make_node(std::move(operation), std::move(operands), replica_.binder);
  }

  NodeRef tangent_of_array(Id id) {
    const GraphNode& node = graph_[id];
    const NodeRef value = replica_(id);
    if (function_.is_sort(id)) {
      const NodeRef elements = tangent(SortView(node).elements);
      return make_map(order_of_sort(replica_, id), [&](const NodeList& from) { return make_read(elements, from); });
    }
    switch (node.op) {
      case Op::generate: return replica_.generate_like(value, tangents_or_zeros(GenerateView(node).values));
      case Op::store: return make_store(tangent(StoreView(node).input), node.bits);
      case Op::result: return tangent_of_result(id);
      case Op::call: return {};
      case Op::filter: return make_filter(tangents_with_tags(only_operand(node), node.fields.size()));
      case Op::fourier: return applied_to(id, node.fields, [&](Id input) { return tangent(input); });
      case Op::update:
        return make_indexed_update(tangent_or_zeros(UpdateView(node).old_array),
                                   tangents_with_tags(UpdateView(node).input, node.fields.size()));
      case Op::contraction: {
        const ContractionView view(node);
        const auto product = [&](const NodeRef& left, const NodeRef& right) {
          return left && right ? make_contraction(left, right, view.batch_axes, view.summed_axes, node.bits)
                               : NodeRef();
        };
        return added(product(tangent(view.left), replica_(view.right)),
                     product(replica_(view.left), tangent(view.right)));
      }
      case Op::permute: {
        const Id combine = PermuteView(node).combine;
        const bool has_winners =
            graph_.items(combine).empty() ||
            is_fieldwise(graph_, combine, float_fields(node.fields), {Primitive::min, Primitive::max});
        return has_winners ? tangent_of_winners(id) : tangent_under_operator(id);
      }
      default: return tangent_under_operator(id);
    }
  }

  NodeRef tangent_of_winners(Id id) {
    const PermuteView view(graph_[id]);
    const NodeRef sent = tangent_or_zeros(view.input);
    const NodeRef defaults = tangent_or_zeros(view.defaults);
    NodeList element = zeros_of(graph_[id].fields);
    for (const Id field : float_fields(graph_[id].fields)) {
      const NodeRef winner = replica_.element(winners_of_permute(replica_, id, field)).front();
      element[field] = make_cond(equals(winner, no_winner()), replica_.element(defaults)[field],
                                 make_read(sent, {winner}, read_guarded)[field]);
    }
    return replica_.generate_like(replica_(id), element);
  }

  /// Puts the tangents of the floats among the first `count` values after those.
  static NodeList paired(NodeList values, const NodeList& tangents, std::size_t count) {
    std::size_t place = count;
    for (const Id field : float_fields(types_of({values.begin(), values.begin() + count})))
      values.insert(place++, or_zero(tangents[field], values[field]->type));
    return values;
  }

  /// The operator or the step `function` on values that are paired with their tangents.
  NodeRef paired_operator(Id function, const Fields& left, const Fields& right) {
    NodeList values;
    NodeList tangents;
    std::uint32_t next = 0;
    for (const Fields* const side : {&left, &right}) {
      const std::size_t first = values.size();
      for (const ScalarType type : *side) values.push_back(make_node({Op::operand, type, next++}, {}, replica_.binder));
      tangents.resize(values.size());
      for (const Id field : float_fields(*side))
        tangents[first + field] = make_node({Op::operand, (*side)[field], next++}, {}, replica_.binder);
    }
    Replica applied = Replica::within(replica_);
    applied.bind_operands(values);
    const NodeList of_results = ScalarTangents(applied, this).of_operator(graph_.items(function), tangents);
    return make_list(paired(applied.items(function), of_results, left.size()));
  }

  /// A fold, a scan, a permute or a sweep. A sum is linear, and any other runs on pairs of values and tangents.
  NodeRef tangent_under_operator(Id id) {
    const GraphNode& node = graph_[id];
    const CombiningView view(node);
    const std::size_t count = node.fields.size();
    const Id bounds = node.op == Op::fold_segments || node.op == Op::scan_segments ? SegmentedView(node).bounds : no_id;
    if (node.op != Op::sweep && float_fields(node.fields).size() == count &&
        is_fieldwise(graph_, view.combine, float_fields(node.fields), {Primitive::add})) {
      return applied_to(id, node.fields, [&](Id operand) {
        if (operand == view.combine || operand == bounds) return NodeRef();
        return graph_[operand].op == Op::list ? make_list(tangents_or_zeros(graph_.items(operand)))
                                              : tangents_with_tags(operand, count);
      });
    }
    const Fields& elements = node.op == Op::sweep ? graph_[view.input].fields : node.fields;
    const NodeRef both_operators = paired_operator(view.combine, node.fields, elements);
    const NodeRef both = applied_to(id, types_of(both_operators->operands), [&](Id operand) {
      if (operand == view.combine || operand == bounds) return operand == bounds ? NodeRef() : both_operators;
      if (graph_[operand].op == Op::list) {
        const Ids& seed = graph_.items(operand);
        return make_list(paired(replica_(seed), tangents_or_zeros(seed), seed.size()));
      }
      const NodeRef value = replica_(operand);
      return replica_.generate_like(value, paired(replica_.element(value), replica_.element(tangent_or_zeros(operand)),
                                                  operand == view.input ? elements.size() : count));
    });
    replica_.define(id, select_fields(both, 0, count));
    NodeList by_field(count);
    std::size_t place = count;
    for (const Id field : float_fields(node.fields)) by_field[field] = select_fields(both, place++, 1);
    return from_fields(replica_(id), by_field);
  }

  const Differentiand& function_;
};

/// Forward mode. `parameters` come from `make_parameters`, and there is one tangent for each.
inline Differentiated push_forward(const NodeList& parameters, const NodeList& results, const NodeList& tangents) {
  const Differentiand function(parameters, results);
  Replica replica(function);
  return Forward(replica).run(tangents);
}

}  // namespace weft::inline WEFT_ABI::detail
