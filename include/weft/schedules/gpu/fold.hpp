// Fold, in one launch, with the same bits every run.
//
// A team of lanes walks part of a row with 16-byte loads. The shape picks the layout: a thread, part of a warp or a
// warp for a row; or many teams for a row, in one block or several. Where memory runs across the rows, teams are single
// threads, side by side on neighbouring rows. So they are where all rows read the same columns, as in an n-body sum:
// one load then serves the 32 rows of a warp. If the operator commutes, teams take tiles in turn; otherwise each takes
// one contiguous span, and lanes are combined in order after every load. The block that finishes a row last combines
// the blocks' totals in index order.
#pragma once

#include <algorithm>

#include "weft/schedules/emitter.hpp"
#include "weft/schedules/gpu/warp.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class Fold {
 public:
  struct Config {
    int lanes_per_team, teams_per_row, runs_per_iteration;
    int iterations_per_piece;  // after which a thread starts a new running total; or 0 if it needs only one
  };

  template <class Number>
  struct Geometry {
    Number blocks_per_row, span_per_team;
  };

  static constexpr auto& general_sizes = by_row_length;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;

    const std::int64_t columns = findings.is_general ? general_row_length(sizes.columns) : sizes.columns;
    const std::int64_t wanted = std::min<std::int64_t>(
        std::int64_t{traits.target.processors} * tunings.blocks_per_multiprocessor, counter_count);
    const int warps = tunings.threads / warp_size;
    int lanes = columns < 4 * findings.width ? 1 : columns < warp_size * findings.width ? 4 : warp_size;
    int teams = 1;
    const bool side_by_side = sizes.column_major || (sizes.all_pairs && sizes.rows >= warp_size);
    if (side_by_side && !traits.one_row() && (traits.element_bytes() + 1) * tunings.threads <= tunings.shared_bytes) {
      lanes = 1;
      if (sizes.columns >= warp_size && sizes.rows < wanted * tunings.threads)
        teams = sizes.rows <= 8 ? tunings.threads / 4 : warps;
    } else if (traits.one_row() ||
               (columns >= tunings.block_row && (findings.is_general || sizes.rows < wanted * warps))) {
      lanes = warp_size;
      teams = warps;
    }
    const bool long_walk = teams > 1 || columns >= tunings.block_row / 4;
    const int runs =
        long_walk ? traits.items(std::min(tunings.fold_items, 8 * findings.width), findings.width) / findings.width : 1;

    const std::int64_t groups = ceil_div(sizes.rows, tunings.threads / lanes / teams);
    const std::int64_t tile = std::int64_t{lanes} * findings.width * runs;
    const std::int64_t tiles = ceil_div(sizes.columns, tile);
    const std::int64_t parts =
        teams == 1 ? 1 : std::max<std::int64_t>(1, std::min(wanted / std::max<std::int64_t>(groups, 1), tiles / teams));
    launch.set_geometry<Geometry>({parts, ceil_div(tiles, parts * teams) * tile});
    launch.blocks = groups * parts;
    launch.scratch = teams == 1 ? 0 : parts == 1 ? 1 : launch.blocks * (tunings.threads / lanes / teams);
    const bool is_long = findings.is_general ? long_walk : tiles > parts * teams * tunings.longest_chain;
    const bool drifts = traits.combined_fields().any(is_floating) && is_long;
    return {lanes, teams, runs, drifts ? tunings.longest_chain : 0};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return Fold(traits, findings, config).emit();
  }

 private:
  Fold(const NestTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, traits.tunings.threads),
        b_(k_.b),
        monoid_(k_.monoid()),
        lanes_(config.lanes_per_team),
        teams_(config.teams_per_row),
        rows_(b_.threads() / lanes_ / teams_),
        runs_(config.runs_per_iteration),
        iterations_per_piece_(config.iterations_per_piece) {}

  Kernel emit() {
    const Value thread = b_.special(Special::thread);
    const Value block = b_.special(Special::block);
    lane_ = thread % lanes_;
    slot_ = thread / lanes_ % rows_;
    team_ = teams_ == 1 ? b_.constant(ScalarType::i32, 0) : thread / (lanes_ * rows_);
    parts_ = teams_ == 1 ? b_.index(1) : k_.geometry<Geometry>().blocks_per_row;
    group_ = k_.traits.one_row() ? b_.index(0) : block / parts_;
    part_ = teams_ == 1 ? b_.index(0) : block - group_ * parts_;
    const Value row = group_ * rows_ + b_.index(slot_);

    // Threads past the last row repeat it, so that every lane reaches every shuffle.
    Partial total = walk(min(row, k_.rows - 1), k_.traits.one_row() && rows_ == 1 ? b_.truth(true) : row < k_.rows);
    Value finishes = same(lane_, 0) & same(team_, 0) & (row < k_.rows);
    if (teams_ > 1) {
      const Table shared(b_, Space::shared, monoid_.flattened_fields(), std::int64_t{teams_} * rows_);
      const Accumulator whole(monoid_, across_teams(total, shared));
      const Variable is_last = b_.variable(b_.truth(true));
      b_.when(parts_ > 1, [&] { b_.set(is_last, across_blocks(whole, shared)); });
      total = whole.get();
      finishes = finishes & b_.get(is_last);
    }
    b_.when(finishes, [&] { k_.finish(row, total); });
    return b_.finish();
  }

  /// The first lane of the team gets the total of the team's share of `row`.
  Partial walk(Value row, Value stores) {
    const bool commutes = k_.traits.op.commutes;
    const int width = k_.findings.width;
    const int runs = runs_;
    const int tile = lanes_ * width * runs;
    const Value number = part_ * teams_ + b_.index(team_);
    const Value begin = number * (commutes ? Value(tile) : k_.geometry<Geometry>().span_per_team);
    const Value end = commutes ? k_.columns : min(k_.columns, begin + k_.geometry<Geometry>().span_per_team);
    const Value step = commutes ? parts_ * (teams_ * tile) : b_.index(tile);
    const Value lane = b_.index(lane_);
    const auto in_order = [&](const Partial& partial) {
      return commutes ? partial : fold_lanes(monoid_, partial, lanes_);
    };

    const Accumulator total(monoid_);
    const auto add = [&](const Partial& partial) {
      total.append(!commutes && monoid_.has_effects ? partial.only_if(same(lane_, 0)) : partial);
    };
    const Variable rest = b_.variable(begin);
    const auto iteration = [&](Value at) {
      SmallVector<Cell> starts;
      for (int run = 0; run != runs; ++run) starts.push_back({row, at + lane * width + run * lanes_ * width});
      SmallVector<Values> elements = k_.read_runs(starts);
      when_storing(stores, [&] {
        const auto length = static_cast<std::size_t>(width);
        for (std::size_t run = 0; run != starts.size(); ++run) k_.write_run(starts[run], &elements[run * length]);
      });
      for (Values& element : elements) element = k_.folded_part(element);
      const std::size_t together = commutes || lanes_ == 1 ? elements.size() : static_cast<std::size_t>(width);
      for (std::size_t first = 0; first != elements.size(); first += together)
        add(in_order(monoid_.one(combine_runs(&elements[first], static_cast<int>(together),
                                              starts[first / static_cast<std::size_t>(width)].column))));
      b_.set(rest, at + step);
    };
    const Value whole_end = end - (tile - 1);
    if (iterations_per_piece_ == 0) {
      b_.for_range(begin, whole_end, step, iteration);
    } else {
      const Accumulator pieces(monoid_);
      b_.for_range(begin, whole_end, step * iterations_per_piece_, [&](Value from) {
        b_.for_range(from, min(from + step * iterations_per_piece_, whole_end), step, iteration);
        pieces.append(total.get());
        total.set(monoid_.none());
      });
      total.set(pieces.get());
    }
    b_.for_range(b_.get(rest), end, lanes_, [&](Value at) {
      const Value real = at + lane < end;
      const Values element = k_.element_if(real, {row, at + lane});
      when_storing(stores & real, [&] { k_.write({row, at + lane}, element); });
      add(in_order({k_.folded_part(element), real}));
    });
    return commutes ? fold_lanes(monoid_, total.get(), lanes_) : total.get();
  }

  /// The total of `count` elements of a thread's runs, a power of two, the first of which is at `column`. A field that
  /// is the column, and that the operator only chooses, is counted from there: the compiler then knows how any two of
  /// them compare.
  Values combine_runs(const Values* elements, int count, Value column) {
    const int width = k_.findings.width;
    Ids positions;
    for (Id field = 0; field != monoid_.fields.size(); ++field) {
      if (k_.nest.is_coordinate(k_.nest.element[field], at_column) && only_chooses(k_.nest.graph, k_.traits.op, field))
        positions.push_back(field);
    }
    SmallVector<Values> totals(elements, elements + count);
    for (int n = 0; n != count; ++n) {
      for (const Id field : positions) totals.begin()[n][field] = b_.index(n / width * lanes_ * width + n % width);
    }
    // In pairs, two positions always differ in a bit that is known. Otherwise one chain lets fast math contract more.
    for (; !positions.empty() && totals.size() > 1; totals.truncate(totals.size() / 2)) {
      for (std::size_t n = 0; n != totals.size(); n += 2) totals[n / 2] = monoid_.combine(totals[n], totals[n + 1]);
    }
    Values total = totals.front();
    for (std::size_t n = 1; n != totals.size(); ++n) total = monoid_.combine(total, totals[n]);
    for (const Id field : positions) total[field] = total[field] + column;
    return total;
  }

  void when_storing(Value test, Body store) {
    if (k_.traits.cells.count != 0) b_.when(test, store);
  }

  Partial across_teams(const Partial& partial, const Table& shared) {
    return fold_teams(monoid_, partial, shared, same(lane_, 0), team_, teams_, slot_, rows_);
  }

  /// Returns whether this block finished last. If so, `total` becomes that of the whole row.
  Value across_blocks(const Accumulator& total, const Table& shared) {
    const Table partials = k_.scratch(monoid_.flattened_fields());
    const Pointer counters = k_.counters();
    const auto place = [&](Value part) { return (group_ * parts_ + part) * rows_ + b_.index(slot_); };
    b_.when(same(lane_, 0) & same(team_, 0), [&] {
      partials.store(place(part_), flattened(total.get()), Order::relaxed);
      b_.fence();
    });
    const Value is_last = arrives_last(b_, counters, group_, parts_);
    b_.when(is_last, [&] {
      const Value share = (parts_ + (lanes_ * teams_ - 1)) / (lanes_ * teams_);
      const Value first = b_.index(team_ * lanes_ + lane_) * share;
      total.set(monoid_.none());
      b_.for_range(first, min(first + share, parts_), 1,
                   [&](Value part) { total.append(unflattened(partials.load(place(part), Order::relaxed))); });
      total.set(across_teams(fold_lanes(monoid_, total.get(), lanes_), shared));
    });
    return is_last;
  }

  Emitter k_;
  Builder& b_;
  Monoid monoid_;
  int lanes_, teams_, rows_;  // Their product is the size of the block.
  int runs_, iterations_per_piece_;
  Value lane_, slot_, team_, parts_, group_, part_;
};

/// Many short rows under an operator that commutes. The kernel serves one length, so a team's loads are unrolled, and
/// each team takes several rows to spread its fixed cost.
struct ShortRowsFold {
  struct Config {
    int columns, lanes_per_row, rows_per_team;
  };

  static bool applies(const Problem& problem) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    return traits.op.commutes && traits.cells.count == 0 && traits.neighbours.empty() && !traits.has_loops &&
           !traits.may_fault && !sizes.column_major && !sizes.all_pairs && findings.width == 1 &&
           sizes.rows >= tunings.many_rows && sizes.columns >= 1 && sizes.columns <= 8 * traits.items(8, 1);
  }

  static Config plan(const Problem& problem, Launch& launch) {
    const auto columns = static_cast<int>(problem.sizes.columns);
    const int lanes = static_cast<int>(std::min(std::bit_floor(static_cast<unsigned>(std::max(columns / 2, 1))), 8U));
    const int rows = std::max(1, problem.traits.items(problem.tunings.fold_items, 1) / ((columns + lanes - 1) / lanes));
    launch.blocks = ceil_div(problem.sizes.rows, std::int64_t{rows} * (problem.tunings.threads / lanes));
    return {columns, lanes, rows};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    const int lanes = config.lanes_per_row;
    Emitter k(traits, findings, traits.tunings.threads, config.columns);
    Builder& b = k.b;
    const Monoid monoid = k.monoid();
    const int teams = b.threads() / lanes;
    const Value lane = b.special(Special::thread) % lanes;
    const Value first = b.special(Special::block) * (teams * config.rows_per_team);
    const Value own = first + b.index(b.special(Special::thread) / lanes);
    // In the last block, teams past the last row repeat it, so that every lane reaches every shuffle.
    const auto fold_rows = [&](Value from, int count, bool is_whole) {
      SmallVector<Partial> totals;
      for (int n = 0; n != count; ++n) {
        const Value row = is_whole ? from + n * teams : min(from, k.rows - 1);
        Partial total = monoid.none();
        for (int column = 0; column < config.columns; column += lanes) {
          const Value is_real = column + lanes <= config.columns ? b.truth(true) : lane < config.columns - column;
          total = monoid.append(total, {k.element_if(is_real, {row, b.index(lane) + column}), is_real});
        }
        totals.push_back(total);
      }
      for (Partial& total : totals) total = fold_lanes(monoid, total, lanes);
      b.when(same(lane, 0) & (is_whole ? b.truth(true) : from < k.rows), [&] {
        for (int n = 0; n != count; ++n) k.finish(from + n * teams, totals[static_cast<std::size_t>(n)]);
      });
    };
    b.when(
        first + teams * config.rows_per_team <= k.rows, [&] { fold_rows(own, config.rows_per_team, true); },
        [&] { b.for_range(0, config.rows_per_team, 1, [&](Value n) { fold_rows(own + n * teams, 1, false); }); });
    return b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
