// Defines the builders of permutes.hpp.
#pragma once

#include "weft/builders/permutes.hpp"
#include "weft/builders/wide_sums.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeRef target_position(NodeList target, const NodeList& shape, Location where) {
  NodeRef keep;
  if (!target.empty() && type_of(target[0]) == ScalarType::boolean) {
    keep = target[0];
    target.erase(0);
  }
  const UserIndex index(target, shape, where);
  NodeRef position = shape.empty() ? make_index_constant(0) : index.values[0];
  for (std::size_t axis = 1; axis < shape.size(); ++axis) position = position * shape[axis] + index.values[axis];
  position = make_cond(index.inside, position, make_convert(ScalarType::i64, index.fail) + -1);
  return keep ? make_cond(keep, position, make_index_constant(-1)) : position;
}

/// The bits of all fields in one u64, with the first field lowest.
inline NodeRef pack_fields(const NodeList& element) {
  NodeRef word = make_constant(ScalarType::u64, 0);
  int shift = 0;
  for (const NodeRef& field : element) {
    const NodeRef bits = is_floating(field->type) ? make_reinterpret(unsigned_like(field->type), field)
                                                  : make_convert(unsigned_like(field->type), field);
    word = word | make_convert(ScalarType::u64, bits) << constant_like(word, shift);
    shift += 8 * size_of(field->type);
  }
  return word;
}

inline NodeList unpack_fields(const NodeRef& word, const Fields& fields) {
  NodeList element;
  int shift = 0;
  for (const ScalarType type : fields) {
    const NodeRef bits = make_convert(unsigned_like(type), word >> constant_like(word, shift));
    element.push_back(is_floating(type) ? make_reinterpret(type, bits) : make_convert(type, bits));
    shift += 8 * size_of(type);
  }
  return element;
}

/// Fields are stored apart, so an operator that mixes them would need a lock on each target. Packed into one word, they
/// need one compare-and-swap.
inline NodeRef make_packed_permute(const NodeRef& sent, const NodeRef& defaults, Combiner combiner) {
  const Fields& fields = defaults->fields;
  const auto pack_sent = [](const NodeList& element) {
    return NodeList{pack_fields(without_last(element)), element.back()};
  };
  const auto pack = [](const NodeList& element) { return NodeList{pack_fields(element)}; };
  const auto combine_words = [&](const NodeList& a, const NodeList& b) {
    return pack(combiner(unpack_fields(a[0], fields), unpack_fields(b[0], fields)));
  };
  const NodeRef words = make_vector_permute(make_map(sent, pack_sent), make_map(defaults, pack), combine_words);
  const NodeRef apart = make_vector_permute(sent, defaults, combiner);
  return make_generate(shape_node(words), {}, [&](const Frame& frame) {
    NodeList element = unpack_fields(frame.element(words)[0], fields);
    for (std::size_t k = 0; k != fields.size(); ++k)
      element[k] = is_floating(fields[k]) ? make_surrogate(element[k], frame.element(apart)[k]) : element[k];
    return element;
  });
}

/// The same as `make_permute`, in the types that it is given.
inline NodeRef make_plain_permute(const NodeRef& sent, const NodeRef& defaults, Combiner combiner) {
  const NodeRef flat = make_flatten(sent);

  if (combiner && fits_one_word(defaults->fields)) {
    const TracedCombiner traced(combiner, defaults->fields);
    return traced.mixes_fields() ? make_packed_permute(flat, defaults, traced)
                                 : make_vector_permute(flat, defaults, traced);
  }
  if (combiner || defaults->fields.size() == 1) return make_vector_permute(flat, defaults, combiner);
  // Fields are stored apart, so racing writes could mix two elements. The race is between their positions instead, and
  // then the winners alone are sent.
  const NodeRef claims = make_generate(shape_node(flat), {}, [&](const Frame& frame) {
    return NodeList{frame.index(0), frame.element(flat).back()};
  });
  const NodeRef winners = make_vector_permute(
      claims, make_undefined(make_list({product_of(shape_of(defaults))}), {ScalarType::i64}), nullptr);
  const NodeRef won = make_generate(shape_node(flat), {}, [&](const Frame& frame) {
    const NodeList element = frame.element(flat);
    const NodeRef& target = element.back();
    const NodeRef is_winner = equals(make_read(winners, {target}, read_guarded)[0], frame.index(0));
    return with_last(element,
                     make_cond(is_negative(target), target, make_cond(is_winner, target, make_index_constant(-1))));
  });
  return make_vector_permute(won, defaults, nullptr);
}

WEFT_API NodeRef make_permute(const NodeRef& sent, const NodeRef& defaults, Combiner combiner) {
  return with_wide_sums(ScalarType::f64, defaults->fields, {sent, {defaults}, combiner}, [](const Collecting& given) {
    return make_plain_permute(given.input, given.starts.front(), given.combiner);
  });
}

WEFT_API NodeRef make_histogram(const NodeRef& keys, const NodeRef& bins) {
  const NodeRef sent = make_map(keys, [&](const NodeList& key) {
    const NodeRef bin = make_convert(ScalarType::i64, key[0]);
    return NodeList{make_index_constant(1), make_cond(is_inside(bin, bins), bin, make_index_constant(-1))};
  });
  const NodeRef zeros =
      make_generate(make_list({bins}), {}, [](const Frame&) { return NodeList{make_index_constant(0)}; });
  return make_permute(sent, zeros, Fieldwise{Primitive::add});
}

// As in NumPy, the edges are those of a `linspace`, and a guess by multiplication is corrected against them.
WEFT_API NodeRef make_binned_histogram(const NodeRef& values, const NodeRef& bins, const NodeRef& low,
                                       const NodeRef& high, Location where) {
  const auto real = [](const NodeRef& number) { return make_convert(ScalarType::f64, number); };
  const NodeRef first = real(low);
  const NodeRef last = real(high);
  const NodeRef width = (last - first) / real(bins);
  const NodeRef is_valid = (make_index_constant(0) < bins) & (constant_like(width, 0) < width) & is_finite(width);
  const NodeRef check =
      requirement(is_valid, make_fail(FaultKind::bad_bins, where, {bins, signed_bits(first), signed_bits(last)}));
  const NodeRef keys = make_generate(shape_node(values), {check}, [&](const Frame& frame) {
    const NodeRef x = real(frame.element(values).front());
    const NodeRef guess = make_convert(ScalarType::i64, (x - first) * (real(bins) / (last - first)));
    const auto is_below = [&](const NodeRef& bin) { return x < real(bin) * width + first; };
    const NodeRef bin = make_cond(is_below(guess), guess + -1, make_cond(is_below(guess + 1), guess, guess + 1));
    return NodeList{make_cond((first <= x) & (x <= last), minimum_of(bin, bins + -1), make_index_constant(-1))};
  });
  return make_histogram(keys, bins);
}

}  // namespace weft::inline WEFT_ABI::detail
