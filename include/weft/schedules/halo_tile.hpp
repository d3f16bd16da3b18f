// A tile that goes through several rounds of a stencil on chip. It has a halo, from which each round leaves one more
// radius wrong; what is within the halo is right after the last round, and is stored. Each cell is computed by the same
// function from the same values as it would be round by round, so the bits are the same.
//
// Past the array's edge the tile goes on from the other side, which serves `wrap`. The other boundaries never look
// there.
#pragma once

#include <array>

#include "weft/plan/taps.hpp"
#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail {

class HaloTile {
 public:
  struct Config {
    int height, width, most_rounds;
  };

  template <class Number>
  struct Geometry {
    Number tiles_per_row, rounds;
  };

  /// The halo is about `halo` cells wide, and enough for two rounds at least.
  static Config plan(const Problem& problem, int height, int width, int halo, Launch& launch) {
    const std::array<std::int64_t, 2> radius = taps_of(problem.traits.work).radius;
    const auto most = static_cast<int>(std::max<std::int64_t>(2, halo / std::max(radius[0], radius[1])));
    const std::int64_t tiles_per_row = ceil_div(problem.sizes.columns, width - 2 * most * radius[1]);
    launch.rounds = std::min<std::int64_t>(problem.call.rounds_left, most);
    launch.set_geometry<Geometry>({tiles_per_row, launch.rounds});
    launch.blocks = ceil_div(problem.sizes.rows, height - 2 * most * radius[0]) * tiles_per_row;
    return {height, width, most};
  }

  HaloTile(Emitter& k, const Config& config, Space space)
      : taps(taps_of(k.work)),
        geometry(k.geometry<Geometry>()),
        height(config.height),
        width(config.width),
        halo{config.most_rounds * taps.radius[0], config.most_rounds * taps.radius[1]},
        corner{
            k.traits.one_row()
                ? k.b.index(0)
                : k.b.special(Special::block) / geometry.tiles_per_row * (height - 2 * halo[0]) - halo[0],
            (k.traits.one_row() ? k.b.special(Special::block) : k.b.special(Special::block) % geometry.tiles_per_row) *
                    (width - 2 * halo[1]) -
                halo[1]},
        cells(k.b, space, k.work.outputs, 2 * height * width),
        k_(k),
        b_(k.b) {}

  /// Where the cells are after `done` rounds: the rounds go back and forth between two copies.
  [[nodiscard]] Value copy_after(Value done) const { return (done & 1) * (height * width); }

  // Cells are given from the corner.
  [[nodiscard]] Cell place(Cell cell) const {
    return {corner.row + b_.index(cell.row), corner.column + b_.index(cell.column)};
  }

  [[nodiscard]] Value wrapped(Value index, Value extent) const {
    const Variable inside = b_.variable(index);
    b_.when(~within(index, extent), [&] { b_.set(inside, (index % extent + extent) % extent); });
    return b_.get(inside);
  }

  [[nodiscard]] Cell wrapped_place(Cell cell) const {
    return {wrapped(place(cell).row, k_.rows), wrapped(place(cell).column, k_.columns)};
  }

  /// The state before the first round, at a place in the array.
  [[nodiscard]] Values initial(Cell at) const {
    Values values = zeros(b_, k_.work.outputs);
    for (std::size_t field = 0; field != values.size(); ++field) {
      if (const Id input = k_.work.as<TimeTiledPattern>()->feedback[field]; input != no_id)
        values[field] = b_.load(k_.input(input), at.row * k_.columns + at.column);
    }
    return values;
  }

  /// The next value at a place in the array, given the value of each tap.
  [[nodiscard]] Values next(Cell at, bool interior, FunctionRef<Value(const Tap&)> read) const {
    Point point = k_.point(at, interior);
    const auto held = [&](Id load) { return taps.find(load) != nullptr ? read(*taps.find(load)) : Value(); };
    point.held = held;
    return k_.element_at(point);
  }

  /// The same for any cell, from the copy at `from`.
  [[nodiscard]] Values next_near_edge(Cell cell, Value from) const {
    const Cell at = wrapped_place(cell);
    const auto moved = [&](const Tap& tap, std::size_t axis, Value local, Value index, int size) {
      if (tap.neighbour[axis] == no_id) return local;
      const bool wraps = NeighbourView(k_.work.graph[tap.neighbour[axis]]).edge == Edge::wrap;
      return greatest(least(local + (wraps ? Value(tap.offset[axis])
                                           : k_.evaluate(tap.neighbour[axis], k_.point(at, false)) - index),
                            size - 1),
                      0);
    };
    return next(at, false, [&](const Tap& tap) {
      return b_.load(cells[tap.field], from + moved(tap, 0, cell.row, at.row, height) * width +
                                           moved(tap, 1, cell.column, at.column, width));
    });
  }

  [[nodiscard]] Value is_within_halo(Cell cell) const {
    return within(b_.index(cell.row) - halo[0], height - 2 * halo[0]) &
           within(b_.index(cell.column) - halo[1], width - 2 * halo[1]);
  }

  const Taps taps;
  const Geometry<Value> geometry;
  const int height, width;
  const std::array<std::int64_t, 2> halo;
  const Cell corner;
  const Table cells;

 private:
  Emitter& k_;
  Builder& b_;
};

}  // namespace weft::inline WEFT_ABI::detail
