// Zip archives, by libzip, which is loaded when the first is opened. Errors give the cause, but not the path.
#pragma once

#include <memory>
#include <vector>

#include "weft/files/npy_reader.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail {

/// libzip's zip_stat_t.
struct ZipStatus {
  std::uint64_t valid;
  const char* name;
  std::uint64_t index, size, compressed_size;
  std::time_t time;
  std::uint32_t crc;
  std::uint16_t method, encryption;
  std::uint32_t flags;
};

/// libzip's zip_buffer_fragment_t.
struct ZipFragment {
  const char* data;
  std::uint64_t length;
};

/// libzip's zip_source_args_seek_t.
struct ZipSeek {
  std::int64_t offset;
  int whence;
};

/// Those of libzip's zip_source_cmd_t that need an answer.
inline constexpr int zip_give_error = 4, zip_write = 11, zip_seek_write = 12, zip_tell_write = 13, zip_supports = 14;
using ZipCallback = std::int64_t(void* state, void* data, std::uint64_t length, int command);

// clang-format off
#define WEFT_ZIP_FUNCTIONS(F) \
  F(zip_open, void*(const char*, int, int*)) \
  F(zip_open_from_source, void*(void*, int, void*)) \
  F(zip_source_function_create, void*(ZipCallback*, void*, void*)) \
  F(zip_close, int(void*)) \
  F(zip_discard, void(void*)) \
  F(zip_strerror, const char*(void*)) \
  F(zip_get_num_entries, std::int64_t(void*, std::uint32_t)) \
  F(zip_get_name, const char*(void*, std::uint64_t, std::uint32_t)) \
  F(zip_stat_index, int(void*, std::uint64_t, std::uint32_t, ZipStatus*)) \
  F(zip_fopen_index, void*(void*, std::uint64_t, std::uint32_t)) \
  F(zip_fread, std::int64_t(void*, void*, std::uint64_t)) \
  F(zip_fclose, int(void*)) \
  F(zip_file_strerror, const char*(void*)) \
  F(zip_source_buffer_fragment, void*(void*, const ZipFragment*, std::uint64_t, int)) \
  F(zip_source_free, void(void*)) \
  F(zip_file_add, std::int64_t(void*, const char*, void*, std::uint32_t)) \
  F(zip_set_file_compression, int(void*, std::uint64_t, std::int32_t, std::uint32_t))
// clang-format on

inline constexpr int zip_create = 1, zip_truncate = 8, zip_read_only = 16, zip_utf_8 = 2048, zip_stored = 0,
                     zip_deflated = 8, zip_write_error = 6, zip_not_an_archive = 19;

struct ZipLibrary {
  WEFT_PROCESS_WIDE static const ZipLibrary& instance() {
    static const ZipLibrary loaded;
    return loaded;
  }

  // NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_ZIP_MEMBER(name, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
  WEFT_ZIP_FUNCTIONS(WEFT_ZIP_MEMBER)
#undef WEFT_ZIP_MEMBER
  // NOLINTEND(bugprone-macro-parentheses)

 private:
  ZipLibrary() {
    // Debian 12 numbers the same interface 4.
    void* library = ::dlopen("libzip.so.5", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) library = ::dlopen("libzip.so.4", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr)
      throw_error<FileError>(".npz files need libzip, such as Debian's libzip-dev: {}", loader_error());
#define WEFT_ZIP_LOAD(name, ...) load_symbol(library, #name, name);
    WEFT_ZIP_FUNCTIONS(WEFT_ZIP_LOAD)
#undef WEFT_ZIP_LOAD
  }
};

class ZipArchive {
 public:
  static ZipArchive for_reading(const std::string& path) {
    // libzip would wait on a pipe, and has no words for the system's errors.
    FileSource file(path);
    std::string start(std::min<std::size_t>(file.size(), npy_magic.size()), '\0');
    file.read(start.data(), start.size());
    if (start == npy_magic) throw_error<FileError>("it is a .npy file, and no archive; load it with load_npy");
    if (!start.starts_with("PK"))
      throw FileError(start.empty() ? "it is empty" : "it does not start as a zip archive does");
    int error = 0;
    void* const archive = ZipLibrary::instance().zip_open(path.c_str(), zip_read_only, &error);
    if (error == zip_not_an_archive)
      throw_error<FileError>("it is cut short or damaged: the list of entries at its end is missing");
    if (archive == nullptr) throw_error<FileError>("it is cut short or damaged: libzip's error is {}", error);
    return {archive, file.size()};
  }

  /// Nothing is written before `finish`. Given a path, libzip would make a named draft of its own.
  static ZipArchive for_writing(const OpenFile& file) {
    const ZipLibrary& zip = ZipLibrary::instance();
    void* const sink = zip.zip_source_function_create(serve_writer, const_cast<OpenFile*>(&file), nullptr);
    void* const archive = zip.zip_open_from_source(sink, zip_create | zip_truncate, nullptr);
    if (archive != nullptr) return {archive, 0};
    zip.zip_source_free(sink);
    throw_error<FileError>("libzip cannot start an archive");
  }

  [[nodiscard]] std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const std::int64_t count = zip_.zip_get_num_entries(archive_.get(), 0); std::cmp_less(all.size(), count);)
      all.emplace_back(checked(zip_.zip_get_name(archive_.get(), all.size(), 0)));
    return all;
  }

  /// Calls `read` with an entry, and then checks the entry's checksum.
  void read_entry(std::size_t number, FunctionRef<void(ByteSource&)> read) const {
    ZipStatus status{};
    if (zip_.zip_stat_index(archive_.get(), number, 0, &status) != 0) fail();
    // Other methods have no useful bound on what a few bytes may unpack to, and NumPy writes none of them.
    if (status.method != zip_stored && status.method != zip_deflated)
      throw_error<FileError>("it is compressed by method {}, but must be stored or deflated", status.method);
    const std::uint64_t present = std::min<std::uint64_t>(status.compressed_size, file_bytes_);
    // Deflate can do no better than this.
    const std::uint64_t most = status.method == zip_stored ? present : present * 1032;
    if (status.size > most)
      throw_error<FileError>("it claims {} bytes, which its {} bytes in the archive cannot hold", status.size, present);
    Entry entry(zip_, checked(zip_.zip_fopen_index(archive_.get(), number, 0)), status.size);
    read(entry);
    entry.read_to_end();
  }

  /// The bytes must stay where they are until `finish`.
  void add(const std::string& name, std::string_view header, std::string_view elements, int method) {
    const std::array fragments{ZipFragment{header.data(), header.size()},
                               ZipFragment{elements.data(), elements.size()}};
    void* const source =
        checked(zip_.zip_source_buffer_fragment(archive_.get(), fragments.data(), elements.empty() ? 1 : 2, 0));
    const std::int64_t number = zip_.zip_file_add(archive_.get(), name.c_str(), source, zip_utf_8);
    if (number < 0) zip_.zip_source_free(source);
    // The level is zlib's usual one, which NumPy has too.
    if (number < 0 || zip_.zip_set_file_compression(archive_.get(), static_cast<std::uint64_t>(number), method,
                                                    method == zip_deflated ? 6 : 0) != 0)
      fail();
  }

  void finish() {
    if (zip_.zip_close(archive_.get()) != 0) fail();
    static_cast<void>(archive_.release());
  }

 private:
  class Entry final : public ByteSource {
   public:
    Entry(const ZipLibrary& zip, void* file, std::size_t size) : zip_(zip), file_(file, zip.zip_fclose), size_(size) {}

    [[nodiscard]] std::size_t size() const override { return size_; }

    void read(char* to, std::size_t bytes) override {
      for (std::size_t count = 0; bytes != 0; to += count, bytes -= count) {
        if ((count = read_some(to, bytes)) == 0) throw_error<FileError>("it ends early");
      }
    }

    /// libzip compares the checksum when a read meets the end.
    void read_to_end() {
      std::array<char, 4096> rest{};
      if (read_some(rest.data(), rest.size()) == rest.size()) throw_error<FileError>("it goes on after its array");
      read_some(rest.data(), rest.size());
    }

   private:
    std::size_t read_some(char* to, std::size_t bytes) {
      const std::int64_t count = zip_.zip_fread(file_.get(), to, std::min(bytes, std::size_t{1} << 30));
      if (count < 0) throw_error<FileError>("it is damaged: {}", zip_.zip_file_strerror(file_.get()));
      return static_cast<std::size_t>(count);
    }

    const ZipLibrary& zip_;
    std::unique_ptr<void, int (*)(void*)> file_;
    std::size_t size_;
  };

  ZipArchive(void* archive, std::size_t file_bytes)
      : zip_(ZipLibrary::instance()), archive_(archive, zip_.zip_discard), file_bytes_(file_bytes) {}

  /// The file starts empty and its owner commits it, so most commands have nothing to do.
  static std::int64_t serve_writer(void* file, void* data, std::uint64_t length, int command) {
    const int descriptor = static_cast<const OpenFile*>(file)->descriptor();
    const auto* const seek = static_cast<const ZipSeek*>(data);
    switch (command) {
      case zip_supports: return 0xffff;  // all that a writable source must have
      case zip_tell_write: return ::lseek(descriptor, 0, SEEK_CUR);
      case zip_seek_write: return ::lseek(descriptor, seek->offset, seek->whence) < 0 ? -1 : 0;
      case zip_write:
        for (std::uint64_t done = 0; done != length;) {
          const ssize_t count = ::write(descriptor, static_cast<const char*>(data) + done, length - done);
          if (count < 0) return -1;
          done += static_cast<std::uint64_t>(count);
        }
        return static_cast<std::int64_t>(length);
      case zip_give_error: {
        const std::array codes{zip_write_error, errno};
        std::memcpy(data, codes.data(), sizeof codes);
        return sizeof codes;
      }
      default: return 0;
    }
  }

  [[noreturn]] void fail() const { throw FileError(zip_.zip_strerror(archive_.get())); }

  template <class T>
  T* checked(T* result) const {
    if (result == nullptr) fail();
    return result;
  }

  const ZipLibrary& zip_;
  std::unique_ptr<void, void (*)(void*)> archive_;
  std::size_t file_bytes_;
};

}  // namespace weft::inline WEFT_ABI::detail
