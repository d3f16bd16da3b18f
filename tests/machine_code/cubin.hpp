// A loaded CUBIN: its kernels' code and resources, and the module's own global memory.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "machine_code/decode.hpp"

namespace machine_code {

using Bytes = std::vector<std::byte>;

/// The first kibibyte of a block's shared memory belongs to the system.
inline constexpr std::size_t reserved_shared_bytes = 1024;

struct Kernel {
  struct Parameter {
    std::size_t offset, bytes;
  };

  std::string name;
  Code code;
  std::vector<Parameter> parameters;
  /// By number. Bank 0 is filled at each launch, with the launch's shape and the parameters.
  std::map<unsigned, Bytes> constant_banks;
  unsigned registers = 0;
  unsigned max_threads = 1024;
  std::size_t static_shared_bytes = reserved_shared_bytes;
  std::size_t stack_bytes = 0;
  /// The module's variables, such as the tables of the math functions. Its kernels share them.
  std::vector<std::shared_ptr<Bytes>> globals;
};

/// Reads the ELF file at `image`. Its code is decoded from the listing of NVIDIA's nvdisasm, which WEFT_NVDISASM names.
std::map<std::string, Kernel> load_cubin(const void* image);

/// Puts in the kernel cache the listings that `load_cubin` would ask for one at a time.
void disassemble_together(const std::vector<std::string>& images);

}  // namespace machine_code
