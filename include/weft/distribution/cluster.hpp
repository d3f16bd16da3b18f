// The ranks as one run sees them: it launches their programs, and moves small amounts of data through the host.
#pragma once

#include <atomic>
#include <cstring>
#include <memory>
#include <utility>

#include "weft/distribution/account.hpp"
#include "weft/distribution/transport/transport.hpp"
#include "weft/distribution/value.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

/// What this process's ranks have sent to others.
struct SentTotals {
  std::atomic<std::uint64_t> bytes{0}, messages{0};
};

inline Slice slice_at(const DeviceArray& array, std::size_t field, std::int64_t position) {
  const Slice& first = array.fields[field];
  return {first.memory, first.offset + static_cast<std::size_t>(position * size_of(array.types[field]))};
}

class Cluster {
 public:
  /// With an `account`, nothing is run or sent, and the account is told what would have been.
  Cluster(Transport& between, SentTotals& totals, const Options& options, const KeySet& static_extents,
          Account* explained)
      : transport(between),
        members(between.members),
        ranks(between.ranks),
        account(explained),
        totals_(totals),
        options_(options),
        static_extents_(static_extents) {}

  [[nodiscard]] LocalProgram new_program() const { return LocalProgram(static_extents_); }

  /// Queues a program on one member. Explained, it gives null arrays.
  [[nodiscard]] ArrayRefs launch(std::size_t member, NodeList roots) const {
    if (account == nullptr) return launch_arrays(members[member].place, options_, std::move(roots), false);
    if (member == 0) account->add_launch(explain_arrays(members[0].place.device.get(), options_, roots));
    return ArrayRefs(roots.size());
  }

  /// A kernel's fault belongs to the results of the whole run, as it does on one device.
  static void await(const ArrayRef& array) try {
    if (array) await_array(*array);
  } catch (const DeviceError&) {
    throw;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {
    throw DeferredFault{std::current_exception()};
  }

  void count(std::uint64_t bytes, std::uint64_t messages, const char* reason) const {
    if (account != nullptr) return account->add_exchange(bytes, messages, reason);
    totals_.bytes += bytes;
    totals_.messages += messages;
  }

  /// Counts what it takes to give every rank all of a split array.
  void count_all_gather(const Fields& fields, const Layout& layout, const char* reason) const {
    std::uint64_t bytes = 0;
    std::uint64_t messages = 0;
    for (const Member& member : members) {
      const std::int64_t size = layout.boxes[member.rank].size();
      bytes += static_cast<std::uint64_t>(size * bytes_of(fields)) * (ranks - 1);
      messages += size != 0 ? fields.size() * (ranks - 1) : 0;
    }
    count(bytes, messages, reason);
  }

  /// Takes `width` numbers from each member, and gives those of all ranks.
  [[nodiscard]] Counts all_gather(const Counts& own, std::size_t width) const {
    Counts all(ranks * width);
    std::copy(own.begin(), own.end(), all.begin() + members.front().rank * width);
    transport.all_gather(reinterpret_cast<std::byte*>(all.data()),
                         Layout::cuts_after(Counts(ranks, static_cast<std::int64_t>(width * sizeof(std::int64_t)))));
    return all;
  }

  /// Each field of a stored array, whole, on the host of every rank.
  [[nodiscard]] HostFields collect(const Fields& fields, const Layout& layout,
                                   const SmallVector<ArrayRef>& parts) const {
    if (layout.is_whole() && parts.front()) return download_arrays({parts.data(), 1}, Ownership::shared).front();
    HostFields all;
    for (const ScalarType type : fields) {
      std::shared_ptr<std::byte> bytes = host_room(layout.size() * size_of(type));
      if (layout.size() != 0) {
        Counts offsets = Layout::cuts_after(layout.sizes());
        for (std::int64_t& offset : offsets) offset *= size_of(type);
        for (std::size_t k = 0; k != members.size(); ++k) {
          if (parts[k])
            members[k].place.stream->download(bytes.get() + offsets[members[k].rank], parts[k]->fields[all.size()],
                                              parts[k]->bytes(all.size()));
        }
        transport.all_gather(bytes.get(), offsets);
        if (layout.axis > first_long_axis(layout.extents)) bytes = interleaved(bytes.get(), offsets, layout);
      }
      all.push_back(std::move(bytes));
    }
    return all;
  }

  /// The same for an array of 64-bit integers.
  [[nodiscard]] SmallVector<Counts> collect_numbers(const Value& value) const {
    SmallVector<Counts> fields;
    for (const std::shared_ptr<std::byte>& bytes : collect(value.fields, value.layout, value.parts)) {
      const auto* const numbers = reinterpret_cast<const std::int64_t*>(bytes.get());
      fields.push_back({numbers, numbers + value.size()});
    }
    return fields;
  }

  /// A member's own copy of what `collect` gave for `value`.
  [[nodiscard]] ArrayRef uploaded(std::size_t member, const Value& value, const HostFields& fields) const {
    ArrayRef part = allocate_array(members[member].place, value.fields, value.extents());
    for (std::size_t field = 0; field != fields.size(); ++field)
      members[member].place.stream->upload(part->fields[field], fields[field].get(), part->bytes(field));
    return part;
  }

  /// Gives every rank the first rank's elements of a stored array that all hold.
  void copy_from_first(Value& value) const {
    const Layout on_first = Layout::held_by(0, value.size(), ranks);
    count_all_gather(value.fields, on_first, "the devices are unlike, so all take the first one's value of an array");
    if (account != nullptr) return;
    SmallVector<ArrayRef> first(members.size());
    if (members.front().rank == 0) first.front() = value.parts.front();
    const HostFields fields = collect(value.fields, on_first, first);
    for (std::size_t k = 0; k != members.size(); ++k) {
      if (members[k].rank != 0) value.parts[k] = uploaded(k, value, fields);
    }
  }

  /// One scalar of a stored array. It comes from one rank even if all hold it, so that all decide alike.
  [[nodiscard]] Bits broadcast(const Value& value, std::size_t field, const Box& cell) const {
    Rank owner = 0;
    while (!value.layout.boxes[owner].contains(cell)) ++owner;
    const ScalarType type = value.fields[field];
    Bits bits = 0;
    if (const std::size_t k = transport.member_of(owner); k != members.size()) {
      members[k].place.stream->download(&bits,
                                        slice_at(*value.parts[k], field, value.layout.boxes[owner].position_of(cell)),
                                        static_cast<std::size_t>(size_of(type)));
    }
    Counts lengths(ranks);
    lengths[owner] = sizeof bits;
    transport.all_gather(reinterpret_cast<std::byte*>(&bits), Layout::cuts_after(lengths));
    return normalize(type, bits);
  }

  Transport& transport;
  const SmallVector<Member>& members;
  const std::size_t ranks;
  Account* const account;

 private:
  static std::shared_ptr<std::byte> host_room(std::int64_t bytes) {
    std::byte* const room = new (std::nothrow) std::byte[static_cast<std::size_t>(bytes)];
    if (room == nullptr) throw_error<OutOfMemory>("the host has no room for an array of {} bytes", bytes);
    return {room, std::default_delete<std::byte[]>()};
  }

  /// Puts the ranks' parts, which lie one after another, in the order of an array that is split on an inner axis.
  static std::shared_ptr<std::byte> interleaved(const std::byte* parts, const Counts& offsets, const Layout& layout) {
    std::shared_ptr<std::byte> ordered = host_room(offsets.back());
    const std::int64_t runs = size_of_extents({layout.extents.begin(), layout.extents.begin() + layout.axis});
    std::byte* to = ordered.get();
    for (std::int64_t run = 0; run != runs; ++run) {
      for (Rank rank = 0; rank != layout.ranks(); ++rank) {
        const std::int64_t bytes = (offsets[rank + 1] - offsets[rank]) / runs;
        to = std::copy_n(parts + offsets[rank] + run * bytes, bytes, to);
      }
    }
    return ordered;
  }

  SentTotals& totals_;
  Options options_;
  const KeySet& static_extents_;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
