// What the CPU's kernels do only on some processors or at large sizes.
#include "internals/graphs.hpp"
#include "weft/core/tunings.hpp"

TEST_CASE("streamed results are right, wherever their rows begin and end") {
  const Runtime fresh;
  const Device cpu = device("cpu");
  Tunings& tunings = tunings_of(*cpu.weft_state());
  tunings.cpu_stream_mebibytes = 0;
  tunings.cpu_stream_columns = 1;
  const auto check = [&](const auto& program) {
    CHECK(first_difference(run(cpu, program), run(device("reference"), program)) == -1);
  };
  for (const auto& [rows, columns] : {std::pair<i64, i64>{17, 4099}, {32, 80}, {48, 21}}) {
    CAPTURE(rows, columns);
    const auto numbers = use(random_values<i32>(rows * columns, -99, 99));
    const auto m = reshape(numbers, extents(rows, columns));
    // The outputs have other types than the input, so they do not overwrite it.
    const auto wide = cast<i64>(m);
    check(zip(cast<u8>(numbers), cast<double>(numbers)));
    check(wide + slice(wide, all, 0, newaxis));
    check(roll(wide, 5));
    check(wide - sum(wide, axis<1>, keepdims));
    check(scanl(cast<i64>(numbers), 7, std::plus{}));
    check(cumsum(wide, axis<0>));
    check(cumsum(wide, axis<1>));
    if (rows % 16 == 0) check(transpose(wide));
  }
}

TEST_CASE("products of bytes go four to a word, in a portable form if the processor has no such instruction") {
  const Runtime fresh;
  const Device cpu = device("cpu");
  tunings_of(*cpu.weft_state()).cpu_byte_products = true;
  for (const i64 terms : {3, 258}) {
    CAPTURE(terms);
    const auto b = use(random_values<std::int8_t>(terms * 37, -128, 127), extents(terms, 37));
    const auto check = [&](const auto& a) {
      CHECK(first_difference(run(cpu, matmul(a, b)), run(device("reference"), matmul(a, b))) == -1);
    };
    check(use(random_values<std::int8_t>(13 * terms, -128, 127), extents(13, terms)));
    check(transpose(use(random_values<std::int8_t>(13 * terms, -128, 127), extents(terms, 13))));
    const auto bytes = cast<int>(use(random_values<u8>(13 * terms, 0, 255), extents(13, terms)));
    CHECK(first_difference(run(cpu, matmul(bytes, cast<int>(b))),
                           run(device("reference"), matmul(bytes, cast<int>(b)))) == -1);
  }
}

TEST_CASE("rows that take turns in a fold each get their own total") {
  const Runtime fresh;
  const Device cpu = device("cpu");
  tunings_of(*cpu.weft_state()).cpu_interleaved_cells = 0;
  for (const auto& [rows, columns] : {std::pair<i64, i64>{1, 64}, {6, 95}, {1031, 67}, {11, 20001}}) {
    CAPTURE(rows, columns);
    const auto m = use(random_values<i32>(rows * columns, -99, 99), extents(rows, columns));
    const auto check = [&](const auto& program) {
      CHECK(first_difference(run(cpu, program), run(device("reference"), program)) == -1);
    };
    check(zip(sum(m * slice(m, 0, all), axis<1>), maximum(m, axis<1>)));
    check(argmin(m, axis<1>));
  }
}
