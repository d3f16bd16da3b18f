// Bounds the elements that an update changes during one iteration of a loop, without knowing the loop's state.
//
// The update may be within other loops, and on a side that is not taken. Its indices are then found for every counter
// of those loops, whatever their tests, and are clamped to the array. An index that cannot be found in that way stands
// for its whole axis. To keep more elements than have changed does no harm.
#pragma once

#include "weft/builders/updates.hpp"
#include "weft/ir/counted_loop.hpp"
#include "weft/transforms/autodiff/steady_extents.hpp"

namespace weft::inline WEFT_ABI::detail {

/// One array of a loop's state, whose extents are steady, as an iteration changes it.
struct ChangedArray {
  Id state, which;
  NodeList initial;  // of the whole state
  KeySet versions;   // by holder and array: the results and the inner states that it passes through
};

class Footprint {
 public:
  /// `is_certain` says that each iteration makes the update exactly once. Its input must be a generate.
  Footprint(Replica& replica, const ChangedArray& array, Id update, bool is_certain)
      : replica_(&replica), array_(&array), input_(UpdateView(graph()[update]).input), is_certain_(is_certain) {
    const Ids values = GenerateView(graph()[input_]).values;
    places_ = {values.begin() + graph()[update].fields.size(), values.end()};
    for (Id axis = 0; axis != graph().rank(input_); ++axis) variables_.push_back({no_id, axis});
    is_exact_ = is_certain && variables_.all([&](Variable cell) { return room_for(cell).get() != nullptr; }) &&
                places_.all([&](Id place) { return variables_of(place).has_value(); });
    if (!is_exact_) choose_variables();
    for (const Variable variable : variables_) shape_.push_back(room_for(variable));
    for (std::size_t axis = 0; axis != places_.size(); ++axis) {
      if (places_[axis] == no_id) shape_.push_back(shape_of(like())[axis]);
    }
    is_promising_ = shape_.size() + 1 < max_rank && (moves_ || shape_.size() < places_.size());
    if (is_exact_) return;
    // An empty array has no element to clamp to.
    if (shape_.empty()) shape_.push_back(make_index_constant(1));
    shape_.front() = shape_.front() * minimum_of(product_of(shape_of(like())), make_index_constant(1));
  }

  /// The extents of what `save` gives. They cannot fault.
  [[nodiscard]] const NodeList& shape() const { return shape_; }

  /// Whether it may be much smaller than the array: it has fewer axes, or it moves from iteration to iteration.
  [[nodiscard]] bool is_promising() const { return is_promising_; }

  /// The elements of `before`. If `body`, which is bound to the iteration, is not null, the update's own checks may
  /// stand in for a guard.
  [[nodiscard]] NodeRef save(Replica* body, const NodeRef& iteration, const NodeRef& before) const {
    if (is_exact_ && body != nullptr)
      return body->generate_like((*body)(input_), make_read(before, index(iteration, body->indices(shape_.size()))));
    return make_generate(make_list(shape_), {}, [&](const Frame& frame) {
      const NodeList at = index(iteration, frame.indices());
      if (!is_exact_) return make_read(before, at, read_repeated);
      NodeRef is_in_range = make_bool(true);
      for (std::size_t axis = 0; axis != at.size(); ++axis)
        is_in_range = is_in_range & is_inside(at[axis], shape_of(like())[axis]);
      return make_cond(is_in_range, make_read(before, at, read_guarded), zeros_of(before->fields));
    });
  }

  /// `after` with the elements that were saved in layer `iteration` of `log`.
  [[nodiscard]] NodeRef restore(const NodeRef& iteration, const NodeRef& log, const NodeRef& after) const {
    const bool are_distinct = is_exact_ || variables_.empty();
    const NodeRef sent = make_generate(make_list(shape_), {}, [&](const Frame& frame) {
      const NodeList at = index(iteration, frame.indices());
      return joined(make_read(log, joined({iteration}, frame.indices())),
                    are_distinct ? at : NodeList{row_major_position(at, shape_of(like()))});
    });
    return are_distinct ? make_indexed_update(after, sent) : make_vector_permute(make_flatten(sent), after, nullptr);
  }

 private:
  /// The counter of an inner loop, or else an index of the update's input.
  struct Variable {
    Id state, axis;

    bool operator==(const Variable&) const = default;
  };

  using Variables = SmallVector<Variable>;
  using Binding = FunctionRef<NodeRef(Variable)>;

  [[nodiscard]] const Graph& graph() const { return replica_->graph; }
  [[nodiscard]] const NodeRef& like() const { return array_->initial[array_->which]; }

  /// Only whole axes are sure to give distinct places. Those need no scatter, and elements of several fields need them.
  void choose_variables() {
    variables_.clear();
    moves_ = false;
    for (Id& place : places_) {
      const std::optional<Variables> own = graph()[place].op == Op::index ? std::nullopt : variables_of(place);
      if (!own || (!own->empty() && like()->fields.size() != 1)) {
        place = no_id;
        continue;
      }
      for (const Variable variable : *own) {
        if (!variables_.contains(variable)) variables_.push_back(variable);
      }
    }
  }

  /// Nothing if the index cannot be found.
  std::optional<Variables> variables_of(Id place) {
    Variables found;
    bool moves = false;
    const NodeRef any = make_index_constant(0);
    const auto note = [&](Variable variable) {
      moves = moves || variable.state == array_->state;
      return variable.state == array_->state ? any : room_for(found.push_back(variable));
    };
    if (!value_of(place, note, is_certain_)) return std::nullopt;
    moves_ = moves_ || moves;
    return found;
  }

  /// How many values a variable takes, or null unless that is the same in every iteration.
  [[nodiscard]] NodeRef room_for(Variable variable) const {
    Id count = no_id;
    if (variable.state == no_id) {
      count = graph().shape(input_)[variable.axis];
    } else {
      const LoopView loop(graph()[replica_->function.loop_of(variable.state)]);
      if (const auto counted = CountedLoop::over_arrays(graph(), loop.state, loop.test)) count = counted->end;
    }
    const auto unknown = [](Variable /*other*/) { return NodeRef(); };
    const NodeRef room = count != no_id ? value_of(count, unknown, false) : NodeRef();
    return room ? maximum_of(room, make_index_constant(0)) : room;
  }

  /// A scalar in a form that cannot fault, or null. If it `is_reached` in every iteration, it may mention any
  /// invariant.
  [[nodiscard]] NodeRef value_of(Id scalar, Binding binding, bool is_reached) const {
    const auto is_given = [&](Id id) {
      return is_reached && !graph()[id].open && !graph()[id].depends_on(array_->state);
    };
    KeyMap<NodeRef> values;
    // The host and a device may round floats differently.
    const auto is_leaf = [&](Id id) { return is_given(id) || is_floating(graph()[id].type); };
    return without_checks(replica_->function, scalar, values, is_leaf, [&](Id id) -> NodeRef {
      const GraphNode& node = graph()[id];
      if (is_given(id) || is_at_hand(id)) return (*replica_)(id);
      if (node.op == Op::index) return binding({no_id, node.attribute});
      if (node.op == Op::counter) return binding({only_operand(node), 0});
      if (node.op == Op::extent && only_operand(node) == array_->state)
        return shape_of(array_->initial[node.attribute])[node.bits];
      if (node.op == Op::extent && array_->versions.contains(pair_key(only_operand(node), node.attribute)))
        return shape_of(like())[node.bits];
      if (node.op == Op::element && graph()[only_operand(node)].op == Op::generate &&
          !replica_->function.is_sort(only_operand(node)))
        return value_of(GenerateView(graph()[only_operand(node)]).values[node.attribute], binding, false);
      return {};
    });
  }

  /// Whether a scalar is known before the loop, with no array computed for its sake.
  [[nodiscard]] bool is_at_hand(Id id) const {
    const GraphNode& node = graph()[id];
    if (node.op == Op::counter || node.op == Op::extent) return replica_->binds(only_operand(node));
    const NodeRef original = replica_->function.original(id);
    return node.op == Op::constant ||
           (node.op == Op::host_value && (original->op != Op::extent || original->operands.front()->op == Op::state));
  }

  /// The index in the array of a cell of the footprint.
  [[nodiscard]] NodeList index(const NodeRef& iteration, const NodeList& cell) const {
    const auto bound = [&](Variable variable) {
      return variable.state == array_->state ? iteration : cell[variables_.index_of(variable)];
    };
    NodeList at;
    std::size_t whole = variables_.size();
    for (const Id place : places_) {
      const NodeRef last = shape_of(like())[at.size()] + -1;
      NodeRef& own = at.push_back(place == no_id ? cell[whole++] : value_of(place, bound, is_certain_));
      if (place != no_id && !is_exact_) own = minimum_of(maximum_of(own, make_index_constant(0)), last);
    }
    return at;
  }

  Replica* replica_;
  const ChangedArray* array_;
  Id input_;
  bool is_certain_;
  bool is_exact_ = false;  // whether it is just what the update changes, so that its places are distinct and in range
  bool moves_ = false, is_promising_ = false;
  Ids places_;  // by axis of the array: the index, or no_id for the whole axis
  Variables variables_;
  NodeList shape_;  // of the variables, and then of the whole axes
};

}  // namespace weft::inline WEFT_ABI::detail
