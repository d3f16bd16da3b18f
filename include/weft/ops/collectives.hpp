// Builds the collectives that combine elements, and the control flow between arrays.
#pragma once

#include <functional>
#include <utility>

#include "weft/ir/build_arrays.hpp"

namespace weft::inline WEFT_ABI::detail {

/// An associative operator on elements. Each collective calls it once.
using Combiner = std::function<NodeList(const NodeList&, const NodeList&)>;

inline Combiner fieldwise(Primitive primitive) {
  return [primitive](const NodeList& a, const NodeList& b) {
    NodeList result;
    for (std::size_t k = 0; k != a.size(); ++k) result.push_back(make_primitive(primitive, {a[k], b[k]}));
    return result;
  };
}

/// What `combiner` gives for two elements of `fields` that are variables of `binder`.
inline NodeList trace_combiner(const Combiner& combiner, const Fields& fields, Binder binder) {
  NodeList left;
  NodeList right;
  for (NodeList* side : {&left, &right}) {
    for (const ScalarType type : fields)
      side->push_back(
          make_node({Op::operand, type, static_cast<std::uint32_t>(left.size() + right.size())}, {}, binder));
  }
  return combiner(left, right);
}

/// A node of the form: shape, checks, input, operator, `rest`. A null `combiner` gives an empty operator.
inline NodeRef make_combining(Operation operation, NodeList shape, NodeList checks, const NodeRef& input,
                              const Combiner& combiner, const NodeList& rest) {
  const Binder binder = fresh_binder();
  const NodeRef combine = make_list(combiner ? trace_combiner(combiner, operation.fields, binder) : NodeList{});
  return make_node(std::move(operation),
                   joined({make_list(std::move(shape)), make_list(std::move(checks)), input, combine}, rest), binder);
}

/// An empty `seed` is none.
inline NodeRef make_fold(const NodeRef& array, const NodeList& seed, const Combiner& combiner, Location where,
                         Bits flags = 0) {
  const NodeList& shape = shape_of(array);
  const NodeList outer = without_last(shape);
  NodeList checks;
  if (seed.empty()) {
    checks.push_back(requirement(~equals(shape.back(), 0) | equals(product_of(outer), 0),
                                 make_fail(FaultKind::empty_reduction, where, shape)));
  }
  return make_combining({Op::fold, {}, 0, flags, array->fields}, outer, std::move(checks), array, combiner,
                        {make_list(seed)});
}

inline NodeRef make_matmul(const NodeRef& left, const NodeRef& right, Location where) {
  const NodeList& m_k = shape_of(left);
  const NodeList& k_n = shape_of(right);
  const NodeRef a = make_store(left);
  const NodeRef b = make_store(right);
  const NodeRef fits = requirement(equals(m_k[1], k_n[0]), make_fail(FaultKind::product_shapes, where, m_k, k_n));
  const NodeRef terms = make_generate(make_list({m_k[0], k_n[1], m_k[1]}), {fits}, [&](const Frame& frame) {
    return NodeList{make_read(a, {frame.index(0), frame.index(2)}, read_repeated)[0] *
                    make_read(b, {frame.index(2), frame.index(1)}, read_repeated)[0]};
  });
  return make_combining({Op::fold, {}, 0, combine_product, a->fields}, {m_k[0], k_n[1]}, {}, terms,
                        fieldwise(Primitive::add), {make_list({make_convert(a->fields[0], make_bool(false))}), a, b});
}

/// The position of the first least, or greatest, element on the innermost axis.
inline NodeRef make_arg_extreme(const NodeRef& array, bool greatest, Location where) {
  const NodeRef keyed = make_generate(shape_node(array), {}, [&](const Frame& frame) {
    return NodeList{make_order_key(frame.element(array)[0], greatest), frame.indices().back()};
  });
  const auto earlier = [](const NodeList& a, const NodeList& b) {
    return make_cond(lexicographic(Primitive::less, b, a), b, a);
  };
  return select_fields(make_fold(keyed, {}, earlier, where, combine_commutes), 1, 1);
}

/// `array` with `seed` put before, or after, each row.
inline NodeRef seeded_rows(const NodeRef& array, const NodeList& seed, bool after) {
  const NodeRef& length = shape_of(array).back();
  return make_generate(make_list(with_last(shape_of(array), length + 1)), {}, [&](const Frame& frame) {
    const NodeList index = frame.indices();
    const NodeRef& column = index.back();
    return make_cond(after ? equals(column, length) : equals(column, 0), seed,
                     make_read(array, after ? index : with_last(index, column + -1), read_guarded));
  });
}

inline NodeRef make_scan(const NodeRef& array, const NodeList& seed, const Combiner& combiner, bool from_right) {
  const NodeList& shape = shape_of(array);
  if (shape.size() == 1) {
    return make_combining({Op::scan, {}, 0, from_right ? combine_from_right : Bits{0}, array->fields},
                          {seed.empty() ? shape[0] : shape[0] + 1}, {}, array, combiner, {make_list(seed)});
  }
  if (!seed.empty()) return make_scan(seeded_rows(array, seed, from_right), {}, combiner, from_right);
  // All rows as one vector, whose elements carry a flag at which the scan starts again.
  const NodeRef flagged = make_generate(shape_node(array), {}, [&](const Frame& frame) {
    return joined(frame.element(array),
                  {equals(frame.indices().back(), from_right ? shape.back() + -1 : make_index_constant(0))});
  });
  const auto restarting = [&](const NodeList& a, const NodeList& b) {
    const NodeList& later = from_right ? a : b;
    return joined(make_cond(later.back(), without_last(later), combiner(without_last(a), without_last(b))),
                  {a.back() | b.back()});
  };
  return make_reshape(
      select_fields(make_scan(make_flatten(flagged), {}, restarting, from_right), 0, array->fields.size()), shape);
}

/// The two parts of a seeded scan: all but the total, and the total.
inline std::pair<NodeRef, NodeRef> split_total(const NodeRef& scanned, const NodeList& shape, bool from_right) {
  const auto view = [&](const NodeList& extents, const ScalarFunction& index) {
    return make_generate(make_list(extents), {},
                         [&](const Frame& frame) { return make_read(scanned, index(frame.indices())); });
  };
  return {view(shape, [&](const NodeList& index) { return from_right ? with_last(index, index.back() + 1) : index; }),
          view(without_last(shape), [&](const NodeList& index) {
            return joined(index, {from_right ? make_index_constant(0) : shape.back()});
          })};
}

/// The row-major position that `target` names in `shape`. If its first value is a bool, false there gives -1.
inline NodeRef target_position(NodeList target, const NodeList& shape, Location where) {
  NodeRef keep;
  if (!target.empty() && type_of(target[0]) == ScalarType::boolean) {
    keep = target[0];
    target.erase(target.begin());
  }
  const UserIndex index(target, shape, where);
  NodeRef position = shape.empty() ? make_index_constant(0) : index.values[0];
  for (std::size_t axis = 1; axis < shape.size(); ++axis) position = position * shape[axis] + index.values[axis];
  position = make_cond(index.inside, position, make_convert(ScalarType::i64, index.fail) + -1);
  return keep ? make_cond(keep, position, make_index_constant(-1)) : position;
}

/// Array `which` of a bundle or a state. Extents other than `dyn` in `known` are put into the text.
inline NodeRef make_result(const NodeRef& bundle, std::size_t which, Fields fields,
                           std::span<const std::int64_t> known) {
  const auto attribute = static_cast<std::uint32_t>(which);
  NodeList shape;
  for (const std::int64_t extent : known) {
    shape.push_back(extent != dyn ? make_index_constant(extent)
                                  : make_node({Op::extent, ScalarType::i64, attribute, shape.size()}, {bundle}));
  }
  return make_node({Op::result, {}, attribute, 0, std::move(fields)},
                   {make_list(std::move(shape)), make_list({}), bundle});
}

/// The elements of a vector whose last field is true, without that field.
inline NodeRef make_filter(const NodeRef& flagged) {
  return make_result(make_node({Op::filter}, {flagged}), 0, Fields(flagged->fields.begin(), flagged->fields.end() - 1),
                     all_dynamic<1>);
}

/// Whether the current element of a vector differs from the one before it.
inline NodeRef starts_run(const Frame& frame, const NodeRef& array) {
  const NodeList before =
      make_stencil_read(frame, array, shape_of(array), std::array{std::int64_t{-1}}, Edge::clamp, {});
  return equals(frame.index(0), 0) | ~all_equal(before, frame.element(array));
}

inline NodeRef make_unique(const NodeRef& array) {
  return make_filter(make_generate(shape_node(array), {}, [&](const Frame& frame) {
    return joined(frame.element(array), {starts_run(frame, array)});
  }));
}

}  // namespace weft::inline WEFT_ABI::detail
