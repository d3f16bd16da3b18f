// The totals of one tile of a contraction or of a fold over pairs, by a block of 16 x 16 threads, each of which holds a
// smaller tile in registers. The operands go through shared memory a few terms at a time, and the next few are
// evaluated while those are multiplied.
#pragma once

#include "weft/algorithms/product/contraction_shared.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class ProductTile {
 public:
  static constexpr int across = 16;

  struct Shape {
    int rows, columns;  // of a thread, which has 4 or 8 of each, and no more columns than rows
    bool left_along_terms, right_along_terms;
    bool restarts;  // whether the sums of floats are too long for one running total
  };

  ProductTile(Emitter& k, ContractionFunctions& functions, const Shape& shape)
      : pitch(shape.rows * across + 4),
        shared(k.b.array(Space::shared, functions.type, std::int64_t{2} * depth_for(shape) * pitch)),
        k_(k),
        b_(k.b),
        functions_(functions),
        shape_(shape),
        depth_(depth_for(shape)),
        left_(operand_table(Factor::left)),
        right_(operand_table(Factor::right)),
        thread_(b_.special(Special::thread)) {}

  /// A thread's lines come in fours, which it reads from shared memory as one vector.
  static Value line_of(Value thread, int own) { return thread * 4 + (own / 4 * 4 * across + own % 4); }

  /// The thread's totals over the terms from `begin` to `end`, row by row. It ends with a barrier.
  Values sums(Value batch, Cell corner, Value begin, Value end) {
    const Values nothing(static_cast<std::size_t>(shape_.rows * shape_.columns), functions_.neutral());
    const Variables sums(b_, nothing);
    const Variables earlier(b_, nothing);
    const auto with_earlier = [&] {
      Values totals = sums.get();
      const Values others = earlier.get();
      for (std::size_t n = 0; n != totals.size(); ++n) totals[n] = functions_.combine(others[n], totals[n]);
      return totals;
    };
    const Variables next(b_, fetch(batch, corner, begin, end));
    b_.for_range(begin, end, depth_, [&](Value first) {
      const Values fetched = next.get();
      const Value* own = fetched.begin();
      for_each_item([&](Factor side, Item item) {
        const Value* const from = std::exchange(own, own + functions_.fields(side).size());
        (side == Factor::left ? left_ : right_).store(place_of(side, item), {from, own});
      });
      b_.barrier();
      next.set(fetch(batch, corner, first + depth_, end));
      const auto all_terms = [&] {
        Values totals = sums.get();
        for (int term = 0; term != depth_; ++term)
          totals = with_term(totals, b_.constant(ScalarType::i32, to_bits(term)));
        sums.set(totals);
      };
      b_.when(functions_.pads_with_zeros() ? b_.truth(true) : first + depth_ <= end, all_terms, [&] {
        b_.for_range(0, end - first, 1,
                     [&](Value term) { sums.set(with_term(sums.get(), b_.convert(ScalarType::i32, term))); });
      });
      b_.when(b_.truth(shape_.restarts) & same((first - begin) & (k_.tunings.longest_chain - 1), 0), [&] {
        earlier.set(with_earlier());
        sums.set(nothing);
      });
      b_.barrier();
    });
    return shape_.restarts ? with_earlier() : sums.get();
  }

  const int pitch;       // of a term's lines in shared memory
  const Pointer shared;  // It holds a contraction's operands, and then has room for 16 rows of totals.

 private:
  /// The terms of an iteration, in which each thread evaluates four of the left operands.
  static int depth_for(const Shape& shape) { return 4 * across / shape.rows; }

  /// Where one of the operands that a thread evaluates lies in an iteration.
  struct Item {
    Value line, term;
  };

  /// Neighbouring threads take neighbours in memory.
  void for_each_item(FunctionRef<void(Factor, Item)> visit) const {
    for (const Factor side : {Factor::left, Factor::right}) {
      const bool along_terms = side == Factor::left ? shape_.left_along_terms : shape_.right_along_terms;
      const int lines = (side == Factor::left ? shape_.rows : shape_.columns) * across;
      for (int item = 0; item != lines * depth_ / b_.threads(); ++item)
        visit(side, along_terms ? Item{thread_ / depth_ + item * (b_.threads() / depth_), thread_ % depth_}
                                : Item{thread_ % lines, thread_ / lines + item * (b_.threads() / lines)});
    }
  }

  [[nodiscard]] bool is_in_one_array() const { return k_.traits.element_fields() == Fields(2, functions_.type); }

  Table operand_table(Factor side) {
    return is_in_one_array() ? Table(b_, {shared})
                             : Table(b_, Space::shared, functions_.fields(side), std::int64_t{depth_} * pitch);
  }

  [[nodiscard]] Value place_of(Factor side, Item item) const {
    return item.term * pitch + item.line + (side == Factor::right && is_in_one_array() ? depth_ * pitch : 0);
  }

  /// A line past the edge repeats the last one, whose sums are not stored. A term past the end is zero.
  Values fetch(Value batch, Cell corner, Value first, Value end) {
    const auto fetch_all = [&](bool is_whole) {
      Values values;
      for_each_item([&](Factor side, Item item) {
        const Value line = side == Factor::left ? min(corner.row + b_.index(item.line), k_.rows - 1)
                                                : min(corner.column + b_.index(item.line), k_.columns - 1);
        const Value term = first + b_.index(item.term);
        const Variables own(b_, zeros(b_, functions_.fields(side)));
        b_.when(is_whole ? b_.truth(true) : term < end, [&] { own.set(functions_.operands(side, batch, line, term)); });
        values.append(own.get());
      });
      return values;
    };
    Fields all;
    for_each_item([&](Factor side, Item /*item*/) { all.append(functions_.fields(side)); });
    const Variables fetched(b_, zeros(b_, all));
    b_.when(
        first + depth_ <= end, [&] { fetched.set(fetch_all(true)); }, [&] { fetched.set(fetch_all(false)); });
    return fetched.get();
  }

  Values with_term(Values sums, Value term) {
    SmallVector<Values> left;
    SmallVector<Values> right;
    for (int own = 0; own != shape_.rows; ++own) {
      left.push_back(left_.load(place_of(Factor::left, {line_of(thread_ / across, own), term})));
      if (own < shape_.columns)
        right.push_back(right_.load(place_of(Factor::right, {line_of(thread_ % across, own), term})));
    }
    for (std::size_t n = 0; n != sums.size(); ++n)
      sums[n] = functions_.with_term(sums[n], left[n / right.size()], right[n % right.size()]);
    return sums;
  }

  Emitter& k_;
  Builder& b_;
  ContractionFunctions& functions_;
  Shape shape_;
  int depth_;
  Table left_, right_;
  Value thread_;
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
