// Real ranks. Every rank runs every test, on an mpi_device over its default device.
#define CATCH_CONFIG_RUNNER
#include <dlfcn.h>

#include <csignal>
#include <cstdlib>
#include <set>
#include <thread>
#include <weft/interop/mpi.hpp>

#include "distribution/programs.hpp"

namespace {

int own_rank = 0, rank_count = 0;
constexpr i64 elements = 1 << 16;

Device world() { return mpi_device(MPI_COMM_WORLD, default_device()); }

bool is_last() { return own_rank == rank_count - 1; }

i64 over_all_ranks(i64 own, MPI_Op how) {
  MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_INT64_T, how, MPI_COMM_WORLD);
  return own;
}

bool is_the_same_everywhere(const std::string& message) {
  const auto hash = static_cast<i64>(std::hash<std::string>()(message));
  return over_all_ranks(hash, MPI_MIN) == over_all_ranks(hash, MPI_MAX);
}

/// Every rank throws the same error, and can go on.
template <class Thrown>
void check_all_throw(const Device& all, const std::string& expected, const std::function<void()>& work) {
  const std::string message = message_of<Thrown>(work);
  CAPTURE(message, expected);
  CHECK(message.find(expected) != std::string::npos);
  CHECK(is_the_same_everywhere(message));
  CHECK(run(all, sum(iota(elements))).value() == elements * (elements - 1) / 2);
}

template <class T, class E>
Sent check_same(const Device& all, const Acc<T, E>& program) {
  return sent_for(all, default_device(), program, program);
}

/// Caps a device's memory for as long as it lives.
struct Cap {
  Cap(const Device& capped, std::size_t bytes) : device(capped) {
    device.trim();
    device.set_memory_limit(bytes);
  }
  Cap(const Cap&) = delete;
  Cap& operator=(const Cap&) = delete;
  ~Cap() { device.set_memory_limit(Limits<std::size_t>::max()); }

  Device device;
};

/// The driver's CUmemorytype for each buffer that MPI has been given to send.
enum MemoryType : int { pageable_memory, pinned_memory, gpu_memory };
std::set<MemoryType> memories_sent;

/// What the library is made to say of itself.
struct Claims {
  const char* version = nullptr;
  bool supports_cuda = false;
} claims;

MemoryType type_of_memory(const void* pointer) {
  void* const driver = ::dlopen(detail::environment("WEFT_CUDA_DRIVER").value_or("libcuda.so.1").c_str(), RTLD_NOW);
  const auto get_attributes =
      reinterpret_cast<int (*)(unsigned, int*, void**, const void*)>(::dlsym(driver, "cuPointerGetAttributes"));
  int memory_type_attribute = 2;
  MemoryType type = pageable_memory;
  void* answer = &type;
  get_attributes(1, &memory_type_attribute, &answer, pointer);
  return type;
}

}  // namespace

// The library's own answer is no, on a machine with no GPU. The double's memory is the host's, so MPI can take it.
extern "C" int MPIX_Query_cuda_support() { return claims.supports_cuda ? 1 : 0; }

extern "C" int MPI_Get_library_version(char* version, int* length) {
  if (claims.version == nullptr) return PMPI_Get_library_version(version, length);
  *length = std::snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING, "%s", claims.version);
  return MPI_SUCCESS;
}

extern "C" int MPI_Isend(const void* buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm communicator,
                         MPI_Request* request) {
  if (default_device().kind() == DeviceKind::cuda) memories_sent.insert(type_of_memory(buffer));
  return PMPI_Isend(buffer, count, type, to, tag, communicator, request);
}

TEST_CASE("ranks give one device's answers") {
  const Device all = world();
  const Acc<u32> keys = random_bits(elements + 3, 3);
  check_same(all, scanl(use(random_affines(elements)), Affine(3, 5), compose));
  check_same(all, argsort(keys % 100U));
  check_same(all, filter(keys, [](auto key) { return key % 5 == 0; }));
  check_same(all, gather(compute(keys), keys % static_cast<u32>(elements)));
  check_same(all, scatter(keys, keys % 60'000U, fill(60'000, 0U), std::plus{}));
  check_same(all, transpose(mixed(random_grid(301, 70), 11, boundary::wrap)));
  const Acc<double, Dims<2>> matrix = cast<double>(random_grid(150, 120));
  check_same(all, matmul(transpose(matrix), matrix));
  check_same(all, grad(cast<double>(keys % 9U), [](Acc<double> at) { return sum(times_tridiagonal(at) * at); }));
}

TEST_CASE("each rank sends just its halos and its totals", "[simulated]") {
  const Device all = world();
  const i64 neighbours = (own_rank != 0 ? 1 : 0) + (is_last() ? 0 : 1);
  const Buffer<i32, Dims<2>> cells = synchronize(launch(all, random_grid(1024, 32)));
  const Grid later = mixed(use(cells), 16, boundary::clamp);
  const Sent halos = sent_for(all, default_device(), later, mixed(random_grid(1024, 32), 16, boundary::clamp));
  CHECK(halos.bytes == neighbours * 16 * 32 * 4);
  CHECK(halos.messages == neighbours * 2);
  CHECK(static_cast<i64>(explain(all, later).exchanged_bytes) == halos.bytes);
  CHECK(Sent(all, [&] { run(all, sum(use(cells))); }).bytes == (rank_count - 1) * 8);
}

TEST_CASE("shards may be uneven or empty", "[simulated]") {
  const Device all = world();
  const i64 first_row = own_rank * (own_rank - 1) / 2, rows = rank_count * (rank_count - 1) / 2;
  std::vector<i32> own(static_cast<std::size_t>(2 * own_rank));
  std::iota(own.begin(), own.end(), static_cast<i32>(2 * first_row));
  const Buffer<i32, Dims<2>> joined = upload_shard(all, own, extents(own_rank, 2));
  CHECK(joined.extent(0) == rows);
  CHECK(download_shard(joined).to_vector() == own);
  const Grid whole = cast<i32>(reshape(iota(2 * rows), extents(rows, 2)));
  sent_for(all, default_device(), mixed(use(joined), 5, boundary::wrap), mixed(whole, 5, boundary::wrap));
  const Buffer<i32, Dims<2>> doubled = synchronize(launch(all, 2 * use(joined)));
  CHECK(download_shard(doubled).extent(0) == own_rank);
}

TEST_CASE("a fault on one rank is thrown on all", "[simulated]") {
  const Device all = world();
  check_all_throw<IndexError>(all, fmt::format("(on rank {})", rank_count - 1),
                              [&] { run(all, sum(gather(iota(10), iota(elements) / (elements - 1) * 10))); });
  check_all_throw<ArithmeticError>(all, "(on rank 0)", [&] { run(all, sort(100 / iota(elements))); });
}

TEST_CASE("a failed allocation on one rank is thrown on all, wherever it comes") {
  const Device all = world();
  const auto work = [&] { run(all, sum(sort(flatten(mixed(random_grid(512, 64), 9, boundary::wrap))))); };
  int failures = 0;
  for (std::size_t bytes = 0; bytes < (4U << 20); bytes = bytes * 3 / 2 + 8192) {
    const Cap cap(all, is_last() ? bytes : Limits<std::size_t>::max());
    const std::string message = message_of<OutOfMemory>(work);
    CHECK(is_the_same_everywhere(message));
    failures += message != "nothing was thrown" ? 1 : 0;
  }
  CHECK(failures > 3);
  work();
}

TEST_CASE("ranks that differ are told how") {
  const Device all = world();
  const std::string last = fmt::format("while rank {} ", rank_count - 1);
  check_all_throw<Error>(all, last + "gives the program the number 65537",
                         [&] { run(all, sum(iota(elements + (is_last() ? 1 : 0)))); });
  check_all_throw<Error>(all, "rank 0 gives input 1 extents [3] of i32",
                         [&] { run(all, sum(use(std::vector<i32>(is_last() ? 4 : 3)))); });
  check_all_throw<Error>(all, "upload_shard takes a rank's own rows", [&] { run(all, sum(use({own_rank}))); });
  check_all_throw<Error>(all, "operations", [&] { is_last() ? run(all, maximum(iota(9))) : run(all, sum(iota(9))); });
  check_all_throw<Error>(all, last + "uploads rows of extents [3]", [&] {
    static_cast<void>(upload_shard(all, std::vector<i32>(6), is_last() ? extents(2, 3) : extents(3, 2)));
  });
  const Buffer<i32> held = upload(all, {1, 2});
  check_all_throw<Error>(all, last + "downloads a buffer",
                         [&] { is_last() ? void(download(held)) : void(run(all, use(held) + 1)); });
  const Device other = world();
  check_all_throw<Error>(all, last + "uses mpi_device number", [&] { run(is_last() ? other : all, iota(3)); });
}

TEST_CASE("ranks that give different buffers, or host data that differs anywhere, are told so") {
  const Device all = world();
  const Buffer<i64> a = synchronize(launch(all, iota(elements))), b = synchronize(launch(all, -iota(elements)));
  const Buffer<i64>& chosen = is_last() ? b : a;
  check_all_throw<Error>(all, "gives input 1 the buffer that was result 1", [&] { run(all, sum(use(chosen))); });
  check_all_throw<Error>(all, "downloads the buffer that was result 1", [&] { static_cast<void>(download(chosen)); });
  const auto [c, d] = synchronize(launch(all, iota(5), -iota(5)));
  const Buffer<i64>& sibling = is_last() ? d : c;
  check_all_throw<Error>(all, "the buffer that was result 2", [&] { run(all, use(sibling) + 1); });
  const Buffer<i32> e = upload_shard(all, std::vector{1}), f = upload_shard(all, std::vector{2});
  check_all_throw<Error>(all, "the buffer that was", [&] { run(all, use(is_last() ? e : f) + 1); });
  CHECK(run(all, sum(use(a) + use(b))).value() == 0);

  for (const i64 position : {i64{0}, elements / 2 + 9, elements / 2 + 18, elements / 2 + 27, elements + 2}) {
    std::vector<u8> data(elements + 3);
    data[static_cast<std::size_t>(position)] = is_last() ? 1 : 0;
    check_all_throw<Error>(all, "host data", [&] { run(all, sum(use(data))); });
    check_all_throw<Error>(all, "host data", [&] { static_cast<void>(upload(all, data)); });
  }
}

TEST_CASE("ranks with unlike devices agree on a small array") {
  const Device all = mpi_device(MPI_COMM_WORLD, device(is_last() ? "simulator" : "reference"));
  const auto terms = generate(extents(100, 150), [](auto row, auto k) { return 1 / cast<float>((row + k) % 150 + 3); });
  const auto order = argsort(sum(terms, axis<1>));
  const std::vector<i64> wanted = run(device("reference"), order).to_vector();
  REQUIRE(run(device("simulator"), order).to_vector() != wanted);
  CHECK(run(all, order).to_vector() == wanted);
  const auto table = generate(extents(100, 400), [](auto row, auto) { return row; });
  CHECK(run(all, maximum(take(table, order, axis<0>), axis<1>)).to_vector() == wanted);
}

TEST_CASE("a device works over part of the ranks, and outlives its communicator") {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, own_rank % 2, 0, &half);
  const Device part = mpi_device(half);
  MPI_Comm_free(&half);
  check_same(part, cumsum(iota(elements + own_rank % 2)));
  CHECK_ERROR(DeviceError, "MPI_COMM_NULL", mpi_device(half));
}

TEST_CASE("communicators that are freed leave nothing behind", "[.host]") {
  for (int round = 0; round != (rank_count == 2 ? 2100 : 10); ++round) {  // MPICH has room for 2,048.
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    REQUIRE(mpi_device(copy).kind() == DeviceKind::cpu);
    MPI_Comm_free(&copy);
  }
}

TEST_CASE("ranks on one host share its cores", "[.host]") {
  CHECK(over_all_ranks(world().info().processors, MPI_SUM) <=
        std::max<i64>(rank_count, std::thread::hardware_concurrency()));
}

TEST_CASE("a failed compile on one rank is thrown on all", "[.compile]") {
  const Device all = world();
  // GCC fails if it cannot write this file.
  if (is_last()) ::setenv("DEPENDENCIES_OUTPUT", "/nonexistent/file", 1);  // NOLINT(concurrency-mt-unsafe)
  const std::string message = message_of<DeviceError>([&] { run(all, sum(iota(elements) % 7)); });
  ::unsetenv("DEPENDENCIES_OUTPUT");  // NOLINT(concurrency-mt-unsafe)
  CAPTURE(message);
  CHECK(message.ends_with(fmt::format("(on rank {})", rank_count - 1)));
  CHECK(is_the_same_everywhere(message));
  check_same(all, sum(iota(elements) % 7));
}

TEST_CASE("ranks on one host take its GPUs in turn", "[.gpus]") {
  const Device all = mpi_device(MPI_COMM_WORLD);
  CHECK(all.name().starts_with(fmt::format("mpi(cuda:{},", own_rank % 2)));
  check_same(all, cumsum(iota(elements)));
}

TEST_CASE("a GPU's memory goes to MPI only if that is known to take it", "[.gpus]") {
  const auto sent = [](Claims claimed, const char* setting) {
    claims = claimed;
    ::setenv("WEFT_MPI_CUDA_AWARE", setting, 1);  // NOLINT(concurrency-mt-unsafe)
    memories_sent.clear();
    check_same(world(), transpose(mixed(random_grid(301, 70), 11, boundary::wrap)));
    return memories_sent;
  };
  const std::set staged{pinned_memory}, direct{gpu_memory};
#ifdef OPEN_MPI
  CHECK(sent({"Open MPI v4.1.6, package: Debian OpenMPI", true}, "") == staged);
  CHECK(sent({"A vendor's own name for Open MPI 10.4", true}, "") == staged);
#endif
  CHECK(sent({"Open MPI v5.0.0, package: Debian OpenMPI", true}, "") == direct);
  CHECK(sent({"Open MPI v10.1.0", true}, "") == direct);
  CHECK(sent({"Open MPI v5.0.0", false}, "") == staged);
  CHECK(sent({"Open MPI v4.1.6", false}, "1") == direct);
  CHECK(sent({"Open MPI v5.0.0", true}, "0") == staged);
  CHECK(sent({}, "") == staged);
}

// The input alone is at least twice the cap, and each program has several arrays of that size in use at once.
TEST_CASE("data may be several times a rank's memory", "[.capped]") {
  REQUIRE(rank_count >= 16);
  const Device all = world();
  constexpr i64 own_bytes = 1 << 20, columns = 64;
  const auto cap_to = [&](i64 shards) { return Cap(all, static_cast<std::size_t>(shards * own_bytes)); };

  SECTION("a stencil") {
    const Cap cap = cap_to(4);
    constexpr i64 rows = own_bytes / 4 / columns;
    std::vector<i32> own(rows * columns);
    for (std::size_t k = 0; k != own.size(); ++k)
      own[k] = static_cast<i32>(own_rank * rows + static_cast<i64>(k) / columns);
    const auto descend = [](Grid now) { return stencil(now, boundary::wrap, [](auto s) { return s(1, 1); }); };
    const auto moved = download_shard(
        synchronize(launch(all, iterate(20, use(upload_shard(all, own, extents(rows, columns))), descend))));
    for (i32& cell : own) cell = static_cast<i32>((cell + 20) % (rows * rank_count));
    CHECK(first_difference(moved, own) == -1);
  }
  SECTION("a sort") {
    const Cap cap = cap_to(6);
    constexpr i64 count = own_bytes / 8;
    std::vector<i64> own(count);
    for (i64 k = 0; k != count; ++k) own[static_cast<std::size_t>(k)] = (count - 1 - k) * rank_count + own_rank;
    const Buffer<i64> sorted = synchronize(launch(all, sort(use(upload_shard(all, own)))));
    CHECK(run(all, all_of(use(sorted) == iota(count * rank_count))).value());
    CHECK(over_all_ranks(download_shard(sorted).size(), MPI_MAX) < count * 5 / 4);
  }
  SECTION("conjugate gradients") {
    const Cap cap = cap_to(8);
    const Buffer<double> b =
        upload_shard(all, random_values<double>(own_bytes / 8, 0, 9, static_cast<unsigned>(own_rank)));
    CHECK(run(all,
              maximum(abs(times_tridiagonal(conjugate_gradients(times_tridiagonal, Acc<double>(use(b)), 25)) - use(b))))
              .value() < 1e-8);
  }
}

TEST_CASE("a message may be longer than 2 GiB", "[.long]") {
  const Device all = world();
  constexpr i64 bytes = (i64{1} << 31) + 4096;
  std::vector<u8> own(own_rank == 0 ? bytes : 1, 1);
  own.back() = 2;
  const Buffer<u8> uneven = upload_shard(all, std::move(own));
  {
    const Array<u8> whole = download(uneven);
    CHECK(std::count(whole.begin(), whole.end(), 1) == bytes - 1);
  }
  const Buffer<u8> opposite = upload_shard(all, std::vector<u8>(own_rank == 0 ? 1 : bytes, 3));
  const Sent sent(all, [&] { CHECK(run(all, sum(use(uneven) * use(opposite))).value() == 3 * (bytes + 3)); });
  CHECK(over_all_ranks(sent.bytes, MPI_MAX) >= bytes - 1);
}

TEST_CASE("MPI is not called from a thread that its level forbids") {
  const Device all = world();
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  if (level >= MPI_THREAD_SERIALIZED) return;
  std::string message;
  std::thread([&] { message = message_of<DeviceError>([&] { run(all, sum(iota(elements))); }); }).join();
  CHECK(message.find("MPI_THREAD_SERIALIZED") != std::string::npos);
  check_same(all, sum(iota(elements)));
}

TEST_CASE("a rank that finalises early fails the others, and holds up no MPI_Comm_free", "[.leaves]") {
  const Device all = world();
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  static_cast<void>(mpi_device(copy));
  if (is_last()) return;
  MPI_Comm_free(&copy);
  for (int attempt = 0; attempt != 2; ++attempt)
    CHECK_ERROR(DeviceError, fmt::format("rank {} has called MPI_Finalize", rank_count - 1),
                run(all, sum(iota(elements))));
}

TEST_CASE("a rank dies", "[.dies]") {
  const Device all = world();
  if (is_last()) REQUIRE(std::raise(SIGKILL) == 0);
  FAIL("the job goes on: " << run(all, sum(iota(elements))).value());
}

int main(int argc, char** argv) {
  const auto refusal = [] { return message_of<DeviceError>([] { world(); }); };
  if (refusal() != "mpi_device was called before MPI_Init") return 1;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
  MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
  const int failures = Catch::Session().run(argc, argv);
  MPI_Finalize();
  return failures == 0 && refusal() == "mpi_device was called after MPI_Finalize" ? 0 : 1;
}
