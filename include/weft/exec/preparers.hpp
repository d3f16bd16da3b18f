// Two parts of weft prepare some programs in their own way. Each installs itself, so that only its users compile it.
#pragma once

#include <atomic>
#include <memory>
#include <string_view>

#include "weft/exec/backend.hpp"

namespace weft::inline WEFT_ABI::detail {

class Preparer {
 public:
  /// Null if it has nothing to do with the program.
  virtual std::shared_ptr<const Executable> prepare(Backend& backend, const Trace& trace, const Options& options) = 0;

 protected:
  ~Preparer() = default;
};

/// The kernels that came with the user's program. An `architecture` is as `KernelDriver::architecture` gives it.
class EmbeddedKernels : public Preparer {
 public:
  [[nodiscard]] virtual bool has(std::string_view architecture) = 0;

  /// What the kernel with this very text was compiled to, or an empty string. Several may share one binary.
  [[nodiscard]] virtual std::string_view binary(std::string_view architecture, const Options& options,
                                                std::string_view text) = 0;

  /// What `load` gave for a binary the first time.
  [[nodiscard]] virtual std::shared_ptr<void> loaded(std::string_view binary,
                                                     FunctionRef<std::shared_ptr<void>()> load) = 0;

 protected:
  ~EmbeddedKernels() = default;
};

/// They are null until they are installed, and then live as long as the process.
struct Preparers {
  WEFT_PROCESS_WIDE static inline std::atomic<Preparer*> of_prints{nullptr};
  WEFT_PROCESS_WIDE static inline std::atomic<EmbeddedKernels*> embedded{nullptr};

  static bool have_kernels_for(std::string_view architecture) {
    return embedded != nullptr && embedded.load()->has(architecture);
  }

  static std::string_view binary(std::string_view architecture, const Options& options, std::string_view text) {
    return embedded != nullptr ? embedded.load()->binary(architecture, options, text) : std::string_view();
  }

  static std::shared_ptr<const Executable> prepare(Backend& backend, const Trace& trace, const Options& options) {
    std::shared_ptr<const Executable> made;
    if (of_prints != nullptr) made = of_prints.load()->prepare(backend, trace, options);
    if (!made && embedded != nullptr) made = embedded.load()->prepare(backend, trace, options);
    return made ? made : backend.prepare(trace, options);
  }
};

}  // namespace weft::inline WEFT_ABI::detail
