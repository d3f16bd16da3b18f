// The specification: each array of the unoptimised program, computed in full by the plainest loop, on one thread. The
// loop of each collective is in its own file, as Collective::interpret.
#pragma once

#include <cstdint>
#include <utility>

#include "weft/exec/backend.hpp"
#include "weft/ir/evaluate.hpp"
#include "weft/ir/extension.hpp"
#include "weft/runtime/host_platform.hpp"

namespace weft::inline WEFT_ABI::detail {

class Interpreter final : Evaluator {
 public:
  /// One scalar for each field. An empty element stands for none.
  using Element = SmallVector<Bits, 8>;

  Interpreter(const ArrayProgram& program, const Bindings& bindings, StreamState& stream)
      : Evaluator(program.graph, bindings.host_values),
        program_(program),
        graph_(program.graph),
        bindings_(bindings),
        stream_(stream),
        values_(graph_.size()) {}

  /// Computes `root` after the arrays that it mentions. Of a branch, only the chosen side counts.
  const DeviceArray& compute(Id root) {
    for (Ids stack{root}; !stack.empty();) {
      const Id id = stack.back();
      const std::size_t depth = stack.size();
      if (known(id)) {
        stack.pop_back();
        continue;
      }
      const GraphNode& node = graph_[id];
      push_unknown(stack, node.op == Op::branch   ? Ids{ChoiceView(node).test}
                          : node.op == Op::repeat ? Ids{LoopView(node).initial}
                                                  : node.operands);
      if (stack.size() == depth && node.op == Op::branch) push_unknown(stack, {chosen_side(node)});
      if (stack.size() != depth) continue;
      values_[id] = value_of(node);
      mark(id);
    }
    return computed(root);
  }

  // The rest of the public members serve Collective::interpret.

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] const DeviceArray& computed(Id array) const { return values_[array].front(); }
  [[nodiscard]] Element element(Id array, std::int64_t position) const { return get(computed(array), position); }

  /// The values of a list of scalars.
  [[gnu::noinline]] Element evaluate(Id list) {
    Element values;
    for (const Id id : graph_.items(list)) values.push_back(value(id));
    return values;
  }

  /// Applies the operator whose values are the list `op`, unless one of the elements is none.
  [[gnu::noinline]] Element combine(Id op, Element left, const Element& right) {
    if (left.empty() || right.empty()) return left.empty() ? right : left;
    left.append(right);
    bind_operands(left.data());
    return evaluate(op);
  }

  [[nodiscard]] DeviceArray allocate(const Fields& types, const ArrayExtents& extents) const {
    DeviceArray result{{}, types, extents, {}, {}, {}};
    while (result.fields.size() != result.types.size())
      result.fields.push_back(stream_.allocate(result.bytes(result.fields.size())));
    return result;
  }

  [[gnu::noinline]] static Element get(const DeviceArray& array, std::int64_t position) {
    Element values;
    for (const ScalarType type : array.types) values.push_back(load_scalar(type, data(array, values.size()), position));
    return values;
  }

  /// Any scalars of `values` beyond the array's fields are ignored.
  [[gnu::noinline]] static void put(const DeviceArray& array, std::int64_t position, const Element& values) {
    for (std::size_t field = 0; field != array.types.size(); ++field)
      store_scalar(array.types[field], data(array, field), position, values[field]);
  }

 private:
  using Arrays = SmallVector<DeviceArray>;

  void push_unknown(Ids& stack, const Ids& roots) const {
    for (Ids below = graph_.scalars_under(roots); !below.empty(); below.pop_back()) {
      if (is_array_level(graph_[below.back()].op) && !known(below.back())) stack.push_back(below.back());
    }
  }

  Id chosen_side(const GraphNode& branch) { return ChoiceView(branch).side(value(ChoiceView(branch).test) != 0); }

  Arrays arrays_of(Id list) {
    Arrays all;
    for (const Id id : graph_.items(list)) all.push_back(compute(id));
    return all;
  }

  Arrays value_of(const GraphNode& node) {
    if (node.op == Op::branch) return arrays_of(chosen_side(node));
    if (node.op == Op::repeat) return repeat(LoopView(node));
    if (node.op == Op::call) return call(node);
    Arrays one;
    one.push_back(node.op == Op::result ? values_[ResultView(node).producer][ResultView(node).which]
                                        : make_array(node));
    return one;
  }

  DeviceArray make_array(const GraphNode& node) {
    DeviceArray result{{}, node.fields, {}, {}, {}, {}};
    if (is_array(node.op)) {
      for (const Id condition : graph_.items(ArrayView(node).checks)) value(condition);
      for (const Id extent : graph_.items(ArrayView(node).shape)) result.extents.push_back(integer(extent));
      checked_size(result.extents);
      if (node.op == Op::store) return computed(StoreView(node).input);
      if (node.op == Op::source) return result.fields = bindings_.sources[node.bits], result;
      result = allocate(node.fields, result.extents);
    }
    try {
      node.op == Op::generate ? generate(GenerateView(node), result)
                              : collective_of(node).interpret(*this, node, result);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error&) {
      throw DeferredFault{std::current_exception()};
    }
    return result;
  }

  Arrays call(const GraphNode& node) {
    const CallView call(node);
    Bindings given{.device = bindings_.device};
    given.host_values.append(evaluate(call.scalars));
    for (const Id array : graph_.items(call.arrays)) given.sources.push_back(computed(array).fields);
    Arrays results = arrays_of(call.written);
    for (DeviceArray& result : results) result.fields.clear();
    Callee::of(program_, node).run(given, stream_, {results.data(), results.size()});
    return results;
  }

  Arrays repeat(const LoopView& loop) {
    Arrays now = arrays_of(loop.initial);
    for (std::int64_t iteration = 0;; ++iteration) {
      RunObserver::pass_checkpoint();
      values_[loop.state] = now;
      bind_iteration(loop.state, iteration);
      Ids needed;
      push_unknown(needed, {loop.test});
      for (const Id id : needed) compute(id);
      if (value(loop.test) == 0) return now;
      now = arrays_of(loop.next);
    }
  }

  void generate(const GenerateView& view, const DeviceArray& out) {
    ArrayExtents index(out.extents.size());
    for (std::int64_t position = 0, size = out.size(); position != size; ++position) {
      bind_index(index.data(), position);
      for (std::size_t field = 0; field != out.types.size(); ++field)
        store_scalar(out.types[field], data(out, field), position, value(view.values[field]));
      for (std::size_t axis = index.size(); axis-- > 0 && ++index[axis] == out.extents[axis];) index[axis] = 0;
    }
  }

  static std::byte* data(const DeviceArray& array, std::size_t field) {
    return host_pointer(address_of(array.fields[field]));
  }

  Bits fetch(Id id, std::size_t field, std::int64_t position) override {
    const DeviceArray& from = computed(id);
    ensure(position >= 0 && position < from.size(), "an unchecked read is out of range");
    return load_scalar(from.types[field], data(from, field), position);
  }

  std::int64_t extent(Id producer, std::size_t which, std::size_t axis) override {
    return values_[producer][which].extents[axis];
  }

  const ArrayProgram& program_;
  const Graph& graph_;
  const Bindings& bindings_;
  StreamState& stream_;
  SmallVector<Arrays> values_;  // by node: one for an array, and several for a multi-result operation or a state
};

}  // namespace weft::inline WEFT_ABI::detail
