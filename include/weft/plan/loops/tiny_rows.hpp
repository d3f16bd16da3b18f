// Gives each of many rows of tiny matrices a lane or a thread. A product of those or a loop over them, and the tiny
// arrays and loops of the same rows that it is connected with, become one scalar function.
//
// It needs a verified program with no steps yet.
#pragma once

#include "weft/plan/loops/scalariser.hpp"

namespace weft::inline WEFT_ABI::detail {

class TinyRows {
 public:
  /// What a region may have. Loops are left to the pass that takes them outer ones first.
  enum class Members : std::uint8_t { arrays, arrays_and_loops };

  TinyRows(LoopPass& pass, Members members) : p_(pass), graph_(pass.graph), members_(members) {}

  /// Replaces the region around a contraction or a `repeat`, unless that has been tried.
  void unroll_around(Id seed) {
    if (tried_.contains(seed) || p_.placement.homes(seed).size() != 1) return;
    if (const Id rows = rows_of(seed); rows != no_id)
      LoopPass::attempt([&] { return unroll(region_of(seed, rows), rows); });
  }

  /// Says that a node has been replaced in another way, so that no region may have it.
  void leave_out(Id node) { tried_.insert(node); }

  [[nodiscard]] bool has_unrolled(Id node) const { return unrolled_.contains(node); }

 private:
  /// The one long extent of an array whose others are tiny, or of all those of a loop's state; or no_id.
  Id rows_of(Id node) {
    const Op op = graph_[node].op;
    const bool has_loops = members_ == Members::arrays_and_loops;
    if (has_loops && op == Op::result && graph_[ResultView(graph_[node]).producer].op == Op::repeat)
      return rows_of(ResultView(graph_[node]).producer);
    if (has_loops && op == Op::repeat) return rows_of_state(node);
    if (op != Op::generate && op != Op::fold && op != Op::contraction && op != Op::update) return no_id;
    Ids shape = p_.steady_shape(node);
    const std::size_t rank = shape.size();
    if (op == Op::fold) shape.push_back(p_.steady_shape(SeededView(graph_[node]).input).back());
    if (op == Op::contraction) {
      const ContractionView product(graph_[node]);
      const Ids left = p_.steady_shape(product.left);
      shape.append(left.end() - product.summed_axes, product.summed_axes);
    }
    const int side = p_.tunings.unrolled_side;
    if (!has_loops) return long_extent(shape, rank, side);
    if (op == Op::contraction) {
      const Id rows = long_extent(shape, rank, p_.tunings.unrolled_extent);
      const bool is_short = rows != no_id && p_.holds(p_.apply(Primitive::less_equal, add_product(graph_, shape),
                                                               p_.times(rows, p_.number(side * side * side))));
      return is_short ? rows : no_id;
    }
    // A fold of a whole matrix goes along one axis of all its cells.
    const bool is_flat = shape.size() == 2 && (op == Op::fold || is_only_folded(node));
    return long_extent(shape, rank, is_flat ? most_cells() : p_.tunings.unrolled_extent);
  }

  [[nodiscard]] int most_cells() const { return p_.tunings.unrolled_extent * p_.tunings.unrolled_extent; }

  bool is_only_folded(Id array) {
    return !p_.plan.program.results.contains(array) && Ids(p_.users_of(array)).all([&](Id user) {
      return graph_[user].op == Op::fold ||
             (graph_[user].op == Op::generate && graph_.shape(user) == graph_.shape(array) && is_only_folded(user));
    });
  }

  Id rows_of_state(Id repeat) {
    if ((graph_[repeat].bits & (repeat_is_fallback | repeat_is_merge_sort)) != 0) return no_id;
    Id rows = no_id;
    for (const Id array : Ids(graph_.items(LoopView(graph_[repeat]).initial))) {
      const Id own = long_extent(p_.steady_shape(array), graph_.rank(array), p_.tunings.unrolled_extent);
      if (own == no_id || (rows != no_id && !p_.agree(own, rows))) return no_id;
      rows = own;
    }
    return rows;
  }

  /// The one of the first `rank` extents that is long, if all the others are at most `side`.
  Id long_extent(const Ids& shape, std::size_t rank, int side) {
    // One question for each axis keeps the plan from following extents that rule the array out anyway.
    for (std::size_t k = 0; k != rank; ++k) {
      Id suits = p_.apply(Primitive::less_equal, p_.number(p_.tunings.fewest_unrolled_rows), shape[k]);
      for (std::size_t other = 0; other != shape.size(); ++other) {
        if (other != k) suits = p_.both(suits, p_.apply(Primitive::less_equal, shape[other], p_.number(side)));
      }
      if (p_.holds(suits)) return shape[k];
    }
    return no_id;
  }

  /// For a loop, they include the arrays outside it that its iterations read.
  Ids operands_of(Id node) {
    if (graph_[node].op != Op::repeat) return p_.arrays_under(node);
    const auto is_beside = [&](Id id) { return is_array_level(graph_[id].op) && !p_.is_within(id, node, false); };
    Ids found = graph_.reachable(graph_[node].operands, is_beside);
    found.erase_if([&](Id id) { return !is_beside(id); });
    return found;
  }

  /// An array may not join if it needs the region through one that stays outside.
  Ids region_of(Id seed, Id rows) {
    KeySet connected;
    Ids found;
    for (Ids pending{seed}; !pending.empty();) {
      const Id id = pending.back();
      pending.pop_back();
      if (tried_.contains(id) || connected.contains(id) || p_.placement.homes(id) != p_.placement.homes(seed)) continue;
      if (const Id own = rows_of(id); own == no_id || !p_.agree(own, rows)) continue;
      connected.insert(found.push_back(id));
      refuse_unless(found.size() <= most_arrays);
      pending.append(operands_of(id));
      pending.append(p_.users_of(id));
    }
    std::sort(found.begin(), found.end());
    const Ids within = within_loops_of(found);
    const auto is_member = [&](Id id) { return connected.contains(id) || has(within, id); };
    KeyMap<Id> levels;  // of what needs the region: how often a path to it has left the region
    for (Id id = found.front(); id <= found.back(); ++id) {
      if (!is_array_level(graph_[id].op)) continue;
      Id level = connected.contains(id) ? 1 : 0;
      for (const Id below : graph_.scalars_under(graph_[id].operands)) {
        if (levels.contains(below))
          level = std::max(level, levels.at(below) + (is_member(below) && !is_member(id) ? 1 : 0));
      }
      if (level != 0) levels[id] = level;
    }
    // A loop and its results go together.
    const auto level_of = [&](Id id) {
      return levels.at(graph_[id].op == Op::result ? ResultView(graph_[id]).producer : id);
    };
    found.erase_if([&](Id id) {
      const bool is_orphan = graph_[id].op == Op::result && !connected.contains(ResultView(graph_[id]).producer);
      return is_orphan || level_of(id) != level_of(seed);
    });
    for (const Id id : found) tried_.insert(id);
    refuse_unless(found.all([&](Id id) { return levels.at(id) == level_of(id); }));
    return found;
  }

  /// Whether an array follows from its indices alone, as an identity matrix does. Its elements are then constants.
  [[nodiscard]] bool is_formula(Id array) const {
    if (graph_[array].op != Op::generate) return false;
    const Ids scalars = graph_.scalars_under(GenerateView(graph_[array]).values);
    return scalars.size() <= longest_formula &&
           !scalars.any([this](Id id) { return is_array_level(graph_[id].op) || graph_[id].effects; }) &&
           !graph_[ArrayView(graph_[array]).checks].reaches_arrays;
  }

  static bool has(const Ids& sorted, Id id) { return std::binary_search(sorted.begin(), sorted.end(), id); }

  /// What only the iterations of a region's loops compute, in order.
  Ids within_loops_of(const Ids& region) {
    Ids within;
    for (const Id repeat : region) {
      if (graph_[repeat].op != Op::repeat) continue;
      const auto is_outside = [&](Id id) { return is_array_level(graph_[id].op) && !p_.is_within(id, repeat, false); };
      for (const Id id : graph_.reachable(graph_[repeat].operands, is_outside)) {
        if (is_array_level(graph_[id].op) && !is_outside(id)) within.push_back(id);
      }
    }
    std::sort(within.begin(), within.end());
    return within;
  }

  Id unroll(const Ids& region, Id rows) {
    // Two regions whose arrays alternate might each need the other.
    refuse_unless(
        spans_.all([&](const Span& other) { return other.last < region.front() || region.back() < other.first; }));
    const Ids within = within_loops_of(region);
    const auto is_inside = [&](Id id) { return has(region, id) || has(within, id); };
    const auto is_loop = [&](Id id) { return graph_[id].op == Op::repeat && has(region, id); };
    const auto is_inlined = [&](Id id) { return is_inside(id) || is_formula(id); };
    Scalariser scalariser(p_, {rows}, is_inlined);
    if (members_ == Members::arrays_and_loops) scalariser.most_terms = most_cells();
    Ids roots = region;
    roots.erase_if([&](Id id) {
      if (is_loop(id)) return refuse_unless(p_.users_of(id).all(is_inside)), true;
      return !p_.plan.program.results.contains(id) && p_.users_of(id).all(is_inside);
    });
    Id effect = p_.truth(true);
    for (const Id id : region) effect = scalariser.joined(effect, scalariser.checks_at(id, p_.home_of(id), 0));
    for (const Id id : region) {
      for (const Id beside : operands_of(id))
        effect = is_formula(beside) ? scalariser.joined(effect, scalariser.checks_of(beside, 0)) : effect;
    }
    SmallVector<Cells> arrays;
    for (const Id root : roots) {
      Cells& cells = arrays.push_back(scalariser.cells_of(root, 0));
      refuse_unless(!cells.values.empty());
      cells.values.front() = p_.after(effect, cells.values.front());
    }
    // With no fallback, a condition that only a run can test is a check that the kernel cannot make.
    refuse_unless(!arrays.empty() && p_.holds(scalariser.condition));
    // Whatever else asks for the extents of a loop's results must not keep that loop.
    Ids extents;
    for (Id id = region.front(); region.any(is_loop) && id != p_.old_size; ++id) {
      if (graph_[id].op != Op::extent || !is_loop(only_operand(graph_[id]))) continue;
      refuse_unless(p_.steady(extents.push_back(id)) != id);
    }
    const Ids made = scalariser.rows.publish(arrays, region.any(is_loop) ? Rows::Kernel::own : Rows::Kernel::any);
    for (std::size_t k = 0; k != roots.size(); ++k) p_.replace(roots[k], made[k]);
    for (const Id extent : extents) p_.replace(extent, p_.steady(extent));
    // The plan holds for these extents alone. As constants, they make the strides between the lanes constants too.
    for (const Id extent : scalariser.unrolled_extents) {
      for (const Id id : graph_.scalars_under({p_.steady(extent)})) {
        if (graph_[id].op == Op::host_value && graph_[id].type == ScalarType::i64 &&
            p_.small(id, p_.tunings.unrolled_extent))
          p_.replace(id, p_.pinned(id));
      }
    }
    for (const Id id : region) unrolled_.insert(id);
    return spans_.push_back({region.front(), region.back()}).last;
  }

  struct Span {
    Id first, last;
  };

  static constexpr std::size_t most_arrays = 400, longest_formula = 12;

  LoopPass& p_;
  Graph& graph_;
  Members members_;
  KeySet tried_, unrolled_;
  SmallVector<Span> spans_;
};

inline void unroll_products(Plan& plan, const NewCollectives& collectives) {
  // Most programs are ruled out by few questions, which every run must ask again.
  Speculation probe(plan);
  bool has_short_sum = false;
  for (Id id = 0, size = probe.graph.size(); id != size && !has_short_sum; ++id) {
    if (probe.graph[id].op != Op::contraction) continue;
    const Id terms = probe.graph.shape(ContractionView(probe.graph[id]).left).back();
    has_short_sum = !probe.at_least(terms, plan.tunings.unrolled_side + 1);
  }
  drop_dead_nodes(plan.program);
  if (!has_short_sum) return;
  LoopPass pass(plan, collectives);
  TinyRows rows(pass, TinyRows::Members::arrays);
  for (Id id = 0; id != pass.old_size; ++id) {
    if (pass.graph[id].op == Op::contraction) rows.unroll_around(id);
  }
  pass.finish();
}

}  // namespace weft::inline WEFT_ABI::detail
