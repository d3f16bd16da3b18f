// The heat equation as an MPI programmer writes it: ghost rows, which travel while the interior is computed.
#pragma once

#include <cstddef>
#include <vector>

class HeatByHand {
 public:
  /// `rows` are this rank's part of a plate whose edges wrap around.
  HeatByHand(const std::vector<float>& rows, int columns, float conductivity);

  void advance(int rounds);
  /// Of all ranks' cells.
  [[nodiscard]] double sum_of_squares() const;

 private:
  void update_row(std::size_t row);

  std::size_t columns_, rows_;
  float conductivity_;
  std::vector<float> now_, next_;  // with a ghost row at each end
};
