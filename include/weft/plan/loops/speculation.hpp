// Lets a pass ask about the host values of the run that is being planned. Each answer becomes an assumption of the
// plan, and a run that would get another answer gets another plan. So the plan that a run takes follows from its own
// values.
#pragma once

#include <optional>

#include "weft/ir/composer.hpp"
#include "weft/ir/intervals.hpp"
#include "weft/plan/plan.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The questions are integer scalars in a graph of their own, where an `argument` may have any value.
class Answers final : public Assumptions {
 public:
  enum class Question : std::uint8_t {
    value,  // There is none if the scalar faults.
    bound,  // It is a round number that the scalar never exceeds. There is none if that would be huge.
  };

  /// By node; nothing for one that is certain to fault.
  using Ranges = SmallVector<std::optional<Interval>, 64>;

  [[nodiscard]] bool hold_for(std::span<const Bits> host_values) const override {
    Ranges ranges;
    evaluate(ranges, host_values);
    return given_.all([&](const Given& one) { return answer(one.question, ranges[one.scalar]) == one.answer; });
  }

  std::optional<std::int64_t> ask(Question question, Id scalar, std::span<const Bits> host_values) {
    evaluate(planned_, host_values);
    const std::optional<std::int64_t> found = answer(question, planned_[scalar]);
    if (asked_.insert(pair_key(scalar, static_cast<Id>(question))).is_new) given_.push_back({scalar, question, found});
    return found;
  }

  Id host_value(const Operation& operation) {
    const Id* const known = host_values_.find(operation.bits);
    return known != nullptr ? *known : host_values_[operation.bits] = graph.add(operation);
  }

  Graph graph;

  /// The range of an integer operation of `graph`, given those of the nodes before it.
  static std::optional<Interval> range_of(const Graph& graph, const GraphNode& node, const Ranges& ranges) {
    if (node.op == Op::constant) return exactly(node.bits);
    if (node.op == Op::argument) return node.type == ScalarType::boolean ? Interval{0, 1} : Interval::of(node.type);
    if (node.op == Op::fail) return std::nullopt;
    if (node.op == Op::cond) return range_of(ChoiceView(node), ranges);
    SmallVector<Interval, 4> in;
    for (const Id operand : node.operands) {
      const std::optional<Interval>& range = ranges[operand];
      if (!range) return std::nullopt;
      in.push_back(*range);
    }
    if (node.op == Op::valid_shape) {
      Interval::Exact size = 1;
      for (const Interval& extent : in) {
        if (extent.low < 0 || (size *= std::max<std::int64_t>(extent.high, 1)) > max_elements) return std::nullopt;
      }
      return exactly(1);
    }
    const ScalarType from = graph[node.operands.front()].type;
    const Interval& a = in.front();
    const Interval& b = in.back();
    if (a.fixed() && b.fixed()) {
      return exactly(node.op == Op::convert ? convert_scalar(node.type, from, to_bits(a.low))
                                            : apply_primitive(node.primitive(), from, to_bits(a.low), to_bits(b.low)));
    }
    const std::optional<Interval> range = node.op == Op::primitive ? interval_of(node.primitive(), from, a, b)
                                                                   : Interval::fitted(node.type, a.low, a.high);
    return range.value_or(node.type == ScalarType::boolean ? Interval{0, 1} : Interval::of(node.type));
  }

 private:
  struct Given {
    Id scalar;
    Question question;
    std::optional<std::int64_t> answer;
  };

  static std::optional<std::int64_t> answer(Question question, const std::optional<Interval>& range) {
    if (!range || (question == Question::bound && range->high > std::int64_t{1} << 40)) return std::nullopt;
    if (question == Question::value) return range->high;
    // Three binary digits waste at most a quarter, and leave few plans for a range of sizes.
    const auto high = static_cast<Bits>(std::max<std::int64_t>(range->high, 0));
    const auto unit = static_cast<std::int64_t>(std::max<Bits>(std::bit_floor(high) / 4, 1));
    return ceil_div(static_cast<std::int64_t>(high), unit) * unit;
  }

  static Interval exactly(Bits bits) { return {static_cast<std::int64_t>(bits), static_cast<std::int64_t>(bits)}; }

  void evaluate(Ranges& ranges, std::span<const Bits> host_values) const {
    while (ranges.size() != graph.size()) {
      const GraphNode& node = graph[static_cast<Id>(ranges.size())];
      ranges.push_back(node.op == Op::host_value ? exactly(host_values[node.bits]) : range_of(graph, node, ranges));
    }
  }

  static std::optional<Interval> range_of(const ChoiceView& cond, const Ranges& ranges) {
    const std::optional<Interval>& test = ranges[cond.test];
    if (!test || test->fixed()) return test ? ranges[cond.side(test->low != 0)] : test;
    const std::optional<Interval>& a = ranges[cond.if_true];
    const std::optional<Interval>& b = ranges[cond.if_false];
    return !a ? b : !b ? a : Interval{std::min(a->low, b->low), std::max(a->high, b->high)};
  }

  SmallVector<Given> given_;
  KeySet asked_;
  KeyMap<Id> host_values_;  // by binding
  Ranges planned_;
};

/// It serves until the graph is numbered anew.
class Speculation : public Composer {
 public:
  explicit Speculation(Plan& planned) : Composer(planned.program.graph), plan(planned), tunings(planned.tunings) {}

  /// Whether a scalar is integer arithmetic on host values alone.
  bool is_fixed(Id scalar) { return origin_of(scalar) == Origin::host_values; }
  /// The same, but it may also use the counters of loops, and the extents of states and of multi-result operations.
  bool is_known_to_host(Id scalar) { return origin_of(scalar) != Origin::other; }

  std::optional<std::int64_t> value(Id scalar) {
    if (graph[scalar].op == Op::constant) return static_cast<std::int64_t>(graph[scalar].bits);
    return is_fixed(scalar) ? ask(Answers::Question::value, scalar) : std::nullopt;
  }

  /// Whatever is not integer arithmetic on host values is taken to have any value.
  std::optional<std::int64_t> bound(Id scalar) { return ask(Answers::Question::bound, scalar); }

  bool holds(Id test) { return value(test) == 1; }
  bool agree(Id a, Id b) { return a == b || holds(apply(Primitive::equal, a, b)); }
  bool at_least(Id scalar, std::int64_t least) { return holds(apply(Primitive::less_equal, number(least), scalar)); }

  /// The value of a scalar if it is from 0 to `most`. All larger ones share a plan.
  std::optional<std::int64_t> small(Id scalar, std::int64_t most) {
    return holds(apply(Primitive::inside, scalar, number(most + 1))) ? value(scalar) : std::nullopt;
  }

  /// The constant that a scalar is in this run, or else the scalar.
  Id pinned(Id scalar) {
    const std::optional<std::int64_t> known = value(scalar);
    return known ? add_constant(graph, graph[scalar].type, to_bits(*known)) : scalar;
  }

  /// The values that an integer can have in any run, whatever the host's values and the data are.
  Interval range(Id scalar) {
    while (ranges_.size() <= scalar) {
      const GraphNode& node = graph[static_cast<Id>(ranges_.size())];
      const bool is_followed = is_arithmetic(node) && node.op != Op::host_value && node.op != Op::valid_shape &&
                               !node.operands.any([this](Id operand) { return is_floating(graph[operand].type); });
      ranges_.push_back(is_followed                        ? Answers::range_of(graph, node, ranges_)
                        : node.type == ScalarType::boolean ? Interval{0, 1}
                                                           : Interval::of(node.type));
    }
    return ranges_[scalar].value_or(Interval{});
  }

  /// A test as a constant, if the ranges of its operands decide it. Any other scalar stays as it is.
  Id decided(Id scalar) {
    const bool is_test = graph[scalar].type == ScalarType::boolean && graph[scalar].op == Op::primitive;
    return is_test && !graph[scalar].effects && range(scalar).fixed() ? truth(range(scalar).low != 0) : scalar;
  }

  Plan& plan;
  const Tunings& tunings;

 private:
  enum class Origin : std::uint8_t { host_values, loops, other };

  static bool is_arithmetic(const GraphNode& node) {
    return !is_floating(node.type) &&
           (node.op == Op::constant || node.op == Op::host_value || node.op == Op::primitive ||
            node.op == Op::convert || node.op == Op::cond || node.op == Op::fail || node.op == Op::valid_shape);
  }

  /// A general plan is made for no run, so its host values are known no sooner than the counters of loops.
  [[nodiscard]] bool is_unknown(const GraphNode& node) const {
    return node.op == Op::host_value && plan.planned_values.empty();
  }

  Origin origin_of(Id scalar) {
    while (origins_.size() <= scalar) {
      const GraphNode& node = graph[static_cast<Id>(origins_.size())];
      Origin origin = !is_arithmetic(node) ? Origin::other : is_unknown(node) ? Origin::loops : Origin::host_values;
      for (const Id operand : node.operands) origin = std::max(origin, origins_[operand]);
      origins_.push_back(node.op == Op::counter || node.op == Op::extent ? Origin::loops : origin);
    }
    return origins_[scalar];
  }

  std::optional<std::int64_t> ask(Answers::Question question, Id scalar) {
    if (!plan.assumptions) plan.assumptions = share<Assumptions>(new Answers);
    auto& answers = static_cast<Answers&>(*plan.assumptions);
    const auto is_leaf = [this](Id id) {
      const GraphNode& node = graph[id];
      return copies_.contains(id) || !is_arithmetic(node) || is_unknown(node) || node.op == Op::fail ||
             node.operands.any([this](Id operand) { return is_floating(graph[operand].type); });
    };
    for (const Id id : graph.reachable({scalar}, is_leaf)) {
      if (copies_.contains(id)) continue;
      const GraphNode& node = graph[id];
      Ids operands;
      for (std::size_t k = 0; !is_leaf(id) && k != node.operands.size(); ++k)
        operands.push_back(copies_.at(node.operands[k]));
      const Id copy = node.op == Op::fail         ? answers.graph.add({Op::fail})
                      : is_leaf(id)               ? answers.graph.add({Op::argument, node.type})
                      : node.op == Op::host_value ? answers.host_value(node)
                                                  : answers.graph.add(node, std::move(operands));
      copies_[id] = copy;
    }
    return answers.ask(question, copies_.at(scalar), plan.planned_values);
  }

  SmallVector<Origin> origins_;  // for the first nodes
  Answers::Ranges ranges_;       // likewise
  KeyMap<Id> copies_;            // in the graph of the questions
};

}  // namespace weft::inline WEFT_ABI::detail
