// Map. A thread takes a few runs of consecutive columns, a block's width apart, and issues all its 16-byte loads before
// its first store. Under a stencil it takes one run in several rows instead, and loads each neighbour once. A thread
// that is cut by the array's end, or is near a stencil's edge, goes cell by cell.
#pragma once

#include <vector>

#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

struct Map {
  enum Layout : std::uint8_t { runs_per_thread, rows_per_thread, threads_per_block };
  enum Geometry : std::uint8_t { runs_per_row, magic, shift };

  static void plan(const WorkTraits& traits, const Sizes& sizes, const Target& target, Launch& launch) {
    const int width = launch.variant.width;
    const bool stencil = !traits.neighbours.empty() && !traits.one_row();
    const int tall = stencil ? traits.items(tuning::stencil_rows * width, width) / width : 1;
    const int runs = stencil ? 1 : traits.items(tuning::map_items, width) / width;
    const auto per_row = static_cast<Bits>(ceil_div(sizes.columns, width));
    const int threads = target.block_size != 0 ? target.block_size : tuning::threads;
    launch.variant.layout = {runs, tall, threads};
    launch.geometry = {static_cast<std::int64_t>(per_row), static_cast<std::int64_t>(magic_of(per_row)),
                       static_cast<std::int64_t>(shift_of(per_row))};
    launch.blocks = ceil_div(ceil_div(sizes.rows, tall) * launch.geometry[runs_per_row], std::int64_t{threads} * runs);
  }

  static Kernel build(const WorkTraits& traits, const Variant& variant) {
    const int threads = variant.layout[threads_per_block];
    Emitter k(traits, variant, threads);
    Builder& b = k.b;
    const int width = variant.width;
    const int runs = variant.layout[runs_per_thread];
    const int tall = variant.layout[rows_per_thread];
    const Value first = b.special(Special::block) * (threads * runs) + b.index(b.special(Special::thread));
    const auto corner = [&](Value run) -> Cell {
      const Value item = first + run * threads;
      if (traits.one_row()) return {b.index(0), item * width};
      const Value band = divide_by_magic(item, k.geometry[magic], k.geometry[shift]);
      return {band * tall, (item - band * k.geometry[runs_per_row]) * width};
    };

    std::vector<Cell> starts;
    Value whole = b.truth(true);
    for (int run = 0; run != runs; ++run) {
      const Cell cell = corner(b.index(run));
      whole = whole & (cell.row + tall <= k.rows) & (cell.column + width <= k.columns);
      for (int row = 0; row != tall; ++row)
        whole = whole & k.is_interior(starts.emplace_back(Cell{cell.row + row, cell.column}), width);
    }
    const auto by_vectors = [&] {
      const std::vector<Values> elements = k.read_interior_runs(starts);
      const auto length = static_cast<std::size_t>(width);
      for (std::size_t run = 0; run != starts.size(); ++run)
        k.write_run(starts[run], std::span(elements).subspan(run * length, length));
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
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
