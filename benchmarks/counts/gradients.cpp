// The kernels of gradients, which are held to the same budgets as any others. The bytes are those of the passes that a
// gradient written by hand would make.
#include <weft/autodiff.hpp>

#include "counts/program.hpp"
#include "objectives.hpp"

namespace counted {

void add_gradients(std::vector<Case>& cases) {
  constexpr Index size = share / 4;
  // The numbers are far apart, or the rounding in the adjoint of the maximum would be large beside its gradient.
  const auto log_sum_exp = [](Data& data) {
    return grad(data.numbers(size), [](Vector x) { return objectives::log_sum_exp(200 * x); });
  };
  const auto row_log_sum_exp = [](Data& data) {
    return grad(data.matrix(256, 2048), [](Matrix x) { return sum(objectives::log_sum_exp(x)); });
  };
  // Two passes over the matrix.
  const auto least_squares = [](Data& data) {
    const Matrix a = data.matrix(512, 1024);
    const Vector b = data.numbers(512);
    return grad(data.numbers(1024), [&](Vector x) { return objectives::least_squares(a, b, x); });
  };
  const auto heat = [](Data& data) {
    const Matrix weights = data.matrix(512, 1024);
    return grad(data.matrix(512, 1024), [&](Matrix m) { return sum(weights * programs::heat(m)); });
  };
  // Each step moves 76 bytes a cell: twice forward, once to the stack, and once back.
  const auto wave = [](Data& data) {
    const Matrix pulse = data.matrix(64, 1024);
    const Matrix observed = data.matrix(16, 1024);
    return grad(data.matrix(64, 1024) / 2,
                [&](Matrix speed) { return objectives::wave_misfit(pulse, observed, speed); });
  };
  cases.insert(cases.end(), {program("grad_log_sum_exp", size, 12, log_sum_exp),
                             program("grad_row_log_sum_exp", size, 8, row_log_sum_exp),
                             program("grad_least_squares", size, 8, least_squares), program("grad_heat", size, 8, heat),
                             program("grad_wave", 16 * 64 * 1024, 76, wave)});
}

}  // namespace counted
