// Small arrays that the rules of both modes are made of.
#pragma once

#include <limits>

#include "weft/derivatives/partials.hpp"
#include "weft/derivatives/replica.hpp"
#include "weft/ops/folds.hpp"
#include "weft/ops/permutes.hpp"

namespace weft::inline WEFT_ABI::detail {

inline NodeRef filled_like(const NodeRef& like, const NodeList& element) {
  return make_generate(shape_node(like), {}, [&](const Frame&) { return element; });
}

inline NodeRef zeros_like(const NodeRef& like) { return filled_like(like, zeros_of(like->fields)); }

/// `cotangent`, or if that is null, zeros for one field of `like`.
inline NodeRef or_zeros(const NodeRef& cotangent, const NodeRef& like, std::uint32_t field) {
  return cotangent ? cotangent : filled_like(like, {make_constant(like->fields[field], 0)});
}

/// The fields of arrays side by side. Their extents are known to equal those of `like`.
inline NodeRef zipped(const NodeRef& like, const NodeList& arrays) {
  return make_generate(shape_node(like), {}, [&](const Frame& frame) {
    NodeList values;
    for (const NodeRef& array : arrays) values.append(frame.element(array));
    return values;
  });
}

inline NodeRef field_of(const NodeRef& array, std::size_t field) {
  return array->fields.size() == 1 ? array : select_fields(array, field, 1);
}

/// An array like `like`, from one array for each field, or null for zeros.
inline NodeRef from_fields(const NodeRef& like, const NodeList& by_field) {
  return make_generate(shape_node(like), {}, [&](const Frame& frame) {
    NodeList values = zeros_of(like->fields);
    for (std::size_t field = 0; field != by_field.size(); ++field)
      values[field] = by_field[field] ? frame.element(by_field[field]).front() : values[field];
    return values;
  });
}

/// The numbers of the fields that are floats.
inline Ids float_fields(const Fields& fields) {
  Ids found;
  for (Id field = 0; field != fields.size(); ++field) {
    if (is_floating(fields[field])) found.push_back(field);
  }
  return found;
}

inline NodeRef sum_over(const NodeRef& array, AxisSet axes) {
  return make_fold_of_axes(array, axes, zeros_of(array->fields), Fieldwise{Primitive::add}, unknown_location);
}

/// The primitive that an operator applies to a field of its two operands alone, if that is all it does there.
inline std::optional<Primitive> fieldwise_primitive(const Graph& graph, Id combine, std::uint32_t field) {
  const Ids& values = graph.items(combine);
  const GraphNode& node = graph[values[field]];
  const auto has_operand = [&](std::size_t which) {
    return node.operands.any([&](Id id) { return graph[id].op == Op::operand && graph[id].attribute == which; });
  };
  const bool is_plain =
      node.op == Op::primitive && node.operands.size() == 2 && has_operand(field) && has_operand(values.size() + field);
  return is_plain ? std::optional(node.primitive()) : std::nullopt;
}

/// Whether an operator applies one of `primitives` to each of `fields`.
inline bool is_fieldwise(const Graph& graph, Id combine, const Ids& fields,
                         std::initializer_list<Primitive> primitives) {
  return fields.all([&](Id field) {
    return std::ranges::find(primitives, fieldwise_primitive(graph, combine, field)) != primitives.end();
  });
}

/// Where the rules that look for a winner have found none among the elements.
inline NodeRef no_winner() { return make_index_constant(std::numeric_limits<std::int64_t>::max()); }

/// For each target of a permute that overwrites, or that takes the least or the greatest, the position of the first
/// element that has the result's value in `field`. With an operator, the default comes before them all.
inline NodeRef winners_of_permute(Replica& replica, Id permute, std::uint32_t field) {
  const PermuteView view(replica.graph[permute]);
  const NodeRef sent = replica(view.input);
  const NodeRef result = make_flatten(replica(permute));
  const NodeRef defaults = make_flatten(replica(view.defaults));
  const bool overwrites = replica.graph.items(view.combine).empty();
  const NodeRef claims = make_generate(shape_node(sent), {}, [&](const Frame& frame) {
    const NodeList element = frame.element(sent);
    const auto at_target = [&](const NodeRef& array) {
      return make_read(array, {element.back()}, read_guarded | read_repeated)[field];
    };
    const NodeRef wins =
        overwrites ? equals(signed_bits(element[field]), signed_bits(at_target(result)))
                   : equals(element[field], at_target(result)) & ~first_wins(at_target(defaults), at_target(result));
    return NodeList{frame.index(0), make_cond(is_negative(element.back()), element.back(),
                                              make_cond(wins, element.back(), make_index_constant(-1)))};
  });
  return make_vector_permute(claims, filled_like(replica(permute), {no_winner()}), Fieldwise{Primitive::min});
}

/// The position in the input of each element of a radix sort's result.
inline NodeRef order_of_sort(Replica& replica, Id sort) {
  const NodeRef keys = replica(SortView(replica.graph[sort]).keys);
  const bool descending = static_cast<const SortOrigin&>(*replica.function.original(sort)->source).descending;
  return select_fields(make_radix_sort(keys, make_columns(keys), descending, unknown_location), keys->fields.size(), 1);
}

}  // namespace weft::inline WEFT_ABI::detail
