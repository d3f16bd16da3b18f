// The histogram of a radix sort: one pass over the keys that counts all their bytes. Each block, or task, has counters
// of its own, and adds them to the result once.
#pragma once

#include "weft/schedules/candidate.hpp"
#include "weft/schedules/cpu/loops.hpp"
#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail {

inline Value digit_of(Value key, int byte) {
  return key.builder->convert(ScalarType::u32, key >> 8 * byte) & (digit_count - 1);
}

inline void add_counts(Emitter& k, Value bin, Value count) {
  k.b.when(count > 0, [&] { k.b.atomic(Atomic::add, k.outputs[0], bin, {k.b.index(count)}); });
}

namespace gpu {

struct CountDigits {
  using Config = NoConfig;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    // A block's counters have 32 bits.
    const std::int64_t wanted =
        std::max(std::int64_t{traits.target.processors} * tunings.blocks_per_multiprocessor, sizes.columns >> 30);
    launch.blocks = std::min(wanted, ceil_div(sizes.columns, Tunings::digit_items * tunings.threads));
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, traits.tunings.threads);
    Builder& b = k.b;
    const int bins = traits.element_bytes() * digit_count;
    const Value thread = b.index(b.special(Special::thread));
    const Pointer counts = b.array(Space::shared, ScalarType::u32, bins);
    const auto count = [&](Value key) {
      for (int byte = 0; byte != traits.element_bytes(); ++byte)
        b.atomic(Atomic::add, counts, digit_of(key, byte) + byte * digit_count, {1});
    };
    b.for_range(thread, bins, b.threads(), [&](Value bin) { b.store(counts, bin, 0); });
    b.barrier();
    const int own = traits.items(Tunings::digit_items, findings.width);
    const int tile = own * b.threads();
    b.for_range(b.special(Special::block) * tile, k.columns, b.special(Special::blocks) * tile, [&](Value start) {
      const auto whole = [&] {
        SmallVector<Cell> runs;
        for (int item = 0; item != own; item += findings.width)
          runs.push_back({0, start + thread * findings.width + item * b.threads()});
        for (const Values& key : k.read_runs(runs)) count(key.front());
      };
      b.when(start + tile <= k.columns, whole, [&] {
        b.for_range(start + thread, k.columns, b.threads(), [&](Value column) {
          count(k.element({0, column}).front());
        });
      });
    });
    b.barrier();
    b.for_range(thread, bins, b.threads(), [&](Value bin) { add_counts(k, bin, b.load(counts, bin)); });
    return b.finish();
  }
};

}  // namespace gpu

namespace cpu {

struct CountDigits {
  using Config = NoConfig;

  static Config plan(const Problem& problem, Launch& launch) {
    launch.blocks = ceil_div(problem.sizes.columns, Tunings::cpu_digit_task);
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    Builder& b = k.b;
    const int bins = traits.element_bytes() * digit_count;
    const Pointer counts = b.array(Space::local, ScalarType::u32, bins);
    const Table keys(b, Space::local, traits.element_fields(), Tunings::cpu_digit_batch);
    b.for_range(
        0, bins, 1, [&](Value bin) { b.store(counts, bin, 0); }, LoopHint::independent);
    const Value first = b.special(Special::block) * Tunings::cpu_digit_task;
    b.for_range(first, min(first + Tunings::cpu_digit_task, k.columns), Tunings::cpu_digit_batch, [&](Value start) {
      fetch_ahead(k, start, Tunings::cpu_digit_batch);
      const Value count = min(k.columns - start, Tunings::cpu_digit_batch);
      b.for_range(
          0, count, 1,
          [&](Value n) {
            keys.store(n, k.element({0, start + n}));
          },
          LoopHint::independent);
      b.for_range(0, count, 1, [&](Value n) {
        const Value key = keys.load(n).front();
        for (int byte = 0; byte != traits.element_bytes(); ++byte) {
          const Value bin = b.index(digit_of(key, byte)) + byte * digit_count;
          b.store(counts, bin, b.load(counts, bin) + 1);
        }
      });
    });
    b.for_range(0, bins, 1, [&](Value bin) { add_counts(k, bin, b.load(counts, bin)); });
    return b.finish();
  }
};

}  // namespace cpu

}  // namespace weft::inline WEFT_ABI::detail
