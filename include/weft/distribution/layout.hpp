// Which part of an array each rank holds.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "weft/runtime/device_array.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

using Rank = std::size_t;
using Counts = SmallVector<std::int64_t, 4>;

/// The indices from `begin` up to `end` on one axis.
struct Span {
  std::int64_t begin = 0, end = 0;

  [[nodiscard]] std::int64_t size() const { return std::max<std::int64_t>(end - begin, 0); }
  [[nodiscard]] bool contains(Span other) const { return begin <= other.begin && other.end <= end; }
  [[nodiscard]] Span shifted(std::int64_t distance) const { return {begin + distance, end + distance}; }
  [[nodiscard]] Span within(Span other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  [[nodiscard]] Span hull(Span other) const { return {std::min(begin, other.begin), std::max(end, other.end)}; }
  bool operator==(const Span&) const = default;
};

inline std::int64_t size_of_extents(const ArrayExtents& extents) {
  std::int64_t size = 1;
  if (extents.contains(0)) return 0;
  for (const std::int64_t extent : extents) size *= extent;
  return size;
}

inline std::int64_t floor_quotient(std::int64_t a, std::int64_t positive) {
  return a / positive - (a % positive < 0 ? 1 : 0);
}
inline std::int64_t ceiling_quotient(std::int64_t a, std::int64_t positive) { return -floor_quotient(-a, positive); }

/// A span on each axis. A rank stores its box as a row-major array of its own.
struct Box {
  SmallVector<Span, 3> spans;

  static Box all_of(const ArrayExtents& extents) {
    Box box;
    for (const std::int64_t extent : extents) box.spans.push_back({0, extent});
    return box;
  }

  [[nodiscard]] ArrayExtents extents() const {
    ArrayExtents all;
    for (const Span span : spans) all.push_back(span.size());
    return all;
  }
  [[nodiscard]] std::int64_t size() const { return size_of_extents(extents()); }
  [[nodiscard]] bool is_empty() const {
    return spans.any([](Span span) { return span.size() == 0; });
  }

  [[nodiscard]] Box with(std::size_t axis, Span span) const {
    Box box = *this;
    box.spans[axis] = span;
    return box;
  }

  [[nodiscard]] Box within(const Box& other) const {
    Box box = *this;
    for (std::size_t axis = 0; axis != spans.size(); ++axis) box.spans[axis] = spans[axis].within(other.spans[axis]);
    return box;
  }

  [[nodiscard]] Box hull(const Box& other) const {
    if (is_empty() || other.is_empty()) return is_empty() ? other : *this;
    Box box = *this;
    for (std::size_t axis = 0; axis != spans.size(); ++axis) box.spans[axis] = spans[axis].hull(other.spans[axis]);
    return box;
  }

  [[nodiscard]] bool contains(const Box& other) const { return other.is_empty() || other.within(*this) == other; }

  /// Where the first element of `part` is stored, counted from this box's own first.
  [[nodiscard]] std::int64_t position_of(const Box& part) const {
    std::int64_t position = 0;
    for (std::size_t axis = 0; axis != spans.size(); ++axis)
      position = position * spans[axis].size() + part.spans[axis].begin - spans[axis].begin;
    return position;
  }

  /// Whether the elements of `part` follow one another where this box is stored.
  [[nodiscard]] bool has_run(const Box& part) const {
    std::size_t axis = 0;
    while (axis != spans.size() && part.spans[axis].size() == 1) ++axis;
    for (++axis; axis < spans.size(); ++axis) {
      if (part.spans[axis] != spans[axis]) return false;
    }
    return true;
  }

  bool operator==(const Box&) const = default;
};

struct Layout {
  enum class Kind : std::uint8_t {
    whole,    // Every rank holds all of it. An array of rank 0, and one with no elements, is always whole.
    split,    // The ranks hold consecutive spans of `axis`, in their order. Some may be empty.
    windows,  // The boxes may overlap or leave gaps. A span past the ends of its axis goes on from the other side.
  };

  Kind kind = Kind::whole;
  ArrayExtents extents;
  SmallVector<Box> boxes;  // by rank
  std::size_t axis = 0;

  static Layout whole(const ArrayExtents& extents, std::size_t ranks) {
    return {Kind::whole, extents, SmallVector<Box>(ranks, Box::all_of(extents))};
  }

  /// `cuts` has the start of each rank's span, and then the extent.
  static Layout split(const ArrayExtents& extents, std::size_t axis, const Counts& cuts) {
    Layout layout = whole(extents, cuts.size() - 1);
    if (layout.ranks() == 1 || layout.size() == 0) return layout;
    for (Rank rank = 0; rank != layout.ranks(); ++rank) layout.boxes[rank].spans[axis] = {cuts[rank], cuts[rank + 1]};
    layout.kind = Kind::split;
    layout.axis = axis;
    return layout;
  }

  static Counts even_cuts(std::int64_t extent, std::size_t ranks) {
    const auto count = static_cast<std::int64_t>(ranks);
    Counts cuts;
    for (std::int64_t k = 0; k <= count; ++k) cuts.push_back(extent / count * k + std::min(k, extent % count));
    return cuts;
  }

  static Counts cuts_after(const Counts& lengths) {
    Counts cuts{0};
    for (const std::int64_t length : lengths) cuts.push_back(cuts.back() + length);
    return cuts;
  }

  static Layout even(const ArrayExtents& extents, std::size_t axis, std::size_t ranks) {
    return split(extents, axis, even_cuts(extents[axis], ranks));
  }

  /// An array that is as long on `axis` as the ranks' `lengths` together.
  static Layout joined(ArrayExtents extents, std::size_t axis, const Counts& lengths) {
    const Counts cuts = cuts_after(lengths);
    extents[axis] = cuts.back();
    return split(extents, axis, cuts);
  }

  static Layout vector_of(const Counts& lengths) { return joined({0}, 0, lengths); }

  /// A vector that one rank holds.
  static Layout held_by(Rank holder, std::int64_t length, std::size_t ranks) {
    Counts lengths(ranks);
    lengths[holder] = length;
    return vector_of(lengths);
  }

  static Layout windows(const ArrayExtents& extents, SmallVector<Box> boxes) {
    const Box all = Box::all_of(extents);
    if (boxes.all([&](const Box& box) { return box == all; })) return whole(extents, boxes.size());
    for (Box& box : boxes) {
      if (box.is_empty()) box.spans.assign(extents.size(), {});
    }
    return {Kind::windows, extents, std::move(boxes)};
  }

  [[nodiscard]] std::size_t ranks() const { return boxes.size(); }
  [[nodiscard]] std::int64_t size() const { return size_of_extents(extents); }
  [[nodiscard]] bool is_whole() const { return kind == Kind::whole; }
  [[nodiscard]] bool is_split_on(std::size_t which) const { return kind == Kind::split && axis == which; }

  [[nodiscard]] Counts cuts() const {
    Counts all{0};
    for (const Box& box : boxes) all.push_back(box.spans[axis].end);
    return all;
  }

  /// How many elements each rank holds.
  [[nodiscard]] Counts sizes() const {
    Counts all;
    for (const Box& box : boxes) all.push_back(box.size());
    return all;
  }

  /// For each rank, 1 if it holds anything and else 0.
  [[nodiscard]] Counts holders() const {
    Counts all;
    for (const Box& box : boxes) all.push_back(box.is_empty() ? 0 : 1);
    return all;
  }

  /// The same cuts on an axis of another array. That is whole if this one is.
  [[nodiscard]] Layout carried_to(const ArrayExtents& other, std::size_t other_axis) const {
    return is_whole() ? whole(other, ranks()) : split(other, other_axis, cuts());
  }

  /// Whether each rank already holds the box that `wanted` gives it.
  [[nodiscard]] bool covers(const Layout& wanted) const {
    for (Rank rank = 0; rank != ranks(); ++rank) {
      if (!boxes[rank].contains(wanted.boxes[rank])) return false;
    }
    return true;
  }

  [[nodiscard]] bool wraps() const { return !whole(extents, ranks()).covers(*this); }
};

/// The first axis that is longer than 1, or the last.
inline std::size_t first_long_axis(const ArrayExtents& extents) {
  std::size_t axis = 0;
  while (axis + 1 < extents.size() && extents[axis] == 1) ++axis;
  return axis;
}

}  // namespace weft::inline WEFT_ABI::detail::distribution
