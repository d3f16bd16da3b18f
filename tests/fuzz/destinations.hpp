// Sends the results of a random program to the caller's memory, in random layouts.
#pragma once

#include <deque>
#include <stdexcept>

#include "outcomes.hpp"
#include "weft/engine/host_view.hpp"

/// Memory for one result, as structs that may have gaps between them. It starts at any address that suits those.
class RandomDestination {
 public:
  RandomDestination(const Fields& fields, const ArrayExtents& extents, Dice& dice) : layout_{0, fields} {
    std::size_t alignment = 1;
    for (const ScalarType type : fields) {
      const auto bytes = static_cast<std::size_t>(size_of(type));
      layout_.bytes = layout_.offsets.push_back((layout_.bytes + bytes - 1) / bytes * bytes) + bytes;
      alignment = std::max(alignment, bytes);
    }
    layout_.bytes = (layout_.bytes + alignment - 1) / alignment * alignment;
    layout_.word = word_for(layout_, alignment);

    const bool may_have_gaps = !extents.empty() && checked_size(extents) != 0;
    const Spacing spacing = may_have_gaps
                                ? dice.pick({Spacing::dense, Spacing::dense, Spacing::pitched, Spacing::scattered})
                                : Spacing::dense;
    strides_.resize(extents.size());
    auto bytes = static_cast<std::int64_t>(layout_.bytes);
    for (std::size_t axis = extents.size(); axis-- > 0; bytes *= extents[axis]) {
      const bool has_gap = spacing == Spacing::scattered || (spacing == Spacing::pitched && axis + 1 != extents.size());
      strides_[axis] = bytes += has_gap ? static_cast<std::int64_t>(alignment * dice.below(3)) : 0;
    }
    const std::size_t first = margin + alignment * dice.below(16);
    memory_.assign(first + static_cast<std::size_t>(bytes) + margin, untouched);
    view = {&layout_, memory_.data() + first, extents, spacing, spacing == Spacing::dense ? ArrayExtents() : strides_};
  }

  RandomDestination(const RandomDestination&) = delete;
  RandomDestination& operator=(const RandomDestination&) = delete;

  /// Adds the result's words, and throws if any other byte has been written.
  void take_words(std::vector<Bits>& words) {
    words.insert(words.end(), view.extents.begin(), view.extents.end());
    const std::int64_t count = checked_size(view.extents);
    for (std::size_t field = 0; field != layout_.fields.size(); ++field) {
      for (std::int64_t k = 0; k != count; ++k)
        words.push_back(comparable_word(layout_.fields[field], element(k) + layout_.offsets[field], 0));
    }
    for (std::int64_t k = 0; k != count; ++k) std::fill_n(element(k), layout_.bytes, untouched);
    if (std::ranges::count(memory_, untouched) != std::ssize(memory_))
      throw std::runtime_error("a run has written beside the elements of a destination");
  }

  HostView view = {};

 private:
  static constexpr std::size_t margin = 256;
  static constexpr std::byte untouched{0xA5};

  [[nodiscard]] std::byte* element(std::int64_t position) const {
    std::byte* at = view.data;
    for (std::size_t axis = strides_.size(); axis-- > 0; position /= view.extents[axis])
      at += position % view.extents[axis] * strides_[axis];
    return at;
  }

  ElementLayout layout_;
  ArrayExtents strides_;
  std::vector<std::byte> memory_;
};

/// `like` are the same results from another run, which give the destinations their extents.
inline RunOutcome delivered_outcome(const weft::Device& device, const NodeList& roots, const ArrayRefs& like,
                                    Dice dice) {
  std::deque<RandomDestination> destinations;
  HostViews views;
  for (const ArrayRef& array : like)
    views.push_back(destinations.emplace_back(array->types, array->extents, dice).view);
  RunOutcome got{{}, fault_of([&] { launch_into(place_of(device), {}, roots, views); })};
  for (RandomDestination& destination : destinations) destination.take_words(got.words);
  return got;
}
