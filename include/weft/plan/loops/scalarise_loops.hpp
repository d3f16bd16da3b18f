// The pass that takes loops over arrays into kernels, where that leaves no loop for the host.
//
// A loop whose cells, or whose small rows, do not depend on one another becomes a scalar loop in each, with its state
// in registers. One over tiny matrices takes its neighbours along. A loop whose iterations do not becomes an axis.
//
// It needs a verified program with no steps yet.
#pragma once

#include "weft/plan/loops/parallel_axes.hpp"
#include "weft/plan/loops/tiny_rows.hpp"

namespace weft::inline WEFT_ABI::detail {

class LoopScalarising {
 public:
  LoopScalarising(LoopPass& pass, Id repeat)
      : p_(pass), graph_(pass.graph), repeat_(repeat), loop_(graph_[repeat]), count_(pass.count_of(repeat)) {}

  /// What takes the place of the loop, or no_id.
  Id run() {
    const std::int64_t fewest = p_.tunings.fewest_merged_iterations;
    const bool is_fixed = count_ != no_id && p_.is_fixed(p_.steady(count_));
    if (is_fixed && !p_.at_least(p_.steady(count_), 1)) return no_id;
    is_entered_ = is_fixed;
    Ids whole;
    for (const Id array : graph_.items(loop_.initial)) {
      if (graph_.rank(array) > whole.size()) whole = p_.steady_shape(array);
    }
    Id made = no_id;
    if (p_.is_fixed(add_product(graph_, whole)) && (!is_fixed || p_.at_least(p_.steady(count_), fewest) ||
                                                    p_.at_least(add_product(graph_, whole), p_.tunings.many_rows))) {
      made = LoopPass::attempt([&] { return in_rows(whole); });
      if (made == no_id && !whole.empty()) made = LoopPass::attempt([&] { return in_rows(large_extents(whole)); });
    }
    if (made != no_id || count_ == no_id) return made;
    return LoopPass::attempt([&] { return ParallelAxes(p_, [this](Id id) { return is_inside(id); }).run(repeat_); });
  }

 private:
  bool is_inside(Id array) { return p_.is_within(array, repeat_, is_entered_); }

  Ids large_extents(const Ids& whole) {
    Ids large = whole;
    large.erase_if([this](Id extent) { return !p_.at_least(extent, p_.tunings.unrolled_extent + 1); });
    refuse_unless(large != whole);
    return large;
  }

  Id in_rows(const Ids& shape) {
    const auto inside = [this](Id id) { return id == repeat_ || is_inside(id); };
    Scalariser scalariser(p_, shape, inside);
    std::int64_t scalars = 0;
    for (const Id array : Ids(graph_.items(loop_.initial))) {
      const Cells cells = scalariser.rows.layout(p_.steady_shape(array), graph_[array].fields);
      scalars += static_cast<std::int64_t>(cells.count() * cells.fields.size());
    }
    // A few rows would leave most lanes idle, which could have shared out the cells.
    const Id rows = add_product(graph_, shape);
    refuse_unless(p_.at_least(rows, 1) && scalars <= p_.tunings.unrolled_state &&
                  (scalars <= p_.tunings.unrolled_lone_state || p_.at_least(rows, scalars)));
    Scalariser::Finished made = scalariser.finished(repeat_, 0);
    refuse_unless(!made.arrays.front().values.empty());
    for (Cells& cells : made.arrays) {
      if (!cells.values.empty() && graph_[cells.values.front()].op != Op::loop_result)
        cells.values.front() = p_.after(made.effect, cells.values.front());
    }
    return p_.unless_by_loop(scalariser.condition, scalariser.rows.publish(made.arrays), repeat_);
  }

  LoopPass& p_;
  Graph& graph_;
  Id repeat_;
  LoopView loop_;
  Id count_;
  bool is_entered_ = false;  // whether the loop is known to make an iteration
};

inline void scalarise_loops(Plan& plan, const NewCollectives& collectives) {
  LoopPass pass(plan, collectives);
  TinyRows tiny(pass, TinyRows::Members::arrays_and_loops);
  const auto is_matrix_of_rows = [&](Id array) { return pass.graph.rank(array) > 2; };
  pass.for_each_loop([&](Id repeat) {
    const bool is_seed = pass.graph.items(LoopView(pass.graph[repeat]).initial).any(is_matrix_of_rows);
    if (is_seed) tiny.unroll_around(repeat);
    if (tiny.has_unrolled(repeat)) return repeat;
    const Id made = LoopScalarising(pass, repeat).run();
    if (made != no_id) tiny.leave_out(repeat);
    return made;
  });
  pass.finish();
}

}  // namespace weft::inline WEFT_ABI::detail
