// Makes a case of a program that no benchmark has.
#pragma once

#include <random>

#include "by_weft.hpp"
#include "counts/cases.hpp"
#include "programs.hpp"

namespace counted {

using namespace weft;
using Index = std::int64_t;
using programs::Matrix, programs::Vector;

inline constexpr int share_log2 = 21;
inline constexpr Index share = Index{1} << share_log2, side = 1 << 14;

/// Draws the inputs of one case, the same in every run.
class Data {
 public:
  /// From `least` up to one more.
  template <class T = float>
  Acc<T> numbers(Index count, float least = 0) {
    std::vector<T> values(static_cast<std::size_t>(count));
    for (T& value : values) value = static_cast<T>(least + static_cast<float>(random_() >> 7) * 0x1p-24F);
    return use(std::move(values));
  }
  Matrix matrix(Index rows, Index columns) { return reshape(numbers(rows * columns), extents(rows, columns)); }
  Acc<int> keys(Index count, int limit) {
    std::vector<int> values(static_cast<std::size_t>(count));
    for (int& value : values) value = static_cast<int>(random_() >> 7) % limit;
    return use(std::move(values));
  }

 private:
  std::minstd_rand random_{1};
};

/// A program that no benchmark has, which is checked against the `cpu` device.
template <std::invocable<Data&> Make>
Case program(std::string name, Index elements, double bytes_each, Make make, Options options = {}) {
  const auto prepare = [=] {
    Data data;
    const auto arrays = make(data);
    const Contestant on_host = contestant_for(arrays, device("cpu"));
    on_host.run(1);
    const auto count = static_cast<double>(elements);
    return Job{count, bytes_each * count, contestant_for(arrays, default_device(), options), on_host.result(), 1e-3,
               {}};
  };
  return {std::move(name), prepare};
}

/// The same kinds of work on other types, operators, shapes and boundaries.
void add_variants(std::vector<Case>& cases);

void add_gradients(std::vector<Case>& cases);

}  // namespace counted
