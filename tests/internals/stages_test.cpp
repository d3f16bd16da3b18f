// Arrays that stay on chip between kernels: bands and windows on a CPU, and tiles on a GPU. The devices here have them
// at sizes so small that every array has many edges.
#include "internals/graphs.hpp"
#include "support/eager_stages.hpp"
#include "weft/backends/backends.hpp"

namespace {

using Grid = Acc<u32, Dims<2>>;
using Cube = Acc<u32, Dims<3>>;

Grid grid(i64 rows, i64 columns, unsigned seed = 1) {
  return use(random_values<u32>(rows * columns, 0, 1000, seed), extents(rows, columns));
}

/// It cuts its launches for `threads`, however many there really are.
Device eager_cpu(int threads) {
  const std::shared_ptr<DeviceState> state = cpu::open();
  state->backend->target()->processors = threads;
  Tunings& tunings = tunings_of(*state);
  stage_small_arrays(tunings);
  tunings.cpu_task = 128;
  tunings.cpu_loop_steps = 1 << 30;
  tunings.cpu_split_update_cells = 1000;
  return Device(state);
}

Device eager_simulator() {
  const std::shared_ptr<DeviceState> state = simulator::open("simulator:31");
  stage_small_arrays(tunings_of(*state));
  tunings_of(*state).block_loop_cells = 0;
  tunings_of(*state).split_update_cells = 5000;
  return Device(state);
}

template <class T, class E>
bool agrees(const Device& on, const Acc<T, E>& program) {
  return first_difference(run(on, program), run(device("reference"), program)) == -1;
}

bool mentions(const Report& report, std::string_view words) { return report.text.find(words) != std::string::npos; }

template <class Boundary>
Grid blurred(const Grid& x, Boundary edge) {
  return stencil(x, edge, [](auto s) { return s(-1, 0) + 3U * s(1, 1) + 5U * s(0, -1) + 7U * s(0, 0); });
}

/// One step of a simulation or of a pipeline, from two grids of n by m. The numbers that it draws are arguments of its
/// kernels, so a few kernels serve all programs. The first `near_steps` reach only a few cells.
constexpr std::size_t near_steps = 11, all_steps = 22;

Grid step(std::size_t kind, Dice& dice, const Grid& x, const Grid& y, i64 n, i64 m) {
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
Grid random_program(Dice& dice, i64 n, i64 m, std::size_t kinds, bool has_barriers) {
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
Exp<i64> near_index(std::size_t spelling, const Exp<i64>& i, i64 offset, i64 n) {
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
Grid indexed_step(Dice& dice, const Grid& x, i64& n, i64& m, bool may_shrink) {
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

Cube product(const Cube& a, const Cube& b) { return cast<u32>(matmul(a, b)); }

Cube attend(const Cube& q, const Cube& k, const Cube& v) {
  const Cube scores = product(q, transpose(k, axis<0>, axis<2>, axis<1>));
  return product(scores ^ maximum(scores, axis<2>, keepdims), v);
}

Cube cube(i64 planes, i64 rows, i64 columns, unsigned seed = 1) {
  return reshape(grid(planes * rows, columns, seed), extents(planes, rows, columns));
}

}  // namespace

TEST_CASE("random pipelines and time steps give the same bits as stages on a CPU") {
  const std::uint64_t count = std::getenv("STAGE_TRIALS") != nullptr ? std::stoull(std::getenv("STAGE_TRIALS")) : 60;
  const std::array devices{eager_cpu(2), eager_cpu(5)};
  std::uint64_t staged = 0, windowed = 0;
  for (std::uint64_t seed = 0; seed != count; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const Device& on = devices.at(seed % 2);
    const Grid program = random_program(dice, dice.pick({67, 128, 301}), dice.pick({9, 16}), all_steps, true);
    REQUIRE(agrees(on, program));
    const Report report = explain(on, program);
    staged += mentions(report, " stages, which save") ? 1U : 0U;
    windowed += mentions(report, "only a window of it") ? 1U : 0U;
  }
  CHECK(staged > count / 2);
  CHECK(windowed > count / 8);
}

TEST_CASE("random pipelines and time steps give the same bits in a GPU's tiles") {
  const std::uint64_t count = std::getenv("STAGE_TRIALS") != nullptr ? std::stoull(std::getenv("STAGE_TRIALS")) : 80;
  const Device on = eager_simulator();
  std::uint64_t once = 0, repeated = 0;
  for (std::uint64_t seed = 0; seed != count; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const auto [n, m] = dice.one_in(8) ? std::pair(101, 130) : dice.pick({std::pair(5, 70), std::pair(53, 6)});
    const Grid program = random_program(dice, n, m, near_steps + 1, false);
    REQUIRE(agrees(on, program));
    const Report report = explain(on, program);
    once += mentions(report, "stages on a tile") ? 1U : 0U;
    repeated += mentions(report, "rounds at once") ? 1U : 0U;
  }
  CHECK(once >= count / 20);
  CHECK(repeated > count / 10);
}

TEST_CASE("a GPU's tiles take stencils that compute their indices, and those that shrink the grid") {
  const std::uint64_t count = std::getenv("STAGE_TRIALS") != nullptr ? std::stoull(std::getenv("STAGE_TRIALS")) : 60;
  const Device on = eager_simulator();
  std::uint64_t once = 0, repeated = 0;
  for (std::uint64_t seed = 0; seed != count; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const auto [n, m] = dice.one_in(10) ? std::pair(133, 135) : dice.pick({std::pair(19, 70), std::pair(67, 23)});
    const bool is_loop = dice.one_in(2);
    i64 rows = n, columns = m;
    const auto steps = [&](Grid x) {
      for (std::size_t left = (is_loop ? 1 : 2) + dice.below(2); left != 0; --left)
        x = indexed_step(dice, x, rows, columns, !is_loop);
      return x;
    };
    const Grid program = is_loop ? iterate(2 + static_cast<int>(dice.below(5)), grid(n, m), steps) : steps(grid(n, m));
    REQUIRE(agrees(on, program));
    const Report report = explain(on, program);
    once += mentions(report, "stages on a tile") ? 1U : 0U;
    repeated += mentions(report, "rounds at once") ? 1U : 0U;
  }
  CHECK(once > count / 6);
  CHECK(repeated > count / 6);
}

TEST_CASE("a GPU's tile reports the faults of right cells, and none of its halo") {
  const Device on = eager_simulator();
  // Each step adds one to the slope that the next looks up. From a wrong neighbour it would be far outside the table.
  const Acc<u32> table = compute(cast<u32>(iota(12)) + 1U);
  const auto steepen = [&](const Grid& x) -> Grid {
    return generate(x.extents(), [&](auto i, auto j) {
      const auto slope = cond(i == 0, x(i + 1, j) - x(i, j), x(i, j) - x(i - 1, j));
      return table(slope - 1U) * cast<u32>(i);
    });
  };
  const Grid ramp = compute(generate(extents(140, 135), [](auto i, auto /*j*/) { return cast<u32>(i); }));
  CHECK(mentions(explain(on, steepen(steepen(steepen(ramp)))), "3 stages on a tile"));
  CHECK(agrees(on, steepen(steepen(steepen(ramp)))));
  CHECK(mentions(explain(on, iterate(12, ramp, steepen)), "rounds at once"));
  CHECK(agrees(on, iterate(12, ramp, steepen)));
  const auto message = [](const Device& where, const Grid& program) -> std::string {
    try {
      static_cast<void>(run(where, program));
    } catch (const Error& error) {
      return error.what();
    }
    return "no fault";
  };
  const Device reference = device("reference");
  CHECK(message(on, iterate(13, ramp, steepen)) == message(reference, iterate(13, ramp, steepen)));
  // A fault in one cell is the first, although it spoils the cells of the next tile.
  for (const i64 row : {44, 45, 47, 61, 62}) {
    const Grid dented = compute(update(ramp, range(row, 140), 70, slice(ramp, range(row, 140), 70) + 100U));
    CHECK(message(reference, iterate(6, dented, steepen)) != "no fault");
    CHECK(message(on, iterate(6, dented, steepen)) == message(reference, iterate(6, dented, steepen)));
    CHECK(message(on, steepen(steepen(dented))) == message(reference, steepen(steepen(dented))));
  }
}

TEST_CASE("edges that are copied in each round do not widen a GPU's halo in each") {
  const Device on = eager_simulator();
  // The last tile keeps from one row or column to several.
  for (const i64 more : {0, 1, 2, 3}) {
    const i64 n = 78 + more, m = 110 + more;
    const auto step = [&](Grid u) {
      u = blurred(u, boundary::constant(3U));
      u = update(u, 0, all, slice(u, 1, all));
      u = update(u, n - 1, all, slice(u, n - 2, all));
      return update(u, all, m - 1, slice(u, all, m - 2) + slice(u, all, m - 3));
    };
    CHECK(mentions(explain(on, iterate(9, grid(n, m), step)), "4 rounds at once"));
    CHECK(agrees(on, iterate(9, grid(n, m), step)));
  }
}

TEST_CASE("stages of rank 1 and 3, and steps that follow the counter") {
  const Acc<u32> line = flatten(grid(1, 7000));
  const auto on_line = [](auto t, Acc<u32> x) {
    x = stencil(x, boundary::wrap, [](auto s) { return s(-2) + 3U * s(1); });
    x = update(x, 0, cast<u32>(t * 2 + 1));
    return update(x, range(1, 7000), slice(x, range(0, 6999)) * 5U + slice(x, range(1, 7000)));
  };
  const auto in_cube = [](const Cube& x) {
    return stencil(x, boundary::by_axis(boundary::wrap, boundary::mirror, boundary::wrap),
                   [](auto s) { return s(-1, 0, 0) + 3U * s(1, 1, -1) + 5U * s(0, -1, 1); });
  };
  const Device gpu = eager_simulator();
  const Device host = eager_cpu(2);
  CHECK(mentions(explain(gpu, iterate(11, line, on_line)), "rounds at once"));
  CHECK(agrees(gpu, iterate(11, line, on_line)));
  CHECK(mentions(explain(host, iterate(11, line, on_line)), " stages, which save"));
  CHECK(agrees(host, iterate(11, line, on_line)));
  CHECK(mentions(explain(host, iterate(5, cube(90, 3, 5), in_cube)), " stages, which save"));
  CHECK(agrees(host, iterate(5, cube(90, 3, 5), in_cube)));
}

TEST_CASE("a GPU's tiles take each plane of a stack, once and for several rounds") {
  const auto in_planes = [](const Cube& x) -> Cube {
    const Cube y = stencil(x, boundary::by_axis(boundary::clamp, boundary::mirror, boundary::wrap),
                           [](auto s) { return s(0, 1, -1) + 3U * s(0, -1, 0) * s(0, 0, 1) + cast<u32>(s.index(0)); });
    return stencil(y, boundary::constant(9U), [](auto s) { return s(0, -1, 1) + 5U * s(0, 1, 0) + 7U * s(0, 0, -1); });
  };
  const auto across = [](const Cube& x) { return stencil(x, boundary::wrap, [](auto s) { return s(1, 0, 1) * 3U; }); };
  const Device gpu = eager_simulator();
  for (const auto& [planes, n, m] : {std::tuple(4, 131, 130), std::tuple(5, 7, 9), std::tuple(0, 7, 9)}) {
    CAPTURE(planes, n, m);
    const Cube x = reshape(grid(planes * n, m), extents(planes, n, m));
    CHECK(mentions(explain(gpu, in_planes(x)), "stages on a tile") == (planes != 0));
    CHECK(mentions(explain(gpu, iterate(5, x, in_planes)), "rounds at once"));
    CHECK(agrees(gpu, across(in_planes(across(x)))));
    // The first stage reads memory, and so may reach other planes.
    const Cube deep = stencil(x, boundary::by_axis(boundary::mirror, boundary::wrap, boundary::constant(2U)),
                              [](auto s) { return s(-1, 0, 1) * s(1, 1, 0) + 3U * s(0, 0, 0) + s(2, 0, 0); });
    if (planes != 0) CHECK(explain(gpu, in_planes(deep)).kernels == 1);
    CHECK(agrees(gpu, in_planes(deep)));
    CHECK(agrees(gpu, iterate(5, x, in_planes)));
  }
}

TEST_CASE("the channels of an image follow an array that is broadcast over them") {
  const Device on = eager_cpu(2);
  const Cube image = cube(3, 300, 9);
  const Grid soft = compute(blurred(compute(blurred(slice(image, 1, all, all), boundary::clamp)), boundary::mirror));
  const Cube shaded = compute(image * soft);
  CHECK(mentions(explain(on, shaded), "one of 5 stages"));
  CHECK(agrees(on, shaded));
  // The second map overwrites the first one's result, and a total ends the stages.
  CHECK(agrees(on, Cube(shaded * 3U + soft)));
  CHECK(agrees(on, Cube(shaded * soft + maximum(shaded))));
}

TEST_CASE("a GPU's tile takes the steps of a red-black relaxation") {
  const Grid source = grid(61, 75, 2);
  const auto sweep = [&](Grid u) {
    for (const auto& [i, j] : {std::pair(1, 1), std::pair(2, 2), std::pair(1, 2), std::pair(2, 1)}) {
      const auto part = [](const Grid& of, i64 row, i64 column) {
        return slice(of, range(row, row + 57, 2), range(column, column + 71, 2));
      };
      u = update(u, range(i, i + 57, 2), range(j, j + 71, 2),
                 part(u, i - 1, j) + 3U * part(u, i + 1, j) + 5U * part(u, i, j - 1) + 7U * part(u, i, j + 1) +
                     part(source, i, j));
    }
    return u;
  };
  const Device on = eager_simulator();
  CHECK(mentions(explain(on, iterate(3, grid(61, 75), sweep)), "weft_time_tiled"));
  CHECK(agrees(on, iterate(3, grid(61, 75), sweep)));
}

TEST_CASE("chained products start their sums again over many keys") {
  const std::shared_ptr<DeviceState> state = simulator::open("simulator:32");
  tunings_of(*state).longest_chain = 16;
  const auto halves = [](i64 rows, i64 columns, unsigned seed) {
    return cast<half>(cast<int>(grid(rows, columns, seed) % 3U) - 1);
  };
  using Halves = Acc<half, Dims<2>>;
  const Halves q = compute(halves(9, 8, 1)), k = compute(halves(8, 200, 2)), v = compute(halves(200, 8, 3));
  const Halves program = matmul(max(matmul(q, k), 0), v);
  CHECK(explain(Device(state), program).source.find("scratch") != std::string::npos);
  CHECK(mentions(explain(Device(state), program), "weft_chained_products"));
  CHECK(agrees(Device(state), program));
}

TEST_CASE("stages report the fault of the first kernel that has one, and no other") {
  const Device on = eager_cpu(2);
  const Acc<u32> table = use(std::vector<u32>{1, 2, 3});
  const auto program = [&](i64 bad_row) {
    const Grid first =
        compute(generate(extents(400, 9), [&](auto i, auto j) { return table(cond(i == bad_row, 7, j % 3)); }));
    const Grid second = compute(blurred(first, boundary::clamp));
    return generate(second.extents(),
                    [&](auto i, auto j) { return second(i, j) / cond(i == 2 && bad_row > 0, 0U, 1U); });
  };
  CHECK(mentions(explain(on, program(-1)), "one of 3 stages"));
  CHECK(agrees(on, program(-1)));
  CHECK_ERROR(IndexError, "index [7]", run(on, program(390)));
}

TEST_CASE("stages that run out of memory at any point leak nothing, and their program still works") {
  const Device on = eager_cpu(2);
  const auto steps = [](const Grid& start) {
    const auto step = [](const Grid& x) { return blurred(compute(blurred(x, boundary::wrap)), boundary::clamp); };
    const Grid last = iterate(3, start, step);
    return Grid(last + maximum(last));
  };
  const auto start = run(on, grid(400, 40));
  const auto wanted = run(device("reference"), steps(use(start)));
  const auto program = compile(on, steps);
  const std::size_t held = on.statistics().bytes_in_use;
  int failures = 0;
  for (std::size_t limit = held + 1;; limit += 8000) {
    CAPTURE(limit);
    on.set_memory_limit(limit);
    try {
      const auto result = download(synchronize(program(start)));
      CHECK(result == wanted);
      break;
    } catch (const OutOfMemory&) {
      ++failures;
    }
    REQUIRE(on.statistics().bytes_in_use == held);
  }
  CHECK(failures > 10);
  CHECK(mentions(explain(on, steps(use(start))), " stages, which save"));
}

TEST_CASE("a CPU holds only some rows of the scores of attention, and of their transposed product") {
  for (const int threads : {1, 2, 7}) {
    CAPTURE(threads);
    const Device on = eager_cpu(threads);
    const Cube q = cube(2, 1100, 8), k = cube(2, 530, 8, 2), v = cube(2, 530, 9, 3);
    const auto wanted = [](const Cube& program) { return run(device("cpu"), Options{.fuse = false}, program); };
    const std::size_t scores = std::size_t{2} * 1100 * 530 * sizeof(u32);
    CHECK(explain(on, attend(q, k, v)).temporary_bytes < scores / 2);
    on.trim();
    CHECK(run(on, attend(q, k, v)) == wanted(attend(q, k, v)));
    const Cube weights = product(q, transpose(k, axis<0>, axis<2>, axis<1>)) ^ 5U;
    const Cube back = product(transpose(weights, axis<0>, axis<2>, axis<1>), q);
    CHECK(explain(on, back).temporary_bytes < scores / 2);
    CHECK(run(on, back) == wanted(back));
  }
}

TEST_CASE("attention over 4,096 tokens takes 16 MiB of temporaries, and twice that over twice as many") {
  const auto temporaries = [](i64 tokens) {
    const Acc<float, Dims<3>> x = compute(fill(extents(8, tokens, 64), 1.F));
    const Acc<float, Dims<3>> scores = matmul(x, transpose(x, axis<0>, axis<2>, axis<1>));
    const Acc<float, Dims<3>> powers = exp(scores - maximum(scores, axis<2>, keepdims));
    const Device two = Device(cpu::open());
    two.weft_state()->backend->target()->processors = 2;
    const std::size_t input = static_cast<std::size_t>(tokens) * 8 * 64 * sizeof(float);
    return explain(two, matmul(powers / sum(powers, axis<2>, keepdims), x)).temporary_bytes - input;
  };
  CHECK(temporaries(4096) <= std::size_t{16} << 20);
  CHECK(temporaries(8192) <= std::size_t{32} << 20);
}

TEST_CASE("a loop of stencils takes a grid that has one row by its type") {
  const auto row = reshape(grid(1, 700), extents(lit<1>, 700));
  const auto steps = iterate(9, row, [](const auto& x) {
    return stencil(x, boundary::wrap, [](auto s) { return s(-1, 0) + 3U * s(1, 1) + 5U * s(0, -1); });
  });
  CHECK(run(eager_simulator(), steps) == run(device("reference"), steps));
}
