// Finds the reads that must come before an update or a permute, if that is to take over the memory of its old array.
//
// Nothing here is needed for a right answer. An array that is still read afterwards is copied, and `explain` says so.
#pragma once

#include <algorithm>

#include "weft/ir/extension.hpp"
#include "weft/ir/graph.hpp"

namespace weft::inline WEFT_ABI::detail {

class Overwrites {
 public:
  explicit Overwrites(const Graph& graph) : graph_(graph) {
    if (!graph.has(Op::update) && !graph.has(Op::permute)) return;
    const Ids users = graph.count_users();
    entries_.resize(graph.size());
    for (Id id = 0; id != graph.size(); ++id) {
      Entry& entry = entries_[id];
      for (const Id operand : graph[id].operands) entry.depth = std::max(entry.depth, entries_[operand].depth);
      const Id old_array = old_array_of(id);
      if (old_array == no_id) continue;
      entry.is_changed_in_place = entries_[old_array].is_changed_in_place = true;
      if (users[old_array] == 1) continue;
      entries_[old_array].overwriter = id;
      ++entry.depth;
    }
    for (Id id = 0; id != graph.size(); ++id) find_deadline(id);
  }

  /// The array that a collective changes in place, or no_id.
  [[nodiscard]] Id old_array_of(Id id) const {
    return is_collective(graph_[id].op) ? collective_of(graph_[id]).needs(graph_, graph_[id]).defaults : no_id;
  }

  /// All nodes, operands first, and each before its deadline.
  [[nodiscard]] Ids order() const {
    SmallVector<std::uint64_t> keys;
    for (Id id = 0; id != graph_.size(); ++id) keys.push_back(pair_key(entries_.empty() ? 0 : entries_[id].depth, id));
    if (!entries_.empty()) std::sort(keys.begin(), keys.end());
    Ids ids;
    for (const std::uint64_t key : keys) ids.push_back(static_cast<Id>(key));
    return ids;
  }

  /// The collective before which `array` should be computed, since it overwrites what that reads; or no_id.
  [[nodiscard]] Id deadline(Id array) const { return entries_.empty() ? no_id : entries_[array].deadline; }

  /// Whether `array` is the result of an update or a permute, or the old array of one.
  [[nodiscard]] bool is_changed_in_place(Id array) const {
    return !entries_.empty() && array < entries_.size() && entries_[array].is_changed_in_place;
  }

 private:
  struct Entry {
    Id depth = 0;  // the most overwriters on any path to it
    Id overwriter = no_id;
    Id deadline = no_id;
    bool is_changed_in_place = false;
  };

  /// A generate may be inlined, so its readers inherit its deadline.
  void find_deadline(Id id) {
    Entry& entry = entries_[id];
    const auto consider = [&](Id overwriter) {
      if (overwriter == no_id || entries_[overwriter].depth <= entry.depth) return;
      if (entry.deadline == no_id || entries_[overwriter].depth < entries_[entry.deadline].depth)
        entry.deadline = overwriter;
    };
    for (const Id operand : graph_[id].operands) {
      consider(entries_[operand].overwriter);
      if (!is_array_level(graph_[operand].op) || graph_[operand].op == Op::generate)
        consider(entries_[operand].deadline);
    }
  }

  const Graph& graph_;
  SmallVector<Entry> entries_;  // by node; empty if nothing is changed in place
};

}  // namespace weft::inline WEFT_ABI::detail
