// Compiles C++ source to a shared library with the host's compiler, and loads it.
//
// Every file on the way is in memory and has no name. So a full or missing TMPDIR does no harm, and a program that is
// killed leaves nothing behind.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <utility>

#include "weft/backends/cpu/process.hpp"
#include "weft/core/mutex.hpp"
#include "weft/runtime/disk_cache.hpp"

namespace weft::inline WEFT_ABI::detail::cpu {

using Library = std::shared_ptr<void>;

class HostCompiler {
 public:
  struct Flags {
    SmallVector<std::string> common, for_gnu = {}, for_others = {};
  };

  enum class Need : std::uint8_t { required, optional };

  /// Takes the first compiler that can build a library which this process can load. If none is installed, it is enough
  /// that the disk cache has the work of one.
  explicit HostCompiler(Need need = Need::required) {
    const auto chosen = environment("WEFT_CXX");
    std::string causes;
    for (const std::string& name :
         chosen ? SmallVector<std::string>{*chosen} : SmallVector<std::string>{"g++", "c++", "clang++"}) {
      for (const std::string& program : find_programs(name)) {
        if (program_.empty()) try_program(program, causes);
      }
    }
    if (!chosen) identity_ = processor_;
    if (program_.empty() && !chosen && causes.empty() && (need == Need::optional || DiskCache().find(identity_)))
      return;
    if (program_.empty()) {
      throw DeviceError(!causes.empty() ? causes
                        : chosen        ? format_text("WEFT_CXX names \"{}\", which is not a program", *chosen)
                                 : "no C++ compiler (g++, c++ or clang++) is on PATH; install one, or set WEFT_CXX");
    }
    std::error_code ignored;
    const std::string file = std::filesystem::canonical(program_, ignored).filename();
    is_gnu_ = file.find("g++") != std::string::npos && file.find("clang") == std::string::npos;
  }

  /// The value of one line of the kernel's description of the processor.
  static std::string processor_line(std::string_view name) {
    static const std::string description = read_file("/proc/cpuinfo").value_or("");
    const std::size_t line = description.find(format_text("\n{}", name));
    const std::size_t start = description.find(": ", line);
    return start == std::string::npos ? "" : description.substr(start + 2, description.find('\n', start) - start - 2);
  }

  [[nodiscard]] bool is_installed() const { return !program_.empty(); }

  /// Names everything that affects what the code of `source` does. Any compiler's serves, unless WEFT_CXX names one.
  [[nodiscard]] std::string cache_key(const std::string& source, const Flags& flags) const {
    std::string key = identity_;
    for (const SmallVector<std::string>* const list : {&flags.common, &flags.for_gnu, &flags.for_others}) {
      for (const std::string& flag : *list) key += "\n" + flag;
    }
    return key + "\n" + source;
  }

  /// The bytes of a shared library. It takes two runs, since one would keep the object in TMPDIR. Other linkers than
  /// this one make a draft beside their output.
  [[nodiscard]] std::string build(const std::string& source, const Flags& flags) const {
    const std::string object = run({"-x", "c++", "-", "-pipe", "-c", "-o", "/proc/self/fd/1"}, flags, source);
    return run({"/proc/self/fd/0", "-shared", "-fuse-ld=bfd", "-o", "/proc/self/fd/1"}, flags, object);
  }

  /// Throws unless the library has all of `symbols`.
  static Library load(std::string_view binary, const SmallVector<std::string>& symbols) {
    const MemoryFile file(binary);
    // A debugger that attaches later opens the library's path, by when a low descriptor could be a pipe's.
    const int high = ::fcntl(file.descriptor(), F_DUPFD_CLOEXEC, std::min(::sysconf(_SC_OPEN_MAX), 1024L) / 2);
    const File closes_high(::fdopen(high, "r"));
    const ForkGate::Pass pass;  // A child would find the loader's lists half changed.
    void* const handle = ::dlopen(unique_path(high >= 0 ? high : file.descriptor()).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) throw_error<DeviceError>("cannot load a compiled kernel: {}", loader_error());
    Library library(handle, unload);
    for (const std::string& symbol : symbols) find_symbol(handle, symbol.c_str());
    return library;
  }

  /// Compiles `source` unless the disk cache has it, and loads it. Only a library that has `symbol` is stored. It gives
  /// null if that would take a compiler, and none is installed.
  [[nodiscard]] Library load(const std::string& source, const Flags& flags, const std::string& symbol) const {
    const DiskCache cache;
    const std::string key = cache_key(source, flags);
    if (const std::optional<std::string> known = cache.find(key)) return load(*known, {symbol});
    if (!is_installed()) return nullptr;
    const std::string binary = build(source, flags);
    Library library = load(binary, {symbol});
    cache.store({key}, binary);
    return library;
  }

 private:
  /// The loader takes a path that it has seen for the library that it has, and descriptors are reused. So the path also
  /// spells the file's inode, in steps that lead nowhere.
  static std::string unique_path(int descriptor) {
    struct stat status {};
    ::fstat(descriptor, &status);
    std::error_code ignored;
    std::string path = format_text("/proc/{}/fd/", std::filesystem::read_symlink("/proc/self", ignored).native());
    for (ino_t digits = status.st_ino; digits != 0; digits /= 2) path += digits % 2 != 0 ? "./" : "/";
    return format_text("{}{}", path, descriptor);
  }

  static void unload(void* library) {
    const ForkGate::Pass pass;
    ::dlclose(library);
  }

  /// Each program of this name, in the order of PATH.
  static SmallVector<std::string> find_programs(const std::string& name) {
    SmallVector<std::string> found;
    const auto consider = [&](const std::string& path) {
      std::error_code ignored;
      if (::access(path.c_str(), X_OK) == 0 && !std::filesystem::is_directory(path, ignored)) found.push_back(path);
    };
    if (name.find('/') != std::string::npos) return consider(name), found;
    const std::string folders = environment("PATH").value_or("/usr/bin:/bin") + ":";
    for (std::size_t start = 0, end = 0; (end = folders.find(':', start)) != std::string::npos; start = end + 1)
      consider(folders.substr(start, end - start) + "/" + name);
    return found;
  }

  /// Makes it the compiler if it works, or if the disk cache shows that it has. Otherwise the reason is added to
  /// `causes`.
  void try_program(const std::string& program, std::string& causes) {
    const Flags flags{{"-std=c++20", "-march=native", "-w", "-nodefaultlibs", "-lc"}};
    const std::string source = "template <class> concept any = true; int weft_probe = any<int>;";
    program_ = program;
    struct stat status {};
    ::stat(program_.c_str(), &status);
    identity_ = format_text("{} {} {}\n{}", program_, status.st_size, status.st_mtime, processor_);
    try {
      const DiskCache cache;
      const std::optional<std::string> known = cache.find(cache_key(source, flags));
      const std::string binary = known ? *known : build(source, flags);
      static_cast<void>(load(binary, {"weft_probe"}));
      if (!known || !cache.find(processor_)) cache.store({cache_key(source, flags), processor_}, binary);
    } catch (const DeviceError& error) {
      if (causes.empty()) causes = error.what();
      program_.clear();
    }
  }

  std::string run(SmallVector<std::string> words, const Flags& flags, std::string_view input) const {
    words.insert(0, program_);
    words.push_back("-fPIC");
    words.append(flags.common);
    words.append(is_gnu_ ? flags.for_gnu : flags.for_others);
    ProgramResult result = run_program(std::move(words), input);
    if (!result.succeeded) throw_error<DeviceError>("{} could not compile a kernel:\n{}", program_, result.errors);
    return std::move(result.output);
  }

  std::string processor_ =
      format_text("{}\n{}\n{}", processor_line("model name"), processor_line("flags"), processor_line("Features"));
  std::string program_;
  std::string identity_;  // of the processor, and of the compiler if it was named
  bool is_gnu_ = false;
};

}  // namespace weft::inline WEFT_ABI::detail::cpu
