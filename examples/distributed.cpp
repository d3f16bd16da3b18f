// Lets heat spread over a plate that may be larger than any one device, and finds its median temperature.
// It runs as it is on one device, or over several: mpirun -np 4 distributed
#include <numbers>
#include <weft/interop/mpi.hpp>

namespace {

using namespace weft;
using Plate = Acc<float, Dims<2>>;

/// Nothing here knows of ranks, beyond who prints.
bool simulate(const Device& device, bool prints) {
  constexpr int side = 1024, waves = 4, steps = 500;
  constexpr float conductivity = 0.2F, angle = 2 * std::numbers::pi_v<float> * waves / side;
  const auto step = [](Plate plate) {
    return stencil(plate, boundary::wrap, [](auto s) {
      return s(0, 0) + conductivity * (s(-1, 0) + s(1, 0) + s(0, -1) + s(0, 1) - 4 * s(0, 0));
    });
  };
  const Plate ripple = generate(
      extents(side, side), [=](auto i, auto j) { return sin(angle * cast<float>(i)) * sin(angle * cast<float>(j)); });

  const Plate later = iterate(steps, ripple, step);
  if (prints) fmt::print("{}", explain(device, later));
  const auto plate = synchronize(launch(device, later));

  // Each step scales such a ripple by a known factor.
  const double decay = std::pow(1 - 4 * conductivity * (1 - std::cos(double{angle})), steps);
  const auto [error, middle] = run(device, maximum(abs(use(plate) - decay * ripple)), median(abs(use(plate))));
  if (prints) {
    fmt::print("median {:.4f}, at most {:.1e} from the exact solution; this rank has sent {} bytes\n", middle.value(),
               error.value(), device.statistics().bytes_sent);
  }
  return error.value() < 1e-4;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  bool is_right = false;
  try {
    is_right = simulate(mpi_device(MPI_COMM_WORLD), rank == 0);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  MPI_Finalize();
  return is_right ? 0 : 1;
}
