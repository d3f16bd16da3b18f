// Buffers to and from DLPack tensors, with no copy. It needs dlpack.h.
//
// `Managed` is `DLManagedTensor`, or `DLManagedTensorVersioned` from DLPack 1.0 on.
#pragma once

#include <dlpack/dlpack.h>

#include <memory>
#include <optional>
#include <vector>

#include "weft/weft.hpp"

namespace weft::inline WEFT_ABI {

namespace detail {

template <Scalar T>
constexpr DLDataType dlpack_type() {
  constexpr int boolean = 6;  // kDLBool, from DLPack 0.8 on
  const int code = std::same_as<T, bool>       ? boolean
                   : std::same_as<T, bfloat16> ? kDLBfloat
                   : Floating<T>               ? kDLFloat
                   : std::is_signed_v<T>       ? kDLInt
                                               : kDLUInt;
  return {static_cast<std::uint8_t>(code), 8 * sizeof(T), 1};
}

/// DLPACK_FLAG_BITMASK_READ_ONLY. Only a versioned tensor has flags.
inline constexpr std::uint64_t dlpack_read_only = 1;

template <class Managed>
concept VersionedTensor = requires(Managed tensor) {
  tensor.version;
  tensor.flags;
};

inline DLDevice dlpack_device(const Device& device) {
  if (device.kind() == DeviceKind::simulator)
    detail::throw_error<DeviceError>("the simulator's memory cannot be shared through DLPack");
  if (device.kind() != DeviceKind::cuda) return {kDLCPU, 0};
  return {kDLCUDA, std::stoi(device.name().substr(device.name().find(':') + 1))};
}

inline std::vector<std::int64_t> row_major_strides(std::span<const std::int64_t> shape) {
  std::vector<std::int64_t> strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/// A tensor that has been checked, and is still the caller's.
template <Scalar T, ExtentsType E, class Managed>
struct Import {
  Import(const Device& on, Managed* given) : managed(given) {
    if (managed == nullptr) detail::throw_error<LifetimeError>("the DLPack tensor is null");
    if constexpr (VersionedTensor<Managed>) {
      if (managed->version.major != 1)
        detail::throw_error<DeviceError>("the DLPack tensor has major version {}, but weft reads 1",
                                         managed->version.major);
      if ((managed->flags & dlpack_read_only) != 0) mutability = Mutability::read_only;
    }
    const DLTensor& tensor = managed->dl_tensor;
    const DLDevice own = dlpack_device(on);
    const DLDevice at = tensor.device;
    if (at.device_type != kDLCUDAManaged &&
        (own.device_type == kDLCPU ? at.device_type != kDLCPU && at.device_type != kDLCUDAHost
                                   : at.device_type != kDLCUDA || at.device_id != own.device_id))
      detail::throw_error<DeviceError>("the DLPack tensor is on device {} of type {}, which is not {}", at.device_id,
                                       static_cast<int>(at.device_type), on.name());
    if (constexpr DLDataType type = dlpack_type<T>();
        tensor.dtype.code != type.code || tensor.dtype.bits != type.bits || tensor.dtype.lanes != 1)
      detail::throw_error<Error>("the DLPack tensor has type code {}, {} bits and {} lanes, but {} was asked for",
                                 tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes, name_of(scalar_type_of<T>));
    if (tensor.ndim != static_cast<int>(E::rank()))
      detail::throw_error<ShapeError>("the DLPack tensor has rank {}, but rank {} was asked for", tensor.ndim,
                                      E::rank());
    shape = E(tabulate<E::rank()>([&](std::size_t axis) { return tensor.shape[axis]; }));
    strides = row_major_strides(shape.values());
    for (std::size_t axis = 0; tensor.strides != nullptr && shape.size() != 0 && axis != E::rank(); ++axis) {
      if (shape.extent(axis) != 1) strides[axis] = tensor.strides[axis];
    }
    first = reinterpret_cast<T*>(static_cast<char*>(tensor.data) + tensor.byte_offset);
  }

  [[nodiscard]] bool is_row_major() const { return strides == row_major_strides(shape.values()); }

  /// Takes the tensor over, if it succeeds.
  template <Destination W, ExtentsType S>
  Buffer<T, S> adopt(const W& on, T* memory, const S& extents) const {
    const std::shared_ptr<Managed*> owner(new Managed*(nullptr), [](Managed** held) {
      if (*held != nullptr && (*held)->deleter != nullptr) (*held)->deleter(*held);
      delete held;
    });
    Buffer<T, S> buffer = detail::wrap(on, memory, extents, owner, mutability);
    *owner = managed;
    return buffer;
  }

  Managed* managed;
  E shape;
  std::vector<std::int64_t> strides;
  T* first;
  Mutability mutability = Mutability::writable;
};

/// A tensor over a buffer, which holds it open by `Guard`: a ReadAccess or a WriteAccess.
template <class Managed, class Guard, Scalar T, class E, class Limit>
Managed* export_tensor(const Stream& consumer, Buffer<T, E, Limit>&& buffer) {
  struct Export {
    Guard access;
    typename E::Values shape;
    std::vector<std::int64_t> strides;
    Managed managed = {};
  };
  const DLDevice device = dlpack_device(buffer.device());
  const E shape = buffer.extents();
  auto* const held = new Export{Guard(consumer, buffer), shape.values(), row_major_strides(shape.values())};
  weft::release(std::move(buffer));  // the access keeps its memory
  held->managed.dl_tensor = {shape.size() != 0 ? const_cast<T*>(held->access.data()) : nullptr,
                             device,
                             static_cast<int>(E::rank()),
                             dlpack_type<T>(),
                             held->shape.data(),
                             held->strides.data(),
                             0};
  held->managed.manager_ctx = held;
  held->managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->manager_ctx); };
  if constexpr (VersionedTensor<Managed>) {
    held->managed.version = {1, 0};
    held->managed.flags = std::same_as<Guard, ReadAccess<T>> ? dlpack_read_only : 0;
  }
  return &held->managed;
}

}  // namespace detail

/// Consumes a buffer, which lives until the tensor's deleter is called. Work queued on `consumer` may read and write
/// it, and weft reuses the memory only after the work that is there when the deleter is called.
///
/// A buffer over a read-only tensor gives a read-only one; or a copy, if `Managed` has no flags to say so.
template <class Managed = DLManagedTensor, detail::Scalar T, class E, class Limit>
[[nodiscard]] Managed* to_dlpack(const Stream& consumer, Buffer<T, E, Limit>&& buffer) {
  if (!detail::is_read_only(*buffer.weft_array()))
    return detail::export_tensor<Managed, WriteAccess<T>>(consumer, std::move(buffer));
  if constexpr (detail::VersionedTensor<Managed>) {
    return detail::export_tensor<Managed, ReadAccess<T>>(consumer, std::move(buffer));
  } else {
    Managed* const copy = detail::export_tensor<Managed, WriteAccess<T>>(consumer, weft::copy_to(consumer, buffer));
    weft::release(std::move(buffer));
    return copy;
  }
}

/// The same for a consumer whose stream is not known. The host waits for weft's work on the buffer, and the consumer
/// must finish its own before it calls the deleter.
template <class Managed = DLManagedTensor, detail::Scalar T, class E, class Limit>
[[nodiscard]] Managed* to_dlpack(Buffer<T, E, Limit>&& buffer) {
  const Stream stream = default_stream(buffer.device());
  const auto finish = [](Managed* tensor) { tensor->deleter(tensor); };
  std::unique_ptr<Managed, decltype(finish)> tensor(to_dlpack<Managed>(stream, std::move(buffer)));
  stream.synchronize();
  return tensor.release();
}

/// A Buffer over a row-major tensor, as the work queued on `on` so far leaves it. For a Device, that includes the work
/// on CUDA's default stream. No program writes it, and its deleter is called when weft is done with it. After an error
/// it is still the caller's.
template <detail::Scalar T, ExtentsType E = Dims<1>, detail::Destination W, class Managed>
[[nodiscard]] Buffer<T, E> from_dlpack(const W& on, Managed* tensor) {
  const detail::Import<T, E, Managed> given(Device(detail::place_of(on).device), tensor);
  if (!given.is_row_major())
    detail::throw_error<ShapeError>(
        "a Buffer is row-major, but the DLPack tensor has extents {} and strides {}; take it with use_dlpack",
        detail::format_shape(given.shape.values()), detail::format_shape(given.strides));
  return given.adopt(on, given.first, given.shape);
}

/// The same as an array expression, for any strides.
template <detail::Scalar T, ExtentsType E = Dims<1>, detail::Destination W, class Managed>
[[nodiscard]] Acc<T, E> use_dlpack(const W& on, Managed* tensor) {
  const detail::Import<T, E, Managed> given(Device(detail::place_of(on).device), tensor);
  if (given.is_row_major()) return weft::use(given.adopt(on, given.first, given.shape));
  std::int64_t before = 0;  // elements in memory before the first, and after it
  std::int64_t after = 0;
  for (std::size_t axis = 0; axis != E::rank(); ++axis) {
    const std::int64_t stride = std::clamp(given.strides[axis], -detail::max_elements - 1, detail::max_elements + 1);
    (stride < 0 ? before : after) += detail::checked_size(std::array{given.shape.extent(axis) - 1, std::abs(stride)});
  }
  const Acc<T> memory = weft::use(given.adopt(on, given.first - before, Dims<1>(before + 1 + after)));
  return weft::backpermute(memory, given.shape, [&](auto... index) {
    Exp<std::int64_t> position = before;
    [[maybe_unused]] const std::int64_t* stride = given.strides.data();
    ((position += index * *stride++), ...);
    return position;
  });
}

}  // namespace weft::inline WEFT_ABI
