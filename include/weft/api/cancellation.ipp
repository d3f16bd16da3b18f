// Ends a run whose stop token asks for that. The host looks at the token between steps. A loop that is within a kernel
// looks at the run's fault record, where the thread that makes the request puts a fault.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>

#include "weft/api/run.hpp"
#include "weft/exec/backend.hpp"
#include "weft/ir/run_observer.hpp"

namespace weft::inline WEFT_ABI::detail {

class Cancellation final : RunObserver {
 public:
  explicit Cancellation(std::stop_token token) : RunObserver(polls_for_stop), token_(std::move(token)) {}

 private:
  static constexpr std::int64_t code = FaultCode{FaultKind::cancelled, 0, 0}.packed();

  /// The record that the kernels of one stream write.
  struct Watched {
    const Queue* queue;
    std::shared_ptr<FaultStatus> status;
    std::int64_t* word;  // It is null on a GPU, where a copy must overtake the kernel on another stream.
    Platform* platform;
  };

  struct Interrupt {
    void operator()() const noexcept {
      const std::scoped_lock lock(own->mutex_);
      for (const Watched& watched : own->watched_) interrupt(watched);
    }

    Cancellation* own;
  };

  static void interrupt(const Watched& watched) try {
    if (watched.word != nullptr) {
      std::int64_t none = 0;
      std::atomic_ref(*watched.word).compare_exchange_strong(none, code);
      return;
    }
    const std::shared_ptr<Queue> beside = watched.platform->make_queue();
    beside->upload(address_of(watched.status->record), &code, sizeof code);
    beside->finish(beside->stamp());
  } catch (const std::exception&) {
    return;  // The run meets the same failure of its device.
  }

  void watch(std::shared_ptr<FaultStatus>& status, Platform& platform, StreamState& stream) override {
    RunObserver::watch(status, platform, stream);
    // The command that clears the record must not come after a request. The stream's earlier kernels end here too.
    Queue& queue = stream.queue();
    queue.finish(queue.submitted());
    Watched next{&queue, status, platform.live_word(address_of(status->record)), &platform};
    {
      const std::scoped_lock lock(mutex_);
      watched_.erase_if([&](const Watched& earlier) { return earlier.queue == &queue; });
      watched_.push_back(std::move(next));
    }
    checkpoint();
  }

  void checkpoint() override {
    if (token_.stop_requested()) throw_fault({code});
    RunObserver::checkpoint();
  }

  std::stop_token token_;
  Mutex mutex_;
  SmallVector<Watched> watched_;
  std::stop_callback<Interrupt> callback_{token_, Interrupt{this}};  // It ends first, and waits for a call.
};

WEFT_API std::shared_ptr<void> heed_stop(std::stop_token token) {
  if (!token.stop_possible()) return nullptr;
  return share<Cancellation>(new Cancellation(std::move(token)));
}

}  // namespace weft::inline WEFT_ABI::detail
