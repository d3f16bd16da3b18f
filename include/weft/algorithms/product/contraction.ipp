// Contraction: a batch of matrix products, whose batches, rows, columns and terms may each stand for several axes.
//
// Its sizes choose among three forms when it runs: a GPU library's routine, a tiled kernel of ours, or, for thin
// matrices, a fold over the products.
#pragma once

#include "weft/algorithms/fold.hpp"
#include "weft/algorithms/product/chain_products.hpp"
#include "weft/algorithms/product/contraction_cpu.hpp"
#include "weft/algorithms/product/contraction_gpu.hpp"
#include "weft/algorithms/product/contraction_tensor.hpp"
#include "weft/algorithms/product/merge_transposes.hpp"
#include "weft/algorithms/spread.hpp"
#include "weft/builders/contractions.hpp"
#include "weft/builders/updates.hpp"
#include "weft/libraries/gemm.hpp"
#include "weft/plan/bands/band_products.hpp"
#include "weft/plan/loops/tiny_rows.hpp"

namespace weft::inline WEFT_ABI::detail {

class ContractionLowering {
 public:
  ContractionLowering(Fusion& fusion, const GraphNode& node)
      : fusion_(fusion), program_(fusion.program), node_(node), view_(node), id_(fusion.group.collectives.front()) {
    const Ids& shape = program_.items(view_.shape);
    const Ids& left = program_.shape(view_.left);
    const Id* const first_column = shape.begin() + (left.size() - view_.summed_axes);
    batches_ = {shape.begin(), shape.begin() + view_.batch_axes};
    rows_ = {shape.begin() + view_.batch_axes, first_column};
    columns_ = {first_column, shape.end()};
    terms_ = {left.end() - view_.summed_axes, left.end()};
  }

  Step run() {
    const Id rows = add_product(program_, rows_);
    const Id columns = add_product(program_, columns_);
    const auto at_least = [this](Id size, std::int64_t least) {
      return add_primitive(program_, Primitive::less_equal, {add_index_constant(program_, least), size});
    };
    const int thin = fusion_.plan.thin_side;
    const Id is_wide = add_primitive(program_, Primitive::and_bits,
                                     {at_least(add_primitive(program_, Primitive::min, {rows, columns}), thin),
                                      at_least(add_product(program_, {rows, columns}), std::int64_t{32} * thin)});
    AlternativesStep own{is_wide, {}, {}, {}};
    own.merged.push_back(tiled());
    own.separate.push_back(folded());
    own.outputs = parts_of(own.merged.front()).outputs;
    if (!fusion_.plan.is_for_gpu || !is_floating(node_.fields.front())) return {std::move(own)};
    Step step{std::move(own)};
    // The library takes dense copies of operands whose batches it cannot be given where they lie.
    if (!batches_.empty()) step = unless_by_library(std::move(step), Staging::always);
    return unless_by_library(std::move(step), Staging::where_needed);
  }

 private:
  /// An index on each axis of each group.
  struct Indices {
    Ids batch, row, column, term;
  };

  struct StoredOperand {
    Slot slot;
    MatrixProductOf<Id>::Operand strides;
  };

  enum class Staging : std::uint8_t { where_needed, always };

  Step unless_by_library(Step otherwise, Staging staging) {
    AlternativesStep either{add_constant(program_, ScalarType::boolean, 1), {}, {}, parts_of(otherwise).outputs};
    by_library(either, staging);
    either.separate.push_back(std::move(otherwise));
    return {std::move(either)};
  }

  /// A host scalar. An operand that is many times as large as each array that it reads, as the windows of a convolution
  /// are, is worth storing only for very many products, or where our own kernel lacks the library's kind of arithmetic.
  Id repays_staging(Factor side, ScalarType type, const Slots& inputs) {
    const Tunings& tunings = fusion_.plan.tunings;
    if (inputs.empty() || type == ScalarType::f64 || (is_short_float(type) && tunings.has_tensor_cores == 0))
      return add_constant(program_, ScalarType::boolean, 1);
    const auto at_most = [this](Id a, Id b) { return add_primitive(program_, Primitive::less_equal, {a, b}); };
    const std::int64_t many = std::int64_t{is_short_float(type) ? 8 : 2} * tunings.library_side;
    Id repays =
        at_most(add_index_constant(program_, many), add_product(program_, side == Factor::left ? columns_ : rows_));
    const Id share = add_primitive(program_, Primitive::divide,
                                   {add_product(program_, program_.shape(array_of(side))),
                                    add_index_constant(program_, Tunings::stored_operand_growth)});
    for (const Slot input : inputs) {
      const Id read = add_product(program_, program_.shape(fusion_.plan.slots[input].array));
      repays = add_primitive(program_, Primitive::or_bits, {repays, at_most(share, read)});
    }
    return repays;
  }

  /// Whether the epilogue uses the product only after rounding it to `type`, so that a library may store it as that.
  bool is_only_narrowed(ScalarType type) {
    Fusion probe = fusion_.another();
    Graph& kernel = probe.nest.graph;
    const Id product = kernel.add({Op::operand, node_.fields.front(), 0});
    probe.inliner.provide(id_, {product});
    const Ids values =
        probe.epilogue_at(probe.add_axes(at_result, {add_product(program_, program_.shape(id_))}).front()).values;
    return !values.contains(product) && kernel.reachable(values).all([&](Id id) {
      return !kernel[id].operands.contains(product) || (kernel[id].op == Op::convert && kernel[id].type == type);
    });
  }

  [[nodiscard]] Id array_of(Factor side) const { return side == Factor::left ? view_.left : view_.right; }

  static Fusion::Context cell_of(Fusion& fusion, Id array, Ids index, const Ids& middle, const Ids& last) {
    index.append(middle);
    index.append(last);
    return fusion.cell_of(array, index);
  }

  Id operand(Fusion& fusion, Factor side, const Indices& at) const {
    return fusion.inliner.field(
        array_of(side), 0,
        cell_of(fusion, array_of(side), at.batch, side == Factor::left ? at.row : at.column, at.term));
  }

  Step tiled() {
    static constexpr Candidate on_gpu[]{candidate<gpu::Contraction>};
    static constexpr Candidate on_cpu[]{candidate<cpu::Contraction>};
    static constexpr Schedules schedules{on_gpu, on_cpu};
    Fusion fusion = fusion_.another();
    Nest& nest = fusion.nest;
    const Indices at{fusion.add_axes(at_batch, batches_), fusion.add_axes(at_row, rows_),
                     fusion.add_axes(at_column, columns_), fusion.add_axes(at_segment, terms_)};
    nest.schedules = &schedules;

    nest.results = fusion.size_of_array(id_);
    nest.element = {operand(fusion, Factor::left, at), operand(fusion, Factor::right, at)};
    fusion.inliner.provide(id_, {nest.graph.add({Op::operand, node_.fields.front(), 0})});
    nest.pattern = ContractionPattern{fusion.epilogue_in(cell_of(fusion, id_, at.batch, at.row, at.column), id_),
                                      {fusion.count_of(terms_), {}}};
    if (fusion.plan.is_for_gpu && fusion.plan.tunings.has_tensor_cores != 0 &&
        gpu::suit_tensor_cores(nest.graph, nest.element.front(), nest.element.back()))
      nest.schedules = &gpu::tensor_schedules;
    return std::move(fusion).finish();
  }

  Step folded() {
    Fusion fusion = fusion_.another();
    Nest& nest = fusion.nest;
    const ScalarType type = node_.fields.front();
    const Ids cell = fusion.add_axes(at_row, program_.items(view_.shape));
    const Id* const first_row = cell.begin() + batches_.size();
    const Indices at{{cell.begin(), first_row},
                     {first_row, first_row + rows_.size()},
                     {first_row + rows_.size(), cell.end()},
                     fusion.add_axes(at_column, terms_)};
    nest.schedules = &Fold().schedules();
    nest.results = fusion.size_of_array(id_);
    nest.element = {add_primitive(nest.graph, Primitive::multiply,
                                  {operand(fusion, Factor::left, at), operand(fusion, Factor::right, at)})};
    const Id total = nest.graph.add({Op::operand, type, 0});
    const Id sum = add_primitive(nest.graph, Primitive::add, {total, nest.graph.add({Op::operand, type, 1})});
    // A sum starts from +0, even if all its terms are -0.
    const Id zero = add_constant(nest.graph, type, 0);
    const Id any = nest.graph.add({Op::operand, ScalarType::boolean, 1});
    fusion.inliner.provide(
        id_, {nest.graph.add({Op::cond, type}, {any, add_primitive(nest.graph, Primitive::add, {zero, total}), zero})});
    const Operator adds{{sum}, true};
    nest.pattern = FoldPattern{adds, fusion.epilogue_in(fusion.cell_of(id_, cell), id_)};
    return std::move(fusion).finish();
  }

  /// `value` before it was widened from 16 bits, if it was.
  static Id narrow(const Graph& kernel, Id value) {
    const GraphNode& node = kernel[value];
    return node.op == Op::convert && is_short_float(kernel[only_operand(node)].type) ? only_operand(node) : value;
  }

  /// Has a map store an operand, row-major, as `type`. The library is then chosen only where that pays.
  StoredOperand stage(Factor side, ScalarType type, AlternativesStep& either) {
    Fusion fusion = fusion_.another();
    Nest& nest = fusion.nest;
    const Id array = array_of(side);
    const Fusion::Context cell = fusion.enter_cells(array);
    const Id value = fusion.inliner.field(array, 0, cell);
    const Slot slot = fusion.plan.slots.add({type, array});
    nest.schedules = &indexed_map_schedules();
    nest.results = fusion.size_of_array(array);
    nest.element = {type == node_.fields.front() ? value : narrow(nest.graph, value)};
    nest.pattern = MapPattern{{1, fusion.inliner.position(cell)}};
    fusion.add_output(slot);
    const Slots inputs = parts_of(either.merged.push_back(std::move(fusion).finish())).inputs;
    either.test = add_primitive(program_, Primitive::and_bits, {either.test, repays_staging(side, type, inputs)});
    const Id terms = add_product(program_, terms_);
    const Id lines = add_product(program_, side == Factor::left ? rows_ : columns_);
    return {slot,
            {add_index_constant(program_, 0), add_product(program_, {lines, terms}), terms,
             add_index_constant(program_, 1)}};
  }

  /// An operand is read where it lies if it is a strided view of a stored array, and is staged otherwise. The epilogue
  /// is a map of its own, which is a view if it does nothing.
  void by_library(AlternativesStep& either, Staging staging) {
    static constexpr Gemm routine;
    Block& block = either.merged;
    Fusion probe = fusion_.another();
    const Graph& kernel = probe.nest.graph;
    // The library has one stride for each group of axes, so each group is one axis here.
    std::array<Id, std::size(all_coordinates)> whole{};
    const auto group = [&](Coordinate loop, const Ids& extents) {
      whole[loop] = probe.add_axes(loop, {add_product(program_, extents)}).front();
      return probe.inliner.unflatten(whole[loop], extents);
    };
    const Indices at{group(at_batch, batches_), group(at_row, rows_), group(at_column, columns_),
                     group(at_segment, terms_)};
    Indexer indexer(program_, probe.nest.graph);
    Ids values{operand(probe, Factor::left, at), operand(probe, Factor::right, at)};
    if (kernel[narrow(kernel, values.front())].type == kernel[narrow(kernel, values.back())].type)
      values = {narrow(kernel, values.front()), narrow(kernel, values.back())};
    const ScalarType type = kernel[values.front()].type;
    const auto stored = [&](Factor side, const GraphNode& value) -> StoredOperand {
      if (staging == Staging::always || value.op != Op::load || !probe.nest.is_unguarded(LoadView(value)))
        return stage(side, type, either);
      const LinearForm form(kernel, LoadView(value).position);
      const auto stride = [&](Coordinate along) { return indexer.scalar_of(form.stride(whole[along])); };
      const Ids parts{indexer.scalar_of(form.base()), stride(at_batch),
                      stride(side == Factor::left ? at_row : at_column), stride(at_segment)};
      if (parts.contains(no_id) || form.atoms().any([&](Id atom) { return kernel[atom].op != Op::index; }))
        return stage(side, type, either);
      return {static_cast<Slot>(value.attribute), {parts[0], parts[1], parts[2], parts[3]}};
    };
    const StoredOperand left = stored(Factor::left, kernel[values.front()]);
    const std::size_t stages_left = block.size();
    const StoredOperand right = stored(Factor::right, kernel[values.back()]);

    Fusion rest = fusion_.another();
    const ScalarType result_type = is_short_float(type) && is_only_narrowed(type) ? type : node_.fields.front();
    const Slot product = rest.plan.slots.add({result_type, id_});
    const Fusion::Context cell = rest.enter_cells(rest.group.leader);
    const Id position = rest.inliner.position(cell);
    const Id loaded = add_load(rest.nest.graph, result_type, product, position,
                               add_constant(rest.nest.graph, ScalarType::boolean, 1));
    rest.inliner.provide(id_, {result_type == node_.fields.front()
                                   ? loaded
                                   : rest.nest.graph.add({Op::convert, node_.fields.front()}, {loaded})});
    Step epilogue = std::move(rest).finish_as_map(indexed_map_schedules(), cell);

    const auto number = [this](auto value) { return add_index_constant(program_, static_cast<std::int64_t>(value)); };
    const auto parameters = std::bit_cast<std::array<Id, sizeof(MatrixProductOf<Id>) / sizeof(Id)>>(
        MatrixProductOf<Id>{add_product(program_, batches_), add_product(program_, rows_),
                            add_product(program_, columns_), add_product(program_, terms_), left.strides, right.strides,
                            number(type), number(result_type), number(stages_left), number(block.size() - stages_left),
                            number(!epilogue.as<KernelStep>()->is_view()), number(node_.bits & contraction_is_sum)});
    either.library = {&routine, {parameters.begin(), parameters.end()}};
    block.push_back({LibraryCallStep{
        either.library, {left.slot, right.slot}, {product}, add_product(program_, program_.shape(id_))}});
    block.push_back(std::move(epilogue));
  }

  Fusion& fusion_;
  Graph& program_;
  const GraphNode& node_;
  ContractionView view_;
  Id id_;
  Ids batches_, rows_, columns_, terms_;  // the extents of each group
};

class Contraction : public Collective {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    if (node.operands.size() != 4 || node.fields.size() != 1 || size_of(node.fields.front()) < 4) return false;
    const ContractionView view(node);
    const Graph& graph = verifier.graph;
    const std::size_t shared = view.batch_axes + view.summed_axes;
    return verifier.is_array_of(view.left, node.fields) && verifier.is_array_of(view.right, node.fields) &&
           std::min(graph.rank(view.left), graph.rank(view.right)) >= shared &&
           graph.items(view.shape).size() + shared + view.summed_axes == graph.rank(view.left) + graph.rank(view.right);
  }

  void interpret(Interpreter& run, const GraphNode& node, DeviceArray& result) const override {
    if (result.size() == 0) return;
    const ContractionView view(node);
    const DeviceArray& left = run.computed(view.left);
    const DeviceArray& right = run.computed(view.right);
    const auto product = [](const std::int64_t* first, const std::int64_t* last) {
      return checked_size({first, last});
    };
    const auto lines_of = [&](const DeviceArray& operand) {
      return product(operand.extents.begin() + view.batch_axes, operand.extents.end() - view.summed_axes);
    };
    const std::int64_t terms = product(left.extents.end() - view.summed_axes, left.extents.end());
    const std::int64_t rows = lines_of(left);
    const std::int64_t columns = lines_of(right);
    for (std::int64_t cell = 0; cell != result.size(); ++cell) {
      const std::int64_t column = cell / (rows * columns) * columns + cell % columns;
      Interpreter::put(result, cell, {dot(left, cell / columns * terms, right, column * terms, terms)});
    }
  }

  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    const ContractionView view(node);
    return {.input = no_id, .sharing = KernelNeeds::Sharing::epilogue, .tiled_arrays = {view.left, view.right}};
  }

  void add_to(OptionalParts& parts) const override {
    static constexpr NewCollectives collectives{&spread_definition};
    parts.band_products = [](Plan& plan) { band_products(plan, {nullptr, nullptr, &update_collective()}); };
    parts.unroll_products = [](Plan& plan) { unroll_products(plan, collectives); };
    parts.chain_products = [](Plan& plan) {
      merge_transposes(plan);
      chain_products(plan);
    };
  }

  void lower(Fusion& fusion, const GraphNode& node) const override {
    fusion.substitute(ContractionLowering(fusion, node).run());
  }

 private:
  /// Halves are added in pairs, so that a long sum of floats does not drift.
  static Bits dot(const DeviceArray& left, std::int64_t i, const DeviceArray& right, std::int64_t j,
                  std::int64_t count) {
    const ScalarType type = left.types.front();
    if (const std::int64_t half = count / 2; count > 16) {
      return apply_primitive(Primitive::add, type, dot(left, i, right, j, half),
                             dot(left, i + half, right, j + half, count - half));
    }
    Bits total = 0;
    for (std::int64_t k = 0; k != count; ++k) {
      const Bits term = apply_primitive(Primitive::multiply, type, Interpreter::get(left, i + k).front(),
                                        Interpreter::get(right, j + k).front());
      total = apply_primitive(Primitive::add, type, total, term);
    }
    return total;
  }
};

WEFT_API NodeRef make_contraction(const NodeRef& left, const NodeRef& right, std::size_t batch_axes,
                                  std::size_t summed_axes, Bits flags) {
  static constexpr Contraction definition;
  NodeList shape(shape_of(left).begin(), shape_of(left).end() - summed_axes);
  shape.append(shape_of(right).begin() + batch_axes, shape_of(right).size() - batch_axes - summed_axes);
  return make_node(
      {Op::contraction, {}, ContractionView::attribute_for(batch_axes, summed_axes), flags, left->fields, &definition},
      {make_list(std::move(shape)), make_list({}), left, right});
}

}  // namespace weft::inline WEFT_ABI::detail
