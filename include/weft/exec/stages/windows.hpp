// Holds the temporary arrays of some stages in windows, which slide along with each task.
//
// A kernel is given the address that the whole array would have for its window to be the right part, so it is the same
// kernel as ever. What one task writes and a later round reads goes through a small store of its own.
#pragma once

#include "weft/exec/stages/wavefront.hpp"

namespace weft::inline WEFT_ABI::detail {

/// One thing that a task does. All places are in bytes.
struct StageAction {
  enum class Kind : std::uint8_t {
    call,   // `number` is the stage, and `span` its units.
    slide,  // `number` is a block. Its first byte comes to be at `to` in the room, and takes the bytes `span` along.
    fill,   // Those bytes of the block come from `to` in the store.
    spill,  // They go there.
  };
  Kind kind;
  Id number;
  Span span;
  std::int64_t to = 0;
};

struct StageScript {
  struct Task {
    SmallVector<StageAction> actions;
    std::int64_t room = 0;  // for its windows
  };

  SmallVector<SmallVector<Task>> rounds;
  std::int64_t store = 0;
  SmallVector<std::int64_t> window_bytes;  // by block: the most that a task of the first round takes
};

class Windowing {
 public:
  /// `lengths` has the bytes of each block that is to be held in windows, and 0 for any other.
  static StageScript run(const SmallVector<Stage>& stages, const SmallVector<StageRound>& rounds,
                         const SmallVector<std::int64_t>& lengths, std::int64_t roomy_bytes) {
    Windowing windowing(stages, lengths, roomy_bytes);
    windowing.find_handed_on(rounds);
    StageScript& script = windowing.script_;
    script.window_bytes.resize(lengths.size());
    for (std::size_t round = 0; round != rounds.size(); ++round) {
      script.rounds.push_back({});
      for (const StageTask& task : rounds[round]) script.rounds.back().push_back(windowing.lay_out(task, round));
    }
    return std::move(script);
  }

 private:
  static constexpr std::int64_t line = 64;

  struct Use {
    SpanSet touched, written;
  };

  Windowing(const SmallVector<Stage>& stages, const SmallVector<std::int64_t>& lengths, std::int64_t roomy_bytes)
      : stages_(stages), lengths_(lengths), roomy_bytes_(roomy_bytes), stored_(lengths.size()) {}

  /// Calls `visit` with each block in a window that a part touches, and how.
  void for_each_use(const StagePart& part, FunctionRef<void(Id, const Use&)> visit) const {
    const Footprints& all = stages_[part.stage].footprints;
    Ids seen;
    for (const StageFootprint& first : all) {
      if (lengths_[first.array] == 0 || seen.contains(first.array)) continue;
      Use use;
      for (const StageFootprint& own : all) {
        const Span bytes =
            own.array == first.array ? own.bytes_of(part.units).within({0, lengths_[own.array]}) : Span();
        use.touched.add(bytes);
        if (own.is_write != 0) use.written.add(bytes);
      }
      visit(seen.push_back(first.array), use);
    }
  }

  void find_handed_on(const SmallVector<StageRound>& rounds) {
    SmallVector<SpanSet> later(lengths_.size());
    spilled_.resize(rounds.size());
    for (std::size_t round = rounds.size(); round-- > 0;) {
      SmallVector<Use> uses(lengths_.size());
      for (const StageTask& task : rounds[round]) {
        for (const StagePart& part : task) {
          for_each_use(part, [&](Id block, const Use& use) {
            uses[block].touched.add(use.touched), uses[block].written.add(use.written);
          });
        }
      }
      for (Id block = 0; block != lengths_.size(); ++block) {
        stored_[block].add(spilled_[round].push_back(uses[block].written.within(later[block])));
        later[block].add(uses[block].touched);
      }
    }
    for (const SpanSet& spans : stored_)
      store_starts_.push_back(std::exchange(script_.store, script_.store + spans.size()));
  }

  void add_copies(StageAction::Kind kind, Id block, const SpanSet& bytes, StageScript::Task& task) const {
    for (const Span& span : bytes) {
      const std::int64_t before = stored_[block].within(SpanSet::of({0, span.begin})).size();
      task.actions.push_back({kind, block, span, store_starts_[block] + before});
    }
  }

  struct Window {
    SmallVector<Span> live;  // at each of the task's uses: from the first byte still to be used to the last so far
    std::int64_t place = 0, capacity = 0;
    std::int64_t origin = -1;  // the byte of the block that is first in the window
    std::size_t next = 0;
    SpanSet unfetched;
  };

  StageScript::Task lay_out(const StageTask& parts, std::size_t round) {
    StageScript::Task task;
    SmallVector<Window> windows(lengths_.size());
    for (const StagePart& part : parts) {
      for_each_use(part, [&](Id block, const Use& use) {
        if (!use.touched.empty()) windows[block].live.push_back(use.touched.hull());
      });
    }
    for (Id block = 0; block != windows.size(); ++block) {
      Window& window = windows[block];
      SmallVector<Span>& live = window.live;
      if (live.empty()) continue;
      for (std::size_t k = 1; k != live.size(); ++k) live[k].end = std::max(live[k].end, live[k - 1].end);
      for (std::size_t k = live.size() - 1; k-- > 0;) live[k].begin = std::min(live[k].begin, live[k + 1].begin);
      for (const Span& span : live) window.capacity = std::max(window.capacity, span.size());
      // What outlasts a sweep is moved by each slide, and with room to spare there are fewer of those.
      std::int64_t halo = 0;
      for (std::size_t k = 1; k != live.size(); ++k)
        halo = std::max(halo, live[k].begin > live[k - 1].begin ? live[k - 1].end - live[k].begin : 0);
      window.capacity = ceil_div(window.capacity + std::min(4 * halo, roomy_bytes_), line) * line + line;
      window.place = std::exchange(task.room, task.room + window.capacity);
      for (std::size_t earlier = 0; earlier != round; ++earlier) window.unfetched.add(spilled_[earlier][block]);
      if (round == 0) script_.window_bytes[block] = std::max(script_.window_bytes[block], window.capacity);
    }
    for (const StagePart& part : parts) {
      for_each_use(part, [&](Id block, const Use& use) {
        if (use.touched.empty()) return;
        Window& window = windows[block];
        const Span live = window.live[window.next];
        if (window.origin < 0 || live.end > window.origin + window.capacity) {
          const Span kept = window.next == 0 ? Span() : Span{live.begin, window.live[window.next - 1].end};
          window.origin = live.begin / line * line;
          task.actions.push_back({StageAction::Kind::slide, block, kept, window.place - window.origin});
        }
        ++window.next;
        add_copies(StageAction::Kind::fill, block, use.touched.within(window.unfetched), task);
        window.unfetched.remove(use.touched);
      });
      task.actions.push_back({StageAction::Kind::call, part.stage, part.units});
      for_each_use(part, [&](Id block, const Use& use) {
        add_copies(StageAction::Kind::spill, block, use.written.within(spilled_[round][block]), task);
      });
    }
    return task;
  }

  const SmallVector<Stage>& stages_;
  const SmallVector<std::int64_t>& lengths_;
  std::int64_t roomy_bytes_;
  SmallVector<SmallVector<SpanSet>> spilled_;  // by round and block
  SmallVector<SpanSet> stored_;                // by block
  SmallVector<std::int64_t> store_starts_;
  StageScript script_;
};

}  // namespace weft::inline WEFT_ABI::detail
