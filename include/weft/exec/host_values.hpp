// The host's side of a running plan: extents, checks, tests and kernel arguments.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "weft/ir/evaluate.hpp"
#include "weft/plan/plan.hpp"

namespace weft::inline WEFT_ABI::detail {

class HostValues : public Evaluator {
 public:
  HostValues(const Plan& plan, std::span<const Bits> literals)
      : Evaluator(plan.program.graph, literals), graph_(plan.program.graph) {}

  std::vector<std::int64_t> extents(Id array) {
    std::vector<std::int64_t> result;
    result.reserve(graph_.shape(array).size());
    for (const Id extent : graph_.shape(array)) result.push_back(integer(extent));
    return result;
  }

  std::vector<Bits> values(const Ids& scalars) {
    std::vector<Bits> result;
    result.reserve(scalars.size());
    for (const Id scalar : scalars) result.push_back(value(scalar));
    return result;
  }

  void check(Id array) {
    for (const Id condition : graph_.list(array, slot::checks)) value(condition);
    checked_size(extents(array));
  }

  /// The extents of an assign step's arrays become those of its bundle or state.
  template <std::invocable<Id> F>
  void assign_extents(const Step& step, F extents_of) {
    std::vector<std::vector<std::int64_t>> all;
    for (const Id array : step.arrays) all.push_back(extents_of(array));
    bundles_[step.node] = std::move(all);
  }
  void set_length(Id filter, std::int64_t length) { bundles_[filter] = {{length}}; }

  /// How many rounds an `iterate` has left, if its kernel for several at once suits the extents; else 0.
  std::int64_t rounds_to_merge(const Step& repeat, std::int64_t done) {
    const Step* const kernel = rounds_kernel(repeat);
    if (kernel == nullptr) return 0;
    const std::int64_t left = integer(graph_[graph_[repeat.node].operands[slot::test]].operands[1]) - done;
    return left > 1 && value(kernel->node) != 0 ? left : 0;
  }

 private:
  std::int64_t extent(Id bundle, std::size_t array, std::size_t axis) final {
    return bundles_.at(holder_of(graph_, bundle))[array][axis];
  }

  const Graph& graph_;
  std::map<Id, std::vector<std::vector<std::int64_t>>> bundles_;
};

}  // namespace weft::inline WEFT_ABI::detail
