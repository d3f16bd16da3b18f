// What the pass that makes stages asks of each shape of tile.
#pragma once

#include <optional>

#include "weft/plan/splice.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Where an array is read, from the place of a tile's cell.
enum class Grain : std::uint8_t {
  unread,
  cell,  // It has an element for each cell, and is read only at those of the tile.
  row,   // It has one for each row, and is read only at the cell's own.
  far,
};

/// A kernel that is to be computed in a tile.
struct TileStage {
  const KernelStep* step;
  std::shared_ptr<Nest> nest;         // in the form that the tiling needs
  Grain grain;                        // of its outputs
  SmallVector<Relation> bounds = {};  // on which that form relies
};

/// A consumer, and the producers that would share its tile.
struct TilePlan {
  std::size_t placement;          // which of the ways to lay the tile on the consumer's axes
  SmallVector<TileStage> stages;  // in the order of their steps, so the consumer is the last
  KeySet stored;                  // those of their outputs that are needed outside the tile

  [[nodiscard]] Block separate() const {
    Block steps;
    for (const TileStage& stage : stages) steps.push_back({*stage.step});
    return steps;
  }
};

class Tiling {
 public:
  struct Merged {
    Step step;  // It keeps the separate kernels as the alternative, for sizes that do not suit.
    double repeated_additions = 0;
  };

  virtual ~Tiling() = default;

  [[nodiscard]] virtual std::size_t placements(const KernelStep& consumer) const = 0;

  /// The stage that a step would be, before those of `tile`, which read its outputs at the grain `wanted`. The first
  /// step to be offered is the consumer.
  virtual std::optional<TileStage> admit(const TilePlan& tile, const KernelStep& step, Grain wanted) = 0;

  virtual Grain grain_of(const TilePlan& tile, const TileStage& stage, const LoadView& load) = 0;

  virtual std::optional<Merged> merge(const TilePlan& tile) = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
