#include "support/test.hpp"

namespace {

std::string here(int line) { return fmt::format("{}:{})", __FILE__, line); }

Exp<i64> collatz_steps(const Exp<i64>& start) {
  const auto step = [](auto s) {
    auto [n, steps] = s;
    return std::tuple(cond(n % 2 == 0, n / 2, 3 * n + 1), steps + 1);
  };
  return get<1>(while_loop(
      std::tuple(start, i64{0}), [](auto s) { return get<0>(s) != 1; }, step));
}

}  // namespace

TEST_CASE("scalar loops run, and nest") {
  CHECK(text(map(use<i64>({1, 6, 27}), collatz_steps)) == "[0, 8, 111]");
  const auto table = use({1, 10, 100});
  const auto nested = map(iota(4), [&](auto n) {
    return for_loop(n, 0, [&](auto i, auto total) {
      return for_loop(i + 1, total, [&](auto j, auto inner) { return inner + table(j); });
    });
  });
  CHECK(text(nested) == "[0, 1, 12, 123]");
  CHECK(text(iota(for_loop(2, 1, [](auto, auto x) { return x * 2; }))) == "[0, 1, 2, 3]");
}

TEST_CASE("a loop reads a fused producer that has a loop of its own") {
  const auto triangles = map(iota(5), [](auto n) { return for_loop(n + 1, i64{0}, std::plus{}); });
  CHECK(text(map(iota(5), [&](auto n) {
          return for_loop(n, i64{0}, [&](auto i, auto total) { return total + triangles(i + 1); });
        })) == "[0, 1, 4, 10, 20]");
}

TEST_CASE("neighbouring elements loop alike, differently, or not at all") {
  const auto table = use(random_values<i64>(40, -9, 9));
  const auto a = use(random_values<i64>(3 * 77, 1, 40));
  const auto sum_to = [&](const Exp<i64>& count, const Exp<i64>& x) {
    return for_loop(count, x, [&](auto i, auto total) { return total * 3 + table(i); });
  };
  const auto halvings = [](const Exp<i64>& x) {
    return get<1>(while_loop(
        std::tuple(x, x), [](auto s) { return get<0>(s) > 1; },
        [](auto s) { return std::tuple(get<0>(s) >> 1, get<0>(s) + get<1>(s)); }));
  };
  const std::array<std::function<Exp<i64>(const Exp<i64>&, const Exp<i64>&)>, 7> functions{
      [&](auto /*row*/, auto x) { return sum_to(table.size(), x); },
      [&](auto /*row*/, auto x) { return sum_to(x, 0); },
      [&](auto row, auto x) { return cond(row == 1, sum_to(row + 4, x), x); },
      [&](auto /*row*/, auto x) { return halvings(x) + halvings(x + halvings(7)); },
      [&](auto /*row*/, auto x) { return cond(x % 3 == 0, halvings(x), -1); },
      [&](auto row, auto x) { return for_loop(row + 1, x, [&](auto i, auto y) { return halvings(y + i) & 63; }); },
      [&](auto /*row*/, auto x) { return cond(x > 40, sum_to(99, x), x); }};
  for (const auto& f : functions)
    check_against_reference(generate(extents(3, 77), [&](auto i, auto j) { return f(i, a(i * 77 + j)); }));
  CHECK_ERROR(IndexError, "index [40]", run(map(a, [&](auto x) { return sum_to(41, x); })));
  CHECK_ERROR(IndexError, "index [40]",
              run(map(a, [&](auto x) { return for_loop(2, x, [&](auto, auto) { return table(x); }); })));
}

TEST_CASE("a read behind a false guard never faults") {
  for (const auto& [data, wanted] :
       {std::pair(std::vector{3, 4}, "[9, 16, -1, -1, -1]"), std::pair(std::vector<int>{}, "[-1, -1, -1, -1, -1]")}) {
    const auto a = use(data);
    CHECK(text(generate(5, [&](auto i) { return cond(i < a.size(), a(i) * a(i), -1); })) == wanted);
  }
  const auto a = use({0, 4}) + 1;
  CHECK(text(generate(3, [&](auto i) { return tuple(i < 2 && a(i) > 1, i >= 2 || 10 / (a(i) - 2) > 0); })) ==
        "[(false, false), (true, true), (false, true)]");
  CHECK(text(generate(2, [&](auto i) { return for_loop(i - 1, 7, [&](auto, auto) { return a(99); }); })) == "[7, 7]");
}

TEST_CASE("a slice behind a false guard is not read where its unfinished loop would put it") {
  const auto xs = use({1, 2, 3, 4});
  const auto begin = for_loop(cast<i64>(xs(0)), i64{1} << 40, [](auto, auto x) { return x >> 40; });
  const auto if_kept = [](auto is_kept, auto x) { return cond(is_kept, x, 0); };
  CHECK(text(zip_with(use({true, false}), slice(xs, range(begin, begin + 2)), if_kept)) == "[2, 0]");
}

TEST_CASE("after a fault, nothing is stored where an unfinished loop would put it") {
  const auto xs = use({1, 2, 3, 4});
  const auto one_from = [](const Exp<int>& rounds) {
    return for_loop(cast<i64>(rounds), i64{1} << 40, [](auto, auto x) { return max(x >> 40, 1); });
  };
  const auto one = one_from(xs(0));
  const auto faulty = generate(2, [&](auto i) { return xs(i * 100); });
  CHECK(text(update(xs, range(one, one + 2), 7)) == "[1, 7, 7, 4]");
  CHECK_ERROR(IndexError, "index [100]", run(update(xs, range(one, one + 2), faulty)));
  CHECK_ERROR(IndexError, "index [100]", run(update(xs, range(one, one + 2), compute(faulty))));
  CHECK_ERROR(IndexError, "index [100]", run(update(xs, one, compute(faulty)(1))));

  Acc<int> pieces = slice(xs, range(0, one));
  for (int k = 0; k != 9; ++k) pieces = concat(pieces, faulty + k);
  CHECK_ERROR(IndexError, "index [100]", run(pieces));

  const auto in_each_row = [&](const Acc<int>& replacement) {
    return vmap(use({1, 2, 3, 2, 5, 6}, extents(2, 3)), [&](auto row) {
      const auto begin = one_from(row(0));
      return update(row, range(begin, begin + 2), replacement);
    });
  };
  CHECK(text(in_each_row(use({8, 9}))) == "[[1, 8, 9], [2, 8, 9]]");
  CHECK_ERROR(IndexError, "index [100]", run(in_each_row(compute(faulty))));

  const auto in_each_round = vmap(xs, [&](auto rounds) {
    const auto begin = one_from(the(rounds));
    const auto window = range(begin, begin + 2);
    return iterate(2, xs, [&](auto ys) { return update(ys, window, faulty + slice(ys, window)); });
  });
  CHECK_ERROR(IndexError, "index [100]", run(in_each_round));
}

TEST_CASE("an extent that comes from floating arithmetic has one value on the host and on the device",
          "[rounded_extent]") {
  // Each logarithm is within a rounding error of a whole number, so two libraries may truncate it differently.
  for (int power = 1; power != 20; ++power) {
    for (const float base : {2.F, 15.F, 21.F}) {
      const auto given = use(std::vector{std::pow(base, static_cast<float>(power)), base});
      const auto count = cast<i64>(log(given(0)) / log(given(1)));
      const std::vector<i64> reversed = values(reverse(iota(count)));
      CHECK(std::vector(reversed.rbegin(), reversed.rend()) == values(iota(std::ssize(reversed))));
      CHECK(values(slice(iota(20), range(count, 20))).back() == 19);
    }
  }
}

TEST_CASE("an extent that only a branch not taken would check is not evaluated") {
  const auto xs = use({1, 0});
  const auto count = for_loop(cast<i64>(xs(99)), i64{0}, [](auto, auto x) { return x + 1; });
  const auto branch = acond(xs(1) != 0, iota(count), iota(2));
  CHECK(text(map(branch, [&](auto i) { return cond(i > 5, count, i); })) == "[0, 1]");
}

TEST_CASE("guards hold however the guarded value is shared") {
  const auto a = use({5, -6, 7});
  const auto shared = generate(5, [&](auto i) {
    const Exp<int> read = a(i);
    const Exp<int> first = cond(i < 2, read, 0);
    return cond(first > 0, read, 1) + cond(i == 2, 100 / read, first);
  });
  CHECK(text(shared) == "[10, -5, 15, 1, 1]");
  CHECK(text(map(use<i64>({6, 0, -5}), [](auto n) { return cond(n > 0, collatz_steps(n), -1); })) == "[8, -1, -1]");
}

TEST_CASE("a value that both sides of many conds need is evaluated once") {
  const auto a = use<u32>({3});
  const auto power = generate(1, [&](auto i) {
    Exp<u32> x = a(i);
    for (int bit = 0; bit != 60; ++bit) x = cond((i >> bit & 1) == 0, x + 1, x * x);
    return x;
  });
  CHECK(text(power) == "[63]");
}

TEST_CASE("a bad index gives the index, the extents and the line") {
  const auto grid = use({1, 2, 3, 4, 5, 6}, extents(2, 3));
  const auto bad = generate(3, [&](auto i) { return grid(i, 1); });
  const int line = __LINE__ - 1;
  CHECK_ERROR(IndexError, "index [2, 1] is outside extents [2, 3] (at " + here(line), run(bad));
  CHECK_ERROR(IndexError, "index [2, 1]", run(sum(bad)));
  CHECK_ERROR(IndexError, "index [2, 1]", run(scanl1(bad, std::plus{})));
  CHECK_ERROR(IndexError, "index [2, 1]", run(iota(the(sum(bad)))));
  CHECK_ERROR(IndexError, "index [-1] is outside extents [2]", run(gather(use({1, 2}), use({0, -1}))));
  CHECK_ERROR(IndexError, "index [18446744073709551615]", run(gather(use({1, 2}), use({~u64{0}}))));
  CHECK(text(grid) == "[[1, 2, 3], [4, 5, 6]]");
}

TEST_CASE("a division by zero gives the dividend and the line") {
  const auto bad = map(use({1, 0}), [](auto x) { return 7 / x; });
  CHECK_ERROR(ArithmeticError, "(7 / 0) (at " + here(__LINE__ - 1), run(bad));
  CHECK_ERROR(ArithmeticError, here(__LINE__), run(use({5}) % 0));
  CHECK_ERROR(ArithmeticError, here(__LINE__), run(floor_div(use({5}), use({0}))));
  CHECK_ERROR(ArithmeticError, "(4 / 0)", run(iota(Exp<int>(4) / 0)));
}

TEST_CASE("a fault does not leave a loop running") {
  const auto a = use({1, 2, 3});
  const auto search = generate(40, [&](auto i) {
    return while_loop(
        i % 3, [&](auto at) { return a(at) != 9; }, [](auto at) { return at + 1; });
  });
  CHECK_ERROR(IndexError, "index [3]", run(search));
  const auto starts = gather(use<i64>({6}), use({0, 1}));
  CHECK_ERROR(IndexError, "index [1]", run(map(starts, collatz_steps)));
  CHECK_ERROR(IndexError, "index [1]", run(map(compute(starts), collatz_steps)));
  CHECK_ERROR(IndexError, "index [1]",
              run(awhile(
                  starts, [](auto xs) { return minimum(xs) == 0; }, [](auto xs) { return xs; })));
}

TEST_CASE("a closed collective inside a scalar function is hoisted") {
  const auto xs = use({1, 2, 3});
  const auto shares = map(xs, [&](auto x) { return cast<i64>(x) * 100 / the(sum(xs)); });
  CHECK(text(shares) == "[16, 33, 50]");
  CHECK(explain(shares).kernels == 2);
}

TEST_CASE("nested parallelism that an Exp hides is an exception") {
  const auto xs = use({1, 2});
  CHECK_ERROR(Error, "nested parallelism",
              map(xs, [&](Exp<int> x) { return the(sum(map(xs, [&](auto y) { return x * y; }))); }));
  CHECK_ERROR(Error, "use replicate", map(xs, [&](Exp<int> x) { return the(sum(iota(x))); }));
  CHECK_ERROR(Error, "nested parallelism", for_loop(3, i64{0}, [&](Exp<i64> i, auto) { return the(sum(fill(2, i))); }));
  std::vector<Exp<int>> escaped;
  const auto first = map(xs, [&](auto x) { return escaped.emplace_back(x); });
  CHECK_ERROR(Error, "nested parallelism", first + escaped[0]);
  std::vector<Acc<int>> kept;
  static_cast<void>(iterate(2, xs, [&](auto state) { return kept.emplace_back(state); }));
  CHECK_ERROR(Error, "outside the loop", run(kept[0]));
}
