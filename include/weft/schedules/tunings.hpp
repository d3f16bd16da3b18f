// Every tuned number of the schedules.
#pragma once

#include <cstdint>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail::tuning {

// The GPU's numbers follow from keeping about 32 bytes a thread in flight. They have not been swept on hardware.
// The variables are those that benchmarks/tune.cpp sweeps. Each is a power of two, read when a launch is planned.
inline constexpr int vector_bytes = 16;
inline constexpr int vectored_element_bytes = 128;  // a thread combines wider elements one at a time
inline constexpr int threads = 256;
inline int blocks_per_multiprocessor = 8;
inline int map_items = 8;       // elements a thread
inline int stencil_rows = 4;    // rows a thread, which share their vertical neighbours
inline int fold_items = 16;     // elements a thread and round
inline int row_items = 16;      // elements a thread, of a row that stays in registers
inline int scan_items = 32;     // of 4 bytes; fewer of wider elements
inline int filter_items = 32;   // the same
inline int segment_items = 16;  // the same
inline int permute_items = 8;
inline int sort_items = 16;
inline int stencil_halo = 4;                     // cells at each side of a tile that goes through several rounds
inline constexpr int unrolled_nodes = 640;       // a function of n nodes gets at most this / n copies, or one vector's
inline constexpr std::int64_t block_row = 2048;  // a row this long may get a whole block
inline constexpr std::int64_t shared_bytes = 32 << 10;
inline constexpr std::int64_t permute_shared_bytes = 16 << 10;
inline constexpr std::int64_t locks = 1 << 20;
// A thread that waits for a lock sleeps for the first of these, and then twice as long each time, up to the others.
inline constexpr int first_sleep_nanoseconds = 32, shared_sleep_nanoseconds = 256, global_sleep_nanoseconds = 16384;
inline constexpr int transposed_bytes = 32;  // of one cell's loads that are turned in a tile

// The CPU's. Task sizes do not depend on the number of threads, so neither do the results.
inline int cpu_task = 1 << 16;                                // elements of light work
inline constexpr std::int64_t cpu_loop_task = 1 << 6;         // elements of work with a scalar loop
inline int cpu_tile_bytes = 256 << 10;                        // of a scan or a filter, held between its two passes
inline constexpr std::int64_t cpu_private_bytes = 256 << 10;  // of a permute's private targets
inline int cpu_lanes = 32;                                    // independent accumulators of a fold
inline int cpu_stencil_halo = 16;

}  // namespace weft::inline WEFT_ABI::detail::tuning
