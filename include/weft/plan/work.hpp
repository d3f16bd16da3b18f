// Work: what one kernel computes, after fusion and apart from the program that it came from.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "weft/ir/graph.hpp"

namespace weft::inline WEFT_ABI::detail {

enum class Pattern : std::uint8_t {
  map,
  fold,
  scan,
  filter,
  fold_segments,
  scan_segments,
  permute,
  distribute,
  rows,
  rounds
};

constexpr std::string_view name_of(Pattern pattern) {
  constexpr std::array names{"map",           "fold",    "scan",       "filter", "fold_segments",
                             "scan_segments", "permute", "distribute", "rows",   "rounds"};
  return names[static_cast<std::size_t>(pattern)];
}

/// The `index` nodes of a Work's graph.
enum Coordinate : std::uint32_t { at_row, at_column, at_result, at_segment };

/// Scalar arguments past this many are loaded from a table instead, to stay within the 4096 bytes of a launch.
inline constexpr std::size_t max_arguments = 256;

/// One pass over a row that stays on chip. What it leaves, later functions find as `operand`s: the phases' values in
/// order, with each fold's total in place of its element.
struct Phase {
  enum class Kind : std::uint8_t {
    cells,  // leaves `values` for each cell
    row,    // leaves them for the row
    fold,   // leaves their total for the row
  };
  Kind kind;
  Ids values;
  Ids combine = {};
  bool commutes = false;
};

/// A kernel visits `rows` x `columns` cells, evaluates `element` at each, and then, by pattern:
///
///   map       stores it.
///   fold      combines each row, and stores `finish` of the total.
///   scan      combines each prefix of the one row, and stores `finish` of it. If `exclusive`, the prefixes leave out
///             their own cell, and there is one more for the whole row.
///   filter    stores, in order, those whose last field is true; then their count, as one more output.
///   *_segments  as fold and scan, within the `segments` ranges that `bounds` gives.
///   permute   combines it into the output at the position in its last field, unless that is -1.
///   distribute  stores it after all earlier ones with the same digit, its last field; `bounds` gives their starts.
///   rows      stores it, and `finish` for each row; both after the row's `phases`.
///   rounds    stores it, as a map does; but several times over, with each output becoming the input in `feedback`.
///
/// `combine` takes two elements as its operands. `finish` takes one, and then whether there was any.
struct Work {
  Pattern pattern = Pattern::map;
  bool commutes = false;
  bool exclusive = false;
  bool whole = false;  // a fold of all rows together, for which `rows` counts the cells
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
  /// For a fold or rows: how many of the element's last fields are stored, at `cell_position`, in the last outputs.
  std::size_t cell_outputs = 0;
  Id cell_position = no_id;
  std::vector<Phase> phases;
  Ids feedback;  // no_id for an output that no round reads
  /// For each input, whether an output may take over its memory: each cell reads only what it will overwrite.
  std::vector<bool> in_place;

  /// Calls `f` on every root of the graph.
  template <class Self, class F>
  static void for_each_root(Self& work, F f) {
    for (auto* root : {&work.rows, &work.columns, &work.results, &work.segments, &work.position}) f(*root);
    if (work.cell_outputs != 0) f(work.cell_position);
    for (auto& phase : work.phases) {
      for (auto& root : phase.values) f(root);
      for (auto& root : phase.combine) f(root);
    }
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

  /// The value of `rows`, `columns`, `results` or `segments`.
  [[nodiscard]] std::int64_t size(Id which, std::span<const Bits> values) const {
    return static_cast<std::int64_t>(graph[which].op == Op::argument ? values[graph[which].attribute]
                                                                     : graph[which].bits);
  }

  [[nodiscard]] std::int64_t output_length(std::size_t output, std::span<const Bits> values) const {
    return output + cell_outputs < outputs.size() ? size(results, values) : size(rows, values) * size(columns, values);
  }

  [[nodiscard]] bool one_row() const { return graph.is_constant(rows, 1); }

  [[nodiscard]] bool is_coordinate(Id id, Coordinate which) const {
    return graph[id].op == Op::index && graph[id].attribute == which;
  }

  /// Whether `id` is the row-major position of the current cell.
  [[nodiscard]] bool is_cell_position(Id id) const {
    if (one_row()) return is_coordinate(id, at_column);
    const auto [row, column] = split_position(id);
    return row != no_id && is_coordinate(row, at_row) && is_coordinate(column, at_column);
  }

  /// `row` and `column`, if `id` is `row * columns + column`.
  [[nodiscard]] std::pair<Id, Id> split_position(Id id) const {
    for (std::size_t k = 0; graph[id].is(Primitive::add) && k != 2; ++k) {
      const GraphNode& product = graph[graph[id].operands[k]];
      for (std::size_t n = 0; product.is(Primitive::multiply) && n != 2; ++n) {
        if (product.operands[n] == columns) return {product.operands[1 - n], graph[id].operands[1 - k]};
      }
    }
    return {no_id, no_id};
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
            bounds.size(),
            cell_outputs,
            phases.size(),
            feedback.size()};
    for (const Phase& phase : phases)
      key.insert(key.end(), {static_cast<Bits>(phase.kind), phase.values.size(), to_bits(phase.commutes)});
    key.insert(key.end(), feedback.begin(), feedback.end());
    for (const Id root : roots()) key.push_back(root);
    for (Id id = 0; id != graph.size(); ++id) append_key(key, graph[id], graph[id].operands);
    return key;
  }
};

}  // namespace weft::inline WEFT_ABI::detail
