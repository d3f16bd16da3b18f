// The function that is being differentiated, as a graph, and which of its values depend on its parameters.
//
// Whatever was made before the parameters is a leaf, so the cost follows the function and not the program around it.
#pragma once

#include "weft/builders/sorts.hpp"
#include "weft/ir/collective_views.hpp"
#include "weft/ir/graph.hpp"
#include "weft/transforms/autodiff/restatements.hpp"

namespace weft::inline WEFT_ABI::detail {

/// An array that equals `array`, and that nothing made so far can mention.
inline NodeRef make_parameter(const NodeRef& array) {
  const NodeRef copy = make_generate(shape_node(array), {}, [&](const Frame& frame) { return frame.element(array); });
  return NodeRef(new Node{*copy.get(), copy->operands, 0, 0, {}, {}, fresh_binder()});
}

inline NodeList make_parameters(NodeList arrays) {
  for (NodeRef& array : arrays) array = make_parameter(array);
  return arrays;
}

/// The last node of a radix sort has two more operands in a Differentiand's graph.
struct SortView {
  explicit SortView(const GraphNode& node) : keys(node.operands.end()[-2]), elements(node.operands.back()) {}
  Id keys, elements;
};

/// An alias has its deferred assertions, or the value that it is differentiated as, for a second operand there.
struct AliasView {
  explicit AliasView(const GraphNode& node)
      : value(node.operands.front()),
        is_surrogate(node.attribute == alias_is_surrogate),
        differentiated(!is_surrogate               ? value
                       : node.operands.size() == 2 ? node.operands.back()
                                                   : no_id) {}
  Id value;
  bool is_surrogate;
  Id differentiated;  // or no_id, if it counts as a constant
};

/// For each node, whether the derivatives of `roots` may need its own.
inline SmallVector<bool> find_differentiated(const Graph& graph, const Ids& roots, Graph::Predicate varies) {
  SmallVector<bool> found(graph.size());
  for (const Id root : roots) found[root] = true;
  for (Id id = graph.size(); id-- > 0;) {
    const GraphNode& node = graph[id];
    found[id] = found[id] && varies(id) && (!is_scalar(node.op) || is_floating(node.type));
    if (!found[id]) continue;
    for (const Id operand : node.op == Op::alias ? Ids{AliasView(node).differentiated} : node.operands)
      found[operand] = true;
  }
  return found;
}

/// One field of an array, or of one of the arrays that a multi-result operation or a state holds.
struct FieldSlot {
  Id holder;
  std::uint32_t which, field;

  [[nodiscard]] Key key() const { return {holder, pair_key(which, field)}; }
};

class Differentiand {
 public:
  /// `parameters` come from `make_parameters`.
  Differentiand(const NodeList& parameters, const NodeList& results)
      : first_epoch_(parameters.empty() ? fresh_binder() : parameters.front()->epoch) {
    for (const NodeRef& parameter : parameters)
      parameters_.push_back(record(*parameter.get(), {Op::source, {}, 0, 0, parameter->fields}, {}));
    for (const NodeRef& result : results) results_.push_back(add(result.get()));
    for (const Id parameter : parameters_) {
      for (std::uint32_t field = 0; field != graph_[parameter].fields.size(); ++field) {
        if (is_floating(graph_[parameter].fields[field])) varying_.insert(slot(parameter, field).key());
      }
    }
    find_varying();
    differentiated_ = find_differentiated(graph_, results_, [this](Id id) { return varies(id); });
  }

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] const Ids& parameters() const { return parameters_; }
  [[nodiscard]] const Ids& results() const { return results_; }
  [[nodiscard]] NodeRef original(Id id) const { return NodeRef::to(originals_[id]); }
  [[nodiscard]] bool is_leaf(Id id) const { return leaves_[id]; }
  [[nodiscard]] bool is_sort(Id id) const { return !is_leaf(id) && has_sort_origin(*originals_[id]); }

  /// The loop or the repeat whose variables a state stands for.
  [[nodiscard]] Id loop_of(Id state) const {
    const Id* const loop = loops_.find(state);
    if (loop == nullptr) throw_error<Error>("weft: a loop's state is used outside the loop that it belongs to.");
    return *loop;
  }

  /// All the `result` nodes that name one array of a multi-result operation or a state have the same slots.
  [[nodiscard]] FieldSlot slot(Id array, std::uint32_t field) const {
    if (graph_[array].op != Op::result) return {array, 0, field};
    return {ResultView(graph_[array]).producer, ResultView(graph_[array]).which, field};
  }

  /// Whether any part of a node depends on the parameters. An integer does only if it holds the bits of a float.
  [[nodiscard]] bool varies(Id id) const { return varying_.contains(id); }
  [[nodiscard]] bool varies(const FieldSlot& slot) const { return varying_.contains(slot.key()); }

  /// Whether a scalar, or a field of an array, is a float that varies, and so has a derivative.
  [[nodiscard]] bool is_active(Id scalar) const { return is_floating(graph_[scalar].type) && varies(scalar); }
  [[nodiscard]] bool is_active(Id array, std::uint32_t field) const {
    return is_floating(graph_[array].fields[field]) && varies(slot(array, field));
  }

  /// Whether the derivatives of the results may need that of a node.
  [[nodiscard]] bool is_differentiated(Id id) const { return differentiated_[id]; }

  /// Whether variable `which` of a scalar loop varies.
  [[nodiscard]] bool variable_varies(Id state, std::uint32_t which) const { return varies({state, which, 0}); }

 private:
  /// What stands for a node that was made before the parameters; or `list`, if it is taken apart all the same.
  [[nodiscard]] Op op_as_leaf(const Node& node) const {
    if (node.op == Op::host_value || node.op == Op::constant) return node.op;
    if (node.epoch >= first_epoch_ || node.function != 0 || node.loop != 0) return Op::list;
    if (is_array_level(node.op)) return Op::source;
    if (node.op == Op::extent || node.op == Op::counter) return Op::host_value;
    // The checks of the whole program so far are one long conjunction, which may fault.
    return node.is(Primitive::and_bits) && node.type == ScalarType::boolean ? Op::valid_shape : Op::list;
  }

  static SmallVector<const Node*> operands_of(const Node& node) {
    SmallVector<const Node*> operands;
    for (const NodeRef& operand : node.operands) operands.push_back(operand.get());
    if (node.op == Op::alias && node.attribute != alias_is_surrogate && node.assertions)
      operands.push_back(node.assertions.get());
    if (has_sort_origin(node)) {
      operands.push_back(static_cast<const SortOrigin&>(*node.source).keys);
      operands.push_back(static_cast<const SortOrigin&>(*node.source).elements);
    }
    return operands;
  }

  Id record(const Node& node, Operation operation, Ids operands) {
    const bool is_leaf = operands.empty() && (operation.op == Op::source || op_as_leaf(node) != Op::list);
    const Id id = graph_.add(std::move(operation), std::move(operands));
    if (id == originals_.size()) {
      originals_.push_back(&node);
      leaves_.push_back(is_leaf);
      if (graph_[id].op == Op::loop || graph_[id].op == Op::repeat) loops_[LoopView(graph_[id]).state] = id;
    }
    return ids_[&node] = id;
  }

  Id add(const Node* root) {
    for (SmallVector<const Node*> pending{root}; !pending.empty();) {
      const Node& node = *pending.back();
      if (ids_.contains(&node)) {
        pending.pop_back();
      } else if (const Op op = op_as_leaf(node); op != Op::list) {
        record(node, {op, node.type, 0, op == Op::constant ? node.bits : graph_.size(), node.fields}, {});
      } else if (const Node* const other = restatements_.of(node)) {
        const Id id = ids_.contains(other) ? ids_.at(other) : no_id;
        id != no_id ? void(ids_[&node] = id) : void(pending.push_back(other));
      } else {
        Ids operands;
        for (const Node* operand : operands_of(node)) {
          const Id* const known = ids_.find(operand);
          known != nullptr ? void(operands.push_back(*known)) : void(pending.push_back(operand));
        }
        if (pending.back() == &node) record(node, node, std::move(operands));
      }
    }
    return ids_.at(root);
  }

  void mark(Id id, const FieldSlot& slot) {
    varying_.insert(id);
    varying_.insert(slot.key());
  }

  /// Each field of the array `which` of `holder` varies if that field of `from` does.
  void inherit(Id holder, std::size_t which, Id from, std::size_t fields) {
    for (std::uint32_t field = 0; field != fields; ++field) {
      if (varies(slot(from, field))) mark(holder, {holder, static_cast<std::uint32_t>(which), field});
    }
  }

  void inherit_item(Id holder, Id which, Id list) {
    const Id array = graph_.items(list)[which];
    inherit(holder, which, array, graph_[array].fields.size());
  }

  void mark_floats(Id holder, std::size_t which, const Fields& fields) {
    for (std::uint32_t field = 0; field != fields.size(); ++field) {
      if (is_floating(fields[field])) mark(holder, {holder, static_cast<std::uint32_t>(which), field});
    }
  }

  [[nodiscard]] bool scalar_varies(const GraphNode& node) const {
    const auto any_operand = [&] { return node.operands.any([this](Id operand) { return varies(operand); }); };
    switch (node.op) {
      case Op::primitive: return primitive_varies(node);
      case Op::convert:
        return node.type != ScalarType::boolean && any_operand() &&
               is_floating(node.type) == is_floating(graph_[only_operand(node)].type);
      case Op::reinterpret:
      case Op::cond: return any_operand();
      case Op::alias: return AliasView(node).differentiated != no_id && varies(AliasView(node).differentiated);
      case Op::element:
      case Op::flat_element:
      case Op::read: return varies(slot(AccessView(node).array, node.attribute));
      case Op::variable: return variable_varies(only_operand(node), node.attribute);
      case Op::loop_result: return variable_varies(LoopView(graph_[only_operand(node)]).state, node.attribute);
      default: return false;
    }
  }

  [[nodiscard]] bool primitive_varies(const GraphNode& node) const {
    if (node.type == ScalarType::boolean || is_floating(node.type) != is_floating(graph_[node.operands.front()].type))
      return false;
    for (std::size_t k = 0; k != node.operands.size(); ++k) {
      if (varies(node.operands[k]) && !is_step_function(node.primitive(), k)) return true;
    }
    return false;
  }

  /// Whether each array or variable of a node is a *part*, which is looked at by itself. Any other node is one part.
  static bool has_parts(const GraphNode& node) {
    return node.op == Op::branch || node.op == Op::loop || (node.op == Op::repeat && !is_gradient_rule(node));
  }

  /// The parts that decide whether one varies.
  [[nodiscard]] SmallVector<std::uint64_t> inputs_of(Id id, Id which) const {
    const GraphNode& node = graph_[id];
    if (node.op == Op::result || node.op == Op::variable || node.op == Op::loop_result) {
      const Id holder = node.operands.back();
      const Id producer = loops_.contains(holder) ? loops_.at(holder) : holder;
      return {pair_key(producer, has_parts(graph_[producer]) ? node.attribute : 0)};
    }
    SmallVector<std::uint64_t> inputs;
    for (const Id operand : node.operands) {
      const Ids& items = graph_[operand].operands;
      for (const Id input : graph_[operand].op != Op::list ? Ids{operand} : has_parts(node) ? Ids{items[which]} : items)
        inputs.push_back(pair_key(input, 0));
    }
    return inputs;
  }

  /// Looks at each part in order, and again whenever a loop has led back to one of its inputs.
  void find_varying() {
    SmallVector<std::uint64_t> pending;
    KeyMap<bool> is_pending;
    KeyMap<SmallVector<std::uint64_t>> readers;
    for (Id id = graph_.size(); id-- > 0;) {
      const GraphNode& node = graph_[id];
      for (Id which = 0; which != (has_parts(node) ? graph_.items(node.operands.back()).size() : 1); ++which) {
        pending.push_back(pair_key(id, which));
        if (loops_.size() == 0) continue;
        is_pending[pending.back()] = true;
        for (const std::uint64_t input : inputs_of(id, which)) readers[input].push_back(pending.back());
      }
    }
    while (!pending.empty()) {
      const std::uint64_t part = pending.back();
      const auto id = static_cast<Id>(part >> 32);
      const Id known = varying_.size();
      pending.pop_back();
      spread(id, static_cast<Id>(part));
      if (loops_.size() == 0) continue;
      is_pending[part] = false;
      // The slots of a result are its producer's, so it has changed if that has.
      if (varying_.size() == known && graph_[id].op != Op::result) continue;
      for (const std::uint64_t reader : readers[part]) {
        if (!std::exchange(is_pending[reader], true)) pending.push_back(reader);
      }
    }
  }

  void spread_through_repeat(Id id, Id which) {
    const LoopView loop(graph_[id]);
    const Ids& initial = graph_.items(loop.initial);
    if (is_gradient_rule(graph_[id])) {
      for (Id array = 0; array != initial.size(); ++array) inherit_item(id, array, loop.initial);
      for (std::size_t output = 0; varies(id) && output != graph_[id].attribute; ++output)
        mark_floats(id, output, graph_[initial[output]].fields);
      return;
    }
    for (const Id holder : {id, loop.state}) {
      inherit_item(holder, which, loop.initial);
      inherit_item(holder, which, loop.next);
    }
  }

  void spread(Id id, Id part) {
    const GraphNode& node = graph_[id];
    if (node.op == Op::list && varies(id)) return;
    const bool any_operand = node.operands.any([this](Id operand) { return varies(operand); });
    if (is_sort(id)) return inherit(id, 0, SortView(node).elements, node.fields.size());
    switch (node.op) {
      case Op::state:
      case Op::radix_partition:
      case Op::spread:
      case Op::count_digits:
      case Op::least_of_rows:
      case Op::order_rows: break;
      case Op::list:
        if (any_operand) varying_.insert(id);
        break;
      case Op::source:
      case Op::result:
        for (std::uint32_t field = 0; field != node.fields.size(); ++field) {
          if (varies(slot(id, field))) varying_.insert(id);
        }
        break;
      case Op::loop: {
        const LoopView loop(node);
        if (varies(graph_.items(loop.initial)[part]) || varies(graph_.items(loop.next)[part]))
          mark(id, {loop.state, part, 0});
        break;
      }
      case Op::generate: {
        const Ids values = GenerateView(node).values;
        for (std::uint32_t field = 0; field != values.size(); ++field) {
          if (varies(values[field])) mark(id, slot(id, field));
        }
        break;
      }
      case Op::store: inherit(id, 0, StoreView(node).input, node.fields.size()); break;
      case Op::filter: inherit(id, 0, only_operand(node), node.fields.size()); break;
      case Op::update:
        inherit(id, 0, UpdateView(node).input, node.fields.size());
        inherit(id, 0, UpdateView(node).old_array, node.fields.size());
        break;
      case Op::branch:
        inherit_item(id, part, ChoiceView(node).if_true);
        inherit_item(id, part, ChoiceView(node).if_false);
        break;
      case Op::repeat: spread_through_repeat(id, part); break;
      case Op::call: {
        const Ids& written = graph_.items(CallView(node).written);
        for (std::size_t which = 0; any_operand && which != written.size(); ++which)
          mark_floats(id, which, graph_[written[which]].fields);
        break;
      }
      case Op::contraction:
      case Op::fourier:
        if (any_operand) mark_floats(id, 0, node.fields);
        break;
      default:
        if (is_collective(node.op)) return spread_through_operator(id);
        if (scalar_varies(node)) varying_.insert(id);
    }
  }

  /// An operator may mix the fields, so all its floats vary if any does.
  void spread_through_operator(Id id) {
    const GraphNode& node = graph_[id];
    bool has_active_operand = false;
    for (const Id operand : node.operands) {
      if (graph_[operand].op == Op::list) {
        has_active_operand =
            has_active_operand || graph_.items(operand).any([this](Id item) { return is_active(item); });
        continue;
      }
      for (std::uint32_t field = 0; field != graph_[operand].fields.size(); ++field) {
        has_active_operand = has_active_operand || is_active(operand, field);
        // The bits of a float stay what they are.
        if (field < node.fields.size() && !is_floating(node.fields[field]) &&
            !is_floating(graph_[operand].fields[field]) && varies(slot(operand, field)))
          mark(id, slot(id, field));
      }
    }
    if (has_active_operand) mark_floats(id, 0, node.fields);
  }

  Binder first_epoch_;
  Restatements restatements_;
  Graph graph_;
  SmallVector<const Node*> originals_;         // by node
  SmallVector<bool> leaves_, differentiated_;  // by node
  KeyMap<Id> ids_, loops_;
  Ids parameters_, results_;
  KeySet varying_;  // nodes and slots
};

}  // namespace weft::inline WEFT_ABI::detail
