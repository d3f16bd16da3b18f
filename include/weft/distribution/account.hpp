// What `explain` says about a distributed program: the launches of this process's first rank, and the exchanges.
#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "weft/core/key_map.hpp"
#include "weft/core/report.hpp"
#include "weft/exec/drawing.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class Account {
 public:
  void add_launch(const Report& local) {
    report_.launches += local.launches * repeats_;
    report_.bytes_moved += local.bytes_moved * repeats_;
    if (!is_listing_ || local.kernels == 0) return;
    report_.kernels += local.kernels;
    report_.temporary_bytes = std::max(report_.temporary_bytes, local.temporary_bytes);
    report_.scratch_bytes = std::max(report_.scratch_bytes, local.scratch_bytes);
    if (sources_.insert(text_key(local.source)).is_new) {
      report_.source += local.source;
      report_.cuda_source += local.cuda_source;
    }
    draw("box", format_text("kernels: {}", local.kernels));
    // The first line has the totals, and those that start with a node's number speak of the rank's own program.
    for (std::size_t start = local.text.find('\n') + 1; start != local.text.size();) {
      const std::size_t end = local.text.find('\n', start) + 1;
      if (local.text.compare(start, 3, "  %") != 0) steps_ += indent() + local.text.substr(start + 2, end - start - 2);
      start = end;
    }
  }

  void add_exchange(std::uint64_t bytes, std::uint64_t messages, const char* reason) {
    report_.exchanged_bytes += bytes * repeats_;
    if (!is_listing_) return;
    const std::string text = format_text("exchange of {}{} bytes in {} message{}: {}", has_guessed_ ? "about " : "",
                                         bytes, messages, messages == 1 ? "" : "s", reason);
    add_line(text);
    draw("hexagon", text);
  }

  void add_line(const std::string& text) {
    if (is_listing_) steps_ += indent() + text + "\n";
  }

  /// Notes a wait for numbers that depend on data. Whatever follows rests on a guess at them.
  void guess() {
    has_guessed_ = true;
    if (is_listing_) ++report_.host_syncs;
  }
  [[nodiscard]] bool has_guessed() const { return has_guessed_; }

  /// Lists what `steps` does under a title.
  void frame(const std::string& title, FunctionRef<void()> steps) {
    add_line(title + ":");
    ++depth_;
    steps();
    --depth_;
  }

  /// Counts the bytes of `steps` that many times, and lists none of them.
  void repeat(std::int64_t times, FunctionRef<void()> steps) {
    const bool was_listing = std::exchange(is_listing_, false);
    const std::uint64_t outer = std::exchange(repeats_, repeats_ * static_cast<std::uint64_t>(times));
    steps();
    repeats_ = outer;
    is_listing_ = was_listing;
  }

  Report finish(const std::string& device) && {
    report_.text = format_text(
        "kernels: {}, launches: {}, bytes moved: {}, temporary bytes: {}, host syncs: {}, exchanged bytes: {}, on "
        "{}\n{}",
        report_.kernels, report_.launches, report_.bytes_moved, report_.temporary_bytes, report_.host_syncs,
        report_.exchanged_bytes, device, steps_);
    report_.graphviz = drawing_.text();
    return std::move(report_);
  }

  /// Ends every frame, after an error has left them.
  void unwind() {
    depth_ = 1;
    is_listing_ = true;
  }

 private:
  [[nodiscard]] std::string indent() const { return std::string(2 * depth_, ' '); }

  void draw(const char* shape, const std::string& label) {
    const std::size_t node = drawing_.add_node(shape, label);
    if (last_drawn_) drawing_.add_edge(*last_drawn_, node);
    last_drawn_ = node;
  }

  Report report_;
  std::string steps_;
  Drawing drawing_;
  std::optional<std::size_t> last_drawn_;
  KeySet sources_;
  std::size_t depth_ = 1;
  std::uint64_t repeats_ = 1;
  bool is_listing_ = true, has_guessed_ = false;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
