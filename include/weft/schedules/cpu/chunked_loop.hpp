// Lowers a counted scalar loop so that vectors run along it, where they cannot run across the cells around it.
//
// In a loop over neighbours or over objects, most of an iteration depends on the counter alone. That part is computed
// for a chunk of iterations at once, into local arrays. What depends on the rest of the state then follows iteration by
// iteration, so the result is that of the plain loop, bit for bit. Every operation is total, so lanes past the end only
// need their loads guarded.
#pragma once

#include "weft/ir/counted_loop.hpp"
#include "weft/schedules/scalar_lowering.hpp"

namespace weft::inline WEFT_ABI::detail {

class ChunkedLoop {
 public:
  using Instance = Placement::Instance;

  ChunkedLoop(ScalarLowering& lowering, const Instance& instance)
      : in_(lowering),
        b_(lowering.b_),
        instances_(lowering.placement_.instances()),
        loop_({lowering.graph_[instance.node], instance.operands}),
        scope_(instance.scope),
        iteration_(region(instance, LoopView::test_position)),
        kinds_(instances_.size(), Kind::outside),
        is_counted_(CountedLoop::over_scalars(lowering.graph_, LoopView(lowering.graph_[instance.node])).has_value()) {
    iteration_.append(region(instance, LoopView::next_position));
  }

  /// Classifies the iteration. The loop must count up by one to a fixed end, and the part that can go ahead must be
  /// worth it.
  [[nodiscard]] bool applies() {
    if (in_.context_.traits.target.kind != Target::Kind::cpu || !is_counted_) return false;
    counter_ = instances_[loop_.test].operands.front();
    end_ = instances_[loop_.test].operands.back();
    if (!iteration_.contains(counter_) || iteration_.contains(end_)) return false;
    if (in_.context_.findings.loops_in_lanes && !differs_by_column()) return false;
    int cost = 0;
    for (const Id id : iteration_) {
      if (node(id).op == Op::loop) return false;
      kinds_[id] = classify(id);
      if (kinds_[id] == Kind::ahead && node(id).op == Op::primitive && is_floating(node(id).type))
        cost += row_of(node(id).primitive()).cost;
    }
    return cost >= in_.context_.traits.tunings.cpu_chunked_cost;
  }

  void emit(const SmallVector<Variable>& state) {
    const int lanes = in_.context_.traits.tunings.cpu_chunked_rounds;
    const Variable& counter = state[node(counter_).attribute];
    const Value end = in_.values_[end_];
    b_.loop([&] {
      const Value first = b_.get(counter);
      b_.leave_if(~(first < end) | in_.must_stop());
      const Value count = b_.select(within(end - first, lanes), end - first, lanes);
      KeyMap<Pointer> kept;
      b_.for_range(
          0, lanes, 1, [&](Value lane) { emit_ahead(first + lane, lane, count, kept); }, LoopHint::independent);
      b_.for_range(0, count, 1, [&](Value lane) {
        for (const Id id : iteration_) {
          in_.values_[id] = id == counter_ ? first + lane
                            : kinds_[id] == Kind::ahead && kept.contains(id)
                                ? b_.convert(node(id).type, b_.load(kept.at(id), lane))
                            : kinds_[id] == Kind::ahead ? Value()
                                                        : in_.emit_unless_known(id);
        }
        for (std::size_t k = 0; k != state.size(); ++k)
          b_.set(state[k], in_.values_[instances_[loop_.next].operands[k]]);
      });
    });
  }

 private:
  enum class Kind : std::uint8_t {
    outside,  // It is the same in every iteration.
    linear,   // It is the counter plus such a value, or a comparison of those, and is computed in both parts.
    ahead,
    in_turn,
  };

  [[nodiscard]] const GraphNode& node(Id id) const { return in_.graph_[instances_[id].node]; }

  [[nodiscard]] Ids region(const Instance& instance, LoopView::Position part) const {
    return in_.regions_[in_.placement_.scope_of_operand(instance.node, part, instance.scope)];
  }

  /// Whether neighbouring cells may make different iterations.
  [[nodiscard]] bool differs_by_column() const {
    Ids roots{instances_[end_].node, instances_[instances_[loop_.initial].operands[node(counter_).attribute]].node};
    for (Id scope = scope_; in_.placement_.is_side(scope); scope = in_.placement_.scopes()[scope].parent)
      roots.push_back(instances_[in_.guards_[scope]].node);
    return in_.graph_.reachable(roots).any(
        [&](Id id) { return in_.context_.traits.nest.is_coordinate(id, at_column); });
  }

  [[nodiscard]] bool is_cheap_in_both(Id id) const { return kinds_[id] == Kind::outside || kinds_[id] == Kind::linear; }

  /// Whatever gains little from vectors stays in turn, since it would then be computed for idle lanes too.
  [[nodiscard]] Kind classify(Id id) const {
    const GraphNode& own = node(id);
    const Ids& operands = instances_[id].operands;
    if (id == counter_) return Kind::linear;
    if (own.op == Op::fail) return Kind::in_turn;
    if (own.op == Op::variable || !is_scalar(own.op)) return Kind::in_turn;
    // The value of a fault is false, wherever it is reported.
    const auto kind_of = [&](Id operand) { return node(operand).op == Op::fail ? Kind::outside : kinds_[operand]; };
    if (operands.any([&](Id operand) { return kind_of(operand) == Kind::in_turn; })) return Kind::in_turn;
    if (operands.all([&](Id operand) { return kind_of(operand) == Kind::outside; })) return Kind::outside;
    const bool is_of_lines = operands.all([&](Id operand) { return is_cheap_in_both(operand); });
    const bool is_offset =
        (own.is(Primitive::add) && operands.any([&](Id operand) { return kinds_[operand] == Kind::outside; })) ||
        (own.is(Primitive::subtract) && kinds_[operands.back()] == Kind::outside);
    if (is_of_lines && (is_offset || (own.op == Op::primitive && own.type == ScalarType::boolean))) return Kind::linear;
    if (own.op == Op::load && !is_cheap_in_both(operands.front())) return Kind::in_turn;
    const bool is_slow = is_integer_division(own) || own.op == Op::quotient ||
                         (own.op == Op::primitive && row_of(own.primitive()).cost > 8);
    return is_slow || (own.type != ScalarType::boolean && size_of(own.type) < 4) ||
                   (own.op == Op::load && own.type == ScalarType::boolean)
               ? Kind::in_turn
               : Kind::ahead;
  }

  /// Whether the part in turn needs a value of the part that goes ahead.
  [[nodiscard]] bool is_kept(Id id) const {
    return in_.guards_.contains(id) || iteration_.any([&](Id user) {
      return kinds_[user] == Kind::in_turn && instances_[user].operands.contains(id);
    });
  }

  void emit_ahead(Value counter, Value lane, Value count, KeyMap<Pointer>& kept) {
    for (const Id id : iteration_) {
      const GraphNode& own = node(id);
      if (own.op == Op::fail) in_.values_[id] = b_.truth(false);
      if (kinds_[id] == Kind::in_turn) continue;
      if (own.op == Op::load && kinds_[id] == Kind::ahead) {
        const LoadView load({own, instances_[id].operands});
        in_.values_[id] = b_.load_if(in_.values_[load.guard] & (lane < count), in_.context_.inputs[load.input],
                                     in_.values_[load.position]);
      } else {
        in_.values_[id] = id == counter_ ? counter : in_.emit_unless_known(id);
      }
      if (kinds_[id] != Kind::ahead || !is_kept(id)) continue;
      const ScalarType type = own.type == ScalarType::boolean ? ScalarType::i32 : own.type;
      kept[id] = b_.array(Space::local, type, in_.context_.traits.tunings.cpu_chunked_rounds);
      b_.store(kept.at(id), lane, b_.convert(type, in_.values_[id]));
    }
  }

  ScalarLowering& in_;
  Builder& b_;
  const SmallVector<Instance>& instances_;
  LoopView loop_;  // Its members are instances.
  Id scope_;
  Ids iteration_;  // the instances of the head and then of the body
  SmallVector<Kind> kinds_;
  bool is_counted_;
  Id counter_ = no_id, end_ = no_id;
};

}  // namespace weft::inline WEFT_ABI::detail
