// Prices an option from 50 million random paths. The numbers are made where they are used, so nothing is stored.
#include <cmath>
#include <weft/weft.hpp>

int main() try {
  using namespace weft;
  constexpr std::int64_t paths = 50'000'000;
  constexpr float spot = 100, volatility = 0.2F;

  const auto final_price = spot * exp(volatility * random_normal(paths, 2024) - volatility * volatility / 2);
  const auto payoff = cast<double>(max(final_price - spot, 0));
  const auto price = mean(payoff);
  const auto error = sqrt((mean(payoff * payoff) - price * price) / paths);
  fmt::print("{}\n", explain(default_device(), price, error));

  const auto [estimate, standard_error] = run(price, error);
  const double exact = spot * std::erf(volatility / std::sqrt(8.0));
  fmt::print("price {:.4f} +- {:.4f}; Black and Scholes give {:.4f}\n", estimate.value(), standard_error.value(),
             exact);
  return std::abs(estimate.value() - exact) < 4 * standard_error.value() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
