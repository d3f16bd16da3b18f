// The version, and the choice between header-only and compiled use.
#pragma once

#define WEFT_VERSION_MAJOR 0
#define WEFT_VERSION_MINOR 3
#define WEFT_VERSION_PATCH 0

// WEFT_ABI names an inline namespace, so that objects built for different versions or modes fail to link instead of
// misbehaving. WEFT_API marks the few functions through which the templates reach the engine.
#ifdef WEFT_COMPILED
#define WEFT_ABI v0_3_0_compiled
#define WEFT_API
#else
#define WEFT_ABI v0_3_0
#define WEFT_API inline
#endif

// Marks a variable, or a function with a static one, of which a process must have only one. The dynamic linker then
// merges the copies in its shared libraries, even those that hide their other symbols.
#define WEFT_PROCESS_WIDE [[gnu::visibility("default")]]

// Where a header-only program asks GCC for more than -O1, the engine is compiled at -O1 all the same: see
// header_only.hpp. WEFT_LIGHTLY_OPTIMISED does that for one function template of the headers that are exempt.
// GCC does not inline such a function into code that is optimised more.
#if !defined(WEFT_COMPILED) && defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__) && !defined(__clang__) && \
    !defined(__NVCC__)
#define WEFT_LOWERS_OPTIMISATION
#define WEFT_LIGHTLY_OPTIMISED [[gnu::optimize("O1")]]
#else
#define WEFT_LIGHTLY_OPTIMISED
#endif

// Declared here so that every other header can reopen it as `weft::WEFT_ABI`.
namespace weft {
inline namespace WEFT_ABI {}
}  // namespace weft
