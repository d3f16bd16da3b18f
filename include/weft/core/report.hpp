// What `explain` and a `Profiler` say about a program.
#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI {

/// Counts take each side of an `acond` and one pass of a loop, but for `launches` and `bytes_moved`. An extent that
/// depends on data counts at its bound after a filter, and as 1 otherwise.
struct Report {
  std::size_t kernels = 0;
  std::size_t temporary_bytes = 0;  ///< The most that is held at once in arrays that are neither inputs nor results.
  std::size_t scratch_bytes = 0;    ///< The most that one kernel needs for its blocks to pass on their totals.
  std::size_t host_syncs = 0;       ///< Waits for an extent or a test that depends on data.
  std::string cuda_source;          ///< Empty for a device that runs on the host.
  std::string text;                 ///< The steps, and why each array is fused or stored. This is what prints.
  std::string graphviz;             ///< The steps and the arrays between them, for `dot`.
  /// What this process's ranks would send to other ranks, over all the rounds of an `iterate`.
  std::size_t exchanged_bytes = 0;
  /// Of kernels and library calls in the whole run, with every round of a loop whose count is known.
  std::size_t launches = 0;
  std::size_t bytes_moved = 0;  ///< By those launches: each array that one reads or writes, once.
  std::string source = {};      ///< The kernels as the device compiles them.
};

/// What a kernel does with one of its parameters.
enum class ParameterUse : std::uint8_t { unused, read, written, read_and_written };

/// What `explain` says about a hand-written kernel.
struct KernelReport : Report {
  std::vector<ParameterUse> uses;  ///< One for each parameter.
  std::size_t free_arrays = 0;     ///< The array expressions that its function captured.
  std::size_t shared_bytes = 0;
  bool failure_tolerant =
      false;  ///< Whether it runs even on the results of a failed launch, since no branch or index depends on data.
};

/// What a `Profiler` has seen of one kernel, over all its launches.
struct KernelTime {
  std::string name;
  std::uint64_t launches = 0;
  double seconds = 0;
  std::uint64_t bytes = 0;              ///< Of the arrays that it read and wrote, each once a launch.
  std::vector<std::string> lines = {};  ///< Of the source, as `file:line`, that made the arrays which it computes.

  [[nodiscard]] double bytes_per_second() const { return static_cast<double>(bytes) / seconds; }
};

template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Report& report) {
  return out << report.text;
}

namespace detail {

/// Takes a string's width and alignment. Unlike a string's formatter, it adds no quotes within a tuple or a range.
class TextFormatter {
 public:
  // These are templates so that only a program which prints instantiates fmt's parser and writer.
  template <class ParseContext>
  constexpr auto parse(ParseContext& context) {
    return text_.parse(context);
  }

 protected:
  template <class Context>
  auto write(std::string_view text, Context& context) const {
    return text_.format(text, context);
  }

 private:
  fmt::formatter<std::string_view> text_;
};

}  // namespace detail
}  // namespace weft::inline WEFT_ABI

template <>
struct fmt::formatter<weft::Report> : weft::detail::TextFormatter {
  template <class Context>
  auto format(const weft::Report& report, Context& context) const {
    return write(report.text, context);
  }
};

template <>
struct fmt::formatter<weft::KernelReport> : fmt::formatter<weft::Report> {};
