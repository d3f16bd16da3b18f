// A tile that goes through several iterations of a stencil on chip. It has a halo, from which each iteration leaves one
// more radius wrong; what is within the halo is right after the last iteration, and is stored. Each cell is computed by
// the same function from the same values as it would be iteration by iteration, so the bits are the same.
//
// At rank 3 a CPU's tile marches through the planes. Each iteration keeps a ring of the few planes that the next one
// reads, and runs one radius behind the iteration before, so the planes need a halo only at the two ends of the march.
//
// Past an edge that wraps, the tile goes on from the other side. The other boundaries never look there.
#pragma once

#include <algorithm>
#include <optional>

#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail {

class HaloTile {
 public:
  struct Config {
    int height, width, most_iterations;
  };

  template <class Number>
  struct Geometry {
    Number tiles_per_row, tiles_per_plane, planes_per_block, iterations;
  };

  /// Where the first iteration finds the cells that it reads.
  enum class Input : std::uint8_t { in_array, in_tile };

  /// One iteration, on one plane of the tile.
  struct Iteration {
    Value plane;  // its place in the array, if that has planes
    Value left;   // how many iterations are to come after it
    /// Where the copy that a tap reads starts in `cells`. If it is null, the iteration reads the array.
    FunctionRef<Value(const Tap&)> from;
    std::optional<Value> to;  // Likewise for the copy that it writes. The last iteration writes the array.
  };

  static bool has_planes(const NestTraits& traits) { return traits.nest.as<TimeTiledPattern>()->has_planes(); }

  /// The halo is about `halo` cells wide, and enough for two iterations at least.
  static Config plan(const Problem& problem, int height, int width, int halo, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    const Taps& taps = traits.nest.as<TimeTiledPattern>()->taps;
    const auto most = static_cast<int>(std::max<std::int64_t>(2, halo / taps.widest_radius()));
    const std::int64_t planes = has_planes(traits) ? sizes.segments : 1;
    const std::int64_t per_row = ceil_div(sizes.columns, width - 2 * most * taps.radius[column_axis]);
    const std::int64_t per_plane =
        per_row * ceil_div(sizes.rows / std::max<std::int64_t>(planes, 1), height - 2 * most * taps.radius[row_axis]);
    // A march is cut only to keep the processors busy, and stays long beside the halos at its ends.
    const std::int64_t wanted = traits.target.processors * tunings.cpu_marches_per_thread;
    const std::int64_t per_block = std::max<std::int64_t>(
        ceil_div(planes, ceil_div(wanted, std::max<std::int64_t>(per_plane, 1))), tunings.cpu_shortest_march);
    launch.iterations = std::min<std::int64_t>(call.iterations_left, most);
    launch.set_geometry<Geometry>({per_row, per_plane, per_block, launch.iterations});
    launch.blocks = per_plane * ceil_div(planes, per_block);
    return {height, width, most};
  }

  HaloTile(Emitter& k, const Config& config, Space space, Input input)
      : taps(k.nest.as<TimeTiledPattern>()->taps),
        geometry(k.geometry<Geometry>()),
        height(config.height),
        width(config.width),
        extent{k.segments, has_planes(k.traits) ? k.evaluate(k.traits.ranges.bounds.front(), {}) : k.rows, k.columns},
        halo{0, config.most_iterations * taps.radius[row_axis], config.most_iterations * taps.radius[column_axis]},
        corner(corner_of_block(k)),
        cells(k.b, space, k.nest.outputs, copies(k, config) * height * width),
        k_(k),
        b_(k.b),
        input_(input),
        most_iterations_(config.most_iterations) {}

  /// Calls `advance` for each iteration and plane in turn. If the input is in the tile, which then has one plane,
  /// `load` first puts it there.
  void run(FunctionRef<void(const Iteration&)> load, FunctionRef<void(const Iteration&)> advance) const {
    has_planes(k_.traits) ? march(advance) : alternate(load, advance);
  }

  /// Where the cells of a single plane are after `done` iterations: the iterations go back and forth between two
  /// copies.
  [[nodiscard]] Value copy_after(Value done) const { return (done & 1) * (height * width); }

  // Cells are given from the corner, and places from the corner of the array's plane.
  [[nodiscard]] Cell place(Cell cell) const {
    return {corner.row + b_.index(cell.row), corner.column + b_.index(cell.column)};
  }

  /// The index in the array that one which may be past its edge stands for.
  [[nodiscard]] Value inside(TileAxis axis, Value index) const {
    if (!taps.wraps[axis]) return max(min(index, extent[axis] - 1), 0);
    const Variable wrapped = b_.variable(index);
    b_.when(~within(index, extent[axis]),
            [&] { b_.set(wrapped, (index % extent[axis] + extent[axis]) % extent[axis]); });
    return b_.get(wrapped);
  }

  /// Whether the stencil reaches neither end of an axis from this index.
  [[nodiscard]] Value is_clear(TileAxis axis, Value index) const {
    std::int64_t reach = 0;
    for (const Id id : k_.traits.neighbours) {
      if (axis == column_axis ? k_.traits.moves_along_row(id) : k_.traits.moves_along_column(id))
        reach = std::max(reach, std::abs(NeighbourView(k_.nest.graph[id]).offset));
    }
    return (index >= reach) & (index < extent[axis] - reach);
  }

  /// The state before the first iteration, of an array that has one plane.
  [[nodiscard]] Values initial(Cell at) const {
    Values values = zeros(b_, k_.nest.outputs);
    for (std::size_t field = 0; field != values.size(); ++field) {
      if (const Tap* const tap = taps.all.find_if([field](const Tap& one) { return one.field == field; }))
        values[field] = b_.load(k_.input(LoadView(k_.nest.graph[tap->load]).input), at.row * k_.columns + at.column);
    }
    return values;
  }

  /// The next value at a place that is clear of the one plane's edges, given the value of each tap.
  [[nodiscard]] Values next(Cell at, FunctionRef<Value(const Tap&)> read) const {
    Point clear = point(Value(), at);
    clear.in_row = clear.in_column = PlaceInRun::far_from_ends();
    return evaluate(std::move(clear), read);
  }

  /// The next value of a cell that stands for the place `at`, and is clear of the ends of its row in both.
  [[nodiscard]] Values next_along_row(const Iteration& iteration, Cell cell, Cell at) const {
    Point here = point(iteration.plane, at);
    here.in_row = PlaceInRun::far_from_ends();
    const auto read = [&](const Tap& tap) {
      return b_.load(cells[tap.field], iteration.from(tap) +
                                           b_.index(moved(tap, row_axis, cell.row, here, at.row)) * width +
                                           cell.column + tap.offset[column_axis]);
    };
    return iteration.from ? evaluate(here, read) : evaluate(here, nullptr);
  }

  /// The same for any cell.
  [[nodiscard]] Values next_near_edge(const Iteration& iteration, Cell cell, Cell at) const {
    const Point here = point(iteration.plane, at);
    const auto read = [&](const Tap& tap) {
      return b_.load(cells[tap.field], b_.convert(ScalarType::i32, iteration.from(tap)) +
                                           moved(tap, row_axis, cell.row, here, at.row) * width +
                                           moved(tap, column_axis, cell.column, here, at.column));
    };
    return iteration.from ? evaluate(here, read) : evaluate(here, nullptr);
  }

  void write(Value plane, Cell at, const Values& values) const {
    k_.write({row_in_array(plane, at), at.column}, values);
  }

  [[nodiscard]] Value is_within_halo(Cell cell) const {
    return within(b_.index(cell.row) - halo[row_axis], height - 2 * halo[row_axis]) &
           within(b_.index(cell.column) - halo[column_axis], width - 2 * halo[column_axis]);
  }

  const Taps& taps;
  const Geometry<Value> geometry;
  const int height, width;
  const ByTileAxis<Value> extent;
  const ByTileAxis<std::int64_t> halo;
  const Cell corner;
  const Table cells;

 private:
  [[nodiscard]] std::int64_t ring_size() const { return 2 * taps.radius[plane_axis] + 1; }

  [[nodiscard]] std::int64_t copies(const Emitter& k, const Config& config) const {
    return has_planes(k.traits) ? ring_size() * (config.most_iterations - 1) : 2;
  }

  [[nodiscard]] Cell corner_of_block(Emitter& k) const {
    const Value block = k.b.special(Special::block);
    const auto start = [&](Value tile, TileAxis axis, int size) { return tile * (size - 2 * halo[axis]) - halo[axis]; };
    if (k.traits.one_row()) return {k.b.index(0), start(block, column_axis, width)};
    const Value tile = has_planes(k.traits) ? block % geometry.tiles_per_plane : block;
    return {start(tile / geometry.tiles_per_row, row_axis, height),
            start(tile % geometry.tiles_per_row, column_axis, width)};
  }

  /// Emits the first iteration apart if it reads the array, and the last always, since it writes the array.
  void for_each_iteration(FunctionRef<void(Value done, bool reads_array, bool writes_array)> iteration) const {
    const int first = input_ == Input::in_array ? 1 : 0;
    if (first == 1) iteration(b_.index(0), true, false);
    if (most_iterations_ == 2) {
      if (first == 0) iteration(b_.index(0), false, false);
    } else {
      b_.for_range(first, iterations() - 1, 1, [&](Value done) { iteration(done, false, false); });
    }
    iteration(iterations() - 1, false, true);
  }

  void wait_for_tile() const {
    if (b_.threads() > 1) b_.barrier();
  }

  /// A launch has two iterations at least.
  [[nodiscard]] Value iterations() const { return most_iterations_ == 2 ? b_.index(2) : geometry.iterations; }

  void alternate(FunctionRef<void(const Iteration&)> load, FunctionRef<void(const Iteration&)> advance) const {
    if (input_ == Input::in_tile) load({Value(), iterations(), nullptr, b_.index(0)});
    for_each_iteration([&](Value done, bool reads_array, bool writes_array) {
      const auto from = [&](const Tap& /*tap*/) { return copy_after(done); };
      Iteration iteration{Value(), iterations() - done - 1, nullptr, std::nullopt};
      if (!reads_array) iteration.from = from;
      if (!writes_array) iteration.to = copy_after(done + 1);
      wait_for_tile();
      advance(iteration);
    });
  }

  void march(FunctionRef<void(const Iteration&)> advance) const {
    const std::int64_t radius = taps.radius[plane_axis];
    const Value begin = b_.special(Special::block) / geometry.tiles_per_plane * geometry.planes_per_block;
    const Value end = min(begin + geometry.planes_per_block, extent[plane_axis]);
    const Value start = begin - iterations() * radius;
    const auto copy = [&](Value done, Value plane) {
      const Value slot = b_.convert(ScalarType::u32, plane - start) % ring_size();
      return ((done - 1) * ring_size() + b_.index(slot)) * (height * width);
    };
    const auto if_needed = [&](Value plane, Value left, FunctionRef<void(Value)> body) {
      const Value needed = (plane >= begin - left * radius) & (plane < end + left * radius);
      b_.when(taps.wraps[plane_axis] ? needed : needed & within(plane, extent[plane_axis]),
              [&] { body(taps.wraps[plane_axis] ? inside(plane_axis, plane) : plane); });
    };
    b_.for_range(start, end + iterations() * radius, 1, [&](Value front) {
      for_each_iteration([&](Value done, bool reads_array, bool writes_array) {
        const Value plane = front - (done + 1) * radius;
        const Value left = iterations() - done - 1;
        if_needed(plane, left, [&](Value at) {
          const auto from = [&](const Tap& tap) {
            const Point here = point(at, {b_.index(0), b_.index(0)});
            return copy(done, tap.neighbour[plane_axis] == no_id ? plane : plane + distance(tap, plane_axis, here, at));
          };
          Iteration iteration{at, left, nullptr, std::nullopt};
          if (!reads_array) {
            // These are emitted here, outside the loops over the cells.
            for (const Tap& tap : taps.all) from(tap);
            iteration.from = from;
          }
          if (!writes_array) iteration.to = copy(done + 1, plane);
          advance(iteration);
        });
      });
    });
  }

  /// The row or the column of the tile that a tap reads. Past the tile any value will do.
  [[nodiscard]] Value moved(const Tap& tap, TileAxis axis, Value local, const Point& here, Value index) const {
    local = b_.convert(ScalarType::i32, local);
    if (tap.neighbour[axis] == no_id) return local;
    const Value sum = local + b_.convert(ScalarType::i32, distance(tap, axis, here, index));
    return max(min(sum, (axis == row_axis ? height : width) - 1), 0);
  }

  /// How far a tap is from a cell whose index on the axis is `index`, once the boundary has moved it.
  [[nodiscard]] Value distance(const Tap& tap, TileAxis axis, const Point& here, Value index) const {
    if (NeighbourView(k_.nest.graph[tap.neighbour[axis]]).edge == Edge::wrap) return b_.index(tap.offset[axis]);
    return k_.evaluate(tap.neighbour[axis], here) - index;
  }

  [[nodiscard]] Value row_in_array(Value plane, Cell at) const {
    return has_planes(k_.traits) ? plane * extent[row_axis] + at.row : at.row;
  }

  [[nodiscard]] Point point(Value plane, Cell at) const {
    Point made = k_.point({row_in_array(plane, at), at.column}, false);
    made.outer_row = plane;
    return made;
  }

  [[nodiscard]] Values evaluate(Point at, FunctionRef<Value(const Tap&)> read) const {
    const auto held = [&](Id load) { return taps.find(load) != nullptr ? read(*taps.find(load)) : Value(); };
    if (read) at.held = held;
    return k_.element_at(at);
  }

  Emitter& k_;
  Builder& b_;
  Input input_;
  int most_iterations_;
};

}  // namespace weft::inline WEFT_ABI::detail
