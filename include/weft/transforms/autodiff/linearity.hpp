// Proves that a function is linear in its parameters, from the operations that it is made of.
#pragma once

#include "weft/transforms/autodiff/differentiand.hpp"

namespace weft::inline WEFT_ABI::detail {

class Linearity {
 public:
  /// Whether every result is linear. A function that is so only by a law of algebra does not pass.
  static bool holds(const Differentiand& function) {
    Linearity found(function);
    return function.results().all([&](Id result) {
      return float_fields(function.graph()[result].fields).all([&](Id field) {
        return join(found.of_field(result, field), Degree::linear) == Degree::linear;
      });
    });
  }

 private:
  /// How a value depends on the parameters. A constant beside a linear value makes `other`, so they join as bits.
  enum class Degree : std::uint8_t { zero = 0, constant = 1, linear = 2, other = 3 };

  static Degree join(Degree a, Degree b) { return static_cast<Degree>(static_cast<int>(a) | static_cast<int>(b)); }
  static bool depends(Degree degree) { return degree >= Degree::linear; }

  /// What a test or an index does to the value that it chooses.
  static Degree as_choice(Degree degree) { return depends(degree) ? Degree::other : Degree::zero; }

  static Degree product(Degree a, Degree b) {
    if (a == Degree::zero || b == Degree::zero) return Degree::zero;
    return a == Degree::constant ? b : b == Degree::constant ? a : Degree::other;
  }

  /// Every slot starts as zero, and rises until all are consistent.
  explicit Linearity(const Differentiand& function)
      : function_(function), graph_(function.graph()), degrees_(graph_.size()) {
    while (std::exchange(has_risen_, false)) {
      for (Id id = 0; id != graph_.size(); ++id) visit(id);
    }
  }

  /// Whether a scalar, or a field of an array, is plainly zero.
  static bool is_zero(const Node& node, std::uint32_t field, int depth = 12) {
    if (depth == 0) return false;
    const auto operand_is_zero = [&](const NodeRef& operand) { return is_zero(*operand.get(), 0, depth - 1); };
    if (node.op == Op::generate) return operand_is_zero(node.operands[positions_in<GenerateView>(node).values[field]]);
    if (is_array_access(node.op)) return is_zero(*node.operands.front().get(), node.attribute, depth - 1);
    if (node.is(Primitive::multiply) || node.is(Primitive::absorbing_multiply))
      return node.operands.any(operand_is_zero);
    const std::optional<Bits> known = is_scalar(node.op) ? fixed_value(node) : std::nullopt;
    return known && (is_floating(node.type) ? without_sign(node.type, *known) : *known) == 0;
  }

  [[nodiscard]] Degree of_slot(const FieldSlot& slot) const {
    return slots_.contains(slot.key()) ? slots_.at(slot.key()) : Degree::zero;
  }
  [[nodiscard]] Degree of_field(Id array, std::uint32_t field) const { return of_slot(function_.slot(array, field)); }

  /// The join of all that a node holds.
  [[nodiscard]] Degree of_whole(Id id) const {
    Degree degree = degrees_[id];
    for (std::uint32_t field = 0; field != graph_[id].fields.size(); ++field)
      degree = depends(of_field(id, field)) ? Degree::other : degree;
    return degree;
  }

  void raise(const FieldSlot& slot, Degree degree) {
    const Degree before = of_slot(slot);
    has_risen_ = (slots_[slot.key()] = join(before, degree)) != before || has_risen_;
  }

  /// Joins the first fields of `from` to those of the array `id`. Its further fields say where each element goes.
  void inherit(Id id, Id from) {
    const std::size_t count = graph_[id].fields.size();
    Degree places = Degree::zero;
    for (auto field = static_cast<std::uint32_t>(count); field < graph_[from].fields.size(); ++field)
      places = join(places, as_choice(of_field(from, field)));
    for (std::uint32_t field = 0; field != count; ++field) raise({id, 0, field}, join(of_field(from, field), places));
  }

  void raise_all(Id id, Degree degree) {
    for (std::uint32_t field = 0; field != graph_[id].fields.size(); ++field) raise({id, 0, field}, degree);
  }

  /// Joins the scalars or the arrays of a list to those that `holder` holds, as `test` chooses.
  void inherit_list(Id holder, Id list, Id test) {
    const Ids& items = graph_.items(list);
    const Degree choice = as_choice(degrees_[test]);
    for (std::uint32_t which = 0; which != items.size(); ++which) {
      if (is_scalar(graph_[items[which]].op)) raise({holder, which, 0}, join(degrees_[items[which]], choice));
      for (std::uint32_t field = 0; field != graph_[items[which]].fields.size(); ++field)
        raise({holder, which, field}, join(of_field(items[which], field), choice));
    }
  }

  [[nodiscard]] Degree of_any_function(const Ids& operands) const {
    return operands.any([this](Id id) { return depends(of_whole(id)); }) ? Degree::other : Degree::constant;
  }

  [[nodiscard]] Degree of_primitive(Id id) const {
    const GraphNode& node = graph_[id];
    const auto operand = [&](std::size_t k) { return degrees_[node.operands[k]]; };
    // Which seeds are absent follows from the choices of the function that they belong to.
    if (seed_tested_by(*function_.original(id).get())) return Degree::constant;
    using enum Primitive;
    switch (node.primitive()) {
      case add:
      case subtract: return join(operand(0), operand(1));
      case negate: return operand(0);
      case multiply:
      case absorbing_multiply: return product(operand(0), operand(1));
      case fma: return join(product(operand(0), operand(1)), operand(2));
      case divide:
      case fast_div:
      case ldexp: return join(operand(0), as_choice(operand(1)));
      default: return of_any_function(node.operands);
    }
  }

  [[nodiscard]] Degree of_scalar(Id id) const {
    const GraphNode& node = graph_[id];
    if (function_.is_leaf(id)) return is_zero(*function_.original(id).get(), 0) ? Degree::zero : Degree::constant;
    switch (node.op) {
      case Op::primitive: return of_primitive(id);
      case Op::fail: return Degree::zero;
      case Op::extent:
      case Op::counter: return Degree::constant;
      case Op::operand: return node.attribute < operands_.size() ? operands_[node.attribute] : Degree::zero;
      case Op::convert: return is_floating(node.type) ? degrees_[only_operand(node)] : of_any_function(node.operands);
      case Op::alias:
        return AliasView(node).differentiated != no_id
                   ? degrees_[AliasView(node).differentiated]
                   : join(degrees_[AliasView(node).value], as_choice(degrees_[AliasView(node).value]));
      case Op::cond: {
        const ChoiceView choice(node);
        return join(join(degrees_[choice.if_true], degrees_[choice.if_false]), as_choice(degrees_[choice.test]));
      }
      case Op::variable: return of_slot({only_operand(node), node.attribute, 0});
      case Op::loop_result: return of_slot({LoopView(graph_[only_operand(node)]).state, node.attribute, 0});
      default:
        if (!is_array_access(node.op)) return of_any_function(node.operands);
        return join(of_field(AccessView(node).array, node.attribute),
                    as_choice(of_any_function(AccessView(node).indices)));
    }
  }

  /// A `with_gradient` is linear as far as derivatives can tell, if its rule does not depend on its argument.
  void visit_rule(Id id) {
    const LoopView rule(graph_[id]);
    const Ids& given = graph_.items(rule.initial);
    const Ids& next = graph_.items(rule.next);
    const std::uint32_t outputs = graph_[id].attribute;
    inherit_list(rule.state, rule.initial, rule.test);
    Degree degree = Degree::constant;
    for (std::uint32_t input = outputs; input != given.size(); ++input) {
      const auto has = [&](Id array, Degree wanted) {
        return float_fields(graph_[array].fields).any([&](Id field) { return of_field(array, field) == wanted; });
      };
      if (has(given[input], Degree::linear) && degree == Degree::constant) degree = Degree::linear;
      if (has(given[input], Degree::other) || mentions_argument(rule.state, outputs, next[input]))
        degree = Degree::other;
    }
    if (!function_.varies(id)) return inherit_list(id, rule.initial, rule.test);
    for (std::uint32_t output = 0; output != outputs; ++output) {
      for (const Id field : float_fields(graph_[given[output]].fields))
        raise({id, output, field}, degree == Degree::constant ? of_field(given[output], field) : degree);
    }
  }

  /// Whether `array` reads an argument of the rule of `state` that depends on the parameters.
  [[nodiscard]] bool mentions_argument(Id state, std::uint32_t outputs, Id array) const {
    return graph_.reachable({array}, [&](Id id) { return !graph_[id].depends_on(state); }).any([&](Id id) {
      const GraphNode& node = graph_[id];
      return node.op == Op::result && ResultView(node).producer == state && node.attribute >= outputs &&
             depends(of_whole(id));
    });
  }

  void visit_combining(Id id) {
    const GraphNode& node = graph_[id];
    const CombiningView view(node);
    if (node.op == Op::sweep) {
      inherit(id, SweepView(node).first_states);
    } else {
      inherit(id, view.input);
    }
    if (node.op == Op::permute) inherit(id, PermuteView(node).defaults);
    if (node.op == Op::fold_segments || node.op == Op::scan_segments)
      raise_all(id, as_choice(of_whole(SegmentedView(node).bounds)));
    const auto take = [&](Id list) {
      for (std::uint32_t field = 0; field != graph_.items(list).size(); ++field)
        raise({id, 0, field}, degrees_[graph_.items(list)[field]]);
    };
    if (node.op != Op::sweep && node.op != Op::permute) take(SeededView(node).seed);
    // All operators share their `operand` nodes, so this one's scalars are visited again.
    for (const Id side : {id, node.op == Op::sweep ? view.input : id}) {
      for (std::uint32_t field = 0; field != graph_[side].fields.size(); ++field)
        operands_.push_back(of_field(side, field));
    }
    for (const Id part : graph_.scalars_under({view.combine})) {
      if (!is_array_level(graph_[part].op)) visit(part);
    }
    take(view.combine);
    operands_.clear();
  }

  void visit(Id id) {
    const GraphNode& node = graph_[id];
    if (is_scalar(node.op)) {
      degrees_[id] = of_scalar(id);
      return;
    }
    if (function_.is_sort(id)) {
      inherit(id, SortView(node).elements);
      return raise_all(id, as_choice(of_whole(SortView(node).keys)));
    }
    switch (node.op) {
      case Op::list:
      case Op::state:
      case Op::result: return;
      case Op::source:
        for (std::uint32_t field = 0; field != node.fields.size(); ++field) {
          const Node& original = *function_.original(id).get();
          raise({id, 0, field}, function_.is_active(id, field)                                     ? Degree::linear
                                : !function_.parameters().contains(id) && is_zero(original, field) ? Degree::zero
                                                                                                   : Degree::constant);
        }
        return;
      case Op::generate:
        for (std::uint32_t field = 0; field != node.fields.size(); ++field)
          raise({id, 0, field}, degrees_[GenerateView(node).values[field]]);
        return;
      case Op::store: return inherit(id, StoreView(node).input);
      case Op::filter: return inherit(id, only_operand(node));
      case Op::update: return inherit(id, UpdateView(node).input), inherit(id, UpdateView(node).old_array);
      case Op::fourier:
        for (std::uint32_t field = 0; field != graph_[FourierView(node).input].fields.size(); ++field)
          raise_all(id, of_field(FourierView(node).input, field));
        return;
      case Op::contraction:
        return raise_all(id,
                         product(of_field(ContractionView(node).left, 0), of_field(ContractionView(node).right, 0)));
      case Op::branch:
        for (const bool holds : {true, false}) inherit_list(id, ChoiceView(node).side(holds), ChoiceView(node).test);
        return;
      case Op::loop:
      case Op::repeat:
        if (is_gradient_rule(node)) return visit_rule(id);
        for (const Id holder : {id, LoopView(node).state}) {
          for (const Id list : {LoopView(node).initial, LoopView(node).next})
            inherit_list(holder, list, LoopView(node).test);
        }
        return;
      case Op::call: {
        Ids given = graph_.items(CallView(node).arrays);
        given.append(graph_.items(CallView(node).scalars));
        const Ids& written = graph_.items(CallView(node).written);
        for (std::uint32_t which = 0; which != written.size(); ++which) {
          for (std::uint32_t field = 0; field != graph_[written[which]].fields.size(); ++field)
            raise({id, which, field}, of_any_function(given));
        }
        return;
      }
      case Op::fold:
      case Op::scan:
      case Op::fold_segments:
      case Op::scan_segments:
      case Op::permute:
      case Op::sweep: return visit_combining(id);
      default: return raise_all(id, of_any_function(node.operands));
    }
  }

  const Differentiand& function_;
  const Graph& graph_;
  SmallVector<Degree> degrees_;   // by scalar
  KeyMap<Degree> slots_;          // of arrays, and of the variables of scalar loops
  SmallVector<Degree> operands_;  // of the operator that is being visited
  bool has_risen_ = true;
};

}  // namespace weft::inline WEFT_ABI::detail
