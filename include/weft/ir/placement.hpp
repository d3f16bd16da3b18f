// Decides where each node of a graph with conditionals and loops is evaluated.
//
// A node is shared by all its users, but may be needed only under some conditions. Scopes form a tree: the two sides
// of a conditional, the head of a loop, and under the head the loop's body. Each node is placed in the fewest scopes
// that cover its uses and no more: a scope covers those below it, and two sides of one conditional add up to their
// parent. What is left over gets a copy in each scope. The same rule serves `cond` and `loop` within a kernel, and
// `branch` and `repeat` between kernels.
//
// A `repeat` that may make no iteration has one more scope, between its head and its body: the entry, which is run
// once, before the first iteration. What the body needs and does not change is hoisted only that far, since it may
// fail.
#pragma once

#include "weft/core/error.hpp"
#include "weft/core/limits.hpp"
#include "weft/ir/graph.hpp"

namespace weft::inline WEFT_ABI::detail {

enum class Level : std::uint8_t { scalar, array };

class Placement {
 public:
  enum class Kind : std::uint8_t { root, if_true, if_false, head, entry, body };

  struct Scope {
    Kind kind;
    Id parent;
    Id owner;  // the test of a cond's side; else the branch or the loop
    Id depth;
    Id nesting;  // how many choices and loops are around it
    Id jump;     // a far ancestor, for searches in logarithmic time
  };

  /// One evaluation of a node.
  struct Instance {
    Id node;
    Id scope;
    Ids operands;      // instances
    Id guard = no_id;  // in a side: the instance of its test
  };

  Placement(const Graph& graph, const Ids& roots, Level level) : graph_(graph), level_(level), homes_(graph.size()) {
    for (const Id root : roots) require(root, 0);
    const Ids nodes = graph.reachable(roots);
    for (std::size_t number = nodes.size(); number-- > 0;) {
      const Id node = nodes[number];
      if (is_crowded(node)) settle_crowded(node);
      for (const Id scope : Ids(homes_[node])) {
        for (std::size_t k = 0; k != graph[node].operands.size(); ++k)
          require(graph[node].operands[k], scope_of_operand(node, k, scope));
      }
    }
  }

  /// Lists the instances that `roots`, the constructor's, need.
  void order(const Ids& roots) {
    for (const Id root : roots) results_.push_back(instantiate(root));
  }

  /// Each instance comes after its operands and after the tests of the sides that it is in.
  [[nodiscard]] const SmallVector<Instance>& instances() const { return instances_; }
  [[nodiscard]] const Ids& results() const { return results_; }
  [[nodiscard]] const SmallVector<Scope>& scopes() const { return scopes_; }
  /// The scopes in which a node is evaluated.
  [[nodiscard]] const Ids& homes(Id node) const { return homes_[node]; }

  /// The arrays and multi-result operations that are computed in each scope that has any, operands first.
  [[nodiscard]] KeyMap<Ids> arrays_by_scope() const {
    KeyMap<Ids> arrays;
    for (Id id = 0; id != homes_.size(); ++id) {
      for (std::size_t k = 0; is_array_level(graph_[id].op) && k != homes_[id].size(); ++k)
        arrays[homes_[id][k]].push_back(id);
    }
    return arrays;
  }

  /// The scope in which operand `k` of `node` is needed, when `node` is evaluated in `scope`.
  Id scope_of_operand(Id node, std::size_t k, Id scope) {
    const GraphNode& user = graph_[node];
    if (user.op == (level_ == Level::scalar ? Op::cond : Op::branch) && k != ChoiceView::test_position) {
      // Conds with one test share their sides. Each branch is a step of its own, with blocks of its own.
      return child(scope, k == ChoiceView::if_true_position ? Kind::if_true : Kind::if_false,
                   level_ == Level::scalar ? ChoiceView(user).test : node);
    }
    if (user.op == (level_ == Level::scalar ? Op::loop : Op::repeat) && k != LoopView::initial_position) {
      const Id head = child(scope, Kind::head, node);
      if (k != LoopView::next_position) return head;
      const bool has_entry = level_ == Level::array && (user.bits & repeat_is_entered) == 0;
      return child(has_entry ? child(head, Kind::entry, node) : head, Kind::body, node);
    }
    return scope;
  }

  [[nodiscard]] bool is_side(Id scope) const {
    return scopes_[scope].kind == Kind::if_true || scopes_[scope].kind == Kind::if_false;
  }

  /// The nearest scope around `scope` that is not a side.
  [[nodiscard]] Id region(Id scope) const { return regions_[scope]; }

  /// Whether `inner` is `outer` or lies within it.
  [[nodiscard]] bool covers(Id outer, Id inner) const {
    const Id depth = scopes_[outer].depth;
    while (scopes_[inner].depth > depth) {
      inner = scopes_[scopes_[inner].jump].depth >= depth ? scopes_[inner].jump : scopes_[inner].parent;
    }
    return inner == outer;
  }

 private:
  Id child(Id parent, Kind kind, Id owner) {
    const auto fresh = static_cast<Id>(scopes_.size());
    const Id scope = children_.find_or_add(Key{parent, static_cast<Bits>(kind), owner}, fresh);
    if (scope == fresh) {
      const Scope above = scopes_[parent];
      const Scope far = scopes_[above.jump];
      const bool doubles = above.depth - far.depth == far.depth - scopes_[far.jump].depth;
      const Id nesting = above.nesting + (kind == Kind::entry || kind == Kind::body ? 0 : 1);
      scopes_.push_back({kind, parent, owner, above.depth + 1, nesting, doubles ? far.jump : parent});
      regions_.push_back(is_side(scope) ? regions_[parent] : scope);
      if (level_ == Level::array && nesting > max_control_depth) {
        throw_error<LimitError>("acond, awhile and iterate are nested more than {} deep", max_control_depth);
      }
    }
    return scope;
  }

  /// Moves a use outwards as far as is harmless. A scalar with no effects needs no guard, and only a side or
  /// an entry guards an array. A loop's head runs at least once, so anything that does not change may leave it.
  [[nodiscard]] Id hoisted(const GraphNode& node, Id scope) const {
    if (level_ == Level::scalar && node.effects) {
      while (scopes_[scope].kind == Kind::head && !node.depends_on(LoopView(graph_[scopes_[scope].owner]).state))
        scope = scopes_[scope].parent;
      return scope;
    }
    for (;;) {
      if (level_ == Level::scalar) scope = regions_[scope];
      const Scope& current = scopes_[scope];
      if (scope == 0 || is_side(scope) || current.kind == Kind::entry) return scope;
      if (node.depends_on(LoopView(graph_[current.owner]).state)) return scope;
      scope = current.parent;
    }
  }

  /// Between kernels a scalar is part of whatever mentions it, so only arrays are copied for each of their homes.
  [[nodiscard]] bool is_crowded(Id node) const {
    return homes_[node].size() > max_guards && (level_ == Level::scalar || is_array_level(graph_[node].op));
  }

  void require(Id node, Id scope) {
    // Between kernels, a scalar matters only for the arrays that it leads to.
    if (level_ == Level::array && !graph_[node].reaches_arrays) return;
    if (!is_crowded(node)) return add_home(node, scope);
    scope = hoisted(graph_[node], scope);
    put_off_[node].push_back(pair_key(scopes_[scope].depth, scope));
  }

  /// A node that has too many homes is refused only once all its uses are known, since an outer one may cover them.
  void settle_crowded(Id node) {
    for (Ids uses = with_parents_of_pairs(node); !uses.empty(); uses.pop_back()) {
      add_home(node, uses.back());
      if (homes_[node].size() > max_guards) break;
    }
    if (homes_[node].size() <= max_guards) return;
    if (level_ == Level::array && is_safe_map(node)) return add_home(node, 0);
    throw_error<LimitError>("a value that may fault or loop is needed under more than {} separate guards", max_guards);
  }

  /// Whether an array is made from sources of its own shape by maps that cannot fail, and so needs no guard.
  [[nodiscard]] bool is_safe_map(Id array) const {
    if (graph_[array].op != Op::generate) return false;
    const Ids nodes = graph_.reachable({array});
    return nodes.any([this](Id id) { return graph_[id].op == Op::source; }) && nodes.all([&](Id id) {
      const GraphNode& node = graph_[id];
      if (node.op != Op::source && node.op != Op::generate)
        return !node.effects && node.loops.empty() && !is_array_level(node.op) &&
               (node.op == Op::element || !is_array_access(node.op));
      return ArrayView(node).shape == ArrayView(graph_[array]).shape && graph_.items(ArrayView(node).checks).empty();
    });
  }

  /// The uses of a crowded node, innermost first. In a nest of choices they add up only from there outwards, so the
  /// parent of each two sides is among them.
  Ids with_parents_of_pairs(Id node) {
    SmallVector<std::uint64_t>& heap = put_off_[node];
    for (const Id home : homes_[node]) heap.push_back(pair_key(scopes_[home].depth, home));
    std::make_heap(heap.begin(), heap.end());
    Ids uses;
    KeySet choices;
    while (!heap.empty()) {
      std::pop_heap(heap.begin(), heap.end());
      const auto use = static_cast<Id>(heap.back());
      heap.pop_back();
      if (!uses.empty() && uses.back() == use) continue;
      uses.push_back(use);
      if (!is_side(use) || choices.insert(pair_key(scopes_[use].parent, scopes_[use].owner)).is_new) continue;
      const Id parent = hoisted(graph_[node], scopes_[use].parent);
      heap.push_back(pair_key(scopes_[parent].depth, parent));
      std::push_heap(heap.begin(), heap.end());
    }
    return uses;
  }

  void add_home(Id node, Id scope) {
    Ids& homes = homes_[node];
    for (;;) {
      scope = hoisted(graph_[node], scope);
      if (homes.any([&](Id home) { return covers(home, scope); })) return;
      homes.erase_if([&](Id home) { return covers(scope, home); });
      const auto is_other_side = [&](Id home) {
        return is_side(home) && is_side(scope) && scopes_[home].parent == scopes_[scope].parent &&
               scopes_[home].owner == scopes_[scope].owner;
      };
      if (!homes.any(is_other_side)) break;
      scope = scopes_[scope].parent;
    }
    homes.push_back(scope);
  }

  [[nodiscard]] Id home(Id node, Id use) const {
    return *homes_[node].find_if([&](Id scope) { return covers(scope, use); });
  }

  Id instantiate(Id root) {
    SmallVector<Instance> stack;
    // The instance of `node` that serves a use in `scope`; or none yet, and then it is started.
    const auto find_or_start = [&](Id node, Id scope) {
      scope = home(node, scope);
      if (const Id* const found = numbers_.find(pair_key(node, scope))) return *found;
      stack.push_back({node, scope, {}});
      return no_id;
    };
    Id result = find_or_start(root, 0);
    while (!stack.empty()) {
      const std::size_t top = stack.size() - 1;
      const Id node = stack[top].node;
      const Id scope = stack[top].scope;
      if (is_side(scope) && stack[top].guard == no_id) {
        const Id guard = find_or_start(scopes_[scope].owner, scopes_[scope].parent);
        stack[top].guard = guard;
      } else if (const std::size_t k = stack[top].operands.size(); k < graph_[node].operands.size()) {
        const Id operand = find_or_start(graph_[node].operands[k], scope_of_operand(node, k, scope));
        if (operand != no_id) stack[top].operands.push_back(operand);
      } else {
        result = numbers_[pair_key(node, scope)] = static_cast<Id>(instances_.size());
        instances_.push_back(std::move(stack[top]));
        stack.pop_back();
      }
    }
    return result;
  }

  const Graph& graph_;
  Level level_;
  SmallVector<Scope> scopes_{{Kind::root, 0, no_id, 0, 0, 0}};
  Ids regions_{0};
  KeyMap<Id> children_;
  SmallVector<Ids> homes_;
  KeyMap<SmallVector<std::uint64_t>> put_off_;  // by crowded node: the depth and the scope of each further use
  KeyMap<Id> numbers_;
  SmallVector<Instance> instances_;
  Ids results_;
};

}  // namespace weft::inline WEFT_ABI::detail
