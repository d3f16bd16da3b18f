// How an element lies in a .npy file, or in the host's memory.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <vector>

#include "weft/core/extents.hpp"
#include "weft/core/scalar_type.hpp"

namespace weft::inline WEFT_ABI::detail {

struct NpyField;

/// A number, or a record of named fields.
struct NpyType {
  std::string code = {};  // of a number, such as "f4"; or of a type that weft does not have, such as "U3"
  bool is_big_endian = false;
  std::size_t bytes = 0;
  std::vector<NpyField> fields;

  /// From NumPy's spelling, such as "<f4", "<f" or "float32".
  static NpyType from_descr(const std::string& descr);

  [[nodiscard]] bool is_record() const { return code.empty(); }
  [[nodiscard]] bool is_complex() const { return code == "c8" || code == "c16" || code == "c32"; }
  /// NumPy saves the host's `long double` as it lies in memory.
  [[nodiscard]] bool is_long_double() const { return sizeof(long double) == 16 && (code == "f16" || code == "c32"); }
  [[nodiscard]] bool holds_objects() const;

  /// The type of a number, or of each part of a complex one. NumPy has no bfloat16, so JAX saves one as two raw bytes.
  [[nodiscard]] std::optional<ScalarType> scalar() const {
    if (code == "b1") return ScalarType::boolean;
    if (code == "f2") return ScalarType::f16;
    if (code == "bf16" || code == "V2") return ScalarType::bf16;
    if (code == "f4" || code == "c8") return ScalarType::f32;
    if (code == "f8" || code == "c16") return ScalarType::f64;
    if (code.size() != 2 || (code.front() != 'i' && code.front() != 'u') || !std::has_single_bit(bytes))
      return std::nullopt;
    return integer_type(static_cast<int>(bytes), code.front() == 'i');
  }

  /// NumPy's name, such as "float32"; for a record, its fields with theirs.
  [[nodiscard]] std::string name() const;

  /// Puts a field at the end of a record.
  void append(NpyField field);
};

struct NpyField {
  std::string name = {};  // Padding has none.
  NpyType type;
  std::vector<std::int64_t> shape = {};  // if the field is an array
  std::size_t offset = 0;
};

/// The kind and the size that one of NumPy's letters or names stands for on a 64-bit Linux. Any other text stays.
inline std::string sized_code(const std::string& spelling) {
  constexpr std::string_view synonyms =
      "b1 ? bool bool_ ;i1 b int8 byte ;u1 B uint8 ubyte ;i2 h int16 short ;u2 H uint16 ushort ;i4 i int32 intc ;"
      "u4 I uint32 uintc ;i8 l q n p int64 int int_ intp long longlong ;u8 L Q N P uint64 uint uintp ulong ulonglong ;"
      "f2 e float16 half ;f4 f float32 single ;f8 d float64 float double ;f16 g float128 longdouble ;"
      "c8 F complex64 csingle ;c16 D complex128 complex cdouble ;c32 G complex256 clongdouble ;V2 bfloat16 ;O object ;";
  const std::size_t found = synonyms.find(" " + spelling + " ");
  if (found == std::string_view::npos || spelling.find_first_of(" ;") != std::string::npos) return spelling;
  const std::size_t start = synonyms.rfind(';', found) + 1;
  return std::string(synonyms.substr(start, synonyms.find(' ', start) - start));
}

inline NpyType NpyType::from_descr(const std::string& descr) {
  NpyType type{sized_code(descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0)), descr.starts_with('>'), 0, {}};
  if (type.code.empty()) throw_error<FileError>("its header has an empty type");
  std::uint32_t count = 0;
  const auto [rest, error] = std::from_chars(type.code.data() + 1, type.code.data() + type.code.size(), count);
  // A guess at the size of a field would misplace all that follow it, even if nobody asks for the field itself.
  if (type.code != "O" && (error != std::errc() || (*rest != '\0' && *rest != '[')))
    throw_error<FileError>("its header has the type '{}', which NumPy does not have or does not write", type.code);
  type.bytes = std::size_t{count} * (type.code.front() == 'U' ? 4 : 1);
  return type;
}

inline bool NpyType::holds_objects() const {
  return code.starts_with('O') ||
         std::ranges::any_of(fields, [](const NpyField& field) { return field.type.holds_objects(); });
}

inline std::string NpyType::name() const {
  if (is_record()) {
    std::string text;
    for (const NpyField& field : fields) {
      if (!field.name.empty())
        text += format_text("{}{}: {}{}", text.empty() ? "" : ", ", field.name, field.type.name(),
                            field.shape.empty() ? "" : format_shape(field.shape));
    }
    return "{" + text + "}";
  }
  if (code == "b1") return "bool";
  for (const std::string_view kind : {"int", "uint", "float", "complex"}) {
    if (code == format_text("{}{}", kind[0], bytes) && std::has_single_bit(bytes) && bytes <= 32)
      return format_text("{}{}", kind, 8 * bytes);
  }
  return code;
}

inline void NpyType::append(NpyField field) {
  constexpr std::size_t most_bytes = std::size_t{1} << 31;  // NumPy's own limit
  const auto count = static_cast<std::size_t>(checked_size(field.shape));
  if (field.type.bytes != 0 && count > (most_bytes - bytes) / field.type.bytes)
    throw_error<FileError>("its field '{}' makes an element larger than 2 GiB", field.name);
  field.offset = std::exchange(bytes, bytes + count * field.type.bytes);
  fields.push_back(std::move(field));
}

}  // namespace weft::inline WEFT_ABI::detail
