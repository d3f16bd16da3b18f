// A plan as a graph in Graphviz's language.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "weft/core/config.hpp"

namespace weft::inline WEFT_ABI::detail {

class Drawing {
 public:
  /// Returns the node's number. It belongs to the innermost open frame.
  std::size_t add_node(std::string_view shape, std::string_view label) {
    nodes_ += format_text("  n{} [shape={}, label={}];\n", count_, shape, quoted(label));
    return count_++;
  }

  void add_edge(std::size_t from, std::size_t to) { edges_ += format_text("  n{} -> n{};\n", from, to); }

  void open_frame(std::string_view label) {
    nodes_ += format_text("  subgraph cluster{} {{\n  label={};\n", count_++, quoted(label));
  }
  void close_frame() { nodes_ += "  }\n"; }

  [[nodiscard]] std::string text() const { return "strict digraph plan {\n" + nodes_ + edges_ + "}\n"; }

 private:
  /// Within quotes, Graphviz still reads escapes and entities.
  static std::string quoted(std::string_view label) {
    std::string text = "\"";
    for (const char letter : label) {
      if (letter == '"' || letter == '\\') text += '\\';
      text += letter == '&'    ? "&amp;"
              : letter == '\n' ? "\\n"
                               : std::string(1, static_cast<unsigned char>(letter) < ' ' ? ' ' : letter);
    }
    return text + '"';
  }

  std::string nodes_, edges_;
  std::size_t count_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail
