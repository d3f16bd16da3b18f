// Builds the loop that computes the exits of one level of a region, a band in each iteration.
#pragma once

#include "weft/plan/bands/band_region.hpp"

namespace weft::inline WEFT_ABI::detail {

class BandLoop {
 public:
  /// The bands take `each` of `extent` positions, and the last one what is left.
  BandLoop(LoopPass& pass, BandRegion& region, Id level, Id extent, Id each)
      : p_(pass),
        graph_(pass.graph),
        region_(region),
        level_(level),
        first_(p_.times(counter_, each)),
        length_(p_.apply(Primitive::min, each, p_.minus(extent, first_))),
        count_(p_.apply(Primitive::divide, p_.plus(extent, p_.minus(each, p_.number(1))), each)) {}

  /// Has the loop give all of an exit. Returns the further arrays that it then needs from outside.
  Ids add(Id exit) {
    exits_.push_back(exit);
    Ids needed;
    for (SmallVector<Use> pending{Use{exit, region_[exit].axis}}; !pending.empty();) {
      const Use use = pending.back();
      pending.pop_back();
      if (!is_copied(use)) {
        needed.push_back(use.array);
      } else if (const std::uint64_t key = pair_key(use.array, use.axis); !bands_.contains(key)) {
        bands_[copied_.push_back(key)] = no_id;
        pending.append(region_.uses.of(use.array, use.axis));
      }
    }
    return needed;
  }

  /// Has the loop's results take the place of its exits.
  void finish() {
    if (exits_.empty()) return;
    std::sort(copied_.begin(), copied_.end());
    for (const std::uint64_t key : copied_) {
      const Id band = copy(static_cast<Id>(key >> 32), static_cast<Id>(key));
      bands_[key] = band;
    }
    Ids initial;
    Ids next;
    for (const Id exit : exits_) {
      const GraphNode node = graph_[exit];
      const Ids shape = graph_.shape(exit);
      const Id earlier = p_.result(state_, next.size(), node.fields, shape);
      Ids start = node.op == Op::fold && region_.is_total(exit) ? graph_.items(SeededView(node).seed) : Ids{};
      while (start.size() != node.fields.size()) start.push_back(add_constant(graph_, node.fields[start.size()], 0));
      initial.push_back(p_.generate(shape, start, 0, graph_.items(ArrayView(node).checks)));
      next.push_back(region_.is_total(exit) ? with_terms(exit, earlier) : with_part(exit, earlier));
    }
    const Id test = p_.apply(Primitive::less, counter_, count_);
    const Id loop =
        graph_.add({.op = Op::repeat, .bits = repeat_is_entered}, {state_, p_.list(initial), test, p_.list(next)});
    for (std::size_t k = 0; k != exits_.size(); ++k)
      p_.replace(exits_[k], p_.result(loop, k, graph_[exits_[k]].fields, graph_.shape(exits_[k])));
  }

 private:
  using Use = BandUses::Use;

  /// Whether the loop computes this band itself. A large generate, such as a mask, would otherwise be stored whole.
  bool is_copied(const Use& use) {
    const BandRegion::Entry& entry = region_[use.array];
    if (use.axis == no_id) return false;
    if (use.axis == entry.axis && (entry.is_pairwise() || entry.level == level_)) return true;
    return graph_[use.array].op == Op::generate && region_.uses.can_cut(use.array, use.axis) &&
           (entry.axis == no_id ? region_.is_large_for_one_batch(use.array) : region_.is_large(use.array));
  }

  Ids shape_of_band(Id array, Id axis) {
    Ids shape = graph_.shape(array);
    if (axis < shape.size()) shape[axis] = length_;
    return shape;
  }

  /// The index, in the whole array, of a band's cell.
  Ids index_in(Id array, Id axis) {
    Ids index = p_.axes(0, graph_.rank(array));
    index[axis] = p_.plus(first_, index[axis]);
    return index;
  }

  Id band_of(const Use& use) {
    if (use.axis == no_id) return use.array;
    if (const Id* const copied = bands_.find(pair_key(use.array, use.axis))) return *copied;
    return p_.generate(shape_of_band(use.array, use.axis), p_.read_all(use.array, index_in(use.array, use.axis)));
  }

  /// Its checks still speak of the whole array.
  Id copy(Id array, Id axis) {
    const GraphNode node = graph_[array];
    Ids operands{p_.list(shape_of_band(array, axis)), ArrayView(node).checks};
    if (node.op == Op::generate) {
      operands.append(copy_function(array, axis));
      return graph_.add(node, operands);
    }
    const SmallVector<Use> uses = region_.uses.of(array, axis);
    operands.push_back(band_of(uses[0]));
    if (node.op == Op::contraction) operands.push_back(band_of(uses[1]));
    if (node.op == Op::fold) {
      const SeededView fold(node);
      operands.append(Ids{fold.combine, axis < graph_.rank(array) ? fold.seed : p_.list({})});
    }
    return graph_.add(node, operands);
  }

  Ids copy_function(Id generate, Id axis) {
    const auto is_leaf = [this](Id id) { return !graph_[id].open; };
    const auto rule = [&](Rewritten& node) {
      const Op op = node.operation.op;
      if (is_leaf(node.original)) return node.original;
      if (op == Op::index && node.operation.attribute == axis) return p_.plus(first_, node.original);
      if (!is_array_access(op)) return node.add_to(graph_);
      const Use use{node.operands.front(), region_.uses.axis_of(node.original, generate, axis)};
      if (op == Op::read && !bands_.contains(pair_key(use.array, use.axis))) return node.add_to(graph_);
      if (op == Op::read) node.operands[1 + use.axis] = p_.axis(axis);
      node.operands.front() = band_of(use);
      return node.add_to(graph_);
    };
    return rewrite(graph_, GenerateView(graph_[generate]).values, rule, is_leaf);
  }

  Id with_part(Id exit, Id earlier) {
    const Id axis = region_[exit].axis;
    Ids values = p_.elements(band_of({exit, axis}));
    values.append(index_in(exit, axis));
    const Id input = p_.generate(shape_of_band(exit, axis), values, generate_is_prologue);
    const Id shape = ArrayView(graph_[exit]).shape;
    const Id checks = p_.list({});
    return graph_.add({Op::update, {}, 0, 0, graph_[exit].fields, p_.adds.update}, {shape, checks, input, earlier});
  }

  Id with_terms(Id exit, Id earlier) {
    const GraphNode node = graph_[exit];
    const Ids terms = p_.elements(band_of({exit, region_[exit].axis}));
    Ids both = p_.elements(earlier);
    both.append(terms);
    Ids totals;
    if (node.op == Op::contraction) {
      totals.push_back(p_.plus(both.front(), both.back()));
    } else {
      const SeededView fold(node);
      const auto is_leaf = [this](Id id) { return !graph_[id].open; };
      const auto rule = [&](Rewritten& part) {
        if (part.operation.op == Op::operand) return both[part.operation.attribute];
        return is_leaf(part.original) ? part.original : part.add_to(graph_);
      };
      totals = rewrite(graph_, graph_.items(fold.combine), rule, is_leaf);
      for (std::size_t k = 0; graph_.items(fold.seed).empty() && k != totals.size(); ++k)
        totals[k] = p_.choose(p_.equal(counter_, p_.number(0)), terms[k], totals[k]);
    }
    return p_.generate(graph_.shape(exit), totals);
  }

  LoopPass& p_;
  Graph& graph_;
  BandRegion& region_;
  Id level_;
  Id state_ = graph_.add({Op::state});
  Id counter_ = graph_.add({Op::counter, ScalarType::i64}, {state_});
  Id first_, length_, count_;
  Ids exits_;
  SmallVector<std::uint64_t> copied_;  // each an array and an axis
  KeyMap<Id> bands_;                   // by those
};

}  // namespace weft::inline WEFT_ABI::detail
