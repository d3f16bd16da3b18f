// Times the workloads on the default device beside their peers, checks every result, and prints a table and JSON.
#include <fmt/format.h>
#include <fmt/os.h>
#include <getopt.h>

#include <filesystem>
#include <map>
#include <optional>
#include <weft/weft.hpp>

#include "timing.hpp"

namespace {

constexpr const char* usage =
    "usage: weft_bench [--size LOG2]... [--sweep] [--json FILE] [WORKLOAD]...\n"
    "  LOG2 is from 10 to 30; --sweep takes every other one that fits in memory";

std::vector<Contestant> peers_for(const Workload& workload) {
  const weft::DeviceKind kind = weft::default_device().kind();
  if (kind == weft::DeviceKind::cpu) return {by_standard_algorithms(workload), by_openmp(workload)};
#ifdef WEFT_GPU_PEERS
  if (kind == weft::DeviceKind::cuda) return gpu_peers(workload, {GpuPeer::by_hand, GpuPeer::thrust, GpuPeer::cub});
#endif
  return {};
}

class Suite {
 public:
  /// An empty `json_path` asks for no file.
  explicit Suite(std::string json_path) : json_path_(std::move(json_path)) {}

  void run_size(int log2, const std::vector<std::string>& names) {
    fmt::print("\n2^{} elements on {} ({}); milliseconds, as medians with quartiles; * marks an inexact result\n", log2,
               device_.name(), device_.info().model);
    ratios_.clear();
    std::vector<std::string> order{"copy"};
    std::ranges::remove_copy(names, std::back_inserter(order), "copy");
    for (std::size_t k = 0; k != order.size(); ++k) run_workload(order[k], log2, k, order.size());
    for (const auto& [peer, logs] : ratios_)
      fmt::print("geometric mean over {} rows: {:.2f} times as fast as {}\n", logs.second,
                 std::exp(logs.first / logs.second), peer);
  }

  bool right = true;

 private:
  /// The file is replaced whole after each workload, so a run that is cut short leaves all that it has measured.
  void write_json() const {
    if (json_path_.empty()) return;
    const std::string draft = json_path_ + ".draft";
    fmt::output_file(draft).print("{{\"device\": \"{}\", \"rows\": [\n{}\n]}}\n", device_.name(),
                                  fmt::join(rows_, ",\n"));
    std::filesystem::rename(draft, json_path_);
  }

  void run_workload(const std::string& name, int log2, std::size_t done, std::size_t total) {
    std::optional<Progress> progress(std::in_place, "timing " + name, done, total);
    const Workload workload = make_workload(name, log2);
    const std::vector<float> expected = expected_result(workload);
    std::vector<Contestant> contestants = peers_for(workload);
    contestants.insert(contestants.begin(), by_weft(workload));
    const std::vector<Timing> timings = measure(contestants);

    double best_peer = NAN;
    std::string line = fmt::format("{:<19}", name);
    for (std::size_t k = 0; k != contestants.size(); ++k) {
      const auto& [median, low, high] = timings[k];
      const bool exact = is_right(contestants[k], expected, workload.tolerance);
      line += fmt::format(" {:<37}", fmt::format("{} {:.4g}{} ({:.4g}-{:.4g})", contestants[k].name, median * 1e3,
                                                 exact ? "" : "*", low * 1e3, high * 1e3));
      rows_.push_back(fmt::format(
          R"({{"workload": "{}", "log2": {}, "rows": {}, "columns": {}, "by": "{}", "bytes": {}, "seconds": {}, "low": {}, "high": {}, "right": {}}})",
          name, log2, workload.rows, workload.columns, contestants[k].name, workload.bytes, median, low, high, exact));
      right = right && (exact || k != 0);
      if (k == 0) continue;
      best_peer = std::fmin(best_peer, median);
      if (workload.kind == Kind::copy) continue;
      ratios_[contestants[k].name].first += std::log(median / timings[0].median);
      ++ratios_[contestants[k].name].second;
    }
    if (workload.kind == Kind::copy) bandwidth_ = workload.bytes / std::fmin(best_peer, timings[0].median);
    progress.reset();
    fmt::print("{} {:6.2f} x floor {:5.2f} x peer\n", line, timings[0].median * bandwidth_ / workload.bytes,
               timings[0].median / best_peer);
    static_cast<void>(std::fflush(stdout));
    write_json();
    contestants.clear();
    device_.trim();
  }

  std::string json_path_;
  weft::Device device_ = weft::default_device();
  double bandwidth_ = 0;                                  // of the fastest copy
  std::map<std::string, std::pair<double, int>> ratios_;  // by peer: the sum of their logarithms, and their number
  std::vector<std::string> rows_;
};

}  // namespace

int main(int argc, char** argv) try {
  const weft::DeviceInfo info = weft::default_device().info();
  constexpr std::array options{option{"size", required_argument, nullptr, 'n'},
                               option{"sweep", no_argument, nullptr, 's'},
                               option{"json", required_argument, nullptr, 'j'}, option{}};
  constexpr std::size_t bytes_per_element = 72;  // that all the contestants hold at most
  std::vector<int> sizes;
  std::string json;
  for (int letter = 0; (letter = ::getopt_long(argc, argv, "", options.data(), nullptr)) != -1;) {
    if (letter == 'j') json = optarg;
    if (letter == 'n') sizes.push_back(std::atoi(optarg));
    if (letter == '?' || (letter == 'n' && (sizes.back() < 10 || sizes.back() > 30))) throw std::runtime_error(usage);
    for (int log2 = 10; letter == 's' && log2 <= 30 && bytes_per_element << log2 <= info.memory_bytes; log2 += 2)
      sizes.push_back(log2);
  }
  if (sizes.empty()) sizes = {default_size(info.kind)};
  const std::vector<std::string> names =
      optind == argc ? workload_names() : std::vector<std::string>(argv + optind, argv + argc);

  Suite suite(json);
  for (const int log2 : sizes) suite.run_size(log2, names);
  if (!suite.right) throw std::runtime_error("weft gave a wrong result");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
