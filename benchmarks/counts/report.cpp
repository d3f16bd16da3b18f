#include "counts/report.hpp"

#include <fmt/format.h>
#include <fmt/os.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>
#include <utility>

namespace {

using machine_code::Counts, machine_code::LaunchCounts;

/// The figures of an H100 that the bounds assume. All but the first three are those of one multiprocessor.
namespace h100 {
constexpr double bytes_per_second = 3.0e12, cycles_per_second = 1.7e9, multiprocessors = 132;
constexpr double issues_per_cycle = 4, integer_issues_per_cycle = 2, l1_passes_per_cycle = 1;
constexpr std::size_t max_blocks = 32, max_warps = 64, shared_bytes = 228 << 10;
constexpr std::size_t partitions = 4, registers_per_partition = 16384, register_granule = 256;
}  // namespace h100

constexpr std::size_t warp_size = 32, sector_bytes = 32;

std::size_t resident_warps(const LaunchCounts& launch) {
  using namespace h100;
  const std::size_t warps = (launch.threads + warp_size - 1) / warp_size;
  const std::size_t granules = (launch.registers * warp_size + register_granule - 1) / register_granule;
  const std::size_t by_registers = partitions * (registers_per_partition / (granules * register_granule));
  return warps * std::min({max_blocks, max_warps / warps, by_registers / warps, shared_bytes / launch.shared_bytes});
}

struct Column {
  enum class Worse { never, higher, lower };

  std::string_view title;
  Worse worse;
  std::size_t width = title.size();
};

using enum Column::Worse;
constexpr std::array<Column, 14> columns{{{"Workload", never, 25},
                                          {"By", never, 4},
                                          {"Result", never},
                                          {"Registers", higher},
                                          {"Warps", lower},
                                          {"Instructions", higher},
                                          {"Sectors", higher},
                                          {"Issue", higher},
                                          {"Integer", higher},
                                          {"L1", higher, 5},
                                          {"Atomics", higher},
                                          {"Local", higher},
                                          {"Stalls", higher},
                                          {"Split", higher}}};

constexpr std::string_view version_prefix = "Recorded by `./dev counts --record`, with NVRTC ";

bool is_same_line(const Row& a, const Row& b) { return a[0] == b[0] && a[1] == b[1]; }

}  // namespace

Row row_for(const Job& job, const Measurement& measurement) {
  const auto total = [&](std::uint64_t Counts::*count) {
    double sum = 0;
    for (const LaunchCounts& launch : measurement.launches) sum += static_cast<double>(launch.counts.*count);
    return sum;
  };
  const auto over_floor = [&](double bytes) { return job.bytes != 0 ? fmt::format("{:.2f}", bytes / job.bytes) : ""; };
  // A floor is the time in which memory moves the job's bytes, so a bound is the bytes that it could have moved
  // instead.
  const auto bound = [&](std::uint64_t Counts::*count, double per_cycle) {
    return over_floor(total(count) / per_cycle * h100::bytes_per_second / h100::multiprocessors /
                      h100::cycles_per_second);
  };
  if (measurement.launches.empty()) throw std::runtime_error(measurement.workload + " launched no kernel");
  const LaunchCounts busiest =
      std::ranges::max(measurement.launches, {}, [](const LaunchCounts& launch) { return launch.counts.issued; });
  return {fmt::format("`{}`", measurement.workload),
          measurement.by,
          measurement.is_right ? "right" : "WRONG",
          fmt::to_string(busiest.registers),
          fmt::to_string(resident_warps(busiest)),
          fmt::format("{:.1f}", warp_size * total(&Counts::issued) / job.elements),
          over_floor(sector_bytes * total(&Counts::sectors)),
          bound(&Counts::issued, h100::issues_per_cycle),
          bound(&Counts::integer_pipe, h100::integer_issues_per_cycle),
          bound(&Counts::l1_passes, h100::l1_passes_per_cycle),
          fmt::format("{:.3f}", total(&Counts::global_atomics) / job.elements),
          fmt::format("{:.0f}", total(&Counts::local_accesses)),
          fmt::format("{:.0f}", total(&Counts::broken_convergences)),
          measurement.split_vectors ? fmt::to_string(*measurement.split_vectors) : ""};
}

std::string format_row(const Row& row) {
  std::string line = "|";
  for (std::size_t k = 0; k != columns.size(); ++k)
    line += fmt::format(fmt::runtime(columns[k].worse == never ? " {:<{}} |" : " {:>{}} |"), row[k], columns[k].width);
  return line + "\n";
}

std::string format_header() {
  Row titles, rules;
  for (const Column& column : columns) {
    titles.emplace_back(column.title);
    rules.push_back(std::string(column.width - 1, '-') + (column.worse == never ? '-' : ':'));
  }
  return format_row(titles) + format_row(rules);
}

Record::Record(std::string path) : path_(std::move(path)) {
  std::ifstream file(path_);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(version_prefix))
      nvrtc_version_ = line.substr(version_prefix.size(), line.rfind('.') - version_prefix.size());
    if (!line.starts_with("| `")) continue;
    std::istringstream cells(line.substr(1));
    Row& row = rows_.emplace_back(columns.size());
    for (std::string& cell : row) {
      if (!std::getline(cells, cell, '|')) throw std::runtime_error(fmt::format("{} has a short row: {}", path_, line));
      std::erase(cell, ' ');
    }
  }
}

std::vector<std::string> Record::regressions(const Row& row) const {
  const auto recorded = std::ranges::find_if(rows_, [&](const Row& one) { return is_same_line(one, row); });
  if (recorded == rows_.end()) return {fmt::format("{} has no recorded figures", row[0])};
  std::vector<std::string> found;
  for (std::size_t k = 0; k != columns.size(); ++k) {
    const double growth = std::atof(row[k].c_str()) - std::atof((*recorded)[k].c_str());
    if ((columns[k].worse == higher && growth > 0) || (columns[k].worse == lower && growth < 0))
      found.push_back(
          fmt::format("{}: {} is {}, but {} is recorded", row[0], columns[k].title, row[k], (*recorded)[k]));
  }
  return found;
}

void Record::update(const std::vector<Row>& rows, const std::string& nvrtc_version) {
  if (std::exchange(nvrtc_version_, nvrtc_version) != nvrtc_version) rows_.clear();
  for (const Row& row : rows) {
    const auto recorded = std::ranges::find_if(rows_, [&](const Row& one) { return is_same_line(one, row); });
    (recorded != rows_.end() ? *recorded : rows_.emplace_back()) = row;
  }
  auto file = fmt::output_file(path_);
  file.print("# Counts of machine code\n\n{}{}.\n", version_prefix, nvrtc_version_);
  file.print("These are counts for sm_90, not timings. [Machine code](machine-code.md) explains the columns.\n\n");
  file.print("{}", format_header());
  for (const Row& row : rows_) file.print("{}", format_row(row));
}
