// The laws of operators, as scalars that say whether given operands breach them.
#pragma once

#include "weft/builders/rounding_errors.hpp"
#include "weft/builders/traced_combiner.hpp"

namespace weft::inline WEFT_ABI::detail {

enum class Laws : std::uint8_t { associative, associative_and_commutative };

/// Two results that a law says are equal.
struct LawTest {
  FaultKind kind;
  SmallVector<NodeList> operands;
  NodeList left, right;
  NodeList breaches = {};  // by field

  [[nodiscard]] NodeRef is_breached() const {
    NodeRef any = breaches.front();
    for (std::size_t field = 1; field != breaches.size(); ++field) any = any | breaches[field];
    return any;
  }

  /// The fault, with the values of the first field that has a breach.
  [[nodiscard]] NodeRef fault(Location where) const {
    NodeList shown;
    for (std::size_t field = breaches.size(); field-- > 0;) {
      NodeList values{make_index_constant(breaches.size() == 1 ? -1 : static_cast<std::int64_t>(field))};
      const auto show = [&](const NodeList& element) {
        values.push_back(signed_bits(make_convert(ScalarType::f64, element[field])));
      };
      show(left);
      show(right);
      for (const NodeList& operand : operands) show(operand);
      shown = shown.empty() ? values : make_cond(breaches[field], values, shown);
    }
    return make_fail(kind, where, shown);
  }
};

/// Applies an operator and follows its rounding, which is no breach.
class LawTester {
 public:
  /// `closed` may replace the scalars of the operator that do not depend on its operands.
  explicit LawTester(const TracedCombiner& op, TracedCombiner::Replacement closed = nullptr)
      : op_(op), closed_(closed) {}

  NodeList operator()(const NodeList& a, const NodeList& b) {
    return op_.apply(a, b, closed_, [this](const NodeRef& value) { errors_.add(value); });
  }

  /// `ab` is this tester's result for `a` and `b`.
  LawTest associates(const NodeList& a, const NodeList& b, const NodeList& c, const NodeList& ab) {
    LawTest test{FaultKind::not_associative, {a, b, c}, (*this)(ab, c), (*this)(a, (*this)(b, c))};
    for (std::size_t field = 0; field != a.size(); ++field)
      test.breaches.push_back(errors_.differ(test.left[field], test.right[field]));
    return test;
  }

  LawTest commutes(const NodeList& a, const NodeList& b, const NodeList& ab) {
    LawTest test{FaultKind::not_commutative, {a, b}, ab, (*this)(b, a)};
    for (std::size_t field = 0; field != a.size(); ++field) {
      const auto is_chosen = [&](const NodeList& result) {
        return equals(result[field], a[field]) | equals(result[field], b[field]);
      };
      test.breaches.push_back(errors_.differ(test.left[field], test.right[field]) &
                              ~(is_chosen(test.left) & is_chosen(test.right)));
    }
    return test;
  }

 private:
  const TracedCombiner& op_;
  TracedCombiner::Replacement closed_;
  RoundingErrors errors_;
};

}  // namespace weft::inline WEFT_ABI::detail
