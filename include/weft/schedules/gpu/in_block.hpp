// A whole map, update or fold by the threads of one block, for the steps of a loop that stays on chip.
#pragma once

#include "weft/schedules/emitter.hpp"
#include "weft/schedules/gpu/warp.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class InBlock {
 public:
  /// Indices have the type `counted`. The block must pass a barrier before it comes here again.
  static Kernel build(const NestTraits& traits, int threads, ScalarType counted) {
    InBlock step(traits, threads, counted);
    traits.nest.as<FoldPattern>() != nullptr ? step.fold() : step.map();
    return step.b_.finish();
  }

 private:
  InBlock(const NestTraits& traits, int threads, ScalarType counted)
      : none_{SmallVector<std::uint16_t>(traits.nest.graph.size())}, k_(traits, none_, threads), b_(k_.b), counted_(counted) {}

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

  /// A row gets the least power of two of threads that covers it.
  void map() {
    const Value thread = b_.special(Special::thread);
    const auto write = [&](Value row, Value column) { k_.write({row, column}, k_.element({row, column})); };
    if (k_.traits.one_row()) return for_each(thread, k_.columns, b_.threads(), [&](Value column) { write(0, column); });
    const Value covered = b_.convert(ScalarType::i32, max(min(k_.columns, b_.threads()), 1));
    const Value shift = 32 - b_.apply(Primitive::countl_zero, {covered - 1});
    for_each(thread >> shift, k_.rows, b_.threads() >> shift, [&](Value row) {
      for_each(thread & ((1 << shift) - 1), k_.columns, 1 << shift, [&](Value column) { write(row, column); });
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
