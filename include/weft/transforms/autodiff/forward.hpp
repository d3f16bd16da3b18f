// Forward mode: one walk from the operands to the results, which makes each node again and its tangent beside it.
//
// An array's tangent has a seed for each of its fields, and zeros for those that are not floats. A loop, a branch and
// an operator take the tangents as further variables, so values and tangents are computed together.
#pragma once

#include "weft/builders/selection.hpp"
#include "weft/builders/sweeps.hpp"
#include "weft/builders/updates.hpp"
#include "weft/transforms/autodiff/anchors.hpp"
#include "weft/transforms/autodiff/cell_function.hpp"
#include "weft/transforms/autodiff/contributions.hpp"
#include "weft/transforms/autodiff/linearity.hpp"
#include "weft/transforms/autodiff/products.hpp"
#include "weft/transforms/autodiff/scalar_tangents.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The values of some results, and their derivatives.
struct Differentiated {
  NodeList values, derivatives;
};

/// The seeds of a function's parameters, from those of its results. reverse.hpp defines it.
inline NodeList transposed(const Differentiand& function, const NodeList& seeds, Gaps& gaps);

/// What the backward function of a `with_gradient` gives for `cotangents`.
inline NodeList apply_rule(Replica& replica, Id rule, const NodeList& cotangents) {
  const LoopView view(replica.graph[rule]);
  const auto of_inputs = [&](Id list) {
    return Ids(replica.graph.items(list).begin() + cotangents.size(), replica.graph.items(list).end());
  };
  Replica backward = Replica::within(replica);
  backward.bind_iteration(view.state, joined(cotangents, replica(of_inputs(view.initial))), {});
  return backward(of_inputs(view.next));
}

class Forward : ScalarTangents {
 public:
  Forward(Replica& replica, Gaps& gaps)
      : ScalarTangents(replica, gaps, nullptr), function_(replica.function), anchors_(function_) {
    for (Id id = 0; id != graph_.size(); ++id) conds_ += graph_[id].op == Op::cond ? 1U : 0U;
  }

  /// There is one array of seeds for each parameter.
  Differentiated run(const NodeList& seeds) {
    for (std::size_t k = 0; k != seeds.size(); ++k)
      tangents_[function_.parameters()[k]] = zipped(replica_(function_.parameters()[k]), {seeds[k]});
    for (const Id id : replica_.prepare(function_.results()))
      is_array_level(graph_[id].op) ? visit_array(id) : visit_scalar(id);
    Differentiated found{replica_(function_.results()), {}};
    for (const Id result : function_.results()) found.derivatives.push_back(tangent_or_absent(result));
    require_defined(found.derivatives);
    return found;
  }

 private:
  [[nodiscard]] bool has_tangent(const FieldSlot& first, const Fields& fields) const {
    return float_fields(fields).any([&](Id field) { return function_.varies({first.holder, first.which, field}); });
  }

  NodeRef tangent_or_absent(Id array) { return tangent(array) ? tangent(array) : from_fields(replica_(array), {}); }

  NodeList tangents_or_absent(const Ids& scalars) {
    NodeList found;
    for (const Id scalar : scalars) found.push_back(or_absent(tangent(scalar), graph_[scalar].type));
    return found;
  }

  void visit_array(Id id) {
    const GraphNode& node = graph_[id];
    if (node.op == Op::branch || (node.op == Op::repeat && !is_gradient_rule(node))) return visit_control(id);
    replica_.make(id);
    if (!has_tangent(function_.slot(id, 0), node.fields) && !(is_multi_result(node.op) && function_.varies(id))) return;
    if (node.op == Op::repeat) return visit_rule(id);
    NodeRef found = tangent_of_array(id);
    tangents_[id] = std::move(found);
  }

  /// The arrays of a branch or a repeat that have tangents, which follow all the values. They are in order.
  const Ids& arrays_with_tangents(Id producer) {
    if (const Ids* const known = with_tangents_.find(producer)) return *known;
    const Ids& arrays = graph_.items(graph_[producer].operands.back());
    Ids& found = with_tangents_[producer];
    for (Id which = 0; which != arrays.size(); ++which) {
      if (has_tangent({producer, which, 0}, graph_[arrays[which]].fields)) found.push_back(which);
    }
    return found;
  }

  void visit_control(Id id) {
    NodeList anchors;
    for (const Id array : anchors_.of(id)) {
      anchors.push_back(replica_(array));
      if (tangent(array)) anchors.push_back(tangent(array));
    }
    NodeList operands;
    for (const Id operand : graph_[id].operands) {
      if (graph_[operand].op != Op::list) {
        operands.push_back(replica_(operand));
        continue;
      }
      NodeList arrays = replica_.items(operand);
      for (const Id which : arrays_with_tangents(id)) arrays.push_back(tangent_or_absent(graph_.items(operand)[which]));
      const bool is_iteration = graph_[id].op == Op::repeat && operands.size() == LoopView::next_position;
      for (const NodeRef& anchor : anchors)
        arrays.push_back(is_iteration ? held_like(operands.front(), arrays.size(), anchor) : anchor);
      operands.push_back(make_list(std::move(arrays)));
    }
    replica_.define(id, make_node(graph_[id], std::move(operands)));
  }

  /// A rule gives the transpose of the derivative. If it is linear in the cotangents, reverse mode turns it back.
  void visit_rule(Id id) {
    const Ids& given = graph_.items(LoopView(graph_[id]).initial);
    const std::size_t outputs = graph_[id].attribute;
    NodeList zeros;
    NodeList of_inputs;
    for (std::size_t k = 0; k != given.size(); ++k) {
      k < outputs ? zeros.push_back(filled_like(replica_(given[k]), zeros_of(graph_[given[k]].fields)))
                  : of_inputs.push_back(tangent_or_absent(given[k]));
    }
    const NodeList cotangents = make_parameters(zeros);
    const NodeList results = apply_rule(replica_, id, cotangents);
    const Differentiand backward(cotangents, results);
    NodeList products;
    if (Linearity::holds(backward)) {
      products = transposed(backward, of_inputs, gaps_);
    } else {
      const std::string cause = format_text(
          "weft: jvp needs the backward function of with_gradient to be plainly linear in the cotangent, and to pass "
          "it to "
          "no kernel; use vjp or grad{}",
          site_suffix(graph_[id].site));
      for (const NodeRef& like : zeros) products.push_back(undefined_like(like, cause));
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
    const Id producer = graph_[view.producer].op == Op::state ? function_.loop_of(view.producer) : view.producer;
    if (graph_[producer].op == Op::call)
      return undefined_like(value, no_derivative_of_call(*function_.original(producer).get()));
    if (graph_[producer].op == Op::filter) return zipped(value, {tangent(producer)});
    if (is_gradient_rule(graph_[producer])) return tangent(producer)->operands[view.which];
    const std::size_t values = graph_.items(graph_[producer].operands.back()).size();
    const Ids& varying = arrays_with_tangents(producer);
    const auto earlier = std::lower_bound(varying.begin(), varying.end(), view.which) - varying.begin();
    return held_like(replica_(view.producer), values + static_cast<std::size_t>(earlier), from_fields(value, {}));
  }

  /// The tangents of an array's first `count` fields, followed by the values of the others.
  NodeRef tangents_with_tags(Id array, std::size_t count) {
    const NodeRef value = replica_(array);
    NodeList element = replica_.element(value);
    const NodeList tangents = replica_.element(tangent_or_absent(array));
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
    // Where an operator chooses between equal elements, their tangents differ.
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
      case Op::generate: return tangent_of_generate(id);
      case Op::store: return make_store(tangent(StoreView(node).input), node.bits);
      case Op::result: return tangent_of_result(id);
      case Op::call: return {};
      case Op::filter: return make_filter(tangents_with_tags(only_operand(node), node.fields.size()));
      case Op::fourier: {
        const FourierView view(node);
        const NodeRef results = applied_to(id, node.fields, [&](Id input) { return tangent(input); });
        return transformed_seeds(results, tangent(view.input), view.axis, gaps_);
      }
      case Op::update:
        return make_indexed_update(tangent_or_absent(UpdateView(node).old_array),
                                   tangents_with_tags(UpdateView(node).input, node.fields.size()));
      case Op::contraction: {
        const ContractionRule rule(replica_, gaps_, id);
        NodeRef total;
        for (const std::size_t side : {0U, 1U}) {
          if (const NodeRef seeds = tangent(rule.operand(side))) total = added(total, rule.forward(side, seeds));
        }
        return total;
      }
      case Op::fold:
      case Op::scan:
      case Op::fold_segments:
      case Op::scan_segments:
      case Op::permute:
      case Op::sweep:
        if (operator_of(*value.get()).empty()) return tangent_of_writers(id);
        if (float_fields(node.fields).size() == node.fields.size() && node.op != Op::sweep &&
            only_adds(*value.get(), float_fields(node.fields)))
          return tangent_of_sum(id);
        return adds_or_takes_extremes(*value.get(), float_fields(node.fields)) ? tangent_of_contributions(id)
                                                                               : tangent_under_operator(id);
      case Op::source:
      case Op::branch:
      case Op::repeat:
      case Op::spread:
      case Op::count_digits:
      case Op::order_rows:
      case Op::least_of_rows:
      case Op::radix_partition: WEFT_SCALAR_LEVEL_CASES break;
    }
    throw_internal("forward mode met an operation that has its rule elsewhere, or no tangent");
  }

  NodeRef tangent_of_generate(Id id) {
    const Ids values = GenerateView(graph_[id]).values;
    NodeList anchors;
    for (const Id scalar : conds_ > max_guards / 4 ? CellFunction(function_, values).anchors() : Ids()) {
      anchors.push_back(replica_(scalar));
      if (tangent(scalar)) anchors.push_back(tangent(scalar));
    }
    NodeList seeds = tangents_or_absent(values);
    for (NodeRef& seed : seeds) seed = after_anchors(anchors, seed);
    return replica_.generate_like(replica_(id), seeds);
  }

  NodeRef tangent_of_writers(Id id) {
    const PermuteView view(graph_[id]);
    const NodeRef sent = tangent_or_absent(view.input);
    const NodeRef defaults = tangent_or_absent(view.defaults);
    NodeList element = absent(graph_[id].fields);
    for (const Id field : float_fields(graph_[id].fields)) {
      const NodeRef writer = replica_.element(writers_of_permute(replica_, id, field)).front();
      element[field] = make_cond(equals(writer, no_writer()), replica_.element(defaults)[field],
                                 make_read(sent, {writer}, read_guarded)[field]);
    }
    return replica_.generate_like(replica_(id), element);
  }

  /// A sum is linear, so its tangent is the same collective on the tangents.
  NodeRef tangent_of_sum(Id id) {
    const GraphNode& node = graph_[id];
    const Fields types = seed_types(node.fields);
    return applied_to(id, types, [&](Id operand) {
      if (operand == CombiningView(node).combine)
        return make_list(trace_combiner(Fieldwise{Primitive::add}, types, replica_.binder));
      if (operand == bounds_of(node)) return NodeRef();
      return graph_[operand].op == Op::list ? make_list(tangents_or_absent(graph_.items(operand)))
                                            : tangents_with_tags(operand, types.size());
    });
  }

  NodeRef tangent_of_contributions(Id id) {
    const GraphNode& node = graph_[id];
    const NodeList of_element = replica_.element(tangent_or_absent(CombiningView(node).input));
    NodeList of_start = node.op == Op::fold ? tangents_or_absent(graph_.items(SeededView(node).seed))
                                            : replica_.element(tangent_or_absent(PermuteView(node).defaults));
    if (of_start.empty()) of_start = absent(node.fields);
    NodeList by_field(node.fields.size());
    for (const Id field : float_fields(node.fields))
      by_field[field] = Contributions(replica_, id, field).forward(of_element[field], of_start[field]);
    return from_fields(replica_(id), by_field);
  }

  static Id bounds_of(const GraphNode& node) {
    return node.op == Op::fold_segments || node.op == Op::scan_segments ? SegmentedView(node).bounds : no_id;
  }

  /// Puts the tangents of the floats among the first `count` values after those.
  static NodeList paired(NodeList values, const NodeList& tangents, std::size_t count) {
    std::size_t place = count;
    for (const Id field : float_fields(types_of({values.begin(), values.begin() + count})))
      values.insert(place++, or_absent(tangents[field], values[field]->type));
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
        tangents[first + field] = make_node({Op::operand, seed_type((*side)[field]), next++}, {}, replica_.binder);
    }
    Replica applied = Replica::within(replica_);
    applied.bind_operands(values);
    const NodeList of_results = ScalarTangents(applied, gaps_, this).of_operator(graph_.items(function), tangents);
    return make_list(paired(applied.items(function), of_results, left.size()));
  }

  /// Any fold, scan, permute or sweep can run on pairs of values and tangents.
  NodeRef tangent_under_operator(Id id) {
    const GraphNode& node = graph_[id];
    const CombiningView view(node);
    const std::size_t count = node.fields.size();
    const Id bounds = bounds_of(node);
    const Fields& elements = node.op == Op::sweep ? graph_[view.input].fields : node.fields;
    const NodeRef both_operators = paired_operator(view.combine, node.fields, elements);
    const NodeRef both = applied_to(id, types_of(both_operators->operands), [&](Id operand) {
      if (operand == view.combine || operand == bounds) return operand == bounds ? NodeRef() : both_operators;
      if (graph_[operand].op == Op::list) {
        const Ids& seed = graph_.items(operand);
        return make_list(paired(replica_(seed), tangents_or_absent(seed), seed.size()));
      }
      const NodeRef value = replica_(operand);
      return replica_.generate_like(value, paired(replica_.element(value), replica_.element(tangent_or_absent(operand)),
                                                  operand == view.input ? elements.size() : count));
    });
    replica_.define(id, select_fields(both, 0, count));
    NodeList by_field(count);
    std::size_t place = count;
    for (const Id field : float_fields(node.fields)) by_field[field] = select_fields(both, place++, 1);
    return from_fields(replica_(id), by_field);
  }

  const Differentiand& function_;
  Anchors anchors_;
  KeyMap<Ids> with_tangents_;  // by branch or repeat
  std::size_t conds_ = 0;      // in all the scalar functions together
};

/// Forward mode. `parameters` come from `make_parameters`, and there is one tangent for each.
inline Differentiated push_forward(const NodeList& parameters, const NodeList& results, NodeList tangents) {
  const Differentiand function(parameters, results);
  Replica replica(function);
  Gaps gaps;
  for (NodeRef& tangent : tangents) tangent = as_seeds(tangent);
  Differentiated found = Forward(replica, gaps).run(tangents);
  for (std::size_t k = 0; k != results.size(); ++k) {
    NodeRef& seeds = found.derivatives[k];
    seeds = in_types(gaps.in(seeds) == Gaps::Kind::none ? seeds : as_seeds(seeds), results[k]->fields);
  }
  return found;
}

}  // namespace weft::inline WEFT_ABI::detail
