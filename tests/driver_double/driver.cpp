// A strict stand-in for the CUDA driver. It checks the current context, handles, pointers and launch limits; runs a
// stream's work only when something waits for it, so that a missing dependency gives a wrong answer; counts what is
// alive; and can fail any call. A module is CUDA source, which the host's compiler builds.
#include "driver_double/state.hpp"
#include "shim_text.hpp"

using namespace driver_double;

namespace {

Module build_module(const std::string& source) {
  static const weft::detail::cpu::HostCompiler compiler;
  const std::size_t name = source.find(") ", source.find("__launch_bounds__(")) + 2;
  const std::string text =
      fmt::format("#define DOUBLE_KERNEL\n{}{}\n{}\nDOUBLE_ENTRY({})\n",
                  source.find("extern __shared__") == std::string::npos ? "" : "#define DOUBLE_DYNAMIC_SHARED 65536\n",
                  shim_text, source, source.substr(name, source.find('(', name) - name));
  return {compiler.load(text, {"-std=c++17", "-w", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-exceptions",
                               "-fno-threadsafe-statics",
                               "-fsanitize=alignment,signed-integer-overflow,shift,integer-divide-by-zero,bounds",
                               "-fsanitize-undefined-trap-on-error", "-nodefaultlibs", "-lm", "-lc", "-lgcc"}),
          source};
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

/// Makes the call that is `later` calls from now return `status`; none if it is negative. Gives the count so far.
long double_fail(long later, int status) {
  const std::scoped_lock lock(state().mutex);
  state().failing_call = later < 0 ? -1 : state().calls + later;
  state().failure = status;
  return state().calls;
}

std::size_t double_live_objects() {
  const State& s = state();
  return static_cast<std::size_t>(s.retained + context_depth) + s.streams.size() + s.events.size() + s.modules.size() +
         s.graphs.size() + s.blas_handles.size() + s.blocks.size();
}

long double_graph_launches() { return state().graph_launches; }
long double_products() { return state().products; }

int cuInit(unsigned flags) { return flags != 0 ? 1 : setting("DOUBLE_INIT_STATUS", 0); }
int cuDriverGetVersion(int* version) { return *version = setting("DOUBLE_DRIVER_VERSION", 13000), 0; }
int cuGetErrorName(int status, const char** name) {
  return status == 34 ? 34 : (*name = "CUDA_ERROR_FROM_THE_DOUBLE", 0);
}
int cuDeviceGetCount(int* count) {
  return api(anywhere, [&] { *count = 1; });
}
int cuDeviceGet(int* device, int ordinal) {
  return api(anywhere, [&] { return *device = 0, ordinal == 0 ? 0 : 101; });
}
int cuDeviceGetName(char* name, int size, int /*device*/) {
  return api(anywhere, [&] { std::strncpy(name, "Driver double", static_cast<std::size_t>(size)); });
}
int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  return api(anywhere, [&] { *bytes = std::size_t{1} << 30; });
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const int capability = setting("DOUBLE_CAPABILITY", 90);
  return api(anywhere, [&] {
    *value = std::map<int, int>{{16, 2}, {97, 64 << 10}, {75, capability / 10}, {76, capability % 10}}.at(attribute);
  });
}

int cuDevicePrimaryCtxRetain(void** context, int /*device*/) {
  return api(anywhere, [&] {
    ++state().retained;
    *context = &state();
  });
}

int cuDevicePrimaryCtxRelease_v2(int /*device*/) {
  return api(cleanup, [] {
    if (--state().retained < 0) violation("the context was released too often");
  });
}

int cuCtxPushCurrent_v2(void* context) {
  const std::scoped_lock lock(state().mutex);
  if (context != &state() || state().retained == 0) violation("a context was pushed that is not retained");
  return ++context_depth, 0;
}

int cuCtxPopCurrent_v2(void** context) {
  if (--context_depth < 0) violation("a context was popped that was not pushed");
  return *context = &state(), 0;
}

int cuMemAlloc_v2(Pointer* pointer, std::size_t bytes) {
  return api(in_context, [&] { *pointer = allocate(bytes, false); });
}
int cuMemAllocHost_v2(void** pointer, std::size_t bytes) {
  return api(in_context, [&] { *pointer = host(allocate(bytes, true)); });
}
int cuMemFree_v2(Pointer pointer) {
  return api(cleanup, [&] { release(pointer, false); });
}
int cuMemFreeHost(void* pointer) {
  return api(cleanup, [&] { release(reinterpret_cast<Pointer>(pointer), true); });
}

int cuMemcpyHtoDAsync_v2(Pointer to, const void* from, std::size_t bytes, void* stream) {
  return api(in_context, [&] {
    const auto source = block_at(reinterpret_cast<Pointer>(from), bytes);
    if (!source) violation("an upload from pageable memory, which may block");
    enqueue(stream, [=, held = std::pair(source, device_block(to, bytes))] { std::memcpy(host(to), from, bytes); });
  });
}

/// To pageable memory, the driver returns only when the copy is done.
int cuMemcpyDtoHAsync_v2(void* to, Pointer from, std::size_t bytes, void* stream) {
  return api(in_context, [&] {
    enqueue(stream, [=, held = device_block(from, bytes)] { std::memcpy(to, host(from), bytes); });
    const auto queue = find(state().streams, stream);
    if (!block_at(reinterpret_cast<Pointer>(to), bytes)) queue->run_up_to(queue->end());
  });
}

int cuMemcpyDtoDAsync_v2(Pointer to, Pointer from, std::size_t bytes, void* stream) {
  return api(in_context, [&] {
    enqueue(stream, [=, held = std::pair(device_block(to, bytes), device_block(from, bytes))] {
      std::memcpy(host(to), host(from), bytes);
    });
  });
}

int cuMemsetD8Async(Pointer to, unsigned char value, std::size_t bytes, void* stream) {
  return api(in_context,
             [&] { enqueue(stream, [=, held = device_block(to, bytes)] { std::memset(host(to), value, bytes); }); });
}

int cuStreamCreate(void** stream, unsigned /*flags*/) {
  return api(in_context, [&] { *stream = add(state().streams, {}); });
}

int cuStreamDestroy_v2(void* stream) {
  return api(cleanup, [&] {
    const auto queue = find(state().streams, stream);
    if (!queue->capturing) queue->run_up_to(queue->end());
    remove(state().streams, stream);
  });
}

int cuStreamSynchronize(void* stream) {
  return api(in_context, [&] { find(state().streams, stream)->run_up_to(find(state().streams, stream)->end()); });
}

int cuStreamQuery(void* stream) {
  return api(in_context, [&] {
    const auto queue = find(state().streams, stream);
    const bool idle = queue->work.empty();
    queue->run_up_to(queue->done + (queue->work.size() + 1) / 2);
    return idle ? 0 : 600;
  });
}

int cuStreamWaitEvent(void* stream, void* event, unsigned /*flags*/) {
  return api(in_context, [&] {
    if (const Event now = *find(state().events, event); now.stream)
      enqueue(stream, [now] { now.stream->run_up_to(now.count); });
  });
}

int cuStreamBeginCapture_v2(void* stream, int mode) {
  return api(in_context, [&] {
    const auto queue = find(state().streams, stream);
    if (mode != 1 || !queue->work.empty() || std::exchange(queue->capturing, true))
      violation("a capture could catch other work");
  });
}

int cuStreamEndCapture(void* stream, void** graph) {
  return api(in_context, [&] {
    const auto queue = find(state().streams, stream);
    if (!std::exchange(queue->capturing, false)) violation("a capture ended that had not begun");
    *graph = add(state().graphs, Graph(queue->work.begin(), queue->work.end()));
    queue->work.clear();
  });
}

int cuGraphInstantiateWithFlags(void** runnable, void* graph, unsigned long long /*flags*/) {
  return api(in_context, [&] { *runnable = add(state().graphs, *find(state().graphs, graph)); });
}
int cuGraphDestroy(void* graph) {
  return api(cleanup, [&] { remove(state().graphs, graph); });
}
int cuGraphExecDestroy(void* runnable) { return cuGraphDestroy(runnable); }

int cuGraphLaunch(void* runnable, void* stream) {
  return api(in_context, [&] {
    ++state().graph_launches;
    for (const auto& launch : *find(state().graphs, runnable)) enqueue(stream, launch);
  });
}

int cuEventCreate(void** event, unsigned /*flags*/) {
  return api(in_context, [&] { *event = add(state().events, {}); });
}
int cuEventDestroy_v2(void* event) {
  return api(cleanup, [&] { remove(state().events, event); });
}

int cuEventRecord(void* event, void* stream) {
  return api(in_context, [&] {
    *find(state().events, event) = {find(state().streams, stream), find(state().streams, stream)->end()};
  });
}

int cuEventSynchronize(void* event) {
  return api(in_context, [&] {
    if (const Event now = *find(state().events, event); now.stream) now.stream->run_up_to(now.count);
  });
}

int cuModuleLoadData(void** module, const void* image) {
  return api(in_context, [&] {
    const std::string source = static_cast<const char*>(image);
    if (source.starts_with("// PTX") &&
        setting("DOUBLE_NVRTC_VERSION", 13000) > setting("DOUBLE_DRIVER_VERSION", 13000))
      return 222;
    *module = add(state().modules, build_module(source));
    return 0;
  });
}

int cuModuleUnload(void* module) {
  return api(cleanup, [&] { remove(state().modules, module); });
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
  return api(in_context, [&] {
    DoubleKernel (*describe)() = nullptr;
    weft::detail::load_symbol(find(state().modules, module)->library.get(), fmt::format("describe_{}", name).c_str(),
                              describe);
    find(state().modules, module)->kernel = describe();
    *function = module;
  });
}

int cuFuncSetAttribute(void* function, int attribute, int value) {
  return api(in_context, [&] {
    find(state().modules, function)->shared_bytes = static_cast<unsigned>(value);
    return attribute == 8 && value <= 64 << 10 ? 0 : 1;
  });
}

int cuLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** arguments,
                   void** extra) {
  return api(in_context, [&] {
    const auto module = find(state().modules, function);
    if (grid_x == 0 || grid_x >> 31 != 0 || grid_y * grid_z * block_y * block_z != 1 || block_x == 0 ||
        block_x > 1024 || shared_bytes != module->shared_bytes || extra != nullptr)
      violation("a launch is past the limits");
    constexpr std::string_view bounds = "__launch_bounds__(";
    if (std::strtoul(&module->source.at(module->source.find(bounds) + bounds.size()), nullptr, 10) != block_x)
      violation("a block is not of the size that its kernel was built for");
    if (module->kernel.count > 512) violation("a launch has more than 4096 bytes of arguments");
    std::vector<Pointer> values(static_cast<std::size_t>(module->kernel.count));
    std::vector<std::shared_ptr<Block>> held;
    for (std::size_t k = 0; k != values.size(); ++k) {
      const int size = module->kernel.sizes[k];
      std::memcpy(&values[k], arguments[k], size < 0 ? sizeof(Pointer) : static_cast<std::size_t>(size));
      if (size < 0) held.push_back(device_block(values[k], 0));
      if (size < 0 && values[k] % static_cast<Pointer>(-size) != 0) violation("a pointer argument is misaligned");
    }

    if (find(state().streams, stream)->capturing) held.clear();  // a graph may outlive its memory, but not be run then
    enqueue(stream, [=, held = std::move(held)]() mutable {
      for (std::size_t k = 0; k != values.size(); ++k) {
        if (module->kernel.sizes[k] < 0) device_block(values[k], 0);
      }
      std::vector<void*> pointers;
      pointers.reserve(values.size());
      for (Pointer& value : values) pointers.push_back(&value);
      driver_double::Grid::run(module->kernel, pointers.data(), grid_x, block_x);
    });
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
