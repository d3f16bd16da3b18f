// Sweep: the states of a recurrence along one axis, for all the lines of an array.
#pragma once

#include "weft/backends/reference/interpreter.hpp"
#include "weft/builders/sweeps.hpp"
#include "weft/ir/collective_views.hpp"
#include "weft/ir/verify.hpp"
#include "weft/plan/fusion.hpp"
#include "weft/schedules/cpu/sweep.hpp"
#include "weft/schedules/gpu/sweep.hpp"

namespace weft::inline WEFT_ABI::detail {

class Sweep : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    if (node.operands.size() != 5) return false;
    const SweepView sweep(node);
    const Graph& graph = verifier.graph;
    const std::size_t rank = graph.items(sweep.shape).size();
    return sweep.axis < rank && is_array(graph[sweep.input].op) && graph.rank(sweep.input) == rank &&
           verifier.is_list_of(sweep.step, node.fields) && verifier.is_array_of(sweep.first_states, node.fields) &&
           graph.rank(sweep.first_states) + 1 == rank;
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    const SweepView sweep(node);
    const std::int64_t length = result.extents[sweep.axis];
    std::int64_t stride = 1;
    for (std::size_t axis = sweep.axis + 1; axis != result.extents.size(); ++axis) stride *= result.extents[axis];
    for (std::int64_t line = 0; line * length != result.size(); ++line) {
      Interpreter::Element state = run.element(sweep.first_states, line);
      for (std::int64_t done = 0; done != length; ++done) {
        const std::int64_t along = sweep.is_from_right ? length - 1 - done : done;
        const std::int64_t position = (line / stride * length + along) * stride + line % stride;
        state = run.combine(sweep.step, state, run.element(sweep.input, position));
        Interpreter::put(result, position, state);
      }
    }
  }

  [[nodiscard]] KernelNeeds needs(const Graph& graph, const GraphNode& node) const override {
    const SweepView sweep(node);
    return {.input = sweep.input,
            .sharing = KernelNeeds::Sharing::alone,
            .functions = {sweep.step},
            .side_arrays = {sweep.first_states},
            .is_serial = sweep.axis + 1 == graph.rank(sweep.input)};
  }

  /// The rows are the axes before the swept one, and the columns those after it. If there are none after it, the
  /// columns are those before it.
  void lower(Fusion& fusion, const GraphNode& node) const override {
    static constexpr Candidate on_gpu[]{candidate<gpu::StagedSweep>, candidate<gpu::Sweep>};
    static constexpr Candidate on_cpu[]{candidate<cpu::SweepAcrossLines>, candidate<cpu::SweepAlongLines>};
    static constexpr Schedules schedules{on_gpu, on_cpu};
    const SweepView sweep(node);
    const Id array = fusion.group.leader;
    Nest& nest = fusion.nest;
    Inliner& inliner = fusion.inliner;
    const auto apply = [&](Primitive primitive, Id a, Id b) { return add_primitive(nest.graph, primitive, {a, b}); };
    const Ids shape = fusion.program.shape(array);
    const Ids before(shape.begin(), shape.begin() + sweep.axis);
    const Ids after(shape.begin() + sweep.axis + 1, shape.end());
    const bool is_along_rows = after.empty();
    Ids index = fusion.add_axes(is_along_rows ? at_column : at_row, before);
    const Id done = fusion.add_axes(at_segment, {shape[sweep.axis]}).front();
    index.append(fusion.add_axes(at_column, after));
    const Id length = inliner.host(shape[sweep.axis]);
    nest.schedules = &schedules;
    nest.results = fusion.size_of_array(array);

    Ids lines = before;
    lines.append(after);
    const Ids first_state =
        fusion.all_fields(sweep.first_states, inliner.at_index(inliner.position_of(index, lines), index));
    SweepPattern pattern{first_state, {length, {}}, {}, is_along_rows};
    index.insert(sweep.axis, sweep.is_from_right
                                 ? apply(Primitive::subtract,
                                         apply(Primitive::add, length, add_index_constant(nest.graph, -1)), done)
                                 : done);
    const Id position = inliner.position_of(index, shape);
    Ids operands;
    for (const ScalarType type : node.fields)
      operands.push_back(nest.graph.add({Op::operand, type, static_cast<Id>(operands.size())}));
    operands.append(fusion.all_fields(sweep.input, inliner.at_index(position, index)));
    const Fusion::Context context = inliner.with_operands(std::move(operands));
    for (Id field = 0; field != node.fields.size(); ++field) {
      nest.element.push_back(inliner.scalar(fusion.program.items(sweep.step)[field], context));
      if (!fusion.is_stored(array, field)) continue;
      pattern.stored.push_back(field);
      fusion.add_output(fusion.plan.first_slots.at(array) + field);
    }
    nest.element.push_back(position);
    nest.pattern = std::move(pattern);
  }
};

WEFT_API NodeRef make_sweep(const NodeRef& array, std::size_t axis, bool from_right, const NodeRef& first_states,
                            ScalarFunction step, NodeList checks) {
  static constexpr Sweep definition;
  const Binder binder = fresh_binder();
  NodeList operands;
  for (const Fields* fields : {&first_states->fields, &array->fields}) {
    for (const ScalarType type : *fields)
      operands.push_back(make_node({Op::operand, type, static_cast<std::uint32_t>(operands.size())}, {}, binder));
  }
  return make_node({Op::sweep,
                    {},
                    static_cast<std::uint32_t>(axis),
                    from_right ? combine_from_right : Bits{0},
                    first_states->fields,
                    &definition},
                   {shape_node(array), make_list(std::move(checks)), array, make_list(step(operands)), first_states},
                   binder);
}

WEFT_API NodeRef make_checked_sweep(const NodeRef& array, std::size_t axis, bool from_right,
                                    const NodeRef& first_states, ScalarFunction step, Location where) {
  NodeList lines = shape_of(array);
  lines.erase(axis);
  if (!shape_of(first_states).empty())
    return make_sweep(array, axis, from_right, first_states, step, {same_shapes(lines, shape_of(first_states), where)});
  return make_sweep(array, axis, from_right, make_replicate(first_states, lines), step, {});
}

}  // namespace weft::inline WEFT_ABI::detail
