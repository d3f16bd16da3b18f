// Scans along an outer axis, where the lines are side by side in memory.
//
// A GPU's block takes a tile of a few columns. A thread scans a slice of one column in registers, and the slices of a
// column meet in shared memory. Down each column runs a chain like that of gpu/chain.hpp, in which each slice awaits
// one earlier tile of the group. A CPU's task takes a band of columns from top to bottom, as one vectorised loop for
// each step.
#pragma once

#include "weft/schedules/candidate.hpp"
#include "weft/schedules/cpu/streaming.hpp"
#include "weft/schedules/gpu/warp.hpp"
#include "weft/schedules/mailbox.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The functions of a scan down columns, in a kernel under construction.
class ColumnScanEmitter {
 public:
  explicit ColumnScanEmitter(Emitter& k) : k_(k), epilogue_(k.function(k.traits.epilogue.values)) {}

  Values element(Cell line, Value step) { return k_.element_at({{line.row, line.column, Value{}, step}, {}}); }

  void finish(Cell line, Value step, const Values& prefix) {
    const Point at{{line.row, line.column, Value{}, step}, prefix};
    k_.store_at(k_.evaluate(k_.traits.epilogue.position, at), epilogue_(at));
  }

 private:
  Emitter& k_;
  ScalarLowering epilogue_;
};

namespace gpu {

class ColumnScan {
 public:
  struct Config {
    int width, items, threads;
  };
  template <class Number>
  struct Geometry {
    Number strips_per_row, strips, tiles_per_strip;
  };

  static constexpr Sizes general_sizes[]{{1, 1, 1, 1 << 16}, {1, 1, 1, std::int64_t{1} << 32}};

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const std::int64_t columns = findings.is_general ? max_elements : sizes.columns;
    const std::int64_t steps = findings.is_general
                                   ? general_sizes[sizes.segments > general_sizes[0].segments ? 1 : 0].segments
                                   : sizes.segments;
    const int bytes = std::max(traits.element_bytes(), 4);
    int threads = tunings.threads;
    while (threads > warp_size && 2 * threads * (bytes + 1) > tunings.shared_bytes) threads /= 2;
    int items = traits.items(tunings.scan_items * 4 / bytes, 1);
    while (items > 1 && items / 2 >= steps) items /= 2;
    // A tile is wide if the columns are short. It is narrow if they are so long that its chain would be what takes the
    // time.
    int width = warp_size;
    while (width < threads && std::int64_t{items} * threads / width / 2 >= steps) width *= 2;
    const auto links = [&] { return steps / items / (threads / width) / (threads / width); };
    while (width > 1 && (width / 2 >= columns || links() > tunings.longest_chain / 4)) width /= 2;
    const std::int64_t strips = sizes.rows * ceil_div(sizes.columns, width);
    const std::int64_t tiles = ceil_div(sizes.segments, std::int64_t{items} * (threads / width));
    launch.set_geometry<Geometry>({ceil_div(sizes.columns, width), strips, tiles});
    launch.blocks = strips * tiles;
    launch.zeroed = 1 + (tiles > 1 ? 2 * launch.blocks * width * Mailboxes::words_for(traits.combined_fields()) : 0);
    return {width, items, threads};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return ColumnScan(traits, findings, config).emit();
  }

 private:
  ColumnScan(const NestTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, config.threads),
        b_(k_.b),
        monoid_(k_.monoid()),
        functions_(k_),
        geometry_(k_.geometry<Geometry>()),
        width_(config.width),
        slices_(config.threads / config.width),
        items_(config.items),
        words_(k_.zeroed(ScalarType::u64)),
        ticket_(take_ticket(b_, words_)),
        tile_(ticket_ / geometry_.strips),
        across_(b_.special(Special::thread) % width_),
        slice_(b_.special(Special::thread) / width_) {}

  Kernel emit() {
    const Value strip = ticket_ - tile_ * geometry_.strips;
    const Value row = strip / geometry_.strips_per_row;
    const Value column = (strip - row * geometry_.strips_per_row) * width_ + b_.index(across_);
    const Cell line{row, column};
    const Value first = (tile_ * slices_ + b_.index(slice_)) * items_;
    const Value count =
        b_.convert(ScalarType::i32, b_.select(column < k_.columns, min(max(k_.segments - first, 0), items_), 0));

    // Each side has its own copy of the loads and of the stores, so that a whole slice tests nothing.
    const auto each_item = [&](FunctionRef<void(int)> body) {
      const auto all = [&](bool is_whole) {
        for (int item = 0; item != items_; ++item)
          b_.when(is_whole ? b_.truth(true) : count > item, [&] { body(item); });
      };
      b_.when(
          same(count, items_), [&] { all(true); }, [&] { all(false); });
    };
    SmallVector<Variables> elements;
    while (std::cmp_less(elements.size(), items_)) elements.push_back({b_, zeros(b_, monoid_.fields)});
    each_item([&](int item) { elements[static_cast<std::size_t>(item)].set(functions_.element(line, first + item)); });
    // Padding comes only after the real elements, so it matters only to an operator with effects.
    SmallVector<Partial> prefixes;
    for (int item = 0; item != items_; ++item) {
      const Partial element{elements[static_cast<std::size_t>(item)].get(),
                            monoid_.has_effects ? count > item : b_.truth(true)};
      prefixes.push_back(item == 0 ? element : monoid_.append(prefixes.back(), element));
    }
    const ScannedRun run = run_of_slice(prefixes.back(), column < k_.columns);
    each_item([&](int item) {
      functions_.finish(line, first + item,
                        run.at(monoid_.one(prefixes[static_cast<std::size_t>(item)].values)).values);
    });
    return b_.finish();
  }

  /// Scans this column's slices, as `scan_lanes` does lanes, into a table that `through` reads.
  Table scan_slices(Partial own) {
    Table shared(b_, Space::shared, monoid_.held_fields(), b_.threads());
    for (int half = 1;; half *= 2) {
      shared.store(b_.special(Special::thread), monoid_.held(own));
      b_.barrier();
      if (half >= slices_) return shared;
      own = monoid_.append(through(shared, (slice_ & ~half) | (half - 1)).only_if(~same(slice_ & half, 0)), own);
      b_.barrier();
    }
  }

  [[nodiscard]] Partial through(const Table& scanned, Value slice) const {
    return monoid_.from_held(scanned.load(across_ + slice * width_));
  }

  /// Each tile has two mailboxes for each column: for its own total, and for the prefix up to the end of its group.
  ScannedRun run_of_slice(const Partial& own, Value is_real) {
    const Table in_tile = scan_slices(own);
    const Partial total = through(in_tile, b_.typed(slices_ - 1, ScalarType::i32));
    const Accumulator before_tile(monoid_);
    const Accumulator through_tile(monoid_, total);
    b_.when(geometry_.tiles_per_strip > 1, [&] {
      const Mailboxes boxes(b_, words_, 1, monoid_.fields, b_.special(Special::blocks) * (2 * width_));
      const auto box = [&](Value tiles_back, Value is_prefix) {
        return ((ticket_ - b_.index(tiles_back) * geometry_.strips) * 2 + b_.index(is_prefix)) * width_ +
               b_.index(across_);
      };
      const Value place = b_.convert(ScalarType::i32, tile_ & (slices_ - 1));
      const Value leads = same(slice_, 0);
      const Value closes = same(place, slices_ - 1);
      b_.when(leads & is_real, [&] { boxes.publish(box(0, b_.truth(false)), total.values); });
      // The first slice awaits the last group's prefix, and each next one a tile of this group, up to this tile itself.
      const Accumulator seen(monoid_, total.only_if(same(slice_, place + 1)));
      b_.when(is_real & (slice_ <= place) & (tile_ > b_.index(place - slice_)),
              [&] { seen.set(monoid_.one(boxes.await(box(place - slice_ + 1, leads)))); });
      const Table in_group = scan_slices(seen.get());
      before_tile.set(through(in_group, place));
      b_.when(
          closes, [&] { through_tile.set(monoid_.append(before_tile.get(), total)); },
          [&] { through_tile.set(through(in_group, place + 1)); });
      b_.when(leads & is_real & closes, [&] { boxes.publish(box(0, b_.truth(true)), through_tile.get().values); });
    });
    return ScannedRun(monoid_, before_tile.get(), total, through_tile.get())
        .part(through(in_tile, max(slice_ - 1, 0)).only_if(slice_ > 0), own, through(in_tile, slice_));
  }

  Emitter k_;
  Builder& b_;
  Monoid monoid_;
  ColumnScanEmitter functions_;
  Geometry<Value> geometry_;
  int width_, slices_, items_;
  Pointer words_;
  Value ticket_, tile_;  // Tiles of all strips take turns, so that a tile's predecessors have started long before.
  Value across_, slice_;
};

}  // namespace gpu

namespace cpu {

struct ColumnScan {
  using Config = NoConfig;
  template <class Number>
  struct Geometry {
    Number band, bands_per_row, bands_per_task;
  };

  static std::int64_t widest_band(const NestTraits& traits) {
    return std::max(traits.tunings.cpu_sweep_state_bytes / traits.element_bytes(), traits.tunings.cpu_lanes);
  }

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    if (sizes.results == 0) return {};
    const std::int64_t threads = sizes.results < tunings.cpu_task / 4 ? 1 : traits.target.processors;
    const std::int64_t shared_out = ceil_div(sizes.columns, ceil_div(threads, sizes.rows));
    const std::int64_t even = ceil_div(shared_out, ceil_div(shared_out, widest_band(traits)));
    const std::int64_t band = std::min(ceil_div(even, tunings.cpu_lanes) * tunings.cpu_lanes, widest_band(traits));
    const std::int64_t together = ceil_div(tunings.cpu_task / 4, std::min(band, sizes.columns) * sizes.segments);
    launch.set_geometry<Geometry>({band, ceil_div(sizes.columns, band), together});
    launch.blocks = ceil_div(sizes.rows * ceil_div(sizes.columns, band), together);
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    const Geometry<Value> geometry = k.geometry<Geometry>();
    const Value first = k.b.special(Special::block) * geometry.bands_per_task;
    k.b.for_range(first, min(first + geometry.bands_per_task, k.rows * geometry.bands_per_row), 1, [&](Value band) {
      const Value column = band % geometry.bands_per_row * geometry.band;
      scan_band(k, {band / geometry.bands_per_row, column}, min(geometry.band, k.columns - column));
    });
    return k.b.finish();
  }

 private:
  /// A running total of floats starts again every few thousand steps, and the earlier ones are kept apart.
  static void scan_band(Emitter& k, Cell corner, Value count) {
    Builder& b = k.b;
    const Monoid monoid = k.monoid();
    ColumnScanEmitter functions(k);
    const Table open(b, Space::local, monoid.fields, widest_band(k.traits));
    const Table closed(b, Space::local, monoid.fields, widest_band(k.traits));
    const auto each_column = [&](FunctionRef<void(Value)> body) {
      b.for_range(0, count, 1, body, LoopHint::independent);
    };
    const auto scan_piece = [&](Value from, Value to, bool follows) {
      const auto advance = [&](Value step, bool is_first) {
        store_each(k, {{corner.row, corner.column, Value{}, step}, {}}, 0, count, [&](Value n) {
          const Cell line{corner.row, corner.column + n};
          const Values element = functions.element(line, step);
          const Values total = is_first ? element : monoid.combine(open.load(n), element);
          open.store(n, total);
          functions.finish(line, step, follows ? monoid.combine(closed.load(n), total) : total);
        });
      };
      advance(from, true);
      b.for_range(from + 1, to, 1, [&](Value step) { advance(step, false); });
      b.when(to < k.segments, [&] {
        each_column(
            [&](Value n) { closed.store(n, follows ? monoid.combine(closed.load(n), open.load(n)) : open.load(n)); });
      });
    };
    const int piece = 4 * k.tunings.longest_chain;
    scan_piece(b.index(0), monoid.rounds() ? min(k.segments, piece) : k.segments, false);
    if (monoid.rounds())
      b.for_range(piece, k.segments, piece, [&](Value from) { scan_piece(from, min(from + piece, k.segments), true); });
  }
};

}  // namespace cpu

}  // namespace weft::inline WEFT_ABI::detail
