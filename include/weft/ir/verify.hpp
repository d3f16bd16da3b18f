// Checks that a graph is well formed and well typed. It runs on every program and on every fused kernel.
#pragma once

#include "weft/core/fault.hpp"
#include "weft/ir/extension.hpp"
#include "weft/ir/print.hpp"

namespace weft::inline WEFT_ABI::detail {

class Verifier {
 public:
  explicit Verifier(const Graph& checked) : graph(checked) {}

  /// Whether a node fits its operands, which are taken to be well formed themselves.
  [[nodiscard]] bool accepts(const GraphNode& node) const {
    const Ids& in = node.operands;
    if (is_array(node.op) && !has_shape_and_checks(node)) return false;

    switch (node.op) {
      case Op::list: return true;
      case Op::state:
      case Op::constant:
      case Op::host_value:
      case Op::index:
      case Op::operand:
      case Op::argument: return in.empty();
      case Op::primitive: return accepts_primitive(node);
      case Op::convert: return in.size() == 1 && is_scalar(graph[only_operand(node)].op);
      case Op::reinterpret:
        return in.size() == 1 && is_scalar(graph[only_operand(node)].op) &&
               width_of(graph[only_operand(node)].type) == width_of(node.type);
      case Op::cond: return have_types(in, {boolean, node.type, node.type});
      case Op::fail: {
        const FaultCode code = FaultCode::unpack(node.attribute);
        return in.size() == 1U + code.first + code.second && in.size() < FaultRecord{}.size() && are_indices(in);
      }
      case Op::valid_shape: return node.type == boolean && are_indices(in);
      case Op::succeeds: return node.type == boolean && in.all([this](Id id) { return is_scalar(graph[id].op); });
      case Op::launched: return node.type == boolean && in.size() == 1 && is_array(graph[only_operand(node)].op);
      case Op::alias: return false;
      case Op::neighbour: return node.type == i64 && have_types(in, {i64, i64});
      case Op::subscript: return node.type == i64 && in.size() >= 3 && in.size() % 2 == 1 && are_indices(in);
      case Op::quotient: return node.type == i64 && have_types(in, {i64, i64, i64, i64});
      case Op::residue: return node.type == i64 && have_types(in, {i64, i64, i64});
      case Op::load: return have_types(in, {i64, boolean});
      case Op::element:
      case Op::flat_element:
      case Op::read: return !in.empty() && accepts_access(node);
      case Op::variable:
      case Op::counter: return in.size() == 1 && graph[only_operand(node)].op == Op::state;
      case Op::loop_result: return in.size() == 1 && accepts_loop_result(node);
      case Op::extent: return in.size() == 1 && holds_arrays(only_operand(node));
      case Op::source: return in.size() == 2;
      case Op::generate: return have_types(GenerateView(node).values, node.fields);
      case Op::store: return in.size() == 3 && is_array_of(StoreView(node).input, node.fields);
      case Op::result: return in.size() == 3 && holds_arrays(ResultView(node).producer);
      case Op::call: {
        if (in.size() != 3) return false;
        const CallView call(node);
        return in.all([this](Id id) { return graph[id].op == Op::list; }) &&
               graph.items(call.scalars).all([this](Id id) { return is_scalar(graph[id].op); }) &&
               graph.items(call.arrays).all([this](Id id) { return is_array(graph[id].op); }) &&
               graph.items(call.written).all([&](Id id) { return graph.items(call.arrays).contains(id); });
      }
      case Op::branch: {
        if (in.size() != 3) return false;
        const ChoiceView branch(node);
        return have_types({branch.test}, {boolean}) && are_alike(branch.if_true, branch.if_false);
      }
      case Op::loop:
      case Op::repeat: {
        if (in.size() != 4) return false;
        const LoopView loop(node);
        return graph[loop.state].op == Op::state && have_types({loop.test}, {boolean}) &&
               are_alike(loop.initial, loop.next);
      }
        WEFT_COLLECTIVE_CASES
        break;
    }
    return node.extension != nullptr && collective_of(node).is_well_formed(*this, node);
  }

  /// Whether `ids` are scalars of just these types.
  [[nodiscard, gnu::noinline]] bool have_types(const Ids& ids, const Fields& types) const {
    return ids.all([this](Id id) { return is_scalar(graph[id].op); }) && graph.types(ids) == types;
  }

  /// Whether `list` is a list of scalars of these types; or, with `may_be_empty`, of none.
  [[nodiscard]] bool is_list_of(Id list, const Fields& types, bool may_be_empty = false) const {
    return graph[list].op == Op::list &&
           ((may_be_empty && graph.items(list).empty()) || have_types(graph.items(list), types));
  }

  [[nodiscard]] bool is_array_of(Id id, const Fields& fields) const {
    return is_array(graph[id].op) && graph[id].fields == fields;
  }

  /// Whether `id` is a vector whose elements are `fields` followed by one more scalar, of type `last`.
  [[nodiscard]] bool is_tagged_vector(Id id, Fields fields, ScalarType last) const {
    fields.push_back(last);
    return is_array_of(id, fields) && graph.rank(id) == 1;
  }

  /// Whether it is an array of unsigned integers.
  [[nodiscard]] bool is_array_of_keys(Id id) const {
    return !graph[id].fields.empty() && is_array_of(id, {unsigned_like(graph[id].fields.front())});
  }

  const Graph& graph;

 private:
  static constexpr ScalarType boolean = ScalarType::boolean, i64 = ScalarType::i64;

  [[nodiscard]] bool are_indices(const Ids& ids) const { return have_types(ids, Fields(ids.size(), i64)); }
  [[nodiscard]] bool holds_arrays(Id id) const { return is_multi_result(graph[id].op) || graph[id].op == Op::state; }

  [[nodiscard]] bool has_shape_and_checks(const GraphNode& node) const {
    if (node.operands.size() < 2) return false;
    const ArrayView array(node);
    const auto is_closed_list = [this](Id id) { return graph[id].op == Op::list && !graph[id].open; };
    return is_closed_list(array.shape) && is_closed_list(array.checks) && graph.items(array.shape).size() <= max_rank &&
           are_indices(graph.items(array.shape));
  }

  /// Whether two lists hold scalars, or arrays, of the same types and ranks.
  [[nodiscard]] bool are_alike(Id first, Id second) const {
    const Ids& a = graph.items(first);
    const Ids& b = graph.items(second);
    bool alike = graph[first].op == Op::list && graph[second].op == Op::list && a.size() == b.size();
    for (std::size_t k = 0; alike && k != a.size(); ++k) {
      alike = is_array(graph[a[k]].op) ? is_array_of(b[k], graph[a[k]].fields) && graph.rank(a[k]) == graph.rank(b[k])
                                       : have_types({b[k]}, {graph[a[k]].type});
    }
    return alike;
  }

  [[nodiscard]] bool accepts_access(const GraphNode& node) const {
    const AccessView access(node);
    const Fields& fields = graph[access.array].fields;
    return is_array(graph[access.array].op) && access.field < fields.size() && fields[access.field] == node.type &&
           are_indices(access.indices) && access.indices.size() == (node.op == Op::read ? graph.rank(access.array) : 0);
  }

  [[nodiscard]] bool accepts_loop_result(const GraphNode& node) const {
    const GraphNode& loop = graph[only_operand(node)];
    if (loop.op != Op::loop) return false;
    const Ids& initial = graph.items(LoopView(loop).initial);
    return node.attribute < initial.size() && graph[initial[node.attribute]].type == node.type;
  }

  [[nodiscard]] bool accepts_primitive(const GraphNode& node) const {
    if (node.operands.empty()) return false;
    const PrimitiveRow& row = row_of(node.primitive());
    const ScalarType type = graph[node.operands.front()].type;
    Fields expected(row.arity, type);
    if (row.traits == PrimitiveRow::Traits::scales) expected.back() = ScalarType::i32;
    return row.accepts(type) && !is_short_float(type) && have_types(node.operands, expected) &&
           node.type == row.result_for(type);
  }
};

/// Checks the nodes from `first` on, and that no root mentions the state of a loop.
[[gnu::noinline]] inline void verify(const Graph& graph, const Ids& roots, Id first = 0) {
  for (Id id = first; id != graph.size(); ++id) {
    if (!Verifier(graph).accepts(graph[id])) throw_error<InternalError>("ill-formed IR: {}", format_node(graph, id));
  }
  // This is the one defect that a user can cause, by keeping a lambda's parameter in an outer variable.
  if (roots.any([&](Id root) { return !graph[root].loops.empty(); }))
    throw_error<Error>("weft: a loop's state is used outside the loop that it belongs to.");
}

}  // namespace weft::inline WEFT_ABI::detail
