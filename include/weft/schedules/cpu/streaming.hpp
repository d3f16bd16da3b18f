// Streaming stores, for results that would not stay in cache. An ordinary store first reads its line from memory, which
// is a third of a copy's traffic. A non-temporal store must be aligned and whole, so a loop stores a part
// of its results in the first-level cache, and the part is then sent on in whole lines.
#pragma once

#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

/// Calls `store` on parts that together make the range from `begin` to `end`, of columns or of results. It must give
/// the Emitter each of its part's. `first` is the point of `begin`.
inline void store_in_parts(Emitter& k, const Point& first, Value begin, Value end,
                           FunctionRef<void(Value, Value)> store) {
  if (!k.findings.non_temporal) return store(begin, end);
  Builder& b = k.b;
  const Fields fields = k.traits.stored_fields();
  const auto fitting = static_cast<Bits>(std::max(k.tunings.cpu_stream_part_bytes / bytes_of(fields), 64));
  const auto part = static_cast<std::int64_t>(std::bit_floor(fitting));
  const Table buffers(b, Space::local, fields, part);
  const Value position = k.evaluate(k.traits.store_position(), first);
  // Parts begin at whole lines of the outputs, for elements of any size.
  b.for_range(begin - (position & 63), end, part, [&](Value start) {
    const Value from = max(start, begin);
    const Value to = min(start + part, end);
    const Value origin = position - begin + start;
    k.divert_stores(buffers, origin, [&] { store(from, to); });
    for (std::size_t field = 0; field != fields.size(); ++field) {
      const Pointer output = k.outputs[k.nest.outputs.size() - fields.size() + field];
      const Value source = b.perform({Code::address, fields[field], buffers[field].memory}, {from - start});
      b.perform({Code::stream, fields[field], output.memory}, {origin + (from - start), source, to - from});
    }
  });
}

/// One vectorised loop, each iteration of which gives the Emitter one cell or result.
inline void store_each(Emitter& k, const Point& first, Value begin, Value end, FunctionRef<void(Value)> store) {
  store_in_parts(k, first, k.b.index(begin), end,
                 [&](Value from, Value to) { k.b.for_range(from, to, 1, store, LoopHint::independent); });
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
