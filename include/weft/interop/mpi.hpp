// A device over the ranks of an MPI communicator. It is not part of weft.hpp; link MPI::MPI_CXX, or build with mpicxx.
#pragma once

#include <mpi.h>

#include <memory>
#include <mutex>

#include "weft/weft.hpp"
// The engine's own headers come after weft.hpp, which chooses how they are optimised.
#include "weft/interop/mpi/host.hpp"
#include "weft/interop/mpi/transport.hpp"

namespace weft::inline WEFT_ABI {

namespace detail::mpi {

/// `open` gives the rank's own device, from its number among the ranks of its host.
inline Device make_mpi_device(MPI_Comm communicator, FunctionRef<DeviceRef(int)> open,
                              std::int64_t least_split = least_split_elements) {
  const std::shared_ptr<Link> link = Link::of(communicator);
  const std::scoped_lock lock(link->mutex);
  const auto agree = [&] { link->agree({~std::uint64_t{0}, [] { return std::string("calls mpi_device"); }}); };
  agree();
  const std::uint64_t number = link->devices_made++;
  try {
    const HostShare share(link->communicator);
    const DeviceRef local = open(share.rank_on_host);
    keep_to_threads(*local, share.threads);
    Device device(
        distribution::make_distributed_device(std::make_unique<MpiTransport>(link, number, local), least_split));
    agree();
    return device;
  } catch (...) {
    std::rethrow_exception(link->share(std::current_exception()));
  }
}

}  // namespace detail::mpi

/// One device over the `local_device` of each rank. Every rank makes the same calls on it, in the same order, between
/// MPI_Init and MPI_Finalize. Ranks on one host divide its cores, unless WEFT_THREADS is set.
inline Device mpi_device(MPI_Comm communicator, const Device& local_device) {
  return detail::mpi::make_mpi_device(communicator, [&](int /*rank_on_host*/) { return local_device.weft_state(); });
}

/// The same over each rank's default device. Ranks on one host take its GPUs in turn, unless WEFT_DEVICE names one.
inline Device mpi_device(MPI_Comm communicator) {
  return detail::mpi::make_mpi_device(communicator,
                                      [](int rank_on_host) { return detail::open_device_in_turn(rank_on_host); });
}

}  // namespace weft::inline WEFT_ABI
