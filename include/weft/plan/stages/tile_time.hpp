// The pass that gives a GPU one kernel for several iterations of a loop whose steps are all stages, so that a tile goes
// through those before it is stored. It takes as many as have the best Balance.
//
// It needs each loop's body as fusion made it. It guarantees that the plain body remains, for a last single iteration
// and for extents that differ.
#pragma once

#include "weft/ir/counted_loop.hpp"
#include "weft/plan/stages/sliced_stages.hpp"

namespace weft::inline WEFT_ABI::detail {

class TimeTiler {
 public:
  TimeTiler(Plan& plan, LoopStep& loop, const Schedules& schedules, LazySteadyValues& values)
      : plan_(plan),
        graph_(plan.program.graph),
        loop_(loop),
        assign_(*loop.body.back().as<AssignStep>()),
        schedules_(schedules),
        values_(values),
        counted_(CountedLoop::over_arrays(graph_, loop.state, loop.test)) {}

  /// Gives the loop a time-tiled body, if it can have one.
  void run() {
    Block body;
    Ids checked = assign_.arrays;
    for (const Step& step : loop_.body) {
      if (step.as<CheckStep>() != nullptr) {
        checked.push_back(body.push_back(step).as<CheckStep>()->array);
      } else if (&step != &loop_.body.back() && kernels_.push_back(kernel_of(step)) == nullptr) {
        return;
      }
    }
    const std::size_t rank = graph_.rank(assign_.arrays.front());
    if (kernels_.empty() || kernels_.size() > Tunings::time_tiled_steps || !counted_ || !loop_.head.empty() ||
        loop_.is_parallel || rank == 0 || !assign_.arrays.all([&](Id array) { return graph_.rank(array) == rank; }) ||
        !is_steady(checked))
      return;
    Ids grid;
    const KernelStep* const* const whole = kernels_.find_if(
        [&](const KernelStep* one) { return plain_map(*one) && one->nest->axes.size() == rank && makes_state(*one); });
    for (std::size_t axis = 0; axis != rank; ++axis)
      grid.push_back(whole != nullptr ? (*whole)->nest->axes[axis].extent : extent_of_state(0, axis));
    StagedNest staged(values_, grid, schedules_);
    staged.pattern.repeats = true;
    if (add_stages(staged)) tile(staged, std::move(body));
  }

 private:
  /// A stage reads only what came before it, so an update needs no alternative for where it overlaps itself.
  static const KernelStep* kernel_of(const Step& step) {
    const AlternativesStep* const either = step.as<AlternativesStep>();
    const KernelStep* const kernel =
        (either != nullptr && either->merged.size() == 1 ? either->merged.front() : step).as<KernelStep>();
    if (kernel == nullptr || !is_harmless(*kernel->nest) || kernel->purpose == KernelStep::Purpose::barrier)
      return nullptr;
    return kernel->nest->as<UpdatePattern>() != nullptr ||
                   (either == nullptr && kernel->nest->as<MapPattern>() != nullptr)
               ? kernel
               : nullptr;
  }

  static bool plain_map(const KernelStep& step) {
    return step.nest->as<MapPattern>() != nullptr && !step.is_view() && step.purpose != KernelStep::Purpose::allocation;
  }

  [[nodiscard]] bool makes_state(const KernelStep& step) const {
    return step.outputs.any([this](const Output& output) { return assign_.from.contains(output.slot); });
  }

  /// For each cell.
  static int bytes_moved_by(const Nest& nest) {
    int bytes = bytes_of(nest.outputs);
    KeySet loaded;
    for (Id id = 0; id != nest.graph.size(); ++id) {
      const GraphNode& node = nest.graph[id];
      if (node.op == Op::load && node.open && loaded.insert(node.attribute).is_new) bytes += size_of(node.type);
    }
    return bytes;
  }

  Id extent_of_state(Id which, std::size_t axis) {
    return graph_.add({Op::extent, ScalarType::i64, which, axis}, {loop_.state});
  }

  [[nodiscard]] bool follows_loop(Id scalar) const {
    return graph_.scalars_under({scalar}).any([&](Id id) {
      return (graph_[id].op == Op::counter || is_array_level(graph_[id].op)) && graph_[id].depends_on(loop_.state);
    });
  }

  /// Whether the host's checks of an iteration are the same each time, given that the extents are.
  [[nodiscard]] bool is_steady(const Ids& checked_arrays) const {
    Ids scalars;
    for (const Id array : checked_arrays)
      scalars.append(Ids{ArrayView(graph_[array]).shape, ArrayView(graph_[array]).checks});
    for (const KernelStep* const kernel : kernels_) {
      for (const NestAxis& axis : kernel->nest->axes) scalars.push_back(axis.extent);
    }
    return !scalars.any([this](Id id) { return follows_loop(id); });
  }

  /// Arithmetic on the loop's counter moves into the kernel. It may not be part of a position.
  Id copy_scalar(StagedNest& staged, Id scalar) {
    Graph& kernel = staged.splice.nest.graph;
    const auto is_leaf = [this](Id id) {
      return !follows_loop(id) || graph_[id].op == Op::counter || is_array_level(graph_[id].op);
    };
    const auto rule = [&](Rewritten& node) {
      const Op op = node.operation.op;
      if (!follows_loop(node.original)) return staged.splice.host(node.original);
      if (op == Op::counter)
        return add_primitive(kernel, Primitive::add, {staged.splice.host(node.original), staged.iterations_done()});
      return node.add_to(kernel);
    };
    const bool is_plain = graph_.reachable({scalar}, is_leaf).all([this](Id id) {
      const GraphNode& node = graph_[id];
      const bool is_arithmetic =
          node.op == Op::primitive || node.op == Op::convert || node.op == Op::cond || node.op == Op::counter;
      return !follows_loop(id) || (is_arithmetic && !node.effects && !node.is(Primitive::divisor_magic) &&
                                   !node.is(Primitive::divisor_shift));
    });
    has_plain_scalars_ = has_plain_scalars_ && is_plain;
    return is_plain ? rewrite(graph_, {scalar}, rule, is_leaf).front() : staged.splice.host(scalar);
  }

  [[nodiscard]] bool has_steady_positions(const Nest& nest) const {
    Ids positions;
    for (Id id = 0; id != nest.graph.size(); ++id) {
      if (nest.graph[id].op == Op::load || nest.graph[id].op == Op::subscript || nest.graph[id].op == Op::quotient)
        positions.push_back(id);
    }
    return !nest.graph.reachable(positions).any(
        [&](Id id) { return nest.graph[id].op == Op::argument && follows_loop(nest.graph[id].attribute); });
  }

  bool add_stages(StagedNest& staged) {
    Graph& kernel = staged.splice.nest.graph;
    const auto require_grid = [&](const Ids& shape) {
      for (std::size_t axis = 0; axis != shape.size(); ++axis)
        staged.splice.require(Primitive::equal, shape[axis], staged.shape[axis]);
      return shape.size() == staged.shape.size();
    };
    for (Id which = 0; which != assign_.arrays.size(); ++which) {
      Ids held;
      while (held.size() != staged.shape.size()) held.push_back(extent_of_state(which, held.size()));
      require_grid(held);
      require_grid(Ids(graph_.shape(assign_.arrays[which])));
    }
    const auto load_whole = [&](const Slots& from, const Slots& as) {
      Ids values;
      for (const Slot slot : from)
        values.push_back(add_load(kernel, plan_.slots[slot].type, slot, staged.splice.cell_position,
                                  add_constant(kernel, ScalarType::boolean, 1)));
      staged.add_stage(values, as);
    };
    load_whole(assign_.to, assign_.to);
    const auto scalar_of = [&](Id scalar) { return copy_scalar(staged, scalar); };
    for (const KernelStep* const step : kernels_) {
      if (!has_steady_positions(*step->nest)) return false;
      bool covers_grid = plain_map(*step);
      if (step->nest->as<UpdatePattern>() != nullptr) {
        SlicedStage sliced(*values_, staged, *step);
        const auto is_held = [&](Slot slot) { return staged.holds(slot) && staged.is_whole(slot); };
        if (!step->output_slots().all(is_held) || !sliced.add(scalar_of)) return false;
        covers_grid = sliced.is_large();
      } else if (!staged.add_map(*with_stencils(values_, step->nest, 1), step->output_slots(), scalar_of)) {
        return false;
      }
      separate_bytes_ += covers_grid ? bytes_moved_by(*step->nest) : 0;
    }
    for (const Slot slot : assign_.from) {
      if (!staged.holds(slot)) load_whole({slot}, {slot});
    }
    return has_plain_scalars_;
  }

  /// It gives nothing if no number of them pays.
  std::optional<Balance> choose_iterations(StagedNest& staged) {
    const int tiled_bytes = bytes_moved_by(staged.splice.nest);
    std::optional<Balance> best;
    int chosen = 0;
    int& count = staged.pattern.most_iterations;
    for (count = 1; count <= plan_.tunings.tiled_iterations * (staged.shape.size() == 1 ? 8 : 1); count *= 2) {
      const std::optional<double> repeated = staged.repeated_additions();
      const Balance balance{separate_bytes_ - 1.0 * tiled_bytes / count, repeated.value_or(0)};
      if (repeated && balance.gain() > best.value_or(Balance{}).gain()) best = balance, chosen = count;
    }
    count = chosen;
    return best;
  }

  void tile(StagedNest& staged, Block body) {
    Slots next;
    for (const Slot slot : assign_.from) next.push_back(plan_.slots.add({plan_.slots[slot].type}));
    if (!staged.store(assign_.from, next)) return;
    const std::optional<Balance> balance = choose_iterations(staged);
    if (!balance) return;
    if (staged.shape.size() > 2) staged.require_wide_planes();
    const Id iterations_left = add_primitive(graph_, Primitive::subtract, {counted_->end, counted_->counter});
    staged.splice.require(Primitive::less, add_index_constant(graph_, 1), iterations_left);
    KernelStep kernel = staged.finish();
    kernel.balance = balance;
    body.push_back({TimeTiledStep{std::move(kernel), loop_.state, iterations_left}});
    body.push_back({AssignStep{assign_.holder, assign_.arrays, next, assign_.to}});
    loop_.time_tiled_test = staged.splice.test();
    loop_.time_tiled_body = std::move(body);
  }

  Plan& plan_;
  Graph& graph_;
  LoopStep& loop_;
  const AssignStep& assign_;
  const Schedules& schedules_;
  LazySteadyValues& values_;
  std::optional<CountedLoop> counted_;
  SmallVector<const KernelStep*> kernels_;
  bool has_plain_scalars_ = true;
  int separate_bytes_ = 0;  // that the plain body moves for each cell
};

inline void tile_time(Plan& plan, const Schedules& schedules) {
  LazySteadyValues values(plan);
  for_each_block(plan.steps, [&](Block& block) {
    for (Step& step : block) {
      if (LoopStep* const loop = step.action.get_if<LoopStep>()) TimeTiler(plan, *loop, schedules, values).run();
    }
  });
}

}  // namespace weft::inline WEFT_ABI::detail
