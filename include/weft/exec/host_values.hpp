// The host's side of a running plan: extents, checks, tests and kernel arguments.
#pragma once

#include <array>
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

  /// Null if they have never been set.
  [[nodiscard]] const SmallVector<ArrayExtents>* extents_in(Id holder) const { return multi_results_.find(holder); }

  /// Sets the extents of each array of a multi-result operation or a state.
  void set_extents(Id holder, SmallVector<ArrayExtents> all) { multi_results_[holder] = std::move(all); }

 protected:
  ~HostValues() = default;

  /// Starts another run. What follows only from host values that have never changed is still known, and most does: the
  /// extents of a model's weights, say, and the checks of those. Returns whether less is known than at the last start.
  bool begin_again(std::span<const Bits> host_values) {
    bind_host_values(host_values);
    bool is_stale = !std::exchange(has_run_again_, true);
    has_changed_.resize(host_values.size());
    for (std::size_t k = 0; k != host_values.size(); ++k) {
      if (host_values[k] != first_values_[k] && !has_changed_[k]) is_stale = has_changed_[k] = true;
    }
    if (is_stale) find_changeable();
    for (const Id id : forgotten_) forget(id);
    for (const Recomputed& scalar : recomputed_) recompute(scalar, host_values);
    return is_stale;
  }

  /// The first scalar or list that is equal to this one in every run, or no_id if this one never changes. It follows
  /// `begin_again`.
  [[nodiscard]] Id changeable_class(Id id) const { return is_changeable_[id] ? first_equal_[id] : no_id; }

 private:
  /// Arithmetic, with as much of its node as it takes to compute it. To go through these in order is
  /// several times as quick as to reach their nodes on demand.
  struct Recomputed {
    Id id;
    std::array<Id, 3> operands;  // The last is repeated. A host value has its number instead.
    Op op;                       // An alias takes the value of an earlier scalar.
    Primitive primitive = {};
    ScalarType type = {}, operand_type = {};
  };

  std::int64_t extent(Id producer, std::size_t array, std::size_t axis) final {
    return multi_results_.at(holder_of(graph_, producer))[array][axis];
  }

  /// Each layer of a network has host values of its own, which are equal to the others'. So nodes are numbered by
  /// value, and only the first of a kind is computed. Faults are all of one kind, since a run meets only the first.
  Key value_key(Id id) {
    const GraphNode& node = graph_[id];
    const bool is_fault = node.op == Op::fail || (node.op == Op::convert && graph_[only_operand(node)].op == Op::fail);
    if (is_fault) return {};
    if (!is_changeable_[id] && is_scalar(node.op) && known(id)) return {static_cast<Bits>(node.type), value(id)};
    if (!is_changeable_[id] || (node.op != Op::list && !is_arithmetic(node))) return {id};
    Ids operands;
    for (const Id operand : node.operands) operands.push_back(first_equal_[operand]);
    Key key;
    append_key(key, node, operands.data(), operands.size());
    return key;
  }

  static bool is_arithmetic(const GraphNode& node) {
    return node.op == Op::primitive || node.op == Op::convert || node.op == Op::cond || node.op == Op::valid_shape;
  }

  [[gnu::noinline]] void find_changeable() {
    is_changeable_.assign(graph_.size(), false);
    first_equal_.assign(graph_.size(), no_id);
    forgotten_.clear();
    recomputed_.clear();
    KeyMap<Id> firsts;
    for (Id id = 0; id != graph_.size(); ++id) {
      const GraphNode& node = graph_[id];
      const Ids& in = node.operands;
      is_changeable_[id] = is_array_level(node.op) || node.op == Op::state ||
                           (node.op == Op::host_value && has_changed_[node.bits]) ||
                           in.any([&](Id operand) { return is_changeable_[operand]; });
      // What mentions a variable is computed anew whenever that is bound.
      const bool is_kept = !node.open && node.loops.empty() && !is_array_level(node.op);
      const Id first = first_equal_[id] = is_kept ? firsts.find_or_add(value_key(id), id) : id;
      if (!is_changeable_[id] || !is_kept) continue;
      if (node.op == Op::host_value) {
        recomputed_.push_back({id, {static_cast<Id>(node.bits)}, node.op});
      } else if (!known(id) || !is_arithmetic(node)) {
        forgotten_.push_back(id);
      } else if (first != id) {
        recomputed_.push_back({id, {first, first, first}, Op::alias});
      } else {
        recomputed_.push_back({id,
                               {in.front(), in[in.size() / 2], in.back()},
                               node.op,
                               node.primitive(),
                               node.type,
                               graph_[in.front()].type});
      }
    }
  }

  /// If that needs an operand which is not known, such as a fault, the scalar is left to be evaluated on demand.
  void recompute(const Recomputed& scalar, std::span<const Bits> host_values) {
    auto [a, b, c] = scalar.operands;
    if (scalar.op == Op::host_value) return settle(scalar.id, host_values[a]);
    if (scalar.op == Op::cond && known(a)) b = c = value(a) != 0 ? b : c;
    forget(scalar.id);
    if (!known(a) || !known(b) || !known(c)) return;
    if (scalar.op == Op::valid_shape) {
      if (graph_[scalar.id].operands.all([this](Id extent) { return known(extent); })) succeeds({scalar.id});
    } else if (scalar.op == Op::primitive) {
      settle(scalar.id, apply_primitive(scalar.primitive, scalar.operand_type, value(a), value(b), value(c)));
    } else {
      settle(scalar.id,
             scalar.op == Op::convert ? convert_scalar(scalar.type, scalar.operand_type, value(a)) : value(b));
    }
  }

  const Graph& graph_;
  KeyMap<SmallVector<ArrayExtents>> multi_results_;

  // These serve the runs after the first.
  bool has_run_again_ = false;
  SmallVector<Bits, 16> first_values_;
  SmallVector<bool> has_changed_;    // by host value
  SmallVector<bool> is_changeable_;  // by node
  Ids first_equal_;                  // by node
  Ids forgotten_;
  SmallVector<Recomputed> recomputed_;
};

}  // namespace weft::inline WEFT_ABI::detail
