// Runs kernel IR as a GPU may, and finds its bugs.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "weft/kernel/simulate/memory.hpp"

namespace weft::inline WEFT_ABI::detail::machine {

/// A kernel with its jumps and registers worked out.
struct Image {
  explicit Image(Kernel source) : kernel(std::move(source)), partner(kernel.code.size()) {
    Ids open;
    for (Id id = 0; id != kernel.code.size(); ++id) {
      const Code code = kernel.code[id].code;
      first_register.push_back(registers);
      registers += code == Code::load_vector ? kernel.code[id].bits : is_on_matrices(code) ? 4 : 1;
      if (code == Code::leave) partner[id] = innermost_loop(kernel, open);
      if (code == Code::begin_else || code == Code::end) {
        partner[id] = open.back();
        partner[open.back()] = id;
        open.pop_back();
      }
      if (opens_block(code) || code == Code::begin_else) open.push_back(id);
    }
  }

  Kernel kernel;
  Ids partner;  // of a block's start, its else or end; of an end, the start; of a leave, its loop
  SmallVector<std::size_t> first_register;
  std::size_t registers = 0;
};

/// `values` are those of the kernel's parameters. Throws a KernelError at the first bug.
WEFT_API void run(const Image& image, std::span<const Bits> values, std::int64_t blocks, const Setup& setup);

}  // namespace weft::inline WEFT_ABI::detail::machine

#ifndef WEFT_COMPILED
#include "weft/kernel/simulate/machine.ipp"
#endif
