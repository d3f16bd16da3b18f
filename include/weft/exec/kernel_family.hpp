// The kernels of one nest on one device: one for each variant that a launch has needed.
#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "weft/core/mutex.hpp"
#include "weft/exec/backend.hpp"
#include "weft/schedules/selector.hpp"

namespace weft::inline WEFT_ABI::detail {

/// Narrows the choice among the variants of a nest.
class Repertoire {
 public:
  [[nodiscard]] virtual Selection select(const ScheduleSelector& selector, const Call& call) const = 0;

 protected:
  ~Repertoire() = default;
};

/// All members may be called from several threads at once.
class KernelFamily {
 public:
  struct Member {
    Variant variant;
    LoadedKernel kernel = {};               // It has no module until it is compiled.
    std::atomic<bool> is_in_use = {false};  // whether it has been compiled and counted
  };

  struct Choice {
    Member* member = nullptr;
    Launch launch;
  };

  KernelFamily(std::shared_ptr<const FlatNest> nest, const Target& target, const Options& options,
               std::shared_ptr<const Repertoire> repertoire = {})
      : selector(std::move(nest), target), options_(options), repertoire_(std::move(repertoire)) {}

  /// The analysis of a launch costs more than all else that the host does for it, so the last few choices are kept. One
  /// serves again while the arguments that indices follow and the alignment of the arrays stay as they were.
  Choice choose(const Call& call) {
    SmallVector<Bits, 16> signature{static_cast<Bits>(call.iterations_left), call.is_staged};
    for (const Id number : heeded_) signature.push_back(call.arguments[number]);
    for (const Bits address : call.inputs) signature.push_back(address % allocation_granule);
    for (const Bits address : call.outputs) signature.push_back(address % allocation_granule);

    const std::scoped_lock lock(choosing_);
    if (const Remembered* const known =
            recent_.find_if([&](const Remembered& one) { return one.signature == signature; }))
      return known->choice;
    Selection selection = repertoire_ ? repertoire_->select(selector, call) : selector.select(call);
    const Choice choice{member_for(std::move(selection.variant)), selection.launch};
    if (recent_.size() != max_recent) recent_.push_back({});
    recent_[choices_made_++ % max_recent] = {std::move(signature), choice};
    return choice;
  }

  /// Compiles a member the first time that it is asked for.
  const LoadedKernel& load(Member& member, Backend& backend) {
    if (member.is_in_use.load(std::memory_order_acquire)) return member.kernel;
    const std::scoped_lock alone(compiling_);
    const bool is_supplied = member.kernel.module != nullptr;
    LoadedKernel compiled = is_supplied ? LoadedKernel() : backend.load(selector.build(member.variant), options_);
    const std::scoped_lock lock(choosing_);
    if (!is_supplied) member.kernel = std::move(compiled);
    if (!member.is_in_use) member.kernel.family = serial;
    if (!member.is_in_use.exchange(true) && is_supplied) ++backend.kernels_compiled;
    return member.kernel;
  }

  /// Takes a member's kernel that was compiled ahead of its first use.
  void supply(Member& member, const Kernel& kernel, std::shared_ptr<const Module> module) {
    const std::scoped_lock alone(compiling_);
    const std::scoped_lock lock(choosing_);
    if (!member.kernel.module) member.kernel = {kernel.parameters, std::move(module), kernel.name};
  }

  /// The numbers of the arguments that a choice may follow.
  [[nodiscard]] const Ids& heeded() const { return heeded_; }

  const ScheduleSelector selector;
  const std::uint64_t serial = fresh_serial();

 private:
  /// The layers of a network share their nests, and call each with a few sizes in turn.
  static constexpr std::size_t max_recent = 8;

  struct Remembered {
    SmallVector<Bits, 16> signature;
    Choice choice;
  };

  Member* member_for(Variant variant) {
    for (const std::shared_ptr<Member>& member : members_) {
      if (member->variant == variant) return member.get();
    }
    return members_.push_back(share<Member>(new Member{std::move(variant)})).get();
  }

  Options options_;
  std::shared_ptr<const Repertoire> repertoire_;  // It is null if any variant will do.
  Ids heeded_ = selector.heeded_arguments();
  Mutex choosing_;
  WorkLock compiling_;
  SmallVector<std::shared_ptr<Member>> members_;
  SmallVector<Remembered> recent_;
  std::size_t choices_made_ = 0;
};

/// Those of a plan, by nest.
using KernelFamilies = SmallVector<std::shared_ptr<KernelFamily>>;

}  // namespace weft::inline WEFT_ABI::detail
