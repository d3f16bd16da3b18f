// NVRTC, loaded at run time: CUDA source in, a binary for one architecture out.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <memory>
#include <span>
#include <string>

#include "weft/backends/cuda/driver.hpp"
#include "weft/core/options.hpp"
#include "weft/runtime/disk_cache.hpp"

// clang-format off
#define WEFT_NVRTC_FUNCTIONS(F) \
  F(nvrtcVersion, int*, int*) \
  F(nvrtcGetNumSupportedArchs, int*) \
  F(nvrtcGetSupportedArchs, int*) \
  F(nvrtcCreateProgram, void**, const char*, const char*, int, const char* const*, const char* const*) \
  F(nvrtcDestroyProgram, void**) \
  F(nvrtcCompileProgram, void*, int, const char* const*) \
  F(nvrtcGetProgramLogSize, void*, std::size_t*) \
  F(nvrtcGetProgramLog, void*, char*) \
  F(nvrtcGetCUBINSize, void*, std::size_t*) \
  F(nvrtcGetCUBIN, void*, char*) \
  F(nvrtcGetPTXSize, void*, std::size_t*) \
  F(nvrtcGetPTX, void*, char*)
// clang-format on

namespace weft::inline WEFT_ABI::detail::cuda {

struct Architecture {
  int number;  // 90 for sm_90
  bool ptx;    // left for the driver to finish
};

class Nvrtc {
 public:
  /// The newest NVRTC that the driver can run and that still compiles for the GPU. None is ever unloaded.
  static Nvrtc find(int driver_version, int capability) {
    std::string causes;
    for (const std::string& path : toolkit_library_paths("libnvrtc", "WEFT_NVRTC", driver_version)) {
      void* const library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (library == nullptr) {
        causes += "; " + loader_error();
        continue;
      }
      Nvrtc nvrtc(library);
      if (nvrtc.major_ < 12 || nvrtc.major_ > driver_version / 1000) {
        causes += format_text(
            "; NVRTC {} does not suit a driver for CUDA {}: it must be 12 or later, and of no later major version",
            nvrtc.version(), format_driver_version(driver_version));
      } else if (nvrtc.architecture_for(capability).number == 0) {
        causes += format_text("; NVRTC {} cannot compile for sm_{}: an older GPU needs an older NVRTC", nvrtc.version(),
                              capability);
      } else {
        return nvrtc;
      }
    }
    throw_error<DeviceError>(
        "no NVRTC (12 or later) for a driver for CUDA {}: install the CUDA toolkit, or set WEFT_NVRTC to the library{}",
        format_driver_version(driver_version), causes);
  }

  explicit Nvrtc(void* library) {
    WEFT_NVRTC_FUNCTIONS(WEFT_LOAD)
    invoke(nvrtcVersion, &major_, &minor_);
    // NVRTC opens its builtins by bare name, which fails outside the loader's search path unless they are loaded
    // already.
    Dl_info origin{};
    ::dladdr(reinterpret_cast<void*>(nvrtcVersion.call), &origin);
    path_ = origin.dli_fname;
    ::dlopen(format_text("{}libnvrtc-builtins.so.{}", path_.substr(0, path_.rfind('/') + 1), version()).c_str(),
             RTLD_NOW | RTLD_LOCAL);
  }

  [[nodiscard]] std::string version() const { return format_text("{}.{}", major_, minor_); }

  /// As the driver counts versions: 12000 for any 12.x.
  [[nodiscard]] int major_version() const { return 1000 * major_; }

  /// A CUBIN is made only for the very same architecture, since a near one may be a Tegra's, as sm_101 is beside
  /// sm_103. PTX runs on any later GPU. The number is 0 if the GPU is older than all that this NVRTC knows.
  [[nodiscard]] Architecture architecture_for(int capability) const {
    int count = 0;
    invoke(nvrtcGetNumSupportedArchs, &count);
    SmallVector<int> supported(static_cast<std::size_t>(count));
    invoke(nvrtcGetSupportedArchs, supported.data());
    int best = 0;
    for (const int number : supported) best = number <= capability ? std::max(best, number) : best;
    return {best, best != capability};
  }

  [[nodiscard]] SmallVector<std::string> flags(Architecture architecture, const Options& options,
                                               std::span<const char* const> extra_flags) const {
    SmallVector<std::string> all{
        format_text("--gpu-architecture={}_{}", architecture.ptx ? "compute" : "sm", architecture.number),
        "--std=c++17",
        options.fast_math  ? "--use_fast_math"
        : options.contract ? "--fmad=true"
                           : "--fmad=false"};
    // Without these, NVRTC starts the driver for a cache of its own, and raises the whole process's stack limit.
    if (major_ >= 13) all.append(SmallVector<std::string>{"--no-cache", "--modify-stack-limit=false", "--minimal"});
    for (const char* flag : extra_flags) all.push_back(flag);
    return all;
  }

  [[nodiscard]] std::string compile_cached(const std::string& source, Architecture architecture, const Options& options,
                                           std::span<const char* const> extra_flags = {}) const {
    // NVRTC gives no patch level, so its path tells two builds of one version apart.
    std::string key = format_text("NVRTC {} {}", version(), path_);
    for (const std::string& flag : flags(architecture, options, extra_flags)) key += "\n" + flag;
    return DiskCache::get(key + "\n" + source, [&] { return compile(source, architecture, options, extra_flags); });
  }

  [[nodiscard]] std::string compile(const std::string& source, Architecture architecture, const Options& options,
                                    std::span<const char* const> extra_flags = {}) const {
    void* program = nullptr;
    invoke(nvrtcCreateProgram, &program, source.c_str(), "weft.cu", 0, nullptr, nullptr);
    const std::unique_ptr<void*, int (*)(void**)> owner(&program, nvrtcDestroyProgram.call);
    const auto fetch = [&](const Entry<void*, std::size_t*>& size_of_text, const Entry<void*, char*>& get_text) {
      std::size_t size = 0;
      invoke(size_of_text, program, &size);
      std::string text(size, '\0');
      invoke(get_text, program, text.data());
      return text;
    };
    const SmallVector<std::string> words = flags(architecture, options, extra_flags);
    SmallVector<const char*> arguments;
    arguments.reserve(words.size());
    for (const std::string& word : words) arguments.push_back(word.c_str());
    if (const int status = nvrtcCompileProgram.call(program, static_cast<int>(arguments.size()), arguments.data());
        status != 0) {
      throw DeviceError(
          format_text("NVRTC {} could not compile a kernel for sm_{} (error {}):\n{}", version(), architecture.number,
                      status, fetch(nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str()),
          "nvrtcCompileProgram", status, "cuda");
    }
    return architecture.ptx ? fetch(nvrtcGetPTXSize, nvrtcGetPTX) : fetch(nvrtcGetCUBINSize, nvrtcGetCUBIN);
  }

  WEFT_NVRTC_FUNCTIONS(WEFT_ENTRY)

 private:
  template <class... Parameters>
  static void invoke(const Entry<Parameters...>& entry, std::type_identity_t<Parameters>... arguments) {
    if (const int status = entry.call(arguments...); status != 0)
      throw DeviceError(format_text("{} failed with error {}", entry.name, status), entry.name, status, "cuda");
  }

  std::string path_;
  int major_ = 0, minor_ = 0;
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
