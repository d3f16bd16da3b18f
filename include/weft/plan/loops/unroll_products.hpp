// The pass that gives each of many rows of tiny matrices a lane or a thread. A product of those, and the tiny arrays of
// the same rows that it is connected with, become one scalar function.
//
// It needs a verified program with no steps yet.
#pragma once

#include "weft/plan/loops/scalariser.hpp"

namespace weft::inline WEFT_ABI::detail {

class ProductUnrolling {
 public:
  explicit ProductUnrolling(LoopPass& pass) : p_(pass), graph_(pass.graph) {}

  void run() {
    for (Id id = 0; id != p_.old_size; ++id) {
      if (graph_[id].op != Op::contraction || taken_.contains(id) || p_.placement.homes(id).size() != 1) continue;
      if (const Id rows = rows_of(id); rows != no_id)
        LoopPass::attempt([&] { return unroll(region_of(id, rows), rows); });
    }
  }

 private:
  /// The one long extent of an array whose others are tiny, or no_id.
  Id rows_of(Id array) {
    const Op op = graph_[array].op;
    if (op != Op::generate && op != Op::fold && op != Op::contraction && op != Op::update) return no_id;
    Ids shape = p_.steady_shape(array);
    const std::size_t rank = shape.size();
    if (op == Op::fold) shape.push_back(p_.steady_shape(SeededView(graph_[array]).input).back());
    if (op == Op::contraction) {
      const ContractionView product(graph_[array]);
      const Ids left = p_.steady_shape(product.left);
      shape.append(left.end() - product.summed_axes, product.summed_axes);
    }
    // One question for each axis keeps the plan from following extents that rule the array out anyway.
    for (std::size_t k = 0; k != rank; ++k) {
      Id suits = p_.apply(Primitive::less_equal, p_.number(p_.tunings.fewest_unrolled_rows), shape[k]);
      for (std::size_t other = 0; other != shape.size(); ++other) {
        if (other != k)
          suits = p_.both(suits, p_.apply(Primitive::less_equal, shape[other], p_.number(p_.tunings.unrolled_side)));
      }
      if (p_.holds(suits)) return shape[k];
    }
    return no_id;
  }

  /// An array may not join if it needs the region through one that stays outside.
  Ids region_of(Id product, Id rows) {
    KeySet connected;
    Ids found;
    for (Ids pending{product}; !pending.empty();) {
      const Id id = pending.back();
      pending.pop_back();
      if (taken_.contains(id) || connected.contains(id) || p_.placement.homes(id) != p_.placement.homes(product))
        continue;
      if (const Id own = rows_of(id); own == no_id || !p_.agree(own, rows)) continue;
      connected.insert(found.push_back(id));
      refuse_unless(found.size() <= most_arrays);
      pending.append(p_.arrays_under(id));
      pending.append(p_.users_of(id));
    }
    std::sort(found.begin(), found.end());
    KeyMap<Id> levels;  // of what needs the region: how often a path to it has left the region
    for (Id id = found.front(); id <= found.back(); ++id) {
      if (!is_array_level(graph_[id].op)) continue;
      Id level = connected.contains(id) ? 1 : 0;
      for (const Id below : graph_.scalars_under(graph_[id].operands)) {
        if (levels.contains(below))
          level = std::max(level, levels.at(below) + (connected.contains(below) && !connected.contains(id) ? 1 : 0));
      }
      if (level != 0) levels[id] = level;
    }
    found.erase_if([&](Id id) { return levels.at(id) != levels.at(product); });
    for (const Id id : found) taken_.insert(id);
    return found;
  }

  Id unroll(const Ids& region, Id rows) {
    const auto is_inside = [&](Id id) { return std::binary_search(region.begin(), region.end(), id); };
    // Two regions whose arrays alternate might each need the other.
    refuse_unless(region.front() >= unrolled_below_);
    Scalariser scalariser(p_, {rows}, is_inside);
    Ids roots = region;
    roots.erase_if([&](Id id) { return !p_.plan.program.results.contains(id) && p_.users_of(id).all(is_inside); });
    Id effect = p_.truth(true);
    for (const Id id : region) effect = scalariser.joined(effect, scalariser.checks_of(id, 0));
    SmallVector<Cells> arrays;
    for (const Id root : roots) {
      Cells& cells = arrays.push_back(scalariser.cells_of(root, 0));
      refuse_unless(!cells.values.empty());
      cells.values.front() = p_.after(effect, cells.values.front());
    }
    // With no fallback, a condition that only a run can test is a check that the kernel cannot make.
    refuse_unless(p_.holds(scalariser.condition));
    const Ids made = scalariser.rows.publish(arrays);
    for (std::size_t k = 0; k != roots.size(); ++k) p_.replace(roots[k], made[k]);
    return unrolled_below_ = region.back() + 1;
  }

  static constexpr std::size_t most_arrays = 400;

  LoopPass& p_;
  Graph& graph_;
  KeySet taken_;
  Id unrolled_below_ = 0;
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
  ProductUnrolling(pass).run();
  pass.finish();
}

}  // namespace weft::inline WEFT_ABI::detail
