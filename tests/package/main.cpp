#include <weft/weft.hpp>

float dot(const std::vector<float>& xs, const std::vector<float>& ys);

// NOLINTNEXTLINE(bugprone-exception-escape)
int main() {
  return dot({1, 2, 3}, {4, 5, 6}) == 32 && weft::default_device().statistics().kernels_launched == 1 ? 0 : 1;
}
