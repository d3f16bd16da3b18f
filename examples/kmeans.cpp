// Finds the centres of four clouds of points by Lloyd's k-means, looping until they stop moving.
#include <weft/weft.hpp>

int main() try {
  using namespace weft;
  using Point = std::tuple<float, float>;
  constexpr int count = 1'000'000, k = 4;

  const auto truth = use<Point>({{-5, -5}, {-4, 6}, {5, -3}, {6, 6}});
  const auto [true_x, true_y] = unzip(gather(truth, iota(count) % k));
  const auto points = compute(zip(true_x + random_normal(count, 1), true_y + random_normal(count, 2)));

  const auto distance = [](auto a, auto b) {
    const auto dx = get<0>(a) - get<0>(b), dy = get<1>(a) - get<1>(b);
    return dx * dx + dy * dy;
  };
  const auto improve = [&](auto state) {
    const Acc<Point> centres = std::get<0>(state);
    const auto nearest = argmin(zip_with(replicate(points, all, k), replicate(centres, count, all), distance), axis<1>);
    const auto total = [&](auto values) { return scatter(values, nearest, fill(k, 0.F), std::plus{}); };
    const auto [x, y] = unzip(points);
    const auto members = total(fill(count, 1.F));
    const auto moved = zip(total(x) / members, total(y) / members);
    return std::tuple(moved, maximum(zip_with(moved, centres, distance)));
  };
  const auto guess = use<Point>({{-1, -1}, {-1, 1}, {1, -1}, {1, 1}});
  const auto still_moving = [](auto state) { return std::get<1>(state) > 1e-7F; };
  const Acc<Point> centres = std::get<0>(awhile(std::tuple(guess, unit(1.F)), still_moving, improve));

  const auto [found, error] = run(centres, sqrt(maximum(zip_with(centres, truth, distance))));
  fmt::print("centres {}\nat most {:.4f} from the true ones\n", found, error.value());
  return error.value() < 0.02 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
