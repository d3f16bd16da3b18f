// Defines the functions of npy.hpp that are not templates.
#pragma once

#include "weft/api/npy.hpp"
#include "weft/files/npy_reader.hpp"
#include "weft/runtime/host_platform.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

WEFT_API void on_file(const std::string& what, FunctionRef<void()> work) {
  try {
    work();
  } catch (const ShapeError& error) {
    throw_error<ShapeError>("cannot {}: {}", what, error.what());
  } catch (const Error& error) {
    throw_error<FileError>("cannot {}: {}", what, error.what());
  }
}

WEFT_API void read_npy(ByteSource& source, const NpyRequest& request) {
  const NpyReader reader(source);
  const std::vector<std::int64_t>& shape = reader.header.shape;
  const NpyConversion conversion(reader.header.type, request.type, request.casting);
  if (shape.size() != request.rank)
    throw_error<ShapeError>("it has rank {}, but rank {} was asked for", shape.size(), request.rank);
  reader.require_elements();
  // The kernel would grant more than it has, and end the process when the zeros are written.
  if (const std::size_t most = host_memory_bytes(); std::cmp_greater(checked_size(shape), most / request.type.bytes)) {
    throw_error<FileError>("the array {} of {} needs more than the {} bytes of memory that there are",
                           format_shape(shape), request.type.name(), most);
  }
  reader.read_elements(conversion, static_cast<char*>(request.make_room(shape)), request.type.bytes);
}

WEFT_API void read_npy(const std::string& path, const NpyRequest& request) {
  on_file(format_text("load \"{}\"", path.c_str()), [&] {
    FileSource file(path);
    read_npy(file, request);
  });
}

WEFT_API NpyImage make_npy_image(const NpyContents& contents) {
  const NpyType type = packed(contents.type);
  NpyImage image{format_npy_header(type, contents.extents), nullptr, contents.bytes};
  const NpyConversion conversion(contents.type, type, Casting::refused);
  if (!type.is_record() || conversion.is_copy()) return image;
  const std::size_t count = contents.bytes.size() / contents.type.bytes;
  image.packed = share<std::string>(new std::string(count * type.bytes, '\0'));
  for (std::size_t k = 0; k != count; ++k)
    conversion.apply(&contents.bytes[k * contents.type.bytes], &(*image.packed)[k * type.bytes]);
  image.elements = *image.packed;
  return image;
}

WEFT_API void write_npy(const std::string& path, const NpyContents& contents) {
  on_file(format_text("save \"{}\"", path.c_str()), [&] {
    const NpyImage image = make_npy_image(contents);
    replace_file(path, [&](const OpenFile& draft) {
      draft.write(image.header);
      draft.write(image.elements);
    });
  });
}

}  // namespace detail

WEFT_API NpyInfo npy_info(const std::string& path) {
  NpyInfo info;
  detail::on_file(detail::format_text("load \"{}\"", path.c_str()), [&] {
    detail::FileSource file(path);
    const detail::NpyReader reader(file);
    info = {reader.header.type.name(), reader.header.shape};
  });
  return info;
}

}  // namespace weft::inline WEFT_ABI
