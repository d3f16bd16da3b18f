// The parts that patterns are made of. Every Id here is a node of the nest's own graph.
#pragma once

#include <cstdint>

#include "weft/core/key_map.hpp"

namespace weft::inline WEFT_ABI::detail {

/// An associative function of two elements, whose fields are the graph's `operand` nodes.
struct Operator {
  Ids combine;
  bool commutes = false;
};

/// What is stored for each result. `values` take the result's total as their operands, followed by whether it is the
/// total of anything. Both they and `position` are functions of the coordinate `at_result`, or of the row
/// where each row has one result.
struct Epilogue {
  Id position = no_id;
  Ids values;
};

/// The last `count` fields of each cell's element are stored in the last `count` outputs, at `position`.
struct CellStores {
  std::size_t count = 0;
  Id position = no_id;
};

/// A number of segments or digits, and where each begins and perhaps ends, as functions of the coordinate `at_segment`.
struct Ranges {
  Id count = no_id;
  Ids bounds;
};

/// One pass over a row that stays on chip. Later functions find what the phases have left as their `operand`s, in
/// order, with each fold's total in place of its element.
struct Phase {
  enum class Kind : std::uint8_t {
    cells,  // It leaves `values` for each cell.
    row,    // It leaves them once for the row.
    fold,   // It leaves their total under `op` for the row.
  };
  Kind kind;
  Ids values;
  Operator op = {};
};

/// How a GPU's thread may take consecutive cells.
enum class Vectors : std::uint8_t {
  never,       // Its lanes vote on each element, so it takes one at a time.
  loads,       // It loads vectors, and stores them only for its CellStores.
  results,     // It has a result for each cell too, and stores vectors of those.
  whole_rows,  // As `loads`, but only if each row is a whole number of vectors.
};

/// What code that serves every pattern must know of one. The pointers lead into the pattern, or are null.
struct PatternParts {
  const char* name;
  Vectors vectors;
  Operator* op = nullptr;
  Epilogue* epilogue = nullptr;
  CellStores* cells = nullptr;
  Ranges* ranges = nullptr;
  SmallVector<Phase>* phases = nullptr;
  SmallVector<Id*> other_roots = {};
  Ids settings = {};  // whatever else tells two kernels of the pattern apart
};

}  // namespace weft::inline WEFT_ABI::detail
