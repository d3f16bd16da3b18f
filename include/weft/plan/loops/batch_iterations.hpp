// Has a GPU make several iterations of a loop for each time that the host reads its test.
//
// Those iterations evaluate the test themselves. Once it has failed they leave the state as it is, and cannot fault. So
// the loop's arrays must keep their extents, and the host must need nothing else from the device.
#pragma once

#include "weft/ir/collective_views.hpp"
#include "weft/plan/loops/loop_pass.hpp"

namespace weft::inline WEFT_ABI::detail {

class IterationBatch {
 public:
  IterationBatch(LoopPass& pass, Id repeat) : p_(pass), graph_(pass.graph), repeat_(repeat), loop_(graph_[repeat]) {}

  /// The loop that takes the place of the old one.
  Id run() {
    refuse_unless(p_.count_of(repeat_) == no_id && !p_.is_known_to_host(loop_.test));
    const Ids first = graph_.items(loop_.initial);
    const Ids next = graph_.items(loop_.next);
    for (std::size_t k = 0; k != first.size(); ++k) {
      for (std::size_t axis = 0; axis != graph_.rank(first[k]); ++axis)
        refuse_unless(p_.agree(p_.steady_shape(first[k])[axis], p_.steady_shape(next[k])[axis]));
    }
    const std::int64_t cells = survey();
    refuse_unless(cells <= p_.tunings.batched_loop_cells);

    const Id outer = graph_.add({Op::state});
    const auto rename = [&](Rewritten& node) {
      return node.original == loop_.state ? outer : is_invariant(node.original) ? node.original : node.add_to(graph_);
    };
    const Id test = rewrite(graph_, {loop_.test}, rename, [this](Id id) { return is_invariant(id); }).front();
    // An iteration too many wastes little if it is small. Otherwise the batches grow with the loop.
    Id length = p_.number(p_.tunings.iterations_per_wait);
    if (cells > p_.tunings.small_loop_cells)
      length =
          p_.apply(Primitive::min, length, p_.plus(graph_.add({Op::counter, ScalarType::i64}, {outer}), p_.number(1)));
    Ids arrays;
    for (const Id like : first) arrays.push_back(p_.result(outer, arrays.size(), like));
    Operation operation = graph_[repeat_];
    operation.bits = repeat_is_entered;
    const Id more = p_.apply(Primitive::less, graph_.add({Op::counter, ScalarType::i64}, {loop_.state}), length);
    const Id inner = graph_.add(operation, {loop_.state, p_.list(arrays), more, p_.list(masked(next))});
    for (std::size_t k = 0; k != arrays.size(); ++k) arrays[k] = p_.result(inner, k, first[k]);
    return graph_.add(Operation(graph_[repeat_]), {outer, loop_.initial, test, p_.list(arrays)});
  }

 private:
  /// Scalar loops are copied whole, since two cannot share their variables.
  [[nodiscard]] bool is_invariant(Id id) const {
    return !graph_[id].depends_on(loop_.state) &&
           graph_[id].loops.all([this](Id state) { return p_.repeat_of(state) != no_id; });
  }

  [[nodiscard]] Ids varying_under(Ids roots) const {
    Ids found = graph_.reachable(std::move(roots), [this](Id id) { return !graph_[id].depends_on(loop_.state); });
    found.erase_if([this](Id id) { return !graph_[id].depends_on(loop_.state); });
    return found;
  }

  /// The most cells of an array within the loop, if each of those can be computed from a finished state.
  std::int64_t survey() {
    std::int64_t most = 0;
    for (const Id id : varying_under({loop_.test, loop_.next})) {
      const GraphNode node = graph_[id];
      refuse_unless(node.op != Op::counter && !is_multi_result(node.op));
      if (!is_array(node.op)) continue;
      refuse_unless(p_.is_known_to_host(add_product(graph_, p_.steady_shape(id))) &&
                    !varying_under({ArrayView(node).shape, ArrayView(node).checks}).any([this](Id one) {
                      return is_array(graph_[one].op);
                    }));
      most = std::max(most, p_.greatest(add_product(graph_, p_.steady_shape(id))).value_or(max_elements));
      if (node.op == Op::generate || node.op == Op::result || node.op == Op::store || node.op == Op::contraction)
        continue;
      refuse_unless(node.op == Op::fold || node.op == Op::scan ||
                    (node.op == Op::fold_segments && !graph_[SegmentedView(node).bounds].depends_on(loop_.state)));
      refuse_unless(!graph_[SeededView(node).combine].effects && !graph_[SeededView(node).seed].effects);
    }
    return most;
  }

  /// The arrays that the test needs were computed from the last state in any case.
  Ids masked(const Ids& next) {
    Id test = loop_.test;
    if (graph_[test].op == Op::cond && ChoiceView(graph_[test]).if_true == ChoiceView(graph_[test]).if_false)
      test = ChoiceView(graph_[test]).if_true;
    refuse_unless(!graph_.scalars_under({test}).any([this](Id id) { return graph_[id].op == Op::valid_shape; }));
    const Id goes_on = p_.read(add_unit(graph_, test), 0, {}, read_repeated);
    const Ids head = varying_under({loop_.test});
    const auto now = [&](std::size_t which) { return p_.elements(p_.result(loop_.state, which, next[which])); };
    const auto unless_finished = [&](Ids values, const Ids& otherwise) {
      for (std::size_t k = 0; k != values.size(); ++k)
        values[k] = p_.choose(goes_on, values[k],
                              otherwise.empty() ? add_constant(graph_, graph_[values[k]].type, 0) : otherwise[k]);
      return values;
    };
    const auto is_kept = [&](Id id) {
      return is_invariant(id) || (is_array(graph_[id].op) && head.contains(id)) || id == loop_.state;
    };
    const auto rule = [&](Rewritten& node) {
      if (is_kept(node.original)) return node.original;
      if (node.operation.op != Op::generate) return node.add_to(graph_);
      const Ids values = GenerateView({node.operation, node.operands}).values;
      const std::size_t which = next.index_of(node.original);
      if (which == next.size() && !values.any([this](Id value) { return graph_[value].effects; }))
        return node.add_to(graph_);
      node.operands.truncate(node.operands.size() - values.size());
      node.operands.append(unless_finished(values, which == next.size() ? Ids() : now(which)));
      node.operation.bits &= generate_is_prologue;
      return node.add_to(graph_);
    };
    Ids arrays = rewrite(graph_, next, rule, is_kept);
    for (std::size_t k = 0; k != next.size(); ++k) {
      if (graph_[next[k]].op != Op::generate || is_kept(next[k]) || next.index_of(next[k]) != k)
        arrays[k] = p_.generate(graph_.shape(arrays[k]), unless_finished(p_.elements(arrays[k]), now(k)));
    }
    return arrays;
  }

  LoopPass& p_;
  Graph& graph_;
  Id repeat_;
  LoopView loop_;
};

}  // namespace weft::inline WEFT_ABI::detail
