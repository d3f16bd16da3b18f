#include "support/test.hpp"

namespace {

template <class G, class K, class... X>
std::string result_of(const G& geometry, const K& code, X&&... arguments) {
  return fmt::format("{}",
                     download(synchronize(launch(default_device(), geometry, code, std::forward<X>(arguments)...))));
}

struct Particle {
  float place;
  int hits;
};
WEFT_RECORD(Particle, place, hits)

Exp<int> collatz_steps(const Exp<int>& start) {
  Var<int> n = start;
  Var<int> steps;
  while_do([&] { return n != 1; },
           [&] {
             if_then(
                 n % 2 == 0, [&] { n /= 2; }, [&] { n = 3 * n + 1; });
             ++steps;
           });
  return steps;
}

}  // namespace

TEST_CASE("a kernel takes buffers, pendings, host data and expressions, and chains with programs") {
  const auto saxpy = kernel("sax\"py */\n", [](Exp<float> a, In<float> x, Out<float> y) {
    const auto i = global_idx_x();
    if_then(i < x.size(), [&] { y(i) += a * x(i); });
  });
  const Stream stream(default_device());
  const Buffer<float> x = upload(default_device(), std::vector<float>(1000, 2));
  auto first = launch(stream, Launch1D<1000, 256>{}, saxpy, 3, x, fill(1000, 1.F));
  const auto memory_of = [](const auto& handle) -> const void* {
    return is_one_device() ? handle.weft_array()->fields[0].memory.get() : nullptr;
  };
  const void* const memory = (stream.synchronize(), memory_of(first));
  auto second =
      launch(default_device(), Launch1D<dyn, 256>(1000), saxpy, 0.5, std::vector<float>(1000, 4), std::move(first));
  CHECK(memory_of(second) == memory);
  const std::string total = text(sum(use(std::move(second))));
  CHECK(total == "9000");
  CHECK(download(x)(999) == 2);
}

TEST_CASE("a buffer that is both read and written is read as it was") {
  const auto flip = kernel("flip", [](In<int> from, Out<int> to) { to(thread_idx_x()) = from(2 - thread_idx_x()); });
  Buffer<int> xs = upload(default_device(), {1, 2, 3});
  const Buffer<int>& same = xs;
  const std::string flipped = result_of(Launch1D<3, 3>{}, flip, same, std::move(xs));
  CHECK(flipped == "[3, 2, 1]");
}

TEST_CASE("threads know their place on three axes") {
  const auto places = kernel("places", [](Out<i64, Dims<3>> cells, Out<int> sizes) {
    const auto x = global_idx_x();
    const auto y = global_idx_y();
    const auto z = global_idx_z();
    return_if(x >= cells.extent(2) || y >= cells.extent(1) || z >= cells.extent(0));
    cells(z, y, x) = z * 10'000 + y * 100 + x;
    return_if(x + y + z != 0);
    int k = 0;
    for (const auto& size : {block_dim_x(), block_dim_y(), block_dim_z(), grid_dim_x(), grid_dim_y(), grid_dim_z()})
      sizes(k++) = size;
  });
  auto [cells, sizes] = launch(default_device(), Launch3D<9, 7, 5, 4, 2, 3>{}, places,
                               allocate<i64>(default_device(), extents(5, 7, 9)), fill(6, 0));
  CHECK(values(use(cells)) ==
        values(generate(extents(5, 7, 9), [](auto z, auto y, auto x) { return z * 10'000 + y * 100 + x; })));
  CHECK(text(use(sizes)) == "[4, 2, 3, 3, 4, 2]");
  CHECK_ERROR(LimitError, "[1, 70000] items in blocks of [1, 1]", Launch2D(1, 70'000, 1, 1));
  CHECK_ERROR(LimitError, "64 on axis z", Launch3D(1, 1, 100, 1, 1, 100));
}

TEST_CASE("variables, loops, local arrays and device functions") {
  const auto code = kernel("control", [](Out<int, Dims<2>> out) {
    const auto t = thread_idx_x();
    out(t, 0) = collatz_steps(t + 6);
    const auto squares = local_array<int>(8);
    for_range(0, 8, [&](auto k) { squares(k) = k * k + t; });
    Var total = 0;
    const auto before = total + 1;
    for_range(1, 8, 2, [&](auto k) {
      break_if(k > 5 - t);
      total += squares(k);
    });
    out(t, 1) = total * before;
    auto old = out(t, 1);
    out(t, 1) *= 2;
    old += for_loop(t + 2, 0, [](auto, auto n) { return n + 1; });
    out(t, 2) = old;
  });
  CHECK(result_of(Launch1D<2, 2>{}, code, fill(extents(2, 3), 0)) == "[[8, 70, 37], [16, 24, 15]]");
}

TEST_CASE("records pass through shared memory and parameters") {
  const auto swap = kernel("records", [](Exp<Particle> shift, Out<Particle, Extents<2>> particles) {
    const auto held = shared_array<Particle>(block_dim_x());
    held(thread_idx_x()) = particles(thread_idx_x());
    sync_threads();
    const auto other = held(1 - thread_idx_x());
    particles(thread_idx_x()) = Exp<Particle>(other.place + shift.place, other.hits + shift.hits);
  });
  CHECK(result_of(Launch1D<2, 2>{}, swap, Particle{0.5, 10}, std::vector<Particle>{{1, 2}, {3, 4}}) ==
        "[(3.5, 14), (1.5, 12)]");
}

TEST_CASE("named sizes and thresholds are set at run time") {
  const auto code = kernel("sized", [](Out<i64> out) {
    const auto tile = shared_array<i64>(named_size("tile", 4));
    tile(tile.size() - 1) = cond(threshold("large", 100, out.size()), -1, tile.size());
    out(0) = tile(tile.size() - 1);
  });
  CHECK(code.size("tile") == 4);
  CHECK(result_of(Launch1D<1, 1>{}, code, iota(1)) == "[4]");
  CHECK(result_of(Launch1D<1, 1>{}, code.with("large", 1), iota(1)) == "[-1]");
  CHECK(result_of(Launch1D<1, 1, profile::sm_75>{}, code.with("tile", 8000), iota(1)) == "[8000]");
  CHECK_ERROR(LimitError, "64000 bytes of shared memory, but the launch's profile has 49152",
              result_of(Launch1D<1, 1>{}, code.with("tile", 8000), iota(1)));
  CHECK_ERROR(ShapeError, "[-1]", result_of(Launch1D<1, 1>{}, code.with("tile", -1), iota(1)));
  CHECK_ERROR(Error, R"(no size "til"; it has "large" "tile")", code.with("til", 1));
}

TEST_CASE("explain deduces what a kernel uses") {
  const auto kept = filter(iota(10), [](auto x) { return x % 3 == 0; });
  const auto code = kernel("uses", [&](Exp<int> /*spare*/, In<i64> xs, In<i64> shape, Out<i64> ys, Out<i64> total) {
    const auto i = thread_idx_x();
    ys(i) = xs(i) + kept(i) + kept.size() + shape.size();
    atomic_add(total(0), 1);
  });
  const KernelReport report = explain(Launch1D<2, 2>{}, code);
  CHECK(report.uses == std::vector{ParameterUse::unused, ParameterUse::read, ParameterUse::unused,
                                   ParameterUse::written, ParameterUse::read_and_written});
  CHECK(report.free_arrays == 2);
  CHECK(report.cuda_source.find("kernel_uses(") != std::string::npos);
  CHECK(text(use(std::get<0>(launch(default_device(), Launch1D<2, 2>{}, code, 0, iota(2), iota(100), iota(2),
                                    iota(1))))) == "[104, 108]");
  CHECK(text(std::get<0>(call_kernel(Launch1D<2, 2>{}, code, 0, iota(2), iota(100), iota(2), iota(1)))) ==
        "[104, 108]");

  CHECK(explain(Launch1D<2, 2>{},
                kernel("copy", [](In<int> xs, Out<int> ys) { ys(thread_idx_x()) = xs(thread_idx_x()); }))
            .failure_tolerant);
  CHECK(!explain(Launch1D<2, 2>{}, kernel("follow", [](In<int> xs, Out<int> ys) { ys(0) = xs.unchecked()(xs(0)); }))
             .failure_tolerant);
}

TEST_CASE("a kernel's faults name their line, respect guards, and hang nothing") {
  const int line = __LINE__ + 3;
  const auto code = kernel("faults", [](Exp<int> at, Exp<int> step, Out<int> xs) {
    Var<int> n = cond(at < 2, xs(at), 1);
    if_then(at == 7, [&] { xs(at) = 1; });
    while_do([&] { return n != 1; }, [&] { n = n / 2; });
    for_range(0, 1, step, [&](auto) { xs(0) = n; });
  });
  CHECK(result_of(Launch1D<1, 1>{}, code, 5, 1, fill(2, 4)) == "[1, 4]");
  CHECK_ERROR(IndexError, fmt::format("index [7] is outside extents [2] (at {}:{})", __FILE__, line),
              result_of(Launch1D<1, 1>{}, code, 7, 1, fill(2, 4)));
  CHECK_ERROR(IndexError, "[-1]", result_of(Launch1D<1, 1>{}, code, -1, 1, fill(2, 4)));
  CHECK_ERROR(ArithmeticError, "step is 0", result_of(Launch1D<1, 1>{}, code, 0, 0, fill(2, 4)));
  // The failed input holds zeros, on which the loop would never end.
  auto failed = launch(default_device(), Launch1D<1, 1>{}, code, 0, 1, gather(fill(1, 4), use({3, 3})));
  CHECK_ERROR(IndexError, "[3]", run(use(std::move(failed)) + 1));
}

TEST_CASE("error_sync ends a whole block after one thread's fault") {
  const auto code = kernel("stops", [](In<int> limits, Out<int> out) {
    Var<int> left = limits(thread_idx_x());
    while_do([&] { return sync_threads_or(left != 1); },
             [&] {
               error_sync();
               left = max(left / 2, min(left, 1));
             });
    out(thread_idx_x()) = left;
  });
  CHECK(result_of(Launch1D<3, 3>{}, code, use({9, 1, 4}), fill(3, 0)) == "[1, 1, 1]");
  CHECK_ERROR(IndexError, "[2]", result_of(Launch1D<3, 3>{}, code, use({9, 1}), fill(3, 0)));
}

TEST_CASE("a kernel that breaks the rules is refused with the remedy") {
  const auto refused = [](const std::function<void(Out<int>)>& body) {
    static_cast<void>(explain(Launch1D<40, 40>{}, kernel("bad", body)));
  };
  CHECK_ERROR(Error, "assign to a Var", refused([](Out<int> out) {
                Exp<int> total = 0;
                if_then(thread_idx_x() == 0, [&] { total += 1; });
                out(0) = total;
              }));
  CHECK_ERROR(Error, "only inside the function of a weft::kernel", thread_idx_x());
  CHECK_ERROR(Error, "break_if needs", refused([](Out<int>) { break_if(true); }));
  CHECK_ERROR(Error, "nested parallelism",
              refused([](Out<int> out) { out(0) = the(fold1(fill(2, Exp<int>(thread_idx_x())), ops::max)); }));
  CHECK_ERROR(ShapeError, "may depend only on",
              refused([](Out<int> out) { out(0) = shared_array<int>(out.size())(0); }));
  CHECK_ERROR(LimitError, "multiple of 32 threads, but is 40",
              refused([](Out<int> out) { out(0) = block_fold(thread_idx_x(), std::plus{}); }));
  CHECK_ERROR(LimitError, "local arrays", refused([](Out<int> out) { out(0) = local_array<int>(1 << 20)(0); }));
}

TEST_CASE("fresh memory never shows what it held before") {
  const Device on = default_device();
  release(upload(on, std::vector<int>(1000, 7)));
  CHECK(download(allocate<int>(on, extents(1000))).to_vector() == std::vector<int>(1000));
  if (on.kind() != DeviceKind::cpu || !is_one_device()) return;

  // The sizes are one that stays on the stack and one that does not.
  for (const int size : {8, 4096}) {
    for (const bool waits : {false, true}) {
      const auto peek = kernel("peek", [=](Out<int> seen) {
        const auto shared = shared_array<int>(size);
        const auto own = local_array<int>(size);
        const auto cell = seen(global_idx_x()) + thread_idx_x();
        if (waits) sync_threads();
        seen(global_idx_x()) = shared(cell) + own(cell);
        shared(thread_idx_x()) = 7;
        own(thread_idx_x()) = 7;
      });
      CHECK(result_of(Launch1D<8, 2>{}, peek, fill(8, 0)) == "[0, 0, 0, 0, 0, 0, 0, 0]");
    }
  }
}
