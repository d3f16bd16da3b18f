// How far each index of a flat nest reaches from one line of its cells, at the values of one launch.
//
// A line is one value of a chosen coordinate. Each scalar is bounded by a few pieces, each of which is a band around a
// straight line in the line's number, and holds for a range of lines. So shifts, strides, resamplings, clamps, wraps
// and choices all come out as bands, however they are spelt, and what follows data comes out as the whole array.
#pragma once

#include <cmath>

#include "weft/ir/counted_loop.hpp"
#include "weft/schedules/candidate.hpp"

namespace weft::inline WEFT_ABI::detail {

/// For some line n from `first` to `last`, a value may be `slope` n + `ripple` (n mod the period) + anything from `low`
/// to `high`.
struct Band {
  double slope = 0, ripple = 0, low = 0, high = 0, first = 0, last = 0;

  [[nodiscard]] bool is_level() const { return slope == 0 && ripple == 0; }
  [[nodiscard]] bool is_fixed() const { return is_level() && low == high; }
};
using Bands = SmallVector<Band, 2>;

class LineReach {
 public:
  /// The lines are those of `cut`, from its first. If it has no way, the whole launch is one line.
  LineReach(const FlatNest& nest, std::span<const Bits> arguments, const Findings& findings, const Sizes& sizes,
            const Cut& cut)
      : nest_(nest),
        graph_(nest.graph),
        arguments_(arguments),
        findings_(findings),
        sizes_(sizes),
        along_(cut.way != Cut::Way::none ? std::optional(cut.along) : std::nullopt),
        first_row_(static_cast<double>(cut.plane * (cut.along == at_row ? cut.units : 1))),
        has_one_row_(cut.planes != 1 && cut.along == at_column),
        last_(static_cast<double>(!along_                      ? 0
                                  : cut.way == Cut::Way::cells ? cut.units - 1
                                                               : cut.lines - 1)),
        is_batched_(cut.period != 0),
        period_(static_cast<double>(is_batched_        ? cut.period
                                    : along_ == at_row ? sizes.inner_rows
                                                       : 0)) {
    for (Id id = 0; id != graph_.size(); ++id) {
      if (graph_[id].op != Op::loop) continue;
      const LoopView loop(graph_[id]);
      const std::optional<CountedLoop> counted = CountedLoop::over_scalars(graph_, loop);
      if (counted)
        counters_[counted->counter] = {graph_.items(loop.initial)[graph_[counted->counter].attribute], counted->end};
    }
  }

  /// The positions at which an access is made under its guard, unless that is no_id. The bands have no ripple, and do
  /// not fall.
  Bands positions(Id position, Id guard) {
    Bands found;
    const Bands tests = guard == no_id ? level(1, 1) : of(guard);
    for (const Band& band : of(position)) {
      for (const Band& test : tests) {
        const Band smooth = smoothed(band);
        if (test.high >= 1) add(found, restricted(smooth.slope >= 0 ? smooth : with_slope(smooth, 0), test));
      }
    }
    return found;
  }

  /// Adds a band, or widens one that is about the same, or else the one that this widens least.
  void add(Bands& bands, const Band& band, std::size_t most = most_bands) const {
    if (band.first > band.last) return;
    Band* best = nullptr;
    double least = endless;
    for (Band& other : bands) {
      const Band both = joined(other, band);
      const double waste = area(both) - area(other) - area(band);
      if (best == nullptr || waste < least) best = &other, least = waste;
    }
    if (best != nullptr && (least <= 0 || bands.size() == most)) {
      *best = joined(*best, band);
    } else {
      bands.push_back(band);
    }
  }

 private:
  static constexpr std::size_t most_bands = 6;
  /// No index is this large, and sums of smaller ones are exact. A bound past it stands for any value.
  static constexpr double endless = 0x1p50;
  static constexpr double slack = 1e-3;  // It exceeds the rounding of the bands' own arithmetic.

  struct Counter {
    Id begin, end;
  };

  [[nodiscard]] Bands level(double low, double high) const { return {{0, 0, low, high, 0, last_}}; }

  [[nodiscard]] Bands anything(ScalarType type) const {
    if (is_floating(type) || size_of(type) == 8) return level(-endless, endless);
    return level(static_cast<double>(Interval::of(type).low), static_cast<double>(Interval::of(type).high));
  }

  [[nodiscard]] Band smoothed(Band band) const {
    const double most = std::exchange(band.ripple, 0) * (period_ - 1);
    (most < 0 ? band.low : band.high) += most;
    return band;
  }

  [[nodiscard]] Band with_slope(const Band& rough, double slope) const {
    Band band = smoothed(rough);
    const double rest = std::exchange(band.slope, slope) - slope;
    band.low += std::min(rest * band.first, rest * band.last);
    band.high += std::max(rest * band.first, rest * band.last);
    return band;
  }

  [[nodiscard]] double area(const Band& rough) const {
    const Band band = smoothed(rough);
    return (band.last - band.first + 1) * (band.high - band.low + std::max(1.0, std::abs(band.slope)));
  }

  [[nodiscard]] Band joined(Band a, Band b) const {
    if (a.slope != b.slope || a.ripple != b.ripple) {
      const double slope = a.last - a.first >= b.last - b.first ? a.slope : b.slope;
      a = with_slope(a, slope);
      b = with_slope(b, slope);
    }
    return {a.slope,
            a.ripple,
            std::min(a.low, b.low),
            std::max(a.high, b.high),
            std::min(a.first, b.first),
            std::max(a.last, b.last)};
  }

  static Band restricted(Band band, const Band& lines) {
    band.first = std::max(band.first, lines.first);
    band.last = std::min(band.last, lines.last);
    return band;
  }

  static Band scaled(const Band& a, double by) {
    return {a.slope * by, a.ripple * by, (by < 0 ? a.high : a.low) * by, (by < 0 ? a.low : a.high) * by,
            a.first,      a.last};
  }

  static Band sum(const Band& a, const Band& b) {
    return restricted({a.slope + b.slope, a.ripple + b.ripple, a.low + b.low, a.high + b.high, a.first, a.last}, b);
  }

  static Band widened(Band band, double below, double above) {
    band.low -= below;
    band.high += above;
    return band;
  }

  static Band shifted(const Band& band, double by) { return widened(band, -by, by); }

  /// The part of a band in which its value may be at least `bound`.
  [[nodiscard]] Band at_least(Band band, double bound) const {
    const Band smooth = smoothed(band);
    const double gap = bound - smooth.high - slack;
    if (smooth.slope > 0) band.first = std::max(band.first, std::ceil(gap / smooth.slope));
    if (smooth.slope < 0) band.last = std::min(band.last, std::floor(gap / smooth.slope));
    if (smooth.slope == 0 && gap > 0) band.last = -1;
    if (band.is_level()) band.low = std::min(std::max(band.low, bound), band.high);
    return band;
  }

  [[nodiscard]] Band at_most(const Band& band, double bound) const {
    return scaled(at_least(scaled(band, -1), -bound), -1);
  }

  static Band constant(double value, const Band& lines) { return {0, 0, value, value, lines.first, lines.last}; }

  /// The bands of a node, after those that it needs. It keeps its own stack, since a function may be deep.
  const Bands& of(Id root) {
    for (Ids stack{root}; !stack.empty();) {
      const Id id = stack.back();
      const std::size_t waiting = stack.size();
      if (!known_.contains(id)) {
        for (const Id operand : needs(id)) {
          if (!known_.contains(operand)) stack.push_back(operand);
        }
        if (stack.size() != waiting) continue;
        Bands found = checked(graph_[id].type, evaluate(id));
        known_[id] = std::move(found);
      }
      stack.pop_back();
    }
    return known_.at(root);
  }

  [[nodiscard]] Ids needs(Id id) const {
    if (const Counter* const counter = counters_.find(id)) return {counter->begin, counter->end};
    const GraphNode& node = graph_[id];
    if (node.op == Op::quotient || node.op == Op::residue) return {node.operands.begin(), node.operands.begin() + 2};
    const bool has_rule =
        node.op == Op::primitive || node.op == Op::convert || node.op == Op::cond || node.op == Op::neighbour;
    return has_rule && !findings_.has(id, Findings::holds) ? node.operands : Ids();
  }

  /// A value that may wrap may be anything, and a float is rounded.
  [[nodiscard]] Bands checked(ScalarType type, Bands bands) const {
    const Band all = anything(type).front();
    for (Band& band : bands) {
      const Band plain = with_slope(band, 0);
      const double least = type == ScalarType::u64 ? 0 : all.low;
      if (!(plain.low >= least - slack && plain.high <= all.high + slack && plain.low > -endless &&
            plain.high < endless) ||
          is_short_float(type))
        return {all};
      const double error = is_floating(type) ? 0x1p-22 * std::max(-plain.low, plain.high) : 0;
      if (!band.is_fixed() || type != ScalarType::f64) band = widened(band, error, error);
    }
    return bands;
  }

  [[nodiscard]] bool is_bounded(Id id) const {
    return known_.at(id).all([](const Band& band) { return band.low > -endless && band.high < endless; });
  }

  [[nodiscard]] Bands evaluate(Id id) const {
    const GraphNode& node = graph_[id];
    if (findings_.has(id, Findings::holds)) return level(1, 1);
    if (node.op == Op::constant || node.op == Op::argument) {
      const Bits bits = node.op == Op::constant ? node.bits : arguments_[node.attribute];
      const double value =
          is_floating(node.type) ? to_double(node.type, bits) : static_cast<double>(from_bits<std::int64_t>(bits));
      return level(value, value);
    }
    if (node.op == Op::index) return coordinate(static_cast<Coordinate>(node.attribute));
    if (node.op == Op::fail) return level(0, 0);
    const Ids operands = needs(id);
    if (operands.empty() || operands.any([this](Id one) { return is_floating(graph_[one].type) && !is_bounded(one); }))
      return anything(node.type);
    Bands found;
    if (node.op == Op::cond) {
      const ChoiceView choice(node);
      for (const Band& test : known_.at(choice.test)) {
        for (const bool holds : {true, false}) {
          for (const Band& band : known_.at(choice.side(holds))) {
            if (holds ? test.high >= 1 : test.low <= 0) add(found, restricted(band, test));
          }
        }
      }
      return found;
    }
    const Bands unary = level(0, 0);
    for (const Band& a : known_.at(operands.front())) {
      for (const Band& b : operands.size() == 1 ? unary : known_.at(operands.back())) {
        if (a.first > b.last || b.first > a.last) continue;
        const Bands results = apply(node, restricted(a, b), restricted(b, a));
        if (results.empty()) return anything(node.type);
        for (const Band& band : results) add(found, band);
      }
    }
    return found;
  }

  [[nodiscard]] Bands coordinate(Coordinate which) const {
    if (which == at_result && !nest_.is_product()) which = at_row;
    if (which == along_ && is_batched_) return {{0, 1, 0, 0, 0, last_}};
    const double origin = which == at_row ? first_row_ : 0;
    if (which == along_) return {{1, 0, origin, origin, 0, last_}};
    if (which == at_row && has_one_row_) return level(origin, origin);
    if (which == at_batch && is_batched_) return {{1 / period_, -1 / period_, 0, 0, 0, last_}};
    const std::int64_t count = which == at_row      ? sizes_.rows
                               : which == at_column ? sizes_.columns
                               : which == at_segment
                                   ? sizes_.segments
                                   : sizes_.results / std::max<std::int64_t>(sizes_.rows * sizes_.columns, 1);
    return level(0, static_cast<double>(std::max<std::int64_t>(count, 1) - 1));
  }

  /// It gives no band where it knows nothing.
  [[nodiscard]] Bands apply(const GraphNode& node, const Band& a, const Band& b) const {
    switch (node.op) {
      case Op::primitive: return apply_primitive(node, a, b);
      case Op::quotient: return quotient(a, b);
      case Op::residue:
        return is_line(a, b) && period_ <= last_ ? Bands{{0, 1, 0, 0, a.first, a.last}} : remainder(a, b, true);
      case Op::variable: return {joined(a, shifted(b, -1))};
      case Op::neighbour: return neighbour(NeighbourView(node), a, b);
      default: break;
    }
    if (node.type == ScalarType::boolean) return {};
    if (is_floating(node.type) || !is_floating(graph_[only_operand(node)].type)) return {a};
    return {widened(a, 1, with_slope(a, 0).low < 0 ? 1 : 0)};
  }

  [[nodiscard]] Bands apply_primitive(const GraphNode& node, const Band& a, const Band& b) const {
    const bool is_real = is_floating(graph_[node.operands.front()].type);
    const bool is_truth = graph_[node.operands.front()].type == ScalarType::boolean;
    const Band lead = sum(b, scaled(a, -1));
    const Band power = constant(std::exp2(b.low), b);
    const bool is_shift = b.is_fixed() && b.low >= 0 && b.low < 31 && size_of(node.type) >= 4;
    switch (node.primitive()) {
      case Primitive::add: return bounded(a, b, {sum(a, b)});
      case Primitive::subtract: return bounded(a, b, {scaled(lead, -1)});
      case Primitive::negate: return {scaled(a, -1)};
      case Primitive::multiply: return bounded(a, b, {product(a, b)});
      case Primitive::shift_left: return is_shift ? Bands{product(a, power)} : Bands();
      case Primitive::shift_right: return is_shift ? bounded(a, a, {widened(scaled(a, 1 / power.low), 1, 0)}) : Bands();
      case Primitive::divide:
        if (!is_real) return quotient(a, b);
        return b.is_level() && b.low > 0 ? Bands{product(a, {0, 0, 1 / b.high, 1 / b.low, b.first, b.last})} : Bands();
      case Primitive::modulo: return is_real ? Bands() : remainder(a, b, false);
      case Primitive::floor_modulo: return remainder(a, b, true);
      case Primitive::abs: return bounded(a, a, {at_least(a, 0), at_least(scaled(a, -1), 0)});
      case Primitive::floor: return {widened(a, 1, 0)};
      case Primitive::ceil:
      case Primitive::trunc:
      case Primitive::round:
      case Primitive::rint: return {widened(a, 1, 1)};
      case Primitive::min: return extreme(node, a, b, 1);
      case Primitive::max: return extreme(node, a, b, -1);
      case Primitive::less: return is_real ? Bands() : bounded(a, b, is_within(lead, 1, 4 * endless));
      case Primitive::less_equal: return is_real ? Bands() : bounded(a, b, is_within(lead, 0, 4 * endless));
      case Primitive::equal: return is_real ? Bands() : bounded(a, b, is_within(lead, 0, 0));
      case Primitive::not_equal: return is_real ? Bands() : bounded(a, b, negated(is_within(lead, 0, 0)));
      case Primitive::inside: return b.is_fixed() && b.low >= 0 ? bounded(a, b, is_within(a, 0, b.low - 1)) : Bands();
      case Primitive::and_bits: return is_truth ? extreme(node, a, b, 1) : Bands();
      case Primitive::or_bits: return is_truth ? extreme(node, a, b, -1) : Bands();
      case Primitive::not_bits: return is_truth ? negated({a}) : Bands();
      default: return {};
    }
  }

  /// `result`, if both operands have true bounds.
  static Bands bounded(const Band& a, const Band& b, Bands result) {
    return std::min(a.low, b.low) > -endless && std::max(a.high, b.high) < endless ? std::move(result) : Bands();
  }

  static Bands negated(Bands tests) {
    for (Band& test : tests) test = shifted(scaled(test, -1), 1);
    return tests;
  }

  [[nodiscard]] Bands is_within(const Band& a, double least, double most) const {
    return {constant(1, at_most(at_least(a, least), most)), constant(0, at_most(a, least - 1)),
            constant(0, at_least(a, most + 1))};
  }

  [[nodiscard]] Band product(const Band& a, const Band& b) const {
    if (b.is_fixed() || a.is_fixed()) return b.is_fixed() ? scaled(a, b.low) : scaled(b, a.low);
    const Band& moving = a.is_level() ? b : a;
    const Band factor = with_slope(a.is_level() ? a : b, 0);
    return joined(scaled(moving, factor.low), scaled(moving, factor.high));
  }

  /// The lesser of two, or with a `sign` of -1 the greater.
  [[nodiscard]] Bands extreme(const GraphNode& node, const Band& one, const Band& other, double sign) const {
    if (node.type == ScalarType::u64 && bounded(one, other, {one}).empty()) return {};
    const Band a = scaled(one, sign);
    const Band b = scaled(other, sign);
    if (a.is_level() && b.is_level())
      return {scaled({0, 0, std::min(a.low, b.low), std::min(a.high, b.high), a.first, a.last}, sign)};
    const Band lead = sum(b, scaled(a, -1));
    return bounded(one, other, {restricted(one, at_least(lead, 0)), restricted(other, at_most(lead, 0))});
  }

  /// Whether a dividend is the line's number, and the divisor the period.
  [[nodiscard]] bool is_line(const Band& a, const Band& b) const {
    return a.slope == 1 && a.ripple == 0 && a.low == 0 && a.high == 0 && b.is_fixed() && b.low == period_ &&
           period_ > 0;
  }

  [[nodiscard]] Bands quotient(const Band& a, const Band& b) const {
    if (!b.is_fixed() || b.low < 1) return {};
    const Band plain = with_slope(a, 0);
    const double error = a.is_level() ? 0 : slack;
    const Band whole{0,
                     0,
                     std::trunc(std::ceil(plain.low - error) / b.low),
                     std::trunc(std::floor(plain.high + error) / b.low),
                     a.first,
                     a.last};
    if (a.is_level() || whole.is_fixed()) return bounded(a, b, {whole});
    if (is_line(a, b)) return {{1 / period_, -1 / period_, 0, 0, a.first, a.last}};
    return {scaled(widened(a, b.low - 1, with_slope(a, 0).low < 0 ? b.low - 1 : 0), 1 / b.low)};
  }

  [[nodiscard]] Bands remainder(const Band& a, const Band& b, bool is_floored) const {
    if (!b.is_fixed() || b.low < 1) return {};
    const Band plain = with_slope(a, 0);
    const double from = std::floor((plain.low - slack) / b.low);
    const double to = std::floor((plain.high + slack) / b.low);
    if (plain.low < -slack && !is_floored) return {{0, 0, 1 - b.low, b.low - 1, a.first, a.last}};
    if (to - from > 3 || bounded(a, b, {a}).empty()) return {{0, 0, 0, b.low - 1, a.first, a.last}};
    Bands turns;
    for (int turn = 0; turn <= static_cast<int>(to - from); ++turn)
      turns.push_back(at_most(at_least(shifted(a, -(from + turn) * b.low), 0), b.low - 1));
    return turns;
  }

  [[nodiscard]] Bands neighbour(const NeighbourView& view, const Band& index, const Band& extent) const {
    const Band moved = shifted(index, static_cast<double>(view.offset));
    if (view.edge == Edge::none) return bounded(index, index, {moved});
    if (view.edge == Edge::wrap) return remainder(moved, extent, true);
    if (!extent.is_fixed() || extent.low < 1) return {};
    const double end = extent.low - 1;
    const Band plain = with_slope(index, 0);
    const double far = std::abs(static_cast<double>(view.offset));
    if (plain.low < -slack || plain.high > end + slack) return {{0, 0, 0, end, index.first, index.last}};
    // From within the axis, neither a clamp nor a mirror leads further than the offset.
    const bool is_mirror = view.edge == Edge::mirror;
    const Band near = widened(index, is_mirror || view.offset < 0 ? far : 0, is_mirror || view.offset > 0 ? far : 0);
    return {at_most(at_least(near, 0), end)};
  }

  const FlatNest& nest_;
  const Graph& graph_;
  std::span<const Bits> arguments_;
  const Findings& findings_;
  Sizes sizes_;
  std::optional<Coordinate> along_;
  double first_row_;  // of a plane
  bool has_one_row_;
  double last_;
  bool is_batched_;
  double period_;  // It is 0 if there is none.
  KeyMap<Counter> counters_;
  KeyMap<Bands> known_;
};

}  // namespace weft::inline WEFT_ABI::detail
