// Scans of arrays of rank 2 and more. Rows are the segments of one vector, and any other axis has a kernel of its own.
#pragma once

#include "weft/algorithms/combining.hpp"
#include "weft/algorithms/scan/column_scan_schedules.hpp"
#include "weft/builders/scans.hpp"
#include "weft/builders/segments.hpp"
#include "weft/builders/wide_sums.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A scan with no seed along an axis that is not the innermost.
class ColumnScan : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    const std::size_t rank = verifier.graph.items(ArrayView(node).shape).size();
    return is_well_seeded(verifier, node, 5, rank) && node.attribute + 1 < rank &&
           verifier.graph.items(SeededView(node).seed).empty();
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    const SeededView scan(node);
    const std::int64_t length = result.extents[node.attribute];
    std::int64_t stride = 1;
    for (std::size_t axis = node.attribute + 1; axis != result.extents.size(); ++axis) stride *= result.extents[axis];
    for (std::int64_t line = 0; line * length != result.size(); ++line) {
      RunningTotal running(run, scan);
      for (std::int64_t done = 0; done != length; ++done) {
        const std::int64_t position =
            (line / stride * length + (scan.is_from_right ? length - 1 - done : done)) * stride + line % stride;
        running.add(run.element(scan.input, position));
        Interpreter::put(result, position, running.total());
      }
    }
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    return seeded_needs(node, KernelNeeds::Sharing::epilogue);
  }

  /// The rows are the axes before the scanned one, and the columns those after it.
  void lower(Fusion& fusion, const GraphNode& node) const override {
    static constexpr Candidate on_gpu[]{candidate<gpu::ColumnScan>};
    static constexpr Candidate on_cpu[]{candidate<cpu::ColumnScan>};
    static constexpr Schedules schedules{on_gpu, on_cpu};
    Nest& nest = fusion.nest;
    Inliner& inliner = fusion.inliner;
    const Id id = fusion.group.collectives.front();
    const Ids shape = fusion.program.shape(id);
    const Ids before(shape.begin(), shape.begin() + node.attribute);
    const Ids after(shape.begin() + node.attribute + 1, shape.end());
    const Id length = shape[node.attribute];
    const Id last = add_primitive(fusion.program, Primitive::add, {length, add_index_constant(fusion.program, -1)});
    Ids index = fusion.add_axes(at_row, before);
    const Id done = fusion.add_axes(at_segment, {length}).front();
    index.push_back(SeededView(node).is_from_right
                        ? add_primitive(nest.graph, Primitive::subtract, {inliner.host(last), done})
                        : done);
    index.append(fusion.add_axes(at_column, after));
    const Fusion::Context cell = fusion.cell_of(id, index);

    nest.schedules = &schedules;
    const CombiningLowering lowering(fusion, node, cell);
    Ids prefix;
    for (const ScalarType type : node.fields)
      prefix.push_back(nest.graph.add({Op::operand, type, static_cast<Id>(prefix.size())}));
    inliner.provide(id, std::move(prefix));
    const Ranges steps{inliner.host(length), {}};
    nest.pattern = ColumnScanPattern{lowering.op, fusion.epilogue_in(cell, id), steps};
  }
};

/// `array` with `seed` put before, or after, each line.
inline NodeRef seeded_lines(const NodeRef& array, std::size_t axis, const NodeList& seed, bool after) {
  NodeList shape = shape_of(array);
  const NodeRef length = std::exchange(shape[axis], shape[axis] + 1);
  return make_generate(make_list(std::move(shape)), {}, [&](const Frame& frame) {
    NodeList index = frame.indices();
    const NodeRef is_seed = after ? equals(index[axis], length) : equals(index[axis], 0);
    if (!after) index[axis] = index[axis] + -1;
    return make_cond(is_seed, seed, make_read(array, index, read_guarded));
  });
}

inline NodeRef scan_rows(const NodeRef& array, Combiner combiner, bool from_right) {
  const NodeList& shape = shape_of(array);
  // Empty rows get no segments, since there may be any number of them.
  const NodeRef rows = minimum_of(product_of(without_last(shape)), product_of(shape));
  const NodeRef bounds = make_generate(make_list({rows}), {}, [&](const Frame& frame) {
    return NodeList{frame.index(0) * shape.back(), frame.index(0) * shape.back() + shape.back()};
  });
  const auto oriented = [&](const NodeRef& vector) { return from_right ? make_reverse(vector, 0) : vector; };
  const auto combine = [&](const NodeList& a, const NodeList& b) {
    return from_right ? combiner(b, a) : combiner(a, b);
  };
  return make_reshape(
      oriented(make_vector_scan_segments(oriented(make_flatten(array)), bounds, product_of(shape), combine)), shape);
}

WEFT_API NodeRef make_axis_scan(const NodeRef& array, std::size_t axis, const NodeList& seed, Combiner combiner,
                                bool from_right) {
  static constexpr ColumnScan definition;
  const auto build = [&](const Collecting& given) {
    const auto& [input, starts, op] = given;
    const NodeRef lines = starts.empty() ? input : seeded_lines(input, axis, starts, from_right);
    if (axis + 1 == shape_of(lines).size()) return scan_rows(lines, op, from_right);
    return make_combining({Op::scan,
                           {},
                           static_cast<std::uint32_t>(axis),
                           from_right ? combine_from_right : Bits{0},
                           lines->fields,
                           &definition},
                          shape_of(lines), {}, lines, op, {make_list({})});
  };
  return with_wide_sums(ScalarType::f32, array->fields, {array, seed, combiner}, build);
}

}  // namespace weft::inline WEFT_ABI::detail
