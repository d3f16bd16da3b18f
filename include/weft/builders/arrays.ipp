// Defines the builders of arrays.hpp.
#pragma once

#include <algorithm>

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API const NodeRef& shape_node(const NodeRef& array) {
  if (!array) throw_error<LifetimeError>("an array expression was used after it was moved from");
  return array->operands[ArrayView::shape_position];
}

inline NodeRef obliged_by(const NodeRef& array, const NodeRef& value) {
  const NodeRef validity = validity_of(array);
  return validity->op != Op::constant ? make_alias(value, validity) : value;
}

WEFT_API NodeList checked_shape_of(const NodeRef& array) {
  NodeList extents = shape_of(array);
  for (NodeRef& extent : extents) extent = obliged_by(array, extent);
  return extents;
}

WEFT_API NodeRef checked_size_of(const NodeRef& array) { return obliged_by(array, product_of(shape_of(array))); }

WEFT_API NodeRef product_of(const NodeList& extents) {
  if (extents.empty()) return make_index_constant(1);
  NodeRef product = extents[0];
  for (std::size_t axis = 1; axis != extents.size(); ++axis) product = product * extents[axis];
  return product;
}

WEFT_API NodeList with_last(NodeList items, NodeRef last) {
  items.back() = std::move(last);
  return items;
}

WEFT_API NodeList without_last(NodeList items) {
  items.pop_back();
  return items;
}

WEFT_API NodeRef make_source(Fields fields, NodeList shape, std::shared_ptr<const Source> data) {
  return make_node({Op::source, {}, 0, 0, std::move(fields)}, {make_list(std::move(shape)), make_list({})}, 0,
                   std::move(data));
}

WEFT_API NodeList access(Op op, const NodeRef& array, const NodeList& index, Bits flags, Binder binder) {
  NodeList values;
  values.reserve(array->fields.size());
  for (const ScalarType type : array->fields) {
    values.push_back(
        make_node({op, type, static_cast<std::uint32_t>(values.size()), flags}, joined({array}, index), binder));
  }
  return values;
}

WEFT_API NodeList make_read(const NodeRef& array, const NodeList& index, Bits flags) {
  return access(Op::read, array, index, shape_of(array).empty() ? read_repeated : flags, 0);
}

WEFT_API NodeList make_checked_read(const NodeRef& array, const NodeList& given, Location where) {
  if (given.empty()) return make_read(array, {});
  const UserIndex index(given, shape_of(array), where);
  NodeList values = make_read(array, index.values, read_guarded | read_repeated);
  for (NodeRef& value : values) value = checked(index.inside, value, index.fail);
  return values;
}

inline NodeRef generate_from(const NodeRef& shape, NodeList checks, const Frame& frame, const NodeList& values) {
  return make_node({Op::generate, {}, 0, 0, types_of(values)}, joined({shape, make_list(std::move(checks))}, values),
                   frame.binder());
}

WEFT_API NodeRef make_generate(const NodeRef& shape, NodeList checks, Generator generator) {
  const Frame frame(shape->operands.size());
  return generate_from(shape, std::move(checks), frame, generator(frame));
}

WEFT_API NodeRef same_shapes(const NodeList& a, const NodeList& b, Location where) {
  return requirement(all_equal(a, b), make_fail(FaultKind::unequal_shapes, where, a, b));
}

WEFT_API NodeRef make_map(const NodeList& arrays, Location where, Generator generator) {
  const NodeRef* shape = &shape_node(arrays[0]);
  NodeList checks;
  for (const NodeRef& array : arrays) {
    if ((*shape)->operands.empty()) shape = &shape_node(array);
    if (!shape_of(array).empty() && shape_node(array) != *shape)
      checks.push_back(same_shapes((*shape)->operands, shape_of(array), where));
  }

  // An array that the function does not read is no operand of the result, which must still fail if its checks do. Each
  // read holds a reference to its array.
  SmallVector<std::uint32_t, 4> references;
  for (const NodeRef& array : arrays) references.push_back(array->references.load(std::memory_order_relaxed));
  const Frame frame((*shape)->operands.size());
  const NodeList values = generator(frame);
  for (std::size_t k = 0; k != arrays.size(); ++k) {
    if (arrays[k]->references.load(std::memory_order_relaxed) > references[k]) continue;
    if (NodeRef validity = validity_of(arrays[k]); validity->op != Op::constant) checks.push_back(std::move(validity));
  }
  return generate_from(*shape, std::move(checks), frame, values);
}

WEFT_API NodeRef make_map(const NodeRef& array, ScalarFunction function) {
  return make_map({array}, unknown_location, [&](const Frame& frame) { return function(frame.element(array)); });
}

WEFT_API NodeRef select_fields(const NodeRef& array, std::size_t first, std::size_t count) {
  return make_map(array, [&](const NodeList& x) { return NodeList(x.begin() + first, x.begin() + first + count); });
}

WEFT_API NodeRef make_store(const NodeRef& array, Bits flags) {
  const NodeRef& shape = shape_node(array);
  return make_node({Op::store, {}, 0, flags, array->fields}, {shape, make_list({}), array});
}

WEFT_API NodeRef make_reshape(const NodeRef& array, NodeList shape, NodeList checks) {
  if (checks.empty() && shape_of(array) == shape) return array;
  return make_generate(make_list(std::move(shape)), std::move(checks),
                       [&](const Frame& frame) { return access(Op::flat_element, array, {}, 0, frame.binder()); });
}

WEFT_API NodeRef with_item_count(const NodeRef& array, std::int64_t items, Location where) {
  const NodeRef count = make_host_value(ScalarType::i64, to_bits(items));
  const NodeRef fits = requirement(equals(product_of(shape_of(array)), count),
                                   make_fail(FaultKind::launch_items, where, shape_of(array), {count}));
  return make_generate(shape_node(array), {fits}, [&](const Frame& frame) { return frame.element(array); });
}

/// The array of which `array` is the transpose that `order` undoes, or else null.
inline NodeRef untransposed(const NodeRef& array, std::span<const std::int64_t> order) {
  if (array->op != Op::generate || !array->operands[ArrayView::checks_position]->operands.empty()) return {};
  const NodeRef* const values = array->operands.begin() + ArrayView::checks_position + 1;
  if (values[0]->op != Op::read) return {};
  const NodeList& read = values[0]->operands;
  const NodeRef& below = read.front();
  if (below->fields != array->fields || read.size() != order.size() + 1) return {};
  for (std::size_t field = 0; field != array->fields.size(); ++field) {
    if (values[field]->op != Op::read || values[field]->attribute != field || values[field]->operands != read)
      return {};
  }
  for (std::size_t axis = 0; axis != order.size(); ++axis) {
    if (read[axis + 1]->op != Op::index || read[axis + 1]->attribute != order[axis] ||
        shape_of(array)[read[axis + 1]->attribute] != shape_of(below)[axis])
      return {};
  }
  return below;
}

WEFT_API NodeRef make_transpose(const NodeRef& array, std::span<const std::int64_t> order) {
  if (std::is_sorted(order.begin(), order.end())) return array;
  if (NodeRef original = untransposed(array, order)) return original;
  NodeList shape;
  for (const std::int64_t axis : order) shape.push_back(shape_of(array)[static_cast<std::size_t>(axis)]);
  return make_generate(make_list(std::move(shape)), {}, [&](const Frame& frame) {
    NodeList index(order.size());
    for (std::size_t k = 0; k != order.size(); ++k) index[static_cast<std::size_t>(order[k])] = frame.index(k);
    return make_read(array, index);
  });
}

WEFT_API NodeRef make_innermost(const NodeRef& array, std::size_t axis) {
  SmallVector<std::int64_t> order;
  for (std::size_t k = 0; k != shape_of(array).size(); ++k) {
    if (k != axis) order.push_back(static_cast<std::int64_t>(k));
  }
  order.push_back(static_cast<std::int64_t>(axis));
  return make_transpose(array, order);
}

WEFT_API NodeRef move_innermost_to(const NodeRef& array, std::size_t axis) {
  SmallVector<std::int64_t> order;
  while (order.size() + 1 != shape_of(array).size()) order.push_back(static_cast<std::int64_t>(order.size()));
  order.insert(axis, static_cast<std::int64_t>(order.size()));
  return make_transpose(array, order);
}

WEFT_API NodeRef make_reverse(const NodeRef& array, std::size_t axis) {
  return make_generate(shape_node(array), {}, [&](const Frame& frame) {
    NodeList index = frame.indices();
    index[axis] = (shape_of(array)[axis] + -1) - index[axis];
    return make_read(array, index);
  });
}

WEFT_API NodeRef make_replicate(const NodeRef& array, const NodeList& entries) {
  NodeList shape;
  std::size_t kept = 0;
  for (const NodeRef& entry : entries) shape.push_back(entry ? entry : shape_of(array)[kept++]);
  return make_generate(make_list(std::move(shape)), {}, [&](const Frame& frame) {
    NodeList index;
    for (std::size_t axis = 0; axis != entries.size(); ++axis) {
      if (!entries[axis]) index.push_back(frame.index(axis));
    }
    return make_read(array, index);
  });
}

WEFT_API NodeList zeros_of(const Fields& fields) {
  NodeList zeros;
  for (const ScalarType type : fields) zeros.push_back(make_constant(type, 0));
  return zeros;
}

WEFT_API NodeRef make_undefined(const NodeRef& shape, const Fields& fields) {
  return make_node({Op::generate, {}, 0, generate_is_undefined, fields},
                   joined({shape, make_list({})}, zeros_of(fields)));
}

WEFT_API NodeRef make_zeros(NodeList shape, const Fields& fields) {
  return make_generate(make_list(std::move(shape)), {}, [&](const Frame&) { return zeros_of(fields); });
}

WEFT_API NodeList make_stencil_read(const Frame& frame, const NodeRef& array, const NodeList& shape,
                                    std::span<const std::int64_t> offsets, const Boundaries& boundaries) {
  NodeList index = frame.indices();
  NodeList inside(offsets.size());
  for (std::size_t axis = 0; axis != offsets.size(); ++axis) {
    const Edge edge = boundaries[axis].edge;
    if (offsets[axis] == 0) continue;
    if (offsets[axis] < -max_elements || offsets[axis] > max_elements) {
      throw_error<LimitError>("the stencil offset {} is past the limit of 2^56", offsets[axis]);
    }
    const auto moved = [&](Edge rule) {
      return make_node({Op::neighbour, ScalarType::i64, static_cast<std::uint32_t>(rule), to_bits(offsets[axis])},
                       {index[axis], shape[axis]});
    };
    if (edge == Edge::none) inside[axis] = is_inside(moved(Edge::none), shape[axis]);
    index[axis] = moved(edge == Edge::none ? Edge::clamp : edge);
  }
  NodeList value = make_read(array, index, read_repeated);
  // Axes with the same constant share one test.
  NodeRef test;
  for (std::size_t axis = 0, tested = 0; axis <= offsets.size(); ++axis) {
    if (axis != offsets.size() && !inside[axis]) continue;
    if (test && (axis == offsets.size() || boundaries[axis].outside != boundaries[tested].outside))
      value = make_cond(std::exchange(test, {}), std::move(value), boundaries[tested].outside);
    if (axis != offsets.size()) test = test ? test & inside[axis] : inside[axis];
    tested = axis;
  }
  return value;
}

}  // namespace weft::inline WEFT_ABI::detail
