// Finds whether seeds can be absent, so that only those pay for the tests.
#pragma once

#include "weft/builders/arrays.hpp"
#include "weft/core/key_map.hpp"
#include "weft/transforms/autodiff/operators.hpp"

namespace weft::inline WEFT_ABI::detail {

class Gaps {
 public:
  enum class Kind : std::uint8_t {
    none,
    losers,  // only those that hide no NaN, as of the losers of `min` and `max`
    any,
  };

  /// Says what is known of an array that this class cannot see into, such as a loop's state.
  void assume(const NodeRef& seeds, Kind kind) {
    for (std::uint32_t field = 0; field != seeds->fields.size(); ++field) known_[key({seeds, field})] = {seeds, kind};
  }

  /// A scalar, which may be null, with what is known of it.
  Seed seed(const NodeRef& scalar) { return {scalar, scalar && find({scalar}) != Kind::none}; }

  /// Of all the float fields.
  Kind in(const NodeRef& seeds) {
    Kind kind = Kind::none;
    for (const Id field : float_fields(seeds->fields)) kind = std::max(kind, find({seeds, field}));
    return kind;
  }

 private:
  /// A scalar, or a field of an array.
  struct Part {
    NodeRef node;
    std::uint32_t field = 0;
  };

  /// A seed is absent where all of its parts are if it is their sum, and otherwise may be where any is.
  struct Rule {
    Kind least;
    SmallVector<Part> parts = {};
    bool is_sum = false;
  };

  struct Known {
    NodeRef node;  // It keeps the key's address in use.
    Kind kind = Kind::any;
  };

  static Key key(const Part& part) { return {reinterpret_cast<std::uintptr_t>(part.node.get()), part.field}; }

  static Rule rule_of_scalar(const Node& node) {
    const NodeList& operands = node.operands;
    if (is_array_access(node.op)) return {Kind::none, {{operands.front(), node.attribute}}};
    if (node.is(Primitive::add)) return {Kind::any, {{operands.front()}, {operands.back()}}, true};
    if (node.is(Primitive::multiply)) return {Kind::none, {{operands[fixed_value(*operands.front().get()) ? 1 : 0]}}};
    if (node.is(Primitive::absorbing_multiply) || node.op == Op::convert) return {Kind::none, {{operands.front()}}};
    switch (node.op) {
      case Op::constant: return {node.bits == absent(node.type)->bits ? Kind::any : Kind::none};
      case Op::alias: return {Kind::losers};
      case Op::cond: {
        const NodeRef tested = seed_tested_by(*operands[ChoiceView::test_position].get());
        return {
            Kind::none,
            {{tested ? tested : operands[ChoiceView::if_true_position]}, {operands[ChoiceView::if_false_position]}}};
      }
      case Op::operand:
      case Op::variable:
      case Op::loop_result: return {Kind::any};
      default: return {Kind::none};
    }
  }

  static Rule rule_of(const Part& part) {
    const Node& node = *part.node.get();
    if (is_scalar(node.op)) return rule_of_scalar(node);
    const auto operand = [&](Id position) { return Rule{Kind::none, {{node.operands[position], part.field}}}; };
    switch (node.op) {
      case Op::generate: return {Kind::none, {{node.operands[positions_in<GenerateView>(node).values[part.field]]}}};
      case Op::store: return operand(positions_in<StoreView>(node).input);
      case Op::contraction: return {Kind::none};
      case Op::fold: {
        // A sum of no seeds is absent, but it hides no NaN.
        const NodeRef& input = node.operands[positions_in<CombiningView>(node).input];
        const bool has_terms = fixed_value(*shape_of(input).back().get()).value_or(0) != 0;
        if (!only_adds(node, {part.field})) return {Kind::any};
        return {has_terms ? Kind::none : Kind::losers, {{input, part.field}}};
      }
      case Op::scan:
      case Op::scan_segments:
        return only_adds(node, {part.field}) ? operand(positions_in<CombiningView>(node).input) : Rule{Kind::any};
      case Op::permute:
        return only_adds(node, {part.field}) ? operand(positions_in<PermuteView>(node).defaults) : Rule{Kind::any};
      default: return {Kind::any};
    }
  }

  Kind find(const Part& root) {
    for (SmallVector<Part> pending{root}; !pending.empty();) {
      const Part part = pending.back();
      const std::size_t height = pending.size();
      if (!known_.contains(key(part))) {
        const Rule rule = rule_of(part);
        Kind kind = rule.least;
        for (const Part& below : rule.parts) {
          if (const Known* const known = known_.find(key(below))) {
            kind = rule.is_sum ? std::min(kind, known->kind) : std::max(kind, known->kind);
          } else {
            pending.push_back(below);
          }
        }
        if (pending.size() != height) continue;
        known_[key(part)] = {part.node, kind};
      }
      pending.pop_back();
    }
    return known_.at(key(root)).kind;
  }

  KeyMap<Known> known_;
};

}  // namespace weft::inline WEFT_ABI::detail
