// Replays a batch of launches as one CUDA graph, once the very same batch has been seen before. The pool hands out the
// same addresses call after call, so a program that is called in a loop soon repeats itself.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "weft/backends/cuda/module.hpp"
#include "weft/core/mutex.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

class Graphs {
 public:
  explicit Graphs(std::shared_ptr<const Context> context) : context_(std::move(context)), driver_(context_->driver) {}

  bool try_replay(Queue& queue, std::span<ReadyLaunch> launches) {
    if (launches.size() < min_launches) return false;
    Key key;
    for (const ReadyLaunch& launch : launches) {
      key.push_back(launch.module->serial);
      key.push_back(to_bits(launch.blocks));
      key.append(launch.values);
    }
    const std::scoped_lock lock(mutex_);
    if (known_.size() == max_known) known_ = {};
    const bool is_new = !known_.contains(key);
    Handle& graph = known_[key];
    if (is_new) return false;
    if (!graph) graph = instantiate(launches);
    context_->invoke_reclaiming(driver_.cuGraphLaunch, graph.get(), queue.native());
    return true;
  }

 private:
  static constexpr std::size_t min_launches = 4, max_known = 256;

  /// The nodes are added one by one. Capturing a stream would not be safe: while any stream captures, another thread's
  /// cudaDeviceSynchronize fails, and spoils the capture.
  Handle instantiate(std::span<ReadyLaunch> launches) {
    const Handle graph = create(context_, driver_.cuGraphCreate, driver_.cuGraphDestroy, 0);
    void* last = nullptr;
    for (ReadyLaunch& launch : launches)
      last =
          static_cast<const GpuModule*>(launch.module)->add_to_graph(graph.get(), last, launch.blocks, launch.values);
    return create(context_, driver_.cuGraphInstantiateWithFlags, driver_.cuGraphExecDestroy, graph.get(), 0);
  }

  std::shared_ptr<const Context> context_;
  const Driver& driver_;
  Mutex mutex_;
  KeyMap<Handle> known_;  // with no graph if seen once
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
