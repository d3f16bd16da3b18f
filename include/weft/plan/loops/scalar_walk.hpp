// Finds the scalars of a part of an array program on demand, as those of the function of one generate.
//
// A generate is its own function at an index, and whatever is computed outside the part is read. The checks that the
// host would have made within it become assumptions where they follow from host values, conditions where the host knows
// them, and otherwise checks in the kernel. Subclasses have the rules for the other operations.
#pragma once

#include "weft/ir/collective_views.hpp"
#include "weft/ir/evaluate.hpp"
#include "weft/plan/costs.hpp"
#include "weft/plan/loops/cells.hpp"

namespace weft::inline WEFT_ABI::detail {

class ScalarWalk {
 public:
  /// One iteration of a loop, within those of the loops around it. Frame 0 is outside them all.
  using Frame = Id;

  /// `is_inside` says which arrays belong to the part.
  ScalarWalk(LoopPass& pass, Ids row_shape, Graph::Predicate is_inside)
      : rows(pass, std::move(row_shape)),
        condition(pass.truth(true)),
        p_(pass),
        graph_(pass.graph),
        is_inside_(is_inside),
        first_new_(graph_.size()) {}
  ScalarWalk(const ScalarWalk&) = delete;
  ScalarWalk& operator=(const ScalarWalk&) = delete;
  virtual ~ScalarWalk() = default;

  Frame enter(Frame parent, Id state, Id counter, SmallVector<Cells> arrays = {}) {
    frames_.push_back({parent, state, counter, std::move(arrays)});
    return static_cast<Frame>(frames_.size() - 1);
  }

  Id element(Id array, std::size_t field, Ids index, Frame frame) {
    return run(element_task(array, field, std::move(index), frame));
  }

  /// An extent, without its checks.
  Id size(Id extent, Frame frame) { return run({p_.steady(extent), no_id, intern({frame})}); }

  Ids shape_of(Id array, Frame frame) {
    Ids shape = graph_.shape(array);
    for (Id& extent : shape) extent = size(extent, frame);
    return shape;
  }

  Cells cells_of(Id array, Frame frame) {
    Ids shape = shape_of(array, frame);
    Cells cells = rows.layout(std::move(shape), graph_[array].fields);
    for (std::size_t cell = 0; cell != cells.count(); ++cell) {
      for (std::size_t field = 0; field != cells.fields.size(); ++field)
        cells.values.push_back(element(array, field, rows.index_of(cells, cell), frame));
    }
    return cells;
  }

  /// A scalar that faults if the host's checks of an array would.
  Id checks_of(Id array, Frame frame) {
    Ids roots = graph_.shape(array);
    roots.append(graph_.items(ArrayView(graph_[array]).checks));
    Id all = p_.truth(true);
    for (const Id root : roots)
      all = joined(all, graph_[root].effects || graph_[root].reaches_arrays ? steering(root, frame) : all);
    refuse_unless(assume_valid(shape_of(array, frame)));
    return all;
  }

  Id joined(Id effect, Id other) { return effect == other ? effect : p_.both(effect, p_.after(other, p_.truth(true))); }

  /// A scalar as the host would evaluate it, for a check or a test.
  Id steering(Id scalar, Frame frame) { return run({scalar, no_id, intern({.frame = frame, .use = Use::steering})}); }

  const Rows rows;
  /// The function is right only where this host scalar holds.
  Id condition;
  /// Arrays of the part that stand for others outside it.
  KeyMap<Id> stand_ins;
  /// The extents of outside arrays along which it reads at constant indices.
  Ids unrolled_extents;

 protected:
  enum class Use : std::uint8_t { value, steering };

  struct Iteration {
    Frame parent;
    Id state, counter;
    SmallVector<Cells> arrays;
  };

  /// Where a function is evaluated: at a cell of `array`, or on `operands`.
  struct Place {
    Frame frame;
    Id array = no_id;
    Ids index = {}, operands = {};
    Use use = Use::value;
  };

  /// A scalar at a place; or a field of the place's array, if there is one.
  struct Task {
    Id node, field, place;
    [[nodiscard]] Key key() const { return {pair_key(node, field), place}; }
  };

  /// Bounds the recursion, which nested and successive loops take.
  struct Nesting {
    explicit Nesting(int& counted) : depth(counted) { refuse_unless(++depth < 24); }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth; }
    int& depth;
  };

  using Need = FunctionRef<Id(Task)>;

  /// An element of an array of the part that is no generate; or no_id, if that needs another task first.
  virtual Id try_other_element(Task task, const GraphNode& node, const Place& place, Need need) = 0;
  /// An extent of a state or of a multi-result operation.
  virtual Id extent(Id id, const GraphNode& node, Frame frame) = 0;

  Id intern(Place place) {
    Key key{pair_key(place.frame, place.array), static_cast<Bits>(place.use), place.index.size()};
    for (const Ids* const ids : {&place.index, &place.operands}) key.append(Key(ids->begin(), ids->end()));
    const KeySet::Insertion entry = place_keys_.insert(key);
    if (entry.is_new) places_.push_back(std::move(place));
    return entry.number;
  }

  [[nodiscard]] Frame innermost_for(Id node, Frame frame) const {
    while (frame != 0 && !graph_[node].depends_on(frames_[frame].state)) frame = frames_[frame].parent;
    return frame;
  }

  Task scalar_task(Id node, Id place) {
    const bool is_bound =
        graph_[node].open || graph_[node].loops.any([this](Id state) { return p_.repeat_of(state) == no_id; });
    return {node, no_id, is_bound ? place : intern({.frame = places_[place].frame, .use = places_[place].use})};
  }

  Task element_task(Id array, std::size_t field, Ids index, Frame frame) {
    for (std::size_t k = 0; k != index.size() && is_inside_(array); ++k) {
      if (graph_[index[k]].op != Op::constant && p_.is_fixed(index[k]) &&
          p_.small(size(graph_.shape(array)[k], frame), p_.tunings.unrolled_terms))
        index[k] = p_.pinned(index[k]);
    }
    return {array, static_cast<Id>(field), intern({innermost_for(array, frame), array, std::move(index)})};
  }

  /// A task that needs others puts them on the stack and gives no_id, and is tried again after them.
  Id run(Task root) {
    const Nesting nesting(depth_);
    SmallVector<Task> stack{root};
    const auto need = [&](Task task) {
      const Id* const known = done_.find(task.key());
      return known != nullptr ? *known : (stack.push_back(task), no_id);
    };
    while (!stack.empty()) {
      const Task task = stack.back();
      if (done_.contains(task.key())) {
        stack.pop_back();
        continue;
      }
      const Id made = task.field == no_id ? try_scalar(task.node, task.place, need) : try_element(task, need);
      if (made != no_id) done_[task.key()] = made;
      // A long function takes seconds to compile, which only many rows repay.
      const auto is_within = [this](int most) {
        return std::cmp_less_equal(graph_.size() - first_new_, most) && std::cmp_less_equal(done_.size(), 32 * most);
      };
      is_long_ = is_long_ || (!is_within(p_.tunings.short_function_nodes) &&
                              p_.at_least(add_product(graph_, rows.shape), p_.tunings.fewest_unrolled_rows));
      refuse_unless(is_within(is_long_ ? p_.tunings.unrolled_function_nodes : p_.tunings.short_function_nodes));
    }
    return done_.at(root.key());
  }

  /// Whether the kernel need not make a test, since it holds wherever the function is used.
  bool assume(Id test) {
    if (p_.is_fixed(test)) return refuse_unless(p_.holds(test)), true;
    if (!p_.is_known_to_host(test) || graph_[test].effects) return false;
    if (assumed_.insert(test).is_new) condition = p_.both(condition, test);
    return true;
  }

  bool assume_valid(const Ids& shape) {
    const Id valid = graph_.add({Op::valid_shape}, shape);
    if (p_.is_fixed(valid)) return assume(valid);
    // Extents that are each below a root of the limit are valid together.
    const std::int64_t root = std::int64_t{1}
                              << std::countr_zero(static_cast<Bits>(max_elements)) / static_cast<int>(shape.size());
    return shape.all([&](Id extent) { return assume(p_.apply(Primitive::inside, extent, p_.number(root))); });
  }

  /// Whether a conversion gives an integer from a math function of host values. A device may round that otherwise, and
  /// a loop would then make one iteration more or less than the host has given to the extents that follow from it.
  [[nodiscard]] bool is_rounded_by_host(Id id) const {
    const GraphNode& node = graph_[id];
    return !is_floating(node.type) && !node.reaches_arrays && node.loops.empty() &&
           graph_.scalars_under({id}).any([&](Id below) {
             return graph_[below].op == Op::primitive && row_of(graph_[below].primitive()).is_math();
           });
  }

  Id try_scalar(Id id, Id at, Need need) {
    const GraphNode node = graph_[id];
    const Place place = places_[at];
    if (node.op == Op::host_value || (!node.effects && p_.is_fixed(id))) return id;
    // The checks of all the program so far may be behind it.
    if (p_.is_fixed(id) && p_.holds(p_.apply(Primitive::equal, id, id)))
      return node.type == ScalarType::boolean ? p_.pinned(id) : p_.steady(id);
    switch (node.op) {
      case Op::index: return place.index[node.attribute];
      case Op::operand: return place.operands[node.attribute];
      case Op::counter: {
        const Frame owner = innermost_for(only_operand(node), place.frame);
        return owner == 0 ? id : frames_[owner].counter;
      }
      case Op::extent: return extent(id, node, place.frame);
      case Op::cond: return try_choice(node, at, need);
      case Op::element: return need(element_task(only_operand(node), node.attribute, place.index, place.frame));
      case Op::flat_element:
        return need(element_task(only_operand(node), node.attribute, reshaped(place, only_operand(node)), place.frame));
      case Op::convert: refuse_unless(place.use == Use::value || !is_rounded_by_host(id)); break;
      case Op::launched:
      case Op::succeeds: refuse();
      default: break;
    }
    Ids operands = node.op == Op::read ? AccessView(node).indices : node.operands;
    for (Id& operand : operands) operand = need(scalar_task(operand, at));
    if (operands.contains(no_id)) return no_id;
    if (node.op == Op::read) return try_read(AccessView(node), std::move(operands), place, need);
    if (node.op == Op::valid_shape) {
      for (std::size_t k = 0; k != operands.size(); ++k) operands[k] = size(node.operands[k], place.frame);
      return refuse_unless(assume_valid(operands)), p_.truth(true);
    }
    if (node.op == Op::neighbour && graph_[operands.front()].op == Op::constant) {
      const NeighbourView moved({node, operands});
      if (const std::int64_t length = p_.small(moved.extent, p_.tunings.unrolled_terms).value_or(0); length != 0)
        return p_.number(
            resolve_edge(moved.edge, static_cast<std::int64_t>(graph_[moved.index].bits) + moved.offset, length));
    }
    if (node.is(Primitive::inside) && !p_.is_fixed(operands.front())) {
      const Interval index = p_.range(operands.front());
      const bool is_among_few = index.low >= 0 && index.high < p_.tunings.unrolled_terms;
      if (is_among_few && !graph_[operands.front()].effects && p_.at_least(operands.back(), index.high + 1))
        return p_.truth(true);
    }
    return p_.decided(add_simplified(graph_, node, std::move(operands)));
  }

  /// A `vmap` asks whether any row needs a step only to spare work. So a row may steer by its own need, and compute as
  /// if some row had one.
  Id try_read(const AccessView& access, Ids index, const Place& place, Need need) {
    const GraphNode& array = graph_[access.array];
    if (is_any_row(array) && index.empty() && is_inside_(access.array) && !rows.shape.empty()) {
      const Id flags = SeededView(array).input;
      if (rows.shape.size() == 1 && p_.agree(shape_of(flags, place.frame).front(), rows.shape.front()))
        return place.use == Use::value ? p_.truth(true) : need(element_task(flags, 0, {p_.axis(0)}, place.frame));
    }
    return need(element_task(access.array, access.field, std::move(index), place.frame));
  }

  Id try_choice(const GraphNode& node, Id at, Need need) {
    const ChoiceView cond(node);
    const bool is_check = always_fails(graph_, cond.if_false);
    const bool is_length = is_check && is_length_check(graph_, node);
    if (is_length && places_[at].use == Use::value) return need(scalar_task(cond.if_true, at));
    Id test = need(scalar_task(cond.test, at));
    if (test == no_id) return no_id;
    if (graph_[cond.test].open && graph_[test].op != Op::constant && !is_check) test = p_.pinned(test);
    if (is_check && !graph_.is_constant(test, 0) && assume(test)) test = p_.truth(true);
    if (graph_[test].op == Op::constant) return need(scalar_task(cond.side(graph_[test].bits != 0), at));
    const Id if_true = need(scalar_task(cond.if_true, at));
    const Id if_false = need(scalar_task(is_length ? only_operand(graph_[cond.if_false]) : cond.if_false, at));
    if (if_true == no_id || if_false == no_id) return no_id;
    // In its first form, fusion would take the length for one that the host has checked.
    return is_length ? p_.after(p_.choose(test, p_.truth(true), if_false), if_true)
                     : p_.choose(test, if_true, if_false);
  }

  /// The index in `array` of the cell that has the row-major position of the place's.
  Ids reshaped(const Place& place, Id array) {
    const auto lengths = [&](Id of) {
      Ids shape = shape_of(of, place.frame);
      for (Id& extent : shape) extent = p_.small(extent, p_.tunings.unrolled_terms) ? p_.pinned(extent) : extent;
      return shape;
    };
    const Ids from = lengths(place.array);
    const Ids to = lengths(array);
    Ids index(to.size(), p_.number(0));
    Ids old_axes;
    Ids new_axes;
    for (Id k = 0; k != std::max(from.size(), to.size()); ++k) {
      if (k < from.size() && !graph_.is_constant(from[k], 1)) old_axes.push_back(k);
      if (k < to.size() && !graph_.is_constant(to[k], 1)) new_axes.push_back(k);
    }
    for (const bool is_front : {true, false}) {
      while (!old_axes.empty() && !new_axes.empty()) {
        const std::size_t a = is_front ? 0 : old_axes.size() - 1;
        const std::size_t b = is_front ? 0 : new_axes.size() - 1;
        if (!p_.agree(from[old_axes[a]], to[new_axes[b]])) break;
        index[new_axes[b]] = place.index[old_axes[a]];
        old_axes.erase(a), new_axes.erase(b);
      }
    }
    Id position = p_.number(0);
    for (const Id k : old_axes) position = p_.plus(p_.times(position, from[k]), place.index[k]);
    for (std::size_t k = new_axes.size(); k-- > 0;) {
      index[new_axes[k]] = k == 0 ? position : p_.apply(Primitive::modulo, position, to[new_axes[k]]);
      position = p_.apply(Primitive::divide, position, to[new_axes[k]]);
    }
    return index;
  }

  Id try_element(Task task, Need need) {
    const Place place = places_[task.place];
    const GraphNode node = graph_[task.node];
    // The checks that the read relied on may be the kernel's now.
    if (stand_ins.contains(task.node)) return p_.read(stand_ins.at(task.node), task.field, place.index, read_guarded);
    if (!is_inside_(task.node)) {
      for (std::size_t k = 0; k != place.index.size(); ++k) {
        const Id extent = graph_.shape(task.node)[k];
        if (graph_[place.index[k]].op == Op::constant && !unrolled_extents.contains(extent))
          unrolled_extents.push_back(extent);
      }
      return p_.read(task.node, task.field, place.index, place.index.empty() ? Bits{0} : read_guarded);
    }
    return node.op == Op::generate ? need(scalar_task(GenerateView(node).values[task.field], task.place))
                                   : try_other_element(task, node, place, need);
  }

  LoopPass& p_;
  Graph& graph_;
  Graph::Predicate is_inside_;
  Id first_new_;
  int depth_ = 0;
  bool is_long_ = false;
  SmallVector<Iteration> frames_{{0, no_id, no_id, {}}};
  SmallVector<Place> places_;
  KeySet place_keys_, assumed_;
  KeyMap<Id> done_;
};

}  // namespace weft::inline WEFT_ABI::detail
