// Takes seeds through matrix products and Fourier transforms, whose kernels and libraries know nothing of absence.
//
// They get it line by line. A line of results is absent if all the seeds that it sums are, and a line of the other
// operand that meets only absent seeds is replaced by zeros, so that its NaN stays out of every sum.
#pragma once

#include <string>

#include "weft/builders/contractions.hpp"
#include "weft/transforms/autodiff/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// For each position on the other axes, an integer that is 0 if all the seeds along `axes` are absent.
inline NodeRef presence_along(const NodeRef& seeds, AxisSet axes) {
  const NodeRef flags = make_map(seeds, [](const NodeList& element) {
    NodeRef is_gap = is_absent(element.front());
    if (element.size() == 2) is_gap = is_gap & is_absent(element.back());
    return NodeList{make_convert(ScalarType::i32, ~is_gap)};
  });
  return make_fold_of_axes(flags, axes, zeros_of(flags->fields), Fieldwise{Primitive::or_bits}, unknown_location);
}

/// `results` as seeds. They are a transform of `seeds` along `axis`.
inline NodeRef transformed_seeds(const NodeRef& results, const NodeRef& seeds, std::size_t axis, Gaps& gaps) {
  if (gaps.in(seeds) != Gaps::Kind::any) return as_seeds(results);
  const NodeRef presence = presence_along(seeds, AxisSet{1} << axis);
  return make_generate(shape_node(results), {}, [&](const Frame& frame) {
    NodeList line = frame.indices();
    line.erase(axis);
    NodeList values = frame.element(results);
    for (NodeRef& value : values) value = present(value);
    return make_cond(equals(make_read(presence, line).front(), 0), absent(results->fields), values);
  });
}

/// Where the elements of an array come from, through generates that only move or convert them.
struct Provenance {
  Provenance(const Graph& graph, Id array) : origin(array), narrowest(graph[array].fields.front()) {
    while (graph[origin].op == Op::generate && graph[origin].fields.size() == 1) {
      Id value = GenerateView(graph[origin]).values.at(0);
      while (graph[value].op == Op::convert && is_floating(graph[only_operand(graph[value])].type))
        value = only_operand(graph[value]);
      if (!is_array_access(graph[value].op)) break;
      origin = AccessView(graph[value]).array;
      if (is_short_float(graph[value].type)) narrowest = graph[value].type;
    }
  }

  Id origin;
  ScalarType narrowest;  // the 16-bit type that the elements have had on the way, or else the array's own
};

/// Rounds seeds to `type`. Products of 16-bit floats stay such products that way, which GPUs do several times faster.
inline NodeRef rounded_to(ScalarType type, const NodeRef& seeds) {
  // Seeds that were rounded a few copies ago would be stored twice.
  const Node* node = seeds.get();
  for (int depth = 0; depth != 16 && (node->op == Op::generate || node->op == Op::element || node->op == Op::convert);
       ++depth) {
    if (node->op == Op::convert && node->type == type) return seeds;
    if (node->op == Op::generate && node->fields.size() != 1) break;
    node = node->operands.back().get();
  }
  return in_types(in_types(seeds, {type}), seeds->fields);
}

/// Whether a generate rounds a product to 16 bits, perhaps after adding a bias. Its cotangent is rounded too, which
/// leaves no running total in 16 bits.
inline bool is_rounded_product(const Differentiand& function, Id generate) {
  const Graph& graph = function.graph();
  const Ids values = GenerateView(graph[generate]).values;
  if (values.size() != 1 || !is_short_float(graph[values.front()].type) || graph[values.front()].op != Op::convert)
    return false;
  const auto is_product = [&](Id array) { return graph[Provenance(graph, array).origin].op == Op::contraction; };
  const Id sum = only_operand(graph[values.front()]);
  if (!graph[sum].is(Primitive::add)) return is_product(generate);
  Ids terms = graph.scalars_under({sum});
  terms.erase_if([&](Id id) { return !is_array(graph[id].op); });
  const auto is_bias = [&](Id array) {
    return shape_of(function.original(Provenance(graph, array).origin)).size() < graph.rank(generate);
  };
  return terms.any(is_product) && terms.all([&](Id array) { return is_product(array) || is_bias(array); });
}

/// The rules of both modes for one contraction.
class ContractionRule {
 public:
  ContractionRule(Replica& replica, Gaps& gaps, Id contraction)
      : replica_(replica), gaps_(gaps), node_(replica.graph[contraction]), view_(node_) {
    char next = 'A';
    const auto labels = [&](std::size_t count) {
      std::string letters;
      while (letters.size() != count) letters += next++;
      return letters;
    };
    const auto own_labels = [&](Id operand) {
      return labels(shape_of(replica(operand)).size() - view_.batch_axes - view_.summed_axes);
    };
    const std::string batch = labels(view_.batch_axes);
    const std::string summed = labels(view_.summed_axes);
    const std::string rows = own_labels(view_.left);
    const std::string columns = own_labels(view_.right);
    labels_ = {batch + rows + summed, batch + columns + summed};
    result_ = batch + rows + columns;
  }

  /// The left operand is side 0.
  [[nodiscard]] Id operand(std::size_t side) const { return side == 0 ? view_.left : view_.right; }

  /// What the tangents of one operand add to those of the result. A NaN of the other is in the result anyway.
  [[nodiscard]] NodeRef forward(std::size_t side, const NodeRef& tangents) const {
    const Labelled seeds{tangents, labels_[side]};
    const Labelled rounded{rounded_to(provenance(side).narrowest, tangents), seeds.labels};
    const NodeRef product = contract_pair(rounded, labelled(1 - side), result_, node_.bits);
    return has_gaps(seeds) ? with_gaps_of(seeds, {product, result_}) : product;
  }

  /// The cotangents of one operand.
  [[nodiscard]] NodeRef backward(std::size_t side, const NodeRef& cotangents) const {
    const Labelled seeds{cotangents, result_};
    const Labelled other = has_gaps(seeds) ? without_unused_lines(1 - side, seeds) : labelled(1 - side);
    NodeRef product = contract_pair(seeds, other, labels_[side], node_.bits);
    // Nothing multiplies the cotangent of a parameter, so it need not say which are absent.
    const Provenance own = provenance(side);
    if (replica_.function.parameters().contains(own.origin)) return product;
    const NodeRef rounded = rounded_to(own.narrowest, product);
    return has_gaps(seeds)      ? with_gaps_of(seeds, {rounded, labels_[side]})
           : rounded == product ? product
                                : as_seeds(rounded);
  }

 private:
  [[nodiscard]] Provenance provenance(std::size_t side) const { return {replica_.graph, operand(side)}; }
  [[nodiscard]] Labelled labelled(std::size_t side) const { return {replica_(operand(side)), labels_[side]}; }
  [[nodiscard]] bool has_gaps(const Labelled& seeds) const { return gaps_.in(seeds.array) == Gaps::Kind::any; }

  /// A generate like `array`, whose function is told whether all the seeds that share its cell's indices are absent.
  static NodeRef by_lines(const Labelled& seeds, const Labelled& array,
                          FunctionRef<NodeRef(const NodeRef& is_gap, const NodeRef& element)> function) {
    AxisSet others = 0;
    for (std::size_t axis = 0; axis != seeds.labels.size(); ++axis)
      others |= AxisSet{array.labels.find(seeds.labels[axis]) == std::string::npos} << axis;
    const NodeRef presence = presence_along(seeds.array, others);
    return make_generate(shape_node(array.array), {}, [&](const Frame& frame) {
      NodeList line;
      for (const char label : seeds.labels) {
        if (const std::size_t axis = array.labels.find(label); axis != std::string::npos)
          line.push_back(frame.index(axis));
      }
      return NodeList{function(equals(make_read(presence, line).front(), 0), frame.element(array.array).front())};
    });
  }

  static NodeRef with_gaps_of(const Labelled& seeds, const Labelled& product) {
    return by_lines(seeds, product, [](const NodeRef& is_gap, const NodeRef& sum) {
      return make_cond(is_gap, absent(sum->type), present(sum));
    });
  }

  [[nodiscard]] Labelled without_unused_lines(std::size_t side, const Labelled& seeds) const {
    const ScalarType type = provenance(side).narrowest;
    const NodeRef kept = by_lines(seeds, labelled(side), [&](const NodeRef& is_gap, const NodeRef& factor) {
      return make_cond(is_gap, make_constant(type, 0), make_convert(type, factor));
    });
    return {in_types(kept, node_.fields), labels_[side]};
  }

  Replica& replica_;
  Gaps& gaps_;
  const GraphNode& node_;
  ContractionView view_;
  std::array<std::string, 2> labels_;  // by side
  std::string result_;
};

}  // namespace weft::inline WEFT_ABI::detail
