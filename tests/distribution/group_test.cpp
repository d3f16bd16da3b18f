// What a group sends, and what it does beyond running programs. The suite itself checks its answers.
#include <weft/fft.hpp>

#include "distribution/programs.hpp"
#include "support/groups.hpp"

namespace {

constexpr i64 ranks = 4, length = 1 << 16;

Device four() { return device_group(std::vector<Device>(ranks, default_device())); }

/// Runs `f` of data that is on the group already, so that no rank can simply take what it needs from the host.
template <class T, class E, class F>
Sent sent_by(const Acc<T, E>& data, F f, const char* reason = "") {
  const Device group = four();
  const Buffer<T, E> held = synchronize(launch(group, data));
  const Report report = explain(group, f(use(held)));
  const Sent sent = sent_for(group, default_device(), f(use(held)), f(data));
  CAPTURE(report.text);
  CHECK(report.text.find(reason) != std::string::npos);
  if (report.text.find("about") == std::string::npos) CHECK(static_cast<i64>(report.exchanged_bytes) == sent.bytes);
  return sent;
}

Acc<u32> keys() { return random_bits(length, 3); }

/// Each of the ranks sends so many bytes to each other one.
constexpr i64 among_all(i64 bytes) { return ranks * (ranks - 1) * bytes; }

}  // namespace

TEST_CASE("work on single elements, and along rows, sends nothing") {
  CHECK(sent_by(keys(), [](Acc<u32> xs) {
          return xs * xs + cast<u32>(iota(length)) + random_bits(length, 9);
        }).messages == 0);
  CHECK(sent_by(keys(), [](Acc<u32> xs) { return filter(xs, [](auto x) { return x % 3 == 0; }); }).messages == 0);
  CHECK(sent_by(random_grid(256, 256), [](Grid cells) { return sort(cumsum(cells) % 17); }).messages == 0);
  CHECK(sent_by(random_grid(256, 256), [](Grid cells) { return update(cells, 100, all, 0); }).messages == 0);
  CHECK(sent_by(random_grid(256, 256), [](Grid cells) {
          return vmap(cells, [](auto row) { return row - maximum(row); });
        }).messages == 0);
}

TEST_CASE("folds and scans send one total from each rank") {
  const Sent fold = sent_by(
      keys(), [](Acc<u32> xs) { return sum(xs); }, "totals of a fold");
  CHECK(fold.bytes == among_all(8));
  CHECK(fold.messages == among_all(1));
  CHECK(sent_by(
            keys(), [](Acc<u32> xs) { return cumsum(xs); }, "totals of a scan")
            .bytes == among_all(8));
  CHECK(sent_by(use(random_affines(length)), [](Acc<Affine> maps) {
          return scanr(maps, Affine(3, 5), compose);
        }).bytes == among_all(8));
  CHECK(sent_by(keys(), [](Acc<u32> xs) { return histogram(xs % 10U, 10); }).bytes == among_all(10 * 8));
  CHECK(sent_by(keys(), [](Acc<u32> xs) {
          return scanl1_seg(xs, use({10, 40'000, 0, 25'526}), std::plus{});
        }).bytes == among_all(4));
}

TEST_CASE("a stencil sends its halos once for several rounds") {
  constexpr i64 rows = 1024, columns = 32, row_bytes = columns * 4;
  const Sent closed = sent_by(
      random_grid(rows, columns), [](Grid cells) { return mixed(cells, 16, boundary::mirror); },
      "16 rounds, 8 at a time");
  CHECK(closed.bytes == 2 * (ranks - 1) * 16 * row_bytes);
  CHECK(closed.messages == 2 * (ranks - 1) * 2);
  const Sent ring = sent_by(
      random_grid(rows, columns), [](Grid cells) { return mixed(cells, 9, boundary::wrap); },
      "while the interior is computed");
  CHECK(ring.bytes == 2 * ranks * 9 * row_bytes);
  CHECK(ring.messages == 2 * ranks * 2);
}

TEST_CASE("a stencil's shards may be thinner than its halo, or empty") {
  const auto far = [](Grid cells) {
    return iterate(3, cells, [](Grid now) {
      return stencil(now, boundary::wrap, [](auto s) { return (s(-4, 1) + 2 * s(3, 0)) % 1009; });
    });
  };
  for (const i64 rows : {1, 5, 9, 70}) {
    const Device group = group_of(7, default_device());
    sent_for(group, default_device(), far(random_grid(rows, 3)), far(random_grid(rows, 3)));
    for (const int rounds : {0, 1, 20}) {
      const Grid cells = mixed(random_grid(rows, 3), rounds, boundary::constant(7));
      sent_for(group, default_device(), cells, cells);
    }
  }
}

TEST_CASE("conjugate gradients send a halo and two totals in each round") {
  const Device group = four();
  const Acc<double> solution = random_uniform<double>(length, 1);
  const Buffer<double> b = synchronize(launch(group, times_tridiagonal(solution)));
  constexpr int rounds = 20;
  double error = 1;
  const Sent sent(group, [&] {
    error = run(group, maximum(abs(conjugate_gradients(times_tridiagonal, Acc<double>(use(b)), rounds) - solution)))
                .value();
  });
  CHECK(error < 1e-7);
  CHECK(sent.bytes <= rounds * (2 * (ranks - 1) * 8 + among_all(2 * 8)) + among_all(2 * 8));
}

TEST_CASE("sorts, transposes and scatters send each element about once") {
  constexpr i64 leaving = length * (ranks - 1) / ranks;
  CHECK(sent_by(
            keys(), [](Acc<u32> xs) { return sort(xs); }, "a sort sends")
            .bytes < leaving * 4 * 5 / 4);
  CHECK(sent_by(keys(), [](Acc<u32> xs) { return sort(xs * 0U); }).bytes < leaving * 4 / 4);
  CHECK(sent_by(
            random_grid(256, 256), [](Grid cells) { return transpose(cells); }, "transposed")
            .bytes == leaving * 4);
  const auto shuffled = [](Acc<u32> xs) { return scatter(xs, iota(length) * 12'345 % length, fill(length, 0U)); };
  CHECK(sent_by(keys(), shuffled, "a permute sends").bytes < leaving * (4 + 8) * 11 / 10);
}

TEST_CASE("a sort shares equal keys out among the ranks") {
  const Device group = four();
  const Buffer<u32> sorted = synchronize(launch(group, sort(keys() % 2U)));
  const Buffer<u32> even = synchronize(launch(group, keys()));
  // To add the two takes moving whatever their shards do not have in common.
  CHECK(Sent(group, [&] { discard(launch(group, use(sorted) + use(even))); }).bytes < length * 4 / 8);
}

TEST_CASE("a gather with nearby indices sends only a band") {
  const auto near = [](Acc<u32> xs) { return gather(xs, min(iota(length) + cast<i64>(xs % 10U), length - 1)); };
  CHECK(sent_by(keys(), near).bytes <= (ranks - 1) * 9 * 4);
}

TEST_CASE("explain says when a whole array is gathered") {
  const Device group = four();
  const Buffer<float> signal = synchronize(launch(group, random_uniform(length, 1)));
  const Report report = explain(group, fft(use(signal)));
  CHECK(report.text.find("gathers a whole array") != std::string::npos);
  CHECK(static_cast<i64>(report.exchanged_bytes) >= (ranks - 1) * length * 4);
  CHECK(explain(default_device(), fft(random_uniform(length, 1))).exchanged_bytes == 0);
}

TEST_CASE("the gradient of a stencil sends only halos and totals") {
  const auto gradient = [](Acc<double> xs) {
    return grad(xs, [](Acc<double> at) { return sum(times_tridiagonal(at) * at); });
  };
  CHECK(sent_by(cast<double>(keys() % 100U), gradient).bytes <= 4 * 2 * (ranks - 1) * 8);
}

TEST_CASE("a group takes devices of different kinds") {
  const Device group = device_group({default_device(), device("reference"), device("simulator")});
  const Grid cells = transpose(mixed(random_grid(200, 100), 3, boundary::wrap));
  CHECK(sent_for(group, default_device(), cells, cells).bytes != 0);
}

// Each row has the same terms in another order, so the order of the sums rests on their last bits alone.
TEST_CASE("unlike devices agree on every array that more than one of them computes") {
  const auto terms = generate(extents(100, 150), [](auto row, auto k) { return 1 / cast<float>((row + k) % 150 + 3); });
  const auto scores = sum(terms, axis<1>);
  const Device first = device("cpu"), second = device("simulator");
  REQUIRE(run(first, argsort(scores)).to_vector() != run(second, argsort(scores)).to_vector());
  const Device group = device_group({first, second, default_device()});
  const auto same_in_each_row = [&](const auto& vector) {
    const Array<bool, Dims<2>> same = run(group, [&] {
      const auto rows = compute(replicate(vector, 30'000, all));
      return Acc<bool, Dims<2>>(rows == roll(rows, 10'000, axis<0>));
    }());
    return same.size() != 0 && std::count(same.begin(), same.end(), false) == 0;
  };

  const auto table = generate(extents(100, 400), [](auto row, auto) { return row; });
  const Array<i64> rows = run(group, sort(maximum(take(table, argsort(scores), axis<0>), axis<1>)));
  CHECK(rows.to_vector() == values(iota(100)));
  CHECK(explain(group, take(table, argsort(scores), axis<0>)).text.find("the devices are unlike") != std::string::npos);

  const auto few = slice(scores, range(0, 12));
  CHECK(same_in_each_row(few));
  CHECK(same_in_each_row(iterate(3, few, [](Acc<float> xs) { return tan(xs) + roll(xs, 1); })));
  const Buffer<float> held = synchronize(launch(group, few));
  CHECK(same_in_each_row(use(held)));
  const auto is_odd = [&](auto k) { return (bit_cast<u32>(scores(k)) & 1U) == 1U; };
  CHECK(run(group, filter(iota(100), is_odd)).to_vector() == run(first, filter(iota(100), is_odd)).to_vector());

  // Where the devices are alike, a rank computes such an array again instead of asking for it.
  const auto waves = tan(cast<float>(iota(length)));
  CHECK(run(group, all_of(reverse(compute(reverse(waves))) == waves)).value());
  CHECK(explain(four(), take(table, argsort(scores), axis<0>)).text.find("unlike") == std::string::npos);
}

TEST_CASE("on a group, a shard is the whole array") {
  const Buffer<i32, Dims<2>> rows = upload_shard(four(), std::vector{1, 2, 3, 4, 5, 6}, extents(3, 2));
  CHECK(fmt::format("{}", download_shard(rows)) == "[[1, 2], [3, 4], [5, 6]]");
}

TEST_CASE("a group refuses what belongs to one device, and stays usable after a fault") {
  const Device group = four();
  CHECK_ERROR(DeviceError, "at least one device", device_group({}));
  CHECK_ERROR(DeviceError, "itself spread over several devices", device_group({group, group}));
  CHECK_ERROR(DeviceError, "group(", run(default_device(), use(upload(group, {1, 2}))));
  CHECK_ERROR(IndexError, "65536", run(group, gather(keys(), iota(length) + 1)));
  CHECK(run(group, sum(iota(length))).value() == length * (length - 1) / 2);
}

TEST_CASE("a transposed array goes back to rows once, for a read and for a sweep") {
  const Sent sent = sent_by(reshape(keys(), extents(256, 256)), [](auto cells) {
    const auto by_columns = scanl1(transpose(cells), std::plus{}, axis<0>);
    const auto read = cells + by_columns;
    return read + 2U * sweepl(by_columns, cast<u32>(iota(256)), [](auto state, auto x) { return state * 3U + x; });
  });
  CHECK(sent.bytes == among_all(64 * 64 * 4));
}

TEST_CASE("an index faults even where a rank finds the element without it") {
  const Device group = four();
  const Buffer<u32> held = synchronize(launch(group, keys()));
  const Acc<u32> xs = use(held);
  const auto shifted =
      generate(length, [&](auto i) { return xs(floor_mod(i + floor_mod(7 / i, lit<1>) + 1, length)); });
  CHECK_THROWS_AS(run(group, shifted), ArithmeticError);
  const auto scattered =
      backpermute(xs, extents(length), [&](auto i) { return floor_mod(cast<i64>(xs(i)) / i, length); });
  CHECK_THROWS_AS(run(group, scattered), ArithmeticError);
}

TEST_CASE("a group of GPUs copies from peer to peer", "[.gpus]") {
  const Device group = device_group({device("cuda:0"), device("cuda:1"), device("cuda:2")});
  const Grid cells = transpose(mixed(random_grid(600, 40), 10, boundary::wrap));
  CHECK(sent_for(group, device("reference"), cells, cells).bytes != 0);
  CHECK(sent_for(group, device("reference"), sort(keys()), sort(keys())).bytes != 0);
}
