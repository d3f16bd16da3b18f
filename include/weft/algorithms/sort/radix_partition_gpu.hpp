// One pass of a radix sort, in one launch: the Onesweep of Adinets and Merrill (2022).
//
// Each warp ranks its part of the tile by digit, with ballots. One thread for each digit adds up the warps, publishes
// the tile's count, and looks back through earlier tiles until it meets one that has published a whole prefix. The
// elements are put in order in shared memory, so that those of one digit leave for consecutive addresses.
#pragma once

#include "weft/schedules/emitter.hpp"
#include "weft/schedules/gpu/warp.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class RadixPartition {
 public:
  struct Config {
    int items_per_thread;
  };

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    // An element's digit counts among its bytes. With more than this, a thread would need over 64 registers.
    const int items = std::clamp(tunings.sort_items * 6 / traits.element_bytes(), 1, tunings.sort_items);
    launch.blocks = ceil_div(sizes.columns, digit_count * items);
    launch.zeroed = 1 + launch.blocks * digit_count;
    return {items};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& config) {
    return RadixPartition(traits, findings, config).emit();
  }

 private:
  static constexpr int warps = digit_count / warp_size;
  /// A published word is a count, under a flag that says what it counts.
  static constexpr std::int64_t of_tile = std::int64_t{1} << 61, of_prefix = std::int64_t{1} << 62;

  RadixPartition(const NestTraits& traits, const Findings& findings, const Config& config)
      : k_(traits, findings, digit_count),
        b_(k_.b),
        items_(config.items_per_thread),
        words_(k_.zeroed(ScalarType::u64)),
        counts_(b_.array(Space::shared, ScalarType::i32, warps * digit_count)),
        thread_(b_.special(Special::thread)) {}

  Kernel emit() {
    for (int warp = 0; warp != warps; ++warp) b_.store(counts_, thread_ + warp * digit_count, 0);
    const Value tile = take_ticket(b_, words_);
    const Value start = tile * (digit_count * items_);
    const Value size = b_.convert(ScalarType::i32, min(k_.columns - start, digit_count * items_));
    const auto offset = [&](int item) { return warp_of(b_) * (warp_size * items_) + lane_of(b_) + item * warp_size; };
    // What stands past the end has the last digit. It is ranked after everything real, and is never copied out.
    SmallVector<Variables> held;
    Fields fields = k_.traits.element_fields();
    fields.back() = ScalarType::i32;
    while (std::cmp_less(held.size(), items_)) held.push_back({b_, zeros(b_, fields)});
    const auto read = [&](bool is_whole) {
      for (int item = 0; item != items_; ++item) {
        const Value column = is_whole ? b_.index(offset(0)) + item * warp_size : b_.index(min(offset(item), size - 1));
        Values element = k_.element({0, start + column});
        element.back() = b_.select(is_whole ? b_.truth(true) : offset(item) < size,
                                   b_.convert(ScalarType::i32, element.back()), digit_count - 1);
        held[static_cast<std::size_t>(item)].set(element);
      }
    };
    const Value is_whole = same(size, digit_count * items_);
    b_.when(
        is_whole, [&] { read(true); }, [&] { read(false); });
    // An element's digit and its rank share a register.
    SmallVector<Values> elements;
    for (const Variables& element : held) {
      Value& digit = elements.push_back(element.get()).back();
      digit = rank_in_warp(digit) << 8 | digit;
    }
    b_.barrier();

    // From here to the next barrier, each thread serves the digit of its own number.
    Values before_warp{b_.typed(0, ScalarType::i32)};
    for (int warp = 0; warp != warps; ++warp)
      before_warp.push_back(before_warp.back() + b_.load(counts_, thread_ + warp * digit_count));
    const Value count = before_warp.back();
    publish(tile, b_.index(count) | of_tile);
    const Monoid adding = counting(b_, ScalarType::i32);
    const Value first = scan_block(adding, adding.one({count})).values[0] - count;
    for (int warp = 0; warp != warps; ++warp)
      b_.store(counts_, thread_ + warp * digit_count, first + before_warp[static_cast<std::size_t>(warp)]);
    b_.barrier();

    const Table ordered(b_, Space::shared, k_.traits.element_fields(), digit_count * items_);
    for (Values& element : elements) {
      const Value ranked = std::exchange(element.back(), b_.convert(ScalarType::u8, element.back()));
      ordered.store(b_.load(counts_, counter_of(ranked & (digit_count - 1))) + (ranked >> 8), element);
    }
    const Pointer shifts = b_.array(Space::shared, ScalarType::i64, digit_count);
    const Value before = look_back(tile);
    publish(tile, (before + b_.index(count)) | of_prefix);
    b_.store(shifts, thread_, k_.bounds(b_.index(thread_)).first + before - b_.index(first));
    b_.barrier();

    const auto send = [&](Value first, int item) {
      const Partial element = unflattened(ordered.load(first + item * digit_count));
      k_.outputs.store(b_.load(shifts, element.any) + b_.index(first) + item * digit_count, element.values);
    };
    b_.when(
        is_whole,
        [&] {
          for (int item = 0; item != items_; ++item) send(thread_, item);
        },
        [&] { b_.for_range(thread_, size, digit_count, [&](Value n) { send(n, 0); }); });
    return b_.finish();
  }

  [[nodiscard]] Value counter_of(Value digit) const {
    return warp_of(b_) * digit_count + b_.convert(ScalarType::i32, digit);
  }

  /// How many elements with this digit the warp has met before.
  Value rank_in_warp(Value digit) {
    const Value peers = b_.match_byte(b_.convert(ScalarType::u32, digit));
    const Value earlier =
        b_.apply(Primitive::popcount, {peers & ((1 << b_.convert(ScalarType::u32, lane_of(b_))) - 1)});
    const Value met = b_.load(counts_, counter_of(digit));
    sync_warp(b_);
    b_.when(same(earlier, 0),
            [&] { b_.store(counts_, counter_of(digit), met + b_.apply(Primitive::popcount, {peers})); });
    sync_warp(b_);
    return met + earlier;
  }

  [[nodiscard]] Value word_of(Value tile) const { return tile * digit_count + b_.index(thread_) + 1; }
  void publish(Value tile, Value word) {
    b_.store(words_, word_of(tile), b_.convert(ScalarType::u64, word), Order::relaxed);
  }

  /// How many elements with this thread's digit the earlier tiles have.
  Value look_back(Value tile) {
    const Variables state(b_, {tile, b_.index(0)});
    b_.loop([&] {
      const Values now = state.get();
      b_.leave_if(same(now[0], 0));
      const Value word = b_.index(b_.load(words_, word_of(now[0] - 1), Order::relaxed));
      b_.when(
          same(word, 0), [&] { b_.pause(); },
          [&] {
            state.set({b_.select(word >= of_prefix, 0, now[0] - 1), now[1] + (word & (of_tile - 1))});
          });
    });
    return state.get()[1];
  }

  Emitter k_;
  Builder& b_;
  int items_;
  Pointer words_, counts_;
  Value thread_;
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
