// Stages on a tile, once or for several iterations. The tile has a halo, in which each stage leaves a little more
// wrong; what is within it is right in the end, and is stored. Each cell is computed by the same function from the same
// values as it would be kernel by kernel, so the bits are the same. A fault counts only at a cell that is still right.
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
    Number tiles_per_row, by_tiles_per_row, by_bands, iterations;
  };

  static Config plan(const Problem& problem, Launch& launch) {
    const StageTile tile = tile_of(problem.traits);
    const std::int64_t per_row = ceil_div(problem.sizes.columns, tile.kept(column_axis));
    launch.iterations =
        std::min<std::int64_t>(problem.call.iterations_left, problem.traits.nest.as<StagesPattern>()->most_iterations);
    const std::int64_t bands = ceil_div(problem.sizes.rows, tile.kept(row_axis));
    launch.set_geometry<Geometry>({per_row, narrow_divisor(per_row), narrow_divisor(bands), launch.iterations});
    launch.blocks = per_row * bands;
    if (problem.traits.ranges.count != no_id) launch.blocks *= problem.sizes.segments;
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    return Stages(traits, findings).emit();
  }

 private:
  using Place = TilePlace;

  /// The magic and the shift of `divide_narrow_by_magic`, in the halves of one word.
  static std::int64_t narrow_divisor(std::int64_t count) {
    const auto divisor = static_cast<Bits>(count);
    return static_cast<std::int64_t>((shift_of(divisor) + 31) << 32 |
                                     static_cast<std::uint32_t>(((magic_of(divisor) - 1) >> 32) + 1));
  }

  static Value divide_narrow(Value number, Value divisor) {
    Builder& b = *number.builder;
    const auto low_half = [&](Value whole) { return b.index(b.convert(ScalarType::u32, whole)); };
    return low_half(number) * low_half(divisor) >> (divisor >> 32 & 63);
  }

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
        items_(tile_.cells() / b_.threads()),
        thread_(b_.special(Special::thread)),
        extent_{k_.rows, k_.columns} {
    // Every thread finds the tile's place, and has only a few cells. So that is done in 32 bits, as blocks are
    // numbered.
    const auto narrow = [this](Value whole) { return b_.convert(ScalarType::u32, whole); };
    const Value block = b_.special(Special::block);
    const Geometry<Value> geometry = k_.geometry<Geometry>();
    Value band = narrow(traits.one_row() ? b_.index(0) : divide_narrow(block, geometry.by_tiles_per_row));
    const Value in_band = narrow(block) - band * narrow(geometry.tiles_per_row);
    if (traits.ranges.count != no_id) {
      const Value plane = narrow(divide_narrow(band, geometry.by_bands));
      band = band - plane * (narrow(k_.rows + (tile_.kept(row_axis) - 1)) / tile_.kept(row_axis));
      plane_ = b_.index(plane);
    }
    number_ = {band, in_band};
    const auto start = [&](TileAxis axis) {
      return b_.index(number_[axis]) * tile_.kept(axis) - tile_.halo[axis].front();
    };
    corner_ = {start(row_axis), start(column_axis)};
    const Publication shared = shared_fields(k_.nest.graph, pattern_);
    for (const std::int64_t copies : shared.copies)
      shared_.push_back(copies == 0 ? Pointer()
                                    : b_.array(Space::shared, shared.types[shared_.size()], copies * tile_.cells()));
  }

  Kernel emit() {
    Value clear = is_clear(row_axis, corner_.row) & is_clear(column_axis, corner_.column);
    k_.in_step(plane_, [&] {
      // A stencil of what is in memory may reach other planes.
      const auto is_in_plane = [this](Id id) { return moves_along(row_axis, id) || moves_along(column_axis, id); };
      if (!k_.traits.neighbours.all(is_in_plane)) clear = clear & k_.is_interior(corner_);
      b_.when(
          clear, [&] { run(Place::clear); }, [&] { run(Place::near_edge); });
    });
    b_.forbid_spills();
    return b_.finish();
  }

  [[nodiscard]] bool moves_along(TileAxis axis, Id neighbour) const {
    return k_.nest.is_coordinate(NeighbourView(k_.nest.graph[neighbour]).index, axis == row_axis ? at_row : at_column);
  }

  /// Whether no stencil reaches an end of the axis from the tile, in any stage.
  [[nodiscard]] Value is_clear(TileAxis axis, Value start) const {
    std::int64_t reach = 0;
    for (const Id id : k_.traits.neighbours) {
      if (moves_along(axis, id)) reach = std::max(reach, std::abs(NeighbourView(k_.nest.graph[id]).offset));
    }
    int shortfall = 0;
    for (const StageRegion& region : pattern_.regions) shortfall = std::max(shortfall, region.shortfall[axis]);
    return (number_[axis] >= ceil_div(reach + tile_.halo[axis].front(), tile_.kept(axis))) &
           (start + (tile_.size[axis] + reach + shortfall) <= extent_[axis]);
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

  /// The index in a stage's array that one which may be past its edge stands for.
  [[nodiscard]] Value inside(TileAxis axis, Value index, const StageRegion& region) const {
    if (!pattern_.wraps[axis]) return max(min(index, extent_[axis] - (1 + region.shortfall[axis])), 0);
    const Variable wrapped = b_.variable(index);
    b_.when(~within(index, extent_[axis]),
            [&] { b_.set(wrapped, (index % extent_[axis] + extent_[axis]) % extent_[axis]); });
    return b_.get(wrapped);
  }

  [[nodiscard]] Cell own(int item) const {
    if (k_.traits.one_row()) return {b_.typed(0, ScalarType::i32), thread_ + item * b_.threads()};
    const Value natural = b_.convert(ScalarType::u32, thread_);
    const int width = tile_.size[column_axis];
    return {b_.convert(ScalarType::i32, natural / width) * items_ + item, b_.convert(ScalarType::i32, natural % width)};
  }

  [[nodiscard]] Value position_of(Cell cell) const { return cell.row * tile_.size[column_axis] + cell.column; }

  /// The position in the tile of a cell near a thread's own. Past the tile any value will do, so one past the end of
  /// a row is in the next. Most positions thus differ by constants, which cost no instruction.
  [[nodiscard]] Value position_near(int item, std::int64_t down, std::int64_t right) const {
    const int width = tile_.size[column_axis];
    const int pitch = k_.traits.one_row() ? b_.threads() : width;
    const std::int64_t row = item + down;
    const std::int64_t offset = row * pitch + right;
    const Value first = position_of(own(0));
    if (offset >= 0 && offset <= (items_ - 1) * pitch) return first + offset;
    if (row < 0 && row > -items_) return max(first + row * width, width) + right;
    if (row >= items_ && row < 2 * items_ - 1) return min(first + row * width, tile_.cells() - width - 1) + right;
    return max(min(first + offset, tile_.cells() - 1), 0);
  }

  [[nodiscard]] Value in_copy(Id field, Value done, Value position) const {
    return publication_->copies[field] == 2 ? b_.convert(ScalarType::i32, done & 1) * tile_.cells() + position
                                            : position;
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
    return {moved(row_axis, own(item).row, tile_.size[row_axis]),
            moved(column_axis, own(item).column, tile_.size[column_axis])};
  }

  /// Whether a thread's cell is within a border of the tile, which may have grown for some iterations, and is a cell
  /// of the region's array.
  [[nodiscard]] Value is_within(int item, Place place, const Halo& border, Value done,
                                const StageRegion& region) const {
    Value holds = b_.truth(true);
    for (const TileAxis axis : {row_axis, column_axis}) {
      const auto pick = [axis](Cell cell) { return axis == row_axis ? cell.row : cell.column; };
      const auto width = [&](std::size_t side) {
        return b_.convert(ScalarType::i32, done) * pattern_.growth[axis][side] + border[axis][side];
      };
      holds = holds & within(pick(own(item)) - width(0), tile_.size[axis] - (width(0) + width(1)));
      if (place == Place::near_edge && (&region == &pattern_.stored || !pattern_.wraps[axis]))
        holds = holds & within(pick(place_of_own(item)), extent_[axis] - region.shortfall[axis]);
    }
    return holds;
  }

  [[nodiscard]] SmallVector<Point> points_in(Place place, const StageRegion& region) {
    SmallVector<Point> points;
    const Value column =
        place == Place::clear || k_.traits.one_row() ? Value() : inside(column_axis, place_of(own(0)).column, region);
    for (int item = 0; item != items_; ++item) {
      Cell at = place_of_own(item);
      if (place == Place::near_edge) {
        at = k_.traits.one_row() ? Cell{at.row, inside(column_axis, at.column, region)}
                                 : Cell{inside(row_axis, at.row, region), column};
      }
      points.push_back(k_.point(at, place == Place::clear));
    }
    return points;
  }

  /// Adds the fields of one stage to those of each item. `in_grid` are their points in a stage with the grid's extents.
  void add_stage(Id number, Place place, Value done, const SmallVector<Point>& in_grid, SmallVector<Values>& fields) {
    const StageRegion& region = pattern_.regions[number];
    const SmallVector<Point> points = region.shortfall == ByTileAxis<int>{} ? in_grid : points_in(place, region);
    for (Id field = 0; field != shared_.size(); ++field) {
      for (int item = 0; publication_->before_stage[field] == number && item != items_; ++item)
        b_.store(shared_[field], in_copy(field, done, position_near(item, 0, 0)), fields.begin()[item][field]);
    }
    if (publication_->before_stage.contains(number)) b_.barrier();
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
        if (is_clear && region.is_at_edge) return fields.begin()[item][tap.field];
        if (!tap.is_beside() || (is_clear && right == 0 && item + down >= 0 && item + down < items_))
          return fields.begin()[item + down][tap.field];
        const Value where = in_copy(tap.field, done,
                                    is_clear ? position_near(item, down, right) : position_of(resolved(tap, item, at)));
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
      if (k_.traits.may_fault) at.is_real = is_within(item, place, region.wrong, done, region);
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
    publication_.emplace(k_.nest.graph, pattern_, place);
    const SmallVector<Point> points = points_in(place, {});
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
    const Value first = k_.evaluate(pattern_.store.position, k_.point(place_of_own(0), false));
    const Value pitch =
        k_.traits.one_row() ? b_.index(b_.threads()) : k_.columns - pattern_.stored.shortfall[column_axis];
    for (int item = 0; item != items_; ++item) {
      const Value position = first + pitch * item;
      b_.when(is_within(item, place, tile_.halo, b_.index(0), pattern_.stored),
              [&] { k_.store_at(position, fields.begin()[item]); });
    }
  }

  Emitter k_;
  Builder& b_;
  const StagesPattern& pattern_;
  StageTile tile_;
  std::optional<Publication> publication_;  // for the place that is being emitted
  int items_;
  Value thread_;
  ByTileAxis<Value> extent_;
  ByTileAxis<Value> number_;  // of the tile, within its plane
  Cell corner_;
  Value plane_;
  SmallVector<Pointer> shared_;  // by field
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
