// The transport between the devices of one process. One thread drives all ranks, so they cannot disagree, and an error
// on one is simply thrown.
#pragma once

#include <memory>
#include <utility>

#include "weft/distribution/transport/transport.hpp"
#include "weft/runtime/host_platform.hpp"

namespace weft::inline WEFT_ABI::detail::distribution {

class GroupTransport final : public Transport {
 public:
  explicit GroupTransport(const SmallVector<DeviceRef>& devices) {
    if (devices.empty()) throw_error<DeviceError>("a device group needs at least one device, but it was given none");
    for (const DeviceRef& device : devices) {
      name += (members.empty() ? "group(" : ", ") + info_of(*device).name;
      members.push_back(make_member(ranks++, device));
    }
    name += ")";
  }

  [[nodiscard]] WorkLock& mutex() override { return mutex_; }
  void agree(const Intent& /*intent*/) override {}
  std::exception_ptr share(std::exception_ptr error) override { return error; }
  void all_gather(std::byte* /*bytes*/, const Counts& /*offsets*/) override {}

  SmallVector<Counts> all_to_all(const SmallVector<Counts>& sent) override {
    SmallVector<Counts> received(ranks);
    for (const Counts& from : sent) {
      for (Rank to = 0; to != ranks; ++to) received[to].push_back(from[to]);
    }
    return received;
  }

  std::unique_ptr<Transfer> start(SmallVector<Message> messages) override {
    auto* const copies = new Copies(std::move(messages));
    std::unique_ptr<Transfer> transfer(copies);
    for (const Message& message : copies->messages) send(message, *copies);
    return transfer;
  }

 private:
  /// A ledger knows only the queues of its own device, so a source is held until a peer has read it.
  struct Copies final : Transfer {
    explicit Copies(SmallVector<Message> all) : messages(std::move(all)) {}
    ~Copies() override { static_cast<void>(abandon()); }

    void finish() override {
      for (Queue* const queue : queues) queue->finish(queue->submitted());
    }

    /// An error of a device goes to those who wait for its results.
    bool abandon() noexcept try {
      finish();
      return true;
    } catch (const Error&) {
      return false;
    }

    SmallVector<Message> messages;
    SmallVector<Queue*> queues;  // with peer copies in them
  };

  void send(const Message& message, Copies& copies) const {
    const Place& from = members[message.from].place;
    const Place& to = members[message.to].place;
    Platform& sender = *from.device->platform;
    Platform& receiver = *to.device->platform;
    if (&sender == &receiver) return to.stream->copy(message.target, message.source, message.bytes);
    if (sender.is_host)
      return to.stream->upload(message.target, host_pointer(address_of(message.source)), message.bytes);
    if (receiver.is_host)
      return from.stream->download(host_pointer(address_of(message.target)), message.source, message.bytes);
    if (Queue& queue = to.stream->queue();
        sender.info.kind == DeviceKind::cuda && queue.has_peer(from.stream->queue())) {
      from.stream->settle(message.source);
      if (!copies.queues.contains(&queue)) copies.queues.push_back(&queue);
      return to.stream->write(message.target, [&] {
        queue.copy_from_peer(address_of(message.target), address_of(message.source), message.bytes,
                             from.stream->queue());
      });
    }
    const std::shared_ptr<void> staged = sender.allocate_staging(message.bytes);
    from.stream->download(staged.get(), message.source, message.bytes);
    to.stream->upload(message.target, staged.get(), message.bytes);
  }

  WorkLock mutex_;
};

}  // namespace weft::inline WEFT_ABI::detail::distribution
