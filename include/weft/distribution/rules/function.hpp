// A scalar function of the distributed program, with the host's numbers as they were when its array was reached. Each
// rank's program gets a copy of it.
#pragma once

#include <utility>

#include "weft/distribution/value.hpp"
#include "weft/ir/evaluate.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class Function {
 public:
  /// The accesses to one element of an array, whichever fields they take.
  struct Site {
    Op op;
    Id array;
    Ids indices;
  };

  /// `extents` are scalars that have been evaluated for the extents or checks of arrays. `parameters` are nodes that
  /// the caller of `copy` replaces, whatever they are made of.
  Function(const Graph& program, Evaluator& host, const Ids& roots, KeySet extents, Ids parameters = {})
      : graph(program), extents_(std::move(extents)), parameters_(std::move(parameters)) {
    KeySet site_keys;
    for (const Id id : nodes_under(roots)) {
      const GraphNode& node = graph[id];
      if (parameters_.contains(id)) continue;
      if (is_number(id)) {
        numbers_[id] = host.value(id);
      } else if (is_array_access(node.op)) {
        Key key{static_cast<Bits>(node.op)};
        for (const Id operand : node.operands) key.push_back(operand);
        const KeySet::Insertion entry = site_keys.insert(key);
        if (entry.is_new) sites.push_back({node.op, AccessView(node).array, AccessView(node).indices});
        site_numbers_[id] = entry.number;
      } else if (!is_array(node.op) && node.op != Op::constant) {
        cost += node.op == Op::loop ? 1000 : 1;
        has_effects = has_effects || has_effect(node.op);
        mentions_cell = mentions_cell || node.op == Op::index;
        computes_floats = computes_floats || (node.op == Op::primitive && is_floating(graph[node.operands[0]].type));
      }
    }
    only_moves_elements = roots.all([this](Id id) { return is_array_access(graph[id].op); });
    mentions_cell = mentions_cell || sites.any([](const Site& site) { return site.op != Op::read; });
  }

  /// The nodes under `roots`, operands first, short of what the host has evaluated and of what arrays are made of.
  [[nodiscard]] Ids nodes_under(const Ids& roots) const {
    return graph.reachable(
        roots, [this](Id id) { return is_array(graph[id].op) || is_number(id) || parameters_.contains(id); });
  }

  [[nodiscard]] const Bits* number(Id id) const { return numbers_.find(id); }
  [[nodiscard]] bool is_parameter(Id id) const { return parameters_.contains(id); }
  [[nodiscard]] std::size_t parameter_number(Id id) const { return parameters_.index_of(id); }
  /// False for an access that the host has evaluated, or that is a parameter.
  [[nodiscard]] bool has_site(Id id) const { return site_numbers_.contains(id); }
  [[nodiscard]] std::size_t site_of(Id access) const { return site_numbers_.at(access); }

  /// Gives the copy of a node whose operands have been copied, or null for a plain one. It must replace every index,
  /// operand, access and parameter.
  using Substitution = FunctionRef<NodeRef(Id, const KeyMap<NodeRef>& copies)>;

  [[nodiscard]] NodeList copy(LocalProgram& program, const Ids& roots, Substitution substitute) const {
    const Ids nodes = nodes_under(roots);
    KeyMap<NodeRef> copies;
    // An outer loop's binder must be older than those of the loops within it.
    for (std::size_t k = nodes.size(); k-- > 0;) {
      if (graph[nodes[k]].op == Op::loop)
        copies[LoopView(graph[nodes[k]]).state] = make_node({Op::state}, {}, fresh_binder());
    }
    for (const Id id : nodes) {
      if (is_array(graph[id].op) || graph[id].op == Op::state) continue;
      NodeRef made = substitute(id, copies);
      if (!made) made = plain_copy(program, id, copies);
      copies[id] = std::move(made);
    }
    NodeList values;
    for (const Id root : roots) values.push_back(copies.at(root));
    return values;
  }

  const Graph& graph;
  SmallVector<Site> sites;  // each after those that its indices need
  int cost = 0;             // about how many operations it has
  bool has_effects = false, mentions_cell = false, only_moves_elements = false, computes_floats = false;

 private:
  [[nodiscard]] bool is_number(Id id) const {
    const Op op = graph[id].op;
    return op == Op::host_value || op == Op::extent || op == Op::counter || extents_.contains(id);
  }

  [[nodiscard]] NodeRef plain_copy(LocalProgram& program, Id id, const KeyMap<NodeRef>& copies) const {
    const GraphNode& node = graph[id];
    if (const Bits* const bits = number(id); bits != nullptr && node.op != Op::constant) {
      return extents_.contains(id) ? program.extent(static_cast<std::int64_t>(*bits))
                                   : program.host_value(id, node.type, *bits);
    }
    NodeList operands;
    for (const Id operand : node.operands) operands.push_back(copies.at(operand));
    const Binder closed = node.op == Op::loop ? operands.front()->loop : 0;
    return make_node(node, std::move(operands), closed);
  }

  KeySet extents_;
  Ids parameters_;
  KeyMap<Bits> numbers_;
  KeyMap<std::size_t> site_numbers_;
};

using FunctionPointer = std::shared_ptr<const Function>;

}  // namespace weft::inline WEFT_ABI::detail::distribution
