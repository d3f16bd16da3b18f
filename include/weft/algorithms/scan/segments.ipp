// Segmented folds and scans, which start again at each segment of a vector.
#pragma once

#include "weft/algorithms/combining.hpp"
#include "weft/algorithms/scan/segments_across_rows.hpp"
#include "weft/algorithms/scan/segments_cpu.hpp"
#include "weft/algorithms/scan/segments_gpu.hpp"
#include "weft/builders/segments.hpp"
#include "weft/ir/collective_views.hpp"

namespace weft::inline WEFT_ABI::detail {

class Segmented : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    return is_well_seeded(verifier, node, 6, 1) && verifier.graph.items(ArrayView(node).shape).size() == 1 &&
           verifier.is_tagged_vector(SegmentedView(node).bounds, {ScalarType::i64}, ScalarType::i64);
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    const SegmentedView view(node);
    for (std::int64_t segment = 0; segment != run.computed(view.bounds).size(); ++segment) {
      const Interpreter::Element range = run.element(view.bounds, segment);
      const auto begin = static_cast<std::int64_t>(range.front());
      const auto end = static_cast<std::int64_t>(range.back());
      if (node.op == Op::fold_segments) {
        Interpreter::put(result, segment, interpret_fold(run, view, begin, end));
      } else {
        interpret_scan(run, view, begin, end, result);
      }
    }
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    KernelNeeds all = seeded_needs(node, KernelNeeds::Sharing::epilogue);
    all.side_arrays = {SegmentedView(node).bounds};
    return all;
  }

  void lower(Fusion& fusion, const GraphNode& node) const override {
    static constexpr Candidate on_gpu[]{candidate<gpu::Segments>};
    static constexpr Candidate on_cpu[]{candidate<cpu::Segments>};
    static constexpr Schedules schedules{on_gpu, on_cpu};
    if (node.op == Op::fold_segments && !fusion.plan.is_for_gpu) offer_across_rows(fusion, node, schedules);
    if (!fusion.is_substituted()) lower_as_vector(fusion, node, schedules);
  }

 private:
  static void lower_as_vector(Fusion& fusion, const GraphNode& node, const Schedules& schedules) {
    fusion.nest.schedules = &schedules;
    CombiningLowering lowering(fusion, node);
    const Ranges segments = fusion.ranges_from(SegmentedView(node).bounds);
    if (node.op == Op::fold_segments) {
      fusion.nest.pattern = SegmentedFoldPattern{lowering.op, lowering.epilogue(), segments};
    } else {
      fusion.nest.pattern = SegmentedScanPattern{lowering.op, lowering.epilogue(), segments};
    }
  }

  /// If the bounds, which have two axes, cut each of some rows in the same way: the length of those rows. Else no_id.
  static Id length_of_rows(Fusion probe, Id bounds, const Ids& shape) {
    const Graph& graph = probe.nest.graph;
    const Ids index{probe.add_axes(at_row, {shape.front()}).front(),
                    probe.add_axes(at_segment, {shape.back()}).front()};
    Ids lengths;
    for (const Id bound : probe.all_fields(bounds, probe.cell_of(bounds, {probe.inliner.position_of(index, shape)}))) {
      const LinearForm form(graph, bound);
      if (form.atoms().any(
              [&](Id atom) { return atom != index.front() && graph.reachable({atom}).contains(index.front()); }))
        return no_id;
      lengths.push_back(Indexer(probe.program, probe.nest.graph).scalar_of(form.stride(index.front())));
    }
    return lengths.front() == lengths.back() ? lengths.front() : no_id;
  }

  /// Gives the nest the rows as an axis, if memory runs across them, as in a sparse matrix times a dense one.
  static void offer_across_rows(Fusion& whole, const GraphNode& node, const Schedules& as_vector) {
    static constexpr Candidate on_cpu[]{candidate<cpu::SegmentsAcrossRows>};
    static constexpr Schedules schedules{{}, on_cpu};
    Graph& program = whole.program;
    const SegmentedView view(node);
    const Id first =
        program[view.bounds].op == Op::generate ? GenerateView(program[view.bounds]).values[0] : view.bounds;
    if (program[first].op != Op::flat_element) return;
    const Ids shape = program.shape(AccessView(program[first]).array);
    const Id length = shape.size() == 2 ? length_of_rows(whole.another(), view.bounds, shape) : no_id;
    if (length == no_id) return;

    Fusion fusion = whole.another();
    Graph& graph = fusion.nest.graph;
    const Ids cell{fusion.add_axes(at_row, {shape.front()}).front(), fusion.add_axes(at_column, {length}).front()};
    CombiningLowering lowering(fusion, node,
                               fusion.cell_of(view.input, {fusion.inliner.position_of(cell, {shape.front(), length})}));
    const auto runs_across = [&](Id id) {
      return graph[id].op == Op::load &&
             LinearForm(graph, LoadView(graph[id]).position).stride(cell.front()).constant() == 1;
    };
    if (!graph.reachable(fusion.nest.element).any(runs_across)) return;
    const Ids segment{add_index_constant(graph, 0), fusion.add_axes(at_segment, {shape.back()}).front()};
    const Ranges segments{
        fusion.count_of({shape.back()}),
        fusion.all_fields(view.bounds, fusion.cell_of(view.bounds, {fusion.inliner.position_of(segment, shape)}))};
    fusion.nest.pattern = SegmentedFoldPattern{lowering.op, lowering.epilogue(), segments};
    fusion.nest.schedules = &schedules;

    const auto holds = [&](Primitive test, Id a, Id b) { return add_primitive(program, test, {a, b}); };
    const Id suits = holds(
        Primitive::and_bits,
        holds(Primitive::less_equal, add_index_constant(program, cpu::SegmentsAcrossRows::fewest_rows), shape.front()),
        holds(Primitive::less_equal, length, add_index_constant(program, cpu::SegmentsAcrossRows::longest_row)));
    const Id is_whole =
        holds(Primitive::equal, add_product(program, {shape.front(), length}), program.shape(view.input).front());
    Fusion otherwise = whole.another();
    lower_as_vector(otherwise, node, as_vector);
    Block fallback;
    fallback.push_back(std::move(otherwise).finish());
    fusion.require(holds(Primitive::and_bits, suits, is_whole), std::move(fallback));
    whole.substitute(std::move(fusion).finish());
  }
};

inline constexpr Segmented segmented_definition;

WEFT_API NodeRef make_vector_fold_segments(const NodeRef& vector, const NodeRef& bounds, const NodeRef& length,
                                           const NodeList& seed, Combiner combiner) {
  return make_combining({Op::fold_segments, {}, 0, 0, vector->fields, &segmented_definition}, {length}, {}, vector,
                        combiner, {make_list(seed), bounds});
}

WEFT_API NodeRef make_vector_scan_segments(const NodeRef& vector, const NodeRef& bounds, const NodeRef& length,
                                           Combiner combiner) {
  return make_combining({Op::scan_segments, {}, 0, 0, vector->fields, &segmented_definition}, {length}, {}, vector,
                        combiner, {make_list({}), bounds});
}

}  // namespace weft::inline WEFT_ABI::detail
