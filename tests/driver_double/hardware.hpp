// What the double's entry points need of a GPU. Two libraries are built on them: in one the host's compiler builds each
// kernel's source, and in the other its machine code is interpreted.
#pragma once

#include <array>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace driver_double {

/// A broken contract ends the test at once, since weft might otherwise swallow an error code.
[[noreturn]] inline void violation(const std::string& what) {
  static_cast<void>(std::fprintf(stderr, "driver double: %s\n", what.c_str()));
  std::abort();
}

struct LaunchShape {
  std::array<unsigned, 3> grid, block;
  unsigned shared_bytes;
};

using Argument = std::vector<std::byte>;

class Function {
 public:
  struct Parameter {
    std::size_t bytes;
    std::size_t pointee_alignment = 0;  // if it is known to be a pointer
  };

  virtual ~Function() = default;
  virtual void run(const LaunchShape& shape, std::span<Argument> arguments) const = 0;

  std::vector<Parameter> parameters;
  unsigned max_threads = 0;
  /// The dynamic shared memory that a launch may ask for. cuFuncSetAttribute raises it.
  unsigned max_dynamic_shared_bytes = 48 << 10;
};

class Module {
 public:
  virtual ~Module() = default;
  /// Null if there is none.
  [[nodiscard]] virtual std::shared_ptr<Function> function(const std::string& name) const = 0;
};

struct Hardware {
  const char* model;
  int multiprocessors;
  unsigned shared_bytes;
  std::size_t memory_bytes;
  /// Null if a GPU of this capability would refuse the image, with the driver's status in `status`.
  std::shared_ptr<Module> (*load)(const void* image, int capability, int& status);
};

/// Each library defines it.
extern const Hardware hardware;

}  // namespace driver_double
