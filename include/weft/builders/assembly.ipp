// Defines the builders of assembly.hpp.
#pragma once

#include "weft/builders/assembly.hpp"
#include "weft/builders/broadcast.hpp"
#include "weft/builders/updates.hpp"

namespace weft::inline WEFT_ABI::detail {

// Neighbours are joined in pairs, level after level, so the depth is the logarithm of their number.
WEFT_API NodeRef make_concat_of_all(const NodeList& pieces, std::size_t axis, Location where) {
  if (pieces.empty()) throw_error<ShapeError>("there are no arrays to join{}", site_suffix(site_number(where)));
  NodeList level = pieces;
  for (; level.size() != 1; level.truncate((level.size() + 1) / 2)) {
    for (std::size_t k = 0; k < level.size(); k += 2)
      level[k / 2] = k + 1 < level.size() ? make_concat(level[k], level[k + 1], axis, where) : level[k];
  }
  return level.front();
}

WEFT_API NodeRef make_stack(NodeList pieces, std::size_t axis, Location where) {
  const NodeList first = pieces.empty() ? NodeList() : shape_of(pieces.front());
  NodeList layer = first;
  if (!pieces.empty()) layer.insert(axis, make_index_constant(1));
  for (NodeRef& piece : pieces) piece = make_reshape(piece, layer, {same_shapes(first, shape_of(piece), where)});
  return make_concat_of_all(pieces, axis, where);
}

inline NodeRef floor_modulo(const NodeRef& a, const NodeRef& b) {
  return make_primitive(Primitive::floor_modulo, {a, b});
}

WEFT_API NodeRef make_roll(const NodeRef& array, const NodeRef& shift, std::size_t axis) {
  const NodeRef& extent = shape_of(array)[axis];
  // A short shift is a stencil's. Its length is then part of the kernel, so the others share one.
  constexpr std::int64_t longest_stencil = 2;
  const auto fixed = static_cast<std::int64_t>(shift->assertions ? 0 : fixed_value(*shift.get()).value_or(0));
  const bool is_short = fixed != 0 && fixed >= -longest_stencil && fixed <= longest_stencil;
  return make_generate(shape_node(array), {}, [&](const Frame& frame) {
    NodeList index = frame.indices();
    index[axis] =
        is_short ? make_node({Op::neighbour, ScalarType::i64, static_cast<std::uint32_t>(Edge::wrap), to_bits(-fixed)},
                             {index[axis], extent})
                 : floor_modulo(index[axis] - floor_modulo(shift, extent), extent);
    return make_read(array, index);
  });
}

/// The position on an axis of `extent` that stands for `position`, which may be past its ends.
inline NodeRef within_edges(Edge edge, const NodeRef& position, const NodeRef& extent) {
  if (edge == Edge::clamp) return maximum_of(minimum_of(position, extent + -1), make_index_constant(0));
  if (edge == Edge::wrap) return floor_modulo(position, extent);
  const NodeRef period = maximum_of(extent + extent + -2, make_index_constant(1));
  const NodeRef phase = floor_modulo(position, period);
  return minimum_of(phase, period - phase);
}

WEFT_API NodeRef make_pad(const NodeRef& array, const NodeRef& before, const NodeRef& after,
                          const AxisBoundary& boundary, std::size_t axis, Location where) {
  const NodeRef& extent = shape_of(array)[axis];
  NodeList shape = shape_of(array);
  shape[axis] = before + extent + after;
  const NodeRef most = make_index_constant(max_elements + 1);
  NodeRef fits = is_inside(before, most) & is_inside(after, most);
  if (boundary.edge != Edge::none) fits = fits & (~equals(extent, 0) | equals(shape[axis], 0));
  const NodeRef check = requirement(fits, make_fail(FaultKind::bad_padding, where, {before, after}, {extent}));
  return make_generate(make_list(std::move(shape)), {check}, [&](const Frame& frame) {
    NodeList index = frame.indices();
    index[axis] = index[axis] - before;
    if (boundary.edge == Edge::none)
      return make_cond(is_inside(index[axis], extent), make_read(array, index, read_guarded), boundary.outside);
    index[axis] = within_edges(boundary.edge, index[axis], extent);
    return make_read(array, index, read_repeated);
  });
}

WEFT_API NodeRef make_take(const NodeRef& array, const NodeRef& indices, std::size_t axis, Location where) {
  const NodeList& own = shape_of(array);
  const std::size_t rank = shape_of(indices).size();
  const NodeList shape =
      joined(joined({own.begin(), own.begin() + axis}, shape_of(indices)), {own.begin() + axis + 1, own.end()});
  return make_generate(make_list(shape), {}, [&](const Frame& frame) {
    const NodeList cell = frame.indices();
    const NodeRef* const first = cell.begin() + axis;
    const UserIndex picked(make_read(indices, {first, first + rank}), {own[axis]}, where);
    NodeList values = make_read(array, joined(joined({cell.begin(), first}, picked.values), {first + rank, cell.end()}),
                                read_guarded | read_repeated);
    for (NodeRef& value : values) value = checked(picked.inside, value, picked.fail);
    return values;
  });
}

// It computes in double, so that a float is rounded only once.
WEFT_API NodeRef make_linspace(const NodeRef& first, const NodeRef& last, const NodeRef& count) {
  const auto wide = [](const NodeRef& value) { return make_convert(ScalarType::f64, value); };
  const NodeRef intervals = maximum_of(count + -1, make_index_constant(1));
  // Two doubles may be further apart than a double can say, but their halves are not.
  const bool may_overflow = type_of(first) == ScalarType::f64;
  const NodeRef scale =
      may_overflow ? make_cond(is_finite(last - first), constant_like(first, 1), constant_like(first, 2)) : NodeRef();
  const auto scaled = [&](const NodeRef& end) { return may_overflow ? end / scale : wide(end); };
  const NodeRef step = (scaled(last) - scaled(first)) / wide(intervals);
  return make_generate(make_list({count}), {}, [&](const Frame& frame) {
    const NodeRef place = scaled(first) + wide(frame.index(0)) * step;
    const NodeRef inner = may_overflow ? place * scale : make_convert(type_of(first), place);
    return NodeList{
        make_cond(equals(frame.index(0), 0), first, make_cond(equals(frame.index(0), intervals), last, inner))};
  });
}

}  // namespace weft::inline WEFT_ABI::detail
