// Combines an element into memory that other threads update too: by a native atomic where there is one, else by
// compare-and-swap on each field, else under a lock.
#pragma once

#include <optional>

#include "weft/nest/neutral.hpp"
#include "weft/schedules/monoid.hpp"
#include "weft/schedules/traits.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The form of a permute's operator.
struct UpdateForm {
  explicit UpdateForm(const NestTraits& traits) : neutral(neutral_element(traits.nest.graph, traits.op)) {
    const Graph& graph = traits.nest.graph;
    const std::size_t width = traits.op.combine.size();
    for (std::size_t field = 0; field != width; ++field) {
      const GraphNode& root = graph[traits.op.combine[field]];
      for (const Id id : graph.reachable({traits.op.combine[field]})) {
        if (graph[id].op == Op::operand && graph[id].attribute % width != field) fieldwise = false;
      }
      const bool direct = root.op == Op::primitive && root.operands.size() == 2 &&
                          BinaryView(root).left != BinaryView(root).right &&
                          root.operands.all([&](Id operand) { return graph[operand].op == Op::operand; });
      primitives.push_back(direct ? std::optional(root.primitive()) : std::nullopt);
      // Each field's update would evaluate the others' functions on values that are not there.
      if (root.effects && width > 1) fieldwise = false;
    }
  }

  bool fieldwise = true;                             // each field of the result depends on that field alone
  SmallVector<std::optional<Primitive>> primitives;  // of the fields that are just one
  SmallVector<Bits> neutral;                         // empty unless it is known for every field
};

inline bool has_instruction(Atomic kind, ScalarType type, bool on_gpu) {
  if (size_of(type) < 4) return false;
  if (kind == Atomic::exchange) return true;
  if (is_floating(type)) return on_gpu && kind == Atomic::add;
  if (kind == Atomic::increment || kind == Atomic::decrement) return on_gpu && type == ScalarType::u32;
  return on_gpu || (kind != Atomic::min && kind != Atomic::max);
}

/// Replaces an element with `updated` of it, which is what `kind` does with `value`. Gives the old one.
inline Value update_atomically(Builder& b, Pointer array, Value position, std::optional<Atomic> kind, Value value,
                               bool on_gpu, FunctionRef<Value(Value)> updated) {
  const ScalarType type = b.type(array);
  const Variable seen = b.variable(b.constant(type, 0));
  const auto direct = [&] { b.set(seen, b.atomic(*kind, array, position, {value})); };
  // It compares bits, so that a NaN cannot keep it going.
  const auto retry = [&] {
    const auto bits = [&](Value of) { return b.reinterpret(unsigned_like(type), of); };
    b.set(seen, b.load(array, position, Order::relaxed));
    b.loop([&] {
      const Value old = b.get(seen);
      const Value next = updated(old);
      b.leave_if(same(bits(next), bits(old)));
      b.set(seen, b.atomic(Atomic::compare_exchange, array, position, {old, next}));
      b.leave_if(same(bits(b.get(seen)), bits(old)));
    });
  };
  if (!kind || !has_instruction(*kind, type, on_gpu)) {
    retry();
  } else if (type == ScalarType::f32 && kind == Atomic::add) {
    // The GPU's atomic addition flushes subnormals. Only so small an addend can meet one that matters.
    b.when(b.apply(Primitive::abs, {value}) < b.constant(type, to_bits(0x1p-100F)), retry, direct);
  } else {
    direct();
  }
  return b.get(seen);
}

class AtomicUpdate {
 public:
  AtomicUpdate(const Monoid& monoid, const UpdateForm& form, const Target& target)
      : b_(monoid.b),
        monoid_(monoid),
        form_(form),
        tunings_(target.tunings),
        on_gpu_(target.kind == Target::Kind::gpu) {}

  void by_fields(const Table& target, Value position, const Values& element) const {
    for (std::size_t field = 0; field != element.size(); ++field) {
      update_atomically(b_, target[field], position, kind_of(field), element[field], on_gpu_, [&](Value old) {
        Values left = element;
        left[field] = old;
        return monoid_.combine(left, element)[field];
      });
    }
  }

  /// Whether updates of one target that meet make one another retry or wait. Those of an instruction do not, and a
  /// minimum or a maximum seldom changes its target.
  [[nodiscard]] bool contends() const {
    for (std::size_t field = 0; field != form_.primitives.size(); ++field) {
      const std::optional<Primitive> primitive = form_.primitives[field];
      if (!form_.fieldwise || !primitive) return true;
      const std::optional<Atomic> kind = kind_of(field);
      if (!is_extreme(*primitive) && !(kind && has_instruction(*kind, monoid_.fields[field], on_gpu_))) return true;
    }
    return false;
  }

  /// A lock word is `locked`, or else says whether its target holds an element.
  enum LockState : std::uint8_t { vacant, locked, filled };

  /// With `may_be_vacant`, the lock has a target of its own that starts out holding nothing.
  ///
  /// A waiter polls with a load, which leaves the holder's cache line alone, and sleeps twice as long each time. On a
  /// GPU the lanes leave the loop together, by a vote. Otherwise the compiler would move the holder's work past the
  /// loop's exit, where the holder would wait to reconverge with the very lanes that wait for its lock.
  void under_lock(const Table& target, Value position, const Values& element, Pointer locks, Value lock,
                  bool may_be_vacant) const {
    const bool shared = b_.space(locks) == Space::shared;
    const Reach reach = shared ? Reach::block : Reach::device;
    const Value lanes = on_gpu_ ? b_.active_lanes() : Value();
    const Variable waits = b_.variable(b_.truth(true));
    const Variable sleep = b_.variable(b_.typed(tunings_.first_sleep_nanoseconds, ScalarType::u32));
    const auto try_once = [&] {
      const Value state = b_.atomic(Atomic::exchange, locks, lock, {locked});
      b_.when(~same(state, locked), [&] {
        b_.fence(reach);
        const Accumulator held(monoid_);
        b_.when(may_be_vacant ? same(state, filled) : b_.truth(true),
                [&] { held.set(monoid_.one(target.load(position, Order::relaxed))); });
        target.store(position, monoid_.append(held.get(), monoid_.one(element)).values, Order::relaxed);
        b_.fence(reach);
        b_.store(locks, lock, filled, Order::relaxed);
        b_.set(waits, b_.truth(false));
      });
    };
    b_.loop([&] {
      b_.when(b_.get(waits), [&] { b_.when(~same(b_.load(locks, lock, Order::relaxed), locked), try_once); });
      b_.leave_if(on_gpu_ ? same(b_.ballot(b_.get(waits), lanes), 0) : ~b_.get(waits));
      b_.pause(b_.get(sleep));
      b_.set(sleep,
             min(b_.get(sleep) * 2, shared ? tunings_.shared_sleep_nanoseconds : tunings_.global_sleep_nanoseconds));
    });
  }

 private:
  [[nodiscard]] std::optional<Atomic> kind_of(std::size_t field) const {
    const auto* const known = std::find(atomic_primitives.begin(), atomic_primitives.end(), form_.primitives[field]);
    if (known == atomic_primitives.end()) return std::nullopt;
    return static_cast<Atomic>(known - atomic_primitives.begin());
  }

  Builder& b_;
  const Monoid& monoid_;
  const UpdateForm& form_;
  const Tunings& tunings_;
  bool on_gpu_;
};

/// The geometry of a permute: what selects a target's lock.
template <class Number>
struct LockGeometry {
  Number lock_mask;
};

/// How many locks the targets of a permute share.
inline std::int64_t lock_count(const NestTraits& traits, std::int64_t targets) {
  if (UpdateForm(traits).fieldwise) return 0;
  return std::min<std::int64_t>(static_cast<std::int64_t>(std::bit_ceil(static_cast<Bits>(targets))),
                                traits.tunings.locks);
}

/// Combines into the nest's outputs. Targets that need locks share `lock_mask + 1` of them.
inline void update_output(const AtomicUpdate& update, const UpdateForm& form, const Table& outputs, Value position,
                          const Values& element, Pointer locks, Value lock_mask) {
  if (form.primitives.empty()) {
    outputs.store(position, element, Order::relaxed);
  } else if (form.fieldwise) {
    update.by_fields(outputs, position, element);
  } else {
    update.under_lock(outputs, position, element, locks, position & lock_mask, false);
  }
}

}  // namespace weft::inline WEFT_ABI::detail
