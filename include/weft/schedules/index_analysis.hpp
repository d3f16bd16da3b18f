// What the values of one launch prove about its index arithmetic.
//
// Host numbers are arguments, so `xs(i + 1)` cannot be proven safe, or aligned, from the kernel's text. Instead each
// launch evaluates the index arithmetic once over ranges. Its findings select a variant of the kernel in which the
// checks that must hold are gone and the loads that are contiguous and aligned are vectors.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory_resource>
#include <unordered_map>
#include <vector>

#include "weft/schedules/launch.hpp"
#include "weft/schedules/traits.hpp"

namespace weft::inline WEFT_ABI::detail {

class Facts {
 public:
  explicit Facts(const WorkTraits& traits) : traits_(traits), work_(traits.work), graph_(work_.graph) {
    Ids roots{work_.position, work_.cell_outputs != 0 ? work_.cell_position : work_.position};
    for (Id id = 0; id != graph_.size(); ++id) {
      const GraphNode& node = graph_[id];
      by_row_.push_back(work_.is_coordinate(id, at_row) || std::any_of(node.operands.begin(), node.operands.end(),
                                                                       [&](Id operand) { return by_row_[operand]; }));
      if (node.op == Op::loop) find_counter(node, roots);
      if (node.op == Op::cond && graph_[node.operands[2]].effects) tests_.push_back(node.operands[0]);
      if (node.op != Op::load) continue;
      tests_.push_back(node.operands[1]);
      roots.push_back(node.operands[0]);
      if (node.open && node.loops.empty() && !node.effects) streams_.push_back(id);
    }
    roots.insert(roots.end(), tests_.begin(), tests_.end());
    slice_ = graph_.reachable(roots, [this](Id id) { return !is_modelled(graph_[id]); });
    std::stable_sort(slice_.begin(), slice_.end(),
                     [this](Id a, Id b) { return graph_[a].loops.size() < graph_[b].loops.size(); });
  }

  /// Fills in the findings and the width of `variant`. Vector accesses are sought only if `vectors`.
  Sizes analyse(const Call& call, bool vectors, Variant& variant) const {
    const auto size = [&](Id id) { return work_.size(id, call.arguments); };
    Sizes sizes{size(work_.rows), size(work_.columns), size(work_.results), size(work_.segments), false};
    if (work_.whole) sizes.rows /= sizes.columns;
    std::array<std::byte, 4 << 10> stack;
    std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
    std::pmr::vector<Fact> facts(graph_.size(), &arena);
    for (const Id id : slice_) facts[id] = evaluate(id, call, sizes, facts);

    variant.findings.assign(graph_.size(), Variant::nothing);
    for (const Id test : tests_) {
      if (facts[test].low == 1) variant.findings[test] = Variant::holds;
    }
    int along = 0;
    int across = 0;
    int own = 0;
    // A map turns its transposed loads in a tile, if the array is not too thin for one.
    int room = work_.pattern == Pattern::map && std::min(sizes.rows, sizes.columns) >= 16 && traits_.neighbours.empty()
                   ? tuning::transposed_bytes
                   : 0;
    bool transposes = false;
    for (const Id load : streams_) {
      const Fact& position = facts[graph_[load].operands[0]];
      const bool contiguous = position.stride == 1 || position.stride == -1;
      along += contiguous ? 1 : 0;
      own += position.stride != 0 && by_row_[load] ? 1 : 0;
      if (position.stride == 0 || contiguous || position.row_stride != 1) continue;
      ++across;
      if ((room -= size_of(graph_[load].type)) < 0) continue;
      variant.findings[load] = Variant::transposed;
      transposes = true;
    }
    sizes.column_major = across > 0 && across >= along;
    sizes.all_pairs = along > 0 && own == 0;
    sizes.rounds = call.rounds;
    const bool whole_runs = work_.pattern != Pattern::rows || sizes.columns % traits_.width == 0;
    if (vectors && traits_.width > 1 && whole_runs && !transposes) find_vectors(call, facts, along > 0, variant);
    return sizes;
  }

 private:
  using Exact = __int128_t;
  static constexpr std::int64_t unknown = std::numeric_limits<std::int64_t>::min();

  /// A run is `width` columns from a multiple of `width`. Strides and phases hold clear of a stencil's edges.
  struct Fact {
    std::int64_t low = unknown, high = std::numeric_limits<std::int64_t>::max();
    std::int64_t stride = unknown;      // from column to column within a run
    std::int64_t row_stride = unknown;  // from row to row, mostly
    std::int64_t phase = unknown;       // the value at the start of a run, modulo the width

    [[nodiscard]] bool fixed() const { return low == high; }
  };

  static bool is_modelled(const GraphNode& node) {
    return is_scalar(node.op) && !is_floating(node.type) && node.op != Op::load && node.op != Op::fail;
  }

  /// Notes a variable that counts up from 0 while it is below a bound: in the body it is within that bound.
  void find_counter(const GraphNode& loop, Ids& roots) {
    const GraphNode& test = graph_[loop.operands[slot::test]];
    if (!test.is(Primitive::less) || graph_[test.operands[1]].depends_on(loop.operands[slot::state])) return;
    const Id counter = test.operands[0];
    if (graph_[counter].op != Op::variable || graph_[counter].operands[0] != loop.operands[slot::state]) return;
    const GraphNode& next = graph_[graph_[loop.operands[slot::next]].operands[graph_[counter].attribute]];
    const auto adds_one = [&](std::size_t k) {
      return next.operands[k] == counter && graph_.is_constant(next.operands[1 - k], 1);
    };
    if (graph_.is_constant(graph_[loop.operands[slot::initial]].operands[graph_[counter].attribute], 0) &&
        next.is(Primitive::add) && (adds_one(0) || adds_one(1))) {
      bounds_[counter] = test.operands[1];
      roots.push_back(test.operands[1]);
    }
  }

  /// Variant::rising or falling if a run of `position` is one aligned vector of the array at `address`.
  [[nodiscard]] int direction(const Fact& position, Bits address, ScalarType type) const {
    if (position.phase == unknown || (position.stride != 1 && position.stride != -1)) return Variant::nothing;
    const auto first = static_cast<Bits>(position.stride == 1 ? position.phase : position.phase + 1);
    if ((address + first * static_cast<Bits>(size_of(type))) % static_cast<Bits>(traits_.width * size_of(type)) != 0)
      return Variant::nothing;
    return position.stride == 1 ? Variant::rising : Variant::falling;
  }

  void find_vectors(const Call& call, std::span<const Fact> facts, bool any_contiguous, Variant& variant) const {
    const std::size_t first_cell = work_.outputs.size() - work_.cell_outputs;
    const Id place = work_.cell_outputs != 0 ? work_.cell_position : work_.position;
    int store = Variant::rising | Variant::falling;
    for (std::size_t k = work_.cell_outputs != 0 ? first_cell : 0; k != work_.outputs.size(); ++k)
      store &= direction(facts[place], call.outputs[k], work_.outputs[k]);
    if (work_.pattern == Pattern::map && store == 0) return;
    bool any = false;
    for (const Id id : streams_) {
      const GraphNode& load = graph_[id];
      const int found = facts[load.operands[1]].low == 1
                            ? direction(facts[load.operands[0]], call.inputs[load.attribute], load.type)
                            : 0;
      variant.findings[id] = static_cast<char>(variant.findings[id] | found);
      any = any || found != 0;
    }
    // Misaligned loads coalesce best one element a thread.
    if (!any && (any_contiguous || work_.pattern != Pattern::map)) return;
    variant.width = traits_.width;
    variant.findings[place] = static_cast<char>(variant.findings[place] | store << 2);
  }

  static Fact anything(ScalarType type) {
    if (is_floating(type) || size_of(type) == 8) return {};
    return {static_cast<std::int64_t>(lowest_of(type)), static_cast<std::int64_t>(highest_of(type))};
  }

  /// What is known of a result, unless it may wrap.
  [[nodiscard]] Fact fitted(ScalarType type, Exact low, Exact high, Exact stride = unknown, Exact row_stride = unknown,
                            Exact phase = unknown) const {
    const Fact limits = anything(type);
    if (low < (type == ScalarType::u64 ? 0 : limits.low) || high > limits.high) return limits;
    const auto narrow = [](Exact value) {
      return value > -max_stride && value < max_stride ? static_cast<std::int64_t>(value) : unknown;
    };
    Fact fact{static_cast<std::int64_t>(low), static_cast<std::int64_t>(high), narrow(stride), narrow(row_stride),
              narrow(phase)};
    if (fact.fixed() && (fact.stride == 0 || fact.stride == unknown)) fact.phase = fact.low & (traits_.width - 1);
    if (fact.phase != unknown) fact.phase &= traits_.width - 1;
    return fact;
  }
  static constexpr Exact max_stride = Exact{1} << 60;

  static Exact sum(std::int64_t a, std::int64_t b, int sign) {
    return a == unknown || b == unknown ? unknown : a + Exact{b} * sign;
  }

  [[nodiscard]] Fact multiply(ScalarType type, const Fact& a, const Fact& b) const {
    const auto [low, high] =
        std::minmax({Exact{a.low} * b.low, Exact{a.low} * b.high, Exact{a.high} * b.low, Exact{a.high} * b.high});
    const auto slope = [&](std::int64_t Fact::*of) -> Exact {
      if (a.*of == unknown || b.*of == unknown) return unknown;
      if (a.*of == 0 && (a.fixed() || b.*of == 0)) return Exact{a.low} * b.*of;
      return b.*of == 0 && b.fixed() ? Exact{b.low} * a.*of : unknown;
    };
    const std::int64_t phase = a.phase == 0 || b.phase == 0               ? 0
                               : a.phase == unknown || b.phase == unknown ? unknown
                                                                          : a.phase * b.phase;
    return fitted(type, low, high, slope(&Fact::stride), slope(&Fact::row_stride), phase);
  }

  [[nodiscard]] Fact evaluate_primitive(const GraphNode& node, const Fact& a, const Fact& b) const {
    const ScalarType type = graph_[node.operands[0]].type;
    if (is_floating(type) || (type == ScalarType::u64 && (a.low < 0 || b.low < 0))) return anything(node.type);
    const Exact stride = a.stride == 0 && b.stride == 0 ? 0 : unknown;
    const auto range = [&](Exact low, Exact high) { return fitted(node.type, low, high, stride); };
    const auto truth = [&](bool always) { return range(always ? 1 : 0, 1); };
    switch (node.primitive()) {
      case Primitive::add:
        return fitted(type, Exact{a.low} + b.low, Exact{a.high} + b.high, sum(a.stride, b.stride, 1),
                      sum(a.row_stride, b.row_stride, 1), sum(a.phase, b.phase, 1));
      case Primitive::subtract:
        return fitted(type, Exact{a.low} - b.high, Exact{a.high} - b.low, sum(a.stride, b.stride, -1),
                      sum(a.row_stride, b.row_stride, -1), sum(a.phase, b.phase, -1));
      case Primitive::multiply: return multiply(type, a, b);
      case Primitive::min: return range(std::min(a.low, b.low), std::min(a.high, b.high));
      case Primitive::max: return range(std::max(a.low, b.low), std::max(a.high, b.high));
      case Primitive::inside: return truth(a.low >= 0 && a.high < b.low);
      case Primitive::not_equal: return truth(a.high < b.low || b.high < a.low);
      case Primitive::and_bits:
        if (type == ScalarType::boolean) return truth(a.low == 1 && b.low == 1);
        return a.low < 0 && b.low < 0 ? anything(type)
                                      : range(0, a.low < 0   ? b.high
                                                 : b.low < 0 ? a.high
                                                             : std::min(a.high, b.high));
      case Primitive::divide: return a.low >= 0 && b.low > 0 ? range(a.low / b.high, a.high / b.low) : anything(type);
      case Primitive::modulo: return b.low > 0 ? range(a.low >= 0 ? 0 : 1 - b.high, b.high - 1) : anything(type);
      case Primitive::shift_right:
        return a.low >= 0 ? range(0, b.low >= 0 && b.low < 64 ? a.high >> b.low : a.high) : anything(type);
      default: return anything(node.type);
    }
  }

  [[nodiscard]] Fact evaluate(Id id, const Call& call, const Sizes& sizes, std::span<const Fact> facts) const {
    const GraphNode& node = graph_[id];
    if (!is_modelled(node)) return anything(node.type);
    const auto operand = [&](std::size_t k) -> const Fact& {
      return facts[node.operands[std::min(k, node.operands.size() - 1)]];
    };
    const auto below = [](std::int64_t extent) { return std::max<std::int64_t>(extent, 1) - 1; };
    switch (node.op) {
      case Op::constant:
      case Op::argument: {
        const auto value =
            static_cast<std::int64_t>(node.op == Op::constant ? node.bits : call.arguments[node.attribute]);
        return fitted(node.type, value, value, 0, 0);
      }
      case Op::index:
        if (node.attribute == at_row) return {0, below(sizes.rows), 0, 1};
        if (node.attribute == at_segment) return {0, below(sizes.segments)};
        return {0, below(node.attribute == at_column ? sizes.columns : sizes.results), 1, 0, 0};
      case Op::primitive: return evaluate_primitive(node, operand(0), operand(1));
      case Op::convert: {
        const ScalarType from = graph_[node.operands[0]].type;
        const Fact& a = operand(0);
        return is_floating(from) || (from == ScalarType::u64 && a.low < 0)
                   ? anything(node.type)
                   : fitted(node.type, a.low, a.high, a.stride, a.row_stride, a.phase);
      }
      case Op::cond:
        return operand(0).low == 1 ? operand(1)
                                   : fitted(node.type, std::min(operand(1).low, operand(2).low),
                                            std::max(operand(1).high, operand(2).high));
      case Op::variable:
        return bounds_.contains(id) && facts[bounds_.at(id)].low >= 0 ? Fact{0, below(facts[bounds_.at(id)].high)}
                                                                      : anything(node.type);
      case Op::neighbour: {
        const Fact& a = operand(0);
        const auto offset = static_cast<std::int64_t>(node.bits);
        Fact moved = fitted(node.type, Exact{a.low} + offset, Exact{a.high} + offset, a.stride, a.row_stride,
                            sum(a.phase, offset, 1));
        if (static_cast<Edge>(node.attribute) != Edge::none)
          moved = {0, below(operand(1).high), moved.stride, moved.row_stride, moved.phase};
        return traits_.is_stencil_neighbour(id) ? moved : Fact{moved.low, moved.high};
      }
      case Op::quotient:
      case Op::residue: {
        const Fact& a = operand(0);
        const Fact& extent = operand(1);
        if (a.low < 0 || extent.low <= 0) return {};
        const bool in_one_row = a.stride == 0 || (a.stride == 1 && a.phase == 0 && extent.phase == 0);
        if (node.op == Op::quotient) return {a.low / extent.high, a.high / extent.low, in_one_row ? 0 : unknown, 0};
        return {0, extent.high - 1, in_one_row ? a.stride : unknown, a.row_stride,
                extent.phase == 0 ? a.phase : unknown};
      }
      default: return anything(node.type);
    }
  }

  const WorkTraits& traits_;
  const Work& work_;
  const Graph& graph_;
  Ids slice_, tests_, streams_;
  std::vector<bool> by_row_;           // whether each node depends on the row
  std::unordered_map<Id, Id> bounds_;  // of loop counters
};

}  // namespace weft::inline WEFT_ABI::detail
