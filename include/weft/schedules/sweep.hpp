// What the schedules of a sweep share. The steps of a line are taken in order, and all the parallelism is between
// lines.
#pragma once

#include "weft/schedules/candidate.hpp"
#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The functions of a sweep, in a kernel under construction.
class SweepEmitter {
 public:
  explicit SweepEmitter(Emitter& k)
      : k_(k), pattern_(*k.nest.as<SweepPattern>()), first_state_(k.function(pattern_.first_state)) {}

  [[nodiscard]] Fields state_fields() const { return k_.nest.graph.types(pattern_.first_state); }

  Values first_state(Cell line) { return first_state_(k_.point(line, false)); }

  [[nodiscard]] Point point(Cell line, Value done, Values state = {}) const {
    return {{k_.b.index(line.row), k_.b.index(line.column), Value{}, done}, std::move(state)};
  }

  /// The next state, followed by its position.
  Values step(Cell line, Value done, Values state) { return k_.element_at(point(line, done, std::move(state))); }

  /// Stores what `step` gave, and gives the state alone.
  [[nodiscard]] Values store(Values stepped) const {
    for (std::size_t k = 0; k != pattern_.stored.size(); ++k)
      k_.b.store(k_.outputs[k], stepped.back(), stepped[pattern_.stored[k]]);
    stepped.pop_back();
    return stepped;
  }

  /// Takes all the steps of these lines, with their states in registers. A line may be given more than once.
  void run_lines(const SmallVector<Cell>& lines) {
    SmallVector<Variables> states;
    for (const Cell& line : lines) states.push_back({k_.b, first_state(line)});
    k_.b.for_range(0, k_.segments, 1, [&](Value done) {
      // An output may have an input's memory, so all the loads come first.
      SmallVector<Values> stepped;
      for (const Cell& line : lines) stepped.push_back(step(line, done, states[stepped.size()].get()));
      for (std::size_t n = 0; n != lines.size(); ++n) states[n].set(store(stepped[n]));
    });
  }

  /// The line with this row-major number.
  [[nodiscard]] Cell line_at(Value number) const {
    return k_.traits.one_row() ? Cell{0, number} : Cell{number / k_.columns, number % k_.columns};
  }

 private:
  Emitter& k_;
  const SweepPattern& pattern_;
  ScalarLowering first_state_;
};

inline std::int64_t lines_of(const Sizes& sizes) { return sizes.segments == 0 ? 0 : sizes.rows * sizes.columns; }

}  // namespace weft::inline WEFT_ABI::detail
