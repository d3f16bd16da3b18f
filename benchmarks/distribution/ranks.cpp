// Times one program on the ranks that it is started with, and prints the median seconds and a checksum. A single rank
// uses the plain `cpu` device. Usage: weft_ranks heat|heat_by_hand|poisson|sparse|sort
#include <weft/interop/mpi.hpp>

#include "distribution/by_hand.hpp"
#include "distribution/solvers.hpp"
#include "timing.hpp"

namespace {

using namespace weft;

constexpr int plate_side = 8192, heat_rounds = 48, field_side = 2048, solver_rounds = 30;

struct Outcome {
  double seconds, checksum;
};

double median_seconds(const std::function<void()>& work) {
  work();
  std::vector<double> samples;
  while (samples.size() != 5) {
    MPI_Barrier(MPI_COMM_WORLD);
    samples.push_back(seconds_of([&] {
      work();
      MPI_Barrier(MPI_COMM_WORLD);
    }));
  }
  return summary(samples).median;
}

template <class T, class E, class F>
Outcome time_program(const Device& device, const Acc<T, E>& input, F f) {
  const Buffer<T, E> held = synchronize(launch(device, input));
  const Acc<T, E> program = f(use(held));
  return {median_seconds([&] { release(synchronize(launch(device, program))); }),
          run(device, mean(cast<double>(program) * cast<double>(program))).value()};
}

Outcome time_by_hand(const Device& device, const Plate& start) {
  const Array<float, Dims<2>> rows = download_shard(synchronize(launch(device, start)));
  HeatByHand plate(rows.to_vector(), plate_side, conductivity);
  plate.advance(heat_rounds);
  const double checksum = plate.sum_of_squares() / plate_side / plate_side;
  return {median_seconds([&] { plate.advance(heat_rounds); }), checksum};
}

/// The same solver with the Laplacian as a matrix in compressed rows, whose columns are data.
Outcome time_sparse(const Device& device) {
  constexpr int size = field_side * field_side;
  const Acc<int> column = generate(5 * size, [](auto k) {
    const auto place = k % 5 - 2;
    return cast<int>(min(max(k / 5 + cond(abs(place) == 2, place / 2 * field_side, place), 0), size - 1));
  });
  const Vector entry = generate(5 * size, [](auto k) { return cond(k % 5 == 2, 4.5, -1.0); });
  const auto [columns, entries, starts] = synchronize(launch(device, column, entry, cast<int>(5 * iota(size + 1))));
  const auto times_matrix = [at = use(columns), values = use(entries), rows = use(starts)](const Vector& x) -> Vector {
    return fold_seg(values * gather(x, at), offsets(rows), 0.0, std::plus{});
  };
  return time_program(device, Vector(random_uniform<double>(size, 1)),
                      [&](const Vector& b) { return conjugate_gradients(times_matrix, b, solver_rounds); });
}

Outcome time_named(const Device& device, std::string_view name) {
  const Plate start = random_uniform(extents(plate_side, plate_side), 1);
  if (name == "heat") return time_program(device, start, [](const Plate& plate) { return heat(plate, heat_rounds); });
  if (name == "heat_by_hand") return time_by_hand(device, start);
  if (name == "sparse") return time_sparse(device);
  if (name == "poisson") {
    return time_program(device, Field(random_uniform<double>(extents(field_side, field_side), 1)),
                        [](const Field& load) { return poisson(load, solver_rounds); });
  }
  if (name != "sort") throw Error("usage: weft_ranks heat|heat_by_hand|poisson|sparse|sort");
  return time_program(device, Acc<unsigned>(random_bits(1 << 24, 1)),
                      [](const Acc<unsigned>& keys) { return sort(keys); });
}

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const Outcome outcome =
      time_named(ranks == 1 ? device("cpu") : mpi_device(MPI_COMM_WORLD, device("cpu")), argc > 1 ? argv[1] : "");
  if (rank == 0) fmt::print("{:.6f} {:.5e}\n", outcome.seconds, outcome.checksum);
  MPI_Finalize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
