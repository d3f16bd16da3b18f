// Contraction, and a fold over pairs. A block of 16 x 16 threads takes a square tile of the result, and each thread
// holds a smaller square of its sums in registers. The operands go through shared memory a few terms at a time, and the
// next few are evaluated while those are multiplied. The sums then go through shared memory too, so that the epilogue
// is emitted once and its stores coalesce. Where the tiles are too few for the device, the terms are split, and the
// block that finishes last adds the splits in order.
#pragma once

#include "weft/algorithms/product/contraction_shared.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

struct Contraction {
  struct Config {
    int left_along_terms, right_along_terms;
    int side;  // of a thread's square
    int is_split;
    int restarts;  // whether the sums of floats are too long for one running total
  };
  template <class Number>
  struct Geometry {
    Number bands, strips, terms_per_split, splits;
  };

  static constexpr int threads_across = 16;
  static constexpr int items = 4;  // of each operand that a thread evaluates in an iteration

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const ScalarType type = type_of_totals(traits.nest);
    const std::int64_t terms = sizes.segments;
    const auto tiles_of = [&problem](std::int64_t side) {
      return batches_of(problem.sizes) * ceil_div(problem.sizes.rows, side) * ceil_div(problem.sizes.columns, side);
    };
    const std::int64_t longest_total = is_floating(type) ? std::int64_t{4} * tunings.longest_chain : max_elements;
    const bool is_large = size_of(type) == 4 && traits.element_bytes() <= 8 && terms <= longest_total &&
                          std::min(sizes.rows, sizes.columns) > 64 && tiles_of(128) >= traits.target.processors;
    const int side = is_large ? 8 : 4;
    const std::int64_t tile = std::int64_t{side} * threads_across;
    const std::int64_t tiles = tiles_of(tile);
    const std::int64_t wanted = std::max(
        {std::int64_t{1}, ceil_div(terms, 1 << 21),
         std::min(terms / 256, std::int64_t{2} * traits.target.processors / std::max<std::int64_t>(tiles, 1))});
    const std::int64_t span = std::max<std::int64_t>(1, ceil_div(terms, wanted * 16)) * 16;
    const std::int64_t splits = std::max<std::int64_t>(1, ceil_div(terms, span));
    launch.set_geometry<Geometry>({ceil_div(sizes.rows, tile), ceil_div(sizes.columns, tile), span, splits});
    launch.blocks = tiles * splits;
    launch.scratch = launch.blocks * tile * tile;
    launch.zeroed = tiles;
    return {is_along_terms(problem, Factor::left), is_along_terms(problem, Factor::right), side, splits > 1,
            span > longest_total};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config);
};

class ContractionKernel {
 public:
  ContractionKernel(Emitter& k, const Contraction::Config& config)
      : k_(k),
        b_(k.b),
        config_(config),
        functions_(k),
        geometry_(k.geometry<Contraction::Geometry>()),
        tile_(config.side * across),
        depth_(Contraction::items * b_.threads() / tile_),
        pitch_(tile_ + 4),
        shared_(b_.array(Space::shared, functions_.type, std::int64_t{2} * std::max(depth_, across / 2) * pitch_)),
        left_(operand_table(Factor::left)),
        right_(operand_table(Factor::right)),
        thread_(b_.special(Special::thread)),
        splits_(config.is_split != 0 ? geometry_.splits : b_.index(1)),
        number_(b_.special(Special::block) / splits_),
        batch_(number_ / (geometry_.bands * geometry_.strips)),
        corner_{number_ / geometry_.strips % geometry_.bands * tile_, number_ % geometry_.strips * tile_} {}

  void emit() {
    const Values sums = accumulate();
    if (config_.is_split == 0) return through_shared(sums, [&](Cell cell, Value total) { finish(cell, total); });
    const Pointer partials = k_.scratch({functions_.type})[0];
    const auto place = [&](Value block, Cell cell) {
      return block * (tile_ * tile_) + b_.index(cell.row * tile_ + cell.column);
    };
    through_shared(sums, [&](Cell cell, Value total) {
      b_.store(partials, place(b_.special(Special::block), cell), total, Order::relaxed);
    });
    const Pointer is_last = b_.array(Space::shared, ScalarType::boolean, 1);
    const Pointer tickets = k_.zeroed(ScalarType::u32);
    b_.fence();
    b_.barrier();
    b_.when(same(thread_, 0), [&] {
      b_.fence();
      b_.store(is_last, 0, same(b_.index(b_.atomic(Atomic::add, tickets, number_, {1})), splits_ - 1));
      b_.fence();
    });
    b_.barrier();
    b_.when(b_.load(is_last, 0), [&] {
      b_.for_range(thread_, tile_ * tile_, b_.threads(), [&](Value item) {
        const Cell cell{b_.convert(ScalarType::i32, item) / tile_, b_.convert(ScalarType::i32, item) % tile_};
        const Variable total = b_.variable(functions_.neutral());
        b_.for_range(number_ * splits_, (number_ + 1) * splits_, 1, [&](Value block) {
          b_.set(total, functions_.combine(b_.get(total), b_.load(partials, place(block, cell), Order::relaxed)));
        });
        finish(cell, b_.get(total));
      });
    });
  }

 private:
  static constexpr int across = Contraction::threads_across;

  /// Where one of a thread's items lies in an iteration. Neighbouring threads take neighbours in memory.
  struct Item {
    Value line, term;
  };

  [[nodiscard]] Item item_of(Factor side, int item) const {
    const bool along_terms = (side == Factor::left ? config_.left_along_terms : config_.right_along_terms) != 0;
    return along_terms ? Item{thread_ / depth_ + item * (b_.threads() / depth_), thread_ % depth_}
                       : Item{thread_ % tile_, thread_ / tile_ + item * (b_.threads() / tile_)};
  }

  /// A thread's lines come in fours, which it reads from shared memory as one vector.
  static Value line_of(Value thread, int own) { return thread * 4 + (own / 4 * 4 * across + own % 4); }

  [[nodiscard]] bool is_in_one_array() const { return k_.traits.element_fields() == Fields(2, functions_.type); }

  Table operand_table(Factor side) {
    return is_in_one_array() ? Table(b_, {shared_})
                             : Table(b_, Space::shared, functions_.fields(side), std::int64_t{depth_} * pitch_);
  }

  [[nodiscard]] const Table& table_of(Factor side) const { return side == Factor::left ? left_ : right_; }

  [[nodiscard]] Value place_of(Factor side, Item item) const {
    return item.term * pitch_ + item.line + (side == Factor::right && is_in_one_array() ? depth_ * pitch_ : 0);
  }

  /// A line past the edge repeats the last one, whose sums are not stored. A term past the end is zero.
  Values fetch(Value first, Value end) {
    const auto fetch_all = [&](bool is_whole) {
      Values values;
      for (const Factor side : {Factor::left, Factor::right}) {
        for (int item = 0; item != Contraction::items; ++item) {
          const auto [own_line, own_term] = item_of(side, item);
          const Value line = side == Factor::left ? min(corner_.row + b_.index(own_line), k_.rows - 1)
                                                  : min(corner_.column + b_.index(own_line), k_.columns - 1);
          const Value term = first + b_.index(own_term);
          const Variables own(b_, zeros(b_, functions_.fields(side)));
          b_.when(is_whole ? b_.truth(true) : term < end,
                  [&] { own.set(functions_.operands(side, batch_, line, term)); });
          values.append(own.get());
        }
      }
      return values;
    };
    Fields all;
    for (int n = 0; n != 2 * Contraction::items; ++n)
      all.append(functions_.fields(n < Contraction::items ? Factor::left : Factor::right));
    const Variables fetched(b_, zeros(b_, all));
    b_.when(
        first + depth_ <= end, [&] { fetched.set(fetch_all(true)); }, [&] { fetched.set(fetch_all(false)); });
    return fetched.get();
  }

  Values accumulate() {
    const Values nothing(static_cast<std::size_t>(config_.side * config_.side), functions_.neutral());
    const Value begin = b_.special(Special::block) % splits_ * geometry_.terms_per_split;
    const Value end = min(begin + geometry_.terms_per_split, k_.segments);
    const Variables sums(b_, nothing);
    const Variables earlier(b_, nothing);
    const auto with_earlier = [&] {
      Values totals = sums.get();
      const Values others = earlier.get();
      for (std::size_t n = 0; n != totals.size(); ++n) totals[n] = functions_.combine(others[n], totals[n]);
      return totals;
    };
    const Variables next(b_, fetch(begin, end));
    b_.for_range(begin, end, depth_, [&](Value first) {
      const Values fetched = next.get();
      const Value* own = fetched.begin();
      for (int n = 0; n != 2 * Contraction::items; ++n) {
        const Factor side = n < Contraction::items ? Factor::left : Factor::right;
        const Value* const from = std::exchange(own, own + functions_.fields(side).size());
        table_of(side).store(place_of(side, item_of(side, n % Contraction::items)), {from, own});
      }
      b_.barrier();
      next.set(fetch(first + depth_, end));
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
      b_.when(b_.truth(config_.restarts != 0) & same((first - begin) & (k_.tunings.longest_chain - 1), 0), [&] {
        earlier.set(with_earlier());
        sums.set(nothing);
      });
      b_.barrier();
    });
    return config_.restarts != 0 ? with_earlier() : sums.get();
  }

  Values with_term(Values sums, Value term) {
    SmallVector<Values> left;
    SmallVector<Values> right;
    for (int own = 0; own != config_.side; ++own) {
      left.push_back(left_.load(place_of(Factor::left, {line_of(thread_ / across, own), term})));
      right.push_back(right_.load(place_of(Factor::right, {line_of(thread_ % across, own), term})));
    }
    for (std::size_t n = 0; n != sums.size(); ++n)
      sums[n] = functions_.with_term(sums[n], left[n / right.size()], right[n % right.size()]);
    return sums;
  }

  /// Calls `take` with each cell of the tile and its sum. Each iteration passes on one row of every thread's square.
  void through_shared(const Values& sums, FunctionRef<void(Cell, Value)> take) {
    b_.for_range(0, config_.side, 1, [&](Value iteration) {
      for (int own = 0; own != config_.side; ++own) {
        b_.when(same(iteration, own), [&] {
          for (int column = 0; column != config_.side; ++column)
            b_.store(shared_, thread_ / across * pitch_ + line_of(thread_ % across, column),
                     sums[static_cast<std::size_t>(own) * static_cast<std::size_t>(config_.side) +
                          static_cast<std::size_t>(column)]);
        });
      }
      b_.barrier();
      const Value own = b_.convert(ScalarType::i32, iteration);
      b_.for_range(thread_ / tile_, across, b_.threads() / tile_, [&](Value counter) {
        const Value owner = b_.convert(ScalarType::i32, counter);
        take({owner * 4 + own / 4 * (4 * across) + own % 4, thread_ % tile_},
             b_.load(shared_, owner * pitch_ + thread_ % tile_));
      });
      b_.barrier();
    });
  }

  void finish(Cell within_tile, Value total) {
    const Cell cell{corner_.row + b_.index(within_tile.row), corner_.column + b_.index(within_tile.column)};
    b_.when((cell.row < k_.rows) & (cell.column < k_.columns), [&] { functions_.finish(batch_, cell, total); });
  }

  Emitter& k_;
  Builder& b_;
  Contraction::Config config_;
  ContractionFunctions functions_;
  Contraction::Geometry<Value> geometry_;
  int tile_;        // the side of a block's square
  int depth_;       // the terms of an iteration
  int pitch_;       // of a term's lines in shared memory
  Pointer shared_;  // It holds a contraction's operands, and later the sums.
  Table left_, right_;
  Value thread_, splits_, number_, batch_;
  Cell corner_;
};

inline Kernel Contraction::build(const NestTraits& traits, const Findings& findings, const Config& config) {
  Emitter k(traits, findings, threads_across * threads_across);
  k.b.forbid_spills();
  ContractionKernel(k, config).emit();
  return k.b.finish();
}

}  // namespace weft::inline WEFT_ABI::detail::gpu
