// Compiles C++ source to a shared library with the host's compiler, and loads it.
#pragma once

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <utility>

#include "weft/backends/cpu/process.hpp"
#include "weft/runtime/disk_cache.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

using Library = std::shared_ptr<void>;

class HostCompiler {
 public:
  HostCompiler() {
    const auto chosen = environment("WEFT_CXX");
    for (const std::string& name :
         chosen ? SmallVector<std::string>{*chosen} : SmallVector<std::string>{"g++", "c++", "clang++"}) {
      if (program_.empty()) program_ = find_program(name);
    }
    if (program_.empty()) {
      throw DeviceError(chosen ? format_text("WEFT_CXX names \"{}\", which is not a program", *chosen)
                               : "no C++ compiler (g++, c++ or clang++) is on PATH; install one, or set WEFT_CXX");
    }
    const std::string file = std::filesystem::canonical(program_).filename();
    is_gnu_ = file.find("g++") != std::string::npos && file.find("clang") == std::string::npos;
    struct stat status {};
    ::stat(program_.c_str(), &status);
    identity_ = format_text("{} {} {}\n{}\n{}\n{}", program_, status.st_size, status.st_mtime,
                            processor_line("model name"), processor_line("flags"), processor_line("Features"));
  }

  /// The value of one line of the kernel's description of the processor.
  static std::string processor_line(std::string_view name) {
    static const std::string description = read_file("/proc/cpuinfo").value_or("");
    const std::size_t line = description.find(format_text("\n{}", name));
    const std::size_t start = description.find(": ", line);
    return start == std::string::npos ? "" : description.substr(start + 2, description.find('\n', start) - start - 2);
  }

  [[nodiscard]] bool is_gnu() const { return is_gnu_; }

  /// Names everything that affects what `source` compiles to.
  [[nodiscard]] std::string cache_key(const std::string& source, const SmallVector<std::string>& flags) const {
    std::string key = identity_;
    for (const std::string& flag : flags) key += "\n" + flag;
    return key + "\n" + source;
  }

  /// The bytes of a shared library.
  [[nodiscard]] std::string compile(const std::string& source, const SmallVector<std::string>& flags) const {
    const TemporaryFolder folder;
    SmallVector<std::string> words{
        program_, folder.write("kernel.cpp", source), "-o", folder.path("kernel.so"), "-shared", "-fPIC", "-pipe"};
    words.append(flags);
    const ProgramResult result = run_program(std::move(words), folder);
    const std::optional<std::string> binary = read_file(folder.path("kernel.so"));
    if (!result.succeeded || !binary)
      throw_error<DeviceError>("{} could not compile a kernel:\n{}", program_, result.errors.substr(0, 4000));
    return *binary;
  }

  static Library load(const std::string& binary) {
    const TemporaryFolder folder;
    void* const library = ::dlopen(folder.write("loaded.so", binary).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr)
      throw_error<DeviceError>("cannot load a compiled kernel; TMPDIR must allow programs to run: {}", loader_error());
    return {library, ::dlclose};
  }

  /// Compiles `source` unless the disk cache has it, and loads it.
  [[nodiscard]] Library load(const std::string& source, const SmallVector<std::string>& flags) const {
    return load(DiskCache::get(cache_key(source, flags), [&] { return compile(source, flags); }));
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

  std::string program_;
  std::string identity_;  // of the compiler, and of the processor that it compiles for
  bool is_gnu_ = false;
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
