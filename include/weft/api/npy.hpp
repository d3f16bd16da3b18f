// Arrays in NumPy's .npy files.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weft/api/array.hpp"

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
  return format_text("{}{}",
                     std::same_as<T, bool> ? 'b'
                     : Complex<T>          ? 'c'
                     : Floating<T>         ? 'f'
                     : std::is_signed_v<T> ? 'i'
                                           : 'u',
                     sizeof(T));
}

/// NumPy's name for a type such as "f4".
WEFT_API std::string dtype_name(const std::string& type);

/// Checks that the file holds an array of this type and rank, and reads it to where `make_room` says for its extents.
WEFT_API void read_npy(const std::string& path, const std::string& type, std::size_t element_bytes, std::size_t rank,
                       FunctionRef<void*(std::span<const std::int64_t>)> make_room);

WEFT_API void write_npy(const std::string& path, const std::string& descr, std::span<const std::int64_t> extents,
                        std::string_view elements);

}  // namespace detail

WEFT_API NpyInfo npy_info(const std::string& path);

/// The file must hold elements of type `T`, in either byte order and either layout. Other extents than `E` allows are a
/// ShapeError, and anything else that is wrong a FileError.
template <Element T, ExtentsType E = Dims<1>>
Array<T, E> load_npy(const std::string& path) {
  std::optional<Array<T, E>> array;
  detail::read_npy(path, detail::npy_type<T>(), sizeof(T), E::rank(), [&](std::span<const std::int64_t> shape) {
    return array.emplace(E(detail::tabulate<E::rank()>([&](std::size_t axis) { return shape[axis]; }))).data();
  });
  return std::move(*array);
}

/// Writes version 1.0, little-endian and row-major. If it fails, a file that was there stays whole.
template <class T, class E>
void save_npy(const std::string& path, const Array<T, E>& array) {
  if (array.size() != array.extents().size())
    detail::throw_error<LifetimeError>("an Array was used after it was moved from");
  detail::write_npy(path, (sizeof(T) == 1 ? "|" : "<") + detail::npy_type<T>(), array.extents().values(),
                    {reinterpret_cast<const char*>(array.data()), static_cast<std::size_t>(array.size()) * sizeof(T)});
}

}  // namespace weft::inline WEFT_ABI

#ifndef WEFT_COMPILED
#include "weft/api/npy.ipp"
#endif
