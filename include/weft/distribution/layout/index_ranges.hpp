// Which values an index takes over the cells of a box. This is how a rank learns which part of an array it reads.
#pragma once

#include <algorithm>
#include <optional>

#include "weft/distribution/rules/function.hpp"
#include "weft/ir/intervals.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

struct IndexRange {
  /// `slope` times the cell's index on `axis`, plus `offset`.
  struct Linear {
    std::size_t axis;
    std::int64_t slope, offset;
  };

  /// The index is the cell's own on `axis`, plus `offset`, modulo `period`.
  struct Cyclic {
    std::size_t axis;
    std::int64_t offset, period;
  };

  std::optional<Span> span = {};      // All its values are in it.
  std::optional<Linear> linear = {};  // with a slope of 0 if it has one value
  std::optional<Cyclic> cyclic = {};
  AxisSet axes = 0;  // of the cell, on which it depends
  bool reads_data = false;
  bool needs_function = false;  // It depends on a scalar loop or an operand, so it cannot be computed ahead.

  [[nodiscard]] std::optional<std::int64_t> point() const {
    return span && span->size() == 1 ? std::optional(span->begin) : std::nullopt;
  }
  [[nodiscard]] bool is_shift() const { return linear && linear->slope == 1; }
};

class IndexRanges {
 public:
  /// Analyses what `roots` need, over the cells of `box`, which is not empty.
  IndexRanges(const Function& function, const Ids& roots, const Box& box)
      : function_(function), graph_(function.graph), box_(box) {
    for (const Id id : function.nodes_under(roots)) {
      IndexRange range = analyse(id);
      ranges_[id] = range;
    }
  }

  const IndexRange& operator[](Id id) const { return ranges_.at(id); }

  /// The index on one axis of a site's array.
  [[nodiscard]] IndexRange at(const Function::Site& site, std::size_t axis) const {
    return site.op == Op::read ? (*this)[site.indices[axis]] : own_index(axis);
  }

 private:
  using Wide = __int128_t;

  /// No number that the analysis keeps is larger, so that a sum of a few cannot overflow.
  static constexpr std::int64_t limit = std::int64_t{1} << 60;

  static bool fits(Wide value) { return -limit <= value && value <= limit; }

  static IndexRange between(Wide a, Wide b) {
    if (!fits(a) || !fits(b)) return {};
    IndexRange range{Span{static_cast<std::int64_t>(std::min(a, b)), static_cast<std::int64_t>(std::max(a, b)) + 1}};
    if (a == b) range.linear = {0, 0, range.span->begin};
    return range;
  }

  static IndexRange number(ScalarType type, Bits bits) {
    if (is_floating(type)) return {};
    const Wide value = is_signed(type) ? Wide{static_cast<std::int64_t>(bits)} : Wide{bits};
    return between(value, value);
  }

  [[nodiscard]] IndexRange own_index(std::size_t axis) const {
    return {box_.spans[axis], IndexRange::Linear{axis, 1, 0}, {}, AxisSet{1} << axis};
  }

  /// `a` times `factor`, plus `term`.
  static IndexRange affine(const IndexRange& a, Wide factor, Wide term) {
    if (!a.span) return {};
    IndexRange range = between(a.span->begin * factor + term, (a.span->end - 1) * factor + term);
    if (!range.span || !a.linear) return range;
    const Wide slope = a.linear->slope * factor;
    const Wide offset = a.linear->offset * factor + term;
    if (fits(slope) && fits(offset))
      range.linear = {a.linear->axis, static_cast<std::int64_t>(slope), static_cast<std::int64_t>(offset)};
    return range;
  }

  /// Whether it has one value wherever the box lies. A box that is one cell wide does not make its index so.
  static bool is_fixed(const IndexRange& a) { return a.point() && (!a.linear || a.linear->slope == 0); }

  static IndexRange wrapped(const IndexRange& a, std::int64_t period) {
    const bool is_within_period =
        a.span && floor_quotient(a.span->begin, period) == floor_quotient(a.span->end - 1, period);
    IndexRange range =
        is_within_period ? affine(a, 1, -floor_quotient(a.span->begin, period) * period) : between(0, period - 1);
    if (a.is_shift()) range.cyclic = {a.linear->axis, a.linear->offset, period};
    return range;
  }

  static IndexRange neighbour(const IndexRange& moved, Edge edge, std::optional<std::int64_t> extent) {
    if (edge == Edge::none) return moved;
    if (!extent || *extent <= 0) return {};
    if (edge == Edge::wrap) return wrapped(moved, *extent);
    const std::int64_t last = *extent - 1;
    if (!moved.span) return between(0, last);
    if (Span{0, *extent}.contains(*moved.span)) return moved;
    const std::int64_t low = moved.span->begin;
    const std::int64_t high = moved.span->end - 1;
    if (edge == Edge::clamp)
      return between(std::clamp<std::int64_t>(low, 0, last), std::clamp<std::int64_t>(high, 0, last));
    if (low < -last || high > 2 * last) return between(0, last);
    const std::int64_t a = resolve_edge(edge, low, *extent);
    const std::int64_t b = resolve_edge(edge, high, *extent);
    return between(low <= 0 && high >= 0 ? 0 : std::min(a, b), low <= last && high >= last ? last : std::max(a, b));
  }

  [[nodiscard]] IndexRange primitive(const GraphNode& node) const {
    const ScalarType type = graph_[node.operands.front()].type;
    const IndexRange& a = (*this)[node.operands.front()];
    const IndexRange& b = (*this)[node.operands.back()];
    if (is_floating(type)) return {};
    if (is_fixed(a) && is_fixed(b))
      return number(node.type, apply_primitive(node.primitive(), type, to_bits(*a.point()), to_bits(*b.point())));
    const std::int64_t right = is_fixed(b) ? *b.point() : -1;
    const Primitive which = node.primitive();
    // These keep the relation to the cell's own index.
    if (which == Primitive::negate) return affine(a, -1, 0);
    if (which == Primitive::add && (is_fixed(a) || is_fixed(b)))
      return is_fixed(b) ? affine(a, 1, *b.point()) : affine(b, 1, *a.point());
    if (which == Primitive::subtract && (is_fixed(a) || is_fixed(b)))
      return is_fixed(b) ? affine(a, 1, -Wide{*b.point()}) : affine(b, -1, *a.point());
    if (which == Primitive::multiply && (is_fixed(a) || is_fixed(b)))
      return is_fixed(b) ? affine(a, *b.point(), 0) : affine(b, *a.point(), 0);
    if (right > 0 && (which == Primitive::floor_modulo || (which == Primitive::modulo && a.span && a.span->begin >= 0)))
      return wrapped(a, right);
    if (!a.span || !b.span) return {};
    const Interval left{a.span->begin, a.span->end - 1};
    const Interval other{b.span->begin, b.span->end - 1};
    if (which == Primitive::min || which == Primitive::max) {
      if (left.high <= other.low) return which == Primitive::min ? a : b;
      if (other.high <= left.low) return which == Primitive::min ? b : a;
    }
    const std::optional<Interval> range = interval_of(which, type, left, other);
    return range ? between(range->low, range->high) : IndexRange{};
  }

  [[nodiscard]] IndexRange values_of(const GraphNode& node) const {
    switch (node.op) {
      case Op::primitive: return primitive(node);
      case Op::convert: return (*this)[only_operand(node)];
      case Op::neighbour: {
        const NeighbourView view(node);
        return neighbour(affine((*this)[view.index], 1, view.offset), view.edge, (*this)[view.extent].point());
      }
      case Op::cond: {
        const ChoiceView cond(node);
        if (const std::optional<std::int64_t> test = (*this)[cond.test].point()) return (*this)[cond.side(*test != 0)];
        const std::optional<Span>& a = (*this)[cond.if_true].span;
        const std::optional<Span>& b = (*this)[cond.if_false].span;
        return a && b ? between(a->hull(*b).begin, a->hull(*b).end - 1) : IndexRange{};
      }
      default: return {};
    }
  }

  /// Arithmetic that may have wrapped around in its type says nothing.
  static bool is_representable(const IndexRange& range, ScalarType type) {
    if (is_floating(type) || !range.span) return false;
    const Wide lowest = static_cast<std::int64_t>(lowest_of(type));
    return lowest <= range.span->begin && range.span->end - 1 <= Wide{highest_of(type)};
  }

  [[nodiscard]] IndexRange analyse(Id id) const {
    const GraphNode& node = graph_[id];
    if (const Bits* const bits = function_.number(id)) return number(node.type, *bits);
    if (node.op == Op::constant) return number(node.type, node.bits);
    if (node.op == Op::index) return own_index(node.attribute);
    if (is_array(node.op)) return {};
    if (node.op == Op::state || node.op == Op::operand || function_.is_parameter(id)) return {.needs_function = true};
    IndexRange range = values_of(node);
    if (!is_representable(range, node.type)) range = {};
    range.reads_data = is_array_access(node.op);
    if (node.op == Op::element || node.op == Op::flat_element) range.axes = first_axes(box_.spans.size());
    for (const Id operand : node.operands) {
      const IndexRange& part = (*this)[operand];
      range.axes |= part.axes;
      range.reads_data = range.reads_data || part.reads_data;
      range.needs_function = range.needs_function || part.needs_function;
    }
    return range;
  }

  const Function& function_;
  const Graph& graph_;
  Box box_;
  KeyMap<IndexRange> ranges_;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
