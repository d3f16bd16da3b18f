// Times a program from each of six fields, as a newcomer writes it from the manual, beside OpenMP as an expert writes
// that. Usage: weft_fields [WORD]
#include <omp.h>

#include <numbers>

#include "side_by_side.hpp"

namespace {

using Image = Acc<float, Dims<2>>;

/// Tomography: each pixel sums, over the angles, the interpolated detector value that its ray meets.
void back_projection() {
  constexpr int side = 256, angles = 180, bins = 384;
  const Input<float> measured(Index{angles} * bins, 0, 1, 1);
  std::vector<float> cosines(angles), sines(angles), expected(std::size_t{side} * side);
  for (int a = 0; a != angles; ++a) {
    cosines.data()[a] = std::cos(std::numbers::pi_v<float> * static_cast<float>(a) / angles);
    sines.data()[a] = std::sin(std::numbers::pi_v<float> * static_cast<float>(a) / angles);
  }
  const auto by_weft = [&] {
    const Image sinogram = reshape(measured.array, extents(angles, bins));
    const Acc<float> c = use(cosines), s = use(sines);
    const auto rays = generate(extents(side, side, angles), [&](auto y, auto x, auto a) {
      const auto t = cast<float>(x - side / 2) * c(a) + cast<float>(y - side / 2) * s(a) + bins / 2;
      const auto bin = cast<int>(floor(t));
      return lerp(sinogram(a, bin), sinogram(a, bin + 1), t - floor(t));
    });
    return sum(rays, axis<2>);
  };
  const auto by_hand = [&] {
#pragma omp parallel for
    for (int y = 0; y < side; ++y) {
      float* const row = expected.data() + Index{y} * side;
      std::fill_n(row, side, 0.F);
      for (int a = 0; a != angles; ++a) {
        const float* const line = measured.at + Index{a} * bins;
        const float c = cosines.data()[a], start = static_cast<float>(y - (side >> 1)) * sines.data()[a] + (bins >> 1);
#pragma omp simd
        for (int x = 0; x < side; ++x) {
          const float t = static_cast<float>(x - (side >> 1)) * c + start;
          const int bin = static_cast<int>(t);
          row[x] += line[bin] + (line[bin + 1] - line[bin]) * (t - static_cast<float>(bin));
        }
      }
    }
  };
  compare("Tomography: back-projection", by_weft, by_hand, expected);
}

/// Machine vision: each pixel takes the shift at which a 5x5 window of two images differs least.
void stereo_matching() {
  constexpr int rows = 360, columns = 640, shifts = 32, radius = 2;
  const Input<std::uint8_t> left(Index{rows} * columns, 0, 255, 2), right(Index{rows} * columns, 0, 255, 3);
  std::vector<Index> expected(std::size_t{rows} * columns);
  const auto by_weft = [&] {
    const auto l = reshape(left.array, extents(rows, columns)), r = reshape(right.array, extents(rows, columns));
    const auto costs = generate(extents(shifts, rows, columns), [&](auto d, auto y, auto x) {
      return abs(cast<int>(l(y, x)) - cast<int>(r(y, max(x - d, 0))));
    });
    const auto across = stencil(costs, boundary::clamp, [](auto s) {
      return s(0, 0, -2) + s(0, 0, -1) + s(0, 0, 0) + s(0, 0, 1) + s(0, 0, 2);
    });
    const auto windows = stencil(across, boundary::clamp, [](auto s) {
      return s(0, -2, 0) + s(0, -1, 0) + s(0, 0, 0) + s(0, 1, 0) + s(0, 2, 0);
    });
    return argmin(windows, axis<0>);
  };
  const auto by_hand = [&] {
#pragma omp parallel for
    for (int y = 0; y < rows; ++y) {
      std::array<int, columns + 2 * radius> padded{};
      std::array<int, columns> best{}, chosen{};
      int* const down = padded.data() + radius;
      best.fill(INT_MAX);
      for (int d = 0; d != shifts; ++d) {
        std::fill_n(down, columns, 0);
        for (int k = -radius; k <= radius; ++k) {
          const Index start = Index{std::clamp(y + k, 0, rows - 1)} * columns;
          const std::uint8_t *l = left.at + start, *r = right.at + start;
          for (int x = 0; x < d; ++x) down[x] += std::abs(l[x] - r[0]);
#pragma omp simd
          for (int x = d; x < columns; ++x) down[x] += std::abs(l[x] - r[x - d]);
        }
        down[-2] = down[-1] = down[0];
        down[columns] = down[columns + 1] = down[columns - 1];
#pragma omp simd
        for (int x = 0; x < columns; ++x) {
          const int cost = down[x - 2] + down[x - 1] + down[x] + down[x + 1] + down[x + 2];
          chosen.data()[x] = cost < best.data()[x] ? d : chosen.data()[x];
          best.data()[x] = std::min(cost, best.data()[x]);
        }
      }
      std::ranges::copy(chosen, expected.data() + Index{y} * columns);
    }
  };
  compare("Vision: stereo matching", by_weft, by_hand, expected);
}

/// Genomics: counts each word of eight bases in a sequence.
void word_counts() {
  constexpr Index length = 1 << 24, k = 8, words = Index{1} << 2 * k;
  const Input<std::uint8_t> bases(length, 0, 3.99, 4);
  std::vector<Index> expected;
  const auto by_weft = [&] {
    const auto codes = generate(length - k + 1, [&](auto i) {
      return for_loop(k, 0, [&](auto j, auto code) { return code * 4 + cast<int>(bases.array(i + j)); });
    });
    return histogram(codes, words);
  };
  const auto by_hand = [&] {
    expected.assign(words, 0);
#pragma omp parallel
    {
      const Index share = (length - k) / omp_get_num_threads() + 1, first = share * omp_get_thread_num();
      const Index end = std::min(first + share + k - 1, length);
      std::vector<std::uint32_t> counts(words);
      Index code = 0;
      for (Index i = first; i != first + k - 1; ++i) code = code * 4 + bases.at[i];
      for (Index i = first + k - 1; i < end; ++i) ++counts.data()[code = (code * 4 + bases.at[i]) & (words - 1)];
#pragma omp critical
      for (Index word = 0; word != words; ++word) expected.data()[word] += counts.data()[word];
    }
  };
  compare("Genomics: counts of 8-mers", by_weft, by_hand, expected);
}

/// Databases: totals by group over the rows that pass a test, as in the first query of TPC-H.
void grouped_totals() {
  constexpr Index count = 1 << 22, groups = 6;
  const Input<double> quantity(count, 1, 50, 5), price(count, 900, 1e5, 6), discount(count, 0, 0.1, 7);
  const Input<double> tax(count, 0, 0.08, 8);
  const Input<int> day(count, 0, 2500, 9);
  const Input<std::uint8_t> flag(count, 0, 2.99, 10), status(count, 0, 1.99, 11);
  std::vector<double> expected;
  const auto by_weft = [&] {
    const auto group = zip_with(day.array, flag.array, status.array,
                                [](auto d, auto f, auto s) { return when(d <= 2400, f * 2 + s); });
    const auto total = [&](const Acc<double>& xs) { return scatter(xs, group, fill(groups, 0.0), std::plus{}); };
    const auto net = price.array * (1 - discount.array);
    const auto rows = total(fill(count, 1.0));
    return stack({total(quantity.array), total(price.array), total(net), total(net * (1 + tax.array)),
                  total(discount.array) / rows, rows},
                 axis<1>);
  };
  const auto by_hand = [&] {
    double* const totals = (expected = std::vector<double>(groups * 6)).data();
#pragma omp parallel for reduction(+ : totals[:groups * 6])
    for (Index i = 0; i < count; ++i) {
      if (day.at[i] > 2400) continue;
      double* const row = totals + Index{flag.at[i] * 2 + status.at[i]} * 6;
      const double net = price.at[i] * (1 - discount.at[i]);
      row[0] += quantity.at[i];
      row[1] += price.at[i];
      row[2] += net;
      row[3] += net * (1 + tax.at[i]);
      row[4] += discount.at[i];
      row[5] += 1;
    }
    for (Index g = 0; g != groups; ++g) totals[g * 6 + 4] /= totals[g * 6 + 5];
  };
  compare("Databases: totals by group", by_weft, by_hand, expected);
}

/// Audio: each of many channels goes through three biquad filters in turn.
void equaliser() {
  constexpr Index channels = 64, samples = 48000;
  const Input<float> sound(channels * samples, -1, 1, 12);
  struct Biquad {
    float b0, b1, b2, a1, a2;
  };
  static constexpr std::array<Biquad, 3> bands{
      {{1.02F, -1.7F, 0.75F, -1.7F, 0.77F}, {0.9F, -0.8F, 0.4F, -0.8F, 0.3F}, {1.1F, 0.3F, 0.1F, 0.3F, 0.2F}}};
  std::vector<float> expected(channels * samples);
  const auto by_weft = [&] {
    Image signal = reshape(sound.array, extents(channels, samples));
    for (const Biquad& f : bands) {
      const auto states = sweepl(signal, std::tuple(0.F, 0.F, 0.F), [&](auto state, auto x) {
        const auto y = f.b0 * x + get<1>(state);
        return tuple(y, f.b1 * x - f.a1 * y + get<2>(state), f.b2 * x - f.a2 * y);
      });
      signal = std::get<0>(unzip(states));
    }
    return signal;
  };
  const auto by_hand = [&] {
#pragma omp parallel for
    for (Index channel = 0; channel < channels; ++channel) {
      std::array<float, 3> first{}, second{};
      for (Index t = channel * samples; t != (channel + 1) * samples; ++t) {
        float x = sound.at[t];
        for (std::size_t k = 0; k != bands.size(); ++k) {
          const float y = bands[k].b0 * x + first[k];
          first[k] = bands[k].b1 * x - bands[k].a1 * y + second[k];
          second[k] = bands[k].b2 * x - bands[k].a2 * y;
          x = y;
        }
        expected.data()[t] = x;
      }
    }
  };
  compare("Audio: an equaliser", by_weft, by_hand, expected);
}

/// Plasma physics: particles give their charge to a periodic grid, whose field then pushes them.
void particles_in_cells() {
  constexpr Index count = 1 << 20;
  constexpr int cells = 512, steps = 10;
  constexpr double dt = 0.1, weight = static_cast<double>(cells) / count;
  const Input<double> place(count, 0, cells, 13), speed(count, -1, 1, 14);
  std::vector<double> expected, places;
  const auto step = [&](auto state) {
    const auto [x, v] = state;
    const auto cell = cast<int>(floor(x));
    const auto next = (cell + 1) % cells;
    const auto part = x - floor(x);
    const auto charge = scatter(part, next, scatter(1 - part, cell, fill(cells, 0.0), std::plus{}), std::plus{});
    const auto rising = cumsum(charge * weight - 1);
    const auto field = rising - mean(rising);
    const Acc<double> pushed = v + dt * (gather(field, cell) * (1 - part) + gather(field, next) * part);
    const auto moved = x + dt * pushed;
    return std::tuple(Acc<double>(moved - cells * floor(moved / cells)), pushed);
  };
  const auto by_hand = [&] {
    double *const x = (places = place.values).data(), *const v = (expected = speed.values).data();
    for (int round = 0; round != steps; ++round) {
      double field[cells + 1]{};
#pragma omp parallel for reduction(+ : field)
      for (Index i = 0; i < count; ++i) {
        const int cell = static_cast<int>(x[i]);
        field[cell] += 1 - (x[i] - cell);
        field[cell + 1] += x[i] - cell;
      }
      field[0] += field[cells];
      double rising = 0, total = 0;
      for (int cell = 0; cell != cells; ++cell) total += field[cell] = rising += field[cell] * weight - 1;
      for (int cell = 0; cell != cells; ++cell) field[cell] -= total / cells;
      field[cells] = field[0];
#pragma omp parallel for simd
      for (Index i = 0; i < count; ++i) {
        const int cell = static_cast<int>(x[i]);
        v[i] += dt * (field[cell] * (1 - (x[i] - cell)) + field[cell + 1] * (x[i] - cell));
        const double moved = x[i] + dt * v[i];
        x[i] = moved + (moved < 0 ? cells : 0) - (moved >= cells ? cells : 0);
      }
    }
  };
  compare(
      "Plasma: particles in cells",
      [&] { return std::get<1>(iterate(steps, std::tuple(place.array, speed.array), step)); }, by_hand, expected);
}

}  // namespace

int main(int argc, char** argv) {
  return print_table(argc, argv, [] {
    back_projection();
    stereo_matching();
    word_counts();
    grouped_totals();
    equaliser();
    particles_in_cells();
    print_mean("those");
  });
}
