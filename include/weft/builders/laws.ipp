// Defines the enforcers of laws.hpp.
#pragma once

#include "weft/builders/law_trial.hpp"
#include "weft/builders/laws.hpp"
#include "weft/core/limits.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The scalar that computes a field of an array, past any maps that only hand it on; or null if it is data.
inline const Node* formula_of(const Node* array, std::size_t field) {
  const Node* value = nullptr;
  for (int depth = 0; depth != 8 && array->op == Op::generate; ++depth) {
    value = array->operands[ArrayView::checks_position + 1 + field].get();
    if (value->op != Op::element && value->op != Op::flat_element) break;
    array = value->operands.front().get();
    field = value->attribute;
    if (array->op != Op::generate) break;
  }
  return value;
}

/// The total of a run of elements, kept in the two ways in which it can be cut beside an element at its end.
struct CutRun {
  static constexpr std::size_t parts = 4;

  /// The run of one element, as a list of scalars.
  static NodeList of(const NodeList& element) {
    NodeList all;
    for (std::size_t part = 0; part != parts; ++part) all.append(element);
    return joined(std::move(all), {make_bool(false)});
  }

  explicit CutRun(const NodeList& all) : has_several(all.back()) {
    const NodeRef* next = all.begin();
    for (NodeList* part : {&first, &after_first, &before_last, &last}) {
      part->append(next, all.size() / parts);
      next += all.size() / parts;
    }
  }

  NodeList first, after_first, before_last, last;
  NodeRef has_several;
};

/// The scalars that compute the fields of an element, with null for a field that is data.
using Formulas = SmallVector<const Node*>;

/// An operator with whatever check it needs. Its operands may have more fields than the elements.
class LawfulOperator {
 public:
  /// `start` is of the seed or the defaults, and is empty if there are none.
  LawfulOperator(Laws laws, Combiner combiner, const Fields& fields, const Formulas& element, const Formulas& start,
                 Location where, Binder binder)
      : laws_(laws), where_(where), op_(combiner, fields, binder) {
    if (op_.is_fieldwise_monoid() || is_lawful_in_trial(fields, element, start)) return;
    // The elements of a permute have no neighbours. `vmap` may add two more fields.
    const bool has_runs = laws == Laws::associative && CutRun::parts * fields.size() + 3 <= max_combined_fields;
    check_ = has_runs ? Check::on_runs : Check::on_operands;
  }

  [[nodiscard]] bool takes_elements() const { return check_ != Check::on_runs; }

  [[nodiscard]] NodeList operand_of(const NodeList& element) const {
    return takes_elements() ? element : CutRun::of(element);
  }

  [[nodiscard]] NodeList total_of(const NodeList& operand) const {
    if (takes_elements()) return operand;
    const CutRun run(operand);
    return make_cond(run.has_several, op_(run.before_last, run.last), run.last);
  }

  NodeList operator()(const NodeList& a, const NodeList& b) const {
    return check_ == Check::none ? op_(a, b) : check_ == Check::on_runs ? checking_runs(a, b) : checking_operands(a, b);
  }

 private:
  enum class Check : std::uint8_t { none, on_runs, on_operands };

  [[nodiscard]] bool is_lawful_in_trial(const Fields& fields, const Formulas& element, const Formulas& start) const {
    TrialSubject subject{op_, laws_, fields, {}, {}, !start.empty()};
    Key form{static_cast<Bits>(laws_), to_bits(subject.has_start)};
    if (!op_.describe(form, subject.closed)) return false;
    for (std::size_t field = 0; field != fields.size(); ++field) {
      subject.twins.push_back(static_cast<Id>(element[field] != nullptr ? element.index_of(element[field]) : field));
      form.push_back(pair_key(subject.twins.back(), static_cast<std::uint32_t>(fields[field])));
    }
    KnownNumbers numbers;
    for (const NodeRef& closed : subject.closed) numbers.push_back(fixed_value(*closed.get()));
    for (const Formulas* formulas : {&element, &start}) {
      for (const Node* formula : *formulas)
        numbers.push_back(formula != nullptr ? fixed_value(*formula) : std::nullopt);
    }
    return passes_trial(subject, form, numbers);
  }

  /// Checks each element between the totals of the runs on its two sides, and the last one as a step from all before
  /// it. Some order of evaluation would meet each
  /// result, so a lawful operator is never given operands that it is not meant for.
  [[nodiscard]] NodeList checking_runs(const NodeList& earlier, const NodeList& later) const {
    const CutRun a(earlier);
    const CutRun b(later);
    const NodeList of_a = total_of(earlier);
    const NodeList of_b = total_of(later);
    NodeRef holds = make_bool(true);
    const auto check = [&](const NodeRef& applies, const NodeList& left, const NodeList& middle,
                           const NodeList& right) {
      LawTester tester(op_);
      const LawTest test = tester.associates(left, middle, right, tester(left, middle));
      holds = checked(~make_cond(applies, test.is_breached(), make_bool(false)), holds, test.fault(where_));
    };
    check(a.has_several, a.before_last, a.last, of_b);
    check(b.has_several, of_a, b.first, b.after_first);
    check(b.has_several, of_a, b.before_last, b.last);
    NodeList all = joined(a.first, make_cond(a.has_several, op_(a.after_first, of_b), of_b));
    all.append(make_cond(b.has_several, op_(of_a, b.before_last), of_a));
    return joined(joined(std::move(all), b.last), {holds});
  }

  /// Checks the two operands, with either taken twice.
  [[nodiscard]] NodeList checking_operands(const NodeList& a, const NodeList& b) const {
    LawTester tester(op_);
    const NodeList total = tester(a, b);
    SmallVector<LawTest> tests{tester.associates(a, b, b, total), tester.associates(a, b, a, total),
                               tester.associates(a, a, b, tester(a, a))};
    if (laws_ == Laws::associative_and_commutative) tests.push_back(tester.commutes(a, b, total));
    NodeRef holds = make_bool(true);
    for (std::size_t k = tests.size(); k-- > 0;)
      holds = checked(~tests[k].is_breached(), holds, tests[k].fault(where_));
    return make_cond(holds, total, a);
  }

  Laws laws_;
  Location where_;
  TracedCombiner op_;
  Check check_ = Check::none;
};

inline NodeRef enforce(Laws laws, const Collecting& given, const Fields& fields, CollectiveBuilder build) {
  Formulas element;
  Formulas start;
  for (std::size_t field = 0; field != fields.size(); ++field) {
    element.push_back(formula_of(given.input.get(), field));
    if (given.starts.empty()) continue;
    const Node* const first = given.starts.front().get();
    start.push_back(is_array(first->op) ? formula_of(first, field) : given.starts[field].get());
  }
  const LawfulOperator op(laws, given.combiner, fields, element, start, traced_line, fresh_binder());
  if (op.takes_elements()) return build({given.input, given.starts, op});
  const NodeRef operands = make_map(given.input, [&](const NodeList& x) { return op.operand_of(x); });
  const NodeList seed = given.starts.empty() ? given.starts : op.operand_of(given.starts);
  return make_map(build({operands, seed, op}), [&](const NodeList& operand) { return op.total_of(operand); });
}

WEFT_API NodeRef enforce_associative(const Collecting& given, const Fields& fields, CollectiveBuilder build) {
  return enforce(Laws::associative, given, fields, build);
}

WEFT_API NodeRef enforce_commutative(const Collecting& given, const Fields& fields, CollectiveBuilder build) {
  return enforce(Laws::associative_and_commutative, given, fields, build);
}

WEFT_API NodeList enforce_among_threads(Binder kernel, const NodeList& element, Combiner combiner, Location where,
                                        FunctionRef<NodeList(const NodeList&, Combiner)> build) {
  Formulas formulas;
  for (const NodeRef& field : element) formulas.push_back(field.get());
  const LawfulOperator op(Laws::associative, combiner, types_of(element), formulas, {}, where, kernel);
  return op.total_of(build(op.operand_of(element), op));
}

}  // namespace weft::inline WEFT_ABI::detail
