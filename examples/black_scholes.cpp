// Prices European options by Black-Scholes on the best device there is, and checks every price.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <exception>
#include <numbers>
#include <random>
#include <vector>
#include <weft/weft.hpp>

namespace {

constexpr double rate = 0.02;
constexpr double volatility = 0.3;

/// The call and the put. The same code serves host numbers and weft's expressions.
template <class Real>
auto price(Real spot, Real strike, Real years) {
  using std::erfc, std::exp, std::log, std::sqrt;
  const auto normal_cdf = [](Real d) { return Real(0.5 * erfc(d * (-1 / std::numbers::sqrt2))); };
  const Real spread = volatility * sqrt(years);
  const Real d1 = (log(spot / strike) + (rate + volatility * volatility / 2) * years) / spread;
  const Real discounted = strike * exp(-rate * years);
  const Real call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
  return std::tuple<Real, Real>(call, call - spot + discounted);
}

std::vector<float> uniform(std::size_t count, float low, float high, std::mt19937& random) {
  std::vector<float> values(count);
  std::generate(values.begin(), values.end(), [&] { return std::uniform_real_distribution(low, high)(random); });
  return values;
}

}  // namespace

int main() try {
  const weft::Device device = weft::default_device();
  const bool interpreted = device.kind() == weft::DeviceKind::simulator || device.kind() == weft::DeviceKind::reference;
  const std::size_t count = interpreted ? 100'000 : 8'000'000;
  std::mt19937 random(1);
  const std::vector<float> spots = uniform(count, 5, 30, random);
  const std::vector<float> strikes = uniform(count, 1, 100, random);
  const std::vector<float> terms = uniform(count, 0.25F, 10, random);

  const weft::Buffer<float> spot = weft::upload(device, spots);
  const weft::Buffer<float> strike = weft::upload(device, strikes);
  const weft::Buffer<float> years = weft::upload(device, terms);
  const auto prices = weft::zip_with(weft::use(spot), weft::use(strike), weft::use(years), price<weft::Exp<float>>);
  fmt::print("{}\n{}\n", weft::describe(), weft::explain(device, prices));

  double worst = 0;
  std::size_t k = 0;
  for (const auto& [call, put] : weft::run(device, prices)) {
    const auto [exact_call, exact_put] = price<double>(spots[k], strikes[k], terms[k]);
    worst =
        std::isnan(call + put) ? INFINITY : std::max({worst, std::abs(call - exact_call), std::abs(put - exact_put)});
    ++k;
  }

  std::vector<double> seconds(interpreted ? 1 : 9);
  for (double& time : seconds) {
    const auto start = std::chrono::steady_clock::now();
    weft::release(weft::synchronize(weft::launch(device, prices)));
    time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(seconds.begin(), seconds.end());
  const double median = seconds[seconds.size() / 2];
  fmt::print("{} options on {} in {:.2f} ms: {:.0f} million a second\n", count, device.name(), median * 1e3,
             static_cast<double>(count) / median / 1e6);
  fmt::print("largest difference from double precision: {:.1e}, which is {}\n", worst,
             worst < 1e-4 ? "right" : "WRONG");
  return worst < 1e-4 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
