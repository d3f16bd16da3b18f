// What the values of one launch prove about its index arithmetic.
//
// Host numbers are arguments, so `xs(i + 1)` cannot be proven safe, or aligned, from the kernel's text. Instead each
// launch evaluates the index arithmetic once over ranges. Its findings select a variant of the kernel in which the
// checks that must hold are gone and the loads that are contiguous and aligned are vectors.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "weft/ir/counted_loop.hpp"
#include "weft/ir/index_algebra.hpp"
#include "weft/schedules/candidate.hpp"
#include "weft/schedules/launch.hpp"
#include "weft/schedules/traits.hpp"

namespace weft::inline WEFT_ABI::detail {

class IndexAnalysis {
 public:
  explicit IndexAnalysis(const NestTraits& traits) : traits_(traits), nest_(traits.nest), graph_(nest_.graph) {
    Ids roots;
    if (traits.store_position() != no_id) roots.push_back(traits.store_position());
    for (Id id = 0; id != graph_.size(); ++id) {
      const GraphNode& node = graph_[id];
      by_row_.push_back(nest_.is_coordinate(id, at_row) || node.operands.any([&](Id one) { return by_row_[one]; }));
      by_column_.push_back(nest_.is_coordinate(id, at_column) ||
                           node.operands.any([&](Id one) { return by_column_[one]; }));
      if (node.op == Op::loop) find_counter(LoopView(node), roots);
      if (node.op == Op::cond && graph_[ChoiceView(node).if_false].effects) tests_.push_back(ChoiceView(node).test);
      if (node.op == Op::cond && traits.target.kind == Target::Kind::cpu) roots.push_back(ChoiceView(node).test);
      if (is_integer_division(node) && (node.open || !node.loops.empty())) roots.push_back(divisions_.push_back(id));
      if (node.op != Op::load) continue;
      tests_.push_back(LoadView(node).guard);
      roots.push_back(LoadView(node).position);
      if (node.open && node.loops.empty() && !node.effects) cell_loads_.push_back(id);
    }
    roots.append(tests_);
    if (traits.target.kind == Target::Kind::cpu) find_narrowable();
    roots.append(narrowable_);
    // A counter's bound may come after it in the graph, but is in fewer loops.
    SmallVector<std::uint64_t> order;
    for (const Id id :
         graph_.reachable(roots, [this](Id one) { return !is_modelled(graph_[one]) || compares_floats(graph_[one]); }))
      order.push_back(pair_key(static_cast<Id>(graph_[id].loops.size()), id));
    std::sort(order.begin(), order.end());
    for (const std::uint64_t depth_and_id : order) slice_.push_back(static_cast<Id>(depth_and_id));
  }

  /// Whether the findings may follow the value of an argument.
  [[nodiscard]] bool heeds_argument(std::size_t number) const {
    return !is_floating(nest_.arguments[number]) || slice_.any([&](Id id) {
      return graph_[id].op == Op::argument && graph_[id].attribute == number && is_modelled(graph_[id]);
    });
  }

  /// Replaces `findings` with those of one launch. Vector accesses are sought only for a GPU.
  Sizes analyse(const Call& call, Findings& findings) const {
    const auto size = [&](Id id) { return id == no_id ? 0 : nest_.size(id, call.arguments); };
    Sizes sizes{size(nest_.rows), size(nest_.columns), size(nest_.results), size(traits_.ranges.count)};
    const PairedFoldPattern* const paired = nest_.as<PairedFoldPattern>();
    const std::int64_t results_of_row = paired != nullptr && !paired->across.empty() ? 1 : sizes.columns;
    sizes.batches = sizes.results / std::max<std::int64_t>(sizes.rows * results_of_row, 1);
    Facts facts(graph_.size());
    const bool moves_only_columns = nest_.as<MapPattern>() != nullptr || nest_.as<UpdatePattern>() != nullptr;
    for (const Id id : slice_) {
      facts[id] = evaluate(id, call, sizes, facts);
      // Even a value that is loaded is the same in every cell, if its position is.
      if (!graph_[id].open && graph_[id].loops.empty()) facts[id].stride = facts[id].row_stride = 0;
      if (moves_only_columns && !by_column_[id] && graph_[id].loops.empty()) facts[id].stride = 0;
    }

    findings = {SmallVector<std::uint16_t>(graph_.size())};
    for (const Id test : tests_) {
      if (facts[test].low == 1) findings.flags[test] = Findings::holds;
    }

    if (!narrowable_.empty()) find_fits(facts, sizes, findings);
    if (traits_.target.kind == Target::Kind::cpu && sizes.columns <= traits_.tunings.cpu_short_row &&
        sizes.rows >= traits_.tunings.cpu_many_rows)
      find_short_strides(facts, findings);
    for (const Id id : divisions_) findings.flags[id] = classify_division(graph_[id], facts);
    for (const Id id : traits_.neighbours) {
      const NeighbourView neighbour(graph_[id]);
      const Fact& index = facts[neighbour.index];
      const std::int64_t extent = facts[neighbour.extent].low;
      const std::int64_t reach = std::abs(neighbour.offset) + (neighbour.edge == Edge::mirror ? 1 : 0);
      if (neighbour.edge != Edge::none && index.low >= 0 && index.high < extent && reach <= extent)
        findings.flags[id] = Findings::wraps_once;
    }
    if (traits_.outer_row != no_id) {
      const Fact& extent = facts[QuotientView(graph_[traits_.outer_row]).extent];
      sizes.inner_rows = extent.fixed() && extent.low > 0 && sizes.rows % extent.low == 0 ? extent.low : 0;
    }
    int along = 0;
    int across = 0;
    int own = 0;
    // A map turns its transposed loads in a tile, if the array is not too thin for one.
    const bool has_tiles = nest_.as<MapPattern>() != nullptr && traits_.neighbours.empty() &&
                           std::min(sizes.rows, sizes.columns) >= traits_.tunings.transposed_side;
    int room = has_tiles ? traits_.tunings.transposed_bytes : 0;
    const bool has_short_rows = traits_.target.kind == Target::Kind::cpu && nest_.as<FoldPattern>() != nullptr &&
                                sizes.columns < traits_.tunings.cpu_narrow_lanes;
    bool transposes = false;
    bool any_close = false;
    for (const Id load : cell_loads_) {
      const Fact& position = facts[LoadView(graph_[load]).position];
      const bool contiguous = position.stride == 1 || position.stride == -1;
      if (nest_.is_product() && (contiguous || position.row_stride == 1)) findings.flags[load] = Findings::along_lines;
      // A run for each thread would multiply a short stride, and with it the passes that each of many loads takes.
      any_close = any_close || contiguous || (position.stride > 1 && position.stride <= 4 && cell_loads_.size() > 4);
      // A fold's epilogue runs once for a row, and has no say in how the cells are walked.
      if (nest_.as<FoldPattern>() != nullptr && !by_column_[load]) continue;
      // A row that is shorter than a vector gains nothing from being contiguous.
      const bool is_better_across = has_short_rows && (position.row_stride == 0 || position.row_stride == 1);
      along += contiguous && !is_better_across ? 1 : 0;
      across += contiguous && is_better_across && position.row_stride == 1 ? 1 : 0;
      own += position.stride != 0 && by_row_[load] ? 1 : 0;
      if (position.stride == 0 || contiguous || position.row_stride != 1) continue;
      ++across;
      if ((room -= size_of(graph_[load].type)) < 0) continue;
      findings.flags[load] = Findings::transposed;
      transposes = true;
    }
    sizes.column_major = across > 0 && across >= along;
    sizes.all_pairs = along > 0 && own == 0;

    const bool whole_runs = traits_.vectors != Vectors::whole_rows || sizes.columns % traits_.width == 0;
    if (traits_.target.kind == Target::Kind::gpu && traits_.width > 1 && whole_runs && !transposes)
      find_vectors(call, facts, any_close, findings);
    if (traits_.target.kind == Target::Kind::gpu) find_narrow_uses(facts, findings);
    // A tile's rows are so short that they must begin at whole lines.
    findings.non_temporal = traits_.target.kind == Target::Kind::cpu && repays_non_temporal(call, sizes) &&
                            (!transposes || sizes.columns % 16 == 0);
    const bool folds_in_lanes = nest_.as<FoldPattern>() != nullptr && traits_.op.commutes &&
                                sizes.columns >= 2 * std::int64_t{traits_.tunings.cpu_lanes} &&
                                !traits_.op.combine.any([&](Id id) { return graph_[id].effects; });
    findings.loops_in_lanes =
        traits_.target.kind == Target::Kind::cpu && traits_.has_loops &&
        (folds_in_lanes || (moves_only_columns && sizes.columns >= traits_.tunings.cpu_narrow_lanes));
    if (nest_.schedules != nullptr && nest_.schedules->analyse_further != nullptr && !transposes) {
      const auto range = [&](Id id) { return Interval{facts[id].low, facts[id].high}; };
      nest_.schedules->analyse_further(traits_, slice_, range, sizes, findings);
    }
    return sizes;
  }

 private:
  using Exact = Interval::Exact;
  static constexpr std::int64_t unknown = std::numeric_limits<std::int64_t>::min();

  /// A run is `width` columns from a multiple of `width`. Strides and phases hold clear of a stencil's edges.
  struct Fact {
    std::int64_t low = unknown, high = std::numeric_limits<std::int64_t>::max();
    std::int64_t stride = unknown;      // from column to column within a run
    std::int64_t row_stride = unknown;  // from row to row, mostly
    std::int64_t phase = unknown;       // the value at the start of a run, modulo the width

    RealInterval real = {};  // of a float

    [[nodiscard]] bool fixed() const { return low == high; }
  };

  using Facts = SmallVector<Fact>;  // by node

  struct CounterBounds {
    Id begin, end;
  };

  /// On a CPU, an index that is cast from a float is bounded too.
  [[nodiscard]] bool is_modelled(const GraphNode& node) const {
    const bool has_reals = traits_.target.kind == Target::Kind::cpu && !is_short_float(node.type);
    return is_scalar(node.op) && (!is_floating(node.type) || has_reals) && node.op != Op::load && node.op != Op::fail;
  }

  [[nodiscard]] bool compares_floats(const GraphNode& node) const {
    return !node.operands.empty() && is_floating(graph_[node.operands.front()].type) && !is_floating(node.type) &&
           (node.op != Op::convert || node.type == ScalarType::boolean);
  }

  /// Lists the 64-bit integers if any follows data; those of 32 bits if the cells have nothing else past 16; and the
  /// factors of a contraction.
  void find_narrowable() {
    if (nest_.as<PairedFoldPattern>() != nullptr) return;
    if (nest_.as<ContractionPattern>() != nullptr) {
      const ScalarType type = traits_.element_fields().front();
      if (type == ScalarType::i32 || type == ScalarType::i64) narrowable_ = nest_.element;
      return;
    }
    bool follows_data = false;
    bool has_narrow_loads = false;
    bool has_wide_data = nest_.as<MapPattern>() == nullptr || traits_.has_loops ||
                         traits_.element_fields().any([](ScalarType type) { return size_of(type) > 2; });
    for (Id id = 0; id != graph_.size(); ++id) {
      const GraphNode& node = graph_[id];
      if (!is_scalar(node.op) || !node.open) continue;
      follows_data = follows_data || (node.type == ScalarType::i64 && node.op != Op::fail &&
                                      traits_.dependence[id] >= NestTraits::Dependence::irregular);
      has_narrow_loads = has_narrow_loads || node.op == Op::load;
      has_wide_data = has_wide_data || is_floating(node.type) || (node.op == Op::load && size_of(node.type) > 2);
    }
    for (Id id = 0; id != graph_.size(); ++id) {
      const GraphNode& node = graph_[id];
      if (!is_scalar(node.op) || node.op == Op::fail || node.op == Op::neighbour || !is_integer(node.type)) continue;
      if (node.type == ScalarType::i64 ? follows_data : size_of(node.type) == 4 && has_narrow_loads && !has_wide_data)
        narrowable_.push_back(id);
    }
  }

  void find_fits(const Facts& facts, const Sizes& sizes, Findings& findings) const {
    findings.fits.resize(graph_.size());
    const auto fit = [&](Id id, std::initializer_list<ScalarType> types) {
      int holders = 0;
      for (const ScalarType type : types)
        holders |= Interval::fitted(type, facts[id].low, facts[id].high) ? fit_for(type) : 0;
      return static_cast<std::uint8_t>(holders);
    };
    if (nest_.as<ContractionPattern>() != nullptr) {
      // The dot products have 32 bits, which must hold any sum that is not meant to wrap there.
      double largest = static_cast<double>(sizes.segments);
      for (const Id id : narrowable_)
        largest *= std::max(-static_cast<double>(facts[id].low), static_cast<double>(facts[id].high));
      if (graph_[narrowable_.front()].type == ScalarType::i64 && largest >= 0x1p31) return;
      for (const Id id : narrowable_) findings.fits[id] = fit(id, {ScalarType::i16, ScalarType::i8, ScalarType::u8});
      return;
    }
    // Lanes of 2 bytes gain nothing unless every value has them.
    const auto short_fit = [&](Id id) { return fit(id, {ScalarType::i16, ScalarType::u16}); };
    const bool are_short =
        narrowable_.all([&](Id id) { return graph_[id].type == ScalarType::i64 || short_fit(id) != 0; });
    for (const Id id : narrowable_) {
      if (graph_[id].type == ScalarType::i64)
        findings.fits[id] = fit(id, {ScalarType::i32});
      else if (are_short)
        findings.fits[id] = short_fit(id);
    }
  }

  /// A GPU makes 64-bit integers of two halves, and its compiler drops an upper half that nothing needs. So it is
  /// enough to mark the nodes at which indices end, and which would need it: loads, tests, extremes and quotients.
  void find_narrow_uses(const Facts& facts, Findings& findings) const {
    const auto fits = [&](Id id) {
      return graph_[id].type == ScalarType::i64 && facts[id].low > -(1 << 30) && facts[id].high < 1 << 30;
    };
    const auto is_natural = [&](Id id) { return fits(id) && facts[id].low >= 0; };
    const auto is_narrow = [&](Id id) {
      const GraphNode& node = graph_[id];
      if (node.op == Op::load)
        return fits(LoadView(node).position) && !findings.has(id, Findings::rising | Findings::falling);
      if (node.op == Op::quotient)
        return is_natural(QuotientView(node).position) && is_natural(QuotientView(node).extent);
      if (node.op == Op::neighbour) return findings.has(id, Findings::wraps_once) && node.operands.all(fits);
      return (node.is(Primitive::inside) || node.is(Primitive::less) || node.is(Primitive::less_equal) ||
              node.is(Primitive::equal) || node.is(Primitive::min) || node.is(Primitive::max)) &&
             node.operands.all(fits);
    };
    for (Id id = 0; id != graph_.size(); ++id) {
      if (graph_[id].open && !loop_tests_.contains(id) && is_narrow(id)) findings.flags[id] |= Findings::narrow;
    }
  }

  /// Where vectors run across short rows, loads become shuffles only if their strides are known.
  void find_short_strides(const Facts& facts, Findings& findings) const {
    for (const Id id : slice_) {
      if (!graph_[id].is(Primitive::multiply) || !by_row_[id] || graph_[id].type != ScalarType::i64) continue;
      for (const Id factor : graph_[id].operands) {
        if (graph_[factor].op == Op::argument && facts[factor].low >= 1 && facts[factor].low <= widest_shuffled)
          findings.known_arguments.push_back({graph_[factor].attribute, facts[factor].low});
      }
    }
  }

  static std::uint16_t classify_division(const GraphNode& node, const Facts& facts) {
    const Fact& a = facts[BinaryView(node).left];
    const Fact& b = facts[BinaryView(node).right];
    if (b.low <= 0 || (node.type == ScalarType::u64 && a.low < 0)) return Findings::nothing;
    const std::uint16_t natural = a.low >= 0 ? Findings::natural : Findings::nothing;
    const bool is_power = b.fixed() && std::has_single_bit(static_cast<Bits>(b.low));
    if (!node.is(Primitive::divide) && a.low >= -b.low && a.high - Exact{b.low} < b.low) return Findings::wraps_once;
    if (is_power && (a.low >= 0 || !node.is(Primitive::modulo))) return Findings::by_power_of_two | natural;
    const bool is_narrow = std::in_range<std::int32_t>(a.low) && std::in_range<std::int32_t>(a.high) &&
                           std::in_range<std::int32_t>(b.high);
    return natural | (is_narrow && size_of(node.type) == 8 ? Findings::narrow : Findings::nothing);
  }

  /// Notes a variable that counts up while it is below a bound: in the body it is within that bound.
  void find_counter(const LoopView& loop, Ids& roots) {
    const std::optional<CountedLoop> counted = CountedLoop::over_scalars(graph_, loop);
    if (!counted) return;
    loop_tests_.push_back(loop.test);
    const Id begin = roots.push_back(graph_.items(loop.initial)[graph_[counted->counter].attribute]);
    bounds_[counted->counter] = {begin, roots.push_back(counted->end)};
  }

  /// Findings::rising or falling if a run of `position` is one aligned vector of the array at `address`.
  [[nodiscard]] int direction(const Fact& position, Bits address, ScalarType type) const {
    if (position.phase == unknown || (position.stride != 1 && position.stride != -1)) return Findings::nothing;
    const auto first = static_cast<Bits>(position.stride == 1 ? position.phase : position.phase + 1);
    if ((address + first * static_cast<Bits>(size_of(type))) % static_cast<Bits>(traits_.width * size_of(type)) != 0)
      return Findings::nothing;
    return position.stride == 1 ? Findings::rising : Findings::falling;
  }

  void find_vectors(const Call& call, const Facts& facts, bool any_close, Findings& findings) const {
    const bool is_map = nest_.as<MapPattern>() != nullptr;
    const Id place = traits_.store_position();
    int store = place != no_id ? Findings::rising | Findings::falling : Findings::nothing;
    for (std::size_t k = traits_.cells.count != 0 ? nest_.first_cell_output : 0;
         store != Findings::nothing && k != nest_.outputs.size(); ++k)
      store &= direction(facts[place], call.outputs[k], nest_.outputs[k]);
    if (is_map && store == Findings::nothing) return;

    bool any = false;
    for (const Id id : cell_loads_) {
      const LoadView load(graph_[id]);
      if (facts[load.guard].low != 1) continue;
      const int found = direction(facts[load.position], call.inputs[load.input], graph_[id].type);
      findings.flags[id] |= static_cast<std::uint16_t>(found);
      any = any || found != Findings::nothing;
    }
    // Misaligned loads coalesce best one element a thread.
    if (!any && (any_close || !is_map)) return;
    findings.width = traits_.width;
    if (store != Findings::nothing)
      findings.flags[place] |= store == Findings::rising ? Findings::store_rising : Findings::store_falling;
  }

  /// An output that overwrites an input finds its lines in cache, and a short row has few whole lines. A stencil's
  /// loop loses more by being cut into parts than its stores gain.
  [[nodiscard]] bool repays_non_temporal(const Call& call, const Sizes& sizes) const {
    const Tunings& tunings = traits_.tunings;
    if (call.is_staged || sizes.columns < tunings.cpu_stream_columns || nest_.as<FoldPattern>() != nullptr ||
        !traits_.neighbours.empty())
      return false;
    const std::int64_t count = traits_.cells.count != 0 ? sizes.rows * sizes.columns : sizes.results;
    if (count * bytes_of(traits_.stored_fields()) >> 20 < tunings.cpu_stream_mebibytes) return false;
    for (const Bits output : call.outputs) {
      if (std::ranges::find(call.inputs, output) != call.inputs.end()) return false;
    }
    return traits_.store_position() != no_id && is_consecutive(traits_.store_position());
  }

  /// Whether a position is the column or the result's index, plus terms that depend on neither.
  [[nodiscard]] bool is_consecutive(Id id) const {
    const auto is_index = [&](Id one) {
      return nest_.is_coordinate(one, at_column) || nest_.is_coordinate(one, at_result);
    };
    const LinearForm form(graph_, id);
    Ids moving = form.atoms();
    moving.erase_if([&](Id atom) { return !graph_.reachable({atom}).any(is_index); });
    return moving.size() == 1 && is_index(moving.front()) && form.stride(moving.front()).constant() == 1;
  }

  /// The stride of `at_segment`, which a contraction and a fold hold fixed while the row and the column move.
  [[nodiscard]] std::int64_t fixed_stride() const {
    return nest_.is_product() || nest_.as<FoldPattern>() != nullptr ? 0 : unknown;
  }

  static Fact anything(ScalarType type) { return {Interval::of(type).low, Interval::of(type).high}; }

  /// What is known of a result, unless it may wrap.
  [[nodiscard]] Fact fitted(ScalarType type, Exact low, Exact high, Exact stride = unknown, Exact row_stride = unknown,
                            Exact phase = unknown) const {
    if (!Interval::fitted(type, low, high)) return anything(type);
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

  [[nodiscard]] Fact evaluate_primitive(const GraphNode& node, const Fact& a, const Fact& b) const {
    const std::optional<Interval> range =
        interval_of(node.primitive(), graph_[node.operands.front()].type, {a.low, a.high}, {b.low, b.high});
    if (!range) return anything(node.type);
    const auto with = [&](Exact stride, Exact row_stride = unknown, Exact phase = unknown) {
      return fitted(node.type, range->low, range->high, stride, row_stride, phase);
    };
    if (node.is(Primitive::add) || node.is(Primitive::subtract)) {
      const int sign = node.is(Primitive::add) ? 1 : -1;
      return with(sum(a.stride, b.stride, sign), sum(a.row_stride, b.row_stride, sign), sum(a.phase, b.phase, sign));
    }
    if (node.is(Primitive::negate)) return with(sum(0, a.stride, -1));
    if (!node.is(Primitive::multiply)) return with(a.stride == 0 && b.stride == 0 ? 0 : unknown);
    const auto slope = [&](std::int64_t Fact::*of) -> Exact {
      if (a.*of == unknown || b.*of == unknown) return unknown;
      if (a.*of == 0 && (a.fixed() || b.*of == 0)) return Exact{a.low} * b.*of;
      return b.*of == 0 && b.fixed() ? Exact{b.low} * a.*of : unknown;
    };
    const std::int64_t phase = a.phase == 0 || b.phase == 0               ? 0
                               : a.phase == unknown || b.phase == unknown ? unknown
                                                                          : a.phase * b.phase;
    return with(slope(&Fact::stride), slope(&Fact::row_stride), phase);
  }

  [[nodiscard]] RealInterval evaluate_real(const GraphNode& node, const Call& call, const Facts& facts) const {
    if (node.op == Op::constant || node.op == Op::argument) {
      const double value = to_double(node.type, node.op == Op::constant ? node.bits : call.arguments[node.attribute]);
      return RealInterval::around(value, value);
    }
    if (node.op == Op::primitive)
      return interval_of(node.primitive(), facts[node.operands.front()].real, facts[node.operands.back()].real);
    if (node.op != Op::convert) return {};
    const ScalarType from = graph_[only_operand(node)].type;
    const Fact& a = facts[only_operand(node)];
    if (is_floating(from)) return RealInterval::around(a.real.low, a.real.high);
    return from == ScalarType::u64 ? RealInterval()
                                   : RealInterval::around(static_cast<double>(a.low), static_cast<double>(a.high));
  }

  [[nodiscard]] Fact evaluate(Id id, const Call& call, const Sizes& sizes, const Facts& facts) const {
    const GraphNode& node = graph_[id];
    // A counter is known to be below its bound only where the loop has tested that.
    if (!is_modelled(node) || loop_tests_.contains(id)) return anything(node.type);
    if (is_floating(node.type)) return {.real = evaluate_real(node, call, facts)};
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
        if (node.attribute == at_segment)
          return {0, below(sizes.segments), fixed_stride(), fixed_stride(), fixed_stride()};
        if (node.attribute == at_batch) return {0, below(sizes.batches), 0, 0, 0};
        return {0, below(node.attribute == at_column ? sizes.columns : sizes.results), 1, 0, 0};
      case Op::primitive: return evaluate_primitive(node, facts[node.operands.front()], facts[node.operands.back()]);
      case Op::convert: {
        const ScalarType from = graph_[node.operands.front()].type;
        const Fact& a = facts[only_operand(node)];
        if (const std::optional<Interval> range = a.real.truncated(node.type); range && is_integer(node.type))
          return {range->low, range->high};
        return is_floating(from) || (from == ScalarType::u64 && a.low < 0)
                   ? anything(node.type)
                   : fitted(node.type, a.low, a.high, a.stride, a.row_stride, a.phase);
      }
      case Op::cond: {
        const ChoiceView cond(node);
        const Fact& a = facts[cond.if_true];
        const Fact& b = facts[cond.if_false];
        return facts[cond.test].low == 1 ? a : fitted(node.type, std::min(a.low, b.low), std::max(a.high, b.high));
      }
      case Op::variable: {
        const CounterBounds* const bounds = bounds_.find(id);
        if (bounds == nullptr) return anything(node.type);
        const std::int64_t low = facts[bounds->begin].low;
        return {low, facts[bounds->end].high > low ? facts[bounds->end].high - 1 : low};
      }
      case Op::neighbour: {
        const NeighbourView neighbour(node);
        const Fact& a = facts[neighbour.index];
        Fact moved = fitted(node.type, Exact{a.low} + neighbour.offset, Exact{a.high} + neighbour.offset, a.stride,
                            a.row_stride, sum(a.phase, neighbour.offset, 1));
        if (neighbour.edge != Edge::none)
          moved = {0, below(facts[neighbour.extent].high), moved.stride, moved.row_stride, moved.phase};
        return traits_.is_stencil_neighbour(id) ? moved : Fact{moved.low, moved.high};
      }
      case Op::quotient:
      case Op::residue: {
        const bool is_quotient = node.op == Op::quotient;
        const Fact& a = facts[is_quotient ? QuotientView(node).position : ResidueView(node).position];
        const Fact& extent = facts[is_quotient ? QuotientView(node).extent : ResidueView(node).extent];
        if (a.low < 0 || extent.low <= 0) return {};
        const bool in_one_row = a.stride == 0 || (a.stride == 1 && a.phase == 0 && extent.phase == 0);
        if (is_quotient) return {a.low / extent.high, a.high / extent.low, in_one_row ? 0 : unknown, 0};
        return {0, extent.high - 1, in_one_row ? a.stride : unknown, a.row_stride,
                extent.phase == 0 ? a.phase : unknown};
      }
      default: return anything(node.type);
    }
  }

  const NestTraits& traits_;
  const FlatNest& nest_;
  const Graph& graph_;
  Ids slice_;                             // the nodes that are evaluated, in order
  Ids tests_;                             // the guards of faults and of loads
  Ids cell_loads_;                        // the loads that are made once for each cell
  SmallVector<bool> by_row_, by_column_;  // whether each node depends on them
  Ids divisions_;                         // of integers, that differ from cell to cell
  Ids narrowable_;                        // the integers whose ranges may let vectors have more lanes
  Ids loop_tests_;                        // of the counted loops
  KeyMap<CounterBounds> bounds_;          // of loop counters
};

}  // namespace weft::inline WEFT_ABI::detail
