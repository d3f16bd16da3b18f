// Tries an operator on the host, to spare most lawful ones a check in the kernel. It is randomised identity testing,
// with the operator's own numbers among the values, so that its thresholds are met and crossed.
#pragma once

#include <cmath>
#include <optional>

#include "weft/builders/law_tests.hpp"
#include "weft/core/recent_map.hpp"
#include "weft/core/share.hpp"
#include "weft/ir/evaluate.hpp"
#include "weft/ir/trace.hpp"

namespace weft::inline WEFT_ABI::detail {

/// What the host knows of some scalars. One without a value may have any.
using KnownNumbers = SmallVector<std::optional<Bits>>;

/// An operator, and what its collective's arrays show of its operands.
struct TrialSubject {
  const TracedCombiner& op;
  Laws laws;
  Fields fields;
  NodeList closed;  // the scalars that the operator uses and that do not depend on its operands
  Ids twins;        // for each field of an element, the first that always equals it
  bool has_start;

  /// The numbers of a trial are those of `closed`, then an element's fields, and then those of the seed or a default.
  [[nodiscard]] std::size_t first_of_element() const { return closed.size(); }
  [[nodiscard]] std::size_t first_of_start() const { return closed.size() + fields.size(); }
};

class LawTrial {
 public:
  LawTrial(const TrialSubject& subject, const KnownNumbers& numbers)
      : subject_(subject), numbers_(numbers), width_(subject.fields.size()), machine_(make_program()) {
    for (std::size_t k = 0; k != subject.closed.size(); ++k) {
      if (numbers[k]) pool_.push_back(convert_scalar(ScalarType::f64, subject.closed[k]->type, *numbers[k]));
    }
    const Graph& graph = program_.graph;
    const bool tests_for_nan =
        pool_.any([](Bits bits) { return bits == infinity_of(ScalarType::f64); }) ||
        tests_.any([&](Id id) { return graph[id].operands.front() == graph[id].operands.back(); });
    if (tests_for_nan) pool_.push_back(nan_of(ScalarType::f64));
  }

  /// Whether the laws held for any operands, or else for the totals of such elements as the input can have.
  bool passes() {
    if (holds_for([this](std::size_t) { return any_operand(); }) && has_met_every_outcome()) return true;
    bool knows_elements = false;
    for (std::size_t field = 0; field != width_; ++field)
      knows_elements =
          knows_elements || numbers_[subject_.first_of_element() + field] || subject_.twins[field] != field;
    return knows_elements && holds_for([this](std::size_t place) { return some_total(place == 0); });
  }

 private:
  using Element = SmallVector<Bits, 8>;
  static constexpr int attempts = 256;

  class Machine final : public Evaluator {
   public:
    explicit Machine(const Graph& graph) : Evaluator(graph, {}) {}

    /// A loop that is meant for other values may never end.
    void bind(const Element& operands) {
      bind_operands(operands.data());
      limit_iterations(1000);
    }

   private:
    Bits fetch(Id /*array*/, std::size_t /*field*/, std::int64_t /*position*/) override {
      throw_internal("the trial of an operator reads an array");
    }
    std::int64_t extent(Id /*multi-result operation*/, std::size_t /*array*/, std::size_t /*axis*/) override {
      throw_internal("the trial of an operator reads an extent");
    }
  };

  /// Its results are the total of the first two operands, and then whether the three breach a law. The unknown numbers
  /// are further operands.
  const Graph& make_program() {
    const Binder binder = fresh_binder();
    std::uint32_t count = 0;
    const auto variable = [&](ScalarType type) { return make_node({Op::operand, type, count++}, {}, binder); };
    SmallVector<NodeList> operands(3);
    for (NodeList& operand : operands) {
      for (const ScalarType type : subject_.fields) operand.push_back(variable(type));
    }
    KeyMap<NodeRef> replacements;
    for (std::size_t k = 0; k != subject_.closed.size(); ++k) {
      const ScalarType type = subject_.closed[k]->type;
      replacements[subject_.closed[k].get()] = numbers_[k] ? make_constant(type, *numbers_[k]) : variable(type);
    }
    const auto replace = [&](const NodeRef& closed) { return replacements.at(closed.get()); };
    LawTester tester(subject_.op, replace);
    const NodeList total = tester(operands[0], operands[1]);
    NodeRef breach = tester.associates(operands[0], operands[1], operands[2], total).is_breached();
    if (subject_.laws == Laws::associative_and_commutative)
      breach = breach | tester.commutes(operands[0], operands[1], total).is_breached();
    program_ = Trace(joined(total, {breach})).program();

    const Graph& graph = program_.graph;
    for (const Id id : graph.reachable({program_.results.begin(), program_.results.end() - 1})) {
      const GraphNode& node = graph[id];
      if (node.op == Op::primitive && row_of(node.primitive()).result == PrimitiveRow::Result::boolean &&
          node.loops.empty() && !guards_fault(id) && graph.reachable({id}).any([&](Id used) {
            return graph[used].op == Op::operand && graph[used].attribute < 2 * width_;
          }))
        tests_.push_back(id);
    }
    outcomes_.resize(tests_.size());
    return graph;
  }

  [[nodiscard]] bool guards_fault(Id test) const {
    const Graph& graph = program_.graph;
    for (Id id = test; id != graph.size(); ++id) {
      if (graph[id].op == Op::cond && ChoiceView(graph[id]).test == test &&
          graph[ChoiceView(graph[id]).if_false].effects)
        return true;
    }
    return false;
  }

  /// An attempt that faults shows nothing, so enough must succeed.
  bool holds_for(FunctionRef<Element(std::size_t place)> draw) {
    int completed = 0;
    for (int attempt = 0; attempt != attempts; ++attempt) {
      constexpr double scales[]{1, 16, 1000, 0.01};
      scale_ = scales[next() % 4];
      is_positive_ = next() % 2 == 0;
      unknowns_.clear();
      for (std::size_t k = 0; k != subject_.closed.size(); ++k) {
        if (!numbers_[k]) unknowns_.push_back(any_value(subject_.closed[k]->type));
      }
      try {
        const Element a = draw(0);
        const Element b = draw(1);
        bind(a, b, draw(2));
        if (machine_.value(program_.results.back()) != 0) return false;
        ++completed;
        for (std::size_t k = 0; k != tests_.size(); ++k) outcomes_[k] |= 1U << machine_.value(tests_[k]);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      }
    }
    return completed >= attempts / 8;
  }

  /// If a comparison has only ever gone one way, the operator has a case that was not tried.
  [[nodiscard]] bool has_met_every_outcome() const {
    return outcomes_.all([](unsigned seen) { return seen == 3; });
  }

  void bind(const Element& a, const Element& b, const Element& c) {
    bound_ = a;
    for (const Element* more : {&b, &c, &std::as_const(unknowns_)}) bound_.append(*more);
    machine_.bind(bound_);
  }

  Element total_of(const Element& a, const Element& b) {
    bind(a, b, b);
    Element total;
    for (std::size_t field = 0; field != width_; ++field) total.push_back(machine_.value(program_.results[field]));
    return total;
  }

  Element any_operand() {
    Element operand;
    for (const ScalarType type : subject_.fields) operand.push_back(any_value(type));
    return operand;
  }

  Element like_numbers_from(std::size_t first) {
    Element element = any_operand();
    for (std::size_t field = 0; field != width_; ++field)
      element[field] = numbers_[first + field].value_or(element[field]);
    return element;
  }

  /// The total of a few elements, or now and then of thousands, which doubling stands for.
  Element some_total(bool is_leftmost) {
    const auto some_element = [this] {
      Element element = like_numbers_from(subject_.first_of_element());
      for (std::size_t field = 0; field != width_; ++field) element[field] = element[subject_.twins[field]];
      return element;
    };
    const bool is_start = is_leftmost && subject_.has_start && next() % 3 == 0;
    Element total = is_start ? like_numbers_from(subject_.first_of_start()) : some_element();
    for (Bits more = next() % 3; more != 0; --more) total = total_of(total, some_element());
    for (Bits doublings = next() % 8 == 0 ? next() % 12 : 0; doublings != 0; --doublings)
      total = total_of(total, total);
    return total;
  }

  Bits any_value(ScalarType type) {
    if (type == ScalarType::boolean) return next() % 2;
    const double unit = std::ldexp(static_cast<double>(next() >> 11), -52) - 1;  // from -1 to 1
    const Bits choice = next() % 8;
    double value = unit * (is_floating(type) ? scale_ : 8 + 100 * scale_);
    if (choice < 2) value = std::round(3 * unit);
    if (choice >= 5 && !pool_.empty()) {
      const Bits own = pool_[next() % pool_.size()];
      if (choice == 5) return convert_scalar(type, ScalarType::f64, own);
      value = choice == 6 ? from_bits<double>(own) + std::round(2 * unit) : from_bits<double>(own) * 1.5 * unit;
    }
    const bool is_unsigned = is_integer(type) && !is_signed(type);
    return convert_scalar(type, ScalarType::f64, to_bits(is_positive_ || is_unsigned ? std::fabs(value) : value));
  }

  /// SplitMix64, from a fixed seed, so that an operator always gets the same verdict.
  Bits next() {
    Bits mixed = state_ += 0x9e37'79b9'7f4a'7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58'476d'1ce4'e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d0'49bb'1331'11eb;
    return mixed ^ mixed >> 31;
  }

  const TrialSubject& subject_;
  const KnownNumbers& numbers_;
  std::size_t width_;
  ArrayProgram program_;
  Ids tests_;                       // the operator's comparisons
  SmallVector<unsigned> outcomes_;  // of each, a bit for false and one for true
  Machine machine_;
  Element pool_;  // of doubles
  Element unknowns_, bound_;
  Bits state_ = 0;
  double scale_ = 1;
  bool is_positive_ = false;
};

/// The outcome of a trial, which this thread remembers. `form` is a key for all of the subject but its numbers. Once a
/// number has been seen to vary, a trial for any value of it is preferred, so that its next value needs none.
inline bool passes_trial(const TrialSubject& subject, const Key& form, const KnownNumbers& numbers) {
  struct Verdict {
    KnownNumbers numbers;
    bool has_passed;
  };
  thread_local RecentMap<Verdict> verdicts(1024);
  std::shared_ptr<Verdict> last = verdicts.find(form);
  if (!last)
    return verdicts.add(form, share<Verdict>(new Verdict{numbers, LawTrial(subject, numbers).passes()}))->has_passed;
  if (last->numbers == numbers) return last->has_passed;
  KnownNumbers common = numbers;
  for (std::size_t k = 0; k != common.size(); ++k)
    common[k] = last->numbers[k] == numbers[k] ? numbers[k] : std::nullopt;
  if (last->has_passed && (common == last->numbers || LawTrial(subject, common).passes())) {
    last->numbers = std::move(common);
  } else {
    *last = {numbers, LawTrial(subject, numbers).passes()};
  }
  return last->has_passed;
}

}  // namespace weft::inline WEFT_ABI::detail
