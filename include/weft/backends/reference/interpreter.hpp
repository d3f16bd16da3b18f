// The specification: each array of the unoptimised program, computed in full by the plainest loop, on one thread.
#pragma once

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weft/exec/backend.hpp"
#include "weft/ir/evaluate.hpp"
#include "weft/runtime/host_platform.hpp"

namespace weft::inline WEFT_ABI::detail::reference {

class Interpreter final : Evaluator {
 public:
  Interpreter(const Graph& graph, const Bindings& bindings, const Channel& channel)
      : Evaluator(graph, bindings.literals),
        graph_(graph),
        bindings_(bindings),
        channel_(channel),
        values_(graph.size()) {}

  /// Computes `root` after the arrays that it mentions. Of a branch, only the chosen side counts.
  const DeviceArray& array(Id root) {
    for (Ids stack{root}; !stack.empty();) {
      const Id id = stack.back();
      const std::size_t depth = stack.size();
      if (known(id)) {
        stack.pop_back();
        continue;
      }
      const Ids& in = graph_[id].operands;
      const Op op = graph_[id].op;
      push_unknown(stack, op == Op::branch ? Ids{in[0]} : op == Op::repeat ? Ids{in[slot::initial]} : in);
      if (stack.size() == depth && op == Op::branch) push_unknown(stack, {chosen_side(id)});
      if (stack.size() != depth) continue;
      values_[id] = compute(id);
      mark(id);
    }
    return values_[root][0];
  }

 private:
  using Element = std::vector<Bits>;
  using Arrays = std::vector<DeviceArray>;

  void push_unknown(Ids& stack, const Ids& roots) const {
    const Ids below = graph_.scalars_under(roots);
    std::copy_if(below.rbegin(), below.rend(), std::back_inserter(stack),
                 [&](Id id) { return is_collective(graph_[id].op) && !known(id); });
  }

  Id chosen_side(Id branch) { return graph_[branch].operands[value(graph_[branch].operands[0]) != 0 ? 1 : 2]; }

  Arrays arrays_of(Id list) {
    Arrays all;
    for (const Id id : graph_[list].operands) all.push_back(array(id));
    return all;
  }

  Arrays compute(Id id) {
    const GraphNode& node = graph_[id];
    switch (node.op) {
      case Op::branch: return arrays_of(chosen_side(id));
      case Op::repeat: return repeat(node);
      case Op::filter: return {filter(values_[node.operands[0]][0])};
      case Op::result: return {values_[node.operands[slot::input]][node.attribute]};
      default: break;
    }
    for (const Id condition : graph_.list(id, slot::checks)) value(condition);
    std::vector<std::int64_t> extents;
    for (const Id extent : graph_.shape(id)) extents.push_back(integer(extent));
    checked_size(extents);
    if (node.op == Op::source) return {{{}, node.fields, extents, bindings_.sources[node.bits], {}, {}}};
    if (node.op == Op::store) return values_[node.operands[slot::input]];
    DeviceArray result = allocate(node.fields, extents);
    try {
      fill(node, result);
    } catch (const Error&) {
      throw DeferredFault{std::current_exception()};
    }
    return {std::move(result)};
  }

  Arrays repeat(const GraphNode& node) {
    const Id state = node.operands[slot::state];
    Arrays now = arrays_of(node.operands[slot::initial]);
    for (std::int64_t round = 0;; ++round) {
      values_[state] = now;
      bind_round(state, round);
      Ids needed;
      push_unknown(needed, {node.operands[slot::test]});
      for (const Id id : needed) array(id);
      if (value(node.operands[slot::test]) == 0) return now;
      now = arrays_of(node.operands[slot::next]);
    }
  }

  DeviceArray filter(const DeviceArray& flagged) {
    std::vector<Element> kept;
    for (std::int64_t i = 0; i != flagged.size(); ++i) {
      if (Element element = get(flagged, i); element.back() != 0) kept.push_back(std::move(element));
    }
    DeviceArray result = allocate(Fields(flagged.types.begin(), flagged.types.end() - 1), {std::ssize(kept)});
    for (std::size_t i = 0; i != kept.size(); ++i) put(result, static_cast<std::int64_t>(i), kept[i]);
    return result;
  }

  void fill(const GraphNode& node, const DeviceArray& out) {
    if (node.op == Op::generate) return generate(node, out);
    const DeviceArray& in = values_[node.operands[slot::input]][0];
    if (node.op == Op::permute) return permute(node, in, out);
    if (node.op == Op::distribute) return distribute(values_[node.operands[slot::starts]][0], in, out);
    const std::int64_t length = in.extents.back();
    if (node.op == Op::scan) return scan(node, in, 0, length, out);
    if (node.op == Op::fold) {
      for (std::int64_t row = 0; row != out.size(); ++row)
        put(out, row, fold(node, in, row * length, (row + 1) * length));
      return;
    }
    const DeviceArray& bounds = values_[node.operands[slot::bounds]][0];
    for (std::int64_t segment = 0; segment != bounds.size(); ++segment) {
      const Element range = get(bounds, segment);
      const auto begin = static_cast<std::int64_t>(range[0]);
      const auto end = static_cast<std::int64_t>(range[1]);
      node.op == Op::fold_segments ? put(out, segment, fold(node, in, begin, end)) : scan(node, in, begin, end, out);
    }
  }

  void generate(const GraphNode& node, const DeviceArray& out) {
    std::vector<std::int64_t> index(out.extents.size());
    for (std::int64_t position = 0, size = out.size(); position != size; ++position) {
      bind_index(index, position);
      for (std::size_t field = 0; field != out.types.size(); ++field)
        store_scalar(out.types[field], data(out, field), position, value(node.operands[slot::first_field + field]));
      for (std::size_t axis = index.size(); axis-- > 0 && ++index[axis] == out.extents[axis];) index[axis] = 0;
    }
  }

  Element fold(const GraphNode& node, const DeviceArray& in, std::int64_t begin, std::int64_t end) {
    Element total = evaluate(node.operands[slot::seed]);
    for (std::int64_t i = begin; i != end; ++i) total = combine(node, total, get(in, i));
    return total;
  }

  void scan(const GraphNode& node, const DeviceArray& in, std::int64_t begin, std::int64_t end,
            const DeviceArray& out) {
    Element total = evaluate(node.operands[slot::seed]);
    const bool seeded = !total.empty();
    if ((node.bits & combine_from_right) != 0) {
      if (seeded) put(out, end, total);
      for (std::int64_t i = end; i-- != begin;) put(out, i, total = combine(node, get(in, i), total));
    } else {
      if (seeded) put(out, begin, total);
      for (std::int64_t i = begin; i != end; ++i)
        put(out, seeded ? i + 1 : i, total = combine(node, total, get(in, i)));
    }
  }

  void permute(const GraphNode& node, const DeviceArray& in, const DeviceArray& out) {
    const bool overwrites = graph_[node.operands[slot::combine]].operands.empty();
    for (std::int64_t i = 0; i != out.size(); ++i) put(out, i, get(values_[node.operands[slot::defaults]][0], i));
    for (std::int64_t i = 0; i != in.size(); ++i) {
      Element element = get(in, i);
      const auto target = static_cast<std::int64_t>(element.back());
      element.pop_back();
      if (target >= 0) put(out, target, overwrites ? element : combine(node, get(out, target), element));
    }
  }

  static void distribute(const DeviceArray& starts, const DeviceArray& in, const DeviceArray& out) {
    std::vector<std::int64_t> placed(static_cast<std::size_t>(starts.size()));
    for (std::int64_t i = 0; i != in.size(); ++i) {
      const Element element = get(in, i);
      put(out,
          static_cast<std::int64_t>(get(starts, static_cast<std::int64_t>(element.back()))[0]) +
              placed[element.back()]++,
          element);
    }
  }

  /// An empty element stands for none.
  Element combine(const GraphNode& node, Element left, const Element& right) {
    if (left.empty() || right.empty()) return left.empty() ? right : left;
    left.insert(left.end(), right.begin(), right.end());
    bind_operands(left);
    return evaluate(node.operands[slot::combine]);
  }

  Element evaluate(Id list) {
    Element element;
    for (const Id id : graph_[list].operands) element.push_back(value(id));
    return element;
  }

  [[nodiscard]] DeviceArray allocate(Fields types, std::vector<std::int64_t> extents) const {
    DeviceArray result{{}, std::move(types), std::move(extents), {}, {}, {}};
    while (result.fields.size() != result.types.size())
      result.fields.push_back(channel_.allocate(result.bytes(result.fields.size())));
    return result;
  }

  static std::byte* data(const DeviceArray& array, std::size_t field) {
    return host_pointer(address_of(array.fields[field]));
  }

  static Element get(const DeviceArray& array, std::int64_t position) {
    Element element(array.types.size());
    for (std::size_t field = 0; field != element.size(); ++field)
      element[field] = load_scalar(array.types[field], data(array, field), position);
    return element;
  }

  static void put(const DeviceArray& array, std::int64_t position, const Element& element) {
    for (std::size_t field = 0; field != array.types.size(); ++field)
      store_scalar(array.types[field], data(array, field), position, element[field]);
  }

  Bits fetch(Id id, std::size_t field, std::int64_t position) override {
    const DeviceArray& from = values_[id][0];
    ensure(position >= 0 && position < from.size(), "an unchecked read is out of range");
    return load_scalar(from.types[field], data(from, field), position);
  }

  std::int64_t extent(Id bundle, std::size_t which, std::size_t axis) override {
    return values_[bundle][which].extents[axis];
  }

  const Graph& graph_;
  const Bindings& bindings_;
  const Channel& channel_;
  std::vector<Arrays> values_;  // one for an array; several for a bundle or a state
};

}  // namespace weft::inline WEFT_ABI::detail::reference
