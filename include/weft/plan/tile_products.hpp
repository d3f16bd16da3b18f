// The pass that tiles a fold as a matrix product is tiled, where each of its loads serves a whole row or a whole column
// of the results. Distances between all pairs and min-plus products are such folds.
//
// It needs steps with no releases yet. It guarantees that the plain fold remains as the alternative, for thin results.
#pragma once

#include "weft/nest/neutral.hpp"
#include "weft/plan/splice.hpp"

namespace weft::inline WEFT_ABI::detail {

class ProductTiler {
 public:
  ProductTiler(Plan& plan, const KernelStep& fold, const Schedules& schedules)
      : plan_(plan), program_(plan.program.graph), fold_(fold), nest_(*fold.nest), schedules_(schedules) {
    for (Id id = 0; id != nest_.graph.size(); ++id) {
      const GraphNode& node = nest_.graph[id];
      Bits& own = axes_.push_back(node.op == Op::index ? Bits{1} << nest_.place_of(node.attribute) : 0);
      for (const Id operand : node.operands) own |= axes_[operand];
    }
  }

  /// The step that takes the fold's place, if there is one.
  std::optional<Step> run() {
    const FoldPattern& pattern = *nest_.as<FoldPattern>();
    const std::size_t kept = nest_.extents_of(at_row).size();
    if (pattern.cells.count != 0 || nest_.element.size() != 1 || size_of(nest_.graph[nest_.element.front()].type) < 4 ||
        neutral_element(nest_.graph, pattern.op).empty() || nest_.graph.has(Op::loop))
      return std::nullopt;
    const auto below = [](std::size_t count) { return (Bits{1} << count) - 1; };
    for (std::size_t batches = 0; batches + 2 <= kept; ++batches) {
      for (std::size_t columns = kept - 1; columns != batches; --columns) {
        if (find_operands(below(columns) & ~below(batches), below(kept) & ~below(columns), ~below(kept)))
          return tile(batches, columns, kept);
      }
    }
    return std::nullopt;
  }

 private:
  /// The operands are the largest parts of the element that leave out the columns, or else the rows.
  bool find_operands(Bits rows, Bits columns, Bits terms) {
    const Graph& graph = nest_.graph;
    const auto is_operand = [&](Id id) { return (axes_[id] & rows) == 0 || (axes_[id] & columns) == 0; };
    left_ = right_ = {};
    const Ids nodes = graph.reachable(nest_.element, is_operand);
    const bool has_choice = nodes.any([&](Id id) { return graph[id].op == Op::cond && !is_operand(id); });
    for (const Id id : nodes) {
      const GraphNode& node = graph[id];
      // Each operand is evaluated whatever the term would choose, and the term for lines past the edge too.
      if (is_operand(id) ? node.effects && has_choice : node.op == Op::load || node.op == Op::fail) return false;
      if (is_operand(id) && node.op != Op::constant && node.op != Op::argument)
        ((axes_[id] & columns) == 0 ? left_ : right_).push_back(id);
    }
    const auto is_shared = [&](const Ids& side, Bits lines) {
      return bytes_of(graph.types(side)) <= Tunings::paired_operand_bytes && graph.reachable(side).any([&](Id id) {
        return graph[id].op == Op::load && (axes_[id] & lines) != 0 && (axes_[id] & terms) != 0;
      });
    };
    return nodes.size() <= Tunings::paired_term_nodes && is_shared(left_, rows) && is_shared(right_, columns);
  }

  Step tile(std::size_t batches, std::size_t columns, std::size_t kept) {
    Nest nest = nest_;
    Graph& graph = nest.graph;
    for (std::size_t place = 0; place != nest.axes.size(); ++place)
      nest.axes[place].loop = place < batches   ? at_batch
                              : place < columns ? at_row
                              : place < kept    ? at_column
                                                : at_segment;
    const FoldPattern fold = *nest.as<FoldPattern>();
    Ids operands = left_;
    operands.append(right_);
    const auto is_operand = [&](Id id) { return operands.contains(id); };
    const Ids term = rewrite(
        graph, nest.element,
        [&](Rewritten& node) {
          const auto number = static_cast<Id>(operands.index_of(node.original));
          return is_operand(node.original) ? graph.add({Op::operand, node.operation.type, number}) : node.add_to(graph);
        },
        is_operand);
    const Ids epilogue = rewrite(graph, fold.epilogue.values, [&](Rewritten& node) {
      const bool is_any = node.operation.op == Op::operand && node.operation.attribute == 1;
      return is_any ? add_constant(graph, ScalarType::boolean, 1)
                    : add_simplified(graph, node.operation, node.operands);
    });
    const Id terms = nest.count_of(program_, at_segment);
    nest.element = operands;
    nest.pattern = PairedFoldPattern{fold.op,
                                     {fold.epilogue.position, epilogue},
                                     {Indexer(program_, graph).host(terms), {}},
                                     term.front(),
                                     static_cast<Id>(left_.size())};
    nest.schedules = &schedules_;
    nest.regroupings = {};

    Id test = add_constant(program_, ScalarType::boolean, 1);
    const auto number = [this](std::int64_t value) { return add_index_constant(program_, value); };
    const auto require = [&](Id least, Id most) {
      test = add_primitive(program_, Primitive::and_bits,
                           {test, add_primitive(program_, Primitive::less_equal, {least, most})});
    };
    const Ids lines{nest.count_of(program_, at_row), nest.count_of(program_, at_column)};
    for (const Id count : lines) require(number(plan_.tunings.fewest_paired_lines), count);
    require(number(plan_.tunings.fewest_paired_results), add_product(program_, lines));
    require(number(plan_.tunings.fewest_paired_terms), terms);
    require(terms, number(plan_.tunings.cpu_longest_split));
    KernelStep tiled{.outputs = fold_.outputs};
    plan_.attach(std::move(nest), tiled);
    AlternativesStep either{test, {}, {}, fold_.output_slots()};
    either.merged.push_back({std::move(tiled)});
    either.separate.push_back({fold_});
    return {std::move(either)};
  }

  Plan& plan_;
  Graph& program_;
  const KernelStep& fold_;
  const Nest& nest_;
  const Schedules& schedules_;
  SmallVector<Bits> axes_;  // by node, a bit for the place of each axis that it follows
  Ids left_, right_;
};

/// A fold that is an alternative already is left as it is.
inline void tile_products(Plan& plan, Block& block, const Schedules& schedules) {
  for (Step& step : block) {
    if (step.as<AlternativesStep>() != nullptr) continue;
    for (Block* const inner : parts_of(step).blocks) tile_products(plan, *inner, schedules);
    const KernelStep* const fold = plain_kernel(step);
    if (fold == nullptr || fold->nest->as<FoldPattern>() == nullptr || fold->nest->axes.size() < 3) continue;
    if (std::optional<Step> tiled = ProductTiler(plan, *fold, schedules).run()) step = std::move(*tiled);
  }
}

}  // namespace weft::inline WEFT_ABI::detail
