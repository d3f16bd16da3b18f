// Passes elements from one block to later ones through zeroed memory. Each 64-bit word holds 32 bits of the element and
// a flag, so one relaxed access moves both, and no fence is needed.
#pragma once

#include <optional>
#include <utility>

#include "weft/schedules/monoid.hpp"

namespace weft::inline WEFT_ABI::detail {

class Mailboxes {
 public:
  /// Given the `count` of boxes, the same word of all of them lies together, so that a warp's accesses coalesce.
  Mailboxes(Builder& b, Pointer words, Value first_word, Fields fields, std::optional<Value> count = {})
      : b_(b),
        words_(words),
        first_(first_word),
        box_step_(count ? 1 : words_for(fields)),
        word_step_(count.value_or(1)),
        fields_(std::move(fields)) {}

  static std::int64_t words_for(const Fields& fields) {
    std::int64_t words = 0;
    for (const ScalarType type : fields) words += pieces(type);
    return words;
  }

  void publish(Value box, const Values& values) const {
    Value at = first_ + box * box_step_;
    for (const Value& value : values) {
      const ScalarType type = b_.type(value);
      const Value bits = b_.convert(ScalarType::u64, b_.reinterpret(unsigned_like(type), value));
      for (std::int64_t piece = 0; piece != pieces(type); ++piece, at = at + word_step_) {
        b_.store(words_, at, (bits >> 32 * piece & 0xffffffff) | std::int64_t{1} << 32, Order::relaxed);
      }
    }
  }

  /// Waits until `box` is published.
  [[nodiscard]] Values await(Value box) const {
    Value at = first_ + box * box_step_;
    Values values;
    for (const ScalarType type : fields_) {
      Value bits = b_.constant(ScalarType::u64, 0);
      for (std::int64_t piece = 0; piece != pieces(type); ++piece, at = at + word_step_)
        bits = bits | (await_word(at) & 0xffffffff) << 32 * piece;
      values.push_back(b_.reinterpret(type, b_.convert(unsigned_like(type), bits)));
    }
    return values;
  }

 private:
  static std::int64_t pieces(ScalarType type) { return size_of(type) == 8 ? 2 : 1; }

  [[nodiscard]] Value await_word(Value at) const {
    const Variable word = b_.variable(b_.constant(ScalarType::u64, 0));
    b_.loop([&] {
      b_.set(word, b_.load(words_, at, Order::relaxed));
      b_.leave_if(b_.get(word) > 0);
      b_.pause();
    });
    return b_.get(word);
  }

  Builder& b_;
  Pointer words_;
  Value first_, box_step_, word_step_;
  Fields fields_;
};

}  // namespace weft::inline WEFT_ABI::detail
