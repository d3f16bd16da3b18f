// What whole programs ask of the driver: graphs, waits and pinned memory, as the driver double counts them.
#include <future>
#include <thread>

#include "cuda/double.hpp"

namespace {

using Square = Acc<float, Dims<2>>;

template <class T, class E>
Acc<T, E> on_device(const Acc<T, E>& xs) {
  return use(synchronize(launch(xs)));
}

/// Three products by cuBLAS, with kernels of weft's between them. One of those needs zeroed memory.
Square layers(const Square& x, const Square& w, const Exp<float>& shift) {
  Square y = x;
  for (int layer = 0; layer != 3; ++layer) y = compute(matmul(compute(fmod(y + shift, 3.F)), w));
  return y + maximum(cumsum(flatten(y)));
}

}  // namespace

TEST_CASE("a repeated call is one graph, although its arguments and its sizes change") {
  const Double driver;
  const Runtime runtime;
  const auto steps = [](Acc<int> xs, Exp<int> shift) {
    return iterate(
        3, xs, [&](auto now) { return cast<int>(reverse(cumsum(now) % 7)) * gather(now, iota(now.size())) + shift; });
  };
  const auto program = compile(steps);
  const bool is_compiled = GENERATE(true, false);
  for (int call = 0; call != 12; ++call) {
    const std::vector<int> xs = random_values<int>(5000 + 4 * call * call * call, 0, 9);
    const long graphs = driver.graph_launches();
    const long plain = driver.plain_commands();
    const Array<int> got = is_compiled ? download(synchronize(program(xs, call))) : run(steps(use(xs), call));
    if (call >= 2)
      CHECK(std::pair(driver.graph_launches() - graphs, driver.plain_commands() - plain) == std::pair(1L, 0L));
    CHECK(first_difference(got, run(device("reference"), steps(use(xs), call))) == -1);
  }
}

TEST_CASE("a call whose arguments stay the same updates no node") {
  const Double driver;
  const Runtime runtime;
  const Buffer<int> xs = upload(default_device(), {1, 2, 3});
  const auto program =
      compile([](Acc<int> start) { return iterate(5, start, [](auto now) { return reverse(now) + 1; }); });
  const auto calls = [&] {
    for (int call = 0; call != 5; ++call) CHECK(download(synchronize(program(xs))).to_vector() == std::vector{8, 7, 6});
  };
  calls();
  CHECK(growth(driver.graph_updates, calls) == 0);
}

TEST_CASE("the rounds of a loop are graphs in its first run, and hold no more memory for that") {
  const Double driver;
  const Runtime runtime;
  const auto xs = on_device(iota(9000));  // It is too long for the loop to be one kernel.
  const auto counted = iterate(1000, xs, [](auto i, auto now) { return reverse(now) + i; });
  CHECK(growth(driver.plain_commands, [&] {
          check_against_reference(iterate(1000, iota(9000), [](auto i, auto now) { return reverse(now) + i; }));
        }) < 200);
  CHECK(run(counted)(0) == 499'500);
  CHECK(default_device().statistics().peak_bytes_in_use <= 4 * 81920);

  const auto tested = awhile(
      xs, [](auto now) { return minimum(now) < 200; }, [](auto now) { return reverse(now) + 1; });
  const long waits = driver.waits();
  CHECK(growth(driver.plain_commands, [&] { CHECK(run(tested)(0) == 200); }) < 100);
  CHECK(driver.waits() - waits <= 200 / 16 + 3);
}

TEST_CASE("cuBLAS's products join a graph, unless another thread could be disturbed by their capture") {
  const Double driver;
  const Runtime runtime;
  const std::vector<float> numbers = random_values<float>(64, 0, 2);
  const Buffer<float, Dims<2>> w = upload(default_device(), numbers, extents(8, 8));
  const auto program = compile(layers);
  const bool is_alone = GENERATE(true, false);
  std::promise<void> done;
  const std::jthread other = is_alone ? std::jthread() : std::jthread([&] { done.get_future().wait(); });
  for (int call = 0; call != 8; ++call) {
    const auto shift = static_cast<float>(call);
    const long graphs = driver.graph_launches();
    const long products = driver.products();
    const long plain = growth(driver.plain_commands, [&] {
      const Square host = use(numbers, extents(8, 8));
      CHECK(first_difference(download(synchronize(program(w, w, shift))),
                             run(device("reference"), layers(host, host, shift))) == -1);
    });
    if (call < 3) continue;
    CHECK(driver.products() - products == 3);
    CHECK(driver.graph_launches() > graphs);
    CHECK((plain == 0) == is_alone);
  }
  done.set_value();
}

TEST_CASE("a read by the host is one round trip") {
  const Double driver;
  const Runtime runtime;
  const auto xs = on_device(iota(100));
  const auto picked = gather(xs, xs / 2);  // It may fault.
  const auto waits = [&](const std::function<void()>& work) { return work(), growth(driver.waits, work); };
  CHECK(waits([&] { CHECK(run(sum(picked)).value() == 2450); }) == 1);
  CHECK(waits([&] { CHECK(get<2>(run(picked, zip(xs, picked), maximum(picked))).value() == 49); }) == 1);
  CHECK(waits([&] { release(synchronize(launch(picked))); }) == 1);
  CHECK(waits([&] { discard(launch(filter(picked, [](auto x) { return x > 3; }))); }) == 1);
  CHECK(waits([&] { discard(launch(slice(xs, range(the(minimum(picked)), the(maximum(picked)))))); }) == 1);
  CHECK(waits([&] { discard(launch(slice(xs, range(xs(3), xs(7))))); }) == 1);
  CHECK_ERROR(IndexError, "index [100]", run(sum(gather(xs, xs + 1))));
}

TEST_CASE("a position or a test that only kernels need does not visit the host") {
  const Double driver;
  const Runtime runtime;
  const auto m = on_device(reshape(iota(64) * 37 % 64, extents(8, 8)));
  const auto row = slice(m, 0, all);
  const auto p = the(argmax(row));
  const auto waits = [&](const auto& program) { return growth(driver.waits, [&] { discard(launch(program)); }); };
  CHECK(waits(update(update(m, 0, all, slice(m, p, all)), p, all, row)) == 0);
  CHECK(waits(slice(flatten(m), range(p * 8, (p + 1) * 8))) == 0);
  CHECK(waits(vmap(m, [](auto line) { return slice(line, the(argmin(line))); })) == 0);
  CHECK(waits(acond(sum(row) > 100, m / 2, m)) == 0);
  CHECK(waits(iterate(10, row, [](auto now) { return acond(now(0) % 2 == 0, now / 2, now * 3 + 1); })) == 0);
  CHECK(waits(acond(sum(row) > 100, cumsum(row), row)) == 1);  // The host must choose what to launch.
}

TEST_CASE("streams share their pinned memory, and large copies pass through it in pieces") {
  const Double driver;
  const Runtime runtime;
  std::vector<Stream> streams;
  for (int k = 0; k != 50; ++k) CHECK(download(upload(streams.emplace_back(default_device()), {k}))(0) == k);
  CHECK(driver.pinned_bytes() <= 128 << 10);
  std::vector<int> large((40 << 18) + 3);
  std::iota(large.begin(), large.end(), 0);
  CHECK(download(upload(default_device(), large)).to_vector() == large);
  CHECK(driver.pinned_bytes() <= 36 << 20);
}
