// The cotangent of each field of each array, as terms that are added up only when the array's turn comes.
//
// A term for a few elements changes the sum of the others in place. So a round of a loop that reads one row of a
// matrix costs that row in reverse too.
#pragma once

#include "weft/builders/updates.hpp"
#include "weft/transforms/autodiff/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Term {
  enum class Kind : std::uint8_t {
    dense,      // an array with the extents of the sum
    placed,     // values, each followed by its index, which is in range and is that of no other
    scattered,  // a vector of values, each followed by its position or -1
    colliding,  // The same, where so many may share a position that their sum needs a wider type.
  };

  Kind kind;
  NodeRef array;
};

class Cotangents {
 public:
  struct Entry {
    Id array;  // one of the nodes that have this slot
    std::uint32_t field;
    SmallVector<Term> terms;
  };

  /// `outer` are those around a side of a branch, if `take_total` is to go on from them.
  explicit Cotangents(const Differentiand& function, Cotangents* outer = nullptr)
      : function_(function), outer_(outer) {}

  /// Does nothing for a null term, or for a field that has no derivative.
  void add(Id array, std::uint32_t field, Term term) {
    if (!term.array || !function_.is_active(array, field)) return;
    const FieldSlot slot = function_.slot(array, field);
    holders_.insert(slot.holder);
    examples_[pair_key(slot.holder, slot.which)] = array;
    entries_.find_or_add(slot.key(), {array, field, {}}).terms.push_back(std::move(term));
  }

  void add(Id array, std::uint32_t field, NodeRef dense) { add(array, field, {Term::Kind::dense, std::move(dense)}); }

  /// `by_field` may be shorter than the array's element.
  void add_fields(Id array, const NodeList& by_field) {
    for (std::uint32_t field = 0; field != by_field.size(); ++field) add(array, field, by_field[field]);
  }

  /// Removes the terms of a slot.
  SmallVector<Term> take_terms(const FieldSlot& slot) {
    return entries_.contains(slot.key()) ? std::exchange(entries_[slot.key()].terms, {}) : SmallVector<Term>();
  }

  /// Removes the terms of a slot, and gives their sum, which has the extents of `like`; or null.
  NodeRef take(const FieldSlot& slot, const NodeRef& like) {
    const SmallVector<Term> terms = take_terms(slot);
    if (terms.empty()) return {};
    return with_sparse_terms(or_absent(sum_of_dense(terms, like), like, slot.field), terms);
  }

  /// The same as `take`, with the terms of the scopes around this one. They stay there too, for the other side.
  NodeRef take_total(Id array, std::uint32_t field, const NodeRef& like) {
    const FieldSlot slot = function_.slot(array, field);
    if (outer_ != nullptr && inherited_.insert(slot.key()).is_new) {
      const NodeRef sum = outer_->take_total(array, field, like);
      outer_->add(array, field, sum);
      add(array, field, sum);
    }
    return take(slot, like);
  }

  /// The same as `take` in plain numbers, in which what is absent is +0. It is never null.
  NodeRef take_numbers(const FieldSlot& slot, const NodeRef& like, Gaps& gaps) {
    const SmallVector<Term> terms = take_terms(slot);
    const NodeRef dense = sum_of_dense(terms, like);
    return with_sparse_terms(!dense ? filled_like(like, {make_constant(seed_type(like->fields[slot.field]), 0)})
                             : gaps.in(dense) == Gaps::Kind::none ? dense
                                                                  : as_seeds(dense),
                             terms);
  }

  /// Takes the sum for each field of the array `which` of `holder`. It is empty if none has terms.
  NodeList take_fields(Id holder, std::size_t which, Replica& replica) {
    const Id* const array = examples_.find(pair_key(holder, static_cast<Id>(which)));
    if (array == nullptr) return {};
    const NodeRef like = replica(*array);
    NodeList by_field;
    for (std::uint32_t field = 0; field != like->fields.size(); ++field)
      by_field.push_back(take({holder, static_cast<std::uint32_t>(which), field}, like));
    return by_field;
  }

  /// Whether any array of `holder` has been given a term.
  [[nodiscard]] bool has_reached(Id holder) const { return holders_.contains(holder); }

  /// The slots that still have terms.
  [[nodiscard]] SmallVector<Entry> remaining() {
    SmallVector<Entry> found = entries_.values();
    found.erase_if([](const Entry& entry) { return entry.terms.empty(); });
    return found;
  }

 private:
  /// Fusion can end a kernel only between arrays, and a kernel takes only so many, so no generate adds more than these.
  static constexpr std::size_t most_terms = 16;

  /// Null if no term is dense.
  static NodeRef sum_of_dense(const SmallVector<Term>& terms, const NodeRef& like) {
    NodeList arrays;
    const auto add_up = [&] {
      arrays = {make_generate(shape_node(like), {}, [&](const Frame& frame) {
        NodeRef total;
        for (const NodeRef& array : arrays) total = sum_of_terms(total, frame.element(array).front());
        return NodeList{total};
      })};
    };
    for (const Term& term : terms) {
      if (term.kind != Term::Kind::dense) continue;
      if (arrays.size() == most_terms) add_up();
      arrays.push_back(term.array);
    }
    if (arrays.empty()) return {};
    // A loop's total must stay the very same array, to be changed in place.
    const auto is_same = [](const NodeRef& a, const NodeRef& b) {
      return a == b || (!b->assertions && without_aliases(a) == without_aliases(b));
    };
    if (arrays.size() != 1 || !std::ranges::equal(shape_of(arrays.front()), shape_of(like), is_same)) add_up();
    return arrays.front();
  }

  static NodeRef with_sparse_terms(NodeRef sum, const SmallVector<Term>& terms) {
    for (const Term& term : terms) sum = term.kind == Term::Kind::dense ? sum : with_sparse_term(sum, term);
    return sum;
  }

  static NodeRef with_sparse_term(const NodeRef& sum, const Term& term) {
    if (term.kind == Term::Kind::colliding) return make_permute(term.array, sum, Fieldwise{Primitive::add});
    if (term.kind == Term::Kind::scattered) return make_vector_permute(term.array, sum, Fieldwise{Primitive::add});
    return make_indexed_update(
        sum, make_map(term.array, [&](NodeList element) {
          element.front() = make_read(sum, {element.begin() + 1, element.end()}).front() + element.front();
          return element;
        }));
  }

  const Differentiand& function_;
  Cotangents* outer_;
  KeyMap<Entry> entries_;
  KeyMap<Id> examples_;  // by holder and array: a node of that array
  KeySet holders_;
  KeySet inherited_;  // the slots whose outer terms have been taken over
};

}  // namespace weft::inline WEFT_ABI::detail
