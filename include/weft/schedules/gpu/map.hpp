// Map. A thread takes a few runs of consecutive columns, a block's width apart, and issues all its 16-byte loads before
// its first store. Under a stencil it takes one run in several rows instead, and loads each neighbour once. The
// boundary is then resolved once for each side of that band, so threads at an edge take the same path as the others. A
// thread that is cut by the array's end goes cell by cell.
#pragma once

#include "weft/schedules/emitter.hpp"
#include "weft/schedules/transposed.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

struct Map {
  struct Config {
    int runs_per_thread, rows_per_thread, threads;
  };

  template <class Number>
  struct Geometry {
    Number runs_per_row, magic, shift;
  };

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;

    const int width = findings.width;
    const bool stencil = !traits.neighbours.empty() && !traits.one_row();
    const int tall = stencil ? rows_per_thread(traits, width) : 1;
    const auto per_row = static_cast<Bits>(ceil_div(sizes.columns, width));
    const int threads = traits.target.block_size != 0 ? traits.target.block_size : tunings.threads;
    const std::int64_t all_runs = ceil_div(sizes.rows, tall) * static_cast<std::int64_t>(per_row);
    const int most_runs = stencil ? 1 : traits.items(tunings.map_items, width) / width;
    // A launch that cannot fill the GPU takes as long as its slowest thread does.
    const bool is_small = all_runs <= std::int64_t{traits.target.processors} * threads * most_runs;
    const int runs = is_small && !findings.is_general ? 1 : most_runs;
    launch.set_geometry<Geometry>({static_cast<std::int64_t>(per_row), static_cast<std::int64_t>(magic_of(per_row)),
                                   static_cast<std::int64_t>(shift_of(per_row))});
    launch.blocks = ceil_div(all_runs, std::int64_t{threads} * runs);
    return {runs, tall, threads};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    const int threads = config.threads;
    Emitter k(traits, findings, threads);
    Builder& b = k.b;
    const Geometry<Value> geometry = k.geometry<Geometry>();
    const int width = findings.width;
    const int runs = config.runs_per_thread;
    const int tall = config.rows_per_thread;
    const Value first = b.special(Special::block) * (threads * runs) + b.index(b.special(Special::thread));
    const auto corner = [&](Value run) -> Cell {
      const Value item = first + run * threads;
      if (traits.one_row()) return {b.index(0), item * width};
      const Value band = divide_by_magic(item, geometry.magic, geometry.shift);
      return {band * tall, (item - band * geometry.runs_per_row) * width};
    };

    const bool is_banded = runs == 1 && has_bands(traits, findings);
    SmallVector<Cell> starts;
    Value whole = b.truth(true);
    for (int run = 0; run != runs; ++run) {
      const Cell cell = corner(b.index(run));
      whole = whole & (cell.row + tall <= k.rows) & (cell.column + width <= k.columns);
      for (int row = 0; row != tall; ++row) {
        starts.push_back({cell.row + row, cell.column});
        if (!is_banded) whole = whole & k.is_interior(starts.back(), width);
      }
    }
    Value outer_row;
    if (is_banded && traits.outer_row != no_id) {
      outer_row = k.evaluate(traits.outer_row, k.point(starts.front(), false));
      whole = whole & (starts.back().row <
                       (outer_row + 1) * k.evaluate(QuotientView(k.nest.graph[traits.outer_row]).extent, {}));
    }
    const auto by_vectors = [&] {
      const SmallVector<Values> elements =
          is_banded ? k.read_band(starts.front(), tall, outer_row) : k.read_interior_runs(starts);
      const auto length = static_cast<std::size_t>(width);
      for (std::size_t run = 0; run != starts.size(); ++run) k.write_run(starts[run], &elements[run * length]);
    };
    const auto by_cells = [&] {
      b.for_range(0, runs * tall * width, 1, [&](Value n) {
        const Cell start = corner(n / (tall * width));
        const Cell cell{start.row + n / width % tall, start.column + n % width};
        b.when((cell.row < k.rows) & (cell.column < k.columns), [&] { k.write(cell, k.element(cell)); });
      });
    };
    const bool single = runs * tall * width == 1 && traits.neighbours.empty();
    b.when(whole, by_vectors, single ? Body() : by_cells);
    return b.finish();
  }

 private:
  /// The cells of a band share nearly all their indices, so a function that is mostly those may have more rows. Each
  /// input then takes registers for its own band.
  static int rows_per_thread(const NestTraits& traits, int width) {
    const int most = traits.tunings.stencil_rows;
    const auto own_nodes = std::ranges::count(traits.dependence, NestTraits::Dependence::opaque);
    const bool is_light =
        !traits.has_loops && own_nodes * std::ssize(traits.nest.inputs) * most * width <= traits.tunings.unrolled_nodes;
    return is_light ? most : traits.items(most * width, width) / width;
  }

  /// Whether every neighbour that depends on the column is a plain one, and is loaded as no vector.
  static bool has_bands(const NestTraits& traits, const Findings& findings) {
    return !traits.neighbours.empty() && traits.neighbours.all([&](Id id) {
      return traits.moves_along_row(id) || traits.dependence[id] == NestTraits::Dependence::none;
    }) && (findings.width == 1 || !shifts_a_vector(traits, findings));
  }

  static bool shifts_a_vector(const NestTraits& traits, const Findings& findings) {
    for (Id id = 0; id != findings.flags.size(); ++id) {
      if (findings.has(id, Findings::rising | Findings::falling) &&
          traits.nest.graph.reachable({id}).any([&](Id below) { return traits.moves_along_row(below); }))
        return true;
    }
    return false;
  }
};

struct TransposingMap : TransposingSchedule {
  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    Emitter k(traits, findings, traits.tunings.threads);
    Builder& b = k.b;
    const TransposedTile tile(k, config);
    // Its lines are one element longer than its side, which keeps them in different banks.
    const Table kept(b, Space::shared, tile.loaded_fields(), std::int64_t{tile.side} * (tile.side + 1));
    const auto slot = [&](Cell cell) { return cell.column * (tile.side + 1) + cell.row; };
    const int stride = b.threads() / tile.side;
    const int items = tile.side / stride;
    const Value lane = b.special(Special::thread) % tile.side;
    const Value first = b.special(Special::thread) / tile.side;
    const Value whole = (tile.corner.row + tile.side <= tile.rows) & (tile.corner.column + tile.side <= k.columns);
    // In a whole tile, a thread reads several of its cells before it writes any.
    const auto pass = [&](bool across, int together, FunctionRef<Values(Cell)> read,
                          FunctionRef<void(Cell, const Values&)> write) {
      const auto cell = [&](Value line) { return across ? Cell{lane, line} : Cell{line, lane}; };
      const auto unchecked = [&](Value start) {
        const Value line = b.convert(ScalarType::i32, start);
        SmallVector<Values> values;
        for (int n = 0; n != together; ++n) values.push_back(read(cell(first + line + n * stride)));
        for (int n = 0; n != together; ++n) write(cell(first + line + n * stride), values[static_cast<std::size_t>(n)]);
      };
      const auto checked = [&](Value line) {
        const Cell own = cell(b.convert(ScalarType::i32, line));
        b.when(tile.contains(own), [&] { write(own, read(own)); });
      };
      b.when(
          whole, [&] { b.for_range(0, tile.side, together * stride, unchecked); },
          [&] { b.for_range(first, tile.side, stride, checked); });
    };
    pass(
        true, items, [&](Cell cell) { return tile.load(cell); },
        [&](Cell cell, const Values& values) { kept.store(slot(cell), values); });
    b.barrier();
    pass(
        false, traits.items(items, 1), [&](Cell cell) { return tile.element(cell, kept.load(slot(cell))); },
        [&](Cell cell, const Values& values) { k.write(tile.place(cell), values); });
    return b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
