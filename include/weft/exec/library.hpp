// How a plan calls routines that are not its own kernels, such as cuBLAS's.
//
// Only the collective that uses a routine names it, so no other program compiles it.
#pragma once

#include "weft/exec/launcher.hpp"

namespace weft::inline WEFT_ABI::detail {

struct LibraryCall {
  Backend& backend;
  StreamState& stream;
  Launcher& launcher;
  std::span<const Bits> parameters;
  const LaunchMemory& memory;
  const std::shared_ptr<void>& lease;  // what `reserve` gave, if that was called
};

/// Routines are constants that live as long as the process.
class LibraryRoutine {
 public:
  /// What `explain` and the profiler call the library that would take this call, or null if none would. With no
  /// `driver`, the target is assumed to have its usual libraries.
  [[nodiscard]] virtual const char* library_for(const Target& target, const KernelDriver* driver,
                                                std::span<const Bits> parameters) const = 0;

  /// Takes hold of whatever a call needs, without waiting for it. Returns false if the call cannot be made now.
  virtual bool reserve(const KernelDriver& /*driver*/, StreamState& /*stream*/,
                       std::shared_ptr<void>& /*lease*/) const {
    return true;
  }

  /// The outputs are not empty.
  virtual void run(const LibraryCall& call) const = 0;

 protected:
  ~LibraryRoutine() = default;
};

/// A routine's parameters, which are a struct of 64-bit numbers.
template <class Parameters>
Parameters parameters_as(std::span<const Bits> words) {
  ensure(words.size_bytes() == sizeof(Parameters), "a library routine has the wrong number of parameters");
  Parameters parameters{};
  std::memcpy(static_cast<void*>(&parameters), words.data(), sizeof parameters);
  return parameters;
}

}  // namespace weft::inline WEFT_ABI::detail
