// Defines the builders of sorts.hpp.
#pragma once

#include "weft/core/share.hpp"
#include "weft/ops/sorts.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeRef make_sort_key(const NodeRef& a, bool descending) {
  const NodeRef key =
      make_order_key(is_floating(type_of(a)) ? make_cond(equals(a, 0), constant_like(a, 0), a) : a, descending);
  const NodeRef bits = make_convert(unsigned_like(key->type), key);
  return is_signed(key->type) ? bits ^ make_constant(bits->type, highest_of(key->type) + 1) : bits;
}

WEFT_API NodeRef with_payload(const NodeRef& keys, const NodeRef& payload, Location where) {
  if (!payload) return keys;
  return make_map({keys, payload}, where,
                  [&](const Frame& frame) { return joined(frame.element(keys), frame.element(payload)); });
}

/// Sorts `elements` by their field `field`, one byte after another from the least significant. `keys` is stored, and
/// has the same values, in any order, as its field `key_field`; one histogram of them counts all their bytes.
inline NodeRef sort_by_field(NodeRef elements, std::size_t field, const NodeRef& keys, std::size_t key_field,
                             bool descending) {
  const NodeRef& size = shape_of(keys)[0];
  const int bytes = size_of(keys->fields[key_field]);
  const auto digit = [&](const NodeRef& value, const NodeRef& byte) {
    const NodeRef key = make_sort_key(value, descending);
    return make_convert(ScalarType::u8, key >> make_convert(key->type, byte * make_index_constant(8)));
  };
  const NodeRef counts = make_count_digits(
      make_map(keys, [&](const NodeList& key) { return NodeList{make_sort_key(key[key_field], descending)}; }));
  const NodeRef before = make_scan(counts, {make_index_constant(0)}, Fieldwise{Primitive::add}, false);
  for (int pass = 0; pass != bytes; ++pass) {
    const NodeRef byte = make_host_value(ScalarType::i64, to_bits(pass));  // so that the passes share a kernel
    const NodeRef starts = make_generate(make_list({make_index_constant(digit_count)}), {}, [&](const Frame& frame) {
      return NodeList{make_read(before, {byte * make_index_constant(digit_count) + frame.index(0)})[0] - byte * size};
    });
    const NodeRef digits =
        make_map(elements, [&](const NodeList& element) { return joined(element, {digit(element[field], byte)}); });
    elements = make_radix_partition(digits, starts, shape_node(keys));
  }
  return elements;
}

WEFT_API NodeRef make_radix_sort(const NodeRef& given, const NodeRef& payload, bool descending, Location where) {
  // The histogram and the passes must see the very same keys, however those are computed.
  const NodeRef keys = make_store(given);
  NodeRef elements = with_payload(keys, payload, where);
  const auto origin = share<const Source>(new SortOrigin(keys.get(), elements.get(), descending));
  const auto with_origin = [&](const NodeRef& last) {
    return make_node(*last.get(), last->operands, last->operands.back()->function, origin);
  };
  if (bytes_of(elements->fields) <= max_moved_bytes) {
    for (std::size_t field = keys->fields.size(); field-- > 0;)
      elements = sort_by_field(elements, field, keys, field, descending);
    return with_origin(elements);
  }
  NodeRef order = make_generate(shape_node(keys), {}, [](const Frame& frame) { return NodeList{frame.index(0)}; });
  for (std::size_t field = keys->fields.size(); field-- > 0;) {
    const NodeRef keyed = make_map(order, [&](const NodeList& position) {
      return NodeList{make_read(keys, position)[field], position[0]};
    });
    order = select_fields(sort_by_field(keyed, 0, keys, field, descending), 1, 1);
  }
  return with_origin(make_map(order, [&](const NodeList& position) { return make_read(elements, position); }));
}

/// Sorts all rows as one vector, by their row before their keys.
inline NodeRef sort_long_rows(const NodeRef& keys, const NodeRef& payload, bool descending, Location where) {
  const NodeList& shape = shape_of(keys);
  const NodeRef rows = product_of(without_last(shape));
  const Bits known_rows = fixed_value(*rows.get()).value_or(~Bits{0});
  const ScalarType row_type = known_rows <= 1U << 8    ? ScalarType::u8
                              : known_rows <= 1U << 16 ? ScalarType::u16
                                                       : ScalarType::u32;
  const NodeRef fits = requirement((rows <= make_index_constant(std::int64_t{1} << 32)) | equals(shape.back(), 0),
                                   make_fail(FaultKind::too_many_rows, where, {rows}));
  const NodeRef all = with_payload(keys, payload, where);
  const NodeRef matrix = make_reshape(all, {rows, shape.back()});
  const NodeRef tagged = make_flatten(make_generate(shape_node(matrix), {fits}, [&](const Frame& frame) {
    return joined({make_convert(row_type, descending ? ~frame.index(0) : frame.index(0))}, frame.element(matrix));
  }));
  const std::size_t key_fields = 1 + keys->fields.size();
  const NodeRef sorted = make_radix_sort(
      select_fields(tagged, 0, key_fields),
      payload ? select_fields(tagged, key_fields, payload->fields.size()) : NodeRef(), descending, where);
  return make_reshape(select_fields(sorted, 1, all->fields.size()), shape);
}

/// The fields of a key are joined in one word, and the elements are gathered where the row is sorted.
inline NodeRef sort_short_rows(const NodeRef& given, const NodeRef& payload, bool descending, Location where) {
  // The order and the gather must see the very same keys, however those are computed.
  const NodeRef keys = make_store(given);
  const ScalarType type =
      integer_type(static_cast<int>(std::bit_ceil(static_cast<unsigned>(bytes_of(keys->fields)))), false);
  const NodeRef order = make_order_rows(make_map(keys, [&](const NodeList& key) {
    NodeRef word;
    for (const NodeRef& field : key) {
      const NodeRef bits = make_convert(type, make_sort_key(field, descending));
      word = word ? word << constant_like(word, 8 * size_of(type_of(field))) | bits : bits;
    }
    return NodeList{word};
  }));
  const NodeRef elements = with_payload(keys, payload, where);
  return make_generate(shape_node(keys), {}, [&](const Frame& frame) {
    return make_read(elements, with_last(frame.indices(), frame.element(order).front()));
  });
}

WEFT_API NodeRef make_row_sort(const NodeRef& keys, const NodeRef& payload, bool descending, Location where) {
  const NodeList& shape = shape_of(keys);
  if (shape.size() == 1) return make_radix_sort(keys, payload, descending, where);
  const int bytes = bytes_of(keys->fields);
  const NodeRef is_short = shape.back() <= make_index_constant(longest_ordered_row(bytes));
  const std::optional<Bits> known = bytes > 8 ? 0 : fixed_value(*is_short.get());
  if (known) return (*known != 0 ? sort_short_rows : sort_long_rows)(keys, payload, descending, where);
  const NodeRef on_chip = sort_short_rows(keys, payload, descending, where);
  const NodeRef either =
      make_branch(is_short, make_list({on_chip}), make_list({sort_long_rows(keys, payload, descending, where)}));
  return make_reshape(make_result(either, 0, on_chip->fields, SmallVector<std::int64_t>(shape.size(), dyn)), shape);
}

WEFT_API NodeRef make_columns(const NodeRef& array) {
  return make_generate(shape_node(array), {}, [](const Frame& frame) { return NodeList{frame.indices().back()}; });
}

/// One round of a merge sort: merges each two neighbouring runs of `width` elements in each row.
///
/// A result is found by bisecting for how many of those before it come from the left run (the merge path of Odeh and
/// others, 2012). The whole search is made once a tile, and leaves the tile's elements a short one. Whatever `before`
/// says, no read leaves the array.
inline NodeRef merge_runs(const NodeRef& runs, const NodeList& shape, const NodeRef& width, Ordering before) {
  const NodeRef& size = shape.back();
  const NodeRef tile = make_index_constant(16);
  struct Pair {
    NodeRef left, right, end, done;  // where the runs start and end, and how many results come before this one
    [[nodiscard]] NodeRef fewest() const { return maximum_of(done - (end - right), make_index_constant(0)); }
    [[nodiscard]] NodeRef most() const { return minimum_of(done, right - left); }
  };
  const auto pair_at = [&](const NodeRef& position) {
    const NodeRef left = position & -(width + width);
    return Pair{left, minimum_of(left + width, size), minimum_of(left + width + width, size), position - left};
  };
  NodeList cell;  // of the generate that is being built
  const auto at = [&](const NodeRef& position) { return make_read(runs, with_last(cell, position), read_repeated); };
  const auto taken_from_left = [&](const Pair& pair, const NodeRef& low, const NodeRef& high) {
    return bisect(low, high, [&](const NodeRef& taken) {
      return ~before(at(pair.right + pair.done - taken + -1), at(pair.left + taken));
    });
  };

  const NodeRef cuts =
      make_generate(make_list(with_last(shape, (size + tile + -1) / tile)), {}, [&](const Frame& frame) {
        cell = frame.indices();
        const Pair pair = pair_at(cell.back() * tile);
        return NodeList{taken_from_left(pair, pair.fewest(), pair.most())};
      });
  return make_generate(make_list(shape), {}, [&](const Frame& frame) {
    cell = frame.indices();
    const Pair pair = pair_at(cell.back());
    const NodeRef cut = make_read(cuts, with_last(cell, cell.back() / tile), read_repeated)[0];
    const NodeRef taken = taken_from_left(pair, maximum_of(pair.fewest(), cut),
                                          minimum_of(pair.most(), cut + (cell.back() & (tile + -1))));
    const NodeRef left = pair.left + taken;
    const NodeRef right = pair.right + pair.done - taken;
    const NodeList a = at(minimum_of(left, size + -1));
    const NodeList b = at(minimum_of(right, size + -1));
    return make_cond(make_cond((left < pair.right) & (right < pair.end), before(b, a), pair.right <= left), b, a);
  });
}

WEFT_API NodeRef make_merge_sort(const NodeRef& keys, const NodeRef& payload, Ordering before, Location where) {
  const NodeRef all = with_payload(keys, payload, where);
  const NodeList& shape = shape_of(keys);
  const SmallVector<std::int64_t> unknown(shape.size(), dyn);
  const NodeRef state = make_node({Op::state}, {});
  const NodeRef round = make_node({Op::counter, ScalarType::i64}, {state});
  const NodeRef width = make_index_constant(1) << round;
  const NodeRef next =
      merge_runs(make_result(state, 0, all->fields, unknown), shape, width, [&](NodeList a, NodeList b) {
        a.resize(keys->fields.size());
        b.resize(keys->fields.size());
        return before(a, b);
      });
  const NodeRef repeat =
      make_repeat(state, make_list({all}), width < shape.back(), make_list({next}), repeat_is_merge_sort);
  return make_reshape(make_result(repeat, 0, all->fields, unknown), shape);
}

WEFT_API NodeRef make_search(const NodeRef& sorted, const NodeRef& values, Ordering before, bool after_equals) {
  return make_map(values, [&](const NodeList& value) {
    return NodeList{bisect(make_index_constant(0), shape_of(sorted)[0], [&](const NodeRef& position) {
      const NodeList element = make_read(sorted, {position}, read_repeated);
      return after_equals ? ~before(value, element) : before(element, value);
    })};
  });
}

}  // namespace weft::inline WEFT_ABI::detail
