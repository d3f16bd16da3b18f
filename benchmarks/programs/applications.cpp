// The applications of benchmarks/applications, unchanged. They have one size, run on the default device, and upload
// their inputs and read their answer in each call.
#include "applications/problems.hpp"
#include "programs/setting.hpp"

namespace whole {
namespace {

Job solved(const Solver& solve, Expert expert) {
  expert.waits = 1;
  return {[solve] { solve(); }, solve, {}, expert};
}

/// A cycle makes 14 passes over the finest grid's worth of doubles, in four kernels at each of seven levels.
Job app_multigrid(Setting&) {
  using multigrid::cycles, multigrid::side;
  return solved(in_weft::multigrid_cycles(), {times(14 * 8, cycles, side, side, side), times(28, cycles)});
}

/// The expert makes one pass for every two steps.
template <Solver (*Prepare)()>
Job app_boltzmann(Setting&) {
  using boltzmann::side, boltzmann::steps;
  return solved(Prepare(), {times(36, steps, side, side), times(steps) / 2});
}

/// An atom meets those of 27 cells, at 30 operations a pair. Four kernels sort the atoms, and one moves them.
Job app_molecules(Setting&) {
  using molecules::cells, molecules::count, molecules::steps;
  const double pairs = times(27, count, count) / times(cells, cells, cells);
  return solved(in_weft::molecular_dynamics(),
                {times(96, steps, count), times(5, steps), in_float(times(30, steps, pairs))});
}

Job app_wave(Setting&) {
  using wave::side, wave::steps;
  return solved(in_weft::wave_receivers(), {times(16, steps, side, side), steps});
}

Job app_tridiagonal(Setting&) {
  using tridiagonal::side, tridiagonal::steps;
  return solved(in_weft::tridiagonal_solves(), {times(24, steps, side, side), times(2, steps)});
}

Job app_lu(Setting&) { return solved(in_weft::lu_pivoting(), blocked_lu(elimination::side)); }

/// The expert works in tiles of 32, with three kernels for each tile of the diagonal.
Job app_shortest_paths(Setting&) {
  using paths::nodes;
  return solved(in_weft::shortest_paths(),
                {times(8, nodes, nodes), times(3, nodes) / 32, in_float(times(4, nodes, nodes, nodes))});
}

/// A block takes each pair along its antidiagonals, at 200 cycles for each.
Job app_alignment(Setting&) {
  using alignment::length, alignment::pairs;
  return solved(in_weft::sequence_alignment(),
                {times(8, pairs, length), 1, times(200, 2 * length) / h100::cycles_a_microsecond});
}

/// A warp's rays take about two rounds, at 16 instructions for each sphere.
Job app_rays(Setting&) {
  using rays::side, rays::spheres;
  return solved(in_weft::ray_tracer(), {times(4, side, side), 1, in_float(times(2 * 32, spheres, side, side))});
}

Job app_red_black(Setting&) {
  using relaxation::side, relaxation::sweeps;
  return solved(in_weft::red_black_relaxation(), {times(12, sweeps, side - 2, side - 2), times(2, sweeps)});
}

Job app_options(Setting&) {
  return solved(in_weft::american_options(), lattices_in_blocks(options::count, options::levels));
}

}  // namespace

std::vector<Program> applications() {
  // The differences of random numbers below this bound give an atom as many neighbours as it really has.
  constexpr auto cell_starts =
      static_cast<unsigned>(6 * molecules::count / (molecules::cells * molecules::cells * molecules::cells));
  std::vector<Program> programs{{"app_multigrid", app_multigrid},
                                {"app_boltzmann_fields", app_boltzmann<in_weft::boltzmann_fields>},
                                {"app_boltzmann_array", app_boltzmann<in_weft::boltzmann_one_array>},
                                {"app_molecules", app_molecules, {.integer_bytes = 8, .bound = cell_starts}},
                                {"app_wave", app_wave},
                                {"app_tridiagonal", app_tridiagonal},
                                {"app_lu", app_lu, {.integer_bytes = 8, .bound = 1}},
                                {"app_shortest_paths", app_shortest_paths},
                                {"app_alignment", app_alignment},
                                {"app_rays", app_rays, {Running::single_blocks}},
                                {"app_red_black", app_red_black},
                                {"app_options", app_options}};
  for (Program& program : programs) program.has_small_size = false;
  return programs;
}

}  // namespace whole
