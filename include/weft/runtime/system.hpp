// The environment, shared libraries, signals and files, as the back ends need them.
#pragma once

#include <dlfcn.h>
#include <pthread.h>
#include <strings.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "weft/core/environment.hpp"
#include "weft/core/error.hpp"
#include "weft/core/small_vector.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The number that is the whole of `text`, if that is one from `low` to `high`.
inline std::optional<std::uint64_t> parse_number(const std::string& text, std::uint64_t low, std::uint64_t high) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && *end == '\0' && number >= low && number <= high ? std::optional(number) : std::nullopt;
}

/// A number of bytes, which may end in K, M, G or T for powers of 1024, and then in B or iB, in either case.
inline std::optional<std::uint64_t> parse_bytes(const std::string& text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const char* const unit = text.c_str() + digits + (text[digits] == ' ' ? 1 : 0);
  int shift = 0;
  for (const char* prefix : {"", "K", "M", "G", "T"}) {
    for (const char* ending : {"", "B", shift != 0 ? "iB" : ""}) {
      if (::strcasecmp(unit, format_text("{}{}", prefix, ending).c_str()) != 0) continue;
      const std::optional<std::uint64_t> count = parse_number(text.substr(0, digits), 0, ~std::uint64_t{0} >> shift);
      return count ? std::optional(*count << shift) : std::nullopt;
    }
    shift += 10;
  }
  return std::nullopt;
}

inline std::string loader_error() {
  const char* text = ::dlerror();
  return text != nullptr ? text : "unknown error";
}

[[gnu::noinline]] inline void* find_symbol(void* library, const char* name) {
  void* const symbol = ::dlsym(library, name);
  if (symbol == nullptr) throw_error<DeviceError>("cannot find {}: {}", name, loader_error());
  return symbol;
}

template <class Function>
void load_symbol(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(find_symbol(library, name));
}

/// The signals that ask a process to end.
inline sigset_t interrupts() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) ::sigaddset(&signals, signal);
  return signals;
}

/// While it lives, interrupts are not delivered to this thread, or to those that it starts.
class DeferredInterrupts {
 public:
  DeferredInterrupts() {
    const sigset_t blocked = interrupts();
    ::pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  DeferredInterrupts(const DeferredInterrupts&) = delete;
  DeferredInterrupts& operator=(const DeferredInterrupts&) = delete;
  ~DeferredInterrupts() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

inline std::string read_all(std::FILE* file) {
  std::string contents;
  std::string chunk(1 << 16, '\0');
  while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file)) contents.append(chunk, 0, count);
  return contents;
}

[[nodiscard]] inline bool write_all(std::FILE* file, std::string_view contents) {
  return std::fwrite(contents.data(), 1, contents.size(), file) == contents.size() && std::fflush(file) == 0;
}

inline std::optional<std::string> read_file(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  return file ? std::optional(read_all(file.get())) : std::nullopt;
}

[[nodiscard]] inline bool write_file(const std::string& path, std::string_view contents) {
  const File file(std::fopen(path.c_str(), "wbe"));
  return file && write_all(file.get(), contents);
}

}  // namespace weft::inline WEFT_ABI::detail
