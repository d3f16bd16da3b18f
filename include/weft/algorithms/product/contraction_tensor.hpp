// Contraction of 16-bit floats or of bytes, on tensor cores. Each of a block's eight warps holds a part of a tile of
// the result in registers. The factors go through two buffers in shared memory, and the next terms are evaluated while
// those before are multiplied. Each warp then passes its sums through shared memory, so that the epilogue is emitted in
// a loop and its stores coalesce. Long sums are split, and the block that finishes last adds the splits in order.
#pragma once

#include "weft/algorithms/product/contraction_gpu.hpp"
#include "weft/algorithms/product/factor_tile.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

struct TensorContraction {
  struct Config {
    std::int16_t rows, columns;  // of a block's tile
    Walk left, right;
    std::uint8_t is_ragged, is_split;
  };
  template <class Number>
  struct Geometry {
    Number bands, strips, terms_per_split, splits;
  };

  static constexpr int threads = 256;

  static TensorFactor factor(const FlatNest& nest, Factor side) {
    return side == Factor::left ? TensorFactor(nest, nest.element.front(), at_row, at_segment)
                                : TensorFactor(nest, nest.element.back(), at_column, at_segment);
  }

  /// The terms of an iteration.
  static int depth_for(const TensorFactor& factor) { return 4 * factor.run; }

  static void analyse(const NestTraits& traits, const Ids& /*indices*/, FunctionRef<Interval(Id)> range,
                      const Sizes& /*sizes*/, Findings& findings) {
    find_narrow_indices(traits.nest.graph, range, findings);
    for (const Factor side : {Factor::left, Factor::right}) factor(traits.nest, side).analyse(range, findings);
  }

  /// Each split keeps its sums in memory, so there must be few of the one or of the other.
  static bool applies(const Problem& problem) {
    const std::int64_t splits = ceil_div(problem.sizes.segments, longest_split(problem));
    return splits != 0 && problem.sizes.results != 0 && (splits <= 4 || problem.sizes.results <= (1 << 24) / splits);
  }

  static Config plan(const Problem& problem, Launch& launch) {
    const Sizes& sizes = problem.sizes;
    const auto walk = [&](Factor side) {
      return factor(problem.traits.nest, side)
          .choose_walk(problem, side == Factor::left ? sizes.rows : sizes.columns, sizes.segments,
                       is_along_terms(problem, side) ? Walk::terms : Walk::lines);
    };
    Config config{64, 64, walk(Factor::left), walk(Factor::right), 0, 0};
    const std::int64_t tiles = grow_tile(problem, config);
    const std::int64_t terms = sizes.segments;
    const std::int64_t wanted =
        std::max({std::int64_t{1}, std::min(terms / 512, std::int64_t{2} * problem.traits.target.processors / tiles),
                  ceil_div(terms, longest_split(problem))});
    const std::int64_t span = ceil_div(terms, wanted * threads) * threads;
    const std::int64_t splits = ceil_div(terms, span);
    launch.set_geometry<Geometry>(
        {ceil_div(sizes.rows, config.rows), ceil_div(sizes.columns, config.columns), span, splits});
    launch.blocks = tiles * splits;
    launch.scratch = launch.blocks * config.rows * config.columns;
    launch.zeroed = tiles;
    config.is_ragged = terms % depth_for(factor(problem.traits.nest, Factor::left)) != 0 ? 1 : 0;
    config.is_split = splits > 1 ? 1 : 0;
    return config;
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config);

 private:
  /// No sum of so many products of bytes passes 31 bits, and one of floats keeps to the manual's bound on its error.
  static std::int64_t longest_split(const Problem& problem) {
    return is_floating(problem.traits.element_fields().front()) ? std::int64_t{4} * problem.tunings.longest_chain
                                                                : 1 << 15;
  }

  /// Doubles the tile while the device stays busy and its registers and shared memory suffice, and gives the number of
  /// tiles. Each element that is not part of a vector takes a register while it is on its way.
  static std::int64_t grow_tile(const Problem& problem, Config& config) {
    const Sizes& sizes = problem.sizes;
    const auto tiles_of = [&](const Config& of) {
      return sizes.batches * ceil_div(sizes.rows, of.rows) * ceil_div(sizes.columns, of.columns);
    };
    const int run = factor(problem.traits.nest, Factor::left).run;
    const auto registers = [&](int lines, Walk walk) { return lines / 64 * (are_vectors(walk) ? 4 : run); };
    for (;;) {
      Config next = config;
      const bool may_deepen = sizes.rows > config.rows && config.rows != 256;
      const bool may_widen = sizes.columns > config.columns && config.columns != 256;
      const bool is_tall = config.rows != config.columns ? config.rows < config.columns : sizes.rows > sizes.columns;
      std::int16_t& side = may_deepen && (is_tall || !may_widen) ? next.rows : next.columns;
      side = static_cast<std::int16_t>(2 * side);
      const int held =
          next.rows * next.columns / threads + registers(next.rows, next.left) + registers(next.columns, next.right);
      const int shared_bytes = 160 * (next.rows + next.columns) + (35 << 10);  // with the tables and the sums
      if ((!may_deepen && !may_widen) || held > 168 ||
          std::cmp_greater(shared_bytes, problem.traits.target.shared_bytes) ||
          tiles_of(next) < problem.traits.target.processors)
        return tiles_of(config);
      config = next;
    }
  }
};

class TensorContractionKernel {
 public:
  TensorContractionKernel(Emitter& k, const TensorContraction::Config& config)
      : k_(k),
        b_(k.b),
        config_(config),
        geometry_(k.geometry<TensorContraction::Geometry>()),
        type_(k.traits.element_fields().front()),
        depth_(TensorContraction::depth_for(TensorContraction::factor(k.nest, Factor::left))),
        warps_across_(config.rows > config.columns ? 2 : 4),
        height_(config.rows * warps_across_ * warp_size / b_.threads()),
        width_(config.columns / warps_across_),
        splits_(config.is_split != 0 ? geometry_.splits : b_.index(1)),
        number_(b_.special(Special::block) / splits_),
        batch_(number_ / (geometry_.bands * geometry_.strips)),
        corner_{number_ / geometry_.strips % geometry_.bands * config.rows,
                number_ % geometry_.strips * config.columns},
        own_{warp_of(b_) / warps_across_ * height_, warp_of(b_) % warps_across_ * width_},
        left_(tile_of(Factor::left, config.rows, config.left, k.rows)),
        right_(tile_of(Factor::right, config.columns, config.right, k.columns)) {}

  void emit() {
    const Values sums = accumulate();
    if (config_.is_split == 0) return through_shared(sums, [&](const Totals& totals) { finish(totals); });
    const Pointer partials = k_.scratch({type_})[0];
    const int area = config_.rows * config_.columns;
    const auto place = [&](Value block, Cell cell) {
      return block * area + b_.index(cell.row * config_.columns + cell.column);
    };
    through_shared(sums, [&](const Totals& totals) {
      for (const auto& [cell, total] : totals)
        b_.store(partials, place(b_.special(Special::block), cell), total, Order::relaxed);
    });
    b_.fence();
    b_.when(arrives_last(b_, k_.zeroed(ScalarType::u32), number_, splits_), [&] {
      b_.for_range(b_.special(Special::thread), area, b_.threads(), [&](Value counter) {
        const Value item = b_.convert(ScalarType::i32, counter);
        const Cell cell{item / config_.columns, item % config_.columns};
        const Variable total = b_.variable(b_.constant(type_, 0));
        b_.for_range(number_ * splits_, (number_ + 1) * splits_, 1, [&](Value block) {
          b_.set(total, b_.get(total) + b_.load(partials, place(block, cell), Order::relaxed));
        });
        finish({{cell, b_.get(total)}});
      });
    });
  }

 private:
  struct Total {
    Cell cell;  // within the tile
    Value sum;
  };
  using Totals = SmallVector<Total>;

  FactorTile tile_of(Factor side, int lines, Walk walk, Value extent) {
    return {k_,
            TensorContraction::factor(k_.nest, side),
            {lines, depth_, 2, walk, true, config_.is_ragged != 0, true},
            batch_,
            {extent, k_.segments}};
  }

  Value buffer_of(Value term) { return b_.convert(ScalarType::i32, term) >> std::countr_zero(to_bits(depth_)) & 1; }

  /// Brings the terms from `first` to shared memory, and does `meanwhile` while their loads are on their way.
  void advance(Value first, Value starts_table, Body meanwhile) {
    b_.when(b_.truth(left_.has_table() || right_.has_table()) & starts_table, [&] {
      left_.tabulate(first);
      right_.tabulate(first);
      b_.barrier();
    });
    const FactorTile::Fetched left = left_.fetch(corner_.row, first, buffer_of(first));
    const FactorTile::Fetched right = right_.fetch(corner_.column, first, buffer_of(first));
    meanwhile();
    left_.stash(left);
    right_.stash(right);
    b_.barrier();
  }

  /// The sums are by 16 rows, then by 8 columns, and then as an instruction has them.
  Values accumulate() {
    const Value begin = b_.special(Special::block) % splits_ * geometry_.terms_per_split;
    const Value end = min(begin + geometry_.terms_per_split, k_.segments);
    const Variables sums(b_, zeros(b_, Fields(static_cast<std::size_t>(height_ * width_ / warp_size),
                                              is_floating(type_) ? ScalarType::f32 : ScalarType::i32)));
    advance(begin, b_.truth(true), [] {});
    b_.for_range(begin + depth_, end, depth_, [&](Value first) {
      advance(first, same(first & (b_.threads() - 1), 0),
              [&] { sums.set(multiply(sums.get(), 1 - buffer_of(first))); });
    });
    return multiply(sums.get(), buffer_of(end - 1));
  }

  Values multiply(Values sums, Value buffer) {
    for (int step = 0; step != 2; ++step) {
      SmallVector<Values> rights;
      for (int column = 0; column != width_; column += 16)
        rights.push_back(right_.matrices(false, buffer, own_.column, column, step));
      Value* next = sums.data();
      for (int row = 0; row != height_; row += 16) {
        const Values left = left_.matrices(true, buffer, own_.row, row, step);
        for (const Values& right : rights)
          multiply_matrices(b_, {left_.type(), right_.type()}, left, right, std::exchange(next, next + 8));
      }
    }
    return sums;
  }

  /// Calls `take` with a few cells at a time. Each iteration passes on eight rows of every warp's part.
  void through_shared(const Values& sums, FunctionRef<void(const Totals&)> take) {
    const int pitch = width_ + 8;
    const int across = std::min(width_, warp_size);
    const Pointer rows = b_.array(Space::shared, b_.type(sums.front()), b_.threads() / warp_size * 8 * pitch);
    const Value lane = lane_of(b_);
    const Value base = warp_of(b_) * (8 * pitch);
    b_.for_range(0, height_, 8, [&](Value first) {
      for (int row = 0; row != height_; row += 8) {
        b_.when(same(first, row), [&] {
          for (int k = 0; k != width_ / 4; ++k)
            b_.store(rows, b_.index(base + (lane >> 2) * pitch + (lane & 3) * 2) + (k / 2 * 8 + k % 2),
                     sums.begin()[row / 16 * (width_ / 2) + k / 2 * 4 + row % 16 / 4 + k % 2]);
        });
      }
      sync_warp(b_);
      b_.for_range(0, 8, 4, [&](Value counter) {
        Totals totals;
        for (int k = 0; k != 4 * width_; k += warp_size) {
          const Value row = b_.convert(ScalarType::i32, counter) + lane / across + k / width_;
          const Value column = lane % across + k % width_;
          totals.push_back({{own_.row + b_.convert(ScalarType::i32, first) + row, own_.column + column},
                            b_.convert(type_, b_.load(rows, base + row * pitch + column))});
        }
        take(totals);
      });
      sync_warp(b_);
    });
  }

  /// A cell past the edge has the sum of one within it, as which it is evaluated. Only its store then needs a branch,
  /// so the cells overlap their loads and share their indices.
  void finish(const Totals& totals) {
    Ids roots = k_.traits.epilogue.values;
    roots.push_back(k_.traits.epilogue.position);
    NarrowLowering epilogue(k_, roots);
    const auto cell_of = [&](const Total& total) {
      return Cell{corner_.row + b_.index(total.cell.row), corner_.column + b_.index(total.cell.column)};
    };
    SmallVector<Values> results;
    for (const Total& total : totals) {
      const Cell cell = cell_of(total);
      results.push_back(
          epilogue({{left_.line_for(cell.row), right_.line_for(cell.column), Value{}, Value{}, batch_}, {total.sum}}));
    }
    for (std::size_t k = 0; k != totals.size(); ++k) {
      const Cell cell = cell_of(totals[k]);
      b_.when((cell.row < k_.rows) & (cell.column < k_.columns), [&] {
        k_.outputs.store(results[k].back(), {results[k].begin(), results[k].end() - 1});
      });
    }
  }

  Emitter& k_;
  Builder& b_;
  TensorContraction::Config config_;
  TensorContraction::Geometry<Value> geometry_;
  ScalarType type_;  // of the contraction
  int depth_, warps_across_;
  int height_, width_;  // of a warp's part
  Value splits_, number_, batch_;
  Cell corner_;  // of the tile
  Cell own_;     // the corner of the warp's part within that
  FactorTile left_, right_;
};

inline Kernel TensorContraction::build(const NestTraits& traits, const Findings& findings, const Config& config) {
  Emitter k(traits, findings, threads);
  k.b.forbid_spills();
  TensorContractionKernel(k, config).emit();
  return k.b.finish();
}

inline constexpr Candidate tensor_contractions[]{candidate<TensorContraction>, candidate<Contraction>};

/// These serve a sum of products whose factors `suit_tensor_cores`, on a GPU that has those.
inline constexpr Schedules tensor_schedules{tensor_contractions, {}, TensorContraction::analyse};

}  // namespace weft::inline WEFT_ABI::detail::gpu
