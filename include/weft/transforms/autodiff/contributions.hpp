// How one field of a fold or a permute depends on its elements, where it is their sum or their extreme.
//
// An extreme is differentiated as the mean of its winners, among which the start counts: a fold's seed, or a permute's
// default. So both are sums, of all elements or of some, and both modes have a rule that needs no scan.
#pragma once

#include "weft/transforms/autodiff/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Its scalars belong to the replica's functions, over the cells of the input or over those of the result.
class Contributions {
 public:
  Contributions(Replica& replica, Id collective, std::uint32_t field)
      : replica_(replica),
        node_(replica.graph[collective]),
        field_(field),
        extreme_(Extreme::of(*fieldwise_primitive(*replica.function.original(collective).get(), field))),
        input_(replica(CombiningView(node_).input)),
        result_(replica(collective)) {}

  /// The tangents of the result, from a scalar for each element and one for each start.
  [[nodiscard]] NodeRef forward(const NodeRef& of_element, const NodeRef& of_start) const {
    return shared(totals(if_element_counts(of_element), if_start_counts(of_start)));
  }

  /// What each element or start that counts gets of the result's seeds.
  [[nodiscard]] NodeRef shared(const NodeRef& seeds) const {
    if (!extreme_) return seeds;
    const ScalarType type = seeds->fields.front();
    // A permute adds its terms one by one, which would stop a count in floats.
    const NodeRef zero = make_constant(is_fold() ? type : ScalarType::i64, 0);
    const auto count = [&](const NodeRef& has_lost) { return make_cond(has_lost, zero, constant_like(zero, 1)); };
    const NodeRef counts = totals(count(element_loses()), count(start_loses()));
    const NodeRef winners = make_convert(type, replica_.element(counts).front());
    return replica_.generate_like(result_, {Seed{replica_.element(seeds).front()}.over(winners).node});
  }

  /// The cotangent of an element, from what `shared` gives.
  [[nodiscard]] NodeRef of_element(const NodeRef& shares) const {
    const NodeRef share = if_element_counts(at_target(shares).front());
    return is_fold() ? share : make_cond(is_dropped(), absent(share->type), share);
  }

  /// The cotangents of the starts.
  [[nodiscard]] NodeRef of_starts(const NodeRef& shares) const {
    if (!extreme_) return shares;
    return replica_.generate_like(result_, {if_start_counts(replica_.element(shares).front())});
  }

 private:
  [[nodiscard]] bool is_fold() const { return node_.op == Op::fold; }
  [[nodiscard]] NodeRef target() const { return replica_.element(input_).back(); }
  [[nodiscard]] NodeRef is_dropped() const { return is_negative(target()); }

  /// The element of an array like the result to which the current one of the input goes.
  [[nodiscard]] NodeList at_target(const NodeRef& array) const {
    return is_fold() ? make_read(array, replica_.indices(shape_of(array).size()))
                     : make_read(make_flatten(array), {target()}, read_guarded | read_repeated);
  }

  /// The adjoint of a product reads each cotangent many times. If it can tell the losers from one stored byte each, the
  /// cotangents are cheap to compute again, and need not be stored themselves.
  [[nodiscard]] NodeRef element_loses() const {
    const NodeRef test = extreme_->loses(replica_.element(input_)[field_], at_target(result_)[field_]);
    if (!is_fold()) return make_cond(is_dropped(), make_bool(true), test);
    return follows_product() ? replica_.element(make_store(replica_.generate_like(input_, {test}))).front() : test;
  }

  /// Whether a few generates lead from a contraction to the input.
  [[nodiscard]] bool follows_product() const {
    const Graph& graph = replica_.graph;
    int generates = 0;
    const auto is_end = [&](Id id) {
      return is_array_level(graph[id].op) && (graph[id].op != Op::generate || ++generates > 16);
    };
    return graph.reachable({CombiningView(node_).input}, is_end).any([&](Id id) {
      return graph[id].op == Op::contraction;
    });
  }

  [[nodiscard]] NodeRef start_loses() const {
    const NodeList start =
        is_fold() ? replica_.items(SeededView(node_).seed) : replica_.element(replica_(PermuteView(node_).defaults));
    return start.empty() ? make_bool(true) : extreme_->loses(start[field_], replica_.element(result_)[field_]);
  }

  [[nodiscard]] NodeRef if_element_counts(const NodeRef& seed) const {
    return extreme_ ? extreme_->unless(element_loses(), seed) : seed;
  }

  [[nodiscard]] NodeRef if_start_counts(const NodeRef& seed) const {
    return extreme_ ? extreme_->unless(start_loses(), seed) : seed;
  }

  [[nodiscard]] NodeRef totals(const NodeRef& of_element, const NodeRef& of_start) const {
    if (!is_fold())
      return make_permute(replica_.generate_like(input_, {of_element, target()}),
                          replica_.generate_like(result_, {of_start}), Fieldwise{Primitive::add});
    const NodeRef sums = make_fold(replica_.generate_like(input_, {of_element}), {absent(of_element->type)},
                                   Fieldwise{Primitive::add}, unknown_location);
    return replica_.generate_like(result_, {replica_.element(sums).front() + of_start});
  }

  Replica& replica_;
  const GraphNode& node_;
  std::uint32_t field_;
  std::optional<Extreme> extreme_;  // or none, for a sum
  NodeRef input_, result_;
};

}  // namespace weft::inline WEFT_ABI::detail
