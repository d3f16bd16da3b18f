// Every exception that weft throws.
#pragma once

#include <fmt/format.h>

#include <concepts>
#include <stdexcept>
#include <string>
#include <utility>

#include "weft/core/text.hpp"

namespace weft::inline WEFT_ABI {

/// The base of all of weft's exceptions. Thrown itself for a program that breaks the rules of the language.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Extents or segment lengths that do not fit the operation.
class ShapeError : public Error {
 public:
  using Error::Error;
};

/// An index outside its array.
class IndexError : public Error {
 public:
  using Error::Error;
};

/// An integer division by zero, a trapped NaN, or a host number that does not fit the type of the expression beside it.
class ArithmeticError : public Error {
 public:
  using Error::Error;
};

/// A handle used after it was moved from or consumed, or a borrow that outlived its buffer.
class LifetimeError : public Error {
 public:
  using Error::Error;
};

/// A request past one of weft's stated limits, or past the device's.
class LimitError : public Error {
 public:
  using Error::Error;
};

/// The device, or the cap on its memory pool, has no room for an allocation.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// A file that cannot be read or written, or that does not hold what was asked for.
class FileError : public Error {
 public:
  using Error::Error;
};

/// A device that is unknown, unavailable or failing.
class DeviceError : public Error {
 public:
  using Error::Error;
  DeviceError(const std::string& message, std::string call, int code, std::string device)
      : Error(message), call_(std::move(call)), code_(code), device_(std::move(device)) {}

  /// The library function that failed, or an empty string.
  [[nodiscard]] const std::string& call() const noexcept { return call_; }
  /// What that function returned.
  [[nodiscard]] int code() const noexcept { return code_; }
  /// The name of the device, or an empty string.
  [[nodiscard]] const std::string& device() const noexcept { return device_; }

 private:
  std::string call_;
  int code_ = 0;
  std::string device_;
};

/// A bug in a kernel, such as a race or a divergent barrier. The simulator finds all kinds, and the host's devices
/// some.
class KernelError : public Error {
 public:
  using Error::Error;
};

/// The test of a `require` has failed.
class RequirementError : public Error {
 public:
  using Error::Error;
};

/// A run has ended early, since its stop token asked for that.
class Cancelled : public Error {
 public:
  using Error::Error;
};

/// A bug in weft itself.
class InternalError : public Error {
 public:
  explicit InternalError(const std::string& message) : Error("internal error in weft: " + message) {}
};

namespace detail {

/// Building and throwing an exception takes much code, so it is done out of line.
template <std::derived_from<Error> Thrown>
[[noreturn, gnu::cold, gnu::noinline]] void throw_formatted(const char* text, fmt::format_args values) {
  throw Thrown(format_erased(text, values));
}

/// Throws a `Thrown` whose message is formatted as by `format_text`.
template <std::derived_from<Error> Thrown, class... Values>
WEFT_LIGHTLY_OPTIMISED [[noreturn, gnu::cold]] void throw_error(FormatStringFor<Values...> format,
                                                                const Values&... values) {
  throw_formatted<Thrown>(format.text, fmt::make_format_args(values...));
}

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_internal(const char* message) { throw InternalError(message); }

inline void ensure(bool invariant, const char* otherwise) {
  if (!invariant) throw_internal(otherwise);
}

}  // namespace detail
}  // namespace weft::inline WEFT_ABI
