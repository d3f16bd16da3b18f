// A stand-in for NVRTC whose binary is the source itself, for the driver double to build. It keeps each source in the
// folder DOUBLE_SOURCES, where another test gives it to the real NVRTC.
#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <span>
#include <string>

#include "weft/runtime/system.hpp"

namespace {

using weft::detail::environment;

struct Program {
  std::string source;
  std::string binary = {};
  bool ptx = false;
};

/// A copy of the library that is named as NVRTC is, such as libnvrtc.so.14, has that major version.
int version() {
  Dl_info self{};
  ::dladdr(reinterpret_cast<void*>(&version), &self);
  const int major = std::atoi(std::strrchr(self.dli_fname, '.') + 1);
  return major != 0 ? 1000 * major : std::stoi(environment("DOUBLE_NVRTC_VERSION").value_or("13000"));
}

/// As real ones do, a later version drops the oldest GPUs.
std::span<const int> architectures() {
  static constexpr std::array all{75, 80, 86, 90, 100, 101};
  return std::span(all).subspan(version() >= 15000 ? 1 : 0);
}

Program& program(void* handle) { return *static_cast<Program*>(handle); }

int size_of_binary(void* handle, bool ptx, std::size_t* size) {
  *size = program(handle).binary.size() + 1;
  return program(handle).ptx == ptx ? 0 : 4;
}

int copy_binary(void* handle, char* to) {
  return std::memcpy(to, program(handle).binary.c_str(), program(handle).binary.size() + 1), 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = version() / 1000;
  *minor = version() % 1000 / 10;
  return 0;
}

int nvrtcGetNumSupportedArchs(int* count) { return *count = static_cast<int>(architectures().size()), 0; }
int nvrtcGetSupportedArchs(int* numbers) { return std::ranges::copy(architectures(), numbers), 0; }

int nvrtcCreateProgram(void** handle, const char* source, const char* /*name*/, int /*headers*/,
                       const char* const* /*texts*/, const char* const* /*names*/) {
  return *handle = new Program{source}, 0;
}
int nvrtcDestroyProgram(void** handle) { return delete &program(*handle), 0; }

int nvrtcCompileProgram(void* handle, int count, const char* const* options) {
  Program& self = program(handle);
  for (std::string_view option : std::span(options, static_cast<std::size_t>(count))) {
    if (option.starts_with("--gpu-architecture="))
      self.binary = fmt::format("// {}\n{}", option.substr(option.find('=') + 1), self.source);
  }
  self.ptx = self.binary.starts_with("// compute_");
  const auto folder = environment("DOUBLE_SOURCES");
  return !folder || weft::detail::write_file(
                        fmt::format("{}/{:016x}.cu", *folder, std::hash<std::string>{}(self.source)), self.source)
             ? 0
             : 11;
}

int nvrtcGetProgramLogSize(void* /*handle*/, std::size_t* size) { return *size = 1, 0; }
int nvrtcGetProgramLog(void* /*handle*/, char* log) { return *log = '\0', 0; }
int nvrtcGetCUBINSize(void* handle, std::size_t* size) { return size_of_binary(handle, false, size); }
int nvrtcGetPTXSize(void* handle, std::size_t* size) { return size_of_binary(handle, true, size); }
int nvrtcGetCUBIN(void* handle, char* to) { return copy_binary(handle, to); }
int nvrtcGetPTX(void* handle, char* to) { return copy_binary(handle, to); }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
