// Decides which launches run together as stages.
//
// A launch waits for as long as each later one that conflicts with it does so only near its own place, as a stencil or
// a function of rows does. When one reaches further, or the lag between the first and the last would no longer fit in
// cache, the launches that it needs run, and the others go on waiting. The iterations of a loop are just more launches.
#pragma once

#include "weft/exec/stages/windows.hpp"
#include "weft/exec/staging.hpp"
#include "weft/kernel/vector/widen.hpp"

namespace weft::inline WEFT_ABI::detail {

struct WaitingLaunch {
  struct Array {
    Id block;
    std::size_t offset;
  };

  const KernelStep* step;
  KernelFamily* family;
  KernelFamily::Member* member;
  KernelArguments arguments;
  std::uint64_t bytes;
  SmallVector<Array, 4> arrays = {};  // its inputs, and then its outputs
  Stage stage = {};
  double lag = 0;  // how far it must stay behind the first, as a part of the whole

  [[nodiscard]] std::size_t input_count() const { return family->selector.traits().nest.inputs.size(); }
};

/// Launches that run together, with their blocks of memory numbered afresh.
struct StageGroup {
  SmallVector<WaitingLaunch> launches;
  SmallVector<std::shared_ptr<Allocation>> blocks;
  const StageScript* script = nullptr;  // If it is null, they run one after another.
  SmallVector<std::int64_t> lengths;    // by block: its bytes if it is held in windows, and otherwise 0
  bool shares_calls = false;            // There is one task, and all threads share each of its calls.
  double saved_bytes = 0;
};

class WaitingLaunches : public Stager {
 public:
  Slice allocate(std::size_t bytes) final {
    const std::size_t capacity = MemoryPool::size_class(bytes);
    for (Id number = static_cast<Id>(blocks_.size()); number-- > 0;) {
      Block& block = blocks_[number];
      if (block.memory.use_count() != 1 || MemoryPool::size_class(block.memory->size()) != capacity || !is_reusable(*block.memory))
        continue;
      block.memory->resize(std::max(bytes, block.memory->size()));
      return {block.memory};
    }
    Slice slice = reserve(bytes);
    blocks_[number_of(slice)].is_placed = false;
    return slice;
  }

  bool defer(const KernelCall& call, KernelFamily& family, std::uint64_t bytes) final {
    const bool is_large = call.nest.cell_count(call.arguments) * bytes_of(call.nest.outputs) >= tunings_.cpu_staged_bytes ||
                          call.nest.as<ContractionPattern>() != nullptr;
    const auto is_held = [this](const Slice& slice) { return holds(slice); };
    if (!is_large && !call.memory.inputs.any(is_held) && !call.memory.outputs.any(is_held)) return false;
    if (launches_.size() == most_launches) run_needed(SmallVector<bool>(launches_.size(), true));

    Call values = call.values();
    values.is_staged = true;
    const KernelFamily::Choice choice = family.choose(values);
    WaitingLaunch next{&call.step, &family, choice.member, call.arguments, bytes};
    for (const Slices* const slices : {&call.memory.inputs, &call.memory.outputs}) {
      for (const Slice& slice : *slices) next.arrays.push_back({number_of(slice), slice.offset});
    }
    for (const WaitingLaunch::Array& array : next.arrays) ++blocks_[array.block].users;
    const bool waits = choose_cut(next, choice.launch, values) && (is_large || conflicts_with_any(next)) &&
                       (next.stage.cut.way != Cut::Way::none || conflicts_with_any(next));
    if (waits) return launches_.push_back(std::move(next)), true;

    SmallVector<bool> is_needed;
    for (const WaitingLaunch& earlier : launches_) is_needed.push_back(conflict(earlier, next));
    run_needed(is_needed);
    for (const WaitingLaunch::Array& array : next.arrays) give_address(blocks_[array.block]), --blocks_[array.block].users;
    drop_unused();
    return false;
  }

  void settle() final {
    if (blocks_.empty()) return;
    run_needed(SmallVector<bool>(launches_.size(), true));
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
  /// Whether its kernel can run in parts.
  virtual bool has_parts(const WaitingLaunch& launch) = 0;
  virtual void run(const StageGroup& group) = 0;

 private:
  static constexpr std::size_t most_launches = 160, most_remembered = 256, most_scripts = 16;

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
    Key key{reinterpret_cast<std::uintptr_t>(launch.member), static_cast<Bits>(cut.way)};
    for (const Id number : launch.family->heeded()) key.push_back(launch.arguments[number]);
    if (!footprints_.contains(key)) {
      if (footprints_.size() == most_remembered) footprints_ = {};
      footprints_[key] = footprints_of(selector.traits(), call.arguments, launch.member->variant.findings, selector.select(call).sizes, cut);
    }
    Stage stage{cut, footprints_.at(key)};
    for (Footprint& footprint : stage.footprints) {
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

  /// How far from its own place a unit of `later` may conflict with one of `earlier`. Where either is one unit, it is 0
  /// if that meets only a narrow part of the other, and a later one then takes its place from that.
  static double distance(const Stage& earlier, const Footprint& old, Stage& later, const Footprint& own, double limit) {
    const auto part = [](std::int64_t units, const Stage& of) { return static_cast<double>(units) / static_cast<double>(of.units()); };
    const auto met = [](const Stage& stage, const Footprint& its, const Span& bytes) {
      return its.units_at(bytes).within({0, stage.units()});
    };
    if (later.cut.way == Cut::Way::none) {
      const Span units = met(earlier, old, own.bytes_of({0, 1}));
      if (earlier.cut.way == Cut::Way::none || units.empty()) return later.place = units.empty() ? later.place : earlier.place, 0;
      later.place = part(units.begin, earlier);
      return part(units.size() - 1, earlier) <= limit ? 0 : 1;
    }
    if (earlier.cut.way == Cut::Way::none) return part(met(later, own, old.bytes_of({0, 1})).size() - 1, later) <= limit ? 0 : 1;
    const Span all = met(later, own, old.bytes_of({0, earlier.units()}));
    double furthest = 0;
    for (const std::int64_t probe : {all.begin, (all.begin + all.end) / 2, all.end - 1}) {
      const Span units = all.empty() ? Span() : met(earlier, old, own.bytes_of({probe, probe + 1}));
      if (units.empty()) continue;
      const auto around = [](double apart) { return std::abs(apart - std::round(apart)); };
      furthest = std::max({furthest, part(units.size() - 1, earlier) / 2, around(part(units.begin, earlier) - part(probe, later)),
                           around(part(units.end, earlier) - part(probe + 1, later))});
    }
    return furthest;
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
    for (std::size_t number = launches_.size(); number-- > 0;) {
      const WaitingLaunch& earlier = launches_[number];
      for (const Footprint& old : earlier.stage.footprints) {
        for (const Footprint& own : option.stage.footprints) {
          if (own.array != old.array || is_settled[own.array] || (own.is_write | old.is_write) == 0) continue;
          const double apart = distance(earlier.stage, old, option.stage, own, limit);
          if (apart == 0 || earlier.lag + apart <= limit) {
            option.lag = std::max(option.lag, earlier.lag + apart);
          } else if (!std::exchange(option.is_far[number], true)) {
            option.far_bytes += static_cast<double>(blocks_[own.array].bytes) * (apart > limit ? 2 : 1);
          }
        }
      }
      for (const Footprint& old : earlier.stage.footprints)
        is_settled[old.array] = is_settled[old.array] || (old.is_write != 0 && earlier.stage.cut.way != Cut::Way::none);
    }
    return option;
  }

  /// Takes the cut that leaves least in memory, and runs what is too far from it. Returns false if there is none.
  bool choose_cut(WaitingLaunch& next, const Launch& whole, const Call& call) {
    const NestTraits& traits = next.family->selector.traits();
    const FlatNest& nest = traits.nest;
    const bool is_small = nest.cell_count(call.arguments) <= tunings_.cpu_task / 2 && !traits.has_loops &&
                          (nest.as<MapPattern>() != nullptr || nest.as<UpdatePattern>() != nullptr || nest.as<FoldPattern>() != nullptr);
    std::optional<Option> best;
    for (const Cut& cut : {whole.cuts.front(), whole.cuts.back(), Cut()}) {
      const bool is_offered = cut.way != Cut::Way::none ? cut.units >= 4 * cut.grain : is_small;
      if (!is_offered || whole.blocks == 0 || !next.step->table.empty() || (best && best->far_bytes == 0)) continue;
      Option option = assess(stage_of(next, cut, call));
      if (!best || option.far_bytes < best->far_bytes) best = std::move(option);
    }
    if (!best) return false;
    run_needed(best->is_far);
    if (best->far_bytes != 0) best = assess(std::move(best->stage));
    next.stage = std::move(best->stage);
    next.lag = best->lag;
    return true;
  }

  /// Runs the marked launches, and every earlier one that they need.
  void run_needed(SmallVector<bool> is_needed) {
    if (!is_needed.contains(true)) return;
    SmallVector<bool> is_read(blocks_.size());
    SmallVector<bool> is_written(blocks_.size());
    for (std::size_t number = launches_.size(); number-- > 0;) {
      const WaitingLaunch& launch = launches_[number];
      const std::size_t inputs = launch.input_count();
      for (std::size_t k = 0; k != launch.arrays.size(); ++k) {
        const Id block = launch.arrays[k].block;
        is_needed[number] = is_needed[number] || is_written[block] || (k >= inputs && is_read[block]);
      }
      for (std::size_t k = 0; is_needed[number] && k != launch.arrays.size(); ++k)
        (k < inputs ? is_read : is_written)[launch.arrays[k].block] = true;
    }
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
      for (Footprint& footprint : launch.stage.footprints) footprint.array = static_cast<Id>(numbers.index_of(footprint.array));
    }
    group.lengths.resize(numbers.size());
    if (group.launches.size() > 1) plan(group, numbers);
    for (std::size_t k = 0; k != numbers.size(); ++k) {
      if (group.lengths[k] == 0) give_address(blocks_[numbers[k]]);
      group.blocks.push_back(blocks_[numbers[k]].memory);
    }
    run(group);
    group.blocks.clear();
    drop_unused();
  }

  /// Whether a kernel may load the first element of an input for a lane or a piece that has no use for it.
  bool reads_first_element(const WaitingLaunch& launch, std::size_t input) {
    if (!strays_.contains(launch.member)) {
      Ids& inputs = strays_[launch.member];
      const Graph& graph = launch.family->selector.traits().nest.graph;
      for (Id id = 0; id != graph.size(); ++id) {
        if (launch.member->variant.findings.has(id, Findings::spans_piece)) inputs.push_back(LoadView(graph[id]).input);
      }
      const Kernel kernel = Widener(launch.family->selector.build(launch.member->variant)).run(tunings_.cpu_vector_bytes).kernel;
      for (const Instruction& one : kernel.code) {
        if (one.code != Code::gather || kernel.memories[one.attribute].space != Space::global) continue;
        const Parameter& array = kernel.parameters[static_cast<std::size_t>(kernel.memories[one.attribute].size)];
        if (array.role == Role::input) inputs.push_back(array.index);
      }
    }
    return strays_.at(launch.member).contains(static_cast<Id>(input));
  }

  /// A block goes in windows if the group alone fills and reads it.
  void find_temporaries(StageGroup& group, const Ids& numbers) {
    for (std::size_t k = 0; k != numbers.size(); ++k) {
      const Block& block = blocks_[numbers[k]];
      group.lengths[k] = !block.is_placed && block.users == 0 && block.memory.use_count() == 1 ? block.bytes : 0;
    }
    for (const WaitingLaunch& launch : group.launches) {
      Ids written;
      for (const Footprint& own : launch.stage.footprints) {
        if (own.is_write == 0 || launch.stage.cut.way == Cut::Way::none) continue;
        if (!own.is_disjoint() || written.contains(own.array)) group.lengths[own.array] = 0;
        written.push_back(own.array);
      }
      for (std::size_t k = 0; k != launch.input_count(); ++k) {
        std::int64_t& length = group.lengths[launch.arrays[k].block];
        if (length != 0 && reads_first_element(launch, k)) length = 0;
      }
    }
  }

  /// Gives the group a script, if that moves fewer bytes.
  void plan(StageGroup& group, const Ids& numbers) {
    SmallVector<Stage> stages;
    SmallVector<Span> read(numbers.size());
    SmallVector<Span> written(numbers.size());
    double alone = 0, heaviest = 1, lag = 0, grain = 0;
    for (const WaitingLaunch& launch : group.launches) {
      const Stage& stage = stages.push_back(launch.stage);
      SmallVector<Span> own(2 * numbers.size());
      for (const Footprint& footprint : stage.footprints) {
        const Span bytes = footprint.bytes_of({0, stage.units()}).within({0, blocks_[numbers[footprint.array]].bytes});
        Span& all = (footprint.is_write != 0 ? written : read)[footprint.array];
        if (footprint.is_write != 0 || written[footprint.array].empty()) all = all.hull(bytes);
        own[2 * footprint.array + footprint.is_write] = own[2 * footprint.array + footprint.is_write].hull(bytes);
      }
      double moved = 0;
      for (const Span& bytes : own) moved += static_cast<double>(bytes.size());
      if (stage.cut.way == Cut::Way::none) continue;
      alone += moved;
      heaviest = std::max(heaviest, moved);
      lag = std::max(lag, launch.lag);
      grain = std::max(grain, static_cast<double>(stage.cut.grain) / static_cast<double>(stage.units()));
      group.shares_calls = group.shares_calls || stage.cut.way == Cut::Way::terms;
    }
    double together = 0;
    for (std::size_t k = 0; k != numbers.size(); ++k) together += static_cast<double>(read[k].size() + written[k].size());
    if (together < 2.0 * tunings_.cpu_staged_bytes * threads_ || alone - together < tunings_.cpu_staged_bytes ||
        !group.launches.all([this](const WaitingLaunch& launch) { return has_parts(launch); }))
      return;
    find_temporaries(group, numbers);
    for (std::size_t k = 0; k != numbers.size(); ++k) together -= group.lengths[k] != 0 ? static_cast<double>(written[k].size()) : 0;
    group.saved_bytes = alone - together;

    group.shares_calls = group.shares_calls || grain * threads_ > 0.25;
    const double step = std::max(grain, tunings_.cpu_band_bytes / heaviest) * (group.shares_calls ? std::min(threads_, 8) : 1);
    // More tasks than threads even out their speeds, where the gaps between them are narrow.
    const int each = static_cast<int>(std::clamp(1 / (16 * threads_ * (lag + step)), 1.0, 4.0));
    const int tasks = group.shares_calls ? 1 : std::max(threads_ * each, 2);
    group.script = &script_for(stages, group.lengths, tasks, step);
  }

  const StageScript& script_for(const SmallVector<Stage>& stages, const SmallVector<std::int64_t>& lengths, int tasks, double step) {
    Key key{to_bits(tasks), to_bits(step)};
    for (const std::int64_t length : lengths) key.push_back(to_bits(length));
    for (const Stage& stage : stages) {
      key.append(Key{pair_key(static_cast<Id>(stage.cut.way), static_cast<Id>(stage.footprints.size())), to_bits(stage.units()),
                     to_bits(stage.cut.period), to_bits(stage.cut.grain), to_bits(stage.place)});
      for (const Footprint& footprint : stage.footprints)
        key.append(std::bit_cast<std::array<Bits, sizeof(Footprint) / sizeof(Bits)>>(footprint));
    }
    if (!scripts_.contains(key)) {
      if (scripts_.size() == most_scripts) scripts_ = {};
      StageScript script = Windowing::run(stages, Wavefront::order(stages, lengths.size(), tasks, step), lengths, tunings_.cpu_band_bytes);
      scripts_[key] = std::move(script);
    }
    return scripts_.at(key);
  }

  Tunings tunings_;
  int threads_;
  SmallVector<WaitingLaunch> launches_;
  SmallVector<Block> blocks_;
  KeyMap<Footprints> footprints_;  // by variant, cut and arguments
  KeyMap<Ids> strays_;             // by variant
  KeyMap<StageScript> scripts_;
};

}  // namespace weft::inline WEFT_ABI::detail
