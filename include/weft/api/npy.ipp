// Defines the functions of npy.hpp that are not templates.
#pragma once

#include "weft/api/npy.hpp"
#include "weft/files/npy_reader.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

WEFT_API std::string dtype_name(const std::string& type) {
  if (type == "b1") return "bool";
  for (const std::string_view name : {"int", "uint", "float", "complex"}) {
    for (const int bytes : {1, 2, 4, 8, 16}) {
      if (type == format_text("{}{}", name[0], bytes)) return format_text("{}{}", name, 8 * bytes);
    }
  }
  return type;
}

/// Adds the file's name to the errors of `work`.
inline void on_file(const char* verb, const std::string& path, FunctionRef<void()> work) {
  try {
    work();
  } catch (const ShapeError& error) {
    throw_error<ShapeError>("cannot {} \"{}\": {}", verb, path.c_str(), error.what());
  } catch (const Error& error) {
    throw_error<FileError>("cannot {} \"{}\": {}", verb, path.c_str(), error.what());
  }
}

WEFT_API void read_npy(const std::string& path, const std::string& type, std::size_t element_bytes, std::size_t rank,
                       FunctionRef<void*(std::span<const std::int64_t>)> make_room) {
  on_file("load", path, [&] {
    const NpyReader reader(path);
    const std::vector<std::int64_t>& shape = reader.header.shape;
    if (reader.type() != type)
      throw_error<FileError>("it holds {}, but {} was asked for", dtype_name(reader.type()), dtype_name(type));
    if (shape.size() != rank) throw_error<ShapeError>("it has rank {}, but rank {} was asked for", shape.size(), rank);
    reader.require_elements(element_bytes);
    reader.read_elements(static_cast<char*>(make_room(shape)), element_bytes);
  });
}

WEFT_API void write_npy(const std::string& path, const std::string& descr, std::span<const std::int64_t> extents,
                        std::string_view elements) {
  on_file("save", path, [&] { replace_file(path, {format_npy_header(descr, extents), elements}); });
}

}  // namespace detail

WEFT_API NpyInfo npy_info(const std::string& path) {
  NpyInfo info;
  detail::on_file("load", path, [&] {
    const detail::NpyReader reader(path);
    info = {detail::dtype_name(reader.type()), reader.header.shape};
  });
  return info;
}

}  // namespace weft::inline WEFT_ABI
