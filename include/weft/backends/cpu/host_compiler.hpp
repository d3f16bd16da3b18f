// Compiles C++ source to a shared library with the host's compiler, and loads it. No shell is involved.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "weft/runtime/disk_cache.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(environment("TMPDIR").value_or("/tmp") + "/weft-XXXXXX") {
    if (::mkdtemp(path_.data()) == nullptr)
      throw DeviceError(fmt::format("cannot make the folder {}: {}", path_, std::generic_category().message(errno)));
    path_ = std::filesystem::absolute(path_).native();  // so that no path can pass for an option
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] std::string path(std::string_view name) const { return fmt::format("{}/{}", path_, name); }

  [[nodiscard]] std::string write(std::string_view name, std::string_view contents) const {
    if (!write_file(path(name), contents))
      throw DeviceError(fmt::format("cannot write {}: {}", path(name), std::generic_category().message(errno)));
    return path(name);
  }

 private:
  std::string path_;
};

struct CloseLibrary {
  void operator()(void* library) const { ::dlclose(library); }
};
using Library = std::unique_ptr<void, CloseLibrary>;

class HostCompiler {
 public:
  HostCompiler() {
    const auto chosen = environment("WEFT_CXX");
    for (const std::string& name : chosen ? std::vector{*chosen} : std::vector<std::string>{"g++", "c++", "clang++"}) {
      if (program_.empty()) program_ = find_program(name);
    }
    if (program_.empty()) {
      throw DeviceError(chosen ? fmt::format("WEFT_CXX names \"{}\", which is not a program", *chosen)
                               : "no C++ compiler (g++, c++ or clang++) is on PATH; install one, or set WEFT_CXX");
    }
    const std::string file = std::filesystem::canonical(program_).filename();
    is_gnu_ = file.find("g++") != std::string::npos && file.find("clang") == std::string::npos;
    struct stat status {};
    ::stat(program_.c_str(), &status);
    identity_ = fmt::format("{} {} {}\n{}\n{}\n{}", program_, status.st_size, status.st_mtime,
                            processor_line("model name"), processor_line("flags"), processor_line("Features"));
  }

  /// The value of one line of the kernel's description of the processor.
  static std::string processor_line(std::string_view name) {
    static const std::string description = read_file("/proc/cpuinfo").value_or("");
    const std::size_t line = description.find(fmt::format("\n{}", name));
    const std::size_t start = description.find(": ", line);
    return start == std::string::npos ? "" : description.substr(start + 2, description.find('\n', start) - start - 2);
  }

  [[nodiscard]] bool is_gnu() const { return is_gnu_; }

  [[nodiscard]] Library load(const std::string& source, const std::vector<std::string>& flags) const {
    std::string key = identity_;
    for (const std::string& flag : flags) key += "\n" + flag;
    const TemporaryFolder folder;
    const std::string binary = DiskCache::get(key + "\n" + source, [&] { return compile(folder, source, flags); });
    Library library(::dlopen(folder.write("loaded.so", binary).c_str(), RTLD_NOW | RTLD_LOCAL));
    if (!library)
      throw DeviceError(
          fmt::format("cannot load a compiled kernel; TMPDIR must allow programs to run: {}", loader_error()));
    return library;
  }

 private:
  static std::string find_program(const std::string& name) {
    const auto runs = [](const std::string& path) {
      return ::access(path.c_str(), X_OK) == 0 && !std::filesystem::is_directory(path);
    };
    if (name.find('/') != std::string::npos) return runs(name) ? name : "";
    const std::string folders = environment("PATH").value_or("/usr/bin:/bin") + ":";
    for (std::size_t start = 0, end = 0; (end = folders.find(':', start)) != std::string::npos; start = end + 1) {
      if (std::string path = folders.substr(start, end - start) + "/" + name; runs(path)) return path;
    }
    return "";
  }

  [[nodiscard]] std::string compile(const TemporaryFolder& folder, const std::string& source,
                                    std::vector<std::string> words) const {
    words.insert(words.begin(),
                 {program_, folder.write("kernel.cpp", source), "-o", folder.path("kernel.so"), "-shared", "-fPIC"});
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    const std::string log = folder.path("log");
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
    pid_t child = 0;
    const int error = ::posix_spawn(&child, program_.c_str(), &actions, nullptr, arguments.data(), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    if (error != 0)
      throw DeviceError(fmt::format("cannot run {}: {}", program_, std::generic_category().message(error)));
    int status = 0;
    while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    const std::optional<std::string> binary = read_file(folder.path("kernel.so"));
    if (status != 0 || !binary)
      throw DeviceError(
          fmt::format("{} could not compile a kernel:\n{}", program_, read_file(log).value_or("").substr(0, 4000)));
    return *binary;
  }

  std::string program_;
  std::string identity_;  // of the compiler, and of the processor that it compiles for
  bool is_gnu_ = false;
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
