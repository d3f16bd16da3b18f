// The numbers in the workloads, for weft and its peers alike.
#pragma once

inline constexpr float saxpy_factor = 2.5F;
inline constexpr float rate = 0.02F, volatility = 0.3F, root_half = 0.70710678F;
inline constexpr float softening = 0.01F;
inline constexpr int bins = 256;
inline constexpr int steps = 64;
inline constexpr int short_row = 16;
