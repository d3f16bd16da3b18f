// WEFT_PRECOMPILE, which names the programs whose kernels CMake's `weft_precompile` puts inside a target.
//
// That function builds the sources twice. With WEFT_PRECOMPILING they are a generator, which writes a table of kernels.
// In the target itself, WEFT_KERNEL_TABLE names that table.
#pragma once

#include <concepts>

#include "weft/weft.hpp"

#define WEFT_DETAIL_JOIN(a, b) a##b
#define WEFT_DETAIL_NAME(number) WEFT_DETAIL_JOIN(weft_precompiled_, number)

#ifdef WEFT_PRECOMPILING

#include "weft/engine/precompiled/generator.hpp"

namespace weft::inline WEFT_ABI::detail::precompiled {

template <class F>
void rehearse(F f) {
  if constexpr (requires { requires std::same_as<decltype(std::function(f)), std::function<void()>>; }) {
    f();
  } else {
    static_cast<void>(weft::compile(f));
  }
}

}  // namespace weft::inline WEFT_ABI::detail::precompiled

/// The linker calls this in place of any `main` that the sources have.
extern "C" [[gnu::weak]] int __wrap_main(int count, char** arguments) {  // NOLINT
  return weft::detail::precompiled::generate({arguments, static_cast<std::size_t>(count)});
}

#define WEFT_PRECOMPILE(...)                                         \
  [[maybe_unused]] static const auto WEFT_DETAIL_NAME(__COUNTER__) = \
      ::weft::detail::precompiled::rehearsals().push_back([] { ::weft::detail::precompiled::rehearse(__VA_ARGS__); });

#else

/// At namespace scope. It takes a function that `compile` takes. Or it takes a rehearsal, which is a `void()` that
/// the build runs: each program that this compiles or runs is precompiled, with kernels for the sizes that it uses.
#define WEFT_PRECOMPILE(...) \
  [[maybe_unused]] static void WEFT_DETAIL_NAME(__COUNTER__)() { [[maybe_unused]] const auto weft_named = __VA_ARGS__; }

#ifdef WEFT_KERNEL_TABLE

#include "weft/engine/precompiled/link.hpp"

extern "C" [[gnu::visibility("hidden")]] const char WEFT_KERNEL_TABLE[];

namespace weft::inline WEFT_ABI::detail::precompiled {

/// It is made before the user's own static objects, which may compile programs.
static const TableLink own_table [[gnu::init_priority(101)]]{WEFT_KERNEL_TABLE};

}  // namespace weft::inline WEFT_ABI::detail::precompiled

#endif
#endif
