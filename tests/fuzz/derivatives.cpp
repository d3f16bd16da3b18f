// Differentiates random programs. The two modes must agree with each other, and with central differences wherever the
// program is smooth; and the default device must agree with `reference`. Usage: weft_fuzz_derivatives COUNT
// [FIRST_SEED]
#include <fmt/format.h>

#include <cstdio>
#include <weft/autodiff.hpp>

#include "../support/groups.hpp"
#include "axes.hpp"
#include "recurrences.hpp"
#include "weft/ir/print.hpp"
#include "weft/ir/trace.hpp"

namespace {

using Numbers = std::vector<double>;
using Vector = weft::Acc<double>;

Numbers random_numbers(Dice& dice, std::size_t count) {
  Numbers numbers(count);
  for (double& number : numbers) number = to_double(ScalarType::f64, random_scalar(dice, ScalarType::f64));
  return numbers;
}

/// A function from a vector to a vector, as the choices that build it.
struct Recipe {
  enum class Order : std::uint8_t { first, over_reverse, over_forward };

  explicit Recipe(std::uint64_t seed) {
    Dice dice(seed);
    for (std::size_t rank = dice.pick<std::size_t>({1, 1, 2, 2, 3}); extents.size() != rank;)
      extents.push_back(dice.one_in(30) ? 0 : dice.between(1, rank == 1 ? 40 : 6));
    for (std::size_t count = 1 + dice.below(5); steps.size() != count;) steps.push_back(dice.bits());
    order = dice.pick({Order::first, Order::first, Order::first, Order::over_reverse, Order::over_forward});
  }

  [[nodiscard]] Vector plain(const Vector& x) const {
    NodeList shape;
    for (const std::int64_t extent : extents) shape.push_back(make_host_value(ScalarType::i64, to_bits(extent)));
    std::vector<Sample> made{{make_reshape(x.weft_node(), shape), extents}};
    for (const std::uint64_t step : steps)
      made.push_back(ArrayMaker(step, 70, false).apply(made.back(), made[step % made.size()]));
    // The weights keep the fields from cancelling, and what is not finite is left out.
    const auto weighted = [](const NodeList& element) {
      NodeRef total = make_constant(ScalarType::f64, 0);
      for (const Id field : float_fields(types_of(element)))
        total = total * constant_like(total, 0.7) + make_convert(ScalarType::f64, element[field]);
      return NodeList{make_cond(magnitude(total) < constant_like(total, 1e4), total, constant_like(total, 0))};
    };
    return {Adopt{}, make_flatten(make_map(made.back().node, weighted))};
  }

  Vector operator()(const Vector& x) const {
    if (order == Order::over_reverse) return weft::grad(x, [&](const Vector& y) { return sum(sin(plain(y))); });
    if (order == Order::over_forward)
      return std::get<1>(weft::jvp(x, cos(x), [&](const Vector& y) { return plain(y); }));
    return plain(x);
  }

  std::vector<std::int64_t> extents;
  std::vector<std::uint64_t> steps;
  Order order;
};

/// An inner product, and the sum of the sizes of its terms.
struct Product {
  Product(const Numbers& a, const Numbers& b) {
    for (std::size_t k = 0; k != std::min(a.size(), b.size()); ++k)
      value += a[k] * b[k], scale += std::abs(a[k] * b[k]);
    if (a.size() != b.size()) value = NAN;
  }

  [[nodiscard]] bool is_near(double other, double tolerance) const {
    return std::abs(value - other) <= tolerance * scale;
  }

  double value = 0, scale = 1;
};

struct Tally {
  std::uint64_t smooth = 0, nonzero = 0, singular = 0;
};

/// What is wrong, or an empty string.
std::string judge(const Recipe& f, std::uint64_t seed, Tally& tally) try {
  const weft::Device reference = weft::device("reference");
  Dice dice(seed);
  const Numbers point = random_numbers(dice, static_cast<std::size_t>(checked_size(f.extents)));
  const Numbers direction = random_numbers(dice, point.size());
  const Vector x = weft::use(point);
  const auto at = [&](double step) { return weft::run(reference, f(x + step * weft::use(direction))).to_vector(); };
  // Some operations do not fit the extents that they meet.
  try {
    at(0);
  } catch (const weft::ShapeError&) {
    return ++tally.singular, "";
  }
  const Numbers weights = random_numbers(dice, at(0).size());
  const Vector pulled = std::get<1>(weft::vjp(x, weft::use(weights), f));
  const Vector pushed = std::get<1>(weft::jvp(x, weft::use(direction), f));

  const Product forward(weft::run(reference, pushed).to_vector(), weights);
  const Product backward(weft::run(reference, pulled).to_vector(), direction);
  const double middle = Product(at(0), weights).value;
  // At a singularity, each mode may be infinite or NaN in its own way.
  if (!(forward.scale < 1e8 && std::isfinite(middle))) return ++tally.singular, "";
  constexpr double step = 1e-6;
  const double above = (Product(at(step), weights).value - middle) / step;
  const double below = (middle - Product(at(-step), weights).value) / step;
  const bool is_smooth = std::abs(above - below) < 1e-4 * forward.scale;
  if (!std::isfinite(backward.value) && !is_smooth) return ++tally.singular, "";
  if (!backward.is_near(forward.value, 1e-8))
    return fmt::format("vjp gives {}, but jvp {}", backward.value, forward.value);
  if (is_smooth && !forward.is_near((above + below) / 2, 1e-4))
    return fmt::format("both modes give {}, but differences {}", forward.value, (above + below) / 2);
  tally.smooth += is_smooth ? 1 : 0;
  tally.nonzero += forward.value != 0 ? 1 : 0;

  // At a kink, another device's rounding may choose another side.
  if (!is_smooth || weft::default_device().name() == reference.name()) return "";
  for (const bool fuse : {true, false}) {
    const auto [own_pulled, own_pushed] = weft::run(weft::Options{.fuse = fuse}, pulled, pushed);
    for (const Product& own : {Product(own_pulled.to_vector(), direction), Product(own_pushed.to_vector(), weights)}) {
      if (!own.is_near(forward.value, 1e-7))
        return fmt::format("{}, it gives {}, but reference {}", fuse ? "fused" : "unfused", own.value, forward.value);
    }
  }
  return "";
} catch (const std::exception& error) {
  return error.what();
}

void shrink_and_report(Recipe recipe, std::uint64_t seed) {
  Tally unused;
  for (std::size_t k = recipe.steps.size(); k-- > 0;) {
    Recipe simpler = recipe;
    simpler.steps.erase(simpler.steps.begin() + static_cast<std::ptrdiff_t>(k));
    if (!judge(simpler, seed, unused).empty()) recipe = simpler;
  }
  const NodeList roots{
      recipe.plain(weft::use(Numbers(static_cast<std::size_t>(checked_size(recipe.extents))))).weft_node()};
  fmt::print("{}of order {}, at extents {}: {}\n", format_graph(Trace(roots).program().graph),
             static_cast<int>(recipe.order), fmt::join(recipe.extents, " "), judge(recipe, seed, unused));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: weft_fuzz_derivatives COUNT [FIRST_SEED]");
  const std::uint64_t count = std::stoull(argv[1]);
  const std::uint64_t first = argc > 2 ? std::stoull(argv[2]) : 0;
  makes_real_functions = true;
  use_group_if_asked();
  Tally tally;
  for (std::uint64_t seed = first; seed != first + count; ++seed) {
    const std::string finding = judge(Recipe(seed), seed, tally);
    if (finding.empty()) continue;
    fmt::print("seed {} on {}: {}\n", seed, weft::default_device().name(), finding);
    static_cast<void>(std::fflush(stdout));
    shrink_and_report(Recipe(seed), seed);
    return 1;
  }
  fmt::print("{} programs agree on {}: {} are smooth, {} have a derivative that is not zero, and {} are singular\n",
             count, weft::default_device().name(), tally.smooth, tally.nonzero, tally.singular);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
