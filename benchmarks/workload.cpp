#include "workload.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <stdexcept>

namespace {

struct Row {
  const char* name;
  Kind kind;
  int inputs;
  double bytes;  // an element
  double tolerance;
  std::int64_t parameter = 0;  // the length of a row or a segment, or the number of different keys
};

constexpr double exact = 0, rounded = 1e-4;
constexpr std::array table{
    Row{"copy", Kind::copy, 1, 8, exact},
    Row{"saxpy", Kind::saxpy, 2, 12, rounded},
    Row{"black_scholes", Kind::black_scholes, 3, 20, rounded},
    Row{"dot", Kind::dot, 2, 8, rounded},
    Row{"stats", Kind::stats, 1, 4, rounded},
    Row{"row_sums", Kind::row_sums, 1, 4.25, rounded, short_row},
    Row{"column_sums", Kind::column_sums, 1, 4, rounded},
    Row{"softmax", Kind::softmax, 1, 8, rounded, 4096},
    Row{"scan", Kind::scan, 1, 8, rounded},
    Row{"map_scan_map", Kind::map_scan_map, 1, 8, rounded},
    Row{"filter", Kind::filter, 1, 6, exact},
    Row{"histogram", Kind::histogram, 0, 4, exact, bins},
    Row{"histogram_one_key", Kind::histogram, 0, 4, exact, 1},
    Row{"segments_4", Kind::segment_sums, 1, 4, rounded, 4},
    Row{"segments_64", Kind::segment_sums, 1, 4, rounded, 64},
    Row{"segments_4096", Kind::segment_sums, 1, 4, rounded, 4096},
    Row{"segments_2^24", Kind::segment_sums, 1, 4, rounded, 1 << 24},
    Row{"segments_power_law", Kind::segment_sums, 1, 4, rounded},
    Row{"transpose", Kind::transpose, 1, 8, exact},
    Row{"heat", Kind::heat, 1, 8, rounded},
    Row{"heat_64_steps", Kind::heat_steps, 1, 8 * steps, rounded},
    Row{"nbody", Kind::nbody, 4, 28, 1e-3},
    Row{"sort", Kind::sort, 1, 8, exact},
};

const Row& row_named(const std::string& name) {
  const auto* const row = std::find_if(table.begin(), table.end(), [&](const Row& one) { return one.name == name; });
  if (row == table.end()) throw std::runtime_error("there is no workload \"" + name + "\"");
  return *row;
}

std::int64_t columns_of(const Row& row, int log2) {
  const std::int64_t size = std::int64_t{1} << log2;
  switch (row.kind) {
    case Kind::row_sums:
    case Kind::softmax: return std::min(size, row.parameter);
    case Kind::column_sums:
    case Kind::transpose:
    case Kind::heat:
    case Kind::heat_steps: return size >> log2 / 2;
    case Kind::black_scholes: return std::min<std::int64_t>(size, 1 << 26);
    case Kind::nbody: return std::int64_t{1} << std::min(log2 / 2 + 1, 15);
    default: return size;
  }
}

/// With no `length`, a segment is longer than k with probability 1 / k.
std::vector<int> segment_starts(std::int64_t size, std::int64_t length, std::minstd_rand& random) {
  std::vector<int> starts{0};
  while (starts.back() != size) {
    const auto drawn = static_cast<std::int64_t>(std::minstd_rand::max() / random());
    starts.push_back(static_cast<int>(std::min(size, starts.back() + (length != 0 ? length : drawn))));
  }
  return starts;
}

}  // namespace

std::vector<std::string> workload_names() {
  std::vector<std::string> names(table.size());
  std::transform(table.begin(), table.end(), names.begin(), [](const Row& row) { return row.name; });
  return names;
}

Workload make_workload(const std::string& name, int log2_elements) {
  const Row& row = row_named(name);
  const std::int64_t columns = columns_of(row, log2_elements);
  const bool smaller = row.kind == Kind::black_scholes || row.kind == Kind::nbody;
  return make_workload(name, smaller ? 1 : (std::int64_t{1} << log2_elements) / columns, columns);
}

Workload make_workload(const std::string& name, std::int64_t rows, std::int64_t columns) {
  const Row& row = row_named(name);
  const auto size = static_cast<std::size_t>(rows * columns);
  Workload workload{name, row.kind, rows, columns, row.bytes * static_cast<double>(size), row.tolerance, {}, {}};

  std::minstd_rand random(1);
  const float least = row.kind == Kind::black_scholes ? 1 : 0;
  for (int k = 0; k != row.inputs; ++k) {
    for (float& value : workload.inputs.emplace_back(size))
      value = least + static_cast<float>(random() >> 7) * 0x1p-24F;
  }
  if (row.kind == Kind::histogram) {
    workload.integers.resize(size);
    for (int& key : workload.integers) key = static_cast<int>(random() >> 7) & static_cast<int>(row.parameter - 1);
  }
  if (row.kind == Kind::segment_sums) {
    workload.integers = segment_starts(workload.size(), row.parameter, random);
    workload.bytes += 8 * static_cast<double>(workload.integers.size());
  }
  return workload;
}
