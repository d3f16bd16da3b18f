// Values that are not what they seem: the sizes of arrays that fail, and the parameters of a Program.
#include "support/test.hpp"

namespace {

auto launch_failing_filter(const Device& on) {
  return launch(on, filter(gather(use({3, 1, 2}), use({7})), [](auto x) { return x > 0; }));
}

}  // namespace

TEST_CASE("a size fails if the checks of its array do") {
  const auto unequal = use({3, 1, 2}) + use({1, 2});
  CHECK_ERROR(ShapeError, "[3] and [2]", run(unit(unequal.size())));
  CHECK_ERROR(ShapeError, "[3] and [2]", run(iota(reverse(unequal * 2).extent(0))));
  CHECK_ERROR(ShapeError, "[3] and [2]", run(fill(unequal.extents(), 1)));
  CHECK_ERROR(ShapeError, "[3] and [2]",
              run(map(iota(2), [&](auto i) { return i + gather(unequal, iota(1)).size(); })));
  CHECK_ERROR(ShapeError, "[3] and [2]", run(acond(unequal.size() > 0, iota(1), iota(2))));
  CHECK_ERROR(ShapeError, "[3] and [2]", run(iterate(unequal.size(), iota(1), [](auto xs) { return xs + 1; })));
  CHECK_ERROR(ShapeError, "cannot reshape", run(unit(reshape(iota(5), extents(2, 3)).size())));
  CHECK_ERROR(ShapeError, "cannot reshape", run(unit(reshape(iota(5), extents(lit<2>, lit<3>)).extent(1))));
  CHECK_ERROR(ShapeError, "cannot be negative", run(unit(iota(-5).size())));
  CHECK_ERROR(LimitError, "2^56", run(unit(replicate(iota(i64{1} << 40), i64{1} << 40, all).size())));
  CHECK_ERROR(IndexError, "outside extents [2]", run(unit(slice(fill(extents(2, 3), 0), 2, all).size())));
  const auto store_size = kernel("store_size", [&](Out<i64> out) { out(0) = unequal.size(); });
  CHECK_ERROR(ShapeError, "[3] and [2]", launch(default_device(), Launch1D<1, 1>{}, store_size, iota(1)));
  CHECK(text(acond(false, unit(unequal.size()), unit(i64{7}))) == "7");
}

TEST_CASE("an array is checked even if nothing reads its elements") {
  const auto three = use({3, 1, 2});
  const auto unequal = three + use({1, 2});
  CHECK_ERROR(ShapeError, "[3] and [2]", run(map(unequal, [](auto) { return 1; })));
  CHECK_ERROR(ShapeError, "[3] and [2]", run(zip_with(unequal, three, [](auto, auto y) { return y; })));
  CHECK_ERROR(ShapeError, "[3] and [2]", run(stencil(unequal, boundary::wrap, [](auto at) { return at.index(0); })));
  CHECK_ERROR(ShapeError, "[3] and [2]", run(get<1>(unzip(zip(unequal, three)))));
  CHECK_ERROR(ShapeError, "[3] and [2]", run(unit(sum(unequal).size())));
  const auto second_of = [&](int end) {
    return get<1>(unzip(zip(slice(iota(3), range(0, the(use({end}, extents())))), three)));
  };
  CHECK(text(second_of(3)) == "[3, 1, 2]");
  CHECK_ERROR(IndexError, "range(0, 4, 1)", run(second_of(4)));
}

TEST_CASE("a size needs neither the elements of its array nor their memory") {
  Buffer<int> buffer = upload(device("reference"), {1, 0, 3});
  const auto size = (6 / use(buffer) + use({1, 2, 3})).size();
  release(std::move(buffer));
  CHECK(text(iota(size)) == "[0, 1, 2]");
  CHECK(cost(iota(size)) == one_pass);
}

TEST_CASE("a failure reaches whatever uses the size of its result") {
  const auto bad = launch_failing_filter(default_device());
  CHECK_ERROR(IndexError, "index [7]", run(unit(use(bad).size())));
  CHECK_ERROR(IndexError, "index [7]", run(iota((use({1}) + use(bad)).extent(0))));
  CHECK_ERROR(IndexError, "index [7]", synchronize(compile([&](Exp<i64> k) { return unit(k + use(bad).size()); })(1)));
  CHECK_ERROR(IndexError, "index [7]", synchronize(compile([](Acc<int, Extents<1>> xs) { return xs + 1; })(bad)));
  const auto store_size = kernel("store_size", [&](Out<i64> out) { out(0) = use(bad).size(); });
  CHECK_ERROR(IndexError, "index [7]", launch(default_device(), Launch1D<1, 1>{}, store_size, iota(1)));
  CHECK_ERROR(IndexError, "index [7]", synchronize(compile([](Acc<int> xs) { return iota(xs.size()); })(bad)));

  const auto still_running = launch(gather(use({3, 1, 2}), use({7})));
  CHECK_ERROR(IndexError, "index [7]", run(unit(use(still_running).size())));
  const auto elsewhere = launch_failing_filter(device("simulator:5"));
  CHECK_ERROR(IndexError, "index [7]", run(unit(use(elsewhere).size())));
  const auto good = launch(gather(use({3, 1, 2}), use({2, 0})));
  CHECK(text(unit(use(good).size())) == "2");
}

TEST_CASE("a Program's parameter has no value outside its calls") {
  const auto twice = compile([](Acc<float> xs) { return xs * 2; });
  const auto while_tracing = [](const std::function<void(Exp<float>, Acc<float>)>& misuse) {
    return message_of<Error>(
        [&] { static_cast<void>(compile([&](Exp<float> k, Acc<float> xs) { return misuse(k, xs), xs; })); });
  };
  const std::string refusal = while_tracing([&](auto k, auto) { discard(twice(fill(2, k))); });
  CHECK(refusal.starts_with("weft: a parameter of a compiled function"));
  CHECK(while_tracing([](auto, auto xs) { run(unit(xs.size())); }) == refusal);
  CHECK(while_tracing([&](auto, auto xs) { discard(twice(xs)); }) == refusal);
  CHECK(while_tracing([](auto k, auto) { static_cast<void>(compile([&](Acc<float> ys) { return ys * k; })); }) ==
        refusal);
  CHECK(while_tracing([](auto k, auto) {
          discard(launch(default_device(), Launch1D<1, 1>{}, kernel("k", [&](Out<float> out) { out(0) = k; }),
                         fill(1, 0.F)));
        }) == refusal);
  Exp<float> kept;
  static_cast<void>(compile([&](Exp<float> k) { return unit(kept = k); }));
  CHECK(message_of<Error>([&] { run(unit(kept)); }) == refusal);
}
