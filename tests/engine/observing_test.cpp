#include "support/test.hpp"
#include "weft/backends/cpu/process.hpp"

TEST_CASE("explain gives each decision its reason, and names kernels by what they do") {
  const auto ys = exp(exp(exp(exp(exp(exp(use({1.F, 2.F}) * 2))))));
  const std::string report = explain(ys / sum(ys)).text;
  CAPTURE(report);
  for (const char* words :
       {"weft_fold_add_exp_f32", "weft_map_divide_f32", "fused: each element is read once", "stored: it is costly"})
    CHECK(report.find(words) != std::string::npos);
}

TEST_CASE("explain draws the plan") {
  CHECK(explain(sum(use({1.F, 2.F}))).graphviz == R"(strict digraph plan {
  n0 [shape=ellipse, label="input 1\nf32"];
  n1 [shape=box, label="weft_fold_add_f32\n1 of f32"];
  n2 [shape=ellipse, label="result 1\nf32"];
  n0 -> n1;
  n1 -> n2;
}
)");
  const std::string loop = explain(iterate(3, use({1}), [](auto xs) { return xs * 2; })).graphviz;
  CAPTURE(loop);
  for (const char* words : {"while the test holds", "n1 -> n4;", "n4 -> n1;"})
    CHECK(loop.find(words) != std::string::npos);

  const auto named = kernel("a\"b\\N\n*/&lt;", [](Out<int> out) { out(0) = 1; });
  CHECK(explain(Launch1D<1, 1>{}, named).graphviz.find(R"(label="a\"b\\N\n*/&amp;lt;")") != std::string::npos);
}

TEST_CASE("a profiler has each kernel's launches, bytes and time") {
  const auto xs = use(random_values<int>(1000, 0, 1));
  const auto ones = kernel("ones", [](Out<int> out) { out(0) = 1; });
  const Profiler outer;
  discard(launch(default_device(), Launch1D<1, 1>{}, ones, std::vector<int>(5)));
  {
    const Profiler inner;
    for (int round = 0; round != 3; ++round) run(slice(xs, range(0, 100)) + 1);
    const i64 kept = run(filter(xs, [](auto x) { return x > 0; })).size();
    const std::vector<KernelTime> kernels = inner.kernels();
    REQUIRE(kernels.size() == (runs_kernels() ? 2 : 0));
    if (runs_kernels()) {
      CHECK(std::tuple(kernels[0].name, kernels[0].launches, kernels[0].bytes) ==
            std::tuple("weft_map_add_i32", 3, 2400));
      CHECK(kernels[1].bytes == static_cast<u64>(4000 + 4 * kept));
      CHECK(kernels[1].seconds > 0);
    }
  }
  CHECK(outer.kernels().size() == (runs_kernels() ? 3 : 1));
  CHECK(outer.kernels()[0].bytes == 20);
  CHECK(fmt::format("{}", outer).find("  ones\n") != std::string::npos);
}

TEST_CASE("a profiler has the source lines of each kernel, the host's share and a trace") {
  if (!runs_kernels() || !is_one_device()) return;
  const Profiler profiler;
  const auto raised = map(use({1.5, 2.5}), [](auto x) { return x * x * 3 - x; });
  run(scanr1(raised, std::plus{}));
  const auto line = [](int number) { return fmt::format("{}:{}", __FILE__, number); };
  CHECK(profiler.kernels().at(0).lines == std::vector{line(__LINE__ - 3), line(__LINE__ - 2)});
  CHECK(profiler.host_seconds() > 0);

  const detail::cpu::TemporaryFolder folder;
  profiler.write_trace(folder.path("trace.json"));
  const std::string trace = detail::read_file(folder.path("trace.json")).value_or("");
  for (const std::string& part : {std::string(R"("name":"run")"), profiler.kernels().at(0).name, line(__LINE__ - 9)})
    CHECK(trace.find(part) != std::string::npos);
  CHECK_ERROR(FileError, "cannot write", profiler.write_trace(folder.path("missing/trace.json")));
}

TEST_CASE("a mismatch names its line, or else its operation") {
  const auto three = use({1, 2, 3});
  auto two = use({1, 2});
  const auto here = [](int line) { return fmt::format("observing_test.cpp:{})", line); };
  CHECK_ERROR(ShapeError, here(__LINE__), run(three + two));
  CHECK_ERROR(ShapeError, here(__LINE__), run(three / two));
  CHECK_ERROR(ShapeError, here(__LINE__), run(three < two));
  CHECK_ERROR(ShapeError, here(__LINE__), run(cond(three > 0, two, 0)));
  CHECK_ERROR(IndexError, here(__LINE__), run(slice(three, range(1, 4))));
  CHECK_ERROR(IndexError, here(__LINE__), run(slice(three, 3)));
  CHECK_ERROR(ShapeError, "(the operands of ==)", run(three == two));
  CHECK_ERROR(ShapeError, "(the operands of min)", run(min(three, two)));
  CHECK_ERROR(ShapeError, "(the operands of zip)", run(zip(three, two)));
  CHECK_ERROR(ShapeError, here(__LINE__), run(two *= three));
}

TEST_CASE("explain says what matmul stores, and what goes to cuBLAS") {
  const auto m = fill(extents(4, 4), 1.F);
  const std::string floats = explain(matmul(m, m + 1)).text;
  CHECK(floats.find("matmul reads its operands from memory") != std::string::npos);
  CHECK(floats.find("compute()") == std::string::npos);
  CHECK(floats.find("cuBLAS") != std::string::npos);
  CHECK(explain(matmul(cast<int>(m), cast<int>(m))).text.find("cuBLAS") == std::string::npos);
}

TEST_CASE("explain's totals are those of the whole run") {
  if (!runs_kernels() || !is_one_device()) return;
  const auto m = use(random_values<int>(400, 0, 9), extents(20, 20));
  const auto program = iterate(20, m, [](auto i, auto outer) {
    const auto row = iterate(i, slice(outer, i, all), [](auto j, auto now) {
      return reverse(acond(j % 3 == 0, scanl1(now, std::plus{}), now)) % 5;
    });
    return update(outer, i, all, row);
  });
  // With fusion, a CPU would compile these loops whole, and a profile would not have their small steps.
  const Options options{.fuse = default_device().kind() != DeviceKind::cpu};
  const Report report = explain(default_device(), options, program);
  const Profiler profiler;
  run(default_device(), options, program);
  std::pair<u64, u64> seen;
  for (const KernelTime& kernel : profiler.kernels()) seen = {seen.first + kernel.launches, seen.second + kernel.bytes};
  CAPTURE(report.text, seen.first, seen.second);
  CHECK(std::pair<u64, u64>(report.launches, report.bytes_moved) == seen);
  CHECK(report.text.find(fmt::format("launches: {}, bytes moved: {},", seen.first, seen.second)) != std::string::npos);
  CHECK(report.text.find(", 190 times") != std::string::npos);
}

TEST_CASE("explain counts a very long loop quickly, and one round of a loop that depends on data") {
  const auto xs = use({1, 2, 3});
  const auto step = [](auto now) { return scanl1(now, std::plus{}); };  // A scan keeps a loop with the host.
  const Report counted = explain(iterate(i64{1} << 40, xs, step));
  CHECK(std::pair(counted.launches, counted.bytes_moved) == std::pair(std::size_t{1} << 40, std::size_t{24} << 40));
  const Report tested = explain(Options{.fuse = false}, awhile(
                                                            xs, [](auto now) { return now(0) < 9; }, step));
  CHECK(tested.launches == 1);
  CHECK(tested.text.find("launches: about 1,") != std::string::npos);
}

TEST_CASE("explain lists a copy where it is made, and only if it is") {
  if (!runs_kernels() || !is_one_device()) return;
  const auto filled = [](auto xs) {
    return iterate(4, std::move(xs), [](auto i, auto outer) {
      return iterate(4, outer, [&](auto j, auto now) { return update(now, 4 * i + j, 1); });
    });
  };
  const auto buffer = [] { return upload(default_device(), std::vector<int>(16)); };
  const Report moved = explain(default_device(), filled(use(buffer())));
  CHECK(moved.text.find("copy of") == std::string::npos);
  CHECK(moved.launches == 16);
  const Buffer<int> kept = buffer();
  const Report borrowed = explain(default_device(), filled(use(kept)));
  CHECK(borrowed.text.find("\n  copy of") < borrowed.text.find("repeat:"));
  CHECK(borrowed.launches == 17);
}

TEST_CASE("explain gives each array's line, and the source that the device compiles") {
  const int first = __LINE__ + 1;
  const auto scaled = use({1.F, 2.F}) * 2;
  const auto powers = exp(scaled);
  const auto largest = max(powers, 3.F);
  const auto totals = cumsum(largest);
  const std::string report = explain(totals).text;
  CAPTURE(report);
  for (const int line : {first, first + 1, first + 3})
    CHECK(report.find(fmt::format("(at {}:{})", __FILE__, line)) != std::string::npos);
  CHECK(report.find(fmt::format("(used at {}:{})", __FILE__, first + 3)) != std::string::npos);
  const Report own = explain(default_device(), totals);
  CHECK((own.source.find("weft_scan") != std::string::npos) == runs_kernels());
  CHECK(own.cuda_source == (own.source.find("__global__") != std::string::npos ? own.source : ""));
}
