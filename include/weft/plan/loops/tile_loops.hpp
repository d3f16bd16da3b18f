// The pass that finds or makes *parallel* loops, whose iterations go to the tasks of a CPU or to the blocks of a GPU.
//
// A loop that only collects separate slices is one already. A loop whose rows are independent gets one around it, over
// tiles of rows, so that each tile goes through all its iterations in cache or on chip. On a GPU, any other loop of
// small steps gets one of a single iteration, and a larger one whose test reads an array makes its iterations in
// batches.
//
// It needs a verified program with no steps yet.
#pragma once

#include "weft/plan/loops/batch_iterations.hpp"
#include "weft/plan/loops/independence.hpp"
#include "weft/plan/loops/row_tiles.hpp"

namespace weft::inline WEFT_ABI::detail {

class LoopTiling {
 public:
  LoopTiling(LoopPass& pass, Id repeat)
      : p_(pass), graph_(pass.graph), tunings_(pass.tunings), repeat_(repeat), loop_(graph_[repeat]) {
    if (p_.count_of(repeat) != no_id) count_ = p_.steady(p_.count_of(repeat));
    is_entered_ = count_ != no_id && p_.is_fixed(count_);
  }

  /// What takes the place of the loop, or no_id.
  Id run() {
    if (is_entered_ && !p_.at_least(count_, tunings_.fewest_merged_iterations)) return no_id;
    const auto is_outside = [this](Id id) {
      return is_array_level(graph_[id].op) && !p_.is_within(id, repeat_, is_entered_);
    };
    within_ = graph_.reachable({loop_.test, loop_.next}, is_outside);
    within_.erase_if([&](Id id) { return !is_array_level(graph_[id].op) || is_outside(id); });
    if (within_.size() > most_arrays || !within_.all([this](Id id) { return can_be_compiled(graph_[id].op); }))
      return no_id;
    Id made = LoopPass::attempt([this] { return as_it_is(); });
    if (made == no_id) made = LoopPass::attempt([this] { return by_rows(); });
    return made == no_id && p_.plan.is_for_gpu ? LoopPass::attempt([this] { return in_one_block(); }) : made;
  }

 private:
  static constexpr std::size_t most_arrays = 600;

  [[nodiscard]] bool can_be_compiled(Op op) const {
    if (!p_.plan.is_for_gpu) return op != Op::call && op != Op::fourier;
    return !is_collective(op) || op == Op::fold || op == Op::update || op == Op::contraction || op == Op::sweep;
  }

  /// The cells of an array's axes from `first` on, or those that its kernel visits.
  std::optional<std::int64_t> cells_of(Id array, std::size_t first) {
    Ids shape = graph_.shape(array);
    if (graph_[array].op == Op::contraction) {
      const ContractionView product(graph_[array]);
      shape.append(graph_.shape(product.left).end() - product.summed_axes, product.summed_axes);
    }
    if (graph_[array].op == Op::fold) shape = graph_.shape(SeededView(graph_[array]).input);
    for (Id& extent : shape) extent = p_.steady(extent);
    return p_.greatest(add_product(graph_, {shape.begin() + first, shape.end()}));
  }

  /// An update's cells are those of its input.
  [[nodiscard]] bool is_step(Id id) const {
    const Op op = graph_[id].op;
    return is_array(op) && op != Op::result && op != Op::update && !is_any_row(graph_[id]);
  }

  /// The most cells of a step, for each of `rows` unless that is no_id.
  std::optional<std::int64_t> cells_of_steps(Id rows) {
    std::int64_t most = 1;
    for (const Id id : within_) {
      if (!is_step(id)) continue;
      const std::optional<std::int64_t> cells = cells_of(id, rows != no_id && RowTile::has_rows(p_, id, rows) ? 1 : 0);
      if (!cells) return std::nullopt;
      most = std::max(most, *cells);
    }
    return most;
  }

  std::int64_t cells_of_state(std::size_t first) {
    std::int64_t all = 0;
    for (const Id array : Ids(graph_.items(loop_.initial))) {
      const std::optional<std::int64_t> cells = cells_of(array, first);
      refuse_unless(cells.has_value());
      all += cells.value_or(0);
    }
    return all;
  }

  /// What the loop reads of its state, it can read from the first one. Then it changes a copy of that.
  Id as_it_is() {
    refuse_unless(is_entered_ && p_.at_least(count_, tunings_.fewest_parallel_iterations) &&
                  !p_.at_least(count_, most_tiles));
    const Independence test(p_, repeat_);
    // Large steps have all the threads already. Those whose sizes follow the data are taken to be small.
    const auto is_large = [this](Id id) {
      return is_step(id) && p_.is_known_to_host(add_product(graph_, p_.steady_shape(id))) &&
             cells_of(id, 0).value_or(0) > tunings_.cpu_loop_cells && graph_[id].op != Op::fold;
    };
    refuse_unless(p_.holds(test.condition) && !within_.any(is_large));
    for (const Id read : test.reads) {
      const GraphNode& array = graph_[AccessView(graph_[read]).array];
      refuse_unless(graph_[repeat_].loops.empty() && array.op == Op::result &&
                    ResultView(array).producer == loop_.state);
    }
    for (const Id id : test.reads) {
      const GraphNode node = graph_[id];
      const AccessView read(node);
      p_.replace(id,
                 p_.read(graph_.items(loop_.initial)[test.owner_of(read.array)], read.field, read.indices, node.bits));
    }
    return p_.flagged(repeat_, repeat_is_parallel | repeat_is_entered);
  }

  Id by_rows() {
    const Ids initial = graph_.items(loop_.initial);
    refuse_unless(graph_.rank(initial.front()) != 0);
    const Id rows = p_.steady_shape(initial.front()).front();
    refuse_unless(p_.at_least(rows, tunings_.fewest_tiled_rows) && !p_.at_least(rows, most_tiles) &&
                  initial.all([&](Id array) { return RowTile::has_rows(p_, array, rows); }));
    Ids copied = within_;
    add_first_states(copied, rows);
    copied.push_back(repeat_);
    // This fails for most loops, before they depend on any bound.
    RowTile(p_, copied, rows, p_.number(0), p_.number(1)).run();

    const std::int64_t state = std::max<std::int64_t>(cells_of_state(1), 1);
    const std::int64_t step = cells_of_steps(rows).value_or(max_elements);
    std::int64_t length = 1;
    if (p_.plan.is_for_gpu) {
      refuse_unless(std::max(state, step) <= tunings_.block_loop_cells);
    } else {
      const bool needs_more = is_chosen_afresh();
      const std::int64_t wanted = std::int64_t{tunings_.cpu_tiled_step_cells} * (needs_more ? 16 : 1);
      // The schedules for very short rows need more of them than a tile has.
      refuse_unless(step > tunings_.cpu_short_tiled_row && std::max(state, step) <= tunings_.cpu_tiled_state_cells &&
                    p_.at_least(rows, ceil_div(wanted * (needs_more ? tunings_.fewest_tiled_rows : 2), step)));
      while (2 * length * step <= wanted && 2 * length * state <= tunings_.cpu_tiled_state_cells &&
             p_.at_least(rows, 2 * length * tunings_.fewest_tiled_rows))
        length *= 2;
    }
    const Id each = p_.number(length);
    const Id first = p_.times(counter_, each);
    const bool is_even = p_.agree(p_.apply(Primitive::modulo, rows, each), p_.number(0));
    const Id own = is_even ? each : p_.apply(Primitive::min, each, p_.minus(rows, first));
    const Id tiles = p_.apply(Primitive::divide, p_.plus(rows, p_.number(length - 1)), each);
    return collect(RowTile(p_, copied, rows, first, own).run(), tiles, first, own);
  }

  /// Whether a step may be a call of a kernel whose variant is chosen in each iteration, which takes microseconds. That
  /// is so if it follows the counter, and is too irregular to be code within the loop's function.
  [[nodiscard]] bool is_chosen_afresh() const {
    const Ids nodes =
        graph_.reachable({loop_.next}, [this](Id id) { return graph_[id].loops.empty() && !graph_[id].open; });
    return nodes.any([this](Id id) { return graph_[id].op == Op::counter; }) && nodes.any([this](Id id) {
      const Op op = graph_[id].op;
      return op == Op::neighbour ||
             (is_collective(op) && op != Op::fold && op != Op::update && !graph_[id].loops.empty());
    });
  }

  /// Adds the generates that serve only to make the first state, so that no tile waits for those of all rows.
  void add_first_states(Ids& copied, Id rows) {
    const Ids& initial = graph_.items(loop_.initial);
    Ids found;
    for (Ids pending = initial; !pending.empty() && found.size() != most_arrays;) {
      const Id id = pending.back();
      pending.pop_back();
      const bool is_own = p_.users_of(id).all(
          [&](Id user) { return user == repeat_ || (found.contains(user) && reads_own_rows(user, id)); });
      if (graph_[id].op != Op::generate || found.contains(id) || !is_own || p_.plan.program.results.contains(id) ||
          !RowTile::has_rows(p_, id, rows) || graph_[GenerateView(graph_[id]).values.front()].op == Op::flat_element)
        continue;
      pending.append(p_.arrays_under(found.push_back(id)));
    }
    copied.append(found);
    std::sort(copied.begin(), copied.end());
  }

  bool reads_own_rows(Id user, Id array) {
    return graph_.scalars_under(graph_[user].operands).all([&](Id id) {
      const GraphNode& node = graph_[id];
      if (node.op != Op::read || AccessView(node).array != array) return true;
      return !AccessView(node).indices.empty() && p_.is_axis(AccessView(node).indices.front(), 0);
    });
  }

  Id in_one_block() {
    const std::int64_t state = cells_of_state(0);
    // One block copies the state in and out.
    refuse_unless(cells_of_steps(no_id).value_or(max_elements) <= tunings_.block_loop_cells &&
                  (state <= 32 * std::int64_t{tunings_.block_loop_cells} ||
                   (is_entered_ && p_.at_least(count_, state / tunings_.block_loop_cells))));
    // The check keeps the loop within the one that is put around it.
    const Id is_within = p_.apply(Primitive::less_equal, p_.number(0), counter_);
    Ids initial = graph_.items(loop_.initial);
    for (Id& array : initial) array = p_.generate(graph_.shape(array), p_.elements(array), 0, {is_within});
    const Id inner = graph_.add(Operation(graph_[repeat_]), {loop_.state, p_.list(initial), loop_.test, loop_.next});
    return collect(inner, p_.number(1), no_id, no_id);
  }

  /// The extents that an array of the state has in the end.
  Ids last_shape(std::size_t which) {
    Ids shape = p_.steady_shape(graph_.items(loop_.initial)[which]);
    const Ids next = p_.steady_shape(graph_.items(loop_.next)[which]);
    const Id counter = graph_.add({Op::counter, ScalarType::i64}, {loop_.state});
    for (std::size_t k = 0; k != shape.size(); ++k) {
      if (p_.agree(shape[k], next[k])) continue;
      refuse_unless(is_entered_);
      shape[k] =
          p_.with_leaves(next[k], [&](Id leaf) { return leaf == counter ? p_.plus(count_, p_.number(-1)) : leaf; });
      refuse_unless(p_.at_least(shape[k], 0));
    }
    refuse_unless(shape.all(
        [this](Id extent) { return p_.is_known_to_host(extent) && !graph_[extent].depends_on(loop_.state); }));
    return shape;
  }

  /// The parallel loop that puts the results of `inner` together. They are `length` rows from `first` on, if there are
  /// tiles. An array of the state that nothing reads is left out.
  Id collect(Id inner, Id tiles, Id first, Id length) {
    if (is_entered_) inner = p_.flagged(inner, repeat_is_entered);
    Ids arrays;
    Ids initial;
    Ids next;
    Ids kept;
    for (const Id like : Ids(graph_.items(loop_.initial))) {
      const std::size_t which = arrays.size();
      const Fields fields = graph_[like].fields;
      const Ids shape = last_shape(which);
      Ids values;
      for (const ScalarType type : fields) values.push_back(add_constant(graph_, type, 0));
      arrays.push_back(p_.generate(shape, values));
      const auto is_own = [&](Id user) {
        return graph_[user].op == Op::result && ResultView(graph_[user]).producer == repeat_ &&
               ResultView(graph_[user]).which == which;
      };
      if (!p_.users_of(repeat_).any(is_own)) continue;
      Ids part = shape;
      Ids target = p_.axes(0, shape.size());
      if (first != no_id) part.front() = length, target.front() = p_.plus(first, target.front());
      values = p_.elements(p_.result(inner, which, fields, part));
      values.append(target);
      const Id old_array = p_.result(state_, initial.size(), fields, shape);
      next.push_back(graph_.add({Op::update, {}, 0, 0, fields, p_.adds.update},
                                {p_.list(shape), p_.list({}), p_.generate(part, values), old_array}));
      initial.push_back(arrays.back());
      kept.push_back(static_cast<Id>(which));
    }
    refuse_unless(!kept.empty());
    Operation operation = graph_[repeat_];
    operation.bits = repeat_is_entered | repeat_is_parallel | repeat_is_tiles;
    operation.attribute = 0;
    const Id test = p_.apply(Primitive::less, counter_, tiles);
    const Id outer = graph_.add(std::move(operation), {state_, p_.list(initial), test, p_.list(next)});
    for (std::size_t k = 0; k != kept.size(); ++k)
      arrays[kept[k]] = p_.result(outer, k, graph_[initial[k]].fields, graph_.shape(initial[k]));
    return p_.list(arrays);
  }

  static constexpr std::int64_t most_tiles = 1 << 30;

  LoopPass& p_;
  Graph& graph_;
  const Tunings& tunings_;
  Id repeat_;
  LoopView loop_;
  Id count_ = no_id;
  bool is_entered_;
  Ids within_;  // its arrays and multi-result operations, operands first
  // These are of the loop that is put around it.
  Id state_ = graph_.add({Op::state});
  Id counter_ = graph_.add({Op::counter, ScalarType::i64}, {state_});
};

inline void tile_loops(Plan& plan, const NewCollectives& collectives) {
  LoopPass pass(plan, collectives);
  pass.for_each_loop([&](Id repeat) {
    const Id made = LoopTiling(pass, repeat).run();
    return made != no_id || !plan.is_for_gpu ? made
                                             : LoopPass::attempt([&] { return IterationBatch(pass, repeat).run(); });
  });
  pass.finish();
}

}  // namespace weft::inline WEFT_ABI::detail
