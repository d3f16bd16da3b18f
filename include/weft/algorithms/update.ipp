// Update: an array with some of its elements replaced, each by a different element of the input.
//
// The result takes over the old array's memory where it can, and then the kernel visits the input's cells alone.
#pragma once

#include "weft/backends/reference/interpreter.hpp"
#include "weft/builders/updates.hpp"
#include "weft/ir/collective_views.hpp"
#include "weft/ir/verify.hpp"
#include "weft/plan/join_pieces.hpp"
#include "weft/plan/merge_slices.hpp"
#include "weft/plan/overlap.hpp"
#include "weft/plan/passes.hpp"

namespace weft::inline WEFT_ABI::detail {

class Update : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    if (node.operands.size() != 4) return false;
    const UpdateView update(node);
    Fields indexed = node.fields;
    indexed.append(Fields(verifier.graph.items(update.shape).size(), ScalarType::i64));
    return verifier.is_array_of(update.input, indexed) && verifier.is_array_of(update.old_array, node.fields);
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    const UpdateView update(node);
    for (std::int64_t i = 0; i != result.size(); ++i) Interpreter::put(result, i, run.element(update.old_array, i));
    for (std::int64_t i = 0; i != run.computed(update.input).size(); ++i) {
      const Interpreter::Element element = run.element(update.input, i);
      std::int64_t target = 0;
      for (std::size_t axis = 0; axis != result.extents.size(); ++axis)
        target = target * result.extents[axis] + static_cast<std::int64_t>(element[node.fields.size() + axis]);
      Interpreter::put(result, target, element);
    }
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    const UpdateView update(node);
    return {.input = update.input,
            .sharing = KernelNeeds::Sharing::alone,
            .defaults = update.old_array,
            .reads_defaults_in_place = true,
            .reason = "stored: it replaces a slice of the old array"};
  }

  /// If one cell may read what another writes, the new elements are all computed before any is stored.
  void lower(Fusion& fusion, const GraphNode& node) const override {
    const Id input = UpdateView(node).input;
    const Fusion::Context cell = enter(fusion, node);
    fusion.nest.element = fields(fusion, node, cell, 0, node.fields.size());
    const Ids target = target_of(fusion, node, cell);
    store_in_place(fusion, target);
    if (fusion.nest.graph.is_constant(fusion.nest.results, 1)) return;
    OverlapTest overlap(fusion, fusion.program.shape(input), fusion.inliner.index(cell), target);
    Id is_safe = add_constant(fusion.program, ScalarType::boolean, 1);
    for (const Fusion::Context read : fusion.inliner.overwritten_reads())
      is_safe = overlap.both(is_safe, overlap.is_safe(fusion.inliner.index(read)));
    if (!fusion.program.is_constant(is_safe, 1)) fusion.require(is_safe, in_two_kernels(fusion, node));
  }

 private:
  static Fusion::Context enter(Fusion& fusion, const GraphNode& node) {
    const Id input = UpdateView(node).input;
    fusion.nest.schedules = &indexed_map_schedules();
    fusion.nest.results = fusion.size_of_array(input);
    return fusion.enter_cells(input);
  }

  static Ids fields(Fusion& fusion, const GraphNode& node, Fusion::Context cell, std::size_t first, std::size_t count) {
    Ids values;
    while (values.size() != count)
      values.push_back(fusion.inliner.field(UpdateView(node).input, static_cast<Id>(first + values.size()), cell));
    return values;
  }

  static Ids target_of(Fusion& fusion, const GraphNode& node, Fusion::Context cell) {
    return fields(fusion, node, cell, node.fields.size(), fusion.program.rank(fusion.group.leader));
  }

  /// Has the kernel store its element at this index of the result.
  static void store_in_place(Fusion& fusion, const Ids& target) {
    const Id position = fusion.inliner.position_of(target, Ids(fusion.program.shape(fusion.group.leader)));
    fusion.nest.pattern = UpdatePattern{{fusion.nest.element.size(), position}};
    for (const Slot slot : fusion.plan.slots_of(fusion.group.leader)) fusion.add_output(slot, Output::Kind::update);
  }

  static Block in_two_kernels(const Fusion& fusion, const GraphNode& node) {
    Fusion compute = fusion.another();
    Fusion store = fusion.another();
    const Fusion::Context computed = enter(compute, node);
    const Fusion::Context stored = enter(store, node);
    Ids target = target_of(store, node, stored);
    // Indices that come from the old array must be read before it changes too.
    const bool stages_target = !store.inliner.overwritten_reads().empty();
    compute.nest.element = fields(compute, node, computed, 0, node.fields.size() + (stages_target ? target.size() : 0));
    compute.nest.pattern = MapPattern{{compute.nest.element.size(), compute.inliner.position(computed)}};
    Ids staged;
    for (const ScalarType type : compute.nest.graph.types(compute.nest.element)) {
      const Slot slot = compute.plan.slots.add({type, UpdateView(node).input});
      compute.add_output(slot);
      staged.push_back(add_load(store.nest.graph, type, slot, store.inliner.position(stored),
                                add_constant(store.nest.graph, ScalarType::boolean, 1)));
    }
    store.nest.element = {staged.begin(), staged.begin() + node.fields.size()};
    if (stages_target) target = {staged.begin() + node.fields.size(), staged.end()};
    store_in_place(store, target);
    Block block;
    block.push_back(std::move(compute).finish());
    block.push_back(std::move(store).finish());
    return block;
  }
};

inline constexpr Update update_definition;

WEFT_API const Collective& update_collective() { return update_definition; }

WEFT_API NodeRef make_indexed_update(const NodeRef& old_array, const NodeRef& indexed) {
  return make_node({Op::update, {}, 0, 0, old_array->fields, &update_definition},
                   {shape_node(old_array), make_list({}), indexed, old_array});
}

class Concat : public Extension {
 public:
  void add_to(OptionalParts& parts) const override {
    parts.merge_slices = [](Plan& plan) { SliceMerger(plan.program).run(); };
    parts.join_pieces = [](Plan& plan) { PieceJoiner(plan.program, update_definition).run(); };
  }
};

WEFT_API NodeRef make_concat(const NodeRef& a, const NodeRef& b, std::size_t axis, Location where) {
  static constexpr Concat definition;
  NodeList shape = shape_of(a);
  NodeList other = shape_of(b);
  const NodeRef split = shape[axis];
  other[axis] = shape[axis] = split + other[axis];
  const NodeRef check =
      requirement(all_equal(shape, other), make_fail(FaultKind::concat_shapes, where, shape_of(a), shape_of(b)));
  const Frame frame(shape.size());
  const NodeList index = frame.indices();
  NodeList shifted = index;
  shifted[axis] = index[axis] - split;
  const NodeList values =
      make_cond(index[axis] < split, make_read(a, index, read_guarded), make_read(b, shifted, read_guarded));
  return make_node({Op::generate, {}, static_cast<std::uint32_t>(axis), generate_is_concat, a->fields, &definition},
                   joined({make_list(std::move(shape)), make_list({check})}, values), frame.binder());
}

}  // namespace weft::inline WEFT_ABI::detail
