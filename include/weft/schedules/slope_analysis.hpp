// Finds the index arithmetic of one launch that is linear in pieces along a row.
//
// A shift that wraps, a concatenation, a clamp or a halved index is no linear function of the column, so its loads
// would be gathers. But each is linear between a few *cuts*: the columns at which one of its comparisons or quotients
// changes. A small divisor would cut too often, and is met by taking that many columns at a time instead.
#pragma once

#include <numeric>

#include "weft/core/function_ref.hpp"
#include "weft/schedules/launch.hpp"
#include "weft/schedules/traits.hpp"

namespace weft::inline WEFT_ABI::detail {

class SlopeAnalysis {
 public:
  /// `indices` are the nodes of the index arithmetic, and `range` gives their bounds in this launch.
  SlopeAnalysis(const NestTraits& traits, const Ids& indices, FunctionRef<Interval(Id)> range, std::int64_t columns)
      : tunings_(traits.tunings),
        graph_(traits.nest.graph),
        range_(range),
        columns_(columns),
        is_index_(graph_.size()),
        longest_period_(traits.items(tunings_.cpu_longest_period, 1)) {
    for (const Id id : indices) is_index_[id] = true;
  }

  /// Sets the slopes, unless a plain loop is as good.
  void run(Findings& findings) {
    while (period_ != wanted_period_) {
      period_ = wanted_period_;
      slopes_.clear();
      gains_ = false;
      for (Id id = 0; id != graph_.size(); ++id) {
        const int slope = findings.has(id, Findings::holds) ? 0 : slope_of(id);
        slopes_.push_back(static_cast<std::int16_t>(std::abs(slope) <= max_slope ? slope : irregular));
      }
    }
    if (!gains_) return;
    findings.slopes = slopes_;
    findings.period = period_;
    for (Id id = 0; id != graph_.size(); ++id) {
      if (graph_[id].op == Op::load && spans_piece(LoadView(graph_[id]), findings))
        findings.flags[id] |= Findings::spans_piece;
    }
  }

 private:
  static constexpr int irregular = Findings::irregular, max_slope = 16;

  [[nodiscard]] bool spans_piece(const LoadView& load, const Findings& findings) const {
    const GraphNode& guard = graph_[load.guard];
    if (!guard.is(Primitive::inside) || findings.has(load.guard, Findings::holds) || slopes_[load.guard] != 0)
      return false;
    const int slope = slopes_[load.position];
    return slope > 0 && range_(BinaryView(guard).right).low >= ceil_div(columns_, period_) * slope;
  }

  /// Whether a cut can be found for this node with no overflow, and its value has not wrapped.
  [[nodiscard]] bool is_bounded(Id id) const {
    const ScalarType type = graph_[id].type;
    if (type == ScalarType::i64) return range_(id).low > -max_elements && range_(id).high < max_elements;
    // An integer that may wrap has all of its type's range.
    return type == ScalarType::i32 &&
           ((id < slopes_.size() && slopes_[id] == 0) || range_(id).high < std::numeric_limits<std::int32_t>::max());
  }

  /// The value of a node that has one small value throughout, or else 0.
  [[nodiscard]] int small_number(Id id) const {
    const Interval range = range_(id);
    return slopes_[id] == 0 && range.low == range.high && range.low >= -max_slope && range.low <= max_slope
               ? static_cast<int>(range.low)
               : 0;
  }

  int gain(int slope) {
    gains_ = gains_ || slope != irregular;
    return slope;
  }

  /// Of a choice between two values. A piece in which one that stands still is chosen over one that moves is one cell.
  static int slope_of_either(int a, int b) { return a == b || b == 0 ? a : a == 0 ? b : irregular; }

  /// Of `dividend` divided by a small number, or of the remainder.
  int slope_of_small_division(int dividend, int divisor, bool is_remainder) {
    if (dividend % divisor == 0) return gain(is_remainder ? 0 : dividend / divisor);
    const int wanted = period_ * divisor / std::gcd(dividend, divisor);
    if (wanted <= longest_period_ && columns_ >= 8 * wanted) wanted_period_ = std::max(wanted_period_, wanted);
    return irregular;
  }

  int slope_of_division(Id dividend, Id divisor, bool is_remainder) {
    const int slope = slopes_[dividend];
    if (slopes_[divisor] != 0) return irregular;
    if (range_(divisor).low >= std::int64_t{tunings_.cpu_short_row} * std::abs(slope))
      return gain(is_remainder ? slope : 0);
    return small_number(divisor) > 0 ? slope_of_small_division(slope, small_number(divisor), is_remainder) : irregular;
  }

  int slope_of_primitive(const GraphNode& node) {
    const Id left = node.operands.front();
    const Id right = node.operands.back();
    const int a = slopes_[left];
    const int b = slopes_[right];
    switch (node.primitive()) {
      case Primitive::add: return a + b;
      case Primitive::subtract: return a - b;
      case Primitive::negate: return -a;
      case Primitive::multiply: {
        const Id factor = a == 0 ? left : right;
        if (small_number(factor) == 0) return irregular;
        return graph_[factor].op == Op::constant ? (a + b) * small_number(factor)
                                                 : gain((a + b) * small_number(factor));
      }
      default: break;
    }
    if (!is_bounded(left) || !is_bounded(right)) return irregular;
    switch (node.primitive()) {
      case Primitive::less:
      case Primitive::less_equal:
      case Primitive::equal:
      case Primitive::not_equal: return gain(0);
      case Primitive::inside: return b == 0 && range_(right).low >= 0 ? gain(0) : irregular;
      case Primitive::min:
      case Primitive::max: return gain(slope_of_either(a, b));
      case Primitive::divide: return slope_of_division(left, right, false);
      case Primitive::modulo:
      case Primitive::floor_modulo: return slope_of_division(left, right, true);
      case Primitive::shift_right:
        return small_number(right) > 0 ? slope_of_small_division(a, 1 << small_number(right), false) : irregular;
      case Primitive::and_bits: {
        const int mask = small_number(a == 0 ? left : right);
        return mask > 0 && (mask & (mask + 1)) == 0 ? slope_of_small_division(a + b, mask + 1, true) : irregular;
      }
      default: return irregular;
    }
  }

  int slope_of(Id id) {
    const GraphNode& node = graph_[id];
    if (node.op == Op::index) return node.attribute == at_column ? period_ : 0;
    if (node.op == Op::fail) return 0;
    if (node.operands.any([&](Id operand) { return slopes_[operand] == irregular; })) return irregular;
    if (node.operands.all([&](Id operand) { return slopes_[operand] == 0; })) return 0;
    if (!is_index_[id] || (node.type != ScalarType::i64 && node.type != ScalarType::boolean && !is_bounded(id)))
      return irregular;
    switch (node.op) {
      case Op::primitive: return slope_of_primitive(node);
      case Op::convert:
        return node.type != ScalarType::boolean && is_bounded(only_operand(node)) ? slopes_[only_operand(node)]
                                                                                  : irregular;
      case Op::cond: return slope_of_either(slopes_[ChoiceView(node).if_true], slopes_[ChoiceView(node).if_false]);
      case Op::neighbour: {
        const NeighbourView neighbour(node);
        return is_bounded(neighbour.index) && slopes_[neighbour.extent] == 0 ? gain(slopes_[neighbour.index])
                                                                             : irregular;
      }
      case Op::quotient: {
        const QuotientView division(node);
        const bool is_long =
            range_(division.extent).low >= std::int64_t{tunings_.cpu_short_row} * std::abs(slopes_[division.position]);
        return is_long && is_bounded(division.position) && range_(division.position).low >= 0 ? gain(0) : irregular;
      }
      case Op::residue: return slopes_[ResidueView(node).position];
      default: return irregular;
    }
  }

  const Tunings& tunings_;
  const Graph& graph_;
  FunctionRef<Interval(Id)> range_;
  std::int64_t columns_;
  SmallVector<bool> is_index_;  // by node
  int longest_period_;
  int period_ = 0, wanted_period_ = 1;
  SmallVector<std::int16_t> slopes_;
  bool gains_ = false;  // whether the compiler would not have found one of them
};

inline void find_slopes(const NestTraits& traits, const Ids& indices, FunctionRef<Interval(Id)> range,
                        const Sizes& sizes, Findings& findings) {
  if (traits.target.kind == Target::Kind::cpu && !traits.has_loops && sizes.columns > traits.tunings.cpu_short_row)
    SlopeAnalysis(traits, indices, range, sizes.columns).run(findings);
}

}  // namespace weft::inline WEFT_ABI::detail
