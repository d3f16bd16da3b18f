#include "support/test.hpp"

namespace {

Acc<int, Dims<2>> grid() { return use({1, 2, 3, 4, 5, 6}, extents(2, 3)); }

}  // namespace

TEST_CASE("arrays are rearranged") {
  CHECK(text(reshape(grid(), extents(3, 2))) == "[[1, 2], [3, 4], [5, 6]]");
  CHECK(text(flatten(transpose(grid()))) == "[1, 4, 2, 5, 3, 6]");
  CHECK(text(reverse(grid())) == "[[3, 2, 1], [6, 5, 4]]");
  CHECK(text(reverse(grid(), axis<0>)) == "[[4, 5, 6], [1, 2, 3]]");
  CHECK(text(concat(grid(), grid() * 2)) == "[[1, 2, 3, 2, 4, 6], [4, 5, 6, 8, 10, 12]]");
  CHECK(text(concat(grid(), use({7, 8, 9}, extents(1, 3)), axis<0>)) == "[[1, 2, 3], [4, 5, 6], [7, 8, 9]]");
  CHECK(text(replicate(use({1, 2}), 2, all, 2)) == "[[[1, 1], [2, 2]], [[1, 1], [2, 2]]]");
  CHECK(text(transpose(reshape(grid(), extents(1, 2, 3)), axis<2>, axis<0>, axis<1>)) ==
        "[[[1, 4]], [[2, 5]], [[3, 6]]]");
}

TEST_CASE("slices pick positions and ranges") {
  CHECK(text(slice(grid(), 1, all)) == "[4, 5, 6]");
  CHECK(text(slice(grid(), all, 2)) == "[3, 6]");
  CHECK(text(slice(grid(), 1, 1)) == "5");
  CHECK(text(slice(iota(10), range(1, 9, 2))) == "[1, 3, 5, 7]");
  CHECK(text(slice(iota(10), range(10, 10, 2))) == "[]");
  CHECK(text(slice(grid(), the(argmax(use({0, 1}))), range(1, 3))) == "[5, 6]");
}

TEST_CASE("backpermute and gather read where they are told") {
  CHECK(text(backpermute(grid(), 2, [](auto i) { return index(i, i + 1); })) == "[2, 6]");
  CHECK(text(backpermute(use({7, 8}), extents(2, 2), [](auto i, auto j) { return (i + j) % 2; })) ==
        "[[7, 8], [8, 7]]");
  CHECK(text(gather(grid(), zip(use({1, 0}), use({0, 2})))) == "[4, 3]");
}

TEST_CASE("bad layouts are errors that give the values") {
  CHECK_ERROR(ShapeError, "[2, 3] to [4]", run(reshape(grid(), 4)));
  CHECK_ERROR(ShapeError, "[2, 3] and [3, 2]", run(concat(grid(), transpose(grid()))));
  CHECK_ERROR(ShapeError, "[-2, 2, 3]", run(replicate(grid(), -2, all, all)));
  CHECK_ERROR(IndexError, "index [2] is outside extents [2]", run(slice(grid(), 2, all)));
  CHECK_ERROR(IndexError, "range(1, 4, 1) does not fit extent 3", run(slice(grid(), all, range(1, 4))));
  CHECK_ERROR(IndexError, "range(0, 2, 0)", run(slice(grid(), all, range(0, 2, 0))));
}

TEST_CASE("chains of layouts agree with the reference") {
  for (const auto& [rows, columns] : {std::pair(0, 4), {3, 0}, {1, 1}, {5, 7}, {33, 64}, {64, 33}, {2, 1028}}) {
    CAPTURE(rows, columns);
    const auto xs = use(random_values<float>(i64{rows} * columns, -99, 99), extents(rows, columns));
    check_against_reference(reverse(xs) +
                            replicate(sum(xs, axis<0>), rows, all) * reshape(transpose(xs), xs.extents()));
    check_against_reference(sum(flatten(concat(reverse(xs, axis<0>), xs + 1))));
  }
}

TEST_CASE("three axes are permuted in tiles, whole and partial") {
  for (const auto& [depth, rows, columns] : {std::tuple(64, 3, 64), {37, 5, 70}, {1, 40, 33}}) {
    CAPTURE(depth, rows, columns);
    const auto cube = use(random_values<int>(i64{depth} * rows * columns, -99, 99), extents(depth, rows, columns));
    check_against_reference(transpose(cube, axis<2>, axis<1>, axis<0>));
    check_against_reference(transpose(cube, axis<2>, axis<0>, axis<1>) + 1);
    check_against_reference(transpose(cube, axis<1>, axis<2>, axis<0>));
  }
}
