// Turns counts into lower bounds on an H100's time, prints them as a table, and holds them against the recorded table.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "counts/cases.hpp"
#include "machine_code/counts.hpp"

struct Measurement {
  std::string workload, by;
  bool is_right;
  std::vector<machine_code::LaunchCounts> launches;
  std::optional<int> split_vectors;  // if weft generated the kernels
};

/// The cells of one line of the table, as they are printed.
using Row = std::vector<std::string>;

Row row_for(const Job& job, const Measurement& measurement);
std::string format_header();
std::string format_row(const Row& row);

/// The rows that were recorded with one version of NVRTC, kept as a Markdown page.
class Record {
 public:
  /// A file that does not exist holds no rows.
  explicit Record(std::string path);

  [[nodiscard]] const std::string& nvrtc_version() const { return nvrtc_version_; }

  /// A sentence for each figure of `row` that is worse than the recorded one, or that the row has not been recorded.
  [[nodiscard]] std::vector<std::string> regressions(const Row& row) const;

  /// Replaces the rows of the same workloads, adds the others, and writes the file.
  void update(const std::vector<Row>& rows, const std::string& nvrtc_version);

 private:
  std::string path_, nvrtc_version_;
  std::vector<Row> rows_;
};
