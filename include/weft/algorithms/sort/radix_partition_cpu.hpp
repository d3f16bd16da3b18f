// One pass of a radix sort. A task counts the digits of its tile, and puts the tile in order in cache. It learns from
// the task before where each digit goes on, and copies each digit's run there.
#pragma once

#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

struct RadixPartition {
  using Config = NoConfig;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    launch.blocks = ceil_div(sizes.columns, tile_of(traits));
    launch.zeroed = launch.blocks * digit_count * Mailboxes::words_for({ScalarType::i64});
    return {};
  }

  static std::int64_t tile_of(const NestTraits& traits) {
    return static_cast<std::int64_t>(
        std::bit_floor(static_cast<Bits>(traits.tunings.cpu_tile_bytes / std::max(bytes_of(traits.nest.outputs), 4))));
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    Builder& b = k.b;
    const std::int64_t size = tile_of(traits);
    const Value task = b.special(Special::block);
    const Value start = task * size;
    const Value count = min(k.columns - start, size);
    const Pointer digits = b.array(Space::local, ScalarType::u8, size);
    const Table ordered(b, Space::local, k.nest.outputs, size);
    const Pointer next = b.array(Space::local, ScalarType::u32, digit_count);
    const Pointer firsts = b.array(Space::local, ScalarType::i64, digit_count);
    ScalarLowering digit_at = k.function({k.nest.element.back()});
    ScalarLowering fields_at = k.function({k.nest.element.begin(), k.nest.element.end() - 1});
    const auto each_digit = [&](FunctionRef<void(Value)> body) { b.for_range(0, digit_count, 1, body); };
    const auto take_place = [&](Value n) {
      const Value digit = b.load(digits, n);
      const Value place = b.load(next, digit);
      b.store(next, digit, place + 1);
      return place;
    };

    b.for_range(
        0, digit_count, 1, [&](Value digit) { b.store(next, digit, 0); }, LoopHint::independent);
    b.for_range(0, count, Tunings::cpu_digit_batch, [&](Value from) {
      fetch_ahead(k, start + from, Tunings::cpu_digit_batch);
      const Value to = min(from + Tunings::cpu_digit_batch, count);
      b.for_range(
          from, to, 1,
          [&](Value n) {
            b.store(digits, n, digit_at(k.point({0, start + n}, false)).front());
          },
          LoopHint::independent);
      b.for_range(from, to, 1, take_place, LoopHint::unrollable);
    });
    const Mailboxes boxes(b, k.zeroed(ScalarType::u64), 0, {ScalarType::i64});
    const Variable total = b.variable(b.constant(ScalarType::u32, 0));
    each_digit([&](Value digit) {
      const Variable first = b.variable(k.bounds(digit).first);
      b.when(task > 0, [&] { b.set(first, boxes.await((task - 1) * digit_count + digit)[0]); });
      const Value own = b.load(next, digit);
      boxes.publish(task * digit_count + digit, {b.get(first) + b.index(own)});
      b.store(firsts, digit, b.get(first) - b.index(b.get(total)));
      b.store(next, digit, b.get(total));
      b.set(total, b.get(total) + own);
    });
    b.for_range(
        0, count, 1,
        [&](Value n) {
          ordered.store(take_place(n), fields_at(k.point({0, start + n}, false)));
        },
        LoopHint::unrollable);
    each_digit([&](Value digit) {
      const Value first = b.load(firsts, digit);
      b.for_range(
          b.load_if(digit > 0, next, digit - 1), b.load(next, digit), 1,
          [&](Value n) { k.outputs.store(first + n, ordered.load(n)); }, LoopHint::independent);
    });
    return b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
