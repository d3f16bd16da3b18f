// A strict stand-in for the CUDA driver. It checks the current context, handles, pointers and launch limits; runs a
// stream's work only when something waits for it, so that a missing dependency gives a wrong answer; counts what is
// alive; and can fail any call. A module is CUDA source, which the host's compiler builds.
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>

#include "driver_double/fibers.hpp"
#include "shim_text.hpp"
#include "weft/backends/cpu/host_compiler.hpp"

namespace {

using driver_double::violation;
using weft::detail::environment;
using Pointer = unsigned long long;

struct Stream {
  std::deque<std::function<void()>> work;
  std::size_t done = 0;

  void run_up_to(std::size_t count) {
    while (done < count) {
      const std::function<void()> next = std::move(work.front());
      work.pop_front();
      ++done;
      next();
    }
  }
  [[nodiscard]] std::size_t end() const { return done + work.size(); }
};

struct Event {
  std::shared_ptr<Stream> stream;
  std::size_t count = 0;
};

struct Module {
  weft::detail::cpu::Library library;
  std::string source;
  DoubleKernel kernel{};
};

struct Block {
  std::size_t bytes;
  bool pinned;
};

// Queued work holds a reference to each block that it uses.
struct State {
  std::recursive_mutex mutex;
  int retained = 0;
  long calls = 0, failing_call = -1;
  int failure = 0;
  std::map<void*, std::shared_ptr<Stream>> streams;
  std::map<void*, std::shared_ptr<Event>> events;
  std::map<void*, std::shared_ptr<Module>> modules;
  std::map<Pointer, std::shared_ptr<Block>> blocks;
};

State& state() {
  static auto* const instance = new State;
  return *instance;
}

thread_local int context_depth = 0;

int setting(const char* name, int otherwise) {
  return std::stoi(environment(name).value_or(std::to_string(otherwise)));
}

void* host(Pointer pointer) { return reinterpret_cast<void*>(pointer); }  // NOLINT(performance-no-int-to-ptr)

enum Kind { anywhere, in_context, cleanup };

/// A call that frees something takes effect even when it is made to fail, so that leaks are weft's own.
template <class F>
int api(Kind kind, F body) {
  const std::scoped_lock lock(state().mutex);
  if (kind == in_context && context_depth == 0) violation("a call was made with no current context");
  const bool fails = state().calls++ == state().failing_call;
  if (fails && kind != cleanup) return state().failure;
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return fails ? state().failure : 0;
  } else {
    return body();
  }
}

template <class T>
std::shared_ptr<T> find(const std::map<void*, std::shared_ptr<T>>& live, void* handle) {
  if (context_depth == 0) violation("a handle was used with no current context");
  if (!live.contains(handle)) violation("a handle is null, destroyed or of another kind");
  return live.at(handle);
}

template <class T>
void* add(std::map<void*, std::shared_ptr<T>>& live, T object) {
  auto owned = std::make_shared<T>(std::move(object));
  return live.emplace(owned.get(), owned).first->first;
}

template <class T>
void remove(std::map<void*, std::shared_ptr<T>>& live, void* handle) {
  live.erase(find(live, handle).get());
}

std::shared_ptr<Block> block_at(Pointer pointer, std::size_t bytes) {
  auto after = state().blocks.upper_bound(pointer);
  if (after == state().blocks.begin()) return nullptr;
  --after;
  return pointer + bytes <= after->first + after->second->bytes ? after->second : nullptr;
}

std::shared_ptr<Block> device_block(Pointer pointer, std::size_t bytes) {
  auto block = block_at(pointer, bytes);
  if (!block || block->pinned) violation("a device pointer is outside every allocation");
  return block;
}

Pointer allocate(std::size_t bytes, bool pinned) {
  if (bytes == 0) violation("an allocation of no bytes");
  void* memory = std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), 0xcd, bytes);
  return state()
      .blocks.emplace(reinterpret_cast<Pointer>(memory), std::make_shared<Block>(Block{bytes, pinned}))
      .first->first;
}

void release(Pointer pointer, bool pinned) {
  const auto found = state().blocks.find(pointer);
  if (context_depth == 0 || found == state().blocks.end() || found->second->pinned != pinned) violation("a bad free");
  // After an injected failure, weft may be unable to wait. The real driver waits here itself.
  if (state().failing_call >= 0) {
    for (const auto& [handle, stream] : state().streams) stream->run_up_to(stream->end());
  }
  if (found->second.use_count() != 1) violation("memory was freed while queued work uses it");
  state().blocks.erase(found);
  std::free(host(pointer));
}

void enqueue(void* stream, std::function<void()> work) {
  find(state().streams, stream)->work.push_back(std::move(work));
}

Module build_module(const std::string& source) {
  static const weft::detail::cpu::HostCompiler compiler;
  const std::size_t name = source.find(") ", source.find("__launch_bounds__(")) + 2;
  const std::string text = fmt::format("#define DOUBLE_KERNEL\n{}\n{}\nDOUBLE_ENTRY({})\n", shim_text, source,
                                       source.substr(name, source.find('(', name) - name));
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
         s.blocks.size();
}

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
    *value = std::map<int, int>{{16, 2}, {75, capability / 10}, {76, capability % 10}}.at(attribute);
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
    find(state().streams, stream)->run_up_to(find(state().streams, stream)->end());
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

int cuLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** arguments,
                   void** extra) {
  return api(in_context, [&] {
    const auto module = find(state().modules, function);
    if (grid_x == 0 || grid_x >> 31 != 0 || grid_y * grid_z * block_y * block_z != 1 || block_x == 0 ||
        block_x > 1024 || shared_bytes != 0 || extra != nullptr)
      violation("a launch is past the limits");
    if (module->source.find(fmt::format("__launch_bounds__({})", block_x)) == std::string::npos)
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
    enqueue(stream, [=, held = std::move(held)]() mutable {
      std::vector<void*> pointers;
      pointers.reserve(values.size());
      for (Pointer& value : values) pointers.push_back(&value);
      driver_double::Grid::run(module->kernel, pointers.data(), grid_x, block_x);
    });
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
