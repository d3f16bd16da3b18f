// Replays a batch of launches as one CUDA graph, once the very same batch has been seen before. The pool hands out the
// same addresses call after call, so a program that is called in a loop soon repeats itself.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <utility>

#include "weft/backends/cuda/stream.hpp"
#include "weft/exec/kernel_cache.hpp"

namespace weft::inline WEFT_ABI::detail::cuda {

class Graphs {
 public:
  explicit Graphs(std::shared_ptr<const Context> context) : context_(std::move(context)), driver_(context_->driver) {}

  bool try_replay(Queue& queue, std::span<ReadyLaunch> launches) {
    if (launches.size() < min_launches) return false;
    Key key;
    for (const ReadyLaunch& launch : launches) {
      key.insert(key.end(), {reinterpret_cast<Bits>(launch.module), to_bits(launch.blocks)});
      key.insert(key.end(), launch.values.begin(), launch.values.end());
    }
    const std::scoped_lock lock(mutex_);
    if (known_.size() == max_known) known_.clear();
    const auto [entry, added] = known_.try_emplace(std::move(key));
    if (added) return false;
    if (!entry->second) entry->second = instantiate(launches);
    context_->invoke(driver_.cuGraphLaunch, entry->second.get(), queue.native());
    return true;
  }

 private:
  static constexpr std::size_t min_launches = 4, max_known = 256;

  /// Captures on a stream of its own, so that no other thread's work can be caught.
  Handle instantiate(std::span<ReadyLaunch> launches) {
    StreamQueue recorder(context_,
                         create(context_, driver_.cuStreamCreate, driver_.cuStreamDestroy_v2, stream_non_blocking));
    const auto end_capture = [&] {
      void* graph = nullptr;
      context_->invoke(driver_.cuStreamEndCapture, recorder.native(), &graph);
      return Handle(graph, [this](void* owned) { context_->destroy(driver_.cuGraphDestroy, owned); });
    };
    context_->invoke(driver_.cuStreamBeginCapture_v2, recorder.native(), capture_thread_local);
    try {
      for (ReadyLaunch& launch : launches) launch.module->launch(recorder, launch.blocks, launch.values);
    } catch (...) {
      try {
        end_capture();
      } catch (const Error&) {  // a failed launch spoils the capture, and is the error to report
      }
      throw;
    }
    return create(context_, driver_.cuGraphInstantiateWithFlags, driver_.cuGraphExecDestroy, end_capture().get(), 0);
  }

  std::shared_ptr<const Context> context_;
  const Driver& driver_;
  std::mutex mutex_;
  std::unordered_map<Key, Handle, KeyHash> known_;  // with no graph if seen once
};

}  // namespace weft::inline WEFT_ABI::detail::cuda
