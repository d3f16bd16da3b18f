// Prints a kernel as CUDA C++, or as C++ for the host.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "weft/kernel/kernel.hpp"

namespace weft::inline WEFT_ABI::detail {

enum class Dialect : std::uint8_t { cuda, host };

/// An approximate math function that code for the host calls as weft_NAME.
struct MathFunction {
  std::string name;
  std::size_t arity;
  ScalarType type;

  bool operator==(const MathFunction& other) const { return name == other.name; }
};

struct KernelText {
  std::string body;
  SmallVector<MathFunction> math;
};

/// The kernel alone. It compiles after its prelude.
WEFT_API KernelText print_kernel(const Kernel& kernel, Dialect dialect);

/// The names of types, and the helpers that `bodies` call.
WEFT_API std::string print_prelude(std::string_view bodies, Dialect dialect);

inline std::string print_cuda(const Kernel& kernel) {
  const std::string body = print_kernel(kernel, Dialect::cuda).body;
  return print_prelude(body, Dialect::cuda) + "\n" + body;
}

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/kernel/print/print.ipp"
#endif
