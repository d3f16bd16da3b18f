// Reads a NumPy .npy file of version 1, 2 or 3. Nothing is allocated for what the file does not hold.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "weft/files/file.hpp"
#include "weft/files/npy_header.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Errors do not name the file.
class NpyReader {
 public:
  explicit NpyReader(const std::string& path)
      : file_(path, O_RDONLY), left_(static_cast<std::size_t>(file_.status().st_size)) {
    const std::string magic = take(std::min(left_, npy_magic.size()), "");
    if (magic.starts_with("PK"))
      throw_error<FileError>("it is a zip archive, as .npz files are; unpack it to get the .npy files");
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
    header = NpyHeaderParser(take(length, "the header")).run();
  }

  /// As "f4": without the byte order.
  [[nodiscard]] std::string type() const {
    return header.descr.substr(header.descr.find_first_of("<>|=") == 0 ? 1 : 0);
  }

  void require_elements(std::size_t element_bytes) const {
    require(static_cast<std::size_t>(checked_size(header.shape)) * element_bytes,
            "the array " + format_shape(header.shape));
  }

  /// Gives the elements in the host's byte order, and row-major.
  void read_elements(char* to, std::size_t element_bytes) const {
    const std::size_t bytes = static_cast<std::size_t>(checked_size(header.shape)) * element_bytes;
    if (header.fortran_order && header.shape.size() > 1) {
      read_column_major(to, bytes, element_bytes);
    } else {
      file_.read(to, bytes);
    }
    const std::size_t scalar_bytes = type().starts_with('c') ? element_bytes / 2 : element_bytes;
    for (std::size_t at = 0; header.descr.starts_with('>') && at != bytes; at += scalar_bytes)
      std::reverse(to + at, to + at + scalar_bytes);
    if (type() == "b1") std::transform(to, to + bytes, to, [](char byte) { return byte != 0; });
  }

  NpyHeader header;

 private:
  static constexpr std::size_t max_header_bytes = std::size_t{1} << 20;

  void require(std::size_t bytes, std::string_view what) const {
    if (bytes > left_)
      throw_error<FileError>("it is cut short: {} needs {} bytes, but {} are left", what, bytes, left_);
  }

  std::string take(std::size_t bytes, std::string_view what) {
    require(bytes, what);
    std::string text(bytes, '\0');
    file_.read(text.data(), bytes);
    left_ -= bytes;
    return text;
  }

  void read_column_major(char* to, std::size_t bytes, std::size_t element_bytes) const {
    const std::vector<std::int64_t>& shape = header.shape;
    std::vector<std::int64_t> index(shape.size());
    std::string chunk(std::min(bytes, std::size_t{1} << 20), '\0');
    for (std::size_t done = 0; done != bytes; done += element_bytes) {
      if (done % chunk.size() == 0) file_.read(chunk.data(), std::min(chunk.size(), bytes - done));
      std::int64_t position = 0;
      for (std::size_t axis = 0; axis != shape.size(); ++axis) position = position * shape[axis] + index[axis];
      std::memcpy(to + static_cast<std::size_t>(position) * element_bytes, &chunk[done % chunk.size()], element_bytes);
      for (std::size_t axis = 0; axis != shape.size() && ++index[axis] == shape[axis]; ++axis) index[axis] = 0;
    }
  }

  OpenFile file_;
  std::size_t left_;
};

}  // namespace weft::inline WEFT_ABI::detail
