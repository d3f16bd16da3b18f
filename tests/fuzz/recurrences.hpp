// The random operations that replace slices, move elements piece by piece, recur along an axis, or take rows.
#pragma once

#include "arrays.hpp"

/// A slice with these numbers of elements and these strides, which starts anywhere that it fits.
inline SliceEntries ArrayMaker::random_slice(const Sample& a, const NodeList& counts, const NodeList& steps) {
  SliceEntries entries;
  for (std::size_t axis = 0; axis != a.rank(); ++axis) {
    const NodeRef span = maximum_of((counts[axis] + -1) * steps[axis] + 1, make_index_constant(0));
    const NodeRef wanted =
        dice_.one_in(6) ? scalars({ScalarType::i64}, {})[0] : bound(dice_.pick<std::int64_t>({0, 0, 1, 2, 99'999}));
    const NodeRef begin = minimum_of(maximum_of(wanted, make_index_constant(0)), a.shape()[axis] - span);
    entries.push_back({begin, begin + span, steps[axis]});
  }
  return entries;
}

/// The new elements are mostly computed from other slices of the same array, which may overlap them in any way.
inline Sample ArrayMaker::update(const Sample& a) {
  NodeList counts;
  NodeList steps;
  for (const NodeRef& extent : a.shape()) {
    const NodeRef most = extent / steps.push_back(number(dice_, dice_.pick({1, 1, 1, 2, 3})));
    counts.push_back(dice_.one_in(3)   ? minimum_of(most, number(dice_, 1))
                     : dice_.one_in(2) ? most / number(dice_, 2)
                                       : maximum_of(most - bound(dice_.between(0, 2)), make_index_constant(0)));
  }
  NodeRef result = a.node;
  for (std::size_t round = 1 + dice_.below(2); round != 0; --round) {
    SliceEntries target = random_slice(a, counts, steps);
    const NodeRef own =
        make_slice(dice_.one_in(4) ? a.node : result, dice_.one_in(2) ? target : random_slice(a, counts, steps), {});
    const NodeRef other = make_slice(dice_.one_in(4) ? a.node : result, random_slice(a, counts, steps), {});
    const NodeRef values =
        dice_.one_in(6) ? make_generate(make_list({}), {}, [&](const Frame&) { return scalars(a.node->fields, {}); })
                        : make_map({own, other}, {}, [&](const Frame& frame) {
                            return scalars(a.node->fields, joined(frame.element(own), frame.element(other)));
                          });
    if (goes_wrong()) {
      target.front()[1] = target.front()[1] + 3;
      if (dice_.one_in(2)) target.front()[0] = target.front()[0] + 3;
    }
    result = make_update(result, target, values, {});
  }
  return {result, a.bounds};
}

/// Reads at indices that are linear in pieces: shifted and wrapped, clamped, halved, or joined from many parts.
inline Sample ArrayMaker::shift(const Sample& a) {
  const std::size_t axis = dice_.one_in(3) ? dice_.below(a.rank()) : a.rank() - 1;
  const NodeRef& extent = a.shape()[axis];
  if (dice_.one_in(4)) {
    NodeRef joined_parts = a.node;
    const std::int64_t parts = dice_.between(2, 12);
    for (std::int64_t part = 0; part != parts; ++part) {
      SliceEntries entries(a.rank());
      entries[axis] = {make_index_constant(0), extent / number(dice_, dice_.between(4, 9)), make_index_constant(1)};
      const NodeRef piece = make_slice(a.node, entries, {});
      joined_parts =
          dice_.one_in(4) ? make_concat(piece, joined_parts, axis, {}) : make_concat(joined_parts, piece, axis, {});
    }
    return with_axis(a, joined_parts, axis, a.bounds[axis] + parts * (a.bounds[axis] / 4));
  }
  const auto small = [&](std::int64_t low, std::int64_t high) { return number(dice_, dice_.between(low, high)); };
  const auto tap = [&](const Frame& frame) {
    NodeList index = frame.indices();
    NodeRef& at = index[axis];
    at = at * number(dice_, dice_.pick({1, 1, 1, 2, -1})) + small(-3, 3);
    if (dice_.one_in(3))
      at = make_division(static_cast<Division>(dice_.below(4)), at, number(dice_, dice_.pick({1, 2, 2, 3, 4, 19, -2})),
                         {});
    if (dice_.one_in(6)) at = dice_.one_in(2) ? at >> small(0, 2) : at - (at & small(0, 3));
    const NodeRef moved = at;
    switch (dice_.below(3)) {
      case 0: at = make_division(Division::floor_remainder, at, extent, {}); break;
      case 1: at = minimum_of(maximum_of(at, small(0, 0)), extent - small(1, 1)); break;
      default:
        return make_cond(goes_wrong() ? at < extent : ~is_negative(at) & (at < extent),
                         make_checked_read(a.node, index, {}), frame.element(a.node));
    }
    return joined(make_checked_read(a.node, index, {}), {moved});
  };
  return {make_generate(shape_node(a.node), {},
                        [&](const Frame& frame) {
                          const NodeList first = tap(frame);
                          return joined({first.front()}, scalars({random_type(dice_)}, joined(first, tap(frame))));
                        }),
          a.bounds};
}

inline Sample ArrayMaker::sweep(const Sample& a) {
  const std::size_t axis = dice_.below(a.rank());
  const Fields state = random_fields();
  NodeList lines = a.shape();
  lines.erase(axis);
  const NodeRef first = make_generate(make_list(dice_.one_in(2) ? lines : NodeList{}), {},
                                      [&](const Frame& frame) { return scalars(state, frame.indices()); });
  const auto step = [&](const NodeList& operands) { return scalars(state, operands); };
  return {make_checked_sweep(a.node, axis, dice_.one_in(2), first, step, {}), a.bounds};
}

inline Sample ArrayMaker::unfold(const Sample& a) {
  const NodeRef state = make_node({Op::state}, {});
  const Sample now = result_of(state, 0, a);
  const NodeRef next = nested(now).node;
  Sample output = dice_.one_in(2) ? now : fold_rows(now);
  const std::int64_t rounds = dice_.between(0, 3);
  const NodeRef loop = make_unfold(state, {a.node}, bound(rounds), {next}, {output.node}, {});
  output.bounds.insert(output.bounds.begin(), rounds);
  return result_of(loop, 1, output);
}

/// The function may read its row wherever it reads another array: in operators, seeds, extents and tests.
inline Sample ArrayMaker::vmap(const Sample& a) {
  if (depth_ >= 2 || a.rank() > 3) return map(a);
  const std::int64_t count = dice_.pick({0, 1, 2, 3, 3});
  const NodeRef rows = make_generate(make_list(joined({number(dice_, count)}, a.shape())), {}, [&](const Frame& frame) {
    const NodeList index = frame.indices();
    const NodeList element = make_read(a.node, {index.begin() + 1, index.end()});
    return make_cond(equals(index.front(), 0), element, scalars(a.node->fields, joined(element, {index.front()})));
  });
  const std::uint64_t seed = dice_.bits();
  const auto function = [&](const NodeRef& given) {
    Dice dice(seed);
    const Sample row{given, a.bounds};
    Sample result = dice.one_in(8) ? other_ : row;
    for (std::size_t step = 1 + dice.below(3); step != 0; --step)
      result = ArrayMaker(dice.bits(), room_, faults_, depth_ + 1).apply(result, dice.one_in(3) ? other_ : row);
    return result;
  };
  // With no rows this is all there is, and extents that depend on a row may differ between spellings.
  const bool unrolls = std::exchange(unrolls_vmaps, false);
  const Batch batch = begin_batch({rows});
  Sample result = function(batch.rows.front());
  unrolls_vmaps = unrolls;
  result.node = finish_batch(batch, {result.node}, {}).front();
  for (std::int64_t row = 0; unrolls_vmaps && row != count; ++row) {
    SliceEntries entries(a.rank() + 1);
    entries.front() = {make_index_constant(row)};
    const NodeRef one = make_replicate(function(make_slice(rows, entries, {})).node,
                                       joined({make_index_constant(1)}, NodeList(result.rank())));
    result.node = row == 0 ? one : make_concat(result.node, one, 0, {});
  }
  if (unrolls_vmaps) {
    // A `vmap` checks its argument even if its function ignores the rows.
    const NodeRef loop = result.node;
    result.node = make_generate(shape_node(loop), {validity_of(rows), validity_of(loop)},
                                [&](const Frame& frame) { return frame.element(loop); });
  }
  result.bounds.insert(result.bounds.begin(), count);
  return result;
}
