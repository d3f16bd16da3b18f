// Contraction, and a fold over pairs. A block takes a square tile of the result. Its sums go through shared memory, so
// that the epilogue is emitted once and its stores coalesce. Where the tiles are too few for the device, the terms are
// split, and the block that finishes last adds the splits in order.
#pragma once

#include "weft/algorithms/product/product_tile_gpu.hpp"
#include "weft/schedules/gpu/warp.hpp"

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

  static constexpr int threads_across = ProductTile::across;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const ScalarType type = type_of_totals(traits.nest);
    const std::int64_t terms = sizes.segments;
    const auto tiles_of = [&problem](std::int64_t side) {
      return problem.sizes.batches * ceil_div(problem.sizes.rows, side) * ceil_div(problem.sizes.columns, side);
    };
    const std::int64_t longest_total = is_floating(type) ? std::int64_t{4} * tunings.longest_chain : max_elements;
    const bool is_large = !findings.is_general && size_of(type) == 4 && traits.element_bytes() <= 8 &&
                          terms <= longest_total && std::min(sizes.rows, sizes.columns) > 64 &&
                          tiles_of(128) >= traits.target.processors;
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
    return {is_along_terms(problem, Factor::left), is_along_terms(problem, Factor::right), side,
            splits > 1 || findings.is_general, findings.is_general ? is_floating(type) : span > longest_total};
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
        product_(k, functions_,
                 {config.side, config.side, config.left_along_terms != 0, config.right_along_terms != 0,
                  config.restarts != 0}),
        pitch_(product_.pitch),
        shared_(product_.shared),
        thread_(b_.special(Special::thread)),
        splits_(config.is_split != 0 ? geometry_.splits : b_.index(1)),
        number_(b_.special(Special::block) / splits_),
        batch_(number_ / (geometry_.bands * geometry_.strips)),
        corner_{number_ / geometry_.strips % geometry_.bands * tile_, number_ % geometry_.strips * tile_} {}

  void emit() {
    const Value begin = b_.special(Special::block) % splits_ * geometry_.terms_per_split;
    const Values sums = product_.sums(batch_, corner_, begin, min(begin + geometry_.terms_per_split, k_.segments));
    if (config_.is_split == 0) return through_shared(sums, [&](Cell cell, Value total) { finish(cell, total); });
    const Pointer partials = k_.scratch({functions_.type})[0];
    const auto place = [&](Value block, Cell cell) {
      return block * (tile_ * tile_) + b_.index(cell.row * tile_ + cell.column);
    };
    through_shared(sums, [&](Cell cell, Value total) {
      b_.store(partials, place(b_.special(Special::block), cell), total, Order::relaxed);
    });
    b_.fence();
    b_.when(arrives_last(b_, k_.zeroed(ScalarType::u32), number_, splits_), [&] {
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

  /// Calls `take` with each cell of the tile and its sum. Each iteration passes on one row of every thread's square.
  void through_shared(const Values& sums, FunctionRef<void(Cell, Value)> take) {
    b_.for_range(0, config_.side, 1, [&](Value iteration) {
      for (int own = 0; own != config_.side; ++own) {
        b_.when(same(iteration, own), [&] {
          for (int column = 0; column != config_.side; ++column)
            b_.store(shared_, thread_ / across * pitch_ + ProductTile::line_of(thread_ % across, column),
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
  int tile_;  // the side of a block's square
  ProductTile product_;
  int pitch_;
  Pointer shared_;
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
