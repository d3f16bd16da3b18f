// For the tests that look inside a run.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <functional>
#include <string>

#include "weft/backends/cpu/process.hpp"

/// What `f` writes on the standard error.
inline std::string printed_by(const std::function<void()>& f) {
  struct Redirection {
    ~Redirection() { ::dup2(saved, STDERR_FILENO), ::close(saved); }
    int saved = ::dup(STDERR_FILENO);
  };
  const weft::detail::cpu::MemoryFile file;
  const Redirection redirection;
  ::dup2(file.descriptor(), STDERR_FILENO);
  f();
  return file.contents();
}

/// While it lives, programs are built and run as under WEFT_TRAP_NAN=1.
struct NanTrapped {
  NanTrapped() { weft::detail::traps_nan() = true; }
  NanTrapped(const NanTrapped&) = delete;
  NanTrapped& operator=(const NanTrapped&) = delete;
  ~NanTrapped() { weft::detail::traps_nan() = false; }
};
