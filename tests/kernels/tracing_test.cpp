// C++ runs once, while a kernel is traced. What would then differ from the kernel's own meaning must work or be
// refused.
#include "support/test.hpp"

namespace {

/// What one thread leaves of [9, 2].
template <class T = int>
std::string after(const std::type_identity_t<std::function<void(In<T>, Out<T>)>>& body) {
  const auto code = kernel("traced", [&](In<T> in, Out<T> out) { body(in, out); });
  const std::vector<T> input{1, 2, 3};
  return text(use(launch(default_device(), Launch1D<1, 1>{}, code, input, std::vector<T>{9, 2})));
}

}  // namespace

TEST_CASE("an Exp that is assigned in a branch or a loop cannot pass for a Var") {
  CHECK_ERROR(Error, "assign to a Var", after([](auto, auto out) {
                auto best = out(0);
                auto other = out(1);
                if_then(other > best, [&] { best = other; });
                out(0) = best;
              }));
  CHECK_ERROR(Error, "assign to a Var", after([](auto in, auto out) {
                Exp<std::tuple<int, int>> pair(in(0), in(1));
                if_then(in(0) > 5, [&] { std::swap(get<0>(pair), get<1>(pair)); });
                out(0) = get<0>(pair);
              }));
  CHECK_ERROR(Error, "declare a Var", after([](auto in, auto out) {
                Exp<int> total;
                for_range(0, 2, [&](auto i) { out(i) = total += in(i); });
              }));
  CHECK_ERROR(Error, "declare a Var", after([](auto, auto out) {
                auto from = local_array<int>(1);
                auto to = local_array<int>(1);
                from(0) = 1;
                for_range(0, 2, [&](auto i) {
                  out(i) = from(0);
                  to(0) = from(0) * 2;
                  std::swap(from, to);
                });
              }));
}

TEST_CASE("an Exp may be assigned where that cannot show") {
  CHECK(after([](auto in, auto out) {
          Exp<int> scratch = in(2);
          for_range(0, 2, [&](auto i) {
            scratch = in(i);
            for (int k = 0; k != 2; ++k) scratch *= 3;
            if_then(scratch > 0, [&] {
              scratch += 1;
              out(i) = scratch;
            });
          });
          scratch = 100;
          out(0) += scratch;
        }) == "[110, 19]");
}

TEST_CASE("a scalar loop in a kernel may read memory, but has no statements") {
  CHECK(after([](auto in, auto out) {
          out(0) = for_loop(3, 0, [&](auto i, auto total) { return total + in(i); });
          out(1) = cond(in(0) == 0, for_loop(9, 0, [&](auto i, auto total) { return total + in(i); }), -1);
        }) == "[6, -1]");
  CHECK(after([](auto, auto out) {
          const auto before = for_loop(2, 0, [&](auto i, auto total) { return total + out(i); });
          out(0) = 0;
          out(1) = before;
        }) == "[0, 11]");
  CHECK_ERROR(IndexError, "index [3]", after([](auto in, auto out) {
                out(0) = for_loop(4, 0, [&](auto i, auto total) { return total + in(i); });
              }));

  const auto with_step = [](const std::function<void(Out<int>, Var<int>&)>& effect) {
    return after([&](auto, auto out) {
      Var<int> count;
      out(0) = for_loop(3, 0, [&](auto, auto total) { return effect(out, count), total + 1; });
    });
  };
  CHECK_ERROR(Error, "loop with for_range", with_step([](auto out, auto&) { out(1) += 1; }));
  CHECK_ERROR(Error, "loop with for_range", with_step([](auto out, auto&) { atomic_add(out(1), 1); }));
  CHECK_ERROR(Error, "loop with for_range", with_step([](auto, auto& count) { ++count; }));
  CHECK_ERROR(Error, "loop with for_range", with_step([](auto, auto&) { sync_threads(); }));
}

TEST_CASE("a loop's counter does not wrap") {
  const auto rounds = [](auto begin, auto end, auto step) {
    return after<i64>([&](auto in, auto out) {
      out(0) = 0;
      for_range(begin, end, step * in(0), [&](auto i) {
        out(0) += 1;
        out(1) = cast<i64>(i >> 60);
      });
    });
  };
  CHECK(rounds(i64{1}, Limits<i64>::max(), i64{1} << 62) == "[2, 4]");
  CHECK(rounds(Limits<i64>::min(), Limits<i64>::max(), Limits<i64>::max()) == "[3, 7]");
  CHECK(rounds(u64{1}, Limits<u64>::max(), i64{1} << 62) == "[4, 12]");
}
