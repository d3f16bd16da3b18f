// How bytes travel between ranks. A device group and MPI implement this, and nothing above it knows which is in use.
//
// All ranks make the same calls in the same order. A rank that fails calls `share` in place of whatever it would have
// called next, and the call that the others are in, or make next, then throws the same error.
#pragma once

#include <exception>
#include <memory>
#include <string>

#include "weft/distribution/layout/layout.hpp"
#include "weft/engine/engine_api.hpp"
#include "weft/exec/device_state.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// A rank that this process drives.
struct Member {
  Rank rank;
  Place place;
};

/// Memory of one rank that is to be copied to another. The side that is in another process has no memory. Messages
/// between the same two ranks are matched in their order.
struct Message {
  Rank from, to;
  Slice source, target;
  std::size_t bytes;
};

/// Messages under way. If it ends unfinished, it still waits until their memory is no longer in use.
class Transfer {
 public:
  virtual ~Transfer() = default;
  virtual void finish() = 0;
};

/// What a rank is about to do. Each fact is one line, which is asked for only if the ranks' hashes differ.
struct Intent {
  std::uint64_t hash;
  FunctionRef<std::string()> facts;
};

class Transport {
 public:
  virtual ~Transport() = default;

  /// Returns once every rank has come here with the same intent.
  virtual void agree(const Intent& intent) = 0;
  /// Tells the other ranks of this one's error, and gives the one that all of them throw.
  virtual std::exception_ptr share(std::exception_ptr error) = 0;

  /// Rank k's part of `bytes` runs from `offsets[k]` to the next offset. The members' parts are filled in already.
  virtual void all_gather(std::byte* bytes, const Counts& offsets) = 0;
  /// Takes a number from each member to each rank, and gives each member one from each rank.
  virtual SmallVector<Counts> all_to_all(const SmallVector<Counts>& sent) = 0;
  virtual std::unique_ptr<Transfer> start(SmallVector<Message> messages) = 0;

  /// Held throughout each call on the device, so that the messages of two threads do not mix.
  [[nodiscard]] virtual WorkLock& mutex() = 0;

  /// Whether all ranks are in this process.
  [[nodiscard]] bool is_local() const { return members.size() == ranks; }

  /// Its position among the members, or their number if it is in another process.
  [[nodiscard]] std::size_t member_of(Rank rank) const { return std::min(rank - members.front().rank, members.size()); }

  std::string name;
  std::size_t ranks = 0;
  SmallVector<Member> members;  // with consecutive ranks
  bool rounds_alike = true;     // whether the devices of all ranks give the same bits for the same program
};

/// A device that spreads its programs over the ranks of `transport`. `least_split` is as for `make_device_group`.
WEFT_API DeviceRef make_distributed_device(std::unique_ptr<Transport> transport,
                                           std::int64_t least_split = least_split_elements);

/// Gives a rank a stream of its own on `device`.
inline Member make_member(Rank rank, const DeviceRef& device) {
  if (device->backend->distributor() != nullptr)
    throw_error<DeviceError>("{} is itself spread over several devices, so it cannot be one of several",
                             info_of(*device).name);
  return {rank, new_place(device)};
}

}  // namespace weft::inline WEFT_ABI::detail::distribution
