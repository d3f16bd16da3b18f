// Defines the walk of reverse mode, with its rules for branches and for the gradients that users give.
#pragma once

#include "weft/derivatives/checkpoints.hpp"
#include "weft/derivatives/reverse_collectives.hpp"
#include "weft/derivatives/reverse_function.hpp"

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

inline void ReversePass::record_loops(const Ids& scopes) {
  // A loop that no cotangent can reach may have no adjoint at all.
  for (const std::uint64_t place_of_array : arrays_in(scopes)) {
    const auto id = static_cast<Id>(place_of_array >> 32);
    if (graph[id].op == Op::repeat && !is_gradient_rule(graph[id]) && function.is_differentiated(id) &&
        replica.owns(id) && !replica.has_made(id))
      RepeatReversal(*this, id, static_cast<Id>(place_of_array)).record();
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
  if (is_bundle(node.op) && node.op != Op::filter) return visit_bundle(id, scope);
  const NodeList by_field = cotangents.take_fields(id, 0, replica);
  if (node.op == Op::generate && !function.is_sort(id))
    return through_function(replica(id), GenerateView(node).values, by_field);
  CollectiveReversal(*this, id, by_field).run();
}

inline void ReversePass::visit_bundle(Id id, Id scope) {
  const GraphNode& node = graph[id];
  if (node.op == Op::call) throw_error<Error>("{}", no_derivative_of_call(*function.original(id).get()));
  if (node.op == Op::repeat && !is_gradient_rule(node)) return RepeatReversal(*this, id, scope).run();
  SmallVector<NodeList> given;
  while (given.size() != graph.items(node.operands.back()).size())
    given.push_back(cotangents.take_fields(id, given.size(), replica));
  if (node.op == Op::branch) {
    return through_choice(replica(ChoiceView(node).test), [&](ReversePass& side, bool holds) {
      const Ids& arrays = graph.items(ChoiceView(node).side(holds));
      for (std::size_t which = 0; which != arrays.size(); ++which)
        side.cotangents.add_fields(arrays[which], given[which]);
      side.run({reversal.placement.scope_of_operand(
          id, holds ? ChoiceView::if_true_position : ChoiceView::if_false_position, scope)});
    });
  }
  const LoopView rule(node);
  const Ids& arrays = graph.items(rule.initial);
  NodeList state = replica(arrays);
  for (std::size_t output = 0; output != node.attribute; ++output) {
    // The function's own derivative is that with respect to what it captures.
    cotangents.add_fields(arrays[output], given[output]);
    state[output] = from_fields(state[output], given[output]);
  }
  Replica backward = Replica::within(replica);
  backward.bind_round(rule.state, state, {});
  for (std::size_t input = node.attribute; input != arrays.size(); ++input) {
    const NodeRef cotangent = backward(graph.items(rule.next)[input]);
    for (const Id field : float_fields(cotangent->fields))
      cotangents.add(arrays[input], field, field_of(cotangent, field));
  }
}

inline void ReversePass::through_choice(const NodeRef& test, FunctionRef<void(ReversePass&, bool)> side) {
  ReversePass if_true(reversal, replica, place);
  ReversePass if_false(reversal, replica, place);
  side(if_true, true);
  side(if_false, false);
  SmallVector<Cotangents::Entry> reached = if_true.cotangents.remaining();
  reached.append(if_false.cotangents.remaining());
  SmallVector<Cotangents::Entry> entries;
  NodeList true_sums;
  NodeList false_sums;
  KeySet seen;
  for (const Cotangents::Entry& entry : reached) {
    const FieldSlot slot = function.slot(entry.array, entry.field);
    if (!seen.insert(slot.key()).is_new) continue;
    const NodeRef like = replica(entry.array);
    true_sums.push_back(or_zeros(if_true.cotangents.take(slot, like), like, entry.field));
    false_sums.push_back(or_zeros(if_false.cotangents.take(slot, like), like, entry.field));
    entries.push_back(entry);
  }
  const NodeList chosen = held_like(make_branch(test, make_list(true_sums), make_list(false_sums)), true_sums);
  for (std::size_t k = 0; k != entries.size(); ++k) cotangents.add(entries[k].array, entries[k].field, chosen[k]);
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
  Reversal shared(inner);
  Replica values(inner);
  ReversePass pass(shared, values, place);
  pass.record_loops({0});
  pass.cotangents.add_fields(inner.results().front(), by_field);
  pass.run({0});
  for (const Cotangents::Entry& entry : pass.cotangents.remaining()) {
    for (const Term& term : entry.terms)
      cotangents.add(arrays[inner.parameters().index_of(entry.array)], entry.field, term);
  }
}

inline Differentiated pull_back(const NodeList& parameters, const NodeList& results, const NodeList& cotangents) {
  const Differentiand function(parameters, results);
  Reversal shared(function);
  Replica replica(function);
  ReversePass pass(shared, replica, ReversePass::Place::outside_loops);
  pass.record_loops({0});
  Differentiated found{replica(function.results()), {}};
  NodeList checks;
  for (std::size_t k = 0; k != results.size(); ++k) {
    const NodeRef& value = found.values[k];
    const NodeRef given = make_generate(shape_node(value), {validity_of(value)},
                                        [&](const Frame& frame) { return frame.element(cotangents[k]); });
    for (const Id field : float_fields(value->fields))
      pass.cotangents.add(function.results()[k], field, field_of(given, field));
    checks.push_back(validity_of(given));
  }
  pass.run({0});
  checks.erase_if([](const NodeRef& check) { return check->op == Op::constant; });
  for (std::size_t k = 0; k != parameters.size(); ++k) {
    const NodeRef sum = from_fields(parameters[k], pass.cotangents.take_fields(function.parameters()[k], 0, replica));
    found.derivatives.push_back(
        make_generate(shape_node(sum), checks, [&](const Frame& frame) { return frame.element(sum); }));
  }
  return found;
}

}  // namespace weft::inline WEFT_ABI::detail
