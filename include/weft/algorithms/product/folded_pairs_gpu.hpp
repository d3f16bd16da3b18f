// A fold over pairs whose rows are then folded, as the nearest of some centres is. A block takes a band of rows through
// its columns a tile at a time, and each thread folds its own totals while they are in registers. The threads of a row
// meet once, in shared memory. Where the bands are too few for the device, the columns are split, and the block that
// finishes last folds the splits.
#pragma once

#include "weft/algorithms/product/product_tile_gpu.hpp"
#include "weft/schedules/gpu/warp.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

struct FoldedPairs {
  struct Config {
    int left_along_terms, right_along_terms;
    int rows;  // of a thread
    int is_split;
  };
  template <class Number>
  struct Geometry {
    Number bands, columns_per_split, splits;
  };

  static constexpr int across = ProductTile::across;
  static constexpr int columns = 4, strip = columns * across;  // of a thread, and of a tile

  /// A bound on the shared memory of a block with few rows, which holds the operands of some terms and a part of each
  /// row's total for each thread.
  static int shared_bytes_for(const Fields& operands, ScalarType total, const Fields& folded) {
    const int spare = operands == Fields(2, total) ? 0 : 2 * size_of(total);
    return (bytes_of(operands) + spare + bytes_of(folded) + 2) * strip * (across + 1);
  }

  static const Phase& fold_of(const FlatNest& nest) { return nest.as<PairedFoldPattern>()->across.front(); }

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const Graph& graph = traits.nest.graph;
    const Ids& values = fold_of(traits.nest).values;
    // A thread has a copy of the fold's function for each of its totals.
    const bool is_large = !findings.is_general && size_of(type_of_totals(traits.nest)) == 4 &&
                          traits.element_bytes() <= 8 && bytes_of(graph.types(values)) <= 12 &&
                          graph.reachable(values).size() <= 40 &&
                          sizes.batches * (sizes.rows / 128) >= traits.target.processors;
    const int rows = is_large ? 8 : 4;
    const std::int64_t bands = ceil_div(sizes.rows, std::int64_t{rows} * across);
    const std::int64_t strips = std::max<std::int64_t>(ceil_div(sizes.columns, strip), 1);
    const std::int64_t wanted =
        ceil_div(std::int64_t{2} * traits.target.processors, std::max<std::int64_t>(sizes.batches * bands, 1));
    const std::int64_t each = std::min<std::int64_t>(ceil_div(strips, wanted), tunings.longest_chain);
    const std::int64_t splits = ceil_div(strips, each);
    launch.set_geometry<Geometry>({bands, each * strip, splits});
    launch.blocks = sizes.batches * bands * splits;
    launch.scratch = launch.blocks * rows * across;
    launch.zeroed = sizes.batches * bands;
    return {is_along_terms(problem, Factor::left), is_along_terms(problem, Factor::right), rows,
            splits > 1 || findings.is_general};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config);
};

class FoldedPairsKernel {
 public:
  FoldedPairsKernel(Emitter& k, const FoldedPairs::Config& config)
      : k_(k),
        b_(k.b),
        config_(config),
        functions_(k),
        monoid_(k.monoid(FoldedPairs::fold_of(k.nest).op)),
        geometry_(k.geometry<FoldedPairs::Geometry>()),
        height_(config.rows * across),
        thread_(b_.special(Special::thread)),
        splits_(config.is_split != 0 ? geometry_.splits : b_.index(1)),
        number_(b_.special(Special::block) / splits_),
        batch_(number_ / geometry_.bands),
        first_row_(number_ % geometry_.bands * height_) {}

  void emit() {
    // The padding keeps the rows in different banks.
    constexpr int pitch = across + 1;
    const Table parts(b_, Space::shared, monoid_.held_fields(), std::int64_t{height_} * pitch);
    const SmallVector<Accumulator> own = fold_own_columns();
    for (int row = 0; row != config_.rows; ++row)
      parts.store(row_of(row) * pitch + thread_ % across, monoid_.held(own.begin()[row].get()));
    b_.barrier();
    const Value has_row = (thread_ < height_) & (first_row_ + b_.index(thread_) < k_.rows);
    // The first part of a row always has a column.
    const auto fold_parts = [&] {
      Partial total = monoid_.one(monoid_.from_held(parts.load(thread_ * pitch)).values);
      for (int n = 1; n != across; ++n)
        total = monoid_.append(total, monoid_.from_held(parts.load(thread_ * pitch + n)));
      return total.values;
    };
    if (config_.is_split == 0) return b_.when(has_row, [&] { finish(fold_parts()); });
    const Table partials = k_.scratch(monoid_.fields);
    const auto place = [&](Value block) { return block * height_ + b_.index(thread_); };
    b_.when(has_row, [&] { partials.store(place(b_.special(Special::block)), fold_parts(), Order::relaxed); });
    b_.fence();
    b_.when(arrives_last(b_, k_.zeroed(ScalarType::u32), number_, splits_) & has_row, [&] {
      const Variables total(b_, partials.load(place(number_ * splits_), Order::relaxed));
      b_.for_range(number_ * splits_ + 1, (number_ + 1) * splits_, 1, [&](Value block) {
        total.set(monoid_.combine(total.get(), partials.load(place(block), Order::relaxed)));
      });
      finish(total.get());
    });
  }

 private:
  static constexpr int across = FoldedPairs::across;

  [[nodiscard]] Value row_of(int own) const { return ProductTile::line_of(thread_ / across, own); }

  /// Gives the total of each of the thread's rows.
  SmallVector<Accumulator> fold_own_columns() {
    ProductTile product(
        k_, functions_,
        {config_.rows, FoldedPairs::columns, config_.left_along_terms != 0, config_.right_along_terms != 0, false});
    ScalarLowering element = k_.function(FoldedPairs::fold_of(k_.nest).values);
    SmallVector<Accumulator> totals;
    for (int row = 0; row != config_.rows; ++row) totals.push_back(Accumulator(monoid_));
    const Value begin = b_.special(Special::block) % splits_ * geometry_.columns_per_split;
    const Value end = min(begin + geometry_.columns_per_split, k_.columns);
    b_.for_range(begin, end, FoldedPairs::strip, [&](Value first) {
      const Values sums = product.sums(batch_, {first_row_, first}, b_.index(0), k_.segments);
      // A cell past an edge repeats the last one, as its sum does, and so raises no false fault.
      const auto fold_tile = [&](bool is_whole) {
        const Value* sum = sums.begin();
        for (int own = 0; own != config_.rows; ++own) {
          const Value row = min(first_row_ + b_.index(row_of(own)), k_.rows - 1);
          Partial part = monoid_.none();
          for (int n = 0; n != FoldedPairs::columns; ++n) {
            const Value column = first + b_.index(ProductTile::line_of(thread_ % across, n));
            const Point at{{row, is_whole ? column : min(column, k_.columns - 1), Value{}, Value{}, batch_}, {*sum++}};
            part = monoid_.append(part, {element(at), is_whole ? b_.truth(true) : column < k_.columns});
          }
          totals.begin()[own].append(part);
        }
      };
      b_.when(
          first + FoldedPairs::strip <= k_.columns, [&] { fold_tile(true); }, [&] { fold_tile(false); });
    });
    return totals;
  }

  void finish(const Values& total) {
    const Point at{{first_row_ + b_.index(thread_), Value{}, Value{}, Value{}, batch_}, total};
    k_.outputs.store(k_.evaluate(k_.traits.epilogue.position, at), k_.function(k_.traits.epilogue.values)(at));
  }

  Emitter& k_;
  Builder& b_;
  FoldedPairs::Config config_;
  ContractionFunctions functions_;
  Monoid monoid_;
  FoldedPairs::Geometry<Value> geometry_;
  int height_;  // the rows of a block
  Value thread_, splits_, number_, batch_, first_row_;
};

inline Kernel FoldedPairs::build(const NestTraits& traits, const Findings& findings, const Config& config) {
  Emitter k(traits, findings, across * across);
  k.b.forbid_spills();
  FoldedPairsKernel(k, config).emit();
  return k.b.finish();
}

}  // namespace weft::inline WEFT_ABI::detail::gpu
