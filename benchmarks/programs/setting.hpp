// What programs are written with: their device, their sizes and their inputs.
#pragma once

#include "programs/h100.hpp"
#include "programs/program.hpp"

namespace whole {

using namespace weft;
using Index = std::int64_t;
using Vector = Acc<float>;
using Matrix = Acc<float, Dims<2>>;
using gpu_model::Running;

template <class... Numbers>
double times(Numbers... factors) {
  return (1.0 * ... * static_cast<double>(factors));
}

/// The microseconds that so many operations take at the peak rate.
inline double in_float(double flops) { return flops / h100::flops_a_microsecond; }
inline double in_16_bits(double flops) { return flops / h100::narrow_flops_a_microsecond; }

/// The expert takes panels of 64 columns, at half the peak rate, and two microseconds for each pivot.
inline Expert blocked_lu(Index n) {
  return {times(16, n, n), times(4, n) / 64, in_float(times(4, n, n, n) / 3) + times(2, n)};
}

/// The expert gives each binomial lattice a block, at six instructions a node.
inline Expert lattices_in_blocks(Index count, Index levels) {
  return {times(8, count), 1, in_float(times(6, count, levels, levels))};
}

template <class Values>
void append(std::vector<double>& all, const Values& values) {
  for (const auto value : values) all.push_back(static_cast<double>(value));
}

template <class Handle>
std::vector<double> values_of(Handle pending) {
  std::vector<double> all;
  append(all, download(synchronize(std::move(pending))));
  return all;
}

class Setting {
 public:
  Setting(const Device& on, Size size) : device(on), size_(size) {}

  [[nodiscard]] Index size(Index full, Index small) const { return size_ == Size::full ? full : small; }

  /// Numbers from `low` to `high`, which depend only on how many inputs came before. peers.py makes the same.
  template <class T = float, class... Sizes>
  Buffer<T, Dims<sizeof...(Sizes)>> buffer(float low, float high, Sizes... sizes) {
    const Vector numbers = low + (high - low) * uniform((Index{1} * ... * sizes));
    return synchronize(launch(device, reshape(cast<T>(numbers), extents(Index{sizes}...))));
  }

  template <class T = float, class... Sizes>
  Acc<T, Dims<sizeof...(Sizes)>> input_within(float low, float high, Sizes... sizes) {
    return use(buffer<T>(low, high, sizes...));
  }

  template <class T = float, class... Sizes>
  Acc<T, Dims<sizeof...(Sizes)>> input(Sizes... sizes) {
    return input_within<T>(-1, 1, sizes...);
  }

  /// A job that calls a compiled program of these results.
  template <class... Arrays>
  [[nodiscard]] Job job(const Expert& expert, const Arrays&... results) const {
    const auto program = compile(device, [=] { return std::tuple(results...); });
    const auto answer = [program] {
      std::vector<double> all;
      std::apply([&](auto... pending) { (append(all, values_of(std::move(pending))), ...); }, program());
      return all;
    };
    return {[program] { static_cast<void>(program()); }, answer, [=, on = device] { return explain(on, results...); },
            expert};
  }

  Device device;

 private:
  Vector uniform(Index count);

  Size size_;
  std::uint32_t inputs_ = 0;
};

// Each is defined in the file of its name.
std::vector<Program> applications();
std::vector<Program> control();
std::vector<Program> solvers();
std::vector<Program> grids();
std::vector<Program> tiles();
std::vector<Program> networks();
std::vector<Program> language_model();

}  // namespace whole
