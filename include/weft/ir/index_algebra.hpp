// The normal form of an index: a base plus a stride for each atom. Indices that are equal by the laws of sums and
// products have equal forms, however they were grouped.
//
// An atom is a scalar that differs from cell to cell and is no sum, difference or multiple: a coordinate, a quotient, a
// clamp or a load. The base and the strides are polynomials in the scalars that do not differ, since those are unknown
// until a launch. All arithmetic wraps at 64 bits, as that of the IR does.
#pragma once

#include <algorithm>
#include <optional>

#include "weft/ir/simplify.hpp"

namespace weft::inline WEFT_ABI::detail {

class LinearForm {
 public:
  /// Over what the scalars that are no atoms stay the same.
  enum class Over : std::uint8_t { cells_and_iterations, cells };

  /// The form of the i64 `index`. Past a fixed size, a part of it is left as an atom.
  [[gnu::noinline]] LinearForm(const Graph& graph, Id index, Over over = Over::cells_and_iterations) {
    const auto varies = [over](const GraphNode& node) {
      return node.open || (over == Over::cells_and_iterations && !node.loops.empty());
    };
    const auto leaf_form = [&](Id id) { return of_leaf(graph, id, varies(graph[id])); };
    const auto is_leaf = [&](Id id) {
      return graph[id].op != Op::subscript && (!varies(graph[id]) || !is_ring_operation(graph[id]));
    };
    if (is_leaf(index)) {
      *this = leaf_form(index);
      return;
    }
    KeyMap<LinearForm> forms;
    for (const Id id : graph.reachable({index}, is_leaf)) {
      const GraphNode& node = graph[id];
      std::optional<LinearForm> form;
      if (node.op == Op::subscript) {
        form = of_subscript(SubscriptView(node), forms);
      } else if (!is_leaf(id) && node.op == Op::alias) {
        form = forms.at(node.operands.front());
      } else if (!is_leaf(id)) {
        form = combined(node.primitive(), forms.at(node.operands.front()), forms.at(node.operands.back()));
      }
      forms[id] = form && form->terms_.size() <= max_terms ? std::move(*form) : leaf_form(id);
    }
    *this = forms.at(index);
  }

  LinearForm() = default;
  bool operator==(const LinearForm&) const = default;

  /// In the order of their numbers.
  [[nodiscard]] Ids atoms() const {
    Ids found;
    for (const Term& term : terms_) {
      if (term.atom != no_id && !found.contains(term.atom)) found.push_back(term.atom);
    }
    return found;
  }

  /// These two have no atoms.
  [[nodiscard]] LinearForm stride(Id atom) const {
    LinearForm part;
    for (const Term& term : terms_) {
      if (term.atom == atom) part.terms_.push_back({no_id, term.factors, term.coefficient});
    }
    return part;
  }
  [[nodiscard]] LinearForm base() const { return stride(no_id); }

  /// The value, if it is known before any launch.
  [[nodiscard]] std::optional<std::int64_t> constant() const {
    if (terms_.empty()) return 0;
    if (terms_.size() != 1 || terms_.front().atom != no_id || !terms_.front().factors.empty()) return std::nullopt;
    return static_cast<std::int64_t>(terms_.front().coefficient);
  }

  /// Calls `visit` with the coefficient and the factors of each term, for a form that has no atoms.
  void for_each_term(FunctionRef<void(Bits, const Ids&)> visit) const {
    for (const Term& term : terms_) visit(term.coefficient, term.factors);
  }

  /// Computes a form that has no atoms in `graph`. `factor` gives a scalar's counterpart there, or no_id if it has
  /// none, and then so does this.
  [[gnu::noinline]] Id add_to(Graph& graph, FunctionRef<Id(Id)> factor) const {
    Id sum = add_index_constant(graph, 0);
    for (const Term& term : terms_) {
      Ids factors{add_constant(graph, ScalarType::i64, term.coefficient)};
      for (const Id scalar : term.factors) factors.push_back(factor(scalar));
      if (term.atom != no_id || factors.contains(no_id)) return no_id;
      sum = add_primitive(graph, Primitive::add, {sum, add_product(graph, factors)});
    }
    return sum;
  }

  [[nodiscard]] LinearForm operator-(const LinearForm& other) const { return plus(other, ~Bits{0}); }

 private:
  static constexpr std::size_t max_terms = 32, max_factors = 8;

  struct Term {
    Id atom;      // no_id in the base
    Ids factors;  // sorted
    Bits coefficient;

    bool operator==(const Term&) const = default;
  };

  static bool is_ring_operation(const GraphNode& node) {
    return node.type == ScalarType::i64 &&
           (node.op == Op::alias || node.is(Primitive::add) || node.is(Primitive::subtract) ||
            node.is(Primitive::multiply) || node.is(Primitive::negate));
  }

  static LinearForm of_leaf(const Graph& graph, Id id, bool varies) {
    LinearForm form;
    const GraphNode& node = graph[id];
    form.add(node.op == Op::constant ? Term{no_id, {}, node.bits} : varies ? Term{id, {}, 1} : Term{no_id, {id}, 1});
    return form;
  }

  /// Keeps the terms sorted, and drops one that cancels.
  [[gnu::noinline]] void add(Term term) {
    const auto goes_before = [](const Term& a, const Term& b) {
      return a.atom != b.atom
                 ? a.atom < b.atom
                 : std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end());
    };
    std::size_t place = 0;
    while (place != terms_.size() && goes_before(terms_[place], term)) ++place;
    if (place != terms_.size() && !goes_before(term, terms_[place])) {
      term.coefficient += terms_[place].coefficient;
      terms_.erase(place);
    }
    if (term.coefficient != 0) terms_.insert(place, std::move(term));
  }

  [[nodiscard]] LinearForm plus(const LinearForm& other, Bits times) const {
    LinearForm sum = *this;
    for (const Term& term : other.terms_) sum.add({term.atom, term.factors, term.coefficient * times});
    return sum;
  }

  /// Gives nothing for a product of two atoms.
  static std::optional<LinearForm> combined(Primitive primitive, const LinearForm& a, const LinearForm& b) {
    if (primitive == Primitive::negate) return a.plus(a, ~Bits{1});  // It adds -2 times itself.
    if (primitive != Primitive::multiply) return primitive == Primitive::add ? a.plus(b, 1) : a - b;
    LinearForm product;
    for (const Term& x : a.terms_) {
      for (const Term& y : b.terms_) {
        if ((x.atom != no_id && y.atom != no_id) || x.factors.size() + y.factors.size() > max_factors)
          return std::nullopt;
        Ids factors(x.factors.size() + y.factors.size());
        std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(), factors.begin());
        product.add({std::min(x.atom, y.atom), std::move(factors), x.coefficient * y.coefficient});
      }
    }
    return product;
  }

  static std::optional<LinearForm> of_subscript(const SubscriptView& subscript, const KeyMap<LinearForm>& forms) {
    std::optional<LinearForm> form = forms.at(subscript.indices.front());
    for (std::size_t k = 0; form && k != subscript.inner_extents.size(); ++k) {
      form = combined(Primitive::multiply, *form, forms.at(subscript.inner_extents[k]));
      if (form) form = form->plus(forms.at(subscript.indices[k + 1]), 1);
    }
    return form;
  }

  SmallVector<Term, 2> terms_;
};

}  // namespace weft::inline WEFT_ABI::detail
