// Lowers the scalar expressions of a hand-written kernel, each where a statement first needs it.
#pragma once

#include <string>

#include "weft/builders/arrays.hpp"
#include "weft/engine/engine_api.hpp"
#include "weft/handwritten/script.hpp"
#include "weft/ir/verify.hpp"
#include "weft/schedules/scalar_lowering.hpp"

namespace weft::inline WEFT_ABI::detail {

class ScriptValues {
 public:
  ScriptValues(Builder& b, const Script& script, Pointer faults, const SmallVector<Pointer>& arrays)
      : faulted(b.variable(b.truth(false))),
        b_(b),
        script_(script),
        faults_(faults),
        arrays_(arrays),
        first_site_(b.scalar_parameter(Role::geometry, 3, ScalarType::i64)),
        results_(script.statements),
        scopes_(1) {}

  void define(const Statement& statement, Values results) { results_[statement.number] = std::move(results); }

  void within(const Statement::Block& block, Body body) {
    scopes_.push_back({block.name, {}});
    body();
    scopes_.pop_back();
  }

  /// `operands` are those of an operator.
  Values operator()(const NodeList& roots, Values operands = {}) {
    FlatNest nest;
    Copy copy{nest.graph};
    Ids ids;
    for (const NodeRef& root : roots) ids.push_back(copy_of(root.get(), copy));
    verify(nest.graph, ids);
    const Target target;
    NestTraits traits(nest, target);
    traits.may_fault = true;
    const Findings nothing_found{SmallVector<std::uint16_t>(nest.graph.size())};
    const KernelContext context{b_, traits, nothing_found, copy.leaves, copy.inputs, faults_, &faulted};
    ScalarLowering lowering(context, ids);
    Values values = lowering({{}, std::move(operands)});
    lowering.for_each_certain([&](Id id, Value value) {
      if (!nest.graph[id].open && copy.origins.contains(id))
        scopes_.back().known.find_or_add(copy.origins.at(id), value);
    });
    return values;
  }

  const Variable faulted;
  NodeList free_arrays;  // that the kernel's function captured; their fields are inputs after its own
  Id first_free_input = 0;
  NodeList assertions;             // of the extents that it has captured
  SmallVector<std::string> sites;  // of its faults; a launch passes the number of the first

 private:
  struct Scope {
    Binder name;
    KeyMap<Value> known;
  };

  struct Copy {
    Graph& graph;
    Values leaves = {};
    SmallVector<Pointer> inputs = {};
    KeyMap<Id> ids = {};
    KeyMap<const Node*> origins = {};
  };

  Id leaf(Copy& copy, Value value) {
    if (const std::optional<Bits> bits = b_.constant_bits(value))
      return add_constant(copy.graph, b_.type(value), *bits);
    copy.leaves.push_back(value);
    return copy.graph.add({Op::argument, b_.type(value), static_cast<Id>(copy.leaves.size() - 1)});
  }

  /// The value of a node that needs no evaluation, or no value.
  [[nodiscard]] Value known(const Node& node) const {
    if (node.function != 0 && node.function != script_.binder)
      detail::throw_error<Error>("weft: a kernel mentions a variable of another kernel or scalar function.");
    if (node.block != 0 && !scopes_.any([&](const Scope& scope) { return scope.name == node.block; }))
      detail::throw_error<Error>(
          "weft: a value made or assigned inside a kernel's branch or loop is used after it; assign to a Var that is "
          "declared "
          "before.");
    if (node.op == Op::argument) return results_[node.attribute][node.bits];
    for (const Scope& scope : scopes_) {
      if (const Value* const found = scope.known.find(&node)) return *found;
    }
    return {};
  }

  /// A read of a captured array is a load, and so is an extent that depends on data.
  const NodeList& scalar_operands(const Node& node) {
    if (node.op != Op::read && node.op != Op::extent) return node.operands;
    NodeList& place = places_[&node];
    if (!place.empty()) return place;
    place = {make_index_constant(0), make_bool(true)};
    if (node.op == Op::extent) {
      const auto itself = [&](const Frame&) { return NodeList{make_node(node, node.operands)}; };
      place.push_back(make_generate(make_list({}), {}, itself));
      return place;
    }
    const NodeList& shape = shape_of(node.operands.front());
    for (std::size_t axis = 0; axis != shape.size(); ++axis)
      place[0] = place[0] * shape[axis] + node.operands[axis + 1];
    place[1] = is_inside(place[0], product_of(shape));
    place.push_back(node.operands.front());
    return place;
  }

  Id first_input_of(const NodeRef& array) {
    Id first = 0;
    for (const NodeRef& known : free_arrays) {
      if (known == array) return first;
      first += static_cast<Id>(known->fields.size());
    }
    free_arrays.push_back(array);
    for (const ScalarType type : array->fields)
      pointers_.push_back(
          b_.pointer_parameter({Role::input, static_cast<Id>(first_free_input + pointers_.size()), type, true, true}));
    return first;
  }

  Id add_load(Copy& copy, Pointer array, Ids operands) {
    Id input = 0;
    while (input != copy.inputs.size() && copy.inputs[input].memory != array.memory) ++input;
    if (input == copy.inputs.size()) copy.inputs.push_back(array);
    return copy.graph.add({Op::load, b_.type(array), input}, std::move(operands));
  }

  Id make_copy(const Node& node, const NodeList& from, Ids operands, Copy& copy) {
    if (node.op == Op::alias) {
      if (node.assertions && !assertions.contains(node.assertions)) assertions.push_back(node.assertions);
      return operands.front();
    }
    if (node.op == Op::host_value) {
      if (node.source) await_array(unsettled_array_of(node));
      return add_constant(copy.graph, node.type, node.bits);
    }
    if (node.op == Op::load) return add_load(copy, arrays_[node.attribute], std::move(operands));
    if (node.op == Op::read || node.op == Op::extent) {
      const Id input = first_input_of(from.back()) + (node.op == Op::read ? node.attribute : 0);
      return add_load(copy, pointers_[input], std::move(operands));
    }
    if (node.op == Op::counter)
      detail::throw_error<Error>("weft: a loop's state is used outside the loop that it belongs to.");
    if (node.op == Op::fail) {
      if (is_print(node.attribute))
        detail::throw_error<Error>(
            "weft: a hand-written kernel cannot use debug_print; print the arrays that it gives.");
      operands[0] = add_primitive(copy.graph, Primitive::add,
                                  {leaf(copy, first_site_), add_index_constant(copy.graph, std::ssize(sites))});
      sites.push_back(site_suffix(static_cast<std::uint32_t>(from[0]->bits)));
    }
    return add_simplified(copy.graph, node, std::move(operands));
  }

  Id copy_of(const Node* root, Copy& copy) {
    for (SmallVector<const Node*> stack{root}; !stack.empty();) {
      const Node& node = *stack.back();
      if (const Value value = copy.ids.contains(&node) ? Value() : known(node); value.builder != nullptr)
        copy.ids[&node] = leaf(copy, value);
      if (copy.ids.contains(&node)) {
        stack.pop_back();
        continue;
      }
      const std::size_t depth = stack.size();
      const NodeList& from = scalar_operands(node);
      Ids operands;
      for (const NodeRef& operand : from) {
        if (is_array_level(operand->op)) continue;
        const Id* const found = copy.ids.find(operand.get());
        if (found == nullptr) stack.push_back(operand.get());
        if (found != nullptr) operands.push_back(*found);
      }
      if (stack.size() != depth) continue;
      const Id id = make_copy(node, from, std::move(operands), copy);
      copy.ids[&node] = id;
      copy.origins.find_or_add(id, &node);
    }
    return copy.ids.at(root);
  }

  Builder& b_;
  const Script& script_;
  Pointer faults_;
  const SmallVector<Pointer>& arrays_;  // the script's
  Value first_site_;
  SmallVector<Values> results_;  // by statement
  SmallVector<Scope> scopes_;
  SmallVector<Pointer> pointers_;  // to the fields of the free arrays
  KeyMap<NodeList> places_;        // of loads: position, guard and array
};

}  // namespace weft::inline WEFT_ABI::detail
