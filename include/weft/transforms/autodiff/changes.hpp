// Finds how an iteration of a loop makes the next value of an array from the last, if it does so only by updates.
#pragma once

#include "weft/transforms/autodiff/footprint.hpp"

namespace weft::inline WEFT_ABI::detail {

/// One step of an iteration: an update, or a branch or a loop of such steps.
struct Change {
  Id before, after;  // arrays
  std::size_t earlier_footprints;
  SmallVector<Footprint> footprints = {};
  /// The array of an inner loop, once for each spare that it can be lent. A loop that is the whole change gets its own,
  /// and those of the loops within it. One that is a whole side gets only its own: it may also run when the other side
  /// is taken, and its last value is then not `after`.
  SmallVector<FieldSlot> loops = {};
};

class Changes {
 public:
  Changes(Replica& replica, const LoopView& loop, Id which)
      : graph_(replica.graph), array_{loop.state, which, replica.items(loop.initial), {}} {
    SmallVector<Step> steps;
    if (!steps_of_loop(loop, which, steps)) return;
    for (std::size_t footprints = 0; !steps.empty(); steps.pop_back()) {
      const Step& step = steps.back();
      Change& change = changes_.push_back({step.before, step.after, footprints, {}, step.loops});
      for (const Id update : step.updates) {
        if (change.footprints.push_back({replica, array_, update, update == step.after}).is_promising()) continue;
        changes_.clear();
        return;
      }
      footprints += step.updates.size();
    }
  }

  // The footprints point to a member.
  Changes(const Changes&) = delete;
  Changes& operator=(const Changes&) = delete;
  ~Changes() = default;

  /// In the order in which they are made. There are none unless each may be much smaller than the array.
  [[nodiscard]] const SmallVector<Change>& all() const { return changes_; }

  /// Whether an array of a multi-result operation or a state is a version of this one, and so has its extents.
  [[nodiscard]] bool passes_through(Id holder, Id which) const {
    return !changes_.empty() && array_.versions.contains(pair_key(holder, which));
  }

 private:
  struct Step {
    Id before, after;
    Ids updates = {};
    SmallVector<FieldSlot> loops = {};
  };

  /// It is equal for the nodes of one array, and greater for an array that is made from another.
  [[nodiscard]] std::uint64_t order_of(Id array) const {
    if (graph_[array].op != Op::result) return pair_key(array, 0);
    return pair_key(ResultView(graph_[array]).producer, ResultView(graph_[array]).which);
  }

  /// Adds the step that makes `array`, and moves that to the version before it. It is false if there is no such step.
  bool step_back(Id& array, SmallVector<Step>& steps) {
    const GraphNode& node = graph_[array];
    Step step{no_id, array};
    if (node.op == Op::update && graph_[UpdateView(node).input].op == Op::generate) {
      step = {UpdateView(node).old_array, array, {array}};
    } else if (node.op != Op::result || !through_control(ResultView(node), step)) {
      return false;
    }
    array = steps.push_back(std::move(step)).before;
    return true;
  }

  bool through_control(const ResultView& result, Step& step) {
    const GraphNode& producer = graph_[result.producer];
    array_.versions.insert(pair_key(result.producer, result.which));
    SmallVector<Step> paths[2];
    const bool is_loop = producer.op == Op::repeat && !is_gradient_rule(producer);
    if (is_loop) {
      const LoopView loop(producer);
      array_.versions.insert(pair_key(loop.state, result.which));
      if (!steps_of_loop(loop, result.which, paths[0])) return false;
      step.before = graph_.items(loop.initial)[result.which];
      step.loops.push_back({result.producer, result.which, 0});
    } else if (producer.op == Op::branch) {
      Id ends[2]{graph_.items(ChoiceView(producer).if_true)[result.which],
                 graph_.items(ChoiceView(producer).if_false)[result.which]};
      while (order_of(ends[0]) != order_of(ends[1])) {
        const std::size_t later = order_of(ends[0]) < order_of(ends[1]) ? 1 : 0;
        if (!step_back(ends[later], paths[later])) return false;
      }
      step.before = ends[0];
    }
    for (const SmallVector<Step>& path : paths) {
      for (const Step& inner : path) {
        step.updates.append(inner.updates);
        for (const FieldSlot& loop : inner.loops) {
          const auto is_same = [&](const FieldSlot& other) { return other.key() == loop.key(); };
          if (is_loop || (path.size() == 1 && !step.loops.any(is_same)))
            step.loops.push_back(is_loop ? step.loops.front() : loop);
        }
      }
    }
    return step.before != no_id;
  }

  /// Adds the steps of an iteration, the last one first.
  bool steps_of_loop(const LoopView& loop, Id which, SmallVector<Step>& steps) {
    for (Id array = graph_.items(loop.next)[which]; order_of(array) != pair_key(loop.state, which);) {
      if (!step_back(array, steps)) return false;
    }
    return true;
  }

  const Graph& graph_;
  ChangedArray array_;
  SmallVector<Change> changes_;
};

}  // namespace weft::inline WEFT_ABI::detail
