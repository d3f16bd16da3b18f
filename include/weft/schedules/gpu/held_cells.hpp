// The cells of one row that a thread keeps in registers, each with what the phases so far have left for it.
#pragma once

#include "weft/schedules/emitter.hpp"

namespace weft::inline WEFT_ABI::detail::gpu {

class HeldCells {
 public:
  /// Gives the row's total to every thread of the row, from the elements of this thread's cells.
  using Folder = FunctionRef<Values(const Operator&, const SmallVector<Values>&)>;

  explicit HeldCells(Emitter& k) : k_(k) {}

  void add(Cell cell) { points_.push_back(k_.point(cell, false)); }

  void run_phases(Folder fold) {
    for (const Phase& phase : k_.nest.as<RowsPattern>()->phases) {
      SmallVector<Values> left = phase.kind == Phase::Kind::row
                                     ? SmallVector<Values>(points_.size(), for_row(phase.values))
                                     : for_each(phase.values);
      if (phase.kind == Phase::Kind::fold) left.assign(points_.size(), fold(phase.op, left));
      for (std::size_t n = 0; n != points_.size(); ++n) points_[n].operands.append(left[n]);
    }
  }

  /// A function that is the same for all the cells.
  [[nodiscard]] Values for_row(const Ids& roots) const { return k_.function(roots)(points_.front()); }

  [[nodiscard]] SmallVector<Values> for_each(const Ids& roots) const {
    ScalarLowering function = k_.function(roots);
    SmallVector<Values> values;
    for (const Point& cell : points_) values.push_back(function(cell));
    return values;
  }

 private:
  Emitter& k_;
  SmallVector<Point> points_;
};

}  // namespace weft::inline WEFT_ABI::detail::gpu
