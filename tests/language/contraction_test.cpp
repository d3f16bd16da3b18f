// Matrix products in each of their forms. The elements are small whole numbers, so every order of summing is exact.
#include "support/test.hpp"

namespace {

template <class T>
using Cube = Acc<T, Dims<3>>;

template <class T>
Cube<T> random_cube(i64 batches, i64 rows, i64 columns) {
  return use(random_values<T>(batches * rows * columns, -3, 3), extents(batches, rows, columns));
}

template <class T>
Cube<T> swapped(const Cube<T>& xs) {
  return transpose(xs, axis<0>, axis<2>, axis<1>);
}

template <class T>
std::vector<T> product_by_loops(const Cube<T>& left, const Cube<T>& right) {
  const auto [a, b] = run(device("reference"), left, right);
  std::vector<T> product;
  for (i64 row = 0; row != a.extent(0) * a.extent(1); ++row) {
    for (i64 column = 0; column != b.extent(2); ++column) {
      T total = 0;
      for (i64 k = 0; k != a.extent(2); ++k)
        total +=
            a.data()[row * a.extent(2) + k] * b.data()[(row / a.extent(1) * b.extent(1) + k) * b.extent(2) + column];
      product.push_back(total);
    }
  }
  return product;
}

bool mentions(const Report& report, const char* words) { return report.text.find(words) != std::string::npos; }

}  // namespace

TEST_CASE("a batch of products is right at awkward sizes, however its operands lie", "[libraries]") {
  std::vector<std::array<i64, 4>> sizes{{0, 9, 40, 3}, {2, 0, 40, 3},   {1, 20, 20, 0},
                                        {3, 1, 70, 9}, {2, 67, 13, 19}, {1, 17, 17, 600}};
  if (is_fast()) sizes.insert(sizes.end(), {{1, 790, 530, 270}, {2, 260, 257, 300}, {1, 20, 40, 9000}});
  for (const auto& [batches, rows, columns, terms] : sizes) {
    CAPTURE(batches, rows, columns, terms);
    const Cube<float> a = random_cube<float>(batches, rows, terms);
    const Cube<float> b = random_cube<float>(batches, terms, columns);
    const std::vector<float> wanted = product_by_loops(a, b);
    CHECK(first_difference(run(matmul(a, b)), wanted) == -1);
    const Cube<float> wide = compute(concat(swapped(a), swapped(a)));
    CHECK(first_difference(
              run(matmul(swapped<float>(slice(wide, all, all, range(rows, 2 * rows))), swapped(compute(swapped(b))))),
              wanted) == -1);
  }
}

TEST_CASE("integers, doubles and 16-bit floats are multiplied where they lie") {
  const Cube<int> a = random_cube<int>(1, 21, 30);
  const Cube<int> b = random_cube<int>(1, 30, 35);
  const std::vector<int> wanted = product_by_loops(a, b);
  CHECK(values(cast<int>(matmul(a, b))) == wanted);
  CHECK(values(cast<int>(matmul(compute(cast<double>(a)), compute(cast<double>(b))))) == wanted);
  CHECK(values(cast<int>(einsum<"bik,bkj->bij">(compute(cast<half>(a)), compute(cast<half>(b))))) == wanted);
  const auto hundreds = fill(2, i8{100});
  CHECK(text(matmul(hundreds, hundreds)) == "20000");
  CHECK(text(einsum<"i,i">(hundreds, hundreds)) == "20000");
}

TEST_CASE("maps fuse into the operands of a product and onto its result") {
  const auto x = use(random_values<float>(i64{20} * 24, -3, 3), extents(20, 24));
  const auto w = use(random_values<half>(i64{40} * 24, -3, 3), extents(40, 24));
  const auto layer = max(matmul(2 * x, transpose(cast<float>(w))) + use(random_values<float>(40, -9, 9)), 0);
  CHECK(cost(layer, layer * layer) == one_pass);
  check_against_reference(layer);
}

TEST_CASE("a sum of the products of broadcast arrays is a contraction") {
  const auto image = use(random_values<float>(i64{2} * 7 * 8, -3, 3), extents(2, 7, 8));
  const auto filters = use(random_values<float>(i64{9} * 2 * 2, -3, 3), extents(9, 2, 2));
  const auto terms = [&](i64 width) {
    return generate(extents(9, 7, width, 2, 2),
                    [&](auto o, auto y, auto x, auto c, auto j) { return filters(o, c, j) * image(c, y, x + j); });
  };
  const auto convolved = sum(terms(7), axis<3>, axis<4>);
  CHECK(mentions(explain(convolved), "weft_contraction"));
  CHECK(cost(convolved) == one_pass);
  CHECK(run(convolved) == run(sum(compute(terms(7)), axis<3>, axis<4>)));
  CHECK_ERROR(IndexError, "outside extents [2, 7, 8]", run(sum(terms(8), axis<3>, axis<4>)));
  const auto unread =
      generate(extents(3, 0, 2), [&](auto i, auto j, auto k) { return image(i, 99, k) * image(j, 0, k); });
  CHECK(text(sum(unread, axis<2>)) == "[[], [], []]");

  const auto points = reshape(image, extents(28, 4));
  const auto gram = sum(slice(points, all, newaxis, all) * points, axis<-1>);
  CHECK(mentions(explain(gram), "weft_contraction"));
  CHECK(run(gram) == run(matmul(points, transpose(points))));
}

TEST_CASE("einsum of three takes the order that costs least, even where the extents come later") {
  const auto m = use(std::vector<float>(i64{300} * 300, 1), extents(300, 300));
  const auto v = use(std::vector<float>(300, 1));
  CHECK(explain(einsum<"ij,jk,k->i">(m, m, v)).temporary_bytes == 300 * sizeof(float));
  using Matrix = Acc<float, Dims<2>>;
  const auto chain =
      compile(default_device(), [](Matrix a, Matrix b, Matrix c) { return einsum<"ij,jk,kl->il">(a, b, c); });
  const Array<float, Dims<2>> tall = run(fill(extents(20'000, 1), 1.F));
  const Array<float, Dims<2>> flat = run(fill(extents(1, 20'000), 1.F));
  // In the wrong order, either would take 400 million elements.
  CHECK(download(synchronize(chain(tall, flat, tall)))(19'999, 0) == 20'000);
  CHECK(download(synchronize(chain(flat, tall, flat)))(0, 19'999) == 20'000);
}

TEST_CASE("a product in vmap stays one, whichever operands differ by row") {
  const Cube<float> a = random_cube<float>(3, 9, 5);
  const Cube<float> b = random_cube<float>(3, 5, 33);
  const auto first_a = slice(a, 0, all, all);
  const auto first_b = slice(b, 0, all, all);
  const auto both = vmap(a, b, [](auto x, auto y) { return matmul(x, y); });
  CHECK(mentions(explain(both), "weft_contraction"));
  CHECK(run(both) == run(matmul(a, b)));
  CHECK(run(vmap(a, [&](auto x) { return matmul(x, first_b); })) == run(matmul(a, first_b)));
  CHECK(run(vmap(b, [&](auto y) { return matmul(first_a, y); })) == run(matmul(first_a, b)));
}

TEST_CASE("the products of a matrix with the rows of a vmap are one product") {
  const auto a = slice(random_cube<float>(1, 33, 5), 0, all, all);
  const auto xs = slice(random_cube<float>(1, 9, 5), 0, all, all);
  const auto wanted = run(matmul(xs, transpose(a)));
  const auto by_rows = vmap(xs, [&](auto x) { return matmul(a, x); });
  const auto by_dots = vmap(xs, [&](auto x) { return vmap(a, [&](auto row) { return matmul(row, x); }); });
  CHECK(mentions(explain(by_rows), "weft_contraction"));
  CHECK(mentions(explain(by_dots), "weft_contraction"));
  CHECK(run(by_rows) == wanted);
  CHECK(run(by_dots) == wanted);
  // A row that does not take the side cannot fault in it.
  const auto guarded = vmap(use({0, 2}), [](auto n) {
    return acond(n != 0, matmul(use({1, 2, 3, 4}, extents(2, 2)), use({4, 8}) / the(n)), use<i64>({0, 0}));
  });
  CHECK(text(guarded) == "[[0, 0], [10, 22]]");
}

TEST_CASE("extents that do not fit a product are named") {
  const Cube<int> a = random_cube<int>(2, 3, 4);
  CHECK_ERROR(ShapeError, "cannot multiply matrices [2, 3, 4] and [3]", run(matmul(a, use({1, 2, 3}))));
  CHECK_ERROR(ShapeError, "use keepdims, newaxis or broadcast_to", run(matmul(a, random_cube<int>(1, 4, 4))));
  CHECK_ERROR(ShapeError, "the subscript 'i' stands for extents 3 and 4", run(einsum<"bii->b">(a)));
}

TEST_CASE("explain names the library that takes a product") {
  const auto m = use(std::vector<float>(i64{256} * 256), extents(256, 256));
  const Report report = explain(default_device(), matmul(m, transpose(m)));
  if (runs_kernels()) CHECK(report.temporary_bytes == 0);
  CHECK(mentions(report, "weft_contraction") + mentions(report, "cuBLAS:") == 1);
}

TEMPLATE_TEST_CASE("a product of 16-bit floats keeps its operands and its result in 16 bits", "[libraries]", half,
                   bfloat16) {
  const auto numbers = [](unsigned seed) {
    return cast<TestType>(use(random_values<float>(32 * 32, -2, 2, seed), extents(32, 32)));
  };
  const auto x = compute(numbers(1));
  const auto costly = floor(sqrt(abs(x) + 7) * x);
  const auto y = matmul(costly, compute(numbers(2)));
  check_against_reference(y);
  check_against_reference(max(y + x, 0));
  check_against_reference(cast<float>(y) / 3);
  if (runs_kernels() && is_one_device())
    CHECK(explain(default_device(), y).text.find(" of f32, in ") == std::string::npos);
}
