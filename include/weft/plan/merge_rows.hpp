// Merges kernels that pass each other nothing but values of the same row, as those of a softmax do. The row then stays
// on chip from the first to the last. The separate kernels remain, for rows that are too long.
#pragma once

#include <bit>
#include <map>
#include <optional>
#include <unordered_map>

#include "weft/plan/splice.hpp"

namespace weft::inline WEFT_ABI::detail {

class RowMerger {
 public:
  /// A row may have this many bytes: 16 registers in each of 1024 threads.
  static constexpr std::int64_t max_row_bytes = 64 << 10;

  explicit RowMerger(Plan& plan)
      : plan_(plan), readers_(plan.slot_types.size()), host_read_(plan.slots_of_all(plan.host_reads)) {
    for_each_block(plan.steps, [&](const Block& block) {
      for (const Step& step : block) {
        for (const Id slot : step.inputs) ++readers_[slot];
      }
    });
    for (const Id slot : plan.slots_of_all(plan.program.results)) ++readers_[slot];
  }

  void run(Block& block) {
    std::vector<bool> absorbed(block.size());
    for (std::size_t last = block.size(); last-- > 0;) {
      if (absorbed[last] || !is_mergeable(block[last]) || plan_.work_of(block[last]).one_row()) continue;
      const Members members = gather(block, last, absorbed);
      const auto is_earlier_fold = [&](const auto& member) {
        return member.first != last && plan_.work_of(block[member.first]).pattern == Pattern::fold;
      };
      if (std::none_of(members.begin(), members.end(), is_earlier_fold)) continue;
      for (const auto& [number, grain] : members) absorbed[number] = number != last;
      block[last] = merge(block, members);
    }
    std::size_t number = 0;
    std::erase_if(block, [&](const Step&) { return absorbed[number++]; });
  }

 private:
  /// Whether an array has an element for each cell or for each row, and is read only there.
  enum class Grain : std::uint8_t { cell, row, other };
  using Members = std::map<std::size_t, Grain>;  // by the step's number, the grain of its outputs

  /// A function that multiplies the column reads across the rows, and has a better schedule of its own.
  [[nodiscard]] bool is_mergeable(const Step& step) const {
    if (!is_plain_kernel(step)) return false;
    const Work& work = plan_.work_of(step);
    for (Id id = 0; id != work.graph.size(); ++id) {
      const Ids& operands = work.graph[id].operands;
      if (work.graph[id].is(Primitive::multiply) &&
          (work.is_coordinate(operands[0], at_column) || work.is_coordinate(operands[1], at_column)))
        return false;
    }
    return (work.pattern == Pattern::map || (work.pattern == Pattern::fold && !work.one_row())) &&
           !work.has(Op::neighbour);
  }

  static Grain grain_of(const Work& work, const GraphNode& load, Grain own) {
    const Id position = load.operands[0];
    if (!work.graph.is_constant(load.operands[1], 1)) return Grain::other;
    if (work.is_cell_position(position)) return work.one_row() ? own : Grain::cell;
    return work.is_coordinate(position, at_row) || work.is_coordinate(position, at_result) ? Grain::row : Grain::other;
  }

  /// The steps whose outputs step `last` needs, and which can wait for it.
  [[nodiscard]] Members gather(const Block& block, std::size_t last, const std::vector<bool>& absorbed) const {
    Members members;
    std::unordered_map<Id, Grain> wanted;
    std::size_t nodes = 0;
    for (std::size_t number = last + 1; number-- > 0 && last - number < Splice::max_distance;) {
      const Step& step = block[number];
      if (absorbed[number] || step.kind == Step::Kind::check) continue;
      if (step.kind != Step::Kind::kernel) break;
      const Work& work = plan_.work_of(step);
      const Grain natural = work.pattern == Pattern::fold ? Grain::row : Grain::cell;
      const Grain grain = number == last ? natural : wanted_grain(step, wanted);
      const bool joins = grain != Grain::other && is_mergeable(step) && (grain == natural || work.one_row()) &&
                         nodes + work.graph.size() <= Splice::max_nodes;
      if (joins) {
        members[number] = grain;
        nodes += work.graph.size();
      }
      for (Id id = 0; id != work.graph.size(); ++id) {
        const GraphNode& load = work.graph[id];
        if (load.op != Op::load || load.attribute >= step.inputs.size()) continue;
        const Grain read = joins ? grain_of(work, load, grain) : Grain::other;
        if (Grain& known = wanted.try_emplace(step.inputs[load.attribute], read).first->second; known != read)
          known = Grain::other;
      }
    }
    return members;
  }

  [[nodiscard]] Grain wanted_grain(const Step& step, const std::unordered_map<Id, Grain>& wanted) const {
    std::optional<Grain> grain;
    for (const Id slot : step.outputs) {
      const auto found = wanted.find(slot);
      if (host_read_.contains(slot) || (found != wanted.end() && grain.value_or(found->second) != found->second))
        return Grain::other;
      if (found != wanted.end()) grain = found->second;
    }
    return grain.value_or(Grain::other);
  }

  Step merge(const Block& block, const Members& members) {
    const Step& last = block[members.rbegin()->first];
    Graph& program = plan_.program.graph;
    const Id rows = host_size(plan_, last, &Work::rows);
    const Id columns = host_size(plan_, last, &Work::columns);
    Splice splice(plan_, Pattern::rows, rows, columns);
    Block separate;
    std::unordered_map<Id, int> reads;
    for (const auto& [number, grain] : members) {
      const Step& step = separate.emplace_back(block[number]);
      const bool flat = plan_.work_of(step).one_row();
      if (!flat) splice.require(Primitive::equal, host_size(plan_, step, &Work::rows), rows);
      splice.require(Primitive::equal, host_size(plan_, step, &Work::columns),
                     !flat                 ? columns
                     : grain == Grain::row ? rows
                                           : add_product(program, {rows, columns}));
      for (const Id slot : step.inputs) ++reads[slot];
    }

    Id kept = 0;
    std::array<Ids, 2> stored;  // by grain
    for (const auto& [number, grain] : members) {
      const Step& step = block[number];
      const Ids values = add_phases(splice, step, grain, &step == &last, kept);
      for (std::size_t k = 0; k != values.size(); ++k) {
        const Id slot = step.outputs[k];
        splice.computed[slot] = values[k];
        if (&step == &last || readers_[slot] != reads[slot]) stored[static_cast<std::size_t>(grain)].push_back(slot);
      }
    }
    for (const Grain grain : {Grain::row, Grain::cell}) {
      for (const Id slot : stored[static_cast<std::size_t>(grain)]) {
        (grain == Grain::row ? splice.work.finish : splice.work.element).push_back(splice.computed.at(slot));
        splice.add_output(slot);
      }
    }
    splice.work.cell_outputs = splice.work.element.size();
    splice.require(Primitive::less, add_index_constant(program, 0), columns);
    splice.require(Primitive::less_equal, columns, add_index_constant(program, longest_row(splice.work)));
    return splice.finish_in_place_of(std::move(separate));
  }

  /// Returns the values of the step's outputs. `kept` counts what the phases have left.
  Ids add_phases(Splice& splice, const Step& step, Grain grain, bool is_last, Id& kept) const {
    const Work& work = plan_.work_of(step);
    const auto leave = [&](Phase phase) {
      Ids operands;
      for (const ScalarType type : splice.work.types(phase.values))
        operands.push_back(splice.work.graph.add({Op::operand, type, kept++}));
      splice.work.phases.push_back(std::move(phase));
      return operands;
    };
    const Id column = !work.one_row() ? splice.column : grain == Grain::row ? splice.row : splice.work.cell_position;
    const Splice::Coordinates coordinates{splice.row, column, splice.row};
    Ids values = splice.copy(step, work.element, coordinates);
    if (work.pattern == Pattern::fold) {
      Ids total = leave({Phase::Kind::fold, values, splice.copy(step, work.combine, coordinates), work.commutes});
      total.push_back(add_constant(splice.work.graph, ScalarType::boolean, 1));
      values = splice.copy(step, work.finish, coordinates, total);
    }
    return is_last ? values : leave({grain == Grain::row ? Phase::Kind::row : Phase::Kind::cells, values});
  }

  static std::int64_t longest_row(const Work& work) {
    int loaded = 0;
    int kept = 0;
    for (Id id = 0; id != work.graph.size(); ++id) {
      const GraphNode& node = work.graph[id];
      if (node.op == Op::load && node.operands[0] == work.cell_position) loaded += size_of(node.type);
    }
    for (const Phase& phase : work.phases)
      kept += phase.kind == Phase::Kind::cells ? bytes_of(work.types(phase.values)) : 0;
    return max_row_bytes / std::bit_ceil(static_cast<unsigned>(std::max({4, loaded, kept})));
  }

  Plan& plan_;
  std::vector<int> readers_;  // by slot
  SlotSet host_read_;
};

inline void merge_rows(Plan& plan) {
  RowMerger merger(plan);
  for_each_block(plan.steps, [&](Block& block) { merger.run(block); });
}

}  // namespace weft::inline WEFT_ABI::detail
