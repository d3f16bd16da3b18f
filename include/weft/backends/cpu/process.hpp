// Runs another program on files in memory. No shell is involved.
#pragma once

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

/// A file in memory. It has no name, so nothing is left of it however the process ends.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents = {}) : file_(::fdopen(::memfd_create("weft", MFD_CLOEXEC), "r+")) {
    if (!file_ || (!contents.empty() && !write_all(file_.get(), contents)))
      throw_error<DeviceError>("cannot make a file in memory: {}", std::generic_category().message(errno));
    std::rewind(file_.get());
  }

  [[nodiscard]] int descriptor() const { return ::fileno(file_.get()); }

  /// All that has been written through the descriptor.
  [[nodiscard]] std::string contents() const {
    std::rewind(file_.get());
    return read_all(file_.get());
  }

 private:
  File file_;
};

/// For tests and tools, among them those of earlier releases. weft itself makes no folder.
class TemporaryFolder {
 public:
  TemporaryFolder() : path_(environment("TMPDIR").value_or("/tmp") + "/weft-XXXXXX") {
    if (::mkdtemp(path_.data()) == nullptr)
      throw_error<DeviceError>("cannot make the folder {} (TMPDIR says where): {}", path_,
                               std::generic_category().message(errno));
    if (!path_.starts_with('/')) path_.insert(0, "./");  // so that no path can pass for an option
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] std::string path(std::string_view name) const { return format_text("{}/{}", path_, name); }

  [[nodiscard]] std::string write(std::string_view name, std::string_view contents) const {
    if (!write_file(path(name), contents))
      throw_error<DeviceError>("cannot write {}: {}", path(name), std::generic_category().message(errno));
    return path(name);
  }

 private:
  std::string path_;
};

struct ProgramResult {
  bool succeeded;  // It has some output, and is not known to have failed.
  std::string output;
  std::string errors;  // What it printed there, followed by how it failed, if it did.
};

/// Runs the program that is the first of `words` on `input`, and waits for it. Interrupts do not reach it, since the
/// application may handle them and go on.
inline ProgramResult run_program(SmallVector<std::string> words, std::string_view input = {}) {
  SmallVector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const MemoryFile given(input);
  const MemoryFile output;
  const MemoryFile errors;
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, given.descriptor(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, errors.descriptor(), STDERR_FILENO);
  const sigset_t blocked = interrupts();
  sigset_t restored;
  ::sigemptyset(&restored);
  ::sigaddset(&restored, SIGCHLD);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &blocked);
  ::posix_spawnattr_setsigdefault(&attributes, &restored);
  // A wrapper script may clear its mask, so the program also leaves the terminal's process group.
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw_error<DeviceError>("cannot run {}: {}", words[0], std::generic_category().message(error));
  // Where the application ignores SIGCHLD or reaps every child, the status is lost, and only the output can tell.
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  std::string written = output.contents();
  const std::string ending = WIFSIGNALED(status) ? format_text("It was ended by signal {} ({}).", WTERMSIG(status),
                                                               ::strsignal(WTERMSIG(status)))
                             : status != 0       ? format_text("It exited with status {}.", WEXITSTATUS(status))
                             : written.empty()   ? "It wrote nothing."
                                                 : "";
  return {ending.empty(), std::move(written), errors.contents().substr(0, 4000) + ending};
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
