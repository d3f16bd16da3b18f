// As much of the CUDA runtime as Thrust and CUB call, over the driver's entry points, so that what nvcc compiled runs
// as machine code too. A program links this library in place of cudart, or preloads it. nvcc must be given
// --no-compress, and sm_90 must be among its architectures.
#include <cuda_runtime_api.h>

#include "driver_double/driver.hpp"

namespace {

using driver_double::Pointer;
using driver_double::state;
using driver_double::violation;

/// What nvcc's start-up code registers: one fat binary for each source file, and in it a kernel for each host stub.
struct FatBinary {
  const std::byte* contents;
  void* module = nullptr;
};

struct Stub {
  FatBinary* binary;
  const char* name;
};

std::map<const void*, Stub>& stubs() {
  static auto* const all = new std::map<const void*, Stub>;
  return *all;
}

template <class T>
T read_at(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// A fat binary is a header and a list of entries, each a header and an image. Both kinds of header give their own size
/// and that of what follows.
const std::byte* find_cubin(const std::byte* binary) {
  constexpr std::uint16_t cubin = 2;
  const std::byte* entry = binary + read_at<std::uint16_t>(binary + 6);
  for (const std::byte* const end = entry + read_at<std::uint64_t>(binary + 8); entry < end;) {
    const std::byte* const image = entry + read_at<std::uint32_t>(entry + 4);
    if (read_at<std::uint16_t>(entry) == cubin && read_at<std::uint32_t>(entry + 28) == 90) return image;
    entry = image + read_at<std::uint64_t>(entry + 8);
  }
  violation("a fat binary has no CUBIN for sm_90");
}

/// The runtime retains the primary context of device 0 at its first call, and never releases it.
template <std::invocable F>
cudaError_t in_primary_context(F call) {
  const std::scoped_lock lock(state().mutex);
  static void* context = nullptr;
  if (context == nullptr) cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxPushCurrent_v2(context);
  const int status = call();
  cuCtxPopCurrent_v2(&context);
  return static_cast<cudaError_t>(status);  // the two lists of errors agree on those that the double gives
}

cudaError_t launch(const void* stub, dim3 grid, dim3 block, std::size_t shared_bytes, void* stream, void** arguments) {
  return in_primary_context([&] {
    const auto [binary, name] = stubs().at(stub);
    void* function = nullptr;
    if (binary->module == nullptr && cuModuleLoadData(&binary->module, find_cubin(binary->contents)) != 0)
      violation("a fat binary cannot be loaded");
    if (const int status = cuModuleGetFunction(&function, binary->module, name); status != 0) return status;
    return cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                          static_cast<unsigned>(shared_bytes), stream, arguments, nullptr);
  });
}

/// What `<<<...>>>` leaves for the stub that it then calls.
thread_local cudaLaunchConfig_t pushed_configuration;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

/// The wrapper is a magic number, a version, and the address of the contents.
void* __cudaRegisterFatBinary(const std::byte* wrapper) {
  return new FatBinary{read_at<const std::byte*>(wrapper + 8)};
}
void __cudaRegisterFunction(FatBinary* binary, const void* stub, const char* name) { stubs()[stub] = {binary, name}; }
void __cudaRegisterVar() {}
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}

cudaError_t __cudaGetKernel(const void** kernel, const void* stub) { return *kernel = stub, cudaSuccess; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared_bytes, cudaStream_t stream) {
  pushed_configuration = {grid, block, shared_bytes, stream, nullptr, 0};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared_bytes, cudaStream_t* stream) {
  *grid = pushed_configuration.gridDim;
  *block = pushed_configuration.blockDim;
  *shared_bytes = pushed_configuration.dynamicSmemBytes;
  *stream = pushed_configuration.stream;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, std::size_t shared_bytes,
                               cudaStream_t stream) {
  return launch(stub, grid, block, shared_bytes, stream, arguments);
}

/// The attributes that CUB gives only let a kernel start before the last has ended, which it never does here.
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* how, const void* stub, void** arguments) {
  return launch(stub, how->gridDim, how->blockDim, how->dynamicSmemBytes, how->stream, arguments);
}

cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidDevice; }
cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t /*error*/) { return "cudaErrorFromTheDouble"; }
const char* cudaGetErrorString(cudaError_t error) { return cudaGetErrorName(error); }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  if (attribute == cudaDevAttrMaxGridDimX) return *value = std::numeric_limits<int>::max(), cudaSuccess;
  if (attribute == cudaDevAttrMaxSharedMemoryPerBlock) return *value = 48 << 10, cudaSuccess;
  return static_cast<cudaError_t>(cuDeviceGetAttribute(value, attribute, device));
}

/// CUB picks its tunings by these two versions.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*stub*/) {
  *attributes = {};
  attributes->ptxVersion = attributes->binaryVersion = 90;
  return cudaSuccess;
}

/// By the limits on threads and on dynamic shared memory alone. It only sizes CUB's grids.
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* /*stub*/, int threads,
                                                                   std::size_t shared_bytes, unsigned /*flags*/) {
  *blocks = std::min({32, 2048 / threads, static_cast<int>((228 << 10) / (shared_bytes + 1024))});
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  return in_primary_context([] { return driver_double::finish_all_streams(), 0; });
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return in_primary_context([&] { return cuStreamSynchronize(stream); });
}

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  return in_primary_context([&] { return cuMemAlloc_v2(reinterpret_cast<Pointer*>(pointer), bytes); });
}
cudaError_t cudaFree(void* pointer) {
  cudaDeviceSynchronize();
  return in_primary_context([&] { return pointer != nullptr ? cuMemFree_v2(reinterpret_cast<Pointer>(pointer)) : 0; });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  return in_primary_context(
      [&] { return cuMemsetD8Async(reinterpret_cast<Pointer>(to), static_cast<unsigned char>(value), bytes, stream); });
}

/// A copy may always be synchronous, and here the device's addresses are the host's.
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const cudaError_t status = cudaStreamSynchronize(stream);
  if (status == cudaSuccess) std::memmove(to, from, bytes);
  return status;
}
cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, bytes, kind, nullptr);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
