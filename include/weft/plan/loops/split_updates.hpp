// The pass for a step of a loop that replaces most of an array with a stencil of the same array. In place, that takes
// one pass to compute the new elements and another to store them. So they go straight to new memory, and only the
// border around them is copied.
//
// It needs a verified program with no steps yet.
#pragma once

#include "weft/ir/collective_views.hpp"
#include "weft/plan/loops/loop_pass.hpp"

namespace weft::inline WEFT_ABI::detail {

class UpdateSplitting {
 public:
  UpdateSplitting(LoopPass& pass, Id update) : p_(pass), graph_(pass.graph), node_(graph_[update]), view_(node_) {}

  Id run() {
    const Ids whole = p_.steady_shape(view_.old_array);
    const Ids window = p_.steady_shape(view_.input);
    refuse_unless(window.size() == whole.size());
    Ids starts;
    for (std::size_t k = 0; k != whole.size(); ++k) {
      const Id target = p_.field_of(view_.input, node_.fields.size() + k);
      refuse_unless(starts.push_back(p_.closed(LinearForm(graph_, target) - LinearForm(graph_, p_.axis(k)))) != no_id);
    }
    refuse_unless(reads_beside(starts, window));
    const Id cells = add_product(graph_, window);
    const Id border = p_.minus(add_product(graph_, whole), cells);
    refuse_unless(
        p_.at_least(cells, p_.plan.is_for_gpu ? p_.tunings.split_update_cells : p_.tunings.cpu_split_update_cells) &&
        p_.at_least(p_.minus(cells, p_.times(border, p_.number(4))), 0));

    Ids zeros;
    for (const ScalarType type : node_.fields) zeros.push_back(add_constant(graph_, type, 0));
    Id made = p_.generate(graph_.items(view_.shape), zeros, generate_is_undefined);
    made = graph_.add(Operation(node_), {view_.shape, view_.checks, view_.input, made});
    for (std::size_t k = 0; k != whole.size(); ++k) {
      const Id end = p_.plus(starts[k], window[k]);
      refuse_unless(p_.at_least(starts[k], 0) && p_.at_least(p_.minus(whole[k], end), 0));
      for (const auto& [first, length] :
           {std::pair(p_.number(0), starts[k]), std::pair(end, p_.minus(whole[k], end))}) {
        if (!p_.at_least(length, 1)) continue;
        Ids shape = whole;
        Ids index = p_.axes(0, whole.size());
        for (std::size_t axis = 0; axis <= k; ++axis) {
          shape[axis] = axis == k ? (p_.at_least(length, 2) ? length : p_.number(1)) : window[axis];
          index[axis] = p_.plus(axis == k ? first : starts[axis], index[axis]);
        }
        Ids values = p_.read_all(view_.old_array, index);
        values.append(index);
        made = graph_.add(Operation(node_), {view_.shape, p_.list({}), p_.generate(shape, values), made});
      }
    }
    return made;
  }

 private:
  /// Whether the input is made from a window of the old array that is as large, and lies elsewhere.
  bool reads_beside(const Ids& starts, const Ids& window) {
    const auto is_end = [this](Id id) {
      return graph_[id].loops.empty() || (is_array_level(graph_[id].op) && graph_[id].op != Op::generate) ||
             id == view_.old_array;
    };
    return graph_.reachable({view_.input}, is_end).any([&](Id id) {
      if (is_end(id) || graph_[id].op != Op::generate || graph_.rank(id) != window.size()) return false;
      const Id value = GenerateView(graph_[id]).values.front();
      if (graph_[value].op != Op::read || AccessView(graph_[value]).array != view_.old_array) return false;
      const Ids index = AccessView(graph_[value]).indices;
      bool is_own = true;
      for (std::size_t k = 0; k != window.size(); ++k) {
        if (!p_.agree(p_.steady_shape(id)[k], window[k])) return false;
        is_own = is_own && p_.are_equal(p_.steady(index[k]), p_.plus(starts[k], p_.axis(k)));
      }
      return !is_own;
    });
  }

  LoopPass& p_;
  Graph& graph_;
  GraphNode node_;
  UpdateView view_;
};

inline void split_updates(Plan& plan, const NewCollectives& collectives) {
  if (!plan.program.graph.has(Op::update)) return;
  LoopPass pass(plan, collectives);
  for (Id id = 0; id != pass.old_size; ++id) {
    if (pass.graph[id].op != Op::update || pass.graph[id].loops.empty()) continue;
    if (const Id made = LoopPass::attempt([&] { return UpdateSplitting(pass, id).run(); }); made != no_id)
      pass.replace(id, made);
  }
  pass.finish();
}

}  // namespace weft::inline WEFT_ABI::detail
