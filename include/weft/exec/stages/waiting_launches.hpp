// Decides which launches run together as stages.
//
// A launch waits for as long as each later one that conflicts with it does so only near its own place, as a stencil or
// a function of rows does. When one reaches further, or the lag between the first and the last would no longer fit in
// cache, the launches that it needs run, and the others go on waiting. The iterations of a loop are just more launches.
#pragma once

#include "weft/exec/stages/distance.hpp"
#include "weft/exec/stages/stage_group.hpp"
#include "weft/exec/staging.hpp"

namespace weft::inline WEFT_ABI::detail {

class WaitingLaunches : public Stager {
 public:
  void begin() final {
    if (times_alone_.size() != 0) times_alone_ = {};
  }

  Slice allocate(std::size_t bytes) final {
    const std::size_t capacity = MemoryPool::size_class(bytes);
    // To use memory again orders the launches on it, which is not worth the room of a few minor arrays.
    std::size_t largest = 0, idle = capacity;
    for (const Block& block : blocks_) {
      if (block.memory) largest = std::max(largest, block.memory->size());
      idle += block.memory.use_count() == 1 && MemoryPool::size_class(block.memory->size()) == capacity ? capacity : 0;
    }
    for (std::size_t number = idle * minor_part / 2 > largest ? blocks_.size() : 0; number-- > 0;) {
      Block& block = blocks_[number];
      if (block.memory.use_count() != 1 || MemoryPool::size_class(block.memory->size()) != capacity ||
          !is_reusable(*block.memory))
        continue;
      block.memory->resize(std::max(bytes, block.memory->size()));
      return {block.memory};
    }
    Slice slice = reserve(bytes);
    blocks_[number_of(slice)].is_placed = false;
    return slice;
  }

  bool defer(const KernelCall& call, KernelFamily& family, std::uint64_t bytes) final {
    const std::int64_t cells =
        std::max(call.nest.cell_count(call.arguments), call.nest.output_length(0, call.arguments));
    const bool is_large = cells * bytes_of(call.nest.outputs) >= tunings_.cpu_staged_bytes;
    const auto is_held = [this](const Slice& slice) { return holds(slice); };
    if (!is_large && !call.memory.inputs.any(is_held) && !call.memory.outputs.any(is_held)) return false;
    WaitingLaunch next{&call.step, &family, nullptr, call.arguments, bytes};
    for (const Slices* const slices : {&call.memory.inputs, &call.memory.outputs}) {
      for (const Slice& slice : *slices) next.arrays.push_back({number_of(slice), slice.offset});
    }
    for (const WaitingLaunch::Array& array : next.arrays) ++blocks_[array.block].users;
    next.is_large = is_large;
    const bool may_be_late = postponed_.size() != most_postponed;
    if (!may_be_late) admit_postponed();
    const bool is_behind = postponed_.any([&](const WaitingLaunch& earlier) { return conflict(earlier, next); });
    if (is_behind || !admit(next, may_be_late)) postponed_.push_back(std::move(next));
    return true;
  }

  void settle() final {
    if (blocks_.empty()) return;
    admit_postponed();
    run_all();
    for (Block& block : blocks_) {
      if (block.memory.use_count() > 1) give_address(block);
    }
    blocks_.clear();
  }

  [[nodiscard]] bool holds(const Slice& slice) const final {
    return blocks_.any([&](const Block& block) { return block.memory == slice.memory; });
  }

 protected:
  explicit WaitingLaunches(const Target& target) : tunings_(target.tunings), threads_(target.processors) {}

  /// Memory that has no address until it is placed.
  virtual Slice reserve(std::size_t bytes) = 0;
  virtual void place(Allocation& memory) = 0;
  [[nodiscard]] virtual bool is_reusable(const Allocation& memory) const = 0;
  /// Whether kernels can run in parts.
  [[nodiscard]] virtual bool has_parts() const = 0;
  virtual void run(const StageGroup& group) = 0;
  virtual void run_alone(const StageGroup& group, const WaitingLaunch& launch) = 0;

 private:
  static constexpr std::size_t most_remembered = 256, most_postponed = 16, furthest_back = 24;
  static constexpr int patience = 4, patience_period = 64;
  static constexpr int minor_part = 16;  // Anything is minor beside what is this many times as large.

  struct Block {
    std::shared_ptr<Allocation> memory;  // It is null in an entry that is free.
    int users = 0;
    bool is_placed = true;
    std::int64_t bytes = 0;  // that launches have touched
  };

  Id number_of(const Slice& slice) {
    const auto place_of = [this](const Allocation* memory) {
      const Block* const found = blocks_.find_if([&](const Block& block) { return block.memory.get() == memory; });
      return static_cast<Id>((found != nullptr ? found : blocks_.end()) - blocks_.begin());
    };
    if (const Id known = place_of(slice.memory.get()); known != blocks_.size()) return known;
    const Id free = place_of(nullptr);
    (free == blocks_.size() ? blocks_.push_back({}) : blocks_[free]) = {slice.memory};
    return free;
  }

  void give_address(Block& block) {
    if (!block.is_placed) place(*block.memory);
    block.is_placed = true;
  }

  void drop_unused() {
    for (Block& block : blocks_) {
      if (block.users == 0 && (block.is_placed || block.memory.use_count() == 1)) block = {};
    }
    while (!blocks_.empty() && !blocks_.back().memory) blocks_.pop_back();
  }

  static bool conflict(const WaitingLaunch& a, const WaitingLaunch& b) {
    for (std::size_t i = 0; i != a.arrays.size(); ++i) {
      for (std::size_t j = i < a.input_count() ? b.input_count() : 0; j != b.arrays.size(); ++j) {
        if (a.arrays[i].block == b.arrays[j].block) return true;
      }
    }
    return false;
  }

  [[nodiscard]] bool conflicts_with_any(const WaitingLaunch& next) const {
    return launches_.any([&](const WaitingLaunch& earlier) { return conflict(earlier, next); });
  }

  Stage stage_of(const WaitingLaunch& launch, const Cut& cut, const Call& call) {
    const ScheduleSelector& selector = launch.family->selector;
    Key key{reinterpret_cast<std::uintptr_t>(launch.member), static_cast<Bits>(cut.way), to_bits(cut.plane),
            to_bits(cut.planes)};
    for (const Id number : launch.family->heeded()) key.push_back(launch.arguments[number]);
    if (!footprints_.contains(key)) {
      if (footprints_.size() == most_remembered) footprints_ = {};
      footprints_[key] = footprints_of(selector.traits(), call.arguments, launch.member->variant.findings,
                                       selector.select(call).sizes, cut);
    }
    Stage stage{cut, footprints_.at(key)};
    for (StageFootprint& footprint : stage.footprints) {
      const WaitingLaunch::Array& array = launch.arrays[footprint.array];
      footprint.offset = static_cast<std::int64_t>(array.offset);
      footprint.array = array.block;
      Block& block = blocks_[array.block];
      // A read that follows data has no end of its own.
      const std::int64_t end = footprint.bytes_of({0, stage.units()}).end;
      block.bytes = block.memory->size() != 0 ? static_cast<std::int64_t>(block.memory->size())
                    : end < max_elements      ? std::max(block.bytes, end)
                                              : block.bytes;
    }
    return stage;
  }

  /// One way for a launch to wait.
  struct Option {
    Stage stage;
    double lag = 0;
    SmallVector<bool> is_far = {};  // by waiting launch
    double far_bytes = 0;           // of the blocks that those would have to leave in memory
  };

  /// It looks back only as far as each block's last large write, since the order itself does not rely on it.
  Option assess(Stage stage) const {
    double bytes = 1;
    for (const Block& block : blocks_) bytes += block.users != 0 ? static_cast<double>(block.bytes) : 0;
    const double limit = std::min(1 / (4.0 * std::max(threads_, 2)), tunings_.cpu_lag_bytes / bytes);
    Option option{std::move(stage), 0, SmallVector<bool>(launches_.size())};
    SmallVector<bool> is_settled(blocks_.size());
    for (std::size_t number = launches_.size(); number-- > 0 && launches_.size() - number <= furthest_back;) {
      const WaitingLaunch& earlier = launches_[number];
      for (const StageFootprint& old : earlier.stage.footprints) {
        for (const StageFootprint& own : option.stage.footprints) {
          if (own.array != old.array || is_settled[own.array] || (own.is_write | old.is_write) == 0) continue;
          const double apart = distance(earlier.stage, old, option.stage, own, limit);
          if (apart == 0 || earlier.lag + apart <= limit) {
            option.lag = std::max(option.lag, earlier.lag + apart);
          } else if (!std::exchange(option.is_far[number], true)) {
            option.far_bytes += static_cast<double>(blocks_[own.array].bytes) * (apart > limit ? 2 : 1);
          }
        }
      }
      for (const StageFootprint& old : earlier.stage.footprints)
        is_settled[old.array] = is_settled[old.array] || (old.is_write != 0 && old.band.slope > 0 &&
                                                          4 * (old.band.high - old.band.low + 1) > old.band.slope);
    }
    return option;
  }

  /// The cut that leaves least in memory, if there is any.
  std::optional<Option> best_option(WaitingLaunch& next) {
    const NestTraits& traits = next.family->selector.traits();
    const FlatNest& nest = traits.nest;
    // A step of a loop that has not gained for a while is seldom assessed again.
    const int* const alone = times_alone_.find(next.step);
    if (alone != nullptr && *alone % patience_period >= patience) return std::nullopt;
    if (!next.step->table.empty()) return std::nullopt;
    const Call call{next.arguments, {}, {}, 1, true};
    const KernelFamily::Choice choice = next.family->choose(call);
    if (choice.launch.blocks == 0) return std::nullopt;
    next.member = choice.member;
    const bool is_small =
        next.planes == 1 && nest.cell_count(call.arguments) <= tunings_.cpu_task / 2 && !traits.has_loops &&
        (nest.as<MapPattern>() != nullptr || nest.as<UpdatePattern>() != nullptr || nest.as<FoldPattern>() != nullptr);
    std::optional<Option> best;
    if (is_small) {
      Stage one = stage_of(next, Cut(), call);
      const bool is_narrow = one.footprints.all([this](const StageFootprint& own) {
        return own.is_write == 0 || own.bytes_of({0, 1}).size() * minor_part < blocks_[own.array].bytes;
      });
      best = assess(std::move(one));
      // One that is spread over its array is better cut, for the sake of later launches.
      best->far_bytes += is_narrow ? 0 : 0.5;
    }
    for (const Cut& cut : next.planes == 1 ? choice.launch.cuts
                                           : std::array{choice.launch.cut_of_plane(next.plane, next.planes), Cut()}) {
      if (cut.way == Cut::Way::none || cut.units < 4 * cut.grain || (best && best->far_bytes == 0)) continue;
      Option option = assess(stage_of(next, cut, call));
      if (!best || option.far_bytes < best->far_bytes) best = std::move(option);
    }
    return best;
  }

  /// The number of planes of a map, if it would leave less in memory as a launch for each; and otherwise 1. Each
  /// channel of an image then follows an array that is broadcast over them.
  std::int64_t better_planes(const WaitingLaunch& next, const std::optional<Option>& whole) {
    if ((whole && whole->far_bytes == 0) || next.planes != 1 || next.member == nullptr || !next.is_large) return 1;
    const Call call{next.arguments, {}, {}, 1, true};
    const Cut cut = next.family->choose(call).launch.cuts.front();
    if (cut.way != Cut::Way::cells || cut.along != at_row) return 1;
    const std::int64_t rows = next.family->selector.select(call).sizes.inner_rows;
    WaitingLaunch last = next;
    last.planes = cut.lines > Tunings::cpu_staged_planes && rows > 1 ? cut.lines / rows : cut.lines;
    last.plane = last.planes - 1;
    const std::optional<Option> own =
        last.planes > 1 && last.planes <= Tunings::cpu_staged_planes ? best_option(last) : std::nullopt;
    return own && own->far_bytes < (whole ? whole->far_bytes : 1) ? last.planes : 1;
  }

  void admit_planes(const WaitingLaunch& whole, std::int64_t planes) {
    for (const WaitingLaunch::Array& array : whole.arrays) blocks_[array.block].users += static_cast<int>(planes) - 1;
    for (std::int64_t plane = 0; plane != planes; ++plane) {
      WaitingLaunch own = whole;
      own.plane = plane, own.planes = planes, own.bytes /= to_bits(planes);
      admit(own, false);
    }
  }

  /// Has a launch wait or run, after all that it is too far from. It declines one that `may_be_late` if that would give
  /// an address to a far larger array, which the launches to come may finish with.
  bool admit(WaitingLaunch& next, bool may_be_late) {
    if (launches_.size() == Tunings::cpu_waiting_launches) run_all();
    SmallVector<bool> conflicts;
    for (const WaitingLaunch& earlier : launches_) conflicts.push_back(conflict(earlier, next));
    std::optional<Option> best = next.is_large || conflicts.contains(true) ? best_option(next) : std::nullopt;
    if (const std::int64_t planes = conflicts.contains(true) ? better_planes(next, best) : 1; planes != 1)
      return admit_planes(next, planes), true;
    const SmallVector<bool> is_needed = with_earlier(best ? best->is_far : conflicts);
    if (may_be_late && places_larger(is_needed, next)) return false;
    run_needed(is_needed);
    if (best && is_needed.contains(true)) best = assess(std::move(best->stage));
    if (best) next.stage = std::move(best->stage), next.lag = best->lag;
    const bool waits = best && ((next.is_large && next.stage.cut.way != Cut::Way::none) || conflicts_with_any(next));
    launches_.push_back(std::move(next));
    if (waits) return true;
    SmallVector<bool> is_last(launches_.size());
    is_last.back() = true;
    return run_needed(is_last), true;
  }

  void run_all() { run_needed(SmallVector<bool>(launches_.size(), true)); }

  void admit_postponed() {
    if (!postponed_.empty()) run_all();
    for (WaitingLaunch& next : std::exchange(postponed_, {})) admit(next, false);
  }

  [[nodiscard]] bool places_larger(const SmallVector<bool>& is_needed, const WaitingLaunch& next) const {
    std::size_t own = 0;
    for (const WaitingLaunch::Array& array : next.arrays) own = std::max(own, blocks_[array.block].memory->size());
    SmallVector<int> users(blocks_.size());  // among the needed launches
    for (std::size_t number = 0; number != launches_.size(); ++number) {
      for (const WaitingLaunch::Array& array : launches_[number].arrays)
        users[array.block] += is_needed[number] ? 1 : 0;
    }
    for (std::size_t number = 0; number != blocks_.size(); ++number) {
      const Block& block = blocks_[number];
      if (users[number] != 0 && !block.is_placed && block.memory->size() > own * minor_part / 4 &&
          (block.memory.use_count() > 1 || block.users > users[number]))
        return true;
    }
    return false;
  }

  /// Adds to some marked launches every earlier one that they need.
  [[nodiscard]] SmallVector<bool> with_earlier(SmallVector<bool> is_needed) const {
    SmallVector<bool> is_read(blocks_.size());
    SmallVector<bool> is_written(blocks_.size());
    for (std::size_t number = is_needed.contains(true) ? launches_.size() : 0; number-- > 0;) {
      const WaitingLaunch& launch = launches_[number];
      const std::size_t inputs = launch.input_count();
      for (std::size_t k = 0; k != launch.arrays.size(); ++k) {
        const Id block = launch.arrays[k].block;
        is_needed[number] = is_needed[number] || is_written[block] || (k >= inputs && is_read[block]);
      }
      for (std::size_t k = 0; is_needed[number] && k != launch.arrays.size(); ++k)
        (k < inputs ? is_read : is_written)[launch.arrays[k].block] = true;
    }
    return is_needed;
  }

  /// Runs the marked launches, which must need no others.
  void run_needed(const SmallVector<bool>& is_needed) {
    if (!is_needed.contains(true)) return;
    StageGroup group;
    Ids numbers;  // here, of the group's blocks
    std::size_t position = 0;
    launches_.erase_if([&](WaitingLaunch& launch) {
      if (is_needed[position++]) group.launches.push_back(std::move(launch));
      return is_needed[position - 1];
    });
    for (WaitingLaunch& launch : group.launches) {
      for (WaitingLaunch::Array& array : launch.arrays) {
        --blocks_[array.block].users;
        if (!numbers.contains(array.block)) numbers.push_back(array.block);
        array.block = static_cast<Id>(numbers.index_of(array.block));
      }
      for (StageFootprint& footprint : launch.stage.footprints)
        footprint.array = static_cast<Id>(numbers.index_of(footprint.array));
    }
    group.lengths.resize(numbers.size());
    SmallVector<GroupPlanner::BlockUse> uses;
    for (const Id number : numbers) {
      const Block& block = blocks_[number];
      uses.push_back({block.bytes, !block.is_placed && block.users == 0 && block.memory.use_count() == 1});
    }
    if (group.launches.size() > 1 && has_parts()) planner_.plan(group, uses);
    for (const WaitingLaunch& launch : group.launches) {
      int& alone = times_alone_[launch.step];
      alone = group.script != nullptr ? 0 : alone + 1;
    }
    if (group.script == nullptr) return run_in_turn(group, numbers);
    for (std::size_t k = 0; k != numbers.size(); ++k) {
      if (group.lengths[k] == 0) give_address(blocks_[numbers[k]]);
      group.blocks.push_back(blocks_[numbers[k]].memory);
    }
    run(group);
    group.blocks.clear();
    drop_unused();
  }

  /// Each array then has its memory for no longer than if nothing had waited.
  void run_in_turn(StageGroup& group, const Ids& numbers) {
    for (const WaitingLaunch& launch : group.launches) {
      for (const WaitingLaunch::Array& array : launch.arrays) ++blocks_[numbers[array.block]].users;
    }
    for (const WaitingLaunch& launch : group.launches) {
      group.blocks.resize(numbers.size());
      for (const WaitingLaunch::Array& array : launch.arrays) {
        Block& block = blocks_[numbers[array.block]];
        give_address(block), --block.users;
        group.blocks[array.block] = block.memory;
      }
      run_alone(group, launch);
      group.blocks.clear();
      drop_unused();
    }
  }

  Tunings tunings_;
  int threads_;
  GroupPlanner planner_{tunings_, threads_};
  SmallVector<WaitingLaunch> launches_;
  SmallVector<WaitingLaunch> postponed_;  // They come after those, and have not been assessed.
  SmallVector<Block> blocks_;
  KeyMap<int> times_alone_;        // by step, since it last ran as a stage
  KeyMap<Footprints> footprints_;  // by variant, cut and arguments
};

}  // namespace weft::inline WEFT_ABI::detail
