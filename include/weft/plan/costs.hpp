// Estimates what it costs to compute an element of each array again, instead of loading it.
#pragma once

#include "weft/core/fault.hpp"
#include "weft/ir/graph.hpp"
#include "weft/ir/reads.hpp"
#include "weft/plan/balance.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Cost {
  int element = Tunings::load_cost;  // with every generate below it fused in
  int own = 0;                       // of its own arithmetic
  int alone = Tunings::load_cost;    // if all that it reads is stored
  bool view = false;                 // it only moves elements
  bool widens = false;               // it only converts elements to a wider type, so what it reads takes less to store
  bool narrows = false;              // it only converts the results of a collective to a narrower type
  bool loads = true;                 // it loads from an array as large as itself
  bool broadcasts = false;           // it reads arrays of lower rank
  bool is_window = false;            // it only indexes and masks a smaller array, as a convolution does
  bool skips = false;                // it leaves out elements, by a step
  bool is_scattered = false;     // it transposes, or joins pieces, so that a reader cannot count on contiguous loads
  bool follows_product = false;  // it takes the results of a contraction position by position
  bool masks_product = false;    // and a `cond` leaves some of those out
  // A generation is a stored array of its rank that it reads, directly or not. These are the most generations on any
  // path from the inputs, and the fewest up to any generation that it would load if all between were inlined.
  int newest_generation = 0, oldest_generation = 0;
  Id viewed = no_id;  // of a view: the array whose elements it moves
};

/// Whether a scalar is the length of a slice, with its check. The host has made that before any kernel that mentions
/// the length, so no kernel need make it again.
inline bool is_length_check(const Graph& graph, const GraphNode& node) {
  if (node.op != Op::cond || node.open) return false;
  const GraphNode& otherwise = graph[ChoiceView(node).if_false];
  if (otherwise.op != Op::convert) return false;
  const GraphNode& fail = graph[only_operand(otherwise)];
  return fail.op == Op::fail && is_about_slice_length(FaultCode::unpack(fail.attribute).kind);
}

/// How many of a read's indices skip elements. Each is taken to skip every other one, which is the least that a step is
/// written for.
inline int skipping_indices(const Graph& graph, const ReadPattern& read, const AccessView& access) {
  int count = 0;
  for (std::size_t k = 0; k != read.indices.size(); ++k) {
    if (read.indices[k].kind != IndexPattern::Kind::strided) continue;
    const LinearForm form(graph, access.indices[k]);
    count += form.stride(form.atoms().front()).constant() == -1 ? 0 : 1;
  }
  return count;
}

class Costs {
 public:
  explicit Costs(const Graph& graph) : graph_(graph), on_host_(graph.size()), costs_(graph.size()) {
    for (Id id = 0; id != graph.size(); ++id) {
      on_host_[id] = is_host_arithmetic(graph[id]) || (!graph[id].reaches_arrays && is_length_check(graph, graph[id]));
      if (graph[id].op == Op::generate) costs_[id] = measure(id);
    }
  }

  [[nodiscard]] const Cost& operator[](Id array) const { return costs_[array]; }

  /// Whether the host computes this scalar and passes it as an argument: it needs no device and is exact.
  [[nodiscard]] bool on_host(Id id) const { return id < on_host_.size() && on_host_[id]; }

  /// The scalars that a kernel would evaluate for `roots`, and the arrays and host values at which they end.
  [[nodiscard]] Ids body(const Ids& roots) const {
    return graph_.reachable(roots, [this](Id id) { return on_host_[id] || is_array_level(graph_[id].op); });
  }

  /// Whether to compute a generate in each of `kernels` costs a GPU less than to store it in the first.
  [[nodiscard]] bool is_cheaper_recomputed_on_gpu(Id generate, int kernels) const {
    constexpr std::size_t max_arrays = 64;
    int additions = 0;
    int loaded_bytes = 0;
    Ids cone{generate};
    for (std::size_t k = 0; k != cone.size(); ++k) {
      const GraphNode& array = graph_[cone[k]];
      if (array.op != Op::generate || costs_[cone[k]].narrows) {
        loaded_bytes += bytes_of(array.fields);
        continue;
      }
      additions += costs_[cone[k]].own;
      for (const Id id : body(GenerateView(array).values)) {
        if (!is_array_access(graph_[id].op)) continue;
        const Id below = AccessView(graph_[id]).array;
        const bool is_stretched =
            graph_[id].op == Op::read && classify_read(graph_, graph_[id], graph_.rank(cone[k])).ignores_an_axis;
        if (is_stretched || graph_.rank(below) < graph_.rank(generate)) continue;  // It stays in cache.
        if (graph_[id].op != Op::element || cone.size() == max_arrays) return false;
        if (!cone.contains(below)) cone.push_back(below);
      }
    }
    const int stored_bytes = kernels * bytes_of(graph_[generate].fields);
    return (kernels - 1) * loaded_bytes <= stored_bytes &&
           Balance{1.0 * stored_bytes, (kernels - 1.0) * additions}.pays();
  }

 private:
  [[nodiscard]] bool is_host_arithmetic(const GraphNode& node) const {
    if (node.op == Op::host_value || node.op == Op::extent || node.op == Op::counter) return true;
    if ((node.op != Op::primitive && node.op != Op::convert && node.op != Op::cond) || is_floating(node.type))
      return false;
    const auto usable = [&](Id id) {
      return !is_floating(graph_[id].type) && (on_host_[id] || graph_[id].op == Op::constant);
    };
    return node.operands.all(usable) && node.operands.any([&](Id id) { return on_host_[id]; });
  }

  /// A periodic index mostly wraps once at most, and is then a choice between two sums.
  [[nodiscard]] bool wraps_index(const GraphNode& node) const {
    return node.is(Primitive::floor_modulo) && node.type == ScalarType::i64 && !graph_[BinaryView(node).right].open;
  }

  /// The division of an index by a number from the host is a shift, or a product and a shift.
  [[nodiscard]] bool divides_index(const GraphNode& node) const {
    return node.is(Primitive::divide) && node.type == ScalarType::i64 && !graph_[BinaryView(node).right].open;
  }

  void add_generation(Cost& cost, Id array, int reads) const {
    const Cost& below = costs_[array];
    const bool is_generation = reads > 1 && below.element > Tunings::cheap_cost;
    const int oldest = is_generation ? below.newest_generation + 1 : below.oldest_generation;
    cost.newest_generation = std::max(cost.newest_generation, below.newest_generation + (is_generation ? 1 : 0));
    if (oldest != 0)
      cost.oldest_generation = cost.oldest_generation == 0 ? oldest : std::min(cost.oldest_generation, oldest);
  }

  void find_mask(const Ids& fields, Cost& cost) const {
    Ids followers;
    const auto follows = [&](Id id) { return std::binary_search(followers.begin(), followers.end(), id); };
    for (const Id id : body(fields)) {
      const GraphNode& node = graph_[id];
      const bool starts = node.op == Op::element && (graph_[only_operand(node)].op == Op::contraction ||
                                                     costs_[only_operand(node)].follows_product);
      if (starts || (!followers.empty() && node.operands.any(follows))) followers.push_back(id);
    }
    cost.follows_product = !followers.empty();
    if (fields.size() != 1 || graph_[fields.front()].op != Op::cond) return;
    const ChoiceView choice(graph_[fields.front()]);
    cost.masks_product = !follows(choice.test) && follows(choice.if_true) != follows(choice.if_false) &&
                         !graph_[choice.side(follows(choice.if_false))].effects;
  }

  [[nodiscard]] Cost measure(Id array) const {
    const Ids fields = GenerateView(graph_[array]).values;
    const std::size_t rank = graph_.shape(array).size();
    Cost cost{.element = 0, .alone = 0, .loads = false};
    int& own = cost.own;
    bool only_indexes = true;
    KeySet accesses;
    std::size_t windows = 0, value_accesses = 0;  // of those: how many are of smaller arrays, and of no masks
    KeyMap<int> reads;                            // by array: how often each of its elements is read, at least
    for (const Id id : body(fields)) {
      const GraphNode& node = graph_[id];
      if (node.op == Op::loop) own += Tunings::loop_cost;
      if (node.op == Op::loop || (node.op == Op::primitive && is_floating(node.type))) only_indexes = false;
      if (node.op == Op::primitive && !on_host_[id]) own += wraps_index(node) ? 2 : row_of(node.primitive()).cost;
      if (divides_index(node) && !on_host_[id]) cost.alone -= row_of(Primitive::divide).cost - 2;
      // The reads of several fields at one index are one access.
      if (!is_array_access(node.op) || !accesses.insert(Key(node.operands.begin(), node.operands.end())).is_new)
        continue;
      const Id read_array = AccessView(node).array;
      cost.viewed = read_array;
      const Cost& below = costs_[read_array];
      const std::size_t below_rank = graph_.rank(read_array);
      reads[read_array] += (node.bits & read_repeated) != 0 ? 2 : 1;
      const IndexPattern last =
          node.op == Op::read && below_rank > 1 ? classify_index(graph_, node.operands.back()) : IndexPattern{};
      cost.is_scattered =
          cost.is_scattered || (last.kind == IndexPattern::Kind::same && last.axis + 1 != rank && below_rank == rank);
      cost.skips = cost.skips || (node.op == Op::read &&
                                  skipping_indices(graph_, classify_read(graph_, node, rank), AccessView(node)) != 0);
      if (below_rank == rank) add_generation(cost, read_array, reads[read_array]);
      windows += below_rank < rank || below.is_window ? 1 : 0;
      value_accesses += node.type != ScalarType::boolean ? 1 : 0;
      const bool smaller = node.op == Op::read && below_rank < rank && (graph_[array].bits & generate_unflattens) == 0;
      // A smaller array is stored, unless it is cheaper than that.
      cost.element += smaller ? std::min(below.element, Tunings::load_cost) : below.element;
      cost.loads = cost.loads || (!smaller && below.loads);
      cost.broadcasts = cost.broadcasts || (smaller ? below_rank > 0 : below.broadcasts);
    }
    cost.is_scattered = cost.is_scattered || (graph_[array].bits & generate_is_concat) != 0;
    cost.element = std::min(cost.element + own, Tunings::loop_cost);
    cost.alone += own + Tunings::load_cost * static_cast<int>(accesses.size());
    cost.is_window = only_indexes && windows != 0 && windows == accesses.size() && value_accesses <= 1;
    cost.view = own <= Tunings::load_cost && accesses.size() == 1 &&
                fields.all([&](Id id) { return is_array_access(graph_[id].op); });
    const auto only_converts = [&](int sign) {
      return own == 0 && accesses.size() == 1 && fields.all([&](Id id) {
        const GraphNode& node = graph_[id];
        return node.op == Op::convert && graph_[only_operand(node)].op == Op::element &&
               (size_of(node.type) - size_of(graph_[only_operand(node)].type)) * sign > 0;
      });
    };
    cost.widens = only_converts(1);
    if (has_products_) find_mask(fields, cost);
    cost.narrows = only_converts(-1) && is_collective(graph_[cost.viewed].op);
    return cost;
  }

  const Graph& graph_;
  bool has_products_ = graph_.has(Op::contraction);
  SmallVector<bool> on_host_;
  SmallVector<Cost> costs_;
};

}  // namespace weft::inline WEFT_ABI::detail
