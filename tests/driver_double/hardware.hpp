// What the double's entry points need of a GPU. Three libraries are built on them: in one the host's compiler builds
// each kernel's source, in another its machine code is interpreted, and the third models an H100 from samples.
#pragma once

#include <array>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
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

/// One piece of work in a stream.
struct Command {
  /// A `graph` does nothing itself: it stands before the commands of a graph's launch.
  enum class Kind { kernel, product, transform, fill, copy, upload, download, graph };

  Kind kind;
  /// What it reads and writes of the device's memory. A kernel's is not known.
  std::size_t bytes = 0;
  // These describe a library's call.
  double flops = 0;
  std::size_t operand_bytes = 0;
  std::string shape = {};

  bool in_graph = false;
};

/// Gets memory and carries out commands. This one does just what it is asked, and a model may do less.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Nothing may depend on what fresh memory holds.
  virtual void* allocate(std::size_t bytes, bool /*pinned*/) {
    return std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), 0xcd, bytes);
  }
  virtual void release(void* memory, std::size_t /*bytes*/, bool /*pinned*/) { std::free(memory); }

  /// Called when a stream reaches the command.
  virtual void run(const Command& /*command*/, const std::function<void()>& effect) { effect(); }

  /// The host has waited for work that was not done, and its stream has `behind` more pieces of work to go on with.
  virtual void waited(std::size_t /*behind*/) {}
};

/// It is never destroyed, since streams may still run while the process exits.
inline Executor& plain_executor() {
  static auto* const instance = new Executor;
  return *instance;
}

struct Hardware {
  const char* model;
  int multiprocessors;
  unsigned shared_bytes;
  std::size_t memory_bytes;
  /// Null if a GPU of this capability would refuse the image, with the driver's status in `status`.
  std::shared_ptr<Module> (*load)(const void* image, int capability, int& status);
  Executor& (*executor)() = plain_executor;
};

/// Each library defines it.
extern const Hardware hardware;

}  // namespace driver_double
