// Each kind of bug is planted in a kernel and found by the simulator, and its corrected twin is clean on every device.
#include "support/test.hpp"

namespace {

using Body = std::function<void(bool bug, Out<int> cells)>;

std::vector<int> run_on(const Device& on, const Body& body, bool bug, int blocks) {
  const auto code = kernel("planted", [&](Out<int> cells) { body(bug, cells); });
  return download(synchronize(launch(on, Launch1D(64 * blocks, 64), code, std::vector<int>(256)))).to_vector();
}

/// `wanted` is the first cell of the twin's result.
void check_planted(const std::string& diagnosis, int blocks, int wanted, const Body& body) {
  CHECK(run_on(default_device(), body, false, blocks)[0] == wanted);
  if (default_device().kind() != DeviceKind::simulator) return;
  for (const char* name : {"simulator:2", "simulator:3", "simulator:4"}) {
    CHECK(run_on(device(name), body, false, blocks)[0] == wanted);
    CHECK_ERROR(KernelError, diagnosis, run_on(device(name), body, true, blocks));
    CHECK_ERROR(KernelError, "debugger_test.cpp:", run_on(device(name), body, true, blocks));
  }
}

template <class F>
Traffic traffic_of(F body) {
  const Device on = device("simulator");
  const Traffic before = on.statistics().traffic;
  release(synchronize(launch(on, Launch1D<32, 32>{}, kernel("counted", body), std::vector<int>(1024))));
  const Traffic after = on.statistics().traffic;
  return {after.requested_bytes - before.requested_bytes, after.transactions - before.transactions,
          after.moved_bytes - before.moved_bytes, after.shared_accesses - before.shared_accesses,
          after.bank_conflicts - before.bank_conflicts};
}

}  // namespace

TEST_CASE("a race in shared memory") {
  check_planted("a data race", 1, 63, [](bool bug, Out<int> cells) {
    const auto t = thread_idx_x();
    const auto held = shared_array<int>(64);
    held(t) = 0;
    sync_threads();
    held(t) = t;
    if (!bug) sync_threads();
    cells(t) = held(63 - t);
  });
}

TEST_CASE("a race between blocks") {
  check_planted("a data race", 4, 4, [](bool bug, Out<int> cells) {
    if_then(thread_idx_x() == 0, [&] { bug ? cells(0) += 1 : static_cast<void>(atomic_add(cells(0), 1)); });
  });
}

TEST_CASE("a race between lanes that trust lock step") {
  check_planted("a data race", 1, 1, [](bool bug, Out<int> cells) {
    const auto t = thread_idx_x();
    cells(64 + t) = t;
    if (!bug) sync_warp();
    cells(t) = cells(64 + (t ^ 1));
  });
}

TEST_CASE("results that are handed to the last block with too weak a fence") {
  check_planted("a data race", 4, 6, [](bool bug, Out<int> cells) {
    const auto t = thread_idx_x();
    if_then(t == 63, [&] { cells(8 + block_idx_x()) = block_idx_x(); });
    sync_threads();
    Var last = false;
    if_then(t == 0, [&] {
      bug ? thread_fence_block() : thread_fence();
      last = atomic_add(cells(1), 1) == 3;
      thread_fence();
    });
    if_then(sync_threads_or(last) && t >= 40 && t < 44, [&] { atomic_add(cells(0), cells(t - 32)); });
  });
}

TEST_CASE("a lock that is never given back") {
  check_planted("a deadlock", 2, 8, [](bool bug, Out<int> cells) {
    return_if(thread_idx_x() % 16 != 0);
    while_do([&] { return atomic_cas(cells(1), 0, 1) != 0; }, [] {});
    thread_fence();
    cells(0) += 1;
    thread_fence();
    if (!bug) atomic_exchange(cells(1), 0);
  });
}

TEST_CASE("a barrier that only some threads reach") {
  check_planted("a divergent barrier", 1, 7, [](bool bug, Out<int> cells) {
    if_then(thread_idx_x() < (bug ? 40 : 64), [] { sync_threads(); });
    cells(thread_idx_x()) = 7;
  });
}

TEST_CASE("bad masks") {
  for (const u32 bad : {0xffU, 0x1ffffU}) {
    check_planted("a bad mask", 1, 3, [&](bool bug, Out<int> cells) {
      if_then(lane_idx() < 16, [&] { cells(thread_idx_x()) = warp_shfl(bug ? bad : 0xffff, lane_idx(), 3); });
      sync_threads();
    });
  }
  check_planted("shuffles from lane 20", 1, 3, [](bool bug, Out<int> cells) {
    return_if(lane_idx() >= 16);
    cells(thread_idx_x()) = warp_shfl(full_mask, lane_idx(), bug ? 20 : 3);
  });
}

TEST_CASE("stray and uninitialised accesses") {
  check_planted("a stray access: thread 63 of block 0 writes element 256 of parameter 1", 1, 0,
                [](bool bug, Out<int> cells) { cells.unchecked()(thread_idx_x() + (bug ? 193 : 192)) = 1; });
  check_planted("an uninitialised read: thread 0 of block 0 reads element 63 of shared array 1", 1, 1,
                [](bool bug, Out<int> cells) {
                  const auto held = shared_array<int>(64);
                  if_then(thread_idx_x() < (bug ? 63 : 64), [&] { held(thread_idx_x()) = 1; });
                  sync_threads();
                  cells(thread_idx_x()) = held(63 - thread_idx_x());
                });
}

TEST_CASE("a seed reproduces a schedule") {
  const auto order = [](const char* name) {
    return run_on(
        device(name), [](bool, Out<int> cells) { cells(atomic_add(cells(255), 1)) = cast<int>(global_idx_x()); }, false,
        3);
  };
  CHECK(order("simulator:5") == order("simulator:5"));
  CHECK(order("simulator:5") != order("simulator:6"));
  CHECK_ERROR(DeviceError, "seed is \"x\"", device("simulator:x"));
}

TEST_CASE("transactions and bank conflicts are counted") {
  const Traffic dense = traffic_of([](Out<int> cells) { cells(thread_idx_x()) = 1; });
  CHECK(std::tuple(dense.requested_bytes, dense.transactions, dense.moved_bytes) ==
        std::tuple<u64, u64, u64>(128, 4, 128));
  CHECK(traffic_of([](Out<int> cells) { cells(thread_idx_x() * 8) = 1; }).transactions == 32);
  for (const int width : {32, 33}) {
    const Traffic column = traffic_of([&](Out<int> /*cells*/) { shared_array<int>(32, width)(thread_idx_x(), 0) = 1; });
    CHECK(column.shared_accesses == 1);
    CHECK(column.bank_conflicts == (width == 32 ? 31 : 0));
  }
}
