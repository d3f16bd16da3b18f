// Lowers a scalar function with loops for a batch of columns at once, so that the host's compiler can vectorise it.
//
// The function's loops go outside, and the code between them becomes loops over the batch's lanes. What all lanes share
// stays scalar; what differs from lane to lane passes from one such loop to the next in an array. A loop whose lanes
// disagree about going on runs until the last has finished, while the others keep their state.
#pragma once

#include <algorithm>
#include <utility>

#include "weft/schedules/cpu/map.hpp"
#include "weft/schedules/scalar_lowering.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

class Lockstep : ScalarLowering {
 public:
  static constexpr int lanes = 32;

  Lockstep(const KernelContext& context, const Ids& roots)
      : ScalarLowering(context, roots), varies_(instances().size()) {
    for (bool changed = is_small(); changed;) {
      changed = false;
      for (Id id = 0; id != instances().size(); ++id) changed |= spread_variation(id);
    }
  }

  /// Finished lanes go on computing, so a loop that they leave at different times may hold only cheap arithmetic.
  [[nodiscard]] bool applies() {
    if (!is_small()) return false;
    for (Id id = 0; id != instances().size(); ++id) {
      if (node_of(id).op != Op::loop || !diverges(id)) continue;
      for (const LoopView::Position part : {LoopView::test_position, LoopView::next_position}) {
        const Ids& inside = region_of(id, part);
        if (!inside.all([&](Id one) { return is_harmless(one); })) return false;
      }
    }
    return true;
  }

  /// Evaluates `lanes` columns from `first`, and calls `use` with each lane and its results.
  void operator()(const Point& first, FunctionRef<void(Value, const Values&)> use) {
    point_ = first;
    first_column_ = first.index[at_column];
    values_.assign(instances().size(), {});
    emit_batch(regions_[0], [&](Value lane) {
      Values results;
      for (const Id result : placement_.results()) results.push_back(values_[result]);
      use(lane, results);
    });
  }

 private:
  using LaneCode = FunctionRef<void(Value lane)>;

  /// One value for each lane. A `bool` is widened, since compilers do not vectorise arrays of them.
  struct Column {
    Pointer array;
    ScalarType type;
  };

  struct Kept {
    Id instance;
    Column column;
  };

  /// A variable of a loop: a column if it varies.
  struct LoopVariable {
    Column column;
    Variable shared;
  };

  [[nodiscard]] const SmallVector<Instance>& instances() const { return placement_.instances(); }
  [[nodiscard]] const GraphNode& node_of(Id id) const { return graph_[instances()[id].node]; }
  [[nodiscard]] bool holds(Id id) const { return context_.findings.has(instances()[id].node, Findings::holds); }
  [[nodiscard]] bool is_small() const { return instances().size() <= 512; }
  /// Its members are instances, and not nodes.
  [[nodiscard]] LoopView loop_at(Id id) const { return LoopView({node_of(id), instances()[id].operands}); }
  [[nodiscard]] const Ids& items(Id list) const { return instances()[list].operands; }

  const Ids& region_of(Id loop, LoopView::Position part) {
    return regions_[placement_.scope_of_operand(instances()[loop].node, part, instances()[loop].scope)];
  }

  /// The state that a variable or a loop's result is part of.
  [[nodiscard]] Id state_of(Id id) const {
    const Id whole = instances()[id].operands.front();
    return node_of(id).op == Op::variable ? whole : loop_at(whole).state;
  }
  [[nodiscard]] bool reads_state(Id id) const {
    return node_of(id).op == Op::variable || node_of(id).op == Op::loop_result;
  }
  [[nodiscard]] bool slot_varies(Id state, std::size_t k) const {
    return varying_slots_.contains(pair_key(state, static_cast<Id>(k)));
  }

  [[nodiscard]] bool diverges(Id loop) const {
    for (Id scope = instances()[loop].scope; placement_.is_side(scope); scope = placement_.scopes()[scope].parent) {
      if (varies_[guards_[scope]]) return true;
    }
    return varies_[loop_at(loop).test];
  }

  /// Returns whether anything more is now known to vary.
  bool spread_variation(Id id) {
    const GraphNode& node = node_of(id);
    if (node.op == Op::loop) {
      const std::size_t known = varying_slots_.size();
      for (Id k = 0; k != items(loop_at(id).initial).size(); ++k) {
        if (diverges(id) || varies_[items(loop_at(id).initial)[k]] || varies_[items(loop_at(id).next)[k]])
          varying_slots_.insert(pair_key(loop_at(id).state, k));
      }
      return varying_slots_.size() != known;
    }
    if (varies_[id] || holds(id) || node.op == Op::fail || !is_scalar(node.op)) return false;
    const Ids& operands = instances()[id].operands;
    varies_[id] = node.op == Op::index ? node.attribute == at_column
                  : reads_state(id)    ? slot_varies(state_of(id), node.attribute)
                                       : operands.any([&](Id k) { return varies_[k]; });
    return varies_[id];
  }

  [[nodiscard]] bool is_harmless(Id id) const {
    const GraphNode& node = node_of(id);
    if (node.op == Op::fail) {
      const Id scope = instances()[id].scope;
      return placement_.scopes()[scope].kind == Placement::Kind::if_false && holds(guards_[scope]);
    }
    const bool divides = is_integer_division(node);
    return node.op != Op::load && node.op != Op::loop && !(divides && size_of(node.type) == 8);
  }

  Column column(ScalarType type) {
    return {b_.array(Space::local, type == ScalarType::boolean ? ScalarType::i32 : type, lanes), type};
  }
  void store(const Column& to, Value lane, Value value) {
    b_.store(to.array, lane, b_.convert(b_.type(to.array), value));
  }
  Value load(const Column& from, Value lane) { return b_.convert(from.type, b_.load(from.array, lane)); }

  /// Emits instances that have no loop among them, and then `last` for each lane. With `keep`, later code may use them.
  void emit_straight(const Ids& ids, bool keep, LaneCode last) {
    for (const Id id : ids) {
      if (node_of(id).op == Op::fail) {
        values_[id] = b_.truth(false);
      } else if (!varies_[id]) {
        values_[id] = holds(id)         ? b_.truth(true)
                      : reads_state(id) ? b_.get(slots_[state_of(id)][node_of(id).attribute].shared)
                                        : emit(id, instances()[id], node_of(id));
      }
    }
    const auto each_lane = [&](Value lane) {
      point_.index[at_column] = first_column_ + lane;
      predicates_.assign(regions_.size(), {});
      for (const auto& [id, kept] : kept_) values_[id] = load(kept, lane);
      for (const Id id : ids) {
        if (node_of(id).op == Op::fail) emit(id, instances()[id], node_of(id));
        if (!varies_[id]) continue;
        values_[id] = reads_state(id) ? load(slots_[state_of(id)][node_of(id).attribute].column, lane)
                                      : emit(id, instances()[id], node_of(id));
        if (keep) store(kept_.push_back({id, column(b_.type(values_[id]))}).column, lane, values_[id]);
      }
      last(lane);
    };
    b_.for_range(0, lanes, 1, each_lane, LoopHint::independent);
  }

  void emit_batch(const Ids& region, LaneCode last, bool keep = false) {
    Ids straight;
    for (const Id id : region) {
      if (node_of(id).op != Op::loop) {
        straight.push_back(id);
        continue;
      }
      const Column reached = column(ScalarType::boolean);
      const SmallVector<LoopVariable> state = enter_loop(id, std::exchange(straight, {}), reached);
      const std::size_t outside = kept_.size();
      if (depth_++ == 0) failed_ = b_.variable(has_failed());
      diverges(id) ? emit_divergent(id, state, reached) : emit_uniform(id, state);
      --depth_;
      kept_.truncate(outside);
    }
    emit_straight(straight, keep, last);
  }

  /// Emits the code `before` a loop, and gives the loop's variables their initial values.
  SmallVector<LoopVariable> enter_loop(Id loop, const Ids& before, const Column& reached) {
    const Id state = loop_at(loop).state;
    const Ids& initial = items(loop_at(loop).initial);
    SmallVector<LoopVariable> slots(initial.size());
    emit_straight(before, true, [&](Value lane) {
      store(reached, lane, predicate(instances()[loop].scope));
      for (std::size_t k = 0; k != slots.size(); ++k) {
        if (!slot_varies(state, k)) continue;
        slots[k].column = column(b_.type(values_[initial[k]]));
        store(slots[k].column, lane, values_[initial[k]]);
      }
    });
    for (std::size_t k = 0; k != slots.size(); ++k) {
      if (!slot_varies(state, k)) slots[k].shared = b_.variable(values_[initial[k]]);
    }
    return slots_[state] = slots;
  }

  void emit_uniform(Id loop, const SmallVector<LoopVariable>& slots) {
    const Id state = loop_at(loop).state;
    const Ids& next = items(loop_at(loop).next);
    const auto iteration = [&] {
      emit_batch(
          region_of(loop, LoopView::test_position), [](Value /*lane*/) {}, true);
      b_.leave_if(~values_[loop_at(loop).test] | b_.get(failed_));
      emit_batch(region_of(loop, LoopView::next_position), [&](Value lane) {
        for (std::size_t k = 0; k != slots.size(); ++k) {
          if (slot_varies(state, k)) store(slots[k].column, lane, values_[next[k]]);
        }
      });
      for (std::size_t k = 0; k != slots.size(); ++k) {
        if (!slot_varies(state, k)) b_.set(slots[k].shared, values_[next[k]]);
      }
    };
    predicates_.assign(regions_.size(), {});
    b_.when(predicate(instances()[loop].scope), [&] { b_.loop(iteration); });
  }

  void emit_divergent(Id loop, const SmallVector<LoopVariable>& slots, const Column& reached) {
    Ids body = region_of(loop, LoopView::test_position);
    body.append(region_of(loop, LoopView::next_position));
    b_.loop([&] {
      const Variable going = b_.variable(b_.constant(ScalarType::i32, 0));
      emit_straight(body, false, [&](Value lane) {
        const Value goes = load(reached, lane) & values_[loop_at(loop).test];
        for (std::size_t k = 0; k != slots.size(); ++k)
          store(slots[k].column, lane,
                b_.select(goes, values_[items(loop_at(loop).next)[k]], load(slots[k].column, lane)));
        b_.set(going, b_.get(going) | b_.convert(ScalarType::i32, goes));
      });
      b_.leave_if(same(b_.get(going), 0) | b_.get(failed_));
    });
  }

  SmallVector<bool> varies_;                 // by instance: whether it differs from lane to lane
  KeySet varying_slots_;                     // the pairs of a state and a variable of it that do
  KeyMap<SmallVector<LoopVariable>> slots_;  // by state
  SmallVector<Kept> kept_;                   // the varying instances of earlier loops over the lanes
  Value first_column_;
};

/// A map whose function has loops. Whole batches go in lockstep if they can, and the rest cell by cell.
struct LockstepMap : Map {
  static bool applies(const Problem& problem) { return problem.traits.has_loops; }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    return build_from(traits, findings, write_batches);
  }

 private:
  static void write_batches(Emitter& k, Value row, Value from, Value to) {
    Lockstep batch(k.context(), k.nest.element);
    if (!batch.applies()) return write_cells(k, row, from, to);
    const Value end = to - ((to - from) & (Lockstep::lanes - 1));
    k.b.for_range(from, end, Lockstep::lanes, [&](Value first) {
      batch(k.point({row, first}, false), [&](Value lane, const Values& element) {
        k.write({row, first + lane}, element);
      });
    });
    write_cells(k, row, end, to);
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
