// Every schedule that keeps elements in shared memory must fit the 64 KiB of an sm_75, which the driver double has.
#include "support/test.hpp"

namespace {

/// An element of `N` numbers of type `T` for each of `xs`.
template <class T, std::size_t N, class Source>
auto widened(const Source& xs) {
  return map(xs, [](auto x) {
    return [&]<std::size_t... K>(std::index_sequence<K...>) {
      return std::array{Exp<T>(cast<T>(x) + static_cast<T>(K))...};
    }
    (std::make_index_sequence<N>{});
  });
}

template <class Program>
void check_wide(const Program& program) {
  // The host has no such limit, and its compiler takes a minute over these kernels.
  if (default_device().kind() == DeviceKind::cpu || !is_one_device()) return;
  REQUIRE(values(program) == run(device("reference"), program).to_vector());
}

constexpr auto least_first = [](auto a, auto b) { return cond(get<0>(b) < get<0>(a), b, a); };

}  // namespace

TEST_CASE("elements of a kilobyte are filtered, sorted and swept") {
  const auto numbers = use(random_values<u8>(300, 0, 99));
  const auto wide = widened<double, 128>(numbers);
  check_wide(filter(wide, [](auto x) { return get<1>(x) > 50; }));
  check_wide(get<1>(sort_by_key(numbers, wide)));
  check_wide(sweepl(reshape(numbers, extents(3, 100)), std::array<double, 128>{}, [](auto state, auto x) {
    for (std::size_t k = state.size(); k-- > 1;) state[k] = state[k - 1];
    return state[0] = cast<double>(x), state;
  }));
}

TEST_CASE("the widest elements are combined, though narrow vectors are loaded for them") {
  const auto numbers = use(random_values<u8>(320, 0, 99));
  // With no lengths to load, nothing narrows the vectors.
  check_wide(scanl1(reshape(widened<u8, 64>(numbers), extents(4, 80)), least_first));
  const auto widest = widened<double, 64>(numbers);
  check_wide(scanl1(widest, least_first));
  check_wide(fold1_seg(widest, use({100, 220}), least_first));
  check_wide(scanl1_seg(widest, use({100, 0, 220}), least_first));
  const auto matrix = reshape(widest, extents(40, 8));
  check_wide(scanl1(matrix, least_first, axis<0>));
  check_wide(fold1(matrix, least_first, axis<0>));
}

TEST_CASE("a long row is folded in order into wide totals, and then used again") {
  const auto rows = use(random_values<float>(2 * 8193, 0, 9999), extents(2, 8193));
  const auto totals = fold1(widened<double, 20>(rows), least_first);
  check_wide(zip_with(rows, replicate(totals, all, 8193), [](auto x, auto total) {
    Exp<double> rest = cast<double>(x);
    for (std::size_t k = 0; k != total.size(); ++k) rest -= total[k];
    return rest;
  }));
}
