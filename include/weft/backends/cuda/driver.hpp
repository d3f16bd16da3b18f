// The part of the CUDA Driver API that weft uses, at the ABI of CUDA 12.0, loaded at run time by exact symbol name.
#pragma once

#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

#include "weft/core/small_vector.hpp"
#include "weft/runtime/system.hpp"

// Each returns a status. Handles are opaque pointers, and a device's pointers are 64-bit integers.
// clang-format off
// Any driver has the first three, which tell whether it is new enough to have the rest.
#define WEFT_FIRST_DRIVER_FUNCTIONS(F) \
  F(cuInit, unsigned) \
  F(cuDriverGetVersion, int*) \
  F(cuGetErrorName, int, const char**)

#define WEFT_DRIVER_FUNCTIONS(F) \
  WEFT_FIRST_DRIVER_FUNCTIONS(F) \
  F(cuDeviceGetCount, int*) \
  F(cuDeviceGet, int*, int) \
  F(cuDeviceGetName, char*, int, int) \
  F(cuDeviceGetAttribute, int*, int, int) \
  F(cuDeviceTotalMem_v2, std::size_t*, int) \
  F(cuDevicePrimaryCtxRetain, void**, int) \
  F(cuDevicePrimaryCtxRelease_v2, int) \
  F(cuCtxPushCurrent_v2, void*) \
  F(cuCtxPopCurrent_v2, void**) \
  F(cuMemAlloc_v2, unsigned long long*, std::size_t) \
  F(cuMemFree_v2, unsigned long long) \
  F(cuMemAllocHost_v2, void**, std::size_t) \
  F(cuMemFreeHost, void*) \
  F(cuPointerGetAttribute, void*, int, unsigned long long) \
  F(cuPointerGetAttributes, unsigned, int*, void**, unsigned long long) \
  F(cuMemcpyHtoDAsync_v2, unsigned long long, const void*, std::size_t, void*) \
  F(cuMemcpyDtoHAsync_v2, void*, unsigned long long, std::size_t, void*) \
  F(cuMemcpyDtoDAsync_v2, unsigned long long, unsigned long long, std::size_t, void*) \
  F(cuMemcpyPeerAsync, unsigned long long, void*, unsigned long long, void*, std::size_t, void*) \
  F(cuDeviceCanAccessPeer, int*, int, int) \
  F(cuCtxEnablePeerAccess, void*, unsigned) \
  F(cuCtxDisablePeerAccess, void*) \
  F(cuMemsetD8Async, unsigned long long, unsigned char, std::size_t, void*) \
  F(cuStreamCreate, void**, unsigned) \
  F(cuStreamDestroy_v2, void*) \
  F(cuStreamSynchronize, void*) \
  F(cuStreamQuery, void*) \
  F(cuStreamWaitEvent, void*, void*, unsigned) \
  F(cuStreamIsCapturing, void*, int*) \
  F(cuStreamBeginCapture_v2, void*, int) \
  F(cuStreamEndCapture, void*, void**) \
  F(cuEventCreate, void**, unsigned) \
  F(cuEventRecord, void*, void*) \
  F(cuEventQuery, void*) \
  F(cuEventSynchronize, void*) \
  F(cuEventDestroy_v2, void*) \
  F(cuModuleLoadData, void**, const void*) \
  F(cuModuleUnload, void*) \
  F(cuGraphCreate, void**, unsigned) \
  F(cuGraphAddKernelNode_v2, void**, void*, void* const*, std::size_t, const KernelNode*) \
  F(cuGraphAddMemsetNode, void**, void*, void* const*, std::size_t, const MemsetNode*, void*) \
  F(cuGraphAddMemcpyNode, void**, void*, void* const*, std::size_t, const MemcpyNode*, void*) \
  F(cuGraphAddChildGraphNode, void**, void*, void* const*, std::size_t, void*) \
  F(cuGraphInstantiateWithFlags, void**, void*, unsigned long long) \
  F(cuGraphExecKernelNodeSetParams_v2, void*, void*, const KernelNode*) \
  F(cuGraphExecMemsetNodeSetParams, void*, void*, const MemsetNode*, void*) \
  F(cuGraphExecMemcpyNodeSetParams, void*, void*, const MemcpyNode*, void*) \
  F(cuGraphExecChildGraphNodeSetParams, void*, void*, void*) \
  F(cuGraphLaunch, void*, void*) \
  F(cuGraphDestroy, void*) \
  F(cuGraphExecDestroy, void*) \
  F(cuModuleGetFunction, void**, void*, const char*) \
  F(cuFuncSetAttribute, void*, int, int) \
  F(cuLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**)

// Our name, the toolkit's, and the value.
#define WEFT_DRIVER_CONSTANTS(C) \
  C(error_invalid_value, CUDA_ERROR_INVALID_VALUE, 1) \
  C(error_out_of_memory, CUDA_ERROR_OUT_OF_MEMORY, 2) \
  C(error_stub_library, CUDA_ERROR_STUB_LIBRARY, 34) \
  C(error_no_device, CUDA_ERROR_NO_DEVICE, 100) \
  C(error_invalid_image, CUDA_ERROR_INVALID_IMAGE, 200) \
  C(error_no_binary, CUDA_ERROR_NO_BINARY_FOR_GPU, 209) \
  C(error_unsupported_ptx, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222) \
  C(error_not_ready, CUDA_ERROR_NOT_READY, 600) \
  C(error_driver_mismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803) \
  C(error_compat_unsupported, CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, 804) \
  C(error_capture_implicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906) \
  C(attribute_multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
  C(attribute_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  C(attribute_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  C(attribute_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
  C(function_shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  C(attribute_pageable_access, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 88) \
  C(pointer_context, CU_POINTER_ATTRIBUTE_CONTEXT, 1) \
  C(pointer_memory_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
  C(pointer_device_address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3) \
  C(pointer_is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8) \
  C(pointer_device_ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
  C(memory_type_host, CU_MEMORYTYPE_HOST, 1) \
  C(memory_type_device, CU_MEMORYTYPE_DEVICE, 2) \
  C(stream_non_blocking, CU_STREAM_NON_BLOCKING, 1) \
  C(capture_relaxed, CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
  C(event_disable_timing, CU_EVENT_DISABLE_TIMING, 2)
// clang-format on

namespace weft::inline WEFT_ABI::detail::cuda {

#define WEFT_CONSTANT(name, toolkit_name, value) inline constexpr int name = value;
WEFT_DRIVER_CONSTANTS(WEFT_CONSTANT)
#undef WEFT_CONSTANT

/// The values of the handles CU_STREAM_LEGACY and CU_STREAM_PER_THREAD.
inline constexpr std::uintptr_t legacy_stream = 1, per_thread_stream = 2;

/// CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelNode {
  void* function;
  std::array<unsigned, 3> grid, block;
  unsigned shared_bytes;
  void** arguments;
  void** extra = nullptr;
  void* library_kernel = nullptr;
  void* context = nullptr;
};

/// CUDA_MEMSET_NODE_PARAMS.
struct MemsetNode {
  unsigned long long address;
  std::size_t pitch;
  unsigned value, element_bytes;
  std::size_t width, height;
};

/// CUDA_MEMCPY3D.
struct MemcpyNode {
  struct Side {
    std::array<std::size_t, 4> origin{};
    int memory_type = memory_type_device;
    void* host = nullptr;
    unsigned long long address = 0;
    void *array = nullptr, *reserved = nullptr;
    std::size_t pitch = 0, height = 0;
  };

  Side from, to;
  std::size_t bytes, height = 1, depth = 1;
};

/// A function of a loaded library, with its name for messages.
template <class... Parameters>
struct Entry {
  const char* name;
  int (*call)(Parameters...) = nullptr;
};

#define WEFT_ENTRY(name, ...) Entry<__VA_ARGS__> name{#name};
#define WEFT_LOAD(name, ...) load_symbol(library, #name, name.call);

/// After one of these, the process can make no more use of the context.
constexpr bool is_sticky(int status) {
  return status == 226 || status == 700 || status == 702 || status == 710 || (status >= 714 && status <= 719) ||
         status == 721 || status == 810 || status == 911;
}

inline std::string format_driver_version(int version) {
  return format_text("{}.{}", version / 1000, version % 1000 / 10);
}

class Driver {
 public:
  /// Loads and initialises the driver, or says why there is no GPU. It is never unloaded.
  WEFT_PROCESS_WIDE static const Driver& instance() {
    static const Driver* const driver = new Driver;
    return *driver;
  }

  static std::string library_path() { return environment("WEFT_CUDA_DRIVER").value_or("libcuda.so.1"); }

  /// Whether this process is a fork of the one that initialised the driver, and so must not call it.
  WEFT_PROCESS_WIDE static inline std::atomic<bool> forked{false};

  [[nodiscard]] std::string describe(int status) const {
    const char* name = nullptr;
    return cuGetErrorName.call(status, &name) == 0 && name != nullptr ? format_text("{} ({})", name, status)
                                                                      : format_text("error {}", status);
  }

  [[nodiscard]] DeviceError error(const char* call, int status, const std::string& device) const {
    return {format_text("{} failed on {}: {}", call, device, describe(status)), call, status, device};
  }

  WEFT_DRIVER_FUNCTIONS(WEFT_ENTRY)
  int version = 0;  // 12040 for 12.4

 private:
  Driver() {
    const std::string path = library_path();
    void* const library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw_error<DeviceError>("no CUDA driver: {}", loader_error());
    WEFT_FIRST_DRIVER_FUNCTIONS(WEFT_LOAD)
    if (const int status = cuInit.call(0); status != 0) {
      const char* cause = status == error_stub_library ? "the library is the toolkit's stub, not a driver"
                          : status == error_no_device  ? "the driver finds no GPU"
                          : status == error_driver_mismatch || status == error_compat_unsupported
                              ? "the driver's library does not match its kernel module or the GPU"
                              : "the driver did not start";
      throw DeviceError(format_text("no CUDA device: {}; cuInit in {} gave {}", cause, path, describe(status)),
                        "cuInit", status, "cuda");
    }
    if (const int status = cuDriverGetVersion.call(&version); status != 0)
      throw error("cuDriverGetVersion", status, "cuda");
    if (version < 12000)
      throw DeviceError(format_text("the driver in {} is for CUDA {}, but weft needs 12.0 or later: update the driver",
                                    path, format_driver_version(version)),
                        "cuDriverGetVersion", error_driver_mismatch, "cuda");
    WEFT_DRIVER_FUNCTIONS(WEFT_LOAD)
    ::pthread_atfork(nullptr, nullptr, [] { forked = true; });
  }
};

/// Where a library of the toolkit may be: the path that the environment `variable` gives, or else each major version
/// from that of `newest` down. NVIDIA's installers keep libraries in lib64, and its conda and pip packages in lib.
inline SmallVector<std::string> toolkit_library_paths(const char* stem, const char* variable, int newest, int lag = 0) {
  if (const auto chosen = environment(variable)) return {*chosen};
  const std::string toolkit = environment("CUDA_HOME").value_or("/usr/local/cuda");
  SmallVector<std::string> folders{"", toolkit + "/lib64/", toolkit + "/lib/"};
  if (const auto conda = environment("CONDA_PREFIX")) folders.push_back(*conda + "/lib/");
  SmallVector<std::string> paths;
  for (int major = newest / 1000; major >= 12; --major) {
    for (const std::string& folder : folders) paths.push_back(format_text("{}{}.so.{}", folder, stem, major - lag));
  }
  return paths;
}

}  // namespace weft::inline WEFT_ABI::detail::cuda
