// Compiled kernels on disk. An entry holds its whole key and a checksum, so a foreign or damaged one is a miss; and any
// trouble with the folder costs only a compile.
#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail {

class DiskCache {
 public:
  /// The binary for `key`, which must name everything that affects it.
  static std::string get(const std::string& key, const std::function<std::string()>& compile) {
    const std::string folder = private_folder();
    if (folder.empty()) return compile();
    const std::string path = fmt::format("{}/{}{}", folder, checksum(key), extension);
    const std::string header = fmt::format("weft kernel 1\n{}\n{}", key.size(), key);
    if (const std::optional<std::string> entry = read_file(path);
        entry && entry->size() >= header.size() + checksum_size && entry->starts_with(header)) {
      std::string binary = entry->substr(header.size() + checksum_size);
      if (entry->compare(header.size(), checksum_size, checksum(binary)) == 0) {
        ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
        return binary;
      }
    }
    std::string binary = compile();
    publish(path, header + checksum(binary) + binary);
    evict(folder);
    return binary;
  }

 private:
  static constexpr std::string_view extension = ".weft-kernel";
  static constexpr std::size_t checksum_size = 16;
  static constexpr std::uintmax_t default_capacity = std::uintmax_t{256} << 20;

  static std::string checksum(std::string_view bytes) {
    return fmt::format("{:016x}", std::hash<std::string_view>{}(bytes));
  }

  /// Entries are code that this process will run, so a folder that anyone else may write is not used.
  static std::string private_folder() {
    std::string folder;
    if (const auto home = environment("HOME")) folder = *home + "/.cache/weft";
    if (const auto caches = environment("XDG_CACHE_HOME")) folder = *caches + "/weft";
    folder = environment("WEFT_CACHE_DIR").value_or(folder);
    std::error_code error;
    if (std::filesystem::create_directories(folder, error)) ::chmod(folder.c_str(), S_IRWXU);
    struct stat status {};
    const bool usable = ::stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
                        status.st_uid == ::geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
    return usable ? folder : "";
  }

  static void publish(const std::string& path, const std::string& contents) {
    std::string draft = fmt::format("{}.XXXXXX{}", path, extension);
    const int descriptor = ::mkstemps(draft.data(), static_cast<int>(extension.size()));
    if (descriptor < 0) return;
    ::close(descriptor);
    if (!write_file(draft, contents) || std::rename(draft.c_str(), path.c_str()) != 0) ::unlink(draft.c_str());
  }

  /// Removes the entries that were used longest ago, and never a file that is not an entry.
  static void evict(const std::string& folder) {
    std::uintmax_t capacity = default_capacity;
    if (const auto text = environment("WEFT_CACHE_BYTES"))
      std::from_chars(text->data(), text->data() + text->size(), capacity);
    std::vector<std::tuple<std::int64_t, std::uintmax_t, std::string>> entries;
    std::uintmax_t total = 0;
    std::error_code error;
    for (std::filesystem::directory_iterator file(folder, error);
         !error && file != std::filesystem::directory_iterator(); file.increment(error)) {
      const std::string& path = file->path().native();
      struct stat status {};
      if (!path.ends_with(extension) || ::stat(path.c_str(), &status) != 0) continue;
      total += std::get<1>(
          entries.emplace_back(status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec, status.st_size, path));
    }
    if (total <= capacity) return;
    std::sort(entries.begin(), entries.end());
    for (auto entry = entries.begin(); total > capacity; ++entry) {
      ::unlink(std::get<2>(*entry).c_str());
      total -= std::get<1>(*entry);
    }
  }
};

}  // namespace weft::inline WEFT_ABI::detail
