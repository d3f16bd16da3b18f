// Times the programs of time_steps.hpp on the default device, beside plain loops. Those use OpenMP from 128² cells on,
// and swap two grids where a step cannot be made in place. Usage: weft_time_steps [WORD]
#include "time_steps.hpp"

#include "side_by_side.hpp"

namespace {

using Field = std::vector<float>;

template <class Row>
void for_rows(Index n, Index begin, Index end, Row row) {
  if (n < 128) {
    for (Index i = begin; i < end; ++i) row(i * n);
    return;
  }
#pragma omp parallel for
  for (Index i = begin; i < end; ++i) row(i * n);
}

/// Gives `cell` the position of each cell of a torus, and those above, below, left and right of it.
template <class Cell>
void on_torus(Index n, Cell cell) {
  for_rows(n, 0, n, [=](Index at) {
    const Index up = (at == 0 ? n * n : at) - n, down = at + n == n * n ? 0 : at + n;
    cell(at, up, down, at + n - 1, at + 1);
#pragma omp simd
    for (Index j = 1; j < n - 1; ++j) cell(at + j, up + j, down + j, at + j - 1, at + j + 1);
    cell(at + n - 1, up + n - 1, down + n - 1, at + n - 2, at);
  });
}

/// Each takes one step of the fields `f`, of which the first is the answer. `g` has as many spare ones.
void heat(Index n, Field* f, Field* g) {
  const float* const u = f->data();
  float* const v = g->data();
  for_rows(n, 1, n - 1, [=](Index at) {
#pragma omp simd
    for (Index k = at + 1; k < at + n - 1; ++k) v[k] = 0.25F * (u[k - n] + u[k + n] + u[k - 1] + u[k + 1]);
    v[at + n - 1] = v[at + n - 2];
  });
  std::copy_n(v + n, n, v);
  std::fill_n(v + (n - 1) * n, n, 1.F);
  f->swap(*g);
}

void maxwell(Index n, Field* f, Field* /*g*/) {
  float *const hz = f[0].data(), *const ex = f[1].data(), *const ey = f[2].data();
  for_rows(n, 0, n, [=](Index at) {
#pragma omp simd
    for (Index k = at; k < (at == 0 ? 0 : at + n); ++k) ey[k] -= 0.5F * (hz[k] - hz[k - n]);
#pragma omp simd
    for (Index k = at + 1; k < at + n; ++k) ex[k] -= 0.5F * (hz[k] - hz[k - 1]);
  });
  for_rows(n, 0, n - 1, [=](Index at) {
#pragma omp simd
    for (Index k = at; k < at + n - 1; ++k) hz[k] -= 0.7F * (ex[k + 1] - ex[k] + ey[k + n] - ey[k]);
  });
}

void reaction(Index n, Field* f, Field* g) {
  on_torus(n, [u = f[0].data(), v = f[1].data(), u2 = g[0].data(), v2 = g[1].data()](Index k, Index a, Index b, Index l,
                                                                                     Index r) {
    const float eaten = 0.01F * u[k] * v[k] * v[k];
    u2[k] = 0.2F * (u[k] + (u[a] + u[b] + u[l] + u[r])) - eaten + 0.002F * (1 - u[k]);
    v2[k] = 0.6F * v[k] + 0.1F * (v[a] + v[b] + v[l] + v[r]) + eaten - 0.003F * (v[k] - 0.2F);
  });
  std::swap_ranges(f, f + 2, g);
}

void leapfrog(Index n, Field* f, Field* /*g*/) {
  for_rows(n, 1, n - 1, [=, u = f[0].data(), w = f[1].data()](Index at) {
#pragma omp simd
    for (Index k = at + 1; k < at + n - 1; ++k)
      w[k] = u[k] + 0.25F * (u[k - n] + u[k + n] + u[k - 1] + u[k + 1]) - w[k];
  });
  f[0].swap(f[1]);
}

void shallow_water(Index n, Field* f, Field* g) {
  const float *const h = f[0].data(), *const u = f[1].data(), *const v = f[2].data();
  on_torus(n, [=, h2 = g[0].data(), u2 = g[1].data(), v2 = g[2].data()](Index k, Index a, Index b, Index l, Index r) {
    h2[k] = 0.25F * (h[a] + h[b] + h[l] + h[r]) - 0.05F * ((h[r] * u[r] - h[l] * u[l]) + (h[b] * v[b] - h[a] * v[a]));
    u2[k] = 0.25F * (u[a] + u[b] + u[l] + u[r]) - 0.05F * (u[k] * (u[r] - u[l]) + v[k] * (u[b] - u[a]) + (h[r] - h[l]));
    v2[k] = 0.25F * (v[a] + v[b] + v[l] + v[r]) - 0.05F * (u[k] * (v[r] - v[l]) + v[k] * (v[b] - v[a]) + (h[b] - h[a]));
  });
  std::swap_ranges(f, f + 3, g);
}

/// The peer's time includes copying the first grid into the `copies` that its steps read before they write.
void rows(std::string_view name, time_steps::Grid (*by_weft)(const time_steps::Grid&, std::int64_t, int),
          void (*step)(Index, Field*, Field*), int fields, int spares) {
  for (const Index n : {32, 256, 1024, 4096}) {
    const std::string title = fmt::format("`{}_{}`", name, n);
    if (title.find(wanted) == std::string::npos) continue;
    const Field values = uniform_values<float>(n * n, 0.5, 1, 1);
    const time_steps::Grid start = use(stored(use(values, extents(n, n))));
    std::vector<Field> f(static_cast<std::size_t>(fields), values),
        g(3, Field(step == maxwell || step == leapfrog ? 0 : values.size()));
    const auto by_hand = [&] {
      std::ranges::fill(f, values);
      std::fill_n(g.begin(), spares, values);
      for (int done = 0; done != time_steps::steps_for(n); ++done) step(n, f.data(), g.data());
    };
    compare(
        title, [&] { return by_weft(start, n, time_steps::steps_for(n)); }, by_hand, f.front());
  }
}

}  // namespace

int main(int argc, char** argv) {
  return print_table(argc, argv, [] {
    rows("heat", time_steps::heat, heat, 1, 1);
    rows("maxwell", time_steps::maxwell, maxwell, 3, 0);
    rows("reaction", time_steps::reaction, reaction, 2, 0);
    print_mean("those");
    rows("leapfrog", time_steps::leapfrog, leapfrog, 2, 0);
    rows("shallow_water", time_steps::shallow_water, shallow_water, 3, 0);
    print_mean("those set aside");
  });
}
