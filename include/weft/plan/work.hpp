// Work: what one kernel computes, after fusion and apart from the program that it came from.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "weft/ir/graph.hpp"

namespace weft::inline WEFT_ABI::detail {

enum class Pattern : std::uint8_t { map, fold, scan, filter, fold_segments, scan_segments, permute };

constexpr std::string_view name_of(Pattern pattern) {
  constexpr std::array names{"map", "fold", "scan", "filter", "fold_segments", "scan_segments", "permute"};
  return names[static_cast<std::size_t>(pattern)];
}

/// The `index` nodes of a Work's graph.
enum Coordinate : std::uint32_t { at_row, at_column, at_result, at_segment };

/// Scalar arguments past this many are loaded from a table instead, to stay within the 4096 bytes of a launch.
inline constexpr std::size_t max_arguments = 256;

/// A kernel visits `rows` x `columns` cells, evaluates `element` at each, and then, by pattern:
///
///   map       stores it.
///   fold      combines each row, and stores `finish` of the total.
///   scan      combines each prefix of the one row, and stores `finish` of it. If `exclusive`, the prefixes leave out
///             their own cell, and there is one more for the whole row.
///   filter    stores, in order, those whose last field is true; then their count, as one more output.
///   *_segments  as fold and scan, within the `segments` ranges that `bounds` gives.
///   permute   combines it into the output at the position in its last field, unless that is -1.
///
/// `combine` takes two elements as its operands. `finish` takes one, and then whether there was any.
struct Work {
  Pattern pattern = Pattern::map;
  bool commutes = false;
  bool exclusive = false;
  Graph graph;
  Fields arguments, inputs, outputs;
  Id rows = no_id, columns = no_id;
  Id results = no_id;  // the length of each output
  Id segments = no_id;
  Id position = no_id;  // where to store: of at_row and at_column for a map, else of at_result
  Ids element;          // of at_row and at_column
  Ids combine;          // empty if a permute overwrites
  Ids finish;           // of at_result
  Ids bounds;           // of at_segment
  /// For each input, whether an output may take over its memory: each cell reads only what it will overwrite.
  std::vector<bool> in_place;

  /// Calls `f` on every root of the graph.
  template <class Self, class F>
  static void for_each_root(Self& work, F f) {
    for (auto* root : {&work.rows, &work.columns, &work.results, &work.segments, &work.position}) f(*root);
    for (auto* list : {&work.element, &work.combine, &work.finish, &work.bounds}) {
      for (auto& root : *list) f(root);
    }
  }

  [[nodiscard]] Ids roots() const {
    Ids all;
    for_each_root(*this, [&](Id root) { all.push_back(root); });
    return all;
  }

  [[nodiscard]] bool has(Op op) const {
    for (Id id = 0; id != graph.size(); ++id) {
      if (graph[id].op == op) return true;
    }
    return false;
  }

  [[nodiscard]] Fields types(const Ids& values) const {
    Fields fields;
    for (const Id value : values) fields.push_back(graph[value].type);
    return fields;
  }

  /// Equal for two Works exactly when one kernel serves both.
  [[nodiscard]] Key key() const {
    Key key{static_cast<Bits>(pattern),
            to_bits(commutes),
            to_bits(exclusive),
            element.size(),
            combine.size(),
            finish.size(),
            bounds.size()};
    for (const Id root : roots()) key.push_back(root);
    for (Id id = 0; id != graph.size(); ++id) append_key(key, graph[id], graph[id].operands);
    return key;
  }
};

}  // namespace weft::inline WEFT_ABI::detail
