// The step of a counted loop in which each row of the next state depends only on the rows near it. Any window of rows
// can then be taken through several iterations as if it were the whole array, by an ordinary loop that the rank's
// device tiles across time. Each iteration leaves `reach` more rows wrong at each end of the window that is no end of
// the array.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utility>

#include "weft/builders/control.hpp"
#include "weft/distribution/run.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class StencilStep {
 public:
  /// An array that the step reads and the loop does not change. It is read near each row, or else it is whole.
  struct Invariant {
    Id array;
    bool is_windowed;
    bool operator==(const Invariant&) const = default;
  };

  /// The loop has been entered with arrays of `extents`. Gives null if its step is not of this kind.
  static std::shared_ptr<const StencilStep> of(Run& run, const LoopView& loop,
                                               const SmallVector<ArrayExtents>& extents) {
    auto* const step = new StencilStep(run.graph, loop);
    const std::shared_ptr<const StencilStep> owner = share<const StencilStep>(step);
    return step->find_arrays() && step->analyse(run, extents) ? owner : nullptr;
  }

  /// A loop of `iterations` on the rows of the part's box. Its inputs are the state's arrays and then the invariants.
  [[nodiscard]] NodeRef local_loop(const Part& part, std::int64_t first_iteration, std::int64_t iterations) const {
    const NodeRef state = make_node({Op::state}, {});
    const Window window{part, part.box.spans.front(), state, first_iteration};
    KeyMap<NodeRef> arrays;
    for (const BodyArray& array : body_) {
      const GraphNode& node = graph_[array.id];
      const NodeRef shape = make_list(part.program.shape(window.extents_for(array.extents)));
      NodeRef made = !array.function ? make_node(node, {shape, make_list({}), state})
                                     : make_generate(shape, {}, [&](const Frame& frame) {
                                         return copy_function(array, window, frame, arrays);
                                       });
      arrays[array.id] = std::move(made);
    }
    NodeList initial;
    NodeList next;
    for (const Id array : graph_.items(loop_.next)) {
      initial.push_back(part.input(initial.size()));
      next.push_back(arrays.at(array));
    }
    return make_iterate(state, make_list(initial), LocalProgram::number(iterations), make_list(next));
  }

  std::int64_t rows = 0, reach = 0;
  bool is_periodic = false, has_effects = false;
  SmallVector<Invariant> invariants;

 private:
  /// An array of the state, or a generate with its function.
  struct BodyArray {
    Id id;
    ArrayExtents extents = {};
    FunctionPointer function = {};
    Ids inputs = {};  // by site: the number of its invariant, or no_id
  };

  struct Window {
    const Part& part;
    Span rows;
    const NodeRef& state;
    std::int64_t first_iteration;

    [[nodiscard]] ArrayExtents extents_for(ArrayExtents whole) const {
      whole.front() = rows.size();
      return whole;
    }
  };

  StencilStep(const Graph& graph, const LoopView& loop) : graph_(graph), loop_(loop) {}

  [[nodiscard]] bool varies(Id id) const { return graph_[id].depends_on(loop_.state); }

  /// Whether all that varies is generates, whose extents and checks are the same in each iteration if the state's are.
  bool find_arrays() {
    const Ids nodes =
        graph_.reachable({loop_.next}, [this](Id id) { return !varies(id) || is_multi_result(graph_[id].op); });
    for (const Id id : nodes) {
      const GraphNode& node = graph_[id];
      if (!varies(id) || !is_array_level(node.op)) continue;
      if (node.op != Op::generate && (node.op != Op::result || ResultView(node).producer != loop_.state)) return false;
      const bool changes = graph_.scalars_under({ArrayView(node).shape, ArrayView(node).checks}).any([this](Id part) {
        return varies(part) && (graph_[part].op == Op::counter || is_array_level(graph_[part].op));
      });
      if (changes || graph_.rank(id) == 0) return false;
      body_.push_back({id});
    }
    return graph_.items(loop_.next).all([this](Id id) { return varies(id); });
  }

  [[nodiscard]] bool is_own_row(Id index) const {
    return graph_[index].op == Op::index && graph_[index].attribute == 0;
  }

  /// Whether `id` moves the cell's row, within the rows of the state.
  [[nodiscard]] bool is_near_row(const Function& function, Id id) const {
    if (graph_[id].op != Op::neighbour) return false;
    const NeighbourView view(graph_[id]);
    const Bits* const extent = function.number(view.extent);
    return is_own_row(view.index) && extent != nullptr && *extent == to_bits(rows) && std::abs(view.offset) <= rows;
  }

  /// Whether `id` is a constant boundary's test of whether a row near the cell's is within the array.
  [[nodiscard]] bool is_edge_test(const Function& function, Id id) const {
    if (!graph_[id].is(Primitive::inside)) return false;
    const BinaryView test(graph_[id]);
    return is_near_row(function, test.left) && NeighbourView(graph_[test.left]).edge == Edge::none &&
           NeighbourView(graph_[test.left]).extent == test.right;
  }

  bool analyse(Run& run, const SmallVector<ArrayExtents>& state) {
    if (state.any([&](const ArrayExtents& own) { return own.empty() || own.contains(0) || own[0] != state[0][0]; }))
      return false;
    rows = state[0][0];
    KeyMap<std::int64_t> reaches;
    bool has_ends = false;
    const auto distance_of = [&](Id neighbour) {
      const NeighbourView view(graph_[neighbour]);
      (view.edge == Edge::wrap ? is_periodic : has_ends) = true;
      return std::abs(view.offset);
    };
    for (BodyArray& array : body_) {
      array.extents = run.checked_extents_of(array.id);
      if (array.extents.front() != rows) return false;
      std::int64_t own = 0;
      if (graph_[array.id].op == Op::generate) {
        const Ids values = GenerateView(graph_[array.id]).values;
        const Function& function = *(array.function = run.capture(values, graph_.shape(array.id)));
        has_effects = has_effects || function.has_effects;
        for (const Id id : function.nodes_under(values))
          own = is_edge_test(function, id) ? std::max(own, distance_of(BinaryView(graph_[id]).left)) : own;
        for (const Function::Site& site : function.sites) {
          const Id row = site.indices.empty() ? no_id : site.indices.front();
          const bool is_moved = row != no_id && is_near_row(function, row);
          const bool is_near = (site.op == Op::element || is_moved || (row != no_id && is_own_row(row))) &&
                               run.extents_of(site.array).front() == rows;
          const bool is_small = !varies(site.array) && !run.placer.is_large(run.array(site.array)->size());
          if (site.op == Op::flat_element || (!is_near && !is_small)) return false;
          array.inputs.push_back(varies(site.array) ? no_id : number_of({site.array, is_near}));
          const std::int64_t before = varies(site.array) ? reaches.at(site.array) : 0;
          if (is_near) own = std::max(own, std::min(before + (is_moved ? distance_of(row) : 0), max_elements));
        }
      }
      reaches[array.id] = own;
    }
    const Ids& next = graph_.items(loop_.next);
    for (std::size_t k = 0; k != next.size(); ++k) {
      if (run.extents_of(next[k]) != state[k]) return false;
      reach = std::max(reach, reaches.at(next[k]));
    }
    return !(is_periodic && has_ends) && reach <= rows;
  }

  Id number_of(Invariant invariant) {
    if (!invariants.contains(invariant)) invariants.push_back(invariant);
    return static_cast<Id>(invariants.index_of(invariant));
  }

  [[nodiscard]] NodeList copy_function(const BodyArray& array, const Window& window, const Frame& frame,
                                       const KeyMap<NodeRef>& arrays) const {
    const Function& function = *array.function;
    LocalProgram& program = window.part.program;
    const NodeRef own_rows = program.extent(window.rows.size());
    const auto in_window = [&](Id row) {
      return is_own_row(row) ? frame.index(0) : make_node(graph_[row], {frame.index(0), own_rows});
    };
    const auto substitute = [&](Id id, const KeyMap<NodeRef>& copies) -> NodeRef {
      const GraphNode& node = graph_[id];
      if (node.op == Op::counter && only_operand(node) == loop_.state)
        return make_node(node, {window.state}) + LocalProgram::number(window.first_iteration);
      if (function.number(id) != nullptr) return {};
      if (is_edge_test(function, id)) return is_inside(in_window(BinaryView(node).left), own_rows);
      if (node.op == Op::index) return node.attribute == 0 ? global_row(window, frame) : frame.index(node.attribute);
      if (!is_array_access(node.op)) return {};
      const Function::Site& site = function.sites[function.site_of(id)];
      const Id invariant = array.inputs[function.site_of(id)];
      const NodeRef& read =
          invariant == no_id ? arrays.at(site.array) : window.part.input(graph_.items(loop_.next).size() + invariant);
      if (site.op == Op::element) return frame.element(read)[node.attribute];
      NodeList operands{read};
      for (const Id index : site.indices) operands.push_back(copies.at(index));
      if (invariant == no_id || invariants[invariant].is_windowed) operands[1] = in_window(site.indices.front());
      return make_node(node, std::move(operands));
    };
    return function.copy(program, GenerateView(graph_[array.id]).values, substitute);
  }

  [[nodiscard]] NodeRef global_row(const Window& window, const Frame& frame) const {
    NodeRef row = LocalProgram::shifted(frame.index(0), window.rows.begin);
    if (Span{0, rows}.contains(window.rows)) return row;
    return make_primitive(Primitive::floor_modulo, {row, LocalProgram::number(rows)});
  }

  const Graph& graph_;
  LoopView loop_;
  SmallVector<BodyArray> body_;  // each after those that it reads
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
