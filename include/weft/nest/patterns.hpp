// Patterns: what a kernel does with the element that it evaluates at each of its cells.
//
// Every Id here is a node of the nest's own graph.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "weft/core/one_of.hpp"
#include "weft/ir/views.hpp"
#include "weft/nest/chained_products.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Stores each element.
struct MapPattern {
  CellStores cells;
  PatternParts parts() { return {.name = "map", .vectors = Vectors::loads, .cells = &cells}; }
};

/// Stores each element at a position of its own in outputs that have their other elements already.
struct UpdatePattern {
  CellStores cells;

  PatternParts parts() { return {.name = "update", .vectors = Vectors::loads, .cells = &cells}; }
};

/// Stores `widths` elements in each output for each cell. The element has a value and its position for each of those.
struct SpreadPattern {
  Ids widths;         // constants
  Id length = no_id;  // of the outputs, if they have gaps that it leaves alone

  [[gnu::noinline]] PatternParts parts() {
    PatternParts of{"spread", Vectors::never};
    for (Id& width : widths) of.other_roots.push_back(&width);
    if (length != no_id) of.other_roots.push_back(&length);
    return of;
  }
};

/// Each cell is a line, which takes `steps.count` steps, numbered by the coordinate `at_segment`. The element is the
/// next state, as a function of the last one, which is its operands; and then the position at which the fields `stored`
/// of that are stored.
struct SweepPattern {
  Ids first_state;
  Ranges steps;
  Ids stored;
  bool is_along_rows;  // Successive steps, and not successive lines, are neighbours in memory.

  PatternParts parts() {
    Ids settings = stored;
    settings.push_back(is_along_rows);
    SmallVector<Id*> states;
    for (Id& field : first_state) states.push_back(&field);
    return {.name = "sweep", .vectors = Vectors::never, .ranges = &steps, .other_roots = states, .settings = settings};
  }
};

/// Combines the elements of each row, apart from the fields that it stores for each cell. If it has `steps`, a row goes
/// through its columns once for each, and the coordinate `at_segment` numbers them.
struct FoldPattern {
  Operator op;
  Epilogue epilogue;
  CellStores cells = {};
  Ranges steps = {};
  [[nodiscard]] bool has_steps() const { return steps.count != no_id; }
  PatternParts parts() { return {"fold", Vectors::loads, &op, &epilogue, &cells, has_steps() ? &steps : nullptr}; }
};

/// For each batch, row and column, sums the products of the element's two fields over `terms.count` terms, which the
/// coordinate `at_segment` numbers. The first field does not depend on the column, nor the second on the row. The
/// epilogue is a function of `at_batch`, `at_row` and `at_column` here, and its only operand is the total.
struct ContractionPattern {
  Epilogue epilogue;
  Ranges terms;

  PatternParts parts() {
    return {.name = "contraction", .vectors = Vectors::never, .epilogue = &epilogue, .ranges = &terms};
  }
};

/// As a contraction, for any `term` and any operator that has a neutral element. The first `left_fields` of the element
/// do not depend on the column, nor the others on the row, and they are all the operands of the term.
///
/// On a GPU, one more fold may run `across` the columns, over a function of each total. There is then a result for each
/// batch and row, and the epilogue takes that fold's totals.
struct PairedFoldPattern {
  Operator op;
  Epilogue epilogue;
  Ranges terms;
  Id term, left_fields;
  SmallVector<Phase> across = {};

  [[gnu::noinline]] PatternParts parts() {
    const char* const name = across.empty() ? "paired_fold" : "folded_pairs";
    return {name, Vectors::never, &op, &epilogue, nullptr, &terms, &across, {&term}, {left_fields}};
  }
};

/// Combines each prefix of the one row. Exclusive prefixes leave out their own cell, and there is one more of them.
struct ScanPattern {
  Operator op;
  Epilogue epilogue;
  bool is_exclusive;
  PatternParts parts() {
    return {.name = "scan", .vectors = Vectors::results, .op = &op, .epilogue = &epilogue, .settings = {is_exclusive}};
  }
};

/// Each cell is a line of `steps.count` elements, which the coordinate `at_segment` numbers, and neighbouring columns
/// are neighbours in memory. It combines each prefix of each line. The epilogue is a function of the cell and the step.
struct ColumnScanPattern {
  Operator op;
  Epilogue epilogue;
  Ranges steps;

  PatternParts parts() { return {"scan_columns", Vectors::never, &op, &epilogue, nullptr, &steps}; }
};

/// Stores, in order, the elements whose last field is true, without that field. One more output gets their number.
struct FilterPattern {
  static PatternParts parts() { return {"filter", Vectors::never}; }
};

/// Combines the elements of each segment of each row. The rows all have the same segments.
struct SegmentedFoldPattern {
  Operator op;
  Epilogue epilogue;
  Ranges segments;
  PatternParts parts() { return {"fold_segments", Vectors::loads, &op, &epilogue, nullptr, &segments}; }
};

/// Combines each prefix of each segment of the one row.
struct SegmentedScanPattern {
  Operator op;
  Epilogue epilogue;
  Ranges segments;
  PatternParts parts() { return {"scan_segments", Vectors::results, &op, &epilogue, nullptr, &segments}; }
};

/// Combines each element into the outputs at the position in its last field, unless that is -1. An empty operator
/// overwrites.
struct PermutePattern {
  Operator op;
  PatternParts parts() { return {"permute", Vectors::loads, &op}; }
};

/// Stores each element after all earlier ones with the same digit, which is its last field.
struct RadixPartitionPattern {
  Ranges digits;
  PatternParts parts() { return {.name = "radix_partition", .vectors = Vectors::never, .ranges = &digits}; }
};

/// Adds to the output, for each byte of the one row's elements and each of its values, how often that occurs.
struct DigitCountPattern {
  static PatternParts parts() { return {"count_digits", Vectors::loads}; }
};

/// Sorts the elements of each row, which are unsigned keys, and stably. The epilogue is a function of the row and of a
/// column of the sorted row, and its only operand is the column that the element came from.
struct RowOrderPattern {
  Epilogue epilogue;

  PatternParts parts() { return {.name = "order_rows", .vectors = Vectors::never, .epilogue = &epilogue}; }
};

/// Finds the `kept.count` least elements of each row, which are unsigned keys, and the earlier of equals. The epilogue
/// is a function of the row and of `at_segment`, which numbers those from left to right. Its only operand is their
/// column.
struct LeastOfRowsPattern {
  Epilogue epilogue;
  Ranges kept;

  PatternParts parts() {
    return {.name = "least_of_rows", .vectors = Vectors::never, .epilogue = &epilogue, .ranges = &kept};
  }
};

/// Takes each row through its phases, and then stores the epilogue for the row and the element for each cell. If it has
/// `steps`, neighbouring rows are neighbours in memory, and the coordinate `at_segment` numbers the sets of such rows.
struct RowsPattern {
  SmallVector<Phase> phases;
  Epilogue epilogue;
  CellStores cells;
  Ranges steps = {};
  [[nodiscard]] bool has_steps() const { return steps.count != no_id; }
  PatternParts parts() {
    return {"rows",  has_steps() ? Vectors::never : Vectors::whole_rows,
            nullptr, &epilogue,
            &cells,  has_steps() ? &steps : nullptr,
            &phases};
  }
};

/// The axes of a tile of stages. One of rank 1 has a single row.
enum TileAxis : std::uint8_t { row_axis, column_axis };

template <class T>
using ByTileAxis = std::array<T, 2>;

/// A read of a field of an earlier stage, at a fixed offset from the cell.
struct Tap {
  Id field = 0;                            // among those of all the stages
  ByTileAxis<Id> neighbour{no_id, no_id};  // the `neighbour` node whose boundary applies, if there is one
  ByTileAxis<std::int64_t> offset{};

  [[nodiscard]] bool is_beside() const { return offset != ByTileAxis<std::int64_t>{}; }
  bool operator==(const Tap&) const = default;
};

/// By axis, a number of cells by the first end and by the last.
using Halo = ByTileAxis<std::array<int, 2>>;

/// Where the values of a stage are right.
struct StageRegion {
  ByTileAxis<int> shortfall{};  // of its extents, from the grid's
  Halo wrong{};             // the border of a tile in which it has read the wrong neighbours, in the first iteration
  bool is_at_edge = false;  // It changes no cell of a tile that is clear of the grid's edges.
};

/// Maps over one grid, each of which reads the earlier ones through `taps`. Those are the operands from 1 on, and the
/// element has only such. If it `repeats`, the element takes the place of the first stage's fields for another
/// iteration, and operand 0 counts the iterations that are done. A grid of rank 3 or more is a stack of `planes`, which
/// the coordinate `at_segment` numbers, and no stencil crosses those.
struct StagesPattern {
  SmallVector<Phase> stages;
  SmallVector<StageRegion> regions;  // by stage
  SmallVector<Tap> taps;
  Epilogue store;  // It has only a position, which follows the cell.
  StageRegion stored;
  Halo growth{};  // of the wrong border, in each further iteration
  ByTileAxis<bool> wraps{};
  bool repeats = false;
  int most_iterations = 1;
  Ranges planes = {};

  [[nodiscard]] const Tap* tap_of(const GraphNode& node) const {
    return node.op == Op::operand && node.attribute != 0 ? &taps[node.attribute - 1] : nullptr;
  }

  [[gnu::noinline]] PatternParts parts() {
    PatternParts of{repeats ? "time_tiled" : "stages", Vectors::never, nullptr, &store, nullptr, nullptr, &stages};
    of.ranges = planes.count != no_id ? &planes : nullptr;
    of.settings = {repeats, static_cast<Id>(most_iterations)};
    const auto add_region = [&of](const StageRegion& region) {
      of.settings.push_back(region.is_at_edge);
      for (const TileAxis axis : {row_axis, column_axis}) {
        for (const int cells : {region.shortfall[axis], region.wrong[axis].front(), region.wrong[axis].back()})
          of.settings.push_back(static_cast<Id>(cells));
      }
    };
    for (const StageRegion& region : regions) add_region(region);
    add_region(stored), add_region({.wrong = growth});
    for (Tap& tap : taps) {
      of.settings.push_back(tap.field);
      for (const TileAxis axis : {row_axis, column_axis}) {
        of.settings.push_back(2 * static_cast<Id>(tap.offset[axis]) + (tap.neighbour[axis] != no_id));
        if (tap.neighbour[axis] != no_id) of.other_roots.push_back(&tap.neighbour[axis]);
      }
    }
    return of;
  }
};

using Pattern = OneOf<MapPattern, FoldPattern, ScanPattern, FilterPattern, SegmentedFoldPattern, SegmentedScanPattern,
                      PermutePattern, RadixPartitionPattern, RowsPattern, StagesPattern, UpdatePattern, SweepPattern,
                      ContractionPattern, ColumnScanPattern, DigitCountPattern, RowOrderPattern, LeastOfRowsPattern,
                      SpreadPattern, ChainedProductsPattern, PairedFoldPattern>;

}  // namespace weft::inline WEFT_ABI::detail
