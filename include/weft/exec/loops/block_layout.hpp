// Where one block of a GPU keeps the arrays of a parallel loop's iteration, and how many threads it has.
//
// Each slot that the iteration fills has a buffer for the greatest size that it can have. An assignment swaps two
// buffers, so the slots that assignments connect have buffers of one size.
#pragma once

#include "weft/exec/loops/survey.hpp"
#include "weft/plan/loops/loop_pass.hpp"
#include "weft/schedules/gpu/warp.hpp"

namespace weft::inline WEFT_ABI::detail {

class BlockLayout {
 public:
  /// Buffers of one type and size.
  struct Arena {
    ScalarType type;
    std::int64_t capacity, buffers = 0;
    Space space = Space::shared;
  };

  /// It is refused if the iteration has an array that may not fit.
  BlockLayout(SteadyValues& values, const LoopSurvey& survey, const LoopStep& loop, const Target& target)
      : plan_(values.plan) {
    for (const Slot slot : loop.state_slots) parts_of_state[slot] = static_cast<Id>(loop.state_slots.index_of(slot));
    SmallVector<std::pair<Slot, Slot>> moves;
    for (const KernelStep* const step : survey.kernels) {
      for (const Output& output : step->outputs) {
        if (passes_on(*step)) moves.push_back({step->inputs[output.viewed_input], output.slot});
      }
    }
    for (const AssignStep* const step : survey.assignments) {
      for (std::size_t k = 0; k != step->to.size(); ++k) moves.push_back({step->from[k], step->to[k]});
    }
    const KeyMap<std::int64_t> capacities = find_capacities(values, survey, moves);
    for (const Slot slot : survey.own) {
      if (parts_of_state.contains(slot)) continue;
      const Arena own{plan_.slots[slot].type, capacities.at(slot)};
      const Arena* const known =
          arenas.find_if([&](const Arena& one) { return one.type == own.type && one.capacity == own.capacity; });
      const auto arena =
          static_cast<std::size_t>(known != nullptr ? known - arenas.data() : arenas.end() - arenas.data());
      if (known == nullptr) arenas.push_back(own);
      buffers[slot] = {arena, arenas[arena].buffers++};
    }
    const Id count = values.steady(values.count_of(values.repeat_of(loop.state)));
    const std::int64_t blocks = values.bound(count).value_or(max_elements);
    choose_threads(values, survey, blocks);
    fit_on_chip(target, blocks);
  }

  /// Whether a step only makes an array ready for an update.
  [[nodiscard]] bool passes_on(const KernelStep& step) const {
    return step.is_view() && step.purpose == KernelStep::Purpose::defaults &&
           step.outputs.all(
               [&](const Output& output) { return plan_.program.graph.is_constant(output.view_offset, 0); });
  }

  struct Buffer {
    std::size_t arena;
    std::int64_t number;
  };

  KeyMap<Id> parts_of_state;  // by slot, for those that are the loop's own state in global memory: its place in that
  KeyMap<Buffer> buffers;     // by slot, for the others
  SmallVector<Arena> arenas;
  int threads = warp_size;
  ScalarType counted = ScalarType::i32;  // the type of the indices of cells
  std::int64_t scratch = 0;              // the elements of the largest arena in global memory

 private:
  KeyMap<std::int64_t> find_capacities(SteadyValues& values, const LoopSurvey& survey,
                                       const SmallVector<std::pair<Slot, Slot>>& moves) {
    for (Id known = 0; std::exchange(known, parts_of_state.size()) != parts_of_state.size();) {
      for (const auto& [from, to] : moves) {
        if (parts_of_state.contains(from)) parts_of_state.find_or_add(to, parts_of_state.at(from));
      }
    }
    KeyMap<std::int64_t> capacities;
    for (const Slot slot : survey.own) capacities[slot] = 1;
    const auto fit = [&](Slot slot, Id array) {
      if (parts_of_state.contains(slot)) return;
      const std::optional<std::int64_t> most = values.greatest(add_product(values.graph, values.steady_shape(array)));
      refuse_unless(most.has_value());
      capacities[slot] = std::max(capacities[slot], most.value_or(0));
    };
    for (const KernelStep* const step : survey.kernels) {
      for (const Output& output : step->outputs)
        refuse_unless(plan_.slots[output.slot].array != no_id), fit(output.slot, plan_.slots[output.slot].array);
    }
    for (const auto& [from, to] : moves) {
      const Id* const part = parts_of_state.find(to);
      refuse_unless(part == nullptr || (parts_of_state.contains(from) && parts_of_state.at(from) == *part));
      if (!survey.own.contains(from)) fit(to, plan_.slots[from].array);
    }
    for (bool has_grown = true; std::exchange(has_grown, false);) {
      for (const auto& [from, to] : moves) {
        if (!survey.own.contains(from) || capacities.at(from) == capacities.at(to)) continue;
        capacities[from] = capacities[to] = std::max(capacities.at(from), capacities.at(to));
        has_grown = true;
      }
    }
    return capacities;
  }

  /// The kernel makes no check of a size, so each must be shown to be valid. A slice's length is checked anyway.
  void choose_threads(SteadyValues& values, const LoopSurvey& survey, std::int64_t blocks) {
    Graph& graph = values.graph;
    for (Ids shape : survey.shapes) {
      const std::size_t rank = shape.size();
      shape.erase_if([&](Id extent) { return is_length_check(graph, graph[extent]) && !values.greatest(extent); });
      for (Id& extent : shape) {
        const bool is_length = is_length_check(graph, graph[extent]);
        extent = values.steady(extent);
        refuse_unless(is_length || values.greatest(values.minus(values.number(0), extent)) == 0);
      }
      const std::int64_t known = values.greatest(add_product(graph, shape)).value_or(max_elements);
      refuse_unless(rank == shape.size() ? known != max_elements : rank == shape.size() + 1 && known <= 1 << 10);
    }
    std::int64_t cells = 1;
    for (const KernelStep* const step : survey.kernels) {
      const FlatNest& nest = plan_.flat_of(*step);
      Ids factors = nest.factors_of_length(nest.outputs.size());
      for (Id& factor : factors) {
        const GraphNode& node = nest.graph[factor];
        factor = node.op == Op::argument ? values.steady(step->arguments[node.attribute])
                                         : values.number(static_cast<std::int64_t>(node.bits));
      }
      if (!passes_on(*step))
        cells = std::max(cells, values.greatest(add_product(graph, factors)).value_or(max_elements));
    }
    if (cells > 1 << 30) counted = ScalarType::i64;
    const std::int64_t wanted =
        std::min(ceil_div(cells, plan_.tunings.block_loop_items), plan_.tunings.block_loop_threads / blocks);
    while (threads < wanted && threads != max_block_size) threads *= 2;
  }

  /// A single block may keep its largest arrays in global memory.
  void fit_on_chip(const Target& target, std::int64_t blocks) {
    constexpr int room_for_folds = 8 << 10;
    const auto bytes = [](const Arena& arena) {
      return arena.space == Space::shared ? arena.capacity * arena.buffers * size_of(arena.type) : 0;
    };
    for (;;) {
      std::int64_t all = 0;
      Arena* largest = arenas.data();
      for (Arena& arena : arenas) all += bytes(arena), largest = bytes(arena) > bytes(*largest) ? &arena : largest;
      if (all <= std::max(gpu::shared_room(target, arenas.size()) - room_for_folds, 0)) return;
      refuse_unless(blocks == 1 && largest->capacity * largest->buffers <= 1 << 30);
      largest->space = Space::global;
      scratch = std::max(scratch, largest->capacity * largest->buffers);
    }
  }

  const Plan& plan_;
};

}  // namespace weft::inline WEFT_ABI::detail
