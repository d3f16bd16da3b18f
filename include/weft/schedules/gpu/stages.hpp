// Stages on a tile, once or for several iterations. The tile has a halo, in which each stage leaves a little more
// wrong; what is within it is right in the end, and is stored. Each cell is computed by the same function from the same
// values as it would be kernel by kernel, so the bits are the same.
//
// A thread takes a strip of a column, and holds every field of its cells in registers. In a tile that is clear of the
// grid's edges it loads from shared memory only its neighbours to the sides and at its two ends. Past an edge that
// wraps, the tile goes on from the other side. The other boundaries never look there.
#pragma once

#include "weft/schedules/emitter.hpp"
#include "weft/schedules/gpu/stage_tile.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class Stages {
 public:
  using Config = NoConfig;

  template <class Number>
  struct Geometry {
    Number tiles_per_row, magic, shift, iterations;
  };

  static Config plan(const Problem& problem, Launch& launch) {
    const StageTile tile = tile_of(problem.traits);
    const std::int64_t per_row = ceil_div(problem.sizes.columns, tile.width - 2 * tile.halo[column_axis]);
    launch.iterations = std::min<std::int64_t>(problem.call.iterations_left, tile.most_iterations);
    launch.set_geometry<Geometry>({per_row, static_cast<std::int64_t>(magic_of(static_cast<Bits>(per_row))),
                                   static_cast<std::int64_t>(shift_of(static_cast<Bits>(per_row))), launch.iterations});
    launch.blocks = per_row * ceil_div(problem.sizes.rows, tile.height - 2 * tile.halo[row_axis]);
    if (problem.traits.ranges.count != no_id) launch.blocks *= problem.sizes.segments;
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    return Stages(traits, findings).emit();
  }

 private:
  enum class Place : std::uint8_t { clear, near_edge };

  static StageTile tile_of(const NestTraits& traits) {
    const std::optional<StageTile> tile =
        StageTile::of(traits.nest.graph, *traits.nest.as<StagesPattern>(), traits.one_row(), traits.tunings);
    return tile ? *tile : (throw_internal("a nest of stages has no tile"), StageTile{});
  }

  Stages(const NestTraits& traits, const Findings& findings)
      : k_(traits, findings, tile_of(traits).threads),
        b_(k_.b),
        pattern_(*k_.nest.as<StagesPattern>()),
        tile_(tile_of(traits)),
        publication_(k_.nest.graph, pattern_),
        items_(tile_.height * tile_.width / b_.threads()),
        thread_(b_.special(Special::thread)),
        extent_{k_.rows, k_.columns} {
    const Value block = b_.special(Special::block);
    const Geometry<Value> geometry = k_.geometry<Geometry>();
    const Value band = divide_by_magic(block, geometry.magic, geometry.shift);
    Value band_of_plane = band;
    if (traits.ranges.count != no_id) {
      const int kept = tile_.height - 2 * tile_.halo[row_axis];
      const Value bands = b_.convert(ScalarType::u32, (k_.rows + (kept - 1)) / kept);
      plane_ = b_.index(b_.convert(ScalarType::u32, band) / bands);
      band_of_plane = band - plane_ * b_.index(bands);
    }
    const auto start = [&](Value number, TileAxis axis, int size) {
      return number * (size - 2 * tile_.halo[axis]) - tile_.halo[axis];
    };
    corner_ = traits.one_row() ? Cell{b_.index(0), start(block, column_axis, tile_.width)}
                               : Cell{start(band_of_plane, row_axis, tile_.height),
                                      start(block - band * geometry.tiles_per_row, column_axis, tile_.width)};
    for (Id field = 0; field != publication_.types.size(); ++field) {
      const int copies = publication_.doubled.contains(field) ? 2 : 1;
      shared_.push_back(
          publication_.before_stage[field] == no_id
              ? Pointer()
              : b_.array(Space::shared, publication_.types[field], std::int64_t{copies} * tile_.height * tile_.width));
    }
  }

  Kernel emit() {
    Value clear = b_.truth(true);
    for (const Cell corner : {corner_, place_of({tile_.height - 1, tile_.width - 1})})
      clear = clear & is_clear(row_axis, corner.row) & is_clear(column_axis, corner.column);
    k_.in_step(plane_, [&] {
      // A stencil of what is in memory may reach other planes.
      const auto is_in_plane = [this](Id id) {
        return k_.traits.moves_along_row(id) || k_.traits.moves_along_column(id);
      };
      if (!k_.traits.neighbours.all(is_in_plane)) clear = clear & k_.is_interior(corner_);
      b_.when(
          clear, [&] { run(Place::clear); }, [&] { run(Place::near_edge); });
    });
    b_.forbid_spills();
    return b_.finish();
  }

  /// Whether no stencil reaches an end of the axis from this index.
  [[nodiscard]] Value is_clear(TileAxis axis, Value index) const {
    std::int64_t reach = 0;
    for (const Id id : k_.traits.neighbours) {
      if (axis == column_axis ? k_.traits.moves_along_row(id) : k_.traits.moves_along_column(id))
        reach = std::max(reach, std::abs(NeighbourView(k_.nest.graph[id]).offset));
    }
    return (index >= reach) & (index < extent_[axis] - reach);
  }

  /// Cells are given from the tile's corner, and places from the grid's.
  [[nodiscard]] Cell place_of(Cell cell) const {
    return {corner_.row + b_.index(cell.row), corner_.column + b_.index(cell.column)};
  }

  /// The places of a strip differ by constants of 64 bits, so the compiler sees which of their loads are the same.
  [[nodiscard]] Cell place_of_own(int item) const {
    if (k_.traits.one_row()) return place_of(own(item));
    const Cell first = place_of(own(0));
    return {first.row + item, first.column};
  }

  /// The index in the grid that one which may be past its edge stands for.
  [[nodiscard]] Value inside(TileAxis axis, Value index) const {
    if (!pattern_.wraps[axis]) return max(min(index, extent_[axis] - 1), 0);
    const Variable wrapped = b_.variable(index);
    b_.when(~within(index, extent_[axis]),
            [&] { b_.set(wrapped, (index % extent_[axis] + extent_[axis]) % extent_[axis]); });
    return b_.get(wrapped);
  }

  /// A thread's cell, or one near it. Past the tile any value will do.
  [[nodiscard]] Cell own(int item, std::int64_t down = 0, std::int64_t right = 0) const {
    const auto clamped = [](Value index, bool needed, int size) {
      return needed ? max(min(index, size - 1), 0) : index;
    };
    if (k_.traits.one_row())
      return {b_.typed(0, ScalarType::i32), clamped(thread_ + (item * b_.threads() + right),
                                                    right != 0 && (item == 0 || item == items_ - 1), tile_.width)};
    return {
        clamped(thread_ / tile_.width * items_ + (item + down), item + down < 0 || item + down >= items_, tile_.height),
        clamped(thread_ % tile_.width + right, right != 0, tile_.width)};
  }

  [[nodiscard]] Value position(Id field, Value done, Cell cell) const {
    const Value copy =
        publication_.doubled.contains(field) ? b_.convert(ScalarType::i32, done & 1) : b_.typed(0, ScalarType::i32);
    return copy * (tile_.height * tile_.width) + cell.row * tile_.width + cell.column;
  }

  /// The cell that a tap reads from a thread's own, once the boundary has moved it.
  [[nodiscard]] Cell resolved(const Tap& tap, int item, const Point& here) const {
    const auto moved = [&](TileAxis axis, Value local, int size) {
      if (tap.offset[axis] == 0) return local;
      const bool is_plain =
          tap.neighbour[axis] == no_id || NeighbourView(k_.nest.graph[tap.neighbour[axis]]).edge == Edge::wrap;
      const Value distance =
          is_plain ? b_.index(tap.offset[axis])
                   : k_.evaluate(tap.neighbour[axis], here) - here.index[axis == row_axis ? at_row : at_column];
      return max(min(local + b_.convert(ScalarType::i32, distance), size - 1), 0);
    };
    return {moved(row_axis, own(item).row, tile_.height), moved(column_axis, own(item).column, tile_.width)};
  }

  /// Adds the fields of one stage to those of each item.
  void add_stage(Id number, Place place, Value done, const SmallVector<Point>& points, SmallVector<Values>& fields) {
    for (Id field = 0; field != shared_.size(); ++field) {
      for (int item = 0; publication_.before_stage[field] == number && item != items_; ++item)
        b_.store(shared_[field], position(field, done, own(item)), fields.begin()[item][field]);
    }
    if (publication_.before_stage.contains(number)) b_.barrier();
    const Ids& roots = pattern_.stages[number].values;
    const Ids nodes = k_.nest.graph.reachable(roots);
    // All loads from memory go first, since none can pass a branch such as that of a division.
    Ids loads = nodes;
    loads.erase_if([this](Id id) {
      return k_.nest.graph[id].op != Op::load ||
             k_.traits.dependence[LoadView(k_.nest.graph[id]).position] == NestTraits::Dependence::opaque ||
             k_.traits.dependence[LoadView(k_.nest.graph[id]).guard] == NestTraits::Dependence::opaque;
    });
    ScalarLowering load = k_.function(loads);
    for (std::size_t n = 0; place == Place::clear && n != points.size(); ++n) load(points[n]);
    ScalarLowering function = k_.function(roots);
    KeyMap<Value> loaded;  // The cells of a strip share their loads.
    for (int item = 0; item != items_; ++item) {
      Point at = points.begin()[item];
      const auto read = [&](const Tap& tap) {
        const std::int64_t down = tap.offset[row_axis];
        const std::int64_t right = tap.offset[column_axis];
        const bool is_clear = place == Place::clear;
        if (!tap.is_beside() || (is_clear && right == 0 && item + down >= 0 && item + down < items_))
          return fields.begin()[item + down][tap.field];
        const Value where = position(tap.field, done, is_clear ? own(item, down, right) : resolved(tap, item, at));
        Value& value = loaded[pair_key(tap.field, where.id)];
        if (value.builder == nullptr) value = b_.load(shared_[tap.field], where);
        return value;
      };
      Values operands(1 + pattern_.taps.size());
      operands.front() = done;
      for (const Id id : nodes) {
        if (const Tap* const tap = pattern_.tap_of(k_.nest.graph[id]))
          operands[k_.nest.graph[id].attribute] = read(*tap);
      }
      at.operands = operands;
      fields.begin()[item].append(function(at));
    }
  }

  /// The fields that the element names.
  [[nodiscard]] Values element(const Values& fields) const {
    Values values;
    for (const Id id : k_.nest.element) values.push_back(fields[pattern_.tap_of(k_.nest.graph[id])->field]);
    return values;
  }

  void run(Place place) {
    SmallVector<Point> points;
    const Value column =
        place == Place::clear || k_.traits.one_row() ? Value() : inside(column_axis, place_of(own(0)).column);
    for (int item = 0; item != items_; ++item) {
      Cell at = place_of_own(item);
      if (place == Place::near_edge)
        at =
            k_.traits.one_row() ? Cell{at.row, inside(column_axis, at.column)} : Cell{inside(row_axis, at.row), column};
      points.push_back(k_.point(at, place == Place::clear));
    }
    SmallVector<Values> fields(points.size());
    const auto finish_stages = [&](Value done) {
      for (Id number = 1; number != pattern_.stages.size(); ++number) add_stage(number, place, done, points, fields);
      for (Values& own : fields) own = element(own);
    };
    add_stage(0, place, b_.index(0), points, fields);
    if (pattern_.repeats) {
      SmallVector<Variables> state;
      for (const Values& first : fields) state.push_back({b_, first});
      const auto take_state = [&] {
        for (std::size_t n = 0; n != fields.size(); ++n) fields[n] = state[n].get();
      };
      b_.for_range(0, k_.geometry<Geometry>().iterations, 1, [&](Value done) {
        take_state();
        finish_stages(done);
        for (std::size_t n = 0; n != fields.size(); ++n) state[n].set(fields[n]);
      });
      take_state();
    } else {
      finish_stages(b_.index(0));
    }
    for (int item = 0; item != items_; ++item) {
      const Cell cell = own(item);
      const Cell at = place_of_own(item);
      const Value is_kept = within(cell.row - tile_.halo[row_axis], tile_.height - 2 * tile_.halo[row_axis]) &
                            within(cell.column - tile_.halo[column_axis], tile_.width - 2 * tile_.halo[column_axis]);
      b_.when(place == Place::clear ? is_kept : is_kept & (at.row < k_.rows) & (at.column < k_.columns),
              [&] { k_.write(at, fields.begin()[item]); });
    }
  }

  Emitter k_;
  Builder& b_;
  const StagesPattern& pattern_;
  StageTile tile_;
  Publication publication_;
  int items_;
  Value thread_;
  ByTileAxis<Value> extent_;
  Cell corner_;
  Value plane_;
  SmallVector<Pointer> shared_;  // by field
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
