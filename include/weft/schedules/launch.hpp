// What a schedule is given for one launch, and what it decides: which variant of the kernel, and how many blocks.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <type_traits>

#include "weft/core/ids.hpp"
#include "weft/core/options.hpp"
#include "weft/core/scalar_type.hpp"
#include "weft/core/tunings.hpp"
#include "weft/ir/intervals.hpp"
#include "weft/nest/nest.hpp"

namespace weft::inline WEFT_ABI::detail {

class KernelDriver;

struct Target {
  enum class Kind : std::uint8_t { gpu, cpu };
  Kind kind = Kind::gpu;
  int processors = 1;  // multiprocessors, or threads
  /// The most shared memory that a block may have. Unless a device says otherwise, it is an sm_75's, the least.
  std::size_t shared_bytes = std::size_t{64} << 10;
  int block_size = 0;  // of a map, if the caller chose one
  Tunings tunings = {};
  const KernelDriver* driver = nullptr;  // It has the libraries. There is none if no device is open.
  std::uint8_t instruments = 0;
  /// The kernels are compiled with the user's program, before any launch is known. So each nest must have a general
  /// variant.
  bool is_precompiled = false;

  [[nodiscard]] bool polls() const { return (instruments & polls_for_stop) != 0; }
};

/// The values of one launch. Pointers are given by their addresses.
struct Call {
  std::span<const Bits> arguments, inputs, outputs;
  std::int64_t iterations_left = 1;  // of the loop that a time-tiled nest belongs to
  bool is_staged = false;            // Its results are read while they are still in cache.
};

/// What the values of one launch prove about a nest. A kernel may rely on them, since they select its variant.
struct Findings {
  enum Flag : std::uint16_t {
    nothing = 0,
    holds = 1,           // This test is true wherever it is evaluated.
    rising = 2,          // A run of this load is one aligned vector.
    falling = 4,         // The same, with its elements in reverse.
    store_rising = 8,    // A run of stores at this position is one aligned vector.
    store_falling = 16,  // The same, with its elements in reverse.
    transposed = 32,     // This load is contiguous from row to row, and is to be turned in a tile.
    // These are for a division or a remainder, whose divisor is then positive.
    natural = 64,           // Its dividend is not negative.
    narrow = 128,           // Both operands fit in 32 bits. On a GPU, any other use of indices may have this too.
    by_power_of_two = 256,  // Its divisor is one and the same power of two throughout.
    wraps_once = 512,  // Its dividend is within one divisor of the remainder's range. Or it is a neighbour that meets
                       // an edge once at most.
    // This load of a contraction's operand is contiguous from row to row, or from column to column.
    along_lines = 1024,
    // The guard of this load is the same throughout a linear piece, and its array is as long as any piece can be.
    spans_piece = 2048,
  };

  static constexpr std::int16_t irregular = std::numeric_limits<std::int16_t>::min();

  SmallVector<std::uint16_t> flags;  // by node
  int width = 1;                     // the consecutive columns of a run
  /// For a CPU that is to take its rows in linear pieces: by node, how much it grows within a piece when the column
  /// grows by `period`, or `irregular`. It is empty otherwise.
  SmallVector<std::int16_t> slopes = {};
  int period = 1;
  /// For a CPU whose vectors gain by narrower integers: by node, a set of Holders. It is empty otherwise.
  SmallVector<std::uint8_t> fits = {};
  struct KnownArgument {
    Id number;
    std::int64_t value;
    bool operator==(const KnownArgument&) const = default;
  };
  SmallVector<KnownArgument> known_arguments = {};  // those that the kernel has as constants
  /// For a CPU: the results are too large to stay in cache, and neighbouring cells or results are stored side by side.
  bool non_temporal = false;
  /// For a CPU: it is a map or a fold with scalar loops, and has enough columns for vectors to run across those.
  bool loops_in_lanes = false;
  /// Nothing has been sought, since the variant is general: it and a few like it serve every launch of the nest.
  bool is_general = false;

  [[nodiscard]] bool has(Id node, int any_of_flags) const { return (flags[node] & any_of_flags) != 0; }
  bool operator==(const Findings&) const = default;
};

struct Sizes {
  std::int64_t rows, columns, results;
  std::int64_t segments = 0;
  std::int64_t inner_rows = 1;  // the extent that `outer_row` divides by, if it does so evenly; else 0
  bool column_major = false;    // whether most loads are contiguous from row to row, and not along a row
  bool all_pairs = false;       // whether every row loads the same columns
  std::int64_t batches = 0;     // of a product
};

/// Room for a schedule's own struct of plain numbers, so that the engine can compare and keep it without its type.
struct ErasedNumbers {
  std::int64_t words[4]{};

  template <class Numbers>
  static ErasedNumbers from(const Numbers& numbers) {
    static_assert(std::is_empty_v<Numbers> || std::has_unique_object_representations_v<Numbers>, "It has padding.");
    static_assert(sizeof(Numbers) <= sizeof words);
    ErasedNumbers erased;
    if constexpr (!std::is_empty_v<Numbers>) std::memcpy(erased.words, &numbers, sizeof numbers);
    return erased;
  }

  template <class Numbers>
  [[nodiscard]] Numbers as() const {
    Numbers numbers{};
    if constexpr (!std::is_empty_v<Numbers>) std::memcpy(static_cast<void*>(&numbers), words, sizeof numbers);
    return numbers;
  }

  bool operator==(const ErasedNumbers&) const = default;
};

/// Everything beside the nest and the target that a kernel's text depends on.
struct Variant {
  std::size_t candidate = 0;  // its position among the nest's schedules for the target
  ErasedNumbers config = {};
  Findings findings = {};

  bool operator==(const Variant&) const = default;
};

/// One way in which a CPU's launch can be cut into units, of which any may run apart from the others.
struct Cut {
  enum class Way : std::uint8_t {
    none,
    blocks,  // A unit is a block.
    cells,   // It is a line, whose cells the kernel is given as its Share.
    rows,    // It is a row of one batch of a contraction, which is given likewise.
    terms,   // It is a term. Those of a batch must go in order, in whole multiples of the grain.
  };

  Way way = Way::none;
  Coordinate along = at_row;  // A line is one value of this.
  std::int64_t lines = 0, units = 0;
  double lines_each = 1;
  std::int64_t grain = 1;              // A part with fewer units would repeat too much work.
  std::int64_t period = 0;             // the lines of a batch, if there are batches
  std::int64_t scratch = 0;            // the elements that it adds to each scratch array
  std::int64_t plane = 0, planes = 1;  // A cut by cells may have just one of so many equal runs of the lines.

  static Cut by_blocks(Coordinate along, std::int64_t lines, std::int64_t blocks, double lines_each) {
    return {Way::blocks, along, lines, blocks, lines_each};
  }
};

/// The cells, rows or terms that one call of a kernel covers, and how many of them go to a block.
template <class Number>
struct Share {
  Number first{}, end{}, each{};
  Number is_of_terms{};

  [[nodiscard]] Number word(std::size_t k) const { return std::array{first, end, each, is_of_terms}[k]; }
};

struct Launch {
  static constexpr std::size_t geometry_words = sizeof(ErasedNumbers) / sizeof(std::int64_t);

  std::int64_t blocks = 0;
  ErasedNumbers geometry = {};  // the schedule's own scalar arguments, each of 64 bits
  std::int64_t scratch = 0;     // elements in each scratch array
  std::int64_t zeroed = 0;      // elements in the zeroed array
  std::int64_t iterations = 1;  // how many iterations of its loop a time-tiled nest does
  Share<std::int64_t> share = {};
  std::array<Cut, 2> cuts = {};

  /// The value of a parameter whose role is `geometry`. The share's follow the schedule's own.
  [[nodiscard]] std::int64_t word(std::size_t k) const {
    return k < geometry_words ? geometry.words[k] : share.word(k - geometry_words);
  }

  /// The cut of one of so many equal runs of a map's rows. A single row is cut into its columns.
  [[nodiscard]] Cut cut_of_plane(std::int64_t plane, std::int64_t planes) const {
    const bool is_row = cuts.front().lines == planes;
    const std::int64_t lines = is_row ? share.end : cuts.front().lines;
    return {.way = Cut::Way::cells,
            .along = is_row ? at_column : at_row,
            .lines = lines,
            .units = lines / planes,
            .plane = plane,
            .planes = planes};
  }

  /// The call that runs some units.
  struct Part {
    std::int64_t first_block, blocks, of_blocks;
    Share<std::int64_t> share;
  };

  /// It has one block if it can, unless it is to be spread over several `threads`.
  [[nodiscard]] Part part(const Cut& cut, std::int64_t first, std::int64_t end, std::int64_t threads) const {
    if (cut.way == Cut::Way::none) return {0, blocks, blocks, share};
    if (cut.way == Cut::Way::blocks) return {first, end - first, blocks, share};
    const std::int64_t scale = cut.way == Cut::Way::cells ? share.end / cut.lines : 1;
    const std::int64_t origin = cut.plane * cut.units * scale;
    const std::int64_t length = (end - first) * scale;
    const std::int64_t count = threads == 1                 ? 1
                               : cut.way == Cut::Way::cells ? ceil_div(length, share.each)
                                                            : std::min(blocks, threads);
    return {0,
            count,
            count,
            {origin + first * scale, origin + end * scale, ceil_div(length, count), cut.way == Cut::Way::terms}};
  }

  /// A schedule declares its geometry as a template, of which the host fills in one instance and the kernel reads
  /// another.
  template <template <class> class Geometry>
  void set_geometry(const Geometry<std::int64_t>& values) {
    geometry = ErasedNumbers::from(values);
  }
};

}  // namespace weft::inline WEFT_ABI::detail
