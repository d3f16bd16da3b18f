// Small arrays that the rules of both modes are made of.
#pragma once

#include <limits>

#include "weft/builders/folds.hpp"
#include "weft/builders/permutes.hpp"
#include "weft/transforms/autodiff/gaps.hpp"
#include "weft/transforms/autodiff/replica.hpp"

namespace weft::inline WEFT_ABI::detail {

inline NodeRef without_aliases(NodeRef value) {
  while (value->op == Op::alias) value = NodeRef(value->operands.front());
  return value;
}

/// The value of an index, if it is known while the program is being built.
inline std::optional<std::int64_t> known_index(const NodeRef& number) {
  const std::optional<Bits> bits = fixed_value(*number.get());
  return bits ? std::optional(static_cast<std::int64_t>(*bits)) : std::nullopt;
}

/// Whether two extents are equal for a reason that is known while the program is being built.
inline bool are_known_equal(const NodeRef& a, const NodeRef& b) {
  return without_aliases(a) == without_aliases(b) || (known_index(a) && known_index(a) == known_index(b));
}

/// Both tests, of which null always holds.
inline NodeRef both(const NodeRef& a, const NodeRef& b) { return !a ? b : !b ? a : a & b; }

inline NodeRef filled_like(const NodeRef& like, const NodeList& element) {
  return make_generate(shape_node(like), {}, [&](const Frame&) { return element; });
}

/// `seeds`, or if that is null, absent ones for one field of `like`.
inline NodeRef or_absent(const NodeRef& seeds, const NodeRef& like, std::uint32_t field) {
  return seeds ? seeds : filled_like(like, {absent(like->fields[field])});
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

/// The seeds of `like`, from one array for each field, or null where they are absent.
inline NodeRef from_fields(const NodeRef& like, const NodeList& by_field) {
  return make_generate(shape_node(like), {}, [&](const Frame& frame) {
    NodeList values = absent(like->fields);
    for (std::size_t field = 0; field != by_field.size(); ++field)
      values[field] = by_field[field] ? frame.element(by_field[field]).front() : values[field];
    return values;
  });
}

/// Numbers from outside as seeds, none of which is absent.
inline NodeRef as_seeds(const NodeRef& numbers) {
  return make_map(numbers, [](NodeList element) {
    for (NodeRef& value : element) value = is_floating(value->type) ? present(value) : absent(value->type);
    return element;
  });
}

inline NodeRef in_types(const NodeRef& array, const Fields& fields) {
  if (array->fields == fields) return array;
  return make_map(array, [&](NodeList element) {
    for (std::size_t field = 0; field != fields.size(); ++field)
      element[field] = make_convert(fields[field], element[field]);
    return element;
  });
}

/// A sum of no seeds is absent.
inline NodeRef sum_over(const NodeRef& array, AxisSet axes) {
  NodeList none = absent(array->fields);
  for (std::size_t field = 0; field != none.size(); ++field)
    none[field] = make_convert(array->fields[field], none[field]);
  return make_fold_of_axes(array, axes, none, Fieldwise{Primitive::add}, unknown_location);
}

/// Where no element has been sent to a target.
inline NodeRef no_writer() { return make_index_constant(std::numeric_limits<std::int64_t>::max()); }

/// For each target of a permute that overwrites, the position of the first element that has the result's bits in
/// `field`.
inline NodeRef writers_of_permute(Replica& replica, Id permute, std::uint32_t field) {
  const NodeRef sent = replica(PermuteView(replica.graph[permute]).input);
  const NodeRef result = make_flatten(replica(permute));
  const NodeRef claims = make_generate(shape_node(sent), {}, [&](const Frame& frame) {
    const NodeList element = frame.element(sent);
    const NodeRef written = make_read(result, {element.back()}, read_guarded | read_repeated)[field];
    const NodeRef has_won = equals(signed_bits(element[field]), signed_bits(written));
    return NodeList{frame.index(0), make_cond(is_negative(element.back()), element.back(),
                                              make_cond(has_won, element.back(), make_index_constant(-1)))};
  });
  return make_vector_permute(claims, filled_like(replica(permute), {no_writer()}), Fieldwise{Primitive::min});
}

/// The position in the input of each element of a radix sort's result.
inline NodeRef order_of_sort(Replica& replica, Id sort) {
  const NodeRef keys = replica(SortView(replica.graph[sort]).keys);
  const bool descending = static_cast<const SortOrigin&>(*replica.function.original(sort)->source).descending;
  return select_fields(make_radix_sort(keys, make_columns(keys), descending, unknown_location), keys->fields.size(), 1);
}

}  // namespace weft::inline WEFT_ABI::detail
