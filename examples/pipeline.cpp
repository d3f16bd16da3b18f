// Streams a long signal through the device in chunks. Each chunk is a task on a pooled stream, so on a GPU one chunk's
// upload overlaps with another's kernel, and only as many chunks as there are streams hold memory at once.
#include <fmt/format.h>

#include <exception>
#include <span>
#include <vector>
#include <weft/weft.hpp>

namespace {

weft::Task<> add_energy(weft::StreamPool pool, std::span<const int> chunk, std::int64_t& energy) {
  const weft::Stream stream = co_await pool.acquire();
  const auto samples = weft::cast<std::int64_t>(weft::use(weft::upload(stream, chunk)));
  const auto total = co_await weft::launch(stream, weft::sum(samples * samples));
  energy += weft::download(total).value();
}

}  // namespace

int main() try {
  constexpr std::size_t chunks = 16;
  constexpr std::size_t chunk_size = 1 << 18;
  std::vector<int> signal(chunks * chunk_size);
  std::int64_t wanted = 0;
  for (std::size_t k = 0; k != signal.size(); ++k) {
    signal[k] = static_cast<int>(k % 201) - 100;
    wanted += signal[k] * signal[k];
  }

  const weft::Device device = weft::default_device();
  const weft::StreamPool pool(device, 3);
  weft::Scheduler scheduler;
  std::int64_t energy = 0;
  for (std::size_t k = 0; k != chunks; ++k)
    scheduler.spawn(add_energy(pool, std::span(signal).subspan(k * chunk_size, chunk_size), energy));
  scheduler.run();

  fmt::print("energy {} on {}, holding at most {} of {} MiB\n", energy, device.name(),
             device.statistics().peak_bytes_in_use >> 20, signal.size() * sizeof(int) >> 20);
  return energy == wanted ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
