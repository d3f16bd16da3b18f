// Arrays in NumPy's .npy files.
#pragma once

#include <string>
#include <vector>

#include "weft/api/array.hpp"
#include "weft/files/npy_reader.hpp"

namespace weft::inline WEFT_ABI {

/// What a .npy file holds.
struct NpyInfo {
  std::string dtype;  ///< NumPy's name, such as "float32"; or the file's own text for a type that weft does not have.
  std::vector<std::int64_t> shape;
};

namespace detail {

/// As "f4".
template <class T>
std::string npy_type() {
  static_assert(
      (Scalar<T> && !std::same_as<T, bfloat16>) || Complex<T>,
      "weft: a .npy file holds numbers that NumPy has; unzip a tuple or a record, and cast a bfloat16 to float.");
  return fmt::format("{}{}",
                     std::same_as<T, bool> ? 'b'
                     : Complex<T>          ? 'c'
                     : Floating<T>         ? 'f'
                     : std::is_signed_v<T> ? 'i'
                                           : 'u',
                     sizeof(T));
}

inline std::string dtype_name(const std::string& type) {
  if (type == "b1") return "bool";
  for (const std::string_view name : {"int", "uint", "float", "complex"}) {
    for (const int bytes : {1, 2, 4, 8, 16}) {
      if (type == fmt::format("{}{}", name[0], bytes)) return fmt::format("{}{}", name, 8 * bytes);
    }
  }
  return type;
}

/// Adds the file's name to the errors of `work`.
template <std::invocable F>
auto on_file(const char* verb, const std::string& path, F work) {
  const auto message = [&](const Error& error) {
    return fmt::format("cannot {} \"{}\": {}", verb, path.c_str(), error.what());
  };
  try {
    return work();
  } catch (const ShapeError& error) {
    throw ShapeError(message(error));
  } catch (const Error& error) {
    throw FileError(message(error));
  }
}

}  // namespace detail

inline NpyInfo npy_info(const std::string& path) {
  return detail::on_file("load", path, [&] {
    const detail::NpyReader reader(path);
    return NpyInfo{detail::dtype_name(reader.type()), reader.header.shape};
  });
}

/// The file must hold elements of type `T`, in either byte order and either layout. Other extents than `E` allows are a
/// ShapeError, and anything else that is wrong a FileError.
template <Element T, ExtentsType E = Dims<1>>
Array<T, E> load_npy(const std::string& path) {
  return detail::on_file("load", path, [&] {
    const detail::NpyReader reader(path);
    const std::vector<std::int64_t>& shape = reader.header.shape;
    if (reader.type() != detail::npy_type<T>())
      throw FileError(fmt::format("it holds {}, but {} was asked for", detail::dtype_name(reader.type()),
                                  detail::dtype_name(detail::npy_type<T>())));
    if (shape.size() != E::rank())
      throw ShapeError(fmt::format("it has rank {}, but rank {} was asked for", shape.size(), E::rank()));
    reader.require_elements(sizeof(T));
    Array<T, E> array(E(detail::tabulate<E::rank()>([&](std::size_t axis) { return shape[axis]; })));
    reader.read_elements(reinterpret_cast<char*>(array.data()), sizeof(T));
    return array;
  });
}

/// Writes version 1.0, little-endian and row-major. If it fails, a file that was there stays whole.
template <class T, class E>
void save_npy(const std::string& path, const Array<T, E>& array) {
  if (array.size() != array.extents().size()) throw LifetimeError("an Array was used after it was moved from");
  detail::on_file("save", path, [&] {
    detail::replace_file(
        path,
        {detail::format_npy_header((sizeof(T) == 1 ? "|" : "<") + detail::npy_type<T>(), array.extents().values()),
         {reinterpret_cast<const char*>(array.data()), static_cast<std::size_t>(array.size()) * sizeof(T)}});
  });
}

}  // namespace weft::inline WEFT_ABI
