// Widened loops touch only their own elements, at every length around a vector, and keep the meaning of their control.
#include <sys/mman.h>

#include "support/test.hpp"

namespace {

/// Memory between two pages that may not be touched.
class Fenced {
 public:
  Fenced() {
    REQUIRE(::mprotect(whole_ + room, room, PROT_READ | PROT_WRITE) == 0);
    std::ranges::copy(random_values<std::uint8_t>(room, 0, 63), whole_ + room);
  }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced() { ::munmap(whole_, 3 * room); }

  /// One array that begins at the first page, and one that ends at the second.
  template <class T>
  [[nodiscard]] std::array<std::span<const T>, 2> ends(i64 count) const {
    const auto* const first = reinterpret_cast<const T*>(whole_ + room);
    return {std::span(first, first + count), std::span(first + room / sizeof(T) - count, first + room / sizeof(T))};
  }

 private:
  static constexpr std::size_t room = 1 << 20;
  std::uint8_t* whole_ =
      static_cast<std::uint8_t*>(::mmap(nullptr, 3 * room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
};

/// `program` gets the array of `count` elements, which kernels read where it lies.
template <class T, class Program>
void check_between_fences(i64 count, Program program) {
  static const Fenced memory;
  for (const std::span<const T> elements : memory.ends<T>(count)) {
    const Buffer<T> own = wrap_memory(default_device(), elements.data(), extents(count));
    CHECK(first_difference(
              run(program(Acc<T>(use(own)))),
              run(device("reference"), program(Acc<T>(use(std::vector(elements.begin(), elements.end())))))) == -1);
  }
}

template <class T>
void check_accesses() {
  const auto twice = [](auto x) { return std::tuple(x, cast<float>(x)); };
  for (i64 length = 1; length != 131; ++length) {
    CAPTURE(sizeof(T), length);
    check_between_fences<T>(length, [](const Acc<T>& xs) { return zip(reverse(xs), roll(xs, 1)); });
    for (const i64 step : {2, 3, 4, 11}) {
      check_between_fences<T>((length - 1) * step + 1,
                              [&](const Acc<T>& xs) { return map(slice(xs, range(0, xs.size(), step)), twice); });
    }
    check_between_fences<T>(length, [&](const Acc<T>& xs) {
      return generate(length + 9, [&](auto i) {
        const auto far = i * i % (length + 5);
        return std::tuple(cond(i * i >= 16 && i - 4 < length, xs(i - 4), T{1}), cond(far < length, xs(far), T{2}),
                          sqrt(cast<float>(i)) / 3.F);
      });
    });
  }
  // Many short rows are unrolled, so that their loads and stores interleave.
  for (const i64 columns : {2, 3, 6, 8}) {
    for (const i64 rows : {4096, 4099}) {
      CAPTURE(sizeof(T), columns, rows);
      check_between_fences<T>(rows * columns,
                              [&](const Acc<T>& xs) { return reverse(reshape(xs, extents(rows, columns)), axis<1>); });
    }
  }
  for (const i64 rows : {16, 21, 67})
    check_between_fences<T>(rows * 69, [&](const Acc<T>& xs) { return transpose(reshape(xs, extents(rows, 69))); });
}

}  // namespace

TEST_CASE("contiguous, strided, guarded and gathered accesses stay within their arrays") {
  check_accesses<std::uint8_t>();
  check_accesses<std::int16_t>();
  check_accesses<float>();
  check_accesses<i64>();
}

TEST_CASE("gathers take elements of each size at positions of each size") {
  const Acc<float> singles = use(random_values<float>(99, -9, 9));
  const Acc<double> doubles = use(random_values<double>(99, -9, 9));
  const Acc<int> narrow = use(random_values<int>(77, 0, 98));
  const Acc<i64> wide = use(random_values<i64>(77, 0, 98));
  const auto mixed = [&](auto at) { return sqrt(abs(doubles(at) * cast<double>(singles(at)))); };
  check_against_reference(map(narrow, mixed));
  check_against_reference(map(wide, mixed));
  check_against_reference(map(wide, [&](auto at) { return sqrt(abs(doubles(at))); }));
  // The low half of this position is within the array.
  CHECK_ERROR(IndexError, "outside extents [99]", run(map(wide + (i64{1} << 32), mixed)));
}

TEST_CASE("lanes leave their loops and branches at their own times") {
  for (const i64 length : {1, 8, 9, 31, 64, 77}) {
    CAPTURE(length);
    const Acc<int> xs = use(random_values<int>(length, 1, 40));
    const auto collatz = [](auto start) {
      return while_loop(
          std::tuple(start, 0), [](auto s) { return get<0>(s) != 1; },
          [](auto s) {
            return std::tuple(cond((get<0>(s) & 1) == 0, get<0>(s) >> 1, 3 * get<0>(s) + 1), get<1>(s) + 1);
          });
    };
    check_against_reference(map(xs, collatz));
    // An even number would never reach 1 by these steps.
    check_against_reference(map(xs, [](auto x) {
      return cond((x & 1) == 1,
                  while_loop(
                      x, [](auto y) { return y != 1; }, [](auto y) { return y - 2; }),
                  x);
    }));
    check_against_reference(map(xs, [&](auto x) {
      return for_loop(x & 7, 0.5, [&](auto k, auto total) {
        return for_loop(k, x & 15, total, [&](auto j, auto part) { return part * 0.5 + cast<double>(xs(j % length)); });
      });
    }));
    check_against_reference(generate(length, [&](auto i) {
      return for_loop(length - i, 0, [&](auto k, auto total) { return total * 3 + xs(i + k); });
    }));
  }
}

TEST_CASE("a fault in one lane has that lane's values") {
  const Acc<int> table = use(random_values<int>(10, 0, 9));
  for (const std::size_t place : {0U, 5U, 63U, 68U}) {
    std::vector<int> keys(70, 3);
    keys[place] = 1000 + static_cast<int>(place);
    const std::string value = std::to_string(keys[place]);
    CHECK_ERROR(IndexError, value, run(map(use(keys), [&](auto key) { return table(key); })));
    // The faulting lane would never leave this loop.
    CHECK_ERROR(IndexError, value, run(map(use(keys), [&](auto key) {
                  return while_loop(
                      0, [](auto total) { return total < 20; },
                      [&](auto total) { return total + table(key) + cast<int>(key < 10); });
                })));
  }
}

TEST_CASE("explain gives the lanes of each loop") {
  const auto lanes = [](const auto& program) {
    const std::string text = explain(default_device(), program).text;
    return std::stoi(text.substr(text.find("[lanes: ") + 8));
  };
  const Acc<float> xs = use(random_values<float>(100, 0, 9));
  const int floats = lanes(xs * xs);
  CHECK(floats >= 4);
  CHECK(lanes(use(random_values<double>(100, 0, 9)) * 2) == floats / 2);
  CHECK(lanes(~use(random_values<std::uint8_t>(100, 0, 9))) >= floats);
  CHECK(lanes(map(xs, [&](auto x) { return log(xs(cast<int>(x))); })) == floats);
}
