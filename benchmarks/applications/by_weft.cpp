// The applications as a newcomer would write them from the manual. Nothing here is tuned to weft's planner.
#include <weft/weft.hpp>

#include "problems.hpp"

using namespace weft;

namespace {

struct Vec {
  float x, y, z;
};
WEFT_RECORD(Vec, x, y, z)

Exp<Vec> operator+(const Exp<Vec>& a, const Exp<Vec>& b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
Exp<Vec> operator-(const Exp<Vec>& a, const Exp<Vec>& b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
Exp<Vec> operator*(const Exp<Vec>& a, const Exp<float>& s) { return {a.x * s, a.y * s, a.z * s}; }
Exp<float> dot(const Exp<Vec>& a, const Exp<Vec>& b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

Acc<Vec> vectors(std::vector<float> (*coordinates)(int)) {
  return zip_with(use(coordinates(0)), use(coordinates(1)), use(coordinates(2)), [](auto x, auto y, auto z) {
    return Exp<Vec>{x, y, z};
  });
}

using Grid = Acc<double, Dims<3>>;
using Field = Acc<float, Dims<2>>;

Grid convolve(const multigrid::Weights& weights, const Grid& u) {
  return stencil(u, boundary::wrap, [&](auto s) {
    std::array<Exp<double>, 4> sums{};
    for (int i = -1; i <= 1; ++i)
      for (int j = -1; j <= 1; ++j)
        for (int k = -1; k <= 1; ++k) sums[static_cast<unsigned>(i * i + j * j + k * k)] += s(i, j, k);
    return weights[0] * sums[0] + weights[1] * sums[1] + weights[2] * sums[2] + weights[3] * sums[3];
  });
}

Grid prolong(const Grid& coarse, Index n) {
  return generate(extents(n, n, n), [&](auto i, auto j, auto k) {
    const auto near = [&](auto x, int side) { return floor_mod(x - side, n) / 2; };
    Exp<double> total = 0;
    for (int corner = 0; corner != 8; ++corner)
      total += coarse(near(i, corner / 4), near(j, corner / 2 % 2), near(k, corner % 2));
    return total / 8;
  });
}

/// The correction for the residual `r`, on a grid of side `n`.
Grid v_cycle(const Grid& r, Index n) {
  using namespace multigrid;
  if (n == 2) return convolve(smoother, r);
  const auto odd = range(1, n, 2);
  const Grid z = prolong(v_cycle(slice(convolve(restriction, r), odd, odd, odd), n / 2), n);
  return z + convolve(smoother, r - convolve(laplacian, z));
}

}  // namespace

Solver in_weft::multigrid_cycles() {
  using namespace multigrid;
  const Grid v = use(charges(), extents(side, side, side));
  return [=] {
    const Grid u = iterate(cycles, fill(v.extents(), 0.0),
                           [&](Grid now) { return now + v_cycle(v - convolve(laplacian, now), side); });
    return std::vector{run(sqrt(mean(pow(v - convolve(laplacian, u), 2)))).value()};
  };
}

Solver in_weft::boltzmann_fields() {
  using namespace boltzmann;
  const auto start = use(populations(), extents(9, side, side));
  const auto step = [](std::vector<Field> f) {
    for (std::size_t q = 0; q != 9; ++q)
      f[q] = stencil(f[q], boundary::wrap, [&](auto s) { return s(-cy[q], -cx[q]); });
    const Field rho = std::accumulate(f.begin() + 1, f.end(), f[0]);
    const Field ux = (f[1] + f[5] + f[8] - f[3] - f[6] - f[7]) / rho;
    const Field uy = (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / rho;
    for (std::size_t q = 0; q != 9; ++q) {
      const Field cu = cx[q] * ux + cy[q] * uy;
      f[q] += omega * (weight[q] * rho * (1 + 3 * cu + 4.5F * pow(cu, 2) - 1.5F * (pow(ux, 2) + pow(uy, 2))) - f[q]);
    }
    return f;
  };
  return [=] {
    std::vector<Field> f;
    for (int q = 0; q != 9; ++q) f.push_back(slice(start, q, all, all));
    return digest(run(iterate(steps, f, step)[1]));
  };
}

Solver in_weft::boltzmann_one_array() {
  using namespace boltzmann;
  const auto start = use(populations(), extents(9, side, side));
  const auto step = [x = use(cx), y = use(cy), w = use(weight)](Acc<float, Dims<3>> old) {
    const auto f = generate(old.extents(), [&](auto q, auto i, auto j) {
      return old(q, floor_mod(i - cast<Index>(y(q)), side), floor_mod(j - cast<Index>(x(q)), side));
    });
    const Field rho = sum(f, axis<0>);
    const Field ux = sum(f * replicate(cast<float>(x), all, side, side), axis<0>) / rho;
    const Field uy = sum(f * replicate(cast<float>(y), all, side, side), axis<0>) / rho;
    return generate(old.extents(), [&](auto q, auto i, auto j) {
      const auto cu = cast<float>(x(q)) * ux(i, j) + cast<float>(y(q)) * uy(i, j);
      const auto equilibrium =
          w(q) * rho(i, j) * (1 + 3 * cu + 4.5F * pow(cu, 2) - 1.5F * (pow(ux(i, j), 2) + pow(uy(i, j), 2)));
      return f(q, i, j) + omega * (equilibrium - f(q, i, j));
    });
  };
  return [=] { return digest(run(slice(iterate(steps, start, step), 1, all, all))); };
}

Solver in_weft::molecular_dynamics() {
  using namespace molecules;
  const auto cell = [](auto x) { return floor_mod(cast<int>(floor(x * (cells / box))), cells); };
  const auto step = [=](Acc<std::tuple<Vec, Vec>> atoms) {
    const auto keys = map(atoms, [&](auto atom) {
      return (cell(get<0>(atom).z) * cells + cell(get<0>(atom).y)) * cells + cell(get<0>(atom).x);
    });
    const auto starts = scanl(histogram(keys, cells * cells * cells), 0, std::plus{});
    const auto sorted = std::get<1>(sort_by_key(keys, atoms));
    return map(sorted, [&](auto atom) {
      const Exp<Vec> p = get<0>(atom);
      const auto force = for_loop(27, Vec{}, [&](auto n, auto outer) {
        const auto near = [&](auto x, auto offset) { return floor_mod(cast<Index>(cell(x)) + offset - 1, cells); };
        const auto c = (near(p.z, n / 9) * cells + near(p.y, n / 3 % 3)) * cells + near(p.x, n % 3);
        return for_loop(starts(c), starts(c + 1), outer, [&](auto j, auto total) {
          const auto nearest = [](auto d) { return d - box * rint(d * (1 / box)); };
          const Exp<Vec> raw = p - get<0>(sorted(j));
          const Exp<Vec> d{nearest(raw.x), nearest(raw.y), nearest(raw.z)};
          const auto r2 = dot(d, d);
          const auto inverse = 1 / r2;
          return total +
                 d * cond(r2 > 0 && r2 < cutoff * cutoff, inverse * pow(inverse, 3) * (48 * pow(inverse, 3) - 24), 0);
        });
      });
      const Exp<Vec> v = get<1>(atom) + force * dt;
      return tuple(p + v * dt, v);
    });
  };
  return [=, start = vectors(coordinates)] {
    const auto atoms = iterate(steps, zip(start, fill(count, Vec{})), step);
    return std::vector{
        run(sum(map(atoms, [](auto atom) { return cast<double>(dot(get<1>(atom), get<1>(atom))); }))).value()};
  };
}

Solver in_weft::wave_receivers() {
  using namespace wave;
  return [c2 = use(squared_speeds(), extents(side, side)), first = use(first_field(), extents(side, side)),
          source = use(wavelet())] {
    const auto step = [&](auto t, std::tuple<Field, Field> state) {
      const auto& [before, u] = state;
      const Field laplacian = stencil(u, boundary::constant(0),
                                      [](auto s) { return s(-1, 0) + s(1, 0) + s(0, -1) + s(0, 1) - 4 * s(0, 0); });
      Field next = 2 * u - before + c2 * laplacian;
      next = update(next, source_row, side / 2, next(source_row, side / 2) + source(t));
      return std::tuple(std::tuple(u, next), slice(next, receiver_row, range(0, side, 4)));
    };
    return digest(run(std::get<1>(unfold(steps, std::tuple(first, first), step))));
  };
}

Solver in_weft::tridiagonal_solves() {
  using namespace tridiagonal;
  return [k = use(diffusivity(), extents(side, side)), first = use(first_field(), extents(side, side))] {
    const auto solve = [&](const Field& d, auto along) {
      const auto eliminate = [](auto previous, auto row) {
        const auto [r, rhs] = row;
        const auto m = 1 / (1 + 2 * r + r * get<0>(previous));
        return tuple(-r * m, (rhs + r * get<1>(previous)) * m);
      };
      const auto reduced = sweepl(zip(k, d), std::tuple(0.F, 0.F), eliminate, along);
      return sweepr(
          reduced, 0.F, [](auto next, auto row) { return get<1>(row) - get<0>(row) * next; }, along);
    };
    return digest(run(iterate(steps, first, [&](Field u) { return solve(solve(u, axis<0>), axis<1>); })));
  };
}

Solver in_weft::lu_pivoting() {
  using namespace elimination;
  const auto step = [](auto k, Acc<double, Dims<2>> a) {
    const auto p = k + the(argmax(abs(slice(a, range(k, side), k))));
    a = update(update(a, k, all, slice(a, p, all)), p, all, slice(a, k, all));
    const auto rest = range(k + 1, side);
    a = update(a, rest, k, slice(a, rest, k) / a(k, k));
    const auto left = side - k - 1;
    return update(
        a, rest, rest,
        slice(a, rest, rest) - replicate(slice(a, rest, k), all, left) * replicate(slice(a, k, rest), left, all));
  };
  return [=, start = use(matrix(), extents(side, side))] { return digest(run(iterate(side - 1, start, step))); };
}

Solver in_weft::shortest_paths() {
  using namespace paths;
  const auto step = [](auto k, Field d) {
    return min(d, replicate(slice(d, all, k), all, nodes) + replicate(slice(d, k, all), nodes, all));
  };
  return [=, start = use(lengths(), extents(nodes, nodes))] { return digest(run(iterate(nodes, start, step))); };
}

Solver in_weft::sequence_alignment() {
  using namespace alignment;
  const auto score = [](Acc<int> a, Acc<int> b) {
    const auto next_row = [&](auto i, std::tuple<Acc<int>, Acc<int, Extents<>>> state) {
      const auto& [above, best] = state;
      const auto from_above = stencil2(above, boundary::constant(0), b, boundary::clamp, [&](auto h, auto letter) {
        return max(max(h(-1) + cond(letter(0) == a(i), match, mismatch), h(0) - gap), 0);
      });
      const auto row = sweepl(from_above, 0, [](auto left, auto x) { return max(left - gap, x); });
      return std::tuple(row, max(best, maximum(row)));
    };
    return std::get<1>(iterate(length, std::tuple(fill(length, 0), unit(0)), next_row));
  };
  return [=, as = use(letters(1), extents(pairs, length)), bs = use(letters(2), extents(pairs, length))] {
    return digest(run(vmap(as, bs, score)));
  };
}

Solver in_weft::ray_tracer() {
  using namespace rays;
  return [centre = compute(vectors(centres))] {
    const auto pixel = [&](auto i, auto j) {
      const Exp<Vec> view{cast<float>(j) / side - 0.5F, cast<float>(i) / side - 0.5F, 1.F};
      const auto start = tuple(Exp<Vec>(Vec{}), view * (1 / sqrt(dot(view, view))), 1.F, Index{0}, true);
      const auto last = while_loop(
          start, [](auto ray) { return get<4>(ray) && get<3>(ray) < bounces; },
          [&](auto ray) {
            const Exp<Vec> from = get<0>(ray);
            const Exp<Vec> direction = get<1>(ray);
            const auto [distance, hit] = for_loop(spheres, std::tuple(nowhere, Index{0}), [&](auto s, auto nearest) {
              const Exp<Vec> offset = centre(s) - from;
              const auto along = dot(offset, direction);
              const auto discriminant = pow(along, 2) - dot(offset, offset) + radius * radius;
              const auto t = along - sqrt(max(discriminant, 0));
              return cond(discriminant > 0 && t > 1e-2F && t < get<0>(nearest), tuple(t, s), nearest);
            });
            const Exp<Vec> point = from + direction * distance;
            const Exp<Vec> normal = (point - centre(hit)) * (1 / radius);
            const Exp<Vec> mirrored = direction - normal * (2 * dot(direction, normal));
            return cond(
                distance < nowhere,
                tuple(point, mirrored * (1 / sqrt(dot(mirrored, mirrored))), get<2>(ray) * 0.7F, get<3>(ray) + 1, true),
                tuple(from, direction, get<2>(ray), get<3>(ray), false));
          });
      return get<2>(last) * (0.6F + 0.4F * get<1>(last).y);
    };
    return digest(run(generate(extents(side, side), pixel)));
  };
}

Solver in_weft::red_black_relaxation() {
  using namespace relaxation;
  return [f = use(sources(), extents(side, side))] {
    const auto sweep = [&](Field u) {
      for (const auto& [i, j] : corners) {
        const auto from = [](Index first) { return range(first, first + side - 3, 2); };
        u = update(
            u, from(i), from(j),
            0.25F * (slice(u, from(i - 1), from(j)) + slice(u, from(i + 1), from(j)) + slice(u, from(i), from(j - 1)) +
                     slice(u, from(i), from(j + 1)) + slice(f, from(i), from(j))));
      }
      return u;
    };
    return digest(run(iterate(sweeps, fill(f.extents(), 0.F), sweep)));
  };
}

Solver in_weft::american_options() {
  using namespace options;
  return [strike = use(strikes()), price = use(prices())] {
    const auto value = [&](auto k) {
      const auto exercised = [&](auto level) { return k - slice(price, range(levels - level, levels + level + 1, 2)); };
      const auto back = [&](auto round, Acc<float> v) {
        const auto level = levels - 1 - round;
        return max(fall * slice(v, range(0, level + 1)) + rise * slice(v, range(1, level + 2)), exercised(level));
      };
      return slice(iterate(levels, max(exercised(levels), 1e-3F), back), 0);
    };
    return digest(run(vmap(strike, value)));
  };
}
