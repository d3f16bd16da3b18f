// Looking inside a run: require, debug_print, the NaN trap and cancellation.
#include "support/inspection.hpp"

#include <chrono>
#include <stop_token>
#include <thread>

#include "support/test.hpp"

namespace inspection_test {

inline std::string at_line(int line) { return fmt::format("(at {}:{})", __FILE__, line); }

/// Each rank of a group prints the scalars that it computes, and a GPU's threads print in any order.
inline std::vector<std::string> distinct_lines(const std::string& text) {
  std::vector<std::string> lines;
  for (std::size_t first = 0; first != text.size(); first += lines.back().size() + 1)
    lines.push_back(text.substr(first, text.find('\n', first) - first));
  std::ranges::sort(lines);
  if (!is_one_device()) lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  return lines;
}

using Lines = std::vector<std::string>;

TEST_CASE("require gives its value, or faults with the message and the line") {
  const auto x = use({1, 2, -3});
  CHECK(text(require(x < 5, x * 2, "too large")) == "[2, 4, -6]");
  const std::string words = "{} is \"negative\"";
  CHECK_ERROR(RequirementError, words + " " + at_line(__LINE__), run(require(x >= 0, x, words)));
  CHECK_ERROR(RequirementError, "all", run(require(all_of(x >= 0), x, "all")));
  const auto root = [](auto v) { return cond(v < 0, 0, require(v >= 0, v, "guarded")); };
  CHECK(text(map(x, root)) == "[1, 2, 0]");
  const auto grow = [](auto state) { return require(state < 100, state * 2, "it has grown"); };
  CHECK(text(iterate(3, x, grow)) == "[8, 16, -24]");
  CHECK_ERROR(RequirementError, "it has grown", run(iterate(1000, x, grow)));
  const auto positive_total = [](auto row) { return require(sum(row) > 0, sum(row), "a row"); };
  CHECK_ERROR(RequirementError, "a row", run(vmap(use({1, 2, -4, 3}, Dims<2>(2, 2)), positive_total)));
}

TEST_CASE("debug_print shows an array each time that it is computed") {
  const auto x = use({1.0F, 2.5F});
  CHECK(printed_by([&] { CHECK(text(debug_print("x = {:.1f}", x) * 2) == "[2, 5]"); }) == "x = [1.0, 2.5]\n");
  CHECK(printed_by([&] { run(debug_print("{}", tuple(use({1}), use({true})))); }) == "[(1, true)]\n");
  CHECK(printed_by([&] { run(debug_print("{}", iota(2000))); }) == "[0, 1, 2, ..., 1997, 1998, 1999]\n");
  const auto step = [](auto state) { return debug_print("{}", state + 1); };
  CHECK(printed_by([&] { run(iterate(2, x, step)); }) == "[2, 3.5]\n[3, 4.5]\n");
  CHECK(std::ranges::count(printed_by([&] { CHECK(text(iterate(120, x, step)) == "[121, 122.5]"); }), '\n') == 100);
  const auto total = [](auto row) { return sum(debug_print("row {}", row)); };
  CHECK(printed_by([&] {
          CHECK(text(vmap(use({1, 2, 3, 4}, Dims<2>(2, 2)), total)) == "[3, 7]");
        }) == "row [1, 2]\nrow [3, 4]\n");
  CHECK(printed_by([&] { CHECK_THROWS_AS(run(debug_print("{}", 1 / use({0}))), ArithmeticError); }).empty());
  CHECK_ERROR(Error, "cannot use the format \"{} {}\"", debug_print("{} {}", x));
}

TEST_CASE("debug_print shows a scalar wherever it is computed") {
  const auto x = use({1, 2, 3});
  const auto odd_ones = [](auto v) { return cond(v % 2 == 1, debug_print("odd {}", v * 10), 0); };
  CHECK(distinct_lines(printed_by([&] { CHECK(text(map(x, odd_ones)) == "[10, 0, 30]"); })) ==
        Lines{"odd 10", "odd 30"});
  const auto halve = [](auto v) {
    return for_loop(2, v, [](auto i, auto state) { return get<1>(debug_print("{}", tuple(i, state / 2))); });
  };
  CHECK(distinct_lines(printed_by([&] { run(map(use({-3.0}), halve)); })) == Lines{"(0, -1.5)", "(1, -0.75)"});
  const auto show = [](auto v) { return debug_print("{}", v); };
  const std::string many = printed_by([&] { CHECK(run(sum(map(iota(3000), show))).value() == 2999 * 1500); });
  CHECK(std::ranges::count(many, '\n') == 100);

  const auto scale =
      compile([](const Exp<int>& factor, const Acc<int>& xs) { return xs * debug_print("by {}", factor); });
  for (int call = 0; call != 2; ++call)
    CHECK(printed_by([&] { release(synchronize(scale(7, std::vector{1}))); }).starts_with("by 7\n"));
}

TEST_CASE("the NaN trap names the first operation that makes a NaN") {
  const NanTrapped trapped;
  const auto x = use({4.0F, -1.0F});
  CHECK_ERROR(ArithmeticError, "a NaN is made from -1 by sqrt " + at_line(__LINE__), run(exp(sqrt(x)) + 1));
  CHECK_ERROR(ArithmeticError, "from 0 and 0 by divide", run(sum((x + 1) / (x + 1))));
  CHECK_ERROR(ArithmeticError, "by add", run(sum(use({inf_f, 1.0F, -inf_f}))));
  CHECK_ERROR(ArithmeticError, "by subtract", run(iterate(200, x, [](auto state) { return state * 8 - state; })));
  const auto wide = use(std::vector<float>(64, inf_f), Dims<2>(8, 8));
  CHECK_ERROR(ArithmeticError, "by a product", run(matmul(wide, use(std::vector<float>(64, 0), Dims<2>(8, 8)))));

  // A NaN that is given passes through, and one on a side that is not taken is not made.
  CHECK(std::isnan(run(sum(use({nan_f, 1.0F}) * 2)).value()));
  CHECK(std::isnan(run(matmul(use(std::vector<float>(64, nan_f), Dims<2>(8, 8)), wide))(0, 0)));
  CHECK(text(map(x, [](auto v) { return cond(v > 0, sqrt(v), 0); })) == "[2, 0]");
  const auto root = [](auto row) { return acond(all_of(row > 0), sqrt(row), row); };
  CHECK(text(vmap(use({4.0F, 9.0F, -1.0F, 1.0F}, Dims<2>(2, 2)), root)) == "[[2, 3], [-1, 1]]");
}

/// The stand-ins for a GPU finish a kernel before they take another call.
inline bool can_interrupt_kernels() {
  return default_device().kind() != DeviceKind::cuda || !weft::detail::environment("WEFT_CUDA_DRIVER");
}

template <class S>
void check_is_cancelled(const S& endless) {
  std::stop_source source;
  const std::jthread later([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    source.request_stop();
  });
  CHECK_THROWS_AS(run(source.get_token(), endless), Cancelled);
}

TEST_CASE("a stop request ends a long loop, and the device stays usable") {
  const auto x = use({1, 3});
  std::stop_source source;
  const auto count_up = [](auto v) {
    return while_loop(
        v, [](auto n) { return n < 9; }, [](auto n) { return n + 2; });
  };
  CHECK(run(source.get_token(), map(x, count_up)).to_vector() == std::vector{9, 9});
  CHECK(run(source.get_token(), default_device(), iterate(3, x, [](auto state) { return state + 1; }))(1) == 6);
  source.request_stop();
  CHECK_ERROR(Cancelled, "cancelled", run(source.get_token(), x + 1));
  if (!can_interrupt_kernels()) return;

  // Odd numbers never come to 0.
  const auto spin = [](auto v) {
    return while_loop(
        v, [](auto n) { return n != 0; }, [](auto n) { return n + 2; });
  };
  const auto spin_all = [](auto xs) {
    return awhile(
        xs, [](auto state) { return any_of(state != 0); }, [](auto state) { return reverse(state) + 2; });
  };
  check_is_cancelled(map(x, spin));
  check_is_cancelled(spin_all(x));
  check_is_cancelled(vmap(reshape(cast<int>(iota(6400)) * 2 + 1, Dims<2>(128, 50)), spin_all));
  CHECK(text(x + 1) == "[2, 4]");
}

}  // namespace inspection_test
