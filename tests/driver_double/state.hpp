// What the doubles of the driver and of cuBLAS know: the live objects, and the work that streams have yet to run.
#pragma once

#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "driver_double/fibers.hpp"
#include "weft/backends/cpu/host_compiler.hpp"
#include "weft/core/float_mode.hpp"

namespace driver_double {

using weft::detail::environment;
using Pointer = unsigned long long;

struct Stream {
  std::deque<std::function<void()>> work;
  std::size_t done = 0;
  bool capturing = false;

  void run_up_to(std::size_t count) {
    while (done < count) {
      const weft::detail::DefaultFloatMode mode;  // a GPU does not share the mode of the thread that waits for it
      const std::function<void()> next = std::move(work.front());
      work.pop_front();
      ++done;
      next();
    }
  }
  [[nodiscard]] std::size_t end() const { return done + work.size(); }
};

using Graph = std::vector<std::function<void()>>;

struct BlasHandle {
  void* stream = nullptr;
};

struct Event {
  std::shared_ptr<Stream> stream;
  std::size_t count = 0;
};

struct Module {
  weft::detail::cpu::Library library;
  std::string source;
  DoubleKernel kernel{};
  unsigned shared_bytes = 0;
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
  std::map<void*, std::shared_ptr<Graph>> graphs;
  std::map<void*, std::shared_ptr<BlasHandle>> blas_handles;
  long graph_launches = 0, products = 0;
  std::map<Pointer, std::shared_ptr<Block>> blocks;
};

inline State& state() {
  static auto* const instance = new State;
  return *instance;
}

inline thread_local int context_depth = 0;

inline int setting(const char* name, int otherwise) {
  return std::stoi(environment(name).value_or(std::to_string(otherwise)));
}

inline void* host(Pointer pointer) { return reinterpret_cast<void*>(pointer); }  // NOLINT(performance-no-int-to-ptr)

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

inline std::shared_ptr<Block> block_at(Pointer pointer, std::size_t bytes) {
  auto after = state().blocks.upper_bound(pointer);
  if (after == state().blocks.begin()) return nullptr;
  --after;
  return pointer + bytes <= after->first + after->second->bytes ? after->second : nullptr;
}

inline std::shared_ptr<Block> device_block(Pointer pointer, std::size_t bytes) {
  auto block = block_at(pointer, bytes);
  if (!block || block->pinned) violation("a device pointer is outside every allocation");
  return block;
}

inline Pointer allocate(std::size_t bytes, bool pinned) {
  if (bytes == 0) violation("an allocation of no bytes");
  void* memory = std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), 0xcd, bytes);
  return state()
      .blocks.emplace(reinterpret_cast<Pointer>(memory), std::make_shared<Block>(Block{bytes, pinned}))
      .first->first;
}

inline void release(Pointer pointer, bool pinned) {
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

inline void enqueue(void* stream, std::function<void()> work) {
  find(state().streams, stream)->work.push_back(std::move(work));
}

}  // namespace driver_double
