// The header of a NumPy .npy file: a Python dictionary that gives the type, the order and the shape.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/core/error.hpp"
#include "weft/core/extents.hpp"

namespace weft::inline WEFT_ABI::detail {

struct NpyHeader {
  std::string descr;  // such as "<f4"
  bool fortran_order = false;
  std::vector<std::int64_t> shape;
};

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Throws a FileError that does not name the file.
class NpyHeaderParser {
 public:
  explicit NpyHeaderParser(std::string_view text) : text_(text) {}

  NpyHeader run() && {
    std::optional<std::string> descr;
    std::optional<bool> fortran_order;
    std::optional<std::vector<std::int64_t>> shape;
    sequence("{", "}", [&] {
      const std::string key = string();
      expect(":");
      if (key == "descr") {
        if (accept("[")) throw_error<FileError>("it holds a structured array; save each field as an array of its own");
        descr = string();
      } else if (key == "fortran_order") {
        fortran_order = accept("True") || (expect("False"), false);
      } else if (key == "shape") {
        shape.emplace();
        sequence("(", ")", [&] { shape->push_back(extent()); });
      } else {
        refuse("the key descr, fortran_order or shape");
      }
    });
    if (skip_spaces(); at_ != text_.size()) refuse("its end");
    if (!descr || !fortran_order || !shape)
      throw_error<FileError>("its header has no {}", !descr ? "descr" : !shape ? "shape" : "fortran_order");
    return {std::move(*descr), *fortran_order, std::move(*shape)};
  }

 private:
  [[noreturn]] void refuse(std::string_view wanted) const {
    throw_error<FileError>("its header is damaged: expected {} at character {}", wanted, at_);
  }

  void skip_spaces() { at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size()); }

  bool accept(std::string_view word) {
    skip_spaces();
    const bool found = text_.substr(at_).starts_with(word);
    at_ += found ? word.size() : 0;
    return found;
  }

  void expect(std::string_view word) {
    if (!accept(word)) refuse(word);
  }

  template <std::invocable F>
  void sequence(std::string_view open, std::string_view close, F item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (!accept(",")) return expect(close);
    }
  }

  /// Python 2 wrote a `u` before strings and an `L` after integers.
  std::string string() {
    accept("u");
    if (!accept("'") && !accept("\"")) refuse("a string");
    const std::size_t first = at_;
    while (at_ != text_.size() && at_ - first < 64 && text_[at_] >= ' ' && text_[at_] <= '~' &&
           text_[at_] != text_[first - 1])
      ++at_;
    if (at_ == text_.size() || text_[at_] != text_[first - 1]) refuse("the end of a string");
    return std::string(text_.substr(first, at_++ - first));
  }

  std::int64_t extent() {
    std::int64_t value = -1;
    const char* const end = std::from_chars(text_.data() + at_, text_.data() + text_.size(), value).ptr;
    if (value < 0) refuse("an extent from 0 to 2^63 - 1");
    at_ = static_cast<std::size_t>(end - text_.data());
    accept("L");
    return value;
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

/// All that comes before the elements in a file of version 1, as NumPy pads it.
inline std::string format_npy_header(std::string_view descr, std::span<const std::int64_t> shape) {
  std::string extents = format_shape(shape);
  extents = extents.substr(1, extents.size() - 2) + (shape.size() == 1 ? "," : "");
  std::string text = format_text("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", descr, extents);
  text.append(63 - (npy_magic.size() + 4 + text.size()) % 64, ' ') += '\n';
  return std::string(npy_magic) + '\1' + '\0' + static_cast<char>(text.size() & 0xff) +
         static_cast<char>(text.size() >> 8) + text;
}

}  // namespace weft::inline WEFT_ABI::detail
