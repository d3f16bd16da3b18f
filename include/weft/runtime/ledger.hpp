// The ledger of one block of memory: the last write, and the reads since. A read makes its queue wait for the write,
// and a write for all of them. The host waits for neither, and work on one queue needs no event at all.
#pragma once

#include <algorithm>
#include <memory>

#include "weft/runtime/device_array.hpp"
#include "weft/runtime/platform.hpp"

namespace weft::inline WEFT_ABI::detail {

class Ledger {
 public:
  void before_read(Queue& queue) const {
    if (write_.queue) queue.follow(*write_.queue, write_.command);
  }

  void before_write(Queue& queue) const {
    before_read(queue);
    for (const Event& read : reads_) queue.follow(*read.queue, read.command);
  }

  void after_read(const Event& done) {
    for (Event& read : reads_) {
      if (read.queue != done.queue) continue;
      read.command = std::max(read.command, done.command);
      return;
    }
    // Nobody may ever wait for a stream that has been dropped, so once there are many, the device is asked.
    const bool asks = reads_.size() >= many_reads;
    reads_.erase_if([asks](const Event& read) {
      return asks ? read.queue->has_finished(read.command) : read.queue->known_finished(read.command);
    });
    reads_.push_back(done);
  }

  void after_write(const Event& done) {
    write_ = done;
    reads_.clear();
  }

  /// Whether `queue` could write without waiting for another.
  [[nodiscard]] bool is_free_for(const Queue& queue) const {
    const auto harmless = [&](const Event& use) {
      return !use.queue || use.queue.get() == &queue || use.queue->known_finished(use.command);
    };
    return harmless(write_) && reads_.all(harmless);
  }

  /// Makes the host wait for every use. An error of the device goes to those who wait for its results instead.
  void finish() const noexcept try {
    if (write_.queue) write_.queue->finish(write_.command);
    for (const Event& read : reads_) read.queue->finish(read.command);
  } catch (const Error&) {
    return;
  }

 private:
  static constexpr std::size_t many_reads = 16;

  Event write_;
  SmallVector<Event> reads_;
};

}  // namespace weft::inline WEFT_ABI::detail
