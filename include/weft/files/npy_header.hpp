// The header of a NumPy .npy file: a Python dictionary that gives the type, the order and the shape.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/core/error.hpp"
#include "weft/core/extents.hpp"
#include "weft/files/npy_type.hpp"

namespace weft::inline WEFT_ABI::detail {

struct NpyHeader {
  NpyType type;
  bool fortran_order = false;
  std::vector<std::int64_t> shape;
};

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Throws a FileError that does not name the file.
class NpyHeaderParser {
 public:
  explicit NpyHeaderParser(std::string_view text) : text_(text) {}

  NpyHeader run() && {
    std::optional<NpyType> descr;
    std::optional<bool> fortran_order;
    std::optional<std::vector<std::int64_t>> shape;
    sequence("{", "}", [&] {
      const std::string key = string();
      expect(":");
      if (key == "descr") {
        descr = type(0);
      } else if (key == "fortran_order") {
        fortran_order = accept("True") || (expect("False"), false);
      } else if (key == "shape") {
        shape = extents();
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
  static constexpr std::size_t max_name_bytes = 1024;
  static constexpr int max_depth = 32;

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

  bool comes_next(char c) {
    skip_spaces();
    return at_ != text_.size() && text_[at_] == c;
  }

  /// Python 2 wrote a `u` before strings and an `L` after integers. Escapes stay as they are, since no C++ name has
  /// any.
  std::string string() {
    accept("u");
    if (!accept("'") && !accept("\"")) refuse("a string");
    const std::size_t first = at_;
    while (at_ < text_.size() && at_ - first < max_name_bytes && (text_[at_] & 0xff) >= ' ' &&
           text_[at_] != text_[first - 1])
      at_ += text_[at_] == '\\' ? 2U : 1U;
    if (at_ >= text_.size() || text_[at_] != text_[first - 1]) refuse("the end of a string");
    return std::string(text_.substr(first, at_++ - first));
  }

  /// A string, or a list of fields. A field is a name or a pair of a title and a name, a type, and perhaps extents.
  NpyType type(int depth) {
    if (!comes_next('[')) return NpyType::from_descr(string());
    if (depth == max_depth) refuse("fields that are less deeply nested");
    NpyType record;
    sequence("[", "]", [&] {
      NpyField field;
      expect("(");
      if (comes_next('(')) {
        sequence("(", ")", [&] { field.name = string(); });
      } else {
        field.name = string();
      }
      expect(",");
      field.type = type(depth + 1);
      if (accept(",") && comes_next('(')) field.shape = extents();
      expect(")");
      record.append(std::move(field));
    });
    return record;
  }

  std::vector<std::int64_t> extents() {
    std::vector<std::int64_t> all;
    sequence("(", ")", [&] { all.push_back(extent()); });
    return all;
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

inline std::string format_python_tuple(std::span<const std::int64_t> shape) {
  const std::string list = format_shape(shape);
  return format_text("({}{})", list.substr(1, list.size() - 2), shape.size() == 1 ? "," : "");
}

/// The fields must have no gaps between them.
inline std::string format_descr(const NpyType& type) {
  if (!type.is_record()) return format_text("'{}{}'", type.bytes == 1 ? '|' : '<', type.code);
  std::string text;
  for (const NpyField& field : type.fields) {
    text += format_text("{}('{}', {}{})", text.empty() ? "" : ", ", field.name, format_descr(field.type),
                        field.shape.empty() ? "" : ", " + format_python_tuple(field.shape));
  }
  return "[" + text + "]";
}

/// All that comes before the elements, as NumPy pads it. It is version 1, unless only version 3 can hold the names.
inline std::string format_npy_header(const NpyType& type, std::span<const std::int64_t> shape) {
  std::string text = format_text("{{'descr': {}, 'fortran_order': False, 'shape': {}, }}", format_descr(type),
                                 format_python_tuple(shape));
  const bool is_plain = text.size() < 0xff00 && std::ranges::none_of(text, [](char c) { return (c & 0x80) != 0; });
  std::string length(is_plain ? 2 : 4, '\0');
  text.append(63 - (npy_magic.size() + 2 + length.size() + text.size()) % 64, ' ') += '\n';
  for (std::size_t k = 0; k != length.size(); ++k) length[k] = static_cast<char>(text.size() >> 8 * k & 0xff);
  return std::string(npy_magic) + (is_plain ? '\1' : '\3') + '\0' + length + text;
}

}  // namespace weft::inline WEFT_ABI::detail
