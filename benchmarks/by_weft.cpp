// weft's side of each workload: a plain program over buffers that are on the device already.
#include "by_weft.hpp"

#include "programs.hpp"

Contestant by_weft(const Workload& workload) {
  const auto resident = [](const auto& data) { return weft::use(weft::upload(weft::default_device(), data)); };
  const auto input = [&](std::size_t k) { return resident(workload.inputs[k]); };
  const auto matrix = [&] { return reshape(input(0), weft::extents(workload.rows, workload.columns)); };
  switch (workload.kind) {
    case Kind::copy: return contestant_for(-(-input(0)));
    case Kind::saxpy: return contestant_for(programs::saxpy(input(0), input(1)));
    case Kind::black_scholes: return contestant_for(programs::black_scholes(input(0), input(1), input(2)));
    case Kind::dot: return contestant_for(programs::dot(input(0), input(1)));
    case Kind::stats: return contestant_for(programs::stats(input(0)));
    case Kind::row_sums: return contestant_for(programs::row_sums(matrix()));
    case Kind::column_sums: return contestant_for(programs::column_sums(matrix()));
    case Kind::softmax: return contestant_for(programs::softmax(matrix()));
    case Kind::scan: return contestant_for(programs::scan(input(0)));
    case Kind::map_scan_map: return contestant_for(programs::map_scan_map(input(0)));
    case Kind::filter: return contestant_for(programs::filter(input(0)));
    case Kind::histogram: return contestant_for(programs::histogram(resident(workload.integers)));
    case Kind::segment_sums: return contestant_for(programs::segment_sums(input(0), resident(workload.integers)));
    case Kind::transpose: return contestant_for(transpose(matrix()));
    case Kind::heat: return contestant_for(programs::heat(matrix()));
    case Kind::heat_steps: return contestant_for(programs::heat_steps(matrix()));
    case Kind::nbody: return contestant_for(programs::nbody(input(0), input(1), input(2), input(3)));
    default: return contestant_for(sort(input(0)));
  }
}
