// Builds permutes, which send each element to a target that others may be sent to as well.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "weft/ir/build_collectives.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Whether several fields together are no wider than the widest compare-and-swap.
inline bool fits_one_word(const Fields& fields) { return fields.size() > 1 && bytes_of(fields) <= 8; }

/// An operator that has been traced, so that it can be examined before it is applied, and the user's is called once.
class TracedCombiner {
 public:
  TracedCombiner(const Combiner& combiner, const Fields& fields)
      : results_(trace_combiner(combiner, fields, binder_)) {}

  /// Whether a field of the result depends on another field of the operands.
  [[nodiscard]] bool mixes_fields() const {
    for (std::size_t field = 0; field != results_.size(); ++field) {
      for (const Node* node : open_nodes({results_[field]})) {
        if (node->op == Op::operand && node->attribute % results_.size() != field) return true;
      }
    }
    return false;
  }

  /// A copy of the operator's body over `a` and `b`, which depend on the variables of one other function.
  NodeList operator()(const NodeList& a, const NodeList& b) const {
    const NodeList arguments = joined(a, b);
    std::unordered_map<const Node*, NodeRef> copies;
    const auto copied = [&](NodeList nodes) {
      for (NodeRef& node : nodes) node = node->function == binder_ ? copies.at(node.get()) : node;
      return nodes;
    };
    for (const Node* node : open_nodes(results_)) {
      copies[node] = node->op == Op::operand
                         ? arguments[node->attribute]
                         : NodeRef(new Node{*node, copied(node->operands), a[0]->function, node->loop, node->source});
    }
    return copied(results_);
  }

 private:
  /// The nodes under `roots` that depend on the operands, each after its own operands.
  [[nodiscard]] std::vector<const Node*> open_nodes(const NodeList& roots) const {
    struct Visit {
      const Node* node;
      bool is_expanded;
    };
    std::vector<const Node*> order;
    std::unordered_set<const Node*> seen;
    std::vector<Visit> pending;
    for (const NodeRef& root : roots) pending.push_back({root.get(), false});
    while (!pending.empty()) {
      const Visit visit = pending.back();
      pending.pop_back();
      if (visit.is_expanded) order.push_back(visit.node);
      if (visit.node->function != binder_ || !seen.insert(visit.node).second) continue;
      pending.push_back({visit.node, true});
      for (const NodeRef& operand : visit.node->operands) pending.push_back({operand.get(), false});
    }
    return order;
  }

  Binder binder_ = fresh_binder();
  NodeList results_;
};

/// The bits of all fields in one u64, with the first field lowest.
inline NodeRef pack_fields(const NodeList& element) {
  NodeRef word = make_constant(ScalarType::u64, 0);
  int shift = 0;
  for (const NodeRef& field : element) {
    const NodeRef bits = is_floating(field->type) ? make_reinterpret(unsigned_like(field->type), field)
                                                  : make_convert(unsigned_like(field->type), field);
    word = word | make_convert(ScalarType::u64, bits) << constant_like(word, shift);
    shift += 8 * size_of(field->type);
  }
  return word;
}

inline NodeList unpack_fields(const NodeRef& word, const Fields& fields) {
  NodeList element;
  int shift = 0;
  for (const ScalarType type : fields) {
    const NodeRef bits = make_convert(unsigned_like(type), word >> constant_like(word, shift));
    element.push_back(is_floating(type) ? make_reinterpret(type, bits) : make_convert(type, bits));
    shift += 8 * size_of(type);
  }
  return element;
}

/// Fields are stored apart, so an operator that mixes them would need a lock on each target. Packed into one word, they
/// need one compare-and-swap.
inline NodeRef make_packed_permute(const NodeRef& sent, const NodeRef& defaults, const Combiner& combiner) {
  const Fields& fields = defaults->fields;
  const NodeRef words =
      make_combining({Op::permute, {}, 0, 0, {ScalarType::u64}}, shape_of(defaults), {},
                     make_map(sent,
                              [](const NodeList& element) {
                                return NodeList{pack_fields(without_last(element)), element.back()};
                              }),
                     [&](const NodeList& a, const NodeList& b) {
                       return NodeList{pack_fields(combiner(unpack_fields(a[0], fields), unpack_fields(b[0], fields)))};
                     },
                     {make_map(defaults, [](const NodeList& element) { return NodeList{pack_fields(element)}; })});
  return make_map(words, [&](const NodeList& word) { return unpack_fields(word[0], fields); });
}

/// `sent` holds each value followed by its target position. A null `combiner` overwrites.
inline NodeRef make_permute(const NodeRef& sent, const NodeRef& defaults, const Combiner& combiner) {
  const NodeRef flat = make_flatten(sent);
  const auto combining = [&](const Combiner& combine) {
    return make_combining({Op::permute, {}, 0, 0, defaults->fields}, shape_of(defaults), {}, flat, combine, {defaults});
  };
  if (combiner && fits_one_word(defaults->fields)) {
    const TracedCombiner traced(combiner, defaults->fields);
    return traced.mixes_fields() ? make_packed_permute(flat, defaults, traced) : combining(traced);
  }
  if (combiner || defaults->fields.size() == 1) return combining(combiner);
  // Fields are stored apart, so racing writes could mix two elements. The race is between their positions instead.
  const NodeRef claims = make_generate(shape_node(flat), {}, [&](const Frame& frame) {
    return NodeList{frame.index(0), frame.element(flat).back()};
  });
  const NodeRef nobody =
      make_generate(shape_node(defaults), {}, [](const Frame&) { return NodeList{make_index_constant(-1)}; });
  const NodeRef winners = make_permute(claims, nobody, nullptr);
  return make_generate(shape_node(defaults), {}, [&](const Frame& frame) {
    const NodeList winner = frame.element(winners);
    return make_cond(is_negative(winner[0]), frame.element(defaults),
                     without_last(make_read(flat, winner, read_guarded)));
  });
}

inline NodeRef make_histogram(const NodeRef& keys, const NodeRef& bins) {
  const NodeRef sent = make_map(keys, [&](const NodeList& key) {
    const NodeRef bin = make_convert(ScalarType::i64, key[0]);
    return NodeList{make_index_constant(1), make_cond(is_inside(bin, bins), bin, make_index_constant(-1))};
  });
  const NodeRef zeros =
      make_generate(make_list({bins}), {}, [](const Frame&) { return NodeList{make_index_constant(0)}; });
  return make_permute(sent, zeros, fieldwise(Primitive::add));
}

}  // namespace weft::inline WEFT_ABI::detail
