// Lowers a map for the pieces of a row within which its indices are linear (schedules/slope_analysis.hpp).
//
// The first cell of a piece is evaluated as any other would be. That gives each linear node its base, and says how far
// the nearest cut is. The loop over the piece then has only the irregular nodes left, and no checks that the cuts
// settle.
#pragma once

#include "weft/schedules/cpu/map.hpp"
#include "weft/schedules/slope_analysis.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

class LinearPiece : ScalarLowering {
 public:
  LinearPiece(const KernelContext& context, const Ids& roots)
      : ScalarLowering(context, roots), slopes_(context.findings.slopes) {}

  /// Starts a piece at `first`, and gives how many periods it may last, which is at least one and at most `length`.
  Value begin(const Point& first, Value length) {
    point_ = first;
    values_.assign(placement_.instances().size(), {});
    predicates_.assign(regions_.size(), {});
    for (const Id id : regions_[0]) {
      const Instance& instance = placement_.instances()[id];
      const GraphNode& node = graph_[instance.node];
      if (context_.findings.has(instance.node, Findings::holds)) {
        values_[id] = b_.truth(true);
      } else {
        values_[id] =
            node.op == Op::fail && !is_settled(instance.scope) ? b_.truth(false) : emit_with_range(id, instance);
        if (slopes_[instance.node] != Findings::irregular && node.op != Op::fail) length = cut(id, instance, length);
      }
    }
    bases_ = values_;
    return length;
  }

  /// The function's results, `periods` after the first cell.
  Values at(Value periods) {
    predicates_.assign(regions_.size(), {});
    for (const Id id : regions_[0]) {
      const Instance& instance = placement_.instances()[id];
      const GraphNode& node = graph_[instance.node];
      const int slope = slopes_[instance.node];
      if (context_.findings.has(instance.node, Findings::spans_piece)) {
        // A load under a test would branch in each iteration. Where its value is not used, it reads the start of the
        // array.
        const LoadView load({node, instance.operands});
        const Value first = b_.select(bases_[load.guard], bases_[load.position], 0);
        values_[id] = b_.load(context_.inputs[load.input], first + periods * slope_at(load.position));
      } else if (slope == Findings::irregular && is_settled_check(instance, node)) {
        values_[id] = values_[ChoiceView({node, instance.operands}).if_true];
      } else if (slope == Findings::irregular || (node.op == Op::fail && !is_settled(instance.scope))) {
        values_[id] = emit_with_range(id, instance);
      } else if (slope != 0) {
        values_[id] = bases_[id] + b_.convert(node.type, periods * slope);
      }
    }
    Values results;
    for (const Id result : placement_.results()) results.push_back(values_[result]);
    return results;
  }

 private:
  /// An index within the piece, as an i64.
  struct Line {
    Value base;
    std::int64_t slope;

    [[nodiscard]] Line operator-(const Line& other) const { return {base - other.base, slope - other.slope}; }
    [[nodiscard]] Line operator+(std::int64_t offset) const { return {base + offset, slope}; }
  };

  [[nodiscard]] int slope_at(Id instance) const { return slopes_[placement_.instances()[instance].node]; }
  Line line(Id instance) { return {b_.index(values_[instance]), slope_at(instance)}; }

  /// Whether a scope is reached by all the cells of a piece or by none.
  [[nodiscard]] bool is_settled(Id scope) const {
    for (; placement_.is_side(scope); scope = placement_.scopes()[scope].parent) {
      if (slope_at(guards_[scope]) != 0) return false;
    }
    return true;
  }

  /// Whether a node checks a float, by a test that the first cell has made for all. If that failed, no result is used.
  [[nodiscard]] bool is_settled_check(const Instance& instance, const GraphNode& node) const {
    return node.op == Op::cond && is_floating(node.type) && slopes_[ChoiceView(node).test] == 0 &&
           is_settled(instance.scope) && always_fails(graph_, ChoiceView(node).if_false);
  }

  /// Shortens `length` so that `index` stays negative, or stays at or above zero.
  Value keep_sign(const Line& index, Value length) {
    if (index.slope == 0) return length;
    const Value last = index.slope > 0 ? -1 - index.base : index.base;
    return b_.select(last >= 0, min(length, last / std::abs(index.slope) + 1), length);
  }

  /// Shortens it so that `index`, which is from 0 up to `end`, stays there.
  Value keep_within(const Line& index, Value end, Value length) {
    return keep_sign(index.slope > 0 ? index - Line{end, 0} : index, length);
  }

  Value one_cell_if(Value test, Value length) { return b_.select(test, 1, length); }

  /// Shortens it so that the node of this instance keeps to its slope.
  Value cut(Id id, const Instance& instance, Value length) {
    const GraphNode& node = graph_[instance.node];
    if (instance.operands.all([&](Id operand) { return slope_at(operand) == 0; })) return length;
    if (is_interior(instance.node) || is_interior_test(node)) return length;
    const Operands operands(node, instance.operands);
    switch (node.op) {
      case Op::primitive:
        return cut_primitive(node.primitive(), line(id), line(instance.operands.front()),
                             line(instance.operands.back()), length);
      case Op::cond: {
        const ChoiceView cond(operands);
        if (slope_at(cond.if_true) == slope_at(cond.if_false)) return length;
        return one_cell_if(slope_at(cond.if_true) == 0 ? values_[cond.test] : ~values_[cond.test], length);
      }
      case Op::neighbour: {
        const NeighbourView neighbour(operands);
        if (neighbour.edge == Edge::none) return length;
        const Line moved = line(neighbour.index) + neighbour.offset;
        return one_cell_if(~within(moved.base, values_[neighbour.extent]),
                           keep_within(moved, values_[neighbour.extent], length));
      }
      case Op::quotient: {
        const QuotientView division(operands);
        const Value extent = values_[division.extent];
        return keep_within(line(division.position) - Line{values_[id] * extent, 0}, extent, length);
      }
      default: return length;
    }
  }

  Value cut_primitive(Primitive primitive, const Line& result, const Line& a, const Line& b, Value length) {
    switch (primitive) {
      case Primitive::less: return keep_sign(a - b, length);
      case Primitive::less_equal: return keep_sign(b - a, length);
      case Primitive::equal:
      case Primitive::not_equal: return keep_sign(a - b, keep_sign(b - a, length));
      case Primitive::inside: return keep_sign(a, keep_sign(a - b, length));
      case Primitive::min:
      case Primitive::max: {
        if (a.slope == b.slope) return length;
        const Line& moving = a.slope != 0 ? a : b;
        const Line& still = a.slope != 0 ? b : a;
        const Line lead = primitive == Primitive::min ? still - moving : moving - still;
        return one_cell_if(lead.base < 0, keep_sign(lead, length));
      }
      case Primitive::floor_modulo: return keep_within(result, b.base, length);
      case Primitive::divide:
      case Primitive::modulo: {
        // Truncation turns at zero. A quotient that moves, or a remainder that does not, has no other cut.
        length = keep_sign(a, length);
        if ((primitive == Primitive::divide) == (result.slope != 0)) return length;
        const Value rest = primitive == Primitive::divide ? a.base - result.base * b.base : result.base;
        return keep_within({b_.select(a.base < 0, rest + (b.base - 1), rest), a.slope}, b.base, length);
      }
      default: return length;
    }
  }

  const SmallVector<std::int16_t>& slopes_;
  Values bases_;  // by instance
};

/// Gives the values at each cell of a period, from the number of periods since the start of a piece.
using PeriodAt = FunctionRef<SmallVector<Values>(Value)>;

/// Calls `piece` with the number of periods in each piece of a row, from a cell on. No stencil may reach the row's ends
/// from there. Returns the column after the last whole period before `to`.
inline Value for_each_piece(Emitter& k, const Ids& roots, Cell from, Value to,
                            FunctionRef<void(Value, PeriodAt)> piece) {
  Builder& b = k.b;
  const int period = k.findings.period;
  SmallVector<std::shared_ptr<LinearPiece>> phases;
  while (std::cmp_not_equal(phases.size(), period))
    phases.push_back(share<LinearPiece>(new LinearPiece(k.context(), roots)));
  const Variable next = b.variable(from.column);
  b.loop([&] {
    const Value column = b.get(next);
    Value length = (to - column) / period;
    b.leave_if(length <= 0);
    for (int phase = 0; phase != period; ++phase) {
      Point first = k.point({from.row, column + phase}, false);
      first.clear_of_row_ends = true;
      length = phases[static_cast<std::size_t>(phase)]->begin(first, length);
    }
    piece(length, [&](Value periods) {
      SmallVector<Values> cells;
      for (const std::shared_ptr<LinearPiece>& phase : phases) cells.push_back(phase->at(periods));
      return cells;
    });
    b.set(next, column + length * period);
  });
  return b.get(next);
}

inline Value write_pieces(Emitter& k, Value row, Value from, Value to) {
  Ids roots = k.nest.element;
  roots.push_back(k.traits.store_position());
  return for_each_piece(k, roots, {row, from}, to, [&](Value length, PeriodAt cells_at) {
    const auto write = [&](Value periods) {
      const SmallVector<Values> cells = cells_at(periods);
      // The stores of a period are interleaved only if they are seen to be neighbours.
      const int slope = k.findings.slopes[k.traits.store_position()];
      const bool is_dense = k.nest.as<MapPattern>() != nullptr && slope == k.findings.period;
      for (std::size_t phase = 0; phase != cells.size(); ++phase) {
        const Value position = is_dense ? cells.front().back() + static_cast<std::int64_t>(phase) : cells[phase].back();
        k.store_at(position, {cells[phase].begin(), cells[phase].end() - 1});
      }
    };
    k.b.for_range(0, length, 1, write, LoopHint::independent);
  });
}

/// Stores the cells of a row from `from` up to `to`: in pieces, but for the few at either end that are left over.
inline void write_in_pieces(Emitter& k, Value row, Value from, Value to) {
  const bool has_ends = k.traits.neighbours.any([&](Id id) { return k.traits.moves_along_row(id); });
  const std::int64_t margin = has_ends ? k.traits.margin : 0;
  const Value begin = has_ends ? min(max(from, margin), to) : from;
  const Value end = write_pieces(k, row, begin, has_ends ? min(to, k.columns - margin) : to);
  if (!has_ends && k.findings.period == 1) return;
  k.b.for_range(from, to - (end - begin), 1, [&](Value n) {
    const Cell cell{row, k.b.select(n < begin, n, n + (end - begin))};
    k.write(cell, k.element(cell));
  });
}

struct PiecewiseMap : Map {
  static bool applies(const Problem& problem) { return !problem.findings.slopes.empty(); }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    return build_from(traits, findings, write_in_pieces);
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
