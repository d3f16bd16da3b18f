// Sorts short rows on chip, in one pass over memory.
//
// A GPU's block takes as many rows as fill its tile, each padded to a power of two, through Batcher's bitonic network
// in shared memory. A CPU's task sorts one row after another by radix, in cache, and passes over any byte that all keys
// share. It ranks a very short row by comparing each key with all the others, in vectors.
#pragma once

#include "weft/algorithms/sort/count_digits_schedules.hpp"

namespace weft::inline WEFT_ABI::detail {

inline void finish_sorted(Emitter& k, ScalarLowering& epilogue, Cell cell, Value source) {
  const Point at{{k.b.index(cell.row), k.b.index(cell.column)}, {k.b.index(source)}};
  k.outputs.store(k.evaluate(k.traits.epilogue.position, at), epilogue(at));
}

namespace gpu {

struct OrderRows {
  struct Config {
    int padded_columns, tile;
  };

  static constexpr auto& general_sizes = by_row_length;

  static Config plan(const Problem& problem, Launch& launch) {
    const std::int64_t longest = longest_ordered_row(problem.traits.element_bytes());
    const std::int64_t columns = problem.findings.is_general
                                     ? std::min(general_row_length(problem.sizes.columns), longest)
                                     : problem.sizes.columns;
    const auto padded =
        static_cast<int>(std::bit_ceil(static_cast<Bits>(std::clamp<std::int64_t>(columns, 2, 1 << 20))));
    const int tile = std::max(padded, 2 * problem.tunings.threads);
    launch.blocks = problem.sizes.columns == 0 ? 0 : ceil_div(problem.sizes.rows, tile / padded);
    return {padded, tile};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, traits.tunings.threads);
    Builder& b = k.b;
    const int width = config.padded_columns;
    const ScalarType type = traits.element_fields().front();
    const Table items(b, Space::shared, {type, ScalarType::u16}, config.tile);
    const auto each = [&](int count, FunctionRef<void(Value)> body) {
      b.for_range(b.special(Special::thread), count, b.threads(),
                  [&](Value n) { body(b.convert(ScalarType::u32, n)); });
    };
    const auto cell_of = [&](Value n) {
      return Cell{b.special(Special::block) * (config.tile / width) + b.index(n / width), b.index(n % width)};
    };
    const auto is_real = [&](Cell cell) { return (cell.row < k.rows) & (cell.column < k.columns); };

    // Padding has the greatest key and later positions, so it stays at the end.
    each(config.tile, [&](Value n) {
      const Value key = b.select(is_real(cell_of(n)), k.element_if(is_real(cell_of(n)), cell_of(n)).front(),
                                 b.constant(type, ~Bits{0}));
      items.store(n, {key, b.convert(ScalarType::u16, n % width)});
    });
    // The first step of each merge compares mirrored places, so every exchange has the same direction.
    b.for_range(0, std::countr_zero(static_cast<unsigned>(width)), 1, [&](Value merge) {
      b.for_range(0, merge + 1, 1, [&](Value step) {
        const Value distance = 1 << b.convert(ScalarType::u32, merge - step);
        const Value partner = b.select(same(step, 0), distance * 2 - 1, distance);
        b.barrier();
        each(config.tile / 2, [&](Value pair) {
          const Value low = pair + (pair & (0 - distance));
          const Value high = b.apply(Primitive::xor_bits, {low, partner});
          const Values first = items.load(low);
          const Values second = items.load(high);
          b.when((second[0] < first[0]) | (same(second[0], first[0]) & (second[1] < first[1])), [&] {
            items.store(low, second);
            items.store(high, first);
          });
        });
      });
    });
    b.barrier();
    ScalarLowering epilogue = k.function(traits.epilogue.values);
    each(config.tile, [&](Value n) {
      b.when(is_real(cell_of(n)), [&] { finish_sorted(k, epilogue, cell_of(n), b.load(items[1], n)); });
    });
    return b.finish();
  }
};

}  // namespace gpu

namespace cpu {

class OrderRows {
 public:
  struct Config {
    int is_by_radix;
  };

  static constexpr auto& general_sizes = by_row_length;

  static Config plan(const Problem& problem, Launch& launch) {
    const std::int64_t columns = problem.sizes.columns;
    launch.blocks = columns == 0 ? 0 : ceil_div(problem.sizes.rows, ceil_div(Tunings::cpu_sort_task, columns));
    return {columns > problem.tunings.cpu_ranked_row};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return OrderRows(traits, findings).emit(config);
  }

 private:
  OrderRows(const NestTraits& traits, const Findings& findings)
      : k_(traits, findings, 1),
        b_(k_.b),
        bytes_(traits.element_bytes()),
        room_(longest_ordered_row(bytes_) + 16),
        keys_(b_.array(Space::local, traits.element_fields().front(), std::int64_t{2} * room_)),
        sources_(b_.array(Space::local, ScalarType::u32, std::int64_t{2} * room_)) {}

  Kernel emit(const Config& config) {
    ScalarLowering epilogue = k_.function(k_.traits.epilogue.values);
    const Value rows = (k_.columns + (Tunings::cpu_sort_task - 1)) / k_.columns;
    const Value first = b_.special(Special::block) * rows;
    b_.for_range(first, min(first + rows, k_.rows), 1, [&](Value row) {
      each_column([&](Value n) { b_.store(keys_, n, k_.element({row, n}).front()); });
      const Value sorted = config.is_by_radix != 0 ? by_radix() : by_ranks();
      each_column([&](Value n) { finish_sorted(k_, epilogue, {row, n}, b_.load(sources_, sorted + n)); });
    });
    return b_.finish();
  }

  void each_column(FunctionRef<void(Value)> body) { b_.for_range(0, k_.columns, 1, body, LoopHint::independent); }
  Value narrow(Value position) { return b_.convert(ScalarType::u32, position); }

  /// These two give where the sorted row starts in `sources_`.
  Value by_ranks() {
    constexpr int lanes = 16;
    const Pointer ranks = b_.array(Space::local, ScalarType::u32, lanes);
    const auto each_lane = [&](FunctionRef<void(Value)> body) {
      b_.for_range(0, lanes, 1, body, LoopHint::independent);
    };
    each_lane([&](Value lane) { b_.store(keys_, k_.columns + lane, 0); });
    b_.for_range(0, k_.columns, lanes, [&](Value first) {
      each_lane([&](Value lane) { b_.store(ranks, lane, 0); });
      b_.for_range(0, k_.columns, 1, [&](Value other) {
        const Value theirs = b_.load(keys_, other);
        each_lane([&](Value lane) {
          const Value own = b_.load(keys_, first + lane);
          const Value goes_before =
              (theirs < own) | (same(theirs, own) & (narrow(other) < narrow(first) + narrow(lane)));
          b_.store(ranks, lane, b_.load(ranks, lane) + narrow(goes_before));
        });
      });
      b_.for_range(0, min(k_.columns - first, lanes), 1,
                   [&](Value lane) { b_.store(sources_, b_.load(ranks, lane), narrow(first + lane)); });
    });
    return b_.index(0);
  }

  Value by_radix() {
    const Pointer next = b_.array(Space::local, ScalarType::u32, std::int64_t{bytes_} * digit_count);
    b_.for_range(
        0, bytes_ * digit_count, 1, [&](Value bin) { b_.store(next, bin, 0); }, LoopHint::independent);
    each_column([&](Value n) { b_.store(sources_, n, narrow(n)); });
    const auto bin_of = [&](Value key, int byte) { return b_.index(digit_of(key, byte)) + byte * digit_count; };
    b_.for_range(0, k_.columns, 1, [&](Value n) {
      const Value key = b_.load(keys_, n);
      for (int byte = 0; byte != bytes_; ++byte)
        b_.store(next, bin_of(key, byte), b_.load(next, bin_of(key, byte)) + 1);
    });
    const Variable half = b_.variable(b_.index(0));
    for (int byte = 0; byte != bytes_; ++byte) {
      const Value from = b_.get(half);
      b_.when(b_.index(b_.load(next, bin_of(b_.load(keys_, from), byte))) < k_.columns, [&] {
        const Variable total = b_.variable(narrow(room_ - from));
        b_.for_range(byte * digit_count, (byte + 1) * digit_count, 1, [&](Value bin) {
          const Value count = b_.load(next, bin);
          b_.store(next, bin, b_.get(total));
          b_.set(total, b_.get(total) + count);
        });
        const auto move = [&](Value n) {
          const Value key = b_.load(keys_, n);
          const Value place = b_.load(next, bin_of(key, byte));
          b_.store(next, bin_of(key, byte), place + 1);
          if (byte + 1 != bytes_) b_.store(keys_, place, key);
          b_.store(sources_, place, b_.load(sources_, n));
        };
        b_.for_range(from, from + k_.columns, 1, move, LoopHint::unrollable);
        b_.set(half, room_ - from);
      });
    }
    return b_.get(half);
  }

  Emitter k_;
  Builder& b_;
  int bytes_, room_;
  Pointer keys_, sources_;  // Each has two halves of `room_`, between which the passes go.
};

}  // namespace cpu

}  // namespace weft::inline WEFT_ABI::detail
