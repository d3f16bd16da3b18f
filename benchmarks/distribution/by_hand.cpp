#include "distribution/by_hand.hpp"

#include <mpi.h>

#include <algorithm>
#include <array>

HeatByHand::HeatByHand(const std::vector<float>& rows, int columns, float conductivity)
    : columns_(static_cast<std::size_t>(columns)),
      rows_(rows.size() / columns_),
      conductivity_(conductivity),
      now_(rows.size() + 2 * columns_),
      next_(now_.size()) {
  std::copy(rows.begin(), rows.end(), &now_[columns_]);
}

void HeatByHand::update_row(std::size_t row) {
  const float* __restrict const above = &now_[(row - 1) * columns_];
  const float* __restrict const own = above + columns_;
  const float* __restrict const below = own + columns_;
  float* __restrict const out = &next_[row * columns_];
  const auto update = [=, rate = conductivity_](std::size_t left, std::size_t column, std::size_t right) {
    out[column] = own[column] + rate * (above[column] + below[column] + own[left] + own[right] - 4 * own[column]);
  };
  const std::size_t last = columns_ - 1;
  update(last, 0, 1);
  for (std::size_t column = 1; column < last; ++column) update(column - 1, column, column + 1);
  update(last - 1, last, 0);
}

void HeatByHand::advance(int rounds) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int before = (rank + ranks - 1) % ranks;
  const int after = (rank + 1) % ranks;
  const int count = static_cast<int>(columns_);
  for (int round = 0; round != rounds; ++round) {
    std::array<MPI_Request, 4> requests{};
    MPI_Irecv(now_.data(), count, MPI_FLOAT, before, 0, MPI_COMM_WORLD, requests.data());
    MPI_Irecv(&now_[(rows_ + 1) * columns_], count, MPI_FLOAT, after, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(&now_[rows_ * columns_], count, MPI_FLOAT, after, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(&now_[columns_], count, MPI_FLOAT, before, 1, MPI_COMM_WORLD, &requests[3]);
    for (std::size_t row = 2; row < rows_; ++row) update_row(row);
    for (MPI_Request& request : requests) MPI_Wait(&request, MPI_STATUS_IGNORE);
    update_row(1);
    update_row(rows_);
    now_.swap(next_);
  }
}

double HeatByHand::sum_of_squares() const {
  double total = 0;
  for (std::size_t cell = columns_; cell != (rows_ + 1) * columns_; ++cell) total += double{now_[cell]} * now_[cell];
  MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return total;
}
