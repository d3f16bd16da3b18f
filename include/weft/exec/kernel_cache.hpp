// The compiled variants of one Work.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "weft/exec/backend.hpp"
#include "weft/schedules/schedule.hpp"

namespace weft::inline WEFT_ABI::detail {

class KernelFamily {
 public:
  KernelFamily(std::shared_ptr<const Work> work, Target target, const Options& options)
      : schedule(std::move(work), target), options_(options) {}

  /// Compiles each variant once, however many threads ask for it.
  const LoadedKernel& variant(const Variant& wanted, Backend& backend) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [known, kernel] : variants_) {
      if (known == wanted) return kernel;
    }
    return variants_.emplace_back(wanted, backend.load(schedule.build(wanted), options_)).second;
  }

  const Schedule schedule;

 private:
  Options options_;
  std::mutex mutex_;
  std::list<std::pair<Variant, LoadedKernel>> variants_;
};

}  // namespace weft::inline WEFT_ABI::detail
