// Lowers a scalar function to kernel IR. The code has no branches but its loops: both sides of a `cond` are computed,
// and only faults and loops wait for their guard. That suits a warp and a vector unit alike.
#pragma once

#include <utility>

#include "weft/core/fault.hpp"
#include "weft/ir/extension.hpp"
#include "weft/ir/placement.hpp"
#include "weft/kernel/builder.hpp"
#include "weft/schedules/launch.hpp"
#include "weft/schedules/traits.hpp"

namespace weft::inline WEFT_ABI::detail {

/// What the leaves of a nest's graph stand for in one kernel.
struct KernelContext {
  Builder& b;
  const NestTraits& traits;
  const Findings& findings;
  Values arguments;
  SmallVector<Pointer> inputs;
  Pointer faults;
  const Variable* faulted = nullptr;  // a variable that a thread sets when it faults, if there is one
};

/// A cell's place among some consecutive columns, or rows, which all lie within the array.
struct PlaceInRun {
  int place = 0, length = 0;

  [[nodiscard]] bool reaches(std::int64_t offset) const { return place + offset >= 0 && place + offset < length; }
};

/// The arguments of one evaluation.
struct Point {
  std::array<Value, 5> index;  // by Coordinate
  Values operands;
  bool interior = false;  // no stencil reaches an edge from here
  /// Gives the value of a load, or of a quotient, that the schedule has at hand, or no value.
  FunctionRef<Value(Id)> held = nullptr;
  bool clear_of_row_ends = false;  // no stencil reaches either end of the row from here
  PlaceInRun in_row = {}, in_column = {};
  Value outer_row = {};  // if the schedule knows it
  Value is_real = {};    // If there is one, a fault counts only where it holds.
};

class ScalarLowering;

/// What a scalar loop brings: a better way to lower some of its kind.
class LoopExtension : public Extension {
 public:
  /// Emits the iterations of a loop whose variables are `state`, or else returns false.
  virtual bool try_to_emit(ScalarLowering& lowering, const Placement::Instance& instance,
                           const SmallVector<Variable>& state) const = 0;

 protected:
  ~LoopExtension() = default;
};

class ScalarLowering {
 public:
  [[gnu::noinline]] ScalarLowering(const KernelContext& context, const Ids& roots)
      : context_(context), b_(context.b), graph_(context.traits.nest.graph), placement_(graph_, roots, Level::scalar) {
    placement_.order(roots);
    regions_.resize(placement_.scopes().size());
    guards_.resize(regions_.size());
    for (Id id = 0; id != placement_.instances().size(); ++id) {
      const Placement::Instance& instance = placement_.instances()[id];
      regions_[placement_.region(instance.scope)].push_back(id);
      guards_[instance.scope] = instance.guard;
    }
  }

  ScalarLowering(ScalarLowering&&) = default;
  [[gnu::noinline]] ~ScalarLowering() = default;

  /// Emits the function at the builder's current place, and gives its results. It may be called many times.
  [[gnu::noinline]] Values operator()(Point point) {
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
  friend class ChunkedLoop;

  using Instance = Placement::Instance;

  void emit_region(Id region) {
    for (const Id id : regions_[region]) values_[id] = emit_unless_known(id);
  }

  Value emit_unless_known(Id id) {
    const Instance& instance = placement_.instances()[id];
    return context_.findings.has(instance.node, Findings::holds) ? b_.truth(true) : emit_with_range(id, instance);
  }

  Value emit_with_range(Id id, const Instance& instance) {
    const Value value = emit(id, instance, graph_[instance.node]);
    const SmallVector<std::uint8_t>& fits = context_.findings.fits;
    if (!fits.empty() && fits[instance.node] != 0) b_.note_fits(value, fits[instance.node]);
    return value;
  }

  /// Whether `scope` is reached, given that its region is.
  Value predicate(Id scope) {
    Ids pending;
    for (; placement_.is_side(scope) && predicates_[scope].builder == nullptr;
         scope = placement_.scopes()[scope].parent)
      pending.push_back(scope);
    Value reached = placement_.is_side(scope) ? predicates_[scope] : b_.truth(true);
    for (; !pending.empty(); pending.pop_back()) {
      const Id side = pending.back();
      const Value test = values_[guards_[side]];
      reached = predicates_[side] =
          reached & (placement_.scopes()[side].kind == Placement::Kind::if_true ? test : ~test);
    }
    return reached;
  }

  Value emit(Id id, const Instance& instance, const GraphNode& node) {
    // These views give the instances of the operands, and not their nodes.
    const Operands operands(node, instance.operands);
    const auto all_values = [&] {
      Values values;
      for (const Id operand : instance.operands) values.push_back(values_[operand]);
      return values;
    };
    const bool is_narrow = context_.findings.has(instance.node, Findings::narrow);
    switch (node.op) {
      case Op::constant: return b_.constant(node.type, node.bits);
      case Op::argument: return context_.arguments[node.attribute];
      case Op::index: return point_.index[node.attribute];
      case Op::operand: return point_.operands[node.attribute];
      case Op::primitive:
        if (is_integer_division(node))
          return divide(instance.node, values_[BinaryView(operands).left], values_[BinaryView(operands).right]);
        if (is_interior_test(node)) return b_.truth(true);
        return apply_at(instance.node, node.primitive(), all_values());
      case Op::convert: return b_.convert(node.type, values_[instance.operands.front()]);
      case Op::reinterpret: return b_.reinterpret(node.type, values_[instance.operands.front()]);
      case Op::cond: {
        const ChoiceView cond(operands);
        return b_.select(values_[cond.test], values_[cond.if_true], values_[cond.if_false]);
      }
      case Op::load: {
        if (const Value held = point_.held ? point_.held(instance.node) : Value(); held.builder != nullptr) return held;
        const LoadView load(operands);
        if (is_narrow) return b_.load_near(values_[load.guard], context_.inputs[load.input], values_[load.position]);
        return b_.load_if(values_[load.guard], context_.inputs[load.input], values_[load.position]);
      }
      case Op::quotient: {
        if (instance.node == context_.traits.outer_row && point_.outer_row.builder != nullptr) return point_.outer_row;
        if (const Value held = point_.held ? point_.held(instance.node) : Value(); held.builder != nullptr) return held;
        const QuotientView division(operands);
        const auto by_magic = is_narrow ? divide_narrow_by_magic : divide_by_magic;
        return by_magic(values_[division.position], values_[division.magic], values_[division.shift]);
      }
      case Op::residue: {
        const ResidueView division(operands);
        // As a sum, whose constants the builder moves outside, so that it sees which rows of a band are the same.
        return values_[division.position] + (0 - values_[division.quotient] * values_[division.extent]);
      }
      case Op::neighbour: {
        const NeighbourView neighbour(operands);
        const Value moved = values_[neighbour.index] + neighbour.offset;
        const Value extent = values_[neighbour.extent];
        if (is_interior(instance.node)) return moved;
        if (!context_.findings.has(instance.node, Findings::wraps_once)) return resolve(neighbour.edge, moved, extent);
        if (neighbour.edge == Edge::clamp)
          return neighbour.offset < 0 ? apply_at(instance.node, Primitive::max, {moved, b_.index(0)})
                                      : apply_at(instance.node, Primitive::min, {moved, extent - 1});
        const bool wraps = neighbour.edge == Edge::wrap;
        return neighbour.offset < 0
                   ? b_.select(moved < 0, wraps ? moved + extent : 0 - moved, moved)
                   : b_.select(moved >= extent, wraps ? moved - extent : extent * 2 - 2 - moved, moved);
      }
      case Op::variable:
      case Op::loop_result: return b_.get(variables_.at(instance.operands.front())[node.attribute]);
      case Op::loop: emit_loop(id, instance); return {};
      case Op::fail:
        b_.when(
            point_.is_real.builder != nullptr ? predicate(instance.scope) & point_.is_real : predicate(instance.scope),
            [&] {
              if (is_print(node.attribute)) return log_print(node.attribute, all_values());
              b_.fault(context_.faults, node.attribute, all_values());
              if (depth_ > 0) b_.set(failed_, b_.truth(true));
              if (context_.faulted != nullptr) b_.set(*context_.faulted, b_.truth(true));
            });
        return b_.truth(false);
      case Op::list:
      case Op::state: return {};
      case Op::host_value:
      case Op::element:
      case Op::flat_element:
      case Op::read:
      case Op::counter:
      case Op::extent:
      case Op::valid_shape:
      case Op::succeeds:
      case Op::launched:
      case Op::alias:
      case Op::subscript: WEFT_ARRAY_LEVEL_CASES break;
    }
    throw_internal("a flat nest has a node that only a program or a nest may have");
  }

  /// No vector unit divides integers, and a GPU takes about a hundred instructions for those of 64 bits.
  Value divide(Id node, Value a, Value divisor) {
    const auto has = [&](Findings::Flag flag) { return context_.findings.has(node, flag); };
    const ScalarType type = graph_[node].type;
    Primitive primitive = graph_[node].primitive();
    if (has(Findings::wraps_once)) {
      const Value lowered = b_.select(a >= divisor, a - divisor, a);
      if (!is_signed(type)) return lowered;
      return primitive == Primitive::floor_modulo ? b_.select(a < 0, a + divisor, lowered)
                                                  : b_.select(same(a + divisor, 0), 0, lowered);
    }
    if (has(Findings::by_power_of_two)) {
      if (primitive != Primitive::divide) return a & (divisor - 1);
      // A shift rounds down, and a quotient towards zero.
      if (!has(Findings::natural)) a = a + (a >> (width_of(type) - 1) & (divisor - 1));
      return a >> b_.convert(type, b_.apply(Primitive::popcount, {divisor - 1}));
    }
    if (has(Findings::natural) && primitive == Primitive::floor_modulo) primitive = Primitive::modulo;
    const bool is_unsigned = has(Findings::natural) && context_.traits.target.kind == Target::Kind::gpu;
    const ScalarType computed = !has(Findings::narrow) ? type : is_unsigned ? ScalarType::u32 : ScalarType::i32;
    return b_.convert(type, b_.apply(primitive, {b_.convert(computed, a), b_.convert(computed, divisor)}));
  }

  /// Applies a primitive for a node, to the lower halves of the operands if that is narrow.
  Value apply_at(Id node, Primitive primitive, Values operands) {
    if (!context_.findings.has(node, Findings::narrow)) return b_.apply(primitive, std::move(operands));
    for (Value& operand : operands) operand = b_.convert(ScalarType::i32, operand);
    const Value result = b_.apply(primitive, operands);
    return b_.type(result) == ScalarType::i32 ? b_.index(result) : result;
  }

  /// Whether `node` tests that a stencil's neighbour is within its axis, at a point where that is known.
  [[nodiscard]] bool is_interior_test(const GraphNode& node) const {
    if (!node.is(Primitive::inside)) return false;
    const BinaryView test(node);
    return is_interior(test.left) && NeighbourView(graph_[test.left]).extent == test.right;
  }

  [[nodiscard]] bool is_interior(Id node) const {
    const NestTraits& traits = context_.traits;
    if (!traits.is_stencil_neighbour(node)) return false;
    const std::int64_t offset = NeighbourView(graph_[node]).offset;
    return point_.interior ||
           ((point_.clear_of_row_ends || point_.in_row.reaches(offset)) && traits.moves_along_row(node)) ||
           (point_.in_column.reaches(offset) && traits.moves_along_column(node));
  }

  Value resolve(Edge edge, Value moved, Value extent) {
    const auto wrapped = [&](Value period) {
      return b_.select(moved % period < 0, moved % period + period, moved % period);
    };
    switch (edge) {
      case Edge::clamp: return max(min(moved, extent - 1), 0);
      case Edge::wrap: return wrapped(extent);
      case Edge::mirror: {
        const Value period = max(extent * 2 - 2, 1);
        return min(wrapped(period), period - wrapped(period));
      }
      case Edge::none: break;
    }
    return moved;
  }

  Value has_failed() {
    return ~same(b_.load(context_.faults, 0, context_.traits.may_fault ? Order::relaxed : Order::plain), 0);
  }

  /// A stop request is a fault that may arrive at any time.
  Value must_stop() { return context_.traits.target.polls() ? b_.get(failed_) | has_failed() : b_.get(failed_); }

  void log_print(std::uint32_t code, Values words) {
    constexpr auto length = static_cast<std::int64_t>(FaultRecord{}.size());
    words.insert(0, b_.index(code));
    b_.when(b_.load(context_.faults, length, Order::relaxed) < most_logged_prints, [&] {
      const Value number = b_.atomic(Atomic::add, context_.faults, length, {1});
      b_.when(number < most_logged_prints, [&] {
        for (std::size_t k = 0; k != words.size(); ++k)
          b_.store(context_.faults, number * length + (length + 1 + static_cast<std::int64_t>(k)), words[k],
                   Order::relaxed);
      });
    });
  }

  /// After a fault, values are meaningless and a loop over them might never end, so it stops at once.
  void emit_loop(Id id, const Instance& instance) {
    const LoopView loop({graph_[instance.node], instance.operands});
    const auto items = [&](Id list) -> const Ids& { return placement_.instances()[list].operands; };
    SmallVector<Variable> state;
    for (const Id initial : items(loop.initial)) state.push_back(b_.variable(values_[initial]));
    variables_[id] = state;
    variables_[loop.state] = state;
    b_.when(predicate(instance.scope), [&] {
      if (depth_++ == 0) failed_ = b_.variable(has_failed(), Sharing::among_lanes);
      const auto* const extension = static_cast<const LoopExtension*>(graph_[instance.node].extension);
      if (extension == nullptr || !extension->try_to_emit(*this, instance, state))
        b_.loop([&] {
          emit_region(placement_.scope_of_operand(instance.node, LoopView::test_position, instance.scope));
          b_.leave_if(~values_[loop.test] | must_stop());
          emit_region(placement_.scope_of_operand(instance.node, LoopView::next_position, instance.scope));
          for (std::size_t k = 0; k != state.size(); ++k) b_.set(state[k], values_[items(loop.next)[k]]);
        });
      --depth_;
    });
  }

  const KernelContext& context_;
  Builder& b_;
  const Graph& graph_;
  Placement placement_;
  SmallVector<Ids> regions_;  // the instances of each, in order
  Ids guards_;                // by scope
  Point point_;
  Values values_, predicates_;
  KeyMap<SmallVector<Variable>> variables_;  // by the instance of a state or a loop
  Variable failed_;
  int depth_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
