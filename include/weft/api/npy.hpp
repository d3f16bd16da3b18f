// Arrays in NumPy's .npy files.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weft/api/array.hpp"
#include "weft/files/npy_conversion.hpp"

namespace weft::inline WEFT_ABI {

/// What a .npy file holds.
struct NpyInfo {
  std::string dtype;  ///< NumPy's name, such as "float32" or "{x: float32, y: int8}"; or the file's own text for a type
                      ///< that weft does not have.
  std::vector<std::int64_t> shape;
};

namespace detail {

/// The names of a compound element's parts: those of a record's members, and else NumPy's own "f0", "f1", ...
template <class T>
std::string part_names() {
  if constexpr (Record<T>) return weft_record_names(::WeftRecordTag{}, static_cast<const T*>(nullptr));
  std::string names;
  for (std::size_t k = 0; k != PartsOf<T>::size; ++k) names += format_text("f{},", k);
  return names;
}

template <Element T>
NpyType npy_type_of();

/// Sets the type of a field, and its extents if it is a `std::array`.
template <class T>
void describe_field(NpyField& field) {
  if constexpr (is_std_array<T>) {
    field.shape.push_back(std::tuple_size_v<T>);
    describe_field<typename T::value_type>(field);
  } else {
    field.type = npy_type_of<T>();
  }
}

/// How a `T` lies in the host's memory.
template <Element T>
NpyType npy_type_of() {
  NpyType type;
  type.bytes = sizeof(T);
  if constexpr (Scalar<T> || Complex<T>) {
    const char kind = std::same_as<T, bool> ? 'b'
                      : Complex<T>          ? 'c'
                      : Floating<T>         ? 'f'
                      : std::is_signed_v<T> ? 'i'
                                            : 'u';
    type.code = std::same_as<T, bfloat16> ? "bf16" : format_text("{}{}", kind, sizeof(T));
  } else {
    const std::string names = part_names<T>() + ",";
    std::size_t end = 0;
    const T whole{};
    const auto add = [&]<class Part>(const Part& part) {
      const std::size_t first = names.find_first_not_of(", ", end);
      end = names.find_first_of(", ", first);
      const auto offset = reinterpret_cast<const char*>(&part) - reinterpret_cast<const char*>(&whole);
      describe_field<Part>(type.fields.emplace_back(
          NpyField{names.substr(first, end - first), {}, {}, static_cast<std::size_t>(offset)}));
    };
    apply_parts(whole, [&](const auto&... part) { (add(part), ...); });
  }
  return type;
}

template <class T>
consteval bool numpy_has() {
  if constexpr (Compound<T>) {
    return []<class... Part>(TypeList<Part...>) { return (numpy_has<Part>() && ...); }(PartsOf<T>{});
  } else {
    return !std::same_as<T, bfloat16>;
  }
}

template <class T>
constexpr void require_numpy_type() {
  static_assert(
      numpy_has<T>(),
      "weft: a .npy file holds numbers that NumPy has; cast a bfloat16 to float, or load it with load_npy_as.");
}

/// What a caller wants to load. `make_room` gives memory for zeroed elements under the extents that the file has.
struct NpyRequest {
  NpyType type;
  Casting casting;
  std::size_t rank;
  FunctionRef<void*(std::span<const std::int64_t>)> make_room;
};

/// The elements of an Array.
struct NpyContents {
  NpyType type;
  std::span<const std::int64_t> extents;
  std::string_view bytes;
};

template <Element T, ExtentsType E>
Array<T, E> load_by(Casting casting, FunctionRef<void(const NpyRequest&)> read) {
  std::optional<Array<T, E>> array;
  const auto make_room = [&](std::span<const std::int64_t> shape) -> void* {
    return array.emplace(E(tabulate<E::rank()>([&](std::size_t axis) { return shape[axis]; }))).data();
  };
  read({npy_type_of<T>(), casting, E::rank(), make_room});
  return std::move(*array);
}

template <class T, class E>
NpyContents contents_of(const Array<T, E>& array) {
  require_numpy_type<T>();
  if (array.size() != array.extents().size()) throw_error<LifetimeError>("an Array was used after it was moved from");
  return {npy_type_of<T>(),
          array.extents().values(),
          {reinterpret_cast<const char*>(array.data()), static_cast<std::size_t>(array.size()) * sizeof(T)}};
}

/// Adds `what` is being done to the errors of `work`.
WEFT_API void on_file(const std::string& what, FunctionRef<void()> work);

class ByteSource;
WEFT_API void read_npy(ByteSource& source, const NpyRequest& request);
WEFT_API void read_npy(const std::string& path, const NpyRequest& request);

/// A whole .npy file. `elements` are those of the contents, or else lie in `packed`.
struct NpyImage {
  std::string header;
  std::shared_ptr<std::string> packed;
  std::string_view elements;
};
WEFT_API NpyImage make_npy_image(const NpyContents& contents);
WEFT_API void write_npy(const std::string& path, const NpyContents& contents);

}  // namespace detail

WEFT_API NpyInfo npy_info(const std::string& path);

/// The file must hold elements of type `T`, in either byte order and either layout. A record takes the fields that have
/// its members' names. Other extents than `E` allows are a ShapeError, and anything else that is wrong a FileError.
template <Element T, ExtentsType E = Dims<1>>
Array<T, E> load_npy(const std::string& path) {
  detail::require_numpy_type<T>();
  return detail::load_by<T, E>(detail::Casting::refused,
                               [&](const detail::NpyRequest& request) { detail::read_npy(path, request); });
}

/// The same, but numbers of any type are rounded as by `cast`. One that is outside the range of `T` is a FileError.
template <Element T, ExtentsType E = Dims<1>>
Array<T, E> load_npy_as(const std::string& path) {
  return detail::load_by<T, E>(detail::Casting::allowed,
                               [&](const detail::NpyRequest& request) { detail::read_npy(path, request); });
}

/// Writes version 1.0, little-endian and row-major, with the fields of a record packed. If it fails, a file that was
/// there stays whole.
template <class T, class E>
void save_npy(const std::string& path, const Array<T, E>& array) {
  detail::write_npy(path, detail::contents_of(array));
}

}  // namespace weft::inline WEFT_ABI

#ifndef WEFT_COMPILED
#include "weft/api/npy.ipp"
#endif
