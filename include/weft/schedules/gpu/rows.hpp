// Rows that stay in registers through several folds. By its length a row gets part of a warp, a warp or a block. A
// thread issues all its 16-byte loads first. Where it is past the end of the row or of the array it repeats the last
// run, and leaves that out of every total and store, so the kernel has no branch before its stores.
#pragma once

#include <bit>

#include "weft/nest/held_rows.hpp"
#include "weft/schedules/gpu/held_cells.hpp"
#include "weft/schedules/gpu/warp.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class Rows {
 public:
  struct Config {
    int lanes_per_row, runs_per_thread;
  };

  static bool applies(const Problem& problem) {
    const FlatNest& nest = problem.traits.nest;
    return problem.sizes.columns <=
           longest_held_row(nest.graph, *nest.as<RowsPattern>(), problem.tunings.held_row_bytes);
  }

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const int width = findings.width;
    const int all_runs =
        static_cast<int>(std::bit_ceil(static_cast<Bits>(std::max<std::int64_t>(sizes.columns / width, 4))));
    const int runs = std::max(std::clamp(all_runs / warp_size, 1, traits.items(tunings.row_items, width) / width),
                              all_runs / max_block_size);

    launch.blocks = ceil_div(sizes.rows, std::max(1, tunings.threads * runs / all_runs));
    return {all_runs / runs, runs};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return Rows(traits, findings, config).emit();
  }

 private:
  Rows(const NestTraits& traits, const Findings& findings, const Config& config)
      : lanes_(config.lanes_per_row),
        run_count_(config.runs_per_thread),
        width_(static_cast<std::size_t>(findings.width)),
        k_(traits, findings, std::max(lanes_, traits.tunings.threads)),
        b_(k_.b) {}

  Kernel emit() {
    const Value lane = b_.special(Special::thread) % lanes_;
    const Value columns = b_.convert(ScalarType::i32, k_.columns);  // A row that stays on chip is short.
    const Value own_row =
        b_.special(Special::block) * (b_.threads() / lanes_) + b_.index(b_.special(Special::thread) / lanes_);
    const Value row = min(own_row, k_.rows - 1);
    for (int run = 0; run != run_count_; ++run) {
      const Value column = (lane + run * lanes_) * k_.findings.width;
      // The schedule's row is less than twice the real one, so its first half is all real.
      const bool is_certain = 2 * (run + 1) <= run_count_;
      runs_.push_back({row, is_certain ? b_.index(lane * k_.findings.width) + run * lanes_ * k_.findings.width
                                       : b_.index(min(column, columns - k_.findings.width))});
      real_.push_back(is_certain ? b_.truth(true) : column < columns);
      for (int n = 0; n != k_.findings.width; ++n) cells_.add({row, runs_.back().column + n});
    }
    k_.prefetch_runs(k_.nest.roots(), runs_);
    cells_.run_phases([this](const Operator& op, const SmallVector<Values>& elements) { return fold(op, elements); });

    const Values results = cells_.for_row(k_.traits.epilogue.values);
    const SmallVector<Values> elements = cells_.for_each(k_.nest.element);
    b_.when(own_row < k_.rows, [&] {
      for (std::size_t run = 0; k_.traits.cells.count != 0 && run != runs_.size(); ++run)
        b_.when(real_[run], [&] { k_.write_run(runs_[run], &elements[run * width_]); });
      b_.when(same(lane, 0), [&] { k_.outputs.store(row, results); });
    });
    return b_.finish();
  }

  /// A thread's runs are not neighbours, so unless the operator commutes, the lanes combine each in turn.
  Values fold(const Operator& op, const SmallVector<Values>& elements) {
    const Monoid monoid = k_.monoid(op);
    Partial total = monoid.none();
    for (std::size_t run = 0; run != runs_.size(); ++run) {
      Partial own{elements[run * width_], real_[run]};
      for (std::size_t n = 1; n != width_; ++n) own.values = monoid.combine(own.values, elements[run * width_ + n]);
      total = monoid.append(total, op.commutes ? own : fold_for_all(monoid, own, lanes_));
    }
    return (op.commutes ? fold_for_all(monoid, total, lanes_) : total).values;
  }

  int lanes_, run_count_;
  std::size_t width_;
  Emitter k_;
  Builder& b_;
  SmallVector<Cell> runs_;
  Values real_;  // whether each run is part of the row
  HeldCells cells_{k_};
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
