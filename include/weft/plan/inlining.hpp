// Turns reads of arrays into scalar code: the producer's own function where it is fused, and a load where it is stored.
#pragma once

#include <utility>

#include "weft/ir/checked_scalars.hpp"
#include "weft/ir/simplify.hpp"
#include "weft/nest/indexer.hpp"
#include "weft/plan/grouping.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Copies scalars from the program's graph into a nest's.
class Inliner {
 public:
  /// Where a function of the program is being evaluated.
  using Context = Id;

  Inliner(Plan& plan, const Costs& costs, const CheckedScalars& checked, const Grouping& grouping, GroupId group,
          Nest& nest)
      : plan_(plan),
        program_(plan.program.graph),
        costs_(costs),
        checked_(checked),
        grouping_(grouping),
        group_(group),
        nest_(nest),
        kernel_(nest.graph),
        indexer_(program_, kernel_) {
    intern({});  // This is the context `nowhere`.
  }

  Id host(Id scalar) { return indexer_.host(canonical({scalar}).front()); }

  /// Of extents that the program's checks prove equal, a nest mentions one, so that equal positions are one node.
  [[nodiscard, gnu::noinline]] Ids canonical(Ids scalars) const {
    for (Id& scalar : scalars) {
      if (program_[scalar].type == ScalarType::i64)
        scalar = static_cast<Id>(grouping_.shapes().key({scalar}, grouping_.groups()[group_].leader).front());
    }
    return scalars;
  }

  Id position_of(const Ids& index, const Ids& shape) { return indexer_.position(index, canonical(shape)); }
  Ids unflatten(Id position, const Ids& shape) { return indexer_.unflatten(position, canonical(shape)); }

  /// The cell of an array of `shape` at a row-major position.
  Context at_position(Id position, const Ids& shape, bool guarded = false) {
    return intern({position, unflatten(position, shape), {}, guarded});
  }

  /// The cell at `index`, which is at the row-major `position`.
  Context at_index(Id position, Ids index) { return intern({position, std::move(index), {}, false}); }

  /// The same cell under another shape of the same size. An axis that is kept, joined to its neighbours or split into
  /// several is converted by itself, so only the axes that do not line up cost a division of their joint position.
  [[gnu::noinline]] Context reshaped(Context context, Ids from, const Ids& to) {
    Place place = places_[context];
    place.is_own = place.is_own || is_whole_of_axes(place.index, from);
    Ids& old_index = place.index;
    for (std::size_t axis = from.size(); axis-- > 0;) {
      if (program_.is_constant(from[axis], 1)) from.erase(axis), old_index.erase(axis);
    }
    Ids rest = to;
    rest.erase_if([this](Id extent) { return program_.is_constant(extent, 1); });

    Ids index;
    const auto convert = [&](Id position, const Ids& extents) {
      if (Ids axes = axes_of(kernel_, position); place.is_own && extents.size() > 1 && !axes.empty())
        nest_.regroupings.push_back({std::move(axes), canonical(extents)});
      return unflatten(position, extents);
    };
    Ids trailing;
    for (const End end : {End::back, End::front}) {
      for (Runs runs; (runs = equal_runs(from, rest, end)).old_axes != 0;) {
        const Ids extents = take(from, runs.old_axes, end);
        const Ids part =
            convert(position_of(take(old_index, runs.old_axes, end), extents), take(rest, runs.new_axes, end));
        for (std::size_t k = 0; k != part.size(); ++k)
          end == End::back ? trailing.insert(k, part[k]) : (void)index.push_back(part[k]);
      }
    }
    index.append(convert(position_of(old_index, from), rest));
    index.append(trailing);
    for (std::size_t axis = 0; axis != to.size(); ++axis) {
      if (program_.is_constant(to[axis], 1)) index.insert(axis, add_index_constant(kernel_, 0));
    }
    return intern({place.position, std::move(index), {}, place.guarded, place.is_own});
  }

  /// For an operator, or with no operands for a seed.
  Context with_operands(Ids operands) { return intern({no_id, {}, std::move(operands), false}); }

  [[nodiscard]] Id position(Context context) const { return places_[context].position; }

  [[nodiscard]] const Ids& index(Context context) const { return places_[context].index; }

  /// The cells at which the kernel reads the array that it overwrites.
  [[nodiscard]] const SmallVector<Context>& overwritten_reads() const { return overwritten_reads_; }

  /// Says that the kernel has computed `array` at the position of its results.
  void provide(Id array, Ids fields) { provided_[array] = std::move(fields); }

  /// A field of an array, at a context made for its shape.
  Id field(Id array, std::uint32_t field, Context context) {
    const Task task = source_of(array, field, context);
    return task.context == done ? task.node : scalar(task.node, task.context);
  }

  Id scalar(Id root, Context context) {
    SmallVector<Task> stack{normalized({root, context})};
    while (!stack.empty()) {
      const Task task = stack.back();
      if (copies_.contains(task.key())) {
        stack.pop_back();
      } else if (const Id copy = try_copy(task, stack); copy != no_id) {
        copies_[task.key()] = copy;
      }
      if (kernel_.size() > max_kernel_nodes) {
        throw_error<LimitError>("a scalar function has more than {} operations; use for_loop instead of a host loop",
                                max_kernel_nodes);
      }
    }
    return copies_.at(normalized({root, context}).key());
  }

 private:
  static constexpr Context nowhere = 0, done = no_id;

  struct Place {
    Id position = no_id;
    Ids index, operands;
    bool guarded = false;  // the index may be out of range, and then the value is not used
    bool is_own = false;   // The array has one element for each index of the axes that `index` is made of.
  };

  /// A scalar of the program to copy; or, if the context is `done`, a scalar of the kernel.
  struct Task {
    Id node;
    Context context;
    [[nodiscard]] std::uint64_t key() const { return pair_key(node, context); }
  };

  Context intern(Place place) {
    Key key{place.position, pair_key(place.guarded, place.is_own), place.index.size()};
    for (const Id id : place.index) key.push_back(id);
    for (const Id id : place.operands) key.push_back(id);
    const KeySet::Insertion entry = contexts_.insert(key);
    if (entry.is_new) places_.push_back(std::move(place));
    return entry.number;
  }

  enum class End : std::uint8_t { front, back };

  /// How many axes of two shapes stand for the same cells.
  struct Runs {
    std::size_t old_axes = 0, new_axes = 0;
  };

  /// Removes some items at one end, and gives them.
  static Ids take(Ids& items, std::size_t count, End end) {
    const Id* const cut = end == End::front ? items.begin() + count : items.end() - count;
    Ids first(std::as_const(items).begin(), cut);
    Ids second(cut, std::as_const(items).end());
    items = end == End::front ? second : first;
    return end == End::front ? first : second;
  }

  /// At one end of two shapes, an axis and the fewest axes whose extents are known to have its own as their product. It
  /// gives no axes if there are none, short of the whole of both shapes.
  [[gnu::noinline]] Runs equal_runs(const Ids& from, const Ids& to, End end) {
    const auto size = [&](Ids shape, std::size_t count) {
      return canonical({add_product(program_, take(shape, count, end))});
    };
    if (!from.empty() && !to.empty() && size(from, 1) == size(to, 1)) return {1, 1};
    for (std::size_t count = 2; from.size() > 1 && to.size() > 1 && count < std::max(from.size(), to.size()); ++count) {
      if (count < from.size() && size(from, count) == size(to, 1)) return {count, 1};
      if (count < to.size() && size(from, 1) == size(to, count)) return {1, count};
    }
    return {};
  }

  /// Whether `index` is that of some distinct axes of the nest, whose extents are `shape`.
  [[nodiscard]] bool is_whole_of_axes(const Ids& index, const Ids& shape) const {
    for (std::size_t k = 0; k != index.size(); ++k) {
      const GraphNode& node = kernel_[index[k]];
      if (node.op != Op::index || index.index_of(index[k]) != k ||
          nest_.axes[nest_.place_of(node.attribute)].extent != canonical({shape[k]}).front())
        return false;
    }
    return true;
  }

  [[nodiscard]] Task normalized(Task task) const {
    const GraphNode& node = program_[task.node];
    return {task.node, node.open || !node.loops.empty() ? task.context : nowhere};
  }

  [[nodiscard]] bool is_fused_reshape(Id array, std::uint32_t field) const {
    return (grouping_[array].inlined || grouping_[array].group == group_) &&
           array != grouping_.groups()[group_].overwritten && program_[array].op == Op::generate &&
           program_[GenerateView(program_[array]).values[field]].op == Op::flat_element;
  }

  Task source_of(Id array, std::uint32_t field, Context context) {
    while (is_fused_reshape(array, field)) {
      const AccessView access(program_[GenerateView(program_[array]).values[field]]);
      context = reshaped(context, program_.shape(array), Ids(program_.shape(access.array)));
      array = access.array;
      field = access.field;
    }
    const Grouping::Entry& entry = grouping_[array];
    const Group& group = grouping_.groups()[group_];
    const bool is_overwritten = array == group.overwritten;
    if (is_overwritten) {
      if (!overwritten_reads_.contains(context)) overwritten_reads_.push_back(context);
      array = group.leader;
    } else if (entry.inlined || entry.group == group_) {
      const GraphNode& node = program_[array];
      if (node.op == Op::generate) return normalized({GenerateView(node).values[field], context});
      if (node.op == Op::store) return source_of(StoreView(node).input, field, context);
      return {provided_.at(array)[field], done};
    }
    const Id position = places_[context].position;
    Id guard = add_constant(kernel_, ScalarType::boolean, 1);
    const auto keep_within = [&](Id index, Id extent) {
      guard = add_primitive(kernel_, Primitive::and_bits,
                            {guard, add_primitive(kernel_, Primitive::inside, {index, host(extent)})});
    };
    if (places_[context].guarded) {
      keep_within(position, add_product(program_, program_.shape(array)));
      // Past the end of a row lies a cell that another thread may be writing.
      for (std::size_t axis = 1; is_overwritten && axis < program_.rank(array); ++axis)
        keep_within(index(context)[axis], program_.shape(array)[axis]);
    }
    return {add_load(kernel_, program_[array].fields[field], plan_.first_slots.at(array) + field, position, guard),
            done};
  }

  /// The copy of `task`; or none yet, and then what it waits for is on the stack.
  Id try_copy(Task task, SmallVector<Task>& stack) {
    if (costs_.on_host(task.node) || checked_.contains(task.node)) return host(task.node);
    const GraphNode node = program_[task.node];
    if (node.op == Op::index) return places_[task.context].index[node.attribute];
    if (node.op == Op::operand) return places_[task.context].operands[node.attribute];
    const std::size_t waiting = stack.size();
    const auto copy_of = [&](Task other) {
      if (other.context == done) return other.node;
      if (const Id* const found = copies_.find(other.key())) return *found;
      stack.push_back(other);
      return no_id;
    };
    Ids operands;
    for (const Id operand : is_array_access(node.op) ? AccessView(node).indices : node.operands)
      operands.push_back(copy_of(normalized({operand, task.context})));
    if (stack.size() != waiting) return no_id;
    if (!is_array_access(node.op)) return add_simplified(kernel_, node, std::move(operands));

    const Id array = AccessView(node).array;
    const Ids shape = program_.shape(array);
    const bool guarded = places_[task.context].guarded;
    Context inner = task.context;
    if (node.op == Op::flat_element) inner = at_position(position(task.context), shape, guarded);
    if (node.op == Op::read) {
      const bool may_stray =
          guarded || (node.bits & read_guarded) != 0 || operands.any([this](Id index) { return follows_loop(index); });
      inner = intern({position_of(operands, shape), operands, {}, may_stray});
    }
    return copy_of(source_of(array, node.attribute, inner));
  }

  /// Whether a scalar of the kernel needs the result of a loop. Such a value is meaningless behind a false guard and
  /// after a fault, since a loop does not run there, although a load does.
  bool follows_loop(Id scalar) {
    while (follows_loop_.size() <= scalar) {
      const GraphNode& node = kernel_[static_cast<Id>(follows_loop_.size())];
      follows_loop_.push_back(node.op == Op::loop || node.operands.any([this](Id id) { return follows_loop_[id]; }));
    }
    return follows_loop_[scalar];
  }

  Plan& plan_;
  Graph& program_;
  const Costs& costs_;
  const CheckedScalars& checked_;
  const Grouping& grouping_;
  GroupId group_;
  Nest& nest_;
  Graph& kernel_;
  Indexer indexer_;
  SmallVector<Place> places_;
  KeySet contexts_;  // numbered as `places_`
  KeyMap<Id> copies_;
  KeyMap<Ids> provided_;
  SmallVector<Context> overwritten_reads_;
  SmallVector<bool> follows_loop_;  // for the first nodes of the kernel
};

}  // namespace weft::inline WEFT_ABI::detail
