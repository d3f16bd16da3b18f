// Random pipelines and time steps on grids, and devices that run them as stages at sizes so small that every array has
// many edges.
#pragma once

#include <weft/weft.hpp>

#include "../support/eager_stages.hpp"
#include "dice.hpp"
#include "weft/backends/backends.hpp"

namespace pipelines {

using namespace weft;
using i64 = std::int64_t;
using u32 = std::uint32_t;
using Grid = Acc<u32, Dims<2>>;
using Cube = Acc<u32, Dims<3>>;

inline Grid grid(i64 rows, i64 columns, unsigned seed = 1) {
  Dice dice(seed);
  std::vector<u32> values(static_cast<std::size_t>(rows * columns));
  for (u32& value : values) value = static_cast<u32>(dice.below(1000));
  return use(std::move(values), extents(rows, columns));
}

/// It cuts its launches for `threads`, however many there really are.
inline Device eager_cpu(int threads) {
  const std::shared_ptr<detail::DeviceState> state = detail::cpu::open();
  state->backend->target()->processors = threads;
  detail::Tunings& tunings = tunings_of(*state);
  stage_small_arrays(tunings);
  tunings.cpu_task = 128;
  tunings.cpu_loop_steps = 1 << 30;
  tunings.cpu_split_update_cells = 1000;
  return Device(state);
}

inline Device eager_simulator() {
  const std::shared_ptr<detail::DeviceState> state = detail::simulator::open("simulator:31");
  stage_small_arrays(tunings_of(*state));
  tunings_of(*state).block_loop_cells = 0;
  tunings_of(*state).split_update_cells = 5000;
  return Device(state);
}

template <class Boundary>
Grid blurred(const Grid& x, Boundary edge) {
  return stencil(x, edge, [](auto s) { return s(-1, 0) + 3U * s(1, 1) + 5U * s(0, -1) + 7U * s(0, 0); });
}

/// One step of a simulation or of a pipeline, from two grids of n by m. The numbers that it draws are arguments of its
/// kernels, so a few kernels serve all programs. The first `near_steps` reach only a few cells.
inline constexpr std::size_t near_steps = 11, all_steps = 22;

inline Grid step(std::size_t kind, Dice& dice, const Grid& x, const Grid& y, i64 n, i64 m) {
  const auto small = [&] { return static_cast<i64>(dice.below(3)); };
  const i64 a = small(), b = small(), c = small();
  const i64 far = static_cast<i64>(dice.below(static_cast<std::size_t>(n)));
  const auto rows = [&](i64 from) { return range(from, n - 2 + from); };
  const auto columns = [&](i64 from) { return range(from, m - 2 + from); };
  switch (kind) {
    case 0: return blurred(x, boundary::clamp);
    case 1: return blurred(x, boundary::wrap) + y;
    case 2: return blurred(x, boundary::mirror);
    case 3: return blurred(x, boundary::constant(9U)) ^ y;
    case 4: return x * 3U + y;
    case 5: return update(x, rows(1), columns(1), slice(y, rows(a), columns(b)) * 3U + slice(x, rows(1), columns(1)));
    case 6: return update(x, rows(1), columns(1), slice(x, rows(a), columns(b)) + slice(x, rows(c), columns(1)));
    case 7: return update(x, a == 0 ? 0 : n - 1, all, slice(x, a == 0 ? 1 : n - 2, all));
    case 8: return update(x, all, a == 0 ? 0 : m - 1, slice(y, all, a == 0 ? 1 : m - 2));
    case 9: return update(x, far, m / 2, 77U);
    case 10: {
      const auto alternate = [](i64 first, i64 extent) { return range(first, first + extent - 3, 2); };
      const auto part = [&](const Grid& of, i64 i, i64 j) { return slice(of, alternate(i, n), alternate(j, m)); };
      return update(x, alternate(1 + a % 2, n), alternate(1, m),
                    part(x, b, 0) * 3U + part(y, 1, c) + part(grid(n, m, 3), c, a));
    }
    case 20: {
      const Cube channels = compute(replicate(x, 3, all, all) * slice(cast<u32>(iota(3)), all, newaxis, newaxis) + y);
      const Cube shaded = compute(reshape(grid(3 * n, m, 4), channels.extents()) * x);
      return a == 0 ? Grid(slice(channels, b, all, all))
                    : Grid(slice(shaded, b, all, all) + slice(shaded, c, all, all));
    }
    case 21: return update(x, 0, all, slice(x, n - 2, all));
    case 11: return roll(x, a == 0 ? far : 3, axis<0>) + y;
    case 12: return x + fold1(y, std::plus{}, axis<0>);
    case 13: return x + slice(fold1(y, ops::max), all, newaxis);
    case 14: return x + the(fold1_all(slice(y, rows(a), columns(b)), std::plus{}));
    case 15: return reverse(x, axis<0>) + y;
    case 16: {
      const Grid half = compute(slice(x, range(0, n, 2), all));
      return generate(x.extents(), [&](auto i, auto j) { return half(min((i + a) / 2, (n - 1) / 2), j) + y(i, j); });
    }
    case 17: return concat(slice(x, range(a, n), all), slice(y, range(0, a), all), axis<0>);
    case 18:
      return generate(x.extents(), [&](auto i, auto j) {
        const auto moved = cast<i64>(cast<float>(i) * 0.999F) + cast<i64>(y(i, j) % 3U);
        return x(min(moved, n - 1), j) + cond(i > a, x(i - a - 1, j), 1U);
      });
    default:
      return generate(x.extents(), [&](auto i, auto j) {
        return for_loop(a + 1, y(i, j), [&](auto k, auto total) { return total + x(floor_mod(i + k - 1, n), j); });
      });
  }
}

/// A graph of steps, which is the body of a loop half of the time.
inline Grid random_program(Dice& dice, i64 n, i64 m, std::size_t kinds, bool has_barriers) {
  const std::size_t count = 1 + dice.below(has_barriers ? 7 : 4);
  const std::uint64_t seed = dice.bits();
  const auto steps = [&](std::tuple<Grid, Grid> fields) {
    Dice own(seed);
    std::vector<Grid> made{std::get<0>(fields), std::get<1>(fields)};
    for (std::size_t k = 0; k != count; ++k) {
      const std::size_t kind = own.below(own.one_in(3) ? kinds : near_steps);
      const Grid x = own.one_in(4) ? made[own.below(made.size())] : made.back();
      const Grid y = made[own.below(made.size())];
      const Grid next = step(kind, own, x, y, n, m);
      made.push_back(has_barriers && (kind < 5 || (kind > 10 && kind != 21)) ? compute(next) : next);
    }
    return std::tuple(made.back(), made[own.below(made.size())]);
  };
  const std::tuple start(grid(n, m), grid(n, m, 2));
  const auto [u, v] = dice.one_in(2) ? steps(start) : iterate(2 + static_cast<int>(dice.below(8)), start, steps);
  return u * 3U + v;
}

/// An index near `i` on an axis of `n`, as people spell it. The last spellings are no boundary's, and only look like
/// one.
inline Exp<i64> near_index(std::size_t spelling, const Exp<i64>& i, i64 offset, i64 n) {
  switch (spelling) {
    case 0: return min(max(i + offset, 0), n - 1);
    case 1: return (i + offset + n) % n;
    case 2: return floor_mod(i + offset, n);
    case 3: return cond(i + offset < 0, i + offset + n, cond(i + offset >= n, i + offset - n, i + offset));
    case 4: return n - 1 - abs(n - 1 - abs(i + offset));
    case 5: return cast<i64>(min(max(cast<int>(i) + static_cast<int>(offset), 0), static_cast<int>(n) - 1));
    case 6: return min(max(i + offset, 1), n - 2);
    case 7: return cond(i == 9, 0, min(max(i + offset, 0), n - 1));
    default: return (i + offset + n - 1) % (n - 1);
  }
}

/// A stencil that computes its own indices, or that has no boundary and so makes a smaller array if `may_shrink`.
inline Grid indexed_step(Dice& dice, const Grid& x, i64& n, i64& m, bool may_shrink) {
  const auto offset = [&] { return static_cast<i64>(dice.below(5)) - 2; };
  const i64 a = offset(), b = offset(), c = offset();
  const i64 rows = n, columns = m;
  switch (dice.below(may_shrink ? 6 : 4)) {
    case 0: {
      const std::size_t down = dice.below(9), across = dice.below(9);
      return generate(extents(n, m), [&](auto i, auto j) {
        return x(near_index(down, i, a, n), j) + 3U * x(i, near_index(across, j, b, m)) + 5U * x(i, j) +
               7U * x(near_index(down, i, c, n), near_index(across, j, 1, m));
      });
    }
    case 1:
      return generate(x.extents(), [&](auto i, auto j) {
        const auto inner = x(i + a, j) + 3U * x(i, j + b) * x(i - 1, j + 1);
        return cond(i < 2 || j <= 1 || i >= n - 2 || j == m - 1 || j == m - 2, cond(i == 1, 8U, x(i, j)), inner);
      });
    case 2: {
      const Grid padded = pad(pad(x, 2, 2, boundary::constant(9U)), 2, 2, boundary::mirror, axis<0>);
      const auto part = [&](i64 i, i64 j) { return slice(padded, range(2 + i, 2 + i + n), range(2 + j, 2 + j + m)); };
      return part(a, b) + 3U * part(c, 0) * part(0, 1);
    }
    case 3: return dice.one_in(2) ? blurred(x, boundary::mirror) : blurred(x, boundary::wrap);
    default: {
      n -= std::abs(a), m -= std::abs(b);
      const auto part = [&](i64 i, i64 j) { return slice(x, range(i, i + n), range(j, j + m)); };
      return part(0, 0) + 3U * part(rows - n, 0) * part(0, columns - m) + 5U * part(rows - n, columns - m);
    }
  }
}

inline Grid for_bands(std::uint64_t seed) {
  Dice dice(seed);
  return random_program(dice, dice.pick({67, 128, 301}), dice.pick({9, 16}), all_steps, true);
}

inline Grid for_tiles(std::uint64_t seed) {
  Dice dice(seed);
  const auto [n, m] = dice.one_in(8) ? std::pair(101, 130) : dice.pick({std::pair(5, 70), std::pair(53, 6)});
  return random_program(dice, n, m, near_steps + 1, false);
}

inline Grid with_own_indices(std::uint64_t seed) {
  Dice dice(seed);
  auto [n, m] = dice.one_in(10) ? std::pair<i64, i64>(133, 135) : dice.pick<std::pair<i64, i64>>({{19, 70}, {67, 23}});
  const bool is_loop = dice.one_in(2);
  const auto steps = [&, &rows = n, &columns = m](Grid x) {
    for (std::size_t left = (is_loop ? 1 : 2) + dice.below(2); left != 0; --left)
      x = indexed_step(dice, x, rows, columns, !is_loop);
    return x;
  };
  return is_loop ? iterate(2 + static_cast<int>(dice.below(5)), grid(n, m), steps) : steps(grid(n, m));
}

/// An array over all pairs of rows, a function of that, and then a fold or a product that makes it small again.
inline Grid over_pairs(std::uint64_t seed) {
  Dice dice(seed);
  const i64 n = dice.between(9, 40), m = dice.between(9, 40), depth = dice.between(2, 9);
  const Grid a = grid(n, depth), b = grid(m, depth, 2);
  const Cube terms = slice(a, all, newaxis, all) ^ b;
  Grid pairs = dice.one_in(2)   ? Grid(cast<u32>(matmul(a, transpose(b))))
               : dice.one_in(2) ? Grid(fold(terms, 7U, std::plus{}))
                                : Grid(minimum(terms, axis<2>));
  if (dice.one_in(2)) pairs = cond(slice(iota(n), all, newaxis) >= iota(m), pairs, 0U);
  if (dice.one_in(2)) pairs = pairs ^ maximum(pairs, axis<1>, keepdims);
  if (dice.one_in(3)) pairs = pairs + maximum(pairs, axis<0>, keepdims);
  switch (dice.below(3)) {
    case 0: return cast<u32>(matmul(pairs, grid(m, 9, 3)));
    case 1: return cast<u32>(matmul(transpose(pairs), grid(n, 9, 3)));
    default: return minimum(pairs * 3U, axis<1>, keepdims);
  }
}

}  // namespace pipelines
