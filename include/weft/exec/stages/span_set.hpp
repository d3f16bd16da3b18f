// Sets of integers as sorted half-open spans: the bytes of a block of memory, or the units of a launch.
#pragma once

#include <algorithm>
#include <cstdint>

#include "weft/core/small_vector.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Span {
  std::int64_t begin = 0, end = 0;

  [[nodiscard]] bool empty() const { return begin >= end; }
  [[nodiscard]] std::int64_t size() const { return empty() ? 0 : end - begin; }
  [[nodiscard]] Span within(const Span& other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  [[nodiscard]] Span hull(const Span& other) const {
    return empty() ? other : other.empty() ? *this : Span{std::min(begin, other.begin), std::max(end, other.end)};
  }
};

class SpanSet {
 public:
  [[nodiscard]] const Span* begin() const { return spans_.begin(); }
  [[nodiscard]] const Span* end() const { return spans_.end(); }
  [[nodiscard]] bool empty() const { return spans_.empty(); }
  [[nodiscard]] Span hull() const { return empty() ? Span() : Span{spans_.front().begin, spans_.back().end}; }

  [[nodiscard]] std::int64_t size() const {
    std::int64_t total = 0;
    for (const Span& span : spans_) total += span.size();
    return total;
  }

  [[gnu::noinline]] void add(Span added) {
    if (added.empty()) return;
    std::size_t place = 0;
    while (place != spans_.size() && spans_[place].end < added.begin) ++place;
    for (; place != spans_.size() && spans_[place].begin <= added.end; spans_.erase(place))
      added = added.hull(spans_[place]);
    spans_.insert(place, added);
  }

  [[gnu::noinline]] void remove(const Span& removed) {
    for (std::size_t place = spans_.size(); place-- > 0;) {
      const Span old = spans_[place];
      if (old.within(removed).empty()) continue;
      spans_.erase(place);
      if (removed.end < old.end) spans_.insert(place, {removed.end, old.end});
      if (old.begin < removed.begin) spans_.insert(place, {old.begin, removed.begin});
    }
  }

  void add(const SpanSet& others) {
    for (const Span& span : others) add(span);
  }
  void remove(const SpanSet& others) {
    for (const Span& span : others) remove(span);
  }

  [[nodiscard, gnu::noinline]] SpanSet within(const SpanSet& others) const {
    SpanSet common;
    for (const Span& own : spans_) {
      for (const Span& other : others) common.add(own.within(other));
    }
    return common;
  }

  static SpanSet of(const Span& span) {
    SpanSet set;
    set.add(span);
    return set;
  }

 private:
  SmallVector<Span, 3> spans_;
};

}  // namespace weft::inline WEFT_ABI::detail
