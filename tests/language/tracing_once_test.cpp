// A lambda is called once, however often the program runs it. What would then go wrong must be refused.
#include "support/test.hpp"

TEST_CASE("a repeated function cannot assign to what it has captured") {
  const Acc<int> xs = use({1, 2, 3});
  Exp<int> count;
  Acc<int> kept = xs;
  const auto counting = [&](auto, auto state) { return count += 1, state; };
  const auto keeping = [&](Acc<int> state) { return kept = kept + 1, state; };
  CHECK_ERROR(Error, fmt::format("tracing_once_test.cpp:{})", __LINE__), for_loop(5, 0, counting));
  CHECK_ERROR(Error, fmt::format("tracing_once_test.cpp:{})", __LINE__), iterate(5, xs, keeping));
  CHECK_ERROR(Error, "declared outside", iterate(5, xs, counting));
  CHECK_ERROR(Error, "declared outside",
              awhile(
                  xs, [](auto now) { return sum(now) < 0; }, keeping));
  CHECK_ERROR(Error, "declared outside", unfold(5, xs, [&](auto, auto now) { return std::tuple(keeping(now), now); }));
  CHECK_ERROR(Error, "declared outside", vmap(replicate(xs, 2, all), keeping));
  CHECK_ERROR(Error, "declared outside", fold(xs, 0, counting));
  CHECK_ERROR(Error, "declared outside", stencil(xs, boundary::clamp, [&](auto s) { return counting(0, s(0)); }));
  CHECK_ERROR(Error, "declared outside", for_loop(5, 0, [count](auto, auto) mutable { return count += 1; }));
  CHECK_ERROR(Error, "declared outside",
              map(xs, [](auto x) { return for_loop(5, 0, [&](auto, auto state) { return x += 1, state; }); }));
  CHECK_ERROR(
      Error, "declared outside",
      launch(default_device(), Launch1D<1, 1>{},
             kernel("chooses", [&](Out<int> out) { if_then(out(0) > 0, [&] { kept = xs; }); }), std::vector<int>{0}));
}

TEST_CASE("a repeated function may assign to its parameters and its own variables") {
  const auto step = [](std::vector<Acc<int>> state) {
    Acc<int> doubled = state[0];
    doubled = vmap(doubled, [](auto row) { return row += row; });
    doubled = map(doubled, [](auto x) { return x = for_loop(2, x, [](auto, auto y) { return y += 1; }); });
    state[0] = doubled;
    return state;
  };
  std::vector<Acc<int>> state{use({1, 2})};
  state = iterate(2, state, step);
  CHECK(text(state[0]) == "[10, 14]");
}

TEST_CASE("random numbers must differ between rounds and rows") {
  const Acc<float> start = fill(500, 0.F);
  const auto same_noise = [](Acc<float> x) { return x + random_normal(500, 42); };
  CHECK_ERROR(Error, "same numbers in each round", iterate(100, start, same_noise));
  CHECK_ERROR(Error, "make the array before the vmap", vmap(replicate(start, 2, all), same_noise));
  CHECK_ERROR(Error, "each round",
              awhile(
                  start, [](auto x) { return sum(x) < 1; }, same_noise));
  CHECK_ERROR(Error, "each round", unfold(2, start, [&](auto, auto x) { return std::tuple(x, same_noise(x)); }));

  const auto walk = [&](const auto& seed) {
    return iterate(100, start, [&](auto i, auto x) { return x + random_normal(500, seed, i); });
  };
  CHECK(std::abs(run(variance(walk(42))).value() - 100) < 25);
  CHECK_ERROR(Error, "each row", vmap(iota(2), [&](auto) { return walk(42); }));
  CHECK_ERROR(Error, "each round", iterate(2, start, [&](auto x) { return x + walk(42); }));

  // The row reaches the seed only through the state of the inner loop.
  const auto chain = [](Acc<u32, Extents<>> seed) {
    return iterate(2, seed, [](auto now) { return random_bits(extents(), the(now)); });
  };
  const std::vector<u32> ends = values(vmap(use({1U, 2U}), chain));
  CHECK(ends[0] != ends[1]);

  const Acc<float> noise = random_uniform(500, 42);
  CHECK(values(iterate(2, start, [&](auto x) { return x + noise; })) == values(noise * 2));
}

TEST_CASE("a function of vectors that captures is called before compile returns") {
  int factor = 2;
  const auto scaled = [&](std::vector<Acc<int>> arrays) { return (arrays[0] + arrays[1]) * factor; };
  const auto program = compile(VectorLengths{2}, scaled);
  factor = 0;
  using Vectors = std::vector<std::vector<int>>;
  CHECK(download(synchronize(program(Vectors{{1}, {2}})))(0) == 6);
  CHECK_ERROR(ShapeError, "a vector of 2 arrays was given 1", program(Vectors{{1}}));
  CHECK_ERROR(ShapeError, "2 lengths for a function of 1", compile(VectorLengths{2, 2}, scaled));
}
