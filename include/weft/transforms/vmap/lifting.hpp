// Lifts the scalars of a row function to all rows, and keeps what its arrays have become.
//
// An array that varies gains a leading axis, and the others stay as they are. Where rows disagree about a test, the
// scope under it gets a mask: its arrays are computed for all rows, but mean nothing for those that are masked out, and
// cannot fault there. Such a scope runs only if some row needs it.
#pragma once

#include "weft/builders/control.hpp"
#include "weft/builders/folds.hpp"
#include "weft/core/environment.hpp"
#include "weft/transforms/vmap/row_function.hpp"

namespace weft::inline WEFT_ABI::detail {

class Lifting {
 public:
  /// Where a scalar is evaluated. With no `row`, that is wherever it was before, and it does not vary.
  struct Context {
    Id scope;
    NodeRef row = {};
    NodeList operands = {};  // of an operator; if there are none, the context is a cell of a lifted generate
    KeyMap<NodeRef> lifted = {};
  };

  Lifting(const RowFunction& row_function, NodeRef row_count, Location site)
      : function(row_function), graph(function.graph()), count(std::move(row_count)), where(site) {
    for (Id scope = 0; scope != function.placement().scopes().size(); ++scope)
      scopes_.push_back({{scope}, {scope, index(0)}});
  }

  /// Lifts the arrays of a scope. Those of the scopes around it have been lifted, and its mask has been set.
  void lift_scope(Id scope);

  /// Says what an array has become, or the arrays of a multi-result operation or a state.
  void define(Id id, Id scope, NodeList arrays) { arrays_[pair_key(id, scope)] = std::move(arrays); }

  /// Says what `counter` nodes mention in place of a state.
  void define_state(Id state, Id scope, NodeRef fresh) { states_[pair_key(state, scope)] = {std::move(fresh)}; }

  /// What an array has become, or the array `which` of a multi-result operation or a state.
  [[nodiscard]] NodeRef array_of(Id id, Id scope, std::size_t which = 0) const {
    return function.is_rebuilt(id) ? find(arrays_, id, scope)[which] : function.original(id);
  }

  /// An array with a leading axis, whether or not it varies.
  NodeRef batched(Id array, Id scope) const {
    const NodeRef lifted = array_of(array, scope);
    return function.varies(array) ? lifted : make_replicate(lifted, joined({count}, NodeList(shape_of(lifted).size())));
  }

  NodeList batched_list(Id list, Id scope) const {
    NodeList arrays;
    for (const Id array : graph.items(list)) arrays.push_back(batched(array, scope));
    return arrays;
  }

  /// A vector of bools, or null if all rows are active.
  NodeRef& mask(Id scope) { return scopes_[scope].mask; }

  NodeRef is_active(Id scope, const NodeRef& row) {
    return mask(scope) ? make_read(mask(scope), {row}).front() : make_bool(true);
  }

  /// `values` for an active row, and else `otherwise`.
  NodeList masked(Id scope, const NodeRef& row, NodeList values, const NodeList& otherwise) {
    return mask(scope) ? make_cond(is_active(scope, row), std::move(values), otherwise) : values;
  }

  /// A node that does not vary.
  NodeRef invariant(Id id, Id scope) { return lift({id}, scopes_[scope].plain).front(); }

  NodeList lift(Ids roots, Context& context) {
    for (const Id id :
         graph.reachable(roots, [&](Id node) { return context.lifted.contains(node) || !belongs(node, context); })) {
      if (context.lifted.contains(id)) continue;
      NodeRef lifted = belongs(id, context)                                        ? lift_one(id, context)
                       : is_array_level(graph[id].op) || graph[id].op == Op::state ? NodeRef()
                       : context.row                                               ? invariant(id, context.scope)
                                                                                   : function.original(id);
      context.lifted[id] = std::move(lifted);
    }
    NodeList results;
    for (const Id root : roots) results.push_back(context.lifted.at(root));
    return results;
  }

  /// A generate whose function is the scalars `values`, for each active row.
  NodeRef generate(Id scope, NodeList shape, NodeList checks, const Ids& values) {
    const NodeList lifted = masked(scope, index(0), lift(values, scopes_[scope].cell), zeros_of(graph.types(values)));
    return generate_of(std::move(shape), std::move(checks), lifted);
  }

  /// Whether some scalars can be evaluated on any data: they cannot fault, and a row's data neither gives the index of
  /// a read nor decides whether a guarded one is made.
  [[nodiscard]] bool is_safe_on_any_data(const Ids& values) const {
    if (traps_nan()) return false;
    KeySet guarded;  // the scalars that lead to a guarded read
    const auto varies = [this](Id id) { return function.varies(id); };
    const auto is_guarded = [&](Id id) { return guarded.contains(id); };
    for (const Id id : graph.scalars_under(values)) {
      const GraphNode& node = graph[id];
      if (is_array_level(node.op)) continue;
      const bool is_read = node.op == Op::read;
      if (node.effects || (is_read && AccessView(node).indices.any(varies))) return false;
      if (!node.operands.any(is_guarded) && !(is_read && (node.bits & read_guarded) != 0)) continue;
      if (node.op == Op::cond && varies(ChoiceView(node).test)) return false;
      guarded.insert(id);
    }
    return true;
  }

  /// The same as `generate`, for an array of the function. It has no mask if it needs none, since that would hide its
  /// form.
  NodeRef array(Id scope, NodeList shape, NodeList checks, const Ids& values) {
    if (mask(scope) && !is_safe_on_any_data(values))
      return generate(scope, std::move(shape), std::move(checks), values);
    return generate_of(std::move(shape), std::move(checks), lift(values, scopes_[scope].cell));
  }

  /// The vector of a scalar's value for each active row.
  NodeRef by_row(Id scalar, Id scope) { return generate(scope, {count}, {}, {scalar}); }

  /// The extent that the active rows have in the vector `extents`, which is checked to be one and the same.
  NodeRef common_extent(const NodeRef& extents, Id scope) {
    const NodeList none{make_constant(ScalarType::i64, highest_of(ScalarType::i64)),
                        make_constant(ScalarType::i64, lowest_of(ScalarType::i64))};
    const NodeRef twice = make_generate(shape_node(extents), {}, [&](const Frame& frame) {
      return masked(scope, frame.index(0), joined(frame.element(extents), frame.element(extents)), none);
    });
    const auto widen = [](const NodeList& a, const NodeList& b) {
      return NodeList{minimum_of(a[0], b[0]), maximum_of(a[1], b[1])};
    };
    const NodeList range = make_read(make_vector_fold(twice, none, widen, where), {});
    return make_cond(range[1] < range[0], make_index_constant(0),
                     checked(equals(range[0], range[1]), range[0],
                             make_fail(FaultKind::unequal_rows, where, {range[0]}, {range[1]})));
  }

  /// Whether any element of a vector of bools is true.
  [[nodiscard]] NodeRef any(const NodeRef& flags) const {
    return make_read(
               make_vector_fold(flags, {make_bool(false)}, Fieldwise{Primitive::or_bits}, where, combine_asks_rows), {})
        .front();
  }

  NodeList shape(Id array, Id scope) {
    NodeList extents{count};
    for (const Id extent : graph.shape(array)) {
      if (function.varies(extent) && !scopes_[scope].on_host.contains(extent)) {
        NodeRef common = common_extent(by_row(extent, scope), scope);
        scopes_[scope].on_host[extent] = std::move(common);
      }
      extents.push_back(function.varies(extent) ? scopes_[scope].on_host.at(extent) : invariant(extent, scope));
    }
    if (extents.size() > max_rank)
      throw_error<LimitError>("vmap needs an array of rank {}, which is past the limit of {}", extents.size(),
                              max_rank);
    return extents;
  }

  /// A check that varies is made for all rows by a kernel, which the host waits for unless the check is deferrable.
  NodeList checks(Id array, Id scope) {
    NodeList lifted;
    const auto is_part = [&](Id id) {
      return !function.varies(id) || (graph[id].op != Op::list && !graph[id].is(Primitive::and_bits));
    };
    for (const Id check : graph.reachable({ArrayView(graph[array]).checks},
                                          [&](Id id) { return graph[id].op != Op::list && is_part(id); })) {
      if (graph[check].op == Op::list || !is_part(check)) continue;
      if (!function.varies(check)) {
        lifted.push_back(invariant(check, scope));
      } else if (graph[check].op != Op::valid_shape) {
        if (!scopes_[scope].on_host.contains(check)) {
          NodeRef made = any(by_row(check, scope));
          if (is_deferrable(graph[check])) made = make_deferrable(made);
          scopes_[scope].on_host[check] = std::move(made);
        }
        lifted.push_back(scopes_[scope].on_host.at(check));
      }
    }
    return lifted;
  }

  const RowFunction& function;
  const Graph& graph;
  bool has_users_rows = true;            // They have other numbers in a group of them.
  const Binder binder = fresh_binder();  // of every scalar function that is made again
  const NodeRef count;                   // of the rows
  const Location where;

 private:
  struct Scope {
    Context plain, cell;
    NodeRef mask = {};
    KeyMap<NodeRef> on_host = {};  // what the host evaluates for each extent and check that varies
  };

  [[nodiscard]] NodeRef index(std::uint32_t axis) const {
    return make_node({Op::index, ScalarType::i64, axis, 0, {}, index_extension()}, {}, binder);
  }

  [[nodiscard]] const NodeList& find(const KeyMap<NodeList>& defined, Id id, Id scope) const {
    for (; scope != no_id; scope = function.placement().scopes()[scope].parent) {
      if (const NodeList* const found = defined.find(pair_key(id, scope))) return *found;
    }
    throw_error<Error>("weft: a loop's state is used outside the loop that it belongs to.");
  }

  /// Whether a node is a fault that is to give the row as well as a place within it.
  [[nodiscard]] bool names_row(const GraphNode& node, const Context& context) const {
    return node.op == Op::fail && context.row && has_users_rows &&
           has_place_in_batch(FaultCode::unpack(node.attribute).kind);
  }

  /// Whether a node is a scalar that has its own copy in this context.
  [[nodiscard]] bool belongs(Id id, const Context& context) const {
    const GraphNode& node = graph[id];
    if (function.original(id)->loop != 0) return true;
    if (is_array_level(node.op) || node.op == Op::state) return false;
    return node.open || (context.row ? function.varies(id) || function.checks_shapes(id) : function.is_rebuilt(id));
  }

  /// A conjunction in a form that a kernel can evaluate.
  static NodeRef without_shape_checks(const NodeRef& conjunction) {
    NodeRef rest = make_bool(true);
    KeySet seen;
    for (NodeList pending{conjunction}; !pending.empty();) {
      const NodeRef part = pending.back();
      pending.pop_back();
      if (part->op == Op::valid_shape || !seen.insert(part.get()).is_new) continue;
      if (is_conjunction(*part.get())) {
        pending.append(NodeList{part->operands.back(), part->operands.front()});
      } else {
        rest = rest & part;
      }
    }
    return rest;
  }

  /// The node's scalar operands have been lifted.
  NodeRef lift_one(Id id, const Context& context) {
    const GraphNode& node = graph[id];
    const Id scope = context.scope;
    NodeList operands;
    for (const Id operand : node.operands) operands.push_back(context.lifted.at(operand));
    switch (node.op) {
      case Op::index: return index(node.attribute + (context.row ? 1 : 0));
      case Op::operand: return context.row ? context.operands[node.attribute] : make_node(node, {}, binder);
      case Op::state: return make_node(node, {}, function.original(id)->loop);
      case Op::loop: return make_node(node, operands, context.lifted.at(LoopView(node).state)->loop);
      case Op::counter: return make_node(node, find(states_, only_operand(node), scope));
      case Op::extent: {
        const Id holder = only_operand(node);
        return function.varies(holder) ? shape_of(array_of(holder, scope, node.attribute))[node.bits + 1]
                                       : make_node(node, {array_of(holder, scope)});
      }
      case Op::alias: {
        if (node.attribute == alias_is_surrogate) return make_node(*function.original(id).get(), std::move(operands));
        // New deferred assertions are among the checks of each array that has met them, and are lifted there.
        const NodeRef assertions = function.original(id)->assertions;
        return make_alias(operands.front(), function.is_new(assertions) ? NodeRef() : assertions);
      }
      case Op::fail: {
        Operation fail = node;
        if (names_row(node, context)) {
          FaultCode code = FaultCode::unpack(fail.attribute);
          ++code.first;
          fail.attribute = code.packed();
          operands.insert(1, context.row);
        }
        return make_node(std::move(fail), std::move(operands));
      }
      case Op::host_value: return without_shape_checks(function.original(id));
      case Op::valid_shape: return context.row ? make_bool(true) : make_node(node, operands);
      case Op::element:
      case Op::flat_element:
        return make_node(node, {context.row ? batched(only_operand(node), scope) : array_of(only_operand(node), scope)},
                         binder);
      case Op::read: {
        const Id array = AccessView(node).array;
        Operation read = node;
        operands.front() = array_of(array, scope);
        if (function.varies(array)) operands.insert(1, context.row);
        if (context.row && mask(scope) && !AccessView(node).indices.empty()) read.bits |= read_guarded;
        return make_node(std::move(read), std::move(operands));
      }
      default: return make_node(*function.original(id).get(), std::move(operands));
    }
  }

  [[nodiscard]] NodeRef generate_of(NodeList shape, NodeList checks, const NodeList& lifted) const {
    return make_node({Op::generate, {}, 0, 0, types_of(lifted)},
                     joined({make_list(std::move(shape)), make_list(std::move(checks))}, lifted), binder);
  }

  SmallVector<Scope> scopes_;
  KeyMap<NodeList> arrays_, states_;  // by node and scope
};

}  // namespace weft::inline WEFT_ABI::detail
