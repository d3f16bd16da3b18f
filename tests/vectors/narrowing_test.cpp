// Integers that are computed in fewer bits than their type has, and products that go by words, keep their values.
#include <numeric>

#include "support/test.hpp"

namespace {

int lanes_of(const auto& program) {
  const std::string text = explain(default_device(), program).text;
  return std::stoi(text.substr(text.find("[lanes: ") + 8));
}

}  // namespace

TEST_CASE("arithmetic on bytes takes lanes of 2 bytes while its numbers allow, and is right either way") {
  const Acc<std::uint8_t> xs = use(random_values<std::uint8_t>(1001, 0, 255));
  const Acc<std::int8_t> ys = use(random_values<std::int8_t>(1001, -128, 127));
  const auto blend = [&](int weight, int offset, int divisor, int shift) {
    return zip_with(xs, ys, [=](auto x, auto y) {
      const auto sum = cast<int>(x) * weight + cast<int>(y) + offset;
      return std::tuple(cast<std::int16_t>(sum / divisor), cast<std::uint8_t>(sum % divisor), sum < 300,
                        cast<std::int8_t>(min(abs(sum), 20000) >> shift), cast<std::uint16_t>(cast<int>(x) << shift));
    });
  };
  for (const int weight : {3, 255, 300, -120}) {
    for (const int offset : {0, 128, 400}) {
      CAPTURE(weight, offset);
      check_against_reference(blend(weight, offset, 255, 3));
    }
  }
  for (const int divisor : {1, 8, -7, 40000}) check_against_reference(blend(3, 0, divisor, 8));
  check_against_reference(blend(3, 0, 5, 17));
  CHECK(lanes_of(blend(3, 0, 255, 3)) == 2 * lanes_of(blend(300, 0, 255, 3)));
}

TEMPLATE_TEST_CASE("a division by a number that all lanes share is exact", "", std::int16_t, std::uint16_t,
                   std::int32_t, std::uint32_t) {
  using T = TestType;
  constexpr T least = std::numeric_limits<T>::min();
  constexpr T most = std::numeric_limits<T>::max();
  std::vector<T> values = random_values<T>(300, least, most);
  for (const T edge : {least, most, T{0}, T{1}, T{most - 1}, T{most / 2}, T{least + 1}}) values.push_back(edge);
  const Acc<T> xs = use(values);
  for (const T divisor : {T{1}, T{2}, T{3}, T{7}, T{255}, T{1024}, T{most / 2 + 2}, T{most - 1}, most,
                          least == 0 ? T{9} : least, static_cast<T>(-1), static_cast<T>(-10)}) {
    CAPTURE(divisor);
    check_against_reference(map(xs, [&](auto x) { return std::tuple(x / divisor, x % divisor); }));
  }
}

TEST_CASE("indices that are cast from floats are narrowed only within their range") {
  const Acc<float> table = use(random_values<float>(64, 0, 9));
  const auto resampled = [&](float scale, float shift) {
    return generate(100, [&](auto i) { return table(cast<i64>(floor(cast<float>(i) * scale + shift)) + 1); });
  };
  // The same plan serves them all, so the choice of a kernel must heed the floats.
  check_against_reference(resampled(0.6F, 0));
  CHECK_ERROR(IndexError, "index [64]", run(resampled(0.6F, 3.7F)));
  CHECK_ERROR(IndexError, "index [-1]", run(resampled(0.6F, -1.1F)));
  CHECK_ERROR(IndexError, "4294967297", run(resampled(0, 0x1p32F)));
  check_against_reference(resampled(std::numeric_limits<float>::quiet_NaN(), 0));

  std::vector<i64> keys(70, 3);
  keys[41] = (i64{1} << 32) + 5;
  CHECK_ERROR(IndexError, "4294967301", run(map(use(keys), [&](auto key) { return table(key); })));
}

TEMPLATE_TEST_CASE("products of bytes go by words, at any number of terms", "", std::int8_t, std::uint8_t) {
  const auto matrix = []<class T>(T /*type*/, i64 rows, i64 columns) {
    return use(random_values<T>(rows * columns, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()),
               extents(rows, columns));
  };
  for (const i64 terms : {1, 6, 259}) {
    CAPTURE(terms);
    const auto a = matrix(TestType{}, 13, terms);
    const auto b = matrix(TestType{}, terms, 37);
    check_against_reference(matmul(a, b));
    check_against_reference(matmul(transpose(b), transpose(a)));
    check_against_reference(matmul(cast<int>(a) - 100, cast<int>(transpose(matrix(std::int8_t{}, 37, terms)))));
  }
  // These sums are past 32 bits.
  const auto full = fill(extents(8, 140'000), std::int8_t{-128});
  CHECK(run(matmul(compute(full), compute(transpose(full))))(7, 7) == i64{140'000} * 128 * 128);
}

TEST_CASE("folds whose loads are linear in pieces, or over scalar loops") {
  for (const i64 columns : {64, 131, 1000}) {
    CAPTURE(columns);
    const auto m = use(random_values<int>(5 * columns, -99, 99), extents(5, columns));
    check_against_reference(sum(m * roll(m, 7), axis<1>));
    check_against_reference(
        maximum(generate(m.extents(), [&](auto i, auto j) { return m(i, j / 3) >> cast<int>(j % 3); }), axis<1>));
    check_against_reference(
        sum(map(m, [](auto x) { return for_loop(x & 7, x, [](auto, auto y) { return y * 3; }); }), axis<1>));
  }
  // A long range is taken as several streams.
  for (const i64 length : {32'768, 65'536 + 32'800})
    CHECK(run(sum(compute(iota(length)))).value() == length * (length - 1) / 2);
}

TEST_CASE("a segmented fold of rows across which memory runs") {
  std::vector<int> lengths = random_values<int>(70, 0, 9);
  lengths[33] = 9000;
  const i64 count = std::reduce(lengths.begin(), lengths.end());
  for (const i64 rows : {3, 8, 64, 70}) {
    CAPTURE(rows);
    const auto terms = transpose(use(random_values<int>(count * rows, -99, 99), extents(count, rows)));
    check_against_reference(fold_seg(terms, use(lengths), 5, std::plus{}));
    check_against_reference(fold_seg(terms, use(lengths), 5, [](auto /*earlier*/, auto later) { return later; }));
    CHECK_ERROR(ShapeError, "sum to", run(fold_seg(terms, use(std::vector{1, 2}), 5, std::plus{})));
  }
}
