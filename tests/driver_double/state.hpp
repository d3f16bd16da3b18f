// What the doubles of the driver, cuBLAS and cuFFT know: the live objects, and the work that streams have yet to run.
#pragma once

#include <chrono>
#include <cstring>
#include <deque>
#include <functional>
#include <iterator>
#include <map>
#include <mutex>
#include <set>
#include <sstream>

#include "driver_double/hardware.hpp"
#include "weft/core/float_mode.hpp"
#include "weft/runtime/system.hpp"

namespace driver_double {

using weft::detail::environment;
using Pointer = unsigned long long;

struct Graph;

struct Stream {
  std::shared_ptr<Graph> capture;  // what has been captured so far, if it is capturing
  std::deque<std::function<void()>> work;
  std::size_t done = 0;

  void run_up_to(std::size_t count) {
    while (done < count) {
      const weft::detail::DefaultFloatMode mode;  // a GPU does not share the mode of the thread that waits for it
      const std::function<void()> next = std::move(work.front());
      work.pop_front();
      ++done;
      next();
    }
  }

  /// Every call that blocks the host goes through here.
  void wait_up_to(std::size_t count) {
    if (capture) violation("the host waited for a stream that is capturing");
    if (done >= count) return;
    run_up_to(count);
    hardware.executor().waited(work.size());
  }
  void wait() { wait_up_to(end()); }

  [[nodiscard]] std::size_t end() const { return done + work.size(); }
};

/// Puts a command on a stream, after checking that its memory is still there.
using Enqueue = std::function<void(void* stream)>;

struct GraphNode {
  enum class Kind { kernel, memset, memcpy, child, allocation };

  Kind kind;
  Enqueue enqueue;
  std::size_t bytes = 0;                       // of a memset
  std::vector<std::size_t> dependencies = {};  // by their numbers
  /// Its address is the node's handle, and it ends with the graph that the node was added to.
  std::weak_ptr<char> handle = {};
};

struct Graph {
  std::vector<GraphNode> nodes;
  bool is_instantiated = false;
  std::vector<std::shared_ptr<char>> handles = {};  // An executable graph has none of its own.
};

struct FftPlan {
  int type = 0;
  long long points = 0, lines = 0, input_stride = 0, input_distance = 0, output_stride = 0, output_distance = 0;
  void *stream = nullptr, *work = nullptr;
};

struct BlasHandle {
  void* stream = nullptr;
  Pointer workspace = 0;
  int math_mode = 0;
};

struct Event {
  std::shared_ptr<Stream> stream;
  std::size_t count = 0;
};

struct Block {
  std::size_t bytes;
  bool pinned;
  int device;
  bool managed = false;
};

// Queued work holds a reference to each block that it uses.
struct State {
  std::recursive_mutex mutex;
  int retained = 0;
  long calls = 0, failing_call = -1;
  int failure = 0;
  std::chrono::nanoseconds time_in_calls{};
  bool is_launching_graph = false;
  std::map<void*, std::shared_ptr<Stream>> streams;
  std::map<void*, std::shared_ptr<Event>> events;
  std::map<void*, std::shared_ptr<Module>> modules;
  std::map<void*, std::weak_ptr<Function>> functions;  // their modules own them
  std::map<void*, std::shared_ptr<Graph>> graphs;
  std::map<void*, std::shared_ptr<BlasHandle>> blas_handles, solver_handles;
  std::map<int, FftPlan> fft_plans;
  long graph_launches = 0, graph_updates = 0, products = 0, waits = 0, plain_commands = 0;
  std::map<Pointer, std::shared_ptr<Block>> blocks;
  const std::shared_ptr<Stream> legacy_stream = std::make_shared<Stream>();
  std::array<char, 8> contexts{};       // the address of each is the primary context of the device with its number
  std::set<std::pair<int, int>> peers;  // a device, and one whose memory it has been given access to
  std::size_t memory_limit = hardware.memory_bytes;
};

inline State& state() {
  static auto* const instance = new State;
  return *instance;
}

/// The devices whose contexts this thread has pushed. It has no destructor, since destructors of weft's push too.
struct ContextStack {
  std::array<int, 8> devices;
  std::size_t depth;
};
inline thread_local ContextStack context_stack{};

inline bool has_context() { return context_stack.depth != 0; }
inline int current_device() { return context_stack.devices.at(context_stack.depth - 1); }

inline int device_of(void* context) {
  const Pointer device = reinterpret_cast<Pointer>(context) - reinterpret_cast<Pointer>(state().contexts.data());
  if (device >= state().contexts.size() || state().retained == 0) violation("a context was used that is not retained");
  return static_cast<int>(device);
}

inline int setting(const char* name, int otherwise) {
  return std::stoi(environment(name).value_or(std::to_string(otherwise)));
}

/// The compute capability of each GPU, from a list such as "61 90".
inline std::vector<int> capabilities() {
  std::istringstream list(environment("DOUBLE_CAPABILITY").value_or("90"));
  return {std::istream_iterator<int>(list), std::istream_iterator<int>()};
}

/// The libraries load anywhere, but have dropped the GPUs below the capability that DOUBLE_LIBRARIES_FROM gives.
inline bool libraries_serve_device() {
  return capabilities().at(static_cast<std::size_t>(current_device())) >= setting("DOUBLE_LIBRARIES_FROM", 0);
}

inline void* host(Pointer pointer) { return reinterpret_cast<void*>(pointer); }  // NOLINT(performance-no-int-to-ptr)

enum Kind { anywhere, in_context, cleanup };

/// Adds its lifetime to `time_in_calls`, so that a benchmark can leave out the double's own time.
struct CallTimer {
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  ~CallTimer() { state().time_in_calls += std::chrono::steady_clock::now() - start; }
};

/// A call that frees something takes effect even when it is made to fail, so that leaks are weft's own.
template <class F>
int api(Kind kind, F body) {
  const std::scoped_lock lock(state().mutex);
  const CallTimer timer;
  if (kind == in_context && !has_context()) violation("a call was made with no current context");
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
  if (!has_context()) violation("a handle was used with no current context");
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

/// Streams are made non-blocking, so none waits for the legacy stream, which has the handles 0 and 1.
inline std::shared_ptr<Stream> find_stream(void* handle) {
  const auto number = reinterpret_cast<Pointer>(handle);
  if (number == 2) violation("the per-thread stream was used, which is another stream in each thread");
  return number < 2 ? state().legacy_stream : find(state().streams, handle);
}

inline std::shared_ptr<Function> find_function(void* handle) {
  const auto found = state().functions.find(handle);
  if (found == state().functions.end() || found->second.expired())
    violation("a function is null, or its module is gone");
  return found->second.lock();
}

inline void finish_all_streams() {
  state().legacy_stream->wait();
  for (const auto& [handle, stream] : state().streams) stream->wait();
}

/// What a module, an instantiated graph or a library's handle takes of the device's memory.
inline constexpr std::size_t object_bytes = 64 << 10;

inline std::size_t memory_in_use() {
  std::size_t bytes =
      object_bytes * (state().modules.size() + state().blas_handles.size() + state().solver_handles.size());
  for (const auto& [handle, graph] : state().graphs) bytes += graph->is_instantiated ? object_bytes : 0;
  for (const auto& [pointer, block] : state().blocks) bytes += block->pinned ? 0 : block->bytes;
  return bytes;
}

inline bool has_room_for(std::size_t bytes) { return memory_in_use() + bytes <= state().memory_limit; }

inline std::shared_ptr<Block> block_at(Pointer pointer, std::size_t bytes) {
  auto after = state().blocks.upper_bound(pointer);
  if (after == state().blocks.begin()) return nullptr;
  --after;
  return pointer + bytes <= after->first + after->second->bytes ? after->second : nullptr;
}

inline std::shared_ptr<Block> device_block(Pointer pointer, std::size_t bytes) {
  auto block = block_at(pointer, bytes);
  if (!block || block->pinned) violation("a device pointer is outside every allocation");
  if (has_context() && block->device != current_device()) violation("a pointer belongs to another device");
  return block;
}

inline Pointer allocate(std::size_t bytes, bool pinned) {
  if (bytes == 0) violation("an allocation of no bytes");
  void* memory = hardware.executor().allocate(bytes, pinned);
  return state()
      .blocks
      .emplace(reinterpret_cast<Pointer>(memory), std::make_shared<Block>(Block{bytes, pinned, current_device()}))
      .first->first;
}

inline void release(Pointer pointer, bool pinned) {
  const auto found = state().blocks.find(pointer);
  if (!has_context() || found == state().blocks.end() || found->second->pinned != pinned) violation("a bad free");
  // After an injected failure, weft may be unable to wait. The real driver waits here itself.
  if (state().failing_call >= 0) finish_all_streams();
  if (found->second.use_count() != 1) violation("memory was freed while queued work uses it");
  hardware.executor().release(host(pointer), found->second->bytes, pinned);
  state().blocks.erase(found);
}

/// Everything that takes a GPU's time is queued here, so that the Executor sees it.
inline void enqueue(void* stream, Command command, std::function<void()> effect) {
  if (find_stream(stream)->capture)
    violation("a capture took in work whose memory may be reused before it is replayed");
  command.in_graph = state().is_launching_graph;
  const bool is_transfer = command.kind == Command::Kind::upload || command.kind == Command::Kind::download;
  state().plain_commands += command.in_graph || is_transfer || command.kind == Command::Kind::graph ? 0 : 1;
  find_stream(stream)->work.emplace_back(
      [command = std::move(command), effect = std::move(effect)] { hardware.executor().run(command, effect); });
}

/// Queues the launch of a graph, whose nodes `enqueue_nodes` queues.
template <class F>
void enqueue_graph(void* stream, F enqueue_nodes) {
  ++state().graph_launches;
  enqueue(stream, {Command::Kind::graph}, [] {});
  state().is_launching_graph = true;
  enqueue_nodes();
  state().is_launching_graph = false;
}

}  // namespace driver_double
