// What the builders of collectives with an operator share.
#pragma once

#include <concepts>
#include <utility>

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Collecting;

/// Builds one kind of collective.
using CollectiveBuilder = FunctionRef<NodeRef(const Collecting&)>;

/// Builds a collective whose operator, on elements of `fields`, is not known to keep its laws.
using Enforcer = NodeRef (*)(const Collecting& given, const Fields& fields, CollectiveBuilder build);

/// An associative operator on elements, or null. Each collective calls it once. Like a FunctionRef, it owns nothing.
class Combiner {
 public:
  Combiner() = default;
  Combiner(std::nullptr_t) {}

  /// A user's operator names its Enforcer in a member `enforcer`. Only a program that has one then compiles that.
  template <class F>
    requires(!std::same_as<std::remove_cvref_t<F>, Combiner> && std::invocable<F&, const NodeList&, const NodeList&>)
  Combiner(F&& function) : function_(function) {  // NOLINT(bugprone-forwarding-reference-overload)
    if constexpr (requires { function.enforcer; }) enforcer = function.enforcer;
  }

  explicit operator bool() const { return static_cast<bool>(function_); }
  NodeList operator()(const NodeList& a, const NodeList& b) const { return function_(a, b); }

  Enforcer enforcer = nullptr;

 private:
  FunctionRef<NodeList(const NodeList&, const NodeList&)> function_;
};

/// What a collective combines. `starts` are the scalars of a seed, or one array of defaults, or nothing.
struct Collecting {
  const NodeRef& input;
  const NodeList& starts;
  Combiner combiner;
};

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
#include "weft/builders/combiner.ipp"
#endif
