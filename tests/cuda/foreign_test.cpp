// The cuda back end beside code that calls the driver itself. It runs on a GPU and on the doubles alike.
#include <atomic>
#include <thread>

#include "support/test.hpp"
#include "weft/backends/cuda/cublas.hpp"

namespace {

namespace cuda = detail::cuda;

/// A double says how many of its objects are alive. A real driver does not.
std::optional<std::size_t> live_objects() {
  void* const library = ::dlopen(cuda::Driver::library_path().c_str(), RTLD_NOW);
  const auto count = reinterpret_cast<std::size_t (*)()>(::dlsym(library, "double_live_objects"));
  return count != nullptr ? std::optional(count()) : std::nullopt;
}

/// Another library, which has the primary context current while it lives. It ends after all of weft's objects have.
class OtherLibrary {
 public:
  OtherLibrary() {
    { const Runtime forget_open_devices; }
    alive_before_ = live_objects();
    call(driver.cuDevicePrimaryCtxRetain, &context_, 0);
    call(driver.cuCtxPushCurrent_v2, context_);
  }
  OtherLibrary(const OtherLibrary&) = delete;
  OtherLibrary& operator=(const OtherLibrary&) = delete;
  ~OtherLibrary() {  // NOLINT(bugprone-exception-escape): a failure here should end the test
    { const Runtime close_devices; }
    for (const unsigned long long address : memory_) driver.cuMemFree_v2.call(address);
    void* current = nullptr;
    driver.cuCtxPopCurrent_v2.call(&current);
    CHECK(current == context_);
    driver.cuDevicePrimaryCtxRelease_v2.call(0);
    CHECK(live_objects() == alive_before_);
  }

  template <class... Parameters>
  static void call(const cuda::Entry<Parameters...>& entry, std::type_identity_t<Parameters>... arguments) {
    CAPTURE(entry.name);
    REQUIRE(entry.call(arguments...) == 0);
  }

  u8* allocate(std::size_t bytes) {
    call(driver.cuMemAlloc_v2, &memory_.emplace_back(), bytes);
    return std::bit_cast<u8*>(memory_.back());
  }

  u8* allocate_managed(std::size_t bytes) {
    cuda::Entry<unsigned long long*, std::size_t, unsigned> allocate{"cuMemAllocManaged"};
    detail::load_symbol(::dlopen(cuda::Driver::library_path().c_str(), RTLD_NOW), allocate.name, allocate.call);
    call(allocate, &memory_.emplace_back(), bytes, 1);
    return std::bit_cast<u8*>(memory_.back());
  }

  void set_bytes(const u8* to, u8 value, std::size_t count, void* stream) const {
    call(driver.cuMemsetD8Async, std::bit_cast<unsigned long long>(to), value, count, stream);
  }

  const cuda::Driver& driver = cuda::Driver::instance();

 private:
  void* context_ = nullptr;
  std::vector<unsigned long long> memory_;
  std::optional<std::size_t> alive_before_;
};

}  // namespace

TEST_CASE("foreign work on a wrapped stream is ordered with weft's, in the caller's own context") {
  const OtherLibrary foreign;
  void* native = nullptr;
  OtherLibrary::call(foreign.driver.cuStreamCreate, &native, cuda::stream_non_blocking);
  const Device gpu = default_device();
  Buffer<u8> bytes = upload(gpu, std::vector<u8>(100, 1));
  auto before = launch(gpu, sum(use(bytes)));
  std::optional<Stream> theirs = wrap_stream(gpu, native);
  CHECK(theirs->native() == native);
  foreign.set_bytes(WriteAccess(*theirs, bytes).data(), 2, 100, native);
  {
    const WriteAccess access(*theirs, bytes);
    foreign.set_bytes(access.data(), 3, 50, native);
    CHECK(run(gpu, sum(use(wrap_memory(*theirs, access.data() + 49, extents(2))))).value() == 5);
  }
  auto after = launch(*theirs, sum(use(bytes)));
  theirs.reset();
  OtherLibrary::call(foreign.driver.cuStreamDestroy_v2, native);
  const auto late = download(synchronize(std::move(after))).value();
  const auto early = download(synchronize(std::move(before))).value();
  CHECK(late == 250);
  CHECK(early == 100);
}

TEST_CASE("memory that is wrapped on a device is read after the work on CUDA's default stream") {
  OtherLibrary foreign;
  const std::size_t size = is_fast() ? 1 << 28 : 1000;
  u8* const memory = foreign.allocate(size);
  for (const u8 value : {u8{1}, u8{2}}) {  // the second time, compiling does not delay the kernel
    foreign.set_bytes(memory, value, size, nullptr);
    CHECK(run(maximum(use(wrap_memory(default_device(), memory + size - 100, extents(100))))).value() == value);
  }
}

TEST_CASE("managed memory that is wrapped on the host is read after the work on CUDA's default stream") {
  OtherLibrary foreign;
  const std::size_t size = is_fast() ? 1 << 28 : 1000;
  u8* const memory = foreign.allocate_managed(size);
  foreign.set_bytes(memory, 7, size, nullptr);
  const Device host = device("reference");
  CHECK(run(host, minimum(use(wrap_memory(host, memory + size - 100, extents(100))))).value() == 7);
}

TEST_CASE("a stream that is being captured is refused, and the capture goes on") {
  const OtherLibrary foreign;
  void* native = nullptr;
  OtherLibrary::call(foreign.driver.cuStreamCreate, &native, cuda::stream_non_blocking);
  {
    const Stream theirs = wrap_stream(default_device(), native);
    REQUIRE(run(theirs, sum(iota(4))).value() == 6);
    OtherLibrary::call(foreign.driver.cuStreamBeginCapture_v2, native, cuda::capture_relaxed);
    CHECK_ERROR(DeviceError, "is being captured", launch(theirs, sum(iota(4))));
    CHECK_ERROR(DeviceError, "is being captured", upload(theirs, {1, 2}));
    CHECK_ERROR(DeviceError, "is being captured", theirs.synchronize());
    void* graph = nullptr;
    OtherLibrary::call(foreign.driver.cuStreamEndCapture, native, &graph);
    OtherLibrary::call(foreign.driver.cuGraphDestroy, graph);
    CHECK(run(theirs, sum(iota(4))).value() == 6);
  }
  OtherLibrary::call(foreign.driver.cuStreamDestroy_v2, native);
}

TEST_CASE("the legacy default stream can be wrapped, and the per-thread one cannot") {
  const OtherLibrary foreign;
  CHECK(run(wrap_stream(default_device(), nullptr), sum(iota(4))).value() == 6);
  CHECK_ERROR(DeviceError, "cudaStreamPerThread cannot be wrapped",
              wrap_stream(default_device(), std::bit_cast<void*>(cuda::per_thread_stream)));
}

TEST_CASE("memory that a device cannot reach is refused, and the device stays usable") {
  OtherLibrary foreign;
  const Device gpu = default_device();
  u8* const memory = foreign.allocate(1000);
  CHECK_ERROR(DeviceError, "on reference: they are in the memory of cuda:0",
              wrap_memory(device("reference"), memory, extents(1000)));

  // With heterogeneous memory management, a GPU can follow any pointer of the host's.
  int reaches_pageable = 0;
  OtherLibrary::call(foreign.driver.cuDeviceGetAttribute, &reaches_pageable, cuda::attribute_pageable_access, 0);
  std::vector<u8> pageable(1000, 1);
  if (reaches_pageable != 0) {
    CHECK(run(sum(use(wrap_memory(gpu, pageable.data(), extents(1000))))).value() == 1000);
  } else {
    CHECK_ERROR(DeviceError, "not in memory that the GPU can reach", wrap_memory(gpu, pageable.data(), extents(1000)));
    CHECK_ERROR(DeviceError, "past the end of their allocation", wrap_memory(gpu, memory, extents(i64{1} << 40)));
  }
  CHECK(text(sum(iota(4))) == "6");
}

TEST_CASE("a recurring program keeps its order, beside a thread that synchronises the device") {
  const OtherLibrary foreign;
  const auto program = compile(default_device(), [](Acc<int> xs) {
    return iterate(6, xs, [](auto now) { return 2 * reverse(now) + cast<int>(iota(now.size())); });
  });
  std::atomic<int> failures{0};
  {
    // The doubles refuse a capture beside another thread, so only a real driver needs the other thread.
    const std::jthread other([&](std::stop_token stop) {
      void* const library = ::dlopen(cuda::Driver::library_path().c_str(), RTLD_NOW);
      const auto synchronize_context = reinterpret_cast<int (*)()>(::dlsym(library, "cuCtxSynchronize"));
      const cuda::Context context(0);
      while (synchronize_context != nullptr && !stop.stop_requested())
        failures += context.attempt(cuda::Entry<>{"cuCtxSynchronize", synchronize_context}) != 0 ? 1 : 0;
    });
    for (int call = 0; call != 40; ++call)
      CHECK(download(synchronize(program(std::vector{call, 0}))).to_vector() == std::vector{64 * call + 42, 21});
  }
  CHECK(failures == 0);
}

TEST_CASE("a leased cuBLAS handle works on its stream") {
  const OtherLibrary foreign;
  const Stream stream(default_device());
  const BlasHandle handle(stream);
  void* library = nullptr;
  for (const std::string& path : cuda::toolkit_library_paths("libcublas", "WEFT_CUBLAS", foreign.driver.version))
    library = library != nullptr ? library : ::dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
  int (*gemm)(void*, int, int, int, int, int, const float*, const float*, int, const float*, int, const float*, float*,
              int) = nullptr;
  detail::load_symbol(library, "cublasSgemm_v2", gemm);

  const Buffer<float> a = upload(default_device(), {1.F, 2.F, 3.F, 4.F});
  Buffer<float> square = upload(default_device(), std::vector<float>(4));
  {
    const ReadAccess in(stream, a);
    const WriteAccess out(stream, square);
    const float one = 1, zero = 0;
    REQUIRE(gemm(handle.native(), 0, 0, 2, 2, 2, &one, in.data(), 2, in.data(), 2, &zero, out.data(), 2) == 0);
  }
  CHECK(text(use(square)) == "[7, 10, 15, 22]");
  const auto matrix = reshape(use(a), extents(2, 2));
  CHECK(text(matmul(matrix, matrix)) == "[[7, 10], [15, 22]]");
}
