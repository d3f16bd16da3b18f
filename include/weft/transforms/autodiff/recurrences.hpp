// The adjoint of a scan with any operator, and of a sweep.
//
// Each result is a step from the one before, so its cotangent is its own and what the next step hands back. That is a
// linear recurrence in the steps' Jacobians, which a scan from the other end solves by composing affine maps. With
// every cotangent known, the steps are independent, and are differentiated as one generate.
#pragma once

#include "weft/builders/scans.hpp"
#include "weft/transforms/autodiff/reverse_pass.hpp"

namespace weft::inline WEFT_ABI::detail {

inline NodeRef scan_along(const NodeRef& array, std::size_t axis, Combiner combiner, bool from_right) {
  return shape_of(array).size() == 1 ? make_scan(array, {}, combiner, from_right)
                                     : make_axis_scan(array, axis, {}, combiner, from_right);
}

class RecurrenceReversal {
 public:
  /// `id` is a sweep, or a scan with no seed.
  RecurrenceReversal(ReversePass& pass, Id id)
      : pass_(pass),
        replica_(pass.replica),
        graph_(pass.graph),
        node_(graph_[id]),
        view_(node_),
        results_(replica_(id)),
        floats_(float_fields(node_.fields)),
        axis_(node_.attribute),
        is_from_right_((node_.bits & combine_from_right) != 0) {}

  void run(const NodeList& by_field) {
    const NodeRef own = from_fields(results_, by_field);
    const NodeRef handed_back = solve(own);
    const NodeList later = beside(handed_back, !is_from_right_);
    NodeList totals(node_.fields.size());
    for (std::size_t k = 0; k != floats_.size(); ++k) {
      const NodeRef rest = make_cond(is_at_end(!is_from_right_), absent(later[k]->type), later[k]);
      totals[floats_[k]] = replica_.generate_like(
          results_, {replica_.element(own)[floats_[k]] + converted(rest, node_.fields[floats_[k]])});
    }
    Ids uses{view_.input, view_.combine};
    if (is_sweep()) uses.push_back(SweepView(node_).first_states);
    pass_.through_equivalent(uses, totals, [&](Replica& equivalent) {
      Replica applied = Replica::within(equivalent);
      applied.bind_operands(operands(equivalent));
      const NodeList stepped = applied.items(view_.combine);
      return equivalent.generate_like(
          results_,
          is_sweep() ? stepped : make_cond(is_first(), equivalent.element_with_indices(view_.input), stepped));
    });
  }

 private:
  [[nodiscard]] bool is_sweep() const { return node_.op == Op::sweep; }
  [[nodiscard]] NodeRef is_first() const { return is_at_end(is_from_right_); }

  [[nodiscard]] NodeRef is_at_end(bool right) const {
    return right ? equals(replica_.index(axis_) + 1, shape_of(results_)[axis_]) : equals(replica_.index(axis_), 0);
  }

  /// The element next to the current one. Past the end, any value will do.
  [[nodiscard]] NodeList beside(const NodeRef& array, bool right) const {
    NodeList index = replica_.indices(shape_of(results_).size());
    index[axis_] = make_node({Op::neighbour, ScalarType::i64, static_cast<std::uint32_t>(Edge::clamp),
                              to_bits(std::int64_t{right ? 1 : -1})},
                             {index[axis_], shape_of(results_)[axis_]});
    return make_read(array, index);
  }

  /// The operands of the current step. The result before it counts as a constant.
  [[nodiscard]] NodeList operands(Replica& replica) const {
    NodeList state = beside(results_, is_from_right_);
    if (!is_sweep())
      return is_from_right_ ? joined(replica.element_with_indices(view_.input), state)
                            : joined(state, replica.element_with_indices(view_.input));
    NodeList line = replica.indices(shape_of(results_).size());
    line.erase(axis_);
    return joined(make_cond(is_first(), make_read(replica(SweepView(node_).first_states), line), state),
                  replica.element_with_indices(view_.input));
  }

  /// The transposed Jacobian of the current step with respect to the result before it, row by row.
  [[nodiscard]] NodeList jacobian(ScalarType type) const {
    const NodeList values = operands(replica_);
    NodeList entries;
    for (const Id from : floats_) {
      NodeList tangents(values.size());
      const std::size_t place = !is_sweep() && is_from_right_ ? node_.fields.size() + from : from;
      tangents[place] = constant_like(absent(values[place]->type), 1);
      Replica applied = Replica::within(replica_);
      applied.bind_operands(values);
      ScalarTangents derivatives(applied, pass_.reversal.gaps, nullptr);
      const NodeList row = derivatives.of_operator(graph_.items(view_.combine), tangents);
      derivatives.require_defined(row);
      for (const Id to : floats_)
        entries.push_back(row[to] ? make_cond(is_first(), absent(type), converted(row[to], type)) : NodeRef());
    }
    return entries;
  }

  /// `matrix` times `vector`, plus `addend` unless that is null. Entries may be null.
  [[nodiscard]] NodeList product(const NodeRef* matrix, const NodeRef* vector, std::size_t stride,
                                 const NodeRef* addend) const {
    NodeList found(floats_.size());
    for (std::size_t row = 0; row != found.size(); ++row) {
      for (std::size_t k = 0; k != found.size(); ++k)
        found[row] = sum_of_terms(found[row], product_of_seeds(matrix[row * found.size() + k], vector[k * stride]));
      if (addend != nullptr) found[row] = sum_of_terms(found[row], addend[row]);
    }
    return found;
  }

  /// What each step hands back to the result before it, for each float.
  [[nodiscard]] NodeRef solve(const NodeRef& own) const {
    const std::size_t size = floats_.size();
    const ScalarType type = node_.fields.contains(ScalarType::f64) ? ScalarType::f64 : ScalarType::f32;
    const auto filled = [&](NodeList values) {
      for (NodeRef& value : values) value = or_absent(value, type);
      return values;
    };
    const NodeList matrix = jacobian(type);
    NodeList cotangent;
    for (const Id field : floats_) cotangent.push_back(converted(replica_.element(own)[field], type));
    const NodeList offset = filled(product(matrix.data(), cotangent.data(), 1, nullptr));
    if (!is_sweep() && size * (size + 1) <= max_combined_fields) {
      const auto compose = [&](const NodeList& a, const NodeList& b) {
        const NodeList& outer = is_from_right_ ? b : a;
        const NodeList& inner = is_from_right_ ? a : b;
        NodeList both = product(outer.data() + size, inner.data(), 1, outer.data());
        both.resize(a.size());
        for (std::size_t column = 0; column != size; ++column) {
          const NodeList entries = product(outer.data() + size, inner.data() + size + column, size, nullptr);
          for (std::size_t row = 0; row != size; ++row) both[size + row * size + column] = entries[row];
        }
        return both;
      };
      return scan_along(replica_.generate_like(results_, joined(offset, filled(matrix))), axis_, compose,
                        !is_from_right_);
    }
    // A sweep carries only the entries that may be present.
    NodeList entries = matrix;
    entries.erase_if([](const NodeRef& entry) { return !entry; });
    const auto step = [&](const NodeList& operands) {
      NodeList held = matrix;
      const NodeRef* next = operands.data() + 2 * size;
      for (NodeRef& entry : held) entry = entry ? *next++ : entry;
      return product(held.data(), operands.data(), 1, operands.data() + size);
    };
    NodeList lines = shape_of(results_);
    lines.erase(axis_);
    const NodeRef none = make_generate(make_list(lines), {}, [&](const Frame&) { return absent(Fields(size, type)); });
    return make_sweep(replica_.generate_like(results_, joined(offset, entries)), axis_, !is_from_right_, none, step,
                      {});
  }

  ReversePass& pass_;
  Replica& replica_;
  const Graph& graph_;
  const GraphNode& node_;
  CombiningView view_;
  NodeRef results_;
  Ids floats_;
  std::size_t axis_;
  bool is_from_right_;
};

}  // namespace weft::inline WEFT_ABI::detail
