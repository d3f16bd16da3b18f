// Differentiates random programs. The two modes must agree with each other, and with central differences wherever the
// program is smooth; and the default device must agree with `reference`. Every other program has control flow and
// slices that follow its data, and its derivatives under `vmap` must also be those of each row alone.
//
// Usage: weft_fuzz_derivatives COUNT [FIRST_SEED]
#include <fmt/format.h>

#include <cstdio>
#include <weft/autodiff.hpp>

#include "../support/eager_loops.hpp"
#include "../support/groups.hpp"
#include "axes.hpp"
#include "loops.hpp"
#include "nests.hpp"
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

/// The elements of any array as a vector. The weights keep the fields from cancelling, and what is not finite is left
/// out.
Vector as_numbers(const NodeRef& array) {
  const auto weighted = [](const NodeList& element) {
    NodeRef total = make_constant(ScalarType::f64, 0);
    for (const Id field : float_fields(types_of(element)))
      total = total * constant_like(total, 0.7) + make_convert(ScalarType::f64, element[field]);
    return NodeList{make_cond(magnitude(total) < constant_like(total, 1e4), total, constant_like(total, 0))};
  };
  return {Adopt{}, make_flatten(make_map(array, weighted))};
}

/// Random steps that keep the length of a vector, and whose tests, counts and places follow the elements of `row`.
class SteeredSteps {
 public:
  SteeredSteps(std::uint64_t seed, Vector row, std::int64_t length)
      : dice_(seed), row_(std::move(row)), length_(length) {}

  /// `x` has `size` elements.
  Vector apply(const Vector& x, std::int64_t size, int depth = 0) {
    const auto inner = [&](const Vector& y) { return apply(y, size, depth + 1); };
    switch (depth == 0 ? 3 + dice_.below(9) : dice_.below(depth == 1 ? 12 : 3)) {
      case 0: return sin(x) * weft::the(weft::slice(row_, number_below(length_))) + roll(x, 1);
      case 1: return stencil_of(x);
      case 2: return any_operation(x, size);
      case 3:
      case 4: {
        const weft::Exp<bool> test = number_below(2) == 0;
        const Vector if_true = inner(x);
        return weft::acond(test, if_true, dice_.one_in(3) ? x : inner(x));
      }
      case 5: return weft::iterate(number_below(dice_.pick({2, 4, 7})), x, inner);
      case 6: {
        const auto step = [&](const std::tuple<Vector, weft::Acc<std::int64_t, weft::Extents<>>>& state) {
          return std::tuple(inner(get<0>(state)), get<1>(state) - 1);
        };
        return get<0>(weft::awhile(
            std::tuple(x, weft::unit(number_below(5))), [](const auto& state) { return get<1>(state) > 0; }, step));
      }
      case 7:
        // The extents within a round follow its number.
        return weft::iterate(number_below(5), x, [&](Index round, const Vector& y) -> Vector {
          return inner(y) * cos(sum(sin(weft::slice(y, weft::range(0, weft::min(round + 1, size))))));
        });
      case 8:
      case 9: {
        const std::int64_t width = dice_.between(1, size);
        const Index from = number_below(size - width + 1);
        const Vector window = apply(weft::slice(x, weft::range(from, from + width)), width, depth + 1);
        const Index to = number_below(size - width + 1);
        return weft::update(x, weft::range(to, to + width), window);
      }
      case 10: return scalar_loop(x);
      default:
        return weft::vmap(x, [&](const weft::Acc<double, weft::Extents<>>& one) {
          return sum(SteeredSteps(dice_.bits(), flatten(one), 1).apply(x * one, size, depth + 1));
        });
    }
  }

 private:
  using Index = weft::Exp<std::int64_t>;

  Index number_below(std::int64_t count) {
    return weft::cast<std::int64_t>(abs(row_(dice_.between(0, length_ - 1))) * 97) % count;
  }

  Vector stencil_of(const Vector& x) {
    const auto taps = [](auto s) { return s(-1) * sin(s(2)); };
    if (dice_.one_in(2)) return weft::stencil(x, weft::boundary::mirror, taps);
    return weft::stencil(x, weft::boundary::constant(1), taps);
  }

  Vector scalar_loop(const Vector& x) {
    const Index rounds = number_below(dice_.pick({3, 80}));
    const std::int64_t spread = dice_.between(0, 1);
    const bool only_sums = dice_.one_in(2);
    return weft::map(x, [&](weft::Exp<double> first) {
      const Index count = spread == 0 ? rounds : Index(rounds + weft::cast<std::int64_t>(first > 0));
      return weft::for_loop(count, first, [&](Index k, weft::Exp<double> y) -> weft::Exp<double> {
        if (only_sums) return y + sin(first * weft::cast<double>(k)) / 9;
        return sin(y) + first / 9;
      });
    });
  }

  Vector any_operation(const Vector& x, std::int64_t size) {
    const std::uint64_t seed = dice_.bits();
    const auto operation = [&](const Vector& input) {
      const Sample given{input.weft_node(), {size}};
      return as_numbers(ArrayMaker(seed, 30, false, 1).apply(given, given).node);
    };
    // A vmap refuses random numbers that are the same in each row. A row alone must do without them too.
    try {
      static_cast<void>(weft::vmap(weft::replicate(x, 1, weft::all), operation));
    } catch (const weft::Error& error) {
      if (std::string_view(error.what()).find("a random array") == std::string_view::npos) throw;
      return any_operation(x, size);
    }
    const Vector y = operation(x);
    return x / 2 + weft::generate(size, [&](Index i) { return weft::cond(y.size() == 0, 0, sin(y(i % y.size()))); });
  }

  Dice dice_;
  Vector row_;
  std::int64_t length_;
};

/// A function from a vector to a vector, as the choices that build it.
struct Recipe {
  enum class Order : std::uint8_t { first, over_reverse, over_forward };

  explicit Recipe(std::uint64_t seed) : is_steered(seed % 2 == 1), is_nest(seed % 16 == 15) {
    Dice dice(seed);
    for (std::size_t rank = dice.pick<std::size_t>({1, 1, 2, 2, 3}); extents.size() != rank;)
      extents.push_back(dice.one_in(30) ? 0 : dice.between(1, rank == 1 ? 40 : 6));
    for (std::size_t count = 1 + dice.below(5); steps.size() != count;) steps.push_back(dice.bits());
    order = dice.pick({Order::first, Order::first, Order::first, Order::over_reverse, Order::over_forward});
    if (!is_steered) return;
    extents = {dice.between(1, 6)};
    steps.resize(std::min<std::size_t>(steps.size(), order == Order::first && !is_nest ? 2 : 1));
  }

  [[nodiscard]] Vector plain(const Vector& x) const {
    if (is_steered) {
      Vector y = x;
      for (const std::uint64_t step : steps)
        y = is_nest ? NestMaker::apply(step, y, extents.front())
                    : SteeredSteps(step, x, extents.front()).apply(y, extents.front());
      return y;
    }
    NodeList shape;
    for (const std::int64_t extent : extents) shape.push_back(make_host_value(ScalarType::i64, to_bits(extent)));
    std::vector<Sample> made{{make_reshape(x.weft_node(), shape), extents}};
    for (const std::uint64_t step : steps)
      made.push_back(ArrayMaker(step, 70, false).apply(made.back(), made[step % made.size()]));
    return as_numbers(made.back().node);
  }

  Vector operator()(const Vector& x) const {
    if (order == Order::over_reverse) return weft::grad(x, [&](const Vector& y) { return sum(sin(plain(y))); });
    if (order == Order::over_forward)
      return std::get<1>(weft::jvp(x, cos(x), [&](const Vector& y) { return plain(y); }));
    return plain(x);
  }

  bool is_steered, is_nest;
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

/// A program is skipped if it is unfit, singular or ragged, and none of those counts as agreeing.
struct Tally {
  std::uint64_t agree = 0, smooth = 0, nonzero = 0, by_rows = 0;
  std::uint64_t unfit = 0;     // An operation does not fit the extents that it meets, or a limit.
  std::uint64_t singular = 0;  // It has no finite derivative at the point.
  std::uint64_t ragged = 0;    // Its rows have arrays of different extents, which no `vmap` takes.
};

/// What is wrong, which is an empty string if nothing is; or nothing at all, if the program was skipped.
using Finding = std::optional<std::string>;

Finding judge_modes(const Recipe& f, std::uint64_t seed, Tally& tally) {
  const weft::Device reference = weft::device("reference");
  Dice dice(seed);
  const Numbers point = random_numbers(dice, static_cast<std::size_t>(checked_size(f.extents)));
  const Numbers direction = random_numbers(dice, point.size());
  const Vector x = weft::use(point);
  const auto at = [&](double step) { return weft::run(reference, f(x + step * weft::use(direction))).to_vector(); };
  try {
    static_cast<void>(weft::run(reference, f.plain(x)));
  } catch (const weft::ShapeError&) {
    return ++tally.unfit, std::nullopt;
  }
  const Numbers weights = random_numbers(dice, at(0).size());
  const Vector pulled = std::get<1>(weft::vjp(x, weft::use(weights), f));
  const Vector pushed = std::get<1>(weft::jvp(x, weft::use(direction), f));

  const Product forward(weft::run(reference, pushed).to_vector(), weights);
  const Product backward(weft::run(reference, pulled).to_vector(), direction);
  const double middle = Product(at(0), weights).value;
  // At a singularity, each mode may be infinite or NaN in its own way.
  if (!(forward.scale < 1e8 && std::isfinite(middle))) return ++tally.singular, std::nullopt;
  constexpr double step = 1e-6;
  const double above = (Product(at(step), weights).value - middle) / step;
  const double below = (middle - Product(at(-step), weights).value) / step;
  const bool is_smooth = std::abs(above - below) < 1e-4 * forward.scale;
  if (!std::isfinite(backward.value) && !is_smooth) return ++tally.singular, std::nullopt;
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
}

/// The first position at which two arrays differ by more than rounding, or -1.
std::ptrdiff_t first_difference(const Numbers& a, const Numbers& b) {
  double scale = 1;
  for (const double number : b) scale += std::isfinite(number) ? std::abs(number) : 0;
  const auto [at, other] = std::ranges::mismatch(a, b, [&](double x, double y) {
    return std::abs(x - y) <= 1e-7 * scale || (!std::isfinite(x) && !std::isfinite(y));
  });
  return at == a.end() && other == b.end() ? -1 : at - a.begin();
}

/// Holds each way to nest `vmap` and a derivative against that derivative of each of four rows.
Finding judge_rows(const Recipe& f, std::uint64_t seed, Tally& tally) {
  using Matrix = weft::Acc<double, weft::Dims<2>>;
  using Cube = weft::Acc<double, weft::Dims<3>>;
  const weft::Device reference = weft::device("reference");
  Dice dice(~seed);
  const std::int64_t length = f.extents.front();
  const auto random_rows = [&] {
    return Matrix(weft::use(random_numbers(dice, static_cast<std::size_t>(4 * length)), weft::extents(4, length)));
  };
  const Matrix rows = random_rows();
  const Matrix seeds = random_rows();
  try {
    static_cast<void>(weft::run(reference, weft::vmap(rows, [&](const Vector& row) { return f.plain(row); })));
  } catch (const weft::ShapeError& error) {
    const bool is_ragged = std::string_view(error.what()).find("same extents for every row") != std::string_view::npos;
    return ++(is_ragged ? tally.ragged : tally.unfit), std::nullopt;
  }

  const bool is_reverse = !dice.one_in(4);
  const auto derivative = [&](const auto& x, const auto& given, const auto& function) {
    return is_reverse ? std::get<1>(weft::vjp(x, given, function)) : std::get<1>(weft::jvp(x, given, function));
  };
  const auto of_row = [&](const Vector& x, const Vector& given) { return derivative(x, given, f); };
  const auto of_rows = [&](const Matrix& x, const Matrix& given) {
    return derivative(x, given, [&](const Matrix& all) -> Matrix { return weft::vmap(all, f); });
  };
  const auto each_alone = [&](const weft::Device& device) {
    Numbers numbers;
    for (std::int64_t row = 0; row != 4; ++row) {
      for (const double number :
           weft::run(device, of_row(weft::slice(rows, row, weft::all), weft::slice(seeds, row, weft::all))))
        numbers.push_back(number);
    }
    return numbers;
  };
  const auto in_pairs = [&](const Matrix& x) { return Cube(weft::reshape(x, weft::extents(2, 2, length))); };
  const auto each_of_rows = [&](const Matrix& x, const Matrix& given) -> Matrix {
    return weft::vmap(x, given, of_row);
  };
  const std::array<std::pair<const char*, Vector>, 3> nestings{{
      {"a vmap of the derivative", flatten(each_of_rows(rows, seeds))},
      {"the derivative of a vmap", flatten(of_rows(rows, seeds))},
      seed % 4 == 1 ? std::pair("a vmap of a vmap of the derivative",
                                Vector(flatten(weft::vmap(in_pairs(rows), in_pairs(seeds), each_of_rows))))
                    : std::pair("a vmap of the derivative of a vmap",
                                Vector(flatten(weft::vmap(in_pairs(rows), in_pairs(seeds), of_rows)))),
  }};
  const Numbers wanted = each_alone(reference);
  for (const auto& [name, nesting] : nestings) {
    const Numbers got = weft::run(reference, nesting).to_vector();
    if (first_difference(got, wanted) != -1)
      return fmt::format("{} gives [{}], but the rows alone [{}]", name, fmt::join(got, ", "), fmt::join(wanted, ", "));
  }
  // Other devices take long, so they run one nesting. Their rounding may choose another side, even for a row alone.
  if (const weft::Device own = weft::default_device(); own.name() != reference.name()) {
    const auto& [name, nesting] = nestings[dice.below(nestings.size())];
    const Numbers got = weft::run(own, nesting).to_vector();
    if (first_difference(got, wanted) != -1 && first_difference(got, each_alone(own)) != -1)
      return fmt::format("{} gives [{}], but reference [{}]", name, fmt::join(got, ", "), fmt::join(wanted, ", "));
  }
  ++tally.by_rows;
  return "";
}

/// What is wrong, or an empty string.
std::string judge(const Recipe& f, std::uint64_t seed, Tally& tally) try {
  Finding finding = judge_modes(f, seed, tally);
  if (finding == "" && f.is_steered) finding = judge_rows(f, seed, tally);
  tally.agree += finding == "" ? 1U : 0U;
  return finding.value_or("");
} catch (const weft::LimitError&) {
  return ++tally.unfit, "";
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
  transform_small_loops(first);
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
  const std::uint64_t skipped = count - tally.agree;
  fmt::print(
      "{} programs agree on {}, and {} of those under vmap too; {} were smooth, and {} had a derivative that is not "
      "zero\n",
      tally.agree, weft::default_device().name(), tally.by_rows, tally.smooth, tally.nonzero);
  fmt::print("{} were skipped: {} unfit, {} singular and {} ragged\n", skipped, tally.unfit, tally.singular,
             tally.ragged);
  // A few programs may all be skipped by chance.
  if (skipped > 3 + count / 10) throw std::runtime_error("more than a tenth of the programs were skipped");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
