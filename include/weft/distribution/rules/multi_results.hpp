// Shards filters and the calls of hand-written kernels.
#pragma once

#include <utility>

#include "weft/builders/control.hpp"
#include "weft/builders/selection.hpp"
#include "weft/distribution/run.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// Each rank keeps what it kept, so no element is sent and the shards become uneven.
inline ValueRef shard_filter(Run& run, Id id) {
  const Cluster& cluster = run.placer.cluster;
  ValueRef flagged = run.take(only_operand(run.graph[id]));
  // Unlike devices might each keep other elements.
  if (flagged->layout.is_whole() && !cluster.transport.rounds_alike)
    flagged = run.placer.moved(flagged, Layout::held_by(0, flagged->size(), cluster.ranks), "");
  const Layout before = flagged->layout;
  ValueRef kept = run.placer.pending(run.graph[id].fields, before, {std::move(flagged)},
                                     [](const Part& part) { return make_filter(part.input()); });
  run.placer.realise({kept});
  if (cluster.account != nullptr) return cluster.account->guess(), kept;
  Counts own;
  for (ArrayRef& part : kept->parts) {
    if (own.push_back(part ? part->size() : 0) == 0) part = nullptr;
  }
  const Counts lengths = cluster.all_gather(own, 1);
  if (before.is_whole() && lengths != Counts(lengths.size(), lengths.front())) {
    throw_error<DeviceError>("the ranks of {} keep {} elements of one filter, so their devices round differently",
                             cluster.transport.name, format_shape(lengths));
  }
  kept->layout = before.is_whole() ? run.placer.whole({lengths.front()}) : Layout::vector_of(lengths);
  return kept;
}

/// Nothing says which elements a hand-written kernel touches, so it runs on the first rank, with all of each array.
inline ValueRefs shard_call(Run& run, Id id, const std::shared_ptr<const Source>& kernel) {
  const Graph& graph = run.graph;
  Placer& placer = run.placer;
  const CallView call(graph[id]);
  const Ids& arrays = graph.items(call.arrays);
  ValueRefs inputs;
  for (const Id array : arrays) {
    ValueRef& input = inputs.push_back(run.array(array));
    if (input->layout.is_whole()) continue;
    SmallVector<Box> boxes(placer.ranks, Box::all_of(ArrayExtents(input->extents().size())));
    boxes.front() = Box::all_of(input->extents());
    input = placer.moved(input, Layout::windows(input->extents(), std::move(boxes)),
                         "gathers a whole array on the first rank, where a hand-written kernel runs");
  }
  SmallVector<Bits> scalars;
  for (const Id scalar : graph.items(call.scalars)) scalars.push_back(run.value(scalar));
  const auto recipe = [&graph, operation = Operation(graph[id]), call, scalars, kernel](const Part& part) {
    NodeList values;
    NodeList given;
    NodeList written;
    for (const Id scalar : graph.items(call.scalars))
      values.push_back(make_host_value(graph[scalar].type, scalars[values.size()]));
    for (const LocalArray& input : part.inputs) given.push_back(input.node);
    for (const Id array : graph.items(call.written)) written.push_back(given[graph.items(call.arrays).index_of(array)]);
    return make_node(operation, {make_list(values), make_list(given), make_list(written)}, 0, kernel);
  };
  ValueRef producer =
      placer.pending({ScalarType::boolean}, Layout::held_by(0, 1, placer.ranks), std::move(inputs), recipe);
  producer->is_recomputed = true;
  ValueRefs results;
  for (const Id array : graph.items(call.written)) {
    const Layout flat = Layout::held_by(0, size_of_extents(run.extents_of(array)), placer.ranks);
    results.push_back(placer.pending(graph[array].fields, flat, {producer}, [which = results.size()](const Part& part) {
      return part.reshape(results_of_call(part.input())[which]);
    }));
  }
  producer = nullptr;
  placer.realise(results);
  for (std::size_t k = 0; k != results.size(); ++k)
    results[k] = placer.spread(results[k], run.extents_of(graph.items(call.written)[k]),
                               "the first rank shares out the results of a hand-written kernel");
  return results;
}

}  // namespace weft::inline WEFT_ABI::detail::distribution
