#include "support/test.hpp"

// NOLINTBEGIN(bugprone-use-after-move,clang-analyzer-cplusplus.Move): what happens then is under test

namespace {

template <class B>
std::string shown(Pending<B> pending) {
  return fmt::format("{}", download(synchronize(std::move(pending))));
}

/// The most memory that `f` holds at once, beyond what was held before, in arrays of `bytes`.
std::size_t arrays_held(std::size_t bytes, const std::function<void()>& f) {
  default_device().trim();
  const std::size_t before = default_device().statistics().bytes_in_use;
  f();
  return (default_device().statistics().peak_bytes_in_use - before) / bytes;
}

}  // namespace

TEST_CASE("buffers are uploaded, used, downloaded and released") {
  const Device gpu = default_device();
  std::vector<float> xs{1, 2};
  Buffer<float> x = upload(gpu, xs);
  xs = {10, 20};
  Buffer<float> y = upload(gpu, xs);
  auto pending = launch(gpu, 2.F * use(x) + use(std::move(y)));
  Buffer<float> z = synchronize(std::move(pending));
  CHECK(download(z).to_vector() == std::vector<float>{12, 24});
  CHECK(download(z).to_vector() == std::vector<float>{12, 24});
  CHECK(download(x).to_vector() == std::vector<float>{1, 2});
  CHECK(z.size() == 2);
  CHECK(z.device() == gpu);
  release(std::move(z));
  discard(launch(gpu, use(x) + 1));

  const Buffer<Affine, Extents<dyn, 1>> pairs = upload(gpu, {Affine{1, 2}, Affine{3, 4}}, extents(2, lit<1>));
  CHECK(fmt::format("{}", download(copy_to(device("simulator"), copy_to(gpu, pairs)))) == "[[(1, 2)], [(3, 4)]]");
  const auto [low, high] = synchronize(launch(gpu, minimum(use(x)), maximum(use(x))));
  CHECK(download(high).value() - download(low).value() == 1);
}

TEST_CASE("misused handles are typed errors") {
  const Device gpu = default_device();
  Buffer<int> x = upload(gpu, {1, 2});
  const auto borrow = use(x);
  const auto elsewhere = upload(device(gpu.name() == "simulator" ? "reference" : "simulator"), {1, 2});
  CHECK_ERROR(DeviceError, "cannot be used on " + gpu.name(), run(gpu, borrow + use(elsewhere)));
  CHECK_ERROR(ShapeError, "static extent 3", Buffer<int, Extents<3>>(std::move(x)));
  CHECK(text(borrow) == "[1, 2]");
  release(std::move(x));
  CHECK_ERROR(LifetimeError, "moved from or consumed", download(x));
  CHECK_ERROR(LifetimeError, "moved from or consumed", release(std::move(x)));
  CHECK_ERROR(LifetimeError, "released or consumed", run(borrow));
  auto pending = launch(iota(2));
  discard(std::move(pending));
  CHECK_ERROR(LifetimeError, "moved from or consumed", synchronize(std::move(pending)));
  Acc<i64> xs = iota(2);
  const auto ys = std::move(xs) + 1;
  CHECK_ERROR(LifetimeError, "moved from", run(xs + ys));
}

TEST_CASE("a map does not overwrite a short input whose loads are simplified away") {
  // The index on an axis of one element becomes 0 only after fusion has given the kernel its inputs.
  const Acc<i64> few = compute(iota(2) * 3);
  const auto row = generate(Extents<1, dyn>(1, 5000), [&](auto i, auto j) { return cond(cast<bool>(i), few(i), j); });
  check_against_reference(row);
}

TEST_CASE("a consumed buffer is overwritten only if nothing else can read it") {
  const Device gpu = default_device();
  const auto kept = use(upload(gpu, {1, 2}));
  CHECK(shown(launch(kept + 1)) == "[2, 3]");
  CHECK(shown(launch(kept + 1)) == "[2, 3]");

  Buffer<int> x = upload(gpu, {1, 2});
  const auto borrow = reverse(use(x));
  CHECK(shown(launch(use(std::move(x)) * 10 + borrow)) == "[12, 21]");

  const auto symmetric = [](auto a) { return a + transpose(a); };
  auto small = symmetric(use(upload(gpu, {1, 2, 5, 7}, extents(2, 2))));
  CHECK(shown(launch(std::move(small))) == "[[2, 7], [7, 14]]");
  const i64 n = is_fast() ? 1024 : 96;
  auto large = symmetric(use(launch(generate(extents(n, n), [](auto i, auto) { return i; }))));
  CHECK(first_difference(download(synchronize(launch(std::move(large)))), run(generate(extents(n, n), std::plus{}))) ==
        -1);
}

TEST_CASE("a result never shares memory with an input") {
  std::vector<int> data{1, 2, 3};
  auto pending = launch(borrow(std::span(data)));
  data[0] = 9;
  const Buffer<int> x = synchronize(std::move(pending));
  auto [first, second] = launch(use(x), slice(use(x), range(1, 3)));
  CHECK(shown(launch(use(std::move(first)) * 2)) == "[2, 4, 6]");
  CHECK(shown(std::move(second)) == "[2, 3]");
  CHECK(download(x).to_vector() == std::vector{1, 2, 3});
}

TEST_CASE("1,000 map steps hold one array, and stencil steps two") {
  if (!runs_kernels()) return;
  constexpr std::size_t bytes = 4096;
  const int steps = is_fast() ? 1000 : 100;
  const auto shift = [](auto xs) { return stencil(std::move(xs), boundary::wrap, [](auto s) { return s(1) + 1; }); };
  const auto chain = [&](const auto& step) {
    return arrays_held(bytes, [&] {
      Pending<Buffer<int>> x = launch(fill(1024, 0));
      for (int k = 0; k != steps; ++k) x = launch(step(use(std::move(x))));
      CHECK(download(synchronize(std::move(x)))(5) == steps);
    });
  };
  CHECK(chain([](auto xs) { return std::move(xs) + 1; }) == 1);
  CHECK(chain(shift) == 2);
  CHECK(arrays_held(bytes, [&] { discard(launch(iterate(steps, fill(1024, 0), [](auto xs) { return xs + 1; }))); }) ==
        1);
  CHECK(arrays_held(bytes, [&] { discard(launch(iterate(steps, fill(1024, 0), shift))); }) <=
        2);  // A GPU has one on chip.
}

TEST_CASE("a loop of launches compiles a bounded number of kernels") {
  const u64 compiled = default_device().statistics().kernels_compiled;
  Buffer<int> x = upload(default_device(), {0});
  Array<int> doubled;
  for (int k = 0; k != 1000; ++k) {
    x = synchronize(launch(use(std::move(x)) + 1));
    doubled = run(use(x) * 2);
  }
  CHECK(doubled(0) == 2000);
  CHECK(default_device().statistics().kernels_compiled - compiled <= 2);
}

TEST_CASE("a fault surfaces at synchronize, also of what was computed from the result") {
  const auto pick = [](int at) { return launch(gather(use({5, 6}), use({at}))); };
  auto bad = pick(2);
  auto good = pick(1);
  auto later = launch(use(bad) + 1);
  auto joined = launch(10 / use(good) + use(later));
  auto waited = launch(filter(use(bad), [](auto x) { return x > 0; }));
  CHECK_ERROR(IndexError, "index [2]", synchronize(std::move(joined)));
  CHECK_ERROR(IndexError, "index [2]", synchronize(std::move(later)));
  CHECK_ERROR(IndexError, "index [2]", synchronize(launch(use(std::move(waited)) + 1)));
  CHECK_ERROR(IndexError, "index [2]", synchronize(std::move(bad)));
  CHECK(shown(std::move(good)) == "[6]");
}

TEST_CASE("streams are ordered wherever they share memory") {
  const Stream a(default_device());
  const Stream b(default_device());
  auto ones = launch(a, fill(5000, 1));
  auto total = launch(b, sum(use(ones)));
  auto twos = launch(a, use(std::move(ones)) + 1);
  CHECK(shown(launch(a, sum(use(twos)))) == "10000");
  CHECK(shown(std::move(total)) == "5000");

  discard(launch(a, fill(7000, 1)));
  default_device().set_memory_limit(default_device().statistics().bytes_in_use +
                                    default_device().statistics().bytes_cached);
  const Buffer<int> reused = synchronize(launch(b, fill(7000, 2)));
  default_device().set_memory_limit(Limits<std::size_t>::max());
  a.synchronize();
  CHECK(download(reused).to_vector() == std::vector<int>(7000, 2));
}

TEST_CASE("the pool gives up cached memory before it refuses") {
  const Device gpu = default_device();
  const auto allocate = [&](std::size_t mebibytes) { return upload(gpu, std::vector<u8>(mebibytes << 20, 1)); };
  gpu.trim();
  gpu.set_memory_limit(gpu.statistics().bytes_in_use + (10 << 20));
  release(allocate(6));
  CHECK(allocate(8).size() == 8 << 20);
  if (is_one_device()) CHECK_ERROR(OutOfMemory, "no room for 11534336 bytes", allocate(11));
  CHECK(download(allocate(1))(77) == 1);
  gpu.set_memory_limit(Limits<std::size_t>::max());
  CHECK_ERROR(OutOfMemory, "no room", run(fill(i64{1} << 50, 1)));
  gpu.trim();
  CHECK(gpu.statistics().bytes_cached == 0);
}

TEST_CASE("a compiled program takes new values, sizes and kinds of argument") {
  const Device gpu = default_device();
  const auto saxpy = compile(gpu, [](Exp<float> a, Acc<float> u, const Acc<float>& v) { return a * u + v; });
  const Buffer<float> x = upload(gpu, {1.F, 2.F});
  CHECK(shown(saxpy(3.F, x, x)) == "[4, 8]");
  CHECK(shown(saxpy(Stream(gpu), 2, std::vector{1.F}, saxpy(1, fill(1, 2.F), std::array{3.F}))) == "[7]");
  CHECK_ERROR(ShapeError, "[2] and [1]", saxpy(1, x, std::vector{1.F}));

  const auto captured = use({10, 20});
  const auto both = compile(
      [&](Exp<i64> n, Acc<int, Extents<2>> xs, Exp<Affine> /*unused*/) { return std::tuple(iota(n), xs + captured); });
  auto [counted, added] = both(3, std::vector{1, 2}, Affine{});
  CHECK(shown(std::move(counted)) == "[0, 1, 2]");
  CHECK(shown(std::move(added)) == "[11, 22]");
  CHECK_ERROR(ShapeError, "static extent 2", both(3, std::vector{1}, Affine{}));
}

TEST_CASE("devices are found by name, or the error says why not") {
  CHECK(device("reference") == device("reference"));
  const std::vector<Device> all = devices();
  CHECK(std::count(all.begin(), all.end(), device("simulator")) == 1);
  CHECK(describe().find("default device " + default_device().name()) != std::string::npos);
  for (const char* name : {"gpu", "", "cuda:", "cuda:x", "cuda:-1", "CPU"})
    CHECK_ERROR(DeviceError, fmt::format("unknown device \"{}\"", name), device(name));
  CHECK_THROWS_AS(device("cuda:99"), DeviceError);
}

// NOLINTEND(bugprone-use-after-move,clang-analyzer-cplusplus.Move)

TEST_CASE("results on the host do not count against the device's cap") {
  const Device on = default_device();
  const std::size_t in_use = on.statistics().bytes_in_use;
  on.set_memory_limit(in_use + (1 << 20));
  std::vector<Array<i64>> kept(20);
  const std::string complaint = message_of<OutOfMemory>([&] {
    for (Array<i64>& result : kept) result = run(iota(16 << 10));
  });
  CHECK(kept.back().size() == 16 << 10);
  kept.clear();
  CHECK(on.statistics().bytes_cached <= 1 << 20);
  on.set_memory_limit(Limits<std::size_t>::max());
  CHECK(complaint == "nothing was thrown");
  CHECK_ERROR(OutOfMemory, "the host has no room", Array<u8>(extents(i64{1} << 55)));
}

TEST_CASE("a Program checks and computes anew whatever a call changes, in any order") {
  const auto windows = [](Acc<int> xs, Exp<i64> begin, Exp<i64> length, Exp<i64> step) {
    Acc<int> joined = slice(xs, range(0, 0));
    // The first two layers have equal numbers of their own, and the third does not.
    for (const int shift : {1, 1, 2})
      joined = concat(joined, compute(slice(xs, range(begin + shift, begin + shift + length, step))) +
                                  fill(cond(step > 1, length / step, length), 0));
    return joined;
  };
  const auto program = compile(windows);
  const std::vector<i64> choices = random_values<i64>(4 * 60, -1, 4);
  std::array<i64, 4> arguments{8, 0, 2, 1};
  for (std::size_t call = 0; call != 60; ++call) {
    // Each argument keeps its value for a while, and then starts to change.
    for (std::size_t k = 0; k != std::min<std::size_t>(call / 10, 4); ++k)
      arguments[3 - k] = choices[4 * call + k] + (k == 3 ? 5 : 0);
    const std::vector<int> xs = random_values<int>(arguments[0], 0, 99);
    const auto outcome = [](const std::function<Array<int>()>& work) -> std::string {
      try {
        return fmt::format("{}", work());
      } catch (const Error&) {
        return "a fault";
      }
    };
    CAPTURE(arguments);
    CHECK(
        outcome([&] { return download(synchronize(program(xs, arguments[1], arguments[2], arguments[3]))); }) ==
        outcome([&] { return run(device("reference"), windows(use(xs), arguments[1], arguments[2], arguments[3])); }));
  }
}
