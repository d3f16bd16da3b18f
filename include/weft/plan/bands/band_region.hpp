// Finds the arrays that can be computed a band at a time, so that those with an element for each pair of lines of a
// product are never whole.
//
// A *pairwise* array is such a product, or a large array that follows from one. An *exit* is a small array that reads a
// pairwise one. An exit that needs all of another has a higher *level*, and each level becomes one loop over the bands.
#pragma once

#include "weft/plan/bands/band_uses.hpp"

namespace weft::inline WEFT_ABI::detail {

class BandRegion {
 public:
  struct Entry {
    Id axis = no_id;    // that is cut, among those that it walks; or no_id if the array is outside the region
    Id level = 0;       // of the first loop that can compute its bands
    Id ready = 0;       // how many loops must have run before all of it can be had
    Id family = no_id;  // of a pairwise array or an exit: the first of the products that it follows from
    bool is_exit = false;

    [[nodiscard]] bool is_pairwise() const { return family != no_id && !is_exit; }
  };

  /// `products` are those that are worth cutting, and `leader` is one of them, with an axis of this `extent`.
  BandRegion(LoopPass& pass, Ids products, Id leader, Id extent)
      : uses(pass, extent), p_(pass), graph_(pass.graph), products_(std::move(products)), leader_(leader) {
    products_.erase_if([&](Id id) { return p_.placement.homes(id) != p_.placement.homes(leader) || !is_large(id); });
    do {
      entries_.assign(p_.old_size, {});
      for (Id id = 0; id != p_.old_size; ++id) {
        if (is_array_level(graph_[id].op) && !p_.placement.homes(id).empty()) visit(id);
      }
    } while (drop_families());
  }

  const Entry& operator[](Id array) const { return entries_[array]; }

  /// Whether an array has over a quarter of the leader's elements.
  bool is_large(Id array) { return has_quarter_of(array, add_product(graph_, p_.steady_shape(leader_))); }

  /// Whether it would be large if the leader's batches did not share it, as they may a mask.
  bool is_large_for_one_batch(Id array) {
    const Ids shape = p_.steady_shape(leader_);
    const Id cells = add_product(graph_, {shape.begin() + ContractionView(graph_[leader_]).batch_axes, shape.end()});
    return has_quarter_of(array, cells);
  }

  /// Whether the bands of an exit are terms of each of its elements, and not parts of the array.
  [[nodiscard]] bool is_total(Id array) const { return entries_[array].axis >= graph_.rank(array); }

  BandUses uses;

 private:
  using Use = BandUses::Use;

  bool has_quarter_of(Id array, Id cells) {
    const Id own = add_product(graph_, p_.steady_shape(array));
    return p_.holds(p_.apply(Primitive::less, cells, p_.times(own, p_.number(4))));
  }

  [[nodiscard]] bool is_banded(const Use& use) const {
    return use.axis != no_id && use.axis == entries_[use.array].axis;
  }

  void visit(Id id) {
    const SmallVector<Use> whole = uses.of(id, no_id);
    const bool reads_pairs = whole.any([this](const Use& use) { return entries_[use.array].is_pairwise(); });
    // What the region's small arrays lead to may be computed twice, so that must not be a product.
    const bool may_join = reads_pairs || products_.contains(id) ||
                          (graph_[id].op != Op::contraction &&
                           whole.any([this](const Use& use) { return entries_[use.array].axis != no_id; }));
    if (may_join && is_array(graph_[id].op) && p_.placement.homes(id) == p_.placement.homes(leader_)) {
      for (Id axis = 0, end = static_cast<Id>(uses.walked_extents(id).size()); axis != end; ++axis) {
        if (uses.can_cut(id, axis) && join(id, axis, reads_pairs)) return;
      }
    }
    for (const Use& use : whole) {
      entries_[id].ready = std::max(entries_[id].ready, entries_[use.array].ready);
      if (entries_[use.array].is_pairwise()) needed_whole_.push_back(use.array);
    }
  }

  bool join(Id id, Id axis, bool reads_pairs) {
    const SmallVector<Use> own = uses.of(id, axis);
    const bool is_product = products_.contains(id);
    const bool is_pairwise = is_product || (reads_pairs && is_large(id));
    if ((axis >= graph_.rank(id) && (is_pairwise || !reads_pairs)) ||
        own.any([this](const Use& use) { return entries_[use.array].is_pairwise() && !is_banded(use); }) ||
        !(is_product || own.any([this](const Use& use) { return is_banded(use); })))
      return false;
    Entry& entry = entries_[id] = {axis, 0, 0, is_product ? id : no_id, reads_pairs && !is_pairwise};
    for (const Use& use : own) {
      const Entry& used = entries_[use.array];
      entry.level = std::max(entry.level, is_banded(use) ? used.level : used.ready);
      if (!used.is_pairwise()) continue;
      const Id other = family_of(use.array);
      if (entry.family != no_id) entries_[std::max(entry.family, other)].family = std::min(entry.family, other);
      entry.family = std::min(entry.family, other);
    }
    entry.ready = entry.level + 1;
    return true;
  }

  [[nodiscard]] Id family_of(Id array) const {
    while (entries_[array].family != array) array = entries_[array].family;
    return array;
  }

  /// Whether a product's factor has been widened from 16 bits.
  [[nodiscard]] bool is_narrow(Id factor) const {
    while (!is_short_float(graph_[factor].fields.front()) && graph_[factor].op == Op::generate) {
      Id value = GenerateView(graph_[factor]).values.at(0);
      if (graph_[value].op == Op::convert) value = only_operand(graph_[value]);
      if (!is_array_access(graph_[value].op)) return is_short_float(graph_[value].type);
      factor = AccessView(graph_[value]).array;
    }
    return is_short_float(graph_[factor].fields.front());
  }

  /// Whether `chain_products` is likely to make one kernel of these, which stores nothing at all.
  bool is_chain(const Ids& products) {
    if (p_.tunings.has_tensor_cores == 0 || products.size() != 2 || !entries_[products.back()].is_exit) return false;
    constexpr std::int64_t widest = 128;
    return products.all([this](Id id) {
      const ContractionView product(graph_[id]);
      return is_narrow(product.left) && is_narrow(product.right) &&
             !p_.at_least(entries_[id].is_exit ? p_.steady_shape(id).back() : uses.walked_extents(id).back(),
                          widest + 1);
    });
  }

  /// Leaves out the families that gain nothing from bands, and returns whether there were any.
  bool drop_families() {
    for (const Id result : p_.plan.program.results) {
      if (entries_[result].is_pairwise()) needed_whole_.push_back(result);
    }
    KeySet dropped;
    for (const Id array : std::exchange(needed_whole_, {})) dropped.insert(family_of(array));
    KeyMap<Ids> levels;
    KeyMap<Ids> products;
    for (Id id = 0; id != p_.old_size; ++id) {
      if (entries_[id].family == no_id) continue;
      Ids& own = levels[family_of(id)];
      if (entries_[id].is_exit && !own.contains(entries_[id].level)) own.push_back(entries_[id].level);
      if (graph_[id].op == Op::contraction) products[family_of(id)].push_back(id);
    }
    const std::size_t before = products_.size();
    products_.erase_if([&](Id id) {
      if (entries_[id].family == no_id) return false;
      const Id family = family_of(id);
      return dropped.contains(family) || levels.at(family).size() > Tunings::band_levels ||
             is_chain(products.at(family));
    });
    return products_.size() != before;
  }

  LoopPass& p_;
  Graph& graph_;
  Ids products_;
  Id leader_;
  SmallVector<Entry> entries_;  // by node
  Ids needed_whole_;
};

}  // namespace weft::inline WEFT_ABI::detail
