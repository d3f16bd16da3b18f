// Spread: several arrays, a few cells of each of which come from one evaluation of a function. Only a program
// that is about to be planned has it.
#pragma once

#include "weft/ir/verify.hpp"
#include "weft/plan/fusion.hpp"
#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail {

/// `widths` has two constants for each array: its cells in a row, and its fields. For each array in turn, an element of
/// `input` has the fields of each of those cells, and then the cells' positions. If the arrays have gaps,
/// which stay as the memory was, there is a third operand: their `length`.
struct SpreadView {
  explicit SpreadView(const GraphNode& node)
      : input(node.operands[0]),
        widths(node.operands[1]),
        length(node.operands.size() > 2 ? node.operands[2] : no_id) {}
  Id input, widths, length;
};

/// A lane or a thread takes a row.
struct SpreadSchedule {
  struct Config {
    /// A CPU takes whole chunks of rows, and the last chunk overlaps the one before it. The function is long, and a
    /// second copy of it for the last few rows would take as long again to compile.
    std::uint8_t is_in_chunks;
  };

  static constexpr std::int64_t chunk = 32;
  static constexpr Sizes general_sizes[]{{1, 1, 1}, {1, chunk, chunk}};

  static Config plan(const Problem& problem, Launch& launch) {
    const std::int64_t rows = problem.sizes.results, each = rows_per_block(problem.traits);
    const bool is_in_chunks = problem.traits.target.kind == Target::Kind::cpu && problem.traits.one_row() &&
                              problem.traits.neighbours.empty() && rows >= chunk;
    // The last task takes the rows that are left over, so that no two write the same ones.
    launch.blocks = is_in_chunks ? std::max<std::int64_t>(rows / each, 1) : ceil_div(rows, each);
    return {is_in_chunks};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    const bool is_gpu = traits.target.kind == Target::Kind::gpu;
    Emitter k(traits, findings, is_gpu ? static_cast<int>(rows_per_block(traits)) : 1);
    const Value first = k.b.special(Special::block) * rows_per_block(traits);
    if (is_gpu) {
      const Value own = first + k.b.index(k.b.special(Special::thread));
      k.b.when(own < k.results, [&] {
        write(k, traits.one_row() ? Cell{0, own} : Cell{own / k.columns, own % k.columns});
      });
    } else if (config.is_in_chunks != 0) {
      const Value next = first + rows_per_block(traits);
      const Value end = k.b.select(next + rows_per_block(traits) > k.results, k.results, next);
      k.b.for_range(first, end, chunk, [&](Value start) {
        const Value from = min(start, end - chunk);
        k.b.for_range(
            0, chunk, 1,
            [&](Value lane) {
              write(k, {0, from + lane});
            },
            LoopHint::independent);
      });
    } else {
      const auto write_row = [&](Value row, Value from, Value to) {
        cpu::split_at_edges(k, row, from, to, [&](Value begin, Value end, bool interior) {
          const bool is_edge = !interior && cpu::splits_at_edges(traits);
          const auto write_cell = [&](Value column) { write(k, {row, column}, interior); };
          k.b.for_range(begin, end, 1, write_cell, is_edge ? LoopHint::none : LoopHint::independent);
        });
      };
      cpu::for_each_row_part(k, first, min(first + rows_per_block(traits), k.results), write_row);
    }
    return k.b.finish();
  }

 private:
  static std::int64_t rows_per_block(const NestTraits& traits) {
    return traits.target.kind == Target::Kind::gpu ? traits.tunings.spread_threads
                                                   : std::max(cpu::task_size(traits), chunk);
  }

  static void write(Emitter& k, Cell cell, bool interior = false) {
    const Values element = k.element(cell, interior);
    const Value* stored = element.begin();
    for (std::size_t output = 0; output != k.nest.outputs.size(); ++output) {
      for (Bits left = k.nest.graph[k.nest.as<SpreadPattern>()->widths[output]].bits; left != 0; --left, stored += 2)
        k.b.store(k.outputs[output], stored[1], stored[0]);
    }
  }
};

class SpreadOfRows final : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    if (node.operands.size() != 2 && node.operands.size() != 3) return false;
    const SpreadView spread(node);
    const Ids& widths = verifier.graph.items(spread.widths);
    Bits fields = 0;
    for (std::size_t k = 0; k + 1 < widths.size(); k += 2)
      fields += verifier.graph[widths[k]].bits * (verifier.graph[widths[k + 1]].bits + 1);
    return is_array(verifier.graph[spread.input].op) && verifier.graph[spread.input].fields.size() == fields;
  }

  void interpret(Interpreter& /*run*/, const GraphNode& /*node*/, DeviceArray& /*result*/) const override {
    throw_internal("a spread is outside a plan");
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    return {SpreadView(node).input, KernelNeeds::Sharing::alone};
  }

  /// An array that nothing reads has no slots, and is left out.
  void lower(Fusion& fusion, const GraphNode& node) const override {
    static constexpr Candidate only[]{candidate<SpreadSchedule>};
    static constexpr Schedules schedules{only, only};
    const SpreadView spread(node);
    Nest& nest = fusion.nest;
    nest.schedules = &schedules;
    nest.results = fusion.size_of_array(spread.input);
    const Fusion::Context row = fusion.enter_cells(spread.input);
    const Ids widths = fusion.program.items(spread.widths);
    SpreadPattern pattern;
    if (spread.length != no_id) pattern.length = fusion.inliner.host(spread.length);
    for (Id which = 0, first = 0; which != widths.size() / 2; ++which) {
      const auto cells = static_cast<Id>(fusion.program[widths[std::size_t{2} * which]].bits);
      const auto fields = static_cast<Id>(fusion.program[widths[std::size_t{2} * which + 1]].bits);
      const Slot* const slots = fusion.plan.result_slots.find(pair_key(fusion.group.leader, which));
      for (Id field = 0; slots != nullptr && field != fields; ++field) {
        fusion.add_output(*slots + field);
        pattern.widths.push_back(add_index_constant(nest.graph, cells));
        for (Id cell = 0; cell != cells; ++cell) {
          nest.element.push_back(fusion.inliner.field(spread.input, first + cell * fields + field, row));
          nest.element.push_back(fusion.inliner.field(spread.input, first + cells * fields + cell, row));
        }
      }
      first += cells * (fields + 1);
    }
    nest.pattern = std::move(pattern);
  }
};

inline constexpr SpreadOfRows spread_definition;

}  // namespace weft::inline WEFT_ABI::detail
