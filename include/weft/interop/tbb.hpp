// A Scheduler whose tasks run on oneTBB's threads. It is not part of weft.hpp; link TBB::tbb.
#pragma once

#include <oneapi/tbb/task_group.h>

#include "weft/api/tasks.hpp"

namespace weft::inline WEFT_ABI {

/// Tasks run at the same time, in the current arena. Only the thread that calls `run` waits for the device on their
/// behalf.
class TbbScheduler final : public Scheduler {
 public:
  ~TbbScheduler() noexcept override = default;

 private:
  void resume(std::coroutine_handle<> coroutine) override {
    group_.run([coroutine] { coroutine.resume(); });
  }
  void join() override { group_.wait(); }

  oneapi::tbb::task_group group_;
};

}  // namespace weft::inline WEFT_ABI
