// What a band of an array needs of the arrays that it is made from.
//
// A band is a range of one of the axes that the array's kernel walks. Those are the array's own, followed by any that
// it folds or sums.
#pragma once

#include "weft/ir/collective_views.hpp"
#include "weft/plan/loops/loop_pass.hpp"

namespace weft::inline WEFT_ABI::detail {

class BandUses {
 public:
  struct Use {
    Id array;
    Id axis;  // on which the same range of it serves, or no_id if all of it is needed
  };

  /// The axes that may be cut have this `extent`.
  BandUses(LoopPass& pass, Id extent) : p_(pass), graph_(pass.graph), extent_(extent) {}

  [[nodiscard]] Ids walked_extents(Id array) const {
    const GraphNode& node = graph_[array];
    Ids extents = p_.steady_shape(node.op == Op::fold ? SeededView(node).input : array);
    if (node.op != Op::contraction) return extents;
    const ContractionView product(node);
    const Ids left = p_.steady_shape(product.left);
    extents.append(left.end() - product.summed_axes, product.summed_axes);
    return extents;
  }

  bool can_cut(Id array, Id axis) {
    const Operation node = graph_[array];
    const bool is_known = (node.op == Op::generate && (node.bits & ~Bits{generate_is_prologue}) == 0) ||
                          (node.op == Op::fold && (node.bits & ~Bits{combine_commutes}) == 0) || node.op == Op::store ||
                          node.op == Op::contraction;
    // Two loops cannot share their variables, so nothing with a scalar loop is copied.
    return is_known && p_.agree(walked_extents(array)[axis], extent_) && mentioned_by(array).all([&](Id id) {
      return graph_[id].op != Op::loop && (graph_[id].op != Op::flat_element || axis_of(id, array, axis) != no_id);
    });
  }

  /// The uses of a band of `user`, or of all of it if `axis` is no_id. Those of its own operands come first, in order.
  SmallVector<Use> of(Id user, Id axis) {
    SmallVector<Use> uses;
    for (const Id operand : Ids(graph_[user].operands)) {
      if (is_array_level(graph_[operand].op))
        uses.push_back({operand, axis != no_id && graph_[user].op == Op::contraction
                                     ? axis_of_factor(ContractionView(graph_[user]), uses.empty(), axis)
                                     : axis});
    }
    for (const Id id : mentioned_by(user)) {
      if (is_array_level(graph_[id].op)) continue;
      for (const Id operand : Ids(graph_[id].operands)) {
        if (is_array_level(graph_[operand].op))
          uses.push_back({operand, axis != no_id && is_array_access(graph_[id].op) ? axis_of(id, user, axis) : no_id});
      }
    }
    return uses;
  }

  /// The axis of the array that `access` reads at the index which `user` has on `axis`, or no_id.
  Id axis_of(Id access, Id user, Id axis) {
    const Op op = graph_[access].op;
    if (op == Op::element) return axis;
    const AccessView read(graph_[access]);
    const Ids shape = p_.steady_shape(read.array);
    const auto cells_before = [this](const Ids& extents, Id end) {
      return add_product(graph_, {extents.begin(), extents.begin() + end});
    };
    for (Id k = 0; k != shape.size(); ++k) {
      const bool follows = op == Op::read
                               ? graph_[read.indices[k]].op == Op::index && graph_[read.indices[k]].attribute == axis
                               : p_.agree(cells_before(shape, k), cells_before(p_.steady_shape(user), axis));
      if (follows && p_.agree(shape[k], extent_)) return k;
    }
    return no_id;
  }

 private:
  [[nodiscard]] Ids mentioned_by(Id user) const {
    return graph_.reachable(graph_[user].operands, [this](Id id) {
      return is_array_level(graph_[id].op) || (!graph_[id].open && !graph_[id].reaches_arrays);
    });
  }

  [[nodiscard]] Id axis_of_factor(const ContractionView& product, bool is_left, Id axis) const {
    const std::size_t first_column = graph_.rank(product.left) - product.summed_axes;
    const std::size_t first_term = graph_.items(product.shape).size();
    if (axis < product.batch_axes) return axis;
    if (axis < first_column) return is_left ? axis : no_id;
    if (!is_left) return static_cast<Id>(axis - first_column + product.batch_axes);
    return axis < first_term ? no_id : static_cast<Id>(axis - first_term + first_column);
  }

  LoopPass& p_;
  Graph& graph_;
  Id extent_;
};

}  // namespace weft::inline WEFT_ABI::detail
