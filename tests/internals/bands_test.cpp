// Products that a GPU computes a band at a time. The device here does so at sizes so small that bands have many edges.
#include "internals/graphs.hpp"
#include "support/eager_stages.hpp"

namespace bands {
namespace {

using Batch = Acc<i64, Dims<3>>;

Batch numbers(i64 batches, i64 rows, i64 columns, unsigned seed) {
  return use(random_values<i64>(batches * rows * columns, -9, 9, seed), extents(batches, rows, columns));
}

Batch turned(const Batch& x) { return transpose(x, axis<0>, axis<2>, axis<1>); }

Device eager_device() {
  Device gpu = device("simulator:41");
  stage_small_arrays(tunings_of(*gpu.weft_state()));
  tunings_of(*gpu.weft_state()).band_rows = 4;
  return gpu;
}

/// One step from square scores to others. The first `near_steps` need only the same row.
constexpr std::size_t near_steps = 7, all_steps = 13;

Batch step(std::size_t kind, const Batch& s, const Batch& x, i64 batches, i64 n) {
  switch (kind) {
    case 0: return s - maximum(s, axis<2>, keepdims);
    case 1: return generate(s.extents(), [&](auto b, auto i, auto j) { return cond(j <= i, s(b, i, j), b - 7); });
    case 2: return compute(s % 11) * numbers(batches, n, n, 7);
    case 3: return s + matmul(matmul(s % 5, x), turned(x));
    case 4: return s ^ generate(extents(batches, n, n), [](auto b, auto i, auto j) { return (i * i + b) / (j + 1); });
    case 5: return reverse(s, axis<2>) + stencil(s, boundary::wrap, [](auto v) { return v(0, 0, 1); });
    case 6: return turned(turned(s) + sum(x, axis<2>, keepdims));
    case 7: return s - minimum(s, axis<1>, keepdims);
    case 8: return s + sum(s % 3);
    case 9: return s + matmul(x, turned(matmul(turned(s % 5), x)));
    case 10: return s + turned(s);
    case 11: return reshape(reshape(s, extents(batches * n, n)) + iota(n), extents(batches, n, n));
    default: return s + sum(s % 3, axis<0>);
  }
}

/// An array with the shape of `x`.
Batch summary(std::size_t kind, const Batch& s, const Batch& x) {
  switch (kind) {
    case 0: return matmul(s, x);
    case 1: return matmul(turned(s), x) + matmul(s, x);
    case 2:
      return x + reshape(argmin(s, axis<1>) + fold(s, 5, std::plus{}, axis<1>), sum(s, axis<2>, keepdims).extents());
    default: return generate(x.extents(), [&](auto b, auto i, auto k) { return s(b, i, (i + k) % 7); });
  }
}

}  // namespace

TEST_CASE("random functions of scores give the same integers in bands") {
  const Device gpu = eager_device();
  const char* const trials = std::getenv("STAGE_TRIALS");
  for (u64 seed = 0; seed != (trials != nullptr ? std::stoull(trials) : 24); ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const i64 batches = dice.pick({1, 2, 7});
    const i64 n = dice.pick({17, 24});
    const bool is_near = dice.one_in(2);
    const std::array kinds{dice.below(near_steps), dice.below(is_near ? near_steps : all_steps), dice.below(4)};
    const auto layer = [&](const Batch& x) -> Batch {
      const Batch scores = matmul(x, turned(x + 1));
      return summary(kinds[2], step(kinds[0], step(kinds[1], scores, x, batches, n), x, batches, n), x) % 10;
    };
    const Batch x = numbers(batches, n, 3, 1);
    const Batch result = dice.one_in(3) ? iterate(2, x, layer) : dice.one_in(2) ? layer(layer(x)) : layer(x);
    if (is_near) CHECK(explain(gpu, layer(x)).launches > explain(gpu, layer(x)).kernels);
    REQUIRE(first_difference(run(gpu, result), run(device("reference"), result)) == -1);
  }
}

TEST_CASE("bands keep the order of a fold across them, and the faults of each row") {
  const Device gpu = eager_device();
  const Batch x = numbers(1, 21, 2, 2);
  const Batch s = matmul(x, turned(x));
  const auto composed = fold1(zip(cast<u32>(s) | 1U, cast<u32>(s)), compose, axis<1>);
  CHECK(explain(gpu, composed).launches > explain(gpu, composed).kernels);
  CHECK(first_difference(run(gpu, composed), run(device("reference"), composed)) == -1);
  const auto bias = iota(20);
  const auto biased = generate(s.extents(), [&](auto b, auto i, auto j) { return s(b, i, j) + bias(i); });
  CHECK_ERROR(IndexError, "20", run(gpu, matmul(biased, x)));
  CHECK_ERROR(ShapeError, "", run(gpu, matmul(s + numbers(1, 20, 21, 3), x)));
}

}  // namespace bands
