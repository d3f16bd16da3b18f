// Arrays that stay on chip between kernels: bands and windows on a CPU, and tiles on a GPU.
#include "fuzz/pipelines.hpp"
#include "internals/graphs.hpp"

namespace {

using namespace pipelines;

template <class T, class E>
bool agrees(const Device& on, const Acc<T, E>& program) {
  return first_difference(run(on, program), run(device("reference"), program)) == -1;
}

bool mentions(const Report& report, std::string_view words) { return report.text.find(words) != std::string::npos; }

/// Holds random programs against `reference`, and counts the plans that have each of two phrases.
std::array<int, 2> try_programs(const Device& on, std::uint64_t count, Grid (*make)(std::uint64_t),
                                std::array<const char*, 2> phrases) {
  std::array<int, 2> found{};
  for (std::uint64_t seed = 0; seed != count; ++seed) {
    CAPTURE(seed);
    const Grid program = make(seed);
    REQUIRE(agrees(on, program));
    const Report report = explain(on, program);
    for (const std::size_t k : {0U, 1U}) found.at(k) += mentions(report, phrases.at(k)) ? 1 : 0;
  }
  return found;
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
  for (const int threads : {2, 5}) {
    const auto [staged, windowed] =
        try_programs(eager_cpu(threads), 30, for_bands, {" stages, which save", "only a window of it"});
    CHECK(staged > 15);
    CHECK(windowed > 3);
  }
}

TEST_CASE("random pipelines and time steps give the same bits in a GPU's tiles") {
  const auto [once, repeated] = try_programs(eager_simulator(), 80, for_tiles, {"stages on a tile", "rounds at once"});
  CHECK(once >= 4);
  CHECK(repeated > 8);
}

TEST_CASE("a GPU's tiles take stencils that compute their indices, and those that shrink the grid") {
  const auto [once, repeated] =
      try_programs(eager_simulator(), 60, with_own_indices, {"stages on a tile", "rounds at once"});
  CHECK(once > 10);
  CHECK(repeated > 10);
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
