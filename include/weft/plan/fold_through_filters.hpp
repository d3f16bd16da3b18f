// The pass that folds the elements of a filter where they lie, with the operator's neutral element in place of those
// that are not kept. The filter then stores nothing, and its length is one more total.
//
// It needs a verified program with no steps yet. It leaves a filter alone unless all that reads it is such folds.
#pragma once

#include "weft/core/tunings.hpp"
#include "weft/ir/collective_views.hpp"
#include "weft/ir/placement.hpp"
#include "weft/ir/rewrite.hpp"
#include "weft/ir/simplify.hpp"
#include "weft/nest/neutral.hpp"

namespace weft::inline WEFT_ABI::detail {

class FilterFolding {
 public:
  explicit FilterFolding(ArrayProgram& program)
      : program_(program), graph_(program.graph), users_(graph_.count_users()), owners_(graph_.size(), no_id) {}

  void run() {
    if (!graph_.has(Op::fold)) return;
    find_readers();
    if (!filters_.values().any([](const Filtered& filter) { return filter.is_dropped(); })) return;
    program_.results = rewrite(graph_, program_.results, [&](Rewritten& node) {
      const Id copy = rewritten(node);
      return copies_[node.original] = copy;
    });
    drop_dead_nodes(program_);
  }

 private:
  struct Filtered {
    Ids folds;
    int cost = 0;  // in additions, of the functions between it and its folds
    bool is_needed = false;
    Id counted = no_id;  // the copy of the first fold, if that also counts the elements

    [[nodiscard]] bool is_dropped() const {
      return !is_needed && !folds.empty() && folds.size() <= Tunings::masked_folds && cost <= Tunings::masked_cost;
    }
  };

  /// An array belongs to a filter if it is the result, or a function of that, element by element. A scalar or a list
  /// belongs to it if it mentions such an array.
  void find_readers() {
    const Placement placement(graph_, program_.results, Level::array);
    KeyMap<Id> by_shape;
    for (Id id = 0; id != graph_.size(); ++id) {
      const GraphNode& node = graph_[id];
      Id filter = no_id;
      Id allowed = no_id;  // of a fold: the one operand that may belong to the filter
      if (node.op == Op::result && graph_[ResultView(node).producer].op == Op::filter) {
        filter = owners_[id] = by_shape[ResultView(node).shape] = ResultView(node).producer;
        filters_[filter].is_needed = filters_[filter].is_needed || !graph_.items(ResultView(node).checks).empty();
      } else if (node.op == Op::generate && by_shape.contains(GenerateView(node).shape)) {
        filter = by_shape.at(GenerateView(node).shape);
        filter = owners_[id] = is_elementwise(node, filter) ? filter : no_id;
      } else if (node.op == Op::fold && owners_[SeededView(node).input] != no_id) {
        allowed = SeededView(node).input;
        Filtered& filtered = filters_[owners_[allowed]];
        filtered.folds.push_back(id);
        filtered.is_needed = filtered.is_needed || neutral_of(node).empty() ||
                             node.fields.size() >= max_combined_fields ||
                             placement.homes(id) != placement.homes(owners_[allowed]);
      } else if (node.op != Op::read && !is_array_level(node.op)) {
        for (const Id operand : node.operands) filter = owners_[id] = std::min(filter, owners_[operand]);
      }
      for (const Id operand : node.operands) {
        if (operand != allowed && owners_[operand] != filter) keep(operand);
      }
    }
    for (const Id result : program_.results) keep(result);
  }

  void keep(Id reader) {
    if (owners_[reader] != no_id) filters_[owners_[reader]].is_needed = true;
  }

  bool is_elementwise(const GraphNode& node, Id filter) {
    const GenerateView generate(node);
    return graph_.items(generate.checks).empty() && graph_.scalars_under(generate.values).all([&](Id id) {
      const GraphNode& scalar = graph_[id];
      if (scalar.op == Op::primitive && scalar.open) filters_[filter].cost += row_of(scalar.primitive()).cost;
      return scalar.op != Op::index && !scalar.effects &&
             (!is_array_access(scalar.op) || !scalar.open || owners_[id] == filter);
    });
  }

  [[nodiscard]] SmallVector<Bits> neutral_of(const GraphNode& fold) const {
    return neutral_element(graph_, {graph_.items(SeededView(fold).combine)});
  }

  [[nodiscard]] bool is_dropped(Id filter) const {
    return filters_.contains(filter) && filters_.at(filter).is_dropped();
  }

  Id rewritten(Rewritten& node) {
    const GraphNode old = graph_[node.original];
    if (old.op == Op::extent && is_dropped(only_operand(old))) return length_of(only_operand(old), node.original);
    if (old.op != Op::fold || !is_dropped(owners_[SeededView(old).input]))
      return node.operands == old.operands ? node.original : node.add_to(graph_);
    const Filtered& filtered = filters_.at(owners_[SeededView(old).input]);
    const bool is_counted = filtered.counted != no_id && filtered.folds.front() == node.original;
    const Id totals =
        is_counted ? filtered.counted : masked_fold(owners_[SeededView(old).input], old, old.fields.size(), false);
    // The fold's checks may ask for the length.
    Ids operands{copies_.at(ArrayView(old).shape), copies_.at(ArrayView(old).checks)};
    for (Id field = 0; field != old.fields.size(); ++field) operands.push_back(total_of(totals, field));
    return graph_.add({Op::generate, {}, 0, 0, old.fields}, operands);
  }

  Id total_of(Id totals, Id field) {
    return graph_.add({Op::read, graph_[totals].fields[field], field, read_repeated}, {totals});
  }

  /// The first fold counts too, if more than a shape asks for that, and if the fold needs nothing that the count may.
  Id length_of(Id filter, Id extent) {
    Filtered& filtered = filters_[filter];
    const GraphNode first = graph_[filtered.folds.front()];
    bool can_count = users_[extent] > 1;
    const SeededView view(first);
    const auto is_array = [this](Id id) { return is_array_level(graph_[id].op); };
    for (Ids pending{view.input, view.seed}; can_count && !pending.empty();) {
      const Id id = pending.back();
      pending.pop_back();
      if (graph_[id].op == Op::result) continue;
      for (const Id below : graph_.scalars_under(is_array(id) ? GenerateView(graph_[id]).values : Ids{id})) {
        if (is_array(below) && owners_[below] == filter) pending.push_back(below);
        can_count = can_count && !graph_[below].effects && (!is_array(below) || owners_[below] == filter);
      }
    }
    const Id totals = masked_fold(filter, first, can_count ? first.fields.size() : 0, true);
    if (can_count) filtered.counted = totals;
    return total_of(totals, static_cast<Id>(graph_[totals].fields.size() - 1));
  }

  /// The same functions over all the elements of the filter's input. What has not been copied yet is only arithmetic.
  Ids unfiltered(Id filter, const Ids& roots) {
    const Id input = copies_.at(only_operand(graph_[filter]));
    const Id shape = ArrayView(graph_[input]).shape;
    const auto is_leaf = [&](Id id) {
      return graph_[id].op == Op::result || graph_[id].operands.empty() ||
             (owners_[id] != filter && copies_.contains(id));
    };
    const auto rule = [&](Rewritten& node) {
      if (owners_[node.original] == filter && node.operation.op == Op::result) return input;
      if (is_leaf(node.original)) return copies_.contains(node.original) ? copies_.at(node.original) : node.original;
      if (node.operation.op == Op::generate) node.operands[ArrayView::shape_position] = shape;
      return node.add_to(graph_);
    };
    return rewrite(graph_, roots, rule, is_leaf);
  }

  /// A fold, with no checks, of the first `width` fields of `fold`, and then perhaps of the number of elements.
  Id masked_fold(Id filter, const GraphNode& fold, std::size_t width, bool counts) {
    const SeededView view(fold);
    const Id flagged = copies_.at(only_operand(graph_[filter]));
    const auto flag = static_cast<Id>(graph_[flagged].fields.size() - 1);
    const Id is_kept = graph_.add({Op::element, ScalarType::boolean, flag}, {flagged});
    const Id none = graph_.add({Op::list});
    Ids elements{ArrayView(graph_[flagged]).shape, none};
    Ids seed = width != 0 ? unfiltered(filter, graph_.items(view.seed)) : Ids();
    const Id input = width != 0 ? unfiltered(filter, {view.input}).front() : no_id;
    const SmallVector<Bits> neutral = neutral_of(fold);
    const auto all_fields = static_cast<Id>(width + (counts ? 1 : 0));
    Ids combine;
    for (Id field = 0; field != all_fields; ++field) {
      const ScalarType type = field == width ? ScalarType::i64 : fold.fields[field];
      const Id nothing = add_constant(graph_, type, field == width ? 0 : neutral[field]);
      elements.push_back(
          field == width
              ? graph_.add({Op::convert, type}, {is_kept})
              : graph_.add({Op::cond, type}, {is_kept, graph_.add({Op::element, type, field}, {input}), nothing}));
      if (seed.size() == field) seed.push_back(nothing);
      const Primitive op = field == width ? Primitive::add : graph_[graph_.items(view.combine)[field]].primitive();
      combine.push_back(add_primitive(
          graph_, op, {graph_.add({Op::operand, type, field}), graph_.add({Op::operand, type, all_fields + field})}));
    }
    const Fields fields = graph_.types(combine);
    const Id masked = graph_.add({Op::generate, {}, 0, generate_is_prologue, fields}, elements);
    Operation operation = fold;
    operation.fields = fields;
    return graph_.add(operation, {none, none, masked, graph_.add({Op::list}, combine), graph_.add({Op::list}, seed)});
  }

  ArrayProgram& program_;
  Graph& graph_;
  Ids users_;
  Ids owners_;  // by node: the filter that it belongs to, or no_id
  KeyMap<Filtered> filters_;
  KeyMap<Id> copies_;
};

}  // namespace weft::inline WEFT_ABI::detail
