// Rows that lie side by side in memory, and stay in cache through several folds. A task takes a band of them, and the
// vectors of each phase run across the band. What it loads of its own cells it loads once, since columns that are a
// power of two apart would crowd each other out of the cache.
#pragma once

#include "weft/nest/held_rows.hpp"
#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

class RowsAcross {
 public:
  struct Config {
    int cells;  // for which a table has room
  };

  template <class Number>
  struct Geometry {
    Number band, bands;
  };

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const std::int64_t usual = tunings.cpu_tile_bytes / 8;
    const auto fitting = static_cast<std::int64_t>(std::bit_floor(static_cast<Bits>(usual / sizes.columns)));
    const std::int64_t band = std::clamp<std::int64_t>(fitting, Tunings::cpu_narrowest_band, Tunings::cpu_widest_band);
    const std::int64_t bands = ceil_div(sizes.rows, band);
    launch.set_geometry<Geometry>({band, bands});
    launch.blocks = sizes.segments * bands;
    const std::int64_t cells = findings.is_general
                                   ? Tunings::cpu_narrowest_band * longest_row_in(tunings.crossed_row_bytes)
                                   : band * sizes.columns;
    return {static_cast<int>(std::max<Bits>(std::bit_ceil(static_cast<Bits>(cells)), static_cast<Bits>(usual)))};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return RowsAcross(traits, findings, config).emit();
  }

 private:
  struct Left {
    Phase::Kind kind;
    Table values;  // by row, or for a phase of cells by cell
  };

  RowsAcross(const NestTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, 1),
        b_(k_.b),
        cells_(config.cells),
        loads_(loads_of_own_cell(k_.nest)),
        held_(b_, Space::local, k_.nest.graph.types(loads_), cells_),
        band_(k_.geometry<Geometry>().band),
        first_(b_.special(Special::block) % k_.geometry<Geometry>().bands * band_),
        count_(min(k_.rows - first_, band_)) {}

  Kernel emit() {
    k_.in_step(b_.special(Special::block) / k_.geometry<Geometry>().bands, [&] {
      each_column([&](Value column) {
        for_lines(column, [&](Cell cell) { fetch(cell); });
        across([&](Value n) {
          held_.store(column * band_ + n, k_.function(loads_)(k_.point({first_ + n, column}, false)));
        });
      });
      for (const Phase& phase : k_.nest.as<RowsPattern>()->phases) emit_phase(phase);
      across([&](Value n) {
        const Values results = at(k_.traits.epilogue.values, n, b_.index(0));
        k_.outputs.store(at({k_.traits.epilogue.position}, n, b_.index(0)).front(), results);
      });
      if (k_.traits.cells.count == 0) return;
      each_column([&](Value column) {
        for_lines(column, [&](Cell cell) { fetch_outputs(cell); });
        across([&](Value n) { k_.write({first_ + n, column}, at(k_.nest.element, n, column)); });
      });
    });
    return b_.finish();
  }

  void across(FunctionRef<void(Value)> body) { b_.for_range(0, count_, 1, body, LoopHint::independent); }
  void each_column(FunctionRef<void(Value)> body) { b_.for_range(0, k_.columns, 1, body); }

  /// Calls `body` for each cache line of a column that is soon to come.
  void for_lines(Value column, FunctionRef<void(Cell)> body) {
    b_.for_range(0, min(count_, 4 * Tunings::cpu_narrowest_band), 16, [&](Value n) {
      body({first_ + n, min(column + Tunings::cpu_columns_ahead, k_.columns - 1)});
    });
  }

  void prefetch(Pointer array, Cell cell) {
    b_.perform({Code::prefetch, b_.type(array), array.memory, 1},
               {k_.evaluate(k_.traits.cells.position, k_.point(cell, false))});
  }
  void fetch(Cell cell) {
    for (const Id load : loads_) prefetch(k_.input(LoadView(k_.nest.graph[load]).input), cell);
  }
  void fetch_outputs(Cell cell) {
    for (std::size_t k = k_.nest.first_cell_output; k != k_.nest.outputs.size(); ++k) prefetch(k_.outputs[k], cell);
  }

  Values at(const Ids& roots, Value n, Value column) {
    Point point = k_.point({first_ + n, column}, false);
    for (const Left& phase : left_)
      point.operands.append(phase.values.load(phase.kind == Phase::Kind::cells ? column * band_ + n : n));
    const Values loaded = held_.load(column * band_ + n);
    const auto held = [&](Id load) { return loads_.contains(load) ? loaded[loads_.index_of(load)] : Value(); };
    point.held = held;
    return k_.function(roots)(point);
  }

  void emit_phase(const Phase& phase) {
    const Table kept(b_, Space::local, k_.nest.graph.types(phase.values),
                     phase.kind == Phase::Kind::cells ? cells_ : Tunings::cpu_widest_band);
    if (phase.kind == Phase::Kind::cells) {
      // Memory would idle while a phase computes on cells that are in cache.
      const bool fetches = !std::exchange(has_fetched_, true);
      each_column([&](Value column) {
        if (fetches)
          b_.for_range(0, count_, 16, [&](Value n) {
            fetch({first_ + band_ + n, column}), fetch_outputs({first_ + n, column});
          });
        across([&](Value n) { kept.store(column * band_ + n, at(phase.values, n, column)); });
      });
    } else {
      across([&](Value n) { kept.store(n, at(phase.values, n, b_.index(0))); });
    }
    if (phase.kind == Phase::Kind::fold) {
      const Monoid monoid = k_.monoid(phase.op);
      const auto add_columns = [&](Value from, Value to, int count) {
        b_.for_range(from, to, count, [&](Value column) {
          across([&](Value n) {
            const auto element = [&](int next) { return at(phase.values, n, column + next); };
            kept.store(n, monoid.combine(kept.load(n), fold_unrolled(monoid, 0, count, element)));
          });
        });
      };
      const int group = k_.nest.graph.reachable(phase.values).size() <= 40 ? 4 : 1;
      const Value grouped = 1 + ((k_.columns - 1) & (group - 1));
      if (group > 1) add_columns(1, grouped, 1);
      add_columns(grouped, k_.columns, group);
    }
    left_.push_back({phase.kind, kept});
  }

  Emitter k_;
  Builder& b_;
  int cells_;
  Ids loads_;
  Table held_;
  Value band_, first_, count_;
  SmallVector<Left> left_;
  bool has_fetched_ = false;
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
