// The cotangent of each field of each array, as terms that are added up only when the array's turn comes.
//
// A term for a few elements changes the sum of the others in place. So a round of a loop that reads one row of a
// matrix costs that row in reverse too.
#pragma once

#include "weft/derivatives/arrays.hpp"
#include "weft/ops/updates.hpp"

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

  explicit Cotangents(const Differentiand& function) : function_(function) {}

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
    const ScalarType type = like->fields[slot.field];
    NodeRef sum = terms.front().array;
    // A loop's total must stay the very same array, to be changed in place.
    const auto is_dense = [](const Term& term) { return term.kind == Term::Kind::dense; };
    if (!is_dense(terms.front()) || shape_node(sum) != shape_node(like) ||
        std::count_if(terms.begin(), terms.end(), is_dense) > 1) {
      sum = make_generate(shape_node(like), {}, [&](const Frame& frame) {
        NodeRef total;
        for (const Term& term : terms)
          total = is_dense(term) ? sum_of_terms(total, frame.element(term.array).front()) : total;
        return NodeList{or_zero(total, type)};
      });
    }
    for (const Term& term : terms) sum = is_dense(term) ? sum : with_sparse_term(sum, term);
    return sum;
  }

  /// The same for each field of the array `which` of `holder`. It is empty if none has terms.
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
  KeyMap<Entry> entries_;
  KeyMap<Id> examples_;  // by holder and array: a node of that array
  KeySet holders_;
};

}  // namespace weft::inline WEFT_ABI::detail
