// Which part of an array each rank holds.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "weft/distribution/layout/boxes.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

struct Layout {
  enum class Kind : std::uint8_t {
    whole,    // Every rank holds all of it. An array of rank 0, and one with no elements, is always whole.
    split,    // The ranks hold consecutive spans of `axis`, in their order. Some may be empty.
    windows,  // The boxes may overlap or leave gaps. A span past the ends of its axis goes on from the other side.
  };

  Kind kind = Kind::whole;
  ArrayExtents extents;
  Boxes boxes;
  std::size_t axis = 0;

  static Layout whole(const ArrayExtents& extents, std::size_t ranks) {
    return {Kind::whole, extents, Boxes(Box::all_of(extents), ranks)};
  }

  /// `cuts` has the start of each rank's span, and then the extent.
  static Layout split(const ArrayExtents& extents, std::size_t axis, const Counts& cuts) {
    SmallVector<Span> spans(cuts.size() - 1);
    for (Rank rank = 0; rank != spans.size(); ++rank) spans[rank] = {cuts[rank], cuts[rank + 1]};
    return split(extents, axis, shared_spans(std::move(spans)));
  }

  static Layout split(const ArrayExtents& extents, std::size_t axis, const Spans& spans) {
    if (spans->size() == 1 || size_of_extents(extents) == 0) return whole(extents, spans->size());
    return {Kind::split, extents, Boxes(Box::all_of(extents), axis, spans), axis};
  }

  static Counts even_cuts(std::int64_t extent, std::size_t ranks) {
    const auto count = static_cast<std::int64_t>(ranks);
    Counts cuts;
    for (std::int64_t k = 0; k <= count; ++k) cuts.push_back(extent / count * k + std::min(k, extent % count));
    return cuts;
  }

  static Counts cuts_after(const Counts& lengths) {
    Counts cuts(lengths.size() + 1);
    for (std::size_t k = 0; k != lengths.size(); ++k) cuts[k + 1] = cuts[k] + lengths[k];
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
    for (Box& box : boxes) {
      if (box.is_empty() && !extents.contains(0)) box.spans.assign(extents.size(), {});
    }
    return windows(extents, Boxes(boxes));
  }

  static Layout windows(const ArrayExtents& extents, Boxes boxes) {
    Layout all = whole(extents, boxes.size());
    return boxes == all.boxes ? all : Layout{Kind::windows, extents, std::move(boxes)};
  }

  [[nodiscard]] std::size_t ranks() const { return boxes.size(); }
  [[nodiscard]] std::int64_t size() const { return size_of_extents(extents); }
  [[nodiscard]] bool is_whole() const { return kind == Kind::whole; }
  [[nodiscard]] bool is_split_on(std::size_t which) const { return kind == Kind::split && axis == which; }

  [[nodiscard]] Counts cuts() const {
    Counts all{0};
    for (Rank rank = 0; rank != ranks(); ++rank) all.push_back(boxes.span(rank, axis).end);
    return all;
  }

  /// How many elements each rank holds.
  [[nodiscard]] Counts sizes() const {
    Counts all(ranks());
    for (Rank rank = 0; rank != ranks(); ++rank) all[rank] = boxes.size_of(rank);
    return all;
  }

  /// For each rank, 1 if it holds anything and else 0.
  [[nodiscard]] Counts holders() const {
    Counts all = sizes();
    for (std::int64_t& size : all) size = size != 0 ? 1 : 0;
    return all;
  }

  /// The same cuts on an axis of another array. That is whole if this one is.
  [[nodiscard]] Layout carried_to(const ArrayExtents& other, std::size_t other_axis) const {
    return is_whole() ? whole(other, ranks()) : split(other, other_axis, boxes.spans());
  }

  /// Whether each rank already holds the box that `wanted` gives it.
  [[nodiscard]] bool covers(const Layout& wanted) const {
    if (boxes == wanted.boxes || (is_whole() && wanted.kind != Kind::windows)) return true;
    for (Rank rank = 0; rank != ranks(); ++rank) {
      for (std::size_t k = 0; k != extents.size(); ++k) {
        if (!boxes.span(rank, k).contains(wanted.boxes.span(rank, k)) && wanted.boxes.size_of(rank) != 0) return false;
      }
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
