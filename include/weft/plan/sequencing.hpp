// The pass that makes a plan's steps: it groups the arrays into kernels, and puts those in order in their blocks.
//
// It needs a verified program. It guarantees that each step comes after those whose outputs it reads, and that whatever
// the host can check without the device is checked before anything in its block is launched.
#pragma once

#include <algorithm>
#include <limits>
#include <utility>

#include "weft/plan/fusion.hpp"

namespace weft::inline WEFT_ABI::detail {

class Sequencer {
 public:
  Sequencer(Plan& plan, const Options& options, const Schedules& map_schedules)
      : plan_(plan),
        graph_(plan.program.graph),
        map_schedules_(map_schedules),
        costs_(graph_),
        checked_(graph_),
        placement_(graph_, plan.program.results, Level::array),
        grouping_(plan, costs_, placement_, options),
        items_(placement_.scopes().size()) {}

  void run() {
    for (Id id = 0; id != graph_.size(); ++id) {
      if (is_array_level(graph_[id].op) && grouping_[id].height >= 0) {
        register_node(id);
      } else if (grouping_[id].is_only_checked) {
        add_item({before_all, Item::Kind::check, id}, id);
      }
    }
    for (Id number = 0; number != grouping_.groups().size(); ++number) {
      const Group& group = grouping_.groups()[GroupId{number}];
      add_item({group.height, group.defaults == no_id ? Item::Kind::kernel : Item::Kind::defaults, number},
               group.leader);
    }
    plan_.steps = make_block(0);
    for (std::size_t k = grouping_.decisions().size(); k-- > 0;) plan_.decisions.push_back(grouping_.decisions()[k]);
  }

 private:
  static constexpr int before_all = std::numeric_limits<int>::max();

  struct Item {
    enum class Kind : std::uint8_t { check, kernel, defaults, control };
    int height;
    Kind kind;
    Id number;  // of a kernel's group, or else of a node

    bool operator<(const Item& other) const {
      return height != other.height ? height > other.height
             : kind != other.kind   ? kind < other.kind
                                    : number < other.number;
    }
  };

  void add_item(Item item, Id node) {
    for (const Id scope : placement_.homes(node)) items_[scope].push_back(item);
  }

  Slot new_slots(const Fields& fields) {
    const auto first = static_cast<Slot>(plan_.slots.size());
    for (const ScalarType type : fields) plan_.slots.add({type});
    return first;
  }

  /// The first slot of one array of a multi-result operation or a state.
  Slot result_slots(Id producer, Id which, const Fields& fields) {
    const std::uint64_t key = pair_key(holder_of(graph_, producer), which);
    const Slot* const known = plan_.result_slots.find(key);
    return known != nullptr ? *known : plan_.result_slots.find_or_add(key, new_slots(fields));
  }

  void give_slots(Id array, Slot first) {
    plan_.first_slots[array] = first;
    // A loop's result shares its slots with the state, which comes first, and alone has extents while the loop runs.
    for (const Slot slot : plan_.slots_of(array)) plan_.slots[slot].array = std::min(plan_.slots[slot].array, array);
  }

  void register_node(Id id) {
    const GraphNode& node = graph_[id];
    const Grouping::Entry& entry = grouping_[id];
    if (entry.host_read) plan_.host_reads.push_back(id);
    if (node.op == Op::source) plan_.sources.push_back(id);
    if (node.op == Op::result) {
      const ResultView result(node);
      give_slots(id, result_slots(result.producer, result.which, node.fields));
    } else if (is_array(node.op)) {
      if (!entry.inlined) give_slots(id, new_slots(node.fields));
      if (node.op != Op::source && needs_check(id))
        add_item({graph_.shape_depends_on_data(id) ? entry.height : before_all, Item::Kind::check, id}, id);
    } else if (is_collective(node.op)) {
      plan_.first_slots[id] = result_slots(id, 0, node.fields);
    } else {
      add_item({entry.height, Item::Kind::control, id}, id);
    }
  }

  /// An array that only passes on the shape of another has nothing of its own to check.
  [[nodiscard]] bool needs_check(Id array) const {
    const GraphNode& node = graph_[array];
    if (node.op != Op::generate) return true;
    const GenerateView generate(node);
    return !graph_.items(generate.checks).empty() || !costs_.body(generate.values).any([&](Id id) {
      return is_array(graph_[id].op) && grouping_[id].height >= grouping_[array].height &&
             ArrayView(graph_[id]).shape == generate.shape;
    });
  }

  Block make_block(Id scope) {
    SmallVector<Item>& items = items_[scope];
    std::sort(items.begin(), items.end());
    Block block;
    for (const Item& item : items) {
      switch (item.kind) {
        case Item::Kind::check:
          block.push_back({CheckStep{item.number}});
          checked_.add_check(item.number);
          break;
        case Item::Kind::kernel:
        case Item::Kind::defaults: add_kernel(block, GroupId{item.number}); break;
        case Item::Kind::control:
          graph_[item.number].op == Op::branch ? add_branch(block, item.number, scope)
          : graph_[item.number].op == Op::call ? add_call(block, item.number)
                                               : add_loop(block, item.number, scope);
          break;
      }
    }
    return block;
  }

  /// It is not inlined, so that its large frame is not part of the recursion over nested blocks.
  [[gnu::noinline]] void add_kernel(Block& block, GroupId group) {
    block.push_back(Fusion(plan_, costs_, checked_, grouping_, group).run(map_schedules_));
  }

  /// Ends `block` by making the arrays of `list` the contents of `producer`, and gives the slots that are assigned.
  [[gnu::noinline]] Slots add_assign(Block& block, Id producer, Id list) {
    AssignStep assign{holder_of(graph_, producer), graph_.items(list)};
    for (Id which = 0; which != assign.arrays.size(); ++which) {
      const Slots from = plan_.slots_of(assign.arrays[which]);
      const Slot first = result_slots(producer, which, graph_[assign.arrays[which]].fields);
      assign.from.append(from);
      for (std::size_t field = 0; field != from.size(); ++field) assign.to.push_back(first + field);
    }
    Slots assigned = assign.to;
    block.push_back({std::move(assign)});
    return assigned;
  }

  [[gnu::noinline]] void add_call(Block& block, Id id) {
    const CallView call(graph_[id]);
    CallStep step{id};
    for (const Id array : graph_.items(call.arrays)) step.inputs.append(plan_.slots_of(array));
    for (Id which = 0; which != graph_.items(call.written).size(); ++which) {
      const Fields& fields = graph_[graph_.items(call.written)[which]].fields;
      for (std::size_t field = 0; field != fields.size(); ++field)
        step.outputs.push_back(result_slots(id, which, fields) + field);
    }
    plan_.may_fault = true;
    block.push_back({std::move(step)});
  }

  void add_branch(Block& block, Id id, Id scope) {
    const ChoiceView branch(graph_[id]);
    BranchStep step{branch.test, {}, {}, {}, (graph_[id].bits & branch_is_alternative) != 0};
    const CheckedScalars::Mark before = checked_.mark();
    step.if_true = make_block(placement_.scope_of_operand(id, ChoiceView::if_true_position, scope));
    add_assign(step.if_true, id, branch.if_true);
    checked_.forget_since(before);
    step.if_false = make_block(placement_.scope_of_operand(id, ChoiceView::if_false_position, scope));
    step.outputs = add_assign(step.if_false, id, branch.if_false);
    checked_.forget_since(before);
    block.push_back({std::move(step)});
  }

  void add_loop(Block& block, Id id, Id scope) {
    const LoopView loop(graph_[id]);
    LoopStep step{loop.state, loop.test, {}, {}, add_assign(block, id, loop.initial)};
    step.is_parallel = (graph_[id].bits & repeat_is_parallel) != 0;
    step.is_tiles = (graph_[id].bits & repeat_is_tiles) != 0;
    const CheckedScalars::Mark before = checked_.mark();
    step.head = make_block(placement_.scope_of_operand(id, LoopView::test_position, scope));
    const Id body = placement_.scope_of_operand(id, LoopView::next_position, scope);
    if (const Id above = placement_.scopes()[body].parent; placement_.scopes()[above].kind == Placement::Kind::entry)
      step.entry = make_block(above);
    step.body = make_block(body);
    add_assign(step.body, id, loop.next);
    checked_.forget_since(before);
    block.push_back({std::move(step)});
  }

  Plan& plan_;
  Graph& graph_;
  const Schedules& map_schedules_;
  Costs costs_;
  CheckedScalars checked_;  // by the steps that are certain to precede the one being made
  Placement placement_;
  Grouping grouping_;
  SmallVector<SmallVector<Item>> items_;  // by scope
};

}  // namespace weft::inline WEFT_ABI::detail
