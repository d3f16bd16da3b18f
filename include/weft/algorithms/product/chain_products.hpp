// The pass that merges a contraction, the folds and maps along its rows, and a contraction over its columns, as those
// of attention are. Nothing between the two products is then stored.
//
// It needs steps with no releases yet. It guarantees that the separate steps remain as the alternative, for sizes that
// the merged kernel does not take.
#pragma once

#include "weft/algorithms/product/chained_products_gpu.hpp"
#include "weft/algorithms/product/contraction_tensor.hpp"
#include "weft/algorithms/product/late_division.hpp"
#include "weft/algorithms/product/product_steps.hpp"
#include "weft/plan/stages/tiling.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Builds the nest of one chain. Each member that returns false has found that the steps cannot be merged.
class ProductChain {
 public:
  ProductChain(Plan& plan, const KernelStep& second)
      : plan_(plan),
        program_(plan.program.graph),
        second_(second),
        splice_(plan, *second.nest, &schedules),
        nest_(splice_.nest),
        indexer_(program_, nest_.graph),
        row_(indexer_.position_in(nest_, {at_batch, at_row})),
        key_(indexer_.position_in(nest_, {at_segment})),
        all_rows_(add_product(program_, {count_of(nest_, at_batch), count_of(nest_, at_row)})) {}

  bool start(const KernelStep& first) {
    Nest& from = *first.nest;
    const Epilogue& epilogue = from.as<ContractionPattern>()->epilogue;
    if (!is_own_position(plan_, from, epilogue.position, {at_batch, at_row, at_column})) return false;
    nest_.add_axes(at_result, from.extents_of(at_segment));
    indices_ = {};
    for (const Coordinate loop : {at_batch, at_row, at_column, at_segment}) {
      const Coordinate own = loop == at_column ? at_segment : loop == at_segment ? at_result : loop;
      bind(from, loop, indexer_.position_in(nest_, {own}), count_of(nest_, own));
    }
    nest_.element = copy(from, from.element, {});
    leave(first.output_slots(), copy(from, epilogue.values, {next_operand(ScalarType::f32)}), Grain::cell);
    return true;
  }

  bool add(const Step& step) {
    const KernelStep* const kernel = step.as<KernelStep>();
    return kernel != nullptr && kernel->purpose == KernelStep::Purpose::ordinary &&
           !kernel->nest->graph.has(Op::neighbour) && add_kernel(*kernel);
  }

  /// Whether a fold takes an exponential, as that of a softmax does.
  [[nodiscard]] bool folds_powers() const {
    const Graph& graph = nest_.graph;
    return nest_.as<ChainedProductsPattern>()->folds.any([&](const Phase& fold) {
      return graph.reachable(fold.values).any([&](Id id) {
        return graph[id].is(Primitive::exp) || graph[id].is(Primitive::exp2);
      });
    });
  }

  bool end() {
    Nest& from = *second_.nest;
    const Epilogue& epilogue = from.as<ContractionPattern>()->epilogue;
    Ids outside = epilogue.values;
    outside.push_back(epilogue.position);
    if (!reads_own_cells(from, {from.element.front()}, {at_batch, at_row}, {at_batch, at_row, at_segment}) ||
        !reads_own_cells(from, outside, {at_batch, at_row}, {}) ||
        !reads_own_cells(from, {from.element.back()}, {}, {}))
      return false;
    indices_ = {};
    Graph& graph = nest_.graph;
    nest_.element.append(copy(from, from.element, {}));
    Id total = next_operand(ScalarType::f32);
    Id& weight = nest_.element[gpu::ChainedProducts::weights];
    const Id narrow = gpu::narrow_source(graph, weight);
    if (narrow == no_id) return false;
    if (const LateDivision late(graph, pattern_.folds, narrow); late.divisor != no_id) {
      weight = graph.add({Op::convert, ScalarType::f32},
                         {add_simplified(graph, {Op::convert, graph[narrow].type}, {late.numerator})});
      total = add_primitive(graph, Primitive::divide, {total, late.divisor});
    }
    outside = copy(from, outside, {total});
    nest_.element.append(checked_);
    pattern_.epilogue = {outside.back(), {outside.begin(), outside.end() - 1}};
    pattern_.keys.count = indexer_.host(count_of(nest_, at_segment));
    pattern_.depth = indexer_.host(count_of(nest_, at_result));
    nest_.results = copy(from, {from.results}, {}).front();
    nest_.pattern = pattern_;
    nest_.prune();
    // A thread has a copy of each function for each of its scores. With so few nodes, the depth is a true argument too.
    return nest_.graph.size() <= Tunings::chained_nodes && !nest_.graph.has(Op::loop) &&
           !nest_.graph.has(Op::neighbour) && gpu::suit_tensor_cores(nest_.graph, nest_.element[0], nest_.element[1]) &&
           gpu::suit_tensor_cores(nest_.graph, nest_.element[2], nest_.element[3]);
  }

  Step finish_in_place_of(Block separate) {
    using Schedule = gpu::ChainedProducts;
    const auto number = [this](std::int64_t value) { return add_index_constant(program_, value); };
    const auto require_within = [&](Id size, std::int64_t least, Id most) {
      splice_.require(Primitive::less_equal, number(least), size);
      splice_.require(Primitive::less_equal, size, most);
    };
    // The keys are not split, so rows that are too few to keep the device busy must be short.
    const Id are_few = add_primitive(
        program_, Primitive::less, {all_rows_, number(std::int64_t{plan_.fewest_walked_rows} * Schedule::fewest_rows)});
    require_within(count_of(nest_, at_segment), plan_.thin_side,
                   add_simplified(program_, {Op::cond, ScalarType::i64},
                                  {are_few, number(Tunings::short_chained_row), number(longest_row)}));
    for (const Coordinate loop : {at_column, at_result})
      require_within(count_of(nest_, loop), 1, number(Schedule::widest_for(plan_.private_bytes)));
    splice_.require(Primitive::less_equal, number(plan_.thin_side), count_of(nest_, at_row));
    // The analysis of indices takes the coordinate `at_result` to be below the number of results.
    splice_.require(Primitive::less_equal, count_of(nest_, at_result),
                    add_product(program_, {all_rows_, count_of(nest_, at_column)}));
    for (const Slot slot : second_.output_slots()) splice_.add_output(slot);
    return splice_.finish_in_place_of(std::move(separate));
  }

 private:
  using Loops = std::initializer_list<Coordinate>;

  static constexpr Candidate on_gpu[]{candidate<gpu::ChainedProducts>};
  static constexpr Schedules schedules{on_gpu, {}, gpu::ChainedProducts::analyse};
  /// A fold rounds once for each tile of keys, which past the longest row would exceed the manual's bound.
  static constexpr std::int64_t longest_row = 1 << 18;

  struct Held {
    Id value;
    Grain grain;
  };

  Id count_of(const Nest& nest, Coordinate loop) { return nest.count_of(program_, loop); }
  Id next_operand(ScalarType type) { return nest_.graph.add({Op::operand, type, operands_++}); }

  /// Has one loop of a nest that is about to be copied stand at `position`, among `count`.
  void bind(const Nest& from, Coordinate loop, Id position, Id count) {
    splice_.require(Primitive::equal, count_of(from, loop), count);
    indexer_.bind(from, loop, position, from.extents_of(loop), indices_);
  }

  /// If there are `operands`, they replace the functions' own.
  Ids copy(const Nest& from, const Ids& roots, const Ids& operands) {
    return rewrite(from.graph, roots, [&](Rewritten& node) {
      const Operation& operation = node.operation;
      if (operation.op == Op::operand && !operands.empty()) return operands[operation.attribute];
      if (operation.op == Op::load && held_.contains(operation.attribute)) return held_.at(operation.attribute).value;
      return indexer_.add(node, indices_);
    });
  }

  /// A value that may fault does so even where the later steps leave it out. One whose faults are those of other
  /// values is not kept, since it might need a pass of its own.
  void keep_faults(const Ids& values) {
    const auto is_evaluated = [this](Id id) {
      return checked_.contains(id) || pattern_.folds.any([id](const Phase& fold) { return fold.values.contains(id); });
    };
    for (const Id value : values) {
      if (nest_.graph.reachable({value}, is_evaluated).any([&](Id id) { return nest_.graph[id].op == Op::fail; }))
        checked_.push_back(value);
    }
  }

  void leave(const Slots& slots, const Ids& values, Grain grain) {
    keep_faults(values);
    for (std::size_t k = 0; k != slots.size(); ++k) held_[slots[k]] = {values[k], grain};
  }

  /// Whether `roots` read the chain's arrays only at their own position among the loops that are given for each grain.
  /// With no loops, they must not read that grain at all.
  bool reads_own_cells(Nest& from, const Ids& roots, Loops for_rows, Loops for_cells) {
    return from.graph.reachable(roots).all([&](Id id) {
      const Held* const held = from.graph[id].op == Op::load ? held_.find(from.graph[id].attribute) : nullptr;
      if (held == nullptr) return true;
      const Loops loops = held->grain == Grain::row ? for_rows : for_cells;
      return loops.size() != 0 && is_at_own_cell(from, LoadView(from.graph[id]), loops);
    });
  }

  /// A read by indices, in a `generate` with extents of its own, is at its own cell where those are the array's.
  bool is_at_own_cell(Nest& from, const LoadView& load, Loops loops) {
    if (loads_at(plan_, from, load, loops)) return true;
    const Graph& graph = from.graph;
    Ids numbers;
    Ids extents;
    for (const Coordinate loop : loops) {
      for (const NestAxis& axis : from.axes) {
        if (axis.loop == loop) numbers.push_back(axis.number), extents.push_back(axis.extent);
      }
    }
    if (graph[load.position].op != Op::subscript || axes_of(graph, load.position) != numbers) return false;
    Ids sizes = SubscriptView(graph[load.position]).inner_extents;
    if (sizes.size() + 1 != extents.size()) return false;
    extents.push_back(add_product(program_, extents));
    if (!from.is_unguarded(load)) {
      const GraphNode& guard = graph[load.guard];
      if (!guard.is(Primitive::inside) || BinaryView(guard).left != load.position) return false;
      sizes.push_back(BinaryView(guard).right);
    }
    for (std::size_t k = 0; k != sizes.size(); ++k) {
      const Id size = Indexer(program_, from.graph).scalar_of(sizes[k]);
      if (size == no_id) return false;
      splice_.require(Primitive::equal, size, extents[k + 1]);
    }
    return true;
  }

  /// Gives the operands that stand for the totals, or none if the lanes cannot share the fold.
  Ids add_fold(const Nest& from, const Ids& values, const Operator& op) {
    if (!op.commutes || op.combine.any([&](Id id) { return from.graph[id].effects; })) return {};
    pattern_.folds.push_back({Phase::Kind::fold, values, {copy(from, op.combine, {}), true}});
    Ids totals;
    for (const ScalarType type : nest_.graph.types(values)) totals.push_back(next_operand(type));
    return totals;
  }

  /// A map with one row needs nothing but its position, in arrays of one grain.
  bool add_flat_map(const KernelStep& kernel) {
    Nest& from = *kernel.nest;
    const bool by_row = reads_own_cells(from, from.roots(), {at_column}, {});
    if (!by_row && !reads_own_cells(from, from.roots(), {}, {at_column})) return false;
    bind(from, at_column, by_row ? row_ : indexer_.position_in(nest_, {at_batch, at_row, at_segment}),
         by_row ? all_rows_ : add_product(program_, {all_rows_, count_of(nest_, at_segment)}));
    leave(kernel.output_slots(), copy(from, from.element, {}), by_row ? Grain::row : Grain::cell);
    return true;
  }

  bool add_kernel(const KernelStep& kernel) {
    Nest& from = *kernel.nest;
    const FoldPattern* const fold = from.one_row() ? nullptr : from.as<FoldPattern>();
    const MapPattern* const map = from.as<MapPattern>();
    if (fold != nullptr ? !is_own_position(plan_, from, fold->epilogue.position, {at_row})
                        : map == nullptr || !is_own_position(plan_, from, map->cells.position, {at_row, at_column}))
      return false;
    indices_ = {};
    if (from.one_row()) return add_flat_map(kernel);
    if (!reads_own_cells(from, from.roots(), {at_row}, {at_row, at_column})) return false;
    bind(from, at_row, row_, all_rows_);
    bind(from, at_column, key_, count_of(nest_, at_segment));
    const Ids element = copy(from, from.element, {});
    if (fold == nullptr) return leave(kernel.output_slots(), element, Grain::cell), true;
    Ids operands = add_fold(from, element, fold->op);
    if (operands.empty()) return false;
    operands.push_back(add_constant(nest_.graph, ScalarType::boolean, 1));
    leave(kernel.output_slots(), copy(from, fold->epilogue.values, operands), Grain::row);
    return true;
  }

  Plan& plan_;
  Graph& program_;
  const KernelStep& second_;
  Splice splice_;
  Nest& nest_;
  Indexer indexer_;
  Id row_, key_;  // positions in the new nest, of which the first counts the rows of all batches
  Id all_rows_;
  ChainedProductsPattern pattern_;
  KeyMap<Id> indices_;  // for the axes of the nest that is being copied
  KeyMap<Held> held_;   // by slot
  Ids checked_;
  Id operands_ = 0;
};

/// The tiled form of a contraction of 16-bit floats on tensor cores, or null.
inline const KernelStep* chainable_form(const Step& step) {
  const KernelStep* const form = tiled_form(step);
  return form != nullptr && form->nest->schedules == &gpu::tensor_schedules &&
                 is_floating(form->nest->graph[form->nest->element.front()].type)
             ? form
             : nullptr;
}

/// The numbers of the steps that follow from step `first`, up to the next contraction among them. It is empty unless
/// nothing else reads what they pass each other.
inline Ids steps_of_chain(const Block& block, std::size_t first, const SlotReads& reads) {
  Ids members{static_cast<Id>(first)};
  Slots passed = parts_of(block[first]).outputs;
  std::size_t own_reads = reads_in(block[first], passed);
  for (std::size_t next = first + 1; next != block.size() && next - first < 2 * Tunings::merged_distance; ++next) {
    if (!may_be_passed(block[next])) break;
    if (reads_in(block[next], passed) == 0) continue;
    members.push_back(static_cast<Id>(next));
    const bool is_last = tiled_form(block[next]) != nullptr;
    if (!is_last) passed.append(parts_of(block[next]).outputs);
    own_reads += reads_in(block[next], passed);
    if (is_last) return own_reads == reads.of(passed) ? members : Ids{};
  }
  return {};
}

inline void chain_products(Plan& plan, Block& block, SlotReads& reads, bool needs_powers) {
  SmallVector<bool> absorbed(block.size());
  for (std::size_t first = 0; first != block.size(); ++first) {
    const KernelStep* const product = chainable_form(block[first]);
    if (product == nullptr || product->purpose != KernelStep::Purpose::ordinary) continue;
    const Ids members = steps_of_chain(block, first, reads);
    if (members.empty() || chainable_form(block[members.back()]) == nullptr) continue;
    ProductChain chain(plan, *chainable_form(block[members.back()]));
    if (!chain.start(*product) ||
        !std::all_of(members.begin() + 1, members.end() - 1, [&](Id member) { return chain.add(block[member]); }) ||
        !chain.end() || (needs_powers && !chain.folds_powers()))
      continue;
    Block separate;
    for (const Id member : members) separate.push_back(block[member]);
    Step merged = chain.finish_in_place_of(std::move(separate));
    const AlternativesStep* const either = merged.as<AlternativesStep>();
    reads.add(parts_of(either != nullptr ? either->merged.front() : merged).inputs);
    for (const Id member : members) {
      absorbed[member] = member != members.back();
      block[member] = {CheckStep{no_id}};  // It reads nothing, until it is dropped.
    }
    block[members.back()] = std::move(merged);
  }
  drop_absorbed(block, absorbed);
}

/// A contraction joins one chain at most, and the sizes are not known yet. Those of a softmax are the likeliest to
/// suit, so the projections around an attention must not take its products.
inline void chain_products(Plan& plan) {
  SlotReads reads(plan);
  for (const bool needs_powers : {true, false})
    for_each_block(plan.steps, [&](Block& block) { chain_products(plan, block, reads, needs_powers); });
}

}  // namespace weft::inline WEFT_ABI::detail
