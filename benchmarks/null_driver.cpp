// A CUDA driver for an sm_90 on which every call succeeds and does nothing, so that only the host's share is timed.
#include <array>
#include <tuple>

#include "weft/backends/cuda/driver.hpp"

namespace {

using namespace weft::detail::cuda;

/// Gives each output a value that keeps weft going.
template <class T>
void answer(T /*input*/) {}
void answer(int* number) { *number = 1; }
void answer(std::size_t* bytes) { *bytes = std::size_t{1} << 36; }
void answer(unsigned long long* address) { *address = std::uint64_t{1} << 40; }
void answer(void** handle) {
  static std::array<std::byte, 4 << 20> memory;
  *handle = memory.data();
}

template <class First = int, class... Rest>
int succeed(std::string_view name, First first, Rest... rest) {
  if constexpr (std::same_as<First, int*>) {
    if (name == "cuDriverGetVersion") return *first = 13000, 0;
    if constexpr (sizeof...(Rest) == 2) {
      const int which = std::get<0>(std::tuple(rest...));
      return *first = which == attribute_major ? 9 : which == attribute_minor ? 0 : 132, 0;
    }
  }
  answer(first);
  return 0;
}

template <const char* Name, class... Parameters>
int entry(Parameters... arguments) {
  return succeed(Name, arguments...);
}

}  // namespace

// Each symbol resolves to an instance of `entry`.
#define WEFT_NULL_ENTRY(name, ...)                                                \
  static constexpr char name##_text[] = #name;                                    \
  extern "C" auto* name##_resolver() { return &entry<name##_text, __VA_ARGS__>; } \
  extern "C" int name(__VA_ARGS__) __attribute__((ifunc(#name "_resolver")));
WEFT_DRIVER_FUNCTIONS(WEFT_NULL_ENTRY)  // NOLINT
