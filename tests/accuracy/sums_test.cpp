// The manual's bound on the error of a sum, at lengths past 2^24, where a running total of floats stops growing.
#include "support/test.hpp"

namespace {

constexpr i64 length = 17'000'000;

/// Equal terms are the worst case, since all their roundings lean one way. Their exact sum is a product.
template <class T>
void check_total(T got, i64 count, T term = T(0.1)) {
  const auto wide = [](auto x) { return static_cast<long double>(x); };
  using Accumulated = std::conditional_t<sizeof(T) == 2, float, T>;
  const long double exact = wide(count) * wide(term);
  const long double roundings = std::min(wide(count), 5000 + wide(count) / 4096);
  CAPTURE(got, count, exact);
  CHECK(std::abs(wide(got) - exact) <=
        (roundings * wide(Limits<Accumulated>::epsilon()) + wide(Limits<T>::epsilon())) / 2 * exact);
}

template <class T>
T last_of(const Acc<T>& xs) {
  return run(slice(xs, xs.size() - 1)).value();
}

}  // namespace

TEST_CASE("long sums and means keep to the bound", "[sums]") {
  const auto tenths = fill(length, 0.1F);
  check_total(run(sum(tenths)).value(), length);
  CHECK(run(mean(fill(length, 1.F))).value() == 1);
  check_total(last_of<float>(scanl1(tenths, std::plus{})), length);
  check_total(last_of<float>(fold_seg(tenths, use({i64{1}, length - 1}), 0, std::plus{})), length - 1);
}

TEST_CASE("a scattered total keeps to the bound, for few targets and for many", "[sums]") {
  for (const i64 targets : {60'000, 3}) {
    const float total =
        last_of<float>(scatter(fill(length, 0.1F), fill(length, targets - 1), fill(targets, 0.F), std::plus{}));
    CHECK(total == static_cast<float>(length * static_cast<double>(0.1F)));
  }
}

TEST_CASE("a total of each row keeps to the bound where one thread has all of it", "[sums]") {
  constexpr i64 rows = 2048;
  constexpr i64 columns = 20'000;
  const auto terms = compute(fill(columns, 0.1F));
  check_total(last_of<float>(sum(replicate(terms, rows, all), axis<1>)), columns);
}

TEMPLATE_TEST_CASE("so does every type, operation and schedule", "[.][all_sums]", float, double, bfloat16) {
  using T = TestType;
  constexpr i64 n = 2 * length;
  const auto terms = compute(fill(n, T(0.1)));
  const auto plus = std::plus{};
  check_total(run(fold(terms, 0, plus)).value(), n);
  check_total(last_of<T>(fold(reshape(terms, extents(n / 8, 8)), 0, plus, axis<0>)), n / 8);
  check_total(last_of<T>(fold(replicate(terms, 64, all), 0, plus)), n);
  check_total(run(slice(scanr(terms, 0, plus), 0)).value(), n);
  check_total(last_of<T>(scanl1_seg(terms, use({i64{5}, n - 5}), plus)), n - 5);
  check_total(last_of<T>(flatten(scanl1(reshape(terms, extents(2, length)), plus))), length);
  check_total(last_of<T>(cast<T>(get<1>(reduce_by_key(fill(n, 0), terms)))), n);
  if (sizeof(T) < 8) check_total(last_of<T>(scatter(terms, fill(n, 99'999), fill(100'000, T(0)), plus)), n);
  // A scalar loop makes the CPU's tasks short, and an operator that does not commute keeps its elements in order.
  const auto looped = map(terms, [](auto x) { return for_loop(1, x, [](auto, auto y) { return y; }); });
  check_total(last_of<T>(scanl1(looped, plus)), n);
  const auto sum_and_last = [](auto a, auto b) { return std::tuple(get<0>(a) + get<0>(b), get<1>(b)); };
  check_total(std::get<0>(run(fold1(zip(terms, iota(n)), sum_and_last)).value()), n);
}
