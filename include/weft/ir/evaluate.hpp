// The meaning of scalar nodes: a lazy evaluator. The reference device runs every scalar function with it, and the other
// devices use it for extents, checks and kernel arguments.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "weft/core/arithmetic.hpp"
#include "weft/core/fault.hpp"
#include "weft/ir/graph.hpp"
#include "weft/ir/run_observer.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Where `index + offset` lands on an axis of `extent` cells.
inline std::int64_t resolve_edge(Edge edge, std::int64_t moved, std::int64_t extent) {
  const auto wrapped = [moved](std::int64_t period) { return (moved % period + period) % period; };
  switch (edge) {
    case Edge::clamp: return std::clamp<std::int64_t>(moved, 0, extent - 1);
    case Edge::wrap: return wrapped(extent);
    case Edge::mirror: {
      const std::int64_t period = std::max<std::int64_t>(2 * extent - 2, 1);
      return std::min(wrapped(period), period - wrapped(period));
    }
    case Edge::none: break;
  }
  return moved;
}

class Evaluator {
 public:
  Evaluator(const Graph& graph, std::span<const Bits> host_values)
      : graph_(graph), host_values_(host_values), cells_(graph.size()) {}
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;

  /// Evaluates each node that `root` needs, once for each binding of the variables that it mentions.
  [[gnu::always_inline]] Bits value(Id root) {
    return cells_[root].time == for_good ? cells_[root].bits : evaluate(root);
  }

  std::int64_t integer(Id id) { return static_cast<std::int64_t>(value(id)); }

  /// Sets the index and row-major position at which a generate is evaluated.
  void bind_index(const std::int64_t* index, std::int64_t position) {
    index_ = index;
    position_ = position;
    bound_at_ = ++clock_;
  }

  /// Sets the fields of an operator's left operand followed by those of its right one.
  void bind_operands(const Bits* operands) {
    operands_ = operands;
    bound_at_ = ++clock_;
  }

  /// Starts an iteration of the repeat whose state is `state`.
  void bind_iteration(Id state, std::int64_t iteration) { cells_[state] = {static_cast<Bits>(iteration), ++clock_}; }
  [[nodiscard]] std::int64_t iteration_of(Id state) const { return static_cast<std::int64_t>(cells_[state].bits); }

 protected:
  ~Evaluator() = default;

  /// Field `field` of the element at a row-major position of an array that has been computed.
  virtual Bits fetch(Id array, std::size_t field, std::int64_t position) = 0;

  /// An extent of one array of a multi-result operation or a state.
  virtual std::int64_t extent(Id producer, std::size_t array, std::size_t axis) = 0;

  /// Whether `id` was marked since the variables that it mentions last changed.
  [[nodiscard, gnu::always_inline]] bool known(Id id) const {
    return cells_[id].time == for_good || (cells_[id].time != 0 && is_current(id));
  }

  void mark(Id id) { cells_[id].time = graph_[id].open || !graph_[id].loops.empty() ? ++clock_ : for_good; }
  void forget(Id id) { cells_[id].time = 0; }

  /// Evaluates the scalars, and returns whether that met no fault.
  bool succeeds(const Ids& scalars) try {
    for (const Id scalar : scalars) value(scalar);
    return true;
  } catch (const Error&) {
    return false;
  }

  /// Gives a value to a scalar that mentions no variable.
  void settle(Id id, Bits bits) { cells_[id] = {bits, for_good}; }

  /// The caller must forget whatever depends on a value that differs.
  void bind_host_values(std::span<const Bits> host_values) { host_values_ = host_values; }

  /// Scalar loops may make so many more iterations in all. The next is a LimitError.
  void limit_iterations(std::uint64_t count) { iterations_left_ = count; }

  /// The values are not those of a real run, so nothing is printed.
  void make_dry() { is_dry_ = true; }

  /// Within `fetch`: the scalar for whose sake it was called.
  [[nodiscard]] Id outermost_root() const { return stack_.front(); }

 private:
  /// The time of a node that mentions no variable. Nodes are large, and with it most look-ups need only the cell.
  static constexpr std::uint64_t for_good = ~std::uint64_t{0};

  struct Cell {
    Bits bits = 0;
    std::uint64_t time = 0;
  };

  [[nodiscard]] bool is_current(Id id) const {
    const GraphNode& node = graph_[id];
    const std::uint64_t time = cells_[id].time;
    return time > (node.open ? bound_at_ : 0) && node.loops.all([&](Id state) { return time > cells_[state].time; });
  }

  [[gnu::noinline]] Bits evaluate(Id root) {
    const std::size_t floor = stack_.size();
    if (!known(root)) stack_.push_back(root);
    try {
      while (stack_.size() > floor) {
        const Id id = stack_.back();
        if (const Id needed = first_unknown_operand(graph_[id]); needed != no_id) {
          stack_.push_back(needed);
        } else {
          cells_[id].bits = compute(id, graph_[id]);
          mark(id);
          stack_.pop_back();
        }
      }
    } catch (...) {
      stack_.truncate(floor);  // Some callers go on after a fault.
      throw;
    }
    return cells_[root].bits;
  }

  [[nodiscard]] Bits bits_of(Id known_node) const { return cells_[known_node].bits; }
  [[nodiscard]] std::int64_t integer_of(Id known_node) const { return static_cast<std::int64_t>(bits_of(known_node)); }

  [[nodiscard]] Id first_unknown_operand(const GraphNode& node) const {
    if (node.op == Op::cond) {
      const ChoiceView cond(node);
      const Id needed = known(cond.test) ? cond.side(bits_of(cond.test) != 0) : cond.test;
      return known(needed) ? no_id : needed;
    }
    if (node.op == Op::loop || node.op == Op::succeeds) return no_id;
    for (const Id id : node.operands) {
      if (!known(id) && (is_scalar(graph_[id].op) || graph_[id].op == Op::loop)) return id;
    }
    return no_id;
  }

  /// The operands that the node needs are known.
  Bits compute(Id id, const GraphNode& node) {
    const Ids& in = node.operands;
    switch (node.op) {
      case Op::constant: return node.bits;
      case Op::host_value: return host_values_[node.bits];
      case Op::index: return static_cast<Bits>(index_[node.attribute]);
      case Op::operand: return operands_[node.attribute];
      case Op::primitive: {
        const auto operand = [&](std::size_t k) { return k < in.size() ? bits_of(in[k]) : 0; };
        return apply_primitive(node.primitive(), graph_[in.front()].type, operand(0), operand(1), operand(2));
      }
      case Op::convert: return convert_scalar(node.type, graph_[only_operand(node)].type, bits_of(only_operand(node)));
      case Op::reinterpret: return normalize(node.type, bits_of(only_operand(node)));
      case Op::cond: {
        const ChoiceView cond(node);
        return bits_of(cond.side(bits_of(cond.test) != 0));
      }
      case Op::neighbour: {
        const NeighbourView neighbour(node);
        const auto moved = static_cast<std::int64_t>(bits_of(neighbour.index) + static_cast<Bits>(neighbour.offset));
        return static_cast<Bits>(resolve_edge(neighbour.edge, moved, integer_of(neighbour.extent)));
      }
      case Op::quotient: {
        const QuotientView division(node);
        return quotient(integer_of(division.position), integer_of(division.extent));
      }
      case Op::residue: {
        const ResidueView division(node);
        return bits_of(division.position) - bits_of(division.quotient) * bits_of(division.extent);
      }
      case Op::element:
      case Op::flat_element: return fetch(only_operand(node), node.attribute, position_);
      case Op::read: {
        const AccessView read(node);
        std::int64_t position = 0;
        for (std::size_t axis = 0; axis != read.indices.size(); ++axis)
          position = position * integer(graph_.shape(read.array)[axis]) + integer_of(read.indices[axis]);
        return fetch(read.array, read.field, position);
      }
      case Op::variable:
      case Op::loop_result: return variables_.at(only_operand(node))[node.attribute];
      case Op::loop: run_loop(id); return 0;
      case Op::counter: return bits_of(only_operand(node));
      case Op::extent: return static_cast<Bits>(extent(only_operand(node), node.attribute, node.bits));
      case Op::valid_shape: {
        SmallVector<std::int64_t, max_rank> extents;
        for (const Id extent : in) extents.push_back(integer_of(extent));
        checked_size(extents);
        return 1;
      }
      case Op::succeeds: return to_bits(succeeds(in));
      case Op::launched: return 1;
      case Op::fail: {
        FaultRecord record{node.attribute};
        for (std::size_t k = 0; k != in.size(); ++k) record[k + 1] = integer_of(in[k]);
        if (!is_print(node.attribute)) throw_fault(record);
        if (!is_dry_ && RunObserver::innermost != nullptr) RunObserver::innermost->print(record);
        return 0;
      }
      case Op::list:
      case Op::state:
      case Op::alias:
      case Op::argument:
      case Op::subscript:
      case Op::load: WEFT_ARRAY_LEVEL_CASES break;
    }
    throw_internal("the evaluator met a node that is not a scalar of a program");
  }

  void run_loop(Id id) {
    const LoopView loop(graph_[id]);
    SmallVector<Bits, 8> next;
    for (Id from = loop.initial;; from = loop.next) {
      next.clear();
      for (const Id item : graph_.items(from)) next.push_back(value(item));
      variables_[loop.state] = next;
      mark(loop.state);
      if (value(loop.test) == 0) break;
      if (iterations_left_ == 0) throw_error<LimitError>("a scalar loop is past its limit of iterations");
      if (--iterations_left_ % 1024 == 0) RunObserver::pass_checkpoint();
    }
    variables_[id] = next;
  }

  const Graph& graph_;
  std::span<const Bits> host_values_;
  SmallVector<Cell, 32> cells_;
  KeyMap<SmallVector<Bits, 8>> variables_;  // of states, and of finished loops
  SmallVector<Id, 16> stack_;
  const std::int64_t* index_ = nullptr;
  std::int64_t position_ = 0;
  const Bits* operands_ = nullptr;
  std::uint64_t clock_ = 0;
  std::uint64_t bound_at_ = 0;
  std::uint64_t iterations_left_ = ~std::uint64_t{0};
  bool is_dry_ = false;
};

}  // namespace weft::inline WEFT_ABI::detail
