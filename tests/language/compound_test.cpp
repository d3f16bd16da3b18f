#include <complex>

#include "support/test.hpp"

namespace physics {
struct Position {
  float x, y;
};
WEFT_RECORD(Position, x, y)

struct Body {
  Position at;
  double mass;
  bool fixed;
};
}  // namespace physics
WEFT_RECORD(physics::Body, at, mass, fixed);

using physics::Body;
using physics::Position;

TEST_CASE("records have their members as expressions") {
  const auto bodies = use({Body{{1, 2}, 3, false}, Body{{4, 5}, 6, true}});
  const auto moved = map(bodies, [](auto body) {
    body.at.x += cond(body.fixed, 0, body.at.y);
    return body;
  });
  CHECK(text(moved) == "[((3, 2), 3, false), ((4, 5), 6, true)]");
  CHECK(run(moved)(0).at.x == 3);
  const auto heaviest = fold1(bodies, [](Exp<Body> a, Exp<Body> b) { return cond(a.mass < b.mass, b, a); });
  CHECK(run(heaviest).value().mass == 6);
  CHECK(text(map(use({1.F}), [](auto x) { return Exp<Position>(x, 2); })) == "[(1, 2)]");
  CHECK(text(std::get<1>(unzip(bodies))) == "[3, 6]");
}

TEST_CASE("tuples nest, bind and compare") {
  using Nested = std::tuple<int, std::pair<char, std::tuple<double, u8>>>;
  const auto swapped = map(use({Nested{1, {'a', {0.5, 7}}}}), [](auto x) {
    auto [number, rest] = x;
    number += 1;
    return std::tuple(get<1>(rest.second), std::pair(rest.first, number));
  });
  CHECK(values(swapped) == std::vector<std::tuple<u8, std::pair<char, int>>>{{7, {'a', 2}}});
  const auto pairs = zip(use({1, 1, 2}), use({5, 7, 0}));
  CHECK(text(zip(pairs == std::tuple(1, 7), pairs < std::tuple(1, 7), pairs >= std::tuple(1, 7))) ==
        "[(false, true, false), (true, false, true), (false, false, true)]");
}

TEST_CASE("complex numbers agree with std::complex") {
  using Z = std::complex<double>;
  const std::vector<Z> inputs{{1, 2}, {-3, 0.5}, {0.25, -4}, {-2, -0.0}};
  const auto functions = [](auto z) {
    const Z w(0.5, -1.5);
    return std::tuple(z + w, 2.0 - z, z * w, z * 3.0, z / w, 1.0 / z, -z, conj(z), sqrt(z), exp(z), log(z), pow(z, w),
                      sin(z), cos(z), sinh(z), cosh(z), z * abs(z) + arg(z), w * norm(z) + z.real() * imag(z));
  };
  const auto results = run(map(use(inputs), functions));
  for (std::size_t k = 0; k != inputs.size(); ++k) {
    const auto close = [](Z got, Z wanted) { CHECK(std::abs(got - wanted) <= 1e-14 * std::abs(wanted)); };
    std::apply(
        [&](auto... got) { std::apply([&](auto... wanted) { (close(got, wanted), ...); }, functions(inputs[k])); },
        results(k));
  }
  CHECK(text(sum(weft::complex(use({1.F, 2.F}), use({3.F, 4.F})))) == "(3, 7)");
  CHECK(text(unit(tuple(polar(Exp<float>(2), 0), cast<std::complex<float>>(Exp<int>(3)),
                        Exp<Z>(1e300, 1e300) / Z(1e300, 1e300)))) == "((2, 0), (3, 0), (1, 0))");
}

TEST_CASE("wide elements fold and scan") {
  const auto add = [](auto a, auto b) {
    return [&]<std::size_t... K>(std::index_sequence<K...>) { return std::tuple((get<K>(a) + get<K>(b))...); }
    (std::make_index_sequence<16>{});
  };
  const auto times = [](i64 n) {
    return [&]<std::size_t... K>(std::index_sequence<K...>) { return std::tuple(n * static_cast<i64>(K + 1)...); }
    (std::make_index_sequence<16>{});
  };
  const auto copies = use(std::vector(10'000, times(1)));
  CHECK(run(fold1(copies, add)).value() == times(10'000));
  const auto sums = run(scanl1(copies, add));
  CHECK(sums(4999) == times(5000));
  CHECK(sums(9999) == times(10'000));
}
