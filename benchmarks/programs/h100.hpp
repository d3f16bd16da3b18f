// The constants of the model. They are assumptions, and the bundle's step `calibrate` measures the first four.
#pragma once

namespace whole::h100 {

inline constexpr double launch_microseconds = 3, node_microseconds = 1.3, round_trip_microseconds = 10;
inline constexpr double bytes_a_microsecond = 3.0e6, l2_bytes_a_microsecond = 5.5e6, atomics_a_microsecond = 130e3;
inline constexpr double flops_a_microsecond = 60e6, narrow_flops_a_microsecond = 800e6, cycles_a_microsecond = 1700;

/// A kernel that moves no more than this finds its data in L2.
inline constexpr double cached_bytes = 25e6;

// These are of one multiprocessor. The rates count warps' instructions.
inline constexpr double issues_a_cycle = 4, integers_a_cycle = 2, doubles_a_cycle = 2, specials_a_cycle = 0.5;
/// A product of 16 x 8 x 16 floats, or twice the bytes, would take a cycle at the peak. Only wgmma reaches that, and we
/// take mma.sync to get 60% of it, which is 550 T/s in 16 bits.
inline constexpr double products_a_cycle = 0.6;
inline constexpr unsigned most_blocks = 32, most_warps = 64, registers = 65536, shared_bytes = 228 << 10;

}  // namespace whole::h100
