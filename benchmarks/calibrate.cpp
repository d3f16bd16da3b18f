// Measures the properties of a GPU that the schedules and the model rest on: the speed of a copy, the latency of L2,
// the rate of atomics on one address, and what the driver takes for a launch, a graph's node, a round trip and
// transfers. Usage: weft_calibrate [LOG2_ELEMENTS]
#include <fmt/format.h>

#include <weft/weft.hpp>

#include "programs/h100.hpp"
#include "timing.hpp"
#include "weft/backends/cuda/context.hpp"
#include "weft/backends/cuda/nvrtc.hpp"

namespace {

using namespace weft;
namespace cuda = weft::detail::cuda;
using Index = std::int64_t;

constexpr int threads = 256;

using Figure = std::function<double(double seconds)>;

/// Prints the median and the quartiles of `figure` of the seconds that each round of a batch takes.
void report_batches(const char* what, const char* unit, const std::function<void(int)>& run_batch,
                    const Figure& figure) {
  const auto [median, low, high] = measure({{what, run_batch, {}}})[0];
  const std::array quartiles{figure(low), figure(high)};
  fmt::print("{:<32} {:9.4g} {} ({:.4g} to {:.4g})\n", what, figure(median), unit, std::ranges::min(quartiles),
             std::ranges::max(quartiles));
  static_cast<void>(std::fflush(stdout));
}

template <std::invocable F>
void report(const char* what, const char* unit, F launch_once, const Figure& figure) {
  const auto run_batch = [&](int count) {
    while (--count != 0) discard(launch_once());
    release(synchronize(launch_once()));
  };
  report_batches(what, unit, run_batch, figure);
}

/// One thread follows a short ring of pointers, each in a cache line of its own, with loads that bypass L1. Every other
/// block streams through `load` until that thread is done, or for `most_rounds`.
auto pointer_chase() {
  return kernel("pointer_chase", [](Exp<Index> hops, Exp<Index> most_rounds, In<float> load, Out<int> ring) {
    const auto done = ring.size() - 1;
    const auto chase = [&] {
      Var<int> at = 0;
      for_range(0, hops, [&](auto) { at = atomic_read(ring.unchecked()(at.get())); });
      atomic_write(ring(done), at + 1);
    };
    const auto stream = [&] {
      Var<float> total = 0.F;
      const auto stride = cast<Index>(grid_dim_x() - 1) * threads;
      for_range(0, most_rounds, [&](auto) {
        break_if(atomic_read(ring(done)) != 0);
        for_range(global_idx_x() - threads, load.size(), stride, [&](auto i) { total += load.unchecked()(i); });
      });
      // The elements are all zero, so this only keeps the loads alive.
      if_then(total != 0, [&] { atomic_write(ring(done), -1); });
    };
    if_then(
        block_idx_x() == 0, [&] { if_then(thread_idx_x() == 0, chase); }, stream);
  });
}

void calibrate(int log2) {
  const Device gpu = default_device();
  const Index size = Index{1} << log2;
  const Buffer<float> zeros = synchronize(launch(fill(size, 0.F)));
  report(
      "copy", "GB/s", [&] { return launch(use(zeros)); },
      [&](double seconds) { return 8 * static_cast<double>(size) / seconds / 1e9; });

  constexpr int lines = 64, line_words = 32;
  const Index hops = std::max<Index>(size >> 10, lines), most_rounds = std::max<Index>(size >> 16, 1);
  const auto word = cast<int>(iota(lines * line_words + 1));
  const Acc<int> ring = cond(word < lines * line_words, (word + line_words) % (lines * line_words), 0);
  const auto chase = pointer_chase();
  const int resident_blocks = 4 * gpu.info().processors;
  for (const int blocks : {1, resident_blocks}) {
    report(
        blocks == 1 ? "latency of L2, idle" : "latency of L2, under load", "ns",
        [&] { return launch(gpu, Launch1D(blocks * threads, threads), chase, hops, most_rounds, zeros, ring); },
        [&](double seconds) { return seconds / static_cast<double>(hops) * 1e9; });
  }

  // Only one lane of each warp adds, since the compiler would merge the additions of several.
  const auto add =
      kernel("add_to_one", [](Out<int> counter) { if_then(lane_idx() == 0, [&] { atomic_add(counter(0), 1); }); });
  report(
      "atomics on one address", "million a second",
      [&] { return launch(gpu, Launch1D(size, threads), add, fill(1, 0)); },
      [&](double seconds) { return static_cast<double>(size) / 32 / seconds / 1e6; });
}

double microseconds(double seconds) { return 1e6 * seconds; }

/// The driver's own costs, with nothing of weft's between the calls.
class DriverCosts {
 public:
  explicit DriverCosts(const DeviceInfo& info)
      : context_(std::make_shared<const cuda::Context>(std::stoi(info.name.substr(info.name.find(':') + 1)))),
        driver_(context_->driver),
        stream_(create(context_, driver_.cuStreamCreate, driver_.cuStreamDestroy_v2, cuda::stream_non_blocking)) {
    const cuda::Nvrtc nvrtc = cuda::Nvrtc::find(driver_.version, info.compute_capability);
    const std::string binary =
        nvrtc.compile("extern \"C\" __global__ void nothing() {}", nvrtc.architecture_for(info.compute_capability), {});
    module_ = create(context_, driver_.cuModuleLoadData, driver_.cuModuleUnload, binary.c_str());
    context_->invoke(driver_.cuModuleGetFunction, &function_, module_.get(), "nothing");
    call(driver_.cuCtxPushCurrent_v2, context_->native());
  }
  DriverCosts(const DriverCosts&) = delete;
  DriverCosts& operator=(const DriverCosts&) = delete;
  ~DriverCosts() {
    void* popped = nullptr;
    driver_.cuCtxPopCurrent_v2.call(&popped);
  }

  void report_launches() const {
    report_queued(
        "a launch", "us", [&] { launch_nothing(); }, microseconds);
    constexpr int nodes = 128;
    const cuda::Handle graph = create(context_, driver_.cuGraphCreate, driver_.cuGraphDestroy, 0);
    const cuda::KernelNode node{function_, {1, 1, 1}, {32, 1, 1}, 0, nullptr};
    void* last = nullptr;
    for (int k = 0; k != nodes; ++k) {
      void* const before = last;
      call(driver_.cuGraphAddKernelNode_v2, &last, graph.get(), k == 0 ? nullptr : &before,
           std::size_t{k == 0 ? 0U : 1U}, &node);
    }
    const cuda::Handle chain =
        create(context_, driver_.cuGraphInstantiateWithFlags, driver_.cuGraphExecDestroy, graph.get(), 0);
    report_queued(
        "a node of a graph", "us", [&] { call(driver_.cuGraphLaunch, chain.get(), stream_.get()); },
        [](double seconds) { return microseconds(seconds) / nodes; });
  }

  void report_transfers(std::size_t bytes, const Figure& rate) const {
    unsigned long long address = 0;
    call(driver_.cuMemAlloc_v2, &address, bytes);
    const cuda::Handle pinned = create(context_, driver_.cuMemAllocHost_v2, driver_.cuMemFreeHost, bytes);
    std::vector<std::byte> pageable(bytes);
    const auto read = [&](void* to, std::size_t count) {
      call(driver_.cuMemcpyDtoHAsync_v2, to, address, count, stream_.get());
    };
    const auto round_trip = [&](void* to) {
      launch_nothing();
      read(to, sizeof(int));
      call(driver_.cuStreamSynchronize, stream_.get());
    };
    report_queued(
        "a launch and a round trip", "us", [&] { round_trip(pinned.get()); }, microseconds);
    report_queued(
        "the same, to pageable memory", "us", [&] { round_trip(pageable.data()); }, microseconds);
    report_queued(
        "to the host, pinned", "GB/s", [&] { read(pinned.get(), bytes); }, rate);
    report_queued(
        "to the host, pageable", "GB/s", [&] { read(pageable.data(), bytes); }, rate);
    report_queued(
        "from the host, pinned", "GB/s",
        [&] { call(driver_.cuMemcpyHtoDAsync_v2, address, pinned.get(), bytes, stream_.get()); }, rate);
    call(driver_.cuMemFree_v2, address);
  }

 private:
  template <class... Parameters>
  void call(const cuda::Entry<Parameters...>& entry, std::type_identity_t<Parameters>... arguments) const {
    if (const int status = entry.call(arguments...); status != 0)
      throw driver_.error(entry.name, status, context_->name);
  }

  void launch_nothing() const {
    call(driver_.cuLaunchKernel, function_, 1, 1, 1, 32, 1, 1, 0, stream_.get(), nullptr, nullptr);
  }

  void report_queued(const char* what, const char* unit, const std::function<void()>& queue,
                     const Figure& figure) const {
    const auto run_batch = [&](int count) {
      while (count-- != 0) queue();
      call(driver_.cuStreamSynchronize, stream_.get());
    };
    report_batches(what, unit, run_batch, figure);
  }

  std::shared_ptr<const cuda::Context> context_;
  const cuda::Driver& driver_;
  cuda::Handle stream_, module_;
  void* function_ = nullptr;
};

void calibrate_host_link(int log2) {
  const Device gpu = default_device();
  // Larger transfers are no faster, and would take much of the step's time.
  const std::vector<float> values(std::size_t{1} << std::min(log2, 24));
  const std::size_t bytes = values.size() * sizeof(float);
  const auto rate = [&](double seconds) { return static_cast<double>(bytes) / seconds / 1e9; };
  const Buffer<float> buffer = upload(gpu, values);
  default_stream(gpu).synchronize();
  if (gpu.kind() == DeviceKind::cuda) {
    const DriverCosts driver(gpu.info());
    driver.report_launches();
    driver.report_transfers(bytes, rate);
  } else {
    fmt::print("the driver's costs are skipped, since the device is not a GPU\n");
  }
  const auto report_call = [&](const char* what, const char* unit, const std::function<void()>& once,
                               const Figure& figure) {
    const auto run_batch = [&](int count) {
      while (count-- != 0) once();
      default_stream(gpu).synchronize();
    };
    report_batches(what, unit, run_batch, figure);
  };
  report_call(
      "weft's run of a scalar", "us", [&] { static_cast<void>(run(slice(use(buffer), 0) + 1)); }, microseconds);
  report_call(
      "weft's download", "GB/s", [&] { static_cast<void>(download(buffer)); }, rate);
  report_call(
      "weft's upload", "GB/s", [&] { release(upload(gpu, values)); }, rate);
  fmt::print(
      "The model assumes {} GB/s for a copy, {} us for a launch, {} us for a node, and {} us more for a round trip.\n",
      whole::h100::bytes_a_microsecond / 1e3, whole::h100::launch_microseconds, whole::h100::node_microseconds,
      whole::h100::round_trip_microseconds);
}

}  // namespace

int main(int argc, char** argv) try {
  const DeviceInfo info = default_device().info();
  const int log2 = argc > 1 ? std::atoi(argv[1]) : default_size(info.kind);
  if (log2 < 10 || log2 > 30) throw std::runtime_error("usage: weft_calibrate [LOG2_ELEMENTS], from 10 to 30");
  fmt::print("{} ({}), at 2^{} elements; medians, with quartiles\n", info.name, info.model, log2);
  calibrate(log2);
  calibrate_host_link(log2);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
