// A value that is costly to make, and may never be needed.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "weft/core/function_ref.hpp"
#include "weft/core/mutex.hpp"
#include "weft/core/share.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Made by the first thread that asks for it.
template <class T>
class MadeOnce {
 public:
  const T& get(FunctionRef<T*()> make) const {
    if (const T* const known = published_.load(std::memory_order_acquire)) return *known;
    const std::scoped_lock alone(making_);
    if (published_ != nullptr) return *published_;
    std::shared_ptr<const T> made = share<const T>(make());
    const std::scoped_lock lock(publishing_);
    made_ = std::move(made);
    return *(published_ = made_.get());
  }

 private:
  mutable WorkLock making_;
  mutable Mutex publishing_;
  mutable std::shared_ptr<const T> made_;
  mutable std::atomic<const T*> published_{nullptr};
};

}  // namespace weft::inline WEFT_ABI::detail
