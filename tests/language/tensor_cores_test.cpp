// Products of 16-bit floats and of bytes, which a GPU makes on its tensor cores, and chains of two such products.
#include "support/test.hpp"

namespace {

template <class T>
using Stack = Acc<T, Dims<3>>;

/// Every order of summing their products is exact.
template <class T, class... Sizes>
auto whole_numbers(i64 low, i64 high, Sizes... sizes) {
  return use(random_values<T>((i64{1} * ... * sizes), low, high), extents(i64{sizes}...));
}

/// Numbers between -2 and 2 that use all the digits of a half.
Stack<half> fractions(unsigned seed, i64 heads, i64 rows, i64 columns) {
  std::vector<half> numbers;
  for (const float number : random_values<float>(heads * rows * columns, -1400, 1400, seed))
    numbers.emplace_back(number / 700);
  return use(std::move(numbers), extents(heads, rows, columns));
}

template <class T>
Stack<T> turned(const Stack<T>& xs) {
  return transpose(xs, axis<0>, axis<2>, axis<1>);
}

template <class T>
Stack<half> softmax_of(const Stack<T>& x) {
  const auto powers = exp(cast<float>(x - maximum(x, axis<-1>, keepdims)));
  return cast<half>(powers / sum(powers, axis<-1>, keepdims));
}

template <class T, class E>
bool takes_tensor_cores(const Acc<T, E>& program) {
  return explain(program).source.find("weft_load_matrices") != std::string::npos;
}

/// The terms are rounded in other places, so results may differ by a few units in the last place of the largest.
void check_near_reference(const Stack<half>& program) {
  const std::vector<half> got = values(program);
  const std::vector<half> wanted = run(device("reference"), program).to_vector();
  REQUIRE(got.size() == wanted.size());
  float largest = 0;
  for (const half number : wanted) largest = std::fmax(largest, std::abs(static_cast<float>(number)));
  const auto is_near = [&](half a, half b) {
    return identical(a, b) || std::abs(static_cast<float>(a) - static_cast<float>(b)) <= 3e-3F * largest;
  };
  CHECK(std::mismatch(got.begin(), got.end(), wanted.begin(), is_near).first - got.begin() == std::ssize(got));
}

}  // namespace

TEST_CASE("tensor cores take 16-bit floats whose rows are vectors, and split a long sum", "[libraries]") {
  // It is too shallow for a library to repay the pass over its result.
  const auto layer = max(matmul(whole_numbers<half>(-3, 3, 19, 24), whole_numbers<half>(-3, 3, 24, 72)) + 2, 0);
  CHECK(takes_tensor_cores(layer));
  CHECK(cost(layer) == one_pass);
  check_against_reference(layer);
  check_against_reference(
      matmul(transpose(whole_numbers<bfloat16>(-1, 1, 1031, 17)), whole_numbers<bfloat16>(-1, 1, 1031, 16)));
}

TEST_CASE("tensor cores take bytes of either sign, and no wider integers") {
  const auto left = cast<i64>(whole_numbers<u8>(0, 255, 2, 17, 80));
  const auto product = matmul(left, cast<i64>(whole_numbers<i8>(-128, 127, 2, 80, 21)));
  CHECK(takes_tensor_cores(product));
  check_against_reference(product);
  // A negative byte is a large number once it has gone through an unsigned type.
  CHECK(!takes_tensor_cores(matmul(left, cast<i64>(cast<u32>(whole_numbers<i8>(-128, 127, 2, 80, 21))))));
  CHECK(!takes_tensor_cores(matmul(whole_numbers<float>(-3, 3, 19, 24), whole_numbers<float>(-3, 3, 24, 72))));
}

TEST_CASE("a convolution stores neither its windows nor its sums") {
  const auto convolve = [](i64 batch, i64 channels, i64 outputs, i64 side, i64 margin) {
    const auto images = whole_numbers<half>(-2, 2, batch, channels, side, side);
    const auto padded = pad(pad(images, 1, margin, boundary::constant(1)), 1, 1, boundary::constant(2), axis<-2>);
    const auto windows =
        generate(extents(batch, channels, side, side, 3, 3),
                 [&](auto b, auto c, auto y, auto x, auto i, auto j) { return padded(b, c, y + i, x + j); });
    const auto sums = einsum<"ocij,ncyxij->noyx">(whole_numbers<half>(-2, 2, outputs, channels, 3, 3), windows);
    return max(cast<half>(sums) + slice(whole_numbers<half>(-9, 9, outputs), all, newaxis, newaxis), 0);
  };
  CHECK(cost(convolve(4, 64, 64, 14, 1)) == one_pass);
  // Its 279 terms fill the table of their indices twice.
  check_against_reference(convolve(2, 31, 9, 5, 1));
  if (!runs_kernels() || default_device().kind() == DeviceKind::simulator)
    CHECK_ERROR(IndexError, "outside extents", run(convolve(2, 31, 9, 5, 0)));
}

TEST_CASE("a library still takes an operand that it can read where it lies, however often that repeats") {
  const auto repeated = replicate(whole_numbers<float>(-3, 3, 64, 64), 8, all, all);
  CHECK(explain(matmul(repeated, whole_numbers<float>(-3, 3, 8, 64, 64))).text.find("cuBLAS") != std::string::npos);
}

TEST_CASE("attention is one kernel that stores no scores") {
  const auto attend = [](i64 rows, i64 keys, i64 depth, i64 columns) {
    const Stack<half> scores = matmul(fractions(1, 2, rows, depth), turned(fractions(2, 2, keys, depth))) * 0.3F;
    // The first row has no key, and so is NaN.
    const Stack<half> masked = generate(extents(2, rows, keys), [&](auto head, auto i, auto j) {
      return cond(j < 5 * i, scores(head, i, j), half(-inf_f));
    });
    return matmul(softmax_of(masked), fractions(3, 2, keys, columns));
  };
  CHECK(cost(attend(256, 256, 64, 64)) == one_pass);
  CHECK(cost(attend(17, 71, 8, 5)) == one_pass);
  check_near_reference(attend(17, 71, 8, 5));
  CHECK(explain(attend(17, 71, 129, 5)).kernels == 3);
}

TEST_CASE("any folds and maps along the rows between two products join them") {
  const Stack<half> keys = fractions(2, 1, 64, 16);
  const Stack<half> scores = matmul(fractions(1, 1, 9, 16), turned(keys));
  // These powers would overflow a half, so each must be divided before it is rounded.
  const auto powers = exp(cast<float>(scores + fractions(3, 1, 9, 64)) * 2.F);
  const Stack<half> unshifted = matmul(cast<half>(powers / sum(powers, axis<-1>, keepdims)), keys);
  CHECK(cost(unshifted) == one_pass);
  check_near_reference(unshifted);

  const Stack<half> weights = softmax_of(scores);
  CHECK(cost(matmul(weights * fractions(4, 1, 9, 64), keys)) == one_pass);
  CHECK(cost(matmul(max(scores, 0), keys)) == one_pass);
  CHECK(cost(matmul(softmax_of(cast<float>(scores)), keys)) == one_pass);
  // The weights are wanted too, or their fold runs down the columns.
  CHECK(explain(matmul(weights, keys), weights).kernels == 3);
  CHECK(explain(matmul(cast<half>(powers / sum(powers, axis<1>, keepdims)), keys)).kernels > 2);
  // The products around an attention leave its own two together.
  const auto square = slice(fractions(5, 1, 16, 16), 0, all, all);
  const Stack<half> projected = matmul(matmul(keys, square), turned(keys));
  CHECK(explain(matmul(matmul(softmax_of(projected), keys), square)).text.find("weft_chained_products_max") !=
        std::string::npos);
}
