// How the ranks on one host share its cores and its GPUs.
#pragma once

#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "weft/runtime/thread_pool.hpp"

namespace weft::inline WEFT_ABI::detail::mpi {

struct HostShare {
  /// All ranks of `communicator` make one together.
  explicit HostShare(MPI_Comm communicator) {
    MPI_Comm host = MPI_COMM_NULL;
    int ranks = 0;
    MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &rank_on_host);
    MPI_Comm_size(host, &ranks);

    const cpu_set_t allowed = allowed_cores();
    std::array<int, CPU_SETSIZE> own{}, users{};
    for (std::size_t core = 0; core != own.size(); ++core) own[core] = CPU_ISSET(core, &allowed) ? 1 : 0;
    MPI_Allreduce(own.data(), users.data(), CPU_SETSIZE, MPI_INT, MPI_SUM, host);
    MPI_Comm_free(&host);

    // Each core is divided among the ranks that may run on it, so a launcher's binding is respected.
    double cores = 1e-6;
    for (std::size_t core = 0; core != own.size(); ++core) cores += own[core] != 0 ? 1.0 / users[core] : 0.0;
    const std::uint64_t quota = ControlGroup().cores() / static_cast<std::uint64_t>(ranks);
    threads = static_cast<int>(std::max<std::uint64_t>(std::min(static_cast<std::uint64_t>(cores), quota), 1));
  }

  int rank_on_host = 0;
  int threads = 1;
};

}  // namespace weft::inline WEFT_ABI::detail::mpi
