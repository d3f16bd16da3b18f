// Every tuned number of the planner and the schedules. A Target has its own copy of those that are not static, and
// `./dev tune` sweeps those that matter most. A number that an algorithm's layout or a proof rests on stays beside
// that.
//
// The GPU's numbers follow from keeping about 32 bytes a thread in flight. They have not been swept on hardware. The
// CPU's task sizes do not depend on the number of threads, so neither do its results. Counts of items are powers of
// two, but for the sort's.
#pragma once

#include <cstddef>
#include <cstdint>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail {

struct Tunings {
  int unrolled_nodes = 640;   // A function of n nodes gets at most this / n copies, or those of one vector.
  int transposed_bytes = 32;  // the most bytes of one cell's loads that are turned in a tile
  int transposed_side = 16;   // A thinner array is not turned in tiles.
  int locks = 1 << 20;        // the most locks that the targets of a permute share

  // Each rounding of a running total of floats adds to its error, so a new one is started after about this many. The
  // manual's bound on the error of a sum follows from it.
  int longest_chain = 1024;

  int held_row_bytes = 64 << 10;    // of a row that stays in a CPU's cache, or in 16 registers of each of 1024 threads
  int crossed_row_bytes = 8 << 10;  // likewise, of a row that lies along an outer axis,
  int fewest_crossed_rows = 16;     // and how many of those must lie side by side

  // A fold over pairs is tiled from these sizes on.
  int fewest_paired_lines = 8;
  int fewest_paired_terms = 4;
  int fewest_paired_results = 1024;

  // A GPU computes a product in bands if each has at least this many rows and cells,
  int band_rows = 512;
  int band_cells = 1 << 21;
  int band_reuse = 8;  // and this many rows for each term. The product must have twice as many columns.

  // Loops and tiny rows that become scalar functions.
  int fewest_merged_iterations = 8;  // A loop with fewer stays as it is, unless it has `many_rows` cells.
  int unrolled_extent = 16;          // of an axis of a state, and the iterations of a loop that is unrolled
  int unrolled_terms = 32;           // of a fold or a product
  int unrolled_state = 300;          // scalars of a row,
  int unrolled_lone_state = 24;      // or if there are fewer rows than that
  int short_function_nodes = 2500;
  int unrolled_function_nodes = 20'000;  // if there are `fewest_unrolled_rows`
  int unrolled_side = 8;                 // of the matrices of a product outside a loop,
  int fewest_unrolled_rows = 1024;       // and how many there must be

  // Parallel loops.
  int fewest_parallel_iterations = 64;
  int fewest_tiled_rows = 16;        // of a loop that is cut into tiles, and the fewest tiles
  int block_loop_cells = 1 << 13;    // of a step that one block of a GPU makes
  int block_loop_items = 4;          // cells a thread, unless that would give all the blocks together
  int block_loop_threads = 1 << 16;  // more threads than this
  int iterations_per_wait = 16;      // of a GPU's loop whose test reads an array,
  int batched_loop_cells = 1 << 24;  // if its arrays have no more cells than this.
  int small_loop_cells = 1 << 17;    // With more than this, its first batches are shorter.
  int split_update_cells = 1 << 21;  // from which a stencil that updates its own array goes to new memory
  int cpu_split_update_cells = 1 << 9;
  int cpu_short_tiled_row = 16;
  int cpu_tiled_step_cells = 1 << 12;   // of a tile
  int cpu_tiled_state_cells = 1 << 17;  // likewise
  int cpu_loop_tasks = 8;               // for each thread

  // The GPU.
  int spread_threads = 128;
  int vector_bytes = 16;
  int vectored_element_bytes = 128;  // A thread combines wider elements one at a time.
  int combined_run_bytes = 512;      // of the elements that it combines from one vector of each input
  int threads = 256;
  int blocks_per_multiprocessor = 8;
  int map_items = 8;       // elements a thread
  int stencil_rows = 4;    // rows a thread, which share their vertical neighbours
  int fold_items = 16;     // elements a thread and iteration
  int row_items = 16;      // elements a thread, of a row that stays in registers
  int scan_items = 32;     // elements of 4 bytes a thread, and fewer of wider ones
  int filter_items = 32;   // likewise
  int segment_items = 32;  // likewise
  int permute_items = 8;
  int sort_items = 12;             // keys of 4 bytes a thread, and fewer of wider elements
  int sweep_threads = 64;          // A sweep has few threads, which small blocks spread over more multiprocessors.
  int sweep_steps = 8;             // steps of a line whose loads are in flight together
  int sweep_ahead_bytes = 256;     // that a thread loads down a column while it takes the steps before them
  int sweep_warps = 4;             // for each multiprocessor, up to which a warp along rows takes fewer lines
  int sweep_tile_bytes = 6 << 10;  // of a warp that sweeps along rows
  int many_rows = 4096;            // From this many short rows on, a fold has a kernel for their very length.
  int block_row = 2048;            // A row this long may get a whole block.
  int shared_bytes = 32 << 10;
  int most_shared_bytes = 1 << 20;      // that a block fills, where it takes as much as the device has
  int filter_packed_bytes = 128;        // Of wider elements, a filter keeps only the positions in shared memory.
  int permute_shared_bytes = 16 << 10;  // More targets than this get a multiprocessor for each copy of them.
  int permute_reuse = 4;                // elements that a block takes for each of its private targets, at least
  int permute_slices = 4;               // The most parts that they are cut into, if they do not fit even so.
  int permute_sliced_nodes = 256;       // The function is evaluated for each part, so this bounds all those together.
  int least_items = 16;                 // keys a thread, among which the least are sought
  int least_tile = 8192;                // the most of those keys for a block
  int thin_side = 8;                    // A contraction with fewer rows or columns is a fold.
  int has_tensor_cores = 1;             // It is 0 for a GPU before sm_80.
  int library_side = 128;               // cuBLAS is worth a pass over an array that serves this many products.
  int solver_side = 33;                 // From this many rows on a matrix goes to cuSOLVER,
  int solver_rows_per_turn = 4;         // if it has this many for each matrix of its batch.
  int tiled_iterations = 4;             // the most that a tile goes through, and an eighth of those along a line
  int stencil_tile_items = 12;
  int stencil_tile_columns = 64;
  int stencil_tile_bytes = 48 << 10;
  int stage_threads = 1024;           // of a tile that makes one pass
  int stencil_held_bytes = 144;       // of the state that a thread keeps in registers
  int fewest_staged_cells = 1 << 19;  // of a grid whose stencils share one kernel,
  int narrowest_staged_grid = 48;     // and the least of its extents

  // A thread that waits for a lock sleeps for the first of these, and then twice as long each time, up to the others.
  int first_sleep_nanoseconds = 32;
  int shared_sleep_nanoseconds = 256;
  int global_sleep_nanoseconds = 16384;

  // The CPU.
  int cpu_task = 1 << 16;               // elements of light work
  int cpu_loop_task = 1 << 6;           // elements of work that has a scalar loop
  int cpu_tile_bytes = 256 << 10;       // of a scan or a filter, held between its two passes
  int cpu_private_bytes = 256 << 10;    // of a permute's private targets
  int cpu_permute_batch = 64;           // elements that are computed together before they are sent
  int cpu_permute_copies_log2 = 4;      // of the private copies of a few targets
  int cpu_lanes = 32;                   // independent accumulators of a fold
  int cpu_narrow_lanes = 8;             // likewise, for many rows that would not fill those twice
  int cpu_interleaved_cells = 1 << 20;  // of a fold whose rows take turns
  int cpu_short_row = 16;               // Rows up to this long are unrolled,
  int cpu_many_rows = 4096;             // if there are at least this many.
  int cpu_longest_period = 4;     // columns that are taken at a time, so that an index divided by as many is linear
  int cpu_chunked_rounds = 16;    // iterations of a scalar loop whose independent part is computed together,
  int cpu_chunked_cost = 6;       // if that costs at least this many additions.
  int cpu_prefetch_bytes = 4096;  // how far ahead of a loop its loads are asked for
  int cpu_sweep_state_bytes = 16 << 10;  // of the lines of a sweep that one task takes across
  int cpu_sweep_lines = 4;               // lines of a sweep along rows whose steps are interleaved
  int cpu_vector_bytes = 32;             // The device sets this for its processor.
  bool cpu_byte_products = false;        // whether it has dot products of bytes, which the device sets too
  int cpu_stream_mebibytes = 1 << 30;    // Results this large get streaming stores. The device sets this too.
  int cpu_stream_columns = 256;          // Shorter rows do not.
  int cpu_stream_part_bytes = 2048;      // of the results that are gathered before they are streamed
  int cpu_panel_bytes = 1024;            // of the terms of a contraction that are packed at once, for one row or column
  int cpu_product_rows = 768;            // of a contraction's largest tile
  int cpu_product_row_bytes = 2048;      // likewise
  int cpu_longest_split = 1 << 20;       // terms that one task sums, which keeps floats within their stated accuracy
  int cpu_lone_solver_cells = 96 * 96;   // OpenBLAS keeps to one thread for such a matrix.
  int cpu_ranked_row = 128;              // A row up to this long is sorted by comparing all pairs.
  int cpu_loop_steps = 64;  // A loop over arrays is compiled whole if it has this many steps to go; if it is 0, always.
  int cpu_loop_cells = 1 << 17;         // Its steps must also have fewer cells than this, on average.
  int cpu_loop_scalar_cells = 24;       // A step with no more cells is code within that function,
  int cpu_loop_vector_cells = 1 << 12;  // and so is one with up to this many whose indices are linear.
  int cpu_staged_bytes = 2 << 20;       // of the smallest result that waits to be a stage,
  int cpu_cached_bytes = 20 << 20;      // and the least that stages must read and write together
  int cpu_band_bytes = 256 << 10;       // that one call of a stage moves
  int cpu_lag_bytes = 8 << 20;          // between a task's first stage and its last, in all their arrays

  // Costs, in additions. These and all that follow are the same for every Target.
  static constexpr int additions_per_byte = 10;  // that a GPU does in the time that a byte takes
  static constexpr int load_cost = 4;
  static constexpr int loop_cost = 1000;
  static constexpr int cheap_cost = 12;        // An array that costs no more is recomputed wherever it is read.
  static constexpr int cpu_hoisted_cost = 40;  // of a scalar that becomes an array over the axes that it follows
  static constexpr int hoisted_cost = 400;     // A GPU has arithmetic to spare, and pays more for a launch.

  // What shares a kernel. The counts of nodes also bound its compile time and its arguments.
  static constexpr std::size_t fused_nodes = 600;
  static constexpr std::size_t fused_copies = 128;  // of one array
  static constexpr std::size_t merged_nodes = 600;
  static constexpr std::size_t merged_distance = 24;           // in steps
  static constexpr std::size_t most_stages = 8;                // of a tile with a halo
  static constexpr std::size_t time_tiled_steps = 32;          // of a loop's body
  static constexpr std::int64_t unrolled_window_nodes = 2500;  // before the terms' equal nodes are merged
  static constexpr std::uint32_t fused_pieces = 8;             // of a concatenation
  static constexpr std::size_t merged_permutes = 16;
  static constexpr std::size_t masked_folds = 4;   // that replace a filter, each of which passes over all its input,
  static constexpr int masked_cost = 48;           // and the cost of their functions
  static constexpr int paired_operand_bytes = 16;  // of one side of a tiled fold over pairs
  static constexpr std::size_t paired_term_nodes = 40;
  static constexpr std::size_t chained_nodes = 200;         // of a GPU's kernel that keeps a product in registers
  static constexpr std::int64_t short_chained_row = 1024;   // Longer ones need enough rows to fill the device.
  static constexpr std::int64_t stored_operand_growth = 4;  // over what it reads, for a library's sake
  static constexpr std::int64_t chosen_bytes = 16 << 20;    // Past this, to copy a side is slower than to wait.
  static constexpr std::size_t band_levels = 4;             // Each computes a product again.
  static constexpr std::int64_t fewest_bands = 4;

  // The fixed numbers of the GPU.
  static constexpr int fewest_crossed_lanes = 8;            // Their floats fill a sector.
  static constexpr int fewest_sweep_steps = 4;              // of a warp's tile
  static constexpr int fewest_sweep_lines = 8;              // likewise
  static constexpr int digit_items = 16;                    // keys a thread and iteration
  static constexpr int filter_copies = 4;                   // iterations of the copy that are skipped, or made, as one
  static constexpr std::size_t commands_per_batch = 64;     // from which a loop submits its iterations
  static constexpr std::int64_t collected_bytes = 1 << 16;  // for one collective call, in place of messages

  // Those of the CPU.
  static constexpr int cpu_value_registers = 4;          // for each value of a vector loop
  static constexpr int cpu_unrolled_instructions = 160;  // of such a loop, in all its registers
  static constexpr int cpu_live_registers = 12;          // that hold the variables of its inner loops
  static constexpr int cpu_long_body = 200;              // So many instructions overlap with no second register.
  static constexpr int cpu_fold_streams = 4;          // parts of a long fold that are read in turn, for the prefetcher
  static constexpr int cpu_streamed_range = 1 << 15;  // the shortest such fold
  static constexpr int cpu_row_batch = 128;           // cells between two prefetches of the next row
  static constexpr int cpu_narrowest_band = 64;       // of rows that lie side by side
  static constexpr int cpu_widest_band = 1024;
  static constexpr int cpu_columns_ahead = 6;    // No processor's own prefetcher follows so many short runs.
  static constexpr int cpu_sort_task = 1 << 13;  // keys of rows that are sorted, or searched
  static constexpr int cpu_digit_task = 1 << 18;
  static constexpr int cpu_digit_batch = 256;   // that are computed together before they are counted
  static constexpr int cpu_segment_band = 64;   // rows that are cut alike,
  static constexpr int cpu_band_segments = 64;  // and the segments of them for a task
  static constexpr int cpu_short_segment = 32;
  static constexpr int cpu_skipped_terms = 16;                    // the fewest of a panel that is tested for zeros
  static constexpr int cpu_skipped_columns = 128;                 // They are a multiple of any panel's.
  static constexpr std::size_t cpu_loop_step_nodes = 400;         // of a step that is code within a compiled loop
  static constexpr std::int64_t cpu_loop_kept_bytes = 256 << 10;  // of a block that such a loop keeps for its next step
  static constexpr std::size_t cpu_waiting_launches = 160;
  static constexpr int cpu_staged_planes = 8;
  static constexpr std::int64_t cpu_fft_group_bytes = 512 << 10;  // of the lines that are transformed together,
  static constexpr std::int64_t cpu_fft_group_lines = 16;         // and the most of those
  static constexpr std::int64_t cpu_fft_task = 1 << 13;           // cells
  static constexpr std::size_t cpu_kernels_per_file = 12;         // Each entry of the cache holds its whole file.
};

}  // namespace weft::inline WEFT_ABI::detail
