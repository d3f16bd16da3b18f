// One pass of a radix sort. A task counts the digits of its tile, learns from the task before where each goes on, and
// then sends the elements there while the tile is still in cache.
#pragma once

#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

struct RadixPartition {
  using Config = NoConfig;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    launch.blocks = ceil_div(sizes.columns, tunings.cpu_task);
    launch.zeroed = launch.blocks * digit_count * Mailboxes::words_for({ScalarType::i64});
    return {};
  }

  static Kernel build(const WorkTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    Builder& b = k.b;
    const Value task = b.special(Special::block);
    const Pointer next = b.array(Space::local, ScalarType::i64, digit_count);
    const auto each_element = [&](FunctionRef<void(Value, const Values&)> visit) {
      b.for_range(task * k.tunings.cpu_task, least((task + 1) * k.tunings.cpu_task, k.columns), 1, [&](Value column) {
        const Partial element = unflattened(k.element({0, column}));
        const Value place = b.load(next, element.any);
        b.store(next, element.any, place + 1);
        visit(place, element.values);
      });
    };
    b.for_range(0, digit_count, 1, [&](Value digit) { b.store(next, digit, 0); });
    each_element([](Value, const Values&) {});

    const Mailboxes boxes(b, k.zeroed(ScalarType::u64), 0, {ScalarType::i64});
    b.for_range(0, digit_count, 1, [&](Value digit) {
      const Variable first = b.variable(k.bounds(digit).first);
      b.when(task > 0, [&] { b.set(first, boxes.await((task - 1) * digit_count + digit)[0]); });
      boxes.publish(task * digit_count + digit, {b.get(first) + b.load(next, digit)});
      b.store(next, digit, b.get(first));
    });
    each_element([&](Value place, const Values& values) { k.outputs.store(place, values); });
    return b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
