// The random operations that broadcast, work along any axis, or contract.
#pragma once

#include "arrays.hpp"
#include "weft/builders/fourier.hpp"

/// One field of small whole numbers, whose sums of products are exact in any order.
inline NodeRef small_numbers(const NodeRef& array, ScalarType type) {
  return make_map(array, [&](const NodeList& x) {
    // In the adjoint of a matrix product, a zero does not absorb NaN.
    if (const NodeRef real = make_convert(type, x[0]); makes_real_functions && type == ScalarType::f64)
      return NodeList{make_cond(is_finite(real), real, constant_like(real, 0))};
    const NodeRef whole = make_convert(ScalarType::i32, x[0]);
    return NodeList{make_convert(type, (whole & constant_like(whole, 3)) + -1)};
  });
}

inline Sample ArrayMaker::along_axis(const Sample& a) {
  const std::size_t axis = dice_.below(a.rank());
  const NodeRef& extent = a.shape()[axis];
  const NodeRef rows = make_innermost(a.node, axis);
  switch (dice_.below(7)) {
    case 0: return {make_roll(a.node, scalars({ScalarType::i64}, {})[0], axis), a.bounds};
    case 1: {
      const Edge edge = dice_.pick({Edge::none, Edge::clamp, Edge::mirror, Edge::wrap});
      const NodeRef before = minimum_of(bound(goes_wrong() ? -1 : dice_.between(0, 5)), extent + extent);
      const NodeRef after = minimum_of(bound(dice_.between(0, 5)), extent + extent);
      return with_axis(a, make_pad(a.node, before, after, {edge, zeros_of(a.node->fields)}, axis, {}), axis,
                       a.bounds[axis] + 10);
    }
    case 2: {
      const NodeRef picks = make_generate(make_list({extent}), {}, [&](const Frame& frame) {
        const NodeRef any = scalars({ScalarType::i64}, {frame.index(0)})[0];
        return NodeList{goes_wrong() ? any : wrapped(any, extent)};
      });
      return {make_take(a.node, picks, axis, {}), a.bounds};
    }
    case 3: {
      const NodeRef keys = small_numbers(rows, ScalarType::i8);
      const bool descending = dice_.one_in(2);
      const NodeRef sorted = a.size() <= 300 && dice_.one_in(2)
                                 ? make_merge_sort(keys, rows, NaturalOrder{descending}, {})
                                 : make_row_sort(keys, rows, descending, {});
      return {move_innermost_to(select_fields(sorted, 1, a.node->fields.size()), axis), a.bounds};
    }
    case 4: {
      const NodeRef count = minimum_of(bound(dice_.between(0, 6)), goes_wrong() ? extent + 1 : extent);
      return {move_innermost_to(
                  make_top_k(small_numbers(rows, makes_real_functions ? ScalarType::f64 : ScalarType::f16), count, {}),
                  axis),
              a.bounds};
    }
    case 5: {
      const AxisSet axes = (static_cast<AxisSet>(dice_.bits()) & first_axes(a.rank())) | AxisSet{1} << axis;
      const NodeRef numbers = small_numbers(a.node, ScalarType::i32);
      const NodeRef totals = make_fold_of_axes(numbers, axes, zeros_of(numbers->fields), Fieldwise{Primitive::add}, {});
      const NodeRef spread = make_stretched({add_unit_axes(totals, axes), axes}, a.shape(), {});
      return {with_payload(spread, a.node, {}), a.bounds};
    }
    default: {
      // There and back gives whole numbers again, which rounding makes exact.
      const NodeRef one = make_index_constant(1);
      const NodeRef longer = make_pad(small_numbers(a.node, ScalarType::f64), one, one,
                                      {Edge::none, zeros_of({ScalarType::f64})}, axis, {});
      if (a.bounds[axis] > 70) return a;
      const NodeRef& points = shape_of(longer)[axis];
      const NodeRef back = make_fourier(make_fourier(longer, FourierKind::from_real, points, axis, {}),
                                        FourierKind::to_real, points, axis, {});
      return with_axis(a,
                       make_map(back,
                                [](const NodeList& x) {
                                  return NodeList{make_convert(ScalarType::i32, make_primitive(Primitive::rint, x))};
                                }),
                       axis, a.bounds[axis] + 2);
    }
  }
}

/// Each axis of `a` is at random a batch's, the left operand's own, or summed. The right operand has a new one.
inline Sample ArrayMaker::product(const Sample& a) {
  if (a.rank() > 4) return map(a);
  const ScalarType type =
      makes_real_functions
          ? ScalarType::f64
          : dice_.pick({ScalarType::i32, ScalarType::i64, ScalarType::f32, ScalarType::f32, ScalarType::f64});
  const std::int64_t columns = dice_.pick<std::int64_t>({0, 1, 3, 9, 17, 40});
  if (a.size() * columns > 64 * room_) return map(a);
  const std::string left = std::string("abcd").substr(0, a.rank());
  std::string right = "n";
  std::string output = "n";
  NodeList shape{number(dice_, columns)};
  std::vector<std::int64_t> right_bounds{columns};
  std::vector<std::int64_t> bounds{columns};
  for (std::size_t axis = 0; axis != a.rank(); ++axis) {
    const std::size_t role = dice_.below(5);
    if (const std::size_t place = dice_.below(right.size() + 1); role < 3) {
      right.insert(place, 1, left[axis]);
      shape.insert(place, a.shape()[axis]);
      right_bounds.insert(right_bounds.begin() + static_cast<std::ptrdiff_t>(place), a.bounds[axis]);
    }
    if (const std::size_t place = dice_.below(output.size() + 1); role >= 2) {
      output.insert(place, 1, left[axis]);
      bounds.insert(bounds.begin() + static_cast<std::ptrdiff_t>(place), a.bounds[axis]);
    }
  }
  const auto operand = [&](const NodeRef& array) {
    const NodeRef numbers = small_numbers(array, type);
    return dice_.one_in(2) ? make_store(numbers) : numbers;
  };
  const NodeRef x = operand(a.node);
  const NodeRef y = operand(
      fitted(other_, {make_zeros(shape, {type}), right_bounds}, {makes_real_functions ? type : ScalarType::i32}));
  // A library may give either zero for a sum of nothing but -0.
  const auto without_signed_zero = [&](const NodeRef& array) {
    return make_map(array, [](const NodeList& sum) { return NodeList{sum[0] + 0}; });
  };
  const std::size_t spelling = dice_.below(4);
  if (spelling == 0 && right.size() > 1) {
    // With no columns it is a product with a vector, which is a fold until a `vmap` gives it some.
    const std::size_t column = right.find('n');
    const NodeRef vector = make_fold_of_axes(y, AxisSet{1} << column, zeros_of({type}), Fieldwise{Primitive::max}, {});
    bounds.erase(bounds.begin() + static_cast<std::ptrdiff_t>(output.find('n')));
    output.erase(output.find('n'), 1);
    return {without_signed_zero(make_einsum(left + "," + right.erase(column, 1), output, {x, vector}, {})), bounds};
  }
  if (spelling < 2) {
    return {without_signed_zero(make_einsum(left + "," + right, output, {x, y}, {})), bounds};
  }

  const std::string all = left + "n";
  const NodeRef terms =
      make_generate(make_list(joined(a.shape(), {shape[right.find('n')]})), {}, [&](const Frame& frame) {
        NodeList index;
        for (const char label : right) index.push_back(frame.index(all.find(label)));
        return NodeList{make_read(x, without_last(frame.indices()))[0] * make_read(y, index)[0]};
      });
  AxisSet summed = 0;
  bounds.clear();
  for (std::size_t axis = 0; axis != all.size(); ++axis) {
    summed |= AxisSet{output.find(all[axis]) == std::string::npos} << axis;
    if (!has_axis(summed, axis)) bounds.push_back(axis == a.rank() ? columns : a.bounds[axis]);
  }
  const NodeRef found = summed != 0 && !unrolls_vmaps ? as_contraction(terms, summed) : NodeRef();
  return {without_signed_zero(
              found ? found : make_fold_of_axes(terms, summed, zeros_of({type}), Fieldwise{Primitive::add}, {})),
          bounds};
}
