// Rows that lie side by side in memory, and stay in registers through several folds. Neighbouring threads take
// neighbouring rows. A short row has one thread, and a longer one a few, each with consecutive columns, whose totals
// meet in shared memory. Past the end of a row or of the array a thread repeats the last cell, and leaves that out.
#pragma once

#include "weft/nest/held_rows.hpp"
#include "weft/schedules/gpu/held_cells.hpp"
#include "weft/schedules/gpu/warp.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class RowsAcross {
 public:
  struct Config {
    int teams, items;  // the threads of a row, and the cells of each
    int is_even;       // whether those cover the row exactly
  };

  template <class Number>
  struct Geometry {
    Number bands;
  };

  static constexpr auto& general_sizes = by_row_length;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const RowsPattern& pattern = *traits.nest.as<RowsPattern>();
    const std::int64_t most = longest_held_row(traits.nest.graph, pattern, 4 * tunings.row_items);
    // Flattening can hide a load from `longest_shared_row`, or show one, so only its verdict on the totals is used.
    const bool is_shared = longest_shared_row(traits.nest.graph, pattern, 1 << 30) != 1;
    const std::int64_t longest = is_shared ? longest_row_in(tunings.crossed_row_bytes) : 1;
    const std::int64_t columns =
        findings.is_general ? std::min(general_row_length(sizes.columns), longest) : sizes.columns;
    const auto wanted = std::bit_ceil(static_cast<Bits>(ceil_div(columns, std::max<std::int64_t>(most, 1))));
    const auto teams = static_cast<int>(std::min<Bits>(wanted, max_block_size / Tunings::fewest_crossed_lanes));
    const auto items = static_cast<int>(ceil_div(columns, teams));
    const std::int64_t bands = ceil_div(sizes.rows, lanes_for(teams, tunings));
    launch.set_geometry<Geometry>({bands});
    launch.blocks = sizes.segments * bands;
    return {teams, items, !findings.is_general && columns % teams == 0};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return RowsAcross(traits, findings, config).emit();
  }

 private:
  static int lanes_for(int teams, const Tunings& tunings) {
    return std::max(tunings.threads / teams, std::min(warp_size, max_block_size / teams));
  }

  RowsAcross(const NestTraits& traits, const Findings& findings, const Config& config)
      : config_(config),
        lanes_(lanes_for(config.teams, traits.tunings)),
        k_(traits, findings, lanes_ * config.teams),
        b_(k_.b),
        lane_(b_.special(Special::thread) % lanes_),
        team_(config.teams == 1 ? b_.constant(ScalarType::i32, 0) : b_.special(Special::thread) / lanes_) {}

  Kernel emit() {
    const Value block = b_.convert(ScalarType::u32, b_.special(Special::block));
    const Value bands = b_.convert(ScalarType::u32, k_.geometry<Geometry>().bands);
    const Value own_row = b_.index(block % bands) * lanes_ + b_.index(lane_);
    const Value row = min(own_row, k_.rows - 1);
    k_.in_step(b_.index(block / bands), [&] {
      Values columns;
      for (int item = 0; item != config_.items; ++item) {
        const Value column = b_.index(team_ * config_.items) + item;
        real_.push_back(config_.is_even != 0 ? b_.truth(true) : column < k_.columns);
        cells_.add({row, columns.push_back(config_.is_even != 0 ? column : min(column, k_.columns - 1))});
      }
      cells_.run_phases([this](const Operator& op, const SmallVector<Values>& elements) { return fold(op, elements); });
      const Values results = cells_.for_row(k_.traits.epilogue.values);
      const SmallVector<Values> elements = cells_.for_each(k_.nest.element);
      b_.when(own_row < k_.rows, [&] {
        for (std::size_t n = 0; k_.traits.cells.count != 0 && n != columns.size(); ++n)
          b_.when(real_[n], [&] { k_.write({row, columns[n]}, elements[n]); });
        b_.when(same(team_, 0),
                [&] { k_.outputs.store(cells_.for_row({k_.traits.epilogue.position}).front(), results); });
      });
    });
    return b_.finish();
  }

  Values fold(const Operator& op, const SmallVector<Values>& elements) {
    const Monoid monoid = k_.monoid(op);
    Partial total = monoid.none();
    for (std::size_t n = 0; n != elements.size(); ++n) total = monoid.append(total, {elements[n], real_[n]});
    if (config_.teams == 1) return total.values;
    const Table shared(b_, Space::shared, monoid.flattened_fields(), b_.threads());
    total = fold_teams(monoid, total, shared, b_.truth(true), team_, config_.teams, lane_, lanes_);
    b_.when(same(team_, 0), [&] { shared.store(lane_, flattened(total)); });
    b_.barrier();
    return unflattened(shared.load(lane_)).values;
  }

  Config config_;
  int lanes_;  // the rows of a block
  Emitter k_;
  Builder& b_;
  Value lane_, team_;
  Values real_;  // whether each cell is part of the row
  HeldCells cells_{k_};
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
