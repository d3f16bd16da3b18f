// Prints a kernel as CUDA C++, or as C++ for the host.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "weft/kernel/kernel.hpp"
#include "weft/kernel/print/prelude.hpp"

namespace weft::inline WEFT_ABI::detail {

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
  std::string loops;  // on the host: the lanes of each innermost independent loop, and why if it has only one

  void add(const MathFunction& function) {
    if (!math.contains(function)) math.push_back(function);
  }
  void add(const KernelText& other) {
    body += other.body;
    for (const MathFunction& function : other.math) add(function);
  }
};

/// These give the kernel alone. It compiles after its prelude. On the host, its loops are widened to registers of at
/// most `vector_bytes`.
WEFT_API KernelText print_for_gpu(const Kernel& kernel);
WEFT_API KernelText print_for_host(const Kernel& kernel, int vector_bytes);

/// The names of types, and the helpers that `bodies` call.
WEFT_API std::string print_prelude(std::string_view bodies, Dialect dialect);

inline std::string print_cuda(const Kernel& kernel) {
  const std::string body = print_for_gpu(kernel).body;
  return print_prelude(body, Dialect::cuda) + "\n" + body;
}

}  // namespace weft::inline WEFT_ABI::detail

#ifndef WEFT_COMPILED
#include "weft/kernel/print/print.ipp"
#endif
