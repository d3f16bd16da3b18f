// The transport between the ranks of an MPI communicator. Each step starts with a vote, and whatever may fail in it
// comes before the vote or after the last message.
#pragma once

#include <mpi.h>
#if __has_include(<mpi-ext.h>) && defined(OPEN_MPI)
#include <mpi-ext.h>
#endif

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/interop/mpi/link.hpp"
#include "weft/runtime/host_platform.hpp"
#include "weft/runtime/system.hpp"

namespace weft::inline WEFT_ABI::detail::mpi {

using distribution::Counts;
using distribution::Message;

/// MPI counts in `int`, so anything longer goes in pieces.
inline constexpr std::size_t longest_piece = std::size_t{1} << 30;

inline void in_pieces(std::byte* bytes, std::size_t count, FunctionRef<void(std::byte*, int)> send) {
  for (std::size_t done = 0; done < count; done += longest_piece)
    send(bytes + done, static_cast<int>(std::min(longest_piece, count - done)));
}

/// The library is asked, since a program that is built with one version of Open MPI can run with another.
inline bool is_open_mpi_5_or_later() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  constexpr std::string_view prefix = "Open MPI v";
  return std::string_view(text.data()).starts_with(prefix) && std::atoi(text.data() + prefix.size()) >= 5;
}

/// Whether the library is known to take pointers to a GPU's memory. Before version 5, Open MPI says only whether it was
/// built for that. The support may still be off, and then it would read such a pointer as the host's.
inline bool is_gpu_aware() {
  if (environment("WEFT_MPI_CUDA_AWARE")) return is_switched_on("WEFT_MPI_CUDA_AWARE");
#if defined(OPEN_MPI) && defined(MPIX_CUDA_AWARE_SUPPORT)
  return is_open_mpi_5_or_later() && MPIX_Query_cuda_support() != 0;
#elif defined(MPIX_CUDA_AWARE_SUPPORT) || MPICH_NUMVERSION >= 40001300
  return MPIX_Query_cuda_support() != 0;
#else
  return false;
#endif
}

class MpiTransport final : public distribution::Transport {
 public:
  MpiTransport(std::shared_ptr<Link> link, std::uint64_t number, const DeviceRef& local)
      : link_(std::move(link)),
        number_(number),
        platform_(*local->platform),
        is_staged_(!platform_.is_host && (platform_.info.kind != DeviceKind::cuda || !is_gpu_aware())) {
    ranks = static_cast<std::size_t>(link_->ranks);
    name = format_text("mpi({}, rank {} of {})", platform_.info.name, link_->rank, ranks);
    members.push_back(distribution::make_member(static_cast<distribution::Rank>(link_->rank), local));
  }

  [[nodiscard]] WorkLock& mutex() override { return link_->mutex; }
  [[nodiscard]] std::exception_ptr share(std::exception_ptr error) override { return link_->share(error); }

  void agree(const Intent& intent) override {
    const auto facts = [&] { return format_text("uses mpi_device number {}\n", number_ + 1) + intent.facts(); };
    link_->agree({intent.hash + number_, facts});
  }

  void all_gather(std::byte* bytes, const Counts& offsets) override {
    agree_on_step(Step::all_gather, offsets.back());
    if (static_cast<std::size_t>(offsets.back()) > longest_piece) {
      for (std::size_t sender = 0; sender != ranks; ++sender) {
        in_pieces(bytes + offsets[sender], static_cast<std::size_t>(offsets[sender + 1] - offsets[sender]),
                  [&](std::byte* piece, int count) {
                    MPI_Bcast(piece, count, MPI_BYTE, static_cast<int>(sender), link_->communicator);
                  });
      }
      return;
    }
    for (std::size_t sender = 0; sender != ranks; ++sender) {
      starts_[sender] = static_cast<int>(offsets[sender]);
      counts_[sender] = static_cast<int>(offsets[sender + 1] - offsets[sender]);
    }
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, bytes, counts_.data(), starts_.data(), MPI_BYTE, link_->communicator);
  }

  SmallVector<Counts> all_to_all(const SmallVector<Counts>& sent) override {
    SmallVector<Counts> received(1, Counts(ranks));
    agree_on_step(Step::all_to_all, 0);
    MPI_Alltoall(sent.front().data(), 1, MPI_INT64_T, received.front().data(), 1, MPI_INT64_T, link_->communicator);
    return received;
  }

  std::unique_ptr<distribution::Transfer> start(SmallVector<Message> messages) override {
    auto* const requests = new Requests(*this, std::move(messages));
    std::unique_ptr<distribution::Transfer> transfer(requests);
    requests->post();
    return transfer;
  }

 private:
  enum class Step : std::uint8_t { all_gather, all_to_all, messages };

  class Requests final : public distribution::Transfer {
   public:
    Requests(MpiTransport& transport, SmallVector<Message> messages)
        : transport_(transport), stream_(*transport.members.front().place.stream), messages_(std::move(messages)) {
      std::size_t total = 0;
      for (const Message& message : messages_) total += message.bytes;
      if (transport_.is_staged_ && total != 0) staging_ = transport_.staging_for(total);
      auto* staged = static_cast<std::byte*>(staging_.get());
      for (const Message& message : messages_) {
        const Slice& own = is_sent(message) ? message.source : message.target;
        buffers_.push_back(staging_ ? std::exchange(staged, staged + message.bytes) : host_pointer(address_of(own)));
        if (!staging_) stream_.settle(own);
        if (staging_ && is_sent(message)) stream_.download(buffers_.back(), own, message.bytes);
      }
      requests_.reserve(messages_.size() + total / longest_piece);
    }
    ~Requests() override { wait(); }

    void post() {
      transport_.agree_on_step(Step::messages, 0);
      transport_.with_device([&] {
        MPI_Comm communicator = transport_.link_->communicator;
        for (std::size_t k = 0; k != messages_.size(); ++k) {
          const Message& message = messages_[k];
          in_pieces(buffers_[k], message.bytes, [&](std::byte* piece, int count) {
            MPI_Request* const request = &requests_.emplace_back();
            is_sent(message)
                ? MPI_Isend(piece, count, MPI_BYTE, static_cast<int>(message.to), 0, communicator, request)
                : MPI_Irecv(piece, count, MPI_BYTE, static_cast<int>(message.from), 0, communicator, request);
          });
        }
      });
    }

    void finish() override {
      wait();
      for (std::size_t k = 0; staging_ && k != messages_.size(); ++k) {
        if (!is_sent(messages_[k])) stream_.upload(messages_[k].target, buffers_[k], messages_[k].bytes);
      }
    }

   private:
    [[nodiscard]] bool is_sent(const Message& message) const { return message.from == transport_.members.front().rank; }

    void wait() noexcept {
      if (requests_.empty()) return;
      transport_.with_device([&] {
        for (MPI_Request& request : requests_) MPI_Wait(&request, MPI_STATUS_IGNORE);
      });
      requests_.clear();
    }

    MpiTransport& transport_;
    const StreamState& stream_;
    SmallVector<Message> messages_;
    std::shared_ptr<void> staging_;
    SmallVector<std::byte*> buffers_;  // by message
    std::vector<MPI_Request> requests_;
  };

  void agree_on_step(Step step, std::int64_t bytes) {
    const auto facts = [&] {
      return step == Step::all_gather ? format_text("is in the middle of a call, gathering {} bytes", bytes)
                                      : std::string("is in the middle of a call, exchanging messages");
    };
    agree({(static_cast<std::uint64_t>(bytes) * 4 + static_cast<std::uint64_t>(step)) << 16, facts});
  }

  /// To pin memory takes far longer than a halo takes to send, so a buffer of moderate size is kept.
  std::shared_ptr<void> staging_for(std::size_t bytes) {
    constexpr std::size_t most_kept = std::size_t{256} << 20;
    if (bytes > most_kept || staging_.use_count() > 1) return platform_.allocate_staging(bytes);
    if (bytes > staging_bytes_) {
      staging_ = platform_.allocate_staging(std::bit_ceil(bytes));
      staging_bytes_ = std::bit_ceil(bytes);
    }
    return staging_;
  }

  void with_device(FunctionRef<void()> calls) const noexcept { is_staged_ ? calls() : platform_.while_current(calls); }

  std::shared_ptr<Link> link_;
  std::uint64_t number_;  // among the devices of the link
  Platform& platform_;
  bool is_staged_;
  std::shared_ptr<void> staging_;
  std::size_t staging_bytes_ = 0;
  std::vector<int> counts_ = std::vector<int>(static_cast<std::size_t>(link_->ranks)), starts_ = counts_;
};

}  // namespace weft::inline WEFT_ABI::detail::mpi
