// A whole map, update, fold or sweep by the threads of one block, for the steps of a loop that stays on chip.
#pragma once

#include "weft/schedules/gpu/warp.hpp"
#include "weft/schedules/sweep.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class InBlock {
 public:
  static bool applies(const FlatNest& nest) {
    return nest.as<MapPattern>() != nullptr || nest.as<UpdatePattern>() != nullptr ||
           nest.as<FoldPattern>() != nullptr || nest.as<SweepPattern>() != nullptr;
  }

  /// Indices have the type `counted`. The block must pass a barrier before it comes here again.
  static Kernel build(const NestTraits& traits, int threads, ScalarType counted) {
    InBlock step(traits, threads, counted);
    traits.nest.as<FoldPattern>() != nullptr    ? step.fold()
    : traits.nest.as<SweepPattern>() != nullptr ? step.sweep()
                                                : step.map();
    return step.b_.finish();
  }

 private:
  InBlock(const NestTraits& traits, int threads, ScalarType counted)
      : none_{SmallVector<std::uint16_t>(traits.nest.graph.size())},
        k_(traits, none_, threads),
        b_(k_.b),
        counted_(counted) {}

  Value narrow(Value value) { return b_.convert(counted_, b_.typed(value, counted_)); }

  void for_each(Value begin, Value end, Value step, FunctionRef<void(Value)> body) {
    const Variable counter = b_.variable(narrow(begin));
    b_.loop([&] {
      const Value own = b_.get(counter);
      b_.leave_if(own >= narrow(end));
      body(own);
      b_.set(counter, own + narrow(step));
    });
  }

  /// Takes `together` places at a time while there are so many, and computes all their values before it stores any.
  void in_groups(Value begin, Value end, Value step, int together, FunctionRef<Values(Value)> compute,
                 FunctionRef<void(Value, const Values&)> store) {
    const Variable next = b_.variable(narrow(begin));
    for (int count = together;; count = 1) {
      b_.loop([&] {
        const Value first = b_.get(next);
        b_.leave_if(first + narrow(step) * (count - 1) >= narrow(end));
        SmallVector<Values> values;
        for (int n = 0; n != count; ++n) values.push_back(compute(first + narrow(step) * n));
        for (int n = 0; n != count; ++n) store(first + narrow(step) * n, values.begin()[n]);
        b_.set(next, first + narrow(step) * count);
      });
      if (count == 1) return;
    }
  }

  /// A row gets the least power of two of threads that covers it.
  void map() {
    const Value thread = b_.special(Special::thread);
    const auto along = [&](Value row, Value first, Value step, int together) {
      in_groups(
          first, k_.columns, step, b_.is_constant(k_.columns, 1) ? 1 : together,
          [&](Value column) {
            return k_.element({row, column});
          },
          [&](Value column, const Values& element) {
            k_.write({row, column}, element);
          });
    };
    if (k_.traits.one_row()) return along(0, thread, b_.threads(), k_.traits.items(k_.tunings.block_loop_items, 1));
    const Value covered = b_.convert(ScalarType::i32, max(min(k_.columns, b_.threads()), 1));
    const Value shift = 32 - b_.apply(Primitive::countl_zero, {covered - 1});
    for_each(thread >> shift, k_.rows, b_.threads() >> shift,
             [&](Value row) { along(row, thread & ((1 << shift) - 1), 1 << shift, 1); });
  }

  void sweep() {
    SweepEmitter sweep(k_);
    for_each(b_.special(Special::thread), k_.rows * k_.columns, b_.threads(), [&](Value number) {
      const Cell line = sweep.line_at(b_.index(number));
      const Variables state(b_, sweep.first_state(line));
      const auto step = [&](Value done) {
        Values stepped = sweep.step(line, b_.index(done), state.get());
        state.set({stepped.begin(), stepped.end() - 1});
        return stepped;
      };
      in_groups(0, k_.segments, 1, k_.traits.items(k_.tunings.sweep_steps, 1), step,
                [&](Value /*done*/, const Values& stepped) { static_cast<void>(sweep.store(stepped)); });
    });
  }

  /// One row gets the block, and each of several a warp.
  void fold() {
    const Monoid monoid = k_.monoid();
    if (k_.traits.one_row()) {
      const Value thread = b_.special(Special::thread);
      const Partial total = fold_for_all(monoid, share_of(monoid, b_.index(0), thread, b_.threads()), b_.threads());
      return b_.when(same(thread, 0), [&] { k_.finish(0, total); });
    }
    for_each(warp_of(b_), k_.rows, b_.threads() / warp_size, [&](Value row) {
      const Partial total = fold_lanes(monoid, share_of(monoid, row, lane_of(b_), warp_size), warp_size);
      b_.when(same(lane_of(b_), 0), [&] { k_.finish(row, total); });
    });
  }

  /// The total of one of `lanes` parts of a row, which are consecutive unless the operator commutes.
  Partial share_of(const Monoid& monoid, Value row, Value lane, int lanes) {
    const Value columns = narrow(k_.columns);
    const Value each = (columns + (lanes - 1)) / lanes;
    const bool strides = k_.traits.op.commutes;
    const Value begin = strides ? narrow(lane) : narrow(lane) * each;
    const Value end = strides ? columns : min(begin + each, columns);
    const int step = strides ? lanes : 1;
    const int chain = step * k_.tunings.longest_chain;
    const Accumulator total(monoid);
    for_each(begin, end, chain, [&](Value from) {
      const Accumulator part(monoid);
      for_each(from, min(from + chain, end), step, [&](Value column) {
        const Values element = k_.element({row, column});
        if (k_.traits.cells.count != 0) k_.write({row, column}, element);
        part.append(monoid.one(k_.folded_part(element)));
      });
      total.append(part.get());
    });
    return total.get();
  }

  Findings none_;
  Emitter k_;
  Builder& b_;
  ScalarType counted_;
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
