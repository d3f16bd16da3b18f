// A hand-written matrix product: each block stages square tiles of both factors in shared memory.
#include <fmt/format.h>

#include <exception>
#include <weft/weft.hpp>

int main() try {
  using namespace weft;
  const auto multiply = kernel("tiled_matmul", [](In<float, Dims<2>> a, In<float, Dims<2>> b, Out<float, Dims<2>> c) {
    const auto side = block_dim_x();
    const auto left = shared_array<float>(side, side);
    const auto right = shared_array<float>(side, side);
    const auto x = thread_idx_x();
    const auto y = thread_idx_y();
    const auto row = global_idx_y();
    const auto column = global_idx_x();
    Var total = 0.F;
    for_range(0, a.extent(1), side, [&](auto start) {
      const auto across = start + cast<std::int64_t>(x);
      const auto down = start + cast<std::int64_t>(y);
      left(y, x) = cond(row < a.extent(0) && across < a.extent(1), a(row, across), 0);
      right(y, x) = cond(down < b.extent(0) && column < b.extent(1), b(down, column), 0);
      sync_threads();
      for_range(0, side, [&](auto k) { total += left(y, k) * right(k, x); });
      sync_threads();
    });
    if_then(row < c.extent(0) && column < c.extent(1), [&] { c(row, column) = total; });
  });

  const Device device = default_device();
  const auto a = generate(extents(100, 70), [](auto i, auto j) { return cast<float>((i + 2 * j) % 7); });
  const auto b = generate(extents(70, 90), [](auto i, auto j) { return cast<float>((3 * i + j) % 5); });
  using Tiles = Launch2D<90, 100, 16, 16>;
  const auto c = synchronize(launch(device, Tiles{}, multiply, a, b, allocate<float>(device, extents(100, 90))));
  const bool right = run(all_of(use(c) == matmul(a, b))).value();
  fmt::print("{}on {} the product is {}\n", explain(Tiles{}, multiply), device.name(), right ? "right" : "WRONG");
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
