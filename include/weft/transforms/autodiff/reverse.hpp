// Defines the walk of reverse mode, with its rules for branches and for the gradients that users give.
#pragma once

#include "weft/transforms/autodiff/checkpoints.hpp"
#include "weft/transforms/autodiff/reverse_collectives.hpp"
#include "weft/transforms/autodiff/reverse_function.hpp"

namespace weft::inline WEFT_ABI::detail {

inline SmallVector<std::uint64_t> ReversePass::arrays_in(const Ids& scopes) const {
  SmallVector<std::uint64_t> found;
  for (const Id scope : scopes) {
    for (const Id id : reversal.arrays.contains(scope) ? reversal.arrays.at(scope) : Ids()) {
      if (function.varies(id) && graph[id].op != Op::result) found.push_back(pair_key(id, scope));
    }
  }
  std::sort(found.begin(), found.end());
  return found;
}

inline void ReversePass::record(const Ids& scopes) {
  // A loop that no cotangent can reach may have no adjoint at all.
  for (const std::uint64_t place_of_array : arrays_in(scopes)) {
    const auto id = static_cast<Id>(place_of_array >> 32);
    const auto scope = static_cast<Id>(place_of_array);
    if (!function.is_differentiated(id) || !replica.owns(id) || replica.has_made(id)) continue;
    if (graph[id].op == Op::repeat && !is_gradient_rule(graph[id])) RepeatReversal(*this, id, scope).record();
    if (reversal.residuals.is_nest(id, scope)) records[id] = reversal.residuals.record(replica, id, scope);
  }
}

inline void ReversePass::run(const Ids& scopes) {
  for (SmallVector<std::uint64_t> pending = arrays_in(scopes); !pending.empty(); pending.pop_back()) {
    const auto id = static_cast<Id>(pending.back() >> 32);
    if (cotangents.has_reached(id)) visit(id, static_cast<Id>(pending.back()));
  }
}

inline void ReversePass::visit(Id id, Id scope) {
  const GraphNode& node = graph[id];
  if (is_multi_result(node.op) && node.op != Op::filter) return visit_multi_result(id, scope);
  // The rules need the operation itself, and not its residual.
  if (reversal.residuals.keeps(id) && replica.owns(id)) replica.make(id);
  NodeList by_field = cotangents.take_fields(id, 0, replica);
  if (node.op != Op::generate || function.is_sort(id)) return CollectiveReversal(*this, id, by_field).run();
  if (is_rounded_product(function, id)) by_field.front() = rounded_to(node.fields.front(), by_field.front());
  through_function(replica(id), GenerateView(node).values, by_field);
}

inline void ReversePass::visit_multi_result(Id id, Id scope) {
  const GraphNode& node = graph[id];
  if (node.op == Op::call) throw_error<Error>("{}", no_derivative_of_call(*function.original(id).get()));
  if (node.op == Op::repeat && !is_gradient_rule(node)) return RepeatReversal(*this, id, scope).run();
  SmallVector<NodeList> given;
  while (given.size() != graph.items(node.operands.back()).size())
    given.push_back(cotangents.take_fields(id, given.size(), replica));
  if (node.op == Op::repeat) return visit_rule(id, given);
  NodeList all;
  for (const NodeList& by_field : given) all.append(by_field);
  const NodeRef test = replica(id)->operands[ChoiceView::test_position];
  through_choice(id, test, all, [&](ReversePass& side, bool holds) {
    const Ids& arrays = graph.items(ChoiceView(node).side(holds));
    for (std::size_t which = 0; which != arrays.size(); ++which)
      side.cotangents.add_fields(arrays[which], given[which]);
    side.run({reversal.placement.scope_of_operand(
        id, holds ? ChoiceView::if_true_position : ChoiceView::if_false_position, scope)});
  });
}

/// What a rule that is not seen through gives for `given`, as seeds. It is taken to work element by element, so a zero
/// in place of an absent seed is absent.
inline NodeRef seeds_from_rule(const NodeRef& numbers, const NodeList& given) {
  NodeRef seeds = as_seeds(numbers);
  if (given.size() != 1 || shape_of(given.front()).size() != shape_of(seeds).size()) return seeds;
  const NodeRef is_alike = all_equal(shape_of(given.front()), shape_of(seeds));
  return make_generate(shape_node(seeds), {}, [&](const Frame& frame) {
    NodeRef was_absent = make_bool(true);
    for (const NodeRef& seed : make_read(given.front(), frame.indices(), read_guarded))
      was_absent = is_floating(seed->type) ? was_absent & is_absent(seed) : was_absent;
    was_absent = make_cond(is_alike, was_absent, make_bool(false));
    NodeList element = frame.element(seeds);
    for (NodeRef& seed : element) seed = make_cond(was_absent & equals(seed, 0), absent(seed->type), seed);
    return element;
  });
}

// The user's arithmetic knows nothing of absent seeds. But a linear function is its own derivative, which does.
inline void ReversePass::visit_rule(Id id, const SmallVector<NodeList>& given) {
  const LoopView rule(graph[id]);
  const Ids& arrays = graph.items(rule.initial);
  const std::size_t outputs = graph[id].attribute;
  NodeList seeds;
  NodeList numbers;
  for (std::size_t output = 0; output != outputs; ++output) {
    // The function's own derivative is that with respect to what it captures.
    cotangents.add_fields(arrays[output], given[output]);
    seeds.push_back(from_fields(replica(arrays[output]), given[output]));
    numbers.push_back(in_types(as_seeds(seeds.back()), graph[arrays[output]].fields));
  }
  const NodeList parameters = make_parameters(numbers);
  NodeList found = apply_rule(replica, id, parameters);
  const Differentiand backward(parameters, found);
  // A loop would carry its values beside their tangents, and so take twice as long.
  const bool has_loops = backward.graph().has(Op::repeat) || backward.graph().has(Op::loop);
  if (!has_loops && Linearity::holds(backward)) {
    Replica values(backward);
    found = Forward(values, reversal.gaps).run(seeds).derivatives;
  } else {
    for (NodeRef& array : found) array = seeds_from_rule(array, seeds);
  }
  for (std::size_t input = 0; input != found.size(); ++input) {
    for (const Id field : float_fields(found[input]->fields))
      cotangents.add(arrays[outputs + input], field, field_of(found[input], field));
  }
}

inline void ReversePass::through_choice(Id producer, const NodeRef& test, const NodeList& given,
                                        FunctionRef<void(ReversePass&, bool)> side) {
  // In a loop, each side adds to the totals so far. One that reads a row then costs that row, and not the whole array.
  Cotangents* const totals = place == Place::in_loop ? &cotangents : nullptr;
  ReversePass if_true(reversal, replica, place, totals);
  ReversePass if_false(reversal, replica, place, totals);
  if_true.spares = if_false.spares = spares;
  side(if_true, true);
  side(if_false, false);
  SmallVector<Cotangents::Entry> reached = if_true.cotangents.remaining();
  reached.append(if_false.cotangents.remaining());
  SmallVector<Cotangents::Entry> entries;
  NodeList true_sums;
  NodeList false_sums;
  NodeList anchors;
  KeySet seen;
  for (const Cotangents::Entry& entry : reached) {
    const FieldSlot slot = function.slot(entry.array, entry.field);
    if (!seen.insert(slot.key()).is_new) continue;
    const NodeRef like = replica(entry.array);
    const auto sum_of = [&](ReversePass& pass) {
      if (NodeRef sum = pass.cotangents.take_total(entry.array, entry.field, like)) return sum;
      // The absent seeds of many sides are one array.
      return anchors.push_back(or_absent({}, like, entry.field));
    };
    true_sums.push_back(sum_of(if_true));
    false_sums.push_back(sum_of(if_false));
    if (totals != nullptr) totals->take_terms(slot);
    entries.push_back(entry);
  }
  const SpareChoice lent(spares, if_true.spares, if_false.spares);
  anchors = reversal.anchors.are_needed() ? joined(joined(anchors, replica(reversal.anchors.of(producer))), given)
                                          : NodeList();
  if (graph[producer].op == Op::branch && records.contains(producer)) anchors.append(records.at(producer));
  anchors.erase_if([](const NodeRef& array) { return !array; });
  const NodeRef branch = make_branch(test, make_list(joined(joined(true_sums, lent.if_true), anchors)),
                                     make_list(joined(joined(false_sums, lent.if_false), anchors)));
  const NodeList chosen = held_like(branch, true_sums);
  for (std::size_t k = 0; k != entries.size(); ++k) {
    reversal.gaps.assume(chosen[k], std::max(reversal.gaps.in(true_sums[k]), reversal.gaps.in(false_sums[k])));
    cotangents.add(entries[k].array, entries[k].field, chosen[k]);
  }
  lent.take_from(branch, entries.size());
}

inline void ReversePass::through_equivalent(const Ids& uses, const NodeList& by_field,
                                            FunctionRef<NodeRef(Replica&)> build) {
  Ids arrays = graph.scalars_under(uses);
  arrays.erase_if([&](Id id) { return !is_array(graph[id].op) || !function.varies(id); });
  const NodeList parameters = make_parameters(replica(arrays));
  Replica equivalent = Replica::within(replica);
  for (std::size_t k = 0; k != arrays.size(); ++k) equivalent.replace_array(arrays[k], parameters[k]);
  const NodeRef result = build(equivalent);

  const Differentiand inner(parameters, {result});
  Reversal shared(inner, reversal.gaps);
  Replica values(inner);
  ReversePass pass(shared, values, place);
  pass.record({0});
  pass.cotangents.add_fields(inner.results().front(), by_field);
  pass.run({0});
  for (const Cotangents::Entry& entry : pass.cotangents.remaining()) {
    for (const Term& term : entry.terms)
      cotangents.add(arrays[inner.parameters().index_of(entry.array)], entry.field, term);
  }
}

/// Takes seeds from the results of a function to its parameters. `finish` makes the derivative of each parameter from
/// the terms that it has got.
inline Differentiated run_backwards(const Differentiand& function, const NodeList& seeds, Gaps& gaps,
                                    FunctionRef<NodeRef(ReversePass&, Id parameter)> finish) {
  Reversal shared(function, gaps);
  Replica replica(function);
  ReversePass pass(shared, replica, ReversePass::Place::outside_loops);
  pass.record({0});
  Differentiated found{replica(function.results()), {}};
  NodeList checks;
  for (std::size_t k = 0; k != seeds.size(); ++k) {
    const NodeRef& value = found.values[k];
    const NodeRef given = make_generate(shape_node(value), {validity_of(value)},
                                        [&](const Frame& frame) { return frame.element(seeds[k]); });
    for (const Id field : float_fields(value->fields))
      pass.cotangents.add(function.results()[k], field, field_of(given, field));
    checks.push_back(validity_of(given));
  }
  pass.run({0});
  checks.erase_if([](const NodeRef& check) { return check->op == Op::constant; });
  for (const Id parameter : function.parameters()) {
    const NodeRef sum = finish(pass, parameter);
    found.derivatives.push_back(
        make_generate(shape_node(sum), checks, [&](const Frame& frame) { return frame.element(sum); }));
  }
  return found;
}

inline NodeList transposed(const Differentiand& function, const NodeList& seeds, Gaps& gaps) {
  return run_backwards(function, seeds, gaps,
                       [](ReversePass& pass, Id parameter) {
                         return from_fields(pass.replica(parameter),
                                            pass.cotangents.take_fields(parameter, 0, pass.replica));
                       })
      .derivatives;
}

/// Reverse mode. `parameters` come from `make_parameters`, and there is one cotangent for each result.
inline Differentiated pull_back(const NodeList& parameters, const NodeList& results, NodeList cotangents) {
  for (NodeRef& cotangent : cotangents) cotangent = as_seeds(cotangent);
  Gaps gaps;
  return run_backwards(Differentiand(parameters, results), cotangents, gaps, [&](ReversePass& pass, Id parameter) {
    const NodeRef like = pass.replica(parameter);
    NodeList by_field;
    for (std::uint32_t field = 0; field != like->fields.size(); ++field)
      by_field.push_back(pass.cotangents.take_numbers({parameter, 0, field}, like, gaps));
    return in_types(zipped(like, by_field), like->fields);
  });
}

}  // namespace weft::inline WEFT_ABI::detail
