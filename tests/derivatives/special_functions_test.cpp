// The functions of special.hpp, in value and in slope, at ties and at both ends of the range.
#include <weft/special.hpp>

#include "derivatives/check.hpp"

TEST_CASE("the special functions neither overflow nor lose their slopes") {
  const double infinity = std::numeric_limits<double>::infinity();
  const std::vector<double> ends{-infinity, -700, 0, 700, infinity};
  const auto shown = [](const Vector& x) { return fmt::format("{:.6g}", fmt::join(values(x), " ")); };
  CHECK(shown(special::sigmoid(use(ends))) == "0 9.85968e-305 0.5 1 1");
  CHECK(shown(special::softplus(use(ends))) == "0 9.85968e-305 0.693147 700 inf");
  CHECK(shown(special::logaddexp(use(ends), use(ends))) == "-inf -699.307 0.693147 700.693 inf");
  CHECK(SLOPES(ends, special::sigmoid(x)) == "0 9.85968e-305 0.25 9.85968e-305 0");
  CHECK(SLOPES(ends, special::softplus(x)) == "0 9.85968e-305 0.5 1 1");
  CHECK(SLOPES(ends, special::logaddexp(x, 700.0)) == "0 0 9.85968e-305 0.5 1");
  const Matrix rows = use({1000.0, 1000.0, -infinity, 3.0, -infinity, -infinity}, extents(3, 2));
  CHECK(shown(special::logsumexp(rows)) == "1000.69 3 -inf");
  CHECK(shown(flatten(special::softmax(slice(rows, range(0, 2))))) == "0.5 0.5 0 1");
  if (runs_kernels()) return;
  CHECK(shown(special::logsumexp(slice(rows, range(0, 0)), axis<0>)) == "-inf -inf");
  CHECK(text(special::softmax(cast<half>(use({30, 30})))) == "[0.5, 0.5]");
  CHECK_DERIVATIVES(
      6, special::softmax(as_matrix(x, 2), axis<0>) * special::log_softmax(as_matrix(x, 2)) + special::logsumexp(x));
  CHECK_DERIVATIVES(3, special::logaddexp(x - x, special::sigmoid(x) - special::sigmoid(x)) + special::softplus(x));
}
