// Builds one nest from the nests of several steps. The passes that merge kernels share it.
#pragma once

#include "weft/nest/indexer.hpp"
#include "weft/plan/plan.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Something that must hold of two host scalars.
struct Relation {
  Primitive primitive;
  Id left, right;
};

/// The step's kernel if it is always launched, into memory of its own, and may be merged with others; else null.
inline const KernelStep* plain_kernel(const Step& step) {
  const KernelStep* const kernel = step.as<KernelStep>();
  const bool is_plain = kernel != nullptr && !kernel->is_view() && kernel->purpose == KernelStep::Purpose::ordinary;
  return is_plain ? kernel : nullptr;
}

/// Whether a load is always made, at this position.
[[gnu::noinline]] inline bool loads_at(const Nest& nest, const LoadView& load, Id position) {
  return nest.is_unguarded(load) &&
         (load.position == position || LinearForm(nest.graph, load.position) == LinearForm(nest.graph, position));
}

/// Whether `position` is the cell's own among the axes of some loops.
inline bool is_own_position(Plan& plan, Nest& nest, Id position, std::initializer_list<Coordinate> loops) {
  const Id own = Indexer(plan.program.graph, nest.graph).position_in(nest, loops);
  return position == own || LinearForm(nest.graph, position) == LinearForm(nest.graph, own);
}

inline bool loads_at(Plan& plan, Nest& nest, const LoadView& load, std::initializer_list<Coordinate> loops) {
  return nest.is_unguarded(load) && is_own_position(plan, nest, load.position, loops);
}

/// How many steps read each slot, with one more for a result.
inline IndexedVector<Slot, Id> count_readers(Plan& plan) {
  IndexedVector<Slot, Id> readers(plan.slots.size());
  for_each_block(plan.steps, [&](const Block& block) {
    for (const Step& step : block) {
      for (const Slot slot : parts_of(step).inputs) ++readers[slot];
    }
  });
  for (const Id result : plan.program.results) {
    for (const Slot slot : plan.slots_of(result)) ++readers[slot];
  }
  return readers;
}

/// Drops the steps of `block` whose flag in `absorbed` is set.
inline void drop_absorbed(Block& block, const SmallVector<bool>& absorbed) {
  std::size_t number = 0;
  block.erase_if([&](const Step& /*step*/) { return absorbed[number++]; });
}

class Splice {
 public:
  /// The positions, in the new nest, at which the rows and the columns of a nest that is being copied are.
  struct Place {
    Id row, column;
  };

  /// The new nest has the axes of `model`, and one result for each row.
  Splice(Plan& plan, const Nest& model, const Schedules* schedules)
      : plan_(plan),
        program_(plan.program.graph),
        indexer_(program_, nest.graph),
        test_(add_constant(program_, ScalarType::boolean, 1)) {
    nest.schedules = schedules;
    nest.axes = model.axes;
    nest.regroupings = model.regroupings;
    nest.next_number = model.next_number;
    nest.results = host(nest.count_of(program_, at_row));
    own = {indexer_.position_in(nest, {at_row}), indexer_.position_in(nest, {at_column})};
    cell_position = indexer_.position_in(nest, {at_row, at_column});
  }

  Id host(Id scalar) { return indexer_.host(representative(scalar)); }

  /// The merged kernel runs only where `relation` holds of two host scalars.
  [[gnu::noinline]] void require(Primitive relation, Id a, Id b) {
    if (relation == Primitive::equal && a == b) return;
    test_ = add_primitive(program_, Primitive::and_bits, {test_, add_primitive(program_, relation, {a, b})});
    // Then one argument can serve for both, and loads at equal positions are seen to be equal.
    const bool is_own_extent = nest.axes.any([a](const NestAxis& axis) { return axis.extent == a; });
    if (relation == Primitive::equal && program_[a].op != Op::constant && !is_own_extent) equals_.find_or_add(a, b);
  }

  [[nodiscard]] Id test() const { return test_; }

  /// Copies some functions of another nest. If there are `operands`, they replace the functions' own.
  [[gnu::noinline]] Ids copy(const Nest& from, const Ids& roots, Place place, const Ids& operands = {}) {
    KeyMap<Id> indices;
    for (const Coordinate loop : {at_row, at_column}) {
      Ids extents = from.extents_of(loop);
      for (Id& extent : extents) extent = representative(extent);
      indexer_.bind(from, loop, loop == at_row ? place.row : place.column, extents, indices);
    }
    return rewrite(from.graph, roots, [&](Rewritten& node) {
      const Operation& operation = node.operation;
      if (operation.op == Op::argument) return host(operation.attribute);
      if (operation.op == Op::operand && !operands.empty()) return operands[operation.attribute];
      if (operation.op == Op::load && computed.contains(operation.attribute)) return computed.at(operation.attribute);
      return indexer_.add(node, indices);
    });
  }

  void add_output(Slot slot, Output::Kind kind = Output::Kind::fresh) {
    step_.outputs.push_back({slot, kind});
    nest.outputs.push_back(plan_.slots[slot].type);
  }

  /// The step that launches the nest.
  KernelStep finish() {
    plan_.attach(std::move(nest), step_);
    return std::move(step_);
  }

  /// The step that stands for `separate`.
  Step finish_in_place_of(Block separate) {
    if (program_.is_constant(test_, 1)) return {finish()};
    AlternativesStep alternatives{test_, {}, std::move(separate), step_.output_slots()};
    alternatives.merged.push_back({finish()});
    return {std::move(alternatives)};
  }

  Nest nest;
  Place own;
  Id cell_position;
  KeyMap<Id> computed;  // by slot, the value that takes the place of every load from it

 private:
  [[nodiscard]] Id representative(Id scalar) const {
    const Id* const equal = equals_.find(scalar);
    return equal != nullptr ? *equal : scalar;
  }

  Plan& plan_;
  Graph& program_;
  Indexer indexer_;
  Id test_;
  KernelStep step_;
  KeyMap<Id> equals_;
};

}  // namespace weft::inline WEFT_ABI::detail
