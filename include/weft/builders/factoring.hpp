// Finds the axes of a generate that a scalar depends on, and makes it an array over those alone.
#pragma once

#include "weft/builders/broadcast.hpp"
#include "weft/core/key_map.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Takes apart the function of a generate, and of the generates that it reads, as far as they leave out axes.
class Factoring {
 public:
  /// The axes of the enclosing generate that a scalar depends on. They are all if it is too intricate to tell.
  AxisSet axes_of(const NodeRef& scalar) {
    if (scalar->function == 0) return 0;
    if (const AxisSet* const known = axes_.find(scalar.get())) return *known;
    if (++visited_ > most_nodes || scalar->op == Op::loop || scalar->op == Op::flat_element)
      return axes_[scalar.get()] = everything;
    AxisSet axes = scalar->op == Op::index ? AxisSet{1} << scalar->attribute : 0;
    if (scalar->op == Op::element) axes = varying_axes(scalar->operands.front(), scalar->attribute);
    const AxisSet needed =
        scalar->op == Op::read ? varying_axes(scalar->operands.front(), scalar->attribute) << 1 : everything;
    for (std::size_t k = 0; k != scalar->operands.size(); ++k)
      axes |= has_axis(needed, k) ? axes_of(scalar->operands[k]) : 0;
    may_fault_ = may_fault_ || scalar->op == Op::fail;
    return axes_[scalar.get()] = axes;
  }

  /// The scalar as an array over `axes` of `shape`, which include all that it depends on.
  NodeRef as_array(const NodeRef& scalar, const NodeList& shape, AxisSet axes, const NodeRef& check) {
    return make_generate(make_list(select_axes(shape, axes)), {check}, [&](const Frame& frame) {
      NodeList index(shape.size());
      for (std::size_t axis = 0, kept = 0; axis != shape.size(); ++axis)
        index[axis] = has_axis(axes, axis) ? frame.index(kept++) : NodeRef();
      KeyMap<NodeRef> copies;
      const NodeRef value = at(scalar, index, copies);
      // If another axis is empty, the program as it was written evaluates nothing.
      return NodeList{may_fault_ ? make_cond(equals(product_of(shape), 0), constant_like(value, 0), value) : value};
    });
  }

 private:
  static constexpr AxisSet everything = ~AxisSet{0};
  static constexpr int most_nodes = 400;

  static const NodeRef& value_of(const NodeRef& generate, std::size_t field) {
    return generate->operands[ArrayView::checks_position + 1 + field];
  }

  AxisSet varying_axes(const NodeRef& array, std::size_t field) {
    const AxisSet all = first_axes(shape_of(array).size());
    return array->op == Op::generate ? axes_of(value_of(array, field)) & all : all;
  }

  /// The scalar at another index, which is null on axes that it does not depend on.
  NodeRef at(const NodeRef& scalar, const NodeList& index, KeyMap<NodeRef>& copies) {
    if (scalar->function == 0) return scalar;
    if (scalar->op == Op::index) return index[scalar->attribute];
    if (const NodeRef* const known = copies.find(scalar.get())) return *known;
    const bool is_access = is_array_access(scalar->op);
    const AxisSet needed = is_access ? varying_axes(scalar->operands.front(), scalar->attribute) << 1 : everything;
    NodeList operands;
    for (std::size_t k = is_access ? 1 : 0; k != scalar->operands.size(); ++k)
      operands.push_back(has_axis(needed, k) ? at(scalar->operands[k], index, copies) : NodeRef());
    if (scalar->op == Op::element) operands = index;
    NodeRef copy;
    if (!is_access) {
      copy = make_node(*scalar.get(), std::move(operands));
    } else if (!operands.contains(NodeRef())) {
      copy = make_read(scalar->operands.front(), operands, scalar->bits | guards_)[scalar->attribute];
    } else {
      KeyMap<NodeRef> inner;
      const Bits outer_guards = std::exchange(guards_, guards_ | (scalar->bits & read_guarded));
      copy = at(value_of(scalar->operands.front(), scalar->attribute), operands, inner);
      guards_ = outer_guards;
    }
    return copies[scalar.get()] = copy;
  }

  KeyMap<AxisSet> axes_;
  int visited_ = 0;
  bool may_fault_ = false;
  Bits guards_ = 0;  // the ReadFlags of the reads whose arrays are being taken apart
};

}  // namespace weft::inline WEFT_ABI::detail
