// weft: an array language that fuses C++ lambdas into GPU and CPU kernels. This header is all of it.
#pragma once

// fmt 9 drops constexpr when it sees nvcc, and then does not compile as C++20. fmt 11 brought base.h.
#if defined(__NVCC__) && !__has_include(<fmt/base.h>)
#pragma push_macro("__NVCC__")
#undef __NVCC__
#include <fmt/format.h>
#pragma pop_macro("__NVCC__")
#endif

// The typestate annotations are for callers: inside weft, handles are checked at run time.
#ifdef __clang__
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wconsumed"
#endif

#include "weft/core/config.hpp"

#ifdef WEFT_LOWERS_OPTIMISATION
#include "weft/header_only.hpp"
#endif

#include "weft/algorithms/algorithms.hpp"
#include "weft/api/access.hpp"
#include "weft/api/debug_print.hpp"
#include "weft/api/distribution.hpp"
#include "weft/api/format.hpp"
#include "weft/api/mdspan.hpp"
#include "weft/api/npy.hpp"
#include "weft/api/pools.hpp"
#include "weft/api/profiler.hpp"

#include "weft/handwritten/kernel.hpp"
#include "weft/lang/array_control.hpp"
#include "weft/lang/assembly.hpp"
#include "weft/lang/contractions.hpp"
#include "weft/lang/numbered_axes.hpp"
#include "weft/lang/order_statistics.hpp"
#include "weft/lang/permute.hpp"
#include "weft/lang/random.hpp"
#include "weft/lang/recurrences.hpp"
#include "weft/lang/segments.hpp"
#include "weft/lang/sorting.hpp"
#include "weft/lang/std_math.hpp"
#include "weft/lang/stencil.hpp"
#include "weft/lang/vmap.hpp"

#ifdef __clang__
#pragma clang diagnostic pop
#endif
