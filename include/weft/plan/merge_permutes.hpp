// The pass that merges neighbouring permutes which send their elements to the same targets, as `scatter`s by one key
// do.
//
// It needs steps with no releases yet. Each scatter has host numbers of its own, so the host tests that they are equal.
#pragma once

#include "weft/plan/splice.hpp"

namespace weft::inline WEFT_ABI::detail {

class PermuteMerger {
 public:
  explicit PermuteMerger(Plan& plan) : plan_(plan), program_(plan.program.graph) {}

  void run(Block& block) {
    SmallVector<bool> absorbed(block.size());
    for (std::size_t first = 0, end = 0; first != block.size(); first = end) {
      end = first + 1;
      if (!is_fieldwise_permute(block[first])) continue;
      SmallVector<KernelStep> steps{*block[first].as<KernelStep>()};
      equal_.clear();
      while (end != block.size() && steps.size() != Tunings::merged_permutes && is_fieldwise_permute(block[end]) &&
             may_join(steps, *block[end].as<KernelStep>())) {
        steps.push_back(*block[end].as<KernelStep>());
        absorbed[end++] = true;
      }
      if (steps.size() > 1) block[first] = merge(steps);
    }
    drop_absorbed(block, absorbed);
  }

 private:
  /// Operators that mix fields would have all the merged ones taken under a lock.
  static bool is_fieldwise_permute(const Step& step) {
    const KernelStep* const kernel = plain_kernel(step);
    if (kernel == nullptr || kernel->nest->as<PermutePattern>() == nullptr) return false;
    const Graph& graph = kernel->nest->graph;
    const Ids& combine = kernel->nest->as<PermutePattern>()->op.combine;
    return combine.size() == 1 && graph[combine.front()].op == Op::primitive &&
           graph[combine.front()].operands.all([&](Id id) { return graph[id].op == Op::operand; });
  }

  bool may_join(const SmallVector<KernelStep>& steps, const KernelStep& next) {
    std::size_t nodes = next.nest->graph.size();
    for (const KernelStep& step : steps) {
      if (next.inputs.contains(step.outputs.front().slot)) return false;
      nodes += step.nest->graph.size();
    }
    const std::size_t known = equal_.size();
    compared_ = {};
    const bool joins = nodes <= Tunings::merged_nodes &&
                       are_alike(steps.front(), steps.front().nest->element.back(), next, next.nest->element.back());
    if (!joins) equal_.truncate(known);
    return joins;
  }

  /// Whether two nodes have one value, given that the pairs of host scalars which this adds to `equal_` do.
  bool are_alike(const KernelStep& one, Id a, const KernelStep& other, Id b) {
    if (!compared_.insert(pair_key(a, b)).is_new) return true;
    const GraphNode& x = one.nest->graph[a];
    const GraphNode& y = other.nest->graph[b];
    if (x.op != y.op || x.type != y.type || x.bits != y.bits || x.operands.size() != y.operands.size() ||
        !x.loops.empty())
      return false;
    if (x.op == Op::argument) {
      equal_.push_back({y.attribute, x.attribute});
      return !is_floating(x.type) || equal_.back().first == equal_.back().second;
    }
    if (x.attribute != y.attribute) return false;
    // Operands that commute are in the order of their numbers, which two nests need not share.
    Ids counterparts = y.operands;
    if (x.op == Op::primitive && row_of(x.primitive()).commutes() &&
        one.nest->graph[x.operands.front()].op != other.nest->graph[y.operands.front()].op)
      std::swap(counterparts.front(), counterparts.back());
    // A fault's first operand is its line, and the first of the permutes is the one to report it.
    for (std::size_t k = x.op == Op::fail ? 1 : 0; k != x.operands.size(); ++k) {
      if (!are_alike(one, x.operands[k], other, counterparts[k])) return false;
    }
    return true;
  }

  Step merge(const SmallVector<KernelStep>& steps) {
    const KernelStep& first = steps.front();
    const auto targets_of = [this](const KernelStep& step) {
      return Indexer(program_, step.nest->graph).scalar_of(step.nest->results);
    };
    const Id columns = first.nest->count_of(program_, at_column);
    const Id targets = targets_of(first);
    Splice splice(plan_, *first.nest, first.nest->schedules);
    splice.nest.results = splice.host(targets);
    for (const auto& [own, firsts] : equal_) splice.require(Primitive::equal, own, firsts);

    const auto width = static_cast<Id>(steps.size());
    Operator op{{}, true};
    Block separate;
    int bytes = 0;
    for (const KernelStep& step : steps) {
      const Nest& nest = *step.nest;
      splice.require(Primitive::equal, nest.count_of(program_, at_column), columns);
      splice.require(Primitive::equal, targets_of(step), targets);
      const auto field = static_cast<Id>(op.combine.size());
      const ScalarType type = nest.outputs.front();
      const Ids operands{splice.nest.graph.add({Op::operand, type, field}),
                         splice.nest.graph.add({Op::operand, type, width + field})};
      op.combine.append(splice.copy(nest, nest.as<PermutePattern>()->op.combine, splice.own, operands));
      op.commutes = op.commutes && nest.as<PermutePattern>()->op.commutes;
      splice.nest.element.append(splice.copy(nest, {nest.element.front()}, splice.own));
      splice.add_output(step.outputs.front().slot, Output::Kind::update);
      separate.push_back({step});
      bytes += size_of(type);
    }
    splice.nest.element.append(splice.copy(*first.nest, {first.nest->element.back()}, splice.own));
    splice.nest.pattern = PermutePattern{op};
    // Targets that fit in fast memory only apart are better left so.
    splice.require(Primitive::less, targets, add_index_constant(program_, plan_.private_bytes / (bytes + 4)));
    return splice.finish_in_place_of(std::move(separate));
  }

  Plan& plan_;
  Graph& program_;
  SmallVector<std::pair<Id, Id>> equal_;
  KeySet compared_;
};

inline void merge_permutes(Plan& plan) {
  PermuteMerger merger(plan);
  for_each_block(plan.steps, [&](Block& block) { merger.run(block); });
}

}  // namespace weft::inline WEFT_ABI::detail
