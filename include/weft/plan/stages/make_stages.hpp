// The pass that computes producers in their consumer's tile, wherever that saves more bytes than it repeats work. Each
// Tiling offers one shape of tile, and a consumer takes the one with the best Balance.
//
// It needs steps with no releases yet. A producer moves down to its consumer, so it guarantees that nothing between the
// two reads what the producer stores.
#pragma once

#include "weft/plan/stages/tiling.hpp"

namespace weft::inline WEFT_ABI::detail {

class StageMaker {
 public:
  StageMaker(Plan& plan, const SmallVector<std::shared_ptr<Tiling>>& tilings)
      : plan_(plan), tilings_(tilings), readers_(count_readers(plan)), host_read_(plan.slots_of_all(plan.host_reads)) {}

  void run(Block& block) {
    block_ = &block;
    offers_.clear();
    while (offers_.size() != block.size()) offers_.push_back(best_offer(offers_.size()));
    SmallVector<bool> absorbed(block.size());
    for (std::size_t last = block.size(); last-- > 0;) {
      Offer& offer = offers_[last];
      // A producer is left to another shape of tile, if it gains more as the consumer of that.
      const auto is_taken = [&](Id number) {
        return absorbed[number] || (offers_[number].tiling != offer.tiling && offers_[number].gain > offer.gain);
      };
      if (offer.tiling == nullptr || offer.numbers.any(is_taken)) continue;
      for (const Id number : offer.numbers) absorbed[number] = number != last;
      block[last] = std::move(offer.step.front());
    }
    drop_absorbed(block, absorbed);
  }

 private:
  struct Offer {
    const Tiling* tiling = nullptr;  // It is null if there is no offer.
    Ids numbers = {};                // of the steps that become stages
    Block step = {};                 // the one that takes their place
    double gain = 0;                 // with that of the tiles which are left to the earlier producers
  };

  struct Gathered {
    TilePlan tile;
    Ids numbers = {};
    SmallVector<Slots> cell_reads = {};  // by stage
  };

  Offer best_offer(std::size_t last) {
    Offer best;
    const KernelStep* const consumer = plain_kernel((*block_)[last]);
    for (const std::shared_ptr<Tiling>& tiling : tilings_) {
      const std::size_t placements = consumer != nullptr ? tiling->placements(*consumer) : 0;
      for (std::size_t placement = 0; placement != placements; ++placement)
        improve(best, *tiling, gather(*tiling, placement, last));
    }
    return best;
  }

  /// Each further producer widens a halo, so a chain may be better cut into several tiles.
  void improve(Offer& best, Tiling& tiling, Gathered all) {
    for (double earlier_gain = 0; all.numbers.size() > 1;) {
      const double saved_bytes = choose_stored(all);
      if (std::optional<Tiling::Merged> merged = tiling.merge(all.tile)) {
        const Balance balance{saved_bytes, merged->repeated_additions};
        const AlternativesStep* const either = merged->step.as<AlternativesStep>();
        parts_of(either != nullptr ? either->merged.front() : merged->step).kernel->balance = balance;
        if (balance.pays() && (best.tiling == nullptr || balance.gain() + earlier_gain > best.gain)) {
          best = {&tiling, all.numbers, {}, balance.gain() + earlier_gain};
          best.step.push_back(std::move(merged->step));
        }
        if (balance.repeated_additions == 0) return;
      }
      earlier_gain = offers_[all.numbers.front()].gain;
      all.numbers.erase(0), all.tile.stages.erase(0), all.cell_reads.erase(0);
    }
  }

  /// Finds the steps that step `last` can have as stages, and which can wait for it.
  Gathered gather(Tiling& tiling, std::size_t placement, std::size_t last) {
    Gathered all{{placement, {}, {}}};
    KeyMap<Grain> read;  // by slot, how the later steps read it
    Slots overwritten;   // A step that read one of these after its update would have it copied.
    for (std::size_t number = last + 1; number-- > 0 && last - number < Tunings::merged_distance;) {
      const Step& step = (*block_)[number];
      if (step.as<CheckStep>() != nullptr) continue;
      const KernelStep* const kernel = step.as<KernelStep>();
      if (kernel == nullptr || (number != last && all.numbers.empty())) break;
      if (kernel->purpose == KernelStep::Purpose::defaults && kernel->is_view()) overwritten.append(kernel->inputs);
      const Grain wanted = number == last ? Grain::unread : wanted_grain(*kernel, read);
      std::optional<TileStage> stage;
      const auto is_overwritten = [&](Slot slot) { return overwritten.contains(slot); };
      if (plain_kernel(step) != nullptr && wanted != Grain::far && !kernel->inputs.any(is_overwritten))
        stage = tiling.admit(all.tile, *kernel, wanted);
      const SmallVector<Read> reads = stage ? reads_of(tiling, all.tile, *stage) : SmallVector<Read>();
      Slots cell_reads;
      for (const auto& [slot, grain] : reads) {
        if (grain == Grain::cell && !cell_reads.contains(slot)) cell_reads.push_back(slot);
      }
      // A step that feeds no stage still saves a load, if it shares one.
      const auto is_shared = [&](Slot slot) {
        return all.cell_reads.any([slot](const Slots& others) { return others.contains(slot); });
      };
      if (stage && (number == last || wanted != Grain::unread || cell_reads.any(is_shared))) {
        all.tile.stages.insert(0, std::move(*stage));
        all.numbers.insert(0, static_cast<Id>(number));
        all.cell_reads.insert(0, std::move(cell_reads));
        for (const auto& [slot, grain] : reads) join(read[slot], grain);
      } else {
        for (const Slot slot : kernel->inputs) read[slot] = Grain::far;
      }
    }
    return all;
  }

  struct Read {
    Slot slot;
    Grain grain;
  };

  static SmallVector<Read> reads_of(Tiling& tiling, const TilePlan& tile, const TileStage& stage) {
    SmallVector<Read> reads;
    for (Id id = 0; id != stage.nest->graph.size(); ++id) {
      if (stage.nest->graph[id].op != Op::load) continue;
      const LoadView load(stage.nest->graph[id]);
      reads.push_back({static_cast<Slot>(load.input), tiling.grain_of(tile, stage, load)});
    }
    return reads;
  }

  static void join(Grain& known, Grain more) { known = known == Grain::unread || known == more ? more : Grain::far; }

  [[nodiscard]] Grain wanted_grain(const KernelStep& step, const KeyMap<Grain>& read) const {
    Grain grain = Grain::unread;
    for (const Output& output : step.outputs) {
      if (host_read_.contains(output.slot)) return Grain::far;
      if (const Grain* const found = read.find(output.slot)) join(grain, *found);
    }
    return grain;
  }

  /// Notes which outputs the tile must store, and gives the bytes that it saves for each cell.
  double choose_stored(Gathered& all) const {
    KeyMap<Id> reads;  // by slot, how many of the stages read it
    for (const TileStage& stage : all.tile.stages) {
      for (const Slot slot : stage.step->inputs) ++reads[slot];
    }
    all.tile.stored = {};
    KeySet on_chip;
    int saved = 0;
    for (std::size_t k = 0; k != all.numbers.size(); ++k) {
      for (const Slot slot : all.cell_reads[k]) saved += on_chip.insert(slot).is_new ? 0 : bytes_in(slot);
      for (const Slot slot : all.tile.stages[k].step->output_slots()) {
        const bool is_stored = k + 1 == all.numbers.size() || readers_[slot] != reads[slot];
        if (is_stored) all.tile.stored.insert(slot);
        saved += !is_stored && all.tile.stages[k].grain == Grain::cell ? bytes_in(slot) : 0;
        on_chip.insert(slot);
      }
    }
    return saved;
  }

  [[nodiscard]] int bytes_in(Slot slot) const { return size_of(plan_.slots[slot].type); }

  Plan& plan_;
  const SmallVector<std::shared_ptr<Tiling>>& tilings_;
  IndexedVector<Slot, Id> readers_;
  KeySet host_read_;
  Block* block_ = nullptr;
  SmallVector<Offer> offers_;  // by step of the block, as a consumer
};

inline void make_stages(Plan& plan, const SmallVector<std::shared_ptr<Tiling>>& tilings) {
  StageMaker maker(plan, tilings);
  for_each_block(plan.steps, [&](Block& block) { maker.run(block); });
}

}  // namespace weft::inline WEFT_ABI::detail
