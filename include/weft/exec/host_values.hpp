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
      : Evaluator(plan.program.graph, host_values),
        graph_(plan.program.graph),
        first_values_(host_values.begin(), host_values.end()) {}

  /// Starts another run. What follows only from host values that have never changed is still known, and most does:
  /// the extents of a model's weights, say, and the checks of those.
  void begin_again(std::span<const Bits> host_values) {
    bind_host_values(host_values);
    bool is_stale = !has_run_again_;
    has_changed_.resize(host_values.size());
    for (std::size_t k = 0; k != host_values.size(); ++k) {
      if (host_values[k] != first_values_[k] && !has_changed_[k]) is_stale = has_changed_[k] = true;
    }
    if (is_stale) find_changeable();
    has_run_again_ = true;
    for (const Id id : changeable_) forget(id);
  }

  [[gnu::noinline]] ArrayExtents extents(Id array) {
    ArrayExtents result;
    for (const Id extent : graph_.shape(array)) result.push_back(integer(extent));
    return result;
  }

  void append_values(const Ids& scalars, KernelArguments& values) {
    for (const Id scalar : scalars) values.push_back(value(scalar));
  }

  void check(Id array) {
    const ArrayView view(graph_[array]);
    if (!known(view.checks)) {
      for (const Id condition : graph_.items(view.checks)) value(condition);
      mark(view.checks);
    }
    if (!known(view.shape)) {
      checked_size(extents(array));
      mark(view.shape);
    }
  }

  /// Sets the extents of each array of a bundle or a state.
  void set_extents(Id holder, SmallVector<ArrayExtents> all) { bundles_[holder] = std::move(all); }

 protected:
  ~HostValues() = default;

 private:
  std::int64_t extent(Id bundle, std::size_t array, std::size_t axis) final {
    return bundles_.at(holder_of(graph_, bundle))[array][axis];
  }

  [[gnu::noinline]] void find_changeable() {
    SmallVector<bool> changes(graph_.size());
    changeable_.clear();
    for (Id id = 0; id != graph_.size(); ++id) {
      const GraphNode& node = graph_[id];
      changes[id] = is_array_level(node.op) || node.op == Op::state ||
                    (node.op == Op::host_value && has_changed_[node.bits]) ||
                    node.operands.any([&](Id operand) { return changes[operand]; });
      if (changes[id] && !node.open && !is_array_level(node.op)) changeable_.push_back(id);
    }
  }

  const Graph& graph_;
  SmallVector<Bits, 16> first_values_;
  SmallVector<bool> has_changed_;  // by host value
  Ids changeable_;                 // the scalars and lists that may differ from one run to the next
  bool has_run_again_ = false;
  KeyMap<SmallVector<ArrayExtents>> bundles_;
};

}  // namespace weft::inline WEFT_ABI::detail
