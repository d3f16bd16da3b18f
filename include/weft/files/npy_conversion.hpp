// Copies elements from one layout to another, matching the fields of records by name.
#pragma once

#include "weft/core/arithmetic.hpp"
#include "weft/files/npy_type.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Whether a number may be converted to another type, as `cast` does.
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
                                            move.to_type != ScalarType::boolean;
                                   }) &&
               covered_ == to.bytes;
  }

  /// Whether the bytes may be taken as they are.
  [[nodiscard]] bool is_copy() const { return is_copy_; }

  /// The imaginary part of a number that was real is left as it is.
  void apply(const char* from, char* to) const {
    for (const Move& move : moves_) {
      Bits bits = 0;
      const int size = size_of(move.from_type);
      std::memcpy(&bits, from + move.from, static_cast<std::size_t>(size));
      if (move.swaps) bits = __builtin_bswap64(bits) >> (64 - 8 * size);
      bits = move.from_type == ScalarType::boolean ? Bits{bits != 0} : normalize(move.from_type, bits);
      if (move.to_type != move.from_type) bits = convert_scalar(move.to_type, move.from_type, bits);
      std::memcpy(to + move.to, &bits, static_cast<std::size_t>(size_of(move.to_type)));
    }
  }

 private:
  /// One scalar, by its offsets in the two elements.
  struct Move {
    std::size_t from, to;
    ScalarType from_type, to_type;
    bool swaps;
  };

  void match(const NpyType& from, std::size_t from_offset, const NpyType& to, std::size_t to_offset,
             const std::string& path) {
    const std::string subject = path.empty() ? "it" : format_text("its field '{}'", path);
    const bool converts =
        casting_ == Casting::allowed && from.scalar() && to.scalar() && (to.is_complex() || !from.is_complex());
    if (from.code != to.code && !converts)
      throw_error<FileError>("{} holds {}{}, but {} was asked for", subject,
                             from.is_record() ? "the structured type " : "", from.name(), to.name());
    for (std::size_t part = 0; !to.is_record() && part != (from.is_complex() ? 2 : 1); ++part) {
      const auto size = [](const NpyType& type) { return static_cast<std::size_t>(size_of(*type.scalar())); };
      moves_.push_back({from_offset + part * size(from), to_offset + part * size(to), *from.scalar(), *to.scalar(),
                        from.is_big_endian});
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
