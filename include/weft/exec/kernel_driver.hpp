// What a device that runs kernels provides.
#pragma once

#include <memory>
#include <span>

#include "weft/core/options.hpp"
#include "weft/kernel/kernel.hpp"
#include "weft/runtime/lease_pool.hpp"

namespace weft::inline WEFT_ABI::detail {

/// A number that no other module or family of kernels in the process has. It is never 0.
WEFT_PROCESS_WIDE inline std::uint64_t fresh_serial() {
  static std::atomic<std::uint64_t> last{0};
  return ++last;
}

/// A compiled kernel.
class Module {
 public:
  virtual ~Module() = default;
  /// One value for each parameter. They are copied before this returns.
  virtual void launch(Queue& queue, std::int64_t blocks, std::span<Bits> values) const = 0;

  /// On the host: runs the blocks of a generated kernel on this thread, with `tile_bytes` of memory for its own arrays.
  virtual void run_alone(std::int64_t /*blocks*/, std::span<Bits> /*values*/, void* /*tiles*/) const {
    throw_internal("a kernel is not the host's");
  }
  /// The same for some of them. A module that is interpreted cannot.
  virtual void run_blocks(std::int64_t /*first*/, std::int64_t /*end*/, std::int64_t /*blocks*/,
                          std::span<Bits> /*values*/, void* /*tiles*/) const {
    throw_internal("a kernel cannot run in parts");
  }
  [[nodiscard]] virtual std::size_t tile_bytes() const { return 0; }

  /// It tells this module from a later one at the same address.
  const std::uint64_t serial = fresh_serial();
};

struct LoadedKernel {
  SmallVector<Parameter> parameters;
  std::shared_ptr<const Module> module;
  std::string name;
  /// The variants of one nest share this serial, and live equally long. One can take another's place in a graph.
  std::uint64_t family = 0;
};

class KernelDriver;

/// One thing that a run puts on its stream.
struct Command {
  enum class Kind : std::uint8_t {
    kernel,   // Its words are the values of the parameters.
    zero,     // Its words are the number of bytes, and their address.
    copy,     // Its words are the number of bytes, the address of the target and that of the source.
    library,  // Equal words give equal work. Its `family` is equal where only their addresses differ.
  };
  using LibraryCall = void (*)(const KernelDriver& driver, void* native_stream, std::span<const Bits> words);

  Kind kind;
  std::uint64_t family = 0;
  const Module* module = nullptr;
  std::int64_t blocks = 0;
  LibraryCall call = nullptr;
  std::size_t first_word = 0, word_count = 0;
};

/// Commands that are to run in order.
struct CommandBatch {
  SmallVector<Command> commands;
  SmallVector<Bits> words;

  void add(const Command& command, std::span<const Bits> own_words) {
    commands.push_back(command).first_word = words.size();
    commands.back().word_count = own_words.size();
    words.append(own_words);
  }

  [[nodiscard]] std::span<Bits> words_of(const Command& command) {
    return {words.data() + command.first_word, command.word_count};
  }

  void clear() {
    commands.clear();
    words.clear();
  }
};

namespace cuda {
class Libraries;
}  // namespace cuda

class KernelDriver {
 public:
  virtual ~KernelDriver() = default;
  [[nodiscard]] virtual std::shared_ptr<const Module> compile(const Kernel& kernel, const Options& options) const = 0;

  /// Names the machine code that it runs, as `cpu64` or `sm_90` do. It is empty if no such code can be made elsewhere.
  [[nodiscard]] virtual std::string_view architecture() const { return {}; }

  /// Whether `compile_together` is much quicker than to compile each kernel. If not, it is never called.
  [[nodiscard]] virtual bool compiles_together() const { return false; }

  /// One module for each kernel; or a null one for each that `compile` should be asked for, and may refuse.
  [[nodiscard]] virtual SmallVector<std::shared_ptr<const Module>> compile_together(
      const SmallVector<Kernel>& /*kernels*/, const Options& /*options*/) const {
    return {};
  }

  /// Whether `replay` can be quicker than to issue each command.
  [[nodiscard]] virtual bool replays() const { return false; }
  virtual void replay(Queue& queue, CommandBatch& batch) const {
    for (const Command& command : batch.commands) issue(queue, command, batch.words_of(command));
  }

  void issue(Queue& queue, const Command& command, std::span<Bits> words) const {
    switch (command.kind) {
      case Command::Kind::kernel: return command.module->launch(queue, command.blocks, words);
      case Command::Kind::zero: return queue.zero(words[1], words[0]);
      case Command::Kind::copy: return queue.copy(words[1], words[2], words[0]);
      case Command::Kind::library: return command.call(*this, queue.native(), words);
    }
  }

  /// Null if there is no cuBLAS; and then `bind_blas` is not called.
  [[nodiscard]] virtual std::shared_ptr<LeasePool> blas_handles() const { return nullptr; }
  virtual void bind_blas(void* /*handle*/, Queue& /*queue*/) const {}

  /// Null unless the device is a GPU.
  [[nodiscard]] virtual const cuda::Libraries* cuda_libraries() const { return nullptr; }
};

/// The values that fit a launch's 4096 bytes of parameters.
inline constexpr std::size_t max_parameters = 512;

}  // namespace weft::inline WEFT_ABI::detail
