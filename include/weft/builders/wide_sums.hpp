// Sums that are kept in a wider type than their terms, and rounded once for each result.
//
// A total stops growing once its terms are below half of its last place. For 16-bit floats that takes only thousands of
// terms, in any order. A permute adds its terms to the target one by one, so there it happens to `float` too.
#pragma once

#include "weft/builders/traced_combiner.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Calls `plain`, with each float field that is narrower than `wide` and that the operator only sums converted to
/// `wide`, and converts its result back. `fields` are those that the operator takes, and the input may have more. A
/// user's operator is held to its laws.
inline NodeRef with_wide_sums(ScalarType wide, const Fields& fields, const Collecting& given, CollectiveBuilder plain) {
  const NodeRef& input = given.input;
  const NodeList& starts = given.starts;
  const auto build = [&](const Collecting& final, const Fields& types) {
    return given.combiner.enforcer != nullptr ? given.combiner.enforcer(final, types, plain) : plain(final);
  };
  const auto is_narrow = [wide](ScalarType type) { return is_floating(type) && size_of(type) < size_of(wide); };
  if (!given.combiner || !fields.any(is_narrow)) return build(given, fields);
  const TracedCombiner traced(given.combiner, fields);
  Fields widened = fields;
  for (std::size_t k = 0; k != fields.size(); ++k)
    widened[k] = is_narrow(fields[k]) && traced.only_sums(k) ? wide : fields[k];
  if (widened == fields) return build({input, starts, traced}, fields);

  const auto converted = [](NodeList values, const Fields& types) {
    for (std::size_t k = 0; k != types.size(); ++k) values[k] = make_convert(types[k], values[k]);
    return values;
  };
  const auto widen = [&](const NodeList& element) { return converted(element, widened); };
  const auto combine = [&](const NodeList& a, const NodeList& b) {
    NodeList result = traced(converted(a, fields), converted(b, fields));
    for (std::size_t k = 0; k != fields.size(); ++k) result[k] = widened[k] != fields[k] ? a[k] + b[k] : result[k];
    return result;
  };
  const NodeList wide_starts = starts.empty()                 ? starts
                               : is_array(starts.front()->op) ? NodeList{make_map(starts.front(), widen)}
                                                              : widen(starts);
  return make_map(build({make_map(input, widen), wide_starts, combine}, widened),
                  [&](const NodeList& total) { return converted(total, fields); });
}

}  // namespace weft::inline WEFT_ABI::detail
