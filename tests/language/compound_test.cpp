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

namespace geometry {

struct Vector {
  float x, y;
};
WEFT_RECORD(Vector, x, y)

inline Exp<Vector> operator+(const Exp<Vector>& a, const Exp<Vector>& b) { return {a.x + b.x, a.y + b.y}; }
inline Exp<Vector> operator/(const Exp<Vector>& a, const Exp<float>& b) { return {a.x / b, a.y / b}; }
inline Exp<bool> operator<(const Exp<Vector>& a, const Exp<Vector>& b) { return a.y < b.y; }

template <class Mentioned>
Exp<Vector> operator*(float scale, const Exp<Vector, Mentioned>& a) {
  return {scale * a.x, scale * a.y};
}

}  // namespace geometry

TEST_CASE("a user's own operators on records win") {
  const auto vectors = use(std::vector<geometry::Vector>{{1, 4}, {3, 2}});
  CHECK(text(map(vectors, [](auto v) { return ((v += 2.F * v) / 2.F).x; })) == "[1.5, 4.5]");
  CHECK(run(fold1(vectors, std::plus{}))().y == 6);
  CHECK(text(unit(tuple(vectors(0) < vectors(1), vectors(0) <= vectors(1), vectors(0) == vectors(0)))) ==
        "(false, true, true)");
}

TEST_CASE("a std::array is an element") {
  using Triple = std::array<int, 3>;
  const auto triples = use(std::vector<Triple>{{1, 2, 3}, {4, 5, 6}});
  const auto changed = map(triples, [](auto v) {
    for (std::size_t k = 1; k != v.size(); ++k) v[k] += v[k - 1];
    return v;
  });
  CHECK(values(changed) == std::vector<Triple>{{1, 3, 6}, {4, 9, 15}});
  CHECK(text(changed) == "[[1, 3, 6], [4, 9, 15]]");
  CHECK(text(zip_with(triples, iota(2), [](auto v, auto k) { return v[k + 1]; })) == "[2, 6]");
  CHECK(values(map(iota(2), [](auto i) {
          return std::array{i, i};
        })) == std::vector<std::array<i64, 2>>{{0, 0}, {1, 1}});
  CHECK(text(map(iota(3), [](auto i) { return Exp<Triple>(Triple{7, 8, 9})[i]; })) == "[7, 8, 9]");
  CHECK_ERROR(IndexError, "index [3] is outside extents [3]",
              run(zip_with(triples, iota(2), [](auto v, auto k) { return v[k + 2]; })));
  CHECK_ERROR(IndexError, "index 3 is outside a std::array of 3", map(triples, [](auto v) { return v[3]; }));
}

TEST_CASE("a std::vector of arrays is a program, a state and a parameter") {
  using Fields = std::vector<Acc<i64>>;
  const auto rotated = [](Fields fields) {
    std::rotate(fields.begin(), fields.begin() + 1, fields.end());
    fields.back() += 10;
    return fields;
  };
  const Fields start{iota(1), iota(2), iota(3)};
  const std::vector<Array<i64>> results = run(iterate(2, start, rotated));
  CHECK(fmt::format("{} {} {}", results.at(0), results.at(1), results.at(2)) == "[0, 1, 2] [10] [10, 11]");
  CHECK(run(Fields{}).empty());
  const auto program = compile(rotated);
  CHECK(fmt::format("{}", download(synchronize(std::move(program(start).back())))) == "[10]");
  auto twice = synchronize(program(program(std::vector<std::vector<i64>>{{1}, {2, 3}})));
  discard(launch(start));
  CHECK(fmt::format("{} {}", download(twice.at(0)), download(twice.at(1))) == "[11] [12, 13]");
  CHECK_ERROR(ShapeError, "they have 3 and 1 arrays", iterate(1, start, [](Fields) { return Fields{iota(1)}; }));
}
