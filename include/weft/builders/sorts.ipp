// Defines the builders of sorts.hpp.
#pragma once

#include "weft/builders/sorts.hpp"
#include "weft/core/share.hpp"

namespace weft::inline WEFT_ABI::detail {

WEFT_API NodeRef make_sort_key(const NodeRef& a, bool descending) {
  const NodeRef key = make_order_key(is_floating(type_of(a)) ? make_cond(equals(a, 0), constant_like(a, 0), a) : a,
                                     descending, NanPlace::last);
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

/// One iteration of a merge sort, which merges each two neighbouring runs of `width` elements in each row.
///
/// A merge is a path: it says how many of the first so many results come from the left run (Odeh and others, 2012).
/// Searches that each looked at all of both runs would agree on one path only under a strict weak order, and might
/// otherwise lose elements. So the path is found by halving, with each point sought between its two neighbours, down to
/// tiles. A tile is merged in order, and keeps its choices as bits. Whatever `before` says, that is a permutation.
class MergeIteration {
 public:
  MergeIteration(NodeRef runs, NodeList shape, const NodeRef& width, Ordering before)
      : runs_(std::move(runs)),
        shape_(std::move(shape)),
        width_(width),
        tile_(minimum_of(width + width, make_index_constant(32))),
        tile_shift_(make_convert(ScalarType::i64, make_primitive(Primitive::popcount, {tile_ + -1}))),
        before_(before) {}

  [[nodiscard]] NodeRef merged() const {
    const NodeRef tiles = make_generate(make_list(with_last(shape_, (shape_.back() + tile_ + -1) >> tile_shift_)), {},
                                        [&](const Frame& frame) { return merge_tile(frame.indices()); });
    return make_generate(make_list(shape_), {}, [&](const Frame& frame) {
      const NodeList cell = frame.indices();
      const NodeList tile = make_read(tiles, with_last(cell, cell.back() >> tile_shift_), read_repeated);
      const NodeRef own = constant_like(tile[1], 1) << make_convert(ScalarType::u32, cell.back() & (tile_ + -1));
      const NodeRef taken =
          tile[0] + make_convert(ScalarType::i64, make_primitive(Primitive::popcount, {tile[1] & (own + -1)}));
      const NodeRef left = start_of_pair(cell.back());
      const NodeRef from = make_cond(equals(tile[1] & own, 0), width_ + cell.back() - taken, left + taken);
      return at(cell, minimum_of(from, shape_.back() + -1));  // After a fault, the loops of the tiles stop early.
    });
  }

 private:
  [[nodiscard]] NodeRef start_of_pair(const NodeRef& position) const { return position & -(width_ + width_); }

  [[nodiscard]] NodeList at(const NodeList& cell, const NodeRef& position) const {
    return make_read(runs_, with_last(cell, position), read_repeated);
  }

  /// How many elements the left run has given before the tile, and a bit for each result that it gives in the tile.
  [[nodiscard]] NodeList merge_tile(const NodeList& cell) const {
    const NodeRef zero = make_index_constant(0);
    const NodeRef one = make_index_constant(1);
    const NodeRef left = start_of_pair(cell.back() << tile_shift_);
    const NodeRef right = left + width_;
    const NodeRef wanted = (cell.back() << tile_shift_) - left;
    const NodeRef length = minimum_of(width_ + width_, shape_.back() - left);

    // A stretch of the path: its nominal length, the results before it, and the left run's share before and after it.
    const auto halve = [&](const NodeList& stretch) {
      const NodeRef half = stretch[0] >> one;
      const NodeRef middle = minimum_of(stretch[1] + half, length);
      const NodeRef end = minimum_of(stretch[1] + stretch[0], length);
      const NodeRef taken =
          bisect(maximum_of(stretch[2], stretch[3] - (end - middle)),
                 minimum_of(stretch[3], stretch[2] + (middle - stretch[1])), [&](const NodeRef& count) {
                   return ~before_(at(cell, right + middle - count + -1), at(cell, left + count));
                 });
      return make_cond(wanted < middle, NodeList{half, stretch[1], stretch[2], taken},
                       {half, middle, taken, stretch[3]});
    };
    const NodeList stretch = make_loop(
        {width_ + width_, zero, zero, minimum_of(width_, length)},
        [&](const NodeList& part) { return NodeList{tile_ < part[0]}; }, halve);

    const NodeRef left_end = left + stretch[3];
    const NodeRef right_end = right + minimum_of(wanted + tile_, length) - stretch[3];
    // MergeSortView knows this state: the next position in each run, the choices so far, and the bit of the next.
    const auto step = [&](const NodeList& state) {
      const NodeRef goes_right = before_(at(cell, state[1]), at(cell, state[0]));
      return NodeList{make_cond(goes_right, state[0], state[0] + 1),
                      state[1] + make_convert(ScalarType::i64, goes_right),
                      make_cond(goes_right, state[2], state[2] | state[3]), state[3] + state[3]};
    };
    const NodeList last = make_loop(
        {left + stretch[2], right + wanted - stretch[2], make_constant(ScalarType::u32, 0),
         make_constant(ScalarType::u32, 1)},
        [&](const NodeList& state) { return NodeList{(state[0] < left_end) & (state[1] < right_end)}; }, step);
    return {stretch[2], make_cond(last[0] < left_end, last[2] | -last[3], last[2])};
  }

  NodeRef runs_;
  NodeList shape_;
  NodeRef width_, tile_, tile_shift_;
  Ordering before_;
};

WEFT_API NodeRef make_merge_sort(const NodeRef& keys, const NodeRef& payload, Ordering before, Location where) {
  const NodeRef all = with_payload(keys, payload, where);
  const NodeList& shape = shape_of(keys);
  const SmallVector<std::int64_t> unknown(shape.size(), dyn);
  const NodeRef state = make_node({Op::state}, {});
  const NodeRef iteration = make_node({Op::counter, ScalarType::i64}, {state});
  const NodeRef width = make_index_constant(1) << iteration;
  const auto by_keys = [&](NodeList a, NodeList b) {
    a.resize(keys->fields.size());
    b.resize(keys->fields.size());
    return before(a, b);
  };
  const NodeRef next = MergeIteration(make_result(state, 0, all->fields, unknown), shape, width, by_keys).merged();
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
