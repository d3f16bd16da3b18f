// Counts how often a chain of reads takes each element of an array, where it keeps the axes and neighbouring cells read
// neighbouring elements.
#pragma once

#include <optional>

#include "weft/ir/reads.hpp"

namespace weft::inline WEFT_ABI::detail {

/// How often a read takes each element of an array of the loop's rank, if each of its indices only shifts, clamps,
/// scales or divides the loop's own on that axis. A factor or a divisor is taken to be 2.
inline std::optional<double> reads_per_element(const Graph& graph, const AccessView& access, std::size_t rank) {
  if (access.indices.size() != rank) return std::nullopt;
  double reads = 1;
  for (std::size_t axis = 0; axis != rank; ++axis) {
    const GraphNode* node = &graph[access.indices[axis]];
    while (node->op != Op::index) {
      Ids moving = node->operands;
      moving.erase_if([&](Id id) { return !graph[id].open; });
      const bool keeps_pace = node->op == Op::neighbour || node->op == Op::convert || node->is(Primitive::add) ||
                              node->is(Primitive::subtract) || node->is(Primitive::min) || node->is(Primitive::max);
      const bool slows = node->is(Primitive::divide) || node->is(Primitive::shift_right);
      if (moving.size() != 1 || !(keeps_pace || slows || node->is(Primitive::multiply))) return std::nullopt;
      reads *= keeps_pace ? 1 : slows ? 2 : 0.5;
      node = &graph[moving.front()];
    }
    if (node->attribute != axis) return std::nullopt;
  }
  return reads;
}

struct Resampling {
  double reads;  // of each element
  bool is_tap;   // whether it only moves by offsets, as a stencil does
};

/// A path is fusion's number for a chain of reads from a kernel's cells.
class Resamplings {
 public:
  /// Along `own_path`, each cell is at its own element.
  explicit Resamplings(Id own_path) { by_path_[own_path] = {1, true}; }

  /// It is null for a path that is no resampling.
  [[nodiscard]] const Resampling* find(Id path) const { return by_path_.find(path); }

  /// Notes that `path` is `from` and one more read, which takes each element `reads` times.
  void extend(Id from, Id path, std::optional<double> reads) {
    if (!reads || !by_path_.contains(from)) return;
    const Resampling before = by_path_.at(from);
    by_path_[path] = {before.reads * *reads, before.is_tap && *reads == 1};
  }

 private:
  KeyMap<Resampling> by_path_;
};

}  // namespace weft::inline WEFT_ABI::detail
