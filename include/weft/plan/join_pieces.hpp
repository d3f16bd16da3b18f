// The pass that turns a concatenation of many arrays into one update for each. As nested generates, every cell would
// try each of them in turn.
//
// It needs a verified program with no steps yet.
#pragma once

#include "weft/core/tunings.hpp"
#include "weft/ir/extension.hpp"
#include "weft/ir/rewrite.hpp"
#include "weft/ir/simplify.hpp"

namespace weft::inline WEFT_ABI::detail {

class PieceJoiner {
 public:
  PieceJoiner(ArrayProgram& program, const Collective& update)
      : program_(program), graph_(program.graph), update_(update) {}

  void run() {
    Ids users = graph_.count_users();
    for (const Id result : program_.results) ++users[result];
    bool any_is_long = false;
    for (Id id = 0; id != graph_.size(); ++id) {
      if (!is_concat(id)) continue;
      Id count = 0;
      for (const Id half : halves_of(id)) {
        const bool is_inner = is_concat(half) && graph_[half].attribute == graph_[id].attribute &&
                              users[half] == graph_[half].fields.size();
        if (is_inner) inner_.insert(half);
        count += is_inner ? piece_counts_.at(half) : 1;
      }
      piece_counts_[id] = count;
      any_is_long = any_is_long || count > Tunings::fused_pieces;
    }
    if (!any_is_long) return;
    program_.results = rewrite(graph_, program_.results, [&](Rewritten& node) {
      const Id copy = node.operands == graph_[node.original].operands ? node.original : node.add_to(graph_);
      copies_[node.original] = copy;
      const bool is_long = is_concat(node.original) && !inner_.contains(node.original) &&
                           piece_counts_.at(node.original) > Tunings::fused_pieces;
      return copies_[node.original] = is_long ? join(node.original) : copy;
    });
  }

 private:
  [[nodiscard]] bool is_concat(Id id) const {
    return graph_[id].op == Op::generate && (graph_[id].bits & generate_is_concat) != 0;
  }

  [[nodiscard]] Ids halves_of(Id concat) const {
    const ChoiceView choice(graph_[GenerateView(graph_[concat]).values.front()]);
    return {AccessView(graph_[choice.if_true]).array, AccessView(graph_[choice.if_false]).array};
  }

  /// The nodes below `concat` have been copied.
  Id join(Id concat) {
    Ids pieces;
    Ids checks;
    for (Ids pending{concat}; !pending.empty();) {
      const Id id = pending.back();
      pending.pop_back();
      if (id != concat && !inner_.contains(id)) {
        pieces.push_back(copies_.at(id));
        continue;
      }
      checks.append(graph_.items(ArrayView(graph_[copies_.at(id)]).checks));
      pending.append(Ids{halves_of(id).back(), halves_of(id).front()});
    }
    // The innermost is the first that `reference` would check.
    std::reverse(checks.begin(), checks.end());
    const Fields fields = graph_[concat].fields;
    const std::uint32_t axis = graph_[concat].attribute;
    const Id shape = ArrayView(graph_[copies_.at(concat)]).shape;
    const Id no_checks = graph_.add({Op::list});
    const Id all_checks = graph_.add({Op::list}, checks);
    Ids zeros{shape, all_checks};
    for (const ScalarType type : fields) zeros.push_back(add_constant(graph_, type, 0));
    Id whole = graph_.add({Op::generate, {}, 0, generate_is_undefined, fields}, zeros);
    Id offset = add_index_constant(graph_, 0);
    for (const Id piece : pieces) {
      Ids indexed{ArrayView(graph_[piece]).shape, no_checks};
      for (Id field = 0; field != fields.size(); ++field)
        indexed.push_back(graph_.add({Op::element, fields[field], field}, {piece}));
      for (std::uint32_t k = 0; k != graph_.rank(piece); ++k) {
        const Id index = graph_.add({Op::index, ScalarType::i64, k});
        indexed.push_back(k == axis ? add_primitive(graph_, Primitive::add, {offset, index}) : index);
      }
      const Id input =
          graph_.add({Op::generate, {}, 0, 0, graph_.types({indexed.begin() + 2, indexed.end()})}, indexed);
      whole = graph_.add({Op::update, {}, 0, 0, fields, &update_}, {shape, no_checks, input, whole});
      offset = add_primitive(graph_, Primitive::add, {offset, graph_.shape(piece)[axis]});
    }
    return whole;
  }

  ArrayProgram& program_;
  Graph& graph_;
  const Collective& update_;
  KeyMap<Id> piece_counts_, copies_;
  KeySet inner_;  // the concatenations that only another along the same axis reads
};

}  // namespace weft::inline WEFT_ABI::detail
