// What the rule for an operation sees of the run that it is part of.
#pragma once

#include <span>
#include <utility>

#include "weft/builders/combiner.hpp"
#include "weft/distribution/binder.hpp"
#include "weft/ir/checked_scalars.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class Run : public Evaluator {
 public:
  virtual ValueRef array(Id id) = 0;
  /// The same, for a rule that stores values before it returns. If no other node needs the array, the rule then holds
  /// it alone, and so it is fused or overwritten.
  virtual ValueRef take(Id id) = 0;

  ArrayExtents extents_of(Id array_id) {
    ArrayExtents extents;
    for (const Id extent : graph.shape(array_id)) extents.push_back(integer(extent));
    return extents;
  }

  /// Evaluates the checks of an array, and gives its extents.
  ArrayExtents checked_extents_of(Id array_id) {
    for (const Id condition : graph.items(ArrayView(graph[array_id]).checks)) value(condition);
    ArrayExtents extents = extents_of(array_id);
    checked_size(extents);
    checked_.add_check(array_id);
    return extents;
  }

  /// `shape` is that of the array which the function belongs to.
  FunctionPointer capture(const Ids& roots, const Ids& shape, const Ids& parameters = {}) {
    KeySet extents;
    for (const Id extent : shape) extents.insert(extent);
    for (const Id id : graph.reachable(
             roots, [&](Id other) { return is_array_level(graph[other].op) || parameters.contains(other); })) {
      for (std::size_t axis = 0; is_array(graph[id].op) && axis != graph.rank(id); ++axis)
        extents.insert(graph.shape(id)[axis]);
      // A check that was made in an earlier iteration of a loop may not have been made in this one.
      if (checked_.contains(id) && known(id) && graph[id].type == ScalarType::i64) extents.insert(id);
    }
    return share<const Function>(new Function(graph, *this, roots, std::move(extents), parameters));
  }

  const Graph& graph;
  Placer& placer;
  KnownReads known_reads;

 protected:
  Run(const Graph& program, std::span<const Bits> host_values, Placer& places)
      : Evaluator(program, host_values), graph(program), placer(places), checked_(program) {}
  ~Run() = default;

 private:
  CheckedScalars checked_;
};

/// The operator of a collective and its seed, on one rank. It serves as a Combiner.
struct LocalOperator {
  const LocalFunction& function;
  const Ids &combine, &start;

  NodeList operator()(const NodeList& a, const NodeList& b) const { return function(combine, Frame(0), joined(a, b)); }
  [[nodiscard]] NodeList seed() const { return function(start, Frame(0)); }
};

/// The operator of a collective and its seed, with whatever arrays they read.
class BoundOperator {
 public:
  BoundOperator(Run& run, const Ids& combine, const Ids& seed = {}, const Ids& parameters = {})
      : placer_(run.placer), combine_(combine), seed_(seed) {
    Ids roots = combine;
    roots.append(seed);
    FunctionPointer function = run.capture(roots, {}, parameters);
    ValueRefs sources;
    for (const Function::Site& site : function->sites) sources.push_back(run.array(site.array));
    ReadBinder binder(placer_, run.known_reads, std::move(function), sources, placer_.whole({}));
    reads_ = share<const Reads>(new Reads(std::move(binder.reads)));
    inputs_ = std::move(binder.inputs);
  }

  /// A pending value whose recipe applies the operator.
  [[nodiscard]] ValueRef pending(Fields fields, Layout layout, ValueRefs inputs,
                                 std::function<NodeRef(const Part&, const LocalOperator&)> recipe) const {
    const std::size_t first = inputs.size();
    inputs.append(inputs_);
    return placer_.pending(
        std::move(fields), std::move(layout), std::move(inputs),
        [reads = reads_, combine = combine_, seed = seed_, first, recipe = std::move(recipe)](const Part& part) {
          const Box no_cells;
          return recipe(part,
                        {LocalFunction(*reads, part.program, no_cells, part.inputs.data() + first), combine, seed});
        });
  }

  [[nodiscard]] bool has_seed() const { return !seed_.empty(); }

 private:
  Placer& placer_;
  Ids combine_, seed_;
  std::shared_ptr<const Reads> reads_;
  ValueRefs inputs_;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
