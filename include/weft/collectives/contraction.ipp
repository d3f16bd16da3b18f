// Contraction: the product of two matrices. It is a fold over the products of their elements that also knows the two
// matrices, so that a library can compute it.
#pragma once

#include "weft/collectives/fold.hpp"
#include "weft/ops/folds.hpp"

namespace weft::inline WEFT_ABI::detail {

struct ContractionView : SeededView {
  explicit ContractionView(Operands in) : SeededView(in.of(Op::contraction)), left(in.next()), right(in.next()) {}
  Id left, right;
};

class Contraction : public Fold {
 public:
  [[nodiscard]] bool is_well_formed(const Verifier& verifier, const GraphNode& node) const override {
    const auto is_matrix = [&](Id id) { return verifier.is_array_of(id, node.fields) && verifier.graph.rank(id) == 2; };
    return is_well_seeded(verifier, node, 7, 3) && is_matrix(ContractionView(node).left) &&
           is_matrix(ContractionView(node).right);
  }

  /// A library could not compute an epilogue.
  [[nodiscard]] KernelNeeds needs(const Graph& /*graph*/, const GraphNode& node) const override {
    return seeded_needs(node, KernelNeeds::Sharing::alone);
  }

  void lower(Fusion& fusion, const GraphNode& node) const override {
    Fold::lower(fusion, node);
    fusion.offer_to_library(ContractionView(node).left, ContractionView(node).right);
  }
};

WEFT_API NodeRef make_matmul(const NodeRef& left, const NodeRef& right, Location where) {
  static constexpr Contraction definition;
  const NodeList& m_k = shape_of(left);
  const NodeList& k_n = shape_of(right);
  const NodeRef a = make_store(left, store_for_library);
  const NodeRef b = make_store(right, store_for_library);
  const NodeRef fits = requirement(equals(m_k[1], k_n[0]), make_fail(FaultKind::product_shapes, where, m_k, k_n));
  const NodeRef terms = make_generate(make_list({m_k[0], k_n[1], m_k[1]}), {fits}, [&](const Frame& frame) {
    return NodeList{make_read(a, {frame.index(0), frame.index(2)})[0] *
                    make_read(b, {frame.index(2), frame.index(1)})[0]};
  });
  return make_combining({Op::contraction, {}, 0, 0, a->fields, &definition}, {m_k[0], k_n[1]}, {}, terms,
                        Fieldwise{Primitive::add}, {make_list({make_convert(a->fields[0], make_bool(false))}), a, b});
}

}  // namespace weft::inline WEFT_ABI::detail
