// The pass that turns a concatenation of two slices of one array into one read of that array, at a chosen index. A
// periodic shift that is written so is then fused, and loaded, as a `roll` is.
//
// It needs a verified program with no steps yet.
#pragma once

#include "weft/ir/rewrite.hpp"
#include "weft/ir/simplify.hpp"

namespace weft::inline WEFT_ABI::detail {

class SliceMerger {
 public:
  explicit SliceMerger(ArrayProgram& program) : program_(program), graph_(program.graph) {}

  void run() {
    replace_generates(
        program_, [this](Id array) { return (graph_[array].bits & generate_is_concat) != 0 ? merged(array) : array; });
  }

 private:
  /// The array of which `piece` only moves elements, along the axis that is joined; or no_id.
  [[nodiscard]] Id sliced_by(Id piece, std::uint32_t axis) const {
    if (graph_[piece].op != Op::generate || merged_.contains(piece)) return no_id;
    const Ids values = GenerateView(graph_[piece]).values;
    const GraphNode& first = graph_[values.front()];
    if (first.op != Op::read || first.effects || graph_.rank(AccessView(first).array) != graph_.rank(piece))
      return no_id;
    for (Id field = 0; field != values.size(); ++field) {
      const GraphNode& read = graph_[values[field]];
      if (read.op != Op::read || read.bits != 0 || read.attribute != field || read.operands != first.operands)
        return no_id;
    }
    // A slice from 0 has the plain index, and so has a whole array that is joined to itself, which is better stored.
    const bool is_whole = graph_.shape(piece)[axis] == graph_.shape(AccessView(first).array)[axis];
    return is_whole ? no_id : AccessView(first).array;
  }

  /// The index that a piece reads, for the one that `access` reads it at.
  Ids index_through(const AccessView& access) {
    const auto is_leaf = [this](Id id) { return !graph_[id].open; };
    const auto rule = [&](Rewritten& node) {
      if (is_leaf(node.original)) return node.original;
      return node.operation.op == Op::index ? access.indices[node.operation.attribute] : node.add_to(graph_);
    };
    return rewrite(graph_, AccessView(graph_[GenerateView(graph_[access.array]).values.front()]).indices, rule,
                   is_leaf);
  }

  Id merged(Id concat) {
    const GenerateView generate(graph_[concat]);
    const ChoiceView choice(graph_[generate.values.front()]);
    const AccessView first(graph_[choice.if_true]);
    const AccessView second(graph_[choice.if_false]);
    const Id whole = sliced_by(first.array, graph_[concat].attribute);
    if (whole == no_id || whole != sliced_by(second.array, graph_[concat].attribute)) return concat;
    const Ids before = index_through(first);
    const Ids after = index_through(second);
    Ids read{whole};
    for (std::size_t k = 0; k != before.size(); ++k) {
      read.push_back(before[k] == after[k]
                         ? before[k]
                         : graph_.add({Op::cond, ScalarType::i64}, {choice.test, before[k], after[k]}));
    }
    Ids checks;
    for (const Id array : {first.array, second.array, concat}) {
      // A slice's extents carry some of its checks.
      if (array != concat) checks.push_back(graph_.add({Op::valid_shape}, graph_.shape(array)));
      checks.append(Ids(graph_.items(ArrayView(graph_[array]).checks)));
    }
    const Fields fields = graph_[concat].fields;
    Ids operands{generate.shape, graph_.add({Op::list}, checks)};
    for (Id field = 0; field != fields.size(); ++field)
      operands.push_back(graph_.add({Op::read, fields[field], field}, read));
    const Id array = graph_.add({.op = Op::generate, .fields = fields, .site = graph_[concat].site}, operands);
    merged_.insert(array);
    return array;
  }

  ArrayProgram& program_;
  Graph& graph_;
  KeySet merged_;
};

}  // namespace weft::inline WEFT_ABI::detail
