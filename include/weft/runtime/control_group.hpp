// The share of the machine that Linux's control groups allow this process, as in a container.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>

#include "weft/core/function_ref.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The least of the limits of the process's groups and of the groups around them, in either version of the interface.
class ControlGroup {
 public:
  static constexpr std::uint64_t no_limit = std::numeric_limits<std::uint64_t>::max();

  /// `root` is put before each path.
  explicit ControlGroup(std::string root = "")
      : root_(std::move(root)), groups_(read_file(root_ + "/proc/self/cgroup").value_or("")) {}

  [[nodiscard]] std::uint64_t memory_bytes() const {
    return std::min(
        min("", [](const std::string& folder) { return number_in(folder + "/memory.max", 0); }),
        min("memory", [](const std::string& folder) { return number_in(folder + "/memory.limit_in_bytes", 0); }));
  }

  /// The quota of processor time, in cores, rounded up.
  [[nodiscard]] std::uint64_t cores() const {
    const auto unified = [](const std::string& folder) {
      return share_of(number_in(folder + "/cpu.max", 0), number_in(folder + "/cpu.max", 1));
    };
    const auto separate = [](const std::string& folder) {
      return share_of(number_in(folder + "/cpu.cfs_quota_us", 0), number_in(folder + "/cpu.cfs_period_us", 0));
    };
    return std::min(min("", unified), min("cpu", separate));
  }

 private:
  /// One word of a file. Whatever is not a positive number, such as "max" or -1, is no limit.
  static std::uint64_t number_in(const std::string& path, int word) {
    std::string text = read_file(path).value_or("");
    if (word != 0) text.erase(0, text.find(' ') + 1);
    return parse_number(text.substr(0, text.find_first_of(" \n")), 1, no_limit).value_or(no_limit);
  }

  static std::uint64_t share_of(std::uint64_t quota, std::uint64_t period) {
    return quota == no_limit || period == no_limit ? no_limit : (quota - 1) / period + 1;
  }

  /// Each line of the groups is "number:controllers:path", and version 2 has no controllers there. A container may see
  /// only the inner part of the path, mounted as the root, which is why every shorter path is tried.
  [[nodiscard]] std::uint64_t min(const std::string& controller,
                                  FunctionRef<std::uint64_t(const std::string&)> limit_in) const {
    std::uint64_t limit = no_limit;
    for (std::size_t start = 0, end = 0; (end = groups_.find('\n', start)) != std::string::npos; start = end + 1) {
      const std::size_t first = groups_.find(':', start) + 1;
      const std::size_t second = groups_.find(':', first);
      if (second >= end ||
          format_text(",{},", groups_.substr(first, second - first)).find(format_text(",{},", controller)) ==
              std::string::npos)
        continue;
      for (std::string path = groups_.substr(second + 1, end - second - 1) + "/"; path.starts_with('/');) {
        path.erase(path.rfind('/'));
        limit = std::min(limit, limit_in(format_text("{}/sys/fs/cgroup/{}{}", root_, controller, path)));
      }
    }
    return limit;
  }

  std::string root_, groups_;
};

}  // namespace weft::inline WEFT_ABI::detail
