// Lowers a scalar function to kernel IR. The code has no branches but its loops: both sides of a `cond` are computed,
// and only faults and loops wait for their guard. That suits a warp and a vector unit alike.
#pragma once

#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weft/ir/placement.hpp"
#include "weft/kernel/builder.hpp"
#include "weft/schedules/launch.hpp"
#include "weft/schedules/traits.hpp"

namespace weft::inline WEFT_ABI::detail {

/// What the leaves of a Work's graph stand for in one kernel.
struct KernelContext {
  Builder& b;
  const WorkTraits& traits;
  const Variant& variant;
  Values arguments;
  std::vector<Pointer> inputs;
  Pointer faults;
  std::optional<Variable> faulted = {};  // set by a thread that faults
};

/// The arguments of one evaluation.
struct Point {
  std::array<Value, 4> index;  // by Coordinate
  Values operands;
  bool interior = false;  // no stencil reaches an edge from here
  /// Gives the value of a load that the schedule has at hand, or no value.
  std::function<Value(Id)> held = nullptr;
  Value outer_row = {};  // if the schedule knows it
};

class Routine {
 public:
  Routine(const KernelContext& context, const Ids& roots)
      : context_(context), b_(context.b), graph_(context.traits.work.graph), placement_(graph_, roots, Level::scalar) {
    placement_.order(roots);
    regions_.resize(placement_.scopes().size());
    guards_.resize(regions_.size());
    for (Id id = 0; id != placement_.instances().size(); ++id) {
      const Placement::Instance& instance = placement_.instances()[id];
      regions_[placement_.region(instance.scope)].push_back(id);
      guards_[instance.scope] = instance.guard;
    }
  }

  Values operator()(Point point) {
    point_ = std::move(point);
    values_.assign(placement_.instances().size(), {});
    predicates_.assign(regions_.size(), {});
    emit_region(0);
    Values results;
    for (const Id result : placement_.results()) results.push_back(values_[result]);
    return results;
  }

  /// Calls `f` with each node that the last evaluation reached outside every guard and loop, and its value.
  template <std::invocable<Id, Value> F>
  void for_each_certain(F f) const {
    for (const Id id : regions_[0]) {
      if (const Instance& instance = placement_.instances()[id];
          instance.scope == 0 && is_scalar(graph_[instance.node].op))
        f(instance.node, values_[id]);
    }
  }

 protected:
  using Instance = Placement::Instance;

  void emit_region(Id region) {
    for (const Id id : regions_[region]) {
      const Instance& instance = placement_.instances()[id];
      values_[id] = context_.variant.found(instance.node, Variant::holds) ? b_.truth(true)
                                                                          : emit(id, instance, graph_[instance.node]);
    }
  }

  /// Whether `scope` is reached, given that its region is.
  Value predicate(Id scope) {
    Ids pending;
    for (; placement_.is_side(scope) && predicates_[scope].builder == nullptr;
         scope = placement_.scopes()[scope].parent)
      pending.push_back(scope);
    Value reached = placement_.is_side(scope) ? predicates_[scope] : b_.truth(true);
    for (auto side = pending.rbegin(); side != pending.rend(); ++side) {
      const Value test = values_[guards_[*side]];
      reached = predicates_[*side] =
          reached & (placement_.scopes()[*side].kind == Placement::Kind::if_true ? test : ~test);
    }
    return reached;
  }

  Value emit(Id id, const Instance& instance, const GraphNode& node) {
    Values in;
    for (const Id operand : instance.operands) in.push_back(values_[operand]);
    switch (node.op) {
      case Op::constant: return b_.constant(node.type, node.bits);
      case Op::argument: return context_.arguments[node.attribute];
      case Op::index: return point_.index[node.attribute];
      case Op::operand: return point_.operands[node.attribute];
      case Op::primitive:
        if (node.is(Primitive::inside) && is_interior(node.operands[0]) &&
            graph_[node.operands[0]].operands[1] == node.operands[1])
          return b_.truth(true);
        return b_.apply(node.primitive(), in);
      case Op::convert: return b_.convert(node.type, in[0]);
      case Op::reinterpret: return b_.reinterpret(node.type, in[0]);
      case Op::cond: return b_.select(in[0], in[1], in[2]);
      case Op::load:
        if (const Value held = point_.held ? point_.held(instance.node) : Value(); held.builder != nullptr) return held;
        return b_.load_if(in[1], context_.inputs[node.attribute], in[0]);
      case Op::quotient:
        if (instance.node == context_.traits.outer_row && point_.outer_row.builder != nullptr) return point_.outer_row;
        return divide_by_magic(in[0], in[2], in[3]);
      case Op::residue: return in[0] - in[2] * in[1];
      case Op::neighbour:
        return resolve(is_interior(instance.node) ? Edge::none : static_cast<Edge>(node.attribute),
                       in[0] + static_cast<std::int64_t>(node.bits), in[1]);
      case Op::variable:
      case Op::loop_result: return b_.get(variables_[instance.operands[0]][node.attribute]);
      case Op::loop: emit_loop(id, instance); return {};
      case Op::fail:
        b_.when(predicate(instance.scope), [&] {
          b_.fault(context_.faults, node.attribute, in);
          if (depth_ > 0) b_.set(failed_, b_.truth(true));
          if (context_.faulted) b_.set(*context_.faulted, b_.truth(true));
        });
        return b_.truth(false);
      default: return {};
    }
  }

  [[nodiscard]] bool is_interior(Id node) const {
    return point_.interior && context_.traits.is_stencil_neighbour(node);
  }

  Value resolve(Edge edge, Value moved, Value extent) {
    const auto wrapped = [&](Value period) {
      return b_.select(moved % period < 0, moved % period + period, moved % period);
    };
    switch (edge) {
      case Edge::clamp: return greatest(least(moved, extent - 1), 0);
      case Edge::wrap: return wrapped(extent);
      case Edge::mirror: {
        const Value period = greatest(extent * 2 - 2, 1);
        return least(wrapped(period), period - wrapped(period));
      }
      default: return moved;
    }
  }

  Value has_failed() {
    return ~same(b_.load(context_.faults, 0, context_.traits.may_fault ? Order::relaxed : Order::plain), 0);
  }

  /// After a fault, values are meaningless and a loop over them might never end, so it stops at once.
  void emit_loop(Id id, const Instance& loop) {
    const auto items = [&](std::size_t list) -> const Ids& {
      return placement_.instances()[loop.operands[list]].operands;
    };
    std::vector<Variable> state;
    for (const Id initial : items(slot::initial)) state.push_back(b_.variable(values_[initial]));
    variables_[id] = variables_[loop.operands[slot::state]] = state;
    b_.when(predicate(loop.scope), [&] {
      if (depth_++ == 0) failed_ = b_.variable(has_failed());
      b_.loop([&] {
        emit_region(placement_.scope_of_operand(loop.node, slot::test, loop.scope));
        b_.leave_if(~values_[loop.operands[slot::test]] | b_.get(failed_));
        emit_region(placement_.scope_of_operand(loop.node, slot::next, loop.scope));
        for (std::size_t k = 0; k != state.size(); ++k) b_.set(state[k], values_[items(slot::next)[k]]);
      });
      --depth_;
    });
  }

  const KernelContext& context_;
  Builder& b_;
  const Graph& graph_;
  Placement placement_;
  std::vector<Ids> regions_;  // the instances of each, in order
  Ids guards_;                // by scope
  Point point_;
  Values values_, predicates_;
  std::unordered_map<Id, std::vector<Variable>> variables_;  // by the instance of a state or a loop
  Variable failed_;
  int depth_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
