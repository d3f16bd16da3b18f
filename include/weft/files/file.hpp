// Reads a regular file, and replaces one all at once. Errors give the cause, but not the path.
#pragma once

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "weft/core/error.hpp"
#include "weft/core/function_ref.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail {

[[noreturn]] inline void throw_system_error() { throw FileError(std::generic_category().message(errno)); }

class OpenFile {
 public:
  OpenFile(const std::string& path, int flags) : OpenFile(::open(c_path(path), flags | O_CLOEXEC | O_NONBLOCK)) {}
  /// Takes over what `open` has just returned.
  explicit OpenFile(int descriptor) : descriptor_(descriptor) {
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

/// Where a chain of symbolic links ends, whether or not a file is there.
inline std::filesystem::path end_of_links(std::filesystem::path path) {
  constexpr int most_links = 40;  // as the kernel has it
  std::error_code is_no_link;
  for (int links = 0; links != most_links; ++links) {
    const std::filesystem::path next = std::filesystem::read_symlink(path, is_no_link);
    if (is_no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

/// Gives `draft` the owner and the permissions of `old`. Returns false if that would still not make it the same file to
/// others, because the owner is not ours to give, or because `old` has more names or an access list.
inline bool can_stand_for(const OpenFile& draft, const OpenFile& old) {
  const struct stat status = old.status();
  return status.st_nlink == 1 && ::fgetxattr(old.descriptor(), "system.posix_acl_access", nullptr, 0) <= 0 &&
         ::fchown(draft.descriptor(), status.st_uid, status.st_gid) == 0 &&
         ::fchmod(draft.descriptor(), status.st_mode & 0777) == 0;
}

/// Room is taken first, so that a full disk leaves the old contents whole.
inline void copy_over(const OpenFile& draft, const OpenFile& old) {
  const off_t size = draft.status().st_size;
  if (::fallocate(old.descriptor(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 && errno != EOPNOTSUPP) throw_system_error();
  for (off_t done = 0; done != size;) {
    if (::sendfile(old.descriptor(), draft.descriptor(), &done, static_cast<std::size_t>(size - done)) <= 0)
      throw_system_error();
  }
  if (::ftruncate(old.descriptor(), size) != 0 || ::fsync(old.descriptor()) != 0) throw_system_error();
}

/// Has `write` fill a draft, which then replaces the file, so a failure leaves the old one whole. Its owner, its
/// permissions and all links to it stay. The draft has no name until it is finished, so it goes with the process.
WEFT_PROCESS_WIDE inline void replace_file(const std::string& path, FunctionRef<void(const OpenFile&)> write) {
  std::optional<OpenFile> old;
  if (const int found = ::open(OpenFile::c_path(path), O_WRONLY | O_CLOEXEC | O_NONBLOCK);
      found >= 0 || errno != ENOENT)
    static_cast<void>(old.emplace(found).status());
  const std::string target = end_of_links(path);
  const std::string folder = target.substr(0, target.rfind('/') + 1);
  static std::atomic<unsigned> drafts{0};
  const std::string name = format_text("{}.weft-draft-{}-{}-{}", folder, ::getpid(), std::time(nullptr), drafts++);
  const mode_t mode = old ? 0600 : 0666;
  std::optional<DeferredInterrupts> while_named;
  const int unnamed = ::open((folder + ".").c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
  // Some file systems, such as NFS, have no files without names.
  if (unnamed < 0) while_named.emplace();
  const OpenFile draft(unnamed >= 0 ? unnamed : ::open(name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode));
  try {
    write(draft);
    if (::fsync(draft.descriptor()) != 0) throw_system_error();
    if (!while_named) while_named.emplace();
    if (old && !can_stand_for(draft, *old)) {
      ::unlink(name.c_str());
      return copy_over(draft, *old);
    }
    const std::string handle = format_text("/proc/self/fd/{}", unnamed);
    if ((unnamed >= 0 && ::linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) ||
        std::rename(name.c_str(), target.c_str()) != 0)
      throw_system_error();
  } catch (...) {
    ::unlink(name.c_str());
    throw;
  }
}

}  // namespace weft::inline WEFT_ABI::detail
