// Which bytes of its arrays each unit of a launch may touch.
#pragma once

#include "weft/exec/stages/reach.hpp"
#include "weft/exec/stages/span_set.hpp"

namespace weft::inline WEFT_ABI::detail {

/// One band of the elements of one of a launch's arrays.
struct StageFootprint {
  Band band;
  double lines_each;  // for a unit
  std::int64_t element_bytes;
  std::int64_t offset;  // of the array's first element in its block of memory
  Id array;             // At first it counts the launch's inputs and then its outputs, and later it is the block.
  Id is_write;

  /// It may reach past the end of the array.
  [[nodiscard]] Span bytes_of(const Span& units) const {
    const double first = std::max(band.first, std::floor(static_cast<double>(units.begin) * lines_each));
    const double last = std::min(band.last, std::ceil(static_cast<double>(units.end) * lines_each) - 1);
    if (units.empty() || first > last) return {};
    const auto byte = [this](double position) {
      return offset + static_cast<std::int64_t>(std::clamp(position, 0.0, 0x1p50)) * element_bytes;
    };
    return {byte(std::ceil(band.slope * first + band.low - slack)),
            byte(std::floor(band.slope * last + band.high + slack) + 1)};
  }

  /// The units that may touch some of `bytes`.
  [[nodiscard]] Span units_at(const Span& bytes) const {
    const auto position = [this](std::int64_t byte) {
      return std::floor(static_cast<double>(byte - offset) / static_cast<double>(element_bytes));
    };
    const double above = std::max(position(bytes.begin), 0.0) - band.high - slack;
    const double below = position(bytes.end - 1) - band.low + slack;
    if (bytes.empty() || bytes.end <= offset || (band.slope == 0 && (above > 0 || below < 0))) return {};
    const double first = band.slope == 0 ? band.first : std::max(band.first, std::ceil(above / band.slope));
    const double last = band.slope == 0 ? band.last : std::min(band.last, std::floor(below / band.slope));
    if (first > last) return {};
    return {static_cast<std::int64_t>(std::floor(first / lines_each)),
            static_cast<std::int64_t>(std::ceil((last + 1) / lines_each))};
  }

  /// Whether no two units share a byte.
  [[nodiscard]] bool is_disjoint() const {
    return band.high - band.low + 1 <= band.slope + slack && lines_each == std::floor(lines_each);
  }

  static constexpr double slack = 1e-3;
};
using Footprints = SmallVector<StageFootprint>;

/// Those of a launch that is cut by `cut`. If that has no way, the whole launch is one unit.
inline Footprints footprints_of(const NestTraits& traits, std::span<const Bits> arguments, const Findings& findings,
                                const Sizes& sizes, const Cut& cut) {
  constexpr std::size_t most_for_an_array = 12;
  const FlatNest& nest = traits.nest;
  const bool is_cut = cut.way != Cut::Way::none;
  LineReach reach(nest, arguments, findings, sizes, cut);
  SmallVector<Bands> bands(nest.inputs.size() + nest.outputs.size());
  for (Id id = 0; id != nest.graph.size(); ++id) {
    if (nest.graph[id].op != Op::load) continue;
    const LoadView load(nest.graph[id]);
    for (const Band& band : reach.positions(load.position, load.guard))
      reach.add(bands[load.input], band, most_for_an_array);
  }
  for (std::size_t k = 0; k != nest.outputs.size(); ++k) {
    const Id position = k >= nest.first_cell_output ? traits.cells.position : traits.epilogue.position;
    bands[nest.inputs.size() + k] = reach.positions(position, no_id);
  }
  Footprints all;
  for (Id array = 0; array != bands.size(); ++array) {
    const bool is_write = array >= nest.inputs.size();
    const ScalarType type = is_write ? nest.outputs[array - nest.inputs.size()] : nest.inputs[array];
    for (const Band& band : bands[array])
      all.push_back({band, is_cut ? cut.lines_each : 1, size_of(type), 0, array, is_write});
  }
  return all;
}

}  // namespace weft::inline WEFT_ABI::detail
