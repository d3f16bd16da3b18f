// The dependence test: whether the iterations of a counted loop write separate slices, and read none that another
// writes.
//
// Each array of the state must pass only through updates and inner loops, and is then the same array in several
// *versions*. One axis of it must follow the counter in each of those updates. A read must be at that same index, or at
// one that no iteration writes.
#pragma once

#include "weft/ir/collective_views.hpp"
#include "weft/plan/loops/loop_pass.hpp"

namespace weft::inline WEFT_ABI::detail {

class Independence {
 public:
  /// It is refused unless the iterations are independent wherever `condition` holds.
  Independence(LoopPass& pass, Id repeat)
      : p_(pass), graph_(pass.graph), repeat_(repeat), loop_(graph_[repeat]), count_(pass.count_of(repeat)) {
    refuse_unless(count_ != no_id && p_.is_known_to_host(count_ = p_.steady(count_)));
    condition = p_.apply(Primitive::inside, p_.plus(count_, p_.number(-1)), p_.number(longest));
    counter_ = graph_.add({Op::counter, ScalarType::i64}, {loop_.state});
    for (Id k = 0; k != graph_.items(loop_.next).size(); ++k) {
      written_.push_back({});
      refuse_unless(trace_versions(graph_.items(loop_.next)[k], k, loop_.state, k, 0));
    }
    const Ids body = graph_.reachable({loop_.next}, [this](Id id) { return is_outside(id); });
    for (const Id id : body) {
      if (!is_outside(id) && graph_[id].op == Op::result) note_result(id);
    }
    for (const Id id : body) {
      if (!is_outside(id)) check_uses(id);
    }
  }

  /// The number of the state's array of which this one is a version, or no_id.
  [[nodiscard]] Id owner_of(Id array) const { return owners_.contains(array) ? owners_.at(array) : no_id; }
  /// Whether a loop within this one makes versions.
  [[nodiscard]] bool passes_through(Id repeat) const { return inner_loops_.contains(repeat); }

  /// A host scalar. It also says that there is an iteration, and that each stores within its array.
  Id condition;
  Ids reads;  // of the arrays that it changes

 private:
  static constexpr std::int64_t longest = std::int64_t{1} << 40, longest_stride = 1 << 20;

  /// The axis of one of the state's arrays that follows the counter.
  struct Written {
    std::size_t axis = max_rank;
    Id index = no_id, first = no_id, last = no_id;
  };

  /// Whether a node mentions neither this loop's state nor that of a loop within it.
  [[nodiscard]] bool is_outside(Id id) const {
    return graph_[id].loops.all([this](Id state) { return graph_[repeat_].depends_on(state); });
  }

  /// Follows `array` back to array `which` of `state`.
  bool trace_versions(Id array, Id owner, Id state, Id which, int depth) {
    while (depth < static_cast<int>(max_rank) && !is_outside(array)) {
      const GraphNode node = graph_[array];
      if (owners_.find_or_add(array, owner) != owner) return false;
      if (node.op == Op::update) {
        note_update(node, owner);
        array = UpdateView(node).old_array;
        continue;
      }
      if (node.op != Op::result) return false;
      const ResultView result(node);
      if (graph_[result.producer].op != Op::repeat) return result.producer == state && result.which == which;
      const LoopView inner(graph_[result.producer]);
      inner_loops_.insert(result.producer);
      held_[pair_key(inner.state, result.which)] = owner;
      if (!trace_versions(graph_.items(inner.next)[result.which], owner, inner.state, result.which, depth + 1))
        return false;
      array = graph_.items(inner.initial)[result.which];
    }
    return false;
  }

  /// One array of a state may have several nodes.
  void note_result(Id id) {
    const ResultView result(graph_[id]);
    const std::uint64_t key = pair_key(holder_of(graph_, result.producer), result.which);
    if (result.producer == loop_.state) owners_[id] = result.which;
    if (held_.contains(key)) owners_[id] = held_.at(key);
  }

  /// Whether a scalar is the same in all the cells and iterations of the loop, and the host knows it.
  bool is_invariant(Id scalar) { return p_.is_known_to_host(scalar) && !graph_[scalar].effects && is_outside(scalar); }

  Id at_iteration(Id index, Id iteration) {
    return p_.with_leaves(index, [&](Id leaf) { return leaf == counter_ ? iteration : leaf; });
  }

  void note_update(const GraphNode& update, Id owner) {
    const Ids shape = p_.steady_shape(graph_.items(loop_.initial)[owner]);
    bool is_separate = false;
    for (std::size_t axis = 0; axis != shape.size(); ++axis) {
      const Id index = p_.field_of(UpdateView(update).input, update.fields.size() + axis);
      if (!graph_[index].depends_on(loop_.state)) continue;
      const LinearForm form(graph_, index);
      const auto is_plain = [this](Id atom) { return atom == counter_ || is_invariant(atom); };
      refuse_unless(p_.is_known_to_host(index) && form.atoms().contains(counter_) && form.atoms().all(is_plain));
      const Id first = at_iteration(index, p_.number(0));
      const Id last = at_iteration(index, p_.plus(count_, p_.number(-1)));
      const Id stride = add_primitive(graph_, Primitive::abs, {p_.closed(form.stride(counter_))});
      refuse_unless(p_.holds(p_.apply(Primitive::inside, p_.plus(stride, p_.number(-1)), p_.number(longest_stride))));
      for (const Id end : {first, last}) condition = p_.both(condition, p_.apply(Primitive::inside, end, shape[axis]));
      Written& written = written_[owner];
      if (written.index == no_id) written = {axis, index, first, last};
      is_separate = is_separate || (written.axis == axis && p_.are_equal(written.index, index));
    }
    refuse_unless(is_separate);
  }

  void check_uses(Id id) {
    const GraphNode node = graph_[id];
    if (node.op == Op::read && owner_of(AccessView(node).array) != no_id) return check_read(id, AccessView(node));
    if (node.op == Op::repeat)
      refuse_unless(passes_through(id) ? holds_only_versions(LoopView(node)) : !has_versions(node));
    if (node.op == Op::branch || node.op == Op::call) refuse_unless(!has_versions(node));
    for (std::size_t k = 0; node.op != Op::list && k != node.operands.size(); ++k) {
      const Id owner = owner_of(node.operands[k]);
      if (owner == no_id || written_[owner].index == no_id) continue;
      refuse_unless(node.op == Op::update && owner_of(id) == owner && UpdateView(node).input != node.operands[k]);
    }
  }

  [[nodiscard]] bool has_versions(const GraphNode& node) const {
    return node.operands.any([this](Id list) {
      return graph_[list].op == Op::list && graph_.items(list).any([this](Id item) { return owner_of(item) != no_id; });
    });
  }

  [[nodiscard]] bool holds_only_versions(const LoopView& inner) const {
    for (Id k = 0; k != graph_.items(inner.initial).size(); ++k) {
      if (!held_.contains(pair_key(inner.state, k))) return false;
    }
    return true;
  }

  void check_read(Id id, const AccessView& read) {
    const Written written = written_[owner_of(read.array)];
    if (written.index == no_id) return;
    reads.push_back(id);
    const Id index = p_.steady(read.indices[written.axis]);
    if (p_.are_equal(index, written.index)) return;
    refuse_unless(is_invariant(index));
    const Id below = p_.apply(Primitive::less, index, p_.apply(Primitive::min, written.first, written.last));
    const Id above = p_.apply(Primitive::less, p_.apply(Primitive::max, written.first, written.last), index);
    condition = p_.both(condition, p_.apply(Primitive::or_bits, below, above));
  }

  LoopPass& p_;
  Graph& graph_;
  Id repeat_;
  LoopView loop_;
  Id count_, counter_ = no_id;
  SmallVector<Written> written_;  // by array of the state
  KeyMap<Id> owners_;             // by version
  KeyMap<Id> held_;               // the owners of the inner loops' arrays, by state and number
  KeySet inner_loops_;
};

}  // namespace weft::inline WEFT_ABI::detail
