// Checks that the vector loads and stores of a kernel's source are still whole in its machine code.
#pragma once

#include <string>

#include "weft/backends/cuda/nvrtc.hpp"

/// How many of the vector accesses in `source` have become narrower ones. It compiles the source once more, with line
/// information, which ties each instruction to the access that it came from.
int count_split_vectors(const weft::detail::cuda::Nvrtc& nvrtc, const std::string& source);
