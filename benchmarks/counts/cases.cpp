// The interpreted GPU has one multiprocessor, so each case takes about one multiprocessor's share of the benchmarks'
// 2^28 elements. Matrices keep the side that decides their kernel, and give up the other.
#include "counts/cases.hpp"

#include <map>

#include "by_weft.hpp"
#include "counts/program.hpp"

namespace {

using namespace weft;
using namespace counted;

Job job_for(Workload given) {
  const auto workload = std::make_shared<const Workload>(std::move(given));
  const auto size = static_cast<double>(workload->size());
  const bool by_pairs = workload->kind == Kind::nbody;
  return {by_pairs                             ? size * size
          : workload->kind == Kind::heat_steps ? size * steps
                                               : size,
          by_pairs ? 0 : workload->bytes,
          by_weft(*workload),
          expected_result(*workload),
          workload->tolerance,
          [=] { return gpu_peers(*workload, {by_pairs ? GpuPeer::by_hand : GpuPeer::cub}); }};
}

Case shaped(std::string name, const std::string& workload, Index rows, Index columns) {
  return {std::move(name), [=] { return job_for(make_workload(workload, rows, columns)); }};
}

/// Workloads that issue many instructions for each element are smaller still.
void add_benchmarks(std::vector<Case>& cases) {
  const std::map<std::string, std::pair<Index, Index>> shapes{{"black_scholes", {1, share / 8}},
                                                              {"row_sums", {share / 8 / short_row, short_row}},
                                                              {"column_sums", {side, 128}},
                                                              {"segments_4", {1, share / 16}},
                                                              {"segments_64", {1, share / 4}},
                                                              {"segments_power_law", {1, share / 8}},
                                                              {"heat", {256, side}},
                                                              {"heat_64_steps", {1024, 1024}},
                                                              {"nbody", {1, 1024}},
                                                              {"sort", {1, share / 4}}};
  for (const std::string& name : workload_names()) {
    cases.push_back(shapes.contains(name) ? shaped(name, name, shapes.at(name).first, shapes.at(name).second)
                                          : Case{name, [=] { return job_for(make_workload(name, share_log2)); }});
  }
}

void add_awkward_widths(std::vector<Case>& cases) {
  cases.insert(cases.end(),
               {shaped("saxpy_odd", "saxpy", 1, share - 1), shaped("dot_odd", "dot", 1, share - 1),
                shaped("scan_odd", "scan", 1, share - 1), shaped("row_sums_odd", "row_sums", side, 17),
                shaped("column_sums_odd", "column_sums", side, 127), shaped("softmax_odd", "softmax", 256, 4095),
                shaped("transpose_odd", "transpose", 2047, 1023), shaped("heat_1024_wide", "heat", 2048, 1024),
                shaped("heat_odd", "heat", 128, side - 1)});
}

// Each input is drawn in a statement of its own, since the order of a call's arguments is up to the compiler.
void add_other_programs(std::vector<Case>& cases) {
  const auto prices = [](Data& data) {
    const Vector spot = data.numbers(share / 8, 1), strike = data.numbers(share / 8, 1);
    return programs::black_scholes(spot, strike, data.numbers(share / 8, 1));
  };
  const auto bodies = [](Data& data) {
    const Vector x = data.numbers(1024), y = data.numbers(1024), z = data.numbers(1024);
    return programs::nbody(x, y, z, data.numbers(1024));
  };
  const auto seven_points = [](Data& data) {
    return stencil(reshape(data.numbers(2 * share), extents(128, 64, 512)), boundary::clamp, [](auto s) {
      return 0.1F * (s(0, 0, 0) + s(-1, 0, 0) + s(1, 0, 0) + s(0, -1, 0) + s(0, 1, 0) + s(0, 0, -1) + s(0, 0, 1));
    });
  };
  const auto matrix_by_vector = [](Data& data) {
    const Matrix m = data.matrix(128, side);
    return sum(m * replicate(data.numbers(side), 128, all), axis<1>);
  };
  cases.insert(
      cases.end(),
      {program("black_scholes_fast_math", share / 8, 20, prices, {.fast_math = true}),
       program("nbody_fast_math", 1024 * 1024, 0, bodies, {.fast_math = true}),
       program("stencil_3d", 2 * share, 8, seven_points),
       program("row_scan", share / 2, 8, [](Data& data) { return scanl1(data.matrix(64, side), std::plus{}); }),
       program("column_scan", share / 2, 8, [](Data& data) { return cumsum(data.matrix(side, 64), axis<0>); }),
       program("argmax", share, 4, [](Data& data) { return argmax(data.numbers(share)); }),
       program("softmax_long", 16 * 50'257, 8, [](Data& data) { return programs::softmax(data.matrix(16, 50'257)); }),
       program("top_k", share, 4, [](Data& data) { return get<0>(top_k(data.numbers(share), 100)); }),
       program("histogram_large", share, 4, [](Data& data) { return histogram(data.keys(share, 50'000), 50'000); }),
       program("matvec", share, 4, matrix_by_vector)});
}

void add_scatters(std::vector<Case>& cases) {
  static constexpr Index size = share / 4;
  const auto sums = [](int targets) {
    return [=](Data& data) {
      const Vector values = data.numbers(size);
      return scatter(values, data.keys(size, targets), fill(targets, 0.F), std::plus{});
    };
  };
  // All elements go to one of many targets. A 32-bit position fits one word with the value, and a 64-bit one does not.
  const auto winner = [](auto position) {
    return [=](Data& data) {
      const auto pairs = zip(data.numbers(size), cast<decltype(position)>(iota(size)));
      const auto larger = [](auto a, auto b) { return cond(a < b, b, a); };
      return unzip(scatter(pairs, data.keys(size, 1), fill(1 << 14, std::tuple(0.F, position)), larger));
    };
  };
  cases.insert(
      cases.end(),
      {program("scatter_add", size, 8, sums(1 << 16)), program("scatter_add_few", size, 8, sums(1024)),
       program("scatter_hot_word", size, 8, winner(0)), program("scatter_hot_lock", size, 8, winner(Index{0}))});
}

/// Index arithmetic and powers as users first write them.
void add_spellings(std::vector<Case>& cases) {
  static constexpr Index size = share / 4;
  const auto at = [](auto position) {
    return [=](Data& data) { return backpermute(data.numbers(size), size, position); };
  };
  cases.insert(cases.end(),
               {program("square_by_pow", size, 8, [](Data& data) { return pow(data.numbers(size), 2); }),
                program("shift_by_floor_mod", size, 8, at([](auto i) { return floor_mod(i - 1, size); })),
                program("halved_index", size, 6, at([](auto i) { return i / 2; })),
                program("index_by_thirds", size, 8, at([](auto i) { return i / 3 + i % 3 * (size / 3); }))});
}

void add_other_types(std::vector<Case>& cases) {
  const auto half_saxpy = [](Data& data) {
    const Acc<half> x = data.numbers<half>(share);
    return saxpy_factor * x + data.numbers<half>(share);
  };
  const auto bfloat16_dot = [](Data& data) {
    const Acc<bfloat16> x = data.numbers<bfloat16>(share);
    return sum(cast<float>(x) * cast<float>(data.numbers<bfloat16>(share)));
  };
  const auto math = [](auto type) {
    return [](Data& data) {
      const auto x = data.numbers<decltype(type)>(share / 16, 0.5F);
      return sin(x) * tanh(x) + pow(x, x) * atan(x) + log1p(x) * cbrt(x);
    };
  };
  cases.insert(cases.end(),
               {program("saxpy_half", share, 6, half_saxpy), program("dot_bfloat16", share, 4, bfloat16_dot),
                program("math_float", share / 16, 8, math(0.F)), program("math_double", share / 16, 16, math(0.0))});
}

/// The sum of each block's elements, by a kernel that a user wrote.
Job hand_written_sums() {
  static constexpr Index size = share / 4;
  using Geometry = Launch1D<size, 256>;
  const auto block_sums = kernel("block_sums", [](In<float> xs, Out<float> sums) {
    const auto total = block_fold(xs(global_idx_x()), std::plus{});
    if_then(thread_idx_x() == 0, [&] { sums(block_idx_x()) = total; });
  });
  const Vector xs = Data().numbers(size);
  const auto last = std::make_shared<std::vector<float>>();
  const auto run_once = [=](int /*count*/) {
    const Device gpu = default_device();
    *last = download(synchronize(launch(gpu, Geometry{}, block_sums, xs, allocate<float>(gpu, extents(size / 256)))))
                .to_vector();
  };
  return {size,
          4 * size,
          {"weft", run_once, [=] { return *last; }, [=] { return explain(Geometry{}, block_sums).cuda_source; }},
          run(device("cpu"), programs::row_sums(reshape(xs, extents(size / 256, 256)))).to_vector(),
          1e-4,
          {}};
}

}  // namespace

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  for (const auto add : {add_benchmarks, add_awkward_widths, add_other_programs, add_scatters, add_spellings,
                         add_other_types, add_variants, add_gradients})
    add(cases);
  cases.push_back({"hand_written", hand_written_sums});
  return cases;
}
