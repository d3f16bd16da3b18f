// What the passes that replace loops share: where each array is computed, and the swap of the new nodes for the old.
#pragma once

#include <fmt/format.h>

#include <cstdlib>
#include <cstring>

#include "weft/ir/extension.hpp"
#include "weft/ir/placement.hpp"
#include "weft/plan/loops/steady_values.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Thrown where a transformation meets something that it cannot express. The program then stays as it was.
struct Refusal {};

/// WEFT_DUMP=refusals shows where that was.
[[noreturn, gnu::cold]] inline void refuse(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  if (const char* const names = std::getenv("WEFT_DUMP"); names != nullptr && std::strstr(names, "refusals") != nullptr)
    fmt::print(stderr, "weft: a transformation of a loop was refused at {}:{}\n", file, line);
  throw Refusal{};
}

inline void refuse_unless(bool holds, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  if (!holds) refuse(file, line);
}

/// The collectives that the passes add to a program.
struct NewCollectives {
  const Collective *spread, *fold = nullptr, *update = nullptr;
};

/// A pass adds its nodes to the program's graph, over the old ones, and says which they replace.
class LoopPass : public SteadyValues {
 public:
  LoopPass(Plan& planned, const NewCollectives& collectives)
      : LoopPass(planned, collectives, planned.program.graph.size()) {}

  /// The scopes of a `repeat`. `entry` is no_id if it has none.
  struct Scopes {
    Id head, entry, body;
  };

  Scopes scopes_of(Id repeat, Id scope) {
    const Id head = placement.scope_of_operand(repeat, LoopView::test_position, scope);
    const Id body = placement.scope_of_operand(repeat, LoopView::next_position, scope);
    const Id above = placement.scopes()[body].parent;
    return {head, above != head ? above : no_id, body};
  }

  [[nodiscard]] Id home_of(Id node) const { return placement.homes(node).front(); }

  /// The arrays and multi-result operations that are computed in a scope, operands first.
  [[nodiscard]] Ids arrays_in(Id scope) const { return arrays_.contains(scope) ? arrays_.at(scope) : Ids(); }

  /// Whether an array is computed wherever `user` is, and not within that.
  [[nodiscard]] bool is_before(Id array, Id user) const {
    return array >= old_size || !graph[array].reaches_arrays || placement.homes(user).all([&](Id scope) {
      return placement.homes(array).any([&](Id home) { return placement.covers(home, scope); });
    });
  }

  /// Whether an array is computed only as `repeat` goes. If that `is_entered`, what is invariant can be computed first.
  bool is_within(Id array, Id repeat, bool is_entered) {
    if (is_before(array, repeat)) return false;
    return !is_entered || !placement.homes(array).contains(scopes_of(repeat, home_of(repeat)).entry);
  }

  /// The arrays and multi-result operations that one of those mentions.
  [[nodiscard]] Ids arrays_under(Id id) const {
    Ids found = graph.reachable(graph[id].operands, [this](Id one) {
      // The checks of a long program are mostly of host values, and an extent needs no element.
      return is_array_level(graph[one].op) || graph[one].op == Op::extent || !graph[one].reaches_arrays;
    });
    found.erase_if([this](Id one) { return !is_array_level(graph[one].op); });
    return found;
  }

  /// Those that mention it, and that some result needs.
  const Ids& users_of(Id id) {
    if (!users_.empty()) return users_[id];
    users_.resize(old_size);
    for (Id user = 0; user != old_size; ++user) {
      if (!is_array_level(graph[user].op) || placement.homes(user).empty()) continue;
      for (const Id below : arrays_under(user)) users_[below].push_back(user);
    }
    return users_[id];
  }

  /// Whether an index is the generate's own on an axis.
  bool is_axis(Id index, std::size_t which) { return are_equal(index, axis(which)); }

  bool are_equal(Id a, Id b) {
    const Id difference = a == b ? number(0) : closed(LinearForm(graph, a) - LinearForm(graph, b));
    return difference != no_id && agree(difference, number(0));
  }

  /// A form as a scalar, or no_id if it has atoms.
  Id closed(const LinearForm& form) {
    return form.add_to(graph, [](Id factor) { return factor; });
  }

  /// The function that gives a field of a generate.
  Id field_of(Id array, std::size_t field) {
    for (;;) {
      refuse_unless(graph[array].op == Op::generate);
      const Id value = GenerateView(graph[array]).values[field];
      if (graph[value].op != Op::element) return steady(value);
      array = only_operand(graph[value]), field = graph[value].attribute;
    }
  }

  /// Refuses a new function that would take a kernel past a limit which the program as it was written keeps to.
  void require_room_for(const Ids& values, std::size_t outputs) const {
    Graph function;
    KeySet inputs;
    const auto is_leaf = [this](Id id) { return is_array_level(graph[id].op); };
    const auto copy = [&](Rewritten& node) {
      if (node.operation.op == Op::read) inputs.insert(pair_key(node.operands.front(), node.operation.attribute));
      return is_leaf(node.original) ? function.add({Op::source}) : node.add_to(function);
    };
    const Ids roots = rewrite(graph, values, copy, is_leaf);
    refuse_unless(inputs.size() + outputs <= max_arguments / 2);
    try {
      Placement guarded(function, roots, Level::scalar);
      guarded.order(roots);
      refuse_unless(guarded.instances().size() <= 4 * std::size_t{function.size()});
    } catch (const LimitError&) {
      refuse();
    }
  }

  /// Tries each loop, outer ones first. `replacement` gives the list of the arrays that take the place of its results,
  /// or another multi-result operation, and then the loops within it are not tried. It gives no_id to leave the loop.
  void for_each_loop(FunctionRef<Id(Id)> replacement) {
    KeySet settled;  // states
    for (Id id = old_size; id-- > 0;) {
      if (graph[id].op != Op::repeat || placement.homes(id).empty()) continue;
      const Id state = LoopView(graph[id]).state;
      const bool is_left = (graph[id].bits & (repeat_is_fallback | repeat_is_merge_sort)) != 0 ||
                           graph[id].loops.any([&](Id outer) { return settled.contains(outer); });
      const Id made = is_left ? id : replacement(id);
      if (made != no_id) settled.insert(state);
      if (made != no_id && made != id) replace(id, made);
    }
  }

  /// What `make` gives, or no_id if it is refused.
  static Id attempt(FunctionRef<Id()> make) try { return make(); } catch (const Refusal&) {
    return no_id;
  }

  /// The `repeat` with more flags.
  Id flagged(Id repeat, Bits flags) {
    Operation operation = graph[repeat];
    operation.bits |= flags;
    return graph.add(std::move(operation), graph[repeat].operands);
  }

  /// `arrays` where the host scalar `test` holds, and the results of `repeat` elsewhere.
  Id unless_by_loop(Id test, const Ids& arrays, Id repeat) {
    if (is_fixed(test)) return refuse_unless(holds(test)), list(arrays);
    const Id fallback = flagged(repeat, repeat_is_fallback);
    Ids results;
    for (const Id array : arrays) results.push_back(result(fallback, results.size(), array));
    return graph.add({.op = Op::branch, .bits = branch_is_alternative}, {test, list(arrays), list(results)});
  }

  void replace(Id old_node, Id new_node) { replacements_[old_node] = new_node; }

  /// Makes the replacements, and drops the nodes that are left over.
  void finish() {
    if (replacements_.size() != 0) substitute();
    if (graph.size() != old_size || replacements_.size() != 0) drop_dead_nodes(plan.program);
  }

  const NewCollectives& adds;
  const Id old_size;
  Placement placement;

 private:
  LoopPass(Plan& planned, const NewCollectives& collectives, Id size)
      : SteadyValues(planned), adds(collectives), old_size(size), placement(graph, plan.program.results, Level::array) {
    for (Id id = 0; id != old_size; ++id) {
      for (std::size_t k = 0; is_array_level(graph[id].op) && k != placement.homes(id).size(); ++k)
        arrays_[placement.homes(id)[k]].push_back(id);
    }
  }

  /// A replacement comes later in the graph than the users of what it replaces, so this is a search in depth.
  void substitute() {
    Graph fresh;
    Ids copies(graph.size(), no_id);
    for (Id& root : plan.program.results) {
      for (Ids pending{root}; !pending.empty();) {
        const Id id = pending.back();
        Ids operands = replacements_.contains(id) ? Ids{replacements_.at(id)} : graph[id].operands;
        const std::size_t waiting = pending.size();
        for (std::size_t k = operands.size(); copies[id] == no_id && k-- > 0;) {
          if (copies[operands[k]] == no_id) pending.push_back(operands[k]);
        }
        if (pending.size() != waiting) continue;
        pending.pop_back();
        if (copies[id] != no_id) continue;
        for (Id& operand : operands) operand = copies[operand];
        copies[id] = replacements_.contains(id) ? operands.front() : copy_to(Composer(fresh), graph[id], operands);
      }
      root = copies[root];
    }
    graph = std::move(fresh);
  }

  /// A list has taken the place of a multi-result operation if a result or an extent is of one.
  static Id copy_to(Composer to, const Operation& node, const Ids& operands) {
    if ((node.op != Op::result && node.op != Op::extent) || to.graph[operands.back()].op != Op::list)
      return to.graph.add(node, operands);
    const Id array = to.graph.items(operands.back())[node.attribute];
    if (node.op == Op::extent) return to.graph.shape(array)[node.bits];
    const Ids checks = to.graph.items(operands[ArrayView::checks_position]);
    return checks.empty() ? array : to.generate(to.graph.shape(array), to.elements(array), 0, checks);
  }

  KeyMap<Ids> arrays_;      // by scope
  SmallVector<Ids> users_;  // by node, once they are asked for
  KeyMap<Id> replacements_;
};

}  // namespace weft::inline WEFT_ABI::detail
