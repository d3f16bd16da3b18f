// Makes nodes of a Differentiand again, with some of its variables bound to other values.
//
// Replicas nest. Each makes the nodes that mention what it binds, and leaves the rest to the one around it, so a value
// that does not change is made only once. Every loop that is made again gets a state of its own.
#pragma once

#include <algorithm>

#include "weft/core/share.hpp"
#include "weft/transforms/autodiff/differentiand.hpp"
#include "weft/transforms/held.hpp"

namespace weft::inline WEFT_ABI::detail {

inline NodeRef row_major_position(const NodeList& index, const NodeList& shape) {
  NodeRef position = index.empty() ? make_index_constant(0) : index.front();
  for (std::size_t axis = 1; axis < index.size(); ++axis) position = position * shape[axis] + index[axis];
  return position;
}

/// The inverse of `row_major_position`, for a position that is in range.
inline NodeList row_major_index(NodeRef position, const NodeList& shape) {
  NodeList index = shape;
  for (std::size_t axis = index.size(); axis-- > 0; position = position / shape[axis])
    index[axis] = axis == 0 ? position : make_primitive(Primitive::modulo, {position, shape[axis]});
  return index;
}

class Replica {
 public:
  /// The outermost replica, which makes every node but the leaves.
  explicit Replica(const Differentiand& differentiand)
      : function(differentiand), graph(differentiand.graph()), binder(fresh_binder()) {}

  /// One that binds nothing yet, but makes its own copy of each scalar function.
  static Replica within(Replica& outer) { return Replica(&outer); }

  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;
  ~Replica() = default;

  /// Binds the state of a repeat for one iteration. `counter` may be null if the iteration does not mention it.
  void bind_iteration(Id state, NodeList arrays, NodeRef counter) {
    state_ = state;
    held_[state] = std::move(arrays);
    counter_ = std::move(counter);
  }

  void bind_variables(Id state, NodeList values) {
    state_ = state;
    variables_ = std::move(values);
  }

  void bind_operands(NodeList values) { operands_ = std::move(values); }

  /// Evaluates a generate's function, whose extents are `shape`, at another index. The cell may be one that the program
  /// itself would not have evaluated, so every read is guarded.
  void bind_cell(NodeList index, NodeList shape) {
    index_ = std::move(index);
    shape_ = std::move(shape);
    has_cell_ = true;
  }

  /// Has the scalars that vary read `array` in place of the array `id`.
  void replace_array(Id id, NodeRef array) {
    replaces_arrays_ = true;
    define(id, std::move(array));
  }

  void define(Id id, NodeRef node) { made_[id] = std::move(node); }

  /// Says what the arrays of a multi-result operation are.
  void define_arrays(Id producer, NodeList arrays) { held_[producer] = std::move(arrays); }

  [[nodiscard]] bool has_made(Id id) const { return made_.contains(id) || held_.contains(id); }

  /// Whether this replica, or one around it, binds a state.
  [[nodiscard]] bool binds(Id state) const { return state == state_ || (outer_ != nullptr && outer_->binds(state)); }

  /// Whether this replica, and not one around it, makes a node.
  [[nodiscard]] bool owns(Id id) const {
    if (function.is_leaf(id)) return false;
    const GraphNode& node = graph[id];
    if (outer_ == nullptr || node.open) return true;
    const bool is_function = is_scalar(node.op) || node.op == Op::loop || node.op == Op::list;
    if (replaces_arrays_ && is_function && function.varies(id)) return true;
    return node.loops.any([this](Id state) { return state == state_ || owns(function.loop_of(state)); });
  }

  /// The nodes under `roots` that this replica has yet to make, operands first. Their loops have their new states.
  Ids prepare(const Ids& roots) {
    Ids ids = graph.reachable(roots, [this](Id id) { return has_made(id) || !owns(id); });
    ids.erase_if([this](Id id) { return has_made(id) || !owns(id) || id == state_; });
    // An outer loop's binder must be older than those of the loops within it.
    Ids states = ids;
    states.erase_if([this](Id id) { return graph[id].op != Op::state; });
    std::sort(states.begin(), states.end(),
              [this](Id a, Id b) { return function.original(a)->loop < function.original(b)->loop; });
    for (const Id state : states)
      define(state, make_node({Op::state}, {}, function.original(state)->loop != 0 ? fresh_binder() : 0));
    ids.erase_if([this](Id id) { return graph[id].op == Op::state; });
    return ids;
  }

  /// Makes a node whose operands have been made.
  void make(Id id) { define(id, copy(id)); }

  NodeRef operator()(Id id) {
    if (const NodeRef* const known = made_.find(id)) return *known;
    if (!owns(id)) return outer_ != nullptr ? (*outer_)(id) : function.original(id);
    for (const Id next : prepare({id})) make(next);
    return made_.at(id);
  }

  NodeList operator()(const Ids& ids) {
    NodeList nodes;
    for (const Id id : ids) nodes.push_back((*this)(id));
    return nodes;
  }

  NodeList items(Id list) { return (*this)(graph.items(list)); }

  /// The arrays of a multi-result operation, which have the fields and the ranks of `like`.
  NodeList arrays(Id producer, const NodeList& like) {
    const NodeList* const known = arrays_of(producer);
    return known != nullptr ? *known : held_with_any_extents((*this)(producer), like);
  }

  /// The variables of every function that a replica makes.
  [[nodiscard]] NodeRef index(std::size_t axis) const {
    return make_node({Op::index, ScalarType::i64, static_cast<std::uint32_t>(axis), 0, {}, index_extension()}, {},
                     binder);
  }

  [[nodiscard]] NodeList indices(std::size_t rank) const {
    NodeList all;
    while (all.size() != rank) all.push_back(index(all.size()));
    return all;
  }

  [[nodiscard]] NodeList element(const NodeRef& array) const { return access(Op::element, array, {}, 0, binder); }

  /// The element of the array `id`, whose indices are computed in place if it is a generate. They can then be solved
  /// for, and need nothing that only its other fields read.
  NodeList element_with_indices(Id id) {
    NodeList values = element((*this)(id));
    if (graph[id].op != Op::generate || function.is_sort(id)) return values;
    const Ids fields = GenerateView(graph[id]).values;
    for (std::size_t field = 0; field != fields.size(); ++field) {
      if (graph[id].fields[field] == ScalarType::i64 && !function.varies(fields[field]))
        values[field] = (*this)(fields[field]);
    }
    return values;
  }

  /// A generate whose function is scalars that replicas have made.
  [[nodiscard]] NodeRef generate(const NodeRef& shape, const NodeRef& checks, const NodeList& values) const {
    return make_node({Op::generate, {}, 0, 0, types_of(values)}, joined({shape, checks}, values), binder);
  }

  /// The same with the extents and the checks of `like`.
  [[nodiscard]] NodeRef generate_like(const NodeRef& like, const NodeList& values) const {
    return generate(shape_node(like), like->operands[ArrayView::checks_position], values);
  }

  const Differentiand& function;
  const Graph& graph;
  const Binder binder;

 private:
  explicit Replica(Replica* outer)
      : function(outer->function), graph(outer->graph), binder(outer->binder), outer_(outer) {}

  /// The arrays that a multi-result operation or a state has been said to have, or null.
  [[nodiscard]] const NodeList* arrays_of(Id holder) const {
    if (const NodeList* const known = held_.find(holder)) return known;
    return outer_ == nullptr || owns(holder) ? nullptr : outer_->arrays_of(holder);
  }

  NodeRef copy_access(const GraphNode& node) {
    const AccessView view(node);
    const NodeRef array = (*this)(view.array);
    Operation operation = node;
    if (!has_cell_)
      return make_node(operation, joined({array}, (*this)(view.indices)), node.op == Op::read ? 0 : binder);
    NodeList index = node.op == Op::read ? (*this)(view.indices) : index_;
    if (node.op == Op::flat_element) {
      NodeRef position = row_major_position(index_, shape_);
      index = shape_of(array);
      for (std::size_t axis = index.size(); axis-- > 0; position = position / shape_of(array)[axis])
        index[axis] = make_primitive(Primitive::modulo, {position, shape_of(array)[axis]});
    }
    return make_read(array, index, read_guarded | read_repeated)[view.field];
  }

  NodeRef copy_sort(Id id, NodeList operands) {
    const NodeRef original = function.original(id);
    const auto origin = share<const Source>(new SortOrigin(
        operands.end()[-2].get(), operands.back().get(), static_cast<const SortOrigin&>(*original->source).descending));
    operands.truncate(operands.size() - 2);
    return make_node(graph[id], std::move(operands), binder, origin);
  }

  NodeRef copy(Id id) {
    const GraphNode& node = graph[id];
    if (node.op == Op::index) return has_cell_ ? index_[node.attribute] : index(node.attribute);
    if (node.op == Op::operand) return operands_.empty() ? make_node(node, {}, binder) : operands_[node.attribute];
    if (node.op == Op::variable && only_operand(node) == state_) return variables_[node.attribute];
    if (node.op == Op::counter && only_operand(node) == state_) return counter_;
    if (node.op == Op::extent || node.op == Op::result) {
      if (const NodeList* const arrays = arrays_of(node.operands.back())) {
        const NodeRef& array = (*arrays)[node.attribute];
        return node.op == Op::result ? array : make_alias(shape_of(array)[node.bits], {});
      }
    }
    if (is_array_access(node.op)) return copy_access(node);
    NodeList operands = (*this)(node.operands);
    if (node.op == Op::alias && !AliasView(node).is_surrogate)
      return make_alias(operands.front(), operands.size() == 2 ? operands.back() : NodeRef());
    if (function.is_sort(id)) return copy_sort(id, std::move(operands));
    const Binder closed = node.op == Op::loop ? operands.front()->loop : is_array_level(node.op) ? binder : 0;
    return make_node(*function.original(id).get(), std::move(operands), closed, function.original(id)->source);
  }

  Replica* outer_ = nullptr;
  Id state_ = no_id;
  NodeRef counter_;
  NodeList variables_, operands_, index_, shape_;
  bool has_cell_ = false, replaces_arrays_ = false;
  KeyMap<NodeRef> made_;
  KeyMap<NodeList> held_;  // by multi-result or state
};

}  // namespace weft::inline WEFT_ABI::detail
