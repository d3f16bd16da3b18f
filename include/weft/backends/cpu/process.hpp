// Runs another program, with a temporary folder for its files. No shell is involved.
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(environment("TMPDIR").value_or("/tmp") + "/weft-XXXXXX") {
    if (::mkdtemp(path_.data()) == nullptr)
      throw_error<DeviceError>("cannot make the folder {}: {}", path_, std::generic_category().message(errno));
    path_ = std::filesystem::absolute(path_).native();  // so that no path can pass for an option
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
  bool succeeded;
  std::string output, errors;
};

/// Runs the program that is the first of `words`, and waits for it. What it prints passes through files in `folder`.
inline ProgramResult run_program(SmallVector<std::string> words, const TemporaryFolder& folder) {
  SmallVector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const std::string output = folder.path("output");
  const std::string errors = folder.path("errors");
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, errors.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw_error<DeviceError>("cannot run {}: {}", words[0], std::generic_category().message(error));
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return {status == 0, read_file(output).value_or(""), read_file(errors).value_or("")};
}

}  // namespace weft::inline WEFT_ABI::detail::cpu
