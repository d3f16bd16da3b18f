// The pass that has a GPU compute a product which is far larger than its factors a band at a time, along with all that
// follows from it until the arrays are small again. The scores of attention then take memory in proportion to the
// tokens, and not to their square.
//
// It needs a verified program with no steps yet. It guarantees that the same operations make each element, except that
// a fold or a sum across the bands is associated otherwise.
#pragma once

#include "weft/plan/bands/band_loop.hpp"

namespace weft::inline WEFT_ABI::detail {

class ProductBanding {
 public:
  explicit ProductBanding(LoopPass& pass) : p_(pass), graph_(pass.graph) {}

  /// Cuts the products of one region, and returns whether there was any.
  bool run() {
    Ids products;
    for (Id id = 0; id != p_.old_size; ++id) {
      if (graph_[id].op == Op::contraction && p_.placement.homes(id).size() == 1 &&
          p_.placement.scopes()[p_.home_of(id)].nesting < max_control_depth &&
          p_.at_least(bands_of(id), Tunings::fewest_bands))
        products.push_back(id);
    }
    KeySet tried;
    for (const Id product : products) {
      // Batches come first, since nothing is summed across them.
      const Id bands = bands_of(product);
      const Ids shape = p_.steady_shape(product);
      for (std::size_t axis = 0; axis != first_column_of(product); ++axis) {
        const bool is_new = tried.insert(Key{p_.home_of(product), shape[axis], add_product(graph_, shape)}).is_new;
        if (is_new && p_.holds(p_.apply(Primitive::less_equal, bands, shape[axis])) &&
            cut(BandRegion(p_, products, product, shape[axis]), shape[axis], bands))
          return true;
      }
    }
    return false;
  }

 private:
  [[nodiscard]] std::size_t first_column_of(Id product) const {
    const ContractionView view(graph_[product]);
    return graph_.rank(view.left) - view.summed_axes;
  }

  /// A host scalar. There are few enough that a total across them keeps to the manual's bound.
  Id bands_of(Id product) {
    const ContractionView view(graph_[product]);
    const Ids left = p_.steady_shape(view.left);
    const Ids shape = p_.steady_shape(product);
    const std::size_t first_column = first_column_of(product);
    const Id rows = add_product(graph_, {shape.begin() + view.batch_axes, shape.begin() + first_column});
    const Id columns = add_product(graph_, {shape.begin() + first_column, shape.end()});
    const Id terms = add_product(graph_, {left.begin() + first_column, left.end()});
    const Id fewest_lines = p_.times(terms, p_.number(p_.tunings.band_reuse));
    const Id by_rows =
        p_.apply(Primitive::divide, rows, p_.apply(Primitive::max, fewest_lines, p_.number(p_.tunings.band_rows)));
    const Id by_cells = p_.apply(Primitive::divide, add_product(graph_, shape), p_.number(p_.tunings.band_cells));
    const Id bands =
        p_.apply(Primitive::min, p_.apply(Primitive::min, by_rows, by_cells), p_.number(p_.tunings.longest_chain));
    return p_.choose(p_.apply(Primitive::less_equal, p_.times(fewest_lines, p_.number(2)), columns), bands,
                     p_.number(1));
  }

  bool cut(BandRegion region, Id extent, Id bands) {
    const auto parts = [this](Id whole, Id part) {
      return p_.apply(Primitive::divide, p_.plus(whole, p_.minus(part, p_.number(1))), part);
    };
    // A long band is a whole number of a product's tiles.
    constexpr std::int64_t tile = 64;
    const Id share = parts(extent, bands);
    const Id each = p_.choose(p_.apply(Primitive::less, share, p_.number(4 * tile)), share,
                              p_.times(parts(share, p_.number(tile)), p_.number(tile)));
    // Most exits serve only their own loop, and are never whole.
    SmallVector<BandLoop> loops;  // by level
    KeySet needed;
    for (Ids pending = p_.plan.program.results; !pending.empty();) {
      const Id array = pending.back();
      pending.pop_back();
      if (!needed.insert(array).is_new) continue;
      if (region[array].is_exit) {
        while (loops.size() <= region[array].level)
          loops.push_back(BandLoop(p_, region, static_cast<Id>(loops.size()), extent, each));
        pending.append(loops[region[array].level].add(array));
      } else {
        for (const BandUses::Use& use : region.uses.of(array, no_id)) pending.push_back(use.array);
      }
    }
    for (BandLoop& loop : loops) loop.finish();
    return !loops.empty();
  }

  LoopPass& p_;
  Graph& graph_;
};

inline void band_products(Plan& plan, const NewCollectives& collectives) {
  // Most programs are ruled out by one question, which every run must ask again.
  Speculation probe(plan);
  Id most_cells = probe.number(0);
  for (Id id = 0, size = probe.graph.size(); id != size; ++id) {
    if (probe.graph[id].op == Op::contraction)
      most_cells = probe.apply(Primitive::max, most_cells, add_product(probe.graph, Ids(probe.graph.shape(id))));
  }
  const Id enough = probe.number(Tunings::fewest_bands * plan.tunings.band_cells);
  bool may_cut = !probe.holds(probe.apply(Primitive::less, most_cells, enough));
  drop_dead_nodes(plan.program);
  // The loops of two regions might each need the other, so each region is sought in the graph that the last has left.
  constexpr int most_regions = 8;
  for (int round = 0; may_cut && round != most_regions; ++round) {
    LoopPass pass(plan, collectives);
    may_cut = ProductBanding(pass).run();
    pass.finish();
  }
}

}  // namespace weft::inline WEFT_ABI::detail
