// A fold over pairs. A task takes a tile of the results. For a few hundred terms at a time it evaluates the operands of
// its columns once, and then takes each few rows across them with the totals in registers.
#pragma once

#include "weft/algorithms/product/contraction_shared.hpp"
#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

class PairedFold {
 public:
  struct Config {
    int right_along_terms;
  };

  static Config plan(const Problem& problem, Launch& launch) {
    const Sizes& sizes = problem.sizes;
    const std::int64_t lines = sizes.batches * sizes.rows;
    const std::int64_t tiles = sizes.batches * ceil_div(sizes.rows, band) * ceil_div(sizes.columns, strip);
    launch.blocks = tiles;
    launch.cuts = {Cut{Cut::Way::rows, at_row, lines, lines, 1, band, sizes.rows}};
    return {is_along_terms(problem, Factor::right)};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return PairedFold(traits, findings, config).emit();
  }

 private:
  static constexpr int band = 128, strip = 128, depth = 128;  // the rows, the columns and the terms of a tile
  static constexpr int together = 4;                          // rows whose totals are in registers

  PairedFold(const NestTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, 1),
        b_(k_.b),
        config_(config),
        functions_(k_),
        width_(2 * traits.tunings.cpu_vector_bytes / size_of(functions_.type)),
        left_(b_, Space::local, functions_.fields(Factor::left), together * depth),
        right_(b_, Space::local, functions_.fields(Factor::right), strip * depth),
        totals_(b_.array(Space::local, functions_.type, band * strip)) {}

  /// The tiles of a part, or else of the whole launch, are dealt out to the blocks.
  Kernel emit() {
    const Share<Value> share = k_.own_share();
    const Value is_part = share.end > 0;
    const Value rows = b_.select(is_part, share.end - share.first, k_.rows);
    const Value bands = (rows + (band - 1)) / band;
    const Value strips = (k_.columns + (strip - 1)) / strip;
    const Value blocks = b_.special(Special::blocks);
    b_.for_range(b_.special(Special::block), b_.select(is_part, bands * strips, blocks), blocks, [&](Value tile) {
      const Value skipped = tile / strips % bands * band;
      batch_ = share.first / k_.rows + tile / (strips * bands);
      corner_ = {share.first % k_.rows + skipped, tile % strips * strip};
      size_ = {min(rows - skipped, band), min(k_.columns - corner_.column, strip)};
      b_.for_range(0, k_.segments, depth, [&](Value first) { add_terms(first, min(k_.segments - first, depth)); });
    });
    return b_.finish();
  }

  void each(Value count, FunctionRef<void(Value)> body) { b_.for_range(0, count, 1, body, LoopHint::independent); }

  /// A line past the edge repeats the last one, and its totals are not stored.
  void add_terms(Value first, Value count) {
    const Value padded = (size_.column + (width_ - 1)) / width_ * width_;
    const auto keep = [&](Value column, Value real, Value term) {
      right_.store(term * strip + column,
                   functions_.operands(Factor::right, batch_, corner_.column + real, first + term));
    };
    if (config_.right_along_terms != 0) {
      b_.for_range(0, padded, 1, [&](Value column) {
        b_.for_range(0, count, 1, [&](Value term) { keep(column, min(column, size_.column - 1), term); });
      });
    } else {
      b_.for_range(0, count, 1, [&](Value term) {
        each(size_.column, [&](Value column) { keep(column, column, term); });
        b_.for_range(size_.column, padded, 1,
                     [&](Value column) { right_.store(term * strip + column, right_.load(term * strip)); });
      });
    }
    b_.for_range(0, size_.row, together, [&](Value row) {
      b_.for_range(0, together, 1, [&](Value n) {
        const Value line = corner_.row + min(row + n, size_.row - 1);
        each(count, [&](Value term) {
          left_.store(n * depth + term, functions_.operands(Factor::left, batch_, line, first + term));
        });
      });
      // Totals that are finished at once all take the same place, which stays in cache.
      const Value place = b_.select(k_.segments <= depth, 0, row * strip);
      b_.for_range(0, padded, width_, [&](Value column) { fold_block(place, column, count, first > 0); });
      b_.when(first + count >= k_.segments, [&] {
        b_.for_range(0, min(size_.row - row, together), 1, [&](Value n) {
          each(size_.column, [&](Value column) {
            functions_.finish(batch_, {corner_.row + row + n, corner_.column + column},
                              b_.load(totals_, place + n * strip + column));
          });
        });
      });
    });
  }

  void fold_block(Value place, Value first_column, Value count, Value has_earlier) {
    each(width_, [&](Value lane) {
      const Value column = first_column + lane;
      const Variables totals(b_, Values(together, functions_.neutral()));
      const Variable next = b_.variable(b_.index(0));
      b_.loop([&] {
        const Value term = b_.get(next);
        b_.leave_if(term >= count);
        const Values right = right_.load(term * strip + column);
        Values own = totals.get();
        for (int n = 0; n != together; ++n)
          own.begin()[n] = functions_.with_term(own.begin()[n], left_.load(term + n * depth), right);
        totals.set(own);
        b_.set(next, term + 1);
      });
      const Values own = totals.get();
      const auto store = [&](bool adds) {
        for (int n = 0; n != together; ++n) {
          const Value at = place + column + n * strip;
          b_.store(totals_, at, adds ? functions_.combine(b_.load(totals_, at), own.begin()[n]) : own.begin()[n]);
        }
      };
      b_.when(
          has_earlier, [&] { store(true); }, [&] { store(false); });
    });
  }

  Emitter k_;
  Builder& b_;
  Config config_;
  ContractionFunctions functions_;
  int width_;  // the columns whose totals are in registers
  Table left_, right_;
  Pointer totals_;
  Value batch_;
  Cell corner_, size_;  // of the tile
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
