// The copies of an array that the adjoint of a loop lends to those of its inner loops. undo_log.hpp says why.
#pragma once

#include "weft/transforms/autodiff/replica.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A copy of the array `which` of an inner loop. Its adjoint may change the elements that the loop does, and then puts
/// the result here. The first that a loop is lent for an array has its initial value, and any others have its last.
struct Spare {
  Id repeat, which;
  NodeRef array;
};

using Spares = SmallVector<Spare>;

/// Hands the spares that either side of a branch has used out of it.
class SpareChoice {
 public:
  SpareChoice(Spares& after, const Spares& after_true, const Spares& after_false) {
    for (std::size_t k = 0; k != after.size(); ++k) {
      if (after_true[k].array == after_false[k].array) continue;
      if_true.push_back(after_true[k].array);
      if_false.push_back(after_false[k].array);
      used_.push_back(&after[k]);
    }
  }

  /// The branch gives `if_true` or `if_false` after `earlier` other arrays.
  void take_from(const NodeRef& branch, std::size_t earlier) const {
    for (std::size_t k = 0; k != used_.size(); ++k) used_[k]->array = held_like(branch, earlier + k, if_true[k]);
  }

  NodeList if_true, if_false;

 private:
  SmallVector<Spare*> used_;
};

}  // namespace weft::inline WEFT_ABI::detail
