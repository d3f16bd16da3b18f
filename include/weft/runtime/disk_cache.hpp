// Compiled kernels on disk. An entry holds its whole key and a checksum, so a foreign or damaged one is a miss; and any
// trouble with the folder costs only a compile.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>

#include "weft/core/function_ref.hpp"
#include "weft/core/small_vector.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail {

class DiskCache {
 public:
  DiskCache() : folder_(private_folder()), capacity_(capacity()) {}

  /// The binary for `key`, which must name everything that affects it.
  [[nodiscard]] std::optional<std::string> find(const std::string& key) const {
    const std::optional<std::string> entry = folder_.empty() ? std::nullopt : read_private(path_for(key));
    const std::string header = header_for(key);
    if (!entry || entry->size() < header.size() + checksum_size || !entry->starts_with(header)) return std::nullopt;
    std::string binary = entry->substr(header.size() + checksum_size);
    if (entry->compare(header.size(), checksum_size, checksum(binary)) != 0) return std::nullopt;
    ::utimensat(AT_FDCWD, path_for(key).c_str(), nullptr, 0);
    return binary;
  }

  /// Keeps one binary under each of `keys`.
  void store(const SmallVector<std::string>& keys, const std::string& binary) const {
    if (folder_.empty()) return;
    for (const std::string& key : keys) publish(path_for(key), header_for(key) + checksum(binary) + binary);
    evict();
  }

  /// Finds the binary for `key`, or else compiles and stores it.
  static std::string get(const std::string& key, FunctionRef<std::string()> compile) {
    const DiskCache cache;
    if (std::optional<std::string> known = cache.find(key)) return std::move(*known);
    std::string binary = compile();
    cache.store({key}, binary);
    return binary;
  }

 private:
  struct Entry {
    std::int64_t used_at;
    std::uintmax_t bytes;
    std::string path;
  };

  [[nodiscard]] std::string path_for(const std::string& key) const {
    return format_text("{}/{}{}", folder_, checksum(key), extension);
  }
  static std::string header_for(const std::string& key) {
    return format_text("weft kernel 1\n{}\n{}", key.size(), key);
  }

  static constexpr std::string_view extension = ".weft-kernel";
  static constexpr std::size_t checksum_size = 16;
  static constexpr std::uintmax_t default_capacity = std::uintmax_t{256} << 20;

  static std::string checksum(std::string_view bytes) {
    return format_text("{:016x}", std::hash<std::string_view>{}(bytes));
  }

  /// Entries are code that this process will run, so neither they nor their folder may be anyone else's to write.
  static bool is_private(const struct stat& status) {
    return status.st_uid == ::geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  }

  static std::optional<std::string> read_private(const std::string& path) {
    const File file(::fdopen(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK), "r"));
    struct stat status {};
    if (!file || ::fstat(::fileno(file.get()), &status) != 0 || !S_ISREG(status.st_mode) || !is_private(status))
      return std::nullopt;
    return read_all(file.get());
  }

  static std::string private_folder() {
    std::string folder;
    if (const auto home = environment("HOME")) folder = *home + "/.cache/weft";
    if (const auto caches = environment("XDG_CACHE_HOME")) folder = *caches + "/weft";
    folder = environment("WEFT_CACHE_DIR").value_or(folder);
    for (std::size_t end = 0; end != std::string::npos && !folder.empty();)
      ::mkdir(folder.substr(0, end = folder.find('/', end + 1)).c_str(), S_IRWXU);
    struct stat status {};
    const bool usable = ::stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && is_private(status);
    return usable ? folder : "";
  }

  static std::uintmax_t capacity() {
    const std::optional<std::string> text = environment("WEFT_CACHE_BYTES");
    const std::optional<std::uint64_t> bytes = text ? parse_bytes(*text) : default_capacity;
    if (!bytes)
      throw_error<DeviceError>(
          "WEFT_CACHE_BYTES is \"{}\", but must be a whole number of bytes, such as 1000000, 512M or 1G",
          text.value_or(""));
    return *bytes;
  }

  static void publish(const std::string& path, const std::string& contents) {
    const DeferredInterrupts until_renamed;
    std::string draft = format_text("{}.XXXXXX{}", path, extension);
    const int descriptor = ::mkstemps(draft.data(), static_cast<int>(extension.size()));
    if (descriptor < 0) return;
    ::close(descriptor);
    if (!write_file(draft, contents) || std::rename(draft.c_str(), path.c_str()) != 0) ::unlink(draft.c_str());
  }

  /// Removes the entries that were used longest ago, and never a file that is not an entry.
  void evict() const {
    SmallVector<Entry> entries;
    std::uintmax_t total = 0;
    std::error_code error;
    for (std::filesystem::directory_iterator file(folder_, error);
         !error && file != std::filesystem::directory_iterator(); file.increment(error)) {
      const std::string& path = file->path().native();
      struct stat status {};
      if (!path.ends_with(extension) || ::stat(path.c_str(), &status) != 0) continue;
      const std::int64_t used_at = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
      total += entries.push_back({used_at, static_cast<std::uintmax_t>(status.st_size), path}).bytes;
    }
    // The cache is trimmed at each store, so there are seldom more than a few to remove.
    while (total > capacity_) {
      Entry* oldest = entries.begin();
      for (Entry& entry : entries) oldest = entry.used_at < oldest->used_at ? &entry : oldest;
      ::unlink(oldest->path.c_str());
      total -= oldest->bytes;
      oldest->used_at = std::numeric_limits<std::int64_t>::max();
    }
  }

  std::string folder_;  // empty if there is none that may be used
  std::uintmax_t capacity_;
};

}  // namespace weft::inline WEFT_ABI::detail
