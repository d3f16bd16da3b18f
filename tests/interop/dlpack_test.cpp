#include "weft/interop/dlpack.hpp"

#include "support/test.hpp"

namespace {

/// A tensor of another library's, over 0 to 5, that counts the calls of its deleter.
struct Foreign {
  Foreign(std::vector<i64> extents, std::vector<i64> steps, u64 first = 0)
      : shape(std::move(extents)), strides(std::move(steps)) {
    tensor.dl_tensor = {data.data(),        {kDLCPU, 0},  static_cast<int>(shape.size()),
                        {kDLInt, 32, 1},    shape.data(), strides.empty() ? nullptr : strides.data(),
                        first * sizeof(int)};
    tensor.manager_ctx = this;
    tensor.deleter = [](DLManagedTensor* self) { ++static_cast<Foreign*>(self->manager_ctx)->deleted; };
  }

  std::vector<int> data{0, 1, 2, 3, 4, 5};
  std::vector<i64> shape, strides;
  DLManagedTensor tensor{};
  int deleted = 0;
};

/// A device over the host's memory. `cpu` needs a compiler, which a machine that tests a GPU may lack.
Device host_device() { return device(default_device().kind() == DeviceKind::cpu ? "cpu" : "reference"); }

#ifdef DLPACK_MAJOR_VERSION
using Versioned = DLManagedTensorVersioned;
#else
/// DLManagedTensorVersioned, which an older dlpack.h lacks.
struct Versioned {
  struct {
    u32 major, minor;
  } version;
  void* manager_ctx;
  void (*deleter)(Versioned*);
  u64 flags;
  DLTensor dl_tensor;
};
#endif

}  // namespace

TEST_CASE("a buffer goes out and comes back as the same memory") {
  const Device on = default_device();
  auto buffer = upload(on, {1.F, 2.F, 3.F, 4.F, 5.F, 6.F}, extents(2, 3));
  const void* const address = ReadAccess(default_stream(on), buffer).data();
  const std::size_t held = on.statistics().bytes_in_use;

  DLManagedTensor* const tensor = to_dlpack(std::move(buffer));
  const DLTensor& view = tensor->dl_tensor;
  CHECK(view.data == address);
  CHECK(view.device.device_type == (on.kind() == DeviceKind::cuda ? kDLCUDA : kDLCPU));
  CHECK(std::tuple(view.ndim, view.dtype.code, view.dtype.bits, view.shape[1], view.strides[0]) ==
        std::tuple(2, kDLFloat, 32, 3, 3));

  auto back = from_dlpack<float, Dims<2>>(on, tensor);
  CHECK(ReadAccess(default_stream(on), back).data() == address);
  CHECK(text(sum(use(back), axis<0>)) == "[5, 7, 9]");
  release(std::move(back));
  CHECK(on.statistics().bytes_in_use < held + 20'000);  // the stream's counters may be new
}

TEST_CASE("a foreign tensor is read under any strides, left unchanged, and deleted once") {
  const Device host = host_device();
  const auto read = [&](Foreign&& foreign) {
    std::string shown = fmt::format("{}", run(host, use_dlpack<int, Dims<2>>(host, &foreign.tensor) + 10));
    CHECK(foreign.deleted == 1);
    CHECK(foreign.data == std::vector{0, 1, 2, 3, 4, 5});
    return shown;
  };
  CHECK(read({{2, 3}, {}}) == "[[10, 11, 12], [13, 14, 15]]");
  CHECK(read({{3, 2}, {1, 3}}) == "[[10, 13], [11, 14], [12, 15]]");
  CHECK(read({{2, 2}, {-3, 2}, 3}) == "[[13, 15], [10, 12]]");
  CHECK(read({{2, 2}, {0, 1}, 1}) == "[[11, 12], [11, 12]]");
  CHECK(read({{2, 0}, {7, 7}}) == "[[], []]");
}

TEST_CASE("a tensor that does not suit is refused, and stays the caller's") {
  const Device host = host_device();
  Foreign foreign({3, 2}, {1, 3});
  CHECK_ERROR(ShapeError, "take it with use_dlpack", from_dlpack<int, Dims<2>>(host, &foreign.tensor));
  CHECK_ERROR(ShapeError, "has rank 2, but rank 1", from_dlpack<int>(host, &foreign.tensor));
  CHECK_ERROR(Error, "but f32 was asked for", from_dlpack<float, Dims<2>>(host, &foreign.tensor));
  foreign.tensor.dl_tensor.device.device_type = kDLCUDA;
  CHECK_ERROR(DeviceError, "which is not " + host.name(), use_dlpack<int, Dims<2>>(host, &foreign.tensor));
  CHECK(foreign.deleted == 0);
}

TEST_CASE("a tensor on the device is read under strides") {
  DLManagedTensor* const tensor = to_dlpack(upload(default_device(), {0, 1, 2, 3, 4, 5}, extents(2, 3)));
  std::swap(tensor->dl_tensor.shape[0], tensor->dl_tensor.shape[1]);
  std::swap(tensor->dl_tensor.strides[0], tensor->dl_tensor.strides[1]);
  CHECK(text(use_dlpack<int, Dims<2>>(default_device(), tensor)) == "[[0, 3], [1, 4], [2, 5]]");
}

TEST_CASE("a read-only tensor stays read-only") {
  const Device on = default_device();
  Versioned* const given = to_dlpack<Versioned>(upload(on, {1, 2}));
  const void* const address = given->dl_tensor.data;
  CHECK(given->flags == 0);
  given->flags = 1;
  Buffer<int> borrowed = from_dlpack<int>(on, given);
  CHECK_ERROR(LifetimeError, "read-only tensor cannot be written", WriteAccess(default_stream(on), borrowed));

  Versioned* const passed_on = to_dlpack<Versioned>(std::move(borrowed));
  CHECK(passed_on->dl_tensor.data == address);
  CHECK(passed_on->flags == 1);

  // A tensor with no flags may be written, so it must be a copy.
  DLManagedTensor* const copy = to_dlpack(from_dlpack<int>(on, passed_on));
  CHECK(copy->dl_tensor.data != address);
  CHECK(text(use_dlpack<int>(on, copy)) == "[1, 2]");
}
