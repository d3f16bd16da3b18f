// Programs whose communication the tests of groups and of MPI both check.
#pragma once

#include <weft/autodiff.hpp>

#include "../../benchmarks/distribution/conjugate_gradients.hpp"
#include "support/test.hpp"

using Grid = Acc<i32, Dims<2>>;

/// A stencil in exact arithmetic, in which each cell depends on all four neighbours in its own way.
template <class Boundary>
Grid mixed(const Grid& start, int rounds, Boundary edge) {
  return iterate(rounds, start, [=](Grid cells) {
    return stencil(cells, edge, [](auto s) { return (s(-1, 0) + 3 * s(1, 0) + 5 * s(0, -1) + 7 * s(0, 1)) % 1009; });
  });
}

inline Grid random_grid(i64 rows, i64 columns) { return cast<i32>(random_bits(extents(rows, columns), 5) % 1009U); }

/// The product of x with the matrix that has 3 on its diagonal and -1 beside it.
inline Acc<double> times_tridiagonal(const Acc<double>& x) {
  return stencil(x, boundary::constant(0.0), [](auto s) { return 3 * s(0) - s(-1) - s(1); });
}

/// What a device's ranks in this process send while `work` runs.
struct Sent {
  Sent(const Device& device, const std::function<void()>& work) {
    const DeviceStatistics before = device.statistics();
    work();
    bytes = static_cast<i64>(device.statistics().bytes_sent - before.bytes_sent);
    messages = static_cast<i64>(device.statistics().messages_sent - before.messages_sent);
  }

  i64 bytes, messages;
};

/// Checks a program's result against that of `single`, and gives what was sent to compute it.
template <class T, class E>
Sent sent_for(const Device& spread, const Device& single, const Acc<T, E>& program,
              const std::type_identity_t<Acc<T, E>>& on_single) {
  std::optional<Buffer<T, E>> result;
  const Sent sent(spread, [&] { result = synchronize(launch(spread, program)); });
  const Array<T, E> got = download(*result);
  const Array<T, E> wanted = run(single, on_single);
  CHECK(got.extents() == wanted.extents());
  CHECK(first_difference(got, wanted) == -1);
  return sent;
}
