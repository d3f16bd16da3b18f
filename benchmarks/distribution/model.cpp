// A model of weak scaling on GPUs. One rank in the middle of a job of each size really runs here, over a transport that
// only counts. What it would send, and the host's time for sharding, are then priced with the assumptions below.
#include <cmath>

#include "distribution/solvers.hpp"
#include "timing.hpp"
#include "weft/distribution/transport/transport.hpp"

namespace {

using namespace weft;
namespace distribution = detail::distribution;

constexpr double memory_bytes_per_second = 2.5e12;  // about what a kernel gets of an H100's memory
constexpr double network_bytes_per_second = 40e9;   // about what one 400 Gb/s port for each GPU delivers
constexpr double latency_seconds = 5e-6;  // of a message, of each level of a collective's tree, and of a launch

/// The rank that runs here has rows that are so many times shorter than those of the model. Its kernels' and its
/// messages' bytes are scaled back up, and the host's own time then has little copying in it.
constexpr std::int64_t columns = 16'384, narrowing = 64;

/// What a rank's steps would wait for.
struct Waits {
  double collectives = 0, messages = 0, bytes = 0;
};

/// Every other rank is taken to say just what this one does.
class CountingTransport final : public distribution::Transport {
 public:
  CountingTransport(std::size_t size, Waits& waits) : waits_(waits) {
    name = "model";
    ranks = size;
    members.push_back(distribution::make_member(size / 2, device("cpu").weft_state()));
  }

  [[nodiscard]] detail::WorkLock& mutex() override { return mutex_; }
  void agree(const distribution::Intent& /*intent*/) override { ++waits_.collectives; }
  std::exception_ptr share(std::exception_ptr error) override { return error; }

  void all_gather(std::byte* bytes, const distribution::Counts& offsets) override {
    const std::size_t own = members.front().rank;
    for (std::size_t rank = 0; rank != ranks; ++rank) {
      if (rank != own)
        std::copy_n(bytes + offsets[own], std::min(offsets[own + 1] - offsets[own], offsets[rank + 1] - offsets[rank]),
                    bytes + offsets[rank]);
    }
    waits_.collectives += 2;
    waits_.bytes += static_cast<double>(offsets.back());
  }

  detail::SmallVector<distribution::Counts> all_to_all(const detail::SmallVector<distribution::Counts>& sent) override {
    waits_.collectives += 2;
    return sent;
  }

  std::unique_ptr<distribution::Transfer> start(detail::SmallVector<distribution::Message> messages) override {
    ++waits_.collectives;
    const auto& [own, place] = members.front();
    for (const distribution::Message& message : messages) {
      if (message.to == own) place.stream->zero(message.target, message.bytes);
      waits_.messages += message.from == own ? 1 : 0;
      waits_.bytes += message.from == own ? static_cast<double>(message.bytes * narrowing) : 0;
    }
    struct Finished final : distribution::Transfer {
      void finish() override {}
    };
    return std::make_unique<Finished>();
  }

 private:
  Waits& waits_;
  detail::WorkLock mutex_;
};

/// Gives a program of some rounds on a device of so many ranks, with shards of `rows` rows.
using Workload = std::function<std::function<void()>(const Device&, std::int64_t all_rows)>;

template <class T, class F>
Workload workload(F f) {
  return [=](const Device& on, std::int64_t all_rows) -> std::function<void()> {
    const auto held = std::make_shared<Buffer<T, Dims<2>>>(
        synchronize(launch(on, random_uniform<T>(extents(all_rows, columns / narrowing), 1))));
    return [=] { release(synchronize(launch(on, f(use(*held))))); };
  };
}

void model(const char* title, std::int64_t rows, const Workload& make) {
  fmt::print(
      "\n{}\n\n| GPUs | Bytes | Messages | Collectives | Host, ms | Modelled, ms | Efficiency "
      "|\n|--:|--:|--:|--:|--:|--:|--:|\n",
      title);
  double alone = 0;
  for (const std::int64_t gpus : {1, 8, 64, 512, 4096}) {
    Waits waits;
    const Device on(distribution::make_distributed_device(
        std::make_unique<CountingTransport>(static_cast<std::size_t>(gpus), waits)));
    const std::function<void()> work = make(on, gpus * rows);
    for (int warm_up = 0; warm_up != 2; ++warm_up) work();
    waits = {};
    const Profiler profiler(on);
    double host = seconds_of(work);
    double seconds = 0;
    for (const KernelTime& kernel : profiler.kernels()) {
      host -= kernel.seconds;
      seconds += static_cast<double>(kernel.bytes * narrowing) / memory_bytes_per_second +
                 static_cast<double>(kernel.launches) * latency_seconds;
    }
    if (gpus == 1) alone = seconds;
    seconds += host + waits.bytes / network_bytes_per_second +
               (waits.messages + waits.collectives * std::log2(static_cast<double>(gpus))) * latency_seconds;
    fmt::print("| {} | {} | {} | {} | {:.1f} | {:.1f} | {:.0f}% |\n", gpus, waits.bytes, waits.messages,
               waits.collectives, 1e3 * host, 1e3 * seconds, 100 * alone / seconds);
    static_cast<void>(std::fflush(stdout));
  }
}

}  // namespace

int main() try {
  model("320 rounds of heat, with 32,768 x 16,384 floats on each GPU", 32'768,
        workload<float>([](const Plate& plate) { return heat(plate, 320); }));
  model("50 rounds of conjugate gradients, with 16,384 x 16,384 doubles on each GPU", 16'384,
        workload<double>([](const Field& load) { return poisson(load, 50); }));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
