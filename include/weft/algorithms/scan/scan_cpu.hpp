// Scan and filter, in one pass over memory. A task works through its tile in cache, learns the total before it from the
// task before, and then writes its results.
#pragma once

#include <algorithm>
#include <optional>

#include "weft/schedules/cpu/loops.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

/// One task's tile of the one row.
struct Tile {
  static void plan(const NestTraits& traits, const Fields& chained, const Sizes& sizes, Launch& launch) {
    launch.blocks = std::max<std::int64_t>(1, ceil_div(sizes.columns, tile_size(traits)));
    launch.zeroed = chain_words(chained, launch.blocks);
  }

  explicit Tile(Emitter& emitter)
      : k(emitter),
        size(tile_size(k.traits)),
        start(k.b.special(Special::block) * size),
        count(min(k.columns - start, size)),
        is_last(same(k.b.special(Special::block), k.b.special(Special::blocks) - 1)) {}

  /// Evaluates a long function ahead for the whole tile, in a loop that can be vectorised. `element` then loads it.
  void evaluate_ahead() {
    if (k.nest.graph.reachable(k.nest.element).size() <= 12) return;
    const Table held(k.b, Space::local, k.traits.element_fields(), size);
    k.b.for_range(
        0, count, 1, [&](Value n) { held.store(n, element(n)); }, LoopHint::independent);
    ahead.emplace(held);
  }

  [[nodiscard]] Values element(Value offset) const {
    return ahead ? ahead->load(offset) : k.element({0, start + offset});
  }

  /// Stores the prefix of the whole row up to each of the tile's elements, `shift` places after that element.
  ///
  /// The first pass scans each piece of the tile alone, and the second adds what comes before the piece. Only floats
  /// need more than one piece, to keep their running total short.
  void scan(const Monoid& monoid, int shift) const {
    const auto read = [&](Value n) { return encode ? encode(element(n)) : element(n); };
    Builder& b = k.b;
    const std::int64_t piece = monoid.rounds() || encode ? std::min<std::int64_t>(size, k.tunings.longest_chain) : size;
    const Table prefixes = table_of_prefixes(monoid);
    const auto for_each_piece = [&](FunctionRef<void(Value, Value)> body) {
      b.for_range(0, count, piece, [&](Value from) { body(from, min(from + piece, count)); });
    };

    const Accumulator total(monoid);
    for_each_piece(
        [&](Value from, Value to) { total.append(monoid.one(scan_piece(monoid, prefixes, from, to, read))); });
    const ScannedRun tile = run_of_task(k, monoid, total.get());

    total.set(monoid.none());
    for_each_piece([&](Value from, Value to) {
      const Partial earlier = total.get();
      const Partial own = monoid.one(prefixes.load(to - 1));
      total.append(own);
      const auto complete = [&](const ScannedRun& run) {
        finish(monoid, from, to, shift, [&](Value n) { return run.at(monoid.one(prefixes.load(n))).values; });
      };
      const ScannedRun run = tile.part(earlier, own, total.get());
      if (monoid.monotone) return complete(run);
      b.when(
          run.before().any,
          [&] {
            complete({monoid, monoid.one(run.before().values), own, own});
          },
          [&] {
            complete({monoid, monoid.none(), own, own});
          });
    });
  }

  /// `scan_piece` may write a little past its range.
  [[nodiscard]] Table table_of_prefixes(const Monoid& monoid) const {
    return {k.b, Space::local, monoid.fields, size + window};
  }

  /// Stores the results of a range of offsets, `shift` places after their elements.
  void finish(const Monoid& monoid, Value from, Value to, int shift, FunctionRef<Values(Value)> prefix) const {
    store_each(k, Emitter::result_point(start + from + shift), from, to,
               [&](Value n) { k.finish(start + n + shift, monoid.one(decode ? decode(prefix(n)) : prefix(n))); });
  }

  /// Fills `prefixes` with the inclusive scan of a range that is not empty, and returns its total.
  [[nodiscard]] Values scan_piece(const Monoid& monoid, const Table& prefixes, Value first, Value last,
                                  FunctionRef<Values(Value)> read) const {
    // A running total of integers keeps up with memory as it is.
    if (monoid.neutral.empty() || !(monoid.rounds() || encode) || k.traits.has_loops)
      return scan_in_order(monoid, prefixes, first, last, read);
    k.b.when(
        last - first >= 4 * window, [&] { scan_by_windows(monoid, prefixes, first, last, read); },
        [&] { static_cast<void>(scan_in_order(monoid, prefixes, first, last, read)); });
    return prefixes.load(last - 1);
  }

  /// A prefix is the total of the earlier windows of 16, of the earlier quarters of its window, and of its own quarter
  /// so far. Each of those is added in order, as ScannedRun needs, and with neutral elements in the lanes that have
  /// fewer terms, so that every loop is vectorised. The range has at most `longest_chain` elements.
  void scan_by_windows(const Monoid& monoid, const Table& prefixes, Value first, Value last,
                       FunctionRef<Values(Value)> read) const {
    Builder& b = k.b;
    constexpr int quarter = window / 4;
    const auto each = [&](Value from, Value to, FunctionRef<void(Value)> body) {
      b.for_range(from, to, 1, body, LoopHint::independent);
    };
    const auto each_lane = [&](FunctionRef<void(Value, Value)> body) {
      b.for_range(
          0, window, 1, [&](Value lane) { body(lane, b.convert(ScalarType::i32, lane)); }, LoopHint::independent);
    };
    const Value count = last - first;
    const Table elements(b, Space::local, monoid.fields, k.tunings.longest_chain + 2 * window);
    const Table in_quarter(b, Space::local, monoid.fields, k.tunings.longest_chain);
    each(0, count, [&](Value n) { elements.store(n + window, read(first + n)); });
    each(0, window, [&](Value n) { elements.store(n, monoid.neutral); });
    each(0, window, [&](Value n) { elements.store(count + window + n, monoid.neutral); });
    b.for_range(0, count, window, [&](Value at) {
      fetch_ahead(k, start + first + at, window);
      each_lane([&](Value lane, Value place) {
        const auto earlier = [&](int term) {
          return neutral_below(monoid, place & (quarter - 1), 3 - term, elements.load(at + lane + (window - 3 + term)));
        };
        in_quarter.store(at + lane, total_in_order(monoid, earlier, elements.load(at + lane + window)));
      });
    });
    const Variables running(b, monoid.neutral);
    b.for_range(0, count, window, [&](Value at) {
      const Values before = running.get();
      SmallVector<Values> totals;
      for (int term = 0; term != 4; ++term) totals.push_back(in_quarter.load(at + (quarter * term + quarter - 1)));
      const auto total_of = [&](int term) { return totals[static_cast<std::size_t>(term)]; };
      each_lane([&](Value lane, Value place) {
        const auto earlier = [&](int term) {
          return neutral_below(monoid, place, quarter * (term + 1), total_of(term));
        };
        prefixes.store(first + at + lane,
                       monoid.combine(before, total_in_order(monoid, earlier, in_quarter.load(at + lane))));
      });
      running.set(monoid.combine(before, total_in_order(monoid, total_of, totals.back())));
    });
  }

  /// The total of three earlier terms and `own`.
  static Values total_in_order(const Monoid& monoid, FunctionRef<Values(int)> earlier, const Values& own) {
    Values total = earlier(0);
    for (int term = 1; term != 3; ++term) total = monoid.combine(total, earlier(term));
    return monoid.combine(total, own);
  }

  /// The neutral element where `place` is below `least`.
  static Values neutral_below(const Monoid& monoid, Value place, int least, const Values& element) {
    return select_each(place < least, monoid.neutral, element);
  }

  [[nodiscard]] Values scan_in_order(const Monoid& monoid, const Table& prefixes, Value first, Value last,
                                     FunctionRef<Values(Value)> read) const {
    Builder& b = k.b;
    const Variables running(b, read(first));
    prefixes.store(first, running.get());
    // A group's own prefixes do not wait for the running total.
    const auto advance = [&](Value from, Value to, int group) {
      b.for_range(from, to, group, [&](Value n) {
        const Values before = running.get();
        Values within;
        for (int next = 0; next != group; ++next) {
          within = next == 0 ? read(n) : monoid.combine(within, read(n + next));
          running.set(monoid.combine(before, within));
          prefixes.store(n + next, running.get());
        }
      });
    };
    const int group = is_floating(monoid.fields[0]) ? group_size(k.traits) : 1;
    const Value grouped = last - ((last - first - 1) & (group - 1));
    advance(first + 1, grouped, group);
    if (group > 1) advance(grouped, last, 1);
    return running.get();
  }

  static constexpr int window = 16;

  Emitter& k;
  std::int64_t size;
  Value start, count, is_last;
  std::optional<Table> ahead;
  /// Unless they are null, `scan` combines what the first makes of each element, and stores what the second makes of
  /// each total.
  FunctionRef<Values(const Values&)> encode = nullptr, decode = nullptr;
};

struct Scan {
  using Config = NoConfig;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    Tile::plan(traits, traits.combined_fields(), sizes, launch);
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    const Monoid monoid = k.monoid();
    Tile tile(k);
    tile.evaluate_ahead();
    // An exclusive scan is the inclusive one moved up by one, after a first result from no elements.
    const int shift = k.nest.as<ScanPattern>()->is_exclusive ? 1 : 0;
    if (shift != 0) k.b.when(same(tile.start, 0), [&] { k.finish(0, monoid.none()); });
    const GraphNode& op = k.nest.graph[traits.op.combine.front()];
    if (monoid.fields.size() == 1 && !monoid.neutral.empty() && is_floating(op.type) &&
        (op.is(Primitive::min) || op.is(Primitive::max))) {
      scan_by_keys(tile, op, shift);
    } else {
      tile.scan(monoid, shift);
    }
    return k.b.finish();
  }

 private:
  /// An extreme of floats takes six instructions to keep NaN and the sign of zero, and one of integers in the same
  /// order takes one.
  static void scan_by_keys(Tile& tile, const GraphNode& op, int shift) {
    Builder& b = tile.k.b;
    const ScalarType type = integer_type(size_of(op.type), true);
    const auto flipped = [&](Value bits) {
      return binary(Primitive::xor_bits, bits, bits >> (width_of(type) - 1) & b.constant(type, highest_of(type)));
    };
    const Value nan = b.constant(type, op.is(Primitive::max) ? highest_of(type) : lowest_of(type));
    const auto encode = [&](const Values& x) {
      return Values{b.select(same(x[0], x[0]), flipped(b.reinterpret(type, x[0])), nan)};
    };
    const auto decode = [&](const Values& key) { return Values{b.reinterpret(op.type, flipped(key[0]))}; };
    tile.encode = encode;
    tile.decode = decode;
    tile.scan({b,
               {type},
               false,
               [&](const Values& x, const Values& y) { return Values{binary(op.primitive(), x[0], y[0])}; },
               {~nan}},
              shift);
  }
};

struct Filter {
  using Config = NoConfig;

  static Config plan(const Problem& problem, Launch& launch) {
    const auto& [traits, tunings, call, sizes, findings] = problem;
    Tile::plan(traits, {ScalarType::i64}, sizes, launch);
    return {};
  }

  static Kernel build(const NestTraits& traits, const Findings& findings, const Config& /*config*/) {
    Emitter k(traits, findings, 1);
    Builder& b = k.b;
    const Monoid adding = counting(b, ScalarType::i64);
    Tile tile(k);
    const Table survivors(b, Space::local, Fields(k.nest.outputs.begin(), k.nest.outputs.end() - 1), tile.size);
    tile.evaluate_ahead();
    // Every element is written, and the next one overwrites it unless it is kept: no branch to mispredict.
    const Variable kept = b.variable(b.index(0));
    b.for_range(
        0, tile.count, 1,
        [&](Value n) {
          const Partial candidate = unflattened(tile.element(n));
          survivors.store(b.get(kept), candidate.values);
          b.set(kept, b.get(kept) + b.index(candidate.any));
        },
        LoopHint::unrollable);
    const Value count = b.get(kept);
    const Partial before = run_of_task(k, adding, adding.one({count})).before();
    const Value first = b.select(before.any, before.values[0], 0);
    b.for_range(
        0, count, 1, [&](Value n) { k.outputs.store(first + n, survivors.load(n)); }, LoopHint::independent);
    b.when(tile.is_last, [&] { b.store(k.outputs[k.nest.outputs.size() - 1], 0, first + count); });
    return b.finish();
  }
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
