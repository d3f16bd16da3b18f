// The random loops whose rows or whose iterations are independent, or are nearly so.
#pragma once

#include "arrays.hpp"

/// A function of each row of a matrix, which now and then reads another row.
inline NodeRef ArrayMaker::row_step(const NodeRef& rows, const NodeRef& counter) {
  const NodeRef& width = shape_of(rows).back();
  const Fields fields = rows->fields;
  const auto one = [&](const NodeRef& column) { return make_slice(rows, {{}, {wrapped(column, width)}}, {}); };
  const auto mixed = [&](const NodeList& arrays) {
    return make_map(arrays, {}, [&](const Frame& frame) {
      NodeList leaves = joined(frame.indices(), {counter});
      for (const NodeRef& array : arrays) leaves.append(frame.element(array));
      return scalars(fields, leaves);
    });
  };
  const auto stretched = [&](const NodeRef& vector) { return make_replicate(vector, {{}, width}); };
  const Sample all{rows, {}};
  switch (dice_.below(9)) {
    case 0: return mixed({rows, make_reverse(rows, dice_.one_in(4) ? 0 : 1)});
    case 1: return mixed({rows, stretched(make_fold(rows, seed_for(all, false), operator_for(all), {}))});
    case 2: return mixed({rows, stretched(one(goes_wrong() ? counter : counter + number(dice_, 1)))});
    case 3:
      return make_update(rows, {{}, {goes_wrong() ? counter : wrapped(counter, width)}}, mixed({one(number(dice_, 1))}),
                         {});
    case 4: {
      const NodeRef cut = minimum_of(dice_.one_in(2) ? counter : number(dice_, 1), width);
      const NodeRef left = make_slice(rows, {{}, {number(dice_, 0), cut, number(dice_, 1)}}, {});
      return make_concat(mixed({make_slice(rows, {{}, {cut, width, number(dice_, 1)}}, {})}), left, 1, {});
    }
    case 5: {
      const NodeRef first = make_generate(make_list({}), {}, [&](const Frame&) { return scalars(fields, {}); });
      return make_checked_sweep(rows, dice_.one_in(5) ? 0 : 1, dice_.one_in(2), first,
                                [&](const NodeList& x) { return scalars(fields, x); }, {});
    }
    case 6: return stencil_of(rows, fields, {}, 1);
    case 7: {
      const NodeRef own = make_checked_read(rows, {make_index_constant(0), make_index_constant(0)}, {})[0];
      const NodeRef column = make_cond(constant_like(own, 0) < own, wrapped(counter, width), make_index_constant(0));
      return make_update(rows, {{}, {column}}, mixed({one(counter)}), {});
    }
    default: return mixed({rows});
  }
}

/// Half are a `vmap`, whose rows may each take their own branches and make their own number of iterations.
inline Sample ArrayMaker::row_loop(const Sample& a) {
  const std::int64_t width = dice_.pick({1, 2, 3, 5, 17, 40});
  const std::int64_t height =
      std::min<std::int64_t>(dice_.pick({1, 3, 17, 37, 70}), std::max<std::int64_t>(room_ / width, 2));
  Sample like{make_generate(make_list({number(dice_, height), number(dice_, width)}), {},
                            [](const Frame& frame) { return frame.indices(); }),
              {height, width}};
  like.node = fitted(a, like, a.node->fields);
  const NodeRef count = bound(dice_.pick({1, 2, 3, 5, 18}));
  const auto loop = [&](const NodeRef& first, const NodeRef& rounds, bool by_row) {
    const NodeRef state = make_node({Op::state}, {});
    const NodeRef counter = make_node({Op::counter, ScalarType::i64}, {state});
    const NodeRef now = result_of(state, 0, {first, like.bounds}).node;
    NodeRef next = row_step(now, counter);
    if (dice_.one_in(2)) next = row_step(next, counter);
    if (dice_.one_in(3)) {
      const NodeRef own = make_checked_read(now, {number(dice_, 0), number(dice_, 0)}, {})[0];
      const NodeRef test = by_row || dice_.one_in(3) ? constant_like(own, 0) < own : equals(counter, 1);
      next = result_of(make_branch(test, make_list({next}), make_list({row_step(now, counter)})), 0, like).node;
    }
    return result_of(make_iterate(state, make_list({first}), rounds, make_list({next})), 0, like).node;
  };
  if (depth_ != 0 || dice_.one_in(2)) return {loop(like.node, count, false), like.bounds};
  const NodeRef counts = make_generate(make_list({like.shape()[0]}), {}, [&](const Frame& frame) {
    return NodeList{count - (frame.index(0) & make_index_constant(1))};
  });
  const Batch batch = begin_batch({like.node, counts});
  const NodeRef own = dice_.one_in(2) ? count : make_read(batch.rows.back(), {})[0];
  const NodeRef row = loop(make_replicate(batch.rows.front(), {make_index_constant(1), {}}), own, true);
  return {finish_batch(batch, {make_flatten(row)}, {}).front(), like.bounds};
}

/// Each iteration replaces one slice, with a function of that slice, of a fixed one, of a neighbour or of a fold.
inline NodeRef ArrayMaker::slices_in_turn(const Sample& a, SliceEntries outer) {
  const std::size_t axis = dice_.below(a.rank());
  const NodeRef& extent = a.shape()[axis];
  const NodeRef state = make_node({Op::state}, {});
  const NodeRef counter = make_node({Op::counter, ScalarType::i64}, {state});
  const Sample now = result_of(state, 0, a);
  const NodeRef place = dice_.one_in(3) ? extent + -1 - counter : counter + number(dice_, 1);
  const NodeRef count = minimum_of(extent + (goes_wrong() ? 1 : -1), number(dice_, dice_.pick({2, 9, 40})));
  const auto at = [&](const NodeRef& index) {
    SliceEntries entries = outer;
    entries[axis] = {index};
    return entries;
  };
  NodeRef next = now.node;
  for (std::size_t updates = 1 + dice_.below(2); updates != 0; --updates) {
    if (a.rank() > 1 && outer.all([](const NodeList& entry) { return entry.empty(); }) && dice_.one_in(3)) {
      next = slices_in_turn({next, a.bounds}, at(place));
      continue;
    }
    const NodeRef read = dice_.pick({place, place, place, number(dice_, 0), counter});
    const NodeRef own = make_slice(dice_.one_in(3) ? a.node : next, at(read), {});
    const Sample line = flat(other_);
    const NodeRef end = minimum_of(dice_.one_in(2) ? counter : number(dice_, dice_.pick({3, 50})), line.shape()[0]);
    const NodeRef terms = make_map(make_slice(line.node, {{number(dice_, 0), end, number(dice_, 1)}}, {}),
                                   [&](const NodeList& x) { return scalars(line.node->fields, joined(x, {counter})); });
    const NodeList total = dice_.one_in(2)
                               ? make_read(make_fold(terms, seed_for(line, false), operator_for(line), {}), {})
                               : NodeList{counter};
    const NodeRef values = make_map(own, [&](const NodeList& x) { return scalars(a.node->fields, joined(x, total)); });
    next = make_update(next, at(place), values, {});
  }
  return result_of(make_iterate(state, make_list({a.node}), count, make_list({next})), 0, a).node;
}

inline Sample ArrayMaker::slice_loop(const Sample& a) { return {slices_in_turn(a, SliceEntries(a.rank())), a.bounds}; }
