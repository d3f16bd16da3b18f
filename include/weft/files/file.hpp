// Reads a regular file, and replaces one all at once. Errors give the cause, but not the path.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include "weft/core/error.hpp"
#include "weft/core/function_ref.hpp"

namespace weft::inline WEFT_ABI::detail {

[[noreturn]] inline void throw_system_error() { throw FileError(std::generic_category().message(errno)); }

class OpenFile {
 public:
  OpenFile(const std::string& path, int flags)
      : descriptor_(::open(c_path(path), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
    if (descriptor_ < 0) throw_system_error();
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { ::close(descriptor_); }

  static const char* c_path(const std::string& path) {
    if (path.find('\0') != std::string::npos) throw_error<FileError>("the path has a null character");
    return path.c_str();
  }

  [[nodiscard]] int descriptor() const { return descriptor_; }

  [[nodiscard]] struct stat status() const {
    struct stat found {};
    if (::fstat(descriptor_, &found) != 0) throw_system_error();
    if (!S_ISREG(found.st_mode))
      throw FileError(S_ISDIR(found.st_mode) ? "it is a folder" : "it is not a regular file");
    return found;
  }

  void read(char* to, std::size_t bytes) const { transfer(::read, to, bytes); }
  void write(std::string_view bytes) const { transfer(::write, bytes.data(), bytes.size()); }

 private:
  template <class Call, class Byte>
  void transfer(Call call, Byte* data, std::size_t bytes) const {
    for (std::size_t done = 0; done != bytes;) {
      const ssize_t count = call(descriptor_, data + done, bytes - done);
      if (count == 0) throw_error<FileError>("it ends early");
      if (count < 0 && errno != EINTR) throw_system_error();
      done += count < 0 ? 0 : static_cast<std::size_t>(count);
    }
  }

  int descriptor_;
};

/// Has `write` fill a draft beside the file, whose path it gets, and renames that, so a failure leaves the old file
/// whole. A link is followed, and the old file's permissions stay.
WEFT_PROCESS_WIDE inline void replace_file(const std::string& path, FunctionRef<void(const std::string&)> write) {
  const std::unique_ptr<char, decltype(&std::free)> old(::realpath(OpenFile::c_path(path), nullptr), std::free);
  const std::string target = old ? old.get() : path;
  const mode_t mode = old ? OpenFile(target, O_WRONLY).status().st_mode : 0;
  static std::atomic<unsigned> drafts{0};
  const std::string draft = format_text("{}.weft-draft-{}-{}-{}", target.substr(0, target.rfind('/') + 1), ::getpid(),
                                        std::time(nullptr), drafts++);
  const OpenFile reserved(draft, O_WRONLY | O_CREAT | O_EXCL);
  try {
    if (old && ::fchmod(reserved.descriptor(), (mode & 0777) | S_IRUSR | S_IWUSR) != 0) throw_system_error();
    write(draft);
    const OpenFile file(draft, O_RDONLY);
    if (old && ::fchmod(file.descriptor(), mode & 0777) != 0) throw_system_error();
    if (::fsync(file.descriptor()) != 0 || std::rename(draft.c_str(), target.c_str()) != 0) throw_system_error();
  } catch (...) {
    ::unlink(draft.c_str());
    throw;
  }
}

}  // namespace weft::inline WEFT_ABI::detail
