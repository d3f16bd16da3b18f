// Finds the k least keys of each row without sorting them. It seeks, one bit at a time from the highest, the greatest
// threshold that at most k keys are below. It takes those, and the first of the keys that equal the threshold.
//
// On a GPU a team of lanes holds a tile of a row in registers. A longer row has a block for each tile. The last of a
// few neighbouring blocks to finish goes on to choose among what they all have kept, and so on up a tree. A CPU's task
// keeps the least so far at the front of a buffer, and fills the rest of it again and again.
#pragma once

#include <algorithm>
#include <bit>

#include "weft/schedules/cpu/loops.hpp"
#include "weft/schedules/emitter.hpp"
#include "weft/schedules/gpu/warp.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The keys below `threshold` are taken, and so are the first `ties` that equal it.
struct KeyCut {
  Value threshold, ties;
};

/// `count_below` takes a threshold and the number of the iteration. `all_agree` says whether a test holds for every
/// thread that must make the same iterations as this one.
inline KeyCut find_cut(Builder& b, ScalarType type, int bits, Value wanted,
                       FunctionRef<Value(Value, Value)> count_below, FunctionRef<Value(Value)> all_agree) {
  const Variables best(b, {b.constant(type, 0), b.constant(ScalarType::i32, 0)});
  const Variable iteration = b.variable(b.constant(ScalarType::i32, to_bits(bits)));
  b.loop([&] {
    const Value bit = b.get(iteration) - 1;
    const Value trial = best.get().front() | b.constant(type, 1) << b.convert(type, bit);
    const Value below = count_below(trial, bit);
    best.set(select_each(below <= wanted, {trial, below}, best.get()));
    b.set(iteration, bit);
    b.leave_if(same(bit, 0) | all_agree(same(best.get().back(), wanted)));
  });
  return {best.get().front(), wanted - best.get().back()};
}

inline void finish_least(Emitter& k, Value row, Value number, Value column) {
  const Point at{{row, Value{}, Value{}, k.b.index(number)}, {column}};
  k.outputs.store(k.evaluate(k.traits.epilogue.position, at), k.function(k.traits.epilogue.values)(at));
}

namespace gpu {

class LeastOfRows {
 public:
  /// Where the blocks of a tree count their arrivals. The device's own counters need no clearing, but are few.
  enum class Tree : int { none, in_counters, in_zeroed };

  struct Config {
    int lanes_per_tile, items;
    Tree tree;
  };

  template <class Number>
  struct Geometry {
    Number fan_in, tiles_per_row, scratch_per_row;
  };

  static constexpr Sizes general_sizes[]{by_row_length[0], by_row_length[1], {1, 1024, 1, 1}, by_row_length[2]};

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    if (sizes.results == 0) return {1, 1, Tree::none};
    const std::int64_t kept = sizes.segments;
    const std::int64_t longest = longest_ordered_row(traits.element_bytes());
    const std::int64_t most =
        findings.is_general ? longest : std::min(longest, std::max<std::int64_t>(tunings.least_tile, 4 * kept));
    const bool is_whole = sizes.columns <= most;
    const std::int64_t tile = findings.is_general ? std::min(general_row_length(sizes.columns), most)
                              : is_whole          ? sizes.columns
                                                  : std::clamp(8 * kept, most / 2, most);
    // In a tree, a team is a whole block.
    const auto lanes = static_cast<int>(std::bit_ceil(static_cast<Bits>(
        std::clamp<std::int64_t>(ceil_div(tile, tunings.least_items), is_whole ? 1 : 2 * warp_size, max_block_size))));
    // With an odd number of consecutive keys for each lane, the lanes read different banks.
    const int items = static_cast<int>(ceil_div(tile, lanes)) | 1;
    if (is_whole) {
      launch.blocks = ceil_div(sizes.rows, threads_for(lanes) / lanes);
      return {lanes, items, Tree::none};
    }
    const std::int64_t fan_in = std::int64_t{lanes} * items / kept;
    const std::int64_t tiles = ceil_div(sizes.columns, fan_in * kept);
    std::int64_t scratch = 0;
    for (std::int64_t level = tiles; level > 1; level = ceil_div(level, fan_in)) scratch += level * kept;
    launch.set_geometry<Geometry>({fan_in, tiles, scratch});
    launch.blocks = sizes.rows * tiles;
    launch.scratch = std::max<std::int64_t>(sizes.rows * scratch, 1);
    launch.zeroed = launch.blocks <= counter_count && !findings.is_general ? 0 : launch.blocks;
    return {lanes, items, launch.zeroed == 0 ? Tree::in_counters : Tree::in_zeroed};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    LeastOfRows schedule(traits, findings, config);
    config.tree == Tree::none ? schedule.emit_whole_rows() : schedule.emit_tree(config.tree);
    return schedule.b_.finish();
  }

 private:
  /// A team of several warps has its block to itself.
  static int threads_for(int lanes) { return lanes > warp_size ? lanes : 4 * warp_size; }

  LeastOfRows(const NestTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, threads_for(config.lanes_per_tile)),
        b_(k_.b),
        lanes_(config.lanes_per_tile),
        items_(config.items),
        bits_(8 * traits.element_bytes()),
        type_(bits_ == 64 ? ScalarType::u64 : ScalarType::u32),
        thread_(b_.special(Special::thread)),
        lane_(thread_ & (lanes_ - 1)),
        first_slot_((thread_ - lane_) * items_),
        wanted_(b_.convert(ScalarType::i32, k_.segments)),
        keys_(b_.array(Space::shared, type_, std::int64_t{b_.threads()} * items_)),
        chosen_(b_.array(Space::shared, ScalarType::u16, std::int64_t{b_.threads()} * items_)) {}

  void emit_whole_rows() {
    const Value own_row = b_.special(Special::block) * (b_.threads() / lanes_) + b_.index(thread_ / lanes_);
    const Value row = min(own_row, k_.rows - 1);
    fill(k_.columns, [&](Value slot) { return k_.element({row, slot}).front(); });
    choose();
    b_.when(own_row < k_.rows,
            [&] { each_chosen([&](Value number, Value slot) { finish_least(k_, row, number, slot); }); });
  }

  void emit_tree(Tree tree) {
    const Value fan_in = k_.geometry<Geometry>().fan_in;
    const Value leaves = k_.geometry<Geometry>().tiles_per_row;
    const Table kept = k_.scratch({type_, ScalarType::i64});
    const Pointer arrivals = tree == Tree::in_counters ? k_.counters() : k_.zeroed(ScalarType::u32);
    const Value row = b_.special(Special::block) / leaves;
    const Value span = fan_in * k_.segments;
    const Variable is_leaf = b_.variable(b_.truth(true));
    const Variable own_tile = b_.variable(b_.special(Special::block) - row * leaves);
    // A level reads `length` keys, which above the leaves are those in `kept` just before its own.
    const Variable level_length = b_.variable(k_.columns);
    const Variable level_output = b_.variable(row * k_.geometry<Geometry>().scratch_per_row);
    const Variable level_counters = b_.variable(row * leaves);
    b_.loop([&] {
      const Value tile = b_.get(own_tile);
      const Value length = b_.get(level_length);
      const Value output = b_.get(level_output);
      const Value start = tile * span;
      const Value count = min(length - start, span);
      const Value input = output - length + start;
      b_.when(
          b_.get(is_leaf), [&] { fill(count, [&](Value slot) {
                                   return k_.element({row, start + slot}).front();
                                 }); },
          [&] { fill(count, [&](Value slot) { return b_.load(kept[0], input + slot, Order::relaxed); }); });
      choose();
      // A level's last tile may keep padding, which the root never does.
      each_chosen([&](Value number, Value slot) {
        const Value below = b_.load_if(~b_.get(is_leaf) & (slot < count), kept[1], input + slot, Order::relaxed);
        const Value column = b_.select(b_.get(is_leaf), start + slot, below);
        b_.when(
            length <= span, [&] { finish_least(k_, row, number, column); },
            [&] {
              kept.store(output + tile * k_.segments + number, {b_.load(keys_, slot), column}, Order::relaxed);
            });
      });
      b_.leave_if(length <= span);
      const Value tiles = (length + span - 1) / span;
      const Value parent = tile / fan_in;
      b_.fence();
      b_.leave_if(~arrives_last(b_, arrivals, b_.get(level_counters) + parent, min(tiles - parent * fan_in, fan_in)));
      b_.set(is_leaf, b_.truth(false));
      b_.set(own_tile, parent);
      b_.set(level_length, tiles * k_.segments);
      b_.set(level_output, output + tiles * k_.segments);
      b_.set(level_counters, b_.get(level_counters) + (tiles + fan_in - 1) / fan_in);
    });
  }

  /// Puts `count` keys in the team's tile. Padding has the greatest key, and so comes after all of them.
  void fill(Value count, FunctionRef<Value(Value)> key_at) {
    const Value last = b_.convert(ScalarType::i32, count) - 1;
    const auto put = [&](Value item) {
      const Value slot = lane_ + b_.convert(ScalarType::i32, item) * lanes_;
      const Value key = b_.convert(type_, key_at(b_.index(min(slot, last))));
      b_.store(keys_, first_slot_ + slot, b_.select(slot <= last, key, b_.constant(type_, ~Bits{0} >> (64 - bits_))));
    };
    b_.for_range(0, items_, 1, put, LoopHint::unrollable);
  }

  /// Lists the slots of the tile's least keys in `chosen_`.
  void choose() {
    const Pointer tallies = b_.array(Space::shared, ScalarType::i32, bits_);
    if (lanes_ > warp_size) b_.when(thread_ < bits_, [&] { b_.store(tallies, thread_, 0); });
    synchronise();
    Values keys;
    for (int item = 0; item != items_; ++item) keys.push_back(b_.load(keys_, thread_ * items_ + item));
    // A float counts in one instruction where an integer takes two, and leaves the integer pipe to the comparisons.
    const auto count = [&](FunctionRef<Value(Value)> holds) {
      Value total = b_.constant(ScalarType::f32, 0);
      for (const Value& key : keys)
        total = b_.select(holds(key), total + b_.constant(ScalarType::f32, to_bits(1.F)), total);
      return b_.convert(ScalarType::i32, total);
    };
    const auto count_below = [&](Value trial, Value iteration) {
      const Value total = sum_in_warp(count([&](Value key) { return key < trial; }));
      if (lanes_ <= warp_size) return total;
      b_.when(same(lane_of(b_), 0), [&] { b_.atomic(Atomic::add, tallies, iteration, {total}); });
      b_.barrier();
      return b_.load(tallies, iteration);
    };
    const KeyCut cut = find_cut(b_, type_, bits_, wanted_, count_below,
                                [&](Value test) { return lanes_ < warp_size ? same(b_.ballot(~test), 0) : test; });

    // One scan serves both counts, each in half a word.
    const Value before = sum_before(count([&](Value key) { return key < cut.threshold; }) +
                                    (count([&](Value key) { return same(key, cut.threshold); }) << 16));
    Value ties = cut.ties - (before >> 16);
    Value place = first_slot_ + (before & 0xffff) + min(before >> 16, cut.ties);
    for (int item = 0; item != items_; ++item) {
      const Value key = keys[static_cast<std::size_t>(item)];
      const Value is_taken = (key < cut.threshold) | (same(key, cut.threshold) & (ties > 0));
      b_.when(is_taken, [&] { b_.store(chosen_, place, b_.convert(ScalarType::u16, lane_ * items_ + item)); });
      place = place + b_.convert(ScalarType::i32, is_taken);
      ties = ties - b_.convert(ScalarType::i32, same(key, cut.threshold));
    }
    synchronise();
  }

  void each_chosen(FunctionRef<void(Value, Value)> body) {
    b_.for_range(lane_, k_.segments, lanes_,
                 [&](Value number) { body(number, b_.index(b_.load(chosen_, b_.index(first_slot_) + number))); });
  }

  void synchronise() { lanes_ > warp_size ? b_.barrier() : sync_warp(b_); }

  /// Over those lanes of the team that are in this warp.
  Value sum_in_warp(Value own) {
    if (lanes_ >= warp_size)
      return b_.perform({Code::reduce, ScalarType::i32, 0, static_cast<Bits>(Atomic::add)},
                        {b_.constant(ScalarType::u32, whole_warp), own});
    for (int distance = 1; distance != lanes_; distance *= 2) own = own + b_.shuffle(Shuffle::across, own, distance);
    return own;
  }

  /// Over the earlier lanes of the team.
  Value sum_before(Value own) {
    const Monoid adding = counting(b_, ScalarType::i32);
    if (lanes_ > warp_size) return scan_block(adding, adding.one({own})).values.front() - own;
    const Value in_warp = scan_lanes(adding, adding.one({own})).values.front() - own;
    return in_warp - b_.shuffle(Shuffle::from, in_warp, lane_of(b_) - lane_);
  }

  Emitter k_;
  Builder& b_;
  int lanes_, items_, bits_;
  ScalarType type_;  // to which the keys are widened
  Value thread_, lane_, first_slot_, wanted_;
  Pointer keys_, chosen_;  // A team's part of each starts at `first_slot_`.
};

}  // namespace gpu

namespace cpu {

struct LeastOfRows {
  using Config = NoConfig;
  static constexpr int lanes = 16;

  static Config plan(const Problem& problem, Launch& launch) {
    const Sizes& sizes = problem.sizes;
    launch.blocks = sizes.results == 0 ? 0 : ceil_div(sizes.rows, ceil_div(Tunings::cpu_sort_task, sizes.columns));
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    const Value rows = (k.columns + (Tunings::cpu_sort_task - 1)) / k.columns;
    const Value first = k.b.special(Special::block) * rows;
    k.b.for_range(first, min(first + rows, k.rows), 1, [&](Value row) { emit_row(k, row); });
    return k.b.finish();
  }

 private:
  static void emit_row(Emitter& k, Value row) {
    Builder& b = k.b;
    const ScalarType type = k.traits.element_fields().front();
    const int room = longest_ordered_row(size_of(type));
    const Table held(b, Space::local, {type, ScalarType::i64}, room + lanes);
    const Variable kept = b.variable(b.index(0));
    b.for_range(0, k.columns, room - k.segments, [&](Value start) {
      const Value front = b.get(kept);
      const Value fresh = min(k.columns - start, room - k.segments);
      const auto append = [&](Value n) { held.store(front + n, {k.element({row, start + n}).front(), start + n}); };
      b.for_range(0, fresh, 1, append, LoopHint::independent);
      // No threshold is above the padding, which spares a short row the scalar end of each count.
      b.for_range(
          0, lanes, 1, [&](Value n) { b.store(held[0], front + fresh + n, b.constant(type, ~Bits{0})); },
          LoopHint::independent);
      const auto count_below = [&](Value trial, Value /*iteration*/) {
        const auto is_below = [&](Value n) -> Values {
          return {b.convert(ScalarType::i32, b.load(held[0], n) < trial)};
        };
        const Value end = (front + fresh + (lanes - 1)) & -lanes;
        return fold_in_lanes(counting(b, ScalarType::i32), b.index(0), end, lanes, is_below).front();
      };
      const Value wanted = b.convert(ScalarType::i32, k.segments);
      const Variables found(b, {b.constant(type, 0), wanted});
      // Where there are no more keys than a search makes iterations, each is tried, and no trial waits for another.
      const auto try_key = [&](Value n) {
        const Value key = b.load(held[0], n);
        const Value below = count_below(key, n);
        found.set(select_each((below < wanted) & (key >= found.get().front()), {key, wanted - below}, found.get()));
      };
      const auto search = [&] {
        const KeyCut cut = find_cut(b, type, width_of(type), wanted, count_below, [](Value test) { return test; });
        found.set({cut.threshold, cut.ties});
      };
      b.when(
          front + fresh <= 2 * lanes, [&] { b.for_range(0, front + fresh, 1, try_key); }, search);
      const KeyCut cut{found.get().front(), found.get().back()};
      const Variable ties = b.variable(cut.ties);
      b.set(kept, 0);
      b.for_range(0, front + fresh, 1, [&](Value n) {
        const Values entry = held.load(n);
        const Value is_tie = same(entry[0], cut.threshold) & (b.get(ties) > 0);
        held.store(b.get(kept), entry);
        b.set(kept, b.get(kept) + b.index((entry[0] < cut.threshold) | is_tie));
        b.set(ties, b.get(ties) - b.convert(ScalarType::i32, is_tie));
      });
    });
    b.for_range(0, k.segments, 1, [&](Value number) { finish_least(k, row, number, b.load(held[1], number)); });
  }
};

}  // namespace cpu

}  // namespace weft::inline WEFT_ABI::detail
