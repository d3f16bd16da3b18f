// The source and the flags from which a kernel for the host is compiled.
#pragma once

#include <string>
#include <utility>

#include "weft/backends/cpu/host_compiler.hpp"
#include "weft/core/hash.hpp"
#include "weft/core/options.hpp"
#include "weft/kernel/print/host_source.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

/// Which processors the code must run on.
enum class Processor : std::uint8_t { own, any_of_its_width };

inline std::string architecture_of(int vector_bytes) { return format_text("cpu{}", vector_bytes); }

/// Whether this processor has all that code for any of that width may use.
inline bool runs_common_code([[maybe_unused]] int vector_bytes) {
#ifdef __x86_64__
  if (vector_bytes > 16 && !(__builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2"))) return false;
#endif
  return vector_bytes <= host_vector_bytes();
}

struct Printed {
  std::string symbol;
  KernelText text;
};

/// The kernel's symbol ends in a hash of its text, so that it is the same in any file and differs from all others
/// there.
inline Printed print_kernel(Kernel kernel, int vector_bytes) {
  const std::string name = std::exchange(kernel.name, "@");
  KernelText text = print_for_host(kernel, vector_bytes);
  std::string symbol = format_text("{}_{:x}", name, hash_of_bytes(text.body));
  for (std::size_t at = 0; (at = text.body.find('@', at)) != std::string::npos; at += symbol.size())
    text.body.replace(at, 1, symbol);
  return {std::move(symbol), std::move(text)};
}

inline HostCompiler::Flags flags_for(const Options& options, const Kernel& kernel, int vector_bytes,
                                     Processor processor) {
  // Aliasing is not strict, because an output may reuse an input of another type.
  SmallVector<std::string> flags{"-std=c++20",
                                 options.fast_math || options.contract ? "-ffp-contract=fast" : "-ffp-contract=off",
                                 "-fno-math-errno",
                                 "-fno-trapping-math",
                                 "-fno-strict-aliasing",
                                 "-fno-exceptions",
                                 "-w",
                                 "-Wl,-Bsymbolic",
                                 "-nodefaultlibs",
                                 "-lm",
                                 "-lc",
                                 "-lgcc"};
  const bool is_own = processor == Processor::own;
#ifdef __x86_64__
  // The compiler sees the real processor, but this process may run on an emulated one, as under Valgrind.
  flags.push_back(vector_bytes == 16   ? "-march=x86-64"
                  : is_own             ? "-march=native"
                  : vector_bytes == 32 ? "-march=x86-64-v3"
                                       : "-march=x86-64-v4");
  const bool is_widest = vector_bytes == 64 && (!is_own || host_vector_bytes() == 64);
  flags.push_back(is_widest ? "-mprefer-vector-width=512" : "-mno-avx512f");
#else
  if (is_own) flags.push_back("-march=native");
#endif
  // The loops of a generated kernel are widened already, and GCC's further passes would only take time. The second
  // of these also contracts products and sums, and clears the upper halves of registers before a call.
  SmallVector<std::string> for_gnu{
      "-O1",         "-fexpensive-optimizations",      "-fcaller-saves", "-ftree-pre",   "-fschedule-insns2",
      "-fpeephole2", "-freorder-blocks-algorithm=stc", "-falign-loops",  "-falign-jumps"};
  if (kernel.title) for_gnu = {"-O3"};
  // This pass takes seconds for a loop with hundreds of unrelated addresses, as at the edge of a wide stencil.
  for_gnu.push_back("--param=iv-max-considered-uses=64");
  // The allocation of registers takes quadratic time in a function that has hundreds of values alive.
  for_gnu.push_back("--param=lra-max-considered-reload-pseudos=8");
  for_gnu.push_back("--param=ira-max-conflict-table-size=2");
  if (is_own && minds_jump_alignment()) for_gnu.push_back("-Wa,-mbranches-within-32B-boundaries");
  return {flags, for_gnu, {kernel.title ? "-O3" : "-O2"}};
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
