// Times spellings that mean the same against one another, on the default device. Usage: weft_spellings [WORD]
#include <weft/weft.hpp>

#include "timing.hpp"

namespace {

using namespace weft;
using Index = std::int64_t;
using Vector = Acc<float>;
using Matrix = Acc<float, Dims<2>>;

std::string_view wanted;

auto stored(auto program) { return synchronize(launch(std::move(program))); }
auto noise(const auto& shape) { return stored(random_uniform<float>(shape, 1, 0)); }

using Measurement = std::function<double()>;

/// Takes the median of `samples` of each, in turn, so that drift hits both alike.
void row(std::string_view spelling, std::string_view against, const Measurement& own, const Measurement& other,
         int samples = 41) {
  if (spelling.find(wanted) == std::string_view::npos) return;
  std::vector<double> figures;
  std::vector<double> others;
  for (int k = 0; k != samples; ++k) {
    figures.push_back(own());
    others.push_back(other());
  }
  const double figure = summary(figures).median;
  const double beside = summary(others).median;
  fmt::print("| {} | {} | {:.3g} | {:.3g} | {:.2f} |\n", spelling, against, figure, beside, figure / beside);
  static_cast<void>(std::fflush(stdout));
}

/// Builds and launches a program anew each time, as a user's loop would.
auto milliseconds(auto make) {
  return [=] { return 1e3 * seconds_of([&] { static_cast<void>(stored(make())); }); };
}

auto kernels_compiled(auto make) {
  return [=] {
    const auto before = default_device().statistics().kernels_compiled;
    static_cast<void>(stored(make()));
    return static_cast<double>(default_device().statistics().kernels_compiled - before);
  };
}

void shifts() {
  const Index n = 1 << 22;
  const auto buffer = noise(n);
  const Vector xs = use(buffer);
  const auto by_concat = [=](const Vector& u) {
    return 0.5F * (concat(slice(u, range(1, n)), slice(u, range(0, 1))) +
                   concat(slice(u, range(n - 1, n)), slice(u, range(0, n - 1))));
  };
  const auto by_index = [=](const Vector& u) {
    return 0.5F * (backpermute(u, n, [=](auto i) { return floor_mod(i + 1, n); }) +
                   backpermute(u, n, [=](auto i) { return floor_mod(i - 1, n); }));
  };
  const auto by_stencil = [](const Vector& u) {
    return stencil(u, boundary::wrap, [](auto s) { return 0.5F * (s(1) + s(-1)); });
  };
  const auto steps = [=](int count, auto step) {
    return [=] {
      Vector u = xs;
      for (int k = 0; k != count; ++k) u = step(u);
      return u;
    };
  };
  row("`pow(x, 2)`, ms", "`x * x`", milliseconds([=] { return pow(xs, 2); }), milliseconds([=] { return xs * xs; }));
  row("16 periodic steps by `concat` in a host loop, kernels compiled", "By `stencil`",
      kernels_compiled(steps(16, by_concat)), kernels_compiled(steps(16, by_stencil)), 1);
  row("A periodic shift by `concat`, ms", "`stencil` with `wrap`", milliseconds(steps(1, by_concat)),
      milliseconds(steps(1, by_stencil)));
  row("A periodic shift by `floor_mod`, ms", "`stencil` with `wrap`", milliseconds(steps(1, by_index)),
      milliseconds(steps(1, by_stencil)));

  const auto accumulated = [=] {
    Vector u = xs;
    Vector total = xs;
    for (int k = 0; k != 400; ++k)
      total += u = stencil(u, boundary::wrap, [](auto s) { return (s(1) + s(0) + s(-1)) / 3; });
    return total;
  };
  const auto peak = [=](bool fuse) {
    return [=] {
      return static_cast<double>(explain(default_device(), Options{.fuse = fuse}, accumulated()).temporary_bytes) /
             (1 << 20);
    };
  };
  row("400 steps of `u = stencil(u); s += u`, MiB of temporaries", "`fuse = false`", peak(true), peak(false), 1);

  const auto one_shift = [](const Vector& u) { return stencil(u, boundary::clamp, [](auto s) { return s(1); }); };
  row("The first call of 1,000 chained shifts, ms", "Of one", milliseconds(steps(1000, one_shift)),
      milliseconds(steps(1, one_shift)), 1);
}

void axes() {
  const Index n = 2048;
  const auto buffer = noise(extents(n, n));
  const Matrix m = use(buffer);
  const auto cube = reshape(m, extents(128, 128, 256));
  row("A scan between two transposes, ms", "With `axis<0>`",
      milliseconds([=] { return transpose(cumsum(transpose(m))); }), milliseconds([=] { return cumsum(m, axis<0>); }));
  row("A sum along the last axis of a transposed cube, ms", "With `axis<0>`",
      milliseconds([=] { return sum(transpose(cube), axis<2>); }), milliseconds([=] { return sum(cube, axis<0>); }));
  row("The sum of a transpose, ms", "Of the matrix", milliseconds([=] { return sum(transpose(m)); }),
      milliseconds([=] { return sum(m); }));
  const auto quarter = [=](Index i, Index j) { return slice(m, range(i, n, 2), range(j, n, 2)); };
  row("Pooling by `reshape` and two axes, ms", "Four strided slices",
      milliseconds([=] { return maximum(reshape(m, extents(n / 2, 2, n / 2, 2)), axis<1>, axis<3>); }),
      milliseconds([=] { return max(max(quarter(0, 0), quarter(0, 1)), max(quarter(1, 0), quarter(1, 1))); }));
  const auto down = [=](const Matrix& u, Index k) {
    return concat(slice(u, range(k, n), all), slice(u, range(0, k), all), axis<0>);
  };
  const auto along = [=](const Matrix& u, Index k) {
    return concat(slice(u, all, range(k, n)), slice(u, all, range(0, k)));
  };
  row("Periodic shifts along both axes by `concat`, ms", "`stencil` with `wrap`",
      milliseconds([=] { return down(m, 1) + down(m, n - 1) + along(m, 1) + along(down(m, 1), n - 1); }),
      milliseconds(
          [=] { return stencil(m, boundary::wrap, [](auto s) { return s(1, 0) + s(-1, 0) + s(0, 1) + s(1, -1); }); }));
  const auto xs = flatten(m);
  row("`mean` of a `filter`, ms", "A masked sum",
      milliseconds([=] { return mean(filter(xs, [](auto x) { return x > 0.5F; })); }),
      milliseconds([=] { return sum(cond(xs > 0.5F, xs, 0)) / cast<float>(sum(xs > 0.5F)); }));
}

void reshapes() {
  const Index n = 1536;
  const auto buffer = noise(extents(n, n));
  const auto weights = noise(n);
  const Matrix m = use(buffer);
  const Vector w = use(weights);
  row("A flattened transpose, ms", "The transpose", milliseconds([=] { return flatten(transpose(m)); }),
      milliseconds([=] { return transpose(m); }));
  row("A broadcast, a reshape and back, and another, ms", "No reshapes",
      milliseconds([=] { return reshape(reshape(m * w, extents(n / 4, 4 * n)), extents(n, n)) + w; }),
      milliseconds([=] { return m * w + w; }));
  row("Channels moved first in a batch of images, ms", "With the pixels as one axis",
      milliseconds([=] { return transpose(reshape(m, extents(16, 48, 48, 64)), axis<0>, axis<3>, axis<1>, axis<2>); }),
      milliseconds([=] { return transpose(reshape(m, extents(16, 48 * 48, 64)), axis<0>, axis<2>, axis<1>); }));
  const Matrix points = reshape(m, extents(n * n / 3, 3));
  const Vector scales = slice(w, range(0, 3));
  row("The weighted total of three columns, ms", "The total of the rows' sums",
      milliseconds([=] { return sum(points * scales); }),
      milliseconds([=] { return sum(sum(points * scales, axis<1>)); }));
  const auto third = [=](Index i) {
    const auto part = [=](Index j) { return slice(m, range(i, n, 3), range(j, n, 3)); };
    return part(0) + part(1) + part(2);
  };
  row("Sums of 3×3 windows by `reshape`, ms", "Nine strided slices",
      milliseconds([=] { return sum(reshape(m, extents(n / 3, 3, n / 3, 3)), axis<1>, axis<3>); }),
      milliseconds([=] { return third(0) + third(1) + third(2); }));
  const auto xs = flatten(m);
  row("The sum of the squares of a `filter`, ms", "A masked sum",
      milliseconds([=] { return sum(map(filter(xs, [](auto x) { return x > 0.5F; }), [](auto x) { return x * x; })); }),
      milliseconds([=] { return sum(cond(xs > 0.5F, xs * xs, 0)); }));
}

void regroupings() {
  const Index n = 1024;
  const auto buffer = noise(extents(n, n));
  const Matrix m = use(buffer);
  const auto by_concat = [=](const Matrix& u) -> Matrix {
    const auto down = [&](Index k) { return concat(slice(u, range(k, n), all), slice(u, range(0, k), all), axis<0>); };
    const auto along = [&](Index k) { return concat(slice(u, all, range(k, n)), slice(u, all, range(0, k))); };
    return 0.25F * (down(1) + down(n - 1) + along(1) + along(n - 1));
  };
  const auto by_stencil = [](const Matrix& u) -> Matrix {
    return stencil(u, boundary::wrap, [](auto s) { return 0.25F * (s(1, 0) + s(-1, 0) + s(0, 1) + s(0, -1)); });
  };
  const auto in_host_loop = [=](auto step) {
    return milliseconds([=] {
      Matrix u = m;
      for (int k = 0; k != 16; ++k) u = step(u);
      return u;
    });
  };
  row("16 periodic steps along both axes by `concat`, ms", "By `stencil`", in_host_loop(by_concat),
      in_host_loop(by_stencil));
  row("The same steps under `iterate`, ms", "By `stencil`", milliseconds([=] { return iterate(16, m, by_concat); }),
      milliseconds([=] { return iterate(16, m, by_stencil); }));

  const auto softmax = [=](auto bias) {
    return milliseconds([=] {
      const Matrix xs = generate(m.extents(), [=](auto i, auto j) { return m(i, j) + bias(j); });
      const Matrix raised = exp(xs - maximum(xs, axis<1>, keepdims));
      return raised / sum(raised, axis<1>, keepdims);
    });
  };
  row("A row softmax with `cast<float>(j * 2)`, ms", "`cast<float>(j) * 2`",
      softmax([](auto j) { return cast<float>(j * 2); }), softmax([](auto j) { return cast<float>(j) * 2; }));

  const auto z = reshape(complex(m, 1.F), extents(n * n / 16, 4, 4));
  const auto terms = [=](auto b, auto i, auto j, auto k) { return z(b, i, k) * z(b, k, j); };
  row("A batch of 4×4 complex products, ms", "One fold", milliseconds([=] { return matmul(z, z); }),
      milliseconds([=] { return sum(generate(extents(n * n / 16, 4, 4, 4), terms), axis<3>); }));
}

void invariants() {
  const auto buffer = noise(extents(1024, 1024));
  const Matrix m = use(buffer);
  const auto trace = [=] { return for_loop(100, 0.F, [=](auto i, auto total) { return total + m(i, i); }); };
  row("Adding a scalar loop to each cell, ms", "The loop inside `unit`", milliseconds([=] { return m + trace(); }),
      milliseconds([=] { return m + unit(trace()); }));
  row("Scaling by a power of one element, ms", "The power inside `unit`",
      milliseconds([=] { return m * pow(m(0, 1), 1.5F); }), milliseconds([=] { return m * unit(pow(m(0, 1), 1.5F)); }));
  const auto z = complex(m, 1.F);
  row("Complex `pow(z, 2)`, ms", "`z * z`", milliseconds([=] { return pow(z, 2); }),
      milliseconds([=] { return z * z; }));
}

void pieces() {
  const Index length = 1 << 16;
  std::vector<Buffer<float>> parts;
  while (parts.size() != 300) parts.push_back(noise(length));
  const auto joined = [&] {
    Vector whole = use(parts.front());
    for (std::size_t k = 1; k != parts.size(); ++k) whole = concat(whole, use(parts[k]));
    return whole;
  };
  const auto buffer = noise(300 * length);
  row("`concat` of 300 vectors, ms", "A copy", milliseconds(joined), milliseconds([&] { return -use(buffer); }));
}

void scatters() {
  const auto overwrites = [](Index size) {
    return [=] {
      auto tuples = stored(fill(size, std::tuple(1.F, 2)));
      const auto once = [&] {
        tuples = stored(scatter(fill(1, std::tuple(3.F, 4)), fill(1, 5), use(std::move(tuples))));
      };
      once();
      return 1e4 * seconds_of([&] {
               for (int k = 0; k != 100; ++k) once();
             });
    };
  };
  row("Overwriting one tuple among 2^20, µs", "Among 2^14", overwrites(1 << 20), overwrites(1 << 14));

  const Index n = 1 << 22;
  const Index slots = 1024;
  const auto buffer = noise(n);
  const auto key_buffer = stored(cast<int>(use(buffer) * (slots - 1)));
  const Vector xs = use(buffer);
  const auto keys = use(key_buffer);
  const auto apart = [&] {
    const auto total = [&](float scale) { return scatter(xs * scale, keys, fill(slots, 0.F), std::plus{}); };
    return zip(total(1), total(2), total(3), total(4), total(5), total(6));
  };
  const auto together = [&] {
    const auto add = [](auto a, auto b) {
      for (std::size_t k = 0; k != a.size(); ++k) a[k] += b[k];
      return a;
    };
    return scatter(map(xs, [](auto x) { return std::array{x * 1, x * 2, x * 3, x * 4, x * 5, x * 6}; }), keys,
                   fill(slots, std::array<float, 6>{}), add);
  };
  row("Six `scatter`s by one key, ms", "One of a record", milliseconds(apart), milliseconds(together));
}

void products() {
  const Index n = 384;
  const auto buffer = noise(extents(n, n));
  const Matrix a = use(buffer);
  const auto times = [=](const Matrix& b) {
    return sum(replicate(a, all, n, all) * replicate(b, n, all, all), axis<2>);
  };
  const Matrix halves = concat(slice(a, all, range(n / 2, n)), slice(a, all, range(0, n / 2)));
  row("A product with a `transpose`, ms", "After `compute`", milliseconds([=] { return times(transpose(a)); }),
      milliseconds([=] { return times(compute(transpose(a))); }));
  row("A product with a `concat`, ms", "After `compute`", milliseconds([=] { return times(halves); }),
      milliseconds([=] { return times(compute(halves)); }));

  const auto box = [=](int radius) {
    return [=] {
      return stencil(a, boundary::clamp, [=](auto s) {
        Exp<float> total = 0;
        for (int i = -radius; i <= radius; ++i)
          for (int j = -radius; j <= radius; ++j) total += s(i, j);
        return total;
      });
    };
  };
  row("The first call of a 15×15 stencil, ms", "Of a 3×3 one", milliseconds(box(7)), milliseconds(box(1)), 1);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 1) wanted = argv[1];
  ::setenv("WEFT_CACHE_DIR", "/dev/null", 1);  // Some rows time the compiler.
  fmt::print("| Spelling | Against | Its figure | The other's | Ratio |\n|---|---|--:|--:|--:|\n");
  shifts();
  axes();
  reshapes();
  regroupings();
  invariants();
  pieces();
  scatters();
  products();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
