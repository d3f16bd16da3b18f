// From a program to its plan: the pipeline of passes, and the ordering of their kernels into blocks.
#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "weft/plan/fusion.hpp"
#include "weft/plan/liveness.hpp"
#include "weft/plan/merge_maps.hpp"
#include "weft/plan/merge_rounds.hpp"
#include "weft/plan/merge_rows.hpp"

namespace weft::inline WEFT_ABI::detail {

class Planner {
 public:
  Planner(Plan& plan, const Options& options)
      : plan_(plan),
        graph_(plan.program.graph),
        nodes_(graph_.size()),
        costs_(graph_),
        placement_(graph_, plan.program.results, Level::array),
        grouping_(plan.program, costs_, placement_, options) {}

  void run() {
    items_.resize(placement_.scopes().size());
    for (Id id = 0; id != nodes_; ++id) {
      if (is_collective(graph_[id].op) && grouping_[id].stage >= 0) {
        register_collective(id);
      } else if (grouping_.shapes().relies_on(id)) {
        add_item({std::numeric_limits<int>::max(), Item::check, id}, id);
      }
    }
    for (Id group = 0; group != grouping_.groups().size(); ++group)
      add_item({grouping_.groups()[group].stage, Item::kernel, group}, grouping_.groups()[group].leader);
    plan_.steps = make_block(0);
    plan_.decisions.assign(grouping_.decisions().rbegin(), grouping_.decisions().rend());
  }

 private:
  struct Item {
    enum Kind : std::uint8_t { check, kernel, control };
    int stage;
    Kind kind;
    Id id;  // a node, or a group
  };

  void add_item(Item item, Id node) {
    for (const Id scope : placement_.homes(node)) items_[scope].push_back(item);
  }

  Id new_slots(const Fields& fields) {
    plan_.slot_types.insert(plan_.slot_types.end(), fields.begin(), fields.end());
    return static_cast<Id>(plan_.slot_types.size() - fields.size());
  }

  /// The first slot of one array of a bundle or a state.
  Id bundle_slots(Id bundle, Id which, const Fields& fields) {
    const auto [entry, added] = bundle_slots_.try_emplace(pair_key(holder_of(graph_, bundle), which));
    if (added) entry->second = new_slots(fields);
    return entry->second;
  }

  void register_collective(Id id) {
    const GraphNode& node = graph_[id];
    const Grouping::Entry& entry = grouping_[id];
    if (entry.host_read) plan_.host_reads.push_back(id);
    if (node.op == Op::source) plan_.sources.push_back(id);
    if (node.op == Op::filter) {
      const Fields& flagged = graph_[node.operands[0]].fields;
      plan_.first_slots[id] = bundle_slots(id, 0, Fields(flagged.begin(), flagged.end() - 1));
    } else if (is_bundle(node.op)) {
      add_item({entry.stage, Item::control, id}, id);
    } else if (node.op == Op::result) {
      plan_.first_slots[id] = bundle_slots(node.operands[slot::input], node.attribute, node.fields);
    } else {
      if (!entry.inlined) plan_.first_slots[id] = new_slots(node.fields);
      // What the host can check with no results from the device, it checks before anything is launched.
      const bool waits =
          graph_[node.operands[slot::shape]].reaches_arrays || graph_[node.operands[slot::checks]].reaches_arrays;
      if (node.op != Op::source && needs_check(id))
        add_item({waits ? entry.stage : std::numeric_limits<int>::max(), Item::check, id}, id);
    }
  }

  /// An array that only passes on the shape of another has nothing of its own to check.
  [[nodiscard]] bool needs_check(Id array) const {
    const GraphNode& node = graph_[array];
    if (!graph_.list(array, slot::checks).empty() || node.op != Op::generate) return true;
    for (const Id id : costs_.body(std::span(node.operands).subspan(slot::first_field))) {
      if (is_array(graph_[id].op) && grouping_[id].stage >= grouping_[array].stage &&
          graph_[id].operands[slot::shape] == node.operands[slot::shape])
        return false;
    }
    return true;
  }

  Block make_block(Id scope) {
    std::vector<Item> items = items_[scope];
    std::sort(items.begin(), items.end(), [](const Item& a, const Item& b) {
      return std::tuple(-a.stage, a.kind, a.id) < std::tuple(-b.stage, b.kind, b.id);
    });
    Block block;
    for (const Item& item : items) {
      switch (item.kind) {
        case Item::check: block.push_back({Step::Kind::check, item.id}); break;
        case Item::kernel: block.push_back(make_kernel(item.id)); break;
        case Item::control: add_control(block, item.id, scope); break;
      }
    }
    return block;
  }

  Step make_kernel(Id group) {
    auto [work, step] = Fusion(plan_, costs_, grouping_, group).run();
    step.work = plan_.add(std::move(work));
    return std::move(step);
  }

  Step make_assign(Id bundle, std::size_t list) {
    Step step{Step::Kind::assign, holder_of(graph_, bundle)};
    step.arrays = graph_.list(bundle, list);
    for (Id which = 0; which != step.arrays.size(); ++which) {
      Id output = bundle_slots(bundle, which, graph_[step.arrays[which]].fields);
      for (const Id input : plan_.slots_of(step.arrays[which])) {
        step.inputs.push_back(input);
        step.outputs.push_back(output++);
      }
    }
    return step;
  }

  void add_control(Block& block, Id id, Id scope) {
    const bool is_branch = graph_[id].op == Op::branch;
    if (!is_branch) block.push_back(make_assign(id, slot::initial));
    Step step{is_branch ? Step::Kind::branch : Step::Kind::repeat, id};
    for (const std::size_t operand :
         is_branch ? std::array<std::size_t, 2>{1, 2} : std::array{slot::test, slot::next}) {
      Block& inner = step.blocks.emplace_back(make_block(placement_.scope_of_operand(id, operand, scope)));
      if (is_branch || operand == slot::next) inner.push_back(make_assign(id, operand));
    }
    step.outputs = step.blocks.back().back().outputs;
    block.push_back(std::move(step));
  }

  Plan& plan_;
  Graph& graph_;
  Id nodes_;
  Costs costs_;
  Placement placement_;
  Grouping grouping_;
  std::vector<std::vector<Item>> items_;  // by scope
  std::unordered_map<std::uint64_t, Id> bundle_slots_;
};

inline Plan make_plan(ArrayProgram program, const Options& options) {
  Plan plan;
  plan.program = std::move(program);
  verify(plan.program.graph, plan.program.results);
  Planner(plan, options).run();
  if (options.fuse) {
    merge_rounds(plan);
    merge_rows(plan);
    merge_maps_into_folds(plan);
  }
  mark_releases(plan);
  plan.work_numbers = {};
  plan.program.graph.seal();
  return plan;
}

}  // namespace weft::inline WEFT_ABI::detail
