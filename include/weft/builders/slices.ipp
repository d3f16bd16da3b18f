// Defines the builders of arrays.hpp that concern slices.
#pragma once

#include "weft/builders/arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// `end - begin` as a scalar that reads no array, where their terms that do read arrays cancel, as in `range(p, p +
/// 3)`.
class HostDifference {
 public:
  /// Null if they do not cancel. If their arithmetic wraps, the result is not the true difference.
  static NodeRef between(const NodeRef& begin, const NodeRef& end) {
    HostDifference sum;
    sum.add(end, make_index_constant(1), Sign::plus, max_depth);
    sum.add(begin, make_index_constant(1), Sign::minus, max_depth);
    return sum.open_terms_.empty() ? sum.total_ : NodeRef();
  }

 private:
  static constexpr int max_depth = 8;

  enum class Sign : std::uint8_t { plus, minus };

  struct Term {
    NodeRef value, factor;
    Sign sign;
  };

  static bool are_equal(const NodeRef& a, const NodeRef& b, int depth) {
    if (a == b) return true;
    if (a->op == Op::alias || b->op == Op::alias)
      return are_equal(a->op == Op::alias ? a->operands.front() : a, b->op == Op::alias ? b->operands.front() : b,
                       depth);
    // Two reads of one element differ in the sites of their faults.
    if (a->op == Op::fail) return b->op == Op::fail;
    if (a->type != b->type) return false;
    if (const std::optional<Bits> fixed = fixed_value(*a.get())) return fixed == fixed_value(*b.get());
    bool equal = depth != 0 && is_scalar(a->op) && !has_identity(a->op) && a->op == b->op &&
                 a->attribute == b->attribute && a->bits == b->bits && a->operands.size() == b->operands.size();
    for (std::size_t k = 0; equal && k != a->operands.size(); ++k)
      equal = are_equal(a->operands[k], b->operands[k], depth - 1);
    return equal;
  }

  /// Arithmetic in a narrow or unsigned 32-bit type may wrap on its way to a position that is right.
  static bool is_wide(const NodeRef& value) {
    return value->type == ScalarType::i32 || value->type == ScalarType::i64 || value->type == ScalarType::u64;
  }

  void add(const NodeRef& value, const NodeRef& factor, Sign sign, int depth) {
    const Sign other = sign == Sign::plus ? Sign::minus : Sign::plus;
    if (!value->leads_to_array) {
      const NodeRef term = make_convert(ScalarType::i64, value) * factor;
      total_ = sign == Sign::plus ? total_ + term : total_ - term;
      return;
    }
    if (depth != 0 && is_wide(value) && !value->operands.empty()) {
      const NodeRef& first = value->operands.front();
      const NodeRef& last = value->operands.back();
      if (value->op == Op::alias || (value->op == Op::convert && is_wide(first)))
        return add(first, factor, sign, depth - 1);
      if (value->is(Primitive::add) || value->is(Primitive::subtract)) {
        add(first, factor, sign, depth - 1);
        return add(last, factor, value->is(Primitive::add) ? sign : other, depth - 1);
      }
      if (value->is(Primitive::multiply) && first->leads_to_array != last->leads_to_array) {
        const NodeRef scale = make_convert(ScalarType::i64, first->leads_to_array ? last : first);
        return add(first->leads_to_array ? first : last, factor * scale, sign, depth - 1);
      }
    }
    const Term* const opposite = open_terms_.find_if([&](const Term& term) {
      return term.sign == other && are_equal(term.value, value, max_depth) && are_equal(term.factor, factor, max_depth);
    });
    if (opposite != nullptr) return open_terms_.erase(static_cast<std::size_t>(opposite - open_terms_.begin()));
    open_terms_.push_back({value, factor, sign});
  }

  NodeRef total_ = make_index_constant(0);
  SmallVector<Term> open_terms_;
};

inline NodeRef range_fits(const NodeList& range, const NodeRef& extent) {
  return ~is_negative(range[0]) & (range[0] <= range[1]) & (range[1] <= extent) & (make_index_constant(0) < range[2]);
}

inline NodeRef count_of_range(const NodeRef& length, const NodeRef& step) {
  return make_cond(equals(length, 0), length, (length + -1) / step + 1);
}

// An entry at a place that is read from an array, but of a length that is not, is a *window*. It starts at 0 unless it
// fits, and the host checks that it would fit there. So no access relies on the check of its place, which is
// deferrable.
WEFT_API SliceBounds bounds_of_slice(const NodeRef& array, const SliceEntries& entries, Location where) {
  SliceBounds bounds;
  const NodeRef zero = make_index_constant(0);
  for (std::size_t axis = 0; axis != entries.size(); ++axis) {
    const NodeList& entry = entries[axis];
    const NodeRef& extent = shape_of(array)[axis];
    if (entry.empty()) {
      bounds.shape.push_back(extent);
      bounds.starts.push_back({});
      continue;
    }
    const bool is_range = entry.size() != 1;
    NodeRef fits = is_range ? range_fits(entry, extent) : is_inside(entry[0], extent);
    const NodeRef fail = make_fail(is_range ? FaultKind::bad_range : FaultKind::index, where, entry, {extent});
    NodeRef length;
    if (entry[0]->leads_to_array && !is_range) length = make_index_constant(1);
    if (entry[0]->leads_to_array && is_range && !entry[2]->leads_to_array)
      length = HostDifference::between(entry[0], entry[1]);
    if (!length) {
      bounds.starts.push_back(entry[0]);
      is_range ? bounds.shape.push_back(checked(fits, count_of_range(entry[1] - entry[0], entry[2]), fail))
               : bounds.checks.push_back(requirement(fits, fail));
      continue;
    }
    if (is_range) fits = fits & equals(entry[1] - entry[0], length);
    bounds.starts.push_back(make_cond(fits, entry[0], zero));
    bounds.checks.push_back(make_deferrable(requirement(fits, fail)));
    const NodeList at_zero{zero, length, is_range ? entry[2] : length};
    const NodeRef no_room = make_fail(FaultKind::no_room, where, {length, at_zero[2]}, {extent});
    is_range ? bounds.shape.push_back(checked(range_fits(at_zero, extent), count_of_range(length, entry[2]), no_room))
             : bounds.checks.push_back(requirement(zero < extent, no_room));
  }
  return bounds;
}

/// A short step that is known becomes part of the kernel, and so does a start within it. Slices that interleave are
/// then seen to, and their loads can be whole vectors that are shuffled.
inline NodeRef position_in_range(const NodeRef& start, const NodeRef& step, const NodeRef& count) {
  constexpr Bits longest_step = 4;
  const Bits stride = fixed_value(*step.get()).value_or(0);
  if (stride == 1) return start + count;
  if (stride == 0 || stride > longest_step) return start + count * step;
  const Bits phase = fixed_value(*start.get()).value_or(stride);
  return (phase < stride ? make_constant(ScalarType::i64, phase) : start) +
         count * make_constant(ScalarType::i64, stride);
}

WEFT_API NodeList index_of_slice(const NodeRef& array, const SliceEntries& entries, const NodeList& starts,
                                 const Frame& frame) {
  NodeList index;
  std::size_t kept = 0;
  for (const NodeList& entry : entries) {
    const NodeRef& start = starts[index.size()];
    const NodeRef own = entry.size() == 1 ? make_index_constant(0) : frame.index(kept++);
    const NodeRef placed = entry.empty() ? own : entry.size() == 1 ? start : position_in_range(start, entry[2], own);
    // After a fault a loop stops early, and then gives another value than the one that passed the check. The results
    // are discarded, but an update or a derivative must still store within its array.
    index.push_back(placed->follows_loop ? make_cond(is_inside(placed, shape_of(array)[index.size()]), placed, own)
                                         : placed);
  }
  return index;
}

WEFT_API NodeRef make_slice(const NodeRef& array, const SliceEntries& entries, Location where) {
  SliceBounds bounds = bounds_of_slice(array, entries, where);
  return make_generate(make_list(std::move(bounds.shape)), std::move(bounds.checks), [&](const Frame& frame) {
    return make_read(array, index_of_slice(array, entries, bounds.starts, frame));
  });
}

}  // namespace weft::inline WEFT_ABI::detail
