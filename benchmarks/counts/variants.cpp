// The budgets hold for a kind of work, and not only for the benchmark of that kind. These cases change the element
// type, the operator, the shape, the alignment or the boundary.
#include "counts/program.hpp"

namespace counted {
namespace {

constexpr Index size = share / 4;

/// Composes maps `x -> a x + b`: an operator of the user's, on a pair, that does not commute.
constexpr auto compose = [](auto f, auto g) {
  return std::tuple(get<0>(f) * get<0>(g), get<1>(f) * get<0>(g) + get<1>(g));
};
constexpr auto larger = [](auto a, auto b) { return max(a, b); };

auto pairs(Data& data) {
  const Vector slopes = data.numbers(size);
  return zip(slopes, data.numbers(size));
}

Acc<float, Dims<3>> block(Data& data) { return reshape(data.numbers(2 * size), extents(32, 128, 256)); }

void add_scans(std::vector<Case>& cases) {
  const auto rows_of = [](Index length) {
    return [=](Data& data) { return cumsum(data.matrix(size / length, length), axis<1>); };
  };
  cases.insert(
      cases.end(),
      {program("scan_double", size, 16, [](Data& data) { return cumsum(data.numbers<double>(size)); }),
       program("scan_max", size, 8, [](Data& data) { return scanl1(data.numbers(size), larger); }),
       program("scan_pairs", size, 16, [](Data& data) { return unzip(scanl1(pairs(data), compose)); }),
       program("scan_offset", size, 8,
               [](Data& data) { return cumsum(slice(data.numbers(size + 1), range(1, size + 1))); }),
       program("row_scan_short", size, 8, rows_of(32)), program("row_scan_odd", size, 8, rows_of(1001)),
       program("column_scan_odd", size, 8, [](Data& data) { return cumsum(data.matrix(size / 127, 127), axis<0>); }),
       program("fold_pairs", size, 8,
               [](Data& data) { return unzip(fold(pairs(data), std::tuple(1.F, 0.F), compose)); })});
}

void add_selections(std::vector<Case>& cases) {
  const auto doubles = [](Data& data) { return filter(data.numbers<double>(size), [](auto x) { return x < 0.5; }); };
  const auto records = [](Data& data) { return unzip(filter(pairs(data), [](auto p) { return get<0>(p) < 0.5F; })); };
  const auto maxima = [](Data& data) {
    return fold_seg(data.numbers(size), offsets(compute(cast<int>(iota(size / 32 + 1) * 32))), 0.F, larger);
  };
  const auto by_key = [](Data& data) {
    const Acc<int> keys = data.keys(size / 4, 1 << 24);
    return sort_by_key(keys, data.numbers(size / 4));
  };
  cases.insert(cases.end(),
               {program("filter_double", size, 12, doubles), program("filter_pairs", size, 12, records),
                program("segments_max", size, 4.25, maxima), program("sort_by_key", size / 4, 16, by_key),
                program("row_sort", size / 8, 8, [](Data& data) { return sort(data.matrix(size / 8 / 256, 256)); })});
}

void add_stencils(std::vector<Case>& cases) {
  static constexpr auto five = [](auto s) { return (s(0, 0) + s(-1, 0) + s(1, 0) + s(0, -1) + s(0, 1)) * 0.2F; };
  static constexpr auto wide = [](auto s) { return five(s) + (s(-2, 0) + s(2, 0) + s(0, -2) + s(0, 2)) * 0.1F; };
  static constexpr auto seven = [](auto s) {
    return 0.1F * (s(0, 0, 0) + s(-1, 0, 0) + s(1, 0, 0) + s(0, -1, 0) + s(0, 1, 0) + s(0, 0, -1) + s(0, 0, 1));
  };
  static constexpr auto thirteen = [](auto s) {
    return seven(s) + 0.05F * (s(-2, 0, 0) + s(2, 0, 0) + s(0, -2, 0) + s(0, 2, 0) + s(0, 0, -2) + s(0, 0, 2));
  };
  const auto plane = [](auto edge, auto function) {
    return [=](Data& data) { return stencil(data.matrix(512, 1024), edge, function); };
  };
  const auto doubles = [](Data& data) {
    return stencil(reshape(data.numbers<double>(size), extents(512, 1024)), boundary::mirror, five);
  };
  const auto wrapped_rounds = [](Data& data) {
    return iterate(8, data.matrix(512, 1024), [](auto m) { return stencil(m, boundary::wrap, five); });
  };
  cases.insert(
      cases.end(),
      {program("heat_wrap", size, 8, plane(boundary::wrap, five)),
       program("heat_constant", size, 8, plane(boundary::constant(0), five)),
       program("heat_radius_2", size, 8, plane(boundary::clamp, wide)), program("heat_double", size, 16, doubles),
       program("heat_wrap_8_steps", 8 * size, 8, wrapped_rounds),
       program("stencil_3d_wrap", 2 * size, 8, [](Data& data) { return stencil(block(data), boundary::wrap, seven); }),
       program("stencil_3d_radius_2", 2 * size, 8,
               [](Data& data) { return stencil(block(data), boundary::clamp, thirteen); })});
}

/// The kernels that the applications are made of.
void add_application_kernels(std::vector<Case>& cases) {
  static constexpr auto smooth = [](auto state, auto x) { return 0.9F * state + x; };
  const auto eliminate = [](Data& data) {
    const Matrix diagonal = data.matrix(1024, 512) + 2.F;
    return unzip(sweepl(zip(diagonal, data.matrix(1024, 512)), std::tuple(0.F, 0.F), [](auto last, auto x) {
      const auto pivot = 1 / (get<0>(x) + get<0>(last));
      return std::tuple(-pivot, (get<1>(x) + get<1>(last)) * pivot);
    }));
  };
  const auto trailing_update = [](Data& data) {
    const Matrix a = data.matrix(513, 1025);
    const auto rest = slice(a, range(1, 513), range(1, 1025));
    return update(data.matrix(513, 1025), range(1, 513), range(1, 1025),
                  rest - slice(a, range(1, 513), 0, newaxis) * slice(a, 0, range(1, 1025)));
  };
  const auto product = [](Data& data) {
    const Acc<int, Dims<2>> left = reshape(data.keys(256 * 256, 10), extents(256, 256));
    return matmul(left, reshape(data.keys(256 * 256, 10), extents(256, 256)));
  };
  cases.insert(
      cases.end(),
      {program("row_sweep", size, 8, [](Data& data) { return sweepl(data.matrix(1024, 512), 0.F, smooth); }),
       program("column_sweep", size, 8,
               [](Data& data) { return sweepl(data.matrix(512, 1024), 0.F, smooth, axis<0>); }),
       program("tridiagonal_rows", size, 16, eliminate), program("update_of_a_copy", size, 16, trailing_update),
       program("matmul_int", 256 * 256 * 256, 0, product)});
}

}  // namespace

void add_variants(std::vector<Case>& cases) {
  for (const auto add : {add_scans, add_selections, add_stencils, add_application_kernels}) add(cases);
}

}  // namespace counted
