// Positions and tests that are read from arrays. On a GPU, kernels see to them, and the host does not wait.
#include "support/test.hpp"
#include "weft/transforms/held.hpp"
#include "weft/transforms/optional_branch.hpp"

TEST_CASE("a slice at a position that is read from an array") {
  const auto m = reshape(iota(12), extents(4, 3));
  const auto at = [](int position) { return the(maximum(use({position, -9}))); };
  CHECK(text(slice(m, at(2), all)) == "[6, 7, 8]");
  CHECK(text(slice(flatten(m), range(at(9), at(9) + 3))) == "[9, 10, 11]");
  const auto p = at(1);
  CHECK(text(slice(flatten(m), range(p * 3, (p + 2) * 3, 2))) == "[3, 5, 7]");
  CHECK(text(slice(flatten(m), range(p - 1, p + 1))) == "[0, 1]");
  CHECK(text(slice(flatten(m), range(p, 2 * p + 1))) == "[1, 2]");
  CHECK(text(update(m, range(p, p + 2), p, -1)) == "[[0, 1, 2], [3, -1, 5], [6, -1, 8], [9, 10, 11]]");
  CHECK(text(vmap(m, [](auto row) { return slice(row, the(sum(row)) % 2); })) == "[1, 3, 7, 9]");
  CHECK(explain(update(m, range(p, p + 2), p, slice(m, range(0, 2), p))).host_syncs == 0);
}

TEST_CASE("such a position is checked, even if nothing is read there") {
  const auto m = reshape(iota(12), extents(4, 3));
  for (const int position : {4, -1, 1 << 30}) {
    const auto p = the(maximum(use({position, -9})));
    CHECK_ERROR(IndexError, fmt::format("index [{}] is outside", position), run(slice(m, p, all)));
    CHECK_ERROR(IndexError, fmt::format("index [{}] is outside", position), run(slice(m, p, range(0, 0))));
    CHECK_ERROR(IndexError, fmt::format("index [{}] is outside", position), run(update(m, p, all, 5)));
    CHECK_ERROR(IndexError, fmt::format("range({}, {}, 1)", position, position + 2),
                run(update(m, range(p, p + 2), all, 5)));
    CHECK_ERROR(IndexError, "is outside",
                run(vmap(m, [&](auto row) { return slice(row, cast<i64>(p) + row(0) / 12); })));
    CHECK(text(acond(p == 0, slice(m, p, all), iota(1))) == "[0]");
  }
  const auto zero = the(sum(iota(1)));
  CHECK_ERROR(IndexError, "extent", run(update(iota(0), zero, 5)));
  CHECK_ERROR(IndexError, "extent 4", run(update(m, range(zero, zero + 5), all, 5)));
  CHECK_ERROR(IndexError, "extent 4", run(slice(m, range(zero, zero - 1), all)));
}

TEST_CASE("a branch on data whose sides only compute elements") {
  const auto xs = use({3, 4, 5});
  for (const int limit : {0, 100}) {
    const auto test = sum(xs) > limit;
    const auto either = [&](const char* if_true, const char* if_false) { return limit == 0 ? if_true : if_false; };
    CHECK(text(acond(test, xs * 2, reverse(xs))) == either("[6, 8, 10]", "[5, 4, 3]"));
    CHECK(text(get<1>(acond(test, std::tuple(xs, unit(1)), std::tuple(xs + 1, unit(2))))) == either("1", "2"));
    CHECK(text(acond(test, xs, slice(xs, range(0, 2)))) == either("[3, 4, 5]", "[3, 4]"));
  }
  CHECK(explain(acond(sum(xs) > 0, xs * 2, xs)).host_syncs == 0);
}

TEST_CASE("the side of such a branch that is not taken does not fail") {
  const auto xs = use({3, 4, 5});
  const auto holds = sum(xs) > 0;
  for (const Acc<int>& failing : {Acc<int>(xs + use({1, 2})), Acc<int>(xs / (xs - 4)), Acc<int>(gather(xs, xs)),
                                  Acc<int>(slice(xs, range(1, 4))), Acc<int>(xs + fill(-1, 0)(0))}) {
    CHECK(text(acond(holds, xs + 1, failing)) == "[4, 5, 6]");
    CHECK_THROWS_AS(run(acond(holds, failing, xs)), Error);
  }
  const auto none = slice(xs, range(0, 0));
  CHECK_ERROR(IndexError, "index [3]", run(acond(xs(xs(0)) > 0, none + 1, none)));
}

TEST_CASE("a side that is not taken does not read the stand-in for an array that it would have had") {
  using namespace weft::detail;
  const Acc<int> xs = use({3, 4, 5});
  for (const int limit : {0, 100}) {
    const Exp<bool> test = the(sum(xs)) > limit;
    const NodeList kept{cumsum(xs).weft_node()};
    const NodeRef held =
        held_with_any_extents(make_optional_branch(make_read(unit(test).weft_node(), {}).front(), kept), kept).front();
    const NodeRef trusted =
        make_generate(shape_node(xs.weft_node()), {}, [&](const Frame& frame) { return frame.element(held); });
    const Acc<i64> sums(Adopt{}, trusted);
    CHECK(text(acond(test, sums + 1, cast<i64>(xs)) + cast<i64>(Acc<i64>(Adopt{}, held).size())) ==
          (limit == 0 ? "[7, 11, 16]" : "[3, 4, 5]"));
  }
}
