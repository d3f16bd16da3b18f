// Launches that run together, and the one cost that says whether they do so as stages: the bytes that they would move
// one after another, against those that they move when what they pass each other stays in cache. Stages repeat no work.
#pragma once

#include "weft/exec/host_values.hpp"
#include "weft/exec/kernel_family.hpp"
#include "weft/exec/stages/windows.hpp"
#include "weft/kernel/vector/widen.hpp"
#include "weft/plan/steps.hpp"
#include "weft/runtime/allocation.hpp"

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
  bool is_large = false;
  std::int64_t plane = 0, planes = 1;  // It may be just one of so many equal runs of a map's rows.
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

class GroupPlanner {
 public:
  struct BlockUse {
    std::int64_t bytes;
    bool is_temporary;  // It has no address yet, and nothing outside the group needs it.
  };

  GroupPlanner(const Tunings& tunings, int threads) : tunings_(tunings), threads_(threads) {}

  /// Gives the group a script, if that moves fewer bytes.
  void plan(StageGroup& group, const SmallVector<BlockUse>& blocks) {
    SmallVector<Stage> stages;
    SmallVector<Span> read(blocks.size());
    SmallVector<Span> written(blocks.size());
    double alone = 0, heaviest = 1, lag = 0, grain = 0;
    for (const WaitingLaunch& launch : group.launches) {
      const Stage& stage = stages.push_back(launch.stage);
      SmallVector<Span> own(2 * blocks.size());
      for (const StageFootprint& footprint : stage.footprints) {
        const Span bytes = footprint.bytes_of({0, stage.units()}).within({0, blocks[footprint.array].bytes});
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
    for (std::size_t k = 0; k != blocks.size(); ++k)
      together += static_cast<double>(read[k].size() + written[k].size());
    // What fits the last cache gains too little to pay for the ordering.
    if (together < tunings_.cpu_cached_bytes || alone - together < together / 8) return;
    find_temporaries(group, blocks);
    for (std::size_t k = 0; k != blocks.size(); ++k)
      together -= group.lengths[k] != 0 ? static_cast<double>(written[k].size()) : 0;
    group.saved_bytes = alone - together;

    group.shares_calls = group.shares_calls || grain * threads_ > 0.25;
    const double step =
        std::max(grain, tunings_.cpu_band_bytes / heaviest) * (group.shares_calls ? std::clamp(threads_ / 2, 1, 8) : 1);
    // More tasks than threads even out their speeds, where the gaps between them are narrow.
    const int each = static_cast<int>(std::clamp(1 / (16 * threads_ * (lag + step)), 1.0, 4.0));
    const int tasks = group.shares_calls ? 1 : std::max(threads_ * each, 2);
    group.script = &script_for(stages, group.lengths, tasks, step);
  }

 private:
  static constexpr std::size_t most_scripts = 16;

  /// Whether a kernel may load the first element of an input for a lane or a piece that has no use for it.
  bool reads_first_element(const WaitingLaunch& launch, std::size_t input) {
    if (!strays_.contains(launch.member)) {
      Ids& inputs = strays_[launch.member];
      const Graph& graph = launch.family->selector.traits().nest.graph;
      for (Id id = 0; id != graph.size(); ++id) {
        if (launch.member->variant.findings.has(id, Findings::spans_piece)) inputs.push_back(LoadView(graph[id]).input);
      }
      const Kernel kernel =
          Widener(launch.family->selector.build(launch.member->variant)).run(tunings_.cpu_vector_bytes).kernel;
      for (const Instruction& one : kernel.code) {
        if (one.code != Code::gather || kernel.memories[one.attribute].space != Space::global) continue;
        const Parameter& array = kernel.parameters[static_cast<std::size_t>(kernel.memories[one.attribute].size)];
        if (array.role == Role::input) inputs.push_back(array.index);
      }
    }
    return strays_.at(launch.member).contains(static_cast<Id>(input));
  }

  /// A block goes in windows if the group alone fills and reads it.
  void find_temporaries(StageGroup& group, const SmallVector<BlockUse>& blocks) {
    for (std::size_t k = 0; k != blocks.size(); ++k) group.lengths[k] = blocks[k].is_temporary ? blocks[k].bytes : 0;
    for (const WaitingLaunch& launch : group.launches) {
      Ids written;
      for (const StageFootprint& own : launch.stage.footprints) {
        if (own.is_write == 0 || launch.stage.cut.way == Cut::Way::none) continue;
        if (launch.planes != 1 || !own.is_disjoint() || written.contains(own.array)) group.lengths[own.array] = 0;
        written.push_back(own.array);
      }
      for (std::size_t k = 0; k != launch.input_count(); ++k) {
        std::int64_t& length = group.lengths[launch.arrays[k].block];
        if (length != 0 && reads_first_element(launch, k)) length = 0;
      }
    }
  }

  const StageScript& script_for(const SmallVector<Stage>& stages, const SmallVector<std::int64_t>& lengths, int tasks,
                                double step) {
    Key key{to_bits(tasks), to_bits(step)};
    for (const std::int64_t length : lengths) key.push_back(to_bits(length));
    for (const Stage& stage : stages) {
      key.append(Key{pair_key(static_cast<Id>(stage.cut.way), static_cast<Id>(stage.footprints.size())),
                     to_bits(stage.units()), to_bits(stage.cut.period), to_bits(stage.cut.grain),
                     to_bits(stage.place)});
      for (const StageFootprint& footprint : stage.footprints)
        key.append(std::bit_cast<std::array<Bits, sizeof(StageFootprint) / sizeof(Bits)>>(footprint));
    }
    if (!scripts_.contains(key)) {
      if (scripts_.size() == most_scripts) scripts_ = {};
      StageScript script = Windowing::run(stages, Wavefront::order(stages, lengths.size(), tasks, step), lengths,
                                          tunings_.cpu_band_bytes);
      scripts_[key] = std::move(script);
    }
    return scripts_.at(key);
  }

  const Tunings& tunings_;
  int threads_;
  KeyMap<Ids> strays_;  // by variant
  KeyMap<StageScript> scripts_;
};

}  // namespace weft::inline WEFT_ABI::detail
