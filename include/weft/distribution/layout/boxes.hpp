// Rectangular parts of an array, and one of them for each rank.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "weft/core/share.hpp"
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

using Spans = std::shared_ptr<const SmallVector<Span>>;

inline Spans shared_spans(SmallVector<Span> spans) {
  return share<const SmallVector<Span>>(new SmallVector<Span>(std::move(spans)));
}

/// A box for each rank. Every rank reasons about all ranks in every operation, so arrays that are cut alike share one
/// table of spans, and to copy or to compare them takes no longer in a large job than in a small one.
class Boxes {
 public:
  Boxes() = default;
  /// The same box for all.
  Boxes(Box common, std::size_t ranks) : common_(std::move(common)), ranks_(ranks) {}
  /// Boxes that differ on one axis only.
  Boxes(const Box& common, std::size_t axis, Spans spans)
      : common_(common.with(axis, {})), ranks_(spans->size()), first_axis_(axis), axes_(1), table_(std::move(spans)) {}

  explicit Boxes(const SmallVector<Box>& each) : ranks_(each.size()), axes_(each.front().spans.size()) {
    common_.spans.resize(axes_);
    SmallVector<Span> table;
    for (const Box& box : each) table.append(box.spans.data(), axes_);
    table_ = shared_spans(std::move(table));
  }

  [[nodiscard]] std::size_t size() const { return ranks_; }

  [[nodiscard]] Span span(Rank rank, std::size_t axis) const {
    return axis - first_axis_ < axes_ ? (*table_)[rank * axes_ + axis - first_axis_] : common_.spans[axis];
  }

  Box operator[](Rank rank) const {
    Box box = common_;
    for (std::size_t axis = first_axis_; axis != first_axis_ + axes_; ++axis) box.spans[axis] = span(rank, axis);
    return box;
  }

  /// How many elements a rank's box has.
  [[nodiscard]] std::int64_t size_of(Rank rank) const {
    std::uint64_t size = 1;  // It may wrap before an extent of 0.
    for (std::size_t axis = 0; axis != common_.spans.size(); ++axis) size *= to_bits(span(rank, axis).size());
    return static_cast<std::int64_t>(size);
  }

  /// Of boxes that differ on one axis only.
  [[nodiscard]] const Spans& spans() const { return table_; }

  bool operator==(const Boxes& other) const {
    if (ranks_ != other.ranks_ || common_.spans.size() != other.common_.spans.size()) return false;
    if (table_ == other.table_ && first_axis_ == other.first_axis_) return common_ == other.common_;
    for (Rank rank = 0; rank != ranks_; ++rank) {
      for (std::size_t axis = 0; axis != common_.spans.size(); ++axis) {
        if (span(rank, axis) != other.span(rank, axis)) return false;
      }
    }
    return true;
  }

 private:
  Box common_;
  std::size_t ranks_ = 0;
  std::size_t first_axis_ = 0, axes_ = 0;  // on which they differ
  Spans table_;                            // by rank, and then by axis
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
