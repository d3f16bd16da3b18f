// weft's own duplicate of a user's communicator, over which the ranks vote before each step that they take together.
//
// A rank that has failed, or that has gone on to another call or to MPI_Finalize, casts a vote that says so. So each
// wait of a rank is answered, whatever the others are doing with weft.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "weft/distribution/transport/errors.hpp"
#include "weft/distribution/transport/transport.hpp"

namespace weft::inline WEFT_ABI::detail::mpi {

using distribution::Intent;
using distribution::SentError;

class Link {
 public:
  /// All devices over one communicator share a link, so that ranks which call different ones are told so too.
  static std::shared_ptr<Link> of(MPI_Comm given) {
    require_usable(given);
    Links& links = Links::instance();
    void* attached = nullptr;
    int is_attached = 0;
    MPI_Comm_get_attr(given, links.key, static_cast<void*>(&attached), &is_attached);
    if (is_attached == 0) {
      const std::shared_ptr<Link> link(new Link(given));
      MPI_Comm_set_attr(given, links.key, attached = link.get());
      const std::scoped_lock lock(links.mutex);
      links.all.push_back(link);
    }
    const std::scoped_lock lock(links.mutex);
    return *links.find(attached);
  }

  /// Returns once all ranks have come with this intent. Otherwise all throw the same error.
  void agree(const Intent& intent) {
    if (!left_by_) {
      const Vote outcome = count({intent.hash, ~intent.hash});
      if (outcome.leaving == 0 && outcome.failing == 0 && outcome.hash == ~outcome.complement) return;
      if (outcome.leaving == 0)
        std::rethrow_exception(agreed_ = outcome.failing != 0 ? error_of(outcome, nullptr) : difference(intent));
    }
    std::rethrow_exception(agreed_ = error_of_leaving());
  }

  /// Gives the error of the first rank that has one. An error that has come from a vote needs no other.
  std::exception_ptr share(const std::exception_ptr& error) {
    if (error == agreed_ || left_by_) return error;
    const Vote outcome = count({.failing = own_mark()});
    return agreed_ = outcome.leaving != 0 ? error : error_of(outcome, error);
  }

  MPI_Comm communicator = MPI_COMM_NULL;
  int rank = 0, ranks = 0;
  std::uint64_t devices_made = 0;
  WorkLock mutex;

 private:
  /// The outcome has the greatest of each field. The last two hold the mark of a rank, or 0.
  struct Vote {
    std::uint64_t hash = 0, complement = 0, failing = 0, leaving = 0;
  };

  /// A link outlives its devices, since a rank that has left them must still answer the others from MPI_Finalize.
  struct Links {
    WEFT_PROCESS_WIDE static Links& instance() {
      static auto* const links = new Links;
      return *links;
    }

    /// MPI_Finalize starts by deleting the attributes of MPI_COMM_SELF.
    Links() {
      int finalising = MPI_KEYVAL_INVALID;
      MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_free, &key, nullptr);
      MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &finalising, nullptr);
      MPI_Comm_set_attr(MPI_COMM_SELF, finalising, nullptr);
    }

    auto find(const void* link) -> std::vector<std::shared_ptr<Link>>::iterator {
      return std::find_if(all.begin(), all.end(), [&](const std::shared_ptr<Link>& own) { return own.get() == link; });
    }

    int key = MPI_KEYVAL_INVALID;
    std::mutex mutex;
    std::vector<std::shared_ptr<Link>> all;
  };

  /// An error of MPI itself ends the job, since no later vote could be trusted.
  explicit Link(MPI_Comm given) {
    MPI_Comm_dup(given, &communicator);
    MPI_Comm_set_errhandler(communicator, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(communicator, &rank);
    MPI_Comm_size(communicator, &ranks);
  }

  /// Any thread may ask these two questions, at any level.
  static void require_permitted_thread() {
    int level = MPI_THREAD_SINGLE;
    int is_main = 0;
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&is_main);
    if (is_main == 0 && level < MPI_THREAD_SERIALIZED)
      throw_error<DeviceError>(
          "only the thread that started MPI may use an mpi_device; for others, ask MPI_Init_thread for "
          "MPI_THREAD_SERIALIZED or more");
  }

  static void require_usable(MPI_Comm given) {
    int has_started = 0;
    int has_ended = 0;
    MPI_Initialized(&has_started);
    MPI_Finalized(&has_ended);
    if (has_started == 0 || has_ended != 0)
      throw_error<DeviceError>("mpi_device was called {}", has_ended != 0 ? "after MPI_Finalize" : "before MPI_Init");
    if (given == MPI_COMM_NULL) throw_error<DeviceError>("mpi_device was given MPI_COMM_NULL");
    require_permitted_thread();
    int joins_two_groups = 0;
    MPI_Comm_test_inter(given, &joins_two_groups);
    if (joins_two_groups != 0)
      throw_error<DeviceError>("mpi_device was given an intercommunicator; MPI_Intercomm_merge makes one group of it");
  }

  /// All ranks free the user's communicator together, so its duplicate can go then, unless a device still uses it.
  static int on_free(MPI_Comm /*given*/, int /*key*/, void* attached, void* /*state*/) {
    Links& links = Links::instance();
    const std::scoped_lock lock(links.mutex);
    const auto found = links.find(attached);
    if (found == links.all.end()) return MPI_SUCCESS;
    try {
      (*found)->agree({~std::uint64_t{1}, [] { return std::string("calls MPI_Comm_free"); }});
    } catch (const std::exception&) {
      // Some rank has finalised or is elsewhere, so the duplicate stays until MPI_Finalize.
      return MPI_SUCCESS;
    }
    int is_used = found->use_count() != 1 ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &is_used, 1, MPI_INT, MPI_MAX, (*found)->communicator);
    if (is_used != 0) return MPI_SUCCESS;
    MPI_Comm_free(&(*found)->communicator);
    links.all.erase(found);
    return MPI_SUCCESS;
  }

  /// Votes on all links at once, since another rank may be waiting on any one of them.
  static int on_finalize(MPI_Comm /*self*/, int /*key*/, void* /*attached*/, void* /*state*/) {
    Links& links = Links::instance();
    const std::scoped_lock lock(links.mutex);
    std::vector<Vote> votes(links.all.size());
    std::vector<MPI_Request> requests(votes.size(), MPI_REQUEST_NULL);
    for (std::size_t k = 0; k != votes.size(); ++k) {
      Link& link = *links.all[k];
      if (link.left_by_) continue;
      link.left_by_ = link.rank;
      votes[k].leaving = link.own_mark();
      link.cast(votes[k], requests[k]);
    }
    for (MPI_Request& request : requests) MPI_Wait(&request, MPI_STATUS_IGNORE);
    links.all.clear();
    return MPI_SUCCESS;
  }

  /// The first rank has the greatest mark.
  [[nodiscard]] std::uint64_t own_mark() const { return static_cast<std::uint64_t>(ranks - rank); }
  [[nodiscard]] int rank_of(std::uint64_t mark) const { return ranks - static_cast<int>(mark); }

  void cast(Vote& vote, MPI_Request& request) const {
    MPI_Iallreduce(MPI_IN_PLACE, &vote, sizeof vote / sizeof vote.hash, MPI_INT64_T, MPI_MAX, communicator, &request);
  }

  Vote count(Vote vote) {
    require_permitted_thread();
    MPI_Request request = MPI_REQUEST_NULL;
    cast(vote, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (vote.leaving != 0) left_by_ = rank_of(vote.leaving);
    return vote;
  }

  [[nodiscard]] std::string text_of(int sender, std::string text) const {
    int length = static_cast<int>(text.size());
    MPI_Bcast(&length, 1, MPI_INT, sender, communicator);
    text.resize(static_cast<std::size_t>(length));
    MPI_Bcast(text.data(), length, MPI_CHAR, sender, communicator);
    return text;
  }

  [[nodiscard]] std::exception_ptr error_of(const Vote& outcome, const std::exception_ptr& own) const {
    const int failing = rank_of(outcome.failing);
    SentError error = SentError::decoded(text_of(failing, rank == failing ? SentError::of(own).encoded() : ""));
    error.message += format_text(" (on rank {})", failing);
    return error.exception();
  }

  [[nodiscard]] std::exception_ptr error_of_leaving() const {
    return std::make_exception_ptr(
        DeviceError(format_text("rank {} has called MPI_Finalize, so its mpi_device cannot be used; every rank must "
                                "make the same calls",
                                left_by_.value_or(rank))));
  }

  /// Names the first fact in which the first rank that differs from rank 0 does so.
  [[nodiscard]] std::exception_ptr difference(const Intent& intent) const {
    std::uint64_t first_hash = intent.hash;
    MPI_Bcast(&first_hash, 1, MPI_UINT64_T, 0, communicator);
    int other = intent.hash != first_hash ? rank : ranks;
    MPI_Allreduce(MPI_IN_PLACE, &other, 1, MPI_INT, MPI_MIN, communicator);
    const std::string own = rank == 0 || rank == other ? intent.facts() : "";
    const std::array facts{text_of(0, own), text_of(other, own)};
    const auto differing = static_cast<std::size_t>(
        std::mismatch(facts[0].begin(), facts[0].end(), facts[1].begin(), facts[1].end()).first - facts[0].begin());
    const std::size_t start = std::string_view(facts[0]).substr(0, differing).rfind('\n') + 1;
    const auto line = [&](const std::string& all) { return all.substr(start, all.find('\n', start) - start); };
    return std::make_exception_ptr(Error(format_text(
        "the ranks must make the same calls, but rank 0 {}, while rank {} {}", line(facts[0]), other, line(facts[1]))));
  }

  std::exception_ptr agreed_;
  std::optional<int> left_by_;  // the rank whose MPI_Finalize has ended the link
};

}  // namespace weft::inline WEFT_ABI::detail::mpi
