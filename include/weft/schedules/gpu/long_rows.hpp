// Rows that go through several folds, and are too long for registers. A block walks its row once for each fold, and
// once more to store it. If the row fits, the first walk leaves what it has loaded in shared memory; otherwise the
// later ones find it in cache, or load it again. What the phases leave for each cell is computed again in each walk. A
// thread takes the same cells every time, so only the totals need barriers.
#pragma once

#include <algorithm>

#include "weft/nest/held_rows.hpp"
#include "weft/schedules/emitter.hpp"
#include "weft/schedules/gpu/warp.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class LongRows {
 public:
  struct Config {
    int held_columns;  // for which shared memory has room, or 0
    int threads;
  };

  static constexpr auto& general_sizes = by_row_length;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const FlatNest& nest = traits.nest;
    launch.blocks = sizes.rows;
    if (findings.is_general)
      return {0, general_row_length(sizes.columns) < max_block_size ? 2 * warp_size : max_block_size};
    const Fields loaded = nest.graph.types(loads_of_own_cell(nest));
    Fields totals;
    for (const Phase& phase : nest.as<RowsPattern>()->phases) {
      if (phase.kind != Phase::Kind::fold) continue;
      totals.append(nest.graph.types(phase.values));
      totals.push_back(ScalarType::boolean);
    }
    const int room =
        shared_room(traits.target, loaded.size() + totals.size()) - max_block_size / warp_size * bytes_of(totals);
    // Lengths are rounded up, so that similar ones share a kernel.
    const std::int64_t step = ceil_div(static_cast<std::int64_t>(std::bit_ceil(static_cast<Bits>(sizes.columns))), 16);
    const std::int64_t held = ceil_div(sizes.columns, step) * step;
    const std::int64_t bytes = held * bytes_of(loaded);
    if (bytes == 0 || bytes > room) return {0, max_block_size};
    // Where several blocks fit a multiprocessor, one computes while another waits for memory.
    return {static_cast<int>(held), 2 * bytes < room ? max_block_size / 2 : max_block_size};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return LongRows(traits, findings, config).emit();
  }

 private:
  LongRows(const NestTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, config.threads),
        b_(k_.b),
        phases_(k_.nest.as<RowsPattern>()->phases),
        width_(findings.width),
        held_runs_(config.held_columns / width_),
        loads_(config.held_columns != 0 ? loads_of_own_cell(k_.nest) : Ids{}),
        held_(b_, Space::shared, k_.nest.graph.types(loads_), config.held_columns),
        row_(b_.special(Special::block)) {}

  Kernel emit() {
    for (const Phase& phase : phases_) {
      // Nothing that is computed once for the row uses a cell's values.
      left_.push_back(phase.kind == Phase::Kind::cells ? zeros(b_, k_.nest.graph.types(phase.values))
                      : phase.kind == Phase::Kind::row ? for_row(phase.values)
                                                       : fold(phase));
    }
    b_.when(same(b_.special(Special::thread), 0), [&] { k_.outputs.store(row_, for_row(k_.traits.epilogue.values)); });
    if (k_.traits.cells.count == 0) return b_.finish();
    walk(k_.nest.element, [&](const SmallVector<Cell>& runs, const SmallVector<Values>& elements) {
      for (std::size_t run = 0; run != runs.size(); ++run)
        k_.write_run(runs[run], &elements[run * static_cast<std::size_t>(width_)]);
    });
    return b_.finish();
  }

  Values for_row(const Ids& roots) {
    Point at = k_.point({row_, 0}, false);
    for (const Values& values : left_) at.operands.append(values);
    return k_.function(roots)(at);
  }

  Values fold(const Phase& phase) {
    const Monoid monoid = k_.monoid(phase.op);
    const Accumulator total(monoid);
    walk(phase.values, [&](const SmallVector<Cell>& /*runs*/, const SmallVector<Values>& elements) {
      Partial own = monoid.none();
      for (const Values& element : elements) own = monoid.append(own, monoid.one(element));
      total.append(own);
    });
    return fold_for_all(monoid, total.get(), b_.threads()).values;
  }

  /// Gives `take` the values of `roots` at all of this thread's cells: many runs at a time, and then ever fewer.
  void walk(const Ids& roots, FunctionRef<void(const SmallVector<Cell>&, const SmallVector<Values>&)> take) {
    const int threads = b_.threads();
    const Variable next = b_.variable(b_.index(b_.special(Special::thread)));
    const int most = k_.traits.items(k_.tunings.row_items, width_) / width_;
    for (int together = most; together != 0; together = together == 2 ? 1 : together / 4) {
      const Value end = k_.columns / width_ - (together - 1) * threads;
      b_.for_range(b_.get(next), end, together * threads, [&](Value first) {
        SmallVector<Cell> runs;
        for (int run = 0; run != together; ++run) runs.push_back({row_, first * width_ + run * threads * width_});
        k_.prefetch_runs(k_.nest.roots(), runs);
        SmallVector<Values> elements;
        for (int n = 0; n != together * width_; ++n) {
          // The cells of one run lie far apart, so that the lanes of a warp use consecutive places.
          const Value place = first + (n / width_ * threads + n % width_ * held_runs_);
          const Cell cell{row_, runs[static_cast<std::size_t>(n / width_)].column + n % width_};
          elements.push_back(at_cell(roots, cell, place));
        }
        take(runs, elements);
        b_.set(next, first + together * threads);
      });
    }
    is_held_ = true;
  }

  Values at_cell(const Ids& roots, Cell cell, Value place) {
    Point at = k_.point(cell, false);
    const Values loaded = is_held_ ? held_.load(place) : k_.function(loads_)(at);
    if (!is_held_) held_.store(place, loaded);
    const auto held = [&](Id load) {
      const auto which = static_cast<std::size_t>(std::find(loads_.begin(), loads_.end(), load) - loads_.begin());
      return which != loads_.size() ? loaded[which] : Value();
    };
    at.held = held;
    for (std::size_t n = 0; n != left_.size(); ++n)
      at.operands.append(phases_[n].kind == Phase::Kind::cells ? k_.function(phases_[n].values)(at) : left_[n]);
    return k_.function(roots)(at);
  }

  Emitter k_;
  Builder& b_;
  const SmallVector<Phase>& phases_;
  int width_, held_runs_;
  Ids loads_;
  Table held_;
  Value row_;
  SmallVector<Values> left_;  // by the phases so far
  bool is_held_ = false;      // whether a walk has filled `held_`
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
