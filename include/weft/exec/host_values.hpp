// The host's side of a running plan: extents, checks, tests and kernel arguments.
#pragma once

#include <utility>

#include "weft/ir/evaluate.hpp"
#include "weft/plan/plan.hpp"
#include "weft/runtime/device_array.hpp"

namespace weft::inline WEFT_ABI::detail {

using KernelArguments = SmallVector<Bits, 16>;

class HostValues : public Evaluator {
 public:
  HostValues(const Plan& plan, std::span<const Bits> host_values)
      : Evaluator(plan.program.graph, host_values), graph_(plan.program.graph) {}

  [[gnu::noinline]] ArrayExtents extents(Id array) {
    ArrayExtents result;
    for (const Id extent : graph_.shape(array)) result.push_back(integer(extent));
    return result;
  }

  void append_values(const Ids& scalars, KernelArguments& values) {
    for (const Id scalar : scalars) values.push_back(value(scalar));
  }

  void check(Id array) {
    for (const Id condition : graph_.items(ArrayView(graph_[array]).checks)) value(condition);
    checked_size(extents(array));
  }

  /// Sets the extents of each array of a bundle or a state.
  void set_extents(Id holder, SmallVector<ArrayExtents> all) { bundles_[holder] = std::move(all); }

 protected:
  ~HostValues() = default;

 private:
  std::int64_t extent(Id bundle, std::size_t array, std::size_t axis) final {
    return bundles_.at(holder_of(graph_, bundle))[array][axis];
  }

  const Graph& graph_;
  KeyMap<SmallVector<ArrayExtents>> bundles_;
};

}  // namespace weft::inline WEFT_ABI::detail
