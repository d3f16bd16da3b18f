// weft's side of each workload: a plain program over buffers that are on the device already.
#include <memory>
#include <optional>

#include "programs.hpp"
#include "workload.hpp"

namespace {

template <class... A>
Contestant timing(const std::tuple<A...>& arrays) {
  const auto launch = [=] { return weft::launch(arrays); };
  const auto last = std::make_shared<std::optional<decltype(weft::synchronize(launch()))>>();
  const auto run = [=](int count) {
    last->reset();
    while (--count != 0) weft::discard(launch());
    *last = weft::synchronize(launch());
  };
  const auto result = [=] {
    std::vector<float> all;
    const auto append = [&](const auto& array) {
      for (const auto value : array) all.push_back(static_cast<float>(value));
    };
    std::apply([&](const auto&... buffers) { (append(weft::download(buffers)), ...); }, **last);
    return all;
  };
  return {"weft", run, result};
}

template <class T, class E>
Contestant timing(const weft::Acc<T, E>& array) {
  return timing(std::tuple(array));
}

}  // namespace

Contestant by_weft(const Workload& workload) {
  const auto resident = [](const auto& data) { return weft::use(weft::upload(weft::default_device(), data)); };
  const auto input = [&](std::size_t k) { return resident(workload.inputs[k]); };
  const auto matrix = [&] { return reshape(input(0), weft::extents(workload.rows, workload.columns)); };
  switch (workload.kind) {
    case Kind::copy: return timing(-(-input(0)));
    case Kind::saxpy: return timing(programs::saxpy(input(0), input(1)));
    case Kind::black_scholes: return timing(programs::black_scholes(input(0), input(1), input(2)));
    case Kind::dot: return timing(programs::dot(input(0), input(1)));
    case Kind::stats: return timing(programs::stats(input(0)));
    case Kind::row_sums: return timing(programs::row_sums(matrix()));
    case Kind::column_sums: return timing(programs::column_sums(matrix()));
    case Kind::softmax: return timing(programs::softmax(matrix()));
    case Kind::scan: return timing(programs::scan(input(0)));
    case Kind::map_scan_map: return timing(programs::map_scan_map(input(0)));
    case Kind::filter: return timing(programs::filter(input(0)));
    case Kind::histogram: return timing(programs::histogram(resident(workload.integers)));
    case Kind::segment_sums: return timing(programs::segment_sums(input(0), resident(workload.integers)));
    case Kind::transpose: return timing(transpose(matrix()));
    case Kind::heat: return timing(programs::heat(matrix()));
    case Kind::heat_steps: return timing(programs::heat_steps(matrix()));
    case Kind::nbody: return timing(programs::nbody(input(0), input(1), input(2), input(3)));
    default: return timing(sort(input(0)));
  }
}
