// Builds the arrays that compute each element alone. All of them are one primitive: generate.
#pragma once

#include <span>
#include <utility>

#include "weft/builders/scalars.hpp"
#include "weft/ir/views.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A set of axes, with a bit for each.
using AxisSet = std::uint32_t;

constexpr bool has_axis(AxisSet axes, std::size_t axis) { return (axes >> axis & 1) != 0; }
constexpr AxisSet first_axes(std::size_t count) { return (AxisSet{1} << count) - 1; }

WEFT_API const NodeRef& shape_node(const NodeRef& array);
inline const NodeList& shape_of(const NodeRef& array) { return shape_node(array)->operands; }

/// The shape as users get it: whatever is made from one of these extents fails if the checks of `array` do.
WEFT_API NodeList checked_shape_of(const NodeRef& array);
WEFT_API NodeRef checked_size_of(const NodeRef& array);

WEFT_API NodeRef product_of(const NodeList& extents);

WEFT_API NodeList with_last(NodeList items, NodeRef last);

WEFT_API NodeList without_last(NodeList items);

WEFT_API NodeRef make_source(Fields fields, NodeList shape, std::shared_ptr<const Source> data);

WEFT_API NodeList access(Op op, const NodeRef& array, const NodeList& index, Bits flags, Binder binder);

/// A read at an index that is known to be in range.
WEFT_API NodeList make_read(const NodeRef& array, const NodeList& index, Bits flags = 0);

/// An index as the user gave it, in any integer types.
struct UserIndex {
  NodeList values;  // as i64
  NodeRef inside;
  NodeRef fail;

  UserIndex(const NodeList& given, const NodeList& shape, Location where) {
    FaultKind kind = FaultKind::index;
    for (const NodeRef& value : given) {
      if (type_of(value) == ScalarType::u64 && given.size() == 1) kind = FaultKind::unsigned_index;
      values.push_back(make_convert(ScalarType::i64, value));
      const NodeRef on_axis = is_inside(values.back(), shape[values.size() - 1]);
      inside = inside ? inside & on_axis : on_axis;
    }
    if (!inside) inside = make_bool(true);
    fail = make_fail(kind, where, values, shape);
  }
};

WEFT_API NodeList make_checked_read(const NodeRef& array, const NodeList& given, Location where);

/// The variables of one generate's function.
class Frame {
 public:
  explicit Frame(std::size_t rank) : rank_(rank) {}

  [[nodiscard]] Binder binder() const { return binder_; }
  [[nodiscard]] NodeRef index(std::size_t axis) const {
    return make_node({Op::index, ScalarType::i64, static_cast<std::uint32_t>(axis), 0, {}, index_extension()}, {},
                     binder_);
  }
  [[nodiscard]] NodeList indices() const {
    NodeList all;
    while (all.size() != rank_) all.push_back(index(all.size()));
    return all;
  }
  /// The element of an array of the same shape. One of rank 0 is broadcast.
  [[nodiscard]] NodeList element(const NodeRef& array) const {
    return shape_of(array).size() == rank_ ? access(Op::element, array, {}, 0, binder_) : make_read(array, {});
  }

 private:
  std::size_t rank_;
  Binder binder_ = fresh_binder();
};

using Generator = FunctionRef<NodeList(const Frame&)>;

WEFT_API NodeRef make_generate(const NodeRef& shape, NodeList checks, Generator generator);

WEFT_API NodeRef same_shapes(const NodeList& a, const NodeList& b, Location where);

/// A generate over the common shape of `arrays`, among which those of rank 0 are broadcast.
WEFT_API NodeRef make_map(const NodeList& arrays, Location where, Generator generator);

WEFT_API NodeRef make_map(const NodeRef& array, ScalarFunction function);

WEFT_API NodeRef select_fields(const NodeRef& array, std::size_t first, std::size_t count);

/// `flags` are StoreFlags.
WEFT_API NodeRef make_store(const NodeRef& array, Bits flags = 0);

WEFT_API NodeRef make_reshape(const NodeRef& array, NodeList shape, NodeList checks = {});

WEFT_API NodeRef make_checked_reshape(const NodeRef& array, const NodeList& shape, Location where);

/// `array`, checked to have `items` elements.
WEFT_API NodeRef with_item_count(const NodeRef& array, std::int64_t items, Location where);

inline NodeRef make_flatten(const NodeRef& array) { return make_reshape(array, {product_of(shape_of(array))}); }

/// Axis `k` of the result is axis `order[k]` of `array`.
WEFT_API NodeRef make_transpose(const NodeRef& array, std::span<const std::int64_t> order);

WEFT_API NodeRef make_innermost(const NodeRef& array, std::size_t axis);
/// The inverse of `make_innermost`.
WEFT_API NodeRef move_innermost_to(const NodeRef& array, std::size_t axis);

WEFT_API NodeRef make_reverse(const NodeRef& array, std::size_t axis);

/// One entry for each axis of an array: an index, which drops the axis; a start, an end and a stride; or nothing for
/// the whole axis.
using SliceEntries = SmallVector<NodeList>;

WEFT_API NodeRef make_slice(const NodeRef& array, const SliceEntries& entries, Location where);

/// The extents of a slice, and the checks that it lies within its array.
struct SliceBounds {
  NodeList shape, checks;
  NodeList starts;  // on each axis of the array; null where the slice takes all of it
};

/// Marks a check on which no access relies, so that a kernel may make it in place of the host.
WEFT_API NodeRef make_deferrable(const NodeRef& check);

WEFT_API SliceBounds bounds_of_slice(const NodeRef& array, const SliceEntries& entries, Location where);

/// Where the current cell of a slice lies in its array.
WEFT_API NodeList index_of_slice(const NodeRef& array, const SliceEntries& entries, const NodeList& starts,
                                 const Frame& frame);

/// An array for an update or a permute to start from, of which no element is read before it is set.
WEFT_API NodeRef make_undefined(const NodeRef& shape, const Fields& fields);

WEFT_API NodeList zeros_of(const Fields& fields);

WEFT_API NodeRef make_zeros(NodeList shape, const Fields& fields);

/// One entry a result axis: the extent of a new axis, or null to keep the next axis of `array`.
WEFT_API NodeRef make_replicate(const NodeRef& array, const NodeList& entries);

/// What a stencil sees past the ends of one axis. With Edge::none, that is the element `outside`.
struct AxisBoundary {
  Edge edge;
  NodeList outside = {};
};

using Boundaries = SmallVector<AxisBoundary>;

/// The cell at `offsets` from the current one. One that is past several constant edges has the last axis's constant.
WEFT_API NodeList make_stencil_read(const Frame& frame, const NodeRef& array, const NodeList& shape,
                                    std::span<const std::int64_t> offsets, const Boundaries& boundaries);

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/builders/arrays.ipp"
#include "weft/builders/reshapes.ipp"
#include "weft/builders/slices.ipp"
#endif
