// What the builders of collectives with an operator share.
#pragma once

#include <utility>

#include "weft/ops/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// An associative operator on elements. Each collective calls it once.
using Combiner = FunctionRef<NodeList(const NodeList&, const NodeList&)>;

/// A Combiner that applies a primitive to each field.
struct Fieldwise {
  Primitive primitive;

  NodeList operator()(const NodeList& a, const NodeList& b) const {
    NodeList result;
    for (std::size_t k = 0; k != a.size(); ++k) result.push_back(make_primitive(primitive, {a[k], b[k]}));
    return result;
  }
};

/// What `combiner` gives for two elements of `fields` that are variables of `binder`.
WEFT_API NodeList trace_combiner(Combiner combiner, const Fields& fields, Binder binder);

/// A node of the form: shape, checks, input, operator, `rest`. A null `combiner` gives an empty operator.
WEFT_API NodeRef make_combining(Operation operation, NodeList shape, NodeList checks, const NodeRef& input,
                                Combiner combiner, const NodeList& rest);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/ops/combiner.ipp"
#endif
