// Reads a NumPy .npy file of version 1, 2 or 3. Nothing is allocated for what the file does not hold.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "weft/files/file.hpp"
#include "weft/files/npy_conversion.hpp"
#include "weft/files/npy_header.hpp"

namespace weft::inline WEFT_ABI::detail {

/// The bytes of a file, or of an entry of an archive, from the first on.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  [[nodiscard]] virtual std::size_t size() const = 0;
  /// Throws a FileError unless there are that many more.
  virtual void read(char* to, std::size_t bytes) = 0;
};

class FileSource final : public ByteSource {
 public:
  explicit FileSource(const std::string& path) : file_(path, O_RDONLY) {}
  [[nodiscard]] std::size_t size() const override { return static_cast<std::size_t>(file_.status().st_size); }
  void read(char* to, std::size_t bytes) override { file_.read(to, bytes); }

 private:
  OpenFile file_;
};

/// Errors do not name the file.
class NpyReader {
 public:
  explicit NpyReader(ByteSource& source) : source_(source), left_(source.size()) {
    const std::string magic = take(std::min(left_, npy_magic.size()), "");
    if (magic.starts_with("PK"))
      throw_error<FileError>("it is a zip archive, as .npz files are; load it with load_npz");
    if (magic.empty() || !npy_magic.starts_with(magic))
      throw FileError(magic.empty() ? "it is empty" : "it does not start as a .npy file does");
    const std::string version = take(2, "the version");
    if (version[0] < 1 || version[0] > 3 || version[1] != 0)
      throw_error<FileError>("its format version is {}.{}, but must be 1.0, 2.0 or 3.0", version[0] & 0xff,
                             version[1] & 0xff);
    std::size_t length = 0;
    const std::string digits = take(version[0] == 1 ? 2 : 4, "the header's length");
    std::memcpy(&length, digits.data(), digits.size());
    if (length > max_header_bytes)
      throw_error<FileError>("its header of {} bytes is past the limit of {}", length, max_header_bytes);
    const std::string text = take(length, "the header");
    header = NpyHeaderParser(version[0] < 3 ? utf_8_from_latin_1(text) : text).run();
  }

  void require_elements() const {
    if (header.type.holds_objects()) throw_error<FileError>("it holds Python objects, which only Python can read");
    const auto count = static_cast<std::size_t>(checked_size(header.shape));
    const std::size_t bytes = header.type.bytes;
    require(count > ~std::size_t{0} / std::max<std::size_t>(bytes, 1) ? ~std::size_t{0} : count * bytes,
            "the array " + format_shape(header.shape));
  }

  /// Gives the elements row-major, each of `element_bytes`.
  void read_elements(const NpyConversion& conversion, char* to, std::size_t element_bytes) const {
    const std::vector<std::int64_t>& shape = header.shape;
    const auto count = static_cast<std::size_t>(checked_size(shape));
    const bool is_column_major = header.fortran_order && shape.size() > 1;
    if (conversion.is_copy() && !is_column_major) return source_.read(to, count * element_bytes);
    const std::size_t bytes = header.type.bytes;
    const std::size_t per_chunk = std::min(count, chunk_bytes / std::max<std::size_t>(bytes, 1) + 1);
    std::string chunk(per_chunk * bytes, '\0');
    std::vector<std::int64_t> index(shape.size());
    for (std::size_t done = 0, in_chunk = 0; done != count;
         ++done, in_chunk = in_chunk + 1 == per_chunk ? 0 : in_chunk + 1) {
      if (in_chunk == 0) source_.read(chunk.data(), std::min(per_chunk, count - done) * bytes);
      const std::size_t position = is_column_major ? next_position(index) : done;
      conversion.apply(&chunk[in_chunk * bytes], to + position * element_bytes);
    }
  }

  NpyHeader header;

 private:
  static constexpr std::size_t max_header_bytes = std::size_t{1} << 20, chunk_bytes = std::size_t{1} << 20;

  static std::string utf_8_from_latin_1(std::string_view text) {
    std::string result;
    for (const char letter : text) {
      const int code = letter & 0xff;
      if (code >= 0x80) result += static_cast<char>(0xc0 | code >> 6);
      result += static_cast<char>(code >= 0x80 ? code & 0xbf : code);
    }
    return result;
  }

  void require(std::size_t bytes, std::string_view what) const {
    if (bytes > left_)
      throw_error<FileError>("it is cut short: {} needs {} bytes, but {} are left", what, bytes, left_);
  }

  std::string take(std::size_t bytes, std::string_view what) {
    require(bytes, what);
    std::string text(bytes, '\0');
    source_.read(text.data(), bytes);
    left_ -= bytes;
    return text;
  }

  /// The row-major position of `index`, which then steps on in column-major order.
  std::size_t next_position(std::vector<std::int64_t>& index) const {
    const std::vector<std::int64_t>& shape = header.shape;
    std::int64_t position = 0;
    for (std::size_t axis = 0; axis != shape.size(); ++axis) position = position * shape[axis] + index[axis];
    for (std::size_t axis = 0; axis != shape.size() && ++index[axis] == shape[axis]; ++axis) index[axis] = 0;
    return static_cast<std::size_t>(position);
  }

  ByteSource& source_;
  std::size_t left_;
};

}  // namespace weft::inline WEFT_ABI::detail
