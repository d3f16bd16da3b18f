// The median and the spread of a million samples.
#include <weft/weft.hpp>

int main() try {
  const auto samples = 5 + 2 * weft::random_normal(1'000'000, 1);
  const auto deviations = samples - weft::mean(samples);
  const auto [median, spread] =
      weft::run(weft::slice(weft::sort(samples), 500'000), sqrt(weft::mean(deviations * deviations)));
  fmt::print("median {:.2f}, standard deviation {:.2f}\n", median.value(), spread.value());
  return std::abs(median.value() - 5) < 0.01 && std::abs(spread.value() - 2) < 0.01 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
