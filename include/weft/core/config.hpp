// The version, and the choice between header-only and compiled use.
#pragma once

#define WEFT_VERSION_MAJOR 0
#define WEFT_VERSION_MINOR 2
#define WEFT_VERSION_PATCH 0

// WEFT_ABI names an inline namespace, so that objects built for different versions or modes fail to link instead of
// misbehaving. WEFT_API marks the few functions through which the templates reach the engine.
#ifdef WEFT_COMPILED
#define WEFT_ABI v0_2_0_compiled
#define WEFT_API
#else
#define WEFT_ABI v0_2_0
#define WEFT_API inline
#endif

// Marks a variable, or a function with a static one, of which a process must have only one. The dynamic linker then
// merges the copies in its shared libraries, even those that hide their other symbols.
#define WEFT_PROCESS_WIDE [[gnu::visibility("default")]]

// Declared here so that every other header can reopen it as `weft::WEFT_ABI`.
namespace weft {
inline namespace WEFT_ABI {}
}  // namespace weft
