// The pass that makes a map of a transposed contraction the epilogue of its tiled kernel, as the bias and the
// activation of a convolution are. The innermost axis must stay in its place, so that the stores still coalesce.
//
// It needs steps with no releases yet. It guarantees that the contraction's other forms are followed by the map.
#pragma once

#include "weft/algorithms/product/product_steps.hpp"

namespace weft::inline WEFT_ABI::detail {

class TransposeMerger {
 public:
  explicit TransposeMerger(Plan& plan) : plan_(plan), program_(plan.program.graph), reads_(plan) {}

  void run(Block& block) {
    SmallVector<bool> absorbed(block.size());
    for (std::size_t first = 0; first != block.size(); ++first) {
      const KernelStep* const product = tiled_form(block[first]);
      if (product == nullptr || product->purpose != KernelStep::Purpose::ordinary) continue;
      const Slots slots = product->output_slots();
      std::size_t next = first + 1;
      const std::size_t end = std::min(block.size(), first + Tunings::merged_distance);
      while (next != end && may_be_passed(block[next]) && reads_in(block[next], slots) == 0) ++next;
      const KernelStep* const map = next != end ? plain_kernel(block[next]) : nullptr;
      if (map == nullptr || reads_in(block[next], slots) != reads_.of(slots)) continue;
      const Ids order = order_of_reads(*product, *map->nest);
      if (order.empty()) continue;
      follow_with(block[first], *map, merge(*product, *map, order));
      block[next] = std::move(block[first]);
      absorbed[first] = true;
    }
    drop_absorbed(block, absorbed);
  }

 private:
  /// The axes of a contraction's result.
  static SmallVector<NestAxis> kept_axes(const Nest& product) {
    SmallVector<NestAxis> axes = product.axes;
    axes.erase_if([](const NestAxis& axis) { return axis.loop == at_segment; });
    return axes;
  }

  /// For each axis of the contraction's result, the number of the map's axis that runs along it. It is empty unless the
  /// map reads each element once, through such a transpose.
  Ids order_of_reads(const KernelStep& product, Nest& map) {
    Nest& from = *product.nest;
    const Epilogue& epilogue = from.as<ContractionPattern>()->epilogue;
    if (map.as<MapPattern>() == nullptr || map.graph.has(Op::neighbour) || map.graph.has(Op::loop) ||
        map.graph.size() + from.graph.size() > Tunings::merged_nodes ||
        epilogue.values.any([&](Id id) { return from.graph[id].effects; }) ||
        !is_own_position(plan_, from, epilogue.position, {at_batch, at_row, at_column}))
      return {};
    Id position = no_id;
    for (Id id = 0; id != map.graph.size(); ++id) {
      if (map.graph[id].op != Op::load || !product.output_slots().contains(static_cast<Slot>(map.graph[id].attribute)))
        continue;
      const LoadView load(map.graph[id]);
      if (!map.is_unguarded(load) || (position != no_id && position != load.position)) return {};
      position = load.position;
    }
    const SmallVector<NestAxis> kept = kept_axes(from);
    Ids order = position != no_id ? axes_of(map.graph, position) : Ids{};
    if (order.size() != kept.size() || order.size() != map.axes.size() || order.back() != map.axes.back().number ||
        std::ranges::equal(order, map.axes, {}, {}, &NestAxis::number))
      return {};
    Ids index;
    Ids shape;
    for (std::size_t k = 0; k != order.size(); ++k) {
      const NestAxis axis = map.axes[map.place_of(order[k])];
      if (axis.extent != kept[k].extent || order.index_of(order[k]) != k) return {};
      index.push_back(map.index_of(axis));
      shape.push_back(axis.extent);
    }
    return Indexer(program_, map.graph).position(index, shape) == position ? order : Ids{};
  }

  KernelStep merge(const KernelStep& product, const KernelStep& map, const Ids& order) {
    Nest nest = *product.nest;
    Epilogue& epilogue = nest.pattern.get_if<ContractionPattern>()->epilogue;
    const SmallVector<NestAxis> kept = kept_axes(nest);
    KeyMap<Id> indices;
    for (std::size_t k = 0; k != order.size(); ++k) indices[order[k]] = nest.index_of(kept[k]);
    const Slots slots = product.output_slots();
    Indexer indexer(program_, nest.graph);
    Ids roots = map.nest->element;
    roots.push_back(map.nest->as<MapPattern>()->cells.position);
    roots = rewrite(map.nest->graph, roots, [&](Rewritten& node) {
      const std::size_t field = slots.index_of(static_cast<Slot>(node.operation.attribute));
      return node.operation.op == Op::load && field != slots.size() ? epilogue.values[field]
                                                                    : indexer.add(node, indices);
    });
    epilogue = {roots.back(), {roots.begin(), roots.end() - 1}};
    nest.outputs = map.nest->outputs;
    KernelStep merged{.outputs = map.outputs};
    plan_.attach(std::move(nest), merged);
    return merged;
  }

  /// Puts `merged` in place of the tiled form, and a copy of the map after each other form.
  void follow_with(Step& forms, const KernelStep& map, const KernelStep& merged) {
    AlternativesStep& either = *forms.action.get_if<AlternativesStep>();
    either.outputs = map.output_slots();
    const bool calls_library = either.library.routine != nullptr;
    KernelStep copy = map;
    copy.nest = share<Nest>(new Nest(*map.nest));
    copy.nest->prune();
    reads_.add(copy.inputs);
    (calls_library ? either.merged : either.separate).push_back({std::move(copy)});
    if (calls_library) return follow_with(either.separate.front(), map, merged);
    either.merged.front() = {merged};
  }

  Plan& plan_;
  Graph& program_;
  SlotReads reads_;  // It may count too many.
};

inline void merge_transposes(Plan& plan) {
  TransposeMerger merger(plan);
  for_each_block(plan.steps, [&](Block& block) { merger.run(block); });
}

}  // namespace weft::inline WEFT_ABI::detail
