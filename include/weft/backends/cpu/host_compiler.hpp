// Compiles C++ source to a shared library with the host's compiler, and loads it.
#pragma once

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "weft/backends/cpu/process.hpp"
#include "weft/runtime/disk_cache.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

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
    const ProgramResult result = run_program(std::move(words), folder);
    const std::optional<std::string> binary = read_file(folder.path("kernel.so"));
    if (!result.succeeded || !binary)
      throw DeviceError(fmt::format("{} could not compile a kernel:\n{}", program_, result.errors.substr(0, 4000)));
    return *binary;
  }

  std::string program_;
  std::string identity_;  // of the compiler, and of the processor that it compiles for
  bool is_gnu_ = false;
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
