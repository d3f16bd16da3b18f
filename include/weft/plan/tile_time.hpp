// Fuses the rounds of an `iterate` whose step is one stencil, so that a tile goes through several before it is stored.
#pragma once

#include <iterator>
#include <optional>

#include "weft/plan/splice.hpp"
#include "weft/plan/taps.hpp"

namespace weft::inline WEFT_ABI::detail {

class RoundMerger {
 public:
  RoundMerger(Plan& plan, const Step& repeat)
      : plan_(plan),
        graph_(plan.program.graph),
        repeat_(repeat),
        body_(repeat.blocks[1]),
        assign_(body_.back()),
        state_(assign_.node) {}

  /// The body again, with a kernel that does several rounds.
  std::optional<Block> run() {
    const auto is_check = [](const Step& step) { return step.kind == Step::Kind::check; };
    const auto kernel = std::find_if_not(body_.begin(), body_.end(), is_check);
    if (!is_counted() || !is_plain_kernel(*kernel) || !std::all_of(kernel + 1, body_.end() - 1, is_check) ||
        !is_steady(*kernel))
      return std::nullopt;
    const Work& work = plan_.work_of(*kernel);
    // Cells at a tile's border are computed from the wrong neighbours and thrown away, which must be harmless.
    if (work.pattern != Pattern::map || !work.has(Op::neighbour) || work.has(Op::fail) || work.has(Op::loop))
      return std::nullopt;

    std::optional<Step> merged = merge(*kernel);
    if (!merged) return std::nullopt;
    Block block;
    std::copy_if(body_.begin(), body_.end(), std::back_inserter(block), is_check);
    Step assign = assign_;
    assign.inputs = merged->outputs;
    block.push_back(std::move(*merged));
    block.push_back(std::move(assign));
    return block;
  }

 private:
  /// Whether it is an `iterate`.
  [[nodiscard]] bool is_counted() const {
    const GraphNode& test = graph_[graph_[repeat_.node].operands[slot::test]];
    return repeat_.blocks[0].empty() && test.is(Primitive::less) && graph_[test.operands[0]].op == Op::counter &&
           graph_[test.operands[0]].operands[0] == state_ && !graph_[test.operands[1]].depends_on(state_);
  }

  /// Whether the host's part of a round is the same each time, given that the extents are.
  [[nodiscard]] bool is_steady(const Step& kernel) const {
    Ids scalars = kernel.arguments;
    Ids arrays = assign_.arrays;
    for (const Step& step : body_) {
      if (step.kind == Step::Kind::check) arrays.push_back(step.node);
    }
    for (const Id array : arrays)
      scalars.insert(scalars.end(), graph_[array].operands.begin(), graph_[array].operands.begin() + 2);
    const Ids nodes = graph_.scalars_under(scalars);
    return std::none_of(nodes.begin(), nodes.end(), [&](Id id) {
      return (graph_[id].op == Op::counter || is_collective(graph_[id].op)) && graph_[id].depends_on(state_);
    });
  }

  std::optional<Step> merge(const Step& kernel) {
    const std::size_t rank = plan_.work_of(kernel).one_row() ? 1 : 2;
    const auto has_rank = [&](Id array) { return graph_.shape(array).size() == rank; };
    if (!std::all_of(assign_.arrays.begin(), assign_.arrays.end(), has_rank)) return std::nullopt;
    const Id rows = host_size(plan_, kernel, &Work::rows);
    const Id columns = host_size(plan_, kernel, &Work::columns);
    Splice splice(plan_, Pattern::rounds, rows, columns);
    for (Id which = 0; which != assign_.arrays.size(); ++which) {
      for (std::size_t axis = 0; axis != rank; ++axis) {
        const Id extent = axis + 1 == rank ? columns : rows;
        splice.require(Primitive::equal, graph_.add({Op::extent, ScalarType::i64, which, axis}, {state_}), extent);
        splice.require(Primitive::equal, graph_.shape(assign_.arrays[which])[axis], extent);
      }
    }

    Work& work = splice.work;
    work.position = work.cell_position;
    work.results = splice.host(add_product(graph_, {rows, columns}));
    const Ids values = splice.copy(kernel, plan_.work_of(kernel).element, {splice.row, splice.column, no_id});
    for (const Id slot : assign_.inputs) {
      const auto computed = static_cast<std::size_t>(std::find(kernel.outputs.begin(), kernel.outputs.end(), slot) -
                                                     kernel.outputs.begin());
      const ScalarType type = plan_.slot_types[slot];
      work.element.push_back(computed != values.size()
                                 ? values[computed]
                                 : work.graph.add({Op::load, type, slot},
                                                  {work.position, add_constant(work.graph, ScalarType::boolean, 1)}));
      plan_.slot_types.push_back(type);
      splice.add_output(static_cast<Id>(plan_.slot_types.size() - 1));
    }

    const Step& step = splice.seal();
    for (const Id slot : assign_.outputs) {
      const auto input = std::find(step.inputs.begin(), step.inputs.end(), slot);
      work.feedback.push_back(input == step.inputs.end() ? no_id : static_cast<Id>(input - step.inputs.begin()));
    }
    if (!step.table.empty() || !fits_tiles(work)) return std::nullopt;
    Step merged = splice.commit();
    merged.node = splice.test();
    return merged;
  }

  /// With a wider halo or wider elements, too little of a tile would be left.
  static bool fits_tiles(const Work& work) {
    const std::optional<Taps> taps = taps_of(work);
    const std::int64_t radius = taps ? std::max(taps->radius[0], taps->radius[1]) : 0;
    const int bytes = bytes_of(work.outputs);
    return radius > 0 && bytes <= 16 && radius <= (work.one_row() ? 16 : bytes <= 8 ? 2 : 1);
  }

  Plan& plan_;
  Graph& graph_;
  const Step& repeat_;
  const Block& body_;
  const Step& assign_;
  Id state_;
};

inline void merge_rounds(Plan& plan) {
  for_each_block(plan.steps, [&](Block& block) {
    for (Step& step : block) {
      if (step.kind != Step::Kind::repeat) continue;
      if (std::optional<Block> faster = RoundMerger(plan, step).run()) step.blocks.push_back(std::move(*faster));
    }
  });
}

}  // namespace weft::inline WEFT_ABI::detail
