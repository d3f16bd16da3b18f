// Copies elements from one layout to another, matching the fields of records by name.
#pragma once

#include "weft/core/arithmetic.hpp"
#include "weft/files/npy_type.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Whether a number may be converted to another type that has room for it.
enum class Casting : std::uint8_t { refused, allowed };

class NpyConversion {
 public:
  /// Throws a FileError if `from` lacks something that `to` has. Whatever else it has is left out.
  NpyConversion(const NpyType& from, const NpyType& to, Casting casting) : casting_(casting) {
    match(from, 0, to, 0, "");
    is_copy_ = from.bytes == to.bytes &&
               std::ranges::all_of(moves_,
                                   [](const Move& move) {
                                     return move.from == move.to && move.from_type == move.to_type && !move.swaps &&
                                            !move.is_long_double && move.to_type != ScalarType::boolean;
                                   }) &&
               covered_ == to.bytes;
  }

  /// Whether the bytes may be taken as they are.
  [[nodiscard]] bool is_copy() const { return is_copy_; }

  /// The imaginary part of a number that was real is left as it is. Throws a FileError for a number out of range.
  void apply(const char* from, char* to) const {
    for (const Move& move : moves_) {
      const Bits bits =
          move.is_long_double ? from_long_double(from + move.from, move) : from_scalar(from + move.from, move);
      std::memcpy(to + move.to, &bits, static_cast<std::size_t>(size_of(move.to_type)));
    }
  }

 private:
  /// One scalar, by its offsets in the two elements.
  struct Move {
    std::size_t from, to;
    ScalarType from_type, to_type;
    bool swaps;
    bool is_long_double;          // in place of `from_type`
    std::string subject, wanted;  // for an error
  };

  static Bits from_scalar(const char* from, const Move& move) {
    const ScalarType type = move.from_type;
    Bits bits = 0;
    std::memcpy(&bits, from, static_cast<std::size_t>(size_of(type)));
    if (move.swaps) bits = __builtin_bswap64(bits) >> (64 - 8 * size_of(type));
    bits = type == ScalarType::boolean ? Bits{bits != 0} : normalize(type, bits);
    if (move.to_type == type) return bits;
    return is_floating(type) ? converted(to_double(type, bits), move)
           : is_signed(type) ? converted(static_cast<std::int64_t>(bits), move)
                             : converted(bits, move);
  }

  static Bits from_long_double(const char* from, const Move& move) {
    std::array<char, sizeof(long double)> bytes{};
    std::memcpy(bytes.data(), from, bytes.size());
    if (move.swaps) std::reverse(bytes.begin(), bytes.end());
    long double value = 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    return converted(value, move);
  }

  /// Rounds as `cast` does. But where that would wrap, saturate or overflow, this throws.
  template <class T>
  static Bits converted(T value, const Move& move) {
    const ScalarType type = move.to_type;
    if (type == ScalarType::boolean) return value != 0 ? 1 : 0;
    // A long double holds every 64-bit integer exactly.
    const auto exact = static_cast<long double>(value);
    if (is_floating(type)) {
      const Bits bits = to_floating(type, value);
      if (without_sign(type, bits) != infinity_of(type) || std::isinf(exact)) return bits;
    } else if (exact > static_cast<long double>(static_cast<std::int64_t>(lowest_of(type))) - 1 &&
               exact < static_cast<long double>(highest_of(type)) + 1) {
      return is_signed(type) ? static_cast<Bits>(static_cast<std::int64_t>(value)) : static_cast<Bits>(value);
    }
    throw_error<FileError>("{} holds {}, which is outside the range of {}; load it as a wider type", move.subject,
                           fmt::to_string(value), move.wanted);
  }

  void match(const NpyType& from, std::size_t from_offset, const NpyType& to, std::size_t to_offset,
             const std::string& path) {
    const std::string subject = path.empty() ? "it" : format_text("its field '{}'", path);
    const bool converts = casting_ == Casting::allowed && (from.scalar() || from.is_long_double()) && to.scalar() &&
                          (to.is_complex() || !from.is_complex());
    if (from.code != to.code && !converts)
      throw_error<FileError>("{} holds {}{}, but {} was asked for", subject,
                             from.is_record() ? "the structured type " : "", from.name(), to.name());
    for (std::size_t part = 0; !to.is_record() && part != (from.is_complex() ? 2 : 1); ++part) {
      const auto size = [](const NpyType& type) { return type.bytes / (type.is_complex() ? 2 : 1); };
      moves_.push_back({from_offset + part * size(from), to_offset + part * size(to),
                        from.scalar().value_or(ScalarType::f64), *to.scalar(), from.is_big_endian,
                        from.is_long_double(), subject, to.name()});
      covered_ += size(to);
    }
    for (const NpyField& wanted : to.fields) {
      const auto found = std::ranges::find(from.fields, wanted.name, &NpyField::name);
      if (found == from.fields.end())
        throw_error<FileError>("{} has no field '{}', but only {}", subject, wanted.name, from.name());
      const std::string inner = path + (path.empty() ? "" : ".") + wanted.name;
      if (found->shape != wanted.shape)
        throw_error<FileError>("its field '{}' has extents {}, but {} were asked for", inner,
                               format_shape(found->shape), format_shape(wanted.shape));
      for (std::size_t k = 0; std::cmp_less(k, checked_size(wanted.shape)); ++k)
        match(found->type, from_offset + found->offset + k * found->type.bytes, wanted.type,
              to_offset + wanted.offset + k * wanted.type.bytes, inner);
    }
  }

  Casting casting_;
  std::vector<Move> moves_;
  std::size_t covered_ = 0;  // bytes of the result
  bool is_copy_ = false;
};

/// The same fields with no gaps between them.
inline NpyType packed(const NpyType& type) {
  if (!type.is_record()) return type;
  NpyType record;
  for (const NpyField& field : type.fields) record.append({field.name, packed(field.type), field.shape});
  return record;
}

}  // namespace weft::inline WEFT_ABI::detail
