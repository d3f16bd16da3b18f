// A flat nest: a nest in the form that schedules take, apart from the program that it came from.
//
// The axes of each loop have become one, so an `index` is a Coordinate, and positions are plain arithmetic. An
// `argument` and a `load` are numbered as the kernel's parameters are.
#pragma once

#include <span>

#include "weft/core/arithmetic.hpp"
#include "weft/nest/nest.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Scalar arguments past this many are loaded from a table instead, to stay within the 4096 bytes of a launch.
inline constexpr std::size_t max_arguments = 256;

struct FlatNest : NestBody {
  Fields arguments, inputs;
  Id rows = no_id, columns = no_id;

  /// For each input, whether an output may have its memory, since no cell reads what another writes.
  SmallVector<bool> in_place;
  std::size_t first_cell_output = 0;  // The outputs from here on are stored cell by cell.

  /// The value of a size, which is a constant or an argument, at a launch with these arguments.
  [[nodiscard]] std::int64_t size(Id which, std::span<const Bits> values) const {
    const GraphNode& node = graph[which];
    return static_cast<std::int64_t>(node.op == Op::argument ? values[node.attribute] : node.bits);
  }

  /// The sizes whose product is the length of an output. For one past the last, the product is how often the element
  /// is evaluated, by any pattern but a contraction.
  [[nodiscard]] Ids factors_of_length(std::size_t output) const {
    if (output < first_cell_output) {
      const SpreadPattern* const spread = as<SpreadPattern>();
      return spread == nullptr         ? Ids{results}
             : spread->length != no_id ? Ids{spread->length}
                                       : Ids{results, spread->widths[output]};
    }
    const Ranges* const steps = as<FoldPattern>() != nullptr         ? &as<FoldPattern>()->steps
                                : as<RowsPattern>() != nullptr       ? &as<RowsPattern>()->steps
                                : as<SweepPattern>() != nullptr      ? &as<SweepPattern>()->steps
                                : as<ColumnScanPattern>() != nullptr ? &as<ColumnScanPattern>()->steps
                                : as<StagesPattern>() != nullptr     ? &as<StagesPattern>()->planes
                                                                     : nullptr;
    return steps != nullptr && steps->count != no_id ? Ids{steps->count, rows, columns} : Ids{rows, columns};
  }

  [[nodiscard]] std::int64_t output_length(std::size_t output, std::span<const Bits> values) const {
    std::int64_t length = 1;
    for (const Id factor : factors_of_length(output)) length *= size(factor, values);
    return length;
  }

  [[nodiscard]] std::int64_t cell_count(std::span<const Bits> values) const {
    return output_length(outputs.size(), values);
  }

  [[nodiscard]] bool one_row() const { return graph.is_constant(rows, 1); }
  [[nodiscard]] bool is_coordinate(Id id, Coordinate which) const {
    return graph[id].op == Op::index && graph[id].attribute == which;
  }

  /// Equal for two nests exactly when one kernel serves both.
  [[nodiscard, gnu::noinline]] Key key() const {
    const PatternParts of = parts();
    Key key{pattern.index(), element.size(), of.cells != nullptr ? of.cells->count : 0,
            of.epilogue != nullptr ? of.epilogue->values.size() : 0, of.settings.size()};
    if (of.op != nullptr) key.push_back(pair_key(of.op->commutes, static_cast<Id>(of.op->combine.size())));
    for (std::size_t k = 0; of.phases != nullptr && k != of.phases->size(); ++k) {
      const Phase& phase = (*of.phases)[k];
      key.push_back(
          pair_key(2 * static_cast<Id>(phase.kind) + phase.op.commutes, static_cast<Id>(phase.values.size())));
    }
    key.push_back(no_id);
    for (std::size_t k = 0; k != inputs.size(); ++k) key.push_back(pair_key(static_cast<Id>(inputs[k]), in_place[k]));
    for (const Id setting : of.settings) key.push_back(setting);
    key.push_back(pair_key(rows, columns));
    for (const Id root : roots()) key.push_back(root);
    key.push_back(no_id);
    for (Id id = 0; id != graph.size(); ++id)
      append_key(key, graph[id], graph[id].operands.data(), graph[id].operands.size());
    return key;
  }
};

}  // namespace weft::inline WEFT_ABI::detail
